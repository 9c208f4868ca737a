"""Tests of results again, with the least and the greatest widths that the compiler may choose."""

import harness
import numpy as np
import pytest
import test_attention as attention
import test_attention_backward as backward
import test_attention_options as options
import test_choices as choices
import test_experts as experts
import test_gradients as gradients
import test_products as products
import test_quantised as quantised
import test_recurrences as recurrences
import test_rows as rows
import test_weights as weights
from ml_dtypes import bfloat16

MATRIX = {"BM": (8, 256), "BN": (16, 128), "BK": (256, 64)}
SCORES = {"BQ": (8, 256), "BK": (16, 64)}
KEYS = {"BK": (8, 128), "BQ": (16, 64)}
STRIP = {"BN": (8, 128), "BK": (32, 256)}
ROW = {"BN": (1, 16384)}
EXTREMES = {
    **dict.fromkeys(
        [f"linear.linear{x}" for x in ("", "_residual", "_batched", "_grouped")], MATRIX
    ),
    "linear.linear_gated": MATRIX | {"BN": (16, 64)},
    "linear.linear_split": {"BM": (8, 256), "BN": (16, 128)},
    "linear.sum_parts": ROW,
    **{f"attention.{name}": SCORES for name in options.PREFILLS},
    **{f"attention_backward.{x}backward_queries": SCORES for x in ("", "varlen_")},
    **{f"attention_backward.{x}backward_keys": KEYS for x in ("", "varlen_")},
    "attention.mla_decode_spans": {"BR": (8, 128), "BK": (16, 128)},
    **{f"attention.{x}decode_spans": {"BK": (8, 256)} for x in ("", "paged_")},
    **dict.fromkeys([f"gemv.gemv{x}" for x in ("", "_residual", "_normed")], STRIP),
    "gemv.gemv_normed_gated": STRIP | {"BN": (8, 64)},
    "gemv.apply_gain": ROW,
    "rope.rope": {"BS": (1, 256)},
    "rope.rope_and_cache": {"BS": (1, 256)},
    "convolution.conv2d": {"BI": (8, 256), "BN": (16, 128), "BC": (128, 32)},
    "quantised.linear_int4": {"BM": (8, 128), "BN": (16, 128)},
    "quantised.quantise_int4": {"BN": (1, 256)},
    **{f"quantised.linear_q{x}_0": {"BM": (8, 64), "BN": (16, 128), "BB": (1, 8)} for x in (4, 8)},
    **{f"quantised.gemv_q{x}_0": {"BN": (1, 16), "BB": (1, 64)} for x in (4, 8)},
    **{f"quantised.quantise_q{x}_0": {"BB": (1, 256)} for x in (4, 8)},
    "quantised.linear_q6_k": {"BM": (1, 64), "BN": (4, 128), "BB": (3, 8)},
    "quantised.linear_nvfp4": {"BM": (1, 64), "BN": (4, 128), "BB": (1, 8)},
    "quantised.linear_awq": {"BM": (8, 128), "BN": (12, 128), "BK": (16, 64)},
    "quantised.linear_fp8": {"BM": (8, 192)},
    "quantised.quantise_fp8_rows": {"BM": (1, 256)},
    "gate.gate": ROW,
    "embedding.embedding": ROW,
    "experts.route": {"BS": (1, 256)},
    "experts.group_by_expert": {"BI": (1, 4096)},
    "experts.combine": ROW,
    **{f"experts.experts_{x}_fp8": {"BM": (8, 128), "BN": (16, 64)} for x in ("gated", "linear")},
    "experts.experts_weight_gradient": {"BM": (16, 64), "BN": (16, 128), "BK": (16, 128)},
    "loss.cross_entropy": {"BV": (8, 8192)},
    "norm.sum_rows": {"BM": (1, 64), "BN": (8, 256)},
    "delta.delta_steps": {"BV": (1, 128)},
    "delta.delta_chunks": {"BV": (16, 64)},
    "mamba.selective_scan": {"BT": (1, 32), "BD": (32, 8)},
    "mamba.causal_conv": {"BT": (1, 128), "BD": (8, 64)},
}
CASES = [
    (products.test_linear, bfloat16, 270, 136, 328),
    (products.test_residual, 270, 136, 328),
    (products.test_gated, 37, 136, 328),
    (products.test_batched, 37, 40, 72),
    (products.test_split, 3, 520),
    (products.test_grouped, 264, 136),
    (products.test_gemv, bfloat16, 1, 136, 328),
    (products.test_gemv_residual, 5, 136, 328),
    (products.test_gemv_after_a_norm, bfloat16, 5, 136, 328),
    (products.test_convolution, bfloat16, 24, 2, 1, 1),
    (attention.test_full, np.float16, 40),
    (attention.test_causal, 64, 50),
    (attention.test_varlen, 1),
    (attention.test_decode, False, bfloat16, 4, 64, 3),
    (attention.test_decode, True, bfloat16, 4, 64, 3),
    (options.test_all_options, "paged_varlen_attention"),
    (options.test_all_options, "mla_decode_spans"),
    (backward.test_all_options, "varlen_attention"),
    (attention.test_rope, bfloat16, 22, 1),
    (quantised.test_int4, bfloat16, 19, 37, 150, 32),
    (quantised.test_ggml, 8, bfloat16, 2, 37, 288),
    (quantised.test_ggml, 4, bfloat16, 2, 37, 288),
    (quantised.test_fp8, 141, 136, 272),
    (weights.test_product, "q6_k"),
    (weights.test_product, "nvfp4"),
    (weights.test_product, "awq"),
    (experts.test_block_scaled, 136, 160, True),
    (experts.test_weight_gradient, 136, 160, True),
    (rows.test_gate, bfloat16, "silu"),
    (rows.test_embedding, bfloat16, 37),
    (choices.test_top_k_of_logits_that_are_hard_to_tell_apart, 1 + np.arange(37) * 2.0**-23),
    (gradients.test_cross_entropy, bfloat16, 37),
    (gradients.test_norms, bfloat16, 35, 37),
    (recurrences.test_delta_rule, False, bfloat16, 64, 40, 1),
    (recurrences.test_delta_rule, True, bfloat16, 64, 40, 1),
    (recurrences.test_selective_scan, bfloat16),
    (recurrences.test_causal_convolution, bfloat16, 4),
    (choices.test_mixture_of_experts, 37, 8, 2, 1),
]


@pytest.mark.parametrize("end", [0, 1], ids=["narrow", "wide"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0].__name__)
def test_any_width_gives_the_result(monkeypatch, case, end):
    widths = {name: {g: ends[end] for g, ends in own.items()} for name, own in EXTREMES.items()}
    monkeypatch.setattr(harness, "WIDTHS", widths)
    case[0](*case[1:])
