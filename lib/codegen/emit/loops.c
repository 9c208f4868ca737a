/* Loops, and the dots that are still running or yet to start when an iteration ends. */
#include "codegen/emit/emitter.h"

void ct_bind_counters(ct_emitter *e, const ct_op *loop, const ct_counters *at)
{
    const ct_value *trip = loop->regions[0]->arguments[0], *start = loop->regions[0]->arguments[1];
    e->values[trip->id].scalar = ct_m_cast(e->m, ct_held_type(e->facts, trip), at->trip);
    e->values[start->id].scalar = ct_m_cast(e->m, ct_held_type(e->facts, start), at->start);
}

static ct_dtype unsigned_like(const ct_reg *x)
{
    return ct_reg_type(x) == CT_I32 ? CT_U32 : CT_U64;
}

ct_counters ct_counters_ahead(ct_emitter *e, const ct_op *loop, const ct_counters *at, int trips)
{
    return (ct_counters){ct_m_with(e->m, CT_ADD, at->trip, trips),
                         ct_m_with(e->m, CT_ADD, at->start, trips * loop->width), at->hi};
}

ct_reg *ct_has_more_trips(ct_emitter *e, const ct_op *loop, const ct_counters *at, int trips)
{
    ct_dtype type = unsigned_like(at->start); /* the distance may not fit the signed type */
    ct_reg *left = ct_m_cast(e->m, type, ct_m_binary(e->m, CT_SUB, at->hi, at->start));
    return ct_m_binary(e->m, CT_LT, ct_m_int(e->m, type, trips * loop->width), left);
}

ct_reg *ct_has_trips_left(ct_emitter *e, const ct_op *loop, const ct_counters *at, int trips)
{
    return ct_m_binary(e->m, CT_XOR,
                       trips ? ct_has_more_trips(e, loop, at, trips) : ct_bool(e, true),
                       ct_has_more_trips(e, loop, at, trips + 1));
}

static ct_counters first_counters(ct_emitter *e, const ct_op *loop)
{
    bool narrow = ct_held_type(e->facts, loop->operands[0]) == CT_I32 &&
                  ct_held_type(e->facts, loop->operands[1]) == CT_I32 &&
                  loop->width < CT_NARROW_MARGIN;
    ct_reg *lo = ct_element_as(e, narrow ? CT_I32 : CT_I64, loop->operands[0], NULL);
    return (ct_counters){ct_m_int(e->m, unsigned_like(lo), 0), lo,
                         ct_element_as(e, ct_reg_type(lo), loop->operands[1], NULL)};
}

static void carry_counters(ct_emitter *e, ct_carried *carried, const ct_counters *at)
{
    CT_PUSH(e->c, carried->regs, at->trip);
    CT_PUSH(e->c, carried->regs, at->start);
}

static const ct_op *postponed_dot(const ct_emitter *e, const ct_op *loop)
{
    return e->is_producer ? NULL : e->plan->ops[loop->id].postponed;
}

/* Takes the loop's values, and the operand of a postponed dot, which follows them. */
static void resume(ct_emitter *e, ct_carried *carried, const ct_op *op, ct_value *const *targets)
{
    ct_take_values(e, carried, op, targets);
    if (!postponed_dot(e, op))
        return;
    e->postponed.count = 0;
    for (int i = carried->taken; i < carried->regs.count; i++)
        CT_PUSH(e->c, e->postponed, carried->regs.at[i]);
}

/* Replaces `carried` and `at`, which is NULL for a LOOP, and tells whether to go on. */
static ct_reg *emit_trip(ct_emitter *e, const ct_op *op, ct_carried *carried, ct_counters *at)
{
    const ct_region *body = op->regions[0];
    ct_value *const *arguments = body->arguments + ct_first_carried(op);
    ct_assume_earlier_trips(e, op);
    e->loop_depth++;
    resume(e, carried, op, arguments);
    if (at && !e->is_producer)
        ct_resume_flights(e, op, arguments, ct_m_with(e->m, CT_NE, at->trip, 0));
    ct_define_taken(e, op, arguments);
    if (at) {
        ct_step_pipeline(e, op, at);
        ct_bind_counters(e, op, at);
        ct_prefetch_pieces(e, op, at);
        ct_fall_behind(e, op, at);
    }
    ct_emit_region(e, body);
    ct_end_flights(e);
    e->loop_depth--;

    *carried = (ct_carried){0};
    ct_carry_values(e, carried, op, body->last->operands + 1, false);
    for (int i = 0; postponed_dot(e, op) && i < e->postponed.count; i++)
        CT_PUSH(e->c, carried->regs, e->postponed.at[i]);
    ct_reg *again =
        ct_is_counted_loop(op) ? ct_bool(e, true) : ct_scalar(e, body->last->operands[0]);
    if (at) {
        again = ct_and(e, again, ct_has_more_trips(e, op, at, 1));
        *at = ct_counters_ahead(e, op, at, 1);
    }
    return again;
}

/* Runs the body at least once, and leaves its last values in `carried`. */
static void emit_trips(ct_emitter *e, const ct_op *op, ct_carried *carried, ct_counters *at)
{
    int count = carried->regs.count;
    if (at)
        carry_counters(e, carried, at);
    ct_m_loop *loop = ct_m_begin_loop(e->m, carried->regs.count, carried->regs.at);
    if (at)
        *at = (ct_counters){carried->regs.at[count], carried->regs.at[count + 1], at->hi};
    carried->regs.count = count;

    ct_reg *again = emit_trip(e, op, carried, at);
    if (at)
        carry_counters(e, carried, at);
    ct_m_loop_while(e->m, loop, again);
    ct_m_end_loop(e->m, loop, carried->regs.at);
    carried->regs.count = count;
}

/* The first trip has no postponed dot to issue, so it gets its own copy of the body. */
static void emit_staggered_trips(ct_emitter *e, const ct_op *op, ct_carried *carried,
                                 ct_counters *at)
{
    ct_reg *again = emit_trip(e, op, carried, at);
    ct_carried later = {0};
    for (int i = 0; i < carried->regs.count; i++)
        CT_PUSH(e->c, later.regs, carried->regs.at[i]);
    ct_m_branch *branch = ct_m_if(e->m, again);
    emit_trips(e, op, &later, at);
    ct_m_else(e->m, branch, later.regs.count, later.regs.at);
    ct_m_end_if(e->m, branch, carried->regs.count, carried->regs.at);
}

/* Completes the dots that the last trip left in flight or postponed. */
static void finish_last_trip(ct_emitter *e, const ct_op *op, ct_carried *carried)
{
    const ct_op *postponed = postponed_dot(e, op);
    resume(e, carried, op, op->results);
    ct_resume_flights(e, op, op->results, ct_bool(e, true));
    if (postponed) {
        const ct_value *sums = op->results[ct_carried_as(postponed)->index - ct_first_carried(op)];
        ct_issue_postponed(e, postponed, sums);
    }
    ct_land(e, e->flights.count);
    ct_drain_pipeline(e, op);
    *carried = (ct_carried){0};
    for (int i = 0; i < op->result_count; i++) {
        const ct_held *held = &e->values[op->results[i]->id].tiles.at[0];
        ct_carry(e, carried, (int)ct_register_count(held->layout, &op->results[i]->axes),
                 held->regs);
    }
    if (e->plan->ops[op->id].holds_ring)
        ct_carry_rings(e, carried);
}

/* Constant sums for a loop with no trips would otherwise be set before the test for that. */
static void keep_in_branch(ct_emitter *e, const ct_op *op, ct_carried *skipped)
{
    for (int i = 0; e->plan->ops[op->id].holds_ring && i < skipped->regs.count; i++) {
        ct_reg **reg = &skipped->regs.at[i];
        if (ct_reg_type(*reg) == CT_F32 && ct_reg_is_constant(*reg, NULL))
            ct_m_tie(e->m, 1, reg);
    }
}

void ct_emit_for(ct_emitter *e, const ct_op *op)
{
    ct_reg_list of_outer_loop = e->postponed;
    e->postponed = (ct_reg_list){0};
    ct_counters at = first_counters(e, op);
    ct_carried skipped = {0}, carried = {0};
    ct_pending_list before = {0};
    ct_merge_pending(e, &before, &e->pending);
    ct_carry_values(e, &skipped, op, op->operands + 2, true);

    ct_m_branch *branch = ct_m_if(e->m, ct_m_binary(e->m, CT_LT, at.start, at.hi));
    ct_fill_pipeline(e, op, &at);
    ct_carry_values(e, &carried, op, op->operands + 2, true);
    if (postponed_dot(e, op))
        emit_staggered_trips(e, op, &carried, &at);
    else
        emit_trips(e, op, &carried, &at);
    ct_pass_crew_turn(e, op);
    ct_end_lead(e, op, at.trip);
    if (!e->is_producer)
        finish_last_trip(e, op, &carried);
    ct_m_else(e->m, branch, carried.regs.count, carried.regs.at);
    ct_pass_crew_turn(e, op);
    keep_in_branch(e, op, &skipped);
    ct_m_end_if(e->m, branch, skipped.regs.count, skipped.regs.at);

    e->postponed = of_outer_loop;
    ct_merge_pending(e, &e->pending, &before);
    ct_take_values(e, &skipped, op, op->results);
    ct_define_taken(e, op, op->results);
}

void ct_emit_loop(ct_emitter *e, const ct_op *op)
{
    ct_carried carried = {0};
    ct_carry_values(e, &carried, op, op->operands, true);
    emit_trips(e, op, &carried, NULL);
    ct_take_values(e, &carried, op, op->results);
    ct_define_taken(e, op, op->results);
}
