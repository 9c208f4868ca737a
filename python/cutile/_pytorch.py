"""PyTorch as an array library. This is imported when its first tensor arrives."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import torch
from torch.autograd import forward_ad

from . import _autograd
from ._arrays import DTYPE_NAMES, NO_ORDERING, Library
from ._dynamo import call_untraced
from ._errors import LaunchError

if TYPE_CHECKING:
    from ._kernel import Kernel

_DTYPES = {ours: getattr(torch, name, None) for ours, name in DTYPE_NAMES.items()}
_DTYPES["f4e2m1"] = getattr(torch, "float4_e2m1fn_x2", None)
# DLPack gives torch.int4 and its like as bytes.
_BYTES = torch.int8, torch.uint8

_is_pre_dispatch = partial(
    torch._C._dispatch_tls_is_dispatch_key_included, torch._C.DispatchKey.PreDispatch
)
# Each of these sees only operators, so it would miss a kernel. No test runs any Python.
_TRACERS: dict[str, Callable[[], Any]] = {
    "a dispatch mode, such as make_fx's or torch.export's": torch._C._len_torch_dispatch_stack,
    "make_fx or torch.export": _is_pre_dispatch,
    "torch.jit.trace": torch._C._is_tracing,
    "a torch.func transform": torch._C._are_functorch_transforms_active,
}


class PyTorch(Library):
    def __init__(self) -> None:
        exchange = getattr(torch.Tensor, "__dlpack_c_exchange_api__", None)
        if exchange is None:
            return
        hooks = (
            _BYTES,
            tuple(test for test in _TRACERS.values() if test is not _is_pre_dispatch),
            torch._C._is_torch_function_mode_enabled,
            _is_pre_dispatch,
            vars(forward_ad),
            torch.is_grad_enabled,
            self.track,
            torch._C._increment_version,
        )
        self.shortcut = exchange, torch.Tensor.is_neg, self.allocate, hooks

    def current_stream(self, device: int) -> int:
        return int(torch.cuda.current_stream(device).cuda_stream)

    def export(self, array: Any, stream: int | None) -> tuple[object, str | None]:
        if array.is_neg():
            raise BufferError("it is a lazily negated view; call resolve_neg() first")
        if array.dtype not in _DTYPES.values():
            raise BufferError(f"its element type, {array.dtype}, is not supported")
        if stream in (None, NO_ORDERING):
            return torch.utils.dlpack.to_dlpack(array.detach()), None
        return super().export(array.detach(), stream)

    def allocate(self, like: Any, element_type: str, shape: tuple[int, ...], zeroed: bool) -> Any:
        dtype = _DTYPES[element_type]
        if zeroed:
            return like.new_zeros(size=shape, dtype=dtype)
        # PyTorch parses these forms in half the time that a tuple and a keyword take.
        if dtype is like.dtype:
            return like.new_empty(*shape)
        return like.new_empty(size=shape, dtype=dtype)

    def check_call(self, kernel: Kernel, given: Sequence[Any]) -> None:
        for tracer, is_active in _TRACERS.items():
            if is_active():
                raise LaunchError(
                    f"{kernel.name}() would be invisible to {tracer}: see cutile.torch.custom_op"
                )
        _autograd.refuse_tangents(kernel.name, kernel.parameters, given)

    def track(self, kernel: Kernel, values: Sequence[Any]) -> Callable[[], None]:
        record = call_untraced(_autograd.track, kernel._name, kernel._parameters, values)
        return partial(call_untraced, record)


class TracedPyTorch(PyTorch):
    """Subclasses, such as FakeTensor and DTensor, whose memory is not their own."""

    def __init__(self) -> None:
        self.shortcut = None

    def export(self, array: Any, stream: int | None) -> tuple[object, str | None]:
        raise BufferError(
            f"a {type(array).__name__} has no memory of its own; see cutile.torch.custom_op"
        )
