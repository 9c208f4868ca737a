/* Removes what no effect and no part of the signature depends on. Values start out dead, so a
 * carried value that feeds only itself goes too, as does a loop that does nothing. */
#include "tile_ir/internal.h"

typedef struct {
    ct_kernel *kernel;
    bool *live_ops, *live_values;
    CT_LIST(ct_value *) pending;
} liveness;

static void need_value(liveness *live, ct_value *value)
{
    if (!live->live_values[value->id]) {
        live->live_values[value->id] = true;
        CT_PUSH(live->kernel->c, live->pending, value);
    }
}

static void need_op(liveness *live, ct_op *op)
{
    for (; op && !live->live_ops[op->id]; op = op->parent->owner) {
        live->live_ops[op->id] = true;
        int always_needed = ct_is_loop(op) ? ct_first_carried(op) : op->operand_count;
        for (int i = 0; i < always_needed; i++)
            need_value(live, op->operands[i]);
        if (op->regions[0] && op->code != CT_OP_IF && op->regions[0]->last->operand_count)
            /* `again`, or the region's first result */
            need_value(live, op->regions[0]->last->operands[0]);
        for (int i = 1; op->code == CT_OP_SCAN && i < op->result_count; i++)
            need_value(live, op->regions[0]->last->operands[i]);
    }
}

static void need_sources(liveness *live, const ct_value *value)
{
    ct_op *op = value->op;
    need_op(live, op);
    for (int i = 0; i < value->axes.count; i++)
        need_op(live, value->axes.at[i]->op);

    if (op->code == CT_OP_IF) {
        need_value(live, op->regions[0]->last->operands[value->index]);
        need_value(live, op->regions[1]->last->operands[value->index]);
    } else if (ct_is_loop(op)) {
        int first = ct_first_carried(op);
        int carried = value->is_argument ? value->index - first : value->index;
        if (carried >= 0) {
            need_value(live, op->results[carried]);
            need_value(live, op->operands[first + carried]);
            need_value(live, op->regions[0]->last->operands[1 + carried]);
        }
    }
}

/* A thread may be waiting for another, in a loop that does nothing else. */
static bool may_be_awaited(const ct_kernel *kernel, const ct_op *op)
{
    return kernel->kind == CT_SIMT_KERNEL && op->code == CT_OP_LOAD &&
           ct_array(kernel, op->param)->mode == CT_ATOMIC;
}

static void need_roots(liveness *live)
{
    const ct_kernel *kernel = live->kernel;
    for (int i = 0; i < kernel->params.count + kernel->shared.count; i++)
        for (int dim = 0; dim < ct_array(kernel, i)->rank; dim++)
            need_value(live, ct_array(kernel, i)->extents[dim]);
    for (int i = 0; i < kernel->requirements.count; i++)
        need_value(live, kernel->requirements.at[i].condition);
    for (int i = 0; i < kernel->partition.count; i++)
        if (kernel->partition.at[i].axis)
            need_op(live, kernel->partition.at[i].axis->op);
    for (int i = 0; i < kernel->whole_axes.count; i++)
        need_op(live, kernel->whole_axes.at[i]->op);
    for (ct_op *op = kernel->body->first; op; op = ct_next_op(op))
        if (ct_op_flags(op->code) & CT_EFFECT || ct_is_partition(op) || may_be_awaited(kernel, op))
            need_op(live, op);
}

/* `keep` describes the entries from `first` on. */
static void compact(ct_value **values, int *count, int first, const bool *keep)
{
    int kept = first;
    for (int i = first; i < *count; i++)
        if (keep[i - first])
            values[kept++] = values[i];
    *count = kept;
}

static void renumber(ct_value **values, int count)
{
    for (int i = 0; i < count; i++)
        values[i]->index = i;
}

void ct_keep_results(ct_op *op, const bool *keep)
{
    for (int r = 0; r < (ct_is_loop(op) ? 1 : 2); r++) {
        ct_op *yield = op->regions[r]->last;
        compact(yield->operands, &yield->operand_count, ct_is_loop(op) ? 1 : 0, keep);
    }
    if (ct_is_loop(op)) {
        ct_region *body = op->regions[0];
        compact(op->operands, &op->operand_count, ct_first_carried(op), keep);
        compact(body->arguments, &body->argument_count, ct_first_carried(op), keep);
        renumber(body->arguments, body->argument_count);
    }
    compact(op->results, &op->result_count, 0, keep);
    renumber(op->results, op->result_count);
}

static void sweep(const liveness *live, ct_region *region)
{
    for (ct_op *op = region->first, *next; op != region->last; op = next) {
        next = op->next;
        if (!live->live_ops[op->id]) {
            ct_remove_op(op);
            continue;
        }
        if (op->code == CT_OP_IF || ct_is_loop(op)) {
            bool *keep = CT_NEW_ARRAY(live->kernel->c, bool, op->result_count);
            for (int i = 0; i < op->result_count; i++)
                keep[i] = live->live_values[op->results[i]->id];
            ct_keep_results(op, keep);
        }
        for (int r = 0; r < CT_COUNT_OF(op->regions) && op->regions[r]; r++)
            sweep(live, op->regions[r]);
    }
}

void ct_remove_dead_code(ct_kernel *kernel)
{
    liveness live = {
        .kernel = kernel,
        .live_ops = CT_NEW_ARRAY(kernel->c, bool, kernel->op_count),
        .live_values = CT_NEW_ARRAY(kernel->c, bool, kernel->value_count),
    };
    need_roots(&live);
    while (live.pending.count)
        need_sources(&live, live.pending.at[--live.pending.count]);
    sweep(&live, kernel->body);
}
