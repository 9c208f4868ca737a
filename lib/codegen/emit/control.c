/* Regions and branches. The producer warp walks the same control flow as the others, but
 * makes only the scalars that its copies need. */
#include "codegen/emit/emitter.h"

static void emit_arm(ct_emitter *e, const ct_op *op, int arm, ct_carried *carried)
{
    ct_emit_region(e, op->regions[arm]);
    ct_land(e, e->flights.count);
    ct_carry_values(e, carried, op, op->regions[arm]->last->operands, false);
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
    ct_take_values(e, &second, op, op->results);
    ct_define_taken(e, op, op->results);
}

static void emit_control(ct_emitter *e, const ct_op *op)
{
    ct_land(e, e->flights.count);
    ct_finish_cluster_start(e);
    if (op->code == CT_OP_IF)
        emit_if(e, op);
    else if (op->code == CT_OP_FOR)
        ct_emit_for(e, op);
    else
        ct_emit_loop(e, op);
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
        if (e->plan->ops[op->id].stream && e->plan->ops[op->id].stream->read_by_threads)
            ct_unload_stream(e, op);
        else if (e->plan->ops[op->id].pieces.count)
            ct_unload_pieces(e, op);
        else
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
    case CT_OP_CALL:
        ct_emit_call(e, op);
        break;
    case CT_OP_WATCH:
        ct_emit_watch(e, op);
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
    if (plan->score) {
        ct_emit_score_op(e, op);
        return;
    }
    bool chains = plan->dot && plan->dot->kind == CT_DOT_WGMMA;
    for (int i = 0; i < (chains ? 2 : op->operand_count); i++)
        ct_land_value(e, op->operands[i]);
    if (plan->sliced_by && e->plan->store_boxes)
        return;
    bool uses_rings = !plan->dot || !plan->dot->postponed;
    ct_take_crew_turn(e, op);
    if (uses_rings)
        ct_acquire_rings(e, op);
    emit_op(e, op);
    if (op->code != CT_OP_FOR) /* which passes it before its last dots land */
        ct_pass_crew_turn(e, op);
    if (uses_rings)
        ct_release_rings(e, op);
}

static void produce_op(ct_emitter *e, const ct_op *op)
{
    const ct_op_plan *plan = &e->plan->ops[op->id];
    for (int i = 0; i < plan->acquires.count; i++)
        (e->only_counts ? ct_advance_ring : ct_produce)(e, plan->acquires.at[i]);
    for (int i = 0; i < plan->pieces.count; i++)
        ct_produce_piece(e, &plan->pieces.at[i]);
    if (plan->feeds_producer && op->regions[0])
        emit_control(e, op);
    else if (plan->feeds_producer)
        ct_emit_scalar_op(e, op);
}

void ct_emit_region(ct_emitter *e, const ct_region *region)
{
    for (const ct_op *op = region->first; op != region->last; op = op->next) {
        ct_locate(e, op);
        if (e->is_producer)
            produce_op(e, op);
        else
            compute_op(e, op);
    }
    if (region->owner && ct_is_loop(region->owner))
        ct_locate(e, region->owner);
}
