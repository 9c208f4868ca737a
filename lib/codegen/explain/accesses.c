/* The paths of a tile kernel's loads, stores and atomics. */
#include "codegen/explain/words.h"

/* Why each thread holds fewer neighbours than memory could give it at once. */
static const char *short_run_text(const ct_subject *s, const ct_op *op, ct_contiguity near)
{
    const ct_op *dot = ct_dot_laid_out_as(s, op);
    ct_axes axes = ct_working_axes(op);
    int threads = s->g->config.threads * s->g->config.cluster;
    if (dot)
        return ct_format(s->c, "it keeps the layout that tensor cores give the dot of %s",
                         ct_line_text(s->c, dot->loc));
    if (near.axis->width % near.vector)
        return ct_format(s->c, "'%s' is %d wide; make that a multiple of %d", near.axis->name,
                         ct_width(near.axis), near.vector);
    if (ct_tile_size(&axes) < (int64_t)threads * near.vector)
        return ct_format(s->c, "the tile is small for %d threads", threads);
    return "it keeps the layout of another tile, which costs less than a conversion";
}

static void explain_vectors(const ct_subject *s, const ct_op *op, ct_entry *entry)
{
    ct_dtype type = s->kernel->params.at[op->param].type;
    ct_contiguity near = ct_contiguity_of(s->g->facts, op);
    int vector = ct_vector_in(near, op->gpu->layout);
    ct_obstacle obstacle = op->gpu->obstacle;
    bool is_load = op->code == CT_OP_LOAD;
    ct_add_path(s, entry, "; and also ",
                ct_format(s->c, "%s at a time (%s) in each thread",
                          ct_counted(s->c, vector, "element"),
                          ct_counted(s->c, ct_max(ct_bytes_of(type, vector), 1), "byte")));
    if (vector < near.vector)
        ct_note(s, entry, "not wider: %s", short_run_text(s, op, near));
    else if (vector < ct_lanes_in(type, CT_VECTOR_BYTES) && obstacle != CT_NARROW_VECTORS)
        ct_note(s, entry, "not wider: %s", ct_narrowness_text(s, op));
    if (!is_load && near.axis &&
        ct_steady_along(s->g->facts, op->operands[op->operand_count - 1], near.axis) < vector)
        ct_note(s, entry, "where its condition is only partly true, 1 element at a time");
    if (obstacle)
        ct_note(s, entry, "%s: %s",
                is_load && obstacle != CT_TARGET_LACKS_IT ? "no pipeline" : "not TMA",
                ct_obstacle_text(s, op));
    else if (!is_load && ct_dot_laid_out_as(s, op) && ct_working_axes(op).count > 1)
        ct_note(s, entry, "not TMA: only the results of wgmma are stored that way");
}

static const char *clipped_name(const ct_op *access)
{
    return access->operands[access->gpu->box.clipped - 1]->axes.at[0]->name;
}

static void explain_copy(const ct_subject *s, const ct_op *copy, ct_entry *entry)
{
    const ct_buffer *buffer = ct_buffer_of(copy->operands[copy->operand_count - 1]);
    const ct_box *box = &copy->gpu->box;
    const ct_op *loop = ct_loop_of(copy->gpu->origin);
    bool is_tma = buffer->kind == CT_TMA_PIPELINE;
    ct_add_path(s, entry, "; and also ",
                ct_format(s->c, "%s to shared memory, %s", is_tma ? "TMA" : "cp.async",
                          box->end_atom ? "behind the loop's own tiles"
                                        : ct_counted(s->c, buffer->stages, "stage")));
    if (copy->gpu->obstacle)
        ct_note(s, entry, "not TMA: %s", ct_obstacle_text(s, copy));
    if (buffer->is_split)
        ct_note(s, entry, "it is filled while another dot of the loop runs");
    else if (loop && buffer->stages == 1)
        ct_note(s, entry, "no pipeline: %s",
                buffer->hinted_stages == 1 ? "the hint asks for one stage"
                : buffer->kind != CT_CP_ASYNC_BUFFER
                    ? "a second stage does not fit; use narrower tiles"
                : loop->code != CT_OP_FOR
                    ? "cp.async runs ahead only in a loop over a range"
                    : "where or whether it reads depends on what the loop computes");
    if (box->clipped)
        ct_note(s, entry, "TMA fills with zeros past the end of '%s'", clipped_name(copy));
    if (box->multicast)
        ct_note(s, entry, "neighbours along '%s' share it by multicast, if they run in pairs%s",
                s->kernel->partition.at[s->g->config.multicast.at[box->multicast - 1]].name,
                s->g->config.pairs_only_if_ragged ? " and rows do not start on cache lines" : "");
    for (int d = 0; is_tma && d < copy->operand_count - 1; d++)
        if (!ct_is_zero_filled(s->g->facts, copy, d))
            ct_note(s, entry,
                    "a last tile of '%s' that ends inside the tensor goes by cp.async instead",
                    copy->operands[d]->axes.at[0]->name);
}

void ct_explain_access(const ct_subject *s, const ct_op *op, ct_entries *entries)
{
    const ct_op *source = ct_attributes(op)->origin ? op->gpu->origin : op;
    ct_entry *entry = ct_entry_for(
        s, entries, source,
        ct_format(s->c, "%s of %s", ct_access_name(source), ct_accessed_text(s, source)));
    if (op->code == CT_OP_COPY_ASYNC) {
        explain_copy(s, op, entry);
    } else if (op->code == CT_OP_READ) {
        ct_add_path(s, entry, ", ", "then to registers");
    } else if (op->code == CT_OP_STORE_ASYNC) {
        entry->path = "TMA from shared memory, where each warp stages its rows";
        if (op->gpu->box.clipped)
            ct_note(s, entry, "TMA leaves out the rows past the end of '%s'", clipped_name(op));
    } else if (op->code == CT_OP_PREFETCH) {
        ct_note(s, entry, "the loop's last iterations prefetch it into the L2 cache");
    } else if (!ct_is_materialised(op)) {
        ct_add_path(s, entry, "; and also ",
                    "1 element at a time, where a copy needs it for an address");
    } else {
        /* An epilogue that is made a box at a time has its store's line. */
        entry->is_direct = !op->parent->owner || op->parent->owner->code != CT_OP_STORE_ASYNC;
        if (op->code == CT_OP_ATOMIC)
            entry->path = "1 element at a time";
        else if (ct_working_axes(op).count == 0)
            entry->path = op->code == CT_OP_LOAD ? "a scalar for the whole block" : "by one thread";
        else
            explain_vectors(s, op, entry);
        ct_note_slow_atomic(s, op, entry);
        if (op->ordered)
            ct_note(s, entry,
                    "the block waits and fences before and after it; '+=' and the like do not");
    }
}
