/* Regions, branches and loops. The producer warp walks the same control flow as the others, but
 * makes only the scalars that its copies need. */
#include "codegen/emit/emitter.h"

static int carried_count(const ct_emitter *e, const ct_op *op)
{
    return e->is_producer ? 0 : op->result_count;
}

static const ct_layout *merge_layout(const ct_emitter *e, const ct_op *op, int index)
{
    return e->plan->values[op->results[index]->id].layout;
}

static int merge_size(const ct_emitter *e, const ct_op *op, int index)
{
    return (int)ct_register_count(merge_layout(e, op, index), &op->results[index]->axes);
}

/* Carries `sources` as the results of `op`. */
static void carry_values(ct_emitter *e, ct_carried *carried, const ct_op *op,
                         ct_value *const *sources, bool starts_loop)
{
    for (int i = 0; i < carried_count(e, op); i++) {
        ct_dtype type = op->results[i]->type;
        const ct_op *sum = starts_loop ? e->plan->values[op->results[i]->id].deferred_sum : NULL;
        ct_reg **regs = ct_registers(e, sources[i], merge_layout(e, op, i));
        for (int r = 0; r < merge_size(e, op, i); r++) {
            regs[r] = ct_m_cast(e->m, type, regs[r]);
            if (!sum)
                continue;
            /* One of the partial sums starts from the initial value. */
            const ct_layout *layout = e->plan->ops[sum->id].layout;
            regs[r] = ct_m_select(
                e->m, ct_digits_are_zero(e, layout, ct_digits_along(layout, &sum->over)), regs[r],
                ct_m_const(e->m, type, ct_arith_identity(CT_ADD, type)));
        }
        ct_carry(e, carried, merge_size(e, op, i), regs);
    }
    if (e->plan->ops[op->id].holds_ring)
        ct_carry_rings(e, carried);
}

static ct_reg ***take_values(ct_emitter *e, ct_carried *carried, const ct_op *op)
{
    ct_reg ***values = CT_NEW_ARRAY(e->c, ct_reg **, carried_count(e, op));
    carried->taken = 0;
    for (int i = 0; i < carried_count(e, op); i++) {
        values[i] = CT_NEW_ARRAY(e->c, ct_reg *, merge_size(e, op, i));
        ct_take(e, carried, op->results[i]->type, merge_size(e, op, i), values[i]);
    }
    if (e->plan->ops[op->id].holds_ring)
        ct_take_rings(e, carried);
    return values;
}

static void define_results(ct_emitter *e, ct_carried *carried, const ct_op *op)
{
    ct_reg ***values = take_values(e, carried, op);
    for (int i = 0; i < carried_count(e, op); i++) {
        const ct_op *sum = e->plan->values[op->results[i]->id].deferred_sum;
        if (sum)
            ct_reduce_across_threads(e, sum, values[i]);
        ct_define(e, op->results[i], merge_layout(e, op, i), values[i]);
    }
}

static void emit_arm(ct_emitter *e, const ct_op *op, int arm, ct_carried *carried)
{
    ct_emit_region(e, op->regions[arm]);
    ct_land(e, e->flights.count);
    carry_values(e, carried, op, op->regions[arm]->last->operands, false);
}

static void emit_if(ct_emitter *e, const ct_op *op)
{
    ct_carried rings = {0}, first = {0}, second = {0};
    ct_pending_list other_path = {0};
    ct_merge_pending(e, &other_path, &e->pending);
    ct_carry_rings(e, &rings);

    ct_m_branch *branch = ct_m_if(e->m, ct_scalar(e, op->operands[0]));
    emit_arm(e, op, 0, &first);
    ct_m_else(e->m, branch, first.regs.count, first.regs.at);

    ct_pending_list after_first = e->pending;
    e->pending = other_path;
    ct_take_rings(e, &rings);
    emit_arm(e, op, 1, &second);
    ct_m_end_if(e->m, branch, second.regs.count, second.regs.at);

    rings.taken = 0;
    ct_take_rings(e, &rings);
    ct_merge_pending(e, &e->pending, &after_first);
    define_results(e, &second, op);
}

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

/* Gives `targets` the carried registers, which dots of the trip before may still be writing. */
static void resume(ct_emitter *e, ct_carried *carried, const ct_op *op, ct_value *const *targets,
                   ct_reg *ran)
{
    ct_reg ***values = take_values(e, carried, op);
    if (ran && !e->is_producer)
        ct_resume_flights(e, op, targets, ran);
    for (int i = 0; i < carried_count(e, op); i++) {
        e->values[targets[i]->id].tiles.count = 0;
        CT_PUSH(e->c, e->values[targets[i]->id].tiles,
                ((ct_held){merge_layout(e, op, i), values[i]}));
    }
    for (int i = 0; i < carried_count(e, op); i++)
        ct_define(e, targets[i], merge_layout(e, op, i), values[i]);
}

/* Runs the body at least once, and leaves its last values in `carried`. `first` is NULL for a LOOP.
 */
static void emit_trips(ct_emitter *e, const ct_op *op, ct_carried *carried,
                       const ct_counters *first)
{
    const ct_region *body = op->regions[0];
    ct_value *const *arguments = body->arguments + ct_first_carried(op);
    int count = carried->regs.count;
    ct_counters at = {0};
    if (first)
        carry_counters(e, carried, first);
    ct_assume_earlier_trips(e, op);
    e->loop_depth++;

    ct_m_loop *loop = ct_m_begin_loop(e->m, carried->regs.count, carried->regs.at);
    if (first)
        at = (ct_counters){carried->regs.at[count], carried->regs.at[count + 1], first->hi};
    resume(e, carried, op, arguments, first ? ct_m_with(e->m, CT_NE, at.trip, 0) : NULL);
    if (first) {
        ct_step_pipeline(e, op, &at);
        ct_bind_counters(e, op, &at);
    }
    ct_emit_region(e, body);
    ct_end_flights(e);

    *carried = (ct_carried){0};
    carry_values(e, carried, op, body->last->operands + 1, false);
    ct_reg *again =
        ct_is_counted_loop(op) ? ct_bool(e, true) : ct_scalar(e, body->last->operands[0]);
    if (first) {
        again = ct_and(e, again, ct_has_more_trips(e, op, &at, 1));
        at = ct_counters_ahead(e, op, &at, 1);
        carry_counters(e, carried, &at);
    }
    ct_m_loop_while(e->m, loop, again);
    ct_m_end_loop(e->m, loop, carried->regs.at);
    carried->regs.count = count;
    e->loop_depth--;
}

/* Waits for the dots that the last trip left in flight. */
static void land_last_trip(ct_emitter *e, const ct_op *op, ct_carried *carried)
{
    if (e->is_producer)
        return;
    ct_reg ***values = take_values(e, carried, op);
    ct_resume_flights(e, op, op->results, ct_bool(e, true));
    for (int i = 0; i < op->result_count; i++) {
        e->values[op->results[i]->id].tiles.count = 0;
        CT_PUSH(e->c, e->values[op->results[i]->id].tiles,
                ((ct_held){merge_layout(e, op, i), values[i]}));
    }
    ct_land(e, e->flights.count);
    ct_drain_pipeline(e, op);
    *carried = (ct_carried){0};
    for (int i = 0; i < op->result_count; i++)
        ct_carry(e, carried, merge_size(e, op, i), values[i]);
    if (e->plan->ops[op->id].holds_ring)
        ct_carry_rings(e, carried);
}

static void emit_for(ct_emitter *e, const ct_op *op)
{
    ct_counters first = first_counters(e, op);
    ct_carried skipped = {0}, carried = {0};
    ct_pending_list before = {0};
    ct_merge_pending(e, &before, &e->pending);
    carry_values(e, &skipped, op, op->operands + 2, true);

    ct_m_branch *branch = ct_m_if(e->m, ct_m_binary(e->m, CT_LT, first.start, first.hi));
    ct_fill_pipeline(e, op, &first);
    carry_values(e, &carried, op, op->operands + 2, true);
    emit_trips(e, op, &carried, &first);
    land_last_trip(e, op, &carried);
    ct_m_else(e->m, branch, carried.regs.count, carried.regs.at);
    ct_m_end_if(e->m, branch, skipped.regs.count, skipped.regs.at);

    ct_merge_pending(e, &e->pending, &before);
    define_results(e, &skipped, op);
}

static void emit_loop(ct_emitter *e, const ct_op *op)
{
    ct_carried carried = {0};
    carry_values(e, &carried, op, op->operands, true);
    emit_trips(e, op, &carried, NULL);
    define_results(e, &carried, op);
}

static void emit_control(ct_emitter *e, const ct_op *op)
{
    ct_land(e, e->flights.count);
    ct_finish_cluster_start(e);
    if (op->code == CT_OP_IF)
        emit_if(e, op);
    else if (op->code == CT_OP_FOR)
        emit_for(e, op);
    else
        emit_loop(e, op);
}

static void emit_dot(ct_emitter *e, const ct_op *op)
{
    ct_dot_kind kind = e->plan->ops[op->id].dot->kind;
    if (kind == CT_DOT_WGMMA)
        ct_emit_wgmma_dot(e, op);
    else if (kind == CT_DOT_MMA)
        ct_emit_mma_dot(e, op);
    else
        ct_emit_fma_dot(e, op);
}

static void emit_op(ct_emitter *e, const ct_op *op)
{
    switch (op->code) {
    case CT_OP_CONST:
    case CT_OP_SCALAR:
    case CT_OP_EXTENT:
    case CT_OP_PARTITION:
    case CT_OP_AXIS:
        ct_emit_scalar_op(e, op);
        break;
    case CT_OP_MAP:
    case CT_OP_BROADCAST:
    case CT_OP_APPLY:
        ct_emit_map(e, op);
        break;
    case CT_OP_LOAD:
        ct_emit_load(e, op);
        break;
    case CT_OP_STORE:
        if (e->plan->ops[op->id].staged_store && e->plan->store_boxes)
            ct_emit_staged_store(e, op);
        else
            ct_emit_store(e, op);
        break;
    case CT_OP_ATOMIC:
        ct_emit_atomic(e, op);
        break;
    case CT_OP_REDUCE:
        ct_emit_reduce(e, op);
        break;
    case CT_OP_DOT:
        emit_dot(e, op);
        break;
    case CT_OP_REINDEX:
        ct_emit_reindex(e, op);
        break;
    case CT_OP_PRINT:
        ct_emit_print(e, op);
        break;
    case CT_OP_ASSERT:
        ct_emit_assert(e, op);
        break;
    case CT_OP_IF:
    case CT_OP_FOR:
    case CT_OP_LOOP:
        emit_control(e, op);
        break;
    default:
        ct_fault(e->c, "'%s' reached emission", ct_op_name(op->code));
    }
}

static void compute_op(ct_emitter *e, const ct_op *op)
{
    const ct_op_plan *plan = &e->plan->ops[op->id];
    if (plan->stream && plan->stream->ring->kind == CT_RING_SINGLE)
        ct_copy_and_wait(e, plan->stream);
    if (!ct_is_emitted(e->plan, op))
        return;
    bool chains = plan->dot && plan->dot->kind == CT_DOT_WGMMA;
    for (int i = 0; i < (chains ? 2 : op->operand_count); i++)
        ct_land_value(e, op->operands[i]);
    ct_acquire_rings(e, op);
    emit_op(e, op);
    ct_release_rings(e, op);
}

static void produce_op(ct_emitter *e, const ct_op *op)
{
    const ct_op_plan *plan = &e->plan->ops[op->id];
    for (int i = 0; i < plan->acquires.count; i++)
        ct_produce(e, plan->acquires.at[i]);
    if (plan->feeds_producer && op->regions[0])
        emit_control(e, op);
    else if (plan->feeds_producer)
        ct_emit_scalar_op(e, op);
}

void ct_emit_region(ct_emitter *e, const ct_region *region)
{
    for (const ct_op *op = region->first; op != region->last; op = op->next) {
        if (e->is_producer)
            produce_op(e, op);
        else
            compute_op(e, op);
    }
}
