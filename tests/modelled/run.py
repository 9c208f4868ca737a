#!/usr/bin/env python3
"""Compares random per-thread kernels, on one device, with a model of the language in Python."""

import argparse
import ctypes
import multiprocessing
import os
import random
import sys
from ctypes import byref, c_int32, c_int64, c_size_t, c_void_p
from pathlib import Path

import model
from writer import COUNTS, RESULTS, SPARE_SHARED, Writer

SKIPPED, BLOCKS = 77, 2
ARG_TENSOR, ARG_INT = 1, 2
TENSOR_WORDS, ARG_WORDS = 21, 12


class Options(ctypes.Structure):
    _fields_ = (
        ("size", c_size_t),
        ("unused", c_size_t * 4),
        ("arch", c_int32),
        ("precise", ctypes.c_bool),
        ("deferred", ctypes.c_bool),
        ("uncached", ctypes.c_bool),
    )


class CutileError(Exception):
    pass


class Device:
    def __init__(self, build, name):
        library = min(build.rglob("libcutile.so.[0-9]"))
        self.library, self.handle = ctypes.CDLL(library), c_void_p()
        self.library.cutile_error_message.restype = ctypes.c_char_p
        self.library.cutile_module_kernel.restype = c_void_p
        self.call("device_open", name.encode(), byref(self.handle))

    def call(self, function, *arguments):
        error = c_void_p()
        if getattr(self.library, "cutile_" + function)(*arguments, byref(error)):
            raise CutileError(self.library.cutile_error_message(error).decode())

    def copy(self, direction, to, source, size):
        self.call("copy_to_" + direction, self.handle, to, source, c_size_t(size), None)

    def run(self, source, tensors, scalar):
        """Each tensor is a type's name, a shape and a ctypes array, which gets the result."""
        options = Options(ctypes.sizeof(Options), precise=True, uncached=True)
        module, views = c_void_p(), [(c_int64 * TENSOR_WORDS)() for _ in tensors]
        self.call("compile", self.handle, source.encode(), byref(options), byref(module))
        args = (c_int64 * ARG_WORDS * (len(tensors) + 1))()
        args[-1][:2] = [ARG_INT, scalar]
        for arg, view, (kind, shape, array) in zip(args, views, tensors, strict=False):
            dtype, extents = self.library.cutile_dtype_from_name(kind), (c_int64 * 2)(*shape)
            self.call("tensor_allocate", self.handle, dtype, len(shape), extents, view)
            self.copy("device", c_void_p(view[1]), array, ctypes.sizeof(array))
            arg[:2] = ARG_TENSOR, ctypes.addressof(view)
        kernel = c_void_p(self.library.cutile_module_kernel(module, b"k"))
        self.call("launch", kernel, args, c_size_t(len(args)), None)
        for view, (_, _, array) in zip(views, tensors, strict=True):
            self.copy("host", array, c_void_p(view[1]), ctypes.sizeof(array))
            self.library.cutile_free(self.handle, c_void_p(view[1]))
        self.library.cutile_module_destroy(module)


def element(numbers):
    """An i32 that is small, arbitrary, or at an edge of some integer type."""
    size = numbers.choice([3, 300, 2**31 - 1])
    edge = numbers.choice([-(2**7), -(2**15), -(2**31), 2**7, 2**8, 2**15, 2**16])
    if numbers.random() < 0.3:
        return model.cast("i32", edge - numbers.choice([0, 0, 1]))
    return numbers.randint(-size, size)


def modelled(kernel, x, p):
    names = dict(vars(model))
    exec("\n".join(kernel.python), names)
    y, counts = [0] * (BLOCKS * kernel.threads * RESULTS), [0] * COUNTS
    for block in range(BLOCKS):
        shared, first = [0] * (kernel.threads + SPARE_SHARED), block * kernel.threads
        given = y, counts, x, p, shared, block
        model.run_block([names["k"](*given, t, first + t) for t in range(kernel.threads)])
    return y + counts


def difference(device, seed):
    """Words for the first wrong element, or None."""
    kernel, numbers = Writer(seed), random.Random(seed)
    rows, p = BLOCKS * kernel.threads, numbers.randint(-3, 20)
    x = [element(numbers) for _ in range(rows - 1)]
    y, counts = (c_int64 * (rows * RESULTS))(), (c_int32 * COUNTS)()
    tensors = [(b"i64", (rows, RESULTS), y), (b"i32", (COUNTS,), counts)]
    tensors.append((b"i32", (len(x),), (c_int32 * len(x))(*x)))
    device.run("\n".join(kernel.tile), tensors, p)
    for at, (got, wanted) in enumerate(zip([*y, *counts], modelled(kernel, x, p), strict=True)):
        if got != wanted:
            name = f"y{list(divmod(at, RESULTS))}" if at < len(y) else f"counts[{at - len(y)}]"
            return f"{name} is {got}, not {wanted}"
    return None


def work(options, job):
    """Gives the number of seeds that agreed, or None if the device is missing."""
    try:
        device = Device(options.build, options.device)
    except CutileError as error:
        print(error)
        return None
    agreed = 0
    for seed in range(options.seed + job, options.seed + options.count, options.jobs):
        try:
            fault = difference(device, seed)
        except CutileError as error:
            fault = str(error)[:600]
        if fault:
            print(f"seed {seed}: {fault}", flush=True)
        agreed += not fault
    return agreed


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the build folder")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--seed", type=int, default=1, help="the first")
    parser.add_argument("--count", type=int, default=1)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--show", action="store_true", help="print the first seed's kernel")
    options = parser.parse_args()
    if options.show:
        print("\n".join(Writer(options.seed).tile))
        return 0
    with multiprocessing.Pool(options.jobs) as pool:
        counts = pool.starmap(work, [(options, job) for job in range(options.jobs)], 1)
    if None in counts:
        return 1 if "CUTILE_SIM_ARCH" in os.environ else SKIPPED
    print(f"{options.count} kernels from seed {options.seed}: {sum(counts)} agreed")
    return int(sum(counts) != options.count)


if __name__ == "__main__":
    sys.exit(main())
