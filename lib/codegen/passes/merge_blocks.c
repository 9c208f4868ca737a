/* Runs several neighbouring blocks of the last partition dimension as one, so that small tiles keep
 * enough memory accesses in flight. Ownership makes blocks independent, so they may run in step. A
 * `by` axis just grows wider; a scalar index becomes a new axis of all that depends on it.
 *
 *     partition(r: R) over tiles [c: 256]     ->     partition(r: R by 8) over [r: 8, c: 256] */
#include "codegen/passes/passes.h"

typedef struct {
    ct_kernel *kernel;
    ct_op *partition;
    bool *varies; /* by value: differs between the merged blocks */
    bool changed;
} merging;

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

static void mark(merging *m, const ct_value *value, bool varies)
{
    if (varies && !m->varies[value->id])
        m->changed = m->varies[value->id] = true;
}

/* Marks what varies with `op`'s operands. False if the op needs one of them to be the same. */
static bool spread(merging *m, const ct_op *op)
{
    const ct_op *owner = op->parent->owner;
    bool any = false;
    for (int i = 0; i < op->operand_count; i++)
        any |= m->varies[op->operands[i]->id];
    switch (op->code) {
    case CT_OP_AXIS:
    case CT_OP_IF:
        return !any;
    case CT_OP_FOR:
        for (int i = 0; i < op->result_count; i++) {
            mark(m, op->results[i], m->varies[op->operands[2 + i]->id]);
            mark(m, op->regions[0]->arguments[2 + i], m->varies[op->results[i]->id]);
        }
        return !m->varies[op->operands[0]->id] && !m->varies[op->operands[1]->id];
    case CT_OP_YIELD: {
        int first = owner && owner->code == CT_OP_FOR;
        for (int i = first; i < op->operand_count; i++)
            mark(m, owner->results[i - first], m->varies[op->operands[i]->id]);
        return !first || !m->varies[op->operands[0]->id];
    }
    default:
        for (int i = 0; i < op->result_count; i++)
            mark(m, op->results[i], any);
        return true;
    }
}

static bool can_add_axis(merging *m)
{
    const ct_kernel *kernel = m->kernel;
    m->varies[m->partition->results[1]->id] = true;
    do {
        m->changed = false;
        for (ct_op *op = kernel->body->first; op; op = ct_next_op(op))
            if (!spread(m, op))
                return false;
    } while (m->changed);

    for (ct_op *op = kernel->body->first; op; op = ct_next_op(op)) {
        bool index_varies = false;
        for (int i = 0; i < op->operand_count; i++) {
            if (op->operands[i] == m->partition->results[0] ||
                op->operands[i]->axes.count == CT_MAX_AXES)
                return false;
            index_varies |= i < op->operand_count - 2 && m->varies[op->operands[i]->id];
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

static void add_axis(merging *m, ct_partition *dimension, int64_t count)
{
    ct_kernel *kernel = m->kernel;
    ct_value *start = m->partition->results[1];
    int old_values = kernel->value_count;
    ct_builder b = ct_builder_before(kernel, m->partition->next);
    ct_axis *axis = ct_build_axis(&b, dimension->name, start, m->partition->operands[1], count);
    dimension->axis = axis;

    for (ct_op *op = axis->op->next; op; op = ct_next_op(op)) {
        const ct_op *owner = op->parent->owner;
        for (int i = 0; i < op->operand_count; i++)
            if (op->operands[i] == start)
                op->operands[i] = axis->op->results[0];
        for (int i = 0; i < op->result_count; i++) {
            if (op->results[i]->id >= old_values || !m->varies[op->results[i]->id])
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

bool ct_merge_blocks(ct_gpu_kernel *g)
{
    ct_kernel *kernel = g->kernel;
    if (kernel->partition.count == 0 || kernel->warps || g->options->debug)
        return false;
    int64_t largest = 1, ops = 0;
    for (ct_op *op = kernel->body->first; op; op = ct_next_op(op)) {
        ct_axes axes = ct_working_axes(op);
        /* Merging blocks that loop would trade parallel work for nothing. */
        if (++ops > CT_MOST_MERGED_OPS || !is_plain(op) || (op->code == CT_OP_FOR && largest > 1))
            return false;
        if (ct_tile_size(&axes) > largest)
            largest = ct_tile_size(&axes);
    }
    int count = ct_power_below(CT_LEAST_TILE_ELEMENTS / largest);
    if (count == 1)
        return false;

    int last = kernel->partition.count - 1;
    ct_partition *dimension = &kernel->partition.at[last];
    if (dimension->offsets)
        return false;
    merging m = {kernel, dimension->op, CT_NEW_ARRAY(kernel->c, bool, kernel->value_count), false};
    if (dimension->axis && ignores_tile_edges(kernel, dimension))
        dimension->axis->width *= count;
    else if (!dimension->axis && dimension->op->width == 1 && can_add_axis(&m))
        add_axis(&m, dimension, count);
    else
        return false;
    dimension->op->width *= count;
    g->config.merged_blocks[last] = count;
    return true;
}
