"""Per-thread kernels, CUDA C++, and the options for debugging."""

import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from backends import BACKENDS
from numpy.testing import assert_allclose, assert_array_equal

import cutile

X = np.arange(70, dtype=np.float32)
SOURCE = """
extern f32 triple(f32 x);
kernel apply(out f32 y[N], f32 x[N]) partition(i: N by 64) { y[i] = triple(x[i]); }
extern kernel shift(out f32 y[N], f32 x[N], f32 amount) partition(i: N by 32);
"""
TRIPLE = "__device__ float triple(float x) { return FACTOR * x; }"
SHIFT = """__global__ void shift(float *y, const float *x, float amount, int N) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < N) y[i] = x[i] + amount;
}"""
NEIGHBOUR = """simt kernel k(out f32 y[N], f32 x[N]) partition(i: N by 2) {
    y[i] = shuffle_xor(x[i], 1);
}"""
GPUS = [
    pytest.param(name, marks=kind.marks)
    for name, kind in BACKENDS.items()
    if kind.marks and "jax" not in name
]


def test_a_per_thread_kernel_runs(backend):
    kernel = cutile.compile(NEIGHBOUR).k
    assert kernel.kind == "simt"
    assert_array_equal(backend.get(kernel(backend.put(X))), X.reshape(-1, 2)[:, ::-1].ravel())


@pytest.mark.parametrize("name", GPUS)
def test_cuda_runs(name):
    backend = BACKENDS[name]()
    module = cutile.compile(SOURCE, cuda=[TRIPLE, SHIFT], cuda_options=["-DFACTOR=3"])
    assert (module.apply.kind, module.shift.kind) == ("tile", "extern")
    assert_array_equal(backend.get(module.shift(module.apply(backend.put(X)), 0.5)), 3 * X + 0.5)


@pytest.mark.parametrize("name", GPUS)
def test_the_manuals_example_runs(name, tmp_path):
    manual = (Path(__file__).resolve().parents[2] / "docs/cuda.md").read_text()
    for file, text in re.findall(r"^// (ops\.\w+)\n(.*?)^```", manual, re.DOTALL | re.MULTILINE):
        (tmp_path / file).write_text(text)
    module = cutile.load(tmp_path / "ops.tile", cuda=tmp_path / "ops.cu")
    backend = BACKENDS[name]()
    y = module.activate(backend.put(X))
    module.saxpy(y, backend.put(X), 2)
    assert_allclose(backend.get(y), X / (1 + X) + 2 * X, rtol=1e-6)


def test_cuda_comes_as_text_or_paths(tmp_path):
    tile, cuda = tmp_path / "k.tile", tmp_path / "k.cu"
    tile.write_text(SOURCE)
    cuda.write_text(f"{SHIFT}\n{TRIPLE}")
    for attempt, file in [
        (lambda: cutile.load(tile, cuda=str(cuda)), str(cuda)),
        (lambda: cutile.compile(SOURCE, cuda=cuda), str(cuda)),
        (lambda: cutile.compile(SOURCE, cuda=["", cuda.read_text()]), "<cuda 2>"),
    ]:
        with pytest.raises(cutile.CompileError, match='"FACTOR" is undefined') as raised:
            attempt()
        assert (raised.value.file, raised.value.line) == (file, 5)
    with pytest.raises(TypeError, match="not bytes"):
        cutile.compile(SOURCE, cuda=b"")  # type: ignore[arg-type]
    with pytest.raises(cutile.CompileError, match="needs a GPU"):
        cutile.load(tile, cuda=[cuda], cuda_options="-DFACTOR=1").apply(X)


def test_nvrtc_is_found_among_pips_packages_and_starts_no_driver(tmp_path):
    cutile.compile(SOURCE, cuda=[TRIPLE, SHIFT], cuda_options="-DFACTOR=3")
    mapped = [line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()]
    library = next(Path(name) for name in mapped if "libnvrtc.so" in name)
    major = library.name.split(".")[2]
    folder = tmp_path / "nvidia" / ("cu13" if major == "13" else "cuda_nvrtc") / "lib"
    folder.mkdir(parents=True)
    (folder / f"libnvrtc.so.{major}").write_bytes(library.read_bytes())
    for builtins in library.parent.glob("libnvrtc-builtins.so.*"):
        (folder / builtins.name).symlink_to(builtins)
    script = (
        "import cutile, sys; sys.path.insert(0, sys.argv[1]); cutile.compile(sys.argv[2]);"
        "assert 'nvrtc' not in open('/proc/self/maps').read().replace(sys.argv[1], '');"
        "cutile.compile('extern kernel k();', cuda='__global__ void k() {}').k.emit();"
        "maps = open('/proc/self/maps').read();"
        "assert sys.argv[1] in maps and 'libcuda.so' not in maps"
    )
    environment = {k: v for k, v in os.environ.items() if k != "CUTILE_NVRTC"}
    subprocess.run([sys.executable, "-c", script, tmp_path, NEIGHBOUR], check=True, env=environment)
    (folder / f"libnvrtc.so.{major}").unlink()


def test_without_nvrtc_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setenv("CUTILE_NVRTC", "/nonexistent")
    with pytest.raises(cutile.CompileError, match="pip install"):
        cutile.compile(SOURCE, cuda=TRIPLE)


def test_checks_raise_after_the_kernel_has_run():
    source = "kernel k(out f32 y[N], f32 x[N]) partition(i: N by 8) {\n y[i] = x[i + 1];\n}"
    y = np.zeros_like(X)
    choices: list[Any] = [True, "loads", ["nan", "loads"]]
    for checks in choices:
        with pytest.raises(cutile.CheckError, match="outside") as raised:
            cutile.compile(source, checks=checks).k(y, X)
        assert raised.value.line == 2
    assert_array_equal(y[:-1], X[1:])
    assert_array_equal(cutile.compile(source, checks=["stores", "nan"]).k(X), y)
    with pytest.raises(ValueError, match="loads, stores"):
        cutile.compile(source, checks=["all"])  # type: ignore[list-item]


def test_explain_follows_the_arguments(kernels):
    x = np.zeros(512, np.float32)
    assert kernels.add.explain(x[:256], x[:256]) != kernels.add.explain(x[::2], x[::2])
    assert "x[i]" in kernels.add.explain()
    assert "</svg>" in kernels.add.explain(svg=True)


def test_code_has_lines_unless_told_otherwise(source):
    assert ".loc" not in cutile.compile(source, debug="none").add.emit().replace(".local", "")
    assert '"mine.tile"' in cutile.compile(source, name="mine.tile").add.emit()
    with pytest.raises(ValueError, match="lines, full, none"):
        cutile.compile(source, debug=True)  # type: ignore[arg-type]
