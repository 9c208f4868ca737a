/* Compiles for a launch and its ranges, and closes their classes. */
#include "jit/serve/serve.h"

typedef struct {
    ct_checked_launch *launch;
    const ct_ranges *ranges;
} preparing;

static cutile_status plan(ct_worklist *work, void *data, cutile_error **error)
{
    const preparing *job = data;
    const ct_checked_launch *launch = job->launch;
    ct_demand *demand = CT_NEW(work->c, ct_demand);
    demand->kernel = launch->kernel;
    demand->target = ct_is_gpu(launch->device) ? &launch->instance->module->target : NULL;
    demand->model = &launch->call;
    demand->ranges = job->ranges;
    CT_TRY(ct_read_generics(launch->kernel, &launch->call, &demand->given, error));
    CT_TRY(ct_find_classes(work, demand, error));
    for (int i = 0; i < demand->classes.count; i++)
        CT_TRY(ct_add_configs(work, demand, demand->classes.at[i], NULL, 0, error));
    return CUTILE_OK;
}

static cutile_status make(const ct_work_item *item, const ct_call *call, void *data,
                          const void **made, cutile_error **error)
{
    (void)data;
    const ct_variant *variant;
    CT_TRY(ct_make_variant(item->config.instance, call, &variant, error));
    *made = variant;
    return CUTILE_OK;
}

/* The variant's record for these launches, which may not hold yet; NULL if memory is exhausted. */
static ct_preparation *find_preparation(ct_variant *variant, const ct_checked_launch *launch)
{
    const cutile_kernel *kernel = launch->kernel;
    pthread_mutex_lock(&kernel->family->lock);
    ct_preparation *entry = variant->preparations;
    while (entry &&
           !(entry->open == launch->call.open && ct_hints_equal(entry->hints, kernel->hints)))
        entry = entry->next;
    if (!entry && (entry = ct_heap_alloc(sizeof *entry))) {
        entry->next = variant->preparations;
        entry->open = launch->call.open;
        entry->hints = kernel->hints;
        variant->preparations = entry;
    }
    pthread_mutex_unlock(&kernel->family->lock);
    return entry;
}

/* The first pass does all that can fail, so that no class is closed with only some of its configs.
 */
static cutile_status close_classes(const ct_worklist *work, const ct_checked_launch *launch,
                                   cutile_error **error)
{
    for (int pass = 0; pass < 2; pass++) {
        for (int i = 0; i < work->items.count; i++) {
            ct_variant *variant = (ct_variant *)work->items.at[i].made;
            ct_preparation *entry = variant ? find_preparation(variant, launch) : NULL;
            if (variant && !entry)
                return ct_no_memory(error);
            if (entry && pass == 1) {
                variant->is_fallback = false;
                entry->holds = true;
            }
        }
    }
    launch->kernel->family->epoch++;
    return CUTILE_OK;
}

static bool needs_baseline(const ct_worklist *work)
{
    for (int i = 0; i < work->items.count; i++) {
        const ct_variant *variant = work->items.at[i].made;
        if (variant && variant->program && !ct_program_is_usable(variant->program))
            return true;
    }
    return false;
}

static cutile_status prepare(ct_worklist *work, preparing *job, cutile_error **error)
{
    CT_TRY(ct_plan_work(work, plan, job, error));
    CT_TRY(ct_do_work(work, make, NULL, error));
    if (needs_baseline(work)) {
        job->launch->call.key.baseline = true;
        CT_TRY(ct_plan_work(work, plan, job, error));
        CT_TRY(ct_do_work(work, make, NULL, error));
    }
    return close_classes(work, job->launch, error);
}

cutile_status ct_prepare(ct_checked_launch *launch, const ct_ranges *ranges, cutile_error **error)
{
    ct_worklist work;
    CT_TRY(ct_begin_work(&work, launch->instance->module, error));
    cutile_status status = prepare(&work, &(preparing){launch, ranges}, error);
    ct_end_work(&work);
    return status;
}
