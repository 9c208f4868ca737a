/* Places the barriers that make a block's threads act as one: between global accesses that could
 * touch one element from two threads, and between users of scratch memory. */
#include "codegen/emit/emitter.h"

enum {
    COMPUTE_BARRIER = 1,
    FRESH_SCRATCH_BYTES = 4096, /* spent to save barriers */
    MAX_PENDING = 64,           /* keeps the search for conflicts short */
};

void ct_finish_cluster_start(ct_emitter *e)
{
    if (e->cluster_is_starting)
        ct_m_cluster_wait(e->m);
    e->cluster_is_starting = false;
}

void ct_sync(ct_emitter *e)
{
    e->needs_one_crew = true;
    ct_finish_cluster_start(e);
    if (e->plan->cluster > 1) {
        ct_m_cluster_arrive(e->m, true);
        ct_m_cluster_wait(e->m);
    } else if (e->plan->warps == 1) {
        ct_m_sync_warp(e->m);
    } else {
        ct_m_barrier(e->m, ct_u32(e, e->plan->producer_warps ? COMPUTE_BARRIER : 0),
                     e->plan->warps * CT_WARP);
    }
    e->pending.count = 0;
}

static int rank_of(const ct_emitter *e, const ct_op *access)
{
    return e->kernel->params.at[access->param].rank;
}

/* Whether just one thread touches each element. */
static bool has_one_thread_an_element(const ct_emitter *e, const ct_op *access)
{
    ct_axes axes = ct_working_axes(access), distinct = {0};
    for (int d = 0; d < rank_of(e, access); d++) {
        ct_axis *axis = ct_shifted_axis(e->facts, access->operands[d]);
        if (axis)
            ct_axes_add(&distinct, axis);
    }
    bool only_first_copy = access->code != CT_OP_LOAD;
    return distinct.count == axes.count &&
           (only_first_copy || !ct_copy_digits(e->plan->ops[access->id].layout, &axes));
}

static bool is_same_thread(const ct_emitter *e, const ct_op *a, const ct_op *b)
{
    ct_axes axes = ct_working_axes(a);
    for (int d = 0; d < rank_of(e, a); d++)
        if (a->operands[d] != b->operands[d])
            return false;
    return has_one_thread_an_element(e, a) && has_one_thread_an_element(e, b) &&
           ct_layouts_agree(e->plan->ops[a->id].layout, e->plan->ops[b->id].layout, &axes);
}

static bool is_blind_update(const ct_emitter *e, const ct_op *op)
{
    return op->code == CT_OP_ATOMIC && op->atomic != CT_ATOMIC_EXCHANGE &&
           op->atomic != CT_ATOMIC_CAS && ct_facts_of(e->facts, op->results[0])->users.count == 0;
}

static bool conflicts(const ct_emitter *e, const ct_pending_access *earlier, const ct_op *access)
{
    const ct_op *other = earlier->op;
    if (other->param != access->param || (other->code == CT_OP_LOAD && access->code == CT_OP_LOAD))
        return false;
    if (is_blind_update(e, other) && is_blind_update(e, access) && other->atomic == access->atomic)
        return false;
    return earlier->from_any_thread || !is_same_thread(e, other, access);
}

static void add_pending(ct_emitter *e, ct_pending_list *list, ct_pending_access access)
{
    for (int i = 0; i < list->count; i++) {
        if (list->at[i].op == access.op) {
            list->at[i].from_any_thread |= access.from_any_thread;
            return;
        }
    }
    CT_PUSH(e->c, *list, access);
}

void ct_merge_pending(ct_emitter *e, ct_pending_list *into, const ct_pending_list *from)
{
    for (int i = 0; i < from->count; i++)
        add_pending(e, into, from->at[i]);
}

void ct_order_access(ct_emitter *e, const ct_op *access)
{
    if (e->kernel->params.at[access->param].mode == CT_IN)
        return;
    bool races = e->pending.count >= MAX_PENDING;
    for (int i = 0; !races && i < e->pending.count; i++)
        races = conflicts(e, &e->pending.at[i], access);
    if (races)
        ct_sync(e);
    add_pending(e, &e->pending, (ct_pending_access){access, false});
}

/* Whether each trip gives an element to the thread that had it in earlier trips, if any did. */
static bool keeps_its_threads(const ct_emitter *e, const ct_op *access, const ct_op *loop)
{
    for (int d = 0; d < rank_of(e, access); d++) {
        const ct_value *index = access->operands[d];
        const ct_axis *axis = ct_positions_axis(index);
        bool walks = axis && loop->code == CT_OP_FOR && axis->width <= loop->width &&
                     axis->op->operands[0] == loop->regions[0]->arguments[1];
        if (index->axes.count && !walks && (index->op == loop || ct_is_inside(index->op, loop)))
            return false;
    }
    return true;
}

void ct_assume_earlier_trips(ct_emitter *e, const ct_op *loop)
{
    for (const ct_op *op = loop->regions[0]->first; !e->is_producer && op != loop->regions[0]->last;
         op = ct_next_op(op))
        if (ct_op_flags(op->code) & (CT_READS | CT_WRITES) &&
            e->kernel->params.at[op->param].mode != CT_IN)
            add_pending(e, &e->pending, (ct_pending_access){op, !keeps_its_threads(e, op, loop)});
}

ct_reg *ct_shared_at(ct_emitter *e, int offset)
{
    return ct_m_with(e->m, CT_ADD, ct_m_shared_base(e->m), offset);
}

ct_reg *ct_claim_scratch(ct_emitter *e, const ct_op *user, int64_t bytes, int alignment)
{
    int limit = e->plan->options->target.shared_limit, first = e->plan->scratch_offset;
    if (bytes > limit)
        ct_refuse_tile(e->c, user,
                       ct_format(e->c, "%lld bytes of shared memory, and the limit is %d",
                                 (long long)bytes, limit));
    bool is_fresh = e->loop_depth == 0 &&
                    (e->scratch_bytes == 0 || e->scratch_bytes + bytes <= FRESH_SCRATCH_BYTES);
    if (!is_fresh)
        ct_sync(e);
    int offset = ct_round_up(first + (is_fresh ? e->scratch_bytes : 0), alignment);
    if (offset + bytes - first > e->scratch_bytes) {
        e->scratch_bytes = offset + (int)bytes - first;
        e->largest_scratch_user = user;
    }
    return ct_shared_at(e, offset);
}
