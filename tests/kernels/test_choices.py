import numpy as np
import pytest
from harness import (
    assert_close,
    blank,
    each_type,
    fails_assert,
    integers,
    is_refused,
    normal,
    run,
    softmax,
    weights,
    wide,
)
from ml_dtypes import bfloat16


@each_type
@pytest.mark.parametrize("vocabulary", [37, 50257])
def test_argmax(dtype, vocabulary):
    logits, token = normal(dtype, 3, vocabulary), blank(np.int32, 3)
    logits[0, -1] = logits[1, 5] = logits[1, 30] = 9
    run("sample.argmax", token, logits)
    np.testing.assert_array_equal(token, wide(logits).argmax(-1))


def chances(logits, temperature, top_k, top_p, min_p=0.0):
    score = wide(logits) / temperature
    if top_k:
        score[score < np.sort(score)[-min(top_k, len(score))]] = -np.inf
    share = softmax(score)
    likelier = np.array([share[share > own].sum() for own in share])
    is_kept = ((likelier < top_p) | (likelier == 0)) & (share >= min_p * share.max())
    return softmax(np.where(is_kept, score, -np.inf))


def assert_drawn_with(tokens, wanted):
    counts, draws = np.bincount(tokens, minlength=len(wanted)), len(tokens)
    assert (np.abs(counts - draws * wanted) <= 4 * np.sqrt(draws * wanted * (1 - wanted))).all()


def draw(logits, steps, seed, *settings):
    token = blank(np.int32, len(logits))
    run("sample.sample", token, logits, steps, seed, *settings)
    return token


@pytest.mark.parametrize(
    "settings", [(1.0, 0, 1.0), (0.5, 5, 1.0), (2.0, 0, 0.6), (1.0, 8, 0.7), (1.0, 99, 0.0)]
)
def test_sampling_follows_the_distribution(settings):
    draws, logits = 1500, normal(np.float32, 21)
    logits[3] = -np.inf
    tokens = draw(np.tile(logits, (draws, 1)), np.zeros(draws, np.int32), 1, *settings)
    assert_drawn_with(tokens, chances(logits, *settings))


def draw_requests(logits, seeds, settings, step=0):
    """`settings` has a row for each request. Columns that it lacks are left out."""
    token, steps = blank(np.int32, len(logits)), np.full(len(logits), step, np.int32)
    columns = zip(np.transpose(settings), ["f4", "i4", "f4", "f4"], strict=False)
    given = [np.ascontiguousarray(column, kind) for column, kind in columns]
    absent = [None] * (4 - len(given))
    run("sample.sample_requests", token, logits, steps, np.asarray(seeds), *given, *absent)
    return token


def test_each_request_follows_its_own_distribution():
    kinds = [(1, 0, 1, 0.2), (0.5, 5, 1, 0), (2, 12, 0.8, 0.5), (3, 0, 1, 1)]
    logits = normal(np.float32, 21)
    tokens = draw_requests(np.tile(logits, (1200, 1)), range(1200), kinds * 300)
    for first, settings in enumerate(kinds):
        assert_drawn_with(tokens[first::4], chances(logits, *settings))


def test_a_request_draws_alike_anywhere_in_a_batch():
    logits, seeds = normal(np.float32, 8, 300), np.arange(8) - 4
    settings = np.array([(5, 0, 1, 0)] * 7 + [(0, 0, 1, 0)])
    tokens = draw_requests(logits, seeds, settings)
    assert tokens[7] == logits[7].argmax()
    np.testing.assert_array_equal(draw_requests(logits, seeds, settings[:, :1]), tokens)
    backwards = draw_requests(logits[:2:-1].copy(), seeds[:2:-1].copy(), settings[:2:-1])
    np.testing.assert_array_equal(backwards, tokens[:2:-1])
    for other_seeds, step in (seeds + 8, 0), (seeds, 1):
        assert (draw_requests(logits, other_seeds, settings, step) != tokens).sum() >= 6


def test_cuts_fall_exactly_in_a_real_vocabulary():
    """At this temperature, the few tokens that are kept would never win against all the rest."""
    logits = np.tile(normal(bfloat16, 151936), (3, 1))
    logits[:, :9999], logits[:, [70000, 151935]] = -np.inf, 1000
    tokens = draw_requests(logits, range(3), [(1e3, 1, 1, 0), (1e3, 0, 2e-5, 0), (1e3, 0, 1, 0.5)])
    assert np.isin(tokens, [70000, 151935]).all()


@pytest.mark.parametrize("logits", [2.0 ** np.arange(-149, 128), 1 + np.arange(277) * 2.0**-23])
def test_top_k_of_logits_that_are_hard_to_tell_apart(logits):
    rows = np.tile(-logits.astype(np.float32), (40, 1))
    assert set(draw_requests(rows, range(40), [(1, 3)] * 40)) == {0, 1, 2}


@pytest.mark.parametrize(
    "settings", [(-1, 0, 1, 0), (np.inf, 0, 1, 0), (1, 0, np.nan, 0), (1, 0, 1, -1), (1, 0, 1, 2)]
)
def test_a_request_with_meaningless_settings_fails(settings):
    with fails_assert():
        draw_requests(normal(np.float32, 1, 21), [0], [settings])


def test_sampling_a_large_vocabulary():
    logits = normal(bfloat16, 3, 50257)
    tokens = draw(logits, integers(0, 1, 2), 1, 1.0, 40, 0.9)
    assert (wide(logits)[range(3), tokens] >= np.sort(wide(logits))[:, -40]).all()


def test_draws_depend_on_the_seed_and_the_step():
    logits, steps = np.zeros((30, 21), np.float32), np.zeros(30, np.int32)
    first, again, *others = (
        draw(logits, steps + step, seed, 1.0, 0, 1.0)
        for seed, step in [(1, 0), (1, 0), (2, 0), (1, 1)]
    )
    np.testing.assert_array_equal(first, again)
    assert all((other != first).sum() > 20 for other in others)


@pytest.mark.parametrize(("tokens", "experts", "k", "renormalise"), [(7, 60, 8, 1), (371, 5, 3, 0)])
def test_mixture_of_experts(tokens, experts, k, renormalise):
    logits, x = normal(bfloat16, tokens, experts), normal(bfloat16, tokens, 24)
    expert, row = blank(np.int32, 2, tokens, k)
    weight = blank(np.float32, tokens, k)
    run("experts.route", expert, weight, logits, RENORMALISE=renormalise)
    np.testing.assert_array_equal(expert, np.argsort(-wide(logits), kind="stable")[:, :k])
    share = np.take_along_axis(softmax(wide(logits)), expert, -1)
    share /= share.sum(-1, keepdims=True) if renormalise else 1
    assert_close(weight, share)

    source, offsets = blank(np.int32, tokens * k), blank(np.int32, experts + 1)
    run("experts.group_by_expert", row, source, offsets, expert)
    order = np.argsort(expert, None, "stable")
    np.testing.assert_array_equal(source, order // k)
    np.testing.assert_array_equal(row.ravel(), np.argsort(order))
    np.testing.assert_array_equal(
        offsets, np.searchsorted(expert.ravel()[order], range(experts + 1))
    )

    w, y = weights(bfloat16, experts, 40, 24), blank(bfloat16, tokens, 40)
    gathered, results = blank(bfloat16, tokens * k, 24), blank(bfloat16, tokens * k, 40)
    run("embedding.embedding", gathered, x, source)
    run("linear.linear_grouped", results, gathered, w, offsets, BM=64, BN=64)
    run("experts.combine", y, results, row, weight)
    assert_close(y, np.einsum("sk,sknd,sd->sn", share, wide(w)[expert], wide(x)))


def test_a_draw_depends_on_its_own_row_alone():
    logits, steps = np.zeros((9, 1000), np.float32), np.full(9, 3, np.int32)
    tokens = draw(logits, steps, 42, 1.0, 0, 1.0)
    for rows in 1, 2, 5:
        np.testing.assert_array_equal(
            draw(logits[:rows], steps[:rows], 42, 1.0, 0, 1.0), tokens[:rows]
        )


def test_rows_steps_and_seeds_share_no_draws():
    logits = np.zeros((6, 1000), np.float32)
    tokens = [
        draw(logits, np.full(6, step, np.int32), seed, 1.0, 0, 1.0)
        for seed in range(3)
        for step in (-1, 0, 1, 2)
    ]
    assert len(np.unique(tokens)) >= 65  # of 72; chance repeats 2 or 3


@each_type
@pytest.mark.parametrize(
    "settings", [(1.0, 0, 1.0), (0.7, 2, 0.5), (0.0, 0, 1.0), (1e-45, 99, 0.0), (3e38, -1, 1.0)]
)
def test_logits_that_are_not_finite(dtype, settings):
    inf, nan = np.inf, np.nan
    rows = [
        ([0, 1, inf, 2], 2),
        ([-inf, inf, 3e38, inf], 1),
        ([-50, 1, nan, 30], -1),
        ([inf, 1, 2, nan], -1),
        ([-inf] * 4, -1),
        ([-inf, -inf, -inf, -3e38], 3),
    ]
    logits, wanted = np.array([row for row, _ in rows], dtype), [token for _, token in rows]
    np.testing.assert_array_equal(draw(logits, np.zeros(6, np.int32), 1, *settings), wanted)
    token = blank(np.int32, 6)
    run("sample.argmax", token, logits)
    np.testing.assert_array_equal(token, wanted)


@pytest.mark.parametrize(
    "settings", [(0.0, 0, 1.0), (1e-45, 5, 0.9), (1.0, 0, 0.0), (3e38, 1, 1.0)]
)
def test_settings_that_take_the_likeliest_token(settings):
    logits = normal(np.float32, 30, 21, deviation=1e-9)
    tokens = draw(logits, np.zeros(30, np.int32), 1, *settings)
    np.testing.assert_array_equal(tokens, logits.argmax(-1))


@pytest.mark.parametrize(
    "settings", [(-1.0, 0, 1.0), (np.nan, 0, 1.0), (np.inf, 0, 1.0), (1.0, 0, np.nan)]
)
def test_meaningless_settings_are_refused(settings):
    with is_refused():
        draw(normal(np.float32, 1, 21), integers(0), 1, *settings)


@pytest.mark.parametrize("renormalise", [0, 1])
def test_routing_logits_that_are_not_finite(renormalise):
    inf = np.inf
    logits = np.array(
        [[-inf] * 3, [-inf, 5, -inf], [0, 1, inf], [inf, 9, inf], [0, np.nan, 1]], np.float32
    )
    expert, weight = blank(np.int32, 5, 2), blank(np.float32, 5, 2)
    run("experts.route", expert, weight, logits, RENORMALISE=renormalise)
    np.testing.assert_array_equal(expert, [[-1, -1], [1, -1], [2, 1], [0, 2], [1, 2]])
    wanted = np.array([[0, 0], [1, 0], [1, 0], [0.5, 0.5], [np.nan, np.nan]])
    np.testing.assert_allclose(weight, wanted, 1e-6)


def test_negative_experts_add_nothing():
    expert = np.random.randint(-2, 3, (600, 2), np.int32)
    row, source, offsets = np.ones_like(expert), np.ones(1200, np.int32), blank(np.int32, 4)
    run("experts.group_by_expert", row, source, offsets, expert)
    real = expert >= 0
    np.testing.assert_array_equal(offsets, [0, *np.bincount(expert[real]).cumsum()])
    np.testing.assert_array_equal(source[row[real]], real.nonzero()[0])
    assert (row[~real] == -1).all() and (source[real.sum() :] == -1).all()

    x, y, weight = normal(np.float32, 1200, 8), blank(np.float32, 600, 8), real.astype(np.float32)
    wanted = (wide(x)[row] * real[..., None]).sum(1)
    x[real.sum() :] = weight[~real] = np.nan
    run("experts.combine", y, x, row, weight)
    assert_close(y, wanted)


@pytest.mark.parametrize("index", [3, 4, 2**31 - 1])
def test_an_expert_or_a_row_past_the_last_fails(index):
    indices, row = integers([0], [index]), blank(np.int32, 2, 1)
    with fails_assert():
        run("experts.group_by_expert", row, blank(np.int32, 2), blank(np.int32, 4), indices)
    x, weight = normal(np.float32, 3, 8), normal(np.float32, 2, 1)
    with fails_assert():
        run("experts.combine", blank(np.float32, 2, 8), x, indices, weight)
