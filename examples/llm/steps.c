#include "steps.h"

enum { MOST_SPANS = 16 };

steps choose_steps(launcher *l, const model *m)
{
    const config *c = &m->config;
    cutile_device_info info = {.size = sizeof info};
    CHECK(cutile_device_describe, l->device, &info);
    int64_t spans = info.processors / c->cached_heads;
    const char *norm = c->has_head_norms ? "NORM=1" : "NORM=0";
    /* Small blocks can start while the product before them still runs. */
    const char *span_hints = "hint.warps=4 hint.stages=2";

    pass_steps prefill = {
        .embed = find_step(l, "prefill embedding", "embedding", "embedding", ""),
        .qkv = find_step(l, "prefill qkv", "linear", "linear", ""),
        .rope = find_step(l, "prefill rope", "rope", "rope_and_cache", norm),
        .attend = find_step(l, "prefill attention", "attention", "causal_attention", ""),
        .output = find_step(l, "prefill output", "linear", "linear_residual", ""),
        .gated = find_step(l, "prefill gate, up", "linear", "linear_gated", ""),
        .down = find_step(l, "prefill down", "linear", "linear_residual", ""),
    };
    pass_steps decode = {
        .embed = find_step(l, "embedding", "embedding", "embedding", ""),
        .qkv = find_step(l, "qkv", "gemv", "gemv_normed", ""),
        .rope = find_step(l, "rope", "rope", "rope_and_cache", norm),
        .attend = find_step(l, "attention", "attention", "decode_spans", span_hints),
        .output = find_step(l, "output", "gemv", "gemv_residual", ""),
        .gated = find_step(l, "gate, up", "gemv", "gemv_normed_gated", ""),
        .down = find_step(l, "down", "gemv", "gemv_residual", ""),
    };
    return (steps){
        .prefill = prefill,
        .decode = decode,
        .norm = find_step(l, "prefill norm", "norm", "rmsnorm", ""),
        .apply_gain = find_step(l, "gain", "gemv", "apply_gain", ""),
        .merge = find_step(l, "merge", "attention", "merge_spans", ""),
        .head = find_step(l, "head", "gemv", "gemv_normed", ""),
        .argmax = find_step(l, "argmax", "sample", "argmax", ""),
        .sample = find_step(l, "sample", "sample", "sample", ""),
        .advance = find_step(l, "advance", "cache", "advance", ""),
        .spans = spans < 2            ? 2
                 : spans > MOST_SPANS ? MOST_SPANS
                                      : spans,
    };
}
