/* A variant as text, at any stage of the compiler. */
#include "jit/cuda/cuda.h"

typedef struct {
    const ct_preview *preview;
    cutile_format format;
    const char *text;
} emission;

/* Lists the extents that a range needs and that no define gave. */
static const char *missing_extents(ct_compilation *c, const ct_call *call,
                                   const ct_contract_range *range)
{
    const ct_contract *contract = call->contract;
    bool needed[CT_MAX_TERMS] = {false};
    ct_mark_terms(contract, range->lo_term, needed);
    ct_mark_terms(contract, range->hi_term, needed);
    ct_text text = {0};
    for (int t = 0; t < contract->term_count; t++) {
        const ct_term *term = &contract->terms[t];
        if (needed[t] && term->kind == CT_TERM_EXTENT && call->launch.extents[term->bits] < 0)
            ct_append(c, &text, "%s%s", text.length ? ", " : "",
                      contract->extent_names[term->bits]);
    }
    return text.length ? text.data : "its bounds";
}

void ct_require_lengths(ct_compilation *c, const ct_kernel *kernel, const ct_call *call)
{
    for (int i = 0; i < call->contract->whole_axis_count; i++) {
        const ct_contract_range *range = &call->contract->whole_axes[i];
        if (call->launch.whole_lengths[i] < 0)
            ct_report(c, CT_ERROR, kernel->whole_axes.at[i]->op->loc,
                      "the code depends on the length of axis '%s': define %s (-D NAME=VALUE)",
                      range->name, missing_extents(c, call, range));
    }
    if (ct_error_count(c) > 0)
        ct_abandon(c);
}

static void emit(ct_compilation *c, void *data)
{
    emission *job = data;
    const ct_preview *p = job->preview;
    if (job->format == CUTILE_FORMAT_IR) {
        job->text = ct_print_kernel(p->kernel);
        return;
    }
    ct_require_lengths(c, p->kernel, p->call);
    ct_codegen_options options = ct_options_for(c, p->instance, p->target);
    options.stage = job->format == CUTILE_FORMAT_MLIR   ? CT_STAGE_MLIR
                    : job->format == CUTILE_FORMAT_LLVM ? CT_STAGE_LLVM
                                                        : CT_STAGE_PTX;
    job->text = ct_image_for(c, p->instance, p->kernel, &p->call->key, &options)->ptx;
}

static cutile_status describe(const ct_preview *preview, void *data, const char **text,
                              cutile_error **error)
{
    emission *job = data;
    job->preview = preview;
    if (job->format != CUTILE_FORMAT_IR && ct_needs_cuda(preview->kernel))
        CT_TRY(ct_require_nvrtc(preview->instance->module, error));
    ct_outcome outcome = ct_compilation_run(preview->c, emit, job);
    *text = job->text;
    return ct_outcome_status(preview->c, outcome, error);
}

cutile_status cutile_emit(cutile_kernel *kernel, const cutile_emit_options *options, char **text,
                          cutile_error **error)
{
    CT_REQUIRE(text, error);
    *text = NULL;
    CT_TRY(ct_require_compiler(kernel, error));
    cutile_emit_options chosen = {0};
    CT_TRY(ct_read_options(&chosen, sizeof chosen, options, error));
    if ((unsigned)chosen.format > CUTILE_FORMAT_LLVM)
        return ct_invalid(error, "unknown format %d", (int)chosen.format);
    emission job = {.format = chosen.format};
    ct_preview_request request = {chosen.arch, chosen.args, chosen.arg_count, describe, &job};
    return ct_with_preview(kernel, &request, text, error);
}

void cutile_text_destroy(char *text)
{
    ct_heap_free(text);
}
