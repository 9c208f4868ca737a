"""How each library passes f4e2m1 and f8e8m0."""

import numpy as np
import pytest
from ml_dtypes import float4_e2m1fn, float8_e8m0fnu
from test_torch import operator

import cutile

SCALED = cutile.compile("""
kernel k<type W>(out f32 y[M, N], out f8e8m0 twice[M], W x[M, N], f8e8m0 s[M])
    partition(m: M by 2)
{
    axis n: N;
    y[m, n] = x[m, n] * s[m];
    twice[m] = 2 * s[m];
}""").k
PACKED = np.array([[0xF1, 0x25], [0x03, 0x7A]], np.uint8)
SCALES = np.array([129, 126], np.uint8)
WANTED = [[2, -24, 12, 4], [0.75, 0, -0.5, 3]]


def test_numpy():
    kernel, scales = SCALED.specialize(W=float4_e2m1fn), SCALES.view(float8_e8m0fnu)
    y, twice = kernel(PACKED, scales)
    assert y.tolist() == WANTED and twice.dtype == float8_e8m0fnu and twice.tolist() == [8, 1]
    with pytest.raises(cutile.LaunchError, match="one value in each byte"):
        kernel(np.ones((2, 4), float4_e2m1fn), scales)


def test_pytorch(pytorch):
    torch, packed = pytorch.torch, pytorch.put(PACKED)
    pairs = packed.view(torch.float4_e2m1fn_x2)
    scales = pytorch.put(SCALES).view(torch.float8_e8m0fnu)
    for kernel, x in (SCALED, pairs), (SCALED.specialize(W=pairs.dtype), packed):
        compiled = torch.compile(operator(kernel), fullgraph=True, backend="aot_eager")
        for y, twice in kernel(x, scales), compiled(x, scales):
            assert y.tolist() == WANTED and twice.float().tolist() == [8, 1]
