/* Gives every op a layout. Tensor-core dots fix theirs first, then the largest tiles left take one
 * that suits memory. Each choice spreads forward to the ops with the same axes, then backward to
 * operands. Tiles that no op needs in registers are left without one.
 *
 *     t = dot(a, b)       #0, of accumulators; a and b have none, as they are copied
 *     c[m, n] = t + r     #0 forward to the sum and the store, then backward to the load of r */
#include <stdlib.h>

#include "codegen/passes/passes.h"

enum { MAX_REGISTERS = 512, LINE_BYTES = 128, SECTOR_BYTES = 32 };

typedef struct {
    ct_gpu_kernel *g;
    int threads;
    bool *is_needed;                 /* by value: some op takes it from registers */
    int *vector, *coalesced;         /* by axis: what the widest access along it wants */
    const ct_layout **wanted;        /* by REDUCE: the first layout that its result is asked in */
    CT_LIST(ct_value *) forward;     /* have a layout that their users have not seen */
    CT_LIST(ct_op *) backward;       /* have a layout that their operands have not seen */
    CT_LIST(ct_value *) back_merges; /* results of control flow, likewise */
} assignment;

static bool is_held(const assignment *a, const ct_value *value)
{
    return value->axes.count > 0 && !ct_facts_of(a->g->facts, value)->cheap;
}

static void set_value(assignment *a, ct_value *value, const ct_layout *layout)
{
    value->layout = layout;
    CT_PUSH(a->g->c, a->forward, value);
}

static void set_op(assignment *a, ct_op *op, const ct_layout *layout)
{
    ct_edit(a->g, op)->layout = layout;
    CT_PUSH(a->g->c, a->backward, op);
    if (op->result_count)
        set_value(a, op->results[0], layout);
}

/* A result of control flow shares its layout with the matching argument. */
static void offer_merge(assignment *a, ct_op *op, int index, const ct_layout *layout)
{
    if (op->results[index]->layout)
        return;
    set_value(a, op->results[index], layout);
    if (op->code != CT_OP_IF)
        set_value(a, op->regions[0]->arguments[ct_first_carried(op) + index], layout);
    CT_PUSH(a->g->c, a->back_merges, op->results[index]);
}

/* Without TMA, a large store goes through shared memory unless it writes whole sectors as it is.
 * That needs room beside the copies that outlive the loops before it. */
static bool can_store_sectors(const assignment *a, const ct_op *store, int64_t elements, int bits)
{
    const ct_gpu_kernel *g = a->g;
    if (store->code != CT_OP_STORE || ct_has(&g->target, CT_HAS_TMA) ||
        elements < CT_LEAST_STAGED_ELEMENTS * (int64_t)a->threads)
        return false;
    int64_t bytes = elements * bits / 8;
    CT_EACH_NESTED_OP (op, g->kernel)
        if (ct_attributes(op)->engine != CT_DIRECT &&
            (!ct_loop_of(op) || ct_is_inside(store, ct_loop_of(op))))
            bytes += 2 * ct_shared_tile_bytes(&op->gpu->shape);
    return bytes <= g->target.shared_limit * 2 / 3;
}

/* Whether an access would waste most of each memory transaction in this layout. */
static bool is_scattered(const assignment *a, const ct_op *op, const ct_layout *layout)
{
    ct_axes axes = ct_working_axes(op);
    const ct_axis *near = ct_is_access(op) ? ct_contiguity_for_layout(a->g, op).axis : NULL;
    /* An access's engine follows its tensor's alignment. */
    bool is_copied = ct_attributes(op)->engine != CT_DIRECT && !a->g->options->batch_invariant;
    if (!near || is_copied || a->g->config.cluster > 1 || axes.count < 2 ||
        ct_tile_size(&axes) <= CT_MOST_SCATTERED_ELEMENTS * (int64_t)a->threads)
        return false;
    int bits = ct_dtype_bits(a->g->kernel->params.at[op->param].type);
    int run = ct_warp_run(layout, near);
    return run < near->width &&
           (run * bits < 8 * CT_LEAST_COALESCED_BYTES ||
            (run * bits < 8 * SECTOR_BYTES && can_store_sectors(a, op, ct_tile_size(&axes), bits)));
}

static void offer(assignment *a, ct_op *op, const ct_layout *layout)
{
    if (!ct_attributes(op)->layout && !is_scattered(a, op, layout))
        set_op(a, op, layout);
}

/* Whether operand `i` is read position by position, in its op's layout. */
static bool is_read_in_place(const ct_op *op, int i)
{
    return op->code == CT_OP_DOT ? i == 2 : op->code != CT_OP_REINDEX || i > 0;
}

static void spread_forward(assignment *a, const ct_value *value)
{
    const ct_layout *layout = value->layout;
    const ct_value_facts *known = ct_facts_of(a->g->facts, value);
    for (int u = 0; is_held(a, value) && u < known->users.count; u++) {
        ct_op *user = known->users.at[u];
        ct_axes axes = ct_working_axes(user);
        if (ct_axes_equal(&axes, &value->axes))
            offer(a, user, layout);
        for (int i = 0; axes.count == 0 && i < user->operand_count; i++) {
            ct_value *merge = user->operands[i] == value ? ct_merge_of(user, i) : NULL;
            if (merge)
                offer_merge(a, merge->op, merge->index, layout);
        }
    }
}

static void ask(assignment *a, ct_value *value, const ct_layout *layout)
{
    ct_op *op = value->op;
    if (!is_held(a, value))
        return;
    if (ct_is_control(op))
        offer_merge(a, op, value->index - (value->is_argument ? ct_first_carried(op) : 0), layout);
    else if (op->code != CT_OP_REDUCE) /* its layout must also spread the axes that it removes */
        offer(a, op, layout);
    else if (!a->wanted[op->id])
        a->wanted[op->id] = layout;
}

static void ask_operands(assignment *a, ct_op *op)
{
    const ct_mma *dot = ct_attributes(op)->mma;
    for (int i = 0; i < op->operand_count; i++)
        if (is_read_in_place(op, i))
            ask(a, op->operands[i], ct_attributes(op)->layout);
    if (dot && dot->a.in_registers)
        ask(a, op->operands[0], dot->a_fragments);
}

static void ask_sources(assignment *a, const ct_value *merge)
{
    const ct_op *op = merge->op;
    const ct_layout *layout = merge->layout;
    for (int r = 0; r < 2 && op->regions[r]; r++)
        ask(a, op->regions[r]->last->operands[merge->index + (op->code != CT_OP_IF)], layout);
    if (op->code != CT_OP_IF)
        ask(a, op->operands[ct_first_carried(op) + merge->index], layout);
}

static void settle(assignment *a)
{
    for (;;) {
        if (a->forward.count)
            spread_forward(a, a->forward.at[--a->forward.count]);
        else if (a->backward.count)
            ask_operands(a, a->backward.at[--a->backward.count]);
        else if (a->back_merges.count)
            ask_sources(a, a->back_merges.at[--a->back_merges.count]);
        else
            return;
    }
}

static const ct_layout *memory_layout(const assignment *a, const ct_axes *axes, const ct_axis *near)
{
    const ct_axis *order[CT_MAX_AXES];
    int count = 0;
    for (int i = axes->count; !near && i-- > 0;)
        if (a->vector[axes->at[i]->id])
            near = axes->at[i];
    if (near)
        order[count++] = near;
    for (int i = axes->count; i-- > 0;)
        if (axes->at[i] != near)
            order[count++] = axes->at[i];
    int vector = near ? ct_power_dividing(near->width, a->vector[near->id]) : 1;
    vector = ct_min(vector, ct_power_below(ct_tile_size(axes) / a->threads));
    ct_layout *layout = CT_NEW(a->g->c, ct_layout);
    *layout =
        ct_blocked_layout(order, count, vector, near ? a->coalesced[near->id] : 1, a->threads);
    return layout;
}

/* Sums along memory's rows keep the rows of the accumulators that take them, and spread the summed
 * axis over the lanes that hold copies. The result then needs no conversion. */
static void follow_accumulators(assignment *a, ct_op *reduce)
{
    const ct_layout *wanted = a->wanted[reduce->id];
    const ct_axis *summed = reduce->over.at[0];
    unsigned copies = ct_copy_digits(wanted, &reduce->results[0]->axes);
    int lanes = ct_digit_values(wanted, copies), stride = a->vector[summed->id];
    if (reduce->over.count != 1 || copies & ~CT_LANE_MASK || lanes == 1 || !stride ||
        summed->width % ((int64_t)lanes * stride))
        return;
    ct_layout *layout = CT_NEW(a->g->c, ct_layout);
    *layout = *wanted;
    for (; copies; copies &= copies - 1, stride *= 2)
        layout->digits[__builtin_ctz(copies)] = (ct_digit){summed, 2, stride};
    set_op(a, reduce, layout);
}

typedef struct {
    ct_op *op;
    int64_t size;
    int order;
} seed;

static int compare_seeds(const void *left, const void *right)
{
    const seed *x = left, *y = right;
    if (x->size != y->size)
        return x->size > y->size ? -1 : 1;
    if (ct_is_access(x->op) != ct_is_access(y->op))
        return ct_is_access(x->op) ? -1 : 1;
    return x->order - y->order;
}

static void note_access(assignment *a, const ct_op *op)
{
    ct_contiguity near = ct_contiguity_for_layout(a->g, op);
    if (!near.axis)
        return;
    int bits = ct_dtype_bits(a->g->kernel->params.at[op->param].type), id = near.axis->id;
    a->vector[id] = ct_max(a->vector[id], near.vector);
    a->coalesced[id] = ct_max(a->coalesced[id], 8 * LINE_BYTES / bits);
}

static void seed_the_rest(assignment *a)
{
    ct_gpu_kernel *g = a->g;
    CT_LIST(seed) seeds = {0};
    for (ct_op *op = g->kernel->body->first; op; op = ct_next_op(op)) {
        ct_axes axes = ct_working_axes(op);
        if (!ct_is_control(op) && op->code != CT_OP_YIELD)
            CT_PUSH(g->c, seeds, ((seed){op, ct_tile_size(&axes), seeds.count}));
    }
    if (seeds.count)
        qsort(seeds.at, (size_t)seeds.count, sizeof(seed), compare_seeds);
    const ct_layout *scalar_layout = memory_layout(a, &(ct_axes){0}, NULL), *common = NULL;
    for (int i = 0; i < seeds.count; i++) {
        ct_op *op = seeds.at[i].op;
        ct_axes axes = ct_working_axes(op);
        if (ct_attributes(op)->layout)
            continue;
        const ct_axis *near = ct_is_access(op) ? ct_contiguity_for_layout(g, op).axis : NULL;
        set_op(a, op,
               !axes.count ? scalar_layout
               : common    ? common
                           : memory_layout(a, &axes, near));
        if (g->config.cluster > 1) /* whose blocks cannot convert */
            common = seeds.at[0].op->gpu->layout;
        settle(a);
    }
    for (ct_op *op = g->kernel->body->first; op; op = ct_next_op(op))
        for (int i = 0; ct_is_control(op) && i < op->result_count; i++)
            if (!op->results[i]->layout)
                offer_merge(a, op, i,
                            common ? common : memory_layout(a, &op->results[i]->axes, NULL));
}

static void check_registers(const assignment *a, const ct_op *op, const ct_layout *layout,
                            const ct_axes *axes)
{
    int64_t count = layout ? ct_register_count(layout, axes) : 0;
    if (count > MAX_REGISTERS)
        ct_refuse_tile(a->g->c, op,
                       ct_format(a->g->c, "%lld elements in each thread, and the limit is %d",
                                 (long long)count, MAX_REGISTERS));
}

static void need_operands(assignment *a, const ct_op *op)
{
    const ct_gpu_op *own = ct_attributes(op);
    ct_axes axes = ct_working_axes(op);
    check_registers(a, op, own->layout, &axes);
    for (int i = 0; own->engine == CT_DIRECT && i < op->operand_count; i++) {
        const ct_value *operand = op->operands[i];
        if (own->mma && i < 2 && (i ? &own->mma->b : &own->mma->a)->is_copied)
            continue;
        const ct_layout *layout = ct_operand_layout(op, i);
        check_registers(a, operand->op, layout ? layout : operand->layout, &operand->axes);
        a->is_needed[operand->id] = true;
    }
}

/* Backward, so that tiles which only copies read are never put in registers. */
static void drop_unneeded(assignment *a, const ct_region *region)
{
    for (const ct_op *op = region->last; op; op = op->prev) {
        for (int r = 0; ct_is_control(op) && r < 2 && op->regions[r]; r++)
            drop_unneeded(a, op->regions[r]);
        ct_value *result = op->result_count && !ct_is_control(op) ? op->results[0] : NULL;
        bool may_be_remade =
            op->code == CT_OP_MAP || op->code == CT_OP_BROADCAST || op->code == CT_OP_LOAD;
        if (result && (!is_held(a, result) || (may_be_remade && !a->is_needed[result->id])))
            result->layout = NULL;
        if (ct_is_materialised(op))
            need_operands(a, op);
    }
}

bool ct_assign_layouts(ct_gpu_kernel *g)
{
    assignment a = {.g = g,
                    .threads = g->config.threads * g->config.cluster,
                    .is_needed = CT_NEW_ARRAY(g->c, bool, g->kernel->value_count),
                    .wanted = CT_NEW_ARRAY(g->c, const ct_layout *, g->kernel->op_count),
                    .vector = CT_NEW_ARRAY(g->c, int, g->kernel->axis_count),
                    .coalesced = CT_NEW_ARRAY(g->c, int, g->kernel->axis_count)};
    CT_LIST(ct_op *) dots = {0};
    CT_EACH_NESTED_OP (op, g->kernel)
        if (op->code == CT_OP_DOT && op->gpu->mma->kind != CT_DOT_FMA)
            CT_PUSH(g->c, dots, op);
    for (int i = dots.count; i-- > 0;) /* so that the first spreads first */
        set_op(&a, dots.at[i], dots.at[i]->gpu->mma->result);
    settle(&a);
    CT_EACH_NESTED_OP (op, g->kernel)
        if (ct_is_access(op))
            note_access(&a, op);
    CT_EACH_NESTED_OP (op, g->kernel)
        if (a.wanted[op->id] && !ct_attributes(op)->layout)
            follow_accumulators(&a, op);
    settle(&a);
    seed_the_rest(&a);
    drop_unneeded(&a, g->kernel->body);
    return false;
}
