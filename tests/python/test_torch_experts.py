import itertools

import pytest

import cutile


def reference_glu(torch, name, gate, up):
    if name == "swiglu":
        return torch.nn.functional.silu(gate) * up
    if name == "geglu_tanh":
        return torch.nn.functional.gelu(gate, approximate="tanh") * up
    gate = gate.clamp(max=7)
    return gate * torch.sigmoid(1.702 * gate) * (up.clamp(-7, 7) + 1)


@pytest.mark.parametrize("glu", ["swiglu", "geglu_tanh", "clamped_swiglu"])
def test_gradients_of_gated_experts_match_autograd(pytorch, glu):
    torch, experts, bounds = pytorch.torch, cutile.library("experts"), [0, 7, 7, 80, 81]
    torch.manual_seed(0)
    x, w, dy = torch.randn(20, 19), torch.randn(2, 4, 37, 19), torch.randn(81, 37)
    source, offsets = torch.randint(20, (81,)).int(), torch.tensor(bounds).int()

    rows, both = x[source].double().requires_grad_(), w.double().requires_grad_()
    parts = [rows[a:b] @ both[:, e].mT for e, (a, b) in enumerate(itertools.pairwise(bounds))]
    wanted = reference_glu(torch, glu, *torch.cat(parts, 1))
    wanted.backward(dy.double())

    x, w, dy, source, offsets = (pytorch.put(t.numpy()) for t in (x, w, dy, source, offsets))
    y = experts.experts_gated.specialize(GLU=glu)(x, *w, offsets, source=source)
    sums = experts.experts_gated_backward.specialize(GLU=glu)(dy, x, *w, offsets, source=source)
    dw = torch.stack([experts.experts_weight_gradient(d, x, offsets, source) for d in sums])
    d_rows = torch.add(*(experts.experts_linear(sums[i], w[i].mT, offsets) for i in (0, 1)))
    for got, exact in (y, wanted), (dw, both.grad), (d_rows, rows.grad):
        torch.testing.assert_close(got.cpu().double(), exact.detach(), rtol=1e-4, atol=1e-3)
