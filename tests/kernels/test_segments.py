"""Ragged partitions, on offsets of any contents."""

import functools
from itertools import pairwise
from pathlib import Path

import driver_arrays
import numpy as np
import pytest
from harness import ARCH, DEVICE, assert_close, blank, integers, launch, normal, softmax, wide
from ml_dtypes import bfloat16

import cutile

SOURCE = Path(__file__).with_name("segments.tile")
put = driver_arrays.Array.from_host if DEVICE == "cuda" else np.copy


@functools.cache
def own_module():
    return cutile.load(SOURCE, arch=ARCH)


def kernel(name, **defines):
    return own_module()[name].specialize(**defines)


def segments(offsets, limit):
    cuts = [min(int(cut), max(limit, 0)) for cut in np.maximum.accumulate(np.maximum(offsets, 0))]
    return list(pairwise(cuts))


def segment_of(offsets, limit):
    """-1 where a position is in none."""
    owner = np.full(limit, -1)
    for g, (start, end) in enumerate(segments(offsets, limit)):
        owner[start:end] = g
    return owner


def disordered(count, limit, dtype=np.int32):
    """Mostly rising, from below 0 to beyond the limit."""
    noise = np.random.randint(-3, 4, count) * (np.random.random(count) < 0.3) * (limit // count + 2)
    return (np.sort(np.random.randint(-2, limit + limit // 20 + 2, count)) + noise).astype(dtype)


def check_both_forms(offsets, limit, width=8, placed=None, **defines):
    placed = offsets if placed is None else placed
    seen = np.zeros((max(limit, 0) + 3, 7), np.int64)
    wanted = seen.copy()
    for g, (start, end) in enumerate(segments(offsets, limit)):
        for position in range(start, end):
            block = (position - start) // width
            tile_end = min(start + (block + 1) * width, end)
            wanted[position] = 1, g, start, end, block, position, tile_end
    launch(kernel("tiles", W=width, **defines), seen, placed, limit)
    np.testing.assert_array_equal(seen, wanted)
    if len(offsets):
        seen = np.zeros((len(offsets) - 1, 3), np.int64)
        launch(kernel("whole", **defines), seen, placed, limit)
        assert seen.tolist() == [[1, *segment] for segment in segments(offsets, limit)]


@pytest.mark.parametrize(
    "offsets",
    [[], [4], [0, 40], [0, 0, 0], [3, 3, 11, 12, 12, 37], [-5, 6, 2, 7, 99], [50, 9], [-9, -1]],
    ids=str,
)
@pytest.mark.parametrize("limit", [40, 0, -3])
def test_few_segments(offsets, limit):
    check_both_forms(integers(*offsets), limit)


@pytest.mark.parametrize("count", [32, 33, 34, 256, 257, 258, 700, 2500])
def test_many_segments(count):
    check_both_forms(disordered(count, 900), 900)


def test_a_hundred_thousand_segments():
    offsets = disordered(100_001, 150)
    offsets[:50_000] = np.minimum(offsets[:50_000], 20)
    seen = np.zeros((150, 7), np.int64)
    launch(kernel("tiles", **{"hint.warps": 8}), seen, offsets, 150)
    np.testing.assert_array_equal(
        np.where(seen[:, 0] == 1, seen[:, 1], -1), segment_of(offsets, 150)
    )


@pytest.mark.parametrize(("width", "warps"), [(1, 1), (3, 3), (200, 4)])
def test_widths_and_warps(width, warps):
    check_both_forms(disordered(900, 1000), 1000, width, **{"hint.warps": warps})
    check_both_forms(disordered(5, 500), 500, width, **{"hint.warps": warps})


@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.uint32, np.int64, np.uint64])
def test_types_of_offsets(dtype):
    info = np.iinfo(dtype)
    check_both_forms(np.array([info.min, 2, 19, info.min, 30, info.max, 5], dtype), 50)


def test_packed_offsets():
    ends = np.zeros(5, np.int64)
    launch(kernel("nibbles"), ends, np.array([0x1F, 0x38, 0x72], np.uint8))
    assert ends.tolist() == [1, 1, 3, 3, 6]


@pytest.mark.parametrize("step", [3, -2])
def test_strided_offsets(step):
    store = np.full(40 * abs(step), 77, np.int32)
    store[::step] = offsets = disordered(40, 100)
    check_both_forms(offsets, 100, placed=put(store)[::step])


def test_a_wide_limit():
    offsets, seen = (
        np.array([1 << 33, 5, (1 << 33) + 9, 1 << 60], np.int64),
        np.zeros((3, 3), np.int64),
    )
    launch(kernel("whole"), seen, offsets, 1 << 40)
    assert seen[:, 1:].tolist() == [list(segment) for segment in segments(offsets, 1 << 40)]
    seen = np.zeros((30, 7), np.int64)
    launch(kernel("tiles"), seen, np.array([2, 7, 28], np.int64), 1 << 40)
    assert seen[:, 3].tolist() == [0] * 2 + [7] * 5 + [28] * 21 + [0] * 2


def test_two_ragged_dimensions_among_others():
    rows, columns = disordered(4, 21), disordered(6, 30, np.int16)
    y = np.zeros((2, 21, 3, 30), np.int32)
    launch(kernel("crossed"), y, rows, columns)
    g, h = segment_of(rows, 21)[:, None, None], segment_of(columns, 30)
    wanted = np.where((g >= 0) & (h >= 0), 1 + 10 * g + 1000 * h, 0)
    np.testing.assert_array_equal(y, np.broadcast_to(wanted, y.shape))


def test_both_forms_together():
    rows, columns, y = disordered(5, 50), disordered(4, 50), np.zeros((2, 4, 50), np.int64)
    launch(kernel("lengths"), y, rows, columns)
    lengths, h = np.diff(segments(rows, 50)), segment_of(columns, 50)
    wanted = np.where(h >= 0, 1 + 10 * lengths + 10000 * h, 0)
    np.testing.assert_array_equal(y, np.broadcast_to(wanted, y.shape))


@pytest.mark.parametrize("threads", [1, 20, 48, 64])
@pytest.mark.parametrize("count", [4, 300])
def test_per_thread_kernels(threads, count):
    offsets, y = disordered(count, 150), np.zeros(150, np.int64)
    launch(kernel("per_thread", W=threads), y, offsets)
    g, starts = segment_of(offsets, 150), np.array(segments(offsets, 150))[:, 0]
    np.testing.assert_array_equal(y, np.where(g >= 0, 1 + 10 * g + 100000 * starts[g], 0))

    x, total = np.random.randint(0, 99, 150).astype(np.int32), np.zeros(count - 1, np.int32)
    launch(kernel("thread_sums", W=threads), total, x, offsets)
    assert total.tolist() == [x[start:end].sum() for start, end in segments(offsets, 150)]


def test_sums_and_scales():
    offsets, x = integers(2, 700, 700, 703, 1490), normal(np.float32, 1500)
    total, y = blank(np.float32, 4), np.zeros_like(x)
    launch(kernel("sums"), total, x, offsets)
    assert_close(total, np.array([wide(x[a:b]).sum() for a, b in segments(offsets, 1500)]))
    launch(kernel("scale"), y, x, total, offsets)
    np.testing.assert_array_equal(y, x * np.append(total, np.float32(0))[segment_of(offsets, 1500)])


def test_rows_that_a_cluster_shares():
    x, total = np.random.randint(0, 4, (4, 1 << 16)).astype(np.float32), blank(np.float32, 5)
    launch(kernel("last_rows"), total, x, integers(0, 1, 3, 2, 4, 9))
    np.testing.assert_array_equal(total, x.sum(1)[[0, 2, 2, 3, 3]])


def test_batch_invariance_ignores_the_other_segments():
    sums = cutile.load(SOURCE, arch=ARCH, batch_invariant=True).sums
    x, firsts = normal(np.float32, 40_000), set()
    for length, count in (3000, 1), (3000, 60), (40_000, 2):
        total = blank(np.float32, count)
        launch(sums, total, x[:length].copy(), integers(0, *[3000] * count))
        firsts.add(total[0].tobytes())
    assert len(firsts) == 1


# Rows 0 and 1, 300 to 339, and those from 470 on hold NaNs.
OFFSETS, ROWS, SPOILT = integers(2, 5, 5, 141, 300, 340, 470), 475, 4
each_tile = pytest.mark.parametrize(
    "widths", [(128, 256), (128, 128), (64, 64), (16, 64), ()], ids=str
)


def spoilt_rows(dtype, *shape):
    x = np.random.randint(-2, 3, (ROWS, *shape)).astype(dtype)
    x[np.isin(segment_of(OFFSETS, ROWS), [-1, SPOILT])] = np.nan
    return x


def check_grouped(name, widths, dtype=bfloat16):
    x, w = spoilt_rows(dtype, 72), np.random.randint(-2, 3, (6, 264, 72)).astype(dtype)
    wanted = np.full((ROWS + 5, 264), 7.0)
    for g, (start, end) in enumerate(segments(OFFSETS, ROWS)):
        wanted[start:end] = wide(x[start:end]) @ wide(w[g]).T
    wanted = wanted if name == "grouped" else wanted.T
    x, y = np.resize(x, (ROWS + 5, 72)), np.full(wanted.shape, 7, dtype)
    launch(kernel(name, **dict(zip(["BM", "BN"], widths, strict=False))), y, x, w, OFFSETS)
    np.testing.assert_array_equal(wide(y), wanted)


@each_tile
def test_grouped_product(widths):
    check_grouped("grouped", widths)


def test_grouped_product_in_f32():
    check_grouped("grouped", (32, 32), np.float32)


def test_segments_along_the_rows_of_an_output():
    check_grouped("grouped_transposed", (128, 128))


@each_tile
@pytest.mark.parametrize("split", [1, 2])
def test_weight_gradient(widths, split):
    dy, x, dw = spoilt_rows(bfloat16, 136), spoilt_rows(bfloat16, 72), blank(bfloat16, 6, 136, 72)
    defines = dict(zip(["BN", "BK"], widths, strict=False)) | {"hint.split": split}
    launch(kernel("gradient", **defines), dw, dy, x, OFFSETS)
    wanted = [wide(dy[a:b]).T @ wide(x[a:b]) for a, b in segments(OFFSETS, ROWS)]
    np.testing.assert_array_equal(wide(dw), wanted)


@pytest.mark.parametrize("widths", [(128, 128), (64, 64), ()], ids=str)
def test_packed_attention(widths):
    q, k, v = (spoilt_rows(bfloat16, 2, 64) for _ in range(3))
    o = np.full_like(q, 7)
    defines = dict(zip(["BM", "BN"], widths, strict=False))
    launch(kernel("attention", **defines), o, q, k, v, OFFSETS, 0.125)
    assert (o[segment_of(OFFSETS, ROWS) < 0] == 7).all()
    for g, (a, b) in enumerate(segments(OFFSETS, ROWS)):
        if a < b and g != SPOILT:
            scores = np.einsum("ihd,jhd->hij", wide(q[a:b]), wide(k[a:b])) * 0.125
            weights = softmax(np.where(np.tri(b - a, dtype=bool), scores, -np.inf))
            assert_close(o[a:b], np.einsum("hij,jhd->ihd", weights, wide(v[a:b])))


def test_offsets_cannot_be_written_under_another_name():
    both = put(integers(0, 1, 2, 3))
    with pytest.raises(cutile.LaunchError, match="offsets of 'segments' must not change"):
        kernel("in_place")(both, both)
