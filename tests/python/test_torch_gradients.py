"""The library's backward passes, against autograd in float64."""

import pytest

import cutile

torch = pytest.importorskip("torch")
F = torch.nn.functional


def gradients(function, d_result, *inputs):
    leaves = [x.double().requires_grad_() for x in inputs]
    return torch.autograd.grad(function(*leaves), leaves, d_result.double())


def assert_match(got, wanted):
    for ours, theirs in zip(got, wanted, strict=True):
        torch.testing.assert_close(ours, theirs.float(), rtol=1e-5, atol=1e-5)


def test_norms():
    torch.manual_seed(0)
    norm, (dy, x, other), (gain, bias) = (
        cutile.library("norm"),
        *map(torch.randn, [(3, 35, 77), (2, 77)]),
    )

    dx, *parts = norm.rmsnorm_backward(dy, x, gain, 0.1)
    wanted = gradients(lambda x, gain: F.rms_norm(x, [77], gain, 0.1), dy, x, gain)
    assert_match([dx, *map(norm.sum_rows, parts)], wanted)
    assert_match(norm.rmsnorm_backward(dy, x, gain, 0.1, other)[:1], [wanted[0] + other])

    dx, *parts = norm.layernorm_backward(dy, x, gain, 0.1)
    wanted = gradients(lambda x, *affine: F.layer_norm(x, [77], *affine, 0.1), dy, x, gain, bias)
    assert_match([dx, *map(norm.sum_rows, parts)], wanted)

    dx = norm.softmax_backward(dy, norm.softmax(x))
    assert_match([dx], gradients(lambda x: x.softmax(-1), dy, x))


def test_cross_entropy():
    torch.manual_seed(0)
    logits, target = 3 * torch.randn(6, 1001), torch.tensor([0, 1000, -100, 5, -100, 77])
    d_logits, d_loss = torch.empty_like(logits), (1 / (target >= 0).sum()).expand(6)
    loss = cutile.library("loss").cross_entropy(logits, target, d_loss, d_logits=d_logits)
    wanted = gradients(lambda x: F.cross_entropy(x, target), torch.ones(()), logits)
    assert_match(
        [loss, d_logits], [F.cross_entropy(logits.double(), target, reduction="none"), *wanted]
    )
