/* What each role does before its first work tile and after its last, and how warpgroups meet. */
#include "codegen/analysis/access.h"
#include "codegen/ir/verifier.h"

static void check_start(const ct_verifier *v)
{
    const ct_gpu_kernel *g = v->g;
    bool is_set_up = false, has_started = g->config.cluster == 1;
    CT_EACH_NESTED_OP (op, g->kernel) {
        is_set_up |= op->code == CT_OP_INIT_BARRIERS;
        has_started |= op->code == CT_OP_WAIT_CLUSTER_START;
        if (op->code == CT_OP_ROLE || op->code == CT_OP_WAIT_CLUSTER_START)
            ct_require_rule(v, op, is_set_up, "the mbarriers are set up first");
        if (op->code == CT_OP_WRITE_PARTIALS || op->code == CT_OP_BARRIER)
            ct_require_rule(v, op, has_started, "the cluster's other blocks have started");
    }
}

static void check_scans(const ct_verifier *v)
{
    const ct_gpu_kernel *g = v->g;
    unsigned scanned = 0;
    bool has_waited = !g->key->overlapped;
    CT_EACH_NESTED_OP (op, g->kernel) {
        has_waited |= op->code == CT_OP_WAIT_DEPENDENCY && op->parent == g->kernel->body;
        if (op->code == CT_OP_SCAN_OFFSETS) {
            ct_require_rule(v, op, op->parent == g->kernel->body, "every warp takes part");
            ct_require_rule(v, op, has_waited, "the earlier kernel has been waited for");
            scanned |= 1U << op->index;
        } else if (ct_reads_offsets(op)) {
            ct_require_rule(v, op, scanned >> op->index & 1, "its offsets have been scanned");
        }
    }
}

/* Under programmatic dependent launch. Only a producer may go without the wait: the kernel after
 * this one counts on this one to outlast the one before. */
static void check_dependency(const ct_verifier *v, const ct_region *tile, bool is_consumer)
{
    const ct_gpu_kernel *g = v->g;
    for (const ct_op *op = tile->first; op != tile->last; op = ct_next_op(op)) {
        if (op->code == CT_OP_WAIT_DEPENDENCY && op->parent == tile)
            return;
        bool may_be_early = ct_is_access(op)
                                ? ct_is_shared(g->kernel, op->param) || ct_is_settled(g->key, op)
                                : op->code != CT_OP_LAUNCH_DEPENDENTS;
        ct_require_rule(v, op, may_be_early, "the earlier kernel has been waited for");
    }
    ct_require_rule(v, tile->owner, !is_consumer, "the earlier kernel has been waited for");
}

/* A block's shared memory must outlive its stores, and its partners' arrivals at its mbarriers. */
static void check_end(const ct_verifier *v, const ct_op *consumers)
{
    const ct_gpu_kernel *g = v->g;
    const ct_op *store = NULL;
    int *last_lap = CT_NEW_ARRAY(g->c, int, g->buffers.count);
    CT_EACH_NESTED_OP (op, g->kernel) {
        if (op->code == CT_OP_STORE_ASYNC)
            store = op;
        if (op->code == CT_OP_WAIT_STORES && op->parent == consumers->parent)
            store = NULL;
        if (op->code == CT_OP_RESERVE && op->parent->owner->code == CT_OP_ROLE)
            last_lap[op->gpu->buffer->id]++;
    }
    if (store)
        ct_require_rule(v, store, false, "the kernel waits for it");
    for (int i = 0; i < g->buffers.count; i++) {
        const ct_buffer *pipeline = g->buffers.at[i];
        ct_require_rule(v, pipeline->user,
                        !pipeline->is_multicast || last_lap[i] >= pipeline->stages,
                        "a multicast producer waits until its partners have freed every stage");
    }
}

/* Those that start and end a ping-pong, those of each alternation, and a stagger's come in pairs.
 * After a loop that may not run, each arm has its own arrival. */
static int named_barrier_balance(const ct_verifier *v, const ct_region *region)
{
    int balance = 0;
    CT_EACH_OP (op, region) {
        balance += (op->code == CT_OP_BARRIER_WAIT) - (op->code == CT_OP_BARRIER_ARRIVE);
        int first = op->regions[0] ? named_barrier_balance(v, op->regions[0]) : 0;
        int second = op->regions[1] ? named_barrier_balance(v, op->regions[1]) : 0;
        /* A stagger's wait is in the loop, and its arrival after it. */
        bool may_differ = ct_is_loop(op) && v->g->config.staggered_iterations;
        ct_require_rule(v, op, may_differ || (first == second && (op->code == CT_OP_IF || !first)),
                        "each wait at a named barrier has its arrival");
        balance += first;
    }
    return balance;
}

void ct_verify_roles(const ct_verifier *v)
{
    const ct_gpu_kernel *g = v->g;
    const ct_op *consumers = ct_consumer_tile(g)->owner;
    check_start(v);
    check_scans(v);
    CT_EACH_NESTED_OP (op, g->kernel)
        for (int r = 0; g->key->overlapped && op->code == CT_OP_FOR_TILES && r < 2; r++)
            if (op->regions[r])
                check_dependency(v, op->regions[r], op == consumers);
    check_end(v, consumers);
    if (g->config.producer_warps)
        named_barrier_balance(v, g->kernel->body);
}
