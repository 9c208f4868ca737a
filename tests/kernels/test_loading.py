import os
import re
import subprocess
from pathlib import Path

import pytest

import cutile

FILES = sorted((Path(__file__).parents[2] / "kernels").glob("*.tile"))
MANUAL = Path(__file__).parents[2] / "docs/kernels.md"


def check(name):
    command = [os.environ["CUTILE_COMMAND"], "check", name]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_each_file_is_built_in_proved_and_listed(path):
    done = check(f"library:{path.stem}")
    assert (done.returncode, done.stderr) == (0, "")
    names = list(cutile.library(path.stem))
    assert names == list(cutile.load(path))
    assert [name for name in names if f"`{name}(" not in MANUAL.read_text()] == []


def test_an_unknown_name_lists_the_files():
    done = check("library:nothing")
    assert done.returncode == 2
    assert ", ".join(path.stem for path in FILES) in done.stderr


def test_a_tensor_is_atomic_only_if_its_kernel_scatters_or_adds_to_it():
    """The proof must refuse each as `inout`. Rows between offsets are no scatter: see segments."""
    scatters = {"write_pages": {"k_cache", "v_cache"}, "group_by_expert": {"source"}}
    for path in FILES:
        module, text = cutile.library(path.stem), path.read_text()
        for name in module:
            kernel = re.search(rf"kernel {name}\b.*?\n}}", text, re.S)
            assert kernel
            atomic = {x.name for x in module[name].parameters if x.mode == "atomic"}
            added = set(re.findall(r"(\w+)\[[^;]*\] \+=", kernel[0]))
            assert atomic - added == scatters.get(name, set())
            for tensor in atomic:
                owned = re.sub(rf"atomic (\w+ {tensor}\[)", r"inout \1", kernel[0])
                with pytest.raises(cutile.CompileError, match=f"block.* of '{tensor}'"):
                    cutile.compile(text.replace(kernel[0], owned))
