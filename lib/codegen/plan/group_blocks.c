/* Runs several neighbouring blocks of the last partition dimension as one, so that small tiles keep
 * enough memory accesses in flight. Ownership makes blocks independent, so they may run in step. A
 * `by` axis just grows wider; a scalar index becomes a new axis of all that depends on it. */
#include "codegen/plan/plan.h"
#include "tile_ir/passes.h"

enum { TARGET_ELEMENTS = 2048 };

typedef struct {
    ct_kernel *kernel;
    ct_op *partition;
    bool *varies; /* by value: differs between the merged blocks */
    bool changed;
} grouping;

static bool is_plain(const ct_op *op)
{
    return op->code != CT_OP_DOT && op->code != CT_OP_ATOMIC && op->code != CT_OP_PRINT &&
           op->code != CT_OP_SCAN && op->code != CT_OP_ARGSORT && op->code != CT_OP_LOOP;
}

/* Whether a store has a place of its own for each position of the axis. */
static bool stores_along(const ct_op *store, const ct_axis *axis)
{
    ct_axes axes = ct_working_axes(store);
    return ct_axes_has(&axes, axis);
}

/* Whether the kernel cannot tell where one tile of the axis ends and the next begins. */
static bool ignores_tile_edges(const ct_kernel *kernel, const ct_partition *dimension)
{
    const ct_axis *axis = dimension->axis;
    for (ct_op *op = kernel->body->first; op; op = ct_next_op(op)) {
        if (ct_axes_has(&op->over, axis) || (op->code == CT_OP_STORE && !stores_along(op, axis)))
            return false;
        for (int i = 0; op != axis->op && i < op->operand_count; i++)
            if (op->operands[i]->op == dimension->op || op->operands[i] == axis->op->results[1])
                return false;
    }
    return true;
}

static void mark(grouping *g, const ct_value *value, bool varies)
{
    if (varies && !g->varies[value->id])
        g->changed = g->varies[value->id] = true;
}

/* Marks what varies with `op`'s operands. False if the op needs one of them to be the same. */
static bool spread(grouping *g, const ct_op *op)
{
    const ct_op *owner = op->parent->owner;
    bool any = false;
    for (int i = 0; i < op->operand_count; i++)
        any |= g->varies[op->operands[i]->id];
    switch (op->code) {
    case CT_OP_AXIS:
    case CT_OP_IF:
        return !any;
    case CT_OP_FOR:
        for (int i = 0; i < op->result_count; i++) {
            mark(g, op->results[i], g->varies[op->operands[2 + i]->id]);
            mark(g, op->regions[0]->arguments[2 + i], g->varies[op->results[i]->id]);
        }
        return !g->varies[op->operands[0]->id] && !g->varies[op->operands[1]->id];
    case CT_OP_YIELD: {
        int first = owner && owner->code == CT_OP_FOR;
        for (int i = first; i < op->operand_count; i++)
            mark(g, owner->results[i - first], g->varies[op->operands[i]->id]);
        return !first || !g->varies[op->operands[0]->id];
    }
    default:
        for (int i = 0; i < op->result_count; i++)
            mark(g, op->results[i], any);
        return true;
    }
}

static bool can_add_axis(grouping *g)
{
    const ct_kernel *kernel = g->kernel;
    g->varies[g->partition->results[1]->id] = true;
    do {
        g->changed = false;
        for (ct_op *op = kernel->body->first; op; op = ct_next_op(op))
            if (!spread(g, op))
                return false;
    } while (g->changed);

    for (ct_op *op = kernel->body->first; op; op = ct_next_op(op)) {
        bool index_varies = false;
        for (int i = 0; i < op->operand_count; i++) {
            if (op->operands[i] == g->partition->results[0] ||
                op->operands[i]->axes.count == CT_MAX_AXES)
                return false;
            index_varies |= i < op->operand_count - 2 && g->varies[op->operands[i]->id];
        }
        if (ct_working_axes(op).count == CT_MAX_AXES || (op->code == CT_OP_STORE && !index_varies))
            return false;
    }
    return true;
}

static void match_axes(ct_kernel *kernel, ct_op *op, int operand, const ct_value *result)
{
    ct_builder b = ct_builder_before(kernel, op);
    op->operands[operand] = ct_build_broadcast(&b, op->operands[operand], &result->axes);
}

static void add_axis(grouping *g, ct_partition *dimension, int64_t count)
{
    ct_kernel *kernel = g->kernel;
    ct_value *start = g->partition->results[1];
    int old_values = kernel->value_count;
    ct_builder b = ct_builder_before(kernel, g->partition->next);
    ct_axis *axis = ct_build_axis(&b, dimension->name, start, g->partition->operands[1], count);
    dimension->axis = axis;

    for (ct_op *op = axis->op->next; op; op = ct_next_op(op)) {
        const ct_op *owner = op->parent->owner;
        for (int i = 0; i < op->operand_count; i++)
            if (op->operands[i] == start)
                op->operands[i] = axis->op->results[0];
        for (int i = 0; i < op->result_count; i++) {
            if (op->results[i]->id >= old_values || !g->varies[op->results[i]->id])
                continue;
            ct_axes_add(&op->results[i]->axes, axis);
            if (op->code == CT_OP_FOR) {
                ct_axes_add(&op->regions[0]->arguments[2 + i]->axes, axis);
                match_axes(kernel, op, 2 + i, op->results[i]);
            }
        }
        for (int i = 0; op->code == CT_OP_YIELD && owner && i < owner->result_count; i++)
            match_axes(kernel, op, i + (owner->code == CT_OP_FOR), owner->results[i]);
    }
}

void ct_group_blocks(ct_kernel *kernel, int64_t *group)
{
    for (int d = 0; d < kernel->partition.count; d++)
        group[d] = 1;
    if (kernel->partition.count == 0 || kernel->warps)
        return;
    int64_t largest = 1;
    for (ct_op *op = kernel->body->first; op; op = ct_next_op(op)) {
        ct_axes axes = ct_working_axes(op);
        /* Merging blocks that loop would trade parallel work for nothing. */
        if (!is_plain(op) || (op->code == CT_OP_FOR && largest > 1))
            return;
        if (ct_tile_size(&axes) > largest)
            largest = ct_tile_size(&axes);
    }
    int count = ct_power_below(TARGET_ELEMENTS / largest);
    if (count == 1)
        return;

    int last = kernel->partition.count - 1;
    ct_partition *dimension = &kernel->partition.at[last];
    grouping g = {kernel, dimension->op, CT_NEW_ARRAY(kernel->c, bool, kernel->value_count), false};
    if (dimension->axis && ignores_tile_edges(kernel, dimension))
        dimension->axis->width *= count;
    else if (!dimension->axis && dimension->op->width == 1 && can_add_axis(&g))
        add_axis(&g, dimension, count);
    else
        return;
    dimension->op->width *= count;
    group[last] = count;
}
