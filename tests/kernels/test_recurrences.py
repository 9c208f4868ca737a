"""Each is run on packed sequences, with an empty one among them and padding at both ends."""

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
    normal,
    run,
    run_in_place,
    wide,
)
from ml_dtypes import bfloat16

OFFSETS = integers(2, 3, 3, 73, 78)
TOKENS, SEQUENCES, REAL = 80, 4, slice(2, 78)
silu = ACTIVATIONS["silu"]


def uniform(dtype, low, high, *shape):
    return np.random.uniform(low, high, shape).astype(dtype)


def pad(*inputs):
    for x in inputs:
        x[: REAL.start] = x[REAL.stop :] = np.nan


def each_token():
    for b, (start, end) in enumerate(itertools.pairwise(OFFSETS)):
        yield from ((b, t) for t in range(start, end))


def assert_only_real_tokens_are(got, wanted, slack=1):
    assert_close(got[REAL], wanted[REAL], slack=slack)
    assert np.isnan(wide(np.delete(got, REAL, 0))).all()


def delta_inputs(dtype, depth, values, norm=0):
    q, k = wide(normal(dtype, 2, TOKENS, 1, depth)) * (1 if norm else depth**-0.5)
    v, beta = normal(dtype, TOKENS, 2, values), uniform(dtype, 0, 1, TOKENS, 2)
    inputs = q.astype(dtype), k.astype(dtype), v, uniform(np.float32, -0.2, 0, TOKENS, 2), beta
    pad(*inputs)
    return normal(np.float32, SEQUENCES, 2, depth, values), *inputs


def delta_reference(inputs, norm=0):
    state, q, k, v, g, beta = map(wide, inputs)
    if norm:
        q, k = (x / np.sqrt((x * x).sum(-1, keepdims=True) + 1e-6) for x in (q, k))
    o = np.zeros_like(v)
    for b, t in each_token():
        s = state[b] * np.exp(g[t])[:, None, None]
        change = (v[t] - (s * k[t, ..., None]).sum(1)) * beta[t, :, None]
        state[b] = s + k[t, ..., None] * change[:, None]
        o[t] = (state[b] * q[t, ..., None]).sum(1) * 0.5
    return o, state


def delta(is_chunked, inputs, norm=0, offsets=OFFSETS):
    state, q, k, v, g, beta = inputs
    o, state = blank(v.dtype, *v.shape), state.copy()
    if not is_chunked:
        run("delta.delta_steps", o, state, q, k, v, g, beta, offsets, 0.5, NORM=norm)
        return o, state
    solved = [blank(v.dtype, TOKENS, 2, width) for width in (k.shape[-1], v.shape[-1], 64)]
    solved.append(blank(np.float32, 3, 2, TOKENS))
    run("delta.delta_solve", *solved, q, k, v, g, beta, offsets, 0.5, NORM=norm)
    run("delta.delta_chunks", o, state, *solved, q, k, offsets)
    return o, state


each_form = pytest.mark.parametrize("is_chunked", [False, True], ids=["steps", "chunks"])


@each_form
@pytest.mark.parametrize(
    ("dtype", "depth", "values", "norm"),
    [(bfloat16, 64, 40, 1), (np.float16, 32, 16, 0), (np.float32, 20, 9, 1)],
)
def test_delta_rule(is_chunked, dtype, depth, values, norm):
    inputs = delta_inputs(dtype, depth, values, norm)
    o, state = delta(is_chunked, inputs, norm)
    wanted_o, wanted_state = delta_reference(inputs, norm)
    slack = 1 + is_chunked  # which rounds the state, w and u on the way
    assert_only_real_tokens_are(o, wanted_o, slack)
    assert_close(state, wanted_state, dtype, slack)
    np.testing.assert_array_equal(state[1], inputs[0][1])


@each_form
def test_delta_rule_with_infinite_input(is_chunked):
    _, _, k, v, g, _ = inputs = delta_inputs(np.float16, 32, 16)
    g[[3, 20, 21, 67]] = -np.inf
    wanted_o, wanted_state = delta_reference(inputs)
    v[73, 0] = k[2] = np.inf
    o, state = delta(is_chunked, inputs)
    assert_close(o[3:73], wanted_o[3:73], slack=2)
    assert_close(o[73:78, 1], wanted_o[73:78, 1], slack=2)
    assert_close(state[1:3], wanted_state[1:3], np.float16, 2)
    assert not np.isfinite(o[73:78, 0]).any()


@each_form
@pytest.mark.parametrize("bad", [np.inf, np.nan])
@pytest.mark.parametrize("name", ["q", "k", "v", "g", "beta"])
def test_delta_rule_spoils_only_what_follows(is_chunked, name, bad):
    inputs = delta_inputs(np.float16, 32, 16)
    spoilt = inputs[1 + ["q", "k", "v", "g", "beta"].index(name)]
    spoilt[(30, 0, 5)[: spoilt.ndim]] = bad
    with np.errstate(invalid="ignore"):
        wanted = delta_reference(inputs)
    o, state = delta(is_chunked, inputs)
    for got, expected in (o[REAL], wanted[0][REAL]), (state, wanted[1]):
        is_finite = np.isfinite(expected)
        np.testing.assert_array_equal(np.isfinite(got), is_finite)
        assert_close(got[is_finite], expected[is_finite], np.float16, 2)


def scan_inputs(dtype, channels, states):
    x, z = normal(dtype, 2, TOKENS, channels)
    dt, (b, c) = uniform(dtype, 0, 0.5, TOKENS, channels), normal(dtype, 2, TOKENS, states)
    pad(x, z, dt, b, c)
    a = uniform(np.float32, -2, 0, channels, states)
    return normal(np.float32, SEQUENCES, channels, states), x, dt, a, b, c, z


def scan_reference(state, x, step, a, b, c):
    state, x, step, a, b, c = map(wide, (state, x, step, a, b, c))
    y = np.zeros_like(x)
    for s, t in each_token():
        state[s] = state[s] * np.exp(step[t, :, None] * a) + np.outer(step[t] * x[t], b[t])
        y[t] = state[s] @ c[t]
    return y, state


@each_type
def test_selective_scan(dtype):
    state, x, dt, a, b, c, z = scan_inputs(dtype, 19, 16)
    y, (skip, bias) = blank(dtype, *x.shape), normal(np.float32, 2, 19)
    bias[:2] = 100, -100
    with np.errstate(invalid="ignore"):
        step = np.logaddexp(0, wide(dt) + bias)
    wanted_y, wanted_state = scan_reference(state, x, step, a, b, c)
    run("mamba.selective_scan", y, state, x, dt, a, b, c, OFFSETS, skip, bias, z, F="softplus")
    assert_only_real_tokens_are(y, (wanted_y + skip * wide(x)) * silu(wide(z)))
    assert_close(state, wanted_state)


def test_a_plain_scan_with_infinite_input():
    state, x, dt, a, b, c, _ = scan_inputs(np.float32, 8, 5)
    y, a[3] = blank(np.float32, *x.shape), -np.inf
    wanted_y, wanted_state = scan_reference(state, x, dt, a, b, c)
    x[40, 0] = np.inf
    run("mamba.selective_scan", y, state, x, dt, a, b, c, OFFSETS, None, None, None)
    assert not np.isfinite(y[40:73, 0]).any()
    y[40:73, 0], state[2, 0] = wanted_y[40:73, 0], wanted_state[2, 0]
    assert_only_real_tokens_are(y, wanted_y)
    assert_close(state, wanted_state)


def convolution_reference(x, w, state):
    y, state, width = np.zeros(x.shape), wide(state), w.shape[1]
    for b, t in each_token():
        window = np.vstack([state[b], wide(x[t])])
        y[t], state[b] = (window * wide(w).T).sum(0), window[1:width]
    return y, state


@each_type
@pytest.mark.parametrize("width", [1, 4])
def test_causal_convolution(dtype, width):
    x, w, bias = normal(dtype, TOKENS, 37), normal(dtype, 37, width), normal(dtype, 37)
    y, state = blank(dtype, TOKENS, 37), normal(dtype, SEQUENCES, width - 1, 37)
    pad(x)
    run("mamba.causal_conv", y, x, w, OFFSETS, None, None)
    assert_only_real_tokens_are(y, convolution_reference(x, w, 0 * state)[0])
    wanted_y, wanted_state = convolution_reference(x, w, state)
    run_in_place("mamba.causal_conv", x, x, w, OFFSETS, bias, state, F="silu")
    assert_only_real_tokens_are(x, silu(wanted_y + wide(bias)))
    np.testing.assert_array_equal(wide(state), wanted_state)


def test_an_infinity_reaches_only_its_window():
    x, w = np.ones((TOKENS, 37), np.float32), np.ones((37, 4), np.float32)
    x[[10, 72], 0], y = np.inf, np.zeros_like(x)
    run("mamba.causal_conv", y, x, w, OFFSETS, None, None)
    assert np.argwhere(~np.isfinite(y)).tolist() == [[t, 0] for t in (10, 11, 12, 13, 72)]


@pytest.mark.parametrize("offsets", [(0, 5, 4, 9, 9), (-1, 2, 3, 4, 5), (0, 1, 2, 3, TOKENS + 1)])
def test_offsets_out_of_order_fail(offsets):
    offsets = integers(*offsets)
    for is_chunked in False, True:
        with fails_assert():
            delta(is_chunked, delta_inputs(np.float16, 32, 16), offsets=offsets)
    state, x, dt, a, b, c, _ = scan_inputs(np.float32, 8, 5)
    with fails_assert():
        run("mamba.selective_scan", x.copy(), state, x, dt, a, b, c, offsets, None, None, None)
    with fails_assert():
        run("mamba.causal_conv", x.copy(), x, a[:, :4].copy(), offsets, None, None)
