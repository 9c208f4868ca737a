"""Each kernel with each of its extents at 0: it runs, and writes every output with a number."""

import re
from pathlib import Path

import numpy as np
import pytest
from harness import blank, fails_assert, is_refused, run
from ml_dtypes import bfloat16, float8_e4m3fn, float8_e8m0fnu

TYPES = {"f32": np.float32, "i32": np.int32, "I": np.int32, "u8": np.uint8}
PACKED = {"i4": np.uint8, "u4": np.uint8, "f4e2m1": np.uint8}
TYPES |= PACKED | {"S": np.float16, "f8e8m0": float8_e8m0fnu}
TYPES |= {"T": bfloat16, "KV": bfloat16, "Y": bfloat16, "f8e4m3": float8_e4m3fn}
SIZES = {"D": 16, "DV": 16, "PAGE": 16}
SIZES |= {"GROUP": 128, "BLOCK": 128, "ROWS": 16, "CHUNK": 64, "TAPS": 4, "BITS": 4}
# The extents that cannot be 0 while the others are 2, and every index and position is 0.
REFUSED = {
    "attention": "G",
    "causal_attention": "G",
    "varlen_attention": "G",
    "paged_attention": "G",
    "paged_varlen_attention": "G",
    "backward_queries": "G",
    "backward_keys": "G",
    "varlen_backward_queries": "G",
    "varlen_backward_keys": "G",
    "mla_decode_spans": "C",
    "decode_spans": "C",
    "paged_decode_spans": "C",
    "linear_split": "S",
    "route": "E",
    "group_by_expert": "E",
    "delta_steps": "G",
    "delta_solve": "G",
    "delta_chunks": "G",
    "causal_conv": "E",
}
OUT_OF_RANGE = {
    "causal_attention": "L",
    "decode_spans": "L",
    "paged_decode_spans": "LP",
    "mla_decode_spans": "LP",
    "paged_attention": "LP",
    "paged_varlen_attention": "LP",
    "backward_queries": "L",
    "write_pages": "P",
    "combine": "R",
    "cross_entropy": "V",
    "rope": "P",
    "rope_and_cache": "LP",
}
EXPERTS = [f"experts_{x}{y}" for x in ("gated", "linear") for y in ("", "_fp8", "_mxfp4")]
EXPERTS += ["experts_gated_backward"]
OUT_OF_RANGE |= dict.fromkeys([*EXPERTS, "experts_weight_gradient"], "S")
REFUSED |= {"experts_weight_gradient": "C"}

LEAVES_ALONE = {
    "varlen_attention": "B",
    "paged_varlen_attention": "B",
    "varlen_backward_queries": "B",
    "varlen_backward_keys": "B",
    "linear_grouped": "G",
    "rope_and_cache": "S",
    "delta_steps": "B",
    "delta_solve": "EGHKSV",
    "delta_chunks": "B",
    "selective_scan": "B",
} | dict.fromkeys(EXPERTS, "E")


def cases():
    for path in sorted((Path(__file__).parents[2] / "kernels").glob("*.tile")):
        signature = r"^kernel (\w+)(?:<[^>]*>)?\((.*?)\)\s+(?:requires|partition)"
        for name, text in re.findall(signature, path.read_text(), re.M | re.S):
            if path.stem.startswith(("attention", "cache")):  # whose options cannot be zeros
                text = re.sub(r"(,\s+optional [^]]*\])+$", "", text)
            parameters = re.findall(
                r"(out |inout |atomic )?(\w+) (\w+)(?:\[([^]]*)\])?", text.replace("optional ", "")
            )
            extents = sorted(set(re.findall(r"\b[A-Z]\b", "".join(f"{p[3]} " for p in parameters))))
            for empty in extents if name != "conv2d" else "BCN":
                if empty != "D":
                    case = path.stem, name, parameters, dict.fromkeys(extents, 2), empty
                    yield pytest.param(*case, id=f"{name}-{empty}")


def argument(parameter, sizes):
    mode, kind, name, shape = parameter
    if not shape:
        return 1.0 if kind == "f32" else 1
    shape = eval(f"[{shape.replace('/', '//')}]", {"cdiv": lambda a, b: -(-a // b)}, sizes)
    shape = [max(size, 0) for size in shape]
    shape[-1] //= 2 if kind in PACKED else 1
    if name == "offsets" and not mode:
        rows = sizes.get("M", sizes.get("R", sizes.get("S", 2)))
        return np.minimum(np.arange(shape[0], dtype=np.int32) * 2, rows)
    return blank(TYPES[kind], *shape) if mode == "out " else np.zeros(shape, TYPES[kind])


@pytest.mark.parametrize(("file", "name", "parameters", "extents", "empty"), list(cases()))
def test_an_extent_of_zero(file, name, parameters, extents, empty):
    sizes = extents | SIZES | ({"P": 1, "Q": 1} if name == "conv2d" else {}) | {empty: 0}
    arguments = [argument(parameter, sizes) for parameter in parameters]
    if empty in REFUSED.get(name, "") + OUT_OF_RANGE.get(name, ""):
        with is_refused() if empty in REFUSED.get(name, "") else fails_assert():
            run(f"{file}.{name}", *arguments)
        return
    run(f"{file}.{name}", *arguments)
    leaves_alone = empty in LEAVES_ALONE.get(name, "")
    for (mode, *_), value in zip(parameters, arguments, strict=True):
        if mode:
            assert leaves_alone or not np.isnan(value).any()
