"""The library's gradients of attention, against those of PyTorch's own operations in float64."""

import math

import numpy as np
import pytest

import cutile

SCALE = 0.2


def attend(torch, q, k, v, seen, mask=0, sinks=None, cap=None):
    k, v = (x.repeat_interleave(q.shape[-3] // k.shape[-3], -3) for x in (k, v))
    score = q @ k.mT * SCALE
    score = (score if cap is None else cap * torch.tanh(score / cap)) + mask
    score = score.masked_fill(~seen, -math.inf)
    lse = score.logsumexp(-1)
    lse = lse if sinks is None else torch.logaddexp(lse, sinks[:, None])
    return (score - lse[..., None]).exp() @ v, lse


def normal(pytorch, *shapes):
    generator = np.random.default_rng(len(shapes))
    return [pytorch.put(generator.standard_normal(shape, np.float32)) for shape in shapes]


def assert_gradients(torch, gradients, function, inputs, incoming):
    leaves = [x.double().requires_grad_() for x in inputs]
    wanted = torch.autograd.grad(function(*leaves), leaves, [x.double() for x in incoming])
    for got, right in zip(gradients, wanted, strict=True):
        torch.testing.assert_close(got.double(), right, rtol=1e-4, atol=1e-4)


def test_the_gradients_of_sdpa(pytorch):
    torch, backward = pytorch.torch, cutile.library("attention_backward")
    q, k, v, d_o = normal(pytorch, (2, 4, 70, 32), (2, 2, 90, 32), (2, 2, 90, 32), (2, 4, 70, 32))
    lse = q.new_empty(2, 4, 70)
    o = torch.empty_like(q)
    cutile.library("attention").attention(o, q, k, v, SCALE, lse=lse)
    d_q, delta = backward.backward_queries(d_o, o, lse, q, k, v, SCALE)
    d_k, d_v = backward.backward_keys(d_o, delta, lse, q, k, v, SCALE)

    def sdpa(*qkv):
        return torch.nn.functional.scaled_dot_product_attention(*qkv, scale=SCALE, enable_gqa=True)

    assert_gradients(torch, (d_q, d_k, d_v), sdpa, (q, k, v), [d_o])


@pytest.mark.parametrize("packed", [False, True])
def test_the_gradients_with_every_option(pytorch, packed):
    torch, backward = pytorch.torch, cutile.library("attention_backward")
    q, k, v, sinks = normal(pytorch, (4, 90, 32), (2, 90, 32), (2, 90, 16), (4,))
    d_o, d_lse, mask = normal(pytorch, (4, 90, 16), (4, 90), (4, 90, 90))
    offsets, cap = (
        pytorch.put(np.array([0, 20, 20, 90], np.int32)),
        pytorch.put(np.array([1.5], np.float32)),
    )
    i = torch.arange(90, device=q.device)
    first = (i >= 20) * 20 * packed
    seen = (i <= i[:, None]) & (i > i[:, None] - 30) & (i >= first[:, None])
    shifted = mask.gather(2, (i - first[:, None]).clamp(0).expand_as(mask))

    def call(module, name, *tensors, **options):
        """The batched kernels get one sequence."""
        if packed:
            options["offsets"] = offsets
        else:
            tensors = tuple(x[None] for x in tensors)
            options = {key: x if key == "sinks" else x[None] for key, x in options.items()}
            options["start"] = offsets[:1]
        module[name].specialize(WINDOW=30)(*tensors, scale=SCALE, cap=cap, **options)

    o, lse, delta, d_q, d_k, d_v = map(torch.empty_like, (d_o, d_lse, d_lse, q, k, v))
    forward, prefix = ("varlen_attention", "varlen_") if packed else ("causal_attention", "")
    tensors = (o, q, k, v, None) if packed else (o, q, k, v)
    call(cutile.library("attention"), forward, *tensors, mask=mask, sinks=sinks, lse=lse)
    rest = lse, q, k, v
    call(backward, f"{prefix}backward_queries", d_q, delta, d_o, o, *rest, mask=mask, d_lse=d_lse)
    call(backward, f"{prefix}backward_keys", d_k, d_v, d_o, delta, *rest, mask=mask)
    d_sinks = backward.backward_sinks(delta[None], lse[None], sinks)

    def function(q, k, v, sinks):
        return attend(torch, q, k, v, seen, shifted, sinks, 1.5)

    assert_gradients(torch, (d_q, d_k, d_v, d_sinks), function, (q, k, v, sinks), [d_o, d_lse])
