"""Runs both LLVMs in one process, in turn. Usage: beside_triton.py cutile|triton cpu|cuda"""

import importlib
import sys

first, device = sys.argv[1:]
order = ["cutile", "torch", "triton"]
for name in order if first == "cutile" else reversed(order):
    importlib.import_module(name)

import torch  # noqa: E402
import triton  # noqa: E402
import triton.language as tl  # noqa: E402

import cutile  # noqa: E402


@triton.jit
def increment(x, STEP: tl.constexpr):
    places = x + tl.arange(0, 128)
    tl.store(places, tl.load(places) + STEP)


def with_triton(x, step):
    if device == "cuda":
        increment[(1,)](x, step)
        return
    source = triton.compiler.ASTSource(
        increment, {"x": "*fp32", "STEP": "constexpr"}, {"STEP": step}
    )
    target = triton.backends.compiler.GPUTarget("cuda", 90, 32)
    assert ".entry" in triton.compile(source, target=target).asm["ptx"]
    x += step


def with_cutile(x, step):
    source = f"kernel k(inout f32 x[N]) partition(i: N by 128) {{ x[i] += {step}; }}"
    kernel = cutile.compile(source).k
    assert ".entry" in kernel.emit()
    kernel(x)


x = torch.zeros(128, device=device)
turns = [with_cutile, with_triton] if first == "cutile" else [with_triton, with_cutile]
for step, turn in enumerate(turns * 2, start=1):
    turn(x, step)
assert x.tolist() == [10] * 128
