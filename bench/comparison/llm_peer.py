"""transformers with a static cache and torch.compile, as a process that compiles beside others.

Usage: python -m comparison.llm_peer DEVICE MODEL PROMPT_LENGTH STEPS ROUNDS
With 0 steps it times prefill. It prints a line when it is warm, and its times once it reads one.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from .llm_models import random_model, random_prompt

# Of the compiled logits against eager ones. Each is a few percent from the truth in bf16.
TOLERANCE = 0.2


class Peer:
    def __init__(self, name: str, length: int, steps: int) -> None:
        from transformers import StaticCache

        self.model, self.steps = random_model(name), steps
        self.prompt = torch.tensor([random_prompt(name, length)])
        self.cache = StaticCache(self.model.config, max_cache_len=length + steps)
        self.compiled = torch.compile(self.forward, mode="reduce-overhead", dynamic=False)
        self.token = self.forward(self.prompt, self.cache)[1]

    def forward(self, ids: Tensor, cache: Any) -> tuple[Tensor, Tensor]:
        logits = self.model(ids, past_key_values=cache, logits_to_keep=1).logits
        return logits, logits.argmax(-1)

    def rewind(self) -> None:
        for layer in self.cache.layers:
            layer.cumulative_length.fill_(self.prompt.shape[1] if self.steps else 0)

    def check(self) -> None:
        results = []
        for function in self.forward, self.compiled:
            self.rewind()
            results.append(
                function(self.token if self.steps else self.prompt, self.cache)[0].float()
            )
        error = ((results[1] - results[0]).norm() / results[0].norm()).item()
        if not error <= TOLERANCE:
            sys.exit(f"the compiled logits are off by {error:.2g}")

    def decode(self) -> Tensor:
        """Unlike the engine, it does not wait for each token."""
        token = self.token
        for _ in range(self.steps):
            token = self.compiled(token, self.cache)[1].clone()
        return token

    def median_seconds(self, run: Callable[[], Tensor], rounds: int) -> float:
        seconds = []
        for _ in range(rounds):
            self.rewind()
            self.token.item()
            start = time.perf_counter()
            run().item()
            seconds.append((time.perf_counter() - start) / max(self.steps, 1))
        return statistics.median(seconds)

    def time(self, rounds: int) -> dict[str, float]:
        runs: dict[str, Callable[[], Tensor]] = {"torch.compile": self.decode}
        if not self.steps:  # without a static cache, prefill needs no mask
            runs = {
                "torch.compile": lambda: self.compiled(self.prompt, self.cache)[1],
                "transformers": lambda: self.forward(self.prompt, None)[1],
            }
        return {name: self.median_seconds(run, rounds) for name, run in runs.items()}


def main(device: str, name: str, length: str, steps: str, rounds: str) -> None:
    results, sys.stdout = sys.stdout, sys.stderr
    with torch.device(device):
        peer = Peer(name, int(length), int(steps))
    peer.check()
    peer.time(3)
    print("warm", file=results, flush=True)
    if sys.stdin.readline():
        print(json.dumps(peer.time(int(rounds))), file=results, flush=True)


if __name__ == "__main__":
    with torch.no_grad():
        main(*sys.argv[1:])
