"""What source that is passed as text may import."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple, TypeAlias

ImportPath: TypeAlias = str | os.PathLike[str]
Imports: TypeAlias = Mapping[str, str] | ImportPath | Iterable[ImportPath]
# The path, the text and the name of each.
ImportFiles: TypeAlias = tuple[tuple[bytes, bytes, bytes], ...]


class Places(NamedTuple):
    """As in cutile_compile_options."""

    files: ImportFiles = ()
    folders: tuple[bytes, ...] = ()
    from_file: bool = False


def read_imports(given: Imports) -> Places:
    if isinstance(given, Mapping):
        if not all(isinstance(text, str) for text in given.values()):
            raise TypeError("imports maps each path to the file's text, as a str")
        return Places(tuple((os.fsencode(p), t.encode(), os.fsencode(p)) for p, t in given.items()))
    files: dict[str, Path] = {}
    folders = []
    for path in map(Path, (given,) if isinstance(given, str | os.PathLike) else given):
        if path.is_dir():
            folders.append(os.fsencode(path))
        elif not files.setdefault(path.name, path).samefile(path):
            raise ValueError(f"imports has two files named {path.name!r}")
    texts = ((os.fsencode(name), p.read_bytes(), os.fsencode(p)) for name, p in files.items())
    return Places(tuple(texts), tuple(folders))
