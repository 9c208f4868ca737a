/* Races between the threads of one work tile: on a tensor's element that two of them touch, and on
 * the buffers that they fill. The walk keeps what has happened since the last barrier. */
#include "codegen/analysis/hazards.h"

enum { MAX_ACCESSES = 64 }; /* keeps the search for conflicts short */

typedef struct {
    const ct_op *op;
    const ct_buffer *buffer; /* or NULL, for a tensor */
    bool is_write;           /* of a buffer */
    bool is_fenced;
    bool from_any_thread; /* it may have touched a tensor's element from another thread */
} event;

typedef CT_LIST(event) event_list;

typedef struct {
    const ct_gpu_kernel *g;
    void (*report)(void *data, ct_op *op, ct_opcode missing);
    void *data;
    event_list events;
    event_list mma_reads; /* that go on until a WAIT_MMA */
} walk;

static void add(const walk *w, event_list *list, event more)
{
    for (int i = 0; i < list->count; i++) {
        event *known = &list->at[i];
        if (known->op == more.op && known->buffer == more.buffer) {
            known->from_any_thread |= more.from_any_thread;
            known->is_fenced &= more.is_fenced;
            return;
        }
    }
    CT_PUSH(w->g->c, *list, more);
}

static void add_all(const walk *w, event_list *into, const event_list *from)
{
    for (int i = 0; i < from->count; i++)
        add(w, into, from->at[i]);
}

static int rank_of(const walk *w, const ct_op *access)
{
    return w->g->kernel->params.at[access->param].rank;
}

static bool is_writable_access(const walk *w, const ct_op *op)
{
    return ct_is_access(op) && w->g->kernel->params.at[op->param].mode != CT_IN;
}

/* Whether just one thread touches each element. */
static bool has_one_thread_an_element(const walk *w, const ct_op *access)
{
    ct_axes axes = ct_working_axes(access), distinct = {0};
    for (int d = 0; d < rank_of(w, access); d++) {
        ct_axis *axis = ct_shifted_axis(w->g->facts, access->operands[d]);
        if (axis)
            ct_axes_add(&distinct, axis);
    }
    bool only_first_copy = access->code != CT_OP_LOAD;
    return distinct.count == axes.count &&
           (only_first_copy || !ct_copy_digits(access->gpu->layout, &axes));
}

static bool is_same_thread(const walk *w, const ct_op *a, const ct_op *b)
{
    ct_axes axes = ct_working_axes(a);
    for (int d = 0; d < rank_of(w, a); d++)
        if (a->operands[d] != b->operands[d])
            return false;
    return has_one_thread_an_element(w, a) && has_one_thread_an_element(w, b) &&
           ct_layouts_agree(a->gpu->layout, b->gpu->layout, &axes);
}

static bool is_blind_update(const walk *w, const ct_op *op)
{
    return op->code == CT_OP_ATOMIC && op->atomic != CT_ATOMIC_EXCHANGE &&
           op->atomic != CT_ATOMIC_CAS &&
           ct_facts_of(w->g->facts, op->results[0])->users.count == 0;
}

static bool races_on_tensor(const walk *w, const ct_op *access)
{
    int accesses = 0;
    for (const event *e = w->events.at; e && e < w->events.at + w->events.count; e++) {
        const ct_op *other = e->op;
        accesses += !e->buffer;
        if (e->buffer || other->param != access->param ||
            (other->code == CT_OP_LOAD && access->code == CT_OP_LOAD) ||
            (is_blind_update(w, other) && is_blind_update(w, access) &&
             other->atomic == access->atomic))
            continue;
        if (e->from_any_thread || !is_same_thread(w, other, access))
            return true;
    }
    return accesses >= MAX_ACCESSES;
}

/* The buffer that `op` reads through operand `i`, if threads fill it; or NULL. */
static const ct_buffer *read_buffer(const ct_op *op, int i)
{
    const ct_buffer *buffer = ct_buffer_of(op->operands[i]);
    return buffer && ct_is_filled_by_threads(buffer) && op->code != CT_OP_COPY_ASYNC &&
                   !ct_written_buffer(op)
               ? buffer
               : NULL;
}

static bool races_on_buffer(const event_list *events, const ct_op *op)
{
    const ct_buffer *written = ct_written_buffer(op);
    for (const event *e = events->at; e && e < events->at + events->count; e++) {
        /* A dot's two operands are written to different parts of one buffer. */
        bool is_beside = e->buffer == written && e->op->code == CT_OP_WRITE;
        if (e->buffer && written && !is_beside && ct_buffers_overlap(e->buffer, written))
            return true;
        for (int i = 0; e->is_write && !e->buffer->has_mbarrier && i < op->operand_count; i++)
            if (read_buffer(op, i) == e->buffer)
                return true;
    }
    return false;
}

static bool needs_fence(const event *e)
{
    return e->is_write && e->buffer->read_by_wgmma && !e->is_fenced && e->op->code != CT_OP_CLEAR;
}

static bool any_needs_fence(const event_list *events)
{
    for (int i = 0; i < events->count; i++)
        if (needs_fence(&events->at[i]))
            return true;
    return false;
}

/* Looks inside control flow as far as its own barriers, as one before it would run less often. */
static bool holds_race_on_buffer(const event_list *events, const ct_op *op)
{
    if (events->count == 0)
        return false;
    for (int r = 0; r < 2 && op->regions[r]; r++) {
        CT_EACH_OP (inner, op->regions[r]) {
            if (inner->code == CT_OP_BARRIER && !any_needs_fence(events))
                break;
            if (holds_race_on_buffer(events, inner))
                return true;
        }
    }
    return races_on_buffer(events, op);
}

/* A write for wgmma is done only at a barrier that follows its fence. */
static void pass_barrier(walk *w)
{
    int kept = 0;
    for (int i = 0; i < w->events.count; i++)
        if (needs_fence(&w->events.at[i]))
            w->events.at[kept++] = w->events.at[i];
    w->events.count = kept;
}

static void need_barrier(walk *w, ct_op *op)
{
    if (any_needs_fence(&w->events))
        w->report(w->data, op, CT_OP_FENCE);
    w->report(w->data, op, CT_OP_BARRIER);
    w->events.count = 0;
}

static void record(walk *w, const ct_op *op)
{
    /* What cp.async writes arrives at the wait. */
    const ct_buffer *written = op->code == CT_OP_WAIT_COPIES ? op->gpu->buffer
                               : op->code == CT_OP_COMMIT    ? NULL
                                                             : ct_written_buffer(op);
    if (written)
        add(w, &w->events, (event){.op = op, .buffer = written, .is_write = true});
    for (int i = 0; i < op->operand_count; i++)
        if (read_buffer(op, i))
            add(w, op->code == CT_OP_MMA_ASYNC ? &w->mma_reads : &w->events,
                (event){.op = op, .buffer = read_buffer(op, i)});
    if (op->code == CT_OP_WAIT_MMA) {
        add_all(w, &w->events, &w->mma_reads);
        w->mma_reads.count = op->gpu->count ? w->mma_reads.count : 0;
    }
    for (int i = 0; op->code == CT_OP_FENCE && i < w->events.count; i++)
        w->events.at[i].is_fenced |= op->gpu->fence == CT_FENCE_PROXY;
    if (is_writable_access(w, op))
        add(w, &w->events, (event){.op = op});
}

/* Whether each iteration gives an element to the thread that had it in earlier ones, if any did. */
static bool keeps_its_threads(const walk *w, const ct_op *access, const ct_op *loop)
{
    for (int d = 0; d < rank_of(w, access); d++) {
        const ct_value *index = access->operands[d];
        const ct_axis *axis = ct_positions_axis(index);
        bool walks = axis && loop->code == CT_OP_FOR && axis->width <= loop->width &&
                     axis->op->operands[0] == loop->regions[0]->arguments[1];
        if (index->axes.count && !walks && (index->op == loop || ct_is_inside(index->op, loop)))
            return false;
    }
    return true;
}

static void walk_region(walk *w, const ct_region *region);

/* Takes what an iteration leaves into the next, as far as its first barrier. */
static void walk_round(walk *w, const ct_region *body)
{
    walk next = *w;
    next.events = (event_list){0};
    for (int i = 0; i < w->events.count; i++)
        if (w->events.at[i].buffer)
            add(w, &next.events, w->events.at[i]);
    for (ct_op *op = body->first; op && op->code != CT_OP_BARRIER && next.events.count;
         op = op->next)
        if (holds_race_on_buffer(&next.events, op))
            need_barrier(&next, op);
}

static void walk_control(walk *w, const ct_op *op)
{
    event_list before = {0};
    add_all(w, &before, &w->events);
    bool repeats = ct_is_loop(op) && !ct_runs_at_most_once(op);
    for (const ct_op *inner = ct_next_op(op); repeats && inner != op->regions[0]->last;
         inner = ct_next_op(inner))
        if (is_writable_access(w, inner))
            add(w, &w->events,
                (event){.op = inner, .from_any_thread = !keeps_its_threads(w, inner, op)});
    walk_region(w, op->regions[0]);
    if (repeats)
        walk_round(w, op->regions[0]);
    if (op->code == CT_OP_IF) {
        event_list after_first = w->events;
        w->events = before;
        walk_region(w, op->regions[1]);
        add_all(w, &w->events, &after_first);
    } else if (op->code == CT_OP_FOR && !ct_attributes(op)->is_not_empty) {
        add_all(w, &w->events, &before);
    }
}

static void walk_region(walk *w, const ct_region *region)
{
    CT_EACH_OP (op, region) {
        if (op->code == CT_OP_BARRIER)
            pass_barrier(w);
        /* The ops inside any other op happen together with it. */
        const ct_op *end = ct_is_control(op) ? op : ct_op_after(op);
        bool races = holds_race_on_buffer(&w->events, op);
        if (races && ct_is_control(op)) { /* the barriers that it needs anyway may serve */
            walk_control(&(walk){.g = w->g, .report = w->report, .data = w->data}, op);
            races = holds_race_on_buffer(&w->events, op);
        }
        for (const ct_op *inner = op; !races && inner != end; inner = ct_next_op(inner))
            races = is_writable_access(w, inner) && races_on_tensor(w, inner);
        if (races)
            need_barrier(w, op);
        for (const ct_op *inner = op; inner != end; inner = ct_next_op(inner))
            record(w, inner);
        if (ct_is_control(op))
            walk_control(w, op);
    }
}

void ct_find_hazards(const ct_gpu_kernel *g,
                     void (*report)(void *data, ct_op *op, ct_opcode missing), void *data)
{
    walk w = {.g = g, .report = report, .data = data};
    const ct_region *tile = ct_consumer_tile(g);
    walk_region(&w, tile);
    if (ct_loops_over_tiles(g))
        walk_round(&w, tile);
}

bool ct_threads_share_elements(const ct_gpu_kernel *g)
{
    walk w = {.g = g};
    CT_EACH_NESTED_OP (op, g->kernel) {
        if (!is_writable_access(&w, op) || op->code == CT_OP_PREFETCH)
            continue;
        /* An epilogue's load that borrows stages ends in the registers of the original. */
        const ct_op *access = ct_attributes(op)->box.end_atom ? op->gpu->origin : op;
        if (ct_loop_of(op) || !ct_attributes(access)->layout || races_on_tensor(&w, access))
            return true;
        add(&w, &w.events, (event){.op = access});
    }
    return false;
}
