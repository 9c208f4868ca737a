"""Runs the command in a folder of its own. The tests' first argument is the command's path."""

import array
import ast
import math
import os
import shutil
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
COMMAND = Path(sys.argv.pop(1)).resolve()
DEVICE = os.environ.get("CUTILE_TEST_DEVICE", "cpu")
ARCH = [f"--arch=sm_{arch}" for arch in os.environ.get("CUTILE_TEST_ARCH", "").split()]
TYPE_CODES = {"<f4": "f", "<i4": "i", "|u1": "B"}
SKIPPED = 77

Word = str | bytes | Path


class CommandCase(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="cutile-tools-"))
        self.addCleanup(shutil.rmtree, self.folder)
        self.environment = {**os.environ, "CUTILE_CACHE_DIR": str(self.folder / "cache")}

    def cutile(self, *words: Word, status: int = 0) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [COMMAND, *words], cwd=self.folder, env=self.environment, capture_output=True
        )
        errors = done.stderr.decode(errors="replace")
        self.assertEqual(done.returncode, status, f"{words}: {errors}")
        return subprocess.CompletedProcess(words, status, done.stdout.decode(), errors)

    def write(self, name: str, text: str) -> str:
        (self.folder / name).write_text(text)
        return name

    def replaced(self, source: str, changes: Iterable[tuple[str, str]]) -> str:
        for old, new in changes:
            self.assertIn(old, source)
            source = source.replace(old, new)
        return source

    def save(self, name: str, shape: tuple[int, ...], values: Iterable[float], code: str = "<f4"):
        header = repr({"descr": code, "fortran_order": False, "shape": shape}).ljust(117) + "\n"
        body = array.array(TYPE_CODES[code], values)
        self.assertEqual(len(body), math.prod(shape))
        path = self.folder / f"{name}.npy"
        path.write_bytes(b"\x93NUMPY\x01\x00\x76\x00" + header.encode() + body.tobytes())
        return list(body)

    def load(self, name: str, shape: tuple[int, ...]) -> list[float]:
        header, body = (self.folder / f"{name}.npy").read_bytes()[10:].split(b"\n", 1)
        described = ast.literal_eval(header.decode().strip())
        self.assertEqual(described["shape"], shape)
        return list(array.array(TYPE_CODES[described["descr"]], body))


def main() -> None:
    devices = subprocess.run([COMMAND, "devices"], check=True, capture_output=True, text=True)
    if DEVICE not in devices.stdout:
        sys.exit(SKIPPED)
    unittest.main("__main__")
