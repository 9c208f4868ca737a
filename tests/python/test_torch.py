"""PyTorch's own kinds of tensors, custom operators, torch.compile and CUDA graphs."""

import itertools
import subprocess
import sys
from pathlib import Path

import backends
import numpy as np
import pytest

import cutile

numbers = itertools.count()


def operator(kernel, **options):
    from cutile.torch import custom_op

    return custom_op(f"cutile_tests::{kernel.name}{next(numbers)}", kernel, **options)


def ramp(pytorch, *shape):
    return pytorch.put(np.arange(np.prod(shape), dtype=np.float32).reshape(shape) % 23)


def test_a_call_runs_no_python(kernels, pytorch):
    torch, x = pytorch.torch, ramp(pytorch, 100)
    events: list[str] = []
    for weight, mode in (x + 1, torch.enable_grad), (torch.nn.Parameter(x + 1), torch.no_grad):
        z = torch.empty_like(x)
        with mode():
            kernels.add(z, x, weight)
            sys.setprofile(lambda frame, event, argument: events.append(event))
            kernels.add(z, x, weight)
            sys.setprofile(None)
        assert "call" not in events
        assert torch.equal(z, 2 * x + 1)


def test_tensors_that_dlpack_would_misdescribe(kernels, pytorch):
    torch, x = pytorch.torch, ramp(pytorch, 100)
    for tensor, message in [
        (torch.complex(x, x).conj().imag, "negated"),
        (x.to_sparse(), "cannot use the array for 'y'"),
        (x.to("meta"), "cannot use the array for 'y'"),
        (x.to(torch.complex64), "element type"),
        (torch._subclasses.FakeTensorMode().from_tensor(x), "FakeTensor has no memory"),
    ]:
        with pytest.raises(cutile.LaunchError, match=message):
            kernels.add(x, tensor)
    with pytest.raises(cutile.LaunchError, match="overlap its own"):
        kernels.scale(x[:1].expand(5), 2)


def test_opcheck(kernels, pytorch):
    torch, x, matrix = pytorch.torch, ramp(pytorch, 100), ramp(pytorch, 6, 32)
    for op, arguments in [
        (operator(kernels.add), (x, x + 1)),
        (operator(kernels.scale), (x, 0.5)),
        (operator(kernels.sums), (x,)),
        (operator(kernels.extremes), (matrix,)),
        (operator(kernels.extremes, mutates=["low"]), (x[:6].clone(), matrix)),
        (operator(kernels.fill, mutates="y"), (x, 3)),
        (operator(kernels.unpack), (matrix.to(torch.uint8),)),
    ]:
        torch.library.opcheck(op, arguments)


def test_operators_that_cannot_be(kernels):
    backends.TorchCpu()
    with pytest.raises(ValueError, match="no `out` tensor 'x'"):
        operator(kernels.add, mutates=["x"])
    with pytest.raises(ValueError, match="must take a tensor"):
        operator(kernels.fill)


def test_sizes_stay_dynamic(kernels, pytorch):
    torch, graphs = pytorch.torch, []
    add, sums = operator(kernels.add), operator(kernels.sums)

    def count(graph, inputs):
        graphs.append(graph)
        return graph

    @torch.compile(backend=count, fullgraph=True, dynamic=True)
    def function(x):
        y = sums(add(x, x))
        return y + torch.arange(y.shape[0], device=y.device)

    for length in 40, 48, 1000:
        x = ramp(pytorch, length)
        expected = torch.stack([2 * part.sum() + i for i, part in enumerate(x.split(16))])
        assert torch.equal(function(x), expected)
    assert len(graphs) == 1


def test_an_extent_from_a_requirement_follows_the_sizes(pytorch):
    source = "kernel longer(out f32 y[P], f32 x[N]) requires(P == N + 1) {}"
    torch, longer = pytorch.torch, operator(cutile.compile(source).longer)

    @torch.compile(backend="aot_eager", fullgraph=True, dynamic=True)
    def function(x):
        y = longer(x)
        return y + torch.arange(y.shape[0], device=y.device)

    for length in 40, 48:
        assert function(ramp(pytorch, length)).tolist() == list(range(length + 1))


def test_autograd(kernels, pytorch):
    add = operator(kernels.add)
    add.register_autograd(lambda context, gradient: (gradient, gradient))
    x = ramp(pytorch, 100).requires_grad_()
    add(x, x * x).sum().backward()
    assert pytorch.torch.equal(x.grad, 1 + 2 * x)


def test_a_plain_call_breaks_the_graph_and_still_runs(source, pytorch):
    add, x = cutile.compile(source).add, ramp(pytorch, 100)
    function = pytorch.torch.compile(lambda x: add(x + 1, x) * 2, backend="eager")
    for _ in range(2):
        assert pytorch.torch.equal(function(x), 4 * x + 2)


@pytest.mark.parametrize("mode", ["default", "reduce-overhead"])
def test_torch_compile(kernels, pytorch, mode):
    torch = pytorch.torch
    if pytorch.device == "cpu" and mode != "default":
        pytest.skip("CUDA graphs need a GPU")
    add, scale = operator(kernels.add), operator(kernels.scale)

    def function(x):
        z = add(x + 1, x)
        scale(z, 0.5)
        return z - 3

    torch._dynamo.reset()
    torch._dynamo.utils.counters.clear()
    # On the CPU, Inductor would spend a minute in the C++ compiler.
    options = {"backend": "aot_eager"} if pytorch.device == "cpu" else {"mode": mode}
    compiled = torch.compile(function, fullgraph=True, **options)
    for step in range(4):
        x = ramp(pytorch, 1000) + step
        assert torch.equal(compiled(x), x - 2.5)
    assert not torch._dynamo.utils.counters["inductor"]["cudagraph_skips"]


@pytest.mark.gpu
def test_cuda_graphs_capture_calls_beside_cublas(source):
    pytorch = backends.TorchCuda()
    torch, module = pytorch.torch, cutile.compile(source)
    matmul, a = operator(module.matmul), (ramp(pytorch, 128, 128) % 2).half()

    def function():
        return module.copy((matmul(a, a) % 3) @ a)

    function()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = function()
    for _ in range(2):
        a.copy_(1 - a.roll(1, 0))
        graph.replay()
        assert torch.equal(result, (a @ a % 3) @ a)


@pytest.mark.parametrize("first", ["cutile", "triton"])
def test_one_process_with_tritons_llvm(pytorch, first):
    pytest.importorskip("triton")
    script = Path(__file__).with_name("beside_triton.py")
    subprocess.run([sys.executable, script, first, pytorch.device], check=True)
