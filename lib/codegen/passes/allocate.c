/* Gives each buffer its stages and its place in shared memory. A TMA pipeline lives as long as the
 * kernel, since the producer runs ahead. The buffers that threads fill share memory by live range.
 *
 *     | TMA pipelines | staging boxes | loop 1's cp.async stages   | mbarriers |
 *                                     | loop 2's | conversion |
 *
 * Stages are cut until everything fits. Two of them in a loop come before all else, except
 * where one will do and leaves room for a second thread block. */
#include <stdlib.h>

#include "codegen/passes/passes.h"

typedef struct {
    ct_buffer *buffer;
    ct_span span;
} live_range;

typedef struct {
    ct_gpu_kernel *g;
    CT_LIST(live_range) ranges; /* by their starts */
    live_range *live;           /* room for place_by_live_range */
} allocator;

/* The most stages in loops, outside them, and for stores. */
typedef struct {
    int in_loops, outside, boxes;
} stage_limits;

static int by_start(const void *left, const void *right)
{
    const live_range *x = left, *y = right;
    return x->span.first != y->span.first ? x->span.first - y->span.first
                                          : x->buffer->id - y->buffer->id;
}

static void find_live_ranges(allocator *a)
{
    const ct_gpu_kernel *g = a->g;
    const ct_span *spans = ct_live_ranges(g);
    int unshared = 0;
    for (int i = 0; i < g->buffers.count; i++) {
        ct_buffer *buffer = g->buffers.at[i];
        live_range range = {buffer, spans[i]};
        if (!ct_is_filled_by_threads(buffer))
            continue;
        if (buffer->kind == CT_CONVERSION_BUFFER &&
            unshared + buffer->stage_bytes <= CT_UNSHARED_BYTES) {
            unshared += buffer->stage_bytes;
            range.span.last = INT32_MAX;
        }
        CT_PUSH(g->c, a->ranges, range);
    }
    if (a->ranges.count)
        qsort(a->ranges.at, (size_t)a->ranges.count, sizeof(live_range), by_start);
    a->live = CT_NEW_ARRAY(g->c, live_range, a->ranges.count);
}

/* First fit, from `start` on. Gives the end. */
static int place_by_live_range(const allocator *a, int start, int limit)
{
    int end = start, live = 0;
    for (int r = 0; r < a->ranges.count && end <= limit; r++) {
        ct_buffer *buffer = a->ranges.at[r].buffer;
        int kept = 0;
        for (int i = 0; i < live; i++)
            if (a->live[i].span.last >= a->ranges.at[r].span.first)
                a->live[kept++] = a->live[i];
        live = kept;
        buffer->offset = ct_round_up(start, buffer->alignment);
        for (int i = 0; i < live; i++) {
            const ct_buffer *other = a->live[i].buffer;
            if (ct_buffers_overlap(buffer, other)) {
                buffer->offset =
                    ct_round_up(other->offset + ct_buffer_bytes(other), buffer->alignment);
                i = -1;
            }
        }
        a->live[live++] = a->ranges.at[r];
        end = ct_max(end, buffer->offset + ct_buffer_bytes(buffer));
    }
    return end;
}

static int most_stages(const ct_buffer *buffer)
{
    return buffer->hinted_stages ? buffer->hinted_stages : buffer->most_stages;
}

static int place_mbarriers(const ct_gpu_kernel *g, int end)
{
    for (int i = 0; i < g->buffers.count; i++) {
        ct_buffer *buffer = g->buffers.at[i];
        int count = buffer->kind == CT_TMA_PIPELINE ? 2 * buffer->stages : buffer->has_mbarrier;
        if (!count)
            continue;
        buffer->mbarriers = ct_round_up(end, CT_MBARRIER_BYTES);
        end = buffer->mbarriers + count * CT_MBARRIER_BYTES;
    }
    return end;
}

static bool fits(const allocator *a, stage_limits limits)
{
    ct_gpu_kernel *g = a->g;
    int end = 0, limit = 64 * g->target.shared_limit; /* keeps sums within an int */
    for (int i = 0; i < g->buffers.count && end <= limit; i++) {
        ct_buffer *buffer = g->buffers.at[i];
        bool is_store = buffer->kind == CT_STORE_BUFFER;
        buffer->stages = ct_min(most_stages(buffer), is_store             ? limits.boxes
                                                     : buffer->is_in_loop ? limits.in_loops
                                                                          : limits.outside);
        if (ct_is_filled_by_threads(buffer))
            continue;
        buffer->offset = end;
        end += ct_buffer_bytes(buffer) * (is_store ? ct_consumer_warps(&g->config) : 1);
    }
    int own = place_by_live_range(a, end, limit) - end;
    int stride = g->config.consumer_groups > 1 ? ct_round_up(own, CT_SWIZZLE_ALIGNMENT) : 0;
    for (int r = 0; r < a->ranges.count; r++)
        a->ranges.at[r].buffer->group_stride = stride;
    end = place_mbarriers(g, end + (g->config.consumer_groups - 1) * stride + own);
    g->shared_bytes = ct_place_segment_tables(g, end);
    return g->shared_bytes <= g->target.shared_limit;
}

static _Noreturn void refuse(const ct_gpu_kernel *g)
{
    const ct_buffer *largest = g->buffers.at[0];
    for (int i = 1; i < g->buffers.count; i++)
        if (g->buffers.at[i]->stage_bytes > largest->stage_bytes)
            largest = g->buffers.at[i];
    ct_refuse_tile(g->c, largest->user,
                   ct_format(g->c, "%d bytes of shared memory, and the limit is %d",
                             g->shared_bytes, g->target.shared_limit));
}

static void remark_on_hints(ct_gpu_kernel *g)
{
    int hint = g->kernel->stages;
    bool is_used = false;
    CT_EACH_NESTED_OP (op, g->kernel) {
        const ct_buffer *filled = NULL;
        if (!ct_is_loop(op) || (!op->stages && !hint))
            continue;
        CT_EACH_OP_INSIDE (inner, op)
            if (inner->code == CT_OP_COMMIT && ct_loop_of(inner) == op &&
                inner->gpu->buffer->hinted_stages)
                filled = inner->gpu->buffer;
        int wanted = op->stages ? op->stages : hint;
        is_used |= filled && !op->stages;
        if (!filled && op->stages)
            ct_add_remark(g, op,
                          "the hint stages(%d) is ignored: no load of this loop has a pipeline",
                          wanted);
        else if (filled && filled->stages < wanted)
            ct_add_remark(g, op, "the hint stages(%d) is cut to %d, as shared memory holds no more",
                          wanted, filled->stages);
    }
    if (hint && !is_used)
        ct_add_remark(g, NULL, "the hint stages(%d) is ignored: it reaches no loop with a pipeline",
                      hint);
}

static bool needs_only_one_stage(const ct_gpu_kernel *g)
{
    CT_EACH_NESTED_OP (op, g->kernel) {
        ct_op *reader = NULL;
        if (op->code == CT_OP_COMMIT && ct_is_on(op, CT_CP_ASYNC_PIPELINE) &&
            !ct_second_part(ct_loop_of(op), op->gpu->buffer, &reader))
            return false;
    }
    return true;
}

/* Without a producer, one thread block's loads, barriers and epilogue hide behind another's dots.
 * Gives the stages in loops that are worth their memory, up to `most`. */
static int stages_beside_second_block(const allocator *a, int most)
{
    const ct_gpu_kernel *g = a->g;
    if (ct_has(&g->target, CT_HAS_TMA) || g->config.warps > CT_SMALL_TILE_WARPS)
        return most;
    for (int i = 0; i < g->buffers.count; i++)
        if (g->buffers.at[i]->hinted_stages)
            return most;
    int least = needs_only_one_stage(g) ? 1 : CT_ENOUGH_CP_ASYNC_STAGES;
    for (int stages = most; stages >= least; stages--)
        if (fits(a, (stage_limits){stages, 2, 0}) && g->shared_bytes <= ct_half_shared_limit(g))
            return stages;
    return ct_min(most, CT_ENOUGH_CP_ASYNC_STAGES);
}

bool ct_allocate_shared(ct_gpu_kernel *g)
{
    allocator a = {.g = g};
    stage_limits limits = {1, 2, CT_MOST_STORE_BOXES};
    find_live_ranges(&a);
    for (int i = 0; i < g->buffers.count; i++)
        if (g->buffers.at[i]->is_in_loop)
            limits.in_loops = ct_max(limits.in_loops, most_stages(g->buffers.at[i]));
    limits.in_loops = stages_beside_second_block(&a, limits.in_loops);
    if (!fits(&a, (stage_limits){2, 2, 1}))
        limits.outside = 1;
    /* Beyond two stages, it is worth more that one box drains while the next is written. */
    int boxes = g->config.consumer_groups == 1 ? 2 : 1;
    while (limits.in_loops > 1 && !fits(&a, (stage_limits){limits.in_loops, limits.outside,
                                                           limits.in_loops > 2 ? boxes : 0}))
        limits.in_loops--;
    while (!fits(&a, limits))
        if (limits.boxes-- == 0)
            refuse(g);
    remark_on_hints(g);
    return false;
}
