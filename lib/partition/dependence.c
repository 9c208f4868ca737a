#include "partition/dependence.h"

#include <string.h>

enum { MAX_PASSES = 32 };

typedef struct {
    const ct_kernel *kernel;
    ct_dependence *of;
    bool changed;
} analysis;

/* Loops of one depth share a bit. Those too deep for one get CT_ON_MEMORY, which nothing clears. */
static ct_dependence trip_bit(const ct_op *loop)
{
    ct_dependence bit = CT_ON_MEMORY;
    for (const ct_op *op = loop; op && bit; op = op->parent->owner)
        bit <<= ct_is_loop(op);
    return bit ? bit : CT_ON_MEMORY;
}

ct_dependence ct_loop_dependence(const ct_op *loop)
{
    return trip_bit(loop) | CT_ON_MEMORY;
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
    a->changed |= (more & ~a->of[value->id]) != 0;
    a->of[value->id] |= more;
}

static void enter_loop(analysis *a, const ct_op *loop)
{
    ct_value *const *arguments = loop->regions[0]->arguments;
    ct_dependence bit = trip_bit(loop);
    for (int i = 0; i < loop->operand_count; i++) {
        /* A FOR's trip and start line up with its bounds, but depend only on the lower. */
        const ct_value *from = loop->operands[loop->code == CT_OP_FOR && i < 2 ? 0 : i];
        add(a, arguments[i], bit | a->of[from->id]);
    }
}

static void leave_loop(analysis *a, const ct_op *loop, const ct_op *yield)
{
    int first = ct_first_carried(loop);
    ct_dependence trips = a->of[yield->operands[0]->id];
    for (int i = 0; i < first; i++)
        trips |= a->of[loop->operands[i]->id];
    ct_dependence outside = ~trip_bit(loop) | CT_ON_MEMORY;
    for (int i = 0; i < loop->result_count; i++) {
        const ct_value *carried = loop->regions[0]->arguments[first + i];
        add(a, carried, a->of[yield->operands[1 + i]->id]);
        add(a, loop->results[i], (a->of[carried->id] | trips) & outside);
    }
}

static void visit(analysis *a, const ct_op *op)
{
    const ct_op *owner = op->parent->owner;
    if (ct_is_loop(op)) {
        enter_loop(a, op);
    } else if (op->code != CT_OP_YIELD) {
        ct_dependence all = of_axes(a, &op->over);
        for (int i = 0; i < op->operand_count; i++)
            all |= a->of[op->operands[i]->id];
        if (op->code == CT_OP_PARTITION)
            all |= UINT64_C(1) << op->index;
        if ((ct_op_flags(op->code) & CT_READS) && a->kernel->params.at[op->param].mode != CT_IN)
            all |= CT_ON_MEMORY;
        for (int i = 0; i < op->result_count; i++)
            add(a, op->results[i], all);
    } else if (owner && ct_is_loop(owner)) {
        leave_loop(a, owner, op);
    } else if (owner && owner->code == CT_OP_IF) {
        for (int i = 0; i < op->operand_count; i++)
            add(a, owner->results[i], a->of[op->operands[i]->id]);
    }
}

const ct_dependence *ct_find_dependences(const ct_kernel *kernel)
{
    analysis a = {kernel, CT_NEW_ARRAY(kernel->c, ct_dependence, kernel->value_count), true};
    for (int pass = 0; pass < MAX_PASSES && a.changed; pass++) {
        a.changed = false;
        for (const ct_op *op = kernel->body->first; op; op = ct_next_op(op))
            visit(&a, op);
    }
    /* Only a long chain of carried values takes so many passes. */
    if (a.changed)
        memset(a.of, 0xff, (size_t)kernel->value_count * sizeof *a.of);
    return a.of;
}
