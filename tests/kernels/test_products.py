import itertools

import numpy as np
import pytest
from harness import (
    ACTIVATIONS,
    assert_close,
    blank,
    each_type,
    fails_assert,
    integers,
    is_refused,
    module,
    normal,
    normalised,
    run,
    weights,
    wide,
)
from ml_dtypes import bfloat16, float8_e4m3fn

# Rows of the first are aligned, so they take the fast paths; those of the second are not.
each_size = pytest.mark.parametrize(("m", "n", "k"), [(141, 264, 200), (5, 37, 67)])
each_strip = pytest.mark.parametrize(("m", "n", "k"), [(1, 200, 584), (3, 37, 301)])


@each_type
@each_size
def test_linear(dtype, m, n, k):
    x, w, y = normal(dtype, m, k), weights(dtype, n, k), blank(dtype, m, n)
    run("linear.linear", y, x, w)
    assert_close(y, wide(x) @ wide(w).T)


@pytest.mark.parametrize("output", [np.float32, np.float16, float8_e4m3fn])
def test_linear_gives_any_type(output):
    x, w = (np.random.randint(-3, 4, (rows, 200)).astype(bfloat16) for rows in (141, 264))
    y = blank(output, 141, 264)
    run("linear.linear", y, x, w)
    np.testing.assert_array_equal(wide(y), wide((wide(x) @ wide(w).T).astype(output)))


@each_type
def test_outputs_are_allocated(dtype):
    x, linear = normal(dtype, 2, 7, 9, 8), module("linear").linear
    assert linear(x[0, 0], x[0, 1]).dtype == dtype
    assert linear.specialize(Y="f16")(x[0, 0], x[0, 1]).dtype == np.float16
    conv2d = module("convolution").conv2d.specialize(STRIDE=2, PADDING=1)
    w, bias, y = normal(dtype, 5, 3, 2, 8), normal(dtype, 5), blank(dtype, 2, 4, 5, 5)
    conv2d(y, x, w, bias)
    for kernel in conv2d, conv2d.specialize(P=4, Q=5):
        np.testing.assert_array_equal(kernel(x, w, bias), y, strict=True)


@pytest.mark.parametrize("function", ACTIVATIONS)
def test_epilogues(function):
    x, w, bias = normal(np.float16, 70, 72), weights(np.float16, 88, 72), normal(np.float16, 88)
    y = blank(np.float16, 70, 88)
    run("linear.linear_bias", y, x, w, bias, F=function, BM=64, BN=64)
    assert_close(y, ACTIVATIONS[function](wide(x) @ wide(w).T + wide(bias)))


@each_size
def test_residual(m, n, k):
    x, w, y = normal(bfloat16, m, k), weights(bfloat16, n, k), normal(bfloat16, m, n)
    wanted = wide(y) + wide(x) @ wide(w).T
    run("linear.linear_residual", y, x, w)
    assert_close(y, wanted)


@each_size
def test_gated(m, n, k):
    x, (gate, up), y = normal(bfloat16, m, k), weights(bfloat16, 2, n, k), blank(bfloat16, m, n)
    run("linear.linear_gated", y, x, gate, up)
    assert_close(y, ACTIVATIONS["silu"](wide(x) @ wide(gate).T) * (wide(x) @ wide(up).T))


@each_size
def test_batched(m, n, k):
    x, w, y = normal(bfloat16, 3, m, k), weights(bfloat16, 3, n, k), blank(bfloat16, 3, m, n)
    run("linear.linear_batched", y, x, w)
    assert_close(y, wide(x) @ wide(w).mT)


@pytest.mark.parametrize(("parts", "k"), [(3, 520), (5, 131)])
def test_split(parts, k):
    x, w, y = normal(bfloat16, 33, k), weights(bfloat16, 136, k), blank(bfloat16, 33, 136)
    partial = blank(np.float32, parts, 33, 136)
    run("linear.linear_split", partial, x, w)
    run("linear.sum_parts", y, partial)
    assert_close(y, wide(x) @ wide(w).T)


@pytest.mark.parametrize(("n", "k"), [(264, 136), (37, 67)])
def test_grouped(n, k):
    offsets = integers(2, 9, 9, 150, 151, 270)
    x, w, y = normal(bfloat16, 275, k), weights(bfloat16, 5, n, k), normal(bfloat16, 275, n)
    wanted = wide(y)
    for group, (first, last) in enumerate(itertools.pairwise(offsets)):
        wanted[first:last] = wide(x[first:last]) @ wide(w[group]).T
    run("linear.linear_grouped", y, x, w, offsets)
    assert_close(y, wanted)


@each_type
@each_strip
def test_gemv(dtype, m, n, k):
    x, w, y = normal(dtype, m, k), weights(dtype, n, k), blank(np.float32, m, n)
    run("gemv.gemv", y, x, w)
    assert_close(y, wide(x) @ wide(w).T)


@each_strip
def test_gemv_residual(m, n, k):
    x, w, gain = normal(bfloat16, m, k), weights(bfloat16, n, k), normal(bfloat16, n)
    y, gained = normal(bfloat16, m, n), blank(bfloat16, m, n)
    wanted = wide(y) + wide(x) @ wide(w).T
    run("gemv.gemv_residual", y, gained, x, w, gain)
    assert_close(y, wanted)
    assert_close(gained, wanted * wide(gain))


@each_type
@each_strip
def test_gemv_after_a_norm(dtype, m, n, k):
    x, gain, (gate, up) = (
        normal(dtype, m, k, deviation=3),
        normal(dtype, k),
        weights(dtype, 2, n, k),
    )
    gained, plain, gated = blank(dtype, m, k), blank(dtype, m, n), blank(dtype, m, n)
    run("gemv.apply_gain", gained, x, gain)
    run("gemv.gemv_normed", plain, x, gained, up, 0.5)
    run("gemv.gemv_normed_gated", gated, x, gained, gate, up, 0.5)
    normed = normalised(wide(x), 0.5) * wide(gain)
    assert_close(plain, normed @ wide(up).T)
    assert_close(gated, ACTIVATIONS["silu"](normed @ wide(gate).T) * (normed @ wide(up).T))


@pytest.mark.parametrize(
    ("dtype", "channels", "stride", "padding", "dilation"),
    [(bfloat16, 72, 1, 1, 1), (bfloat16, 3, 2, 3, 2), (np.float32, 5, 1, 0, 1)],
)
def test_convolution(dtype, channels, stride, padding, dilation):
    x, bias = normal(dtype, 2, 13, 11, channels), normal(dtype, 40)
    w = normal(dtype, 40, 3, 2, channels, deviation=(6 * channels) ** -0.5)
    padded = np.pad(wide(x), [(0, 0), (padding, padding), (padding, padding), (0, 0)])
    reach = 2 * dilation + 1, dilation + 1
    windows = np.lib.stride_tricks.sliding_window_view(padded, reach, (1, 2))
    windows = windows[:, ::stride, ::stride, :, ::dilation, ::dilation]
    wanted = np.maximum(np.einsum("bpqcrs,nrsc->bpqn", windows, wide(w)) + wide(bias), 0)
    y = blank(dtype, *wanted.shape)
    settings = {"STRIDE": stride, "PADDING": padding, "DILATION": dilation}
    run("convolution.conv2d", y, x, w, bias, F="relu", **settings)
    assert_close(y, wanted)


@pytest.mark.parametrize("offsets", [(0, 3, 2), (0, 2, 5), (-1, 2, 4), (0, 5, 5)])
def test_groups_must_lie_in_order_within_the_rows(offsets):
    x, w, y = normal(bfloat16, 4, 67), weights(bfloat16, 2, 37, 67), blank(bfloat16, 4, 37)
    with fails_assert():
        run("linear.linear_grouped", y, x, w, integers(*offsets))


def test_groups_do_not_feel_each_other():
    x, w, y = normal(bfloat16, 9, 136), weights(bfloat16, 3, 264, 136), blank(bfloat16, 9, 264)
    x[3:] = w[1:] = np.inf
    run("linear.linear_grouped", y, x, w, integers(0, 3, 3, 7))
    assert_close(y[:3], wide(x[:3]) @ wide(w[0]).T)


@each_type
def test_gemv_after_a_norm_of_rows_of_any_size(dtype):
    x = (normal(np.float64, 301) * np.array([[0], [1e-30], [1], [1e30]])).astype(dtype)
    (gate, up), (plain, gated) = weights(dtype, 2, 37, 301), blank(dtype, 2, 4, 37)
    run("gemv.gemv_normed", plain, x, x, up, 0.0)
    run("gemv.gemv_normed_gated", gated, x, x, gate, up, 0.0)
    normed = normalised(wide(x), 1e-300)
    assert_close(plain, normed @ wide(up).T)
    assert_close(gated, ACTIVATIONS["silu"](normed @ wide(gate).T) * (normed @ wide(up).T))


def test_a_filter_that_does_not_fit_has_no_output():
    x, w, bias = (
        normal(np.float32, 1, 2, 2, 5),
        normal(np.float32, 4, 3, 3, 5),
        normal(np.float32, 4),
    )
    run("convolution.conv2d", blank(np.float32, 1, 0, 0, 4), x, w, bias, STRIDE=2)
    with is_refused():
        run("convolution.conv2d", blank(np.float32, 1, 1, 1, 4), x, w, bias, STRIDE=2)
