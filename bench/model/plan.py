#!/usr/bin/env python3
"""Writes a table for time_table.py to fill: seeded launches, each with the model's best configs and
a few others. None has a shape of the suite `shapes`, on which the model is judged."""

import argparse
import math
import random
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tables
from estimator import Estimator, read_constants

LAYERS = [(6144, 2560), (2560, 4096), (9728, 2560), (2560, 9728), (4096, 4096), (14336, 4096)]
SMALL_LAYERS = [(4096, 1024), (1024, 3072)]
MOST_PRODUCTS, MOST_ELEMENTS = 2**37, 2**27
SPLITS_OF_ONE_CONFIG = 2
STREAMING = "bench/kernels/streaming.tile"


def draw(r: random.Random, least: int, most: int, step: int = 1) -> int:
    return max(step, round(math.exp(r.uniform(math.log(least), math.log(most))) / step) * step)


def products(r: random.Random, kernel: str, count: int, least_rows: int = 1) -> Iterator[str]:
    while count:
        step = r.choice([8, 128])
        m, n, k = draw(r, least_rows, 20000), draw(r, 128, 32768, step), draw(r, 256, 131072, step)
        if r.random() < 0.25:
            m, (n, k) = 2 ** round(math.log2(m)), r.choice(LAYERS)
        if m * n * k <= MOST_PRODUCTS and (m + n) * k <= 4 * MOST_ELEMENTS:
            count -= 1
            yield f"{kernel} M={m} N={n} K={k}"


def attentions(r: random.Random, arch: int, count: int) -> Iterator[str]:
    for i in range(count):
        kernel, depth = ("attention", "causal_attention")[i % 2], (64, 128, 256)[i // 2 % 3]
        length = draw(r, 256, 8192, r.choice([8, 256]))
        heads = max(draw(r, 2**29, 2**37) // (length * length * depth), 1)
        yield (
            f"library:attention {kernel} sm_{arch} T=bf16 D={depth} "
            f"B=1 H={heads} G={heads} S={length} L={length}"
        )


def streams(r: random.Random, count: int) -> Iterator[str]:
    for _ in range(count):
        for kernel in "add_bias", "transpose", "normalise", "row_sums", "column_sums":
            n = draw(r, 32, 8192 if kernel == "normalise" else 65536, 8)
            m = max(draw(r, 2**16, MOST_ELEMENTS) // n // 8 * 8, 8)
            yield f"{STREAMING} {kernel} sm_90 T={r.choice(['bf16', 'f32'])} M={m} N={n}"
        size = f"N={draw(r, 128, 16384, 8)} K={draw(r, 256, 16384, 8)}"
        yield f"{STREAMING} matrix_vector sm_90 T={r.choice(['bf16', 'f32'])} {size}"
        yield f"{STREAMING} scaled_sum sm_90 T=bf16 N={draw(r, 2**12, MOST_ELEMENTS, 8)}"


def decoding(r: random.Random, count: int) -> Iterator[str]:
    for _ in range(count):
        (n, k), m = r.choice(LAYERS + SMALL_LAYERS), r.choice([1, 1, 4, 16, 64])
        yield f"library:gemv gemv sm_90 T=bf16 Y=bf16 M={m} N={n} K={k}"
        yield f"library:gemv gemv_normed_gated sm_90 T=bf16 M={m} N={n} K={k}"
        yield f"library:quantised linear_int4 sm_90 T=bf16 GROUP=128 M={m * m} N={n} K={k}"
        for name in "q8_0", "q4_0":
            kernel = "gemv" if m == 1 else "linear"
            yield f"library:quantised {kernel}_{name} sm_90 T=bf16 M={m} N={n} B={k // 32}"


def launches(r: random.Random) -> Iterator[str]:
    yield from products(r, "library:linear linear sm_90 T=bf16", 150)
    yield from products(r, "library:linear linear sm_90 T=bf16", 60, least_rows=256)
    yield from products(r, "library:linear linear_gated sm_90 T=bf16", 12)
    yield from products(r, "bench/kernels/matmul.tile matmul sm_90 T=bf16", 12)
    yield from products(r, "library:linear linear sm_90 T=f32", 6)
    yield from products(r, "library:linear linear sm_80 T=bf16", 30)
    yield from attentions(r, 90, 24)
    yield from attentions(r, 80, 18)
    yield from streams(r, 6)
    yield from decoding(r, 10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("table", type=Path)
    add("--library", type=Path, default=tables.ROOT / "build/bench/libcutile-model.so")
    add("--only", default="", metavar="PATTERN", help="the launches whose labels have this")
    add("--seed", type=int, default=1)
    add("--best", type=int, default=16, help="configs of each launch, by the model's ranking")
    add("--others", type=int, default=6, help="drawn from the rest")
    options = parser.parse_args()
    r, estimator = random.Random(options.seed), Estimator(options.library)
    card = tables.Card("any", 90, 132, 4000)
    constants = np.array(list(read_constants().values()))
    planned = [
        tables.parse_launch(label) for label in launches(r) if re.search(options.only, label)
    ]
    for launch in planned:
        ranked: list[tables.Config] = []
        for config, _ in estimator.rank(card, launch, constants):
            if sum(other[:-1] == config[:-1] for other in ranked) < SPLITS_OF_ONE_CONFIG:
                ranked.append(config)
        rest = ranked[options.best : 5 * options.best]
        taken = ranked[: options.best] + r.sample(rest, min(options.others, len(rest)))
        launch.times = dict.fromkeys(taken, 0.0)
    tables.write(options.table, card, planned)


if __name__ == "__main__":
    main()
