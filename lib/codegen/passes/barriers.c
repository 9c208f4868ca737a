/* Places the barriers and fences that make a work tile's threads act as one: wherever the analysis
 * of hazards finds a race, round ordered atomics, and before prints.
 *
 *     write x                write x
 *     mma(view of x)   ->    fence proxy; barrier
 *                            mma(view of x)
 *
 * A per-thread kernel has its own barriers, and gets only those for its arrays' first zeros. */
#include "codegen/analysis/hazards.h"
#include "codegen/passes/passes.h"

static void build_fence(ct_builder *b, ct_fence fence)
{
    CT_BUILD(b, CT_OP_FENCE, NULL)->gpu->fence = fence;
}

static void mend(void *data, ct_op *op, ct_opcode missing)
{
    ct_gpu_kernel *g = data;
    ct_builder b = ct_builder_before(g->kernel, op);
    /* The other warpgroup could not reach a barrier while this one has the tensor cores. */
    if (op->prev && op->prev->code == CT_OP_BARRIER_WAIT)
        b.before = op->prev;
    if (missing == CT_OP_FENCE)
        build_fence(&b, CT_FENCE_PROXY);
    else
        ct_build_barrier(&b);
}

static void order_tile_effects(ct_gpu_kernel *g)
{
    CT_EACH_NESTED_OP (op, g->kernel) {
        if (op->code != CT_OP_PRINT && !op->ordered)
            continue;
        ct_builder b = ct_builder_before(g->kernel, op);
        ct_build_barrier(&b);
        if (!op->ordered)
            continue;
        /* The barriers make one thread's fences cover the whole block's accesses. */
        build_fence(&b, CT_FENCE_DEVICE);
        b = ct_builder_after(g, op);
        build_fence(&b, CT_FENCE_DEVICE);
        ct_build_barrier(&b);
    }
}

/* No block may write another's shared memory before that one has started. */
static void wait_for_cluster(ct_gpu_kernel *g)
{
    ct_region *tile = ct_consumer_tile(g);
    ct_op *op = ct_loops_over_tiles(g) ? tile->owner : tile->first;
    while (op->next && !op->regions[0] && op->code != CT_OP_BARRIER &&
           op->code != CT_OP_WRITE_PARTIALS)
        op = op->next;
    ct_builder b = ct_builder_before(g->kernel, op);
    CT_BUILD(&b, CT_OP_WAIT_CLUSTER_START, NULL);
}

/* Each role waits where it would be idle anyway: consumers before their first stage has come, and
 * producers at their end. */
static void wait_for_split_cluster(ct_gpu_kernel *g)
{
    const ct_region *tile = ct_consumer_tile(g);
    ct_op *op = g->config.persistent ? tile->owner : tile->first;
    while (op != tile->owner && op->code != CT_OP_EXCHANGE)
        op = op->next;
    ct_builder b = ct_builder_before(g->kernel, op);
    CT_BUILD(&b, CT_OP_WAIT_CLUSTER_START, NULL);
    if (!g->config.producer_warps)
        return;
    b = ct_builder_in(g, op->parent->owner->regions[0], op->loc);
    CT_BUILD(&b, CT_OP_WAIT_CLUSTER_START, NULL);
}

/* Atomic arrays are the only ones that fences can order. Their first access has nothing to release,
 * and their last nothing to acquire for, unless it is in a loop. */
static void order_thread_atomics(ct_gpu_kernel *g)
{
    const ct_op *first = NULL, *last = NULL;
    CT_EACH_NESTED_OP (op, g->kernel) {
        if (op->code == CT_OP_CALL ||
            (ct_is_access(op) && ct_array(g->kernel, op->param)->mode == CT_ATOMIC)) {
            first = first ? first : op;
            last = op;
        }
    }
    CT_EACH_NESTED_OP (op, g->kernel) {
        if (!op->ordered)
            continue;
        ct_fence fence = ct_is_shared(g->kernel, op->param) ? CT_FENCE_BLOCK : CT_FENCE_DEVICE;
        ct_builder before = ct_builder_before(g->kernel, op), after = ct_builder_after(g, op);
        if (op != first || ct_loop_of(op))
            build_fence(&before, fence);
        if (op != last || ct_loop_of(op))
            build_fence(&after, fence);
    }
}

static bool needs_zeros(const ct_gpu_kernel *g, const ct_op *op)
{
    for (const ct_op *inner = op, *end = ct_op_after(op); inner != end; inner = ct_next_op(inner))
        if (inner->code == CT_OP_BARRIER ||
            (ct_is_access(inner) && ct_is_shared(g->kernel, inner->param) &&
             g->arrays[inner->param - g->kernel->params.count].zeroed))
            return true;
    return false;
}

static void order_shared_arrays(ct_gpu_kernel *g)
{
    ct_region *tile = ct_consumer_tile(g);
    /* As late as can be, so that the first loads are already on their way. */
    ct_op *op = g->buffers.count ? tile->first : NULL;
    while (op && !needs_zeros(g, op))
        op = op->next;
    if (op && op->code != CT_OP_BARRIER) {
        ct_builder b = ct_builder_before(g->kernel, op);
        ct_build_barrier(&b);
    }
    if (g->kernel->shared.count && ct_loops_over_tiles(g)) {
        ct_builder b = ct_builder_in(g, tile, g->kernel->loc);
        ct_build_barrier(&b);
    }
}

bool ct_insert_barriers(ct_gpu_kernel *g)
{
    int ops_before = g->kernel->op_count;
    if (g->kernel->kind == CT_SIMT_KERNEL) {
        order_thread_atomics(g);
        order_shared_arrays(g);
    } else {
        order_tile_effects(g);
        ct_find_hazards(g, mend, g);
        if (g->config.cluster > 1)
            wait_for_cluster(g);
        if (g->split)
            wait_for_split_cluster(g);
    }
    return g->kernel->op_count > ops_before;
}
