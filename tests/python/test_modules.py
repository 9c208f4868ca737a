"""Compiling, and what needs no array library but NumPy."""

import copy
import gc
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import cutile

ROOT = Path(__file__).resolve().parents[2]
X = np.arange(10, dtype=np.float32)
RACE = "kernel race(out f32 y[M], f32 x[M, N]) partition(m: M, n: N) {\n    y[m] = x[m, n];\n}"


def test_the_public_names_are_kept():
    def public(holder):
        return {name for name in dir(holder) if not name.startswith("_")}

    assert public(cutile) - {"torch"} == set(cutile.__all__)
    assert set(cutile.__all__) >= {
        *("compile", "load", "library", "synchronize", "Module", "Kernel", "Parameter"),
        *("Measurement", "Error", "CompileError", "LaunchError", "KernelAssertionError"),
        *("DeviceError", "CompileWarning", "CheckError"),
    }
    assert public(cutile.Kernel) >= {
        *("name", "parameters", "defines", "specialize", "overlapping", "prepare", "measure"),
        *("tune", "emit", "explain", "kind"),
    }
    manual = (ROOT / "docs/python.md").read_text()
    for name in {*cutile.__all__, *public(cutile.Kernel), *public(cutile.Module)}:
        assert re.search(rf"`[\w.]*\b{name}\b", manual), name


def test_an_auto_width_can_be_set():
    source = "kernel k(out i32 y[N], f32 x[N]) partition(i: N by auto) { y[i] = i.start; }"
    kernel = cutile.compile(source).k.specialize(**{"width.i": 4})
    assert_array_equal(pickle.loads(pickle.dumps(kernel))(X), np.arange(10) // 4 * 4)


def test_the_version_is_the_headers():
    header = (ROOT / "include/cutile/cutile.h").read_text()
    assert cutile.__version__ == ".".join(re.findall(r"#define CUTILE_VERSION_\w+ (\d+)", header))


def test_importing_and_compiling_load_no_array_library_or_driver(source):
    script = (
        "import cutile, sys; cutile.compile(sys.argv[1]).add.emit();"
        "assert not {'numpy', 'torch', 'jax', 'cupy'} & set(sys.modules);"
        "assert 'libcuda.so' not in open('/proc/self/maps').read()"
    )
    subprocess.run([sys.executable, "-c", script, source], check=True)


def test_a_compile_error_has_its_place():
    with pytest.raises(cutile.CompileError, match=r"^race\.tile:2:5: error: ") as caught:
        cutile.compile(RACE, name="race.tile")
    error = pickle.loads(pickle.dumps(caught.value))
    assert (error.file, error.line, error.column) == ("race.tile", 2, 5)
    assert str(error) == str(caught.value)


def test_a_deferred_kernel_is_checked_by_its_call():
    module = cutile.compile(RACE, deferred=True)
    with pytest.raises(cutile.CompileError):
        module.race(np.ones((2, 2), np.float32))


def test_a_warning_points_at_the_caller():
    with pytest.warns(cutile.CompileWarning, match="haste") as caught:
        cutile.compile("[[haste(1)]] kernel nothing() {}").nothing()
    assert [warning.filename for warning in caught] == [__file__]


def test_bad_sources_and_options():
    with pytest.raises(cutile.CompileError):
        cutile.compile("kernel a() {}\0kernel b() {}")
    with pytest.raises(TypeError, match=r"load\(\) takes a path"):
        cutile.compile(Path("add.tile"))  # type: ignore[arg-type]
    with pytest.raises(cutile.Error, match="'Q'"):
        cutile.compile("kernel a() {}", defines={"Q": 1})
    with pytest.raises(cutile.Error, match="75"):
        cutile.compile("kernel a() {}", arch=75)


def test_load(source, tmp_path):
    path = tmp_path / "añadir.tile"
    with pytest.raises(FileNotFoundError):
        cutile.load(path)
    path.write_bytes(b"\xef\xbb\xbf" + source.encode())
    assert cutile.load(path, defines={"W": 5}).sums(X).tolist() == [10, 35]
    path.write_bytes(b"kernel \xff() {}")
    with pytest.raises(cutile.CompileError) as caught:
        cutile.load(str(path))
    assert caught.value.file == str(path)


def test_the_kernel_library():
    x = np.random.default_rng(2).normal(size=(3, 40)).astype(np.float32)
    expected = 2 * x / np.sqrt((x * x).mean(1, keepdims=True) + 1e-5)
    normed = cutile.library("norm").rmsnorm(x, np.full(40, 2, np.float32), 1e-5)
    assert_allclose(normed, expected, rtol=1e-5)
    for path in (ROOT / "kernels").glob("*.tile"):
        assert list(cutile.library(path.stem)) == list(cutile.load(path, deferred=True))
    with pytest.raises(ValueError, match=r"no '\.\./norm'; it has .*norm"):
        cutile.library("../norm")


def test_kernels_are_attributes_and_items():
    module = cutile.compile("kernel one() {} kernel freeze() {}")
    assert list(module) == ["one", "freeze"]
    assert "one" in module
    assert module.one is module["one"]
    assert module["freeze"].name == "freeze"
    assert not isinstance(module.freeze, cutile.Kernel)
    with pytest.raises(AttributeError, match="no kernel 'two'; this module has one, freeze"):
        module.two()
    with pytest.raises(KeyError):
        module["two"]


def test_a_kernel_describes_itself(kernels):
    fill = kernels.fill.specialize(T=np.int16)
    assert [(x.name, x.mode, x.type, x.rank) for x in fill.parameters] == [
        ("y", "out", "i16", 1),
        ("value", "scalar", "i16", 0),
    ]
    assert kernels.fill.parameters[0].type is None
    assert repr(fill) == "<cutile.Kernel fill<T=i16>(out y, value)>"
    assert copy.deepcopy([fill, kernels]) == [fill, kernels]


def test_specialize(kernels):
    pairs = kernels.sums.specialize(W=5).specialize(W=np.int64(2), **{"hint.warps": 1})
    assert pairs.defines == {"W": "2", "hint.warps": "1"}
    assert pairs(X).tolist() == [1, 5, 9, 13, 17]
    assert kernels.sums(X).tolist() == [45]
    assert kernels.add.specialize(T=X.dtype).defines == {"T": "f32"}
    with pytest.raises(cutile.Error, match="no generic or extent called 'Q'"):
        kernels.sums.specialize(Q=1)
    with pytest.raises(TypeError, match=r"not 2\.5"):
        kernels.sums.specialize(W=2.5)
    with pytest.raises(ValueError, match="null"):
        kernels.sums.specialize(W="2\0")


def test_a_kernel_outlives_its_module(source):
    add = cutile.compile(source).add.specialize(B=32)
    gc.collect()
    assert_array_equal(add(X, X), 2 * X)


def test_freezing_covers_devices_not_yet_used(source):
    module = cutile.compile(source)
    module.freeze()
    with pytest.raises(cutile.LaunchError, match="frozen"):
        module.add(X, X)


ROW_SUMS = "kernel sums(out f32 y[M], f32 x[M, W]) partition(m: M by auto) {"
ROW_SUMS += " axis w: W; y[m] = sum<w>(x[m, w]); }"


@pytest.mark.parametrize("batch_invariant", [False, True])
def test_preparing_ranges(batch_invariant):
    module = cutile.compile(ROW_SUMS, batch_invariant=batch_invariant)
    rows = X.reshape(-1, 1)
    module.sums.prepare(rows, ranges={"M": (1, 64)})
    with pytest.raises(cutile.Error, match="no extent of that name"):
        module.sums.prepare(rows, ranges={"Q": (1, 64)})
    with pytest.raises(TypeError, match=r"must be \(least, most\)"):
        module.sums.prepare(rows, ranges={"M": range(1, 64)})  # type: ignore[dict-item]
    module.freeze()
    assert_array_equal(module.sums(rows[:3]), X[:3])


def test_emit(source):
    assert ".target sm_80" in cutile.compile(source, arch=80).add.emit()
    assert "llvm.func" in cutile.compile(source).add.emit("mlir")
    with pytest.raises(ValueError, match="'sass' is not one of ptx"):
        cutile.compile(source).add.emit("sass")  # type: ignore[arg-type]


def test_malformed_calls(kernels):
    with pytest.raises(TypeError, match="takes 3 positional arguments, or 2 without its outputs"):
        kernels.add(X)
    with pytest.raises(TypeError, match="takes 1 positional argument, but got 2"):
        kernels.scale(X, 1, factor=2)
    with pytest.raises(TypeError, match="no parameter 'out'"):
        kernels.add(X, X, out=X)
    with pytest.raises(TypeError, match="no array to allocate its outputs like"):
        kernels.fill.specialize(N=3)(1)
    with pytest.raises(ValueError, match="no read-only tensor 'z'"):
        kernels.add.overlapping(settled="z")
    with pytest.raises(TypeError, match="kernels come from a module"):
        cutile.Kernel.__new__(cutile.Kernel)()


def test_read_only_arrays_are_only_read(kernels):
    ones = np.broadcast_to(np.float32(1), 10)
    assert_array_equal(kernels.add(X, ones), X + 1)
    with pytest.raises(cutile.LaunchError, match=r"'x' of scale\(\) is written, but .* read-only"):
        kernels.scale(np.frombuffer(bytes(8), np.float32), 2)


@pytest.mark.parametrize(
    "array",
    [
        X.astype(np.complex64),
        X.astype(">f4"),
        X.astype(object),
        np.zeros(10, [("a", "u1"), ("b", "f4")])["b"],
        np.zeros((1,) * 9, np.float32),
    ],
)
def test_arrays_that_cutile_cannot_describe(kernels, array):
    with pytest.raises(cutile.LaunchError, match=r"cannot use the array for 'x' of add\(\): "):
        kernels.add(array, X)


def test_the_manuals_examples(tmp_path, monkeypatch):
    """They build on each other. Those that import a library which is missing here are left out."""
    monkeypatch.chdir(tmp_path)
    manual = (ROOT / "docs/python.md").read_text()
    examples = re.findall(r"^```python\n(.*?)^```", manual, re.DOTALL | re.MULTILINE)
    names: dict[str, object] = {}
    runnable = [text for text in examples if "torch" not in text]
    assert len(runnable) >= 3
    for text in runnable:
        exec(text, names)
