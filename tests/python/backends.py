"""One interface to each array library and device. Making an absent one skips the test."""

import ctypes
from typing import Any, ClassVar

import driver_arrays
import numpy as np
import pytest


def require_driver():
    try:
        has_gpu = ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        has_gpu = False
    if not has_gpu:
        pytest.skip("there is no GPU")


class NumPy:
    marks: ClassVar[list[Any]] = []

    def put(self, array):
        return array.copy()

    def get(self, array):
        assert isinstance(array, np.ndarray)
        return array


class TorchCpu(NumPy):
    device = "cpu"

    def __init__(self):
        self.torch = pytest.importorskip("torch")

    def put(self, array):
        raw = self.torch.tensor(array.view(f"i{array.itemsize}"), device=self.device)
        return raw.view(getattr(self.torch, array.dtype.name))

    def get(self, tensor):
        assert tensor.device.type == self.device
        raw = tensor.detach().cpu().view(getattr(self.torch, f"int{8 * tensor.itemsize}"))
        return raw.numpy().view(str(tensor.dtype).removeprefix("torch."))


class TorchCuda(TorchCpu):
    marks: ClassVar[list[Any]] = [pytest.mark.gpu]
    device = "cuda"

    def __init__(self):
        require_driver()
        super().__init__()


class CuPy(NumPy):
    marks: ClassVar[list[Any]] = [pytest.mark.gpu]

    def __init__(self):
        require_driver()
        self.cupy = pytest.importorskip("cupy")

    def put(self, array):
        return self.cupy.asarray(array)

    def get(self, array):
        # Its own copy of a strided view would cost CuPy a compilation.
        whole = array if array.base is None else array.base
        host = whole.get()
        offset = array.data.ptr - whole.data.ptr
        return np.ndarray(array.shape, array.dtype, host.view("u1"), offset, array.strides)


class JaxCpu(NumPy):
    platform = "cpu"

    def __init__(self):
        self.jax = pytest.importorskip("jax")
        self.jax.config.update("jax_enable_x64", True)
        try:
            self.device = self.jax.devices(self.platform)[0]
        except RuntimeError:
            pytest.skip("this JAX has no GPU")

    def put(self, array):
        return self.jax.device_put(array, self.device)

    def get(self, array):
        assert array.device == self.device
        return np.asarray(array)


class JaxGpu(JaxCpu):
    marks: ClassVar[list[Any]] = [pytest.mark.gpu]
    platform = "gpu"

    def __init__(self):
        require_driver()
        super().__init__()


class Driver(NumPy):
    """A library that cutile does not know, which has only DLPack and the array API."""

    marks: ClassVar[list[Any]] = [pytest.mark.gpu, pytest.mark.driver]
    array_type = driver_arrays.Array

    def __init__(self):
        require_driver()

    def put(self, array):
        return self.array_type.from_host(array)

    def get(self, array):
        assert type(array) is self.array_type
        return array.to_host()


class Exchange(Driver):
    """The same with an exchange table and a current stream, which take the path of PyTorch."""

    array_type = driver_arrays.ExchangeArray


BACKENDS: dict[str, type[NumPy]] = {
    "numpy": NumPy,
    "torch-cpu": TorchCpu,
    "jax-cpu": JaxCpu,
    "driver": Driver,
    "exchange": Exchange,
    "torch-cuda": TorchCuda,
    "cupy": CuPy,
    "jax-gpu": JaxGpu,
}
