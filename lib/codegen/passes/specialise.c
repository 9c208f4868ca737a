/* Gives warps their roles, and wraps each role in the loop over work tiles. A producer is a copy of
 * the kernel that keeps only the filling of TMA pipelines, and so has the same control flow.
 *
 *     init_barriers
 *     role from_warp(8) { set_registers 24;  for_tiles { for k { reserve; commit { … } } } }
 *     else              { set_registers 240; for_tiles { for k { acquire; mma; release }; store } }
 *
 * A kernel without such a pipeline has one role. */
#include "codegen/passes/passes.h"

static void mark_launch_value(bool *is_marked, const ct_value *value)
{
    if (is_marked[value->op->id])
        return;
    is_marked[value->op->id] = true;
    for (int i = 0; i < value->op->operand_count; i++)
        mark_launch_value(is_marked, value->op->operands[i]);
}

/* Moves into `tile` all but the values of the signature, which every role may use. */
static void move_body(ct_gpu_kernel *g, ct_op *tile)
{
    const ct_kernel *kernel = g->kernel;
    bool *stays = CT_NEW_ARRAY(g->c, bool, kernel->op_count);
    for (int i = 0; i < kernel->params.count + kernel->shared.count; i++)
        for (int d = 0; d < ct_array(kernel, i)->rank; d++)
            mark_launch_value(stays, ct_array(kernel, i)->extents[d]);
    for (int d = 0; d < kernel->partition.count; d++)
        for (int i = 0; i < 2; i++)
            mark_launch_value(stays, kernel->partition.at[d].op->operands[i]);
    CT_EACH_OP (op, kernel->body)
        if (ct_reads_offsets(op))
            mark_launch_value(stays, op->operands[1]);
    ct_builder b = ct_builder_for_region(g, tile);
    for (ct_op *op = kernel->body->first, *next; op != tile; op = next) {
        next = op->next;
        if (!stays[op->id] && op->code != CT_OP_CONST && op->code != CT_OP_SCALAR &&
            op->code != CT_OP_EXTENT)
            ct_move_op(&b, op);
    }
}

static void follow_earlier_kernel(ct_gpu_kernel *g, ct_region *tile)
{
    if (!g->key->overlapped)
        return;
    ct_builder b = ct_builder_before(g->kernel, tile->first);
    while (b.before->code == CT_OP_VIEW || b.before->code == CT_OP_CLEAR)
        b.before = b.before->next;
    CT_BUILD(&b, CT_OP_WAIT_DEPENDENCY, NULL);
    /* Blocks admitted early land on whichever multiprocessors come free. That scatters the
     * neighbours of a raster group, which costs a chain of matrix products up to a fifth. */
    if (!g->config.raster_group)
        CT_BUILD(&b, CT_OP_LAUNCH_DEPENDENTS, NULL);
}

/* The pipeline that `op` helps to fill from a producer warp; or NULL. */
static const ct_buffer *pipeline_filled_by(const ct_op *op)
{
    if (op->code == CT_OP_COPY_ASYNC)
        op = op->parent->owner;
    bool fills = op->code == CT_OP_RESERVE || op->code == CT_OP_COMMIT;
    return fills && ct_is_on(op, CT_TMA_PIPELINE) ? op->gpu->buffer : NULL;
}

static bool is_for_producer(const ct_op *op, const void *is_settled)
{
    const ct_buffer *pipeline = pipeline_filled_by(op);
    bool starts_early = *(const bool *)is_settled;
    return pipeline ? pipeline->is_settled == starts_early
                    : op->code == CT_OP_PREFETCH && !starts_early;
}

static bool is_acquire(const ct_op *op, const void *data)
{
    (void)data;
    return op->code == CT_OP_ACQUIRE;
}

static ct_region *copy_tile(ct_gpu_kernel *g, ct_op *into, const ct_region *tile)
{
    ct_builder b = ct_builder_for_region(g, into);
    ct_clone_ops(g, &b, tile->first, tile->last, &(ct_mapping){0});
    return b.region;
}

static ct_op *build_role(ct_gpu_kernel *g, ct_builder *b, int first_warp)
{
    ct_op *role = CT_BUILD(b, CT_OP_ROLE, NULL);
    role->gpu->count = first_warp;
    ct_builder_for_region(g, role);
    ct_builder_for_region(g, role);
    return role;
}

static ct_op *build_tiles(ct_gpu_kernel *g, ct_builder *b)
{
    ct_op *tiles = CT_BUILD(b, CT_OP_FOR_TILES, NULL);
    ct_add_result(g->kernel, tiles, CT_U32, NULL);
    return tiles;
}

static bool has_pipeline(const ct_gpu_kernel *g, bool is_settled)
{
    for (int i = 0; i < g->buffers.count; i++)
        if (g->buffers.at[i]->kind == CT_TMA_PIPELINE && g->buffers.at[i]->is_settled == is_settled)
            return true;
    return false;
}

static void add_producers(ct_gpu_kernel *g, ct_builder b, const ct_region *tile)
{
    int warp = ct_consumer_warps(&g->config), end = warp + g->config.producer_warps;
    if (ct_producer_registers(g))
        CT_BUILD(&b, CT_OP_SET_REGISTERS, NULL)->gpu->count = ct_producer_registers(g);
    for (int early = 0; early < 2; early++) {
        bool is_settled = early;
        if (!has_pipeline(g, is_settled))
            continue;
        ct_builder own = b;
        if (++warp < end) {
            const ct_op *role = build_role(g, &b, warp);
            b = ct_builder_in(g, role->regions[0], b.loc);
            own = ct_builder_in(g, role->regions[1], b.loc);
        }
        ct_region *producer = copy_tile(g, build_tiles(g, &own), tile);
        ct_keep_only(producer, is_for_producer, &is_settled);
        if (!is_settled)
            follow_earlier_kernel(g, producer);
    }
}

/* The idle group walks the other's tile, to keep its place in the pipelines. */
static void add_skipping(ct_gpu_kernel *g, ct_op *tiles)
{
    ct_region *idle = copy_tile(g, tiles, tiles->regions[0]);
    ct_keep_only(idle, is_acquire, NULL);
    for (ct_op *op = idle->first; op != idle->last; op = ct_next_op(op))
        if (op->code == CT_OP_ACQUIRE)
            op->code = CT_OP_SKIP;
    follow_earlier_kernel(g, idle);
}

static void split_roles(ct_gpu_kernel *g, ct_op *tiles)
{
    ct_builder b = ct_builder_before(g->kernel, tiles);
    const ct_op *role = build_role(g, &b, ct_consumer_warps(&g->config));
    add_producers(g, ct_builder_in(g, role->regions[0], b.loc), tiles->regions[0]);
    b = ct_builder_in(g, role->regions[1], b.loc);
    if (ct_producer_registers(g))
        CT_BUILD(&b, CT_OP_SET_REGISTERS, NULL)->gpu->count = ct_consumer_registers(g);
    ct_move_op(&b, tiles);
    for (ct_op *op = tiles->regions[0]->first, *next; op != tiles->regions[0]->last; op = next) {
        bool is_removed = pipeline_filled_by(op) || op->code == CT_OP_PREFETCH;
        next = is_removed ? ct_op_after(op) : ct_next_op(op);
        if (is_removed)
            ct_remove_op(op);
    }
    if (g->config.consumer_groups > 1)
        add_skipping(g, tiles);
}

/* Even settled offsets wait for the earlier kernel: there may turn out to be no work tile, and the
 * kernel after this one counts on this one to outlast the one before. */
static void scan_offsets(ct_gpu_kernel *g, ct_builder *b, const ct_region *tile)
{
    if (g->segment_tables.count && g->key->overlapped)
        CT_BUILD(b, CT_OP_WAIT_DEPENDENCY, NULL);
    CT_EACH_OP (op, tile) {
        if (!ct_reads_offsets(op))
            continue;
        ct_op *scan = CT_BUILD(b, CT_OP_SCAN_OFFSETS, op->operands[1]);
        scan->index = op->index;
        scan->param = op->param;
        scan->width = op->width;
    }
}

bool ct_specialise_warps(ct_gpu_kernel *g)
{
    ct_builder b = ct_builder_in(g, g->kernel->body, g->kernel->loc);
    ct_op *tiles = build_tiles(g, &b);
    move_body(g, tiles);
    b.before = tiles;
    if (g->config.producer_warps || g->config.cluster > 1 || g->split)
        CT_BUILD(&b, CT_OP_INIT_BARRIERS, NULL);
    scan_offsets(g, &b, tiles->regions[0]);
    if (g->config.producer_warps)
        split_roles(g, tiles);
    follow_earlier_kernel(g, tiles->regions[0]);
    if (g->config.producer_warps)
        ct_remove_dead_code(g->kernel);
    return true;
}
