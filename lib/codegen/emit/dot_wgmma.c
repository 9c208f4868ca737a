/* Dots with wgmma. They are left in flight, and waited for only when something needs the result. */
#include "codegen/emit/emitter.h"

enum {
    MAX_N = CT_MAX_WGMMA_N,
    WARPGROUP_DIGITS = CT_LANE_DIGITS + 2,
    /* 8-bit float products are summed in about 14 bits, so only this many steps share one sum. */
    PROMOTED_STEPS = 4,
    SEARCH_DEPTH = 10,
};

typedef struct {
    const ct_op *op;
    const ct_dot_plan *dot;
    ct_shared_operand a, b;
    ct_point result, at;
    ct_point outer, summed; /* the unrolled axes */
    int k_step, steps;      /* steps count over the summed planes too */
    ct_reg **fragments;     /* of a left operand in registers: by plane, row and step */
    ct_reg **sums;
} multiplication;

static ct_reg *descriptor(ct_emitter *e, const multiplication *x, const ct_shared_operand *operand,
                          const ct_axis *own)
{
    const ct_panel *panel = operand->panel;
    ct_point point = x->at;
    ct_rebase(&point, own, ct_thread_offset(e, &x->dot->result, own, WARPGROUP_DIGITS), 0);
    ct_offset offset = ct_panel_offset(e, panel, &point, false);
    ct_reg *address = ct_m_binary(e->m, CT_ADD, operand->buffer, offset.variable);

    int64_t mode = panel->swizzle == 128 ? 1 : panel->swizzle == 64 ? 2 : 3;
    int64_t slab_step = panel->inner == own ? ct_slab_bytes(panel) >> 4 : 1;
    uint64_t high = (uint64_t)mode << 62 | (uint64_t)(8 * panel->swizzle >> 4) << 32;
    /* No field carries into the next, so the low half is stepped alone. */
    ct_reg *low = ct_m_with(e->m, CT_SHR, ct_m_with(e->m, CT_AND, address, 0x3FFFF), 4);
    low = ct_m_with(e->m, CT_ADD, low, slab_step << 16 | offset.constant >> 4);
    return ct_m_binary(e->m, CT_OR, ct_m_cast(e->m, CT_U64, low), ct_m_const(e->m, CT_U64, high));
}

static int row_count(const multiplication *x)
{
    return x->outer.count * x->dot->m_size / x->dot->m_step;
}

static void go_to(multiplication *x, int row, int step)
{
    int rows = x->dot->m_size / x->dot->m_step, steps = x->dot->k_size / x->k_step;
    ct_seek(&x->outer, row / rows);
    ct_seek(&x->summed, step / steps);
    ct_follow(&x->at, &x->outer);
    ct_follow(&x->at, &x->summed);
    ct_move(&x->at, x->dot->m, row % rows * x->dot->m_step);
    ct_move(&x->at, x->dot->k, step % steps * x->k_step);
}

static ct_reg **fragment(const multiplication *x, int row, int step)
{
    return x->fragments + 4 * ((ptrdiff_t)row * x->steps + step);
}

/* Whether every element is computed from a dot or a streamed tile of `region` itself. */
static bool is_new_each_trip(const ct_plan *plan, const ct_value *value, const ct_region *region,
                             int depth)
{
    const ct_op *op = value->op;
    if (value->is_argument || op->parent != region || depth == 0)
        return false;
    const ct_stream *stream = plan->ops[op->id].stream;
    if (op->code == CT_OP_DOT || (stream && stream->read_by_threads))
        return true;
    if (op->code != CT_OP_MAP)
        return false;
    /* A choice may fold to either side. */
    if (op->fn == CT_SELECT && !plan->ops[op->id].score)
        return false;
    for (int i = 0; i < op->operand_count; i++)
        if (is_new_each_trip(plan, op->operands[i], region, depth - 1))
            return true;
    return false;
}

/* The assembler of CUDA 13.0 reuses a wgmma's operand registers afterwards, even if the loop's next
 * trip reads them again. So words that could outlive a trip are copied, in a way that it can
 * neither fold nor hoist. */
static void renew_fragments(ct_emitter *e, const multiplication *x, int count)
{
    bool are_new = is_new_each_trip(e->plan, x->dot->a.value, x->op->parent, SEARCH_DEPTH);
    ct_reg *zero = NULL;
    for (int i = 0; e->loop_depth > 0 && i < count; i++) {
        if (are_new && !ct_reg_is_constant(x->fragments[i], NULL))
            continue;
        zero = zero ? zero : ct_m_shuffle(e->m, ct_lane(e), ct_u32(e, 0));
        x->fragments[i] = ct_m_binary(e->m, CT_XOR, x->fragments[i], zero);
    }
}

static void pack_fragments(ct_emitter *e, multiplication *x)
{
    int count = 4 * row_count(x) * x->steps;
    x->fragments = CT_NEW_ARRAY(e->c, ct_reg *, count);
    for (int row = 0; row < row_count(x); row++) {
        for (int step = 0; step < x->steps; step++) {
            go_to(x, row, step);
            ct_pack_fragment(e, x->op, &x->at, fragment(x, row, step));
        }
    }
    renew_fragments(e, x, count);
    ct_m_tie(e->m, count, x->fragments);
}

/* The accumulators of one instruction, and where each belongs in the result. */
typedef struct {
    int row, column, n;
    int index[MAX_N / 2];
    ct_reg *regs[MAX_N / 2];
} piece;

static void find_piece(multiplication *x, piece *p, int row, int column, int most_columns)
{
    *p = (piece){.row = row, .column = column, .n = ct_min(most_columns, x->dot->n_share - column)};
    go_to(x, row, 0);
    ct_move(&x->at, x->dot->n, column);
    for (int i = 0; i < p->n / 2; i++)
        p->index[i] = ct_accumulator_index(x->dot, &x->result, &x->at, i);
}

static void issue(ct_emitter *e, multiplication *x, piece *p, int first_step, int end_step)
{
    const ct_dot_plan *dot = x->dot;
    for (int step = first_step; step < end_step; step++) {
        go_to(x, p->row, step);
        ct_move(&x->at, dot->n, p->column);
        ct_wgmma wgmma = {.a_type = dot->a.value->type,
                          .b_type = dot->b.value->type,
                          .n = p->n,
                          .b_descriptor = descriptor(e, x, &x->b, dot->n),
                          .b_transposed = x->b.panel->inner == dot->n,
                          .accumulate = ct_bool(e, p->regs[0] != NULL)};
        if (x->a.panel) {
            wgmma.a_descriptor = descriptor(e, x, &x->a, dot->m);
            wgmma.a_transposed = x->a.panel->inner == dot->m;
        } else {
            wgmma.a_words = fragment(x, p->row, step);
        }
        ct_m_wgmma(e->m, &wgmma, p->regs);
    }
}

static void add_promoted_piece(ct_emitter *e, multiplication *x, piece *p)
{
    for (int step = 0; step < x->steps; step += PROMOTED_STEPS) {
        p->regs[0] = NULL;
        ct_m_wgmma_fence(e->m);
        issue(e, x, p, step, ct_min(step + PROMOTED_STEPS, x->steps));
        ct_m_wgmma_commit(e->m);
        ct_m_wgmma_wait(e->m, 0);
        ct_m_tie(e->m, p->n / 2, p->regs);
        for (int i = 0; i < p->n / 2; i++) {
            if (p->index[i] < 0)
                continue;
            ct_reg **sum = &x->sums[p->index[i]];
            *sum = *sum ? ct_m_binary(e->m, CT_ADD, *sum, p->regs[i]) : p->regs[i];
        }
    }
}

static void multiply_promoted(ct_emitter *e, multiplication *x)
{
    piece p;
    int n = ct_wgmma_columns(e->plan, x->dot);
    for (int row = 0; row < row_count(x); row++) {
        for (int column = 0; column < x->dot->n_share; column += n) {
            find_piece(x, &p, row, column, n);
            add_promoted_piece(e, x, &p);
        }
    }
}

static void issue_group(ct_emitter *e, multiplication *x, piece *pieces, int count)
{
    ct_m_wgmma_fence(e->m);
    for (int step = 0; step < x->steps; step++)
        for (piece *p = pieces; p < pieces + count; p++)
            issue(e, x, p, step, step + 1);
    ct_m_wgmma_commit(e->m);
}

static void multiply(ct_emitter *e, multiplication *x, bool is_tied)
{
    int n = ct_wgmma_columns(e->plan, x->dot);
    int columns = ct_ceil_div(x->dot->n_share, n), count = row_count(x) * columns;
    piece *pieces = CT_NEW_ARRAY(e->c, piece, count);
    for (piece *p = pieces; p < pieces + count; p++) {
        find_piece(x, p, (int)(p - pieces) / columns, (int)(p - pieces) % columns * n, n);
        for (int i = 0; x->op->operand_count > 2 && i < p->n / 2; i++)
            p->regs[i] = p->index[i] >= 0 ? x->sums[p->index[i]]
                                          : ct_m_const(e->m, x->op->results[0]->type, 0);
        if (p->regs[0] && !is_tied)
            ct_m_tie(e->m, p->n / 2, p->regs);
    }
    issue_group(e, x, pieces, count);
    for (const piece *p = pieces; p < pieces + count; p++)
        for (int i = 0; i < p->n / 2; i++)
            if (p->index[i] >= 0)
                x->sums[p->index[i]] = p->regs[i];
}

/* The group in flight whose accumulators this dot can take over without waiting, or NULL. */
static ct_flight *continued_flight(ct_emitter *e, const ct_op *op)
{
    const ct_value *addend = op->operand_count > 2 ? op->operands[2] : NULL;
    ct_flight *flight = addend ? ct_flight_of(e, addend) : NULL;
    if (!flight)
        return NULL;
    const ct_dot_plan *dot = e->plan->ops[op->id].dot, *earlier = e->plan->ops[flight->dot->id].dot;
    if (dot->fills_instructions && dot->m == earlier->m && dot->n == earlier->n &&
        dot->n_share == earlier->n_share && ct_facts_of(e->facts, addend)->users.count == 1)
        return flight;
    ct_land_value(e, addend);
    return NULL;
}

static multiplication begin(ct_emitter *e, const ct_op *op)
{
    const ct_dot_plan *dot = e->plan->ops[op->id].dot;
    multiplication x = {.op = op, .dot = dot, .at = ct_dot_point(e, op)};
    x.result = ct_first_point(e, &dot->result, &op->results[0]->axes);
    x.outer = ct_dot_planes(e, op, &op->results[0]->axes);
    x.summed = ct_dot_planes(e, op, &op->over);
    x.k_step = CT_MMA_K_BYTES / ct_dtype_bytes(dot->a.value->type);
    x.steps = x.summed.count * dot->k_size / x.k_step;
    return x;
}

static void postpone(ct_emitter *e, multiplication *x)
{
    ct_land(e, e->flights.count);
    /* The last trip's operand was read until now, so its registers must not be reused sooner. */
    ct_m_tie(e->m, e->postponed.count, e->postponed.at);
    pack_fragments(e, x);
    e->postponed.count = 0;
    for (int i = 0; i < 4 * row_count(x) * x->steps; i++)
        CT_PUSH(e->c, e->postponed, x->fragments[i]);
    ct_reg **sums = ct_starting_accumulators(e, x->op);
    ct_m_tie(e->m, x->result.count, sums);
    ct_define(e, x->op->results[0], &x->dot->result, sums);
}

void ct_issue_postponed(ct_emitter *e, const ct_op *op, const ct_value *sums)
{
    multiplication x = begin(e, op);
    ct_acquire_rings(e, op);
    ct_find_operands(e, op, &x.a, &x.b);
    x.fragments = e->postponed.at;
    x.sums = e->values[sums->id].tiles.at[0].regs;
    multiply(e, &x, true);
    CT_PUSH(e->c, e->flights, ((ct_flight){.dot = op, .value = sums}));
    ct_release_rings(e, op);
}

/* Both twins are in flight from the trip before. The first one's operands begin the wide dot's. */
static void multiply_twins(ct_emitter *e, const ct_op *first, const ct_op *second)
{
    multiplication twins[] = {begin(e, first), begin(e, second)}, *x = twins;
    ct_find_operands(e, first, &x->a, &x->b);
    int half = x->dot->n_share / 2, earlier = e->flights.count;
    for (int t = 0; t < 2; t++)
        twins[t].sums = ct_starting_accumulators(e, twins[t].op);
    piece *pieces = CT_NEW_ARRAY(e->c, piece, row_count(x)), *end = pieces + row_count(x);
    for (piece *p = pieces; p < end; p++) {
        find_piece(x, p, (int)(p - pieces), 0, MAX_N);
        p->n *= 2;
        for (int i = 0; i < 2 * half; i++)
            p->regs[i] = twins[i / half].sums[p->index[i % half]];
    }
    issue_group(e, x, pieces, row_count(x));
    for (const piece *p = pieces; p < end; p++)
        for (int i = 0; i < 2 * half; i++)
            twins[i / half].sums[p->index[i % half]] = p->regs[i];

    for (int t = 0; t < 2; t++) {
        ct_flight *continued = ct_flight_of(e, twins[t].op->operands[2]);
        if (continued)
            continued->value = NULL;
        CT_PUSH(e->c, e->flights,
                ((ct_flight){.dot = twins[t].op, .value = twins[t].op->results[0]}));
    }
    ct_land(e, earlier);
    for (int t = 0; t < 2; t++)
        ct_define(e, twins[t].op->results[0], &twins[t].dot->result, twins[t].sums);
}

void ct_emit_wgmma_dot(ct_emitter *e, const ct_op *op)
{
    const ct_dot_plan *dot = e->plan->ops[op->id].dot;
    const ct_value *result = op->results[0];
    if (dot->twin) {
        if (!dot->is_first_twin)
            multiply_twins(e, dot->twin, op);
        return;
    }
    multiplication x = begin(e, op);
    if (dot->postponed) {
        postpone(e, &x);
        return;
    }
    /* Ordinary instructions may not write a wgmma's inputs while others are in flight. */
    if (dot->a.in_registers || dot->promoted)
        ct_land(e, e->flights.count);
    bool is_staged = ct_find_operands(e, op, &x.a, &x.b);
    if (dot->a.in_registers)
        pack_fragments(e, &x);
    ct_flight *continued = continued_flight(e, op);
    if (op->operand_count > 2 && !continued)
        ct_land(e, e->flights.count);
    x.sums = ct_starting_accumulators(e, op);
    if (dot->promoted) {
        multiply_promoted(e, &x);
        ct_define(e, result, &dot->result, x.sums);
        return;
    }
    bool has_follower = dot->leads && e->postponed.count;
    if (has_follower)
        ct_take_turn(e);
    multiply(e, &x, continued != NULL);

    /* Waiting now for the groups of the previous trip frees their slots early. */
    int finished = 0;
    while (finished < e->flights.count && e->flights.at[finished].earlier_trip &&
           (!continued || &e->flights.at[finished] <= continued))
        finished++;
    if (continued)
        continued->value = NULL;
    CT_PUSH(e->c, e->flights, ((ct_flight){.dot = op, .value = result}));
    if (has_follower) {
        ct_issue_postponed(e, dot->leads, ct_carried_as(dot->leads));
        ct_pass_turn(e);
    }
    ct_land(e, finished);
    ct_define(e, result, &dot->result, x.sums);
    if (is_staged)
        ct_land(e, e->flights.count);
}
