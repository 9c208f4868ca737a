/* A variant as text, at any stage of the compiler. */
#include "jit/cuda/cuda.h"

typedef struct {
    const ct_instance *instance;
    const ct_kernel *kernel;
    const ct_call *call;
    cutile_format format;
    ct_target target;
    ct_stage stage;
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
    if (job->format == CUTILE_FORMAT_IR) {
        job->text = ct_print_kernel(job->kernel);
        return;
    }
    ct_require_lengths(c, job->kernel, job->call);
    ct_codegen_options options = ct_options_for(c, job->instance, job->target);
    options.stage = job->stage;
    job->text = ct_image_for(c, job->instance, job->kernel, &job->call->key, &options)->ptx;
}

static cutile_status read_emit_options(const cutile_module *module,
                                       const cutile_emit_options *options, emission *job,
                                       cutile_error **error)
{
    job->format = options->format;
    job->target = module->target;
    job->stage = CT_STAGE_PTX;
    if (options->format == CUTILE_FORMAT_MLIR)
        job->stage = CT_STAGE_MLIR;
    else if (options->format == CUTILE_FORMAT_LLVM)
        job->stage = CT_STAGE_LLVM;
    else if (options->format != CUTILE_FORMAT_PTX && options->format != CUTILE_FORMAT_IR)
        return ct_invalid(error, "unknown format %d", (int)options->format);
    if (options->arch == 0 || options->arch == module->target.arch)
        return CUTILE_OK;
    return ct_choose_target(NULL, options->arch, &job->target, error);
}

cutile_status cutile_emit(cutile_kernel *kernel, const cutile_emit_options *options, char **text,
                          cutile_error **error)
{
    CT_REQUIRE(text, error);
    *text = NULL;
    CT_TRY(ct_require_compiler(kernel, error));
    const cutile_module *module = kernel->family->module;
    cutile_emit_options chosen = {0};
    emission job = {0};
    CT_TRY(ct_read_options(&chosen, sizeof chosen, options, error));
    CT_TRY(read_emit_options(module, &chosen, &job, error));

    ct_call call = {.args = chosen.args, .is_partial = !chosen.args};
    ct_instance *instance;
    CT_TRY(ct_begin_call(kernel, chosen.arg_count, &call, &instance, error));
    if (chosen.args) {
        CT_TRY(ct_check_views(&call, NULL, error));
        ct_classify(&call);
    } else {
        ct_classify_ideal(&call);
    }

    if (job.format != CUTILE_FORMAT_IR && ct_needs_cuda(ct_instance_ir(instance)))
        CT_TRY(ct_require_nvrtc(module, error));

    job.instance = instance;
    job.call = &call;
    ct_compilation *c = ct_compilation_create(&module->source);
    if (!c)
        return ct_no_memory(error);
    cutile_status status = ct_kernel_for_call(c, instance, &call, &job.kernel, error);
    if (status == CUTILE_OK)
        status = ct_outcome_status(c, ct_compilation_run(c, emit, &job), error);
    if (status == CUTILE_OK && !(*text = ct_heap_copy(job.text)))
        status = ct_no_memory(error);
    ct_compilation_destroy(c);
    return status;
}

void cutile_text_destroy(char *text)
{
    ct_heap_free(text);
}
