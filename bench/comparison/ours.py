"""Our side of each case: its kernels, which may be tuned at their first launch."""

import importlib
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import Tensor

if TYPE_CHECKING:
    from cutile import Kernel, Module

KERNELS = Path(__file__).resolve().parents[1] / "kernels"


class Cutile:
    def __init__(self, package_folder: Path, device: str, arch: int | None, overlaps: bool) -> None:
        # Imported only now, as an option chooses the build.
        sys.path.insert(0, str(package_folder))
        self.package = importlib.import_module("cutile")
        self.on_gpu, self.arch, self.overlaps = device != "cpu", arch, overlaps
        self.modules: dict[str, Module] = {}
        self.begin_case(None)

    def begin_case(self, tuning_folder: Path | None) -> None:
        """With no folder of records, the case's kernels keep their defaults."""
        self.tuning_folder = tuning_folder
        self.kernels: dict[str, Kernel] = {}
        self.choices: dict[str, dict[str, Any]] = {}

    def load(self, file: str) -> "Module":
        if file.startswith("library:"):
            return self.package.library(file.removeprefix("library:"), arch=self.arch)
        return self.package.load(KERNELS / f"{file}.tile", arch=self.arch)

    def tune(self, default: "Kernel", values: tuple[Tensor | float, ...]) -> "Kernel":
        start = time.perf_counter()
        tuned = default.tune(*values, folder=self.tuning_folder)
        seconds = time.perf_counter() - start
        self.choices[default.name] = {
            "settings": " ".join(f"{name}={value}" for name, value in tuned.defines.items()),
            "tuning_seconds": seconds,
        }
        return tuned

    def launch(
        self, name: str, *values: Tensor | float, file: str = "", may_overlap: bool = True
    ) -> None:
        """Launches a kernel of kernels/FILE.tile, or of library:FILE. By default the file has the
        kernel's name."""
        if name not in self.kernels:
            file = file or name
            if file not in self.modules:
                self.modules[file] = self.load(file)
            kernel = self.modules[file][name]
            if self.overlaps and may_overlap:
                kernel = kernel.overlapping()
            self.kernels[name] = self.tune(kernel, values) if self.tuning_folder else kernel
        self.kernels[name](*values)
