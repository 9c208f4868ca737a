/* Waits for asynchronous work as late as its users allow, and releases each stage once its readers
 * are done. wgmma groups finish in order, so the pending ones are a queue.
 *
 *     s = mma_async(q, k)              s = mma_async(q, k)
 *     release k                        o = mma_async(p, v, o)
 *     o = mma_async(p, v, o)     ->    wait_mma s count(1); release k
 *     release v                        … = max(s)
 *     … = max(s)                       wait_mma o count(0); release v
 *     … = o * decay                    … = o * decay */
#include <string.h>

#include "codegen/analysis/hazards.h"
#include "codegen/passes/passes.h"

typedef struct {
    ct_pending_mma mma;
    CT_LIST(ct_op *) releases; /* that wait for it */
} pending_group;

typedef struct {
    ct_gpu_kernel *g;
    CT_LIST(pending_group) queue;
} waiter;

/* Waits for the oldest `count` groups, before `op`. */
static void wait_for(waiter *w, int count, ct_op *op)
{
    if (count == 0)
        return;
    ct_builder b = ct_builder_before(w->g->kernel, op);
    ct_op *wait = CT_BUILD(&b, CT_OP_WAIT_MMA, NULL);
    wait->gpu->count = w->queue.count - count;
    for (const pending_group *group = w->queue.at; group < w->queue.at + count; group++) {
        for (int i = 0; i < CT_COUNT_OF(group->mma.tokens); i++)
            if (group->mma.tokens[i])
                ct_add_operand(w->g->kernel, wait, group->mma.tokens[i]);
        for (int i = 0; i < group->releases.count; i++)
            ct_move_op(&b, group->releases.at[i]);
    }
    w->queue.count -= count;
    memmove(w->queue.at, w->queue.at + count, (size_t)w->queue.count * sizeof(pending_group));
}

/* How many groups there are, up to the one that writes `value`; 0 if none does. */
static int groups_up_to(const waiter *w, const ct_value *value)
{
    for (int i = w->queue.count; i > 0; i--)
        if (ct_token_in(&w->queue.at[i - 1].mma, value) >= 0)
            return i;
    return 0;
}

static int groups_for_operands(const waiter *w, const ct_op *op)
{
    int count = 0;
    for (const ct_op *inner = op, *end = ct_op_after(op); inner != end; inner = ct_next_op(inner))
        for (int i = 0; i < inner->operand_count; i++)
            count = ct_max(count, groups_up_to(w, inner->operands[i]));
    return count;
}

/* The groups that must finish before `op` can write a buffer, or get a stage. */
static int groups_in_the_way(const waiter *w, const ct_op *op)
{
    const ct_buffer *written = ct_written_buffer(op);
    for (int i = w->queue.count; i > 0; i--) {
        const pending_group *group = &w->queue.at[i - 1];
        if (written && ct_reads_memory_of(&group->mma, written))
            return i;
        for (int r = 0; op->code == CT_OP_ACQUIRE && r < group->releases.count; r++)
            if (group->releases.at[r]->gpu->buffer == op->gpu->buffer && !group->mma.is_carried)
                return i;
    }
    return 0;
}

static bool needs_idle_tensor_cores(const ct_op *op)
{
    /* Ordinary instructions may not write a wgmma's inputs while others are pending. */
    return ct_is_control(op) || op->code == CT_OP_PRINT || op->code == CT_OP_PACK ||
           op->code == CT_OP_TIE || (op->code == CT_OP_MMA && op->gpu->mma->kind == CT_DOT_WGMMA);
}

static bool can_take_over(const waiter *w, const ct_op *op, const ct_value *addend)
{
    int at = groups_up_to(w, addend);
    return at && ct_can_continue(op, w->queue.at[at - 1].mma.op) &&
           ct_only_user(w->g->facts, addend);
}

static void issue(waiter *w, ct_op *op)
{
    bool continues = op->operand_count > 2;
    for (int i = 2; i < op->operand_count; i += 2)
        continues &= can_take_over(w, op, op->operands[i]);
    if (op->operand_count > 2 && !continues && !op->gpu->addend_is_tied)
        wait_for(w, w->queue.count, op);
    op->gpu->addend_is_tied |= continues;

    for (int i = 2; continues && i < op->operand_count; i += 2) {
        ct_pending_mma *earlier = &w->queue.at[groups_up_to(w, op->operands[i]) - 1].mma;
        earlier->tokens[ct_token_in(earlier, op->operands[i])] = NULL;
    }
    /* Waiting now for the last iteration's groups frees their stages early. For one whose result
     * ordinary instructions read, such a wait would make the assembler serialise every wgmma. */
    int finished = 0;
    while (finished < w->queue.count && w->queue.at[finished].mma.is_carried &&
           !w->queue.at[finished].mma.tokens[0])
        finished++;
    CT_PUSH(w->g->c, w->queue, ((pending_group){.mma = ct_pending_from(op)}));
    wait_for(w, finished, op->next);
}

/* The fence before a release stalls a warp, which costs nothing while it waits for a wgmma. */
static bool hide_behind_mma(const waiter *w, ct_op *release)
{
    ct_op *op = release->prev;
    if (op->code != CT_OP_READ || release->gpu->buffer->stages < CT_LEAST_STAGES_TO_RELEASE_LATE)
        return false;
    while (op->next && !ct_is_control(op) && op->code != CT_OP_MMA_ASYNC &&
           op->code != CT_OP_WRITE &&
           (op->code != CT_OP_ACQUIRE || op->gpu->buffer != release->gpu->buffer))
        op = op->next;
    if (op->code != CT_OP_MMA_ASYNC)
        return false;
    ct_builder b = ct_builder_after(w->g, op);
    ct_move_op(&b, release);
    return true;
}

static void release(waiter *w, ct_op *op)
{
    if (op->prev && hide_behind_mma(w, op))
        return;
    const ct_op *earlier = op->prev;
    while (earlier && earlier->code == CT_OP_RELEASE)
        earlier = earlier->prev;
    /* An arrival alone does not order threads' loads before TMA's next write. */
    if (ct_is_read_by_threads(w->g->facts, op->operands[0]) &&
        (!earlier || earlier->code != CT_OP_FENCE)) {
        ct_builder b = ct_builder_before(w->g->kernel, op);
        CT_BUILD(&b, CT_OP_FENCE, NULL)->gpu->fence = CT_FENCE_PROXY;
    }
    for (int i = w->queue.count; i-- > 0;) {
        if (ct_reads_stage(&w->queue.at[i].mma, op->operands[0])) {
            CT_PUSH(w->g->c, w->queue.at[i].releases, op);
            return;
        }
    }
}

static void resume(waiter *w, const ct_op *loop, bool is_after)
{
    CT_EACH_OP (op, loop->regions[0])
        if (ct_attributes(op)->stays_in_flight)
            CT_PUSH(w->g->c, w->queue, ((pending_group){.mma = ct_carried_pending(op, is_after)}));
}

static void end_region(waiter *w, ct_op *yield)
{
    int count = w->queue.count;
    while (count > 0 && w->queue.at[count - 1].mma.op->parent == yield->parent &&
           w->queue.at[count - 1].mma.op->gpu->stays_in_flight &&
           !w->queue.at[count - 1].mma.is_carried)
        count--;
    wait_for(w, count, yield);
    w->queue.count = 0;
}

static void place_mma_waits(waiter *w, const ct_region *region)
{
    for (ct_op *op = region->first, *next; op != region->last; op = next) {
        next = op->next;
        if (op->code == CT_OP_MMA_ASYNC)
            issue(w, op);
        else if (op->code == CT_OP_RELEASE)
            release(w, op);
        else if (needs_idle_tensor_cores(op))
            wait_for(w, w->queue.count, op);
        else if (w->queue.count)
            wait_for(w, ct_max(groups_for_operands(w, op), groups_in_the_way(w, op)), op);
        if (!ct_is_control(op) && op->code != CT_OP_ROLE && op->code != CT_OP_FOR_TILES)
            continue;
        for (int r = 0; r < 2 && op->regions[r]; r++) {
            if (ct_is_loop(op))
                resume(w, op, false);
            place_mma_waits(w, op->regions[r]);
        }
        if (ct_is_loop(op))
            resume(w, op, true);
    }
    end_region(w, region->last);
}

static bool reads(const ct_op *op, const ct_buffer *buffer)
{
    for (const ct_op *inner = op, *end = ct_op_after(op); inner != end; inner = ct_next_op(inner))
        for (int i = 0; inner->code != CT_OP_COPY_ASYNC && i < inner->operand_count; i++)
            if (ct_buffer_of(inner->operands[i]) == buffer)
                return true;
    return false;
}

/* For copies that `copy-ahead` left where they were. */
static void wait_for_copies(ct_gpu_kernel *g, const ct_op *commit)
{
    ct_op *reader = commit->next;
    while (reader->next && !reads(reader, commit->gpu->buffer))
        reader = reader->next;
    for (const ct_op *op = reader->prev; op->code == CT_OP_WAIT_COPIES; op = op->prev)
        if (op->gpu->buffer == commit->gpu->buffer)
            return;
    ct_builder b = ct_builder_before(g->kernel, reader);
    ct_build_on(&b, CT_OP_WAIT_COPIES, commit->gpu->buffer, NULL);
}

bool ct_insert_waits(ct_gpu_kernel *g)
{
    int ops_before = g->kernel->op_count;
    bool stores_async = false;
    place_mma_waits(&(waiter){.g = g}, g->kernel->body);
    CT_EACH_NESTED_OP (op, g->kernel) {
        stores_async |= op->code == CT_OP_STORE_ASYNC;
        if (op->code == CT_OP_COMMIT && !ct_is_on(op, CT_TMA_PIPELINE) &&
            op->gpu->buffer->stages == 1 && !op->gpu->buffer->is_split)
            wait_for_copies(g, op);
    }
    if (stores_async) { /* shared memory must outlive the stores that read it */
        ct_builder b = ct_builder_in(g, ct_consumer_tile(g)->owner->parent, g->kernel->loc);
        CT_BUILD(&b, CT_OP_WAIT_STORES, NULL);
    }
    return g->kernel->op_count > ops_before;
}
