from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from . import _native
from ._cuda import CudaSources, read_files
from ._errors import warn
from ._imports import Imports, Places, read_imports
from ._kernel import Kernel
from ._program import Checks, Debug, Program


class Module:
    """The kernels of one source, as attributes or items. Iterating gives their names."""

    def __init__(self, program: Program, /) -> None:
        self._program = program
        self._kernels = {
            name: Kernel(program, name, handle, {}, False, ())
            for name, handle in _native.kernels(program.checked)
        }
        # As plain attributes they cost nothing to fetch.
        for name, kernel in self._kernels.items():
            if not hasattr(self, name):
                setattr(self, name, kernel)

    def __getitem__(self, name: str) -> Kernel:
        return self._kernels[name]

    def __getattr__(self, name: str) -> Kernel:
        names = ", ".join(vars(self).get("_kernels", ())) or "none"
        raise AttributeError(f"there is no kernel '{name}'; this module has {names}")

    def __iter__(self) -> Iterator[str]:
        return iter(self._kernels)

    def __repr__(self) -> str:
        return f"<cutile.Module {self._program.name!r}: {', '.join(self)}>"

    def __deepcopy__(self, memo: object) -> Module:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return Module, (self._program,)

    def freeze(self) -> None:
        """From now on a call that would have to compile raises LaunchError. See Kernel.prepare."""
        self._program.freeze()


def _announce(program: Program) -> Module:
    warn(program.warnings, stacklevel=3)
    return Module(program)


def compile(
    source: str,
    /,
    *,
    name: str = "<source>",
    imports: Imports = (),
    defines: Mapping[str, Any] | None = None,
    precise: bool = False,
    batch_invariant: bool = False,
    deferred: bool = False,
    arch: int | None = None,
    cuda: CudaSources = (),
    cuda_options: Iterable[str] = (),
    debug: Debug = "lines",
    checks: Checks = False,
) -> Module:
    """Parses `source`, checks its kernels and proves their ownership. It does not touch a GPU.

    name: the file name in diagnostics.
    imports: all that `import "path";` can read: files and folders, or a dict of paths and texts.
    defines: values of generics and extents, for every kernel that has them.
    precise: no fused, regrouped or approximate float arithmetic.
    batch_invariant: no element's bits depend on the length of a partitioned axis.
    deferred: check each kernel only when it is called, with the generics of that call.
    arch: such as 80 for sm_80, instead of the best code for the GPU.
    cuda: the CUDA C++ that defines `extern` functions and kernels: text, a Path, or several.
    cuda_options: NVRTC's, such as "-Ifolder" and "-DNAME=VALUE".
    debug: "lines" gives profilers the source's lines; "full" makes slow code for debuggers;
        "none" leaves out the lines and the path.
    checks: what the CPU reports as a CheckError: True, or some of "loads" and "stores" (outside a
        tensor), "collisions" and "nan".
    """
    if not isinstance(source, str):
        raise TypeError(f"compile() takes text, not {type(source).__name__}; load() takes a path")
    program = Program(
        source.encode(),
        name,
        defines=defines,
        arch=arch,
        precise=precise,
        batch_invariant=batch_invariant,
        deferred=deferred,
        debug=debug,
        checks=checks,
        cuda_files=read_files(cuda, strings_are_paths=False),
        cuda_options=cuda_options,
        imports=read_imports(imports),
    )
    return _announce(program)


def load(
    path: str | os.PathLike[str],
    /,
    *,
    defines: Mapping[str, Any] | None = None,
    precise: bool = False,
    batch_invariant: bool = False,
    deferred: bool = False,
    arch: int | None = None,
    cuda: CudaSources = (),
    cuda_options: Iterable[str] = (),
    debug: Debug = "lines",
    checks: Checks = False,
) -> Module:
    """Compiles a file, which can import others by their paths from its folder.

    The other options are those of `compile`, but a string in `cuda` is a path.
    """
    program = Program(
        Path(path).read_bytes(),
        os.fspath(path),
        defines=defines,
        arch=arch,
        precise=precise,
        batch_invariant=batch_invariant,
        deferred=deferred,
        debug=debug,
        checks=checks,
        cuda_files=read_files(cuda, strings_are_paths=True),
        cuda_options=cuda_options,
        imports=Places(from_file=True),
    )
    return _announce(program)


@functools.cache
def _library_sources() -> dict[str, bytes]:
    return dict(_native.library())


def library(
    name: str,
    /,
    *,
    defines: Mapping[str, Any] | None = None,
    precise: bool = False,
    batch_invariant: bool = False,
    arch: int | None = None,
    debug: Debug = "lines",
    checks: Checks = False,
) -> Module:
    """Compiles a file of the built-in kernel library. The options are those of `compile`."""
    sources = _library_sources()
    if name not in sources:
        raise ValueError(f"the kernel library has no {name!r}; it has {', '.join(sources)}")
    return Module(
        Program(
            sources[name],
            f"library:{name}",
            defines=defines,
            arch=arch,
            precise=precise,
            batch_invariant=batch_invariant,
            deferred=True,
            debug=debug,
            checks=checks,
        )
    )
