/* The configs that serve a class: a few that are fast at its points, one for large extents, and any
 * that requirements on widths call for. */
#include "jit/serve/serve.h"

#include <math.h>

/* Each costs a compilation, and classes with ragged rows are slow with any config. */
enum { MOST_RAGGED_CONFIGS = 4 };

/* A config that is this near the best for large extents will do for them. */
static const double large_margin = 1.03;

typedef struct {
    ct_worklist *work;
    ct_demand *demand;
    const ct_served_class *class;
    ct_config_space *space; /* NULL if nothing is to be estimated */
    CT_LIST(ct_choice) configs;
} selection;

static bool move_to(selection *s, int point)
{
    return ct_move_probe(&s->demand->probe, s->class->points.at[point].extents, &s->class->key);
}

static void add_config(selection *s, ct_choice config)
{
    if (!s->demand->target)
        config.hints = (ct_hints){0};
    for (int i = 0; i < s->configs.count; i++)
        if (s->configs.at[i].instance == config.instance &&
            ct_hints_equal(s->configs.at[i].hints, config.hints))
            return;
    CT_PUSH(s->work->c, s->configs, config);
}

static bool accepts(selection *s, const ct_choice *config)
{
    ct_probe *probe = &s->demand->probe;
    return ct_take_choice(&probe->kernel, config, &probe->call, NULL) == CUTILE_OK;
}

/* Adds what a launch at the point would get if nothing were prepared, unless it would be refused.
 */
static cutile_status add_pick(selection *s, int point, cutile_error **error)
{
    ct_demand *demand = s->demand;
    ct_choice config;
    if (!move_to(s, point))
        return CUTILE_OK;
    CT_TRY(ct_pick_config(&demand->probe.kernel, demand->target, &demand->given,
                          &demand->probe.call, &config, error));
    if (accepts(s, &config))
        add_config(s, config);
    return CUTILE_OK;
}

/* Its instance is NULL if it fails the proof, or the requirements at all the points. */
static cutile_status try_candidate(selection *s, int index, ct_choice *config, cutile_error **error)
{
    ct_probe *probe = &s->demand->probe;
    bool varies = probe->call.signature->requires_widths;
    *config = (ct_choice){0};
    for (int i = 0; i < s->class->points.count && !config->instance; i++) {
        if (i > 0 && s->class->points.at[i].weight == 0)
            continue;
        if (!move_to(s, i))
            continue;
        CT_TRY(ct_try_candidate(&probe->kernel, s->space, &s->space->candidates[index],
                                &probe->call, config, error));
        if (!varies)
            break;
    }
    return CUTILE_OK;
}

static cutile_status add_cover(selection *s, int most, cutile_error **error)
{
    ct_compilation *c = s->work->c;
    CT_LIST(ct_sample) samples = {0};
    for (int i = 0; i < s->class->points.count; i++) {
        const ct_point *point = &s->class->points.at[i];
        ct_sample sample = {.weight = point->weight};
        if (point->weight == 0)
            continue;
        for (int e = 0; e < s->demand->model->signature->extent_count; e++)
            ct_set_size(&sample.sizes, e, point->extents[e]);
        CT_PUSH(c, samples, sample);
    }
    bool *is_barred = CT_NEW_ARRAY(c, bool, s->space->count);
    for (bool is_sound = false; !is_sound;) {
        ct_shortlist list = {0};
        if (!ct_cover_samples(&ct_fitted_model, s->space, samples.at, samples.count, is_barred,
                              most, &list))
            return ct_no_memory(error);
        is_sound = true;
        s->configs.count = 0;
        for (int i = 0; i < list.count; i++) {
            ct_choice config;
            CT_TRY(try_candidate(s, list.at[i], &config, error));
            is_barred[list.at[i]] = !config.instance;
            is_sound &= config.instance != NULL;
            if (config.instance)
                add_config(s, config);
        }
    }
    return CUTILE_OK;
}

static int most_configs(const selection *s)
{
    const ct_call *model = s->demand->model;
    for (int p = 0; p < model->signature->param_count; p++)
        if (s->class->key.tensors[p].whole_vectors < model->key.tensors[p].whole_vectors)
            return MOST_RAGGED_CONFIGS;
    return CT_MOST_CONFIGS;
}

/* Along one extent, launches get what they would unprepared, if that takes few enough configs. */
static cutile_status add_for_speed(selection *s, cutile_error **error)
{
    const ct_served_class *class = s->class;
    uint64_t varied = 0;
    const int64_t *first = NULL;
    for (int i = 0; i < class->points.count; i++) {
        const int64_t *extents = class->points.at[i].extents;
        if (class->points.at[i].weight == 0)
            continue;
        first = first ? first : extents;
        for (int e = 0; e < s->demand->model->signature->extent_count; e++)
            varied |= (uint64_t)(extents[e] != first[e]) << e;
    }
    int most = most_configs(s);
    bool is_line = !(varied & (varied - 1));
    for (int i = 0; s->space && is_line && i < class->points.count && s->configs.count <= most; i++)
        if (class->points.at[i].weight > 0)
            CT_TRY(add_pick(s, i, error));
    if (s->space && (!is_line || s->configs.count > most))
        CT_TRY(add_cover(s, most - 1, error));
    for (int i = 0; i < class->points.count && s->configs.count == 0; i++)
        CT_TRY(add_pick(s, i, error));
    return CUTILE_OK;
}

static bool is_candidate(const selection *s, const ct_choice *config, int index)
{
    const ct_candidate *candidate = &s->space->candidates[index];
    ct_generics generics = ct_generics_of(s->space, candidate);
    return ct_hints_equal(candidate->hints, config->hints) &&
           ct_instance_serves(config->instance, &generics, UINT32_MAX);
}

/* Leaves the config that is fastest for large extents first. */
static cutile_status add_for_large_extents(selection *s, bool may_add, cutile_error **error)
{
    const ct_call *call = &s->demand->probe.call;
    (void)move_to(s, 0);
    ct_sizes sizes;
    ct_large_sizes(call, s->demand->kernel->extents.mask | s->demand->probe.base->whole_extents,
                   &sizes);
    ct_ranked *ranked = CT_NEW_ARRAY(s->work->c, ct_ranked, s->space->count);
    ct_rank_candidates(s->space, &sizes, s->demand->kernel->split, ranked);
    int best = 0;
    double seconds = INFINITY;
    for (int r = s->space->count; r-- > 0;)
        for (int i = 0; i < s->configs.count; i++)
            if (is_candidate(s, &s->configs.at[i], ranked[r].index))
                best = i, seconds = ranked[r].estimate.seconds;
    ct_choice config = {0};
    for (int r = 0; may_add && !config.instance && r < s->space->count &&
                    ranked[r].estimate.seconds * large_margin < seconds;
         r++)
        CT_TRY(try_candidate(s, ranked[r].index, &config, error));
    if (config.instance) {
        best = s->configs.count;
        CT_PUSH(s->work->c, s->configs, config);
    }
    if (best > 0) {
        config = s->configs.at[best];
        s->configs.at[best] = s->configs.at[0];
        s->configs.at[0] = config;
    }
    return CUTILE_OK;
}

static cutile_status add_for_requirements(selection *s, cutile_error **error)
{
    for (int point = 0; point < s->class->points.count; point++) {
        bool needs_config = move_to(s, point);
        for (int i = 0; needs_config && i < s->configs.count; i++)
            needs_config = !accepts(s, &s->configs.at[i]);
        if (needs_config)
            CT_TRY(add_pick(s, point, error));
    }
    return CUTILE_OK;
}

static cutile_status select_configs(selection *s, cutile_error **error)
{
    ct_demand *demand = s->demand;
    ct_probe *probe = &demand->probe;
    bool is_invariant = demand->kernel->family->module->batch_invariant;
    if (demand->target && !is_invariant) {
        ct_aim_call(&probe->call, &probe->kernel, probe->base);
        probe->call.key = s->class->key;
        CT_TRY(ct_find_space(&probe->kernel, demand->target, &demand->given, &probe->call,
                             &s->space, error));
        s->space = s->space->count ? s->space : NULL;
    }
    bool is_new = s->configs.count == 0;
    if (is_new)
        CT_TRY(add_for_speed(s, error));
    if (s->space)
        CT_TRY(add_for_large_extents(s, !is_new || s->configs.count < CT_MOST_CONFIGS, error));
    return probe->call.signature->requires_widths && !is_invariant ? add_for_requirements(s, error)
                                                                   : CUTILE_OK;
}

/* A whole axis may be as long as a width makes it. */
static ct_variant_key key_for(selection *s, const ct_choice *config)
{
    ct_variant_key key = s->class->key;
    const ct_call *call = &s->demand->probe.call;
    if (call->open && s->demand->target && move_to(s, 0) && accepts(s, config))
        for (int i = 0; i < call->contract->whole_axis_count; i++)
            if (call->launch.whole_lengths[i] >= 0)
                key.whole_axes[i] = call->key.whole_axes[i];
    return key;
}

cutile_status ct_add_configs(ct_worklist *work, ct_demand *demand, ct_served_class *class,
                             const ct_choice *made, int made_count, cutile_error **error)
{
    selection s = {work, demand, class, NULL, {0}};
    for (int i = 0; i < made_count; i++)
        add_config(&s, made[i]);
    if (demand->model->open)
        CT_TRY(select_configs(&s, error));
    else if (made_count == 0)
        add_config(&s, (ct_choice){demand->probe.base, demand->model->hints, 0});
    class->first = work->items.count;
    class->count = s.configs.count;
    for (int i = 0; i < s.configs.count; i++) {
        ct_work_item item = {demand, s.configs.at[i], key_for(&s, &s.configs.at[i]),
                             .group = work->group_count};
        CT_PUSH(work->c, work->items, item);
    }
    work->group_count++;
    return CUTILE_OK;
}
