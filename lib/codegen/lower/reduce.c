/* The steps of a reduction. */
#include "codegen/lower/lowering.h"

enum { MAX_CHAINS = 4, FEW_PARTIALS = 8 };

static ct_reg *combine(ct_lowerer *l, ct_arith fn, ct_reg *so_far, ct_reg *x)
{
    return so_far ? ct_m_binary(l->m, fn, so_far, x) : x;
}

static ct_reg *butterfly(ct_lowerer *l, ct_arith fn, ct_reg *x, unsigned lane_digits)
{
    for (int bit = 0; bit < CT_LANE_DIGITS; bit++)
        if (lane_digits >> bit & 1)
            x = ct_m_binary(l->m, fn, x, ct_m_shuffle_xor(l->m, x, 1 << bit));
    return x;
}

/* What leaves the other operand of `fn` unchanged. */
static ct_reg *neutral(ct_lowerer *l, ct_arith fn, ct_dtype type)
{
    bool is_float_sum = fn == CT_ADD && ct_dtype_is_float(type);
    return is_float_sum ? ct_real(l->m, type, -0.0)
                        : ct_m_const(l->m, type, ct_arith_identity(fn, type));
}

static ct_reg *reduced_element(ct_lowerer *l, const ct_op *op, const ct_point *point)
{
    ct_dtype type = op->results[0]->type;
    ct_reg *element = ct_element_as(l, type, op->operands[0], point);
    if (ct_is_padded(op->operands[0], op->fn, &op->over))
        return element;
    return ct_m_select(l->m, ct_exists(l, point, &op->over), element, neutral(l, op->fn, type));
}

static ct_reg **reduce_registers(ct_lowerer *l, const ct_op *op)
{
    const ct_value *source = op->operands[0], *result = op->results[0];
    ct_point point = ct_first_point(l, op->gpu->layout, &source->axes);
    int count = (int)ct_register_count(point.layout, &result->axes);
    /* Several chains keep the arithmetic units busy when there are few results. */
    int chains =
        ct_max(1, ct_min(2 * MAX_CHAINS / count, ct_min(MAX_CHAINS, point.count / count / 4)));
    ct_reg **links = CT_NEW_ARRAY(l->c, ct_reg *, count * chains);
    int *seen = CT_NEW_ARRAY(l->c, int, count);
    for (int r = 0; r < point.count; r++) {
        ct_seek(&point, r);
        int at = ct_register_index(&point, &result->axes);
        ct_reg **link = &links[at * chains + seen[at]++ % chains];
        *link = combine(l, op->fn, *link, reduced_element(l, op, &point));
    }
    ct_reg **results = CT_NEW_ARRAY(l->c, ct_reg *, count);
    for (int i = 0; i < count * chains; i++)
        results[i / chains] = combine(l, op->fn, results[i / chains], links[i]);
    return results;
}

void ct_emit_reduce(ct_lowerer *l, const ct_op *op)
{
    const ct_value *result = op->results[0];
    ct_reg **regs = reduce_registers(l, op), *is_empty = ct_bool(l, false);
    /* A sum of nothing is +0, though only -0 leaves every sum alone. */
    ct_reg *nothing = ct_m_const(l->m, result->type, ct_arith_identity(op->fn, result->type));
    for (int i = 0; nothing != neutral(l, op->fn, result->type) && i < op->over.count; i++)
        is_empty = ct_m_binary(l->m, CT_OR, is_empty,
                               ct_m_with(l->m, CT_EQ, l->lengths[op->over.at[i]->id], 0));
    for (int r = 0; r < ct_registers_of(result); r++)
        regs[r] = ct_m_select(l->m, is_empty, nothing, ct_m_cast(l->m, result->type, regs[r]));
    ct_define(l, result, regs);
}

void ct_emit_split_sum(ct_lowerer *l, const ct_op *op)
{
    const ct_value *result = op->results[0];
    ct_reg **regs = ct_registers(l, op->operands[0], op->gpu->layout);
    ct_reg *is_first = ct_digits_are_zero(l, op->gpu->layout, op->gpu->digits);
    for (int r = 0; r < ct_registers_of(result); r++)
        regs[r] = ct_m_select(l->m, is_first, ct_m_cast(l->m, result->type, regs[r]),
                              neutral(l, CT_ADD, result->type));
    ct_define(l, result, regs);
}

void ct_emit_reduce_lanes(ct_lowerer *l, const ct_op *op)
{
    const ct_value *result = op->results[0];
    unsigned lanes = op->gpu->digits & CT_LANE_MASK;
    ct_reg **regs = ct_registers(l, op->operands[0], op->gpu->layout);
    /* A lone product could fuse into the first addition on one side of the exchange only. */
    bool may_fuse = op->fn == CT_ADD && ct_dtype_is_float(result->type) && op->gpu->count == 1;
    for (int r = 0; r < ct_registers_of(result); r++) {
        if (may_fuse)
            regs[r] = ct_m_shuffle_xor(l->m, regs[r], (int)(lanes & -lanes));
        regs[r] = butterfly(l, op->fn, regs[r], lanes);
    }
    ct_define(l, result, regs);
}

/* Shared memory holds, for each register and each set of threads, a row of its warps' partials. */
typedef struct {
    const ct_op *op;
    const ct_layout *layout;
    unsigned lanes, warps; /* the reduced digits */
    int partials, register_bytes;
    ct_dtype type;   /* as stored */
    ct_reg *row;     /* this thread's, for its first register */
    ct_reg *barrier; /* counts the bytes that a cluster's blocks send; or NULL */
} exchange;

static exchange describe(ct_lowerer *l, const ct_op *op, ct_dtype type)
{
    const ct_buffer *buffer = ct_buffer_of(op->operands[0]);
    exchange at = {.op = op,
                   .layout = op->gpu->layout,
                   .lanes = op->gpu->digits & CT_LANE_MASK,
                   .warps = op->gpu->digits & ~CT_LANE_MASK,
                   .type = type == CT_BOOL ? CT_U32 : type,
                   .barrier = buffer->has_mbarrier ? ct_shared_at(l, buffer->mbarriers) : NULL};
    unsigned others = ((1U << at.layout->count) - 1) & ~op->gpu->digits;
    at.partials = ct_digit_values(at.layout, at.warps);
    int row_bytes = at.partials * ct_dtype_bytes(at.type);
    at.register_bytes = ct_digit_values(at.layout, others) * row_bytes;
    at.row =
        ct_m_binary(l->m, CT_ADD, ct_scalar(l, op->operands[0]),
                    ct_m_with(l->m, CT_MUL, ct_digits_number(l, at.layout, others), row_bytes));
    return at;
}

static ct_reg *read_partial(ct_lowerer *l, const exchange *at, ct_reg *row, ct_reg *index)
{
    ct_reg *x, *offset = ct_m_with(l->m, CT_MUL, index, ct_dtype_bytes(at->type));
    ct_m_load(l->m, CT_SPACE_SHARED, ct_m_binary(l->m, CT_ADD, row, offset), ct_bool(l, true),
              at->type, 1, &x);
    return x;
}

static ct_reg *combine_partials(ct_lowerer *l, const exchange *at, ct_reg *row)
{
    ct_reg *total = NULL;
    int bytes = ct_dtype_bytes(at->type);
    if (at->partials > FEW_PARTIALS && at->lanes == CT_LANE_MASK &&
        at->partials == ct_power_below(at->partials)) {
        int readers = ct_min(at->partials, CT_WARP);
        ct_reg *first = ct_m_with(l->m, CT_REM, ct_lane(l), readers);
        for (int i = 0; i < at->partials; i += readers)
            total = combine(l, at->op->fn, total,
                            read_partial(l, at, row, ct_m_with(l->m, CT_ADD, first, i)));
        return butterfly(l, at->op->fn, total, (unsigned)readers - 1);
    }
    int vector = ct_power_dividing(at->partials, CT_VECTOR_BYTES / bytes);
    for (int i = 0; i < at->partials; i += vector) {
        ct_reg *some[CT_VECTOR_BYTES];
        ct_m_load(l->m, CT_SPACE_SHARED, ct_m_with(l->m, CT_ADD, row, (int64_t)i * bytes),
                  ct_bool(l, true), at->type, vector, some);
        for (int j = 0; j < vector; j++)
            total = combine(l, at->op->fn, total, some[j]);
    }
    return total;
}

static void send(ct_lowerer *l, const exchange *at, ct_reg *address, ct_reg *rank, ct_reg *guard,
                 ct_reg *x)
{
    if (at->barrier)
        ct_m_cluster_send(l->m, address, at->barrier, rank, guard, 1, &x);
    else
        ct_m_cluster_store(l->m, address, rank, guard, x);
}

static void publish(ct_lowerer *l, const exchange *at, ct_reg *address, ct_reg *x)
{
    ct_reg *is_first = ct_digits_are_zero(l, at->layout, at->lanes);
    if (l->config->cluster == 1) {
        ct_m_store(l->m, CT_SPACE_SHARED, address, is_first, 1, &x);
        return;
    }
    if (at->lanes == CT_LANE_MASK) {
        send(l, at, address, ct_m_with(l->m, CT_REM, ct_lane(l), l->config->cluster),
             ct_m_with(l->m, CT_LT, ct_lane(l), l->config->cluster), x);
        return;
    }
    for (int rank = 0; rank < l->config->cluster; rank++)
        send(l, at, address, ct_u32(l, rank), is_first, x);
}

void ct_emit_write_partials(ct_lowerer *l, const ct_op *op)
{
    const ct_value *x = op->operands[1];
    exchange at = describe(l, op, x->type);
    ct_reg **regs = ct_registers(l, x, at.layout);
    ct_reg *own = ct_m_binary(
        l->m, CT_ADD, at.row,
        ct_m_with(l->m, CT_MUL, ct_digits_number(l, at.layout, at.warps), ct_dtype_bytes(at.type)));
    for (int r = 0; r < ct_registers_of(x); r++)
        publish(l, &at, ct_m_with(l->m, CT_ADD, own, (int64_t)r * at.register_bytes),
                ct_m_cast(l->m, at.type, regs[r]));
}

void ct_emit_read_partials(ct_lowerer *l, const ct_op *op)
{
    const ct_value *result = op->results[0];
    exchange at = describe(l, op, result->type);
    int count = ct_registers_of(result);
    if (at.barrier) {
        ct_m_branch *branch = ct_m_if(l->m, ct_m_with(l->m, CT_EQ, l->local_thread, 0));
        ct_m_mbarrier_expect(l->m, at.barrier, ct_u32(l, (int64_t)count * at.register_bytes));
        ct_m_end_if(l->m, branch, 0, NULL);
        ct_m_mbarrier_wait(l->m, at.barrier, ct_u32(l, 0));
    }
    ct_reg **regs = CT_NEW_ARRAY(l->c, ct_reg *, count);
    for (int r = 0; r < count; r++)
        regs[r] = combine_partials(l, &at,
                                   ct_m_with(l->m, CT_ADD, at.row, (int64_t)r * at.register_bytes));
    ct_define(l, result, regs);
}
