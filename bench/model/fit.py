#!/usr/bin/env python3
"""Fits the cost model's constants to tables of timings, and judges its choices.

Every fourth launch is left out of the fit. A score is the best time in a launch's table over that
of the config that the model ranks first there.
"""

import argparse
import zlib
from collections import defaultdict
from pathlib import Path

import numpy as np
import tables
from estimator import Estimator, Numbers, read_constants, write_constants

HELD_OUT_SHARE = 4
STEP = 1e-3
# Choices depend on differences within a launch, so an error that all its configs share counts less.
SHARED_ERROR = 0.25
TOLERANCE = 0.05  # larger errors count in proportion, and not as their square
INERTIA = 0.02  # holds constants that the tables say nothing about


class Timings:
    def __init__(self, estimator: Estimator, paths: list[Path]) -> None:
        self.estimator = estimator
        self.launches: list[tuple[tables.Card, tables.Launch]] = []
        self.configs: list[tables.Config] = []
        owners, times = [], []
        for card, launches in map(tables.read, paths):
            for launch in launches:
                rows = [
                    x for x in launch.times.items() if x[1] and estimator.add(card, launch, x[0])
                ]
                owners += [len(self.launches)] * len(rows)
                self.configs += [config for config, _ in rows]
                times += [time for _, time in rows]
                self.launches += [(card, launch)] if rows else []
        self.owners, self.times = np.array(owners), np.array(times)
        self.starts = np.searchsorted(self.owners, np.arange(len(self.launches)))
        self.best = np.minimum.reduceat(self.times, self.starts)
        labels = (launch.label().encode() for _, launch in self.launches)
        self.is_held_out = np.array([zlib.crc32(x) % HELD_OUT_SHARE == 0 for x in labels])

    def errors(self, constants: Numbers) -> Numbers:
        """Configs far from the best count little, unless the model takes them for it."""
        estimates = self.estimator.estimate(constants)
        errors = np.log(estimates / self.times)
        weights = (self.best[self.owners] / self.times) ** 4
        totals = np.add.reduceat(weights, self.starts)
        shared = (np.add.reduceat(weights * errors, self.starts) / totals)[self.owners]
        liked = (np.minimum.reduceat(estimates, self.starts)[self.owners] / estimates) ** 4
        weights = np.maximum(weights, liked) / totals[self.owners] * ~self.is_held_out[self.owners]
        errors -= (1 - SHARED_ERROR) * shared
        return np.sqrt(weights) * errors / (1 + (errors / TOLERANCE) ** 2) ** 0.25

    def choices(self, constants: Numbers) -> list[int]:
        parts = np.split(self.estimator.estimate(constants), self.starts[1:])
        return [int(start + part.argmin()) for start, part in zip(self.starts, parts, strict=True)]


def fit(timings: Timings, constants: Numbers, rounds: int) -> Numbers:
    """Levenberg-Marquardt, on the constants' logarithms."""
    first = logs = np.log(constants)

    def residuals(at: Numbers) -> Numbers:
        return np.concatenate([timings.errors(np.exp(at)), INERTIA * (at - first)])

    damping, now = 0.1, residuals(logs)
    for _ in range(rounds):
        slopes = np.stack([residuals(logs + STEP * unit) - now for unit in np.eye(len(logs))], 1)
        slopes /= STEP
        while damping < 1e4:
            normal = slopes.T @ slopes + damping * np.eye(len(logs))
            tried = logs - np.linalg.solve(normal, slopes.T @ now)
            after = residuals(tried)
            if after @ after < now @ now:
                logs, now, damping = tried, after, damping / 4
                break
            damping *= 4
    return np.exp(logs)


def judge(timings: Timings, constants: Numbers, shown: int) -> None:
    chosen = timings.choices(constants)
    scores = timings.best / timings.times[chosen]
    groups = defaultdict(list)
    for (_, launch), is_held, score in zip(
        timings.launches, timings.is_held_out, scores, strict=True
    ):
        groups[f"{launch.kernel} sm_{launch.arch}", "held out" if is_held else "fitted"].append(
            score
        )
    for (name, part), some in sorted(groups.items()):
        mean = np.exp(np.log(some).mean())
        print(f"{name:<28}{part:<10}{len(some):4} launches, mean {mean:.3f}, worst {min(some):.3f}")
    for i in np.argsort(scores)[:shown]:
        card, launch = timings.launches[i]
        best = min((x for x in launch.times if launch.times[x]), key=launch.times.__getitem__)
        taken, fastest = (
            "/".join(str(v) for _, v in x) for x in (timings.configs[chosen[i]], best)
        )
        print(f"{scores[i]:.3f} {card.model}: {launch.label()} takes {taken}, and not {fastest}")
    mean = float(np.exp(np.log(scores[timings.is_held_out]).mean()))
    print(f"Held out: mean {mean:.3f}, worst {scores[timings.is_held_out].min():.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("tables", nargs="*", type=Path, help="default: those in bench/timings")
    add("--library", type=Path, default=tables.ROOT / "build/bench/libcutile-model.so")
    add("--rounds", type=int, default=0, help="of fitting, which rewrites constants.h")
    add("--show", type=int, default=10, metavar="COUNT", help="of the worst choices")
    options = parser.parse_args()
    paths = options.tables or sorted((tables.ROOT / "bench/timings").glob("*.txt"))
    timings = Timings(Estimator(options.library), paths)
    named = read_constants()
    constants = fit(timings, np.array(list(named.values())), options.rounds)
    if options.rounds:
        write_constants(dict(zip(named, constants, strict=True)))
    judge(timings, constants, options.show)


if __name__ == "__main__":
    main()
