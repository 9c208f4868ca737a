"""A tiny GPU array library on the driver alone, which can run on the simulator."""

import ctypes
import functools
import math
from ctypes import POINTER, byref, c_int32, c_int64, c_size_t, c_uint8, c_uint16, c_uint64, c_void_p
from types import SimpleNamespace

import ml_dtypes
import numpy as np

from cutile import _arrays

CUDA, NON_BLOCKING = 2, 1
CODES = {"int": 0, "uint": 1, "float": 2, "bfloat": 4, "bool": 6}
FP8_CODES = {"float8_e4m3fn": 10, "float8_e5m2": 12, "float8_e8m0fnu": 14}

new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)
TENSOR_LABEL, EXCHANGE_LABEL = b"dltensor", b"dlpack_exchange_api"


class Tensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device_type", c_int32),
        ("device_id", c_int32),
        ("rank", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


@functools.cache
def driver():
    library = ctypes.CDLL("libcuda.so.1")
    context = c_void_p()
    assert library.cuDevicePrimaryCtxRetain(byref(context), 0) == 0
    assert library.cuCtxPushCurrent_v2(context) == 0
    return library


@functools.cache
def side_stream():
    stream = c_void_p()
    assert driver().cuStreamCreate(byref(stream), NON_BLOCKING) == 0
    return stream


class Array:
    """`layout` is a view of the host array `mirror`, which the device's memory is laid out like."""

    device = "cuda"

    def __init__(self, address, mirror, layout):
        self.address, self.mirror, self.layout = address, mirror, layout
        self.shape, self.requested_stream = layout.shape, None
        name = layout.dtype.name
        self.description = Tensor(
            address,
            CUDA,
            0,
            layout.ndim,
            FP8_CODES.get(name) or CODES[name.rstrip("0123456789")],
            8 * layout.itemsize,
            1,
            (c_int64 * 9)(*layout.shape),
            (c_int64 * 9)(*(stride // layout.itemsize for stride in layout.strides)),
            layout.ctypes.data - mirror.ctypes.data,
        )

    @classmethod
    def from_host(cls, array):
        mirror, address = array.copy(), c_void_p()
        if mirror.nbytes:
            size = c_size_t(mirror.nbytes)
            assert driver().cuMemAlloc_v2(byref(address), size) == 0
            assert driver().cuMemcpyHtoD_v2(address, c_void_p(mirror.ctypes.data), size) == 0
            assert driver().cuStreamSynchronize(None) == 0
        return cls(address, mirror, mirror)

    @classmethod
    def empty(cls, shape, dtype, device):
        return cls.from_host(np.full(math.prod(shape), 7).astype(dtype).reshape(shape))

    @classmethod
    def zeros(cls, shape, dtype, device):
        return cls.from_host(np.zeros(shape, dtype))

    def to_host(self):
        if self.mirror.nbytes:
            size, host = c_size_t(self.mirror.nbytes), c_void_p(self.mirror.ctypes.data)
            assert driver().cuMemcpyDtoH_v2(host, self.address, size) == 0
        return self.layout.copy()

    def __getitem__(self, index):
        return type(self)(self.address, self.mirror, self.layout[index])

    @property
    def T(self):
        return type(self)(self.address, self.mirror, self.layout.T)

    def __dlpack__(self, stream=None):
        self.requested_stream = stream
        return new_capsule(ctypes.addressof(self.description), TENSOR_LABEL, None)

    def __dlpack_device__(self):
        return CUDA, 0

    def __array_namespace__(self):
        types = {name: getattr(ml_dtypes, name, name) for name in _arrays.ELEMENT_TYPES}
        return SimpleNamespace(empty=self.empty, zeros=self.zeros, **types)


class ExchangeArray(Array):
    """Its work goes on a side stream, so a launch on any other would come too late for to_host."""

    def to_host(self):
        assert driver().cuStreamSynchronize(side_stream()) == 0
        return super().to_host()


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, POINTER(Tensor))
def describe(array, tensor):
    tensor[0] = array.description
    return 0


@ctypes.PYFUNCTYPE(ctypes.c_int, c_int32, c_int32, POINTER(c_void_p))
def current_stream(device_type, device_id, stream):
    stream[0] = side_stream()
    return 0


VERSION_1_3 = 1 | 3 << 32
EXCHANGE = (c_void_p * 7)(
    VERSION_1_3, 0, 0, 0, 0, ctypes.cast(describe, c_void_p), ctypes.cast(current_stream, c_void_p)
)


class ExchangeLibrary(_arrays.Library):
    def __init__(self):
        exchange = new_capsule(ctypes.addressof(EXCHANGE), EXCHANGE_LABEL, None)
        self.shortcut = exchange, lambda array: False, self.allocate, None

    def current_stream(self, device):
        return side_stream().value


_arrays._libraries[ExchangeArray] = ExchangeLibrary()
