"""bench/compare.py, which launches its kernels through the package. The times mean nothing."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import cutile

SCRIPT = Path(__file__).parents[2] / "bench/compare.py"


def test_cases_are_tuned_and_raced_against_pytorch(tmp_path):
    pytest.importorskip("torch")
    package, path = Path(cutile.__file__).parents[1], tmp_path / "results.json"
    options = "--device", "cpu", "--tiny", "--rounds", "1", "--package", package, "--json", path
    cases = "matmul_int4/1x", "histogram"
    subprocess.run([sys.executable, SCRIPT, *options, "--against-tuner", *cases], check=True)
    product, histogram = json.loads(path.read_text())
    assert product["ratio"] > 0 and product["errors"]["cutile"] < 1e-2
    assert product["of_tuned"] > 0 and product["tuned"]["matmul_int4"]["tuning_seconds"] > 0
    assert histogram["errors"]["cutile"] == 0
