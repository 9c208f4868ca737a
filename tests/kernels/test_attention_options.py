"""Every attention kernel with the options that they share."""

import numpy as np
import pytest
from attention_family import DECODES, PREFILLS, Problem
from harness import DEVICE, assert_close, blank, fails_assert, integers, normal, run, wide
from ml_dtypes import bfloat16, finfo, float8_e4m3fn

ALONE = ["", "mask", "bias", "cap", "sinks", "window", "width", "fp8", "queries"]
TOGETHER = "bias cap sinks window width fp8 queries"
each_kernel = pytest.mark.parametrize("kernel", PREFILLS + DECODES)
on_the_cpu = pytest.mark.skipif(DEVICE != "cpu", reason="each case would compile for a second")


def assert_attends(problem, wanted):
    o, lse = problem.forward()
    assert_close(o, wanted[0])
    np.testing.assert_allclose(lse, wanted[1], 1e-5, 2e-3 if problem.cap else 1e-5)
    assert not o[~problem.seen().any(3)].any()


def check(problem):
    wanted = problem.reference()
    assert_attends(problem, wanted)
    problem.poison(np.nan)
    assert_attends(problem, wanted)


@each_kernel
def test_all_options(kernel):
    check(Problem(kernel, TOGETHER))


@on_the_cpu
@each_kernel
@pytest.mark.parametrize("option", ALONE)
def test_each_option(kernel, option):
    check(Problem(kernel, option, np.float32))


@pytest.mark.parametrize("kernel", ["paged_attention", "mla_decode_spans"])
def test_no_options_at_a_models_sizes(kernel):
    check(Problem(kernel, "", depth=576 if "mla" in kernel else 128))


@on_the_cpu
@pytest.mark.parametrize("options", ["", "window", "mask window"])
def test_packed_sequences_that_look_ahead(options):
    check(Problem("varlen_attention", options, np.float32, causal=False))


@each_kernel
@pytest.mark.parametrize("poison", [np.inf, np.nan])
def test_a_value_reaches_only_the_queries_that_see_it(kernel, poison):
    problem = Problem(kernel, TOGETHER)
    if np.isinf(poison):
        if DEVICE != "cpu":
            pytest.skip("f8e4m3 has no infinity, and other types would compile again")
        problem = Problem(kernel, "mask window queries")
    wanted, key = problem.reference()[0], problem.start[0] + 1
    problem.v[0, 0, key, 3] = poison
    felt = np.zeros(wanted.shape, bool)
    felt[0, :2] = problem.seen()[0, :2, :, key, None]
    got = problem.forward()[0]
    assert felt.any() and not np.isfinite(got[..., 3][felt[..., 3]]).any()
    assert_close(got[~felt], wanted[~felt])


def test_the_least_finite_bias_hides_a_key():
    problem = Problem("attention", TOGETHER)
    problem.mask[0, 1, 0, 0] = 0
    wanted = problem.reference()[0]
    has_keys = problem.seen().any(3)
    problem.mask[np.isinf(problem.mask)] = finfo(bfloat16).min
    got = problem.forward()[0]
    assert np.isfinite(got).all()
    assert_close(got[has_keys], wanted[has_keys])


@pytest.mark.parametrize("cap", [0, -1, np.inf, np.nan])
def test_a_cap_must_be_positive_and_finite(cap):
    with fails_assert():
        Problem("attention", TOGETHER).forward(cap=np.array([cap], np.float32))


@pytest.mark.parametrize("kernel", [x for x in PREFILLS + DECODES if "paged" in x or "mla" in x])
def test_pages_and_positions(kernel):
    problem = Problem(kernel, TOGETHER)
    values = problem.arguments()
    place = {name: values[name] for name in ("k", "v", "cache", "pages")}
    last = (problem.keys[0] - 1) // 16
    place["pages"][0, last] = -1
    place["pages"][1, -1] = 2**31 - 1
    got = problem.forward(**place)[0]
    problem.mask[0, ..., last * 16 :] = -np.inf
    assert_close(got, problem.reference()[0])

    place["pages"][0, last] = len(place["k"])
    with fails_assert():
        problem.forward(**place)
    problem.start[0] = problem.k.shape[2] - problem.queries[0] + 1
    with fails_assert():
        problem.forward()


@pytest.mark.parametrize("kernel", PREFILLS[1:3] + PREFILLS[4:] + DECODES)
def test_negative_positions_are_padding(kernel):
    problem = Problem(kernel, TOGETHER)
    problem.start[:] = -1, -(2**31)
    check(problem)


@pytest.mark.parametrize("kernel", ["varlen_attention", "paged_varlen_attention"])
@pytest.mark.parametrize("offsets", [[-1, 61, 131], [0, 61, 132], [70, 61, 131]])
def test_offsets_must_rise_within_the_tokens(kernel, offsets):
    with fails_assert():
        Problem(kernel, TOGETHER).forward(offsets=integers(*offsets))


def test_a_mask_must_cover_each_packed_sequence():
    problem = Problem("varlen_attention", TOGETHER)
    with fails_assert():
        problem.forward(mask=problem.arrange(problem.mask)[..., :64].copy())


def test_writing_an_fp8_cache():
    slots, k, v = integers(17, -1, 0, 31), normal(bfloat16, 4, 2, 48), normal(bfloat16, 4, 2, 16)
    k[0, 0, :3] = 1e4, -np.inf, np.nan
    scales = np.array([0.3, 2], np.float32), np.array([1, 0.01], np.float32)
    pools = [blank(float8_e4m3fn, 2, 2, 16, x.shape[2]) for x in (k, v)]
    run("cache.write_pages", *pools, k, v, slots, *scales)
    for pool, new, scale in zip(pools, (k, v), scales, strict=True):
        wanted = blank(float8_e4m3fn, 32, *new.shape[1:])
        codes = np.clip(new.astype(np.float32) / scale[:, None], -448, 448).astype(float8_e4m3fn)
        wanted[slots[slots >= 0]] = codes[slots >= 0]
        np.testing.assert_array_equal(wide(pool.swapaxes(1, 2).reshape(wanted.shape)), wide(wanted))
