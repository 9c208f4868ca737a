"""Calls, on every array library and device that is present."""

import sys
import threading

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import cutile

X = np.arange(1000, dtype=np.float32)
MATRIX = np.random.default_rng(1).integers(-8, 8, (20, 48)).astype(np.float32)
DTYPES = [
    *map(np.dtype, ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]),
    *map(np.dtype, [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2]),
]


def test_outputs_are_allocated(kernels, backend):
    x, y = backend.put(X), backend.put(2 * X)
    for z in kernels.add(x, y), kernels.add(None, x, y), kernels.add(y=y, x=x):
        assert type(z) is type(x)
        assert_array_equal(backend.get(z), 3 * X, strict=True)


def test_several_outputs_are_a_tuple(kernels, backend):
    low, where = kernels.extremes(backend.put(MATRIX))
    assert_array_equal(backend.get(low), MATRIX.min(1), strict=True)
    assert_array_equal(backend.get(where), MATRIX.argmin(1), strict=True)


def test_given_outputs_are_written_and_returned(kernels, mutable):
    x, z = mutable.put(X), mutable.put(0 * X)
    assert kernels.add(z, x, x) is z
    assert kernels.add(z, x, z=z) is z
    assert_array_equal(mutable.get(z), 3 * X)

    low = mutable.put(np.zeros(20, np.float32))
    returned, where = kernels.extremes(mutable.put(MATRIX), low=low)
    assert returned is low
    assert_array_equal(mutable.get(low), MATRIX.min(1))
    assert_array_equal(mutable.get(where), MATRIX.argmin(1))


def test_inout_and_atomic_tensors_change_in_place(kernels, mutable):
    x, counts = mutable.put(X), mutable.put(np.ones(7, np.int32))
    assert kernels.scale(x, 0.5) is None
    kernels.histogram(counts, mutable.put(np.arange(100, dtype=np.int32) % 7))
    assert_array_equal(mutable.get(x), X / 2)
    assert_array_equal(mutable.get(counts), 1 + np.bincount(np.arange(100) % 7))


def test_every_element_type(kernels, backend):
    for dtype in DTYPES:
        if "CuPy" in type(backend).__name__ and dtype.name.startswith("float8"):
            continue
        x = (MATRIX if dtype.kind != "u" else MATRIX + 8).astype(dtype)
        y = backend.get(kernels.copy(backend.put(x)))
        assert (y.dtype, y.tobytes()) == (dtype, x.tobytes())


def test_views_are_not_copied(kernels, mutable):
    x, whole = mutable.put(MATRIX), mutable.put(np.zeros((48, 50), np.float32))
    kernels.copy(whole[1::2, 3:43:2], x.T[:24])
    expected = np.zeros((48, 50), np.float32)
    expected[1::2, 3:43:2] = MATRIX.T[:24]
    assert_array_equal(mutable.get(whole), expected)


def test_negative_strides(kernels, mutable):
    if hasattr(mutable, "torch"):
        pytest.skip("PyTorch has none")
    assert_array_equal(
        mutable.get(kernels.copy(mutable.put(MATRIX)[::-1, ::-2])), MATRIX[::-1, ::-2]
    )


def test_empty_tensors(kernels, backend):
    x = backend.put(np.zeros(0, np.float32))
    assert tuple(kernels.add(x, x).shape) == (0,)


def test_an_extent_may_be_an_expression(kernels, backend):
    sums = kernels.sums(backend.put(X))
    assert_array_equal(backend.get(sums), np.add.reduceat(X, range(0, 1000, 16)))


def test_bytes_hold_four_bit_pairs(kernels, backend):
    values = MATRIX.astype(np.int32)
    packed = (values[:, ::2] & 15 | (values[:, 1::2] & 15) << 4).astype(np.uint8)
    assert_array_equal(backend.get(kernels.unpack(backend.put(packed))), values)


def test_matmul(kernels, backend):
    a, b = MATRIX.astype(np.float16), MATRIX.T.copy().astype(np.float16)
    assert_array_equal(backend.get(kernels.matmul(backend.put(a), backend.put(b))), a @ b)


def test_scalars_keep_their_value(kernels, mutable):
    for dtype, value in [
        ("i8", -(2**63)),
        ("i8", np.int16(-3)),
        ("u8", 2**64 - 1),
        ("f8", 0.1),
        ("f8", 3),
        ("f8", np.float32(0.1)),
        ("?", True),
        ("?", np.True_),
    ]:
        y = kernels.fill(mutable.put(np.zeros(5, dtype)), value)
        assert_array_equal(mutable.get(y), np.full(5, value, dtype), strict=True)


def test_bad_scalars_are_refused(kernels, mutable):
    y = mutable.put(np.zeros(5, np.int8))
    for value, error, message in [
        (128, cutile.LaunchError, "cannot hold 128"),
        (0.5, cutile.LaunchError, "the float 0.5"),
        (2**64, OverflowError, "'value' does not fit"),
        (-(2**63) - 1, OverflowError, "'value' does not fit"),
        ("1", TypeError, r"'value' of fill\(\) takes a number, not str"),
        (None, TypeError, "takes a number, not NoneType"),
        (y, TypeError, "takes a number"),
    ]:
        with pytest.raises(error, match=message):
            kernels.fill(y, value)


def test_a_refused_launch_gives_the_diagnostic(kernels, backend):
    with pytest.raises(cutile.LaunchError, match="extent N is 1000 in 'x', but 5") as caught:
        kernels.add(backend.put(X), backend.put(X[:5]))
    assert (caught.value.file, caught.value.line) == ("tests.tile", 2)
    assert "^" in str(caught.value)
    with pytest.raises(cutile.LaunchError, match="rank"):
        kernels.add(backend.put(MATRIX), backend.put(X))
    with pytest.raises(TypeError, match=r"'y' of add\(\) takes an array, not list"):
        kernels.add(backend.put(X), [1.0])
    with pytest.raises(TypeError, match="takes an array, not NoneType"):
        kernels.add(backend.put(X), None)


def test_overlapping_views_are_refused(kernels, mutable):
    x = mutable.put(X)
    with pytest.raises(cutile.LaunchError, match="may overlap"):
        kernels.add(x[1:], x[:-1], x[:-1])
    assert_array_equal(mutable.get(x), X)


def test_an_extent_that_only_an_output_has(backend):
    iota = cutile.compile(
        "kernel iota(out f32 y[N], f32 start[1]) partition(i: N by 64) { y[i] = start[0] + i; }"
    ).iota
    start = backend.put(X[3:4])
    with pytest.raises(cutile.LaunchError, match=r"cannot allocate 'y'.* extent N"):
        iota(start)
    assert_array_equal(backend.get(iota.specialize(N=70)(start)), X[3:73])


def test_a_requirement_gives_an_extent(backend):
    def zeros(condition):
        return cutile.compile(f"kernel k(out f32 y[P, Q], f32 x[N]) requires({condition}) {{}}").k

    x = backend.put(X[:5])
    assert backend.get(zeros("2 * P == Q && N > 0 && P == N - 2")(x)).shape == (3, 6)
    with pytest.raises(cutile.LaunchError, match=r"cannot allocate 'y'.* extent P"):
        zeros("Q == 1 && (P == N || P == 1)")(x)
    with pytest.raises(cutile.LaunchError, match="P is -1"):
        zeros("Q == 1 && P == N - 6")(x)
    with pytest.raises(cutile.LaunchError, match=r"requires .*which is false"):
        zeros("Q == 1 && P == N").specialize(P=4)(x)


def test_a_failed_assert_is_raised_once(kernels, backend):
    x = backend.put(X)
    with pytest.raises(cutile.KernelAssertionError, match=r"assert\(x\[i\] > 0\)"):
        kernels.positive(x)
        backend.get(x)
        cutile.synchronize(x)
    cutile.synchronize(x)
    assert_array_equal(backend.get(kernels.add(x, x)), 2 * X)


def test_a_type_that_defaults_to_another_is_allocated_when_frozen(mutable):
    module = cutile.compile(
        "kernel copy<type T, type Y = T>(out Y y[N], T x[N]) partition(i: N by auto) {"
        "y[i] = x[i]; }"
    )
    x = mutable.put(X.astype(np.float16))
    module.copy.prepare(mutable.put(X.astype(np.float16)), x)
    module.freeze()
    assert_array_equal(mutable.get(module.copy(x)), X.astype(np.float16), strict=True)


def test_a_frozen_module_runs_only_what_was_prepared(source, backend):
    module, x = cutile.compile(source), backend.put(X)
    module.add.prepare(x, x)
    module.freeze()
    assert_array_equal(backend.get(module.add(x, x)), 2 * X)
    with pytest.raises(cutile.LaunchError, match="frozen"):
        module.sums(x)


def test_overlapping_launches_give_the_same_results(kernels, backend):
    add, x = kernels.add.overlapping(settled=["y"]), backend.put(X)
    sums = [x]
    for _ in range(4):
        sums.append(add(sums[-1], x))
    assert_array_equal(backend.get(sums[-1]), 5 * X)


def test_tuning_and_measuring_leave_the_arguments_alone(kernels, backend, tmp_path):
    x = backend.put(X)
    tuned = kernels.add.tune(x, x, folder=tmp_path, warm=True)
    assert tuned.defines["B"] in ("64", "256")
    assert len(list(tmp_path.iterdir())) == 1
    assert kernels.add.tune(x, x, folder=tmp_path, mode="never").defines == tuned.defines
    assert_array_equal(backend.get(tuned(x, x)), 2 * X)

    measured = tuned.measure(x, backend.put(X), warm=True)
    assert (measured.bytes, measured.flops) == (12000, 1000)
    assert measured.seconds > 0


def test_calls_hold_no_references(kernels, backend):
    x, short = backend.put(X), backend.put(X[:5])
    kernels.add(x, x)
    before = sys.getrefcount(x), sys.getrefcount(kernels.add)
    for _ in range(20):
        z = kernels.add(x, x)
        with pytest.raises(cutile.LaunchError):
            kernels.add(x, short)
    cutile.synchronize(x)
    fresh = backend.put(X)
    assert (sys.getrefcount(x), sys.getrefcount(kernels.add)) == before
    assert sys.getrefcount(z) == sys.getrefcount(fresh)


def test_threads_share_a_module(source, backend):
    module, x = cutile.compile(source), backend.put(X)
    outputs = [None if hasattr(backend, "jax") else backend.put(0 * X) for _ in range(8)]

    def work(t):
        for _ in range(5):
            result = module.add.specialize(B=64 << t % 2)(outputs[t], x, x)
        outputs[t] = result

    threads = [threading.Thread(target=work, args=(t,)) for t in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for z in outputs:
        assert_array_equal(backend.get(z), 2 * X)
