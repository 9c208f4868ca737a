/* Hands each op to its lowering, and describes the result for a launch. */
#include "codegen/lower/lower.h"

#include <string.h>

#include "codegen/lower/lowering.h"

static void lower_access(ct_lowerer *l, const ct_op *op)
{
    if (l->kernel->kind == CT_SIMT_KERNEL)
        ct_emit_thread_access(l, op);
    else if (op->code == CT_OP_LOAD)
        ct_emit_load(l, op);
    else
        (op->code == CT_OP_STORE ? ct_emit_store : ct_emit_atomic)(l, op);
}

static void lower_commit(ct_lowerer *l, const ct_op *op)
{
    if (ct_is_on(op, CT_TMA_PIPELINE)) {
        ct_emit_tma_commit(l, op);
        return;
    }
    if (op->gpu->is_delayed)
        return;
    ct_emit_region(l, op->regions[0]);
    ct_m_copy_commit(l->m);
}

static void lower_write(ct_lowerer *l, const ct_op *op)
{
    (op->gpu->shape.swizzle ? ct_emit_swizzled_write : ct_emit_dense_write)(l, op);
}

static void lower_read(ct_lowerer *l, const ct_op *op)
{
    if (op->gpu->shape.swizzle)
        ct_emit_swizzled_read(l, op);
    else
        ct_define(l, op->results[0],
                  ct_read_dense(l, &op->gpu->shape, ct_scalar(l, op->operands[0]), op->gpu->layout,
                                &op->results[0]->axes));
}

static void lower_mma(ct_lowerer *l, const ct_op *op)
{
    (op->gpu->mma->kind == CT_DOT_WGMMA ? ct_emit_wgmma : ct_emit_mma_sync)(l, op);
}

/* The ops that are one call each. */
static void lower_simple(ct_lowerer *l, const ct_op *op)
{
    ct_machine *m = l->m;
    switch (op->code) {
    case CT_OP_CONST: /* these three are made where they are used */
    case CT_OP_SCALAR:
    case CT_OP_EXTENT:
        break;
    case CT_OP_BALLOT:
        ct_define_scalar(l, op->results[0], ct_m_ballot(m, ct_scalar(l, op->operands[0])));
        break;
    case CT_OP_WARPGROUP:
        ct_define_scalar(l, op->results[0], ct_m_with(m, CT_DIV, l->block_warp, CT_WARPGROUP));
        break;
    case CT_OP_SET_REGISTERS:
        ct_m_set_registers(m, op->gpu->count, op->gpu->count >= ct_starting_registers(l->g));
        break;
    case CT_OP_WAIT_DEPENDENCY:
        ct_m_await_earlier_kernel(m);
        break;
    case CT_OP_LAUNCH_DEPENDENTS:
        ct_m_admit_next_kernel(m);
        break;
    case CT_OP_COPY_ASYNC:
        ct_copy_by_threads(l, op, l->local_thread, l->config->threads);
        break;
    case CT_OP_WAIT_COPIES:
        ct_m_copy_wait(m, op->gpu->count);
        break;
    case CT_OP_WAIT_STORES:
        ct_m_tma_wait(m, 0, true);
        break;
    default:
        ct_fault(l->c, "'%s' reached lowering", ct_op_name(op->code));
    }
}

static ct_lowering *const lowerings[CT_OP_COUNT] = {
    [CT_OP_PARTITION] = ct_emit_partition,
    [CT_OP_SEGMENT] = ct_emit_segment,
    [CT_OP_SEGMENT_TILE] = ct_emit_segment,
    [CT_OP_SCAN_OFFSETS] = ct_emit_scan_offsets,
    [CT_OP_AXIS] = ct_emit_axis,
    [CT_OP_MAP] = ct_emit_map,
    [CT_OP_BROADCAST] = ct_emit_map,
    [CT_OP_APPLY] = ct_emit_map,
    [CT_OP_LOOKUP] = ct_emit_lookup,
    [CT_OP_CALL] = ct_emit_call,
    [CT_OP_LOAD] = lower_access,
    [CT_OP_STORE] = lower_access,
    [CT_OP_ATOMIC] = lower_access,
    [CT_OP_PRINT] = ct_emit_print,
    [CT_OP_ASSERT] = ct_emit_assert,
    [CT_OP_WATCH] = ct_emit_watch,
    [CT_OP_LANE] = ct_emit_lane,
    [CT_OP_SHUFFLE] = ct_emit_shuffle,
    [CT_OP_SHUFFLE_XOR] = ct_emit_shuffle,
    [CT_OP_IF] = ct_emit_if,
    [CT_OP_FOR] = ct_emit_for,
    [CT_OP_LOOP] = ct_emit_loop,
    [CT_OP_ROLE] = ct_emit_role,
    [CT_OP_FOR_TILES] = ct_emit_for_tiles,
    [CT_OP_INIT_BARRIERS] = ct_emit_init_barriers,
    [CT_OP_WAIT_CLUSTER_START] = ct_emit_wait_cluster_start,
    [CT_OP_VIEW] = ct_emit_view,
    [CT_OP_ACQUIRE] = ct_emit_next_stage,
    [CT_OP_RESERVE] = ct_emit_next_stage,
    [CT_OP_SKIP] = ct_emit_next_stage,
    [CT_OP_RELEASE] = ct_emit_release,
    [CT_OP_COMMIT] = lower_commit,
    [CT_OP_PREFETCH] = ct_emit_prefetch,
    [CT_OP_STORE_ASYNC] = ct_emit_store_async,
    [CT_OP_CLEAR] = ct_emit_clear,
    [CT_OP_WRITE] = lower_write,
    [CT_OP_READ] = lower_read,
    [CT_OP_GATHER] = ct_emit_gather,
    [CT_OP_FMA_DOT] = ct_emit_fma_dot,
    [CT_OP_PACK] = ct_emit_pack,
    [CT_OP_READ_FRAGMENTS] = ct_emit_read_fragments,
    [CT_OP_TIE] = ct_emit_tie,
    [CT_OP_MMA] = lower_mma,
    [CT_OP_MMA_ASYNC] = lower_mma,
    [CT_OP_WAIT_MMA] = ct_emit_wait_mma,
    [CT_OP_REDUCE] = ct_emit_reduce,
    [CT_OP_SPLIT_SUM] = ct_emit_split_sum,
    [CT_OP_REDUCE_LANES] = ct_emit_reduce_lanes,
    [CT_OP_WRITE_PARTIALS] = ct_emit_write_partials,
    [CT_OP_READ_PARTIALS] = ct_emit_read_partials,
    [CT_OP_SHARE] = ct_emit_share,
    [CT_OP_EXCHANGE] = ct_emit_exchange,
    [CT_OP_SCALE_SCORES] = ct_emit_scale_scores,
    [CT_OP_EXP_SCORES] = ct_emit_exp_scores,
    [CT_OP_RESCALE] = ct_emit_rescale,
    [CT_OP_FENCE] = ct_emit_fence,
    [CT_OP_BARRIER] = ct_emit_barrier,
    [CT_OP_BARRIER_WAIT] = ct_emit_named_barrier,
    [CT_OP_BARRIER_ARRIVE] = ct_emit_named_barrier,
};

void ct_locate(ct_lowerer *l, const ct_op *op)
{
    if (op->code != CT_OP_WATCH || op->operand_count)
        ct_m_locate(l->m, op->loc);
}

void ct_emit_op(ct_lowerer *l, const ct_op *op)
{
    ct_locate(l, op);
    if (ct_is_materialised(op))
        (lowerings[op->code] ? lowerings[op->code] : lower_simple)(l, op);
}

void ct_emit_region(ct_lowerer *l, const ct_region *region)
{
    for (const ct_op *op = region->first; op != region->last; op = op->next)
        ct_emit_op(l, op);
}

/* Numbers the tensor maps, and tells whether there is a dot on tensor cores or elsewhere. */
static bool survey(ct_lowerer *l, bool *has_wgmma, int *multicast_bytes)
{
    bool has_dots = false;
    CT_EACH_NESTED_OP (op, l->kernel) {
        const ct_gpu_op *own = ct_attributes(op);
        has_dots |= own->mma != NULL;
        *has_wgmma |= own->mma && own->mma->kind == CT_DOT_WGMMA;
        if (op->code == CT_OP_COPY_ASYNC && own->box.rows)
            ct_map_number(l, ct_map_for_copy(l->g, op, false));
        if (own->box.is_cropped)
            ct_map_number(l, ct_map_for_copy(l->g, op, true));
        for (int i = 0; own->staging && i < own->staging->count; i++)
            ct_map_number(l, ct_map_for(l->facts, op, &own->staging->at[i].shape, CT_STORE_ROWS));
        if (own->box.multicast)
            multicast_bytes[l->config->multicast.at[own->box.multicast - 1]] +=
                (int)ct_shared_tile_bytes(&own->shape);
    }
    return has_dots;
}

static void number_threads(ct_lowerer *l, bool has_wgmma)
{
    l->thread = l->local_thread = ct_m_thread_id(l->m);
    l->warp = ct_m_with(l->m, CT_DIV, l->local_thread, CT_WARP);
    /* The shuffle tells the assembler that a whole warp has one value. */
    if (l->config->producer_warps || has_wgmma)
        l->warp = ct_m_shuffle(l->m, l->warp, ct_u32(l, 0));
    l->block_warp = l->warp;
    if (l->config->cluster > 1)
        l->thread =
            ct_m_binary(l->m, CT_ADD, l->local_thread,
                        ct_m_with(l->m, CT_MUL, ct_m_cluster_rank(l->m), l->config->threads));
}

ct_image *ct_lower(const ct_gpu_kernel *g)
{
    const ct_config *config = &g->config;
    ct_lowerer l = {.c = g->c,
                    .m = ct_machine_create(g->c, g->options),
                    .g = g,
                    .kernel = g->kernel,
                    .key = g->key,
                    .facts = g->facts,
                    .config = config,
                    .values = CT_NEW_ARRAY(g->c, ct_value_state, g->kernel->value_count),
                    .lengths = CT_NEW_ARRAY(g->c, ct_reg *, g->kernel->axis_count),
                    .cursors = CT_NEW_ARRAY(g->c, ct_cursor, g->buffers.count)};
    ct_image *image = CT_NEW(g->c, ct_image);
    bool has_wgmma = false, has_dots = survey(&l, &has_wgmma, image->multicast_bytes);
    l.guard = ct_bool(&l, true);
    number_threads(&l, has_wgmma);
    ct_load_tables(&l);
    ct_emit_region(&l, g->kernel->body);

    ct_machine_entry entry = {.name = g->kernel->name,
                              .loc = g->kernel->loc,
                              .threads = config->threads * config->consumer_groups +
                                         config->producer_warps * CT_WARP,
                              .min_blocks = has_dots || config->producer_warps,
                              .cluster = config->cluster};
    image->entry = ct_machine_entry_name(g->c, entry.name);
    image->ptx = ct_machine_finish(l.m, &entry);
    image->threads = entry.threads;
    image->shared_bytes = g->shared_bytes;
    image->cluster = config->cluster;
    image->persistent = config->persistent;
    image->pairs_only_if_ragged = config->pairs_only_if_ragged;
    image->can_split = g->split != NULL;
    image->split_shared_bytes = g->split ? g->split->shared_bytes : 0;
    image->slot_count = l.slots.count;
    image->slots = l.slots.at;
    image->map_count = l.maps.count;
    image->maps = l.maps.at;
    memcpy(image->group, config->merged_blocks, sizeof image->group);
    return image;
}
