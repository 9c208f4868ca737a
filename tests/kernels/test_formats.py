"""f4e2m1 and f8e8m0 against ml_dtypes, fmod against C's, and the bitwise atomics."""

import numpy as np
import pytest
from harness import ARCH, blank, launch, normal, wide
from ml_dtypes import bfloat16, float4_e2m1fn, float8_e4m3fn, float8_e8m0fnu

import cutile

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
KERNELS = cutile.compile(
    """
kernel convert<type Y, type X>(out Y y[N], X x[N]) partition(i: N by 256) { y[i] = x[i]; }
kernel unpack<type Y, int S>(out Y y[M, N], f4e2m1 x[M, K]) partition(m: M by 2, n: N by 64) {
    y[m, n] = x[m, S * n];
}
simt kernel unpack_each(out f32 y[N], f4e2m1 x[K]) partition(i: N by 32) { y[i] = x[i]; }
kernel product<type T, int SCALED, int BM>(out f32 y[M, N], T x[M, K], f4e2m1 w[N, K],
                                           f8e8m0 scale[N, cdiv(K, 32)])
    partition(m: M by BM, n: N by 64)
{
    f32 total[m, n] = 0;
    for (k: K by 128)
        total += dot<k>(x[m, k], (T)(SCALED ? w[n, k] * scale[n, k / 32] : w[n, k]));
    y[m, n] = total;
}
kernel mix(out f32 y[6], f8e8m0 s[N], f16 h[1], f8e8m0 given) {
    axis i: N;
    y[0] = dot<i>(s[i], s[i]);
    y[1] = N > 0 ? s[2] : h[0];
    y[2] = N < 0 ? s[2] : 0;
    y[3] = (f8e8m0)(3 * s[0]) + given + (f8e8m0)0.7;
    y[4] = s[N];
    y[5] = bitcast<f8e8m0>((u8)(N + 127));
}
kernel remainder<type T>(out T z[N], T x[N], T y[N]) partition(i: N by 128) {
    z[i] = fmod(x[i], y[i]);
}
kernel bits<type T>(atomic T y[3, N], out T old[3, N], atomic T all[3], T x[N])
    partition(i: N by 32)
{
    old[0, i] = atomic_and(y[0, i], x[i]);
    old[1, i] = atomic_or(y[1, i], x[i]);
    old[2, i] = atomic_xor(y[2, i], x[i]);
    atomic_and(all[0 * i], x[i] | 5);
    atomic_or(all[0 * i + 1], x[i] & 85);
    atomic_xor(all[0 * i + 2], x[i]);
}
""",
    arch=ARCH,
    deferred=True,
)


def assert_same_bits(got, wanted):
    is_nan = np.isnan(wide(wanted))
    np.testing.assert_array_equal(np.isnan(wide(got)), is_nan)
    assert got[~is_nan].tobytes() == wanted[~is_nan].tobytes()


def values_of(packed):
    codes = np.stack([packed & 15, packed >> 4], -1).reshape(*packed.shape[:-1], -1)
    return codes.view(float4_e2m1fn)


@pytest.mark.parametrize("step", [1, 3])
@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32, float8_e4m3fn, np.int32])
def test_every_pair_of_f4e2m1(dtype, step):
    packed = np.arange(256, dtype=np.uint8).reshape(4, 64)
    values = values_of(packed)[:, ::step].astype(np.float32)
    wanted = np.pad(values, [(0, 0), (0, 3)]).astype(dtype)
    y = blank(dtype, *wanted.shape)
    launch(KERNELS.unpack.specialize(S=step), y, packed)
    assert_same_bits(y, wanted)


def test_f4e2m1_in_a_per_thread_kernel():
    packed, y = np.arange(256, dtype=np.uint8), blank(np.float32, 512)
    launch(KERNELS.unpack_each, y, packed)
    assert_same_bits(y, values_of(packed).astype(np.float32))


@pytest.mark.parametrize(
    ("dtype", "scaled", "rows"),
    [(np.float16, 0, 64), (np.float16, 0, 8), (bfloat16, 0, 16), (bfloat16, 1, 64)],
)
@pytest.mark.parametrize("depth", [288, 70])
def test_products(dtype, scaled, rows, depth):
    x = np.random.randint(-3, 4, (rows - 1, depth)).astype(dtype)
    packed = np.random.randint(0, 256, (70, depth // 2), np.uint8)
    scale = np.random.randint(125, 130, (70, -(-depth // 32)), np.uint8).view(float8_e8m0fnu)
    w = wide(values_of(packed)) * (np.repeat(wide(scale), 32, 1)[:, :depth] if scaled else 1)
    y = blank(np.float32, len(x), 70)
    launch(KERNELS.product.specialize(SCALED=scaled, BM=rows), y, x, packed, scale)
    np.testing.assert_array_equal(y, wide(x) @ w.T)


@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32, np.float64])
def test_every_f8e8m0(dtype):
    x, y = np.arange(256, dtype=np.uint8).view(float8_e8m0fnu), blank(dtype, 256)
    launch(KERNELS.convert, y, x)
    assert_same_bits(y, wide(x).astype(dtype))


def edges_of(dtype):
    """Each power of two and each tie between two, with their neighbours, and the special values."""
    is_float = np.dtype(dtype).kind != "i"
    powers = 2.0 ** (np.arange(-152, 131) if is_float else np.arange(62))
    middle = np.concatenate([powers, 1.5 * powers, [0, -1, -5]]).astype(dtype)
    if not is_float:
        return np.concatenate([middle - 1, middle, middle + 1])
    special = np.array([-0.0, np.inf, -np.inf, np.nan, 1e-300, -1e-300, 1e300]).astype(dtype)
    bits = middle.view(f"u{middle.itemsize}")
    return np.concatenate([(bits - 1).view(dtype), middle, (bits + 1).view(dtype), special])


@pytest.mark.parametrize("dtype", [np.float16, bfloat16, np.float32, np.float64, np.int64])
def test_rounding_to_f8e8m0(dtype):
    pytest.importorskip("ml_dtypes", "0.7", "earlier ones round twice, and round subnormals up")
    x = edges_of(dtype)
    y = blank(float8_e8m0fnu, len(x))
    launch(KERNELS.convert, y, x)
    np.testing.assert_array_equal(y.view(np.uint8), x.astype(float8_e8m0fnu).view(np.uint8))


def test_f8e8m0_beside_other_types():
    y = blank(np.float32, 6)
    s = np.array([2, 0.25, 2.0**40], np.float32).astype(float8_e8m0fnu)
    launch(KERNELS.mix, y, s, np.array([1], np.float16), 17)
    np.testing.assert_array_equal(y, [2.0**80, 2.0**40, 0, 8 + 16 + 0.5, 2.0**-127, 8])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_fmod_is_exact(dtype):
    info = np.finfo(dtype)
    finite = [0.0, -0.0, 1, -3, 0.1, info.max, info.tiny, 3 * info.smallest_subnormal]
    special = np.array([*finite, np.inf, np.nan], dtype)
    noise = np.frombuffer(np.random.bytes(2 * 156 * special.itemsize), dtype).reshape(2, -1)
    grid = np.stack(np.meshgrid(special, special)).reshape(2, -1)
    x, y = np.concatenate([grid, noise, normal(dtype, 2, 128)], 1)
    z = blank(dtype, len(x))
    launch(KERNELS.remainder, z, x, y)
    assert_same_bits(z, np.fmod(x, y))


@pytest.mark.parametrize("dtype", [np.int16, np.uint32, np.int64])
def test_bitwise_atomics(dtype):
    noise = np.frombuffer(np.random.bytes(4 * 70 * np.dtype(dtype).itemsize), dtype).reshape(4, 70)
    y, x, old = noise[:3].copy(), noise[3].copy(), blank(dtype, 3, 70)
    total = np.array([127, 0, 0], dtype)
    launch(KERNELS.bits, y, old, total, x)
    np.testing.assert_array_equal(old, noise[:3])
    np.testing.assert_array_equal(y, [old[0] & x, old[1] | x, old[2] ^ x])
    np.testing.assert_array_equal(total, [5, 85, np.bitwise_xor.reduce(x)])
