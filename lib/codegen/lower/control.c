/* Branches and loops. In a tile kernel all of a role's threads go the same way. In a per-thread one
 * they branch freely: the proof has shown that they reach each collective op together. */
#include "codegen/lower/lowering.h"

static ct_carried lower_arm(ct_lowerer *l, const ct_op *op, int arm)
{
    ct_emit_region(l, op->regions[arm]);
    return ct_carry_values(l, op, op->regions[arm]->last->operands);
}

static void lower_predicated(ct_lowerer *l, const ct_op *op)
{
    ct_reg *outer = l->guard, *condition = ct_scalar(l, op->operands[0]);
    l->guard = ct_and(l, outer, condition);
    ct_carried first = lower_arm(l, op, 0);
    l->guard = ct_and(l, outer, ct_m_unary(l->m, CT_NOT, condition));
    ct_carried second = lower_arm(l, op, 1);
    l->guard = outer;
    for (int i = 0; i < first.regs.count; i++)
        first.regs.at[i] = ct_m_select(l->m, condition, first.regs.at[i], second.regs.at[i]);
    ct_take_values(l, &first, op, op->results);
}

/* Constant accumulators of a loop that does not run would otherwise be set before its test. */
static void keep_in_branch(ct_lowerer *l, ct_carried *skipped)
{
    for (int i = 0; i < skipped->regs.count; i++) {
        ct_reg **reg = &skipped->regs.at[i];
        if (ct_reg_type(*reg) == CT_F32 && ct_reg_is_constant(*reg, NULL))
            ct_m_tie(l->m, 1, reg);
    }
}

void ct_emit_if(ct_lowerer *l, const ct_op *op)
{
    if (ct_attributes(op)->is_predicated) {
        lower_predicated(l, op);
        return;
    }
    ct_carried before = ct_carry_values(l, op, NULL);
    ct_m_branch *branch = ct_m_if(l->m, ct_scalar(l, op->operands[0]));
    ct_carried first = lower_arm(l, op, 0);
    ct_m_else(l->m, branch, first.regs.count, first.regs.at);
    ct_take_values(l, &before, op, NULL);
    ct_carried second = lower_arm(l, op, 1);
    if (ct_attributes(op)->guards_loop)
        keep_in_branch(l, &second);
    ct_m_end_if(l->m, branch, second.regs.count, second.regs.at);
    ct_take_values(l, &second, op, op->results);
}

/* A FOR's counters, in the one integer type that holds its range. */
typedef struct {
    ct_reg *iteration, *start, *hi;
} counters;

static counters ahead(ct_lowerer *l, const ct_op *loop, const counters *at, int iterations)
{
    return (counters){ct_m_with(l->m, CT_ADD, at->iteration, iterations),
                      ct_m_with(l->m, CT_ADD, at->start, iterations * loop->width), at->hi};
}

/* Whether the loop has that many more iterations after this one, which it has. */
static ct_reg *has_more(ct_lowerer *l, const ct_op *loop, const counters *at, int iterations)
{
    ct_dtype type = ct_reg_type(at->iteration); /* the distance may not fit the signed type */
    ct_reg *left = ct_m_cast(l->m, type, ct_m_binary(l->m, CT_SUB, at->hi, at->start));
    return ct_m_binary(l->m, CT_LT, ct_m_int(l->m, type, iterations * loop->width), left);
}

/* Replaces `carried` and `at`, which is NULL for a LOOP, and tells whether to go on. */
static ct_reg *lower_iteration(ct_lowerer *l, const ct_op *op, ct_carried *carried, counters *at)
{
    const ct_region *body = op->regions[0];
    ct_take_values(l, carried, op, body->arguments + ct_first_carried(op));
    if (at) {
        ct_define_scalar(l, body->arguments[0], at->iteration);
        ct_define_scalar(l, body->arguments[1], at->start);
    }
    ct_emit_region(l, body);
    ct_locate(l, op);
    *carried = ct_carry_values(l, op, body->last->operands + 1);
    ct_reg *again = ct_scalar(l, body->last->operands[0]);
    if (!at)
        return again;
    counters next = ahead(l, op, at, 1);
    /* The assembler unrolls only the plain comparison, which is right if the sum cannot wrap. */
    ct_reg *more = ct_attributes(op)->may_unroll && ct_reg_type(at->start) == CT_I32
                       ? ct_m_binary(l->m, CT_LT, next.start, next.hi)
                       : has_more(l, op, at, 1);
    *at = next;
    return ct_and(l, again, more);
}

static void carry_counters(ct_lowerer *l, ct_carried *carried, const counters *at)
{
    if (!at)
        return;
    CT_PUSH(l->c, carried->regs, at->iteration);
    CT_PUSH(l->c, carried->regs, at->start);
}

/* Runs the body at least once, and gives its last values. */
static ct_carried lower_iterations(ct_lowerer *l, const ct_op *op, counters *at)
{
    ct_carried carried = ct_carry_values(l, op, op->operands + ct_first_carried(op));
    if (ct_runs_at_most_once(op)) {
        lower_iteration(l, op, &carried, at);
        return carried;
    }
    int count = carried.regs.count;
    carry_counters(l, &carried, at);
    ct_m_loop *loop = ct_m_begin_loop(l->m, carried.regs.count, carried.regs.at);
    if (ct_attributes(op)->may_unroll)
        ct_m_allow_unrolling(loop);
    if (at)
        *at = (counters){carried.regs.at[count], carried.regs.at[count + 1], at->hi};
    ct_reg *again = lower_iteration(l, op, &carried, at);
    carry_counters(l, &carried, at);
    ct_m_loop_while(l->m, loop, again);
    ct_m_end_loop(l->m, loop, carried.regs.at);
    carried.regs.count = count;
    return carried;
}

void ct_emit_for(ct_lowerer *l, const ct_op *op)
{
    const ct_gpu_op *own = ct_attributes(op);
    bool narrow = ct_has_narrow_counters(l->facts, op);
    counters at = {ct_m_int(l->m, narrow ? CT_U32 : CT_U64, 0),
                   ct_element_as(l, narrow ? CT_I32 : CT_I64, op->operands[0], NULL),
                   ct_element_as(l, narrow ? CT_I32 : CT_I64, op->operands[1], NULL)};
    ct_prepare_copies(l, op);
    if (own->is_not_empty) {
        ct_carried last = lower_iterations(l, op, &at);
        ct_take_values(l, &last, op, op->results);
        return;
    }
    ct_carried skipped = ct_carry_values(l, op, op->operands + 2);
    ct_m_branch *branch = ct_m_if(l->m, own->count ? has_more(l, op, &at, own->count)
                                                   : ct_m_binary(l->m, CT_LT, at.start, at.hi));
    at = ahead(l, op, &at, own->count);
    ct_carried last = lower_iterations(l, op, &at);
    ct_m_else(l->m, branch, last.regs.count, last.regs.at);
    ct_m_end_if(l->m, branch, skipped.regs.count, skipped.regs.at);
    ct_take_values(l, &skipped, op, op->results);
}

void ct_emit_loop(ct_lowerer *l, const ct_op *op)
{
    ct_carried last = lower_iterations(l, op, NULL);
    ct_take_values(l, &last, op, op->results);
}
