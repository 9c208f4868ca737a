"""What a call does on a GPU: its stream and its cache; and calls that mix libraries."""

import backends
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cutile

X = np.arange(1000, dtype=np.float32)
# Long enough that work on the wrong stream runs first.
DELAY_CYCLES = 100_000_000


@pytest.mark.gpu
@pytest.mark.driver
def test_an_unknown_library_is_asked_for_the_default_stream(kernels):
    x = backends.Driver().put(X)
    kernels.add(x, x)
    assert x.requested_stream == 1


@pytest.mark.gpu
@pytest.mark.driver
def test_an_exchange_table_bypasses_dunder_dlpack(kernels):
    x = backends.Exchange().put(X)
    kernels.add(x, x)
    assert x.requested_stream is None


@pytest.mark.gpu
@pytest.mark.driver
def test_gpu_code_is_cached_on_disk(source, tmp_path, monkeypatch):
    monkeypatch.setenv("CUTILE_CACHE_DIR", str(tmp_path))
    x = backends.Driver().put(X)
    cutile.compile(source).add(x, x)
    assert any(path.is_file() for path in (tmp_path / "code").rglob("*"))


def test_arrays_must_share_a_device(kernels, backend):
    if not backend.marks:
        assert_array_equal(backend.get(kernels.add(backend.put(X), X)), 2 * X)
        return
    with pytest.raises(cutile.LaunchError, match=r"'y' of add\(\) is on cpu, but 'x' is on cuda:0"):
        kernels.add(backend.put(X), X)


@pytest.mark.gpu
def test_pytorchs_current_stream(kernels):
    backend = backends.TorchCuda()
    torch, x, z = backend.torch, backend.put(X), backend.put(X)
    kernels.add(z, x.add_(0), x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(DELAY_CYCLES)
        x.add_(1)
        kernels.add(z, x, x)
        assert not torch.cuda.current_stream().query(), "the call waited"
        assert_array_equal(backend.get(z), 2 * X + 2)


@pytest.mark.gpu
def test_cupys_current_stream(kernels):
    backend = backends.CuPy()
    x, z = backend.put(X), backend.put(0 * X)
    kernels.add.prepare(z, x, x)
    stream = backend.cupy.cuda.Stream(non_blocking=True)
    with stream:
        stream.begin_capture()
        kernels.add(z, x, x)
        graph = stream.end_capture()
    assert_array_equal(z.get(), 0 * X)
    graph.launch(stream)
    stream.synchronize()
    assert_array_equal(z.get(), 2 * X)


@pytest.mark.gpu
@pytest.mark.parametrize("other", [backends.CuPy, backends.JaxGpu])
def test_a_call_waits_for_each_librarys_work(kernels, other):
    pytorch, backend = backends.TorchCuda(), other()
    torch, x, y = pytorch.torch, pytorch.put(X), backend.put(X)
    kernels.add.prepare(x, x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(DELAY_CYCLES)
        x.add_(1)
        assert_array_equal(backend.get(kernels.add(y, x)), 2 * X + 1)
        assert_array_equal(pytorch.get(kernels.add(x, y)), 2 * X + 1)


def test_jax_arrays_are_never_written(kernels):
    backend = backends.JaxCpu()
    x = backend.put(X)
    with pytest.raises(cutile.LaunchError, match="immutable"):
        kernels.scale(x, 2)
    first, second = kernels.add(x, x), kernels.add(x, backend.put(-X))
    assert_array_equal(backend.get(first - second), 2 * X)
    with pytest.raises(cutile.LaunchError, match="trace"):
        backend.jax.jit(lambda traced: kernels.add(traced, traced))(x)
