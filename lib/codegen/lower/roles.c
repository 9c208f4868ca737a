/* The outside of a kernel: the warps' roles, and which work tiles a thread block takes. */
#include "codegen/lower/lowering.h"

static void initialise_mbarriers(ct_lowerer *l, const ct_buffer *buffer)
{
    if (buffer->has_mbarrier)
        ct_m_mbarrier_init(l->m, ct_shared_at(l, buffer->mbarriers), ct_u32(l, 1));
    for (int s = 0; buffer->kind == CT_TMA_PIPELINE && s < buffer->stages; s++) {
        ct_m_mbarrier_init(l->m, ct_mbarrier(l, buffer, ct_u32(l, s), false), ct_u32(l, 1));
        ct_m_mbarrier_init(l->m, ct_mbarrier(l, buffer, ct_u32(l, s), true),
                           ct_m_with(l->m, CT_MUL,
                                     buffer->is_multicast ? ct_multicast_size(l) : ct_u32(l, 1),
                                     l->config->warps));
    }
}

/* A split needs its cluster only at the exchange, but multicast does from the first copy on. */
static ct_m_branch *if_cluster_meets_later(ct_lowerer *l)
{
    return ct_m_if(l->m, ct_and(l, ct_m_with(l->m, CT_NE, ct_split_size(l), 1),
                                ct_m_with(l->m, CT_EQ, ct_multicast_size(l), 1)));
}

/* An unsplit launch has no memory for these mbarriers. */
static void start_split_cluster(ct_lowerer *l)
{
    ct_m_branch *is_first = ct_m_if(l->m, ct_and(l, ct_m_with(l->m, CT_NE, ct_split_size(l), 1),
                                                 ct_m_with(l->m, CT_EQ, l->local_thread, 0)));
    ct_initialise_exchange(l);
    ct_m_fence_mbarrier_init(l->m);
    ct_m_end_if(l->m, is_first, 0, NULL);
    ct_m_branch *meets_later = if_cluster_meets_later(l);
    ct_m_cluster_arrive(l->m, false);
    ct_m_end_if(l->m, meets_later, 0, NULL);
}

void ct_emit_wait_cluster_start(ct_lowerer *l, const ct_op *op)
{
    (void)op;
    ct_m_branch *meets_later = l->g->split ? if_cluster_meets_later(l) : NULL;
    ct_m_cluster_wait(l->m);
    if (meets_later)
        ct_m_end_if(l->m, meets_later, 0, NULL);
}

void ct_emit_init_barriers(ct_lowerer *l, const ct_op *op)
{
    (void)op;
    const ct_config *config = l->config;
    if (l->g->split)
        start_split_cluster(l);
    if (l->g->split && !config->producer_warps)
        return;
    ct_m_branch *branch = ct_m_if(l->m, ct_m_with(l->m, CT_EQ, l->local_thread, 0));
    for (int i = 0; i < l->maps.count; i++)
        ct_m_tma_prefetch_map(l->m, ct_kernel_argument(l, (ct_slot){CT_SLOT_TENSOR_MAP, i, 0}));
    for (int i = 0; i < l->g->buffers.count; i++)
        initialise_mbarriers(l, l->g->buffers.at[i]);
    ct_m_fence_mbarrier_init(l->m);
    ct_m_end_if(l->m, branch, 0, NULL);
    if (config->cluster > 1) {
        ct_m_cluster_arrive(l->m, false);
        return;
    }
    ct_m_barrier(l->m, ct_u32(l, 0),
                 (ct_consumer_warps(config) + config->producer_warps) * CT_WARP);
    if (config->multicast.count) {
        branch = ct_m_if(l->m, ct_m_with(l->m, CT_NE, ct_multicast_size(l), 1));
        ct_m_cluster_arrive(l->m, false);
        ct_m_cluster_wait(l->m);
        ct_m_end_if(l->m, branch, 0, NULL);
    }
}

void ct_emit_role(ct_lowerer *l, const ct_op *op)
{
    ct_m_branch *role =
        ct_m_if(l->m, ct_m_binary(l->m, CT_LE, ct_u32(l, op->gpu->count), l->block_warp));
    ct_emit_region(l, op->regions[0]);
    ct_m_else(l->m, role, 0, NULL);
    if (op->gpu->count == ct_consumer_warps(l->config) && l->config->consumer_groups > 1) {
        l->warp = ct_m_with(l->m, CT_REM, l->warp, l->config->warps);
        l->thread = l->local_thread = ct_m_with(l->m, CT_REM, l->local_thread, l->config->threads);
    }
    ct_emit_region(l, op->regions[1]);
    ct_m_end_if(l->m, role, 0, NULL);
}

static void lower_tile(ct_lowerer *l, const ct_region *region, ct_reg *number)
{
    ct_decode_tile(l, number);
    ct_emit_tile(l, region);
}

static void lower_alternate_tile(ct_lowerer *l, const ct_op *op, ct_reg *number, ct_reg *group)
{
    ct_carried before = ct_carry_values(l, op, NULL);
    ct_m_branch *branch = ct_m_if(l->m, ct_m_binary(l->m, CT_EQ, ct_consumer_group(l), group));
    lower_tile(l, op->regions[0], number);
    ct_carried own = ct_carry_values(l, op, NULL);
    ct_m_else(l->m, branch, own.regs.count, own.regs.at);
    ct_take_values(l, &before, op, NULL);
    lower_tile(l, op->regions[1], number);
    ct_carried other = ct_carry_values(l, op, NULL);
    ct_m_end_if(l->m, branch, other.regs.count, other.regs.at);
    ct_take_values(l, &other, op, NULL);
}

/* From thread blocks to clusters. */
static ct_reg *in_clusters(ct_lowerer *l, ct_reg *blocks)
{
    blocks = ct_in_multicast_clusters(l, blocks);
    return ct_as_tile_number(l, ct_m_with(l->m, CT_DIV, blocks, l->config->cluster));
}

static ct_carried carry_round(ct_lowerer *l, const ct_op *op, ct_reg *number, ct_reg *group)
{
    ct_carried carried = ct_carry_values(l, op, NULL);
    CT_PUSH(l->c, carried.regs, number);
    CT_PUSH(l->c, carried.regs, group);
    return carried;
}

/* Beside a search for a segment, it has no registers for what all tiles share of their pairing, so
 * it works that out for each. */
static bool is_crowded_producer(const ct_lowerer *l, const ct_op *tiles)
{
    return ct_producer_registers(l->g) && l->config->longest_first >= 0 &&
           tiles != ct_consumer_tile(l->g)->owner;
}

/* LLVM would otherwise work out each thread's addresses once for all work tiles. Beside the
 * fragments of mma.sync, there are too few registers to keep them. */
static void lower_tile_afresh(ct_lowerer *l, const ct_region *body, ct_reg *tile)
{
    ct_reg *thread = l->thread, *local_thread = l->local_thread, *hidden = local_thread;
    ct_m_tie(l->m, 1, &hidden);
    l->local_thread = ct_m_with(l->m, CT_REM, hidden, l->config->threads);
    l->thread = thread == local_thread ? l->local_thread : thread;
    lower_tile(l, body, tile);
    l->thread = thread;
    l->local_thread = local_thread;
}

void ct_emit_for_tiles(ct_lowerer *l, const ct_op *op)
{
    for (int i = 0; i < l->g->buffers.count; i++)
        l->cursors[i] = (ct_cursor){ct_u32(l, 0), ct_u32(l, 0)};
    ct_read_ragged_tiles(l);
    ct_reg *block = in_clusters(l, ct_m_block_id(l->m));
    if (!ct_loops_over_tiles(l->g)) {
        lower_tile(l, op->regions[0], ct_tile_of_turn(l, block, block));
        return;
    }
    ct_reg *blocks = in_clusters(l, ct_m_block_count(l->m)), *total = ct_turn_count(l);
    /* The loop reuses the part of this that is the same for all tiles. */
    ct_decode_tile(l, ct_pair_tiles(l, block, block, blocks));

    ct_carried carried = carry_round(l, op, block, ct_u32(l, 0));
    ct_m_loop *loop = ct_m_begin_loop(l->m, carried.regs.count, carried.regs.at);
    ct_take_values(l, &carried, op, NULL);
    ct_reg *number = carried.regs.at[carried.taken], *group = carried.regs.at[carried.taken + 1];
    /* Only where a launch has counted the work tiles is each thread block sure of a first one. */
    bool tests_first = ct_has_ragged_range(l->kernel);
    if (tests_first && is_crowded_producer(l, op)) {
        ct_read_ragged_tiles(l);
        ct_m_tie(l->m, 1, &blocks);
        total = ct_turn_count(l);
    }
    if (tests_first)
        ct_m_loop_while(l->m, loop, ct_m_binary(l->m, CT_LT, number, total));
    ct_reg *chosen = ct_tile_of_turn(l, number, ct_pair_tiles(l, number, block, blocks));
    if (op->regions[1])
        lower_alternate_tile(l, op, chosen, group);
    else if (tests_first && ct_contains(op, CT_OP_MMA))
        lower_tile_afresh(l, op->regions[0], chosen);
    else
        lower_tile(l, op->regions[0], chosen);

    number = ct_m_binary(l->m, CT_ADD, number, blocks);
    group = ct_m_with(l->m, CT_REM, ct_m_with(l->m, CT_ADD, group, 1), l->config->consumer_groups);
    ct_carried next = carry_round(l, op, number, group), *last = tests_first ? &carried : &next;
    if (!tests_first)
        ct_m_loop_while(l->m, loop, ct_m_binary(l->m, CT_LT, number, total));
    ct_m_end_loop(l->m, loop, next.regs.at);
    ct_take_values(l, last, op, NULL);
    ct_define_scalar(l, op->results[0], last->regs.at[last->taken + 1]);
}
