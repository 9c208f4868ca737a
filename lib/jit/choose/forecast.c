/* The cost model's figures for an explanation. */
#include "codegen/explain/explain.h"
#include "jit/choose/space.h"

#include <inttypes.h>

static const char *defines_of(ct_compilation *c, const ct_signature *signature, uint32_t generics,
                              const int64_t *values, ct_hints hints)
{
    ct_text text = {0};
    for (uint32_t left = generics; left; left &= left - 1)
        ct_append(c, &text, "%s%s=%" PRId64, text.data ? " " : "",
                  signature->generics[__builtin_ctz(left)].name, values[__builtin_ctz(left)]);
    if (hints.warps)
        ct_append(c, &text, " " CT_WARPS_DEFINE "=%d", hints.warps);
    if (hints.stages)
        ct_append(c, &text, " " CT_STAGES_DEFINE "=%d", hints.stages);
    return text.data;
}

static void add_runners_up(const ct_preview *p, const ct_config_space *space, const ct_sizes *sizes,
                           int split, ct_forecast *f)
{
    const ct_call *call = p->call;
    ct_ranked *ranked = CT_NEW_ARRAY(p->c, ct_ranked, space->count);
    ct_rank_candidates(space, sizes, split, ranked);
    f->candidate_count = space->count;
    for (int i = 0; i < space->count && f->runner_up_count < CT_MOST_RUNNERS_UP; i++) {
        const ct_candidate *candidate = &space->candidates[ranked[i].index];
        ct_generics generics = ct_generics_of(space, candidate);
        bool is_chosen = ct_hints_equal(candidate->hints, call->hints);
        for (uint32_t left = call->open; left; left &= left - 1)
            is_chosen &= generics.values[__builtin_ctz(left)] ==
                         p->instance->generics.values[__builtin_ctz(left)];
        if (is_chosen)
            continue;
        const char *defines =
            defines_of(p->c, call->signature, call->open, generics.values, candidate->hints);
        if (ranked[i].estimate.split > 1)
            defines =
                ct_format(p->c, "%s " CT_SPLIT_DEFINE "=%d", defines, ranked[i].estimate.split);
        f->runners_up[f->runner_up_count++] = (ct_runner_up){defines, ranked[i].estimate.seconds};
    }
}

const ct_forecast *ct_make_forecast(const ct_preview *p, const ct_config_space *space,
                                    const ct_cost *cost, int split, const int *clusters)
{
    const ct_call *call = p->call;
    ct_sizes sizes;
    ct_sizes_of_call(call, &sizes);
    ct_estimate estimate =
        ct_estimate_time(&ct_fitted_model, &p->target, cost, &sizes, split, clusters);
    ct_forecast *f = CT_NEW(p->c, ct_forecast);
    *f = (ct_forecast){
        .widths = defines_of(p->c, call->signature, call->open, p->instance->generics.values,
                             (ct_hints){0}),
        .typical_extent = CT_TYPICAL_EXTENT,
        .seconds = estimate.seconds,
        .split = estimate.split,
        .work_tiles = estimate.work_tiles,
        .waves = estimate.waves,
        .idle_processors = estimate.idle_processors,
    };
    ct_text assumed = {0};
    for (int e = 0; e < call->contract->extent_count; e++)
        if (call->launch.extents[e] < 0)
            ct_append(p->c, &assumed, "%s%s", assumed.data ? ", " : "",
                      call->signature->extent_names[e]);
    f->assumed_extents = assumed.data;
    for (int e = 0; e < call->contract->extent_count; e++)
        if (call->launch.extents[e] < 0 && ct_extents_counting_segments(call->contract) >> e & 1)
            f->typical_segments = CT_TYPICAL_SEGMENTS;
    if (space && space->count)
        add_runners_up(p, space, &sizes, split, f);
    return f;
}
