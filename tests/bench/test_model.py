"""The cost model's choices, against the timings that real cards gave."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

MODEL = Path(__file__).resolve().parents[2] / "bench/model"
sys.path.insert(0, str(MODEL))

import fit  # noqa: E402
import tables  # noqa: E402
from estimator import Estimator, read_constants  # noqa: E402

LIBRARY = Path(os.environ["CUTILE_MODEL"])
CONSTANTS = np.array(list(read_constants().values()))
H100 = tables.Card("H100", 90, 132, 3352)


def ranked(sizes):
    launch = tables.parse_launch(f"library:linear linear sm_90 T=bf16 {sizes}")
    return [(dict(x), listed) for x, listed in Estimator(LIBRARY).rank(H100, launch, CONSTANTS)]


def test_launches_that_were_not_fitted_get_nearly_their_best_config():
    paths = sorted((tables.ROOT / "bench/timings").glob("*.txt"))
    timings = fit.Timings(Estimator(LIBRARY), paths)
    scores = (timings.best / timings.times[timings.choices(CONSTANTS)])[timings.is_held_out]
    assert len(scores) > 200
    assert np.exp(np.log(scores).mean()) > 0.955


@pytest.mark.parametrize(
    ("sizes", "is_split"), [("M=128 N=128 K=131072", True), ("M=8192 N=8192 K=8192", False)]
)
def test_only_few_tiles_are_split(sizes, is_split):
    assert (ranked(sizes)[0][0]["hint.split"] > 1) == is_split


def test_one_weight_has_one_shortlist():
    lists = [
        {tuple(x.values())[:-1] for x, listed in ranked(f"M={m} N=4096 K=4096") if listed}
        for m in (1, 300, 8192)
    ]
    assert lists[0] == lists[1] == lists[2]
    assert 1 < len(lists[0]) <= 12


def test_a_plan_is_a_table_of_distinct_configs(tmp_path):
    plan = tmp_path / "plan.txt"
    options = ["--library", str(LIBRARY), "--only", "linear_gated", "--best", "5", "--others", "2"]
    subprocess.run([sys.executable, MODEL / "plan.py", plan, *options], check=True)
    launches = tables.read(plan)[1]
    assert [len(launch.times) for launch in launches] == [7] * 12
