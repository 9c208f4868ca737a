#include "partition/dependence.h"

#include <string.h>

enum { MAX_PASSES = 32, OP_WORK = 40 };

typedef struct {
    const ct_kernel *kernel;
    const bool *proved;
    ct_dependence *of;
    ct_dependence *iterations; /* by op id: of the op, if a loop, and of the loops around it */
    bool changed;
} analysis;

ct_dependence ct_iteration_dependence(const ct_op *loop)
{
    ct_dependence bit = CT_ON_MEMORY;
    for (const ct_op *op = loop; op && bit; op = op->parent->owner)
        bit <<= ct_is_loop(op);
    return bit ? bit : CT_ON_MEMORY;
}

bool ct_is_uniform(ct_dependence dependence)
{
    return !(dependence & (CT_ON_LANES | CT_ON_WARP | CT_ON_MEMORY));
}

/* What tells apart the times that a block computes `value`. */
static ct_dependence of_occasion(const analysis *a, const ct_value *value)
{
    const ct_op *outer = value->is_argument ? value->op : value->op->parent->owner;
    return CT_ON_BLOCKS | (outer ? a->iterations[outer->id] : 0);
}

static ct_dependence of_axes(const analysis *a, const ct_axes *axes)
{
    ct_dependence all = 0;
    for (int i = 0; i < axes->count; i++)
        all |= a->of[axes->at[i]->op->operands[0]->id] | a->of[axes->at[i]->op->operands[1]->id];
    return all;
}

static void add(analysis *a, const ct_value *value, ct_dependence more)
{
    more |= of_axes(a, &value->axes);
    if (a->proved && a->proved[value->id] && !ct_is_uniform(more))
        more = of_occasion(a, value);
    a->changed |= (more & ~a->of[value->id]) != 0;
    a->of[value->id] |= more;
}

static void enter_loop(analysis *a, const ct_op *loop)
{
    ct_value *const *arguments = loop->regions[0]->arguments;
    ct_dependence bit = ct_iteration_dependence(loop);
    for (int i = 0; i < loop->operand_count; i++) {
        /* A FOR's iteration and start line up with its bounds, but depend only on the lower. */
        const ct_value *from = loop->operands[loop->code == CT_OP_FOR && i < 2 ? 0 : i];
        add(a, arguments[i], bit | a->of[from->id]);
    }
}

static void leave_loop(analysis *a, const ct_op *loop, const ct_op *yield)
{
    int first = ct_first_carried(loop);
    ct_dependence iterations = a->of[yield->operands[0]->id];
    for (int i = 0; i < first; i++)
        iterations |= a->of[loop->operands[i]->id];
    ct_dependence outside = ~ct_iteration_dependence(loop) | CT_ON_MEMORY;
    for (int i = 0; i < loop->result_count; i++) {
        const ct_value *carried = loop->regions[0]->arguments[first + i];
        add(a, carried, a->of[yield->operands[1 + i]->id]);
        add(a, loop->results[i], (a->of[carried->id] | iterations) & outside);
    }
}

/* For a value that all threads of a warp get. */
static ct_dependence of_warp(const analysis *a, const ct_value *value)
{
    return of_occasion(a, value) | (ct_block_threads(a->kernel) > CT_WARP_THREADS ? CT_ON_WARP : 0);
}

static ct_dependence of_results(const analysis *a, const ct_op *op, ct_dependence operands)
{
    switch (op->code) {
    case CT_OP_PARTITION:
    case CT_OP_SEGMENT_TILE:
        return operands | UINT64_C(1) << op->index;
    case CT_OP_LANE:
        if (a->kernel->partition.at[op->index].op->width == 1)
            return 0;
        return UINT64_C(1) << (CT_MAX_PARTITION + op->index);
    case CT_OP_LOAD: {
        ct_param_mode mode = ct_array(a->kernel, op->param)->mode;
        if (mode == CT_IN)
            return operands;
        if (mode == CT_ATOMIC || a->kernel->kind == CT_TILE_KERNEL)
            return operands | CT_ON_MEMORY;
        return operands | of_occasion(a, op->results[0]);
    }
    case CT_OP_SHUFFLE:
        if (!ct_is_uniform(a->of[op->operands[1]->id]))
            return operands | CT_ON_MEMORY;
        return of_warp(a, op->results[0]);
    case CT_OP_BALLOT:
        return of_warp(a, op->results[0]);
    case CT_OP_SHUFFLE_XOR:
    case CT_OP_ATOMIC:
    case CT_OP_CALL:
        return operands | CT_ON_MEMORY;
    default:
        return operands;
    }
}

static void visit(analysis *a, const ct_op *op)
{
    const ct_op *owner = op->parent->owner;
    a->iterations[op->id] = owner ? a->iterations[owner->id] : 0;
    if (ct_is_loop(op)) {
        a->iterations[op->id] |= ct_iteration_dependence(op);
        enter_loop(a, op);
    } else if (op->code != CT_OP_YIELD) {
        ct_dependence all = of_axes(a, &op->over);
        for (int i = 0; i < op->operand_count; i++)
            all |= a->of[op->operands[i]->id];
        all = of_results(a, op, all);
        for (int i = 0; i < op->result_count; i++)
            add(a, op->results[i], all);
    } else if (owner && ct_is_loop(owner)) {
        leave_loop(a, owner, op);
    } else if (owner && owner->code == CT_OP_IF) {
        for (int i = 0; i < op->operand_count; i++)
            add(a, owner->results[i], a->of[op->operands[i]->id]);
    }
}

const ct_dependence *ct_find_dependences(const ct_kernel *kernel, const bool *proved, ct_work *work)
{
    analysis a = {kernel, proved, CT_NEW_ARRAY(kernel->c, ct_dependence, kernel->value_count),
                  CT_NEW_ARRAY(kernel->c, ct_dependence, kernel->op_count), true};
    for (int pass = 0; pass < MAX_PASSES && a.changed && !ct_is_spent(work); pass++) {
        a.changed = false;
        for (const ct_op *op = kernel->body->first; op; op = ct_next_op(op)) {
            ct_spend(work, OP_WORK + op->operand_count * (OP_WORK / 8));
            if (ct_is_loop(op))
                ct_spend_walk(work, op);
            visit(&a, op);
        }
    }
    /* Only a long chain of carried values takes so many passes. */
    if (a.changed)
        memset(a.of, 0xff, (size_t)kernel->value_count * sizeof *a.of);
    return a.of;
}
