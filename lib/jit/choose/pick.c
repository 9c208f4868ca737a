/* The config for a launch that nothing has prepared: the fastest of its shortlist that passes the
 * proof and the requirements; else the fastest of the others; else any plain widths that do. */
#include "jit/choose/space.h"

#include <stdlib.h>

enum { MOST_FAILED_TRIES = 48 };

static int by_time(const void *left, const void *right)
{
    const ct_ranked *a = left, *b = right;
    if (a->estimate.seconds != b->estimate.seconds)
        return a->estimate.seconds < b->estimate.seconds ? -1 : 1;
    return a->index - b->index;
}

static void rank(const ct_config_space *space, const ct_sizes *sizes, int split, ct_ranked *ranked,
                 int count)
{
    for (ct_ranked *r = ranked; r < ranked + count; r++)
        r->estimate = ct_estimate_time(&ct_fitted_model, &space->class.target,
                                       &space->candidates[r->index].cost, sizes, split, NULL);
    qsort(ranked, (size_t)count, sizeof *ranked, by_time);
}

void ct_rank_candidates(const ct_config_space *space, const ct_sizes *sizes, int split,
                        ct_ranked *ranked)
{
    for (int i = 0; i < space->count; i++)
        ranked[i].index = i;
    rank(space, sizes, split, ranked, space->count);
}

/* A launch that gives one view twice needs a proof of its own. */
static cutile_status prove_views(ct_instance *instance, const ct_call *call, cutile_error **error)
{
    if (!ct_repeats_a_view(call) || ct_find_variant(instance, call))
        return CUTILE_OK;
    ct_compilation *c = ct_compilation_create(&instance->module->source);
    const ct_kernel *merged;
    cutile_status status =
        c ? ct_kernel_for_call(c, instance, call, &merged, error) : ct_no_memory(error);
    ct_compilation_destroy(c);
    return status;
}

static cutile_status try_generics(const cutile_kernel *kernel, const ct_generics *generics,
                                  ct_call *call, ct_choice *choice, cutile_error **error)
{
    cutile_error *problem = NULL;
    cutile_status status = CUTILE_OK;
    if (!(choice->instance = ct_find_instance(kernel->family, generics)))
        status = ct_make_instance(kernel->family, generics, &choice->instance, &problem);
    bool is_wide = call->key.wide;
    if (status == CUTILE_OK)
        status = ct_take_choice(kernel, choice, call, &problem);
    if (status == CUTILE_OK)
        status = prove_views(choice->instance, call, &problem);
    if (status != CUTILE_PROGRAM_REFUSED && status != CUTILE_LAUNCH_REFUSED)
        return ct_pass_error(problem, error);
    cutile_error_destroy(problem);
    call->key.wide = is_wide;
    choice->instance = NULL;
    return CUTILE_OK;
}

cutile_status ct_try_candidate(const cutile_kernel *kernel, const ct_config_space *space,
                               const ct_candidate *candidate, ct_call *call, ct_choice *choice,
                               cutile_error **error)
{
    ct_generics generics = ct_generics_of(space, candidate);
    choice->hints = candidate->hints;
    return try_generics(kernel, &generics, call, choice, error);
}

static cutile_status try_in_order(const cutile_kernel *kernel, const ct_config_space *space,
                                  const ct_ranked *ranked, int count, ct_call *call,
                                  ct_choice *choice, cutile_error **error)
{
    bool may_fail_often = call->signature->requires_widths;
    for (int i = 0; i < count && !choice->instance && (i < MOST_FAILED_TRIES || may_fail_often);
         i++) {
        CT_TRY(ct_try_candidate(kernel, space, &space->candidates[ranked[i].index], call, choice,
                                error));
    }
    return CUTILE_OK;
}

static cutile_status pick_by_estimate(const cutile_kernel *kernel, const ct_target *target,
                                      const ct_generics *given, ct_call *call, ct_choice *choice,
                                      cutile_error **error)
{
    ct_config_space *space;
    CT_TRY(ct_find_space(kernel, target, given, call, &space, error));
    bool is_invariant = kernel->family->module->batch_invariant;
    ct_sizes sizes;
    if (is_invariant)
        ct_large_sizes(call, 0, &sizes);
    else
        ct_sizes_of_call(call, &sizes);
    ct_shortlist list = {0};
    if (!call->signature->requires_widths && !is_invariant &&
        !ct_find_shortlist(kernel->family, space, &sizes, &list))
        return ct_no_memory(error);
    ct_ranked few[CT_MOST_CONFIGS];
    for (int i = 0; i < list.count; i++)
        few[i].index = list.at[i];
    rank(space, &sizes, kernel->split, few, list.count);
    CT_TRY(try_in_order(kernel, space, few, list.count, call, choice, error));
    if (choice->instance || !space->count)
        return CUTILE_OK;

    ct_ranked *all = ct_heap_alloc((size_t)space->count * sizeof *all);
    if (!all)
        return ct_no_memory(error);
    ct_rank_candidates(space, &sizes, kernel->split, all);
    cutile_status status = try_in_order(kernel, space, all, space->count, call, choice, error);
    ct_heap_free(all);
    return status;
}

static bool has_lengths(const ct_call *call)
{
    for (int i = 0; i < call->contract->whole_axis_count; i++)
        if (call->launch.whole_lengths[i] < 0)
            return false;
    return true;
}

static cutile_status pick(const cutile_kernel *kernel, const ct_target *target,
                          const ct_generics *given, ct_call *call, ct_choice *choice,
                          cutile_error **error)
{
    ct_family *family = kernel->family;
    choice->instance = NULL;
    if (target && has_lengths(call))
        CT_TRY(pick_by_estimate(kernel, target, given, call, choice, error));
    if (choice->instance)
        return CUTILE_OK;

    *choice = (ct_choice){.hints = kernel->hints};
    CT_TRY(try_generics(kernel, given, call, choice, error));
    ct_generics plain;
    for (int step = 0; !choice->instance && ct_plain_widths(given, call->open, step, &plain);
         step++)
        CT_TRY(try_generics(kernel, &plain, call, choice, error));
    /* The launch then fails as it does with the first widths. */
    return choice->instance ? CUTILE_OK : ct_make_instance(family, given, &choice->instance, error);
}

/* Picks as for contiguous tensors whose partitioned lengths are not known. */
static cutile_status pick_for_any_length(const cutile_kernel *kernel, const ct_target *target,
                                         const ct_generics *given, const ct_call *call,
                                         ct_choice *choice, cutile_error **error)
{
    const ct_contract *contract = call->contract;
    uint64_t hidden =
        ct_extents_in_ranges(contract, contract->partition, contract->partition_count) &
        ~ct_extents_in_ranges(contract, contract->whole_axes, contract->whole_axis_count);
    int64_t extents[CT_MAX_EXTENTS];
    for (int e = 0; e < contract->extent_count; e++)
        extents[e] = hidden >> e & 1 ? -1 : call->launch.extents[e];
    ct_variant_key key = {0};
    for (int p = 0; p < contract->param_count; p++) {
        int rank = contract->params[p].rank;
        key.tensors[p] =
            (ct_tensor_class){(int8_t)(rank - 1), rank > 0, rank > 0, call->key.tensors[p].same_as};
    }
    ct_probe *probe = ct_heap_alloc(sizeof *probe);
    cutile_status status =
        probe ? ct_begin_probe(probe, kernel, given, call, error) : ct_no_memory(error);
    if (status == CUTILE_OK) {
        (void)ct_move_probe(probe, extents, &key); /* it knows less than the call, which passed */
        status = pick(&probe->kernel, target, given, &probe->call, choice, error);
    }
    ct_heap_free(probe);
    return status;
}

cutile_status ct_pick_config(const cutile_kernel *kernel, const ct_target *target,
                             const ct_generics *given, ct_call *call, ct_choice *choice,
                             cutile_error **error)
{
    return kernel->family->module->batch_invariant
               ? pick_for_any_length(kernel, target, given, call, choice, error)
               : pick(kernel, target, given, call, choice, error);
}
