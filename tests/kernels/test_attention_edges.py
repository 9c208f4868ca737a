"""Attention and its caches, on padding, infinities and positions out of range."""

import numpy as np
import pytest
from harness import assert_close, blank, each_type, fails_assert, integers, is_refused, normal, run
from ml_dtypes import bfloat16
from test_attention import SCALE, attend, turned

each_poison = pytest.mark.parametrize("poison", [np.inf, np.nan])
each_mask = pytest.mark.parametrize("causal", [0, 1])
LARGEST = 2**31 - 1


def attention(kernel, q, *arguments, **defines):
    o = blank(q.dtype, *q.shape)
    run(f"attention.{kernel}", o, q, *arguments, SCALE, **defines)
    return o


def varlen(qkv, sequence, offsets, causal):
    places = integers(*sequence), integers(*offsets)
    return attention("varlen_attention", *qkv, *places, CAUSAL=causal)


def decode(q, k, v, *places, spans=2):
    mean = blank(np.float32, *q.shape[:2], spans, *q.shape[2:])
    log_mass, o = blank(np.float32, *mean.shape[:-1]), blank(q.dtype, *q.shape)
    kernel = "paged_decode_spans" if len(places) == 2 else "decode_spans"
    run(f"attention.{kernel}", mean, log_mass, q, k, v, *places, SCALE)
    run("attention.merge_spans", o, mean, log_mass)
    return o


@each_mask
@each_poison
@pytest.mark.parametrize("poisoned", [0, 1, 2], ids=["q", "k", "v"])
def test_one_sequence_leaves_the_bits_of_others_alone(causal, poison, poisoned):
    qkv, sequence = normal(bfloat16, 3, 1, 150, 64), np.repeat([0, 1, 2], [5, 7, 138])
    wanted = varlen(qkv, sequence, [0, 5, 12, 150], causal)
    qkv[poisoned, 0, 9] = poison
    got = varlen(qkv, sequence, [0, 5, 12, 150], causal)
    np.testing.assert_array_equal(got[0, sequence != 1], wanted[0, sequence != 1])
    assert not np.isfinite(got[0, 9]).any()


@each_mask
@pytest.mark.parametrize("unused", [[], [140, 140], [-1, 0]])
def test_padding_tokens_give_zeros_and_are_not_seen(causal, unused):
    sequence = np.repeat([-1, 0, -7, 2, -1], [3, 120, 9, 8, 130])
    qkv = normal(bfloat16, 3, 2, 270, 64)
    seen = (sequence[:, None] == sequence) & (sequence >= 0)
    wanted = attend(qkv[0], qkv[1], qkv[2], np.tril(seen) if causal else seen)
    qkv[:, :, sequence < 0] = np.nan
    got = varlen(qkv, sequence, [3, 123, 132, 140, *unused], causal)
    assert_close(got[:, 3:140], wanted[:, 3:140])
    assert not got[:, 123:132].any()
    assert np.isnan(got[:, :3]).all() and np.isnan(got[:, 140:]).all(), "these are not written"


@each_mask
@pytest.mark.parametrize(
    ("sequence", "offsets"),
    [
        ([0, 0, 1, 1], [0, 2]),
        ([0, 0, 1, LARGEST], [0, 2, 3]),
        ([0, 0, 1, 1], [0, 2, 5]),
        ([0, 0, 1, 1], [0, 2, LARGEST]),
        ([0, 0, 1, 1], [-1, 2, 4]),
        ([0, 0, 1, 1], [0, 3, 4]),
        ([0, 0, 1, 1], [0, 2, 1]),
        ([2, 2, 0, 0], [2, 4, 0, 2]),
        ([0, -1, 0, 0], [0, 4]),
    ],
)
def test_sequences_must_agree_with_their_offsets(causal, sequence, offsets):
    with fails_assert():
        varlen(normal(bfloat16, 3, 1, 4, 64), sequence, offsets, causal)


@each_poison
@pytest.mark.parametrize(
    ("dtype", "depth", "window"), [(bfloat16, 128, 0), (bfloat16, 64, 50), (np.float32, 16, 0)]
)
def test_a_masked_value_is_not_felt(poison, dtype, depth, window):
    q, (k, v) = normal(dtype, 1, 3, 140, depth), normal(dtype, 2, 1, 1, 150, depth)
    age = 10 + np.arange(140)[:, None] - np.arange(150)
    seen = (age >= 0) & (age < (window or np.inf))
    wanted = attend(q, k, v, seen)
    v[..., 30, 3] = v[..., 145, :] = k[..., 147, :] = poison
    got = attention("causal_attention", q, k, v, integers(10), WINDOW=window)
    felt = seen[:, [145]] | (seen[:, [30]] & (np.arange(depth) == 3))
    assert (np.isfinite(got) == ~felt).all()
    assert_close(got[..., ~felt], wanted[..., ~felt])


@each_poison
def test_a_later_token_of_a_packed_sequence_is_not_felt(poison):
    qkv, sequence = normal(bfloat16, 3, 1, 20, 64), np.repeat([0, 1], [5, 15])
    wanted = attend(qkv[0], qkv[1], qkv[2], np.tril(sequence[:, None] == sequence))
    qkv[2, 0, 12] = poison
    got = varlen(qkv, sequence, [0, 5, 20], 1)
    assert_close(got[:, :12], wanted[:, :12])
    assert not np.isfinite(got[:, 12:]).any()


@pytest.mark.parametrize("window", [0, 50])
def test_queries_before_the_first_key_give_zeros(window):
    start, (q, k, v) = integers(-3, -9, -LARGEST - 1), normal(bfloat16, 3, 3, 1, 9, 64)
    position = start[:, None, None] + np.arange(9)
    wanted = attend(q, k, v, np.arange(9) <= position[..., None])
    q[position < 0] = k[1:] = v[1:] = np.nan
    got = attention("causal_attention", q, k, v, start, WINDOW=window)
    assert_close(got, wanted)
    assert not got[position < 0].any()


def test_an_empty_cache_gives_zeros():
    q, (k, v) = normal(bfloat16, 1, 1, 4, 64), normal(bfloat16, 2, 1, 1, 0, 64)
    assert not attention("attention", q, k, v).any()
    assert not decode(q, k, v, integers(-1)).any()


def test_hugely_negative_scores_still_count():
    q, v = np.full((1, 1, 4, 16), 2.0**60, np.float32), normal(np.float32, 1, 1, 4, 16)
    assert_close(attention("attention", q, -q, v), attend(0 * q, q, v, True))


@pytest.mark.parametrize("position", [32, 63, LARGEST])
def test_a_position_past_the_cache_fails(position):
    q, (k, v) = normal(bfloat16, 1, 1, 4, 64), normal(bfloat16, 2, 1, 1, 32, 64)
    pool = normal(bfloat16, 2, 2, 1, 16, 64)
    with fails_assert():
        attention("causal_attention", q, k, v, integers(position - 3))
    with fails_assert():
        decode(q, k, v, integers(position))
    with fails_assert():
        decode(q, *pool, integers([0, 1]), integers(position))


def test_padded_slots_decode_to_zeros():
    position, q = integers(-1, 31, -LARGEST - 1), normal(bfloat16, 3, 1, 4, 64)
    k, v = normal(bfloat16, 2, 3, 1, 32, 64)
    wanted = attend(q, k, v, np.arange(32) <= position[:, None, None, None])
    q[::2] = k[::2] = v[::2] = np.nan
    pool, pages = (x.reshape(6, 1, 16, 64) for x in (k, v)), integers([99, -1], [2, 3], [0, 1])
    for got in decode(q, k, v, position), decode(q, *pool, pages, position):
        assert_close(got, wanted)
        assert not got[::2].any()
    with is_refused():
        decode(q, k, v, position, spans=0)


def test_a_negative_page_has_no_keys_and_one_past_the_pool_fails():
    q, pool = normal(bfloat16, 2, 1, 4, 64), normal(bfloat16, 2, 2, 1, 16, 64)
    pool[:, 0] = np.nan
    got = decode(q, *pool, integers([-1, 1, 99], [-1, -1, -1]), integers(31, 0))
    assert_close(got[0], attend(q[0], pool[0, 1], pool[1, 1], True))
    assert not got[1].any()
    with fails_assert():
        decode(q, *pool, integers([1, 2, 1], [1, 1, 1]), integers(16, 0))


def test_merging_skips_empty_spans_and_keeps_nan():
    mean, o = normal(np.float32, 3, 1, 2, 1, 16), blank(np.float32, 3, 1, 1, 16)
    log_mass = np.array([[-np.inf, -np.inf], [-np.inf, -1e35], [np.nan, 0]], np.float32).reshape(
        3, 1, 2, 1
    )
    mean[log_mass == -np.inf] = np.nan
    run("attention.merge_spans", o, mean, log_mass)
    assert not o[0].any() and np.isnan(o[2]).all()
    assert_close(o[1], mean[1, :, 1])


@pytest.mark.parametrize("slot", [32, LARGEST])
def test_a_slot_past_the_cache_fails(slot):
    new, pool = normal(bfloat16, 2, 2, 3, 40), normal(bfloat16, 2, 2, 3, 16, 40)
    with fails_assert():
        run("cache.write_pages", *pool, *new, integers(0, slot))


def test_advancing_keeps_padding_and_does_not_wrap():
    position = integers(-1, 0, -9, LARGEST - 3)
    run("cache.advance", position, 3)
    np.testing.assert_array_equal(position, [-1, 3, -9, LARGEST])
    with fails_assert():
        run("cache.advance", position, 1)


def turns_of(angles):
    return np.stack([np.cos(angles), np.sin(angles)], 1).astype(np.float32)


def test_padding_is_neither_turned_nor_cached():
    angles, (gain, _) = normal(np.float64, 4, 8), normal(np.float32, 2, 16)
    (q, k, v), cache = normal(np.float32, 3, 2, 1, 3, 16), blank(np.float32, 2, 2, 1, 4, 16)
    start, alone, wanted = integers(-1, -LARGEST - 1), q.copy(), q.astype(np.float64)
    wanted[:1, :, 1:] = turned(q[:1, :, 1:], gain, angles, integers(0), 1)
    run("rope.rope", alone, gain, turns_of(angles), start, 0.1, NORM=1)
    run("rope.rope_and_cache", q, *cache, k, v, gain, gain, turns_of(angles), start, 0.1, NORM=1)
    assert_close(alone, wanted)
    assert_close(q, wanted)
    np.testing.assert_array_equal(cache[1, 0, :, :2], v[0, :, 1:])
    assert np.isnan(cache[:, 0, :, 2:]).all() and np.isnan(cache[:, 1]).all()


@pytest.mark.parametrize(
    ("rotations", "capacity", "start"), [(4, 8, 2), (8, 4, 2), (4, 4, LARGEST)]
)
def test_a_position_past_the_rotations_or_the_cache_fails(rotations, capacity, start):
    turns, gain = normal(np.float32, rotations, 2, 8), normal(np.float32, 16)
    (q, k, v), cache = normal(np.float32, 3, 1, 1, 3, 16), blank(np.float32, 2, 1, 1, capacity, 16)
    with fails_assert():
        run("rope.rope_and_cache", q, *cache, k, v, gain, gain, turns, integers(start), 0.1)
    with fails_assert():
        run("rope.rope", q, gain, turns[:4], integers(start), 0.1)


@each_type
def test_heads_of_any_size_are_normalised(dtype):
    signs = np.sign(normal(np.float64, 1, 1, 4, 16))
    sizes = np.array([0, 1e-38, 1e-22, 3e38])[:, None]
    x, turns = (signs * sizes).astype(dtype), turns_of(np.zeros((4, 8)))
    run("rope.rope", x, np.ones(16, dtype), turns, integers(0), 0.0, NORM=1)
    assert_close(x, signs * (sizes > 0))
