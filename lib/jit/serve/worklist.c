/* The list of variants to make, and making them. */
#include "jit/serve/serve.h"

cutile_status ct_begin_work(ct_worklist *work, const cutile_module *module, cutile_error **error)
{
    *work = (ct_worklist){.c = ct_compilation_create(&module->source)};
    return work->c ? CUTILE_OK : ct_no_memory(error);
}

void ct_end_work(ct_worklist *work)
{
    for (int i = 0; i < work->items.count; i++)
        cutile_error_destroy(work->items.at[i].problem);
    ct_compilation_destroy(work->c);
}

typedef struct {
    ct_worklist *work;
    ct_planner *plan;
    void *data;
    cutile_error **error;
    cutile_status status;
} planning;

static void run_planner(ct_compilation *c, void *data)
{
    (void)c;
    planning *job = data;
    job->status = job->plan(job->work, job->data, job->error);
}

cutile_status ct_plan_work(ct_worklist *work, ct_planner *plan, void *data, cutile_error **error)
{
    planning job = {work, plan, data, error, CUTILE_OK};
    CT_TRY(ct_outcome_status(work->c, ct_compilation_run(work->c, run_planner, &job), error));
    return job.status;
}

static bool is_listed(const ct_worklist *work, const ct_demand *demand, const ct_variant_key *key,
                      const ct_choice *config)
{
    for (int i = 0; i < work->items.count; i++) {
        const ct_work_item *item = &work->items.at[i];
        if (item->demand == demand &&
            ct_keys_equal(item->config.instance->contract, &item->key, key) &&
            (!config || (item->config.instance == config->instance &&
                         ct_hints_equal(item->config.hints, config->hints))))
            return true;
    }
    return false;
}

void ct_add_fallback(ct_worklist *work, const ct_demand *demand, const ct_served_class *class,
                     const ct_variant_key *key)
{
    /* Where requirements rule widths out, no one config is right for every launch. */
    bool needs_all = demand->kernel->family->signature->requires_widths;
    if (!needs_all && is_listed(work, demand, key, NULL))
        return;
    for (int i = 0; i < class->count; i++) {
        ct_work_item item = {.demand = demand,
                             .config = work->items.at[class->first + i].config,
                             .key = *key,
                             .group = work->group_count,
                             .is_fallback = true,
                             .is_spare = i > 0 && !needs_all};
        if (!is_listed(work, demand, key, &item.config))
            CT_PUSH(work->c, work->items, item);
    }
    work->group_count++;
}

typedef struct {
    ct_work_item *items;
    ct_maker *make;
    void *data;
} making;

static void make_item(const making *job, ct_work_item *item)
{
    const ct_instance *instance = item->config.instance;
    ct_call call = {.source = &instance->module->source,
                    .signature = instance->signature,
                    .contract = instance->contract,
                    .generics = instance->description,
                    .hints = item->config.hints,
                    .key = item->key};
    if (job->make(item, &call, job->data, &item->made, &item->problem) != CUTILE_OK)
        item->made = NULL;
}

static void make_unless_spare(void *data, int index)
{
    const making *job = data;
    if (!job->items[index].is_spare)
        make_item(job, &job->items[index]);
}

static cutile_status take_problem(ct_work_item *item, cutile_error **error)
{
    cutile_error *problem = item->problem;
    item->problem = NULL;
    return ct_pass_error(problem, error);
}

/* A tile that fits the GPU for one key may not fit for another; that variant is left out. */
static cutile_status finish_group(const making *job, ct_work_item *first, const ct_work_item *end,
                                  cutile_error **error)
{
    bool has_code = false;
    for (ct_work_item *item = first; item < end; item++) {
        if (item->is_spare && !has_code)
            make_item(job, item);
        has_code |= item->made != NULL;
        cutile_status status = cutile_error_status(item->problem);
        if (item->problem && status != CUTILE_PROGRAM_REFUSED && status != CUTILE_LAUNCH_REFUSED)
            return take_problem(item, error);
    }
    return has_code || first->is_fallback ? CUTILE_OK : take_problem(first, error);
}

cutile_status ct_do_work(ct_worklist *work, ct_maker *make, void *data, cutile_error **error)
{
    int count = work->items.count - work->done;
    if (count == 0)
        return CUTILE_OK;
    making job = {work->items.at + work->done, make, data};
    work->done += count;
    ct_run_in_parallel(count, ct_count_compiling_threads(), make_unless_spare, &job);
    for (int first = 0, end = 0; first < count; first = end) {
        while (end < count && job.items[end].group == job.items[first].group)
            end++;
        CT_TRY(finish_group(&job, job.items + first, job.items + end, error));
    }
    return CUTILE_OK;
}
