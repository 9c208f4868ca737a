"""The command that the package holds."""

import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest


def cutile(*words):
    command = [sys.executable, "-m", "cutile", *words]
    return subprocess.run(command, capture_output=True, text=True)


def test_output_and_status_are_the_commands():
    assert ".target sm_90" in cutile("emit", "library:norm", "softmax", "-DN=64").stdout
    done = cutile("check", "absent.tile")
    assert (done.returncode, done.stdout) == (2, "")
    assert "cannot read absent.tile" in done.stderr


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("bf16", "bfloat16"), ("f8e4m3", "float8_e4m3fn"), ("f8e5m2", "float8_e5m2")],
)
def test_files_of_ml_dtypes_are_updated(tmp_path, name, dtype):
    (tmp_path / "k.tile").write_text(f"kernel k(inout {name} x[N]) {{ x[1] = x[0] * 2; }}")
    np.save(tmp_path / "x.npy", np.array([1.5, 0, -7], getattr(ml_dtypes, dtype)))
    np.save(tmp_path / "wanted.npy", np.array([1.5, 3, -7], getattr(ml_dtypes, dtype)))
    done = cutile("run", tmp_path / "k.tile", "k", f"x={tmp_path}/x.npy", "--device=cpu")
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "x.npy").read_bytes() == (tmp_path / "wanted.npy").read_bytes()


def test_files_of_block_scaled_types(tmp_path):
    source = "kernel k(out f32 y[2, 3], f4e2m1 x[2, K], inout f8e8m0 s[2]) partition(m: 2)"
    (tmp_path / "k.tile").write_text(source + "{ axis n: 3; y[m, n] = x[m, n] * s[m]; s[m] *= 2; }")

    def run(x, s):
        np.save(tmp_path / "x.npy", x)
        np.save(tmp_path / "s.npy", s)
        files = (f"{name}={tmp_path}/{name}.npy" for name in "xys")
        return cutile("run", tmp_path / "k.tile", "k", *files, "--device=cpu")

    values = np.array([[0.5, -6, 3], [1.5, 0, -1]], np.float32)
    scales = np.array([4, 0.125], np.float32)
    for x, s in [
        (np.array([[0xF1, 0x05], [0x03, 0x0A]], np.uint8), scales),
        (values * 1.1, scales),
        (values.astype(ml_dtypes.float4_e2m1fn), scales.astype(ml_dtypes.float8_e8m0fnu)),
    ]:
        done = run(x, s)
        assert done.returncode == 0, done.stderr
        assert (np.load(tmp_path / "y.npy") == values * scales[:, None]).all()
        assert (np.load(tmp_path / "s.npy").view(s.dtype) == 2 * scales).all()
    assert "its bits or its values" in run(values, np.array([127, 128], np.uint8)).stderr
    assert "over 4 bits" in run(values.astype(ml_dtypes.float8_e4m3fn), scales).stderr
