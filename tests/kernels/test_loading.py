import os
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
