#!/usr/bin/env python3
"""Writes the C file that holds the kernel library. Usage: embed.py OUTPUT SOURCE.tile..."""

import sys
from pathlib import Path

TEMPLATE = """#include <cutile/cutile.h>

#include <string.h>

static const struct {
    const char *name, *source;
} files[] = {
@FILES@};

enum { FILE_COUNT = sizeof files / sizeof *files };

const char *cutile_library_name(int index)
{
    return index >= 0 && index < FILE_COUNT ? files[index].name : NULL;
}

const char *cutile_library_source(const char *name)
{
    for (int i = 0; name && i < FILE_COUNT; i++)
        if (strcmp(name, files[i].name) == 0)
            return files[i].source;
    return NULL;
}
"""


def literal(text: bytes) -> str:
    plain = set(range(32, 127)) - set(b'"\\?')
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in text) + '"'


def entry(path: Path) -> str:
    lines = "\n     ".join(map(literal, path.read_bytes().splitlines(keepends=True)))
    return f"    {{{literal(path.stem.encode())},\n     {lines}}},\n"


if __name__ == "__main__":
    output, *sources = map(Path, sys.argv[1:])
    output.write_text(TEMPLATE.replace("@FILES@", "".join(map(entry, sources))))
