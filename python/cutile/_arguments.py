"""Turns a call's arrays and numbers into what the library takes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from . import _native
from ._arrays import CPU, MANAGED, Library, device_name, device_of, dlpack_stream, library_of
from ._errors import LaunchError

if TYPE_CHECKING:
    from ._kernel import Parameter
    from ._native import KernelHandle, Value, View


def unknown_extent(kernel: str, output: str, text: bytes) -> LaunchError:
    return LaunchError(
        f"{kernel}() cannot allocate '{output}', as no argument gives its extent "
        f"{text.decode()}: pass the array, or set the extent with specialize()"
    )


class Arguments:
    """The values of one call. The arrays' memory stays borrowed for as long as this lives."""

    def __init__(self, kernel: str, parameters: Sequence[Parameter], given: list[Any]) -> None:
        self.kernel, self.parameters, self.given = kernel, parameters, given
        self.values: list[Value] = [None] * len(given)
        self.capsules: list[object] = []
        self.device = CPU

        self.libraries: dict[int, Library] = {}
        for p, (parameter, value) in enumerate(zip(parameters, given, strict=True)):
            if parameter.mode == "scalar":
                self.values[p] = self.number(p)
            elif value is not None or not (parameter.mode == "out" or parameter.optional):
                self.admit(p)

        # The first library that has a current stream supplies it. The others cannot know when the
        # kernel ends, so the call then has to wait.
        self.streams = {
            library: None if self.device == CPU else library.current_stream(self.device)
            for library in dict.fromkeys(self.libraries.values())
        }
        self.stream = next((s for s in self.streams.values() if s is not None), 0)
        self.must_wait = self.device != CPU and any(s != self.stream for s in self.streams.values())
        for p, library in self.libraries.items():
            self.values[p] = self.view(p, library)

    def describe(self, p: int) -> str:
        return f"'{self.parameters[p].name}' of {self.kernel}()"

    def unusable(self, p: int, reason: Exception) -> LaunchError:
        return LaunchError(f"cannot use the array for {self.describe(p)}: {reason}")

    def number(self, p: int) -> int | float:
        value = self.given[p]
        if not isinstance(value, int | float) and getattr(value, "shape", None) == ():
            value = value.item()
        if not isinstance(value, int | float):
            raise TypeError(f"{self.describe(p)} takes a number, not {type(value).__name__}")
        return value

    def admit(self, p: int) -> None:
        array = self.given[p]
        library = library_of(type(array))
        if library is None:
            raise TypeError(f"{self.describe(p)} takes an array, not {type(array).__name__}")
        if library.is_immutable and self.parameters[p].mode != "in":
            raise LaunchError(f"{self.describe(p)} is written, but its array is immutable")
        try:
            device = device_of(array, library)
        except (BufferError, RuntimeError, ValueError) as reason:
            raise self.unusable(p, reason) from None
        if self.libraries and device != self.device:
            first = self.parameters[next(iter(self.libraries))].name
            raise LaunchError(
                f"{self.describe(p)} is on {device_name(device)}, "
                f"but '{first}' is on {device_name(self.device)}"
            )
        self.device, self.libraries[p] = device, library

    def view(self, p: int, library: Library) -> View:
        stream = dlpack_stream(self.device, self.stream, self.streams.get(library))
        try:
            capsule, true_type = library.export(self.given[p], stream)
            address, element_type, shape, strides, device, is_read_only = _native.view(capsule)
            strides = library.strides(self.given[p], strides)
        except (BufferError, RuntimeError) as reason:
            raise self.unusable(p, reason) from None
        if device != self.device and (device != MANAGED or self.device == CPU):
            raise self.unusable(p, BufferError("its library gives two devices for it"))
        if is_read_only and self.parameters[p].mode != "in":
            raise LaunchError(f"{self.describe(p)} is written, but its array is read-only")
        self.capsules.append(capsule)
        return address, true_type or element_type, shape, strides, self.device, is_read_only

    def allocate_outputs(self, handle: KernelHandle) -> None:
        pairs = zip(self.parameters, self.values, strict=True)
        if not any(x._is_result and value is None for x, value in pairs):
            return
        if not self.libraries:
            raise TypeError(f"{self.kernel}() has no array to allocate its outputs like: pass them")
        first, library = next(iter(self.libraries.items()))
        planned, _ = _native.query(handle, self.values)
        for p, (name, _, element_type, shape, texts, is_written, optional) in enumerate(planned):
            if optional or self.values[p] is not None:
                continue
            if -1 in shape:
                raise unknown_extent(self.kernel, name, texts[shape.index(-1)])
            assert element_type is not None
            self.given[p] = library.allocate(self.given[first], element_type, shape, not is_written)
            self.values[p] = self.view(p, library_of(type(self.given[p])) or library)

    def outputs(self) -> Any:
        pairs = zip(self.parameters, self.given, strict=True)
        return returned([array for parameter, array in pairs if parameter._is_result])


def returned(outputs: Sequence[Any]) -> Any:
    """Outputs as a Python function gives them: nothing, one, or a tuple."""
    if len(outputs) > 1:
        return tuple(outputs)
    return outputs[0] if outputs else None
