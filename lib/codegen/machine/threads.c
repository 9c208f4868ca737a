/* Thread numbers, shuffles and barriers. */
#include "codegen/machine/graph.h"

static ct_reg *entry_value(ct_machine *m, ct_node_kind kind, const char *name)
{
    return ct_record(m, &(ct_reg){.kind = kind, .text = name, .type = CT_U32, .result_count = 1});
}

ct_reg *ct_m_thread_id(ct_machine *m)
{
    return entry_value(m, CT_NODE_GPU_ID, "gpu.thread_id");
}

ct_reg *ct_m_block_id(ct_machine *m)
{
    return entry_value(m, CT_NODE_GPU_ID, "gpu.block_id");
}

ct_reg *ct_m_block_count(ct_machine *m)
{
    return entry_value(m, CT_NODE_GPU_ID, "gpu.grid_dim");
}

ct_reg *ct_m_shared_base(ct_machine *m)
{
    return entry_value(m, CT_NODE_SHARED_BASE, NULL);
}

static ct_reg *full_warp(ct_machine *m)
{
    return ct_m_const(m, CT_U32, UINT32_MAX);
}

/* Stays in its place, since it involves the other lanes. */
static ct_reg *collective(ct_machine *m, const char *name, const char *kind, ct_dtype type,
                          int count, ct_reg *const *operands)
{
    return ct_record_operation(m, (ct_operation){name, kind, NULL, CT_NODE_ORDERED, type, 1}, count,
                               operands);
}

/* `last` is the furthest lane that can be read, in the direction of `kind`. */
static ct_reg *shuffle(ct_machine *m, const char *kind, int last, ct_reg *x, ct_reg *lane)
{
    ct_require_in_scope(m, x);
    if (x->kind == CT_NODE_CONSTANT)
        return x;
    if (ct_dtype_bits(x->type) == 64) {
        ct_reg *bits = ct_retype(m, CT_U64, x);
        ct_reg *low = shuffle(m, kind, last, ct_m_cast(m, CT_U32, bits), lane);
        ct_reg *high =
            shuffle(m, kind, last, ct_m_cast(m, CT_U32, ct_m_with(m, CT_SHR, bits, 32)), lane);
        bits = ct_m_with(m, CT_SHL, ct_m_cast(m, CT_U64, high), 32);
        return ct_retype(m, x->type, ct_m_binary(m, CT_OR, bits, ct_m_cast(m, CT_U64, low)));
    }
    ct_reg *operands[] = {full_warp(m), ct_pack_some(m, 1, &x), lane, ct_m_int(m, CT_U32, last)};
    ct_reg *word = collective(m, "nvvm.shfl.sync", kind, CT_U32, CT_COUNT_OF(operands), operands);
    return ct_m_unpack(m, word, x->type, 0);
}

ct_reg *ct_m_shuffle_xor(ct_machine *m, ct_reg *x, int mask)
{
    return ct_m_shuffle_xor_by(m, x, ct_m_int(m, CT_U32, mask));
}

ct_reg *ct_m_shuffle_xor_by(ct_machine *m, ct_reg *x, ct_reg *mask)
{
    return ct_reg_is(mask, 0) ? x : shuffle(m, "{kind = #nvvm<shfl_kind bfly>}", 31, x, mask);
}

ct_reg *ct_m_shuffle(ct_machine *m, ct_reg *x, ct_reg *lane)
{
    return shuffle(m, "{kind = #nvvm<shfl_kind idx>}", 31, x, ct_m_cast(m, CT_U32, lane));
}

ct_reg *ct_m_shuffle_up(ct_machine *m, ct_reg *x, int distance)
{
    return shuffle(m, "{kind = #nvvm<shfl_kind up>}", 0, x, ct_m_int(m, CT_U32, distance));
}

ct_reg *ct_m_in_any_lane(ct_machine *m, ct_reg *condition)
{
    if (condition->kind == CT_NODE_CONSTANT)
        return condition;
    return collective(m, "nvvm.vote.sync", "{kind = #nvvm<vote_sync_kind any>}", CT_BOOL,
                      CT_REGS(full_warp(m), condition));
}

ct_reg *ct_m_ballot(ct_machine *m, ct_reg *condition)
{
    return collective(m, "nvvm.vote.sync", "{kind = #nvvm<vote_sync_kind ballot>}", CT_U32,
                      CT_REGS(full_warp(m), condition));
}

void ct_m_sync_block(ct_machine *m)
{
    ct_effect_operation(m, "nvvm.barrier", "{operandSegmentSizes = array<i32: 0, 0, 0>}", 0, NULL);
}

void ct_m_barrier(ct_machine *m, ct_reg *id, int threads)
{
    ct_effect_operation(m, "nvvm.barrier", "{operandSegmentSizes = array<i32: 1, 1, 0>}",
                        CT_REGS(id, ct_m_int(m, CT_U32, threads)));
}

/* MLIR's operation for this has no translation but to inline PTX. */
void ct_m_barrier_arrive(ct_machine *m, ct_reg *id, int threads)
{
    ct_effect_operation(m, CT_INTRINSIC("barrier.cta.arrive.aligned.count", 2),
                        CT_REGS(id, ct_m_int(m, CT_U32, threads)));
}

void ct_m_sync_warp(ct_machine *m)
{
    ct_effect_operation(m, "nvvm.bar.warp.sync", NULL, CT_REGS(full_warp(m)));
}
