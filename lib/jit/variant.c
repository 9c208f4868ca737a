/* From an instance and a key to code that runs. Different variants compile in parallel. */
#include "jit/jit.h"
#include "partition/partition.h"
#include "tile_ir/passes.h"

/* One thread's intent to compile a variant. Lives on that thread's stack. */
struct ct_claim {
    struct ct_claim *next;
    const ct_instance *instance;
    const ct_call *call;
};

typedef struct {
    const ct_instance *instance;
    const ct_call *call;
    ct_kernel *kernel;
} merging;

static void replace_hints(ct_kernel *kernel, ct_hints hints)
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
    uint8_t same_as[CT_MAX_PARAMS] = {0};
    bool repeats = false;
    for (int p = 0; p < job->call->contract->param_count; p++) {
        same_as[p] = job->call->key.tensors[p].same_as;
        repeats |= same_as[p] != p;
    }
    job->kernel = ct_clone_kernel(c, job->instance->kernel);
    replace_hints(job->kernel, job->call->hints);
    if (repeats) {
        ct_merge_tensors(job->kernel, same_as);
        ct_prove_ownership(job->kernel);
    }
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

cutile_status ct_kernel_for_call(ct_compilation *c, const ct_instance *instance,
                                 const ct_call *call, const ct_kernel **kernel,
                                 cutile_error **error)
{
    merging job = {.instance = instance, .call = call};
    ct_outcome outcome = ct_compilation_run(c, merge_views, &job);
    if (outcome == CT_REFUSED)
        (void)ct_compilation_run(c, note_views, &job);
    *kernel = job.kernel;
    return ct_outcome_status(c, outcome, error);
}

typedef struct {
    const cutile_module *module;
    const ct_kernel *kernel;
    ct_variant *variant;
    const ct_image *image;
} translation;

static void translate(ct_compilation *c, void *data)
{
    translation *job = data;
    const cutile_module *module = job->module;
    ct_codegen_options options = {module->target, module->precise, CT_STAGE_PTX};
    if (ct_is_gpu(module->device))
        job->image = ct_generate(c, job->kernel, &job->variant->key, &options);
    else
        job->variant->cpu_program = ct_cpu_prepare(job->kernel);
}

static cutile_status fill_variant(ct_variant *variant, const ct_instance *instance,
                                  const ct_call *call, cutile_error **error)
{
    cutile_module *module = instance->module;
    ct_copy_key(call->contract, &variant->key, &call->key);
    variant->hints = call->hints;
    ct_compilation *c = variant->c = ct_compilation_create(&module->source);
    if (!c)
        return ct_no_memory(error);
    translation job = {.module = module, .variant = variant};
    CT_TRY(ct_kernel_for_call(c, instance, call, &job.kernel, error));
    CT_TRY(ct_outcome_status(c, ct_compilation_run(c, translate, &job), error));
    variant->warnings = ct_render_diagnostics(c);
    if (!variant->warnings)
        return ct_no_memory(error);
    if (!job.image)
        return CUTILE_OK;

    CT_TRY(ct_program_load(module->device, job.image, &module->source, &variant->program, error));
    ct_compilation_destroy(c);
    variant->c = NULL;
    return CUTILE_OK;
}

void ct_destroy_variant(ct_variant *variant)
{
    if (!variant)
        return;
    ct_program_unload(variant->program);
    ct_compilation_destroy(variant->c);
    ct_heap_free(variant->warnings);
    ct_heap_free(variant);
}

static bool serves(const ct_variant_key *key, ct_hints hints, const ct_call *call)
{
    return ct_hints_equal(hints, call->hints) && ct_keys_equal(call->contract, key, &call->key);
}

static const ct_variant *look_up(ct_instance *instance, const ct_call *call)
{
    const ct_variant *variant = atomic_load_explicit(&instance->variants, memory_order_acquire);
    while (variant && !serves(&variant->key, variant->hints, call))
        variant = variant->next;
    return variant;
}

static bool is_claimed(const ct_instance *instance, const ct_call *call)
{
    for (const struct ct_claim *claim = instance->module->claims; claim; claim = claim->next)
        if (claim->instance == instance && serves(&claim->call->key, claim->call->hints, call))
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
    const ct_variant *variant = look_up(instance, claim->call);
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
        module->compilations++;
    }
    struct ct_claim **link = &module->claims;
    while (*link != claim)
        link = &(*link)->next;
    *link = claim->next;
    pthread_cond_broadcast(&module->claim_ended);
    pthread_mutex_unlock(&module->claims_lock);
}

static CT_COLD cutile_status make_variant(ct_instance *instance, const ct_call *call,
                                          const ct_variant **found, cutile_error **error)
{
    if (instance->module->frozen)
        return ct_error_at(error, CUTILE_NOT_PREPARED, call->source, call->signature->loc,
                           "the module is frozen, and '%s' was not prepared for tensors with these "
                           "lengths, strides and alignments",
                           call->signature->name);
    struct ct_claim claim = {.instance = instance, .call = call};
    *found = begin_claim(instance, &claim);
    if (*found)
        return CUTILE_OK;

    ct_variant *variant = ct_heap_alloc(sizeof *variant);
    cutile_status status =
        variant ? fill_variant(variant, instance, call, error) : ct_no_memory(error);
    if (status != CUTILE_OK) {
        ct_destroy_variant(variant);
        variant = NULL;
    }
    end_claim(instance, &claim, variant);
    *found = variant;
    return status;
}

cutile_status ct_find_variant(ct_instance *instance, const ct_call *call,
                              const ct_variant **variant, cutile_error **error)
{
    *variant = look_up(instance, call);
    return *variant ? CUTILE_OK : make_variant(instance, call, variant, error);
}
