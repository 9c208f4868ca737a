/* Chooses how many threads work on a tile, and in what order work items run. */
#include "codegen/plan/plan.h"

enum {
    MAX_WARPS = 32,
    MAX_WARPS_WITH_PRODUCER = 16,
    MAX_CLUSTER = 8,
    ELEMENTS_PER_THREAD = 32,
    ACCUMULATORS_PER_THREAD = 192,
    CLUSTER_BLOCK_WARPS = 8,
    BAND_ROWS = 2048,
};

static int warps_for_dot(const ct_op *op, const ct_dot_plan *dot)
{
    int64_t results = ct_tile_size(&op->results[0]->axes);
    if (dot->kind == CT_DOT_FMA)
        return ct_min(ct_power_below(results / (CT_WARP * 16)), 8);
    if (dot->kind == CT_DOT_MMA)
        return results >= 128 * 128 || dot->m->width >= 128 ? 8 : 4;
    int rows = ct_ceil_div(ct_width(dot->m), 64);
    int groups = rows % 3 == 0 ? 3 : ct_min(rows, 2);
    if (groups <= 2 && results > (int64_t)groups * CT_WARPGROUP * CT_WARP * ACCUMULATORS_PER_THREAD)
        groups *= 2;
    return groups * CT_WARPGROUP;
}

static int warps_for_elements(int64_t elements)
{
    /* Small tiles get one wide access a thread; larger ones several, so that reductions stay cheap.
     */
    int few = ct_min(ct_power_below(elements / (CT_WARP * 8)), 4);
    return ct_max(few, ct_power_below(elements / (CT_WARP * ELEMENTS_PER_THREAD)));
}

void ct_choose_threads(ct_plan *plan, bool may_cluster)
{
    int64_t largest = 1;
    for (ct_op *op = plan->kernel->body->first; op; op = ct_next_op(op)) {
        ct_axes axes = ct_working_axes(op);
        if (ct_tile_size(&axes) > largest)
            largest = ct_tile_size(&axes);
    }
    int for_dots = 0, for_wgmma = 0;
    for (int i = 0; i < plan->dots.count; i++) {
        const ct_dot_plan *dot = plan->ops[plan->dots.at[i]->id].dot;
        int *warps = dot->kind == CT_DOT_WGMMA ? &for_wgmma : &for_dots;
        *warps = ct_max(*warps, warps_for_dot(plan->dots.at[i], dot));
    }

    int wanted = warps_for_elements(largest);
    plan->cluster = 1;
    if (plan->kernel->warps) {
        plan->warps = plan->kernel->warps;
    } else if (for_wgmma) {
        plan->warps = for_wgmma;
    } else if (for_dots) {
        plan->warps = ct_max(for_dots, ct_min(wanted, 4));
    } else {
        /* Several small thread blocks fit one multiprocessor, and load while the others compute. */
        if (may_cluster && plan->options->target.arch == 90 && wanted > 2 * CLUSTER_BLOCK_WARPS)
            plan->cluster = ct_min(wanted / CLUSTER_BLOCK_WARPS, MAX_CLUSTER);
        plan->warps = wanted / plan->cluster;
    }
    plan->warps = ct_min(plan->warps, for_wgmma || for_dots ? MAX_WARPS_WITH_PRODUCER : MAX_WARPS);
}

/* By value: the partition dimensions, as bits, that it depends on through its operands. */
static unsigned *partition_dependences(const ct_plan *plan)
{
    unsigned *depends = CT_NEW_ARRAY(plan->c, unsigned, plan->kernel->value_count);
    for (ct_op *op = plan->kernel->body->first; op; op = ct_next_op(op)) {
        unsigned any = op->code == CT_OP_PARTITION ? 1U << op->index : 0;
        for (int i = 0; i < op->operand_count; i++)
            any |= depends[op->operands[i]->id];
        for (int i = 0; i < op->result_count; i++)
            depends[op->results[i]->id] = any;
    }
    return depends;
}

void ct_order_items(ct_plan *plan)
{
    int dimensions = plan->kernel->partition.count;
    plan->order = (ct_item_order){.longest_first = -1};
    if (dimensions == 0)
        return;
    const unsigned *depends = partition_dependences(plan);
    unsigned last = 1U << (dimensions - 1), before = last >> 1;
    bool shared_along_last = false, shared_along_before = false;
    for (int i = 0; i < plan->dots.count; i++) {
        const ct_op *dot = plan->dots.at[i], *loop = dot->parent->owner;
        if (!loop || loop->code != CT_OP_FOR)
            continue;
        for (int side = 0; side < 2; side++) {
            unsigned on = depends[dot->operands[side]->id] & (last | before);
            shared_along_last |= on == before;
            shared_along_before |= on == last;
        }
        const ct_partition *dimension = &plan->kernel->partition.at[dimensions - 1];
        const ct_linear *hi = &ct_facts_of(plan->facts, loop->operands[1])->linear;
        for (int t = 0; dimension->axis && t < hi->count; t++)
            if (hi->terms[t].factor > 0 && depends[hi->terms[t].atom->id] & last)
                plan->order.longest_first = dimensions - 1;
    }
    /* Items that run together then cover a squarish patch, whose operands stay in the cache. */
    if (before && shared_along_last && shared_along_before) {
        int64_t height = plan->kernel->partition.at[dimensions - 2].op->width;
        plan->order.band = ct_min(ct_power_below(BAND_ROWS / height), 32);
    }
}
