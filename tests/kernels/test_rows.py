import numpy as np
import pytest
from harness import (
    ACTIVATIONS,
    assert_close,
    blank,
    each_type,
    integers,
    normal,
    normalised,
    run,
    softmax,
    wide,
)

each_length = pytest.mark.parametrize("n", [37, 2568])


@each_type
@each_length
def test_norms(dtype, n):
    x, (gain, bias) = normal(dtype, 5, n) + dtype(2), normal(dtype, 2, n)
    rms, layer = blank(dtype, 2, 5, n)
    run("norm.rmsnorm", rms, x, gain, 0.1)
    run("norm.layernorm", layer, x, gain, bias, 0.1)
    assert_close(rms, normalised(wide(x), 0.1) * wide(gain))
    centred = wide(x) - wide(x).mean(-1, keepdims=True)
    assert_close(layer, normalised(centred, 0.1) * wide(gain) + wide(bias))


@each_type
@each_length
def test_add_rmsnorm(dtype, n):
    (x, residual), gain, y = normal(dtype, 2, 5, n), normal(dtype, n), blank(dtype, 5, n)
    total = wide(x) + wide(residual)
    run("norm.add_rmsnorm", y, residual, x, gain, 0.1)
    assert_close(residual, total)
    assert_close(y, normalised(total, 0.1) * wide(gain))


@each_type
@each_length
def test_softmax(dtype, n):
    x, y = normal(dtype, 5, n, deviation=3), blank(dtype, 5, n)
    x[0, 1:], x[1] = -np.inf, x[1] + dtype(200)
    run("norm.softmax", y, x)
    assert_close(y, softmax(wide(x)))


@each_type
@pytest.mark.parametrize("function", ["silu", "gelu", "gelu_tanh"])
def test_gate(dtype, function):
    (x, up), y = normal(dtype, 2, 3, 1031, deviation=3), blank(dtype, 3, 1031)
    run("gate.gate", y, x, up, F=function)
    assert_close(y, ACTIVATIONS[function](wide(x)) * wide(up))


@each_type
@each_length
def test_embedding(dtype, n):
    table, y = normal(dtype, 11, n), blank(dtype, 6, n)
    run("embedding.embedding", y, table, integers(10, 0, 3, 3, 11, -1))
    np.testing.assert_array_equal(y[:4], table[[10, 0, 3, 3]])
    assert not y[4:].any()
