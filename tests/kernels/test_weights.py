"""Products with weights in other projects' formats."""

import functools

import numpy as np
import pytest
from harness import (
    ARCH,
    assert_close,
    blank,
    fails_assert,
    is_refused,
    launch,
    normal,
    run,
    wide,
)
from ml_dtypes import bfloat16, float4_e2m1fn, float8_e4m3fn, float8_e8m0fnu

import cutile

# The weights and bytes in a block, the weights in a group, and the bytes at which f16 scales start.
GGML = {
    "q8_0": (32, 34, 32, [0]),
    "q4_0": (32, 18, 32, [0]),
    "q5_0": (32, 22, 32, [0]),
    "iq4_nl": (32, 18, 32, [0]),
    "ggml_mxfp4": (32, 17, 32, []),
    "iq4_xs": (256, 136, 32, [0]),
    "q2_k": (256, 84, 16, [80, 82]),
    "q3_k": (256, 110, 16, [108]),
    "q4_k": (256, 144, 32, [0, 2]),
    "q5_k": (256, 176, 32, [0, 2]),
    "q6_k": (256, 210, 16, [208]),
}
DECODER = """
import ggml;

kernel decode<fn FORMAT, int GROUP>(out f32 w[N, K], u8 blocks[N, B, BYTES])
    partition(n: N, g: K / GROUP by 8)
{
    axis j: GROUP;
    w[n, GROUP * g + j] = FORMAT(blocks, n, g, j);
}
"""


def random_bytes(*shape):
    return np.random.randint(0, 256, shape, np.uint8)


@functools.cache
def decoder(name):
    module = cutile.compile(DECODER, arch=ARCH, deferred=True)
    return module.decode.specialize(FORMAT=name, GROUP=GGML[name][2])


@pytest.mark.parametrize("name", GGML)
def test_decoding_has_the_bits_of_gguf(name):
    """Random bytes include scales that are subnormal, infinite and NaN."""
    gguf = pytest.importorskip("gguf")
    size, length, *_ = GGML[name]
    blocks, got = random_bytes(37, 9, length), blank(np.float32, 37, 9 * size)
    blocks.reshape(-1, length)[:256, 0] = range(256)
    launch(decoder(name), got, blocks)
    kind = gguf.GGMLQuantizationType[name.removeprefix("ggml_").upper()]
    with np.errstate(invalid="ignore", over="ignore"):
        wanted = gguf.dequantize(blocks.reshape(37, -1), kind)
    got[np.isnan(got)] = wanted[np.isnan(wanted)] = np.nan
    np.testing.assert_array_equal(got.view(np.uint32), wanted.view(np.uint32))


# Each of these gives a kernel's weight arguments, the weights that they mean, and its defines. The
# scales of row `spoilt` are not finite.


def ggml(name, n, k, spoilt):
    """The CPU decodes these, since a GPU's machine may lack gguf."""
    size, length, _, scales = GGML[name]
    blocks = random_bytes(n, -(-k // size), length)
    for at in scales:
        scale = normal(np.float16, *blocks.shape[:2], 1, deviation=0.01)
        scale[spoilt] = np.inf
        blocks[..., at : at + 2] = scale.view(np.uint8)
    if not scales:
        blocks[..., 0] = blocks[..., 0] % 4 + 122
        blocks[spoilt, :, 0] = 255
    w = blank(np.float32, n, blocks.shape[1] * size)
    decoder(name)(w, blocks)
    return [blocks], w, {}


def pack(codes, bits):
    """Words of 32 bits along the last axis, with the first code lowest."""
    each = 32 // bits
    padded = np.pad(codes, [(0, 0), (0, -codes.shape[1] % each)]).astype(np.uint32)
    fields = padded.reshape(len(codes), -1, each) << np.arange(0, 32, bits, dtype=np.uint32)
    return fields.sum(-1, np.uint32).view(np.int32)


def with_zero_points(n, k, spoilt, bits, groups):
    count = groups.max() + 1
    codes, zeros = (np.random.randint(0, 2**bits, (rows, n)) for rows in (k, count))
    scales = np.random.uniform(0.01, 0.02, (count, n)).astype(np.float16)
    scales[:, spoilt] = np.inf
    with np.errstate(invalid="ignore"):
        w = (codes - zeros[groups]).astype(np.float32) * scales[groups]
    return codes, zeros, scales, w.T


def awq(n, k, spoilt, group=64):
    codes, zeros, scales, w = with_zero_points(n, k, spoilt, 4, np.arange(k) // group)
    order = (np.arange(0, n, 8)[:, None] + [0, 2, 4, 6, 1, 3, 5, 7]).ravel().clip(max=n - 1)
    return [pack(codes[:, order], 4), pack(zeros[:, order], 4), scales], w, {"GROUP": group}


def gptq(n, k, spoilt, group=32, bits=4, version=1, is_ordered=False):
    groups = ((np.random.permutation if is_ordered else np.arange)(k) // group).astype(np.int32)
    codes, zeros, scales, w = with_zero_points(n, k, spoilt, bits, groups)
    stored = (zeros - (version == 1)) % 2**bits
    packed = [pack(codes.T, bits).T.copy(), pack(stored, bits), scales]
    defines = {"GROUP": group, "BITS": bits, "VERSION": version}
    return [*packed, groups if is_ordered else None], w, defines


def halves(pairs):
    return np.stack([pairs & 15, pairs >> 4], -1).reshape(*pairs.shape[:-1], -1)


def scaled_fp4(pairs, scale, group):
    codes = halves(pairs).view(float4_e2m1fn).astype(np.float32)
    return codes * scale.astype(np.float32).repeat(group, -1)[..., : codes.shape[-1]]


def mxfp4(n, k, spoilt):
    pairs, exponents = random_bytes(n, k // 2), random_bytes(n, -(-k // 32)) % 4 + 122
    exponents[spoilt] = 255
    scale = exponents.view(float8_e8m0fnu)
    return [pairs, scale], scaled_fp4(pairs, scale, 32), {}


def nvfp4(n, k, spoilt):
    pairs, scale = random_bytes(n, k // 2), (random_bytes(n, -(-k // 16)) % 127).view(float8_e4m3fn)
    scale[spoilt] = np.nan
    return [pairs, scale, 3e-4], scaled_fp4(pairs, scale, 16) * np.float32(3e-4), {}


# The bits of bitsandbytes' table.
NF4 = np.array([
    0xBF800000, 0xBF3239B1, 0xBF066B30, 0xBECA32A0, 0xBE91A24D, 0xBE3D353F, 0xBDBA7871, 0x00000000,
    0x3DA2FAFF, 0x3E24CAE3, 0x3E7C04DD, 0x3EAD033A, 0x3EE1A4B8, 0x3F1007AB, 0x3F3913B3, 0x3F800000,
], np.uint32).view(np.float32)  # fmt: skip


def nf4(n, k, spoilt):
    pairs, absmax = random_bytes(n, k // 2), np.random.rand(-(-n * k // 64)).astype(np.float32)
    levels = NF4[halves(pairs >> 4 | pairs << 4)]
    for row in spoilt:
        absmax[row * k // 64 + 1] = np.nan
    return [pairs, absmax], levels * absmax.repeat(64)[: n * k].reshape(n, k), {}


CHECKPOINTS = {"awq": awq, "gptq": gptq, "mxfp4": mxfp4, "nvfp4": nvfp4, "nf4": nf4}
FORMATS = CHECKPOINTS | {name: functools.partial(ggml, name) for name in GGML}


@pytest.mark.parametrize("name", FORMATS)
def test_product(name, dtype=bfloat16, m=19, k=528, **settings):
    """An infinite token and a row of weights that is not finite reach only their own results."""
    quantised, w, defines = FORMATS[name](37, k, [5], **settings)
    x, y = normal(dtype, m, w.shape[1]), blank(dtype, m, 37)
    x[1:2] = np.inf
    run(f"quantised.linear_{name}", y, x, *quantised, **defines)
    rows, columns = np.arange(m) != 1, np.arange(37) != 5
    np.testing.assert_array_equal(np.isfinite(y), rows[:, None] & columns)
    assert_close(y[rows][:, columns], wide(x[rows]) @ wide(w[columns]).T)


@pytest.mark.parametrize(
    ("name", "dtype", "m", "settings"),
    [
        ("q4_k", np.float16, 1, {}),
        ("q6_k", bfloat16, 270, {}),
        ("mxfp4", np.float16, 1, {"k": 150}),
        ("awq", np.float16, 1, {"k": 150, "group": 150}),
        ("gptq", np.float16, 3, {"k": 150, "is_ordered": True}),
        ("gptq", np.float16, 3, {"k": 150, "bits": 8, "version": 2}),
        ("gptq", np.float16, 3, {"k": 150, "bits": 2, "group": 16}),
    ],
)
def test_other_settings(name, dtype, m, settings):
    test_product(name, dtype, m, **settings)


@pytest.mark.parametrize("name", CHECKPOINTS)
def test_each_weight_is_exact(name):
    quantised, w, defines = FORMATS[name](24, 96, [])
    y = blank(np.float32, 96, 24)
    run(f"quantised.linear_{name}", y, np.eye(96, dtype=np.float32), *quantised, **defines)
    np.testing.assert_array_equal(y.T, w)


def test_nested_absmax():
    codes, nested, levels = random_bytes(700), normal(np.float32, 3), normal(np.float32, 256)
    absmax = blank(np.float32, 700)
    run("quantised.nf4_absmax", absmax, codes, nested, levels, 0.1)
    np.testing.assert_array_equal(absmax, levels[codes] * nested.repeat(256)[:700] + 0.1)


def test_groups_that_disagree_with_the_scales():
    quantised, _, defines = gptq(37, 150, [], is_ordered=True)
    y, x = blank(np.float16, 3, 37), normal(np.float16, 3, 150)
    with is_refused():
        run("quantised.linear_gptq", y, x, *quantised)
    quantised[-1][149] = 5
    with fails_assert():
        run("quantised.linear_gptq", y, x, *quantised, **defines)
