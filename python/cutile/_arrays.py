"""What DLPack leaves to each array library: streams, allocation and mutability.

No library is imported here: if one of its arrays has arrived, it is in sys.modules.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from . import _native
from ._managed import gpu_of

if TYPE_CHECKING:
    from ._kernel import Kernel
    from ._native import Shortcut

# In place of a GPU's number.
CPU, MANAGED = -1, -3
# DLPack's numbers.
_HOST_MEMORY, _GPU_MEMORY, _MANAGED_MEMORY = (1, 3), 2, 13
NO_ORDERING, _LEGACY_STREAM = -1, 1

# NumPy, PyTorch, CuPy and JAX agree on these names.
DTYPE_NAMES = {
    "bool": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    "bf16": "bfloat16",
    "f8e4m3": "float8_e4m3fn",
    "f8e5m2": "float8_e5m2",
    "f8e8m0": "float8_e8m0fnu",
}
ELEMENT_TYPES = {name: element_type for element_type, name in DTYPE_NAMES.items()}
ELEMENT_TYPES |= dict.fromkeys(("float4_e2m1fn", "float4_e2m1fn_x2"), "f4e2m1")
_EXTENDED_TYPES = {"bf16": "uint16", "f8e4m3": "uint8", "f8e5m2": "uint8", "f8e8m0": "uint8"}


class Library:
    """Any library that has DLPack, and perhaps the array API."""

    is_immutable = False
    shortcut: Shortcut | None = None

    def current_stream(self, device: int) -> int | None:
        """None if the library does not tell."""
        return None

    def export(self, array: Any, stream: int | None) -> tuple[object, str | None]:
        """A capsule, ready for use on DLPack's `stream`, and the element type if it hides that."""
        try:
            return array.__dlpack__(stream=stream, max_version=(1, 0), copy=False), None
        except TypeError:
            return array.__dlpack__(stream=stream), None

    def strides(self, array: Any, exported: tuple[int, ...]) -> tuple[int, ...]:
        return exported

    def allocate(self, like: Any, element_type: str, shape: tuple[int, ...], zeroed: bool) -> Any:
        if not hasattr(like, "__array_namespace__"):
            raise TypeError(f"cannot allocate an output like a {type(like).__name__}: pass one")
        namespace = like.__array_namespace__()
        dtype = getattr(namespace, DTYPE_NAMES[element_type])
        make = namespace.zeros if zeroed else namespace.empty
        return make(shape, dtype=dtype, device=like.device)

    def managed_gpu(self, array: Any) -> int:
        """The GPU of an array in managed memory, which DLPack always numbers 0."""
        capsule, _ = self.export(array, NO_ORDERING)
        return gpu_of(_native.view(capsule)[0])

    def check_call(self, kernel: Kernel, given: Sequence[Any]) -> None:
        """Refuses a call that the library would miss, as when it is tracing."""

    def track(self, kernel: Kernel, values: Sequence[Any]) -> Callable[[], None]:
        """Comes before a launch, and gives what to call if the kernel runs."""
        return lambda: None


class NumPy(Library):
    def export(self, array: Any, stream: int | None) -> tuple[object, str | None]:
        # NumPy exports no type of ml_dtypes, so those travel as integers.
        if array.dtype.isbuiltin != 1:
            element_type = ELEMENT_TYPES.get(array.dtype.name)
            if element_type == "f4e2m1":
                raise BufferError(
                    "it holds one value in each byte; with b = array.view('uint8'), pass "
                    "b[..., ::2] | b[..., 1::2] << 4"
                )
            if element_type in _EXTENDED_TYPES and array.dtype.isnative:
                integers = array.view(_EXTENDED_TYPES[element_type])
                return super().export(integers, stream)[0], element_type
        return super().export(array, stream)

    def dtype(self, element_type: str) -> Any:
        name = DTYPE_NAMES[element_type]
        return getattr(__import__("ml_dtypes"), name) if element_type in _EXTENDED_TYPES else name

    def allocate(self, like: Any, element_type: str, shape: tuple[int, ...], zeroed: bool) -> Any:
        numpy = sys.modules["numpy"]
        return (numpy.zeros if zeroed else numpy.empty)(shape, self.dtype(element_type))


class CuPy(NumPy):
    def current_stream(self, device: int) -> int:
        return int(sys.modules["cupy"].cuda.get_current_stream(device).ptr)

    def strides(self, array: Any, exported: tuple[int, ...]) -> tuple[int, ...]:
        # CuPy's DLPack export mangles negative strides.
        size = array.itemsize
        if any(stride % size for stride in array.strides):
            raise BufferError("its strides are not whole elements")
        return tuple(stride // size for stride in array.strides)

    def allocate(self, like: Any, element_type: str, shape: tuple[int, ...], zeroed: bool) -> Any:
        cupy = sys.modules["cupy"]
        with like.device:
            return (cupy.zeros if zeroed else cupy.empty)(shape, self.dtype(element_type))

    def managed_gpu(self, array: Any) -> int:
        return int(array.device.id)


class Jax(Library):
    is_immutable = True

    def export(self, array: Any, stream: int | None) -> tuple[object, str | None]:
        if isinstance(array, sys.modules["jax"].core.Tracer):
            raise BufferError("it is a JAX tracer, which has no memory")
        return super().export(array.block_until_ready(), None)


_libraries: dict[type, Library | None] = {}


@functools.cache
def _instance(library: type[Library]) -> Library:
    return library()


def library_of(array_type: type) -> Library | None:
    """None for a type that is not an array."""
    if array_type not in _libraries:
        _libraries[array_type] = _find_library(array_type)
    return _libraries[array_type]


def _find_library(array_type: type) -> Library | None:
    def derives_from(module: str, name: str) -> bool:
        return issubclass(array_type, getattr(sys.modules.get(module), name, ()))

    if derives_from("torch", "Tensor"):
        from ._pytorch import PyTorch, TracedPyTorch

        plain = sys.modules["torch"].Tensor.__torch_dispatch__
        is_plain = getattr(array_type, "__torch_dispatch__", None) is plain
        return _instance(PyTorch if is_plain else TracedPyTorch)
    if derives_from("numpy", "ndarray"):
        return _instance(NumPy)
    if derives_from("cupy", "ndarray"):
        return _instance(CuPy)
    if derives_from("jax", "Array") or derives_from("jax.core", "Tracer"):
        return _instance(Jax)
    return _instance(Library) if hasattr(array_type, "__dlpack__") else None


def device_of(array: Any, library: Library) -> int:
    if not hasattr(array, "__dlpack_device__"):
        raise BufferError("it has no device, as when it is being traced")
    kind, number = array.__dlpack_device__()
    if kind in _HOST_MEMORY:
        return CPU
    if kind == _GPU_MEMORY:
        return int(number)
    if kind == _MANAGED_MEMORY:
        return library.managed_gpu(array)
    raise BufferError("it is neither on the CPU nor on an NVIDIA GPU")


def device_name(device: int) -> str:
    return "cpu" if device == CPU else f"cuda:{device}"


def dlpack_stream(device: int, stream: int, owners_stream: int | None) -> int | None:
    """What to ask of __dlpack__, so that an array is ready for use on `stream`."""
    if device == CPU:
        return None
    return NO_ORDERING if stream == owners_stream else stream or _LEGACY_STREAM


def synchronize(array: Any, /) -> None:
    """Waits for the stream that a call on `array` would use, and raises any failed `assert`."""
    library = library_of(type(array))
    if library is None:
        raise TypeError(f"synchronize() takes an array, not {type(array).__name__}")
    device = device_of(array, library)
    stream = None if device == CPU else library.current_stream(device)
    _native.synchronize(device, stream or 0)
