/* Gives every op a layout. Tensor-core dots fix theirs first, then the largest tiles left take one
 * that suits memory. Each choice spreads forward to the ops with the same axes, then backward to
 * operands. Where two meet, the value is converted once, where it is made. */
#include <stdlib.h>

#include "codegen/plan/plan.h"

enum { MAX_REGISTERS = 512, SECTOR_BYTES = 16, LINE_BYTES = 128 };

typedef struct {
    ct_plan *plan;
    int threads;
    int *vector, *coalesced;         /* by axis: what the widest access along it wants */
    CT_LIST(ct_value *) forward;     /* have a layout that their users have not seen */
    CT_LIST(ct_op *) backward;       /* have a layout that their operands have not seen */
    CT_LIST(ct_value *) back_merges; /* results of control flow, likewise */
} assignment;

static bool is_access(const ct_op *op)
{
    return ct_op_flags(op->code) & (CT_READS | CT_WRITES);
}

static bool is_held(const ct_plan *plan, const ct_value *value)
{
    return value->axes.count > 0 && !ct_facts_of(plan->facts, value)->cheap;
}

static bool is_control(const ct_op *op)
{
    return op->code == CT_OP_IF || op->code == CT_OP_FOR || op->code == CT_OP_LOOP;
}

static void set_value(assignment *a, ct_value *value, const ct_layout *layout)
{
    a->plan->values[value->id].layout = layout;
    CT_PUSH(a->plan->c, a->forward, value);
}

static void set_op(assignment *a, ct_op *op, const ct_layout *layout)
{
    a->plan->ops[op->id].layout = layout;
    CT_PUSH(a->plan->c, a->backward, op);
    if (op->result_count)
        set_value(a, op->results[0], layout);
}

/* A result of control flow shares its layout with the matching argument. */
static void offer_merge(assignment *a, ct_op *op, int index, const ct_layout *layout)
{
    if (a->plan->values[op->results[index]->id].layout)
        return;
    set_value(a, op->results[index], layout);
    if (op->code != CT_OP_IF)
        set_value(a, op->regions[0]->arguments[ct_first_carried(op) + index], layout);
    CT_PUSH(a->plan->c, a->back_merges, op->results[index]);
}

/* The result that operand `i` of a loop or yield flows into, or NULL. */
static ct_value *merge_of(const ct_op *op, int i)
{
    const ct_op *owner = op->code == CT_OP_YIELD ? op->parent->owner : op;
    if (!owner || !is_control(owner))
        return NULL;
    int index = i - (op->operand_count - owner->result_count);
    return index >= 0 && op->code != CT_OP_IF ? owner->results[index] : NULL;
}

/* Whether an access would waste most of each memory transaction in this layout. */
static bool is_scattered(const assignment *a, const ct_op *op, const ct_layout *layout)
{
    ct_axes axes = ct_working_axes(op);
    const ct_axis *near = is_access(op) ? ct_contiguity_of(a->plan->facts, op).axis : NULL;
    const ct_stream *stream = a->plan->ops[op->id].stream;
    if (!near || (stream && stream->read_by_threads) || axes.count < 2 ||
        ct_tile_size(&axes) <= 4 * (int64_t)a->threads)
        return false;
    int bits = ct_dtype_bits(a->plan->kernel->params.at[op->param].type);
    int run = ct_warp_run(layout, near);
    return run < near->width && run * bits < 8 * SECTOR_BYTES;
}

static void offer(assignment *a, ct_op *op, const ct_layout *layout)
{
    if (!a->plan->ops[op->id].layout && !is_scattered(a, op, layout))
        set_op(a, op, layout);
}

/* Whether operand `i` is read position by position, in its op's layout. */
static bool is_read_in_place(const ct_op *op, int i)
{
    return op->code == CT_OP_DOT ? i == 2 : op->code != CT_OP_REINDEX || i > 0;
}

static void spread_forward(assignment *a, const ct_value *value)
{
    const ct_layout *layout = a->plan->values[value->id].layout;
    const ct_value_facts *known = ct_facts_of(a->plan->facts, value);
    for (int u = 0; is_held(a->plan, value) && u < known->users.count; u++) {
        ct_op *user = known->users.at[u];
        ct_axes axes = ct_working_axes(user);
        if (ct_axes_equal(&axes, &value->axes))
            offer(a, user, layout);
        for (int i = 0; axes.count == 0 && i < user->operand_count; i++) {
            ct_value *merge = user->operands[i] == value ? merge_of(user, i) : NULL;
            if (merge)
                offer_merge(a, merge->op, merge->index, layout);
        }
    }
}

static void ask(assignment *a, ct_value *value, const ct_layout *layout)
{
    ct_op *op = value->op;
    if (!is_held(a->plan, value))
        return;
    if (is_control(op))
        offer_merge(a, op, value->index - (value->is_argument ? ct_first_carried(op) : 0), layout);
    else if (op->code != CT_OP_REDUCE) /* its layout must also spread the axes that it removes */
        offer(a, op, layout);
}

static void ask_operands(assignment *a, ct_op *op)
{
    const ct_dot_plan *dot = a->plan->ops[op->id].dot;
    for (int i = 0; i < op->operand_count; i++)
        if (is_read_in_place(op, i))
            ask(a, op->operands[i], a->plan->ops[op->id].layout);
    if (dot && dot->a.in_registers)
        ask(a, dot->a.value, &dot->a_fragments);
}

static void ask_sources(assignment *a, const ct_value *merge)
{
    const ct_op *op = merge->op;
    const ct_layout *layout = a->plan->values[merge->id].layout;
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
    ct_layout *layout = CT_NEW(a->plan->c, ct_layout);
    *layout =
        ct_blocked_layout(order, count, vector, near ? a->coalesced[near->id] : 1, a->threads);
    return layout;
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
    if (is_access(x->op) != is_access(y->op))
        return is_access(x->op) ? -1 : 1;
    return x->order - y->order;
}

static void note_access(assignment *a, const ct_op *op)
{
    ct_contiguity near = ct_contiguity_of(a->plan->facts, op);
    if (!near.axis)
        return;
    int bits = ct_dtype_bits(a->plan->kernel->params.at[op->param].type), id = near.axis->id;
    a->vector[id] = ct_max(a->vector[id], near.vector);
    a->coalesced[id] = ct_max(a->coalesced[id], 8 * LINE_BYTES / bits);
}

static void seed_the_rest(assignment *a)
{
    ct_plan *plan = a->plan;
    CT_LIST(seed) seeds = {0};
    for (ct_op *op = plan->kernel->body->first; op; op = ct_next_op(op)) {
        ct_axes axes = ct_working_axes(op);
        if (is_access(op))
            note_access(a, op);
        if (!is_control(op) && op->code != CT_OP_YIELD)
            CT_PUSH(plan->c, seeds, ((seed){op, ct_tile_size(&axes), seeds.count}));
    }
    if (seeds.count)
        qsort(seeds.at, (size_t)seeds.count, sizeof(seed), compare_seeds);
    const ct_layout *scalar_layout = memory_layout(a, &(ct_axes){0}, NULL);
    for (int i = 0; i < seeds.count; i++) {
        ct_op *op = seeds.at[i].op;
        ct_axes axes = ct_working_axes(op);
        if (plan->ops[op->id].layout)
            continue;
        const ct_axis *near = is_access(op) ? ct_contiguity_of(plan->facts, op).axis : NULL;
        set_op(a, op, axes.count ? memory_layout(a, &axes, near) : scalar_layout);
        settle(a);
    }
    for (ct_op *op = plan->kernel->body->first; op; op = ct_next_op(op))
        for (int i = 0; is_control(op) && i < op->result_count; i++)
            if (!plan->values[op->results[i]->id].layout)
                offer_merge(a, op, i, memory_layout(a, &op->results[i]->axes, NULL));
}

static void check_registers(const ct_plan *plan, const ct_op *op, const ct_layout *layout,
                            const ct_axes *axes)
{
    int64_t count = ct_register_count(layout, axes);
    if (count > MAX_REGISTERS)
        ct_refuse_tile(plan->c, op,
                       ct_format(plan->c, "%lld elements in each thread, and the limit is %d",
                                 (long long)count, MAX_REGISTERS));
}

static void demand(ct_plan *plan, const ct_value *value, const ct_layout *layout)
{
    ct_value_plan *known = &plan->values[value->id];
    for (int i = 0; i < known->demands.count; i++)
        if (ct_layouts_agree(known->demands.at[i], layout, &value->axes))
            return;
    check_registers(plan, value->op, layout, &value->axes);
    if (is_held(plan, value))
        CT_PUSH(plan->c, known->demands, layout);
}

static void demand_dot_operand(ct_plan *plan, const ct_dot_plan *dot, const ct_dot_operand *operand)
{
    if (!operand->stream)
        demand(plan, operand->value,
               operand->in_registers ? &dot->a_fragments : plan->values[operand->value->id].layout);
}

static void demand_operands(ct_plan *plan, const ct_op *op)
{
    const ct_op_plan *chosen = &plan->ops[op->id];
    ct_axes axes = ct_working_axes(op);
    if (chosen->layout)
        check_registers(plan, op, chosen->layout, &axes);
    for (int i = 0; i < op->operand_count; i++) {
        const ct_value *operand = op->operands[i], *merge = merge_of(op, i);
        if (merge)
            demand(plan, operand, plan->values[merge->id].layout);
        else if (op->code == CT_OP_REINDEX && i == 0)
            demand(plan, operand, plan->values[operand->id].layout);
        else if (chosen->layout && is_read_in_place(op, i))
            demand(plan, operand, chosen->layout);
    }
    if (chosen->dot) {
        demand_dot_operand(plan, chosen->dot, &chosen->dot->a);
        demand_dot_operand(plan, chosen->dot, &chosen->dot->b);
    }
}

/* Backward, so that tiles which only streams read are never put in registers. */
static void collect_demands(ct_plan *plan, const ct_region *region)
{
    for (const ct_op *op = region->last; op; op = op->prev) {
        for (int r = 0; is_control(op) && r < 2 && op->regions[r]; r++)
            collect_demands(plan, op->regions[r]);
        if (ct_is_emitted(plan, op))
            demand_operands(plan, op);
    }
}

bool ct_is_emitted(const ct_plan *plan, const ct_op *op)
{
    bool may_be_skipped =
        op->code == CT_OP_MAP || op->code == CT_OP_BROADCAST || op->code == CT_OP_LOAD;
    return !may_be_skipped || op->results[0]->axes.count == 0 ||
           plan->values[op->results[0]->id].demands.count > 0;
}

void ct_assign_layouts(ct_plan *plan)
{
    assignment a = {.plan = plan,
                    .threads = plan->warps * CT_WARP * plan->cluster,
                    .vector = CT_NEW_ARRAY(plan->c, int, plan->kernel->axis_count),
                    .coalesced = CT_NEW_ARRAY(plan->c, int, plan->kernel->axis_count)};
    for (int i = plan->dots.count; i-- > 0;) {
        ct_dot_plan *dot = plan->ops[plan->dots.at[i]->id].dot;
        if (dot->kind != CT_DOT_FMA)
            set_op(&a, plan->dots.at[i], &dot->result);
    }
    settle(&a);
    seed_the_rest(&a);
    collect_demands(plan, plan->kernel->body);
}
