/* Chooses the config: how many warps and thread blocks share a work tile, and the tiles' order.
 *
 *     product, [m: 128, n: 256]     8 warps; raster groups of 16
 *     product, [m: 128, n: 128]     two consumer groups of 4 warps, which take alternate tiles
 *     softmax, [n: 32768]           a cluster of 4 blocks of 8 warps */
#include "codegen/passes/passes.h"

enum { MAX_WARPS = 32 };

static int warps_for_dot(const ct_op *op)
{
    const ct_mma *dot = op->gpu->mma;
    int64_t results = ct_tile_size(&op->results[0]->axes);
    if (dot->kind == CT_DOT_FMA)
        return ct_min(ct_power_below(results / (CT_WARP * CT_FMA_RESULTS_PER_THREAD)),
                      CT_LARGE_DOT_WARPS);
    if (dot->kind == CT_DOT_MMA_SYNC)
        return results >= CT_LARGE_DOT_SIDE * CT_LARGE_DOT_SIDE ||
                       dot->m->width >= CT_LARGE_DOT_SIDE
                   ? CT_LARGE_DOT_WARPS
                   : CT_SMALL_TILE_WARPS;
    int rows = ct_ceil_div(ct_width(dot->m), CT_WGMMA_M);
    int groups = rows % 3 == 0 ? 3 : ct_min(rows, 2);
    if (groups <= 2 && results > (int64_t)groups * CT_WARPGROUP * CT_WARP * CT_MOST_ACCUMULATORS)
        groups *= 2;
    return groups * CT_WARPGROUP;
}

/* Whether four warps can hold the results of all the dots beside `op`, and be kept busy. Where they
 * also compute operands, that takes a second thread block. */
static bool suits_few_warps(const ct_gpu_kernel *g, const ct_op *op)
{
    int64_t sums = 0, results = 0, bytes = 0, threads = CT_SMALL_TILE_WARPS * CT_WARP;
    bool computes_operands = false;
    CT_EACH_OP (dot, op->parent) {
        if (dot->code != CT_OP_DOT)
            continue;
        const ct_mma *mma = dot->gpu->mma;
        if (mma->kind != CT_DOT_MMA_SYNC || mma->promoted)
            return false;
        results += ct_tile_size(&dot->results[0]->axes);
        sums += dot->operand_count > 2 ? ct_tile_size(&dot->results[0]->axes) : 0;
        for (int side = 0; side < 2; side++) {
            const ct_value *x = dot->operands[side];
            if (ct_given_by(x, CT_OP_LOAD))
                bytes += ct_tile_size(&x->axes) * ct_dtype_bytes(x->type);
            else if (side == 0 && ct_follows_dot(x))
                computes_operands = true;
            else
                return false;
        }
    }
    if (computes_operands && results - sums > CT_MOST_MMA_SYNC_SCORES * threads)
        return false;
    return !ct_has(&g->target, CT_HAS_TMA) && sums <= CT_MOST_MMA_SYNC_SUMS * threads &&
           results <= (sums ? CT_MOST_MMA_SYNC_RESULTS : CT_MOST_MMA_SYNC_SUMS) * threads &&
           (!computes_operands || bytes <= ct_half_shared_limit(g));
}

static int warps_for_elements(int64_t elements)
{
    int few = ct_min(ct_power_below(elements / (CT_WARP * CT_SMALL_TILE_ELEMENTS_PER_THREAD)),
                     CT_SMALL_TILE_WARPS);
    return ct_max(few, ct_power_below(elements / (CT_WARP * CT_ELEMENTS_PER_THREAD)));
}

static bool producer_can_load(const ct_gpu_kernel *g, ct_slicer *slicer, const ct_op *op, int side)
{
    const ct_mma *dot = op->gpu->mma;
    const ct_value *operand = op->operands[side];
    const ct_op *load = ct_given_by(operand, CT_OP_LOAD);
    const ct_axis *inner = ct_operand_inner(g->facts, operand, side ? dot->n : dot->m, dot->k);
    int dims[CT_MAX_AXES];
    return load && ct_bytes_of(operand->type, ct_width(dot->k)) % CT_MMA_K_BYTES == 0 &&
           !ct_operand_obstacle(g->facts, load, inner) && !ct_box_obstacle(g->facts, load, dims) &&
           ct_can_run_ahead(slicer, load, NULL);
}

static bool refuse_ping_pong(ct_gpu_kernel *g, const char *reason)
{
    ct_add_remark(g, NULL, "no ping-pong between work tiles: %s", reason);
    return false;
}

/* Whether one warpgroup can hold all the accumulators, and then has a light epilogue. Two consumer
 * groups hide each other's. */
static bool suits_ping_pong(ct_gpu_kernel *g)
{
    if (g->kernel->warps && g->kernel->warps != CT_WARPGROUP)
        return refuse_ping_pong(g, "the hint asks for other than 4 warps");
    ct_slicer slicer = ct_make_slicer(g->facts);
    const ct_axis *rows = NULL;
    int64_t accumulators = 0;
    CT_EACH_NESTED_OP (op, g->kernel) {
        if (op->code == CT_OP_REINDEX || op->code == CT_OP_PRINT || op->ordered ||
            (op->code == CT_OP_REDUCE && (!rows || ct_axes_has(&op->over, rows))))
            return refuse_ping_pong(
                g, "a reindex, print, 'atomic_' call or reduction across rows needs barriers");
        if (op->code == CT_OP_REDUCE && g->options->batch_invariant)
            return refuse_ping_pong(g, "it needs aligned tensors, and may reorder a reduction");
        if (op->code != CT_OP_DOT)
            continue;
        const ct_mma *dot = op->gpu->mma;
        if (dot->kind != CT_DOT_WGMMA || dot->promoted || !op->parent->owner ||
            !producer_can_load(g, &slicer, op, 0) || !producer_can_load(g, &slicer, op, 1))
            return refuse_ping_pong(g, "every dot must be a wgmma in a loop, with both operands "
                                       "from TMA, and not of 8-bit floats");
        rows = dot->m;
        accumulators += ct_tile_size(&op->results[0]->axes) / (CT_WARPGROUP * CT_WARP);
    }
    if (accumulators < CT_LEAST_PING_PONG_ACCUMULATORS)
        return refuse_ping_pong(g, "the tile has too little work to hide an epilogue behind");
    for (int d = 0; d < g->kernel->partition.count; d++)
        accumulators += g->kernel->partition.at[d].offsets ? CT_REGISTERS_FOR_SEGMENTS : 0;
    return accumulators <= CT_MOST_PING_PONG_ACCUMULATORS ||
           refuse_ping_pong(g, "the accumulators do not fit one warpgroup's registers");
}

/* A cluster's blocks exchange only the partial results of reductions, so one layout, that of the
 * `largest` tile, must suit every op. */
static bool suits_cluster(const ct_gpu_kernel *g, const ct_axes *largest)
{
    const ct_axis *common = NULL;
    if (!ct_has(&g->target, CT_HAS_CLUSTERS) || g->key->baseline || g->options->batch_invariant)
        return false;
    CT_EACH_NESTED_OP (op, g->kernel) {
        ct_axes axes = ct_working_axes(op);
        if (op->code == CT_OP_REINDEX || !ct_axes_within(&axes, largest))
            return false;
        if (!ct_is_access(op))
            continue;
        if (g->kernel->params.at[op->param].mode == CT_ATOMIC && op->result_count &&
            ct_facts_of(g->facts, op->results[0])->users.count)
            return false;
        const ct_axis *near = axes.count > 1 ? ct_contiguity_of(g->facts, op).axis : NULL;
        if (near && common && near != common)
            return false;
        common = near ? near : common;
    }
    return true;
}

static void choose_warps(ct_gpu_kernel *g)
{
    ct_config *config = &g->config;
    ct_axes largest = {0};
    int for_dots = 0, for_wgmma = 0, hint = g->kernel->warps;
    CT_EACH_NESTED_OP (op, g->kernel) {
        ct_axes axes = ct_working_axes(op);
        if (ct_tile_size(&axes) > ct_tile_size(&largest))
            largest = axes;
        if (op->code != CT_OP_DOT)
            continue;
        int *warps = op->gpu->mma->kind == CT_DOT_WGMMA ? &for_wgmma : &for_dots;
        *warps = ct_max(*warps, suits_few_warps(g, op) ? CT_SMALL_TILE_WARPS : warps_for_dot(op));
    }
    int wanted = warps_for_elements(ct_tile_size(&largest));
    if (for_wgmma && suits_ping_pong(g)) {
        config->warps = CT_WARPGROUP;
        config->consumer_groups = 2;
    } else if (hint) {
        config->warps = hint;
    } else if (for_wgmma) {
        config->warps = for_wgmma;
    } else if (for_dots) {
        config->warps = ct_max(for_dots, ct_min(wanted, CT_SMALL_TILE_WARPS));
    } else {
        if (wanted > 2 * CT_CLUSTER_BLOCK_WARPS && suits_cluster(g, &largest))
            config->cluster = ct_min(wanted / CT_CLUSTER_BLOCK_WARPS, CT_MOST_CLUSTER_BLOCKS);
        config->warps = wanted / config->cluster;
    }
    config->warps =
        ct_min(config->warps, for_wgmma || for_dots ? CT_MOST_CONSUMER_WARPS : MAX_WARPS);
    if (config->warps < hint)
        ct_add_remark(g, NULL, "the hint warps(%d) is cut to %d, the most for a kernel with dots",
                      hint, config->warps);
}

static bool grows_along(const ct_gpu_kernel *g, const unsigned *depends, const ct_op *loop,
                        unsigned dimension)
{
    const ct_linear *hi = &ct_facts_of(g->facts, loop->operands[1])->linear;
    for (int t = 0; t < hi->count; t++)
        if (hi->terms[t].factor > 0 && depends[hi->terms[t].atom->id] & dimension)
            return true;
    return false;
}

static void choose_order(ct_gpu_kernel *g)
{
    int dimensions = g->kernel->partition.count;
    const unsigned *depends = NULL;
    unsigned last = 1U << dimensions >> 1, before = last >> 1;
    bool shared_along_last = false, shared_along_before = false;
    CT_EACH_NESTED_OP (op, g->kernel) {
        const ct_op *loop = op->code == CT_OP_DOT && dimensions ? ct_loop_of(op) : NULL;
        if (!loop)
            continue;
        depends = depends ? depends : ct_partition_dependences(g->kernel);
        for (int side = 0; side < 2; side++) {
            unsigned on = depends[op->operands[side]->id] & (last | before);
            shared_along_last |= on == before;
            shared_along_before |= on == last;
        }
        if (loop->code == CT_OP_FOR && g->kernel->partition.at[dimensions - 1].axis &&
            grows_along(g, depends, loop, last))
            g->config.longest_first = dimensions - 1;
    }
    if (before && shared_along_last && shared_along_before) {
        int64_t height = g->kernel->partition.at[dimensions - 2].op->width;
        g->config.raster_group =
            ct_min(ct_power_below(CT_RASTER_ROWS / height), CT_MOST_RASTER_TILES);
    }
}

bool ct_choose_config(ct_gpu_kernel *g)
{
    if (g->kernel->kind == CT_SIMT_KERNEL) {
        g->config.threads = ct_block_threads(g->kernel);
        g->config.warps = ct_ceil_div(g->config.threads, CT_WARP);
        return false;
    }
    choose_warps(g);
    choose_order(g);
    g->config.threads = g->config.warps * CT_WARP;
    return false;
}
