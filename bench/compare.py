#!/usr/bin/env python3
"""Races cutile's kernels against cuBLAS, cuDNN, Triton, torch.compile and CUDA C++.

Ours run as delivered: untuned, and not overlapped. Each result is checked first.
A ratio is the fastest peer's time over ours.
Needs PyTorch and Triton, and CuPy for the suite simt.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import torch
from comparison import chart
from comparison.llm import EngineCase, EngineReferee, engine_cases
from comparison.measure import OURS, Referee, describe
from comparison.ours import Cutile
from comparison.simt import simt_cases
from comparison.suites import all_cases
from comparison.trial import Case as KernelCase

ROOT = Path(__file__).resolve().parents[1]
Case = KernelCase | EngineCase
Result = dict[str, Any]


def parse_options() -> tuple[argparse.Namespace, list[Case]]:
    cases: list[Case] = [*all_cases(), *simt_cases(), *engine_cases()]
    suites = list(dict.fromkeys(case.suite for case in cases))
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("only", nargs="*", help=f"suites ({', '.join(suites)}) or parts of cases' names")
    add("--against-tuner", action="store_true", help="also race our own kernels, tuned")
    add("--arch", metavar="sm_NN", help="the code to generate (default: the GPU's best)")
    add("--chart", type=Path, metavar="FILE", help="draw the results as SVG")
    add("--device", choices=["cuda", "cpu"], default="cuda", help="cpu only tests this script")
    add("--json", type=Path, metavar="FILE", help="write the results, after every case")
    add("--list", action="store_true", help="print the chosen cases")
    add("--overlap", action=argparse.BooleanOptionalAction, help="launch with overlaps_earlier")
    add("--package", type=Path, metavar="FOLDER", help="holds the cutile package (build/python)")
    add("--records", type=Path, metavar="FOLDER", help="keep and reuse our tuned choices there")
    add("--rounds", type=int, default=15, help="timed rounds, of about 3 ms a contender")
    add("--skip", action="append", default=[], metavar="PEER", help="such as torch.compile")
    add("--timeout", type=float, metavar="SECONDS", help="for one case (180; 900 for llm suites)")
    add("--tiny", action="store_true", help="shrink the cases")
    add("--tuned", action="store_true", help="tune our kernels for each case")
    add("--untuned", action="store_false", dest="tuned", help="the default")
    options = parser.parse_intermixed_args()

    def matches(case: Case, word: str) -> bool:
        return case.suite == word if word in suites else word in case.label()

    for word in options.only:
        if not any(matches(case, word) for case in cases):
            parser.error(f"no suite or case matches '{word}'")
    if options.only:
        cases = [case for case in cases if any(matches(case, word) for word in options.only)]
    if options.tiny:
        for case in cases:
            case.shrink()
        cases = list({(case.suite, case.label()): case for case in cases}.values())
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")
    options.package = (options.package or ROOT / "build/python").resolve()
    if not (options.package / "cutile/__init__.py").is_file():
        parser.error(f"{options.package} lacks cutile; run scripts/build, or pass --package")
    return options, cases


def work(cases: list[Case], options: argparse.Namespace, results: Connection) -> None:
    """Sends the device's name, then results, until a fault ruins the CUDA context."""
    try:
        torch.set_default_device(options.device)
        torch.manual_seed(0)
        name = torch.cuda.get_device_name() if options.device == "cuda" else "the CPU"
        arch = int(options.arch.removeprefix("sm_")) if options.arch else None
        cutile = Cutile(options.package, options.device, arch, bool(options.overlap))
    except Exception as error:
        sys.exit(f"compare.py: {describe(error)}")
    results.send(name)
    referee = Referee(cutile, options.rounds, options.skip, options.tiny)
    engine_referee = None
    for case in cases:
        try:
            if isinstance(case, EngineCase):
                rest = [other for other in cases if isinstance(other, EngineCase)]
                engine_referee = engine_referee or EngineReferee(referee, rest, options.scratch)
                result = engine_referee.judge(case)
            else:
                result = referee.judge(case, options.records, options.tuned, options.against_tuner)
        except Exception as error:
            result = {"failure": describe(error)}
        try:
            referee.synchronize()
        except RuntimeError as error:
            results.send(({"failure": describe(error), **result}, False))
            return
        results.send((result, True))


def supervise(cases: list[Case], options: argparse.Namespace) -> Iterator[Result]:
    """Runs the cases in a child process, and replaces it after a fault, a crash or a hang."""
    context = multiprocessing.get_context("fork")
    cases = list(cases)
    while cases:
        receiver, sender = context.Pipe(duplex=False)
        child = context.Process(target=work, args=(cases, options, sender))
        child.start()
        sender.close()
        try:
            device = receiver.recv()
        except EOFError:
            sys.exit(1)
        usable = True
        while cases and usable:
            case = cases.pop(0)
            limit = options.timeout or (900 if isinstance(case, EngineCase) else 180)
            result, usable = {"failure": f"still running after {limit:g} s"}, False
            try:
                if receiver.poll(limit):
                    result, usable = receiver.recv()
            except EOFError:
                result = {"failure": "the process crashed"}
            yield {"suite": case.suite, "case": case.label(), "device": device, **result}
        child.kill()
        child.join()


def print_result(result: Result) -> None:
    line = f"{result['suite']:<12}{result['case']:<36}"
    if "ratio" in result:
        ours, peer = (result["seconds"][name] * 1e6 for name in (OURS, result["peer"]))
        line += f"{ours:11.1f} us {peer:11.1f} us  {result['peer']:<14}{result['ratio']:6.3f}"
        line += f"{result['of_tuned']:6.3f} of tuned" if "of_tuned" in result else ""
        choices = (choice["settings"] or "defaults" for choice in result["tuned"].values())
        print(f"{line}  {'; '.join(choices)}".rstrip())
    else:
        print(f"{line}FAILED {result['failure']}")
    for name, reason in result.get("left_out", {}).items():
        print(f"{'':<12}without {name}: {reason}")


def print_summary(results: list[Result]) -> None:
    for suite, cases in chart.by_suite(results).items():
        line = f"{suite:<12}{sum('ratio' in case for case in cases)} of {len(cases)} cases"
        for key, words in ("ratio", ""), ("of_tuned", "; against the tuner"):
            if ratios := [case[key] for case in cases if key in case]:
                mean = statistics.geometric_mean(ratios)
                line += f"{words}, mean {mean:.3f}, worst {min(ratios):.3f}"
        print(line)


def main() -> int:
    options, cases = parse_options()
    if options.list:
        print("\n".join(f"{case.suite:<12} {case.label()}" for case in cases))
        return 0
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    if options.device == "cpu":
        print("On the CPU, PyTorch's own code stands in for the peers: the ratios mean nothing.")
    results: list[Result] = []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as empty_cache:
        options.scratch = Path(empty_cache)
        os.environ.update(CUTILE_CACHE_DIR=empty_cache)
        options.records = options.records or Path(empty_cache, "cutile")
        if any(case.suite == "compile" for case in cases):
            os.environ.update(CUDA_CACHE_DISABLE="1", TRITON_CACHE_DIR=empty_cache)
        for result in supervise(cases, options):
            print_result(result)
            results.append(result)
            if options.json:
                options.json.write_text(json.dumps(results, indent=1) + "\n")
    print_summary(results)
    if options.chart and any("ratio" in result for result in results):
        options.chart.write_text(chart.draw(results))
    return 0 if all("ratio" in result for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
