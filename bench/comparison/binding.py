"""Just enough of libcutile, through ctypes, to launch kernels on PyTorch tensors."""

import ctypes
import time
from ctypes import Structure, c_char_p, c_int32, c_int64, c_size_t, c_uint8, c_uint64, c_void_p
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

MAX_RANK = MAX_WIDTHS = 8
ARG_TENSOR, ARG_FLOAT = 1, 4
KERNELS = Path(__file__).resolve().parents[1] / "kernels"
TYPE_NAMES = {
    torch.bfloat16: b"bf16",
    torch.float32: b"f32",
    torch.float8_e4m3fn: b"f8e4m3",
    torch.int32: b"i32",
    torch.uint8: b"u8",
}


class TensorView(Structure):
    _fields_ = (
        ("device", c_void_p),
        ("data", c_void_p),
        ("type", c_int32),
        ("rank", c_int32),
        ("shape", c_int64 * MAX_RANK),
        ("strides", c_int64 * MAX_RANK),
        ("reserved", c_uint64 * 2),
    )


class ArgValue(ctypes.Union):
    _fields_ = (("tensor", ctypes.POINTER(TensorView)), ("real", ctypes.c_double))


class Arg(Structure):
    _fields_ = (
        ("kind", c_int32),
        ("width_count", c_int32),
        ("value", ArgValue),
        ("reserved", c_uint64 * 2),
        ("widths", c_int64 * MAX_WIDTHS),
    )


class CompileOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("file_name", c_char_p),
        ("source_length", c_size_t),
        ("defines", c_void_p),
        ("define_count", c_size_t),
        ("arch", c_int32),
        ("flags", c_uint8 * 4),
    )


class LaunchOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("stream", c_void_p),
        ("overlaps_earlier", ctypes.c_bool),
        ("reserved", c_uint8 * 7),
    )


class TuneOptions(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("launch", ctypes.POINTER(LaunchOptions)),
        ("folder", c_char_p),
    )


class Choice(Structure):
    _fields_ = (
        ("kernel", c_void_p),
        ("settings", c_char_p),
        ("path", c_char_p),
        ("origin", c_int32),
        ("seconds", ctypes.c_double),
        ("default_seconds", ctypes.c_double),
    )


@dataclass
class PackedInt4:
    """A u8 tensor that holds two signed 4-bit values in each byte."""

    pairs: torch.Tensor


class CutileError(Exception):
    pass


class Cutile:
    """A device of the library. On a GPU it shares PyTorch's context and current stream."""

    def __init__(self, library: Path, device: str, arch: int, overlaps: bool) -> None:
        self.library = ctypes.CDLL(str(library))
        self.library.cutile_error_message.restype = c_char_p
        self.library.cutile_module_kernel.restype = c_void_p
        self.arch, self.overlaps = arch, overlaps
        # While this folder of records is set, a kernel is tuned at its first launch in a case.
        self.tuning_folder: Path | None = None
        self.tuned_handles: dict[str, c_void_p] = {}
        self.choices: dict[str, dict[str, Any]] = {}
        self.on_gpu = device != "cpu"
        self.device = c_void_p()
        self.modules: dict[str, c_void_p] = {}
        self.call("cutile_device_open", device.encode(), ctypes.byref(self.device))

    def call(self, function: str, *arguments: Any) -> None:
        error = c_void_p()
        if getattr(self.library, function)(*arguments, ctypes.byref(error)) != 0:
            message = self.library.cutile_error_message(error).decode(errors="replace")
            self.library.cutile_error_destroy(error)
            raise CutileError(message)

    def module(self, file: str) -> c_void_p:
        if file not in self.modules:
            path = KERNELS / f"{file}.tile"
            options = CompileOptions(ctypes.sizeof(CompileOptions), bytes(path), arch=self.arch)
            module = c_void_p()
            references = ctypes.byref(options), ctypes.byref(module)
            self.call("cutile_compile", self.device, path.read_bytes(), *references)
            self.modules[file] = module
        return self.modules[file]

    def arg(self, value: torch.Tensor | PackedInt4 | float) -> Arg:
        if isinstance(value, float):
            return Arg(ARG_FLOAT, 0, ArgValue(real=value))
        if isinstance(value, PackedInt4):
            tensor, type_name = value.pairs, b"i4"
            shape = (*tensor.shape[:-1], 2 * tensor.shape[-1])
        else:
            tensor, type_name, shape = value, TYPE_NAMES[value.dtype], tuple(value.shape)
        element_type = self.library.cutile_dtype_from_name(type_name)
        view = TensorView(
            self.device, tensor.data_ptr(), element_type, len(shape), shape, tensor.stride()
        )
        return Arg(ARG_TENSOR, 0, ArgValue(tensor=ctypes.pointer(view)))

    def begin_case(self, tuning_folder: Path | None) -> None:
        self.tuning_folder, self.tuned_handles, self.choices = tuning_folder, {}, {}

    def tune(self, kernel: str, handle: c_void_p, args: Any, launch: LaunchOptions) -> c_void_p:
        assert self.tuning_folder
        options = TuneOptions(
            ctypes.sizeof(TuneOptions), ctypes.pointer(launch), bytes(self.tuning_folder)
        )
        pointer = ctypes.POINTER(Choice)()
        start = time.perf_counter()
        references = ctypes.byref(options), ctypes.byref(pointer)
        self.call("cutile_tune", handle, args, c_size_t(len(args)), *references)
        choice = pointer.contents
        self.choices[kernel] = {
            "settings": choice.settings.decode(),
            "gain": choice.default_seconds / choice.seconds if choice.seconds else 0.0,
            "tuning_seconds": time.perf_counter() - start,
        }
        tuned = c_void_p(choice.kernel)
        self.library.cutile_choice_destroy(pointer)
        return tuned

    def launch(
        self,
        kernel: str,
        *values: torch.Tensor | PackedInt4 | float,
        file: str = "",
        may_overlap: bool = True,
    ) -> None:
        """Launches a kernel of kernels/FILE.tile; by default the file has the kernel's name."""
        module = self.module(file or kernel)
        handle = c_void_p(self.library.cutile_module_kernel(module, kernel.encode()))
        args = [self.arg(value) for value in values]
        array = (Arg * len(args))(*args)
        stream = torch.cuda.current_stream().cuda_stream if self.on_gpu else None
        options = LaunchOptions(ctypes.sizeof(LaunchOptions), stream, self.overlaps and may_overlap)
        if self.tuning_folder:
            if kernel not in self.tuned_handles:
                self.tuned_handles[kernel] = self.tune(kernel, handle, array, options)
            handle = self.tuned_handles[kernel]
        self.call("cutile_launch", handle, array, c_size_t(len(args)), ctypes.byref(options))
