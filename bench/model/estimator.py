"""The compiler's cost model, with any constants."""

import ctypes
import re
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from tables import ROOT, Card, Config, Launch

CONSTANTS_FILE = ROOT / "lib/runtime/choose/constants.h"
CONSTANT = re.compile(r"X\((\w+), ([\d.e+-]+)\)")
LISTING_BYTES = 1 << 20

Numbers = NDArray[np.float64]


def read_constants() -> dict[str, float]:
    return {name: float(value) for name, value in CONSTANT.findall(CONSTANTS_FILE.read_text())}


def write_constants(constants: dict[str, float]) -> None:
    text = CONSTANTS_FILE.read_text()
    CONSTANTS_FILE.write_text(CONSTANT.sub(lambda x: f"X({x[1]}, {constants[x[1]]:.4g})", text))


class Estimator:
    def __init__(self, library: Path) -> None:
        self.c = ctypes.CDLL(str(library))
        self.c.model_kernel.restype = ctypes.c_void_p
        self.row_bytes: int = self.c.model_row_bytes()
        self.rows = bytearray()
        self.kernel = cache(self.open_kernel)

    def open_kernel(self, source: str, name: str) -> ctypes.c_void_p:
        return ctypes.c_void_p(self.c.model_kernel(source.encode(), name.encode()))

    def arguments(self, card: Card, launch: Launch, config: Config) -> list[object]:
        pairs = [*launch.defines.items(), *config]
        defines = [f"{name}={value}".encode() for name, value in pairs]
        return [
            self.kernel(launch.source(), launch.kernel),
            (ctypes.c_int * 4)(launch.arch, card.arch, card.processors, card.memory_rate),
            (ctypes.c_char_p * len(defines))(*defines),
            ctypes.c_size_t(len(defines)),
        ]

    def add(self, card: Card, launch: Launch, config: Config) -> bool:
        """Adds a row to those that `estimate` gives, unless the config spills or does not fit."""
        row = ctypes.create_string_buffer(self.row_bytes)
        fits = self.c.model_describe(*self.arguments(card, launch, config), row) & 0xFF
        self.rows += row.raw if fits else b""
        return bool(fits)

    def estimate(self, constants: Numbers) -> Numbers:
        """In microseconds."""
        seconds = np.empty(len(self.rows) // self.row_bytes)
        rows = np.frombuffer(self.rows, np.uint8)
        self.c.model_estimate(
            constants.ctypes, rows.ctypes, ctypes.c_size_t(len(seconds)), seconds.ctypes
        )
        return seconds * 1e6

    def rank(self, card: Card, launch: Launch, constants: Numbers) -> list[tuple[Config, bool]]:
        """Every config of the launch, the fastest first, and whether its shortlist has it."""
        text = ctypes.create_string_buffer(LISTING_BYTES)
        size = ctypes.c_size_t(LISTING_BYTES)
        arguments = self.arguments(card, launch, ())
        if not self.c.model_list(*arguments, constants.ctypes, text, size) & 0xFF:
            raise ValueError(f"{launch.label()} does not compile")
        lines = [line.split() for line in text.value.decode().splitlines()]
        return [
            (tuple((d.split("=")[0], int(d.split("=")[1])) for d in defines), is_listed == "1")
            for _, is_listed, *defines in sorted(lines, key=lambda line: float(line[0]))
        ]
