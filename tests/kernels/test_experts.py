"""The experts' products. Rows in no group, and tokens that no row names, hold NaN."""

import itertools

import numpy as np
import pytest
from harness import (
    ACTIVATIONS,
    assert_close,
    blank,
    fails_assert,
    integers,
    module,
    normal,
    run,
    softmax,
    weights,
    wide,
)
from ml_dtypes import bfloat16, float8_e4m3fn
from test_quantised import spread
from test_weights import mxfp4

OFFSETS, ROWS, TOKENS, EXPERTS = integers(2, 9, 9, 150, 151, 170), 175, 40, 5
GROUPS = [slice(*ends) for ends in itertools.pairwise(OFFSETS)]
REAL = slice(OFFSETS[0], OFFSETS[-1])
GLUS = {
    "swiglu": lambda gate, up: ACTIVATIONS["silu"](gate) * up,
    "geglu_tanh": lambda gate, up: ACTIVATIONS["gelu_tanh"](gate) * up,
    "clamped_swiglu": lambda gate, up: (
        ACTIVATIONS["silu"](1.702 * gate.clip(max=7)) / 1.702 * (up.clip(-7, 7) + 1)
    ),
}

each_size = pytest.mark.parametrize(("n", "k", "gathers"), [(136, 160, True), (37, 70, False)])


def padded(rows):
    rows[: REAL.start] = rows[REAL.stop :] = np.nan
    return rows


def tokens(dtype, k, gathers):
    """x, source, and the index that gives each row its token."""
    if not gathers:
        return padded(normal(dtype, ROWS, k)), None, slice(None)
    x, source = normal(dtype, TOKENS, k), np.random.randint(1, TOKENS, ROWS, np.int32)
    x[0], source[: REAL.start], source[REAL.stop :] = np.nan, 0, -1
    return x, source, source


def grouped(rows, w, bias=None):
    shifts = np.zeros(EXPERTS) if bias is None else wide(bias)
    parts = zip(GROUPS, wide(w), shifts, strict=True)
    return np.concatenate([wide(rows[group]) @ own.T + shift for group, own, shift in parts])


def check(kernel, dtype, wanted, *arguments, **defines):
    y = np.full((ROWS, wanted.shape[1]), 3, dtype)
    run(f"experts.{kernel}", y, *arguments, **defines)
    assert_close(y[REAL], wanted)
    assert (np.delete(y, REAL, 0) == 3).all()


@each_size
def test_16_bits(n, k, gathers):
    (x, source, index), w = tokens(bfloat16, k, gathers), weights(bfloat16, 2, EXPERTS, n, k)
    bias = [None, None] if gathers else normal(bfloat16, 2, EXPERTS, n)
    gate, up = (grouped(x[index], *own) for own in zip(w, bias, strict=True))
    check("experts_gated", bfloat16, GLUS["swiglu"](gate, up), x, *w, OFFSETS, source, *bias)
    check("experts_linear", bfloat16, up, x, w[1], OFFSETS, source, bias[1])


@each_size
def test_block_scaled(n, k, gathers):
    x, source, index = tokens(float8_e4m3fn, k, gathers)
    blocks = -(-n // 128), -(-k // 128)
    x_scale = np.random.uniform(0.5, 1, (len(x), blocks[1])).astype(np.float32)
    w = normal(float8_e4m3fn, 2, EXPERTS, n, k)
    scale = np.random.uniform(0.05, 0.2, (2, EXPERTS, *blocks)).astype(np.float32)
    rows = (wide(x) * spread(x_scale, 1, 128, x.shape))[index]
    gate, up = (
        grouped(rows, wide(codes) * [spread(own, 128, 128, (n, k)) for own in scales])
        for codes, scales in zip(w, scale, strict=True)
    )
    both, where = [w[0], scale[0], w[1], scale[1]], [OFFSETS, source]
    check("experts_gated_fp8", bfloat16, GLUS["swiglu"](gate, up), x, x_scale, *both, *where)
    check("experts_linear_fp8", bfloat16, up, x, x_scale, *both[2:], *where)


@each_size
def test_mxfp4(n, k, gathers):
    (x, source, index), bias = tokens(bfloat16, k, gathers), normal(bfloat16, 2, EXPERTS, n)
    (pairs, scale), w, _ = mxfp4(2 * EXPERTS * n, k, [])
    pairs, scale, w = (each.reshape(2, EXPERTS, n, -1) for each in (pairs, scale, w))
    gate, up = (grouped(x[index], *own) for own in zip(w, bias, strict=True))
    both, where = [pairs[0], scale[0], pairs[1], scale[1]], [OFFSETS, source]
    wanted = GLUS["clamped_swiglu"](gate, up)
    check("experts_gated_mxfp4", bfloat16, wanted, x, *both, *where, *bias, GLU="clamped_swiglu")
    check("experts_linear_mxfp4", bfloat16, up, x, *both[2:], *where, bias[1])


@pytest.mark.parametrize("name", GLUS)
def test_gradients_of_the_gate(name, dtype=np.float16):
    (x, source, _), w = tokens(dtype, 72, True), weights(dtype, 2, EXPERTS, 40, 72) * dtype(4)
    dy, (d_gate, d_up) = padded(normal(dtype, ROWS, 40)), blank(dtype, 2, ROWS, 40)
    arguments = dy, x, *w, OFFSETS, source, None, None
    run("experts.experts_gated_backward", d_gate, d_up, *arguments, GLU=name)
    glu, step, (gate, up) = GLUS[name], 1e-7, (grouped(x[source], own) for own in w)
    value = glu(gate, up)
    assert_close(d_gate[REAL], wide(dy[REAL]) * (glu(gate + step, up) - value) / step)
    assert_close(d_up[REAL], wide(dy[REAL]) * (glu(gate, up + step) - value) / step)


@each_size
def test_weight_gradient(n, k, gathers):
    (x, source, index), dy = tokens(bfloat16, k, gathers), padded(normal(bfloat16, ROWS, n))
    dy[GROUPS[3]] = np.inf
    dw, finite = blank(np.float32, EXPERTS, n, k), [0, 1, 2, 4]
    run("experts.experts_weight_gradient", dw, dy, x, OFFSETS, source)
    wanted = np.array([wide(dy[GROUPS[e]]).T @ wide(x[index][GROUPS[e]]) for e in finite])
    assert_close(dw[finite], wanted)
    assert not np.isfinite(dw[3]).any()


def test_experts_do_not_feel_each_other():
    (x, source, _), w = tokens(bfloat16, 160, True), weights(bfloat16, 2, EXPERTS, 136, 160)
    wanted = GLUS["swiglu"](*(grouped(x[source], own) for own in w))
    w[:, 1:4], source[GROUPS[2]], y = np.inf, 0, blank(bfloat16, ROWS, 136)
    run("experts.experts_gated", y, x, *w, OFFSETS, source, None, None)
    first, last = slice(7), slice(-19, None)
    assert_close(y[REAL][first], wanted[first])
    assert_close(y[REAL][last], wanted[last])


@pytest.mark.parametrize(
    ("offsets", "token"), [((0, 3, 2), 0), ((0, 2, 5), 0), ((-1, 2, 4), 0), ((0, 2, 4), 3)]
)
def test_bad_offsets_and_tokens_fail(offsets, token):
    x, w, y = normal(bfloat16, 3, 16), weights(bfloat16, 2, 8, 16), normal(bfloat16, 4, 8)
    where = integers(*offsets), integers(0, 1, 2, token)
    with fails_assert():
        run("experts.experts_linear", y, x, w, *where, None)
    with fails_assert():
        run("experts.experts_weight_gradient", w, y, x, *where)


def test_a_whole_layer_with_fused_weights():
    x, logits = normal(np.float32, 9, 24), normal(np.float32, 9, EXPERTS)
    fused, down = weights(np.float32, EXPERTS, 32, 24), weights(np.float32, EXPERTS, 24, 16)
    logits[4] = -np.inf
    experts, row, source = module("experts"), blank(np.int32, 9, 2), blank(np.int32, 18)
    expert, weight = experts.route.specialize(K=2)(logits)
    offsets = experts.group_by_expert.specialize(E=EXPERTS + 1)(row, source, expert)
    hidden = experts.experts_gated(x, fused[:, 0::2], fused[:, 1::2], offsets, source=source)
    y = experts.combine(experts.experts_linear(hidden, down, offsets), row, weight)

    share = softmax(np.where(logits >= np.sort(logits)[:, -2:-1], wide(logits), -np.inf))
    both = np.einsum("sk,enk->sen", wide(x), wide(fused))
    each = GLUS["swiglu"](both[..., 0::2], both[..., 1::2])
    assert_close(y, np.einsum("se,sen,edn->sd", share, each, wide(down)))
