/* A thread block's part in a split launch: which of its work tiles is split, and its share of that
 * tile's loop. The blocks of a cluster have consecutive numbers, and the whole tiles come in full
 * rounds, so a cluster's blocks meet at one tile, which is their last.
 * A rank here is a part of the split, which a multicast cluster's blocks have together. */
#include "codegen/lower/lowering.h"

static ct_reg *argument(ct_lowerer *l, ct_slot slot)
{
    return ct_m_cast(l->m, CT_U32, ct_kernel_argument(l, slot));
}

ct_reg *ct_split_size(ct_lowerer *l)
{
    return argument(l, (ct_slot){.kind = CT_SLOT_SPLIT});
}

ct_reg *ct_split_fraction(ct_lowerer *l)
{
    return argument(l, (ct_slot){.kind = CT_SLOT_SPLIT_FRACTION});
}

ct_reg *ct_whole_tile_count(ct_lowerer *l)
{
    return l->g->split ? argument(l, (ct_slot){.kind = CT_SLOT_WHOLE_TILES}) : ct_tile_count(l);
}

ct_reg *ct_turn_count(ct_lowerer *l)
{
    return l->g->split ? argument(l, (ct_slot){.kind = CT_SLOT_TURNS}) : ct_tile_count(l);
}

ct_reg *ct_tile_of_turn(ct_lowerer *l, ct_reg *turn, ct_reg *if_whole)
{
    ct_machine *m = l->m;
    if (!l->g->split)
        return if_whole;
    ct_reg *whole = ct_whole_tile_count(l);
    ct_reg *cluster =
        ct_m_binary(m, CT_MULHI, ct_m_binary(m, CT_SUB, turn, whole), ct_split_fraction(l));
    l->is_split = ct_m_binary(m, CT_LE, whole, turn);
    return ct_m_select(m, l->is_split, ct_m_binary(m, CT_ADD, whole, cluster), if_whole);
}

/* count * rank / the split's size, rounded down: always below a positive `count`. */
static ct_reg *iterations_before(ct_lowerer *l, ct_reg *count, ct_reg *rank)
{
    ct_dtype type = ct_reg_type(count);
    ct_reg *part = ct_m_cast(l->m, type, ct_m_binary(l->m, CT_MUL, rank, ct_split_fraction(l)));
    return ct_m_binary(l->m, CT_MULHI, count,
                       ct_m_with(l->m, CT_SHL, part, ct_dtype_bits(type) - 32));
}

void ct_emit_share(ct_lowerer *l, const ct_op *op)
{
    ct_machine *m = l->m;
    bool narrow = ct_has_narrow_counters(l->facts, op);
    ct_dtype type = narrow ? CT_I32 : CT_I64, counter = narrow ? CT_U32 : CT_U64;
    ct_reg *lo = ct_element_as(l, type, op->operands[0], NULL);
    ct_reg *hi = ct_element_as(l, type, op->operands[1], NULL);
    ct_reg *is_split = ct_and(l, l->is_split, ct_m_binary(m, CT_LT, lo, hi));
    ct_reg *last = ct_m_with(m, CT_SUB, ct_m_cast(m, counter, ct_m_binary(m, CT_SUB, hi, lo)), 1);
    ct_reg *count = ct_m_with(m, CT_ADD, ct_m_with(m, CT_DIV, last, op->width), 1);

    ct_reg *rank = ct_in_multicast_clusters(l, ct_m_cluster_rank(m)),
           *next = ct_m_with(m, CT_ADD, rank, 1), *bounds[2];
    ct_reg *skipped =
        ct_m_select(m, is_split, iterations_before(l, count, rank), ct_m_int(m, counter, 0));
    for (int i = 0; i < 2; i++) {
        ct_reg *iterations = i ? iterations_before(l, count, next) : skipped;
        bounds[i] = ct_m_binary(m, CT_ADD, lo,
                                ct_m_cast(m, type, ct_m_with(m, CT_MUL, iterations, op->width)));
    }
    ct_reg *ends_early = ct_and(l, is_split, ct_m_binary(m, CT_LT, next, ct_split_size(l)));
    ct_define_scalar(l, op->results[0], bounds[0]);
    ct_define_scalar(l, op->results[1], ct_m_select(m, ends_early, bounds[1], hi));
    ct_define_scalar(l, op->results[2], skipped);
    ct_define_scalar(
        l, op->results[3],
        ct_m_binary(m, CT_OR, ct_m_unary(m, CT_NOT, l->is_split), ct_m_with(m, CT_EQ, rank, 0)));
}

/* Their stages must still land before the block exits, and make room for later ones. */
static void pass_over_stages(ct_lowerer *l, const ct_op *exchange)
{
    for (const ct_op *op = exchange->next; op; op = op->next) {
        if (op->code == CT_OP_ACQUIRE || op->code == CT_OP_RELEASE) {
            ct_m_fence_async_shared(l->m);
            ct_m_sync_warp(l->m);
            ct_emit_op(l, op);
        }
    }
}

void ct_emit_tile(ct_lowerer *l, const ct_region *tile)
{
    const ct_op *op = tile->first, *exchange = NULL;
    for (; op != tile->last && !exchange; op = op->next) {
        ct_emit_op(l, op);
        exchange = op->code == CT_OP_EXCHANGE ? op : NULL;
    }
    if (!exchange)
        return;
    ct_carried before = ct_carry_values(l, tile->owner, NULL);
    ct_m_branch *branch = ct_m_if(l->m, l->finishes_tile);
    for (; op != tile->last; op = op->next)
        ct_emit_op(l, op);
    ct_carried finished = ct_carry_values(l, tile->owner, NULL);
    ct_m_else(l->m, branch, finished.regs.count, finished.regs.at);
    ct_take_values(l, &before, tile->owner, NULL);
    pass_over_stages(l, exchange);
    ct_carried passed = ct_carry_values(l, tile->owner, NULL);
    ct_m_end_if(l->m, branch, passed.regs.count, passed.regs.at);
    ct_take_values(l, &passed, tile->owner, NULL);
}
