/* Combines a split tile's partial results: a reduce-scatter, then a gather.
 *
 * Each warp's registers are cut into slices, which are numbered through the warps. Every rank
 * combines an equal run of them. A warp's owner, which finishes its part of the tile, is the rank
 * that has its first slice, or else the first rank. With two warps of three slices, and three
 * ranks:
 *
 *     slices     a0 a1 | a2 b0 | b1 b2        rank 0 owns warp a, and rank 1 warp b
 *     rank 0     a0 a1 from rank 0 | from rank 1 | from rank 2, then combined | a2, combined
 *
 * So results replace the last rank's slices, and those from other ranks follow on. Where the split
 * divides the warps, all results are made by their owners, and nothing travels twice.
 *
 * Each mbarrier has one phase. A block waits for all that is sent to it, and may then exit. */
#include "codegen/choose/thresholds.h"
#include "codegen/lower/lowering.h"

enum {
    VECTOR_WORDS = CT_VECTOR_BYTES / 4,
    ROW_BYTES = CT_WARP * CT_VECTOR_BYTES, /* one vector of each lane */
};

typedef enum { STAGES_IDLE, SCATTERED, GATHERED, STAGES_FREED } step;

/* Counts of slices are u32s. */
typedef struct {
    ct_lowerer *l;
    const ct_op *op;
    const ct_split *split;
    ct_reg *ranks, *rank, *warp, *lane;
    ct_reg *each;        /* slices for each rank */
    ct_reg *first, *own; /* this rank's first, and how many it has */
    ct_reg *buffer;      /* this lane's place in the first row */
} exchange;

static ct_reg *mbarrier(ct_lowerer *l, step which)
{
    return ct_shared_at(l, l->g->split->mbarriers + (int)which * CT_MBARRIER_BYTES);
}

void ct_initialise_exchange(ct_lowerer *l)
{
    ct_reg *warps = ct_u32(l, l->config->warps);
    ct_m_mbarrier_init(l->m, mbarrier(l, SCATTERED), ct_u32(l, 1));
    ct_m_mbarrier_init(l->m, mbarrier(l, GATHERED), ct_u32(l, 1));
    if (!l->g->split->takes_stages)
        return;
    ct_m_mbarrier_init(l->m, mbarrier(l, STAGES_IDLE),
                       ct_m_binary(l->m, CT_MUL, warps, ct_split_size(l)));
    ct_m_mbarrier_init(l->m, mbarrier(l, STAGES_FREED), warps);
}

void ct_await_exchange(ct_lowerer *l)
{
    ct_m_branch *branch = ct_m_if(l->m, l->is_split);
    ct_m_mbarrier_wait(l->m, mbarrier(l, STAGES_FREED), ct_u32(l, 0));
    ct_m_end_if(l->m, branch, 0, NULL);
}

/* The other consumer group may still be reading its last stages. This waits for each, as the
 * producer would. Were the lanes to take one each, the assembler would no longer trust the main
 * loop's warps to stay together. */
static void wait_for_other_group(const exchange *x, const ct_buffer *pipeline)
{
    ct_machine *m = x->l->m;
    const ct_cursor *cursor = &x->l->cursors[pipeline->id];
    for (int s = 0; s < pipeline->stages; s++) {
        ct_reg *is_last_lap = ct_m_cast(m, CT_U32, ct_m_with(m, CT_LE, cursor->stage, s));
        ct_m_mbarrier_wait(m, ct_mbarrier(x->l, pipeline, ct_u32(x->l, s), true),
                           ct_m_binary(m, CT_XOR, cursor->phase, is_last_lap));
    }
}

static void announce_idle_stages(const exchange *x)
{
    ct_lowerer *l = x->l;
    for (int i = 0; l->config->consumer_groups > 1 && i < l->g->buffers.count; i++)
        if (ct_holds_exchange(l->g, l->g->buffers.at[i]))
            wait_for_other_group(x, l->g->buffers.at[i]);
    ct_m_sync_warp(l->m);
    ct_m_cluster_mbarrier_arrive(l->m, mbarrier(l, STAGES_IDLE), ct_rank_of_part(l, x->lane),
                                 ct_m_binary(l->m, CT_LT, x->lane, x->ranks));
}

/* max(a - b, 0) */
static ct_reg *excess(ct_machine *m, ct_reg *a, ct_reg *b)
{
    return ct_m_binary(m, CT_SUB, ct_m_binary(m, CT_MAX, a, b), b);
}

static ct_reg *all_slices(const exchange *x)
{
    return ct_u32(x->l, (int64_t)x->split->warp_slices * x->l->config->warps);
}

static void share_slices(exchange *x)
{
    ct_machine *m = x->l->m;
    ct_reg *padded = ct_m_with(m, CT_SUB, ct_m_binary(m, CT_ADD, all_slices(x), x->ranks), 1);
    x->each = ct_m_binary(m, CT_MULHI, padded, ct_split_fraction(x->l));
    x->first = ct_m_binary(m, CT_MUL, x->rank, x->each);
    x->own = ct_m_binary(m, CT_MIN, excess(m, all_slices(x), x->first), x->each);
}

/* The first slice of the warps that have one owner, and among them this slice's warp. */
static ct_reg *leading_slice(const exchange *x, ct_reg *slice)
{
    ct_machine *m = x->l->m;
    if (!x->split->spreads_warps)
        return ct_u32(x->l, 0);
    return ct_m_binary(m, CT_SUB, slice, ct_m_with(m, CT_REM, slice, x->split->warp_slices));
}

static void expect_slices(const exchange *x)
{
    ct_machine *m = x->l->m;
    ct_m_branch *branch =
        ct_m_if(m, ct_m_with(m, CT_EQ, ct_m_binary(m, CT_OR, x->warp, x->lane), 0));
    ct_reg *end = ct_m_binary(m, CT_ADD, x->first, x->own);
    ct_reg *leading = leading_slice(x, ct_m_with(m, CT_SUB, end, 1));
    ct_reg *owned_end = x->split->spreads_warps
                            ? ct_m_with(m, CT_ADD, leading, x->split->warp_slices)
                            : all_slices(x);
    ct_reg *counts[] = {
        [SCATTERED] = ct_m_binary(m, CT_MUL, x->own, ct_m_with(m, CT_SUB, x->ranks, 1)),
        [GATHERED] = ct_m_select(m, ct_m_binary(m, CT_LE, x->first, leading),
                                 ct_m_binary(m, CT_SUB, owned_end, end), ct_u32(x->l, 0)),
    };
    for (step which = SCATTERED; which <= GATHERED; which++)
        ct_m_mbarrier_expect(m, mbarrier(x->l, which),
                             ct_m_with(m, CT_MUL, counts[which], ct_slice_bytes(x->split)));
    ct_m_end_if(m, branch, 0, NULL);
}

/* The place of slice number `slice` among those from rank `from`. */
static ct_reg *address_of(const exchange *x, ct_reg *from, ct_reg *slice)
{
    ct_machine *m = x->l->m;
    ct_reg *place = ct_m_binary(m, CT_ADD, ct_m_binary(m, CT_MUL, from, x->each), slice);
    return ct_m_binary(m, CT_ADD, x->buffer, ct_m_with(m, CT_MUL, place, ct_slice_bytes(x->split)));
}

static ct_reg *result_address(const exchange *x, ct_reg *owner, ct_reg *slice)
{
    ct_machine *m = x->l->m;
    return address_of(x, ct_m_binary(m, CT_SUB, ct_m_with(m, CT_SUB, x->ranks, 1), owner), slice);
}

static int per_vector(ct_dtype type)
{
    return CT_VECTOR_BYTES / ct_dtype_bytes(type);
}

static void send_slice(const exchange *x, step which, ct_reg *rank, ct_reg *address,
                       ct_reg *const *elements)
{
    ct_machine *m = x->l->m;
    int count = per_vector(ct_reg_type(elements[0]));
    ct_reg *always = ct_bool(x->l, true);
    ct_m_branch *is_own = ct_m_if(m, ct_m_binary(m, CT_EQ, rank, x->rank));
    for (int64_t v = 0; v < x->split->slice_vectors; v++)
        ct_m_store(m, CT_SPACE_SHARED, ct_m_with(m, CT_ADD, address, v * ROW_BYTES), always, count,
                   elements + v * count);
    ct_m_else(m, is_own, 0, NULL);
    for (int64_t v = 0; v < x->split->slice_vectors; v++)
        ct_m_cluster_send(m, ct_m_with(m, CT_ADD, address, v * ROW_BYTES), mbarrier(x->l, which),
                          ct_rank_of_part(x->l, rank), always, count, elements + v * count);
    ct_m_end_if(m, is_own, 0, NULL);
}

static void load_vectors(const exchange *x, ct_reg *address, ct_dtype type, int vectors,
                         ct_reg **elements)
{
    for (int v = 0; v < vectors; v++, elements += per_vector(type))
        ct_m_load(x->l->m, CT_SPACE_SHARED,
                  ct_m_with(x->l->m, CT_ADD, address, (int64_t)v * ROW_BYTES), ct_bool(x->l, true),
                  type, per_vector(type), elements);
}

/* Which register is sent as element `i`. A vector comes from neighbouring machine registers, and
 * those of tensor cores hold two columns of one row, then of another. */
static int register_sent_as(const ct_value *value, int i)
{
    const ct_axes *axes = &value->axes;
    if (axes->count != 2)
        return i;
    int inner = ct_slot_count(value->layout, axes->at[1]);
    int outer = ct_slot_count(value->layout, axes->at[0]);
    if (inner % 2 || outer % 2)
        return i;
    bool is_transposed = value->layout->digits[0].axis == axes->at[0];
    int columns = is_transposed ? outer : inner;
    int row = i / (2 * columns) * 2 + i / 2 % 2, column = i % (2 * columns) / 4 * 2 + i % 2;
    return is_transposed ? column * inner + row : row * inner + column;
}

static int slices_of(const exchange *x, const ct_value *value)
{
    return ct_exchanged_vectors(value) / x->split->slice_vectors;
}

static void scatter(const exchange *x, ct_reg *slice, ct_reg *const *partials)
{
    ct_machine *m = x->l->m;
    ct_reg *rank = ct_m_binary(m, CT_DIV, slice, x->each);
    slice = ct_m_binary(m, CT_SUB, slice, ct_m_binary(m, CT_MUL, rank, x->each));
    for (int i = 0; i < x->op->result_count; i++) {
        const ct_value *value = x->op->results[i];
        ct_dtype type = ct_exchanged_type(value->type);
        int count = ct_registers_of(value), size = per_vector(type) * x->split->slice_vectors;
        for (int s = 0; s < slices_of(x, value); s++) {
            ct_reg *elements[CT_MOST_SLICE_VECTORS * VECTOR_WORDS];
            for (int e = 0; e < size; e++)
                elements[e] = ct_m_cast(
                    m, type, partials[register_sent_as(value, ct_min(s * size + e, count - 1))]);
            send_slice(x, SCATTERED, rank, address_of(x, x->rank, slice), elements);
            slice = ct_m_with(m, CT_ADD, slice, 1);
            ct_reg *wraps = ct_m_binary(m, CT_EQ, slice, x->each);
            rank = ct_m_binary(m, CT_ADD, rank, ct_m_cast(m, CT_U32, wraps));
            slice = ct_m_select(m, wraps, ct_u32(x->l, 0), slice);
        }
        partials += count;
    }
}

/* For the result that is number `i` of the op. */
static void combine_slice(const exchange *x, int i, ct_reg *own_slice, ct_reg *owner)
{
    ct_machine *m = x->l->m;
    ct_dtype type = ct_exchanged_type(x->op->results[i]->type);
    int vectors = x->split->slice_vectors, count = vectors * per_vector(type);
    ct_reg *carried[CT_MOST_SLICE_VECTORS * VECTOR_WORDS + 1] = {0};
    ct_reg *next[CT_COUNT_OF(carried)] = {0};
    load_vectors(x, address_of(x, ct_u32(x->l, 0), own_slice), type, vectors, carried);
    carried[count] = ct_u32(x->l, 1);
    ct_m_loop *loop = ct_m_begin_loop(m, count + 1, carried);
    load_vectors(x, address_of(x, carried[count], own_slice), type, vectors, next);
    for (int e = 0; e < count; e++)
        next[e] = ct_m_binary(m, x->split->fns[i], carried[e], next[e]);
    next[count] = ct_m_with(m, CT_ADD, carried[count], 1);
    ct_m_loop_while(m, loop, ct_m_binary(m, CT_LT, next[count], x->ranks));
    ct_m_end_loop(m, loop, next);
    send_slice(x, GATHERED, owner,
               result_address(x, owner, ct_m_binary(m, CT_ADD, x->first, own_slice)), next);
}

static bool combine_alike(const exchange *x, int i, int k)
{
    return x->split->fns[i] == x->split->fns[k] &&
           ct_exchanged_type(x->op->results[i]->type) == ct_exchanged_type(x->op->results[k]->type);
}

/* Finds the slice's result, among those from number `i` on, whose slices start at `start`. */
static void combine_by_result(const exchange *x, int i, int start, ct_reg *own_slice, ct_reg *owner)
{
    ct_machine *m = x->l->m;
    int next = i;
    for (; next < x->op->result_count && combine_alike(x, i, next); next++)
        start += slices_of(x, x->op->results[next]);
    if (next == x->op->result_count) {
        combine_slice(x, i, own_slice, owner);
        return;
    }
    ct_reg *in_warp =
        ct_m_with(m, CT_REM, ct_m_binary(m, CT_ADD, x->first, own_slice), x->split->warp_slices);
    ct_m_branch *branch = ct_m_if(m, ct_m_with(m, CT_LT, in_warp, start));
    combine_slice(x, i, own_slice, owner);
    ct_m_else(m, branch, 0, NULL);
    combine_by_result(x, next, start, own_slice, owner);
    ct_m_end_if(m, branch, 0, NULL);
}

/* The warps take this rank's slices in turn. Only the first ones can have another owner. */
static void combine(const exchange *x, ct_reg *first_owner)
{
    ct_machine *m = x->l->m;
    ct_reg *own_slice = x->warp;
    ct_m_loop *loop = ct_m_begin_loop(m, 1, &own_slice);
    ct_m_loop_while(m, loop, ct_m_binary(m, CT_LT, own_slice, x->own));
    ct_reg *leading = leading_slice(x, ct_m_binary(m, CT_ADD, x->first, own_slice));
    combine_by_result(
        x, 0, 0, own_slice,
        ct_m_select(m, ct_m_binary(m, CT_LT, leading, x->first), first_owner, x->rank));
    own_slice = ct_m_with(m, CT_ADD, own_slice, x->l->config->warps);
    ct_m_end_loop(m, loop, &own_slice);
}

static void wait_for_slices(const exchange *x, step which)
{
    ct_emit_barrier(x->l, x->op);
    ct_m_mbarrier_wait(x->l->m, mbarrier(x->l, which), ct_u32(x->l, 0));
}

static void read_results(const exchange *x, ct_reg *address, ct_reg **results)
{
    for (int i = 0; i < x->op->result_count; i++) {
        const ct_value *value = x->op->results[i];
        ct_dtype type = ct_exchanged_type(value->type);
        int vectors = ct_exchanged_vectors(value), count = ct_registers_of(value);
        ct_reg **elements = CT_NEW_ARRAY(x->l->c, ct_reg *, vectors * per_vector(type));
        load_vectors(x, address, type, vectors, elements);
        for (int e = 0; e < count; e++)
            results[register_sent_as(value, e)] = ct_m_cast(x->l->m, value->type, elements[e]);
        address = ct_m_with(x->l->m, CT_ADD, address, (int64_t)vectors * ROW_BYTES);
        results += count;
    }
}

/* Replaces `regs`, and tells whether this warp's owner is this rank. */
static ct_reg *exchange_registers(ct_lowerer *l, const ct_op *op, ct_reg **regs)
{
    ct_machine *m = l->m;
    /* Or what follows from these would be made early, and held through the loop. */
    ct_reg *numbers[] = {ct_split_size(l), ct_in_multicast_clusters(l, ct_m_cluster_rank(m)),
                         l->warp, ct_lane(l)};
    ct_m_tie(m, CT_COUNT_OF(numbers), numbers);
    exchange x = {.l = l,
                  .op = op,
                  .split = l->g->split,
                  .ranks = numbers[0],
                  .rank = numbers[1],
                  .warp = numbers[2],
                  .lane = numbers[3]};
    x.buffer = ct_m_binary(m, CT_ADD, ct_shared_at(l, x.split->offset),
                           ct_m_with(m, CT_MUL, x.lane, CT_VECTOR_BYTES));
    if (x.split->takes_stages)
        announce_idle_stages(&x);
    share_slices(&x);
    expect_slices(&x);
    ct_reg *slice = ct_m_with(m, CT_MUL, x.warp, x.split->warp_slices);
    ct_reg *owner = ct_m_binary(m, CT_DIV, x.split->spreads_warps ? slice : ct_u32(l, 0), x.each);
    ct_reg *first_owner = ct_m_binary(m, CT_DIV, leading_slice(&x, x.first), x.each);
    if (x.split->takes_stages)
        ct_m_mbarrier_wait(m, mbarrier(l, STAGES_IDLE), ct_u32(l, 0));

    scatter(&x, slice, regs);
    wait_for_slices(&x, SCATTERED);
    combine(&x, first_owner);
    wait_for_slices(&x, GATHERED);

    /* The other warps need no results, and their lanes all read one place, which is quickest. */
    ct_reg *is_owner = ct_m_binary(m, CT_EQ, owner, x.rank);
    read_results(&x,
                 ct_m_select(m, is_owner, result_address(&x, owner, slice),
                             ct_shared_at(l, x.split->offset)),
                 regs);
    if (op->gpu->awaits_exchange) {
        ct_m_fence_async_shared(m);
        ct_m_sync_warp(m);
        ct_m_mbarrier_arrive(m, mbarrier(l, STAGES_FREED), ct_m_with(m, CT_EQ, x.lane, 0));
    }
    return is_owner;
}

void ct_emit_exchange(ct_lowerer *l, const ct_op *op)
{
    ct_reg_list whole = {0}, combined = {0};
    for (int i = 0; i < op->result_count; i++) {
        const ct_value *value = op->results[i];
        ct_reg **regs = ct_registers(l, op->operands[i], value->layout);
        for (int r = 0; r < ct_registers_of(value); r++) {
            CT_PUSH(l->c, whole, ct_m_cast(l->m, value->type, regs[r]));
            CT_PUSH(l->c, combined, whole.at[whole.count - 1]);
        }
    }
    CT_PUSH(l->c, whole, ct_bool(l, true));
    ct_m_branch *branch = ct_m_if(l->m, l->is_split);
    ct_reg *is_owner = exchange_registers(l, op, combined.at);
    CT_PUSH(l->c, combined, is_owner);
    ct_m_else(l->m, branch, combined.count, combined.at);
    ct_m_end_if(l->m, branch, whole.count, whole.at);

    ct_reg **regs = whole.at;
    for (int i = 0; i < op->result_count; regs += ct_registers_of(op->results[i++]))
        ct_define(l, op->results[i], regs);
    l->finishes_tile = *regs;
}
