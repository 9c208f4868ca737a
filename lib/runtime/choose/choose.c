/* A class of launches that is prepared, or whose module is frozen, chooses among the variants that
 * were made. Any other asks the compiler, which knows every config. */
#include "runtime/choose/choose.h"

#include <math.h>

void ct_sizes_of_call(const ct_call *call, ct_sizes *sizes)
{
    sizes->ragged = 0;
    for (int e = 0; e < call->contract->extent_count; e++)
        ct_set_size(sizes, e, call->launch.extents[e]);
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
    if (status == CUTILE_OK)
        ct_classify_lengths(call);
    return status;
}

static bool may_take(const cutile_kernel *kernel, const ct_call *call, const ct_variant *variant)
{
    const cutile_module *module = kernel->family->module;
    ct_hints wanted = kernel->hints, has = variant->hints;
    if ((wanted.warps && wanted.warps != has.warps) ||
        (wanted.stages && wanted.stages != has.stages))
        return false;
    if (!variant->program)
        return true;
    if (module->frozen)
        return ct_key_covers(call->contract, &variant->key, &call->key) &&
               ct_program_is_usable(variant->program);
    return variant->is_prepared && ct_keys_equal(call->contract, &variant->key, &call->key);
}

/* Ties go to the same config in whatever order the variants were made. */
static bool precedes(const ct_choice *a, const ct_choice *b)
{
    int order = memcmp(a->instance->generics.values, b->instance->generics.values,
                       sizeof a->instance->generics.values);
    return order ? order < 0 : memcmp(&a->hints, &b->hints, sizeof a->hints) < 0;
}

/* The fastest made variant that is right for the call; its instance is NULL if there is none. */
static ct_choice best_made(const cutile_kernel *kernel, const ct_generics *wanted, ct_call *call)
{
    const ct_family *family = kernel->family;
    ct_choice best = {0};
    double shortest = INFINITY;
    ct_sizes sizes;
    ct_sizes_of_call(call, &sizes);
    for (ct_instance *instance = family->instances; instance; instance = instance->next) {
        if (!instance->variants || !ct_instance_serves(instance, wanted, call->open) ||
            ct_take_choice(kernel, &(ct_choice){.instance = instance}, call, NULL) != CUTILE_OK)
            continue;
        for (const ct_variant *variant = instance->variants; variant; variant = variant->next) {
            if (!may_take(kernel, call, variant))
                continue;
            double seconds = !variant->program
                                 ? 0
                                 : ct_estimate_time(&ct_fitted_model, &family->module->target,
                                                    ct_program_cost(variant->program), &sizes,
                                                    kernel->split, NULL)
                                       .seconds;
            ct_choice found = {instance, variant->hints, 0};
            if (!best.instance || seconds < shortest ||
                (seconds == shortest && precedes(&found, &best))) {
                best = found;
                shortest = seconds;
            }
        }
    }
    return best;
}

static cutile_status decide(const cutile_kernel *kernel, const ct_target *target, ct_call *call,
                            ct_choice *choice, cutile_error **error)
{
    const cutile_module *module = kernel->family->module;
    ct_instance *checked = choice->instance;
    ct_generics wanted;
    CT_TRY(ct_read_generics(kernel, call, &wanted, error));
    bool is_own = target->arch == module->target.arch;
    bool is_cpu = module->device && !ct_is_gpu(module->device);
    if (is_own && (module->frozen || !is_cpu)) {
        *choice = best_made(kernel, &wanted, call);
        if (choice->instance)
            return CUTILE_OK;
        /* With no code to run, the launch goes on to be refused for the right reason. */
        *choice = (ct_choice){checked, kernel->hints, 0};
        if (module->frozen)
            return CUTILE_OK;
        (void)ct_take_choice(kernel, choice, call, NULL);
    }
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
