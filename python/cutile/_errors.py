import os
import warnings


class Error(Exception):
    """A failure that the library reports. One about the source also says where it is."""

    file: str | None = None
    line: int | None = None
    column: int | None = None


class CompileError(Error):
    """The source, with these generics, does not compile; or it needs NVRTC, which is missing."""


class LaunchError(Error):
    """The arguments do not suit the kernel, or a frozen module lacks their variant. Nothing ran."""


class KernelAssertionError(Error):
    """A kernel's `assert` failed. The device stays usable."""


class CheckError(Error):
    """The kernel ran to its end on the CPU, and one of the module's `checks` found something."""


class DeviceError(Error):
    """The GPU cannot be used, or its driver reported a failure."""


class CompileWarning(UserWarning):
    """A diagnostic that does not stop a kernel from running."""


# By the values of cutile_status.
_CLASSES = {
    2: CompileError,
    3: LaunchError,
    4: LaunchError,
    5: KernelAssertionError,
    6: DeviceError,
    7: DeviceError,
    11: CompileError,
    12: CheckError,
}
_NO_MEMORY = 8


def from_status(
    status: int, message: bytes, file: bytes | None, line: int, column: int
) -> Exception:
    text = message.decode(errors="replace")
    if status == _NO_MEMORY:
        return MemoryError(text)
    error = _CLASSES.get(status, Error)(text)
    if file is not None:
        error.file, error.line, error.column = os.fsdecode(file), line or None, column or None
    return error


def warn(diagnostics: bytes, stacklevel: int) -> None:
    if diagnostics:
        text = diagnostics.decode(errors="replace").rstrip("\n")
        warnings.warn(text, CompileWarning, stacklevel=stacklevel + 1)
