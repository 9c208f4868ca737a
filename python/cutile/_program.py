"""One source, compiled for each device when that is first needed."""

from __future__ import annotations

import os
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _native
from ._arrays import ELEMENT_TYPES

if TYPE_CHECKING:
    from ._native import KernelHandle, ModuleHandle


def define_text(value: Any) -> str:
    """An integer, a name, or another library's dtype, in the language's words."""
    if isinstance(value, str):
        return value
    if not isinstance(value, type) and hasattr(value, "__index__"):
        return str(int(value))
    name = getattr(value, "__name__", None) or str(value).removeprefix("torch.")
    if name not in ELEMENT_TYPES:
        raise TypeError(f"a define takes an integer, a name or a dtype, not {value!r}")
    return ELEMENT_TYPES[name]


def define_list(defines: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(f"{name}={define_text(value)}" for name, value in defines.items())


class Program:
    def __init__(
        self,
        source: bytes,
        name: str,
        defines: Mapping[str, Any],
        arch: int,
        precise: bool,
        deferred: bool,
    ) -> None:
        self.name = name
        self.inputs = source, os.fsencode(name), define_list(defines), arch, precise
        self.checked, self.warnings = _native.compile(*self.inputs, deferred, None)
        self.modules: dict[int, ModuleHandle] = {}
        self.is_frozen = False
        self.lock = threading.Lock()

    def kernel(self, name: str, device: int) -> KernelHandle:
        with self.lock:
            if device not in self.modules:
                module, _ = _native.compile(*self.inputs, True, device)
                if self.is_frozen:
                    _native.freeze(module)
                self.modules[device] = module
        return dict(_native.kernels(self.modules[device]))[name]

    def freeze(self) -> None:
        with self.lock:
            self.is_frozen = True
            for module in self.modules.values():
                _native.freeze(module)
