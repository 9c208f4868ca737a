"""The gradients of attention. tests/python/test_torch_attention.py compares them with PyTorch's."""

import numpy as np
import pytest
from attention_family import Problem
from harness import TOLERANCES, fails_assert, integers, normal, wide
from test_attention_options import on_the_cpu

KERNELS = ["attention", "causal_attention", "varlen_attention"]
TOGETHER = "bias cap sinks window width"
each_kernel = pytest.mark.parametrize("kernel", KERNELS[1:])


def incoming(problem, has_d_lse=True):
    """The forward pass's results, and their gradients."""
    o, lse = problem.reference()
    d_lse = normal(np.float32, *lse.shape) if has_d_lse else None
    return o.astype(problem.dtype), lse.astype(np.float32), normal(problem.dtype, *o.shape), d_lse


def assert_all_close(problem, gradients, wanted):
    """Terms cancel, so errors are in proportion to the largest gradient."""
    for got, right in zip(gradients, wanted, strict=True):
        tolerance = TOLERANCES[np.dtype(problem.dtype).name]
        np.testing.assert_allclose(wide(got), right, 0, tolerance * abs(right).max(), False)


def check(problem, has_d_lse=True):
    o, lse, d_o, d_lse = incoming(problem, has_d_lse)
    wanted = problem.reference_gradients(d_o, d_lse)
    assert_all_close(problem, problem.backward(o, lse, d_o, d_lse), wanted)
    problem.poison(np.nan)
    d_o[lse == -np.inf] = np.inf
    assert_all_close(problem, problem.backward(o, lse, d_o, d_lse), wanted)


@each_kernel
def test_all_options(kernel):
    check(Problem(kernel, TOGETHER))


def test_no_options_at_a_models_sizes():
    check(Problem("causal_attention", depth=128, tokens=140), has_d_lse=False)


@on_the_cpu
@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("option", ["", "mask", *TOGETHER.split()])
def test_each_option(kernel, option):
    check(Problem(kernel, option, np.float32), has_d_lse=not option)


@on_the_cpu
@pytest.mark.parametrize("options", ["", "window"])
def test_packed_sequences_that_look_ahead(options):
    check(Problem("varlen_attention", options, np.float32, causal=False))


@each_kernel
@pytest.mark.parametrize("poison", [np.inf, np.nan])
@pytest.mark.parametrize("poisoned", ["q", "k", "v", "d_o"])
def test_a_token_reaches_only_those_that_it_meets(kernel, poisoned, poison):
    problem = Problem(kernel, TOGETHER)
    o, lse, d_o, d_lse = incoming(problem)
    wanted, seen = problem.reference_gradients(d_o, d_lse), problem.seen()
    queries, keys = np.zeros(seen.shape[:3], bool), np.zeros(problem.k.shape[:3], bool)
    if poisoned in "kv":
        queries[1, :2], keys[1, 0, 30] = seen[1, :2, :, 30], True
    else:
        queries[1, 0, 30], keys[1, 0] = True, seen[1, 0, 30]
    (d_o if poisoned == "d_o" else getattr(problem, poisoned))[1, 0, 30] = poison
    gradients = problem.backward(o, lse, d_o, d_lse)
    assert not np.isfinite(gradients[0][queries]).all(1).any()
    for got, right, felt in zip(gradients, wanted, (queries, keys, keys), strict=False):
        assert_all_close(problem, [got[~felt]], [right[~felt]])


def test_negative_positions_are_padding():
    problem = Problem("causal_attention", TOGETHER)
    problem.start[:] = -9, -(2**31)
    check(problem)


def test_padding_at_the_end_of_a_packed_sequence():
    problem = Problem("varlen_attention", TOGETHER)
    problem.queries[1] = problem.keys[1] = 50
    o, lse, d_o, d_lse = incoming(problem)
    wanted = problem.reference_gradients(d_o, d_lse)
    problem.poison(np.nan)
    problem.queries[1], d_o[1, :, 50:] = 70, np.nan
    assert_all_close(problem, problem.backward(o, lse, d_o, d_lse), wanted)


def test_positions_and_offsets_out_of_range_fail():
    for kernel, name, values in (
        (KERNELS[1], "start", [0, 43]),
        (KERNELS[2], "offsets", [0, 9, 132]),
    ):
        problem = Problem(kernel, TOGETHER)
        with fails_assert():
            problem.backward(*incoming(problem), **{name: integers(*values)})
