"""The engine in examples/llm, with random weights, against the ceiling and transformers."""

import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from .llm_models import logit_errors, random_model, random_prompt, time_engine
from .measure import CEILING, OURS, Referee, WrongResultError

BENCH = Path(__file__).resolve().parents[1]
ENGINE = BENCH.parent / "build/examples/llm/cutile-llm"
# How much further from transformers' f32 logits ours may be than its own in bf16.
ERROR_MARGIN = 2


@dataclass
class EngineCase:
    suite: str
    model: str
    length: int  # of the prompt
    steps: int  # of decoding; with none, prefill is timed
    has_peer: bool = False

    def label(self) -> str:
        return f"{'decode' if self.steps else 'prefill'}/{self.model}/{self.length}"

    def shrink(self) -> None:
        self.model, self.length, self.steps = "tiny", 40, min(self.steps, 4)


def engine_cases() -> list[EngineCase]:
    return [
        EngineCase("llm-peer", "Qwen3-4B", 512, 64, has_peer=True),
        EngineCase("llm-peer", "Qwen3-4B", 2048, 0, has_peer=True),
        EngineCase("llm-ceiling", "Qwen3-4B", 512, 64),
        EngineCase("llm-small", "Qwen3-0.6B", 512, 64),
    ]


class EngineReferee:
    """Starts the cases' peers at once, since each compiles for a minute or more. They have
    processes of their own, as the engine has, so contenders are timed in turn."""

    def __init__(self, referee: Referee, cases: list[EngineCase], scratch: Path) -> None:
        self.referee, self.scratch = referee, scratch
        self.device = "cuda" if referee.cutile.on_gpu else "cpu"
        self.errors: dict[str, dict[str, float]] = {}
        self.peers = {case.label(): self.start_peer(case) for case in cases if case.has_peer}
        self.warming = list(self.peers.values())

    def start_peer(self, case: EngineCase) -> subprocess.Popen[str]:
        words = self.device, case.model, case.length, case.steps, self.referee.rounds
        command = [sys.executable, "-m", "comparison.llm_peer", *map(str, words)]
        pipe = subprocess.PIPE
        return subprocess.Popen(command, cwd=BENCH, stdin=pipe, stdout=pipe, text=True)

    def command(self, name: str) -> list[str]:
        return [str(ENGINE), str(self.scratch / name), "--device", self.device]

    def save_and_check(self, name: str) -> dict[str, float]:
        model = random_model(name)
        model.save_pretrained(self.scratch / name, max_shard_size="4GB")
        errors = logit_errors(name, model, self.command(name), self.scratch)
        del model
        torch.cuda.empty_cache()
        worst = (errors[OURS] / errors["transformers"]).max().item()
        means = {contender: error.mean().item() for contender, error in errors.items()}
        print(
            f"{name}: logits are off by {means[OURS]:.2e}, and transformers' by "
            f"{means['transformers']:.2e}; at the worst step, {worst:.2f} times as much"
        )
        if not worst <= ERROR_MARGIN:
            raise WrongResultError(f"logits are {worst:.2f} times as far off as transformers'")
        return means

    def time_peer(self, case: EngineCase) -> dict[str, float]:
        times = self.peers[case.label()].communicate("time\n")[0]
        if not times:
            raise RuntimeError("the peer's process failed")
        return dict(json.loads(times))

    def judge(self, case: EngineCase) -> dict[str, Any]:
        if case.model not in self.errors:
            self.errors[case.model] = self.save_and_check(case.model)
        while self.warming:  # nothing is timed while a peer compiles
            output = self.warming.pop().stdout
            assert output
            output.readline()
        prompt, rounds = random_prompt(case.model, case.length), self.referee.rounds
        ours = time_engine(self.command(case.model), prompt, case.steps, rounds, self.scratch)
        if case.has_peer:
            seconds = self.time_peer(case)
        else:
            burst, moved = self.referee.ceiling
            seconds = self.referee.race({CEILING: burst}, rounds)
            seconds[CEILING] *= ours["step_bytes"] / moved
        best = min(seconds, key=seconds.__getitem__)
        seconds[OURS] = ours["step_seconds" if case.steps else "prefill_seconds"]
        ratio, errors = seconds[best] / seconds[OURS], self.errors[case.model]
        return {"peer": best, "ratio": ratio, "seconds": seconds, "errors": errors, "tuned": {}}
