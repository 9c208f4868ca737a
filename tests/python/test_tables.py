"""What the proof and the GPU's code make of constant tables."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cutile

SHUFFLE = """const i32 ORDER[4] = {0, 2, 1, %d};
kernel k(out i32 y[N], i32 x[N]) partition(i: N by 8) {
    y[i / 4 * 4 + ORDER[i %% 4]] = x[i];
}"""


def test_the_proof_knows_the_range_of_a_table():
    assert_array_equal(
        cutile.compile(SHUFFLE % 3).k(np.arange(8, dtype=np.int32)), [0, 2, 1, 3, 4, 6, 5, 7]
    )
    for last in 4, -2:
        with pytest.raises(cutile.CompileError, match="'y'"):
            cutile.compile(SHUFFLE % last)


@pytest.mark.parametrize(
    ("table", "index", "path"),
    [
        ("f32 T[2]", "w[i]", "a byte permute"),
        ("f16 T[16]", "w[i]", "a shuffle"),
        ("f32 T[9, 16]", "0, w[i]", "a shuffle"),
        ("f32 T[33]", "w[i]", "a load for each element"),
    ],
)
def test_small_tables_stay_in_registers(table, index, path):
    kernel = cutile.compile(
        f"const {table} = {{1, 2}};"
        "[[warps(4)]] kernel k(out f32 y[N], u8 w[N]) partition(i: N by 1024)"
        f"{{ y[i] = T[{index}]; }}"
    ).k
    assert path in kernel.explain()
    ptx = kernel.emit("ptx")
    assert ("ct_table" in ptx) == ("permute" not in path)
    assert ("shfl.sync" in ptx) == ("shuffle" in path)
