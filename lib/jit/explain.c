/* A variant in words, with what an assembler or the driver makes of its code. */
#include "codegen/explain/explain.h"

#include "jit/assembler.h"
#include "jit/choose/space.h"
#include "jit/cuda/cuda.h"

#include <limits.h>
#include <stdlib.h>

typedef struct {
    const cutile_kernel *kernel;
    const ct_preview *preview;
    cutile_explain_options chosen;
    ct_codegen_options options;
    ct_subject subject;
    ct_config_space *space;         /* NULL if no generic is open */
    int clusters[CT_MAX_SPLIT + 1]; /* as in ct_capacity, if the driver gave them */
    const char *text;
} explanation;

static void generate(ct_compilation *c, void *data)
{
    explanation *job = data;
    const ct_preview *p = job->preview;
    ct_require_lengths(c, p->kernel, p->call);
    job->options = ct_options_for(c, p->instance, p->target);
    const struct ct_gpu_kernel *scheduled = NULL;
    job->options.scheduled = &scheduled;
    job->subject = (ct_subject){
        .c = c,
        .kernel = p->kernel,
        .generics = p->instance->description,
        .launch = &p->call->launch,
        .key = &p->call->key,
        .assumes_views = p->call->is_partial,
        .options = &job->options,
        .image = ct_image_for(c, p->instance, p->kernel, &p->call->key, &job->options),
    };
    job->subject.g = scheduled;
    job->options.scheduled = NULL;
}

/* Of the machine code that a launch would load. */
static cutile_status ask_driver(explanation *job, cutile_error **error)
{
    const ct_preview *p = job->preview;
    ct_subject *s = &job->subject;
    const cutile_device *gpu = p->instance->module->device;
    ct_program *program;
    ct_assembly assembly;
    if (ct_assembler_suits(gpu) &&
        ct_assemble(p->c, s->image, gpu->info.compute_capability, &assembly) &&
        ct_program_load_cubin(p->instance, s->image, assembly.cubin, &program))
        s->log = assembly.log;
    else
        CT_TRY(ct_program_load(p->instance, s->image, &program, error));
    cutile_status status = CUTILE_OK;
    if (ct_program_is_usable(program)) {
        status = ct_program_usage(program, &s->usage, error);
        s->witness = "the driver";
        if (ct_program_split_clusters(program))
            memcpy(job->clusters, ct_program_split_clusters(program), sizeof job->clusters);
    }
    ct_program_unload(program);
    return status;
}

/* The largest number that `words` follow, or 0. */
static int number_before(const char *log, const char *words)
{
    long most = 0;
    for (const char *found = log; (found = strstr(found, words)); found++) {
        const char *digits = found;
        while (digits > log && digits[-1] >= '0' && digits[-1] <= '9')
            digits--;
        long number = digits < found ? strtol(digits, NULL, 10) : 0;
        most = number > most && number <= INT_MAX ? number : most;
    }
    return (int)most;
}

static void ask_assembler(const ct_preview *p, ct_subject *s)
{
    ct_assembly assembly;
    if (!ct_assemble(p->c, s->image, p->target.arch, &assembly))
        return;
    s->log = assembly.log;
    int frame = number_before(assembly.log, " bytes stack frame");
    int stack = number_before(assembly.log, " bytes cumulative stack size");
    s->usage = (ct_usage){.registers = number_before(assembly.log, " registers"),
                          .local_bytes = frame > stack ? frame : stack,
                          .static_shared_bytes = number_before(assembly.log, " bytes smem"),
                          .resident_blocks = -1};
    s->witness = s->usage.registers ? "the assembler" : NULL;
}

static cutile_status find_usage(explanation *job, cutile_error **error)
{
    const ct_preview *p = job->preview;
    const cutile_module *module = p->instance->module;
    if (module->device && ct_is_gpu(module->device) && p->target.arch == module->target.arch)
        return ask_driver(job, error);
    ask_assembler(p, &job->subject);
    return CUTILE_OK;
}

static cutile_status find_candidates(explanation *job, cutile_error **error)
{
    const ct_preview *p = job->preview;
    ct_generics given;
    CT_TRY(ct_read_generics(job->kernel, p->call, &given, error));
    return ct_find_space(job->kernel, &p->target, &given, p->call, &job->space, error);
}

static void put_into_words(ct_compilation *c, void *data)
{
    (void)c;
    explanation *job = data;
    if (job->preview->kernel->kind == CT_TILE_KERNEL)
        job->subject.forecast =
            ct_make_forecast(job->preview, job->space, &job->subject.image->cost,
                             job->kernel->split, job->clusters[1] ? job->clusters : NULL);
    job->text = job->chosen.format == CUTILE_EXPLAIN_SVG ? ct_draw(&job->subject, job->chosen.line)
                                                         : ct_explain(&job->subject);
}

static cutile_status explain(const ct_preview *preview, void *data, const char **text,
                             cutile_error **error)
{
    explanation *job = data;
    ct_compilation *c = preview->c;
    job->preview = preview;
    if (ct_needs_cuda(preview->kernel))
        CT_TRY(ct_require_nvrtc(preview->instance->module, error));
    CT_TRY(ct_outcome_status(c, ct_compilation_run(c, generate, job), error));
    if (job->chosen.format == CUTILE_EXPLAIN_TEXT)
        CT_TRY(find_usage(job, error));
    if (preview->call->open)
        CT_TRY(find_candidates(job, error));
    CT_TRY(ct_outcome_status(c, ct_compilation_run(c, put_into_words, job), error));
    *text = job->text;
    if (!job->text)
        return ct_invalid(error, "line %d has no tile that the threads of '%s' hold",
                          job->chosen.line, preview->kernel->name);
    return CUTILE_OK;
}

cutile_status cutile_explain(cutile_kernel *kernel, const cutile_explain_options *options,
                             char **text, cutile_error **error)
{
    CT_REQUIRE(text, error);
    *text = NULL;
    CT_TRY(ct_require_compiler(kernel, error));
    explanation job = {.kernel = kernel};
    CT_TRY(ct_read_options(&job.chosen, sizeof job.chosen, options, error));
    CT_TRY(CT_CHECK_RESERVED(&job.chosen, error));
    if (job.chosen.format != CUTILE_EXPLAIN_TEXT && job.chosen.format != CUTILE_EXPLAIN_SVG)
        return ct_invalid(error, "unknown format %d", (int)job.chosen.format);
    ct_preview_request request = {job.chosen.arch, job.chosen.args, job.chosen.arg_count, explain,
                                  &job};
    return ct_with_preview(kernel, &request, text, error);
}
