"""Checks a case's contenders against its reference, then times them interleaved."""

import copy
import importlib
import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from .ours import Cutile
from .suites import STREAMED_ELEMENTS
from .trial import Case, Function, Trial, launcher, normal

OURS, TUNED, CEILING = "cutile", "cutile, tuned", "ceiling"
CACHE_MULTIPLE = 4
BURST_SECONDS = 3e-3
MAX_COPIES, MAX_LAUNCHES = 64, 512
# Of the whole output, and of one element against its own size plus its row's.
NORM_TOLERANCE, ELEMENT_TOLERANCE = 1e-2, 4e-2
# How much larger than ours a peer's error may be, at "equal precision".
PRECISION_MARGIN = 1.25

Inputs = list[Tensor]


class WrongResultError(Exception):
    pass


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip()[:600]}"


def relative_error(got: Tensor, wanted: Tensor, tolerance: float | None = None) -> float:
    """The error's norm over the reference's. Raises if the result is wrong; NaN never passes."""
    if got.shape != wanted.shape:
        raise WrongResultError(f"shape {tuple(got.shape)}, not {tuple(wanted.shape)}")
    difference = (got.float() - wanted).abs()
    error = (difference.norm() / wanted.norm()).item()
    size = wanted.abs() + wanted.square().mean(-1, keepdim=True).sqrt()
    wrong = (~(difference <= ELEMENT_TOLERANCE * size)).sum().item()
    if wrong or not error <= (NORM_TOLERANCE if tolerance is None else tolerance):
        raise WrongResultError(f"relative error {error:.2e}, with {wrong} elements far off")
    return error


def checked(
    function: Function, inputs: Inputs, wanted: Tensor, tolerance: float | None = None
) -> float:
    # The first call may tune, running many times; and some cases write to an input.
    function(*(tensor.clone() for tensor in inputs))
    return relative_error(function(*(tensor.clone() for tensor in inputs)), wanted, tolerance)


@dataclass
class Burst:
    """A batch of launches that rotate over copies of the inputs: a CUDA graph, on a GPU."""

    run: Callable[[], Any]
    launches: int


def gpu_seconds(bursts: list[Burst]) -> list[float]:
    """Queues all the bursts before waiting, so that the GPU never waits for the host."""
    events = [torch.cuda.Event(enable_timing=True) for _ in range(len(bursts) + 1)]
    for event, burst in zip(events, bursts, strict=False):
        event.record()
        burst.run()
    events[-1].record()
    events[-1].synchronize()
    return [events[i].elapsed_time(events[i + 1]) / 1e3 / b.launches for i, b in enumerate(bursts)]


def capture(function: Function, copies: list[Inputs], launches: int) -> Burst:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        # Holding each copy's output makes the outputs rotate as the inputs do.
        outputs = {}
        for i in range(launches):
            outputs[i % len(copies)] = function(*copies[i % len(copies)])
    return Burst(graph.replay, launches)


class Referee:
    def __init__(self, cutile: Cutile, rounds: int, skipped_peers: list[str], tiny: bool) -> None:
        self.cutile, self.rounds, self.skipped_peers, self.tiny = (
            cutile,
            rounds,
            skipped_peers,
            tiny,
        )
        self.ceiling_inputs: Inputs = []

    def synchronize(self) -> None:
        if self.cutile.on_gpu:
            torch.cuda.synchronize()

    def host_seconds(self, action: Callable[[], Any]) -> float:
        self.synchronize()
        start = time.perf_counter()
        action()
        self.synchronize()
        return time.perf_counter() - start

    def burst(self, function: Function, copies: list[Inputs]) -> Burst:
        if not self.cutile.on_gpu:
            return Burst(partial(function, *copies[0]), 1)
        one_turn = capture(function, copies, len(copies))
        wanted = min(BURST_SECONDS / gpu_seconds([one_turn] * 2)[1], MAX_LAUNCHES)
        turns = math.ceil(wanted / len(copies))
        return capture(function, copies, turns * len(copies)) if turns > 1 else one_turn

    def race(self, bursts: dict[str, Burst], rounds: int) -> dict[str, float]:
        """The median seconds of one launch. Odd rounds run backwards, and two are warm-up."""
        names = list(bursts)
        order = [name for i in range(rounds + 2) for name in (names[::-1] if i % 2 else names)]
        if self.cutile.on_gpu:
            seconds = gpu_seconds([bursts[name] for name in order])
        else:
            seconds = [self.host_seconds(bursts[name].run) for name in order]
        timed = list(zip(order, seconds, strict=True))[2 * len(names) :]
        return {name: statistics.median(s for n, s in timed if n == name) for name in names}

    @cached_property
    def ceiling(self) -> tuple[Burst, int]:
        """The fastest of several plain adds, none of them ours, and the bytes that it moves."""
        elements = 2**16 if self.tiny else STREAMED_ELEMENTS
        self.ceiling_inputs = inputs = [normal(elements), normal(elements)]
        wanted = inputs[0].float() + inputs[1].float()
        bursts = {"PyTorch": self.burst(torch.add, [inputs])}
        try:
            add = importlib.import_module(".triton_peers", __package__).plain_add
            for width, warps in (1024, 4), (2048, 4), (2048, 8), (4096, 8), (8192, 16):
                function = partial(add, width=width, warps=warps)
                checked(function, inputs, wanted)
                bursts[f"Triton, {width} by {warps} warps"] = self.burst(function, [inputs])
        except Exception as error:
            print(f"The ceiling is found without Triton. {describe(error)}")
        seconds = self.race(bursts, rounds=3)
        best = min(seconds, key=seconds.__getitem__)
        print(f"ceiling: {6 * elements / seconds[best] / 1e12:.3f} TB/s ({best})")
        return bursts[best], 6 * elements

    @cached_property
    def compilers_started(self) -> bool:
        """Each compiler builds one unrelated kernel before any is timed."""
        launcher(self.cutile, "rmsnorm", (1, 8), 1e-5)(normal(1, 8), normal(8))
        importlib.import_module(".triton_peers", __package__).warm_up()
        return True

    def copies_of(self, trial: Trial, first: Inputs) -> list[Inputs]:
        if self.tiny or not self.cutile.on_gpu:
            return [first]
        cache = torch.cuda.get_device_properties(first[0].device).L2_cache_size
        read = trial.read_bytes or sum(tensor.nbytes for tensor in first)
        count = min(math.ceil(CACHE_MULTIPLE * cache / read), MAX_COPIES)
        return [first, *(trial.make_inputs() for _ in range(count - 1))]

    def time_first_calls(self, trial: Trial, inputs: Inputs, wanted: Tensor) -> dict[str, Any]:
        assert self.compilers_started
        seconds, errors = {}, {}
        for name, function in {OURS: trial.ours, **trial.peers}.items():
            seconds[name] = self.host_seconds(partial(function, *inputs))
            errors[name] = relative_error(function(*inputs), wanted)
        return {"seconds": seconds, "errors": errors, "left_out": {}}

    def time_launches(self, trial: Trial, inputs: Inputs, wanted: Tensor) -> dict[str, Any]:
        errors = {OURS: checked(trial.ours, inputs, wanted, trial.tolerance)}
        # Timing may write to its inputs, and the peers are still to be checked on these.
        copies = self.copies_of(trial, [tensor.clone() for tensor in inputs])
        bursts = {OURS: self.burst(trial.ours, copies)}
        left_out = {}
        for name, function in trial.peers.items():
            if name in self.skipped_peers:
                left_out[name] = "skipped"
                continue
            try:
                errors[name] = checked(function, inputs, wanted, trial.tolerance)
                if trial.equal_precision and errors[name] > PRECISION_MARGIN * errors[OURS]:
                    left_out[name] = f"less precise: {errors[name]:.1e} against {errors[OURS]:.1e}"
                else:
                    bursts[name] = self.burst(function, copies)
            except Exception as error:
                left_out[name] = describe(error)
        if trial.streamed_bytes:
            bursts[CEILING] = self.ceiling[0]
        seconds = self.race(bursts, self.rounds)
        if trial.streamed_bytes:
            seconds[CEILING] *= trial.streamed_bytes / self.ceiling[1]
        return {"seconds": seconds, "errors": errors, "left_out": left_out}

    def judge(self, case: Case, records: Path, tuned: bool, against_tuner: bool) -> dict[str, Any]:
        """The case's timings, its fastest peer, and that peer's time over ours."""
        trial = case.trial(self.cutile)
        self.cutile.begin_case(records if tuned and not trial.first_call else None)
        tuner = self.cutile
        if against_tuner and not trial.first_call:
            tuner = copy.copy(self.cutile)
            tuner.begin_case(records)
            trial.peers[TUNED] = case.trial(tuner).ours
        inputs = trial.make_inputs()
        method = self.time_first_calls if trial.first_call else self.time_launches
        result = method(trial, inputs, trial.reference(*inputs))
        result["tuned"] = tuner.choices
        seconds = result["seconds"]
        if TUNED in seconds:
            result["of_tuned"] = seconds[TUNED] / seconds[OURS]
        peers = [name for name in seconds if name not in (OURS, TUNED)]
        if not peers:
            return {"failure": "our result is right, but no peer ran", **result}
        best = min(peers, key=seconds.get)
        return {"peer": best, "ratio": seconds[best] / seconds[OURS], **result}
