/* Stages, and the mbarriers that hand them between a producer and its consumers. */
#include "codegen/lower/lowering.h"

void ct_emit_view(ct_lowerer *l, const ct_op *op)
{
    const ct_buffer *buffer = op->gpu->buffer;
    ct_reg *view = ct_m_shared_base(l->m);
    if (op->operand_count)
        view = ct_m_binary(
            l->m, CT_ADD, view,
            ct_m_with(l->m, CT_MUL, ct_scalar(l, op->operands[0]), buffer->stage_bytes));
    if (buffer->group_stride)
        view = ct_m_binary(l->m, CT_ADD, view,
                           ct_m_with(l->m, CT_MUL, ct_consumer_group(l), buffer->group_stride));
    ct_define_scalar(l, op->results[0],
                     ct_m_with(l->m, CT_ADD, view, buffer->offset + op->gpu->offset));
}

ct_reg *ct_mbarrier(ct_lowerer *l, const ct_buffer *pipeline, ct_reg *stage, bool is_empty)
{
    ct_reg *first = ct_m_binary(l->m, CT_ADD, ct_m_shared_base(l->m),
                                ct_m_with(l->m, CT_MUL, stage, CT_MBARRIER_BYTES));
    return ct_m_with(l->m, CT_ADD, first,
                     pipeline->mbarriers + (is_empty ? pipeline->stages * CT_MBARRIER_BYTES : 0));
}

/* ACQUIRE, RESERVE or SKIP. */
void ct_emit_next_stage(ct_lowerer *l, const ct_op *op)
{
    const ct_buffer *pipeline = op->gpu->buffer;
    ct_cursor *cursor = &l->cursors[pipeline->id];
    bool is_single = pipeline->stages == 1, reserves = op->code == CT_OP_RESERVE;
    ct_reg *stage = is_single ? ct_u32(l, 0) : cursor->stage;
    /* A new mbarrier counts as having completed the phase before its first. */
    ct_reg *phase = ct_m_with(l->m, CT_XOR, cursor->phase, reserves);
    ct_reg *wraps = ct_m_with(l->m, CT_EQ, stage, pipeline->stages - 1);
    cursor->stage = ct_m_select(l->m, wraps, ct_u32(l, 0), ct_m_with(l->m, CT_ADD, stage, 1));
    cursor->phase = ct_m_binary(l->m, CT_XOR, cursor->phase, ct_m_cast(l->m, CT_U32, wraps));
    ct_define_scalar(l, op->results[0], stage);
    if (op->gpu->awaits_exchange)
        ct_await_exchange(l);
    if (op->code != CT_OP_SKIP)
        ct_m_mbarrier_wait(l->m, ct_mbarrier(l, pipeline, stage, reserves), phase);
}

void ct_emit_release(ct_lowerer *l, const ct_op *op)
{
    const ct_buffer *pipeline = op->gpu->buffer;
    ct_opcode earlier = op->prev ? op->prev->code : CT_OP_YIELD;
    /* One lane speaks for the reads of all. After these three, the warp is together already. */
    if (earlier != CT_OP_WAIT_MMA && earlier != CT_OP_RELEASE && earlier != CT_OP_FENCE)
        ct_m_sync_warp(l->m);
    ct_reg *barrier = ct_mbarrier(l, pipeline, ct_scalar(l, op->operands[0]), true);
    ct_reg *guard = op->operand_count > 1 ? ct_scalar(l, op->operands[1]) : ct_bool(l, true);
    ct_reg *lane = ct_lane(l);
    if (pipeline->is_multicast)
        ct_m_cluster_mbarrier_arrive(
            l->m, barrier, ct_multicast_rank(l, lane),
            ct_and(l, ct_m_binary(l->m, CT_LT, lane, ct_multicast_size(l)), guard));
    else
        ct_m_mbarrier_arrive(l->m, barrier, ct_and(l, ct_m_with(l->m, CT_EQ, lane, 0), guard));
}
