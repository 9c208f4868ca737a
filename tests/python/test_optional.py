"""Optional tensors, in calls and in PyTorch's operators."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from test_torch import operator, ramp

import cutile

SOURCE = """
kernel shift(out f32 y[N], optional out f32 copy[N], f32 x[N], optional f32 bias[N], f32 scale)
    partition(i: N by 64)
{
    y[i] = x[i] * scale + bias[i] + (present(bias) ? 100 : 0);
    copy[i] = x[i];
}
kernel last(out f32 y[N], f32 x[N], optional f32 bias[N], optional out f32 copy[N])
    partition(i: N by 64)
{
    y[i] = 2 * x[i] + bias[i];
    copy[i] = x[i];
}
"""
MODULE = cutile.compile(SOURCE)


def test_every_way_to_leave_one_out(backend):
    shift, host = MODULE.shift, np.arange(5, dtype=np.float32)
    x = backend.put(host)
    for y in shift(x, 2), shift(x, None, 2), shift(None, None, x, None, 2), shift(x=x, scale=2):
        assert_array_equal(backend.get(y), 2 * host)
    for y in shift(x, x, 2), shift(x, 2, bias=x):
        assert_array_equal(backend.get(y), 3 * host + 100)
    with pytest.raises(TypeError, match=r"5 positional .* 3 without its outputs, or 2 without"):
        shift(x)
    with pytest.raises(TypeError, match=r"'x' of shift\(\) takes an array, not NoneType"):
        shift(None, x, 2)


def test_those_at_the_end_can_be_left_out_beside_the_outputs():
    source = """kernel k(out f32 y[1], optional f32 x[1], f32 scale, optional f32 bias[1])
        { y[0] = x[0] * scale + bias[0]; }"""
    k, x, y = cutile.compile(source).k, np.array([3], np.float32), np.array([0], np.float32)
    assert (k(x, 2), k(x, 2, x), k(2, bias=x)) == (6, 9, 3)
    assert k(y, x, 4) is y and y == 12
    assert k(y, x, 4, bias=x) is y and y == 15


def test_ranks_tell_whether_a_call_has_its_output(mutable):
    source = """kernel k(out f32 y[M, N], f32 x[M, N], optional f32 bias[N], optional f32 gain[N])
        partition(m: M, n: N) { y[m, n] = x[m, n] * (1 + gain[n]) + bias[n]; }"""
    k, ones = cutile.compile(source).k, np.ones((2, 3), np.float32)
    x, row = mutable.put(ones), mutable.put(ones[0])
    for count in range(3):
        y, rows = mutable.put(0 * ones), [row] * count
        assert k(y, x, *rows) is y
        for result in y, k(x, *rows), k(None, x, *rows):
            assert_array_equal(mutable.get(result), (1 + count) * ones)


def test_a_numpy_scalar_counts_as_a_number():
    source = """kernel k(out f32 y[1], f32 x[1], f32 scale, optional f32 bias[1])
        { y[0] = x[0] * scale + bias[0]; }"""
    x, y = np.array([3], np.float32), np.array([0], np.float32)
    assert cutile.compile(source).k(y, x, np.float32(2)) is y and y == 6


def test_calls_that_ranks_cannot_tell_apart():
    source = """kernel k(out f32 y[N], f32 x[N], optional f32 bias[G], optional f32 gain[G])
        partition(i: N) { y[i] = x[i] * (1 + gain[i]) + bias[i]; }"""
    k, x = cutile.compile(source).k, np.ones(3, np.float32)
    with pytest.raises(TypeError, match=r"could be \(x, bias\) or \(y, x\)"):
        k(x, 2 * x)
    assert_array_equal(k(x, 2 * x, x), [4, 4, 4])
    with pytest.raises(cutile.LaunchError, match=r"read as \(x, bias, gain\); for \(y, x, bias\)"):
        k(x, x, x[:1])
    assert_array_equal(x, [1, 1, 1])


def test_an_optional_output_is_neither_allocated_nor_returned(mutable):
    x, copy = mutable.put(np.array([1, 2], np.float32)), mutable.put(np.zeros(2, np.float32))
    assert_array_equal(mutable.get(MODULE.shift(x, 3, copy=copy)), [3, 6])
    assert_array_equal(mutable.get(copy), [1, 2])


def test_the_other_methods_take_none():
    x = np.ones(5, np.float32)
    assert [p.name for p in MODULE.last.parameters if p.optional] == ["bias", "copy"]
    assert "optional out copy" in repr(MODULE.last)
    MODULE.last.prepare(x)
    assert "left out" in MODULE.last.explain(x, None)
    assert_array_equal(MODULE.last.tune(x, mode="unsaved")(x), 2 * x)
    with pytest.raises(cutile.LaunchError, match="'bias' is left out"):
        MODULE.last.specialize(**{"present.bias": True})(x)


def test_operators(pytorch):
    torch, x = pytorch.torch, ramp(pytorch, 70)
    shift, last = (operator(kernel, mutates="copy") for kernel in (MODULE.shift, MODULE.last))
    functional, copy = operator(MODULE.last), torch.zeros_like(x)
    functional.register_autograd(lambda context, dy: (2 * dy, dy)[: len(context.needs_input_grad)])
    for op, arguments in [
        (shift, (None, x, None, 2.0)),
        (shift, (copy, x, x, 2.0)),
        (functional, (x,)),
        (last, (x, None, None)),
        (last, (x, None, copy)),
    ]:
        torch.library.opcheck(op, arguments)

    @torch.compile(fullgraph=True, dynamic=True, backend="aot_eager")
    def model(x, bias, copy):
        return last(shift(None, x, bias, 1.0), None, copy=copy)

    assert torch.equal(model(x, None, None), 2 * x)
    assert torch.equal(model(x, x, copy), 4 * x + 200) and torch.equal(copy, 2 * x + 100)


def test_gradients(pytorch):
    x = ramp(pytorch, 70).requires_grad_()
    with pytest.raises(RuntimeError, match="no derivative"):
        MODULE.last(x).sum().backward()
    source = """kernel k(out f32 y[N], f32 x[N], optional f32 bias[N]) partition(i: N by 64)
        { y[i] = 2 * x[i] + bias[i]; }"""
    op = operator(cutile.compile(source).k)
    op.register_autograd(lambda context, dy: (op(dy), dy)[: len(context.needs_input_grad)])
    op(x).sum().backward()
    op(x, x).sum().backward()
    assert (x.grad == 5).all()


def test_offsets_give_the_number_of_segments(pytorch):
    source = """kernel k(out f32 ends[2 * G], i64 offsets[G + 1], optional f32 bias[G])
        partition(b: segments(offsets, 99)) { ends[2 * b] = b.segment_end + bias[b]; }
    kernel alone(out f32 ends[G], i64 offsets[G + 1]) partition(b: segments(offsets, 99))
        { ends[b] = b.segment_end; }"""
    module, torch = cutile.compile(source), pytorch.torch
    op = operator(module.k)
    doubled = torch.compile(lambda x: 2 * op(x), fullgraph=True, dynamic=True, backend="aot_eager")
    for count in 3, 5:
        offsets = torch.arange(count + 1, device=pytorch.device)
        assert module.alone(offsets).tolist() == offsets[1:].tolist()
        assert doubled(offsets)[::2].tolist() == (2 * offsets[1:]).tolist()
