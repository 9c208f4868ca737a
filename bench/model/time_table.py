#!/usr/bin/env python3
"""Times every config of a table from plan.py, on a GPU. Needs PyTorch and the cutile package.

Each config's result must agree with the first one's. Launches take turns on copies that fill L2
four times, in CUDA graphs, and a launch's graphs are replayed in shuffled order.
"""

import argparse
import math
import random
import re
import statistics
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import tables
import torch

import cutile

TYPES = {"bf16": torch.bfloat16, "f32": torch.float32, "u8": torch.uint8, "i4": torch.uint8}
POOL_BYTES, COLD_BYTES, MOST_COPIES = 1 << 32, 240e6, 48
BURST_MICROSECONDS, ROUNDS, TOLERANCE = 600, 3, 1e-2

Arguments = list[torch.Tensor | float]


@cache
def load(source: str, arch: int) -> cutile.Module:
    return cutile.compile(source, arch=arch)


@cache
def pool(type_name: str, is_written: bool) -> torch.Tensor:
    values = torch.empty(POOL_BYTES // TYPES[type_name].itemsize, dtype=TYPES[type_name])
    if is_written:
        return values
    # Any two of these bytes make a finite scale.
    return values.normal_() if values.is_floating_point() else values.random_(60)


def shapes_of(launch: tables.Launch) -> Iterator[tuple[bool, str, list[int]]]:
    """For each parameter that is not optional: whether it is written, its type and its shape."""
    header = rf"kernel {launch.kernel}<.*?>\((.*?)\)\s+(requires|partition)"
    found = re.search(header, launch.source(), re.DOTALL)
    assert found
    sizes = {name: int(value) for name, value in launch.defines.items() if value.isdigit()}
    names = {"cdiv": lambda a, b: -(-a // b), **sizes}
    pattern = r"(optional )?(out |inout )?(\w+) \w+(?:\[(.*?)\])?"
    for optional, mode, type_name, extents in re.findall(pattern, found[1]):
        shape = list(eval(f"[{extents}]", names)) if not optional else []
        if type_name == "i4":
            shape[-1] //= 2
        if not optional:
            yield bool(mode), launch.defines["T"] if type_name.isupper() else type_name, shape


def make_copies(launch: tables.Launch) -> list[Arguments]:
    """Scalars are 0.1 and i32 tensors 0. Each copy takes the next part of a pool."""
    parameters = list(shapes_of(launch))
    copies: list[Arguments] = []
    taken = 0
    while taken < COLD_BYTES and len(copies) < MOST_COPIES:
        copies.append([])
        for is_written, name, shape in parameters:
            if not shape or name == "i32":
                copies[-1].append(torch.zeros(shape, dtype=torch.int32) if shape else 0.1)
                continue
            size, count = TYPES[name].itemsize, math.prod(shape)
            copies[-1].append(pool(name, is_written)[taken // size :][:count].view(shape))
            taken += -(-count * size // 1024) * 1024
    return copies


def replay(graphs: list[torch.cuda.CUDAGraph]) -> list[float]:
    events = [torch.cuda.Event(enable_timing=True) for _ in range(len(graphs) + 1)]
    for event, graph in zip(events, graphs, strict=False):
        event.record()
        graph.replay()
    events[-1].record()
    events[-1].synchronize()
    return [events[i].elapsed_time(events[i + 1]) * 1e3 for i in range(len(graphs))]


def capture(kernel: cutile.Kernel, copies: list[Arguments], turns: range) -> torch.cuda.CUDAGraph:
    graph = torch.cuda.CUDAGraph()
    graph.capture_begin()
    for turn in turns:
        kernel(*copies[turn % len(copies)])
    graph.capture_end()
    return graph


def kernels_of(launch: tables.Launch) -> list[cutile.Kernel]:
    plain = load(launch.source(), launch.arch)[launch.kernel]
    plain = plain.specialize(**{x: launch.defines[x] for x in "TD" if x in launch.defines})
    return [plain.specialize(**dict(config)) for config in launch.times]


def compile_all(launches: list[tables.Launch]) -> None:
    jobs = []
    for launch in launches:
        arguments = make_copies(launch)[0]
        jobs += [partial(kernel.prepare, *arguments) for kernel in kernels_of(launch)]
    random.shuffle(jobs)
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda job: job(), jobs))


def time_launch(launch: tables.Launch) -> bool:
    """False if some config's result is wrong."""
    kernels, copies = kernels_of(launch), make_copies(launch)
    result = copies[0][0]
    assert isinstance(result, torch.Tensor)
    kernels[0](*copies[0])
    wanted, errors = result.float().clone(), []
    for kernel in kernels:
        result.fill_(math.nan)
        kernel(*copies[0])
        errors.append((result - wanted).norm() / wanted.norm())

    once = replay([capture(kernels[0], copies, range(2))] * 2)[1] / 2
    count = max(2, min(MOST_COPIES, math.ceil(BURST_MICROSECONDS / once)))
    graphs = [capture(x, copies, range(i * count, (i + 1) * count)) for i, x in enumerate(kernels)]
    order = [i for _ in range(ROUNDS + 1) for i in random.sample(range(len(graphs)), len(graphs))]
    timed = list(zip(order, replay([graphs[i] for i in order]), strict=True))[len(graphs) :]
    for i, config in enumerate(launch.times):
        launch.times[config] = statistics.median(time for k, time in timed if k == i) / count
    wrong = [x for x, error in zip(launch.times, errors, strict=True) if not error < TOLERANCE]
    for config in wrong:
        print(f"WRONG {launch.label()} {dict(config)}")
    return not wrong


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plan", type=Path)
    parser.add_argument("table", type=Path, help="to write")
    options = parser.parse_args()
    torch.set_default_device("cuda")
    torch.cuda.set_stream(torch.cuda.Stream())
    gpu = torch.cuda.get_device_properties(0)
    rate = gpu.memory_clock_rate * 2 * gpu.memory_bus_width // 8 // 10**6
    card = tables.Card(gpu.name, 10 * gpu.major + gpu.minor, gpu.multi_processor_count, rate)
    launches, is_right = tables.read(options.plan)[1], True
    compile_all(launches)
    for done, launch in enumerate(launches, 1):
        is_right &= time_launch(launch)
        if done % 20 == 0 or done == len(launches):
            tables.write(options.table, card, launches[:done])
    return not is_right


if __name__ == "__main__":
    sys.exit(main())
