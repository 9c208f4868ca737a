"""Runs the code of docs/examples.md, whose examples build on each other."""

import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).resolve().parents[2] / "docs/examples.md").read_text()
EXAMPLES = re.findall(r"^```python\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def run_without(library):
    runnable = [text for text in EXAMPLES if f"import {library}" not in text]
    assert len(runnable) == len(EXAMPLES) - 1 > 5
    names: dict[str, object] = {}
    for text in runnable:
        exec(text, names)


def test_with_numpy():
    pytest.importorskip("gguf")
    run_without("torch")


def test_with_torch():
    pytest.importorskip("torch")
    run_without("gguf")
