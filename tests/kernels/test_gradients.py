import numpy as np
import pytest
from harness import (
    assert_close,
    blank,
    each_type,
    fails_assert,
    normal,
    run,
    run_in_place,
    sizes_of,
    softmax,
    wide,
)
from ml_dtypes import bfloat16


def norm_gradients(dy, x, gain, epsilon, is_centred):
    def centre(rows):
        return rows - rows.mean(-1, keepdims=True) * is_centred

    x, dy = centre(wide(x)), wide(dy)
    factor = (np.mean(x * x, -1, keepdims=True) + epsilon) ** -0.5
    row, d_row = x * factor, centre(dy * wide(gain))
    return (d_row - row * np.mean(row * d_row, -1, keepdims=True)) * factor, (dy * row).sum(0)


def total_of(parts):
    total = blank(np.float32, parts.shape[1])
    run("norm.sum_rows", total, parts)
    return total


@each_type
@pytest.mark.parametrize(("m", "n"), [(35, 37), (3, 2568)])
def test_norms(dtype, m, n):
    (dy, x, d_residual), gain = normal(dtype, 3, m, n), normal(dtype, n)
    x += dtype(2)
    dx, (d_gain, d_bias) = blank(dtype, m, n), blank(np.float32, 2, -(-m // 16), n)
    wanted = norm_gradients(dy, x, gain, 0.1, False)
    for residual in None, d_residual:
        run("norm.rmsnorm_backward", dx, d_gain, dy, x, gain, 0.1, residual)
        assert_close(dx, wanted[0] + (0 if residual is None else wide(residual)))
    assert_close(total_of(d_gain), wanted[1])

    wanted = norm_gradients(dy, x, gain, 0.1, True)
    run("norm.layernorm_backward", dx, d_gain, d_bias, dy, x, gain, 0.1)
    assert_close(dx, wanted[0])
    assert_close(total_of(d_gain), wanted[1])
    assert_close(total_of(d_bias), wide(dy).sum(0))


@pytest.mark.parametrize("is_centred", [False, True], ids=["rms", "layer"])
def test_norms_of_extreme_rows(is_centred):
    sizes = sizes_of(np.float32)[5:]
    x = (np.random.uniform(-2, 5, 37) * sizes).astype(np.float32)
    dy, gain, dx = normal(np.float32, 35, 37), normal(np.float32, 37), blank(np.float32, 35, 37)
    wanted = norm_gradients(dy, x, gain, 0, is_centred)[0]
    x[1], x[2, 5], parts = 0, np.inf, blank(np.float32, 1 + is_centred, 3, 37)
    run(f"norm.{'layer' if is_centred else 'rms'}norm_backward", dx, *parts, dy, x, gain, 0.0)
    assert not dx[1].any() and np.isnan(dx[2]).all()
    others = np.r_[0, 3:34]  # the last row's gradient is subnormal
    assert_close(wide(dx[others]) * sizes[others], wanted[others] * sizes[others], np.float32)


@each_type
def test_softmax(dtype):
    dy, x, dx = normal(dtype, 4, 1031), wide(normal(dtype, 4, 1031)), blank(dtype, 4, 1031)
    x[0], x[1, 5:] = -np.inf, -np.inf
    y = softmax(x).astype(dtype)
    run("norm.softmax_backward", dx, dy, y)
    assert_close(dx, wide(y) * (wide(dy) - (wide(y) * wide(dy)).sum(-1, keepdims=True)))


@each_type
@pytest.mark.parametrize("vocabulary", [37, 5003])
def test_cross_entropy(dtype, vocabulary):
    logits, d_loss = normal(dtype, 5, vocabulary, deviation=3), normal(np.float32, 5)
    logits[0, :-2], logits[1] = -np.inf, logits[1] + dtype(200)
    target = np.array([vocabulary - 1, 0, -100, 7, -1])
    share, is_counted = softmax(wide(logits)), target >= 0
    wanted = -np.log(share[range(5), np.maximum(target, 0)]) * is_counted
    slope = (share - (np.arange(vocabulary) == target[:, None])) * is_counted[:, None]
    logits[~is_counted] = d_loss[~is_counted] = np.nan

    (loss, alone), d_logits = blank(np.float32, 2, 5), blank(dtype, 5, vocabulary)
    run("loss.cross_entropy", loss, d_logits, logits, target, d_loss)
    assert_close(d_logits, slope * np.nan_to_num(wide(d_loss))[:, None])
    run("loss.cross_entropy", alone, None, logits, target.astype(np.int32), None)
    assert_close(loss, wanted)
    assert_close(alone, wanted)
    run_in_place("loss.cross_entropy", loss, logits, logits, target, None)
    assert_close(loss, wanted)
    assert_close(logits, slope)


def test_cross_entropy_of_a_real_vocabulary():
    logits, target = normal(bfloat16, 1, 151936, deviation=3), np.array([151935])
    loss, d_logits, share = blank(np.float32, 1), blank(bfloat16, 1, 151936), softmax(wide(logits))
    run("loss.cross_entropy", loss, d_logits, logits, target, None)
    assert_close(loss, -np.log(share[:, -1]))
    share[0, -1] -= 1
    np.testing.assert_allclose(wide(d_logits), share, 1e-2)


def test_cross_entropy_of_logits_that_are_not_finite():
    inf, nan = np.inf, np.nan
    logits = np.array([[inf, 0, inf], [0, inf, 1], [-inf, 0, 0], [-inf] * 3, [0, nan, 1]], "f4")
    loss, d_logits = blank(np.float32, 5), blank(np.float32, 5, 3)
    run("loss.cross_entropy", loss, d_logits, logits, np.zeros(5, np.int64), None)
    np.testing.assert_allclose(loss, [np.log(2), inf, inf, inf, nan], 1e-6)
    wanted = np.array([[-0.5, 0, 0.5], [-1, 1, 0], [-1, 0.5, 0.5], [-1, 0, 0], [nan] * 3])
    np.testing.assert_allclose(d_logits, wanted, 1e-6)


@pytest.mark.parametrize("target", [np.int32(3), np.int64(2**32), np.uint64(2**63)])
def test_a_target_past_the_vocabulary_fails(target):
    with fails_assert():
        logits = normal(np.float32, 1, 3)
        run("loss.cross_entropy", blank(np.float32, 1), None, logits, target[None], None)
