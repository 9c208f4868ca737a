"""Runs the library's kernels on NumPy arrays, on the device that CUTILE_TEST_DEVICE names.

It is also a plugin, for `pytest -p harness`.
"""

import ctypes
import functools
import math
import os
import tempfile
from typing import Any

import driver_arrays
import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo

import cutile

DEVICE = os.environ.get("CUTILE_TEST_DEVICE", "cpu")
ARCH = int(os.environ.get("CUTILE_TEST_ARCH", 0))
SKIPPED = 77
CACHE = tempfile.TemporaryDirectory(prefix="cutile-tests-")
os.environ["CUTILE_CACHE_DIR"] = CACHE.name
# Of an element's size plus the typical one's: a few roundings of the type.
TOLERANCES = {"float32": 1e-5, "float16": 1.5e-3, "bfloat16": 1.2e-2}
# By kernel, in place of the compiler's choice.
WIDTHS: dict[str, dict[str, int]] = {}

each_type = pytest.mark.parametrize("dtype", [bfloat16, np.float32], ids=["bf16", "f32"])
each_half = pytest.mark.parametrize("dtype", [bfloat16, np.float16], ids=["bf16", "f16"])


def pytest_sessionstart():
    try:
        has_device = DEVICE == "cpu" or ctypes.CDLL("libcuda.so.1").cuInit(0) == 0
    except OSError:
        has_device = False
    if not has_device:
        pytest.exit("there is no GPU", SKIPPED)


def pytest_runtest_setup():
    np.random.seed(0)


@functools.cache
def module(file):
    return cutile.library(file, arch=ARCH)


def run(name, *arguments, **defines):
    """Launches FILE.KERNEL. The arrays, which are contiguous, are updated in place."""
    file, kernel = name.split(".")
    launch(module(file)[kernel].specialize(**WIDTHS.get(name, {}) | defines), *arguments)


def run_in_place(name, *arguments, **defines):
    """As `run`, but an array that is given twice is one tensor."""
    file, kernel = name.split(".")
    specialised = module(file)[kernel].specialize(**WIDTHS.get(name, {}) | defines)
    first = [next(i for i, x in enumerate(arguments) if x is value) for value in arguments]
    distinct = [value if first[i] == i else None for i, value in enumerate(arguments)]
    launch(lambda *placed: specialised(*(placed[i] for i in first)), *distinct)


def launch(kernel, *arguments):
    put = driver_arrays.Array.from_host if DEVICE == "cuda" else np.copy
    placed: list[Any] = [
        put(value) if isinstance(value, np.ndarray) else value for value in arguments
    ]
    kernel(*placed)
    if DEVICE == "cuda":
        cutile.synchronize(placed[0])
    for value, result in zip(arguments, placed, strict=True):
        if isinstance(value, np.ndarray):
            value[...] = result.to_host() if DEVICE == "cuda" else result


def fails_assert():
    return pytest.raises(cutile.KernelAssertionError)


def is_refused():
    return pytest.raises(cutile.LaunchError)


def normal(dtype, *shape, deviation=1.0):
    return (np.random.standard_normal(shape) * deviation).astype(dtype)


def weights(dtype, *shape):
    return normal(dtype, *shape, deviation=shape[-1] ** -0.5)


def integers(*values):
    return np.array(values, np.int32)


def blank(dtype, *shape):
    """Every bit is set, which is a NaN."""
    return np.full((*shape, np.dtype(dtype).itemsize), 0xFF, np.uint8).view(dtype)[..., 0]


def wide(array):
    return array.astype(np.float64)


def sizes_of(dtype):
    """From a few times the least subnormal number to near the largest number."""
    info = finfo(dtype)
    low, high = math.log2(info.smallest_subnormal) + 3, math.log2(info.max) - 2.5
    return 2.0 ** np.linspace(low, high, 40)[:, None]


def assert_close(got, wanted, like=None, slack=1):
    tolerance = slack * TOLERANCES[np.dtype(like or got.dtype).name]
    assert got.shape == wanted.shape and np.isfinite(wanted).all()
    np.testing.assert_allclose(wide(got), wanted, tolerance, tolerance * root_mean_square(wanted))


def root_mean_square(x):
    return math.sqrt(np.mean(x * x))


def normalised(x, epsilon):
    return x / np.sqrt(np.mean(x * x, -1, keepdims=True) + epsilon)


def softmax(x):
    """A row of -inf gives zeros."""
    weight = np.exp(x - x.max(-1, keepdims=True, initial=-1e300))
    return weight / np.maximum(weight.sum(-1, keepdims=True), 1)


ACTIVATIONS = {
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "gelu": lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
}
