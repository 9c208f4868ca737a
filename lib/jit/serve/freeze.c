/* What a module compiles as it is frozen. A length can change a launch's class: seven ids do not
 * end on a 16-byte boundary as eight do, and nor do the rows of a matrix with seven columns. So
 * each class gets a config for large extents, and that gets slower variants which serve every
 * length of the partitioned axes. */
#include "jit/serve/serve.h"

/* The dimensions of parameter `p`, as bits, whose sizes follow those extents. */
static unsigned varying_dimensions(const ct_contract *contract, int p, uint64_t extents)
{
    unsigned found = 0;
    for (int d = 0; d < contract->params[p].rank; d++)
        if (ct_extents_in_term(contract, contract->params[p].extent_terms[d]) & extents)
            found |= 1U << d;
    return found;
}

/* Keeps each tensor's contiguous dimension, and all that these extents cannot change. */
static void allow_ragged(const ct_contract *contract, ct_variant_key *key, uint64_t extents)
{
    for (int p = 0; p < contract->param_count; p++) {
        ct_tensor_class *class = &key->tensors[p];
        unsigned varying = varying_dimensions(contract, p, extents);
        if (!varying || class->unit_dim < 0)
            continue;
        class->whole_vectors &= !(varying >> class->unit_dim & 1);
        class->aligned &= class->whole_vectors || contract->params[p].rank == 1;
    }
}

/* For the rest: a length of 1 hides which dimension is contiguous, and one of 2^30 is wide. */
static void allow_any(const ct_contract *contract, ct_variant_key *key, uint64_t extents)
{
    for (int p = 0; p < contract->param_count; p++)
        if (varying_dimensions(contract, p, extents))
            key->tensors[p] = (ct_tensor_class){.unit_dim = -1, .same_as = key->tensors[p].same_as};
    key->wide = key->baseline = true;
    key->overlapped = false;
    key->settled = 0;
}

static void add_fallbacks(ct_worklist *work, const ct_demand *demand, const ct_served_class *class)
{
    const ct_contract *contract = demand->probe.base->contract;
    ct_variant_key key;
    for (int d = 0; d < contract->partition_count; d++) {
        key = class->key;
        allow_ragged(contract, &key, ct_extents_in_ranges(contract, &contract->partition[d], 1));
        ct_add_fallback(work, demand, class, &key);
    }
    /* Where the compiler chooses the widths, it answers for the other extents too. */
    uint64_t varying = demand->model->open ? ~demand->kernel->extents.mask
                                           : ct_extents_in_ranges(contract, contract->partition,
                                                                  contract->partition_count);
    key = class->key;
    allow_any(contract, &key, varying);
    for (int i = 0; demand->model->open && i < contract->whole_axis_count; i++)
        key.whole_axes[i].exact = false;
    if (contract->partition_count || demand->model->open)
        ct_add_fallback(work, demand, class, &key);
}

/* A variant, as launches through one handle see it. */
typedef struct {
    const cutile_kernel *kernel;
    uint32_t open;
    ct_generics given;
    ct_instance *instance;
    const ct_variant *variant;
    bool is_planned;
} use;

typedef CT_LIST(use) use_list;

/* Whether a handle's launches could take the variant. With no open generics it has their hints. */
static bool could_take(const use *u)
{
    ct_hints wanted = u->kernel->hints, has = u->variant->hints;
    return ct_instance_serves(u->instance, &u->kernel->generics, UINT32_MAX) &&
           (!u->variant->program || ((wanted.warps == has.warps || (u->open && !wanted.warps)) &&
                                     (wanted.stages == has.stages || (u->open && !wanted.stages))));
}

static void list_uses(ct_compilation *c, const cutile_kernel *kernel, uint32_t open, use_list *uses)
{
    const ct_family *family = kernel->family;
    for (ct_instance *instance = family->instances; instance; instance = instance->next) {
        use u = {kernel, open, .instance = instance};
        u.given.mask =
            (instance->required | kernel->generics.mask | family->signature->auto_generics) & ~open;
        for (uint32_t left = u.given.mask; left; left &= left - 1)
            u.given.values[__builtin_ctz(left)] = instance->generics.values[__builtin_ctz(left)];
        for (u.variant = instance->variants; u.variant; u.variant = u.variant->next)
            if (!u.variant->is_fallback && could_take(&u))
                CT_PUSH(c, *uses, u);
    }
}

static bool have_same_generics(const use *a, const use *b)
{
    return a->given.mask == b->given.mask &&
           memcmp(a->given.values, b->given.values, sizeof a->given.values) == 0;
}

/* Lists the configs of the class of `first`, which is the first of its uses. */
static cutile_status plan_class(ct_worklist *work, ct_demand *demand, use *first, const use *end,
                                cutile_error **error)
{
    CT_LIST(ct_choice) made = {0};
    for (use *u = first; u < end; u++) {
        if (have_same_generics(first, u) &&
            ct_keys_equal(u->instance->contract, &u->variant->key, &first->variant->key)) {
            u->is_planned = true;
            CT_PUSH(work->c, made, ((ct_choice){u->instance, u->variant->hints, 0}));
        }
    }
    ct_call *model = CT_NEW(work->c, ct_call);
    model->signature = first->instance->signature;
    model->open = first->open;
    model->key = first->variant->key;
    const ct_defined_extents *defined = &first->kernel->extents;
    for (int e = 0; e < model->signature->extent_count; e++)
        model->launch.extents[e] = defined->mask >> e & 1 ? defined->values[e] : -1;
    demand->model = model;
    CT_TRY(ct_find_classes(work, demand, error));
    return ct_add_configs(work, demand, demand->classes.at[demand->classes.count - 1], made.at,
                          made.count, error);
}

static cutile_status plan_uses(ct_worklist *work, const cutile_kernel *kernel, uint32_t open,
                               cutile_error **error)
{
    const cutile_module *module = kernel->family->module;
    use_list uses = {0};
    list_uses(work->c, kernel, open, &uses);
    for (int i = 0; i < uses.count; i++) {
        if (uses.at[i].is_planned)
            continue;
        ct_demand *demand = CT_NEW(work->c, ct_demand);
        demand->kernel = kernel;
        demand->target = ct_is_gpu(module->device) ? &module->target : NULL;
        demand->given = uses.at[i].given;
        for (int k = i; k < uses.count; k++)
            if (!uses.at[k].is_planned && have_same_generics(&uses.at[i], &uses.at[k]))
                CT_TRY(plan_class(work, demand, &uses.at[k], uses.at + uses.count, error));
        for (int k = 0; demand->target && k < demand->classes.count; k++)
            add_fallbacks(work, demand, demand->classes.at[k]);
    }
    return CUTILE_OK;
}

static cutile_kernel *next_handle(const cutile_kernel *kernel)
{
    pthread_mutex_lock(&kernel->family->lock);
    cutile_kernel *next = kernel->next;
    pthread_mutex_unlock(&kernel->family->lock);
    return next;
}

/* A handle's launches differ in how many widths their arguments give. The CPU keeps no record. */
static cutile_status plan_family(ct_worklist *work, void *data, cutile_error **error)
{
    const ct_family *family = data;
    bool on_cpu = !ct_is_gpu(family->module->device);
    for (const cutile_kernel *kernel = family->plain; kernel; kernel = next_handle(kernel))
        for (uint32_t widths = 0; widths <= CUTILE_MAX_WIDTHS; widths++)
            if (on_cpu ? widths == 0 : kernel->recent[widths] != NULL)
                CT_TRY(plan_uses(work, kernel, ct_open_generics(kernel, widths), error));
    return CUTILE_OK;
}

static cutile_status make(const ct_work_item *item, const ct_call *call, void *data,
                          const void **made, cutile_error **error)
{
    (void)data;
    const ct_variant *variant = ct_find_variant(item->config.instance, call);
    if (!variant) {
        CT_TRY(ct_make_variant(item->config.instance, call, &variant, error));
        ((ct_variant *)variant)->is_fallback = item->is_fallback;
    }
    *made = variant;
    return CUTILE_OK;
}

cutile_status ct_add_fallbacks(cutile_module *module, cutile_error **error)
{
    if (!module->device)
        return CUTILE_OK;
    ct_worklist work;
    cutile_status status = ct_begin_work(&work, module, error);
    for (int f = 0; f < module->family_count && status == CUTILE_OK; f++) {
        const ct_signature *signature = module->families[f].signature;
        if (signature->kind != CT_EXTERN_KERNEL &&
            (ct_is_gpu(module->device) || signature->requires_widths))
            status = ct_plan_work(&work, plan_family, &module->families[f], error);
    }
    if (status == CUTILE_OK)
        status = ct_do_work(&work, make, NULL, error);
    ct_end_work(&work);
    return status;
}
