/* Reductions: within each thread, then across lanes by shuffles, then across warps and blocks
 * through shared memory. Every thread ends with the same bits, so the result may steer control
 * flow. */
#include "codegen/emit/emitter.h"

enum { MAX_CHAINS = 4, LANE_DIGITS_MASK = (1U << CT_LANE_DIGITS) - 1, FEW_PARTIALS = 8 };

static ct_reg *combine(ct_emitter *e, ct_arith fn, ct_reg *so_far, ct_reg *x)
{
    return so_far ? ct_m_binary(e->m, fn, so_far, x) : x;
}

static ct_reg *butterfly(ct_emitter *e, ct_arith fn, ct_reg *x, unsigned lane_digits)
{
    for (int bit = 0; bit < CT_LANE_DIGITS; bit++)
        if (lane_digits >> bit & 1)
            x = ct_m_binary(e->m, fn, x, ct_m_shuffle_xor(e->m, x, 1 << bit));
    return x;
}

/* Shared memory holds, for each register and each set of threads, the partials of its warps. */
typedef struct {
    const ct_op *op;
    const ct_layout *layout;
    unsigned lanes, warps; /* the reduced digits */
    int partials;
    ct_dtype type;   /* as stored */
    ct_reg *barrier; /* counts the bytes that a cluster's blocks send; or NULL */
} meeting;

ct_reg *ct_meeting_barrier(ct_emitter *e, int index)
{
    return ct_shared_at(e, e->plan->meeting_offset + index * CT_BARRIER_BYTES);
}

static ct_reg *read_partial(ct_emitter *e, const meeting *at, ct_reg *row, ct_reg *index)
{
    ct_reg *x, *offset = ct_m_with(e->m, CT_MUL, index, ct_dtype_bytes(at->type));
    ct_m_load(e->m, CT_SPACE_SHARED, ct_m_binary(e->m, CT_ADD, row, offset), ct_bool(e, true),
              at->type, 1, &x);
    return x;
}

static ct_reg *combine_partials(ct_emitter *e, const meeting *at, ct_reg *row)
{
    ct_reg *total = NULL;
    int bytes = ct_dtype_bytes(at->type);
    if (at->partials > FEW_PARTIALS && at->lanes == LANE_DIGITS_MASK &&
        at->partials == ct_power_below(at->partials)) {
        int readers = ct_min(at->partials, CT_WARP);
        ct_reg *first = ct_m_with(e->m, CT_REM, ct_lane(e), readers);
        for (int i = 0; i < at->partials; i += readers)
            total = combine(e, at->op->fn, total,
                            read_partial(e, at, row, ct_m_with(e->m, CT_ADD, first, i)));
        return butterfly(e, at->op->fn, total, (unsigned)readers - 1);
    }
    int vector = ct_power_dividing(at->partials, CT_VECTOR_BYTES / bytes);
    for (int i = 0; i < at->partials; i += vector) {
        ct_reg *some[CT_VECTOR_BYTES];
        ct_m_load(e->m, CT_SPACE_SHARED, ct_m_with(e->m, CT_ADD, row, (int64_t)i * bytes),
                  ct_bool(e, true), at->type, vector, some);
        for (int j = 0; j < vector; j++)
            total = combine(e, at->op->fn, total, some[j]);
    }
    return total;
}

static void send(ct_emitter *e, const meeting *at, ct_reg *address, ct_reg *rank, ct_reg *guard,
                 ct_reg *x)
{
    if (at->barrier)
        ct_m_cluster_send(e->m, address, at->barrier, rank, guard, x);
    else
        ct_m_cluster_store(e->m, address, rank, guard, x);
}

static void await_partials(ct_emitter *e, const meeting *at, int bytes)
{
    if (!at->barrier) {
        ct_sync(e);
        return;
    }
    ct_m_branch *branch = ct_m_if(e->m, ct_m_with(e->m, CT_EQ, e->local_thread, 0));
    ct_m_mbarrier_expect(e->m, at->barrier, bytes);
    ct_m_end_if(e->m, branch, 0, NULL);
    ct_m_mbarrier_wait(e->m, at->barrier, ct_u32(e, 0));
}

static void publish(ct_emitter *e, const meeting *at, ct_reg *address, ct_reg *x)
{
    ct_reg *is_first = ct_digits_are_zero(e, at->layout, at->lanes);
    if (e->plan->cluster == 1) {
        ct_m_store(e->m, CT_SPACE_SHARED, address, is_first, 1, &x);
        return;
    }
    ct_finish_cluster_start(e);
    if (at->lanes == LANE_DIGITS_MASK) {
        send(e, at, address, ct_m_with(e->m, CT_REM, ct_lane(e), e->plan->cluster),
             ct_m_with(e->m, CT_LT, ct_lane(e), e->plan->cluster), x);
        return;
    }
    for (int rank = 0; rank < e->plan->cluster; rank++)
        send(e, at, address, ct_u32(e, rank), is_first, x);
}

static void reduce_across_warps(ct_emitter *e, const meeting *at, int count, ct_reg **regs)
{
    unsigned others = ((1U << at->layout->count) - 1) & ~(at->lanes | at->warps);
    int bytes = ct_dtype_bytes(at->type), row_bytes = at->partials * bytes;
    int64_t register_bytes = (int64_t)ct_digit_values(at->layout, others) * row_bytes;
    ct_reg *row = ct_m_binary(
        e->m, CT_ADD, ct_claim_scratch(e, at->op, count * register_bytes, CT_VECTOR_BYTES),
        ct_m_with(e->m, CT_MUL, ct_digits_number(e, at->layout, others), row_bytes));
    ct_reg *own =
        ct_m_binary(e->m, CT_ADD, row,
                    ct_m_with(e->m, CT_MUL, ct_digits_number(e, at->layout, at->warps), bytes));
    for (int r = 0; r < count; r++)
        publish(e, at, ct_m_with(e->m, CT_ADD, own, r * register_bytes),
                ct_m_cast(e->m, at->type, regs[r]));
    await_partials(e, at, (int)(count * register_bytes));
    for (int r = 0; r < count; r++)
        regs[r] = combine_partials(e, at, ct_m_with(e->m, CT_ADD, row, r * register_bytes));
}

void ct_reduce_across_threads(ct_emitter *e, const ct_op *op, ct_reg **partials)
{
    const ct_layout *layout = e->plan->ops[op->id].layout;
    const ct_value *result = op->results[0];
    unsigned digits = ct_digits_along(layout, &op->over);
    meeting at = {.op = op,
                  .layout = layout,
                  .lanes = digits & LANE_DIGITS_MASK,
                  .warps = digits & ~LANE_DIGITS_MASK,
                  .type = result->type == CT_BOOL ? CT_U32 : result->type};
    /* The cluster's own barrier flushes caches, so it serves only where these run out. */
    if (at.warps && e->loop_depth == 0 && e->meetings < e->plan->meetings)
        at.barrier = ct_meeting_barrier(e, e->meetings++);
    at.partials = ct_digit_values(layout, at.warps);
    int count = (int)ct_register_count(layout, &result->axes);
    /* A lone product could fuse into the first addition on one side of the exchange only. */
    bool may_fuse = op->fn == CT_ADD && ct_dtype_is_float(result->type) &&
                    ct_register_count(layout, &op->over) == 1 && at.lanes;
    for (int r = 0; r < count; r++) {
        if (may_fuse)
            partials[r] = ct_m_shuffle_xor(e->m, partials[r], (int)(at.lanes & -at.lanes));
        partials[r] = butterfly(e, op->fn, partials[r], at.lanes);
    }
    if (at.warps)
        reduce_across_warps(e, &at, count, partials);
}

ct_reg *ct_neutral(ct_emitter *e, ct_arith fn, ct_dtype type)
{
    bool is_float_sum = fn == CT_ADD && ct_dtype_is_float(type);
    return is_float_sum ? ct_real(e->m, type, -0.0)
                        : ct_m_const(e->m, type, ct_arith_identity(fn, type));
}

static ct_reg *reduced_element(ct_emitter *e, const ct_op *op, const ct_point *point)
{
    ct_dtype type = op->results[0]->type;
    ct_reg *element = ct_element_as(e, type, op->operands[0], point);
    if (op->fn == CT_ADD && ct_is_zero_padded(e->plan, op->operands[0], &op->over))
        return element;
    return ct_m_select(e->m, ct_exists(e, point, &op->over), element, ct_neutral(e, op->fn, type));
}

ct_reg **ct_reduce_registers(ct_emitter *e, const ct_op *op, ct_reg *const *regs)
{
    const ct_value *source = op->operands[0], *result = op->results[0];
    ct_point point = ct_first_point(e, e->plan->ops[op->id].layout, &source->axes);
    int count = (int)ct_register_count(point.layout, &result->axes);
    /* Several chains keep the arithmetic units busy when there are few results. */
    int chains =
        ct_max(1, ct_min(2 * MAX_CHAINS / count, ct_min(MAX_CHAINS, point.count / count / 4)));
    ct_reg **links = CT_NEW_ARRAY(e->c, ct_reg *, count * chains);
    int *seen = CT_NEW_ARRAY(e->c, int, count);
    for (int r = 0; r < point.count; r++) {
        ct_seek(&point, r);
        int at = ct_register_index(&point, &result->axes);
        ct_reg **link = &links[at * chains + seen[at]++ % chains];
        *link = combine(e, op->fn, *link, regs ? regs[r] : reduced_element(e, op, &point));
    }
    ct_reg **results = CT_NEW_ARRAY(e->c, ct_reg *, count);
    for (int i = 0; i < count * chains; i++)
        results[i / chains] = combine(e, op->fn, results[i / chains], links[i]);
    if (!e->plan->ops[op->id].deferred_sum)
        ct_reduce_across_threads(e, op, results);
    return results;
}

void ct_emit_reduce(ct_emitter *e, const ct_op *op)
{
    const ct_value *result = op->results[0];
    const ct_layout *layout = e->plan->ops[op->id].layout;
    ct_reg **regs = ct_reduce_registers(e, op, NULL), *is_empty = ct_bool(e, false);
    /* A sum of nothing is +0, though only -0 leaves every sum alone. */
    ct_reg *nothing = ct_m_const(e->m, result->type, ct_arith_identity(op->fn, result->type));
    for (int i = 0; nothing != ct_neutral(e, op->fn, result->type) && i < op->over.count; i++)
        is_empty = ct_m_binary(e->m, CT_OR, is_empty,
                               ct_m_with(e->m, CT_EQ, e->lengths[op->over.at[i]->id], 0));
    for (int r = 0; r < ct_register_count(layout, &result->axes); r++)
        regs[r] = ct_m_select(e->m, is_empty, nothing, ct_m_cast(e->m, result->type, regs[r]));
    ct_define(e, result, layout, regs);
}
