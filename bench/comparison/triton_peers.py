"""The peers written in Triton: tuned ones to race, and plain ones whose compilation is timed."""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

BIAS_GELU, GATED_SILU, RESIDUAL = tl.constexpr(0), tl.constexpr(1), tl.constexpr(2)


def set_boxes(arguments: dict[str, Any]) -> None:
    bm, bn, bk = arguments["BM"], arguments["BN"], arguments["BK"]
    arguments["x"].block_shape = [bm, bk]
    arguments["w"].block_shape = [bn, bk]
    arguments["y"].block_shape = [bm, bn // 2]


LINEAR_CONFIGS = [
    triton.Config(
        {"BM": 128, "BN": bn, "BK": 64}, num_stages=stages, num_warps=8, pre_hook=set_boxes
    )
    for bn, stages in [(256, 3), (256, 4), (128, 3), (128, 4), (128, 5)]
]


@triton.jit
def finish_half(y, bias, total, row, column, N, WIDTH: tl.constexpr, EPILOGUE: tl.constexpr):
    if EPILOGUE == BIAS_GELU:
        columns = column + tl.arange(0, WIDTH)
        total += tl.load(bias + columns, mask=columns < N, other=0).to(tl.float32)[None, :]
        inner = 0.7978845608 * (total + 0.044715 * total * total * total)
        tanh = tl.inline_asm_elementwise(
            "tanh.approx.f32 $0, $1;", "=f,f", [inner], tl.float32, True, 1
        )
        total = 0.5 * total * (1 + tanh)
    if EPILOGUE == RESIDUAL:
        total += y.load([row, column]).to(tl.float32)
    y.store([row, column], total.to(tl.bfloat16))


@triton.autotune(LINEAR_CONFIGS, key=["M", "N", "K", "EPILOGUE"])
@triton.jit
def linear_kernel(
    y, x, w, bias, M, N, K,
    EPILOGUE: tl.constexpr, BLOCKS: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):  # fmt: skip
    """Persistent, with TMA, tiles in groups of eight rows, and the output stored in halves."""
    rows, columns = tl.cdiv(M, BM), tl.cdiv(N, BN)
    # A second counter keeps the epilogue independent of the prologue, so that they overlap.
    finished = tl.program_id(0) - BLOCKS
    for tile in tl.range(tl.program_id(0), rows * columns, BLOCKS, flatten=True):
        row, column = tile_origin(tile, rows, columns, BM, BN)
        total = tl.zeros((BM, BN), tl.float32)
        for step in range(tl.cdiv(K, BK)):
            total = tl.dot(x.load([row, step * BK]), w.load([column, step * BK]).T, total)
        finished += BLOCKS
        out_row, out_column = tile_origin(finished, rows, columns, BM, BN)
        if EPILOGUE == GATED_SILU:
            gate, up = tl.split(tl.reshape(total, (BM, BN // 2, 2)))
            y.store([out_row, out_column // 2], (gate * tl.sigmoid(gate) * up).to(tl.bfloat16))
        else:
            left, right = tl.split(tl.permute(tl.reshape(total, (BM, 2, BN // 2)), (0, 2, 1)))
            finish_half(y, bias, left, out_row, out_column, N, BN // 2, EPILOGUE)
            finish_half(y, bias, right, out_row, out_column + BN // 2, N, BN // 2, EPILOGUE)


@triton.jit
def tile_origin(tile, rows, columns, BM: tl.constexpr, BN: tl.constexpr):
    first_row = tile // (8 * columns) * 8
    height = min(rows - first_row, 8)
    place = tile % (8 * columns)
    return (first_row + place % height) * BM, place // height * BN


def linear(y: Tensor, x: Tensor, w: Tensor, bias: Tensor | None, epilogue: tl.constexpr) -> Tensor:
    blocks = torch.cuda.get_device_properties(y.device).multi_processor_count
    # set_boxes replaces these placeholder boxes.
    maps = [TensorDescriptor.from_tensor(tensor, [1, 1]) for tensor in (y, x, w)]
    linear_kernel[(blocks,)](*maps, bias, len(x), *w.shape, EPILOGUE=epilogue.value, BLOCKS=blocks)
    return y


def bias_gelu(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
    return linear(x.new_empty(len(x), len(w)), x, w, bias, BIAS_GELU)


def gated_silu(x: Tensor, _: Tensor, w: Tensor) -> Tensor:
    """The rows of `w` are gate and up weights in turn, so that one wide product serves."""
    return linear(x.new_empty(len(x), len(w) // 2), x, w, None, GATED_SILU)


def residual(y: Tensor, x: Tensor, w: Tensor) -> Tensor:
    return linear(y, x, w, None, RESIDUAL)


@triton.jit
def copy_kernel(y, x):
    tl.store(y, tl.load(x))


def warm_up() -> None:
    """Pays for what Triton does once in a process."""
    copy_kernel[(1,)](torch.empty(1), torch.ones(1))


@triton.jit
def add_kernel(z, x, y, N, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(z + i, tl.load(x + i, mask=i < N) + tl.load(y + i, mask=i < N), mask=i < N)


def plain_add(x: Tensor, y: Tensor, width: int = 1024, warps: int = 4) -> Tensor:
    z = torch.empty_like(x)
    add_kernel[(triton.cdiv(len(x), width),)](z, x, y, len(x), width, num_warps=warps)
    return z


@triton.jit
def softmax_kernel(y, x, N, B: tl.constexpr):
    n = tl.arange(0, B)
    row = tl.program_id(0) * N
    values = tl.load(x + row + n, mask=n < N, other=-float("inf")).to(tl.float32)
    weights = tl.exp(values - tl.max(values, 0))
    tl.store(y + row + n, weights / tl.sum(weights, 0), mask=n < N)


def plain_softmax(x: Tensor) -> Tensor:
    y = torch.empty_like(x)
    softmax_kernel[(len(x),)](y, x, x.shape[1], triton.next_power_of_2(x.shape[1]), num_warps=8)
    return y


@triton.jit
def matmul_kernel(c, a, b, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    """For whole tiles only, which spares Triton the masks."""
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    total = tl.zeros((BM, BN), tl.float32)
    for start in range(0, K, BK):
        k = start + tl.arange(0, BK)
        total = tl.dot(tl.load(a + m * K + k[None, :]), tl.load(b + k[:, None] * N + n), total)
    tl.store(c + m * N + n, total)


def plain_matmul(a: Tensor, b: Tensor) -> Tensor:
    (m, k), n = a.shape, b.shape[1]
    c = a.new_empty(m, n)
    matmul_kernel[(m // 128, n // 256)](c, a, b, n, k, 128, 256, 64, num_warps=8, num_stages=3)
    return c


@triton.jit
def attention_kernel(o, q, k, v, S, scale, D: tl.constexpr, B: tl.constexpr):
    """For whole tiles only."""
    offsets = (tl.program_id(1) * S + tl.arange(0, B)[:, None]) * D + tl.arange(0, D)[None, :]
    queries = tl.load(q + tl.program_id(0) * B * D + offsets)
    peak, mass = tl.full((B,), -1e30, tl.float32), tl.zeros((B,), tl.float32)
    mix = tl.zeros((B, D), tl.float32)
    for start in range(0, S, B):
        scores = tl.dot(queries, tl.load(k + start * D + offsets).T) * scale
        new_peak = tl.maximum(peak, tl.max(scores, 1))
        weights, decay = tl.exp(scores - new_peak[:, None]), tl.exp(peak - new_peak)
        mass = mass * decay + tl.sum(weights, 1)
        mix = tl.dot(
            weights.to(tl.bfloat16), tl.load(v + start * D + offsets), mix * decay[:, None]
        )
        peak = new_peak
    tl.store(o + tl.program_id(0) * B * D + offsets, mix / mass[:, None])


def plain_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    b, h, s, d = q.shape
    o = torch.empty_like(q)
    attention_kernel[(s // 128, b * h)](o, q, k, v, s, d**-0.5, d, 128, num_warps=8, num_stages=2)
    return o
