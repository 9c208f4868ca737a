from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, Literal, get_args

from . import _native
from ._arguments import Arguments
from ._arrays import library_of
from ._dynamo import call_untraced
from ._errors import CheckError, KernelAssertionError, warn
from ._program import Program, define_list, define_text, position

if TYPE_CHECKING:
    from ._native import Call, KernelHandle, Shortcut

# Each in the order of its enum in the C header.
Mode = Literal["scalar", "in", "out", "inout", "atomic"]
Kind = Literal["tile", "simt", "extern"]
TuneMode = Literal["if_needed", "never", "again", "unsaved"]
Format = Literal["ptx", "ir", "mlir", "llvm", "gpu"]

_shortcuts: dict[type, Shortcut | None] = {}


@dataclass(frozen=True, kw_only=True)
class Parameter:
    """`type` is the language's name, or None while a generic gives it. A scalar has rank 0."""

    name: str
    mode: Mode
    type: str | None
    rank: int
    optional: bool = False

    @property
    def _is_result(self) -> bool:
        return self.mode == "out" and not self.optional


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """Figures for one launch. `spread` is the rounds' interquartile range over their median."""

    seconds: float
    spread: float
    bytes: float
    flops: float


class Kernel(_native.Launcher):
    """A kernel, which is called like a function and runs on the device that holds its arrays.

    Keywords name parameters. Positional arguments fill the others in order: all of them, or all
    but the `out` tensors. An `out` tensor that is left out, or None, is allocated, and holds zeros
    wherever the kernel does not write. The call returns the `out` tensors: None, one, or a tuple.

    An `optional` tensor that is None is absent, and is never allocated or returned. Positional
    arguments that leave out the `out` tensors may leave out all the optional ones too. Those
    at the end can be left out in any call. The arguments' ranks then say whether it has the `out`
    tensors; where they cannot, pass those by keyword.
    """

    def __init__(
        self,
        program: Program,
        name: str,
        declaration: KernelHandle,
        defines: dict[str, str],
        overlaps_earlier: bool,
        settled: tuple[str, ...],
        /,
    ) -> None:
        self._program, self._name, self._declaration = program, name, declaration
        self._defines, self._overlaps_earlier, self._settled = defines, overlaps_earlier, settled
        self._parameters = tuple(
            Parameter(
                name=label,
                mode=get_args(Mode)[mode],
                type=element_type,
                rank=len(shape),
                optional=optional,
            )
            for label, mode, element_type, shape, *_, optional in _native.parameters(declaration)
        )
        self._settled_bits = sum(
            1 << p for p, x in enumerate(self._parameters) if x.name in settled
        )
        self._handles: dict[int, KernelHandle] = {}
        super().__init__(
            declaration, self._handles, _shortcuts, overlaps_earlier, self._settled_bits
        )

    @property
    def name(self) -> str:
        return self._name

    @property
    def kind(self) -> Kind:
        kinds: tuple[Kind, ...] = get_args(Kind)
        return kinds[_native.kind(self._declaration)]

    @property
    def parameters(self) -> tuple[Parameter, ...]:
        return self._parameters

    @property
    def defines(self) -> Mapping[str, str]:
        """What `specialize` and `tune` have set."""
        return MappingProxyType(self._defines)

    def __repr__(self) -> str:
        generics = f"<{', '.join(define_list(self._defines))}>" if self._defines else ""
        names = (
            "optional " * x.optional
            + (x.name if x.mode in ("scalar", "in") else f"{x.mode} {x.name}")
            for x in self._parameters
        )
        return f"<cutile.Kernel {self._name}{generics}({', '.join(names)})>"

    def __deepcopy__(self, memo: object) -> Kernel:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        options = self._overlaps_earlier, self._settled
        return _unpickle, (self._program, self._name, self._defines, *options)

    def specialize(self, /, **defines: Any) -> Kernel:
        """The same kernel with generics or extents set, as in `specialize(T="bf16", BM=64)`."""
        texts = {name: define_text(value) for name, value in defines.items()}
        declaration = _native.specialize(self._declaration, define_list(texts))
        options = self._overlaps_earlier, self._settled
        return Kernel(self._program, self._name, declaration, self._defines | texts, *options)

    def overlapping(self, *, settled: Iterable[str] = ()) -> Kernel:
        """The same kernel, allowed to start while the stream's previous kernel ends.

        `settled` names read-only tensors, such as weights, that no unfinished work writes. The
        kernel may load those early, and waits before it touches the others.
        """
        names = (settled,) if isinstance(settled, str) else tuple(settled)
        for name in names:
            if not any(x.name == name and x.mode == "in" for x in self._parameters):
                raise ValueError(f"{self._name}() has no read-only tensor {name!r}")
        return Kernel(self._program, self._name, self._declaration, self._defines, True, names)

    def prepare(
        self, /, *arguments: Any, ranges: Mapping[str, tuple[int, int]] | None = None
    ) -> None:
        """Compiles for a call with these arguments, and runs nothing.

        Later calls of its class compile nothing, and take the best config that was prepared.
        ranges: the least and most that some extents will be, as in `{"M": (1, 8192)}`.
        """
        for name, bounds in (ranges or {}).items():
            if not isinstance(bounds, (tuple, list)) or len(bounds) != 2:
                raise TypeError(f"the range of {name} must be (least, most), not {bounds!r}")
        triples = tuple((name, least, most) for name, (least, most) in (ranges or {}).items())
        borrowed = self._borrow(self._arrange(*arguments))
        warn(_native.prepare(self._describe(borrowed), triples), stacklevel=2)

    def measure(self, /, *arguments: Any, warm: bool = False) -> Measurement:
        """Times a call, on copies of the tensors that it writes. `warm` lets them stay in L2."""
        borrowed = self._borrow(self._arrange(*arguments))
        seconds, spread, moved, flops = _native.measure(self._describe(borrowed), warm)
        return Measurement(seconds=seconds, spread=spread, bytes=moved, flops=flops)

    def tune(
        self,
        /,
        *arguments: Any,
        mode: TuneMode = "if_needed",
        folder: str | os.PathLike[str] | None = None,
        warm: bool = False,
        any_result: bool = False,
    ) -> Kernel:
        """The same kernel with the fastest settings for these arguments, which do not change.

        mode: "if_needed" takes the saved choice, or else searches and saves; "never" does not
            search; "again" always does; "unsaved" searches and uses no file.
        folder: where choices are saved, instead of the user's cache.
        any_result: accept settings whose results differ from the defaults'.
        """
        options = position(mode, TuneMode), None if folder is None else os.fspath(folder)
        borrowed = self._borrow(self._arrange(*arguments))
        settings = _native.tune(self._describe(borrowed), *options, warm, any_result)
        return self.specialize(**dict(define.split("=", 1) for define in settings.split()))

    def emit(self, format: Format = "ptx") -> str:
        """The generated code, for contiguous and aligned tensors. It needs no GPU."""
        return _native.emit(self._declaration, position(format, Format)).decode(errors="replace")

    def explain(self, /, *arguments: Any, svg: bool = False, line: int | None = None) -> str:
        """The path that each load, store and dot takes on a GPU, and why. Nothing runs.

        With no arguments, tensors count as contiguous and aligned. `svg` draws the partition and
        the largest tile instead, or the largest of a `line`.
        """
        borrowed = self._borrow(self._arrange(*arguments)) if arguments else None
        call = None if borrowed is None else self._describe(borrowed)
        return _native.explain(self._declaration, call, svg, line or 0).decode(errors="replace")

    def _borrow(self, given: list[Any]) -> Arguments:
        borrowed = Arguments(self._name, self._parameters, given)
        borrowed.allocate_outputs(self._handle(borrowed.device))
        return borrowed

    def _describe(self, borrowed: Arguments) -> Call:
        place = borrowed.device, borrowed.stream
        options = self._overlaps_earlier, self._settled_bits
        return self._handle(borrowed.device), borrowed.values, *place, *options

    def _launch(self, given: list[Any]) -> Any:
        libraries = {library_of(type(value)) for value in given}
        for library in filter(None, libraries):
            library.check_call(self, given)
        borrowed = self._borrow(given)
        recorders = [library.track(self, borrowed.given) for library in filter(None, libraries)]
        has_run = False
        try:
            _native.launch(self._describe(borrowed))
            has_run = True
        except (KernelAssertionError, CheckError):
            has_run = True
            raise
        finally:
            for record in recorders if has_run else ():
                record()
        if borrowed.must_wait:
            _native.synchronize(borrowed.device, borrowed.stream)
        return borrowed.outputs()

    # The base class calls the rest.

    def _call(self, given: list[Any]) -> Any:
        return call_untraced(self._launch, given)

    def _handle(self, device: int) -> KernelHandle:
        if device not in self._handles:
            plain = self._program.kernel(self._name, device)
            self._handles.setdefault(device, _native.specialize(plain, define_list(self._defines)))
        return self._handles[device]

    def _shortcut(self, array_type: type) -> None:
        library = library_of(array_type)
        _shortcuts.setdefault(array_type, library.shortcut if library else None)


def _unpickle(
    program: Program,
    name: str,
    defines: dict[str, str],
    overlaps_earlier: bool,
    settled: tuple[str, ...],
) -> Kernel:
    plain = dict(_native.kernels(program.checked))[name]
    declaration = _native.specialize(plain, define_list(defines))
    return Kernel(program, name, declaration, defines, overlaps_earlier, settled)
