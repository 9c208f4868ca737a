"""Draws the results as SVG: for each suite, a bar to its mean and a dot for each case."""

import math
import statistics
from collections import defaultdict
from html import escape
from typing import Any

WIDTH, LEFT, RIGHT, TOP, ROW = 760, 250, 60, 56, 28


def by_suite(results: list[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    suites = defaultdict(list)
    for result in results:
        suites[result["suite"]].append(result)
    return suites


def text(x: float, y: float, content: str, anchor: str = "start", weight: str = "normal") -> str:
    style = f'text-anchor="{anchor}" font-weight="{weight}"'
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(content)}</text>'


def draw(results: list[dict[str, Any]]) -> str:
    """Needs at least one result with a ratio."""
    timed = [result for result in results if "ratio" in result]
    suites, everything = by_suite(timed), by_suite(results)
    octaves = [math.log2(result["ratio"]) for result in timed]
    least, most = math.floor(min(-1, *octaves)), math.ceil(max(1, *octaves))
    bottom = TOP + ROW * len(suites)

    def x_of(ratio: float) -> float:
        return LEFT + (math.log2(ratio) - least) / (most - least) * (WIDTH - LEFT - RIGHT)

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 30}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(12, 22, f"Speed relative to the fastest peer, on {timed[0]['device']}", weight="bold"),
        text(12, 40, "Bars are geometric means and dots are cases. Past 1, cutile is faster."),
    ]
    for row, (suite, cases) in enumerate(suites.items()):
        y = TOP + ROW * (row + 0.5)
        mean = statistics.geometric_mean(case["ratio"] for case in cases)
        start, end = sorted([x_of(1), x_of(mean)])
        peers = {case["peer"] for case in cases}
        label = f"{suite}, against {peers.pop() if len(peers) == 1 else 'the best peer'}"
        if failed := len(everything[suite]) - len(cases):
            label += f" ({failed} failed)"
        parts += [
            text(LEFT - 10, y + 4, label, "end"),
            f'<path d="M{start:.1f} {y}H{end:.1f}" stroke="#9cc7e8" stroke-width="18"/>',
            *(
                f'<circle cx="{x_of(c["ratio"]):.1f}" cy="{y}" r="2.5" fill="#14456b"/>'
                for c in cases
            ),
            text(WIDTH - 12, y + 4, f"{mean:.2f}", "end", "bold"),
        ]
    for tick in (2.0**octave for octave in range(least, most + 1)):
        opacity = 0.8 if tick == 1 else 0.12
        parts += [
            f'<path d="M{x_of(tick):.1f} {TOP}V{bottom}" stroke="black" opacity="{opacity}"/>',
            text(x_of(tick), bottom + 18, f"{tick:g}", "middle"),
        ]
    return "\n".join([*parts, "</svg>\n"])
