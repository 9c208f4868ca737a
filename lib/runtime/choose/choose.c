/* A class of launches that is prepared, or whose module is frozen, chooses among the variants that
 * were made. Any other asks the compiler, which knows every config. */
#include "runtime/choose/choose.h"

void ct_sizes_of_call(const ct_call *call, ct_sizes *sizes)
{
    sizes->ragged = sizes->very_ragged = 0;
    for (int e = 0; e < call->contract->extent_count; e++) {
        int64_t extent = call->launch.extents[e];
        if (extent < 0 && ct_extents_counting_segments(call->contract) >> e & 1)
            extent = CT_TYPICAL_SEGMENTS;
        ct_set_size(sizes, e, extent);
    }
}

static __attribute__((noinline)) cutile_status check_again(ct_call *call, cutile_error **error)
{
    uint32_t open = call->open;
    call->open = 0;
    cutile_status status = ct_check_shapes(call, error);
    call->open = open;
    return status;
}

cutile_status ct_take_choice(const cutile_kernel *kernel, const ct_choice *choice, ct_call *call,
                             cutile_error **error)
{
    bool is_checked =
        call->contract == choice->instance->contract && !call->signature->requires_widths;
    bool is_wide = call->key.wide;
    ct_aim_call(call, kernel, choice->instance);
    call->hints = choice->hints;
    if (!call->split)
        call->split = choice->split;
    if (is_checked)
        return CUTILE_OK;
    cutile_status status =
        !call->is_partial && ct_bound_shapes_hold(call) ? CUTILE_OK : check_again(call, error);
    call->key.wide |= is_wide;
    if (status == CUTILE_OK && call->contract->whole_axis_count)
        ct_classify_lengths(call);
    return status;
}

static bool is_prepared_for(const ct_variant *variant, const cutile_kernel *kernel, uint32_t open)
{
    const ct_preparation *entry = variant->preparations;
    while (entry && !(entry->open == open && ct_hints_equal(entry->hints, kernel->hints)))
        entry = entry->next;
    return entry && entry->holds;
}

/* A made variant's claim to a launch. The lower rank wins, and then the shorter time. */
typedef struct {
    ct_choice choice;
    int64_t rank;
    double seconds;
} claim;

enum { NO_CLAIM = -1, PREPARED, SAME_KEY, MORE_GENERAL };

/* For a call that is aimed at the variant's instance. */
static int64_t rank_of(const cutile_kernel *kernel, ct_instance *instance,
                       const ct_variant *variant, ct_call *call)
{
    const cutile_module *module = kernel->family->module;
    ct_hints wanted = kernel->hints, has = variant->hints;
    if (variant->program && ((wanted.warps && wanted.warps != has.warps) ||
                             (wanted.stages && wanted.stages != has.stages)))
        return NO_CLAIM;
    call->hints = has;
    bool has_key = ct_keys_equal(call->contract, &variant->key, &call->key);
    bool is_prepared = has_key && is_prepared_for(variant, kernel, call->open);
    if (!module->frozen)
        return is_prepared ? PREPARED : NO_CLAIM;
    if (!has_key && ct_find_covering_variant(instance, call) != variant)
        return NO_CLAIM;
    if (!module->batch_invariant)
        return is_prepared ? PREPARED : has_key ? SAME_KEY : MORE_GENERAL;
    /* A length can change the tensors' classes, so only the whole axes may count. */
    int64_t padded = 0;
    for (int i = 0; i < call->contract->whole_axis_count; i++)
        padded += variant->key.whole_axes[i].width;
    return padded;
}

/* Ties go to the widest config, in whatever order the variants were made. */
static bool beats(const claim *a, const claim *b)
{
    if (a->rank != b->rank)
        return a->rank < b->rank;
    if (a->seconds != b->seconds)
        return a->seconds < b->seconds;
    const int64_t *x = a->choice.instance->generics.values,
                  *y = b->choice.instance->generics.values;
    for (int g = 0; g < CT_MAX_GENERICS; g++)
        if (x[g] != y[g])
            return x[g] > y[g];
    return memcmp(&a->choice.hints, &b->choice.hints, sizeof(ct_hints)) < 0;
}

static double estimate_seconds(const cutile_kernel *kernel, const ct_variant *variant,
                               const ct_sizes *sizes)
{
    const cutile_module *module = kernel->family->module;
    if (!variant->program || module->batch_invariant)
        return 0;
    return ct_estimate_time(&ct_fitted_model, &module->target, ct_program_cost(variant->program),
                            sizes, kernel->split, NULL)
        .seconds;
}

/* The fastest made variant that is right for the call; its instance is NULL if there is none. */
static ct_choice best_made(const cutile_kernel *kernel, const ct_generics *wanted, ct_call *call)
{
    claim best = {0};
    ct_sizes sizes;
    ct_sizes_of_call(call, &sizes);
    bool is_wide = call->key.wide;
    for (ct_instance *instance = kernel->family->instances; instance; instance = instance->next) {
        const ct_variant *variant = instance->variants;
        call->key.wide = is_wide;
        if (!variant || !ct_instance_serves(instance, wanted, call->open))
            continue;
        call->contract = NULL; /* the last widths may have failed their checks half way */
        if (ct_take_choice(kernel, &(ct_choice){.instance = instance}, call, NULL) != CUTILE_OK)
            continue;
        if (!variant->program)
            ct_classify_for_cpu(call);
        for (; variant; variant = variant->next) {
            claim found = {{instance, variant->hints, 0},
                           .rank = rank_of(kernel, instance, variant, call)};
            if (found.rank == NO_CLAIM || (best.choice.instance && found.rank > best.rank))
                continue;
            found.seconds = estimate_seconds(kernel, variant, &sizes);
            if (!best.choice.instance || beats(&found, &best))
                best = found;
        }
    }
    call->key.wide = is_wide;
    call->contract = NULL;
    return best.choice;
}

/* Aims the call at widths that owe nothing to earlier launches, and leaves their requirements. */
static cutile_status start_afresh(const cutile_kernel *kernel, ct_instance *instance, ct_call *call,
                                  cutile_error **error)
{
    bool is_wide = call->key.wide;
    ct_aim_call(call, kernel, instance);
    CT_TRY(ct_check_shapes(call, error));
    call->key.wide |= is_wide;
    ct_classify_lengths(call);
    return CUTILE_OK;
}

static cutile_status decide(const cutile_kernel *kernel, const ct_target *target, ct_call *call,
                            ct_choice *choice, cutile_error **error)
{
    const cutile_module *module = kernel->family->module;
    ct_instance *checked = choice->instance;
    ct_generics wanted;
    CT_TRY(ct_read_generics(kernel, call, &wanted, error));
    bool is_own = target->arch == module->target.arch;
    if (is_own) {
        *choice = best_made(kernel, &wanted, call);
        if (choice->instance)
            return CUTILE_OK;
    }
    ct_instance *plain = ct_find_instance(kernel->family, &wanted);
    *choice = (ct_choice){plain ? plain : checked, kernel->hints, 0};
    CT_TRY(start_afresh(kernel, choice->instance, call, error));
    /* With no code to run, the launch goes on to be refused for the right reason. */
    if (is_own && module->frozen)
        return CUTILE_OK;
    bool is_cpu = module->device && !ct_is_gpu(module->device);
    return module->compiler->choose_config(kernel, is_own && is_cpu ? NULL : target, &wanted, call,
                                           choice, error);
}

static cutile_status choose_anew(const cutile_kernel *kernel, const ct_target *target,
                                 ct_call *call, ct_choice *choice, cutile_error **error)
{
    CT_TRY(decide(kernel, target, call, choice, error));
    return ct_take_choice(kernel, choice, call, error);
}

cutile_status ct_select_config_on(const cutile_kernel *kernel, const ct_target *target,
                                  ct_call *call, ct_instance **instance, cutile_error **error)
{
    ct_choice choice = {.instance = *instance};
    CT_TRY(choose_anew(kernel, target, call, &choice, error));
    *instance = choice.instance;
    return CUTILE_OK;
}

cutile_status ct_select_config(const cutile_kernel *kernel, ct_call *call, ct_instance **instance,
                               cutile_error **error)
{
    ct_family *family = kernel->family;
    /* A partial call has no value for an unknown scalar. */
    bool is_memorable = !call->is_partial || !call->signature->requires_widths;
    uint64_t hash = ct_hash_launch(kernel, *instance, call);
    ct_choice choice = {.instance = *instance};
    call->hash = hash;
    if (is_memorable && ct_recall_choice(family, hash, &choice)) {
        CT_TRY(ct_take_choice(kernel, &choice, call, error));
    } else {
        CT_TRY(choose_anew(kernel, &family->module->target, call, &choice, error));
        if (is_memorable)
            ct_remember_choice(family, hash, &choice);
    }
    *instance = choice.instance;
    return CUTILE_OK;
}

void ct_choose_split(ct_checked_launch *launch, const ct_program *program)
{
    ct_family *family = launch->kernel->family;
    ct_call *call = &launch->call;
    uint64_t hash =
        call->open ? call->hash : ct_hash_launch(launch->kernel, launch->instance, call);
    ct_choice choice;
    if (call->open || !ct_recall_choice(family, hash, &choice)) {
        ct_sizes sizes;
        ct_sizes_of_call(call, &sizes);
        ct_estimate estimate =
            ct_estimate_time(&ct_fitted_model, &family->module->target, ct_program_cost(program),
                             &sizes, 0, ct_program_split_clusters(program));
        choice = (ct_choice){launch->instance, call->hints, estimate.split};
        ct_remember_choice(family, hash, &choice);
    }
    call->split = choice.split;
}
