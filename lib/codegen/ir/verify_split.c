/* A split tile: every rank runs what comes before its EXCHANGE, and each warp runs the rest in just
 * one. */
#include "codegen/ir/verifier.h"

static void check_buffer(const ct_verifier *v, const ct_op *exchange)
{
    const ct_gpu_kernel *g = v->g;
    const ct_split *split = g->split;
    int mbarriers_end = split->mbarriers + CT_SPLIT_MBARRIERS * CT_MBARRIER_BYTES;
    bool is_placed = split->mbarriers >= g->shared_bytes && mbarriers_end <= split->shared_bytes &&
                     split->shared_bytes <= g->target.shared_limit;
    int covered = 0;
    for (int i = 0; i < g->buffers.count; i++) {
        const ct_buffer *buffer = g->buffers.at[i];
        if (buffer->kind == CT_TMA_PIPELINE && ct_holds_exchange(g, buffer))
            covered +=
                ct_min(buffer->offset + ct_buffer_bytes(buffer), split->offset + split->bytes) -
                ct_max(buffer->offset, split->offset);
    }
    is_placed &= split->takes_stages ? covered == split->bytes
                                     : split->offset >= mbarriers_end &&
                                           split->offset + split->bytes <= split->shared_bytes;
    ct_require_rule(v, exchange, is_placed, "its buffer lies in pipelines, or past all else");
}

static void check_consumers(const ct_verifier *v, const ct_op *exchange)
{
    const ct_region *tile = exchange->parent;
    const ct_op *op = tile->first;
    for (; op != exchange; op = ct_next_op(op))
        ct_require_rule(v, op, !(ct_op_flags(op->code) & CT_WRITES) && op->code != CT_OP_PRINT,
                        "effects follow the exchange, so that they happen once");
    for (; op != tile->last; op = ct_next_op(op)) {
        bool is_awaited = op->code == CT_OP_BARRIER_WAIT || op->code == CT_OP_BARRIER_ARRIVE ||
                          (op->code == CT_OP_BARRIER && v->g->split->spreads_warps) ||
                          (op->code == CT_OP_ACQUIRE && op->parent != tile);
        ct_require_rule(v, op, !is_awaited, "no warp waits for one that has left the tile");
    }
}

/* After the loop, a producer's stages are taken at the top level of its tile. */
static void check_producer(const ct_verifier *v, const ct_op *share, const ct_op *exchange)
{
    for (const ct_op *op = share; op; op = op->next)
        if (op->code == CT_OP_RESERVE && ct_holds_exchange(v->g, op->gpu->buffer))
            ct_require_rule(v, op, op->gpu->awaits_exchange && exchange->gpu->awaits_exchange,
                            "the exchange has finished with its stage");
}

static bool waits_for_cluster(const ct_region *region, const ct_op *end)
{
    for (const ct_op *op = region->first; op != end; op = op->next)
        if (op->code == CT_OP_WAIT_CLUSTER_START)
            return true;
    return false;
}

static void check_start(const ct_verifier *v, const ct_op *exchange)
{
    const ct_op *tiles = exchange->parent->owner, *role = tiles->parent->owner;
    const ct_op *first_use = v->g->config.persistent ? tiles : exchange;
    bool has_started = waits_for_cluster(first_use->parent, first_use) &&
                       (!role || waits_for_cluster(role->regions[0], NULL));
    ct_require_rule(v, exchange, has_started, "every role waits until the cluster has started");
}

void ct_verify_split(const ct_verifier *v)
{
    const ct_region *tile = ct_consumer_tile(v->g);
    const ct_op *exchange = tile->first;
    while (exchange->next && exchange->code != CT_OP_EXCHANGE)
        exchange = exchange->next;
    ct_require_rule(v, tile->owner, exchange->code == CT_OP_EXCHANGE,
                    "the shares of a loop are combined");
    check_buffer(v, exchange);
    check_start(v, exchange);
    check_consumers(v, exchange);
    CT_EACH_NESTED_OP (op, v->g->kernel)
        if (op->code == CT_OP_SHARE)
            check_producer(v, op, exchange);
}
