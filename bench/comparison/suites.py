"""The cases: our kernel, its peers, and a float32 reference for each."""

import dataclasses
import importlib
import math
import random
from collections.abc import Callable, Iterator
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel

from .ours import Cutile
from .trial import Case, Function, Trial, launcher, normal, output

# N and K of the QKV, output, up and down projections.
QWEN3_4B = [(6144, 2560), (2560, 4096), (9728, 2560), (2560, 9728)]
LLAMA3_8B = [(6144, 4096), (4096, 4096), (14336, 4096), (4096, 14336)]
STREAMED_ELEMENTS = 2**28
SHAPE_SEED, SHAPE_COUNT = 2026, 200
MOST_ELEMENTS = 2**31  # of both operands, so that their float32 copies fit a card
EPSILON = 1e-5
INT4_GROUP = 128
PAGE, SPAN, CACHED_HEADS, SHARING_HEADS, DEPTH = 16, 1024, 8, 4, 128


def triton_peer(name: str) -> Function:
    """Imports Triton on first use, so that without it only its own peers fail."""

    def call(*inputs: Tensor) -> Tensor:
        return getattr(importlib.import_module(".triton_peers", __package__), name)(*inputs)

    return call


def compiled(function: Function) -> Function:
    return torch.compile(function, mode="max-autotune-no-cudagraphs", dynamic=False)


def in_float32(function: Function) -> Function:
    return lambda *inputs: function(*(tensor.float() for tensor in inputs))


def add(cutile: Cutile, n: int) -> Trial:
    return Trial(
        lambda: [normal(n), normal(n)],
        launcher(cutile, "add", (n,)),
        in_float32(torch.add),
        streamed_bytes=6 * n,
    )


def matmul(cutile: Cutile, m: int, n: int, k: int) -> Trial:
    return Trial(
        lambda: [normal(m, k), normal(k, n)],
        launcher(cutile, "matmul", (m, n)),
        in_float32(torch.mm),
        {"cuBLAS": torch.mm},
    )


def linear(cutile: Cutile, m: int, n: int, k: int) -> Trial:
    return Trial(
        lambda: [normal(m, k), normal(n, k)],
        launcher(cutile, "linear", (m, n), file="library:linear"),
        in_float32(functional.linear),
        {"cuBLAS": functional.linear},
    )


def bias_gelu(cutile: Cutile, m: int, n: int, k: int) -> Trial:
    def plain(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        return functional.gelu(functional.linear(x, w, bias), approximate="tanh")

    def fused_epilogue(x: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        return torch._addmm_activation(bias, x, w.t(), use_gelu=True)

    return Trial(
        lambda: [normal(m, k), normal(n, k, deviation=k**-0.5), normal(n)],
        launcher(cutile, "bias_gelu", (m, n)),
        in_float32(plain),
        {
            "cuBLASLt": fused_epilogue,
            "Triton": triton_peer("bias_gelu"),
            "torch.compile": compiled(plain),
        },
    )


def gated_silu(cutile: Cutile, m: int, n: int, k: int) -> Trial:
    """The gate and up weights are stacked, so that a library needs only one product."""

    def make_inputs() -> list[Tensor]:
        stacked = normal(2 * n, k, deviation=k**-0.5)
        return [normal(m, k), stacked, torch.stack(stacked.chunk(2), dim=1).view(2 * n, k)]

    def plain(x: Tensor, w: Tensor, _: Tensor) -> Tensor:
        gate, up = functional.linear(x, w).chunk(2, dim=1)
        return functional.silu(gate) * up

    launch = launcher(cutile, "gated_silu", (m, n))
    return Trial(
        make_inputs,
        lambda x, w, _: launch(x, *w.chunk(2)),
        in_float32(plain),
        {"cuBLAS": plain, "Triton": triton_peer("gated_silu"), "torch.compile": compiled(plain)},
    )


def residual(cutile: Cutile, m: int, n: int, k: int) -> Trial:
    """In place, which cuBLAS does within its product."""

    def ours(y: Tensor, x: Tensor, w: Tensor) -> Tensor:
        cutile.launch("residual", y, x, w)
        return y

    return Trial(
        lambda: [normal(m, n), normal(m, k), normal(n, k, deviation=k**-0.5)],
        ours,
        in_float32(lambda y, x, w: y + x @ w.t()),
        {"cuBLAS": lambda y, x, w: y.addmm_(x, w.t()), "Triton": triton_peer("residual")},
    )


def matmul_fp8(cutile: Cutile, m: int, n: int, k: int) -> Trial:
    scale = 0.25
    half = torch.tensor(math.sqrt(scale), dtype=torch.float32)

    def scaled_mm(fast: bool, a: Tensor, b: Tensor) -> Tensor:
        return torch._scaled_mm(a, b.t(), half, half, out_dtype=torch.bfloat16, use_fast_accum=fast)

    return Trial(
        lambda: [normal(rows, k).to(torch.float8_e4m3fn) for rows in (m, n)],
        launcher(cutile, "matmul_fp8", (m, n), scale),
        in_float32(lambda a, b: a @ b.t() * scale),
        {"cuBLASLt": partial(scaled_mm, False), "cuBLASLt fast": partial(scaled_mm, True)},
        equal_precision=True,
    )


def matmul_int4(cutile: Cutile, m: int, n: int, k: int) -> Trial:
    """The inputs hold the weights twice: packed for us, and as bf16 for cuBLAS."""

    def make_inputs() -> list[Tensor]:
        codes = torch.randint(-8, 8, (n, k), dtype=torch.int32)
        pairs = ((codes[:, 0::2] & 15) | ((codes[:, 1::2] & 15) << 4)).to(torch.uint8)
        # Four significant bits, so that bf16 holds every weight exactly.
        scales = (torch.randint(8, 16, (n, k // INT4_GROUP)) / 1024).bfloat16()
        weights = codes.bfloat16() * scales.repeat_interleave(INT4_GROUP, dim=1)
        return [normal(m, k), weights, pairs.contiguous(), scales]

    launch = launcher(cutile, "matmul_int4", (m, n))
    return Trial(
        make_inputs,
        lambda a, _, pairs, scales: launch(a, pairs, scales),
        lambda a, weights, *_: functional.linear(a.float(), weights.float()),
        {"cuBLAS bf16": lambda a, weights, *_: functional.linear(a, weights)},
        read_bytes=n * k // 2,
    )


def attend(q: Tensor, k: Tensor, v: Tensor, causal: bool = False) -> Tensor:
    scores = q.float() @ k.float().mT / math.sqrt(q.shape[-1])
    if causal:
        future = torch.ones(scores.shape[-2:], dtype=torch.bool).triu(1)
        scores.masked_fill_(future, -math.inf)
    return scores.softmax(-1) @ v.float()


def attention(causal: bool, cutile: Cutile, b: int, h: int, s: int, d: int) -> Trial:
    def reference(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        # A head at a time, as all the scores at once would take many gigabytes.
        return torch.stack([attend(q[:, i], k[:, i], v[:, i], causal) for i in range(h)], dim=1)

    def cudnn(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        with sdpa_kernel(SDPBackend.CUDNN_ATTENTION):
            return functional.scaled_dot_product_attention(q, k, v, is_causal=causal)

    kernel = "causal_attention" if causal else "attention"
    starts = [torch.zeros(b, dtype=torch.int32)] if causal else []
    return Trial(
        lambda: [normal(b, h, s, d) for _ in "qkv"],
        launcher(cutile, kernel, (b, h, s, d), *starts, d**-0.5, file="library:attention"),
        reference,
        {"cuDNN": cudnn},
    )


def decode(cutile: Cutile, batch: int, length: int) -> Trial:
    page_count = batch * length // PAGE
    query_shape = (batch, CACHED_HEADS, SHARING_HEADS, DEPTH)
    cache_shape = (page_count, CACHED_HEADS, PAGE, DEPTH)

    def make_inputs() -> list[Tensor]:
        pages = torch.randperm(page_count).to(torch.int32).view(batch, -1)
        lengths = torch.full((batch,), length, dtype=torch.int32)
        return [normal(*query_shape), normal(*cache_shape), normal(*cache_shape), pages, lengths]

    def ours(*inputs: Tensor) -> Tensor:
        spans = (batch, CACHED_HEADS, math.ceil(length / SPAN), SHARING_HEADS)
        mean, log_mass = (
            output(*spans, DEPTH, dtype=torch.float32),
            output(*spans, dtype=torch.float32),
        )
        result = output(*query_shape)
        cutile.launch("decode_spans", mean, log_mass, *inputs, DEPTH**-0.5, file="decode")
        cutile.launch("decode_merge", result, mean, log_mass, file="decode")
        return result

    def reference(q: Tensor, k: Tensor, v: Tensor, pages: Tensor, _: Tensor) -> Tensor:
        def in_order(cache: Tensor) -> Tensor:
            return cache[pages.long()].transpose(1, 2).flatten(2, 3)

        return attend(q, in_order(k), in_order(v))

    return Trial(make_inputs, ours, reference, streamed_bytes=4 * math.prod(cache_shape))


def rows(kernel: str, cutile: Cutile, m: int, n: int) -> Trial:
    references: dict[str, tuple[int, Function]] = {
        "softmax": (0, lambda x: x.softmax(-1)),
        "rmsnorm": (1, lambda x, gain: functional.rms_norm(x, (n,), gain, EPSILON)),
        "layernorm": (2, lambda x, gain, bias: functional.layer_norm(x, (n,), gain, bias, EPSILON)),
    }
    vectors, reference = references[kernel]
    return Trial(
        lambda: [normal(m, n), *(normal(n) for _ in range(vectors))],
        launcher(cutile, kernel, (m, n), *([EPSILON] if vectors else [])),
        in_float32(reference),
        streamed_bytes=4 * m * n,
    )


def first_call(name: str, make_trial: Callable[..., Trial], cutile: Cutile, *sizes: int) -> Trial:
    return dataclasses.replace(
        make_trial(cutile, *sizes),
        peers={"Triton": triton_peer(f"plain_{name}")},
        streamed_bytes=0,
        first_call=True,
    )


def compile_cases() -> Iterator[Case]:
    kernels: list[tuple[str, Callable[..., Trial], tuple[int, ...]]] = [
        ("add", add, (2**16,)),
        ("softmax", partial(rows, "softmax"), (16, 4096)),
        ("matmul", matmul, (256, 256, 256)),
        ("attention", partial(attention, False), (1, 2, 256, 128)),
    ]
    for name, make_trial, sizes in kernels:
        yield Case("compile", name, sizes, sizes, partial(first_call, name, make_trial))


def seeded_shapes() -> Iterator[tuple[int, int, int]]:
    """Log-uniform. N and K are multiples of 128 in half of them, and of 8 in the others."""
    r = random.Random(SHAPE_SEED)

    def draw(least: int, most: int, step: int) -> int:
        return round(math.exp(r.uniform(math.log(least), math.log(most))) / step) * step

    for count in range(SHAPE_COUNT):
        step = 8 if count % 2 else 128
        while True:
            m, n, k = draw(1, 20000, 1), draw(128, 32768, step), draw(256, 131072, step)
            if (m + n) * k <= MOST_ELEMENTS:
                break
        yield m, n, k


def matmul_cases() -> Iterator[Case]:
    def case(suite: str, name: str, make_trial: Callable[..., Trial], *sizes: int) -> Case:
        return Case(suite, name, sizes, (144, 272, 256), make_trial)

    squares = [(2048,) * 3, (4096,) * 3, (8192,) * 3, (5000, 3000, 4104)]
    for sizes in squares:
        yield case("gemm", "linear", linear, *sizes)
    for suite, tokens in ("gemm", (512, 4096)), ("skinny", (1, 4, 16, 64)):
        for m in tokens:
            for n, k in QWEN3_4B + LLAMA3_8B:
                yield case(suite, "linear", linear, m, n, k)
    for sizes in seeded_shapes():
        yield case("shapes", "linear", linear, *sizes)
    for sizes in squares:
        yield case("matmul", "matmul", matmul, *sizes)
    yield case("fused", "bias_gelu", bias_gelu, 4096, 14336, 4096)
    yield case("fused", "gated_silu", gated_silu, 4096, 14336, 4096)
    yield case("fused", "residual", residual, 4096, 4096, 14336)
    for n in 4096, 8192:
        yield case("fp8", "matmul_fp8", matmul_fp8, n, n, n)
    for m in 1, 16:
        yield case("int4", "matmul_int4", matmul_int4, m, 14336, 4096)


def attention_cases() -> Iterator[Case]:
    for name, causal in ("attention", False), ("causal_attention", True):
        for d in 64, 128, 256:
            for s in 1024, 4096, 16384:
                sizes = (16384 // s, 2048 // d, s, d)
                yield Case("attention", name, sizes, (1, 2, 256, 128), partial(attention, causal))
    for batch, length in (32, 4096), (1, 131072):
        yield Case("decode", "decode", (batch, length), (2, 1280), decode)


def rows_cases() -> Iterator[Case]:
    for kernel in "softmax", "rmsnorm", "layernorm":
        for n in 128, 1024, 4096, 5000, 32768, 131072:
            sizes = (STREAMED_ELEMENTS // n, n)
            yield Case("rows", kernel, sizes, (3, 5000), partial(rows, kernel))


def all_cases() -> list[Case]:
    # Compilation is timed first, while nothing is cached in the process.
    return [*compile_cases(), *matmul_cases(), *attention_cases(), *rows_cases()]
