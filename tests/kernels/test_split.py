"""Split-K. Most inputs are small integers, whose sums are exact in any order."""

import functools
import os
from pathlib import Path

import numpy as np
import pytest
from harness import (
    ARCH,
    DEVICE,
    assert_close,
    blank,
    fails_assert,
    launch,
    module,
    normal,
    weights,
    wide,
)
from ml_dtypes import bfloat16, float8_e4m3fn

import cutile

HAS_CLUSTERS = DEVICE == "cuda" and ARCH != 80 and os.environ.get("CUTILE_SIM_ARCH") != "sm_80"
EVERY = range(1, 17) if HAS_CLUSTERS else [4]
SOME = [2, 3, 8, 13] if HAS_CLUSTERS else [4]
# Swapped operands, one warpgroup, ping-pong, and two warpgroups with multicast.
TILES = [(8, 64), (32, 128), (64, 64), (128, 128), (128, 208), (128, 256)]
each_tile = pytest.mark.parametrize(("bm", "bn"), TILES)


@functools.cache
def own_module():
    return cutile.load(Path(__file__).with_name("split.tile"), arch=ARCH)


def kernel(name, split, **defines):
    file, _, name = name.rpartition(".")
    return (module(file) if file else own_module())[name].specialize(
        **defines, **{"hint.split": split}
    )


def small(dtype, *shape):
    return np.random.randint(-2, 3, shape).astype(dtype)


def operands(m, n, k, dtype=bfloat16):
    x, w = small(dtype, m, k), small(dtype, n, k)
    return x, w, wide(x) @ wide(w).T


def assert_equal(got, wanted, split):
    np.testing.assert_array_equal(wide(got), wide(wanted.astype(got.dtype)), f"split {split}")


@each_tile
def test_every_split_of_a_ragged_tile(bm, bn):
    """Eleven iterations, so that the larger splits have empty shares."""
    x, w, wanted = operands(bm - 3, bn - 8, 680)
    for split in EVERY:
        y = blank(bfloat16, *wanted.shape)
        launch(kernel("linear.linear", split, BM=bm, BN=bn), y, x, w)
        assert_equal(y, wanted, split)


@pytest.mark.parametrize(("bm", "bn"), [(8, 64), (128, 128), (128, 256)])
@pytest.mark.parametrize("name", ["linear", "linear_residual"])
def test_partial_last_round(name, bm, bn):
    """Each grid holds a few tiles more than some full rounds, with either group's turn next."""
    is_simulated = "CUTILE_SIM_ARCH" in os.environ or DEVICE == "cpu"
    counts = [5, 7, 13] if is_simulated else [133, 265, 397]
    # The shortest loop leaves the other group reading the stages that the exchange takes.
    for tiles, k in zip(counts, [72, 136, 200], strict=True):
        x, w, wanted = operands(bm - 3, tiles * bn - 8, k)
        for split in [2, 3, 4]:
            y = small(bfloat16, *wanted.shape)
            before = wide(y) * (name == "linear_residual")
            launch(kernel(f"linear.{name}", split, BM=bm, BN=bn), y, x, w)
            assert_equal(y, before + wanted, split)


@pytest.mark.parametrize(("bm", "bn"), [(64, 64), (128, 128), (80, 128), (128, 256)])
@pytest.mark.parametrize("name", ["linear", "linear_residual"])
def test_neighbours_share_their_loads(name, bm, bn):
    """Pairs along either dimension and along both, and then after a round of whole tiles."""
    many = 6 if "CUTILE_SIM_ARCH" in os.environ or DEVICE == "cpu" else 134
    for down, across, split in (2, 1, 3), (1, 2, 8), (2, 2, 2), (2, 2, 4), (1, many, 2):
        x, w, wanted = operands(down * bm - 3, across * bn - 8, 328)
        y = small(bfloat16, *wanted.shape)
        before = wide(y) * (name == "linear_residual")
        launch(kernel(f"linear.{name}", split, BM=bm, BN=bn, BK=64), y, x, w)
        assert_equal(y, before + wanted, split)


@pytest.mark.skipif(not HAS_CLUSTERS, reason="nothing is split")
@pytest.mark.parametrize("split", range(2, 9))
def test_partial_sums_are_added_in_the_order_of_ranks(split):
    x, y = normal(np.float32, 5 * split, 500), blank(np.float32, 500)
    launch(kernel("column_sums", split), y, x)
    shares = [functools.reduce(np.add, share) for share in np.split(x, split)]
    np.testing.assert_array_equal(y, functools.reduce(np.add, shares))
    assert (y != functools.reduce(np.add, x)).any()


@pytest.mark.parametrize("split", SOME)
def test_bits_repeat(split):
    x, w = normal(bfloat16, 60, 2048), weights(bfloat16, 64, 2048)
    results = np.zeros((3, 60, 64), np.float32)
    for y in results:
        launch(kernel("from_initial", split, BM=64, BN=64), y, x, w)
        np.testing.assert_array_equal(y, results[0])
    np.testing.assert_allclose(results[0], -wide(x) @ wide(w).T, atol=1e-4)


@each_tile
def test_bias_residual_and_initial_values(bm, bn):
    x, w, wanted = operands(bm - 1, bn - 16, 328)
    bias, before = small(bfloat16, bn - 16), small(bfloat16, *wanted.shape)
    for split in SOME:
        y = blank(bfloat16, *wanted.shape)
        launch(kernel("linear.linear_bias", split, BM=bm, BN=bn, F="relu"), y, x, w, bias)
        assert_equal(y, np.maximum(wanted + wide(bias), 0), split)
        y = before.copy()
        launch(kernel("linear.linear_residual", split, BM=bm, BN=bn), y, x, w)
        assert_equal(y, wide(before) + wanted, split)
        y = before.astype(np.float32)
        launch(kernel("from_initial", split, BM=bm, BN=bn), y, x, w)
        assert_equal(y, wide(before) - wanted, split)


@pytest.mark.parametrize(("bm", "bn"), [(16, 64), (128, 128)])
def test_effects_happen_once_and_warps_may_meet(bm, bn):
    x, w, wanted = operands(bm - 1, bn - 5, 328)
    for split in SOME:
        y, tiles = np.ones(wanted.shape, np.float32), np.zeros(1, np.int32)
        launch(kernel("counted", split, BM=bm, BN=bn), y, tiles, x, w)
        assert_equal(y, wanted + 1, split)
        assert tiles[0] == 1
        launch(kernel("centred", split, BM=bm, BN=bn), y, x, w)
        assert_equal(y, wanted - wanted.max(0), split)


def test_an_assert_sees_only_the_whole_sum():
    x, y = np.ones((64, 512), bfloat16), blank(np.float32, 64, 64)
    launch(kernel("checked", 4), y, x, x, 512)
    with fails_assert():
        launch(kernel("checked", 4), y, x, x, 128)


@pytest.mark.parametrize(("lo", "hi"), [(0, 704), (72, 650), (128, 129), (300, 300), (500, 20)])
def test_ranges_and_conditions_from_memory(lo, hi):
    x, w, _ = operands(50, 60, 704)
    kept, k = np.array([1, 0, 1, 1, 0, 0, 1, 1, 1, 0, 1], np.int32), np.arange(704)
    is_summed = (k >= lo) & (k < hi) & (kept[np.maximum(k - lo, 0) // 64] != 0)
    for split in SOME:
        y = blank(np.float32, 50, 60)
        launch(kernel("ranged", split), y, x, w, np.array([lo, hi], np.int64), kept)
        assert_equal(y, 3 + wide(x) * is_summed @ wide(w).T, split)


@pytest.mark.parametrize("tiles", [1, 7, 13, 19])
def test_tiles_of_different_lengths(tiles):
    x, w, _ = operands(9, tiles * 64, 512)
    is_summed = np.arange(512) // 64 <= np.arange(tiles * 64)[:, None] // 64
    for split in [2, 3]:
        y = blank(np.float32, 9, tiles * 64)
        launch(kernel("triangular", split), y, x, w)
        assert_equal(y, wide(x) @ (wide(w) * is_summed).T, split)


def test_sums_minima_and_maxima_of_several_types():
    x = np.random.randint(-900, 900, (5, 1300)).astype(np.float32)
    for split in EVERY:
        results = [blank(dtype, 5) for dtype in [np.float32, np.float32, np.int64, np.int16]]
        launch(kernel("statistics", split), *results, x)
        totals = (x.astype(np.int64) << 32).sum(1) + sum(range(11))
        for got, wanted in zip(results, [5 + x.sum(1), x.max(1), totals, x.min(1)], strict=True):
            np.testing.assert_array_equal(got, wanted, f"split {split}")


@pytest.mark.parametrize("split", SOME)
@pytest.mark.parametrize(("bm", "bn"), [(16, 64), (128, 128)])
def test_two_sums(split, bm, bn):
    (x, gate, first), up = operands(bm - 1, bn, 328), small(bfloat16, bn, 328)
    y = blank(bfloat16, *first.shape)
    launch(kernel("linear.linear_gated", split, BM=bm, BN=bn, F="relu"), y, x, gate, up)
    assert_equal(y, np.maximum(first, 0) * (wide(x) @ wide(up).T), split)


@pytest.mark.parametrize(
    ("dtype", "k"), [(np.float32, 328), (bfloat16, 331)], ids=["no tensor cores", "unaligned"]
)
def test_products_without_tma(dtype, k):
    x, w, wanted = operands(70, 61, k, dtype)
    for split in SOME:
        y = blank(dtype, *wanted.shape)
        launch(kernel("linear.linear", split, BM=64, BN=64), y, x, w)
        assert_equal(y, wanted, split)


@pytest.mark.parametrize("rows", [1, 3])
def test_few_rows(rows):
    x, w, wanted = operands(rows, 30, 2600)
    for split in SOME:
        y = blank(np.float32, *wanted.shape)
        launch(kernel("gemv.gemv", split), y, x, w)
        assert_equal(y, wanted, split)


@pytest.mark.parametrize("split", SOME)
def test_scales_follow_their_iterations(split):
    x, codes, scale = small(bfloat16, 5, 1280), small(np.int8, 60, 1280), small(bfloat16, 60, 10)
    pairs = (codes[:, ::2] & 15 | codes[:, 1::2] << 4).view(np.uint8)
    y = blank(bfloat16, 5, 60)
    launch(kernel("quantised.linear_int4", split), y, x, pairs, scale)
    assert_equal(y, wide(x) @ (codes * wide(scale).repeat(128, 1)).T, split)


@pytest.mark.parametrize("split", SOME)
def test_promoted_sums(split):
    x, w, wanted = operands(100, 120, 1280, float8_e4m3fn)
    y = blank(np.float32, *wanted.shape)
    launch(kernel("eight_bits", split), y, x, w)
    assert_close(y, wanted)


@each_tile
def test_overlapped_launches(bm, bn):
    x, w, wanted = operands(bm, bn, 328)
    for split in SOME:
        y = np.ones(wanted.shape, bfloat16)
        chosen = kernel("linear.linear_residual", split, BM=bm, BN=bn)
        launch(chosen.overlapping(settled=["w"]), y, x, w)
        assert_equal(y, wanted + 1, split)
