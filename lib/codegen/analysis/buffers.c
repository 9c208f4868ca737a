/* Who reads and writes buffers, and when. */
#include "codegen/analysis/hazards.h"

const ct_buffer *ct_written_buffer(const ct_op *op)
{
    if (op->code == CT_OP_COMMIT)
        return ct_is_on(op, CT_TMA_PIPELINE) ? NULL : op->gpu->buffer;
    bool writes =
        op->code == CT_OP_CLEAR || op->code == CT_OP_WRITE || op->code == CT_OP_WRITE_PARTIALS;
    return writes ? ct_buffer_of(op->operands[0]) : NULL;
}

bool ct_writes_inside(const ct_op *loop, const ct_buffer *buffer)
{
    CT_EACH_OP_INSIDE (op, loop)
        if (ct_written_buffer(op) == buffer)
            return true;
    return false;
}

static void extend(ct_span *span, ct_span more)
{
    *span = span->last ? (ct_span){ct_min(span->first, more.first), ct_max(span->last, more.last)}
                       : more;
}

ct_span *ct_live_ranges(const ct_gpu_kernel *g)
{
    const ct_span *spans = ct_number_ops(g->kernel);
    ct_span *ranges = CT_NEW_ARRAY(g->c, ct_span, g->buffers.count);
    const ct_op **writers = CT_NEW_ARRAY(g->c, const ct_op *, g->buffers.count);
    CT_EACH_NESTED_OP (op, g->kernel) {
        const ct_buffer *written = ct_written_buffer(op);
        if (written) {
            bool is_ahead = written->kind == CT_CP_ASYNC_PIPELINE && ct_loop_of(op);
            extend(&ranges[written->id], spans[(is_ahead ? ct_loop_of(op) : op)->id]);
            writers[written->id] = op;
        }
        for (int i = 0; i < op->operand_count; i++) {
            const ct_buffer *buffer = ct_buffer_of(op->operands[i]);
            if (!buffer || !writers[buffer->id])
                continue;
            /* A loop that reads what was written before it does so until its end. */
            const ct_op *user = ct_ancestor_in(writers[buffer->id]->parent, op);
            extend(&ranges[buffer->id], spans[(user ? user : op)->id]);
        }
    }
    return ranges;
}

/* Bit 0 if `op` reads the pipeline's stage before `offset`, and bit 1 if it does from there on. */
static unsigned parts_read(const ct_op *op, const ct_buffer *pipeline, int offset)
{
    unsigned parts = 0;
    for (const ct_op *inner = op, *end = ct_op_after(op); inner != end; inner = ct_next_op(inner))
        for (int i = 0; inner->code != CT_OP_COPY_ASYNC && i < inner->operand_count; i++)
            if (ct_buffer_of(inner->operands[i]) == pipeline)
                parts |= 1U << (inner->operands[i]->op->gpu->offset >= offset);
    return parts;
}

/* The last op that reads the first part, if none before it reads the second. */
static ct_op *end_of_first_part(const ct_op *loop, const ct_buffer *pipeline, int offset)
{
    ct_op *last = NULL;
    unsigned read = 0, multiplied = 0;
    CT_EACH_OP (op, loop->regions[0]) {
        unsigned parts = parts_read(op, pipeline, offset);
        read |= parts;
        if (parts & 1 && read & 2)
            return NULL;
        last = parts & 1 ? op : last;
        multiplied |= op->code == CT_OP_MMA ? parts : 0;
    }
    return multiplied == 3 ? last : NULL;
}

int ct_second_part(const ct_op *loop, const ct_buffer *pipeline, ct_op **reader)
{
    if (!ct_is_counted_loop(loop) || pipeline->read_by_wgmma)
        return 0;
    CT_EACH_OP_INSIDE (op, loop) {
        const ct_op *view = op->code == CT_OP_VIEW && op->gpu->buffer == pipeline ? op : NULL;
        if (view && (*reader = end_of_first_part(loop, pipeline, view->gpu->offset)))
            return view->gpu->offset;
    }
    return 0;
}

bool ct_can_continue(const ct_op *op, const ct_op *earlier)
{
    const ct_mma *x = op->gpu->mma, *y = earlier->gpu->mma;
    return x->fills_instructions && x->m == y->m && x->n == y->n && x->n_share == y->n_share &&
           op->result_count == earlier->result_count;
}

ct_pending_mma ct_pending_from(const ct_op *mma)
{
    ct_pending_mma pending = {.op = mma};
    for (int i = 0; i < 2; i++) {
        pending.tokens[i] = i < mma->result_count ? mma->results[i] : NULL;
        pending.stages[i] = ct_stage_of(mma->operands[i]);
    }
    return pending;
}

static ct_value *across_iterations(const ct_op *loop, ct_value *value, bool is_after)
{
    if (!value || !ct_is_inside(value->op, loop))
        return value;
    ct_value *argument = ct_carried_as(loop, value);
    return argument && is_after ? ct_result_for(argument) : argument;
}

ct_pending_mma ct_carried_pending(const ct_op *mma, bool is_after)
{
    ct_pending_mma pending = ct_pending_from(mma);
    for (int i = 0; i < 2; i++) {
        pending.tokens[i] = across_iterations(mma->parent->owner, pending.tokens[i], is_after);
        pending.stages[i] = across_iterations(mma->parent->owner, pending.stages[i], is_after);
    }
    pending.is_carried = !is_after;
    return pending;
}

int ct_token_in(const ct_pending_mma *pending, const ct_value *value)
{
    return pending->tokens[0] == value ? 0 : pending->tokens[1] == value ? 1 : -1;
}

bool ct_reads_stage(const ct_pending_mma *pending, const ct_value *stage)
{
    return pending->stages[0] == stage || pending->stages[1] == stage;
}

bool ct_reads_memory_of(const ct_pending_mma *pending, const ct_buffer *buffer)
{
    for (int i = 0; i < 2; i++) {
        const ct_buffer *read = ct_buffer_of(pending->op->operands[i]);
        if (read && ct_buffers_overlap(read, buffer))
            return true;
    }
    return false;
}
