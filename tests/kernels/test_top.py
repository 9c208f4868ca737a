"""`top` and `argtop` against a stable sort."""

import numpy as np
import pytest
from harness import ARCH, blank, launch, normal
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e5m2, float8_e8m0fnu

import cutile

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
SOURCE = """
const f32 ONE[1] = {1};
kernel rows<type T, type Y = T, int BM = 1>(out Y y[M, K], out i64 at[M, K], T x[M, N])
    partition(m: M by BM)
{
    axis n: N, k: K;
    y[m, k] = top<n, k>(x[m, n]);
    at[m, k] = argtop<n, k>(x[m, n]);
}
kernel pieces(out f32 y[A, P, B], out i64 at[A, P, B], f32 x[A, N, B]) partition(a: A by 2) {
    axis b: B;
    for (n: -2..N by 24) {
        axis k: 5 * n.block..5 * n.block + 5 by 5;
        if (n.block != 1) {
            auto row = x[a, n, b] + 1;
            at[a, k, b] = argtop<n, k>(row);
            y[a, k, b] = top<n, k>(row);
        }
    }
}
kernel sampled(out f32 y[K], out i64 at[K], inout f32 x[N], i32 order[N], int first) {
    axis n: 3..N, k: K;
    auto row = n < first ? -INFINITY : x[order[n]] * ONE[order[n] < 0] - max<n>(x[order[n]]);
    y[k] = top<n, k>(row);
    at[k] = argtop<n, k>(row);
}
kernel overwritten(out i64 at[K], inout f32 x[N]) {
    axis n: N, k: K;
    auto row = x[n];
    x[n] = n;
    at[k] = argtop<n, k>(row) + 100000 * argtop<n, k>(x[n]);
}
kernel scores(out i64 at[M, 4], f16 x[M, D], f16 w[E, D]) partition(m: M by 64) {
    axis e: E, d: D, k: 4;
    at[m, k] = argtop<e, k>(dot<d>(x[m, d], w[e, d]));
}
"""
KERNELS = cutile.compile(SOURCE, arch=ARCH, deferred=True)
FLOATS = [np.float16, bfloat16, np.float32, np.float64, float8_e4m3fn, float8_e5m2, float8_e8m0fnu]
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]


def reference(x, count, lowest=-np.inf):
    """Along the last axis."""
    is_exact = x.dtype.kind in "iu"
    x = x if is_exact else x.astype(np.float64)
    keys = [~x] if is_exact else [np.where(np.isnan(x), 0, -x), ~np.isnan(x)]
    order = np.lexsort(keys)[..., :count] if x.size else np.zeros(x.shape, int)
    rest = [(0, 0)] * (x.ndim - 1) + [(0, count - order.shape[-1])]
    values = np.pad(np.take_along_axis(x, order, -1), rest, constant_values=lowest)
    return values, np.pad(order, rest, constant_values=-1)


def check_rows(x, count, **defines):
    is_exact = x.dtype.kind in "iu"
    values, order = reference(x, count, np.iinfo(x.dtype).min if is_exact else -np.inf)
    y, at = blank(values.dtype, len(x), count), blank(np.int64, len(x), count)
    launch(KERNELS.rows.specialize(**defines), y, at, x)
    np.testing.assert_array_equal(at, order)
    np.testing.assert_array_equal(y, values)
    np.testing.assert_array_equal(np.signbit(y[y == 0]), np.signbit(values[y == 0]))


def awkward(dtype, *shape):
    """Any bits, among many ties and extremes."""
    x = np.frombuffer(np.random.bytes(np.prod(shape) * np.dtype(dtype).itemsize), dtype)
    if dtype in INTEGERS:
        special = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1], dtype)
    else:
        special = np.array([0.0, -0.0, np.inf, -np.inf, np.nan, -np.nan, 1]).astype(dtype)
    is_special = np.random.rand(len(x)) < 12 / max(shape[-1], 24)
    picks = np.random.randint(0, len(special), len(x))
    return np.where(is_special, special[picks], x).reshape(shape)


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_every_type(dtype):
    check_rows(awkward(dtype, 3, 29), 32, BM=2)


def test_bools():
    x, y, at = np.array([[0, 1, 0, 1]], bool), blank(np.uint8, 1, 5), blank(np.int64, 1, 5)
    launch(KERNELS.rows, y, at, x)
    assert y.tolist() == [[1, 1, 0, 0, 0]] and at.tolist() == [[1, 3, 0, 2, -1]]


@pytest.mark.parametrize(
    ("rows", "length", "count"), [(9, 256, 8), (2, 0, 3), (2, 1, 1), (2, 7, 0), (1, 1000, 70)]
)
def test_lengths(rows, length, count):
    check_rows(normal(bfloat16, rows, length), count, BM=4)


@pytest.mark.parametrize("dtype", [bfloat16, np.float32, np.int8, np.float64])
def test_long_rows(dtype):
    x = awkward(dtype, 4, 9001).copy()
    x[1] = x[1, 0]
    x[2] = np.arange(9001) // 90
    x[3] = np.arange(9001) % 512 == 511  # all in one column
    check_rows(x, 13)


def test_a_vocabulary():
    check_rows(normal(bfloat16, 1, 150_000), 50)


def test_pieces_of_a_middle_axis():
    x = np.random.randint(-9, 3, (3, 72, 3)).astype(np.float32)
    y, at = np.zeros((3, 20, 3), np.float32), np.zeros((3, 20, 3), np.int64)
    launch(KERNELS.pieces, y, at, x)
    padded = np.pad(x, [(0, 0), (2, 0), (0, 0)]).transpose(0, 2, 1) + 1
    for block in 0, 2, 3:
        values, order = reference(padded[..., 24 * block : 24 * block + 24], 5)
        order = np.where(order < 0, -1, order + 24 * block - 2)
        np.testing.assert_array_equal(at[:, 5 * block : 5 * block + 5], order.transpose(0, 2, 1))
        np.testing.assert_array_equal(y[:, 5 * block : 5 * block + 5], values.transpose(0, 2, 1))


@pytest.mark.parametrize("first", [0, 39_995])
def test_a_long_row_that_is_computed(first):
    x, order = normal(np.float32, 40_000), np.random.permutation(40_000).astype(np.int32)
    y, at = blank(np.float32, 9), blank(np.int64, 9)
    row = np.where(np.arange(3, 40_000) < first, -np.inf, x[order[3:]] - x[order[3:]].max())
    launch(KERNELS.sampled, y, at, x, order, first)
    values, places = reference(row, 9)
    np.testing.assert_array_equal(at, places + 3)
    np.testing.assert_array_equal(y, values)


def test_a_row_that_is_overwritten_is_not_loaded_again():
    x, at = normal(np.float32, 9000), blank(np.int64, 3)
    wanted = reference(x, 3)[1] + 100000 * np.array([8999, 8998, 8997])
    launch(KERNELS.overwritten, at, x)
    np.testing.assert_array_equal(at, wanted)


def test_after_a_dot():
    x, w = (np.random.randint(-3, 4, (n, 32)).astype(np.float16) for n in (70, 60))
    at = blank(np.int64, 70, 4)
    launch(KERNELS.scores, at, x, w)
    np.testing.assert_array_equal(at, reference(np.float64(x) @ w.T, 4)[1])
