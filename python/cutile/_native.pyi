from collections.abc import Callable
from typing import Any, NewType, TypeAlias

ModuleHandle = NewType("ModuleHandle", object)
KernelHandle = NewType("KernelHandle", object)

# Address, element type, shape, strides, device number, and whether it is read-only.
View: TypeAlias = tuple[int, str, tuple[int, ...], tuple[int, ...], int, bool]
Value: TypeAlias = View | int | float | None
# Kernel, values, device number, stream, overlaps_earlier, and a bit for each settled parameter.
Call: TypeAlias = tuple[KernelHandle, list[Value], int, int, bool, int]
# Name, mode, element type, shape with -1 where it is not known, the extents as written, and
# whether the call is proved to write every element.
Declared: TypeAlias = tuple[str, int, str | None, tuple[int, ...], list[bytes], bool, bool]
# PyTorch's dtypes of whole bytes, tests for tracers, the globals of forward_ad, is_grad_enabled,
# any_requires_grad, Library.track and increment_version.
Hooks: TypeAlias = tuple[
    tuple[object, ...],
    tuple[Callable[[], Any], ...],
    Callable[[], bool],
    Callable[[], bool],
    dict[str, Any],
    Callable[[], bool],
    Callable[[Any, Any], Callable[[], None]],
    Callable[[Any], None],
]
# DLPack's exchange table, a test for arrays that it would misdescribe, Library.allocate, and hooks.
Shortcut: TypeAlias = tuple[
    object, Callable[[Any], bool], Callable[[Any, str, tuple[int, ...], bool], Any], Hooks | None
]

class Launcher:
    def __init__(
        self,
        declaration: KernelHandle,
        handles: dict[int, KernelHandle],
        shortcuts: dict[type, Shortcut | None],
        overlaps_earlier: bool,
        settled: int,
        /,
    ) -> None: ...
    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any: ...
    def _arrange(self, /, *arguments: Any) -> list[Any]: ...

def compile(
    source: bytes,
    name: bytes,
    defines: tuple[str, ...],
    arch: int,
    precise: bool,
    batch_invariant: bool,
    cuda_files: tuple[tuple[bytes, bytes], ...],
    cuda_options: tuple[str, ...],
    debug: int,
    checks: int,
    imports: tuple[tuple[tuple[bytes, bytes, bytes], ...], tuple[bytes, ...], bool],
    deferred: bool,
    device: int | None,
    /,
) -> tuple[ModuleHandle, bytes]: ...
def emit(kernel: KernelHandle, format: int, /) -> bytes: ...
def explain(kernel: KernelHandle, call: Call | None, svg: bool, line: int, /) -> bytes: ...
def freeze(module: ModuleHandle, /) -> None: ...
def imports(module: ModuleHandle, /) -> list[tuple[bytes, bytes, bytes]]: ...
def kernels(module: ModuleHandle, /) -> list[tuple[str, KernelHandle]]: ...
def kind(kernel: KernelHandle, /) -> int: ...
def launch(call: Call, /) -> None: ...
def library() -> list[tuple[str, bytes]]: ...
def measure(call: Call, warm: bool, /) -> tuple[float, float, float, float]: ...
def parameters(kernel: KernelHandle, /) -> list[Declared]: ...
def prepare(call: Call, ranges: tuple[tuple[str, int, int], ...], /) -> bytes: ...
def query(
    kernel: KernelHandle, values: list[Value], /
) -> tuple[list[Declared], list[tuple[str, int]]]: ...
def specialize(kernel: KernelHandle, defines: tuple[str, ...], /) -> KernelHandle: ...
def synchronize(device: int, stream: int, /) -> None: ...
def thaw(module: ModuleHandle, /) -> None: ...
def tune(call: Call, mode: int, folder: str | None, warm: bool, any_result: bool, /) -> str: ...
def version() -> str: ...
def view(capsule: object, /) -> View: ...
