/* Finds the partition dimensions along which neighbouring thread blocks load the same tiles in the
 * same order. A launch may then pair them in a multicast cluster, where each loads half for both.
 *
 *     block (m, n)         a[m, k], upper half -> both        b[k, n]
 *     block (m, n + 1)     a[m, k], lower half -> both        b[k, n + 1]
 *
 * Hopper already merges nearby SMs' requests for one cache line, unless they are multicast or their
 * rows are ragged: they start within a line. So small tiles pair only on ragged rows. */
#include "codegen/passes/passes.h"

enum { MAX_DIMENSIONS = 2 };

static bool depends_on(const unsigned *depends, const ct_op *op, int count, int dimension)
{
    for (int i = 0; i < count; i++)
        if (depends[op->operands[i]->id] >> dimension & 1)
            return true;
    return false;
}

static bool run_in_step(const ct_region *producers, const unsigned *depends, int dimension)
{
    for (const ct_op *op = producers->first; op != producers->last; op = ct_next_op(op)) {
        int steering = ct_is_loop(op) ? ct_first_carried(op) : op->code == CT_OP_IF;
        if (ct_is_control(op) && ct_contains(op, CT_OP_RESERVE) &&
            (depends_on(depends, op, steering, dimension) ||
             (ct_is_loop(op) && depends_on(depends, op->regions[0]->last, 1, dimension))))
            return false;
    }
    return true;
}

typedef enum { NEVER, IF_RAGGED, ALWAYS } worth;

static worth worth_of_multicast(const ct_gpu_kernel *g, const ct_op *commit)
{
    int64_t bytes = 0, narrowest = INT64_MAX;
    bool may_be_ragged = false;
    CT_EACH_OP (copy, commit->regions[0]) {
        if (copy->code != CT_OP_COPY_ASYNC)
            continue;
        for (int d = 0; d < copy->operand_count - 1; d++)
            if (!ct_is_zero_filled(g->facts, copy, d))
                return NEVER;
        ct_axes own = ct_axes_without(&copy->gpu->shape.axes, &copy->gpu->box.summed);
        const ct_value *row =
            g->kernel->params.at[copy->param].extents[g->key->tensors[copy->param].unit_dim];
        bytes += ct_shared_tile_bytes(&copy->gpu->shape);
        narrowest = ct_tile_size(&own) < narrowest ? ct_tile_size(&own) : narrowest;
        may_be_ragged |= copy->gpu->box.summed.count && !ct_is_constant(row, &(ct_bits){0});
    }
    if (!ct_loop_of(commit))
        return NEVER;
    if (bytes >= CT_LEAST_MULTICAST_BYTES && narrowest >= CT_LEAST_MULTICAST_SIDE)
        return ALWAYS;
    return may_be_ragged && narrowest >= CT_LEAST_RAGGED_MULTICAST_SIDE ? IF_RAGGED : NEVER;
}

/* Each of a pair loads half the rows of every box. */
static bool share_copy(ct_gpu_kernel *g, ct_op *copy)
{
    ct_box *box = &copy->gpu->box;
    box->multicast = box->rows % (2 * CT_SWIZZLE_ROWS) ? 0 : g->config.multicast.count;
    if (box->multicast && !ct_reserve_map_like(g, ct_map_for_copy(g, copy, false)))
        box->multicast = 0;
    return box->multicast;
}

static void share_along(ct_gpu_kernel *g, const ct_region *producers, const unsigned *depends,
                        int dimension)
{
    bool any = false;
    CT_PUSH(g->c, g->config.multicast, dimension);
    for (ct_op *op = producers->first; op != producers->last; op = ct_next_op(op)) {
        if (op->code != CT_OP_COPY_ASYNC || op->gpu->box.multicast ||
            depends_on(depends, op, op->operand_count - 1, dimension))
            continue;
        worth gain = worth_of_multicast(g, op->parent->owner);
        if (gain == NEVER || !share_copy(g, op))
            continue;
        any = op->parent->owner->gpu->buffer->is_multicast = true;
        g->config.pairs_only_if_ragged |= gain == IF_RAGGED;
    }
    g->config.multicast.count -= !any;
}

static bool fills(const ct_op *tiles, const ct_buffer *pipeline)
{
    CT_EACH_OP_INSIDE (op, tiles)
        if (op->code == CT_OP_RESERVE && op->gpu->buffer == pipeline)
            return true;
    return false;
}

/* Keeps the block alive until its partners have freed all its stages. */
static void outlive_partners(ct_gpu_kernel *g, ct_op *tiles)
{
    ct_builder b = ct_builder_after(g, tiles);
    for (int i = 0; i < g->buffers.count; i++) {
        ct_buffer *pipeline = g->buffers.at[i];
        for (int s = 0; pipeline->is_multicast && fills(tiles, pipeline) && s < pipeline->stages;
             s++)
            ct_build_stage(&b, CT_OP_RESERVE, pipeline);
    }
}

static void remark_on_unshared(ct_gpu_kernel *g, const ct_region *producers,
                               const unsigned *depends, int dimension)
{
    for (const ct_op *op = producers->first; op != producers->last; op = ct_next_op(op))
        if (op->code == CT_OP_COPY_ASYNC && !op->gpu->box.multicast && ct_loop_of(op) &&
            !depends_on(depends, op, op->operand_count - 1, dimension))
            ct_add_remark(
                g, op, "no multicast along '%s': %s", g->kernel->partition.at[dimension].name,
                !run_in_step(producers, depends, dimension) ? "neighbours run different iterations"
                : worth_of_multicast(g, op->parent->owner) == NEVER
                    ? "its tiles are too small to gain, or may need cp.async"
                    : "its boxes cannot be halved");
}

bool ct_multicast_loads(ct_gpu_kernel *g)
{
    if (!g->config.producer_warps || !ct_has(&g->target, CT_HAS_MULTICAST))
        return false;
    const ct_region *producers = ct_consumer_tile(g)->owner->parent->owner->regions[0];
    const unsigned *depends = ct_partition_dependences(g->kernel);
    int dimensions = g->kernel->partition.count;
    for (int d = ct_max(dimensions - MAX_DIMENSIONS, 0); d < dimensions; d++)
        if (!ct_is_ragged(g->kernel, d) && run_in_step(producers, depends, d))
            share_along(g, producers, depends, d);
    for (int d = ct_max(dimensions - MAX_DIMENSIONS, 0); d < dimensions; d++)
        if (!ct_is_ragged(g->kernel, d))
            remark_on_unshared(g, producers, depends, d);
    for (ct_op *op = producers->first; op != producers->last; op = ct_next_op(op))
        if (op->code == CT_OP_FOR_TILES)
            outlive_partners(g, op);
    return g->config.multicast.count > 0;
}
