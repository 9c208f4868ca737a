/* Dots with wgmma, and the fragments of their left operands. */
#include "codegen/lower/lowering.h"

enum {
    MAX_N = CT_MAX_WGMMA_N,
    WARPGROUP_DIGITS = CT_LANE_DIGITS + 2,
    /* 8-bit float products are summed in about 14 bits, so only this many steps share one sum. */
    PROMOTED_STEPS = 4,
    SEARCH_DEPTH = 10,
};

typedef struct {
    const ct_op *op;
    const ct_mma *dot;
    ct_point result, at;
    ct_point outer, summed; /* the unrolled axes */
    int k_step, steps;      /* steps count over the summed planes too */
    ct_reg **fragments;     /* of a left operand in registers: by plane, row and step */
    ct_reg **accumulators;
} multiplication;

static ct_reg *descriptor(ct_lowerer *l, const multiplication *x, int side)
{
    const ct_shared_layout *shape = side ? &x->dot->b.shape : &x->dot->a.shape;
    const ct_axis *own = side ? x->dot->n : x->dot->m;
    ct_point point = x->at;
    ct_rebase(&point, own, ct_thread_offset(l, x->dot->result, own, WARPGROUP_DIGITS), 0);
    ct_offset offset = ct_swizzled_offset(l, shape, &point, false);
    ct_reg *address =
        ct_m_binary(l->m, CT_ADD, ct_scalar(l, x->op->operands[side]), offset.variable);

    int64_t mode = shape->swizzle == 128 ? 1 : shape->swizzle == 64 ? 2 : 3;
    int64_t atom_step = shape->inner == own ? ct_atom_bytes(shape) >> 4 : 1;
    uint64_t high = (uint64_t)mode << 62 | (uint64_t)(8 * shape->swizzle >> 4) << 32;
    /* No field carries into the next, so the low half is stepped alone. */
    ct_reg *low = ct_m_with(l->m, CT_SHR, ct_m_with(l->m, CT_AND, address, 0x3FFFF), 4);
    low = ct_m_with(l->m, CT_ADD, low, atom_step << 16 | offset.constant >> 4);
    return ct_m_binary(l->m, CT_OR, ct_m_cast(l->m, CT_U64, low), ct_m_const(l->m, CT_U64, high));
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

static multiplication begin(ct_lowerer *l, const ct_op *op)
{
    const ct_mma *dot = op->gpu->mma;
    multiplication x = {.op = op, .dot = dot, .at = ct_dot_point(l, dot)};
    ct_axes kept = ct_axes_without(&x.at.axes, &dot->over);
    x.result = ct_first_point(l, dot->result, &kept);
    x.outer = ct_dot_planes(l, dot, &kept);
    x.summed = ct_dot_planes(l, dot, &dot->over);
    x.k_step = CT_MMA_K_BYTES / ct_dtype_bytes(dot->a.type);
    x.steps = x.summed.count * dot->k_size / x.k_step;
    x.fragments = l->values[op->operands[0]->id].regs;
    return x;
}

/* Whether every element is computed from a dot or a read of `region` itself. */
static bool is_new_each_time(const ct_value *value, const ct_region *region, int depth)
{
    const ct_op *op = value->op;
    if (value->is_argument || op->parent != region || depth == 0)
        return false;
    if (ct_is_mma(op) || op->code == CT_OP_EXP_SCORES ||
        (op->code == CT_OP_READ && ct_stage_of(op->operands[0])))
        return true;
    /* A choice may fold to either side. */
    if (op->code != CT_OP_LOOKUP && (op->code != CT_OP_MAP || op->fn == CT_SELECT))
        return false;
    for (int i = 0; i < op->operand_count; i++)
        if (is_new_each_time(op->operands[i], region, depth - 1))
            return true;
    return false;
}

/* The assembler of CUDA 13.0 reuses a wgmma's operand registers afterwards, even if the loop's next
 * iteration reads them again. So words that could outlive an iteration are copied, in a way that it
 * can neither fold nor hoist. */
static void renew_fragments(ct_lowerer *l, const multiplication *x, int count)
{
    bool repeats = ct_loop_of(x->op) || ct_loops_over_tiles(l->g);
    bool are_new = is_new_each_time(x->op->operands[0], x->op->parent, SEARCH_DEPTH);
    ct_reg *zero = NULL;
    for (int i = 0; repeats && i < count; i++) {
        if (are_new && !ct_reg_is_constant(x->fragments[i], NULL))
            continue;
        zero = zero ? zero : ct_m_shuffle(l->m, ct_lane(l), ct_u32(l, 0));
        x->fragments[i] = ct_m_binary(l->m, CT_XOR, x->fragments[i], zero);
    }
}

void ct_emit_pack(ct_lowerer *l, const ct_op *op)
{
    multiplication x = begin(l, op);
    int count = 4 * row_count(&x) * x.steps;
    x.fragments = CT_NEW_ARRAY(l->c, ct_reg *, count);
    for (int row = 0; row < row_count(&x); row++) {
        for (int step = 0; step < x.steps; step++) {
            go_to(&x, row, step);
            ct_pack_fragment(l, x.dot, op->operands[0], &x.at, fragment(&x, row, step));
        }
    }
    renew_fragments(l, &x, count);
    ct_m_tie(l->m, count, x.fragments);
    l->values[op->results[0]->id] = (ct_value_state){.regs = x.fragments, .fragment_words = count};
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

static void issue(ct_lowerer *l, multiplication *x, piece *p, int first_step, int end_step)
{
    const ct_mma *dot = x->dot;
    for (int step = first_step; step < end_step; step++) {
        go_to(x, p->row, step);
        ct_move(&x->at, dot->n, p->column);
        ct_wgmma wgmma = {.a_type = dot->a.type,
                          .b_type = dot->b.type,
                          .n = p->n,
                          .b_descriptor = descriptor(l, x, 1),
                          .b_transposed = dot->b.shape.inner == dot->n,
                          .accumulate = ct_bool(l, p->regs[0] != NULL),
                          .negated = x->op->fn == CT_SUB};
        if (!dot->a.in_registers) {
            wgmma.a_descriptor = descriptor(l, x, 0);
            wgmma.a_transposed = dot->a.shape.inner == dot->m;
        } else {
            wgmma.a_words = fragment(x, p->row, step);
        }
        ct_m_wgmma(l->m, &wgmma, p->regs);
    }
}

static void add_promoted_piece(ct_lowerer *l, multiplication *x, piece *p)
{
    for (int step = 0; step < x->steps; step += PROMOTED_STEPS) {
        p->regs[0] = NULL;
        ct_m_wgmma_fence(l->m);
        issue(l, x, p, step, ct_min(step + PROMOTED_STEPS, x->steps));
        ct_m_wgmma_commit(l->m);
        ct_m_wgmma_wait(l->m, 0);
        ct_m_tie(l->m, p->n / 2, p->regs);
        for (int i = 0; i < p->n / 2; i++) {
            if (p->index[i] < 0)
                continue;
            ct_reg **sum = &x->accumulators[p->index[i]];
            *sum = *sum ? ct_m_binary(l->m, CT_ADD, *sum, p->regs[i]) : p->regs[i];
        }
    }
}

static void multiply_promoted(ct_lowerer *l, multiplication *x)
{
    piece p;
    int n = x->dot->most_columns;
    for (int row = 0; row < row_count(x); row++) {
        for (int column = 0; column < x->dot->n_share; column += n) {
            find_piece(x, &p, row, column, n);
            add_promoted_piece(l, x, &p);
        }
    }
}

static void issue_group(ct_lowerer *l, multiplication *x, piece *pieces, int count)
{
    ct_m_wgmma_fence(l->m);
    for (int step = 0; step < x->steps; step++)
        for (piece *p = pieces; p < pieces + count; p++)
            issue(l, x, p, step, step + 1);
    ct_m_wgmma_commit(l->m);
}

static void multiply(ct_lowerer *l, multiplication *x)
{
    int n = x->dot->most_columns;
    int columns = ct_ceil_div(x->dot->n_share, n), count = row_count(x) * columns;
    piece *pieces = CT_NEW_ARRAY(l->c, piece, count);
    for (piece *p = pieces; p < pieces + count; p++) {
        find_piece(x, p, (int)(p - pieces) / columns, (int)(p - pieces) % columns * n, n);
        for (int i = 0; x->op->operand_count > 2 && i < p->n / 2; i++)
            p->regs[i] = p->index[i] >= 0 ? x->accumulators[p->index[i]]
                                          : ct_m_const(l->m, x->op->results[0]->type, 0);
        if (p->regs[0] && !x->op->gpu->addend_is_tied)
            ct_m_tie(l->m, p->n / 2, p->regs);
    }
    issue_group(l, x, pieces, count);
    for (const piece *p = pieces; p < pieces + count; p++)
        for (int i = 0; i < p->n / 2; i++)
            if (p->index[i] >= 0)
                x->accumulators[p->index[i]] = p->regs[i];
}

/* The first dot's operands begin the wide one's. */
static void multiply_joined(ct_lowerer *l, multiplication *x)
{
    ct_reg **halves[] = {x->accumulators, ct_starting_accumulators(l, x->op, 4)};
    int half = x->dot->n_share / 2;
    piece *pieces = CT_NEW_ARRAY(l->c, piece, row_count(x)), *end = pieces + row_count(x);
    for (piece *p = pieces; p < end; p++) {
        find_piece(x, p, (int)(p - pieces), 0, MAX_N);
        p->n *= 2;
        for (int i = 0; i < 2 * half; i++)
            p->regs[i] = halves[i / half][p->index[i % half]];
        if (!x->op->gpu->addend_is_tied)
            ct_m_tie(l->m, 2 * half, p->regs);
    }
    issue_group(l, x, pieces, row_count(x));
    for (const piece *p = pieces; p < end; p++)
        for (int i = 0; i < 2 * half; i++)
            halves[i / half][p->index[i % half]] = p->regs[i];
    ct_define(l, x->op->results[1], halves[1]);
}

void ct_emit_wgmma(ct_lowerer *l, const ct_op *op)
{
    multiplication x = begin(l, op);
    x.accumulators = ct_starting_accumulators(l, op, 2);
    if (x.dot->promoted)
        multiply_promoted(l, &x);
    else if (op->result_count > 1)
        multiply_joined(l, &x);
    else
        multiply(l, &x);
    ct_define(l, op->results[0], x.accumulators);
}
