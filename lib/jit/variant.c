/* From an instance and a key to code that runs. Different variants compile in parallel. */
#include "jit/assembler.h"
#include "jit/cache.h"
#include "jit/cuda/cuda.h"
#include "partition/partition.h"
#include "runtime/launch/trace.h"
#include "tile_ir/passes.h"

/* One thread's intent to compile a variant. Lives on that thread's stack. */
struct ct_claim {
    struct ct_claim *next;
    const ct_instance *instance;
    const ct_call *call;
};

typedef __typeof__(ct_instantiate) instantiator;

typedef struct {
    const ct_instance *instance;
    const ct_call *call;
    instantiator *instrument; /* makes the kernel again, with ops that observe it; or NULL */
    ct_kernel *kernel;
    ct_request request;
    bool is_proved;
} merging;

static ct_family *family_of(const ct_instance *instance)
{
    ct_family *family = instance->module->families;
    while (family->signature != instance->signature)
        family++;
    return family;
}

static void instantiate_again(ct_compilation *c, void *data)
{
    merging *job = data;
    const cutile_module *module = job->instance->module;
    ct_binding bindings[CT_MAX_GENERICS];
    ct_bind_generics(&job->instance->generics, bindings);
    job->kernel = job->instrument(c, module->unit, family_of(job->instance)->index, bindings);
}

/* In a compilation of its own, as the instance has already given its warnings. */
static void instrument(ct_compilation *c, merging *job)
{
    ct_compilation *inner = ct_compilation_create(ct_compilation_source(c));
    if (!inner)
        ct_run_out_of_memory(c);
    ct_defer_compilation(c, inner);
    ct_outcome outcome = ct_compilation_run(inner, instantiate_again, job);
    if (outcome == CT_OUT_OF_MEMORY)
        ct_run_out_of_memory(c);
    if (outcome != CT_DONE) {
        ct_copy_diagnostics(c, inner);
        ct_abandon(c);
    }
    job->kernel = ct_clone_kernel(c, job->kernel);
}

void ct_replace_hints(ct_kernel *kernel, ct_hints hints)
{
    if (hints.warps)
        kernel->warps = hints.warps;
    if (!hints.stages)
        return;
    kernel->stages = hints.stages;
    for (ct_op *op = kernel->body->first; op; op = ct_next_op(op))
        op->stages = 0;
}

static void merge_views(ct_compilation *c, void *data)
{
    merging *job = data;
    const uint8_t *same_as = job->request.same_as;
    bool repeats = job->request.repeats_views;
    job->kernel = ct_clone_kernel(c, ct_instance_ir(job->instance));
    if (repeats) {
        ct_merge_tensors(job->kernel, same_as);
        ct_prove_ownership(job->kernel);
    }
    job->is_proved = true;
    if (job->instrument) {
        instrument(c, job);
        if (repeats)
            ct_merge_tensors(job->kernel, same_as);
    }
    ct_replace_hints(job->kernel, job->call->hints);
}

static void note_views(ct_compilation *c, void *data)
{
    const ct_call *call = ((const merging *)data)->call;
    const ct_param_decl *params = call->signature->params;
    for (int p = 0; p < call->contract->param_count; p++) {
        int first = call->key.tensors[p].same_as;
        if (first != p)
            ct_report(c, CT_NOTE, params[p].loc, "'%s' and '%s' are the same view in this launch",
                      params[first].name, params[p].name);
    }
}

static cutile_status merge(ct_compilation *c, const ct_instance *instance, const ct_call *call,
                           instantiator *observed, const ct_kernel **kernel, cutile_error **error)
{
    merging job = {instance, call, observed, .request.generics = instance->generics};
    for (int p = 0; p < call->contract->param_count; p++) {
        job.request.same_as[p] = call->key.tensors[p].same_as;
        job.request.repeats_views |= job.request.same_as[p] != p;
    }
    ct_family *family = family_of(instance);
    const ct_compilation *refusal =
        job.request.repeats_views ? ct_find_refusal(family, &job.request) : NULL;
    if (refusal)
        return ct_outcome_status(refusal, CT_REFUSED, error);

    ct_outcome outcome = ct_compilation_run(c, merge_views, &job);
    if (outcome == CT_REFUSED && ct_compilation_run(c, note_views, &job) == CT_REFUSED &&
        !job.is_proved)
        ct_remember_refusal(family, &job.request, c);
    *kernel = job.kernel;
    return ct_outcome_status(c, outcome, error);
}

cutile_status ct_kernel_for_call(ct_compilation *c, const ct_instance *instance,
                                 const ct_call *call, const ct_kernel **kernel,
                                 cutile_error **error)
{
    bool is_watched = instance->module->debug == CUTILE_DEBUG_FULL;
    return merge(c, instance, call, is_watched ? ct_instantiate_watched : NULL, kernel, error);
}

typedef struct {
    const ct_instance *instance;
    const ct_kernel *kernel;
    const ct_variant_key *key;
    ct_target target;
    const ct_image *image;
    const ct_cpu_program *cpu_program;
} translation;

static void translate_for_gpu(ct_compilation *c, void *data)
{
    translation *job = data;
    ct_codegen_options options = ct_options_for(c, job->instance, job->target);
    job->image = ct_image_for(c, job->instance, job->kernel, job->key, &options);
}

static void translate_for_cpu(ct_compilation *c, void *data)
{
    (void)c;
    translation *job = data;
    job->cpu_program = ct_cpu_prepare(job->kernel);
}

cutile_status ct_generate_for_call(ct_compilation *c, const ct_instance *instance,
                                   const ct_call *call, ct_target target, const ct_image **image,
                                   cutile_error **error)
{
    ct_variant_key key = {0};
    ct_copy_key(call->contract, &key, &call->key);
    if (ct_needs_cuda(ct_instance_ir(instance)))
        CT_TRY(ct_require_nvrtc(instance->module, error));
    translation job = {.instance = instance, .key = &key, .target = target};
    CT_TRY(ct_kernel_for_call(c, instance, call, &job.kernel, error));
    CT_TRY(ct_outcome_status(c, ct_compilation_run(c, translate_for_gpu, &job), error));
    *image = job.image;
    return CUTILE_OK;
}

static cutile_status refuse_cuda(const ct_instance *instance, cutile_error **error)
{
    const ct_kernel *kernel = ct_instance_ir(instance);
    const ct_source *source = &instance->module->source;
    if (kernel->kind == CT_EXTERN_KERNEL)
        return ct_error_at(error, CUTILE_PROGRAM_REFUSED, source, kernel->loc,
                           "'%s' is CUDA C++, so it needs a GPU, but the device is the CPU",
                           kernel->name);
    return ct_error_at(
        error, CUTILE_PROGRAM_REFUSED, source, kernel->externs.at[0].loc,
        "'%s' calls '%s', which is CUDA C++, so it needs a GPU, but the device is the CPU",
        kernel->name, kernel->externs.at[0].name);
}

static cutile_status fill_for_cpu(ct_variant *variant, const ct_instance *instance,
                                  const ct_call *call, cutile_error **error)
{
    ct_compilation *c = variant->c;
    if (ct_needs_cuda(ct_instance_ir(instance)))
        return refuse_cuda(instance, error);
    translation job = {0};
    instantiator *checked = instance->module->checks ? ct_instantiate_checked : NULL;
    CT_TRY(merge(c, instance, call, checked, &job.kernel, error));
    CT_TRY(ct_outcome_status(c, ct_compilation_run(c, translate_for_cpu, &job), error));
    variant->cpu_program = job.cpu_program;
    variant->warnings = ct_render_diagnostics(c);
    if (!variant->warnings)
        return ct_no_memory(error);
    instance->module->compilations++;
    return CUTILE_OK;
}

/* Leaves the variant as it was on any failure: compiling then says what is wrong, if anything. */
static bool fill_from_cache(ct_variant *variant, const ct_instance *instance,
                            const ct_cache_key *key)
{
    cutile_module *module = instance->module;
    ct_cache_entry entry;
    if (!ct_read_cache(variant->c, module, key, &entry))
        return false;
    char *warnings = ct_heap_copy(entry.warnings);
    bool is_loaded =
        warnings &&
        (entry.cubin.size
             ? ct_program_load_cubin(instance, &entry.image, entry.cubin, &variant->program)
             : ct_program_load(instance, &entry.image, &variant->program, NULL) == CUTILE_OK);
    if (!is_loaded) {
        ct_heap_free(warnings);
        return false;
    }
    variant->warnings = warnings;
    module->cache_hits++;
    return true;
}

/* Gives the cubin that it has loaded; or an empty one, and then the driver must take the PTX. */
static ct_blob assemble_and_load(ct_variant *variant, const ct_instance *instance,
                                 const ct_image *image)
{
    const cutile_device *gpu = instance->module->device;
    ct_assembly assembly;
    bool is_loaded = ct_assembler_suits(gpu) &&
                     ct_assemble(variant->c, image, gpu->info.compute_capability, &assembly) &&
                     ct_program_load_cubin(instance, image, assembly.cubin, &variant->program);
    return is_loaded ? assembly.cubin : (ct_blob){0};
}

static cutile_status fill_for_gpu(ct_variant *variant, const ct_instance *instance,
                                  const ct_call *call, cutile_error **error)
{
    cutile_module *module = instance->module;
    ct_compilation *c = variant->c;
    if (ct_needs_cuda(ct_instance_ir(instance))) /* for the cache's key */
        CT_TRY(ct_require_nvrtc(module, error));
    ct_cache_key key;
    bool uses_cache = ct_make_cache_key(c, instance, variant, &key);
    if (uses_cache && fill_from_cache(variant, instance, &key))
        return CUTILE_OK;

    const ct_image *image;
    CT_TRY(ct_generate_for_call(c, instance, call, module->target, &image, error));
    variant->warnings = ct_render_diagnostics(c);
    if (!variant->warnings)
        return ct_no_memory(error);
    /* With no cache of ours, the driver's may still have the machine code. */
    ct_blob cubin = uses_cache ? assemble_and_load(variant, instance, image) : (ct_blob){0};
    if (!cubin.size)
        CT_TRY(ct_explain_loading(
            module, image, ct_program_load(instance, image, &variant->program, error), error));
    if (uses_cache)
        ct_write_cache(
            c, module, &key,
            &(ct_cache_entry){.image = *image, .warnings = variant->warnings, .cubin = cubin});
    module->compilations++;
    return CUTILE_OK;
}

static cutile_status fill_variant(ct_variant *variant, const ct_instance *instance,
                                  const ct_call *call, cutile_error **error)
{
    ct_copy_key(call->contract, &variant->key, &call->key);
    variant->hints = call->hints;
    variant->arch = instance->module->target.arch;
    variant->c = ct_compilation_create(&instance->module->source);
    if (!variant->c)
        return ct_no_memory(error);
    if (!ct_is_gpu(instance->module->device))
        return fill_for_cpu(variant, instance, call, error);
    cutile_status status = fill_for_gpu(variant, instance, call, error);
    ct_compilation_destroy(variant->c);
    variant->c = NULL;
    return status;
}

static bool is_claimed(const ct_instance *instance, const ct_call *call)
{
    for (const struct ct_claim *claim = instance->module->claims; claim; claim = claim->next)
        if (claim->instance == instance &&
            ct_is_variant_for(&claim->call->key, claim->call->hints, call))
            return true;
    return false;
}

/* Gives the variant if another thread makes it meanwhile; else NULL, with the claim held. */
static const ct_variant *begin_claim(ct_instance *instance, struct ct_claim *claim)
{
    cutile_module *module = instance->module;
    pthread_mutex_lock(&module->claims_lock);
    while (is_claimed(instance, claim->call))
        pthread_cond_wait(&module->claim_ended, &module->claims_lock);
    const ct_variant *variant = ct_find_variant(instance, claim->call);
    if (!variant) {
        claim->next = module->claims;
        module->claims = claim;
    }
    pthread_mutex_unlock(&module->claims_lock);
    return variant;
}

/* Publishes `variant`, unless it is NULL. */
static void end_claim(ct_instance *instance, struct ct_claim *claim, ct_variant *variant)
{
    cutile_module *module = instance->module;
    pthread_mutex_lock(&module->claims_lock);
    if (variant) {
        variant->next = instance->variants;
        atomic_store_explicit(&instance->variants, variant, memory_order_release);
    }
    struct ct_claim **link = &module->claims;
    while (*link != claim)
        link = &(*link)->next;
    *link = claim->next;
    pthread_cond_broadcast(&module->claim_ended);
    pthread_mutex_unlock(&module->claims_lock);
}

cutile_status ct_make_variant(ct_instance *instance, const ct_call *call, const ct_variant **found,
                              cutile_error **error)
{
    struct ct_claim claim = {.instance = instance, .call = call};
    *found = begin_claim(instance, &claim);
    if (*found)
        return CUTILE_OK;

    ct_variant *variant = ct_heap_alloc(sizeof *variant);
    ct_begin_range("compile", instance->signature->name);
    cutile_status status =
        variant ? fill_variant(variant, instance, call, error) : ct_no_memory(error);
    ct_end_range();
    if (status != CUTILE_OK) {
        ct_destroy_variant(variant);
        variant = NULL;
    }
    end_claim(instance, &claim, variant);
    *found = variant;
    return status;
}
