import numpy as np
import pytest
from harness import assert_close, blank, each_type, integers, normal, run, softmax, weights, wide
from ml_dtypes import bfloat16


@each_type
@pytest.mark.parametrize("vocabulary", [37, 50257])
def test_argmax(dtype, vocabulary):
    logits, token = normal(dtype, 3, vocabulary), blank(np.int32, 3)
    logits[0, -1] = logits[1, 5] = logits[1, 30] = 9
    run("sample.argmax", token, logits)
    np.testing.assert_array_equal(token, wide(logits).argmax(-1))


def chances(logits, temperature, top_k, top_p):
    score = wide(logits) / temperature
    if top_k:
        score[score < np.sort(score)[-min(top_k, len(score))]] = -np.inf
    share = softmax(score)
    likelier = np.array([share[share > own].sum() for own in share])
    return softmax(np.where((likelier < top_p) | (likelier == 0), score, -np.inf))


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
    counts, wanted = np.bincount(tokens, minlength=21), chances(logits, *settings)
    assert (np.abs(counts - draws * wanted) <= 4 * np.sqrt(draws * wanted * (1 - wanted))).all()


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
