"""One source, compiled for each device when that is first needed."""

from __future__ import annotations

import os
import re
import threading
import weakref
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, get_args

from . import _native
from ._arrays import CPU, ELEMENT_TYPES
from ._cuda import preload_nvrtc
from ._imports import Places

if TYPE_CHECKING:
    from ._native import KernelHandle, ModuleHandle

# Each in the order of the C header.
Debug = Literal["lines", "full", "none"]
Check = Literal["loads", "stores", "collisions", "nan"]
Checks: TypeAlias = bool | Check | Iterable[Check]
# The first arguments of _native.compile.
Inputs: TypeAlias = tuple[
    bytes,
    bytes,
    tuple[str, ...],
    int,
    bool,
    bool,
    tuple[tuple[bytes, bytes], ...],
    tuple[str, ...],
    int,
    int,
    Places,
]

# A GPU's code is never unloaded, so the next program with the same inputs takes over a dead one's
# module. No two living programs share one, so that each can be frozen alone.
_spare_modules: dict[object, list[ModuleHandle]] = {}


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


def position(word: str, words: Any) -> int:
    """The place of a word in a Literal."""
    if word not in get_args(words):
        raise ValueError(f"{word!r} is not one of {', '.join(get_args(words))}")
    return get_args(words).index(word)


def _check_bits(checks: Checks) -> int:
    if isinstance(checks, bool):
        checks = get_args(Check) if checks else ()
    names = {checks} if isinstance(checks, str) else set(checks)
    return sum(1 << position(name, Check) for name in names)


class Program:
    def __init__(
        self,
        source: bytes,
        name: str,
        *,
        defines: Mapping[str, Any] | None,
        arch: int | None,
        precise: bool,
        batch_invariant: bool,
        deferred: bool,
        debug: Debug,
        checks: Checks,
        cuda_files: tuple[tuple[bytes, bytes], ...] = (),
        cuda_options: Iterable[str] = (),
        imports: Places | None = None,
    ) -> None:
        flags = (cuda_options,) if isinstance(cuda_options, str) else tuple(cuda_options)
        inputs = (
            source,
            os.fsencode(name),
            define_list(defines or {}),
            arch or 0,
            precise,
            batch_invariant,
            cuda_files,
            flags,
            position(debug, Debug),
            _check_bits(checks),
            imports or Places(),
        )
        self.__setstate__((inputs, deferred))

    def __getstate__(self) -> tuple[Inputs, bool]:
        return self.inputs, self.deferred

    def __setstate__(self, state: tuple[Inputs, bool]) -> None:
        self.inputs, self.deferred = state
        source, name, *_, cuda_files, flags, _, _, _ = self.inputs
        if cuda_files or flags or re.search(rb"\bextern\b", source):
            preload_nvrtc()
        self.name = os.fsdecode(name)
        self.reads_headers = any(re.match(r"\s*-(I|.*include)", flag) for flag in flags) or any(
            re.search(rb"#\s*include\s*[^<\s]", text) for _, text in cuda_files
        )
        self.checked, self.warnings = _native.compile(*self.inputs, self.deferred, None)
        # Every device, and every process that unpickles this, gets the files as they are now.
        self.inputs = (*self.inputs[:-1], Places(tuple(_native.imports(self.checked))))
        self.modules: dict[int, ModuleHandle] = {}
        self.is_frozen = False
        self.lock = threading.Lock()

    def kernel(self, name: str, device: int) -> KernelHandle:
        with self.lock:
            if device not in self.modules:
                module = self.take_module(device)
                _native.thaw(module)  # which also forgets what a dead program prepared
                if self.is_frozen:
                    _native.freeze(module)
                self.modules[device] = module
        return dict(_native.kernels(self.modules[device]))[name]

    def take_module(self, device: int) -> ModuleHandle:
        # The user's own headers may have changed since an earlier program read them.
        if device == CPU or self.reads_headers:
            return _native.compile(*self.inputs, True, device)[0]
        settings = frozenset(item for item in os.environ.items() if item[0].startswith("CUTILE_"))
        spares = _spare_modules.setdefault((self.inputs, device, self.is_frozen, settings), [])
        try:
            module = spares.pop()
        except IndexError:
            module, _ = _native.compile(*self.inputs, True, device)
        weakref.finalize(self, spares.append, module)
        return module

    def freeze(self) -> None:
        with self.lock:
            self.is_frozen = True
            for module in self.modules.values():
                _native.freeze(module)
