/* Makes a config space: each proposal is taken as far as GPU IR, which shows whether it fits and
 * what it costs. Nothing is proved or assembled until it is chosen. */
#include "jit/choose/space.h"

#include "codegen/cost/cost.h"
#include "jit/cache.h"
#include "runtime/launch/trace.h"
#include "tile_ir/passes.h"

typedef struct {
    const ct_family *family;
    const ct_launch_class *class;
    const ct_generics *generics;
    ct_hints hints;
    ct_cost *cost;
} weighing;

static void weigh(ct_compilation *c, void *data)
{
    const weighing *job = data;
    const cutile_module *module = job->family->module;
    const ct_variant_key *key = &job->class->key;
    ct_binding bindings[CT_MAX_GENERICS];
    ct_bind_generics(job->generics, bindings);
    ct_kernel *kernel = ct_instantiate(c, module->unit, job->family->index, bindings);
    for (int i = 0; i < kernel->whole_axes.count; i++)
        if (!key->whole_axes[i].width)
            ct_abandon(c);
    uint8_t same_as[CT_MAX_PARAMS];
    bool repeats_views = false;
    for (int p = 0; p < kernel->params.count; p++)
        repeats_views |= (same_as[p] = key->tensors[p].same_as) != p;
    if (repeats_views)
        ct_merge_tensors(kernel, same_as);
    ct_replace_hints(kernel, job->hints);
    ct_codegen_options options = ct_scheduling_options(module, job->class->target);
    options.is_unverified = true;
    ct_count_cost(ct_schedule(c, kernel, key, &options), kernel, job->cost);
}

cutile_status ct_weigh_config(const ct_family *family, const ct_launch_class *class,
                              const ct_generics *generics, ct_hints hints, ct_cost *cost,
                              bool *fits, cutile_error **error)
{
    ct_compilation *c = ct_compilation_create(&family->module->source);
    weighing job = {family, class, generics, hints, cost};
    ct_outcome outcome = c ? ct_compilation_run(c, weigh, &job) : CT_OUT_OF_MEMORY;
    ct_compilation_destroy(c);
    *fits = outcome == CT_DONE;
    return outcome == CT_OUT_OF_MEMORY ? ct_no_memory(error) : CUTILE_OK;
}

ct_generics ct_generics_of(const ct_config_space *space, const ct_candidate *candidate)
{
    ct_generics generics = space->class.given;
    generics.mask |= space->class.open;
    for (uint32_t left = space->class.open; left; left &= left - 1)
        generics.values[__builtin_ctz(left)] = candidate->widths[__builtin_ctz(left)];
    return generics;
}

typedef struct {
    const ct_family *family;
    ct_config_space *space;
    CT_LIST(ct_candidate) found;
} exploration;

/* Gives whether one of them fits without spilling. */
static bool add_proposals(ct_compilation *c, exploration *job, bool is_lenient)
{
    const ct_config_space *space = job->space;
    const ct_launch_class *class = &space->class;
    ct_proposals proposals =
        ct_propose_configs(c, ct_instance_ir(space->base), &class->key, &class->target, class->open,
                           space->base->generics.values, is_lenient);
    bool has_sound = false;
    for (const ct_proposal *p = proposals.at; p && p < proposals.at + proposals.count; p++) {
        ct_candidate candidate = {.hints = class->hints};
        if ((p->warps && class->hints.warps) || (p->stages && class->hints.stages))
            continue;
        candidate.hints.warps |= p->warps;
        candidate.hints.stages |= p->stages;
        memcpy(candidate.widths, p->values, sizeof candidate.widths);
        ct_generics generics = ct_generics_of(space, &candidate);
        bool fits;
        if (ct_weigh_config(job->family, class, &generics, candidate.hints, &candidate.cost, &fits,
                            NULL) != CUTILE_OK)
            ct_run_out_of_memory(c);
        if (fits)
            CT_PUSH(c, job->found, candidate);
        has_sound |= fits && !candidate.cost.spilled_registers;
    }
    return has_sound;
}

static void explore(ct_compilation *c, void *data)
{
    exploration *job = data;
    bool has_sound = add_proposals(c, job, false) || add_proposals(c, job, true);
    int kept = 0;
    for (int i = 0; i < job->found.count; i++)
        if (!has_sound || !job->found.at[i].cost.spilled_registers)
            job->found.at[kept++] = job->found.at[i];
    job->found.count = kept;
}

/* The space and its candidates are one block. */
static cutile_status fill_space(const ct_family *family, ct_compilation *c, ct_config_space *begun,
                                ct_config_space **space, cutile_error **error)
{
    exploration job = {.family = family, .space = begun};
    ct_cache_key key;
    bool uses_cache = ct_make_space_key(c, begun, &key);
    ct_cache_entry entry = {0};
    if (!uses_cache || !ct_read_cache(c, family->module, &key, &entry)) {
        CT_TRY(ct_outcome_status(c, ct_compilation_run(c, explore, &job), error));
        entry = (ct_cache_entry){.candidate_count = job.found.count, .candidates = job.found.at};
        if (uses_cache)
            ct_write_cache(c, family->module, &key, &entry);
    }
    size_t bytes = (size_t)entry.candidate_count * sizeof(ct_candidate);
    if (!(*space = ct_heap_alloc(sizeof **space + bytes)))
        return ct_no_memory(error);
    **space = *begun;
    (*space)->count = entry.candidate_count;
    (*space)->candidates = bytes ? memcpy(*space + 1, entry.candidates, bytes) : NULL;
    return CUTILE_OK;
}

static bool is_same_card(const ct_target *a, const ct_target *b)
{
    return a->arch == b->arch && a->features == b->features && a->shared_limit == b->shared_limit &&
           a->processors == b->processors && a->memory_rate == b->memory_rate;
}

static bool is_same_class(const ct_contract *contract, const ct_launch_class *a,
                          const ct_launch_class *b)
{
    return a->given.mask == b->given.mask && is_same_card(&a->target, &b->target) &&
           memcmp(a->given.values, b->given.values, sizeof a->given.values) == 0 &&
           ct_hints_equal(a->hints, b->hints) && ct_keys_equal(contract, &a->key, &b->key);
}

static cutile_status add_space(ct_family *family, ct_config_space *begun, ct_config_space **space,
                               cutile_error **error)
{
    ct_compilation *c = ct_compilation_create(&family->module->source);
    if (!c)
        return ct_no_memory(error);
    ct_begin_range("choose", family->signature->name);
    cutile_status status = fill_space(family, c, begun, space, error);
    ct_end_range();
    ct_compilation_destroy(c);
    if (status == CUTILE_OK) {
        (*space)->next = family->spaces;
        family->spaces = *space;
    }
    return status;
}

cutile_status ct_find_space(const cutile_kernel *kernel, const ct_target *target,
                            const ct_generics *given, const ct_call *call, ct_config_space **space,
                            cutile_error **error)
{
    ct_family *family = kernel->family;
    ct_instance *base = ct_find_instance(family, given);
    if (!base)
        CT_TRY(ct_make_instance(family, given, &base, error));
    ct_config_space begun = {.base = base,
                             .class = {.given.mask = given->mask,
                                       .open = call->open,
                                       .hints = kernel->hints,
                                       .target = *target}};
    for (uint32_t left = given->mask; left; left &= left - 1)
        begun.class.given.values[__builtin_ctz(left)] = given->values[__builtin_ctz(left)];
    ct_copy_key(call->contract, &begun.class.key, &call->key);

    pthread_mutex_lock(&family->spaces_lock);
    *space = family->spaces;
    while (*space && !is_same_class(call->contract, &(*space)->class, &begun.class))
        *space = (*space)->next;
    cutile_status status = *space ? CUTILE_OK : add_space(family, &begun, space, error);
    pthread_mutex_unlock(&family->spaces_lock);
    return status;
}

void ct_destroy_spaces(ct_family *family)
{
    for (ct_config_space *space = family->spaces, *next; space; space = next) {
        next = space->next;
        ct_heap_free(space);
    }
}
