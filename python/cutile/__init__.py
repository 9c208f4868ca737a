"""Compiles a tile language into GPU kernels, and calls them on the arrays of other libraries.

>>> import cutile, numpy
>>> module = cutile.compile('''
...     kernel add<type T>(out T z[N], T x[N], T y[N]) partition(i: N by 1024) {
...         z[i] = x[i] + y[i];
...     }''')
>>> module.add(numpy.ones(3), numpy.arange(3.0))
array([1., 2., 3.])
"""

from . import _native
from ._arrays import synchronize
from ._errors import (
    CheckError,
    CompileError,
    CompileWarning,
    DeviceError,
    Error,
    KernelAssertionError,
    LaunchError,
)
from ._kernel import Kernel, Measurement, Parameter
from ._module import Module, compile, library, load

__all__ = [
    "CheckError",
    "CompileError",
    "CompileWarning",
    "DeviceError",
    "Error",
    "Kernel",
    "KernelAssertionError",
    "LaunchError",
    "Measurement",
    "Module",
    "Parameter",
    "compile",
    "library",
    "load",
    "synchronize",
]
__version__: str = _native.version()

# Tracebacks and pickles name the public place.
for _name in __all__:
    globals()[_name].__module__ = __name__
