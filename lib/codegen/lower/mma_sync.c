/* Dots with mma.sync: each warp multiplies 16 x 16 pieces that it reads with ldmatrix. */
#include "codegen/choose/thresholds.h"
#include "codegen/lower/lowering.h"

enum { PROMOTED_STEPS = 4 }; /* 128 products, as docs/accuracy.md allows */

/* Of one piece of an operand, for a few steps along k. */
typedef struct {
    ct_reg *words[PROMOTED_STEPS][4];
} fragments;

typedef struct {
    const ct_op *op;
    const ct_mma *dot;
    ct_point result, at;
    ct_reg **accumulators;
    ct_reg **held[2]; /* fragments of each operand, up to `held_until` along k */
    int held_until[2];
} multiplication;

static ct_reg *lane_field(ct_lowerer *l, int below, int size, int scale)
{
    ct_reg *field = ct_m_with(l->m, CT_REM, ct_m_with(l->m, CT_DIV, ct_lane(l), below), size);
    return ct_m_cast(l->m, CT_I32, ct_m_with(l->m, CT_MUL, field, scale));
}

/* Each group of 8 lanes names one 8 x 16-byte matrix. For the left operand they come as (upper
 * rows, lower rows) for each half of k; for the right one as both halves of k for each 8 columns.
 */
static void load_fragment(ct_lowerer *l, const multiplication *x, bool is_left,
                          const ct_value *view, ct_reg **words)
{
    const ct_shared_layout *shape = is_left ? &x->dot->a.shape : &x->dot->b.shape;
    const ct_axis *own = is_left ? x->dot->m : x->dot->n, *k = x->dot->k;
    bool transposed = shape->inner == own;
    int half_k = CT_VECTOR_BYTES / ct_dtype_bytes(shape->type);
    ct_reg *along =
        ct_m_binary(l->m, CT_ADD, ct_thread_offset(l, x->dot->result, own, CT_LANE_DIGITS),
                    lane_field(l, is_left ? 8 : 16, 2, 8));
    ct_reg *deep = lane_field(l, is_left ? 16 : 8, 2, half_k), *row = lane_field(l, 1, 8, 1);
    ct_point point = x->at;
    ct_rebase(&point, own, transposed ? along : ct_m_binary(l->m, CT_ADD, along, row), 0);
    ct_rebase(&point, k, transposed ? ct_m_binary(l->m, CT_ADD, deep, row) : deep, 0);

    /* Lanes and steps set different bits of a column, so one register serves a whole atom. */
    int step = !transposed ? 2 * half_k : is_left ? x->dot->m_step : x->dot->n_step;
    int offset = ct_offset_along(&point, shape->inner);
    int column = step & (step - 1) ? 0 : offset % ct_lanes_in(shape->type, shape->swizzle);
    ct_move(&point, shape->inner, offset - column);
    ct_offset first = ct_swizzled_offset(l, shape, &point, true);
    ct_reg *address = ct_m_binary(l->m, CT_ADD, ct_scalar(l, view), first.variable);
    address = ct_m_with(l->m, CT_XOR, address, ct_bytes_of(shape->type, column));
    ct_m_ldmatrix(l->m, ct_m_with(l->m, CT_ADD, address, first.constant), transposed, 4, words);
}

/* The place of the piece at `x->at` among an operand's fragments. */
static int first_word(const multiplication *x, int side)
{
    const ct_mma *dot = x->dot;
    int size = side ? dot->n_size : dot->m_size, apart = side ? dot->n_step : dot->m_step;
    int step = (ct_offset_along(&x->at, dot->k) - dot->k_first) / ct_step_depth(dot);
    return 4 * (step * size + ct_offset_along(&x->at, side ? dot->n : dot->m)) / apart;
}

static ct_reg **load_fragments(ct_lowerer *l, multiplication x, int side, const ct_value *view,
                               int until)
{
    const ct_mma *dot = x.dot;
    int size = side ? dot->n_size : dot->m_size, apart = side ? dot->n_step : dot->m_step;
    ct_reg **words = CT_NEW_ARRAY(l->c, ct_reg *, ct_fragment_words(dot, side));
    for (int k = dot->k_first; k < until; k += ct_step_depth(dot)) {
        ct_move(&x.at, dot->k, k);
        for (int i = 0; i < size; i += apart) {
            ct_move(&x.at, side ? dot->n : dot->m, i);
            load_fragment(l, &x, !side, view, words + first_word(&x, side));
        }
    }
    return words;
}

static void take_fragment(ct_lowerer *l, const multiplication *x, int side, ct_reg **words)
{
    if (ct_offset_along(&x->at, x->dot->k) < x->held_until[side])
        for (int w = 0; w < 4; w++)
            words[w] = x->held[side][first_word(x, side) + w];
    else if (!side && x->dot->a.in_registers)
        ct_pack_fragment(l, x->dot, x->op->operands[0], &x->at, words);
    else
        load_fragment(l, x, !side, x->op->operands[side], words);
}

void ct_emit_read_fragments(ct_lowerer *l, const ct_op *op)
{
    const ct_mma *dot = op->gpu->mma;
    multiplication x = {.op = op, .dot = dot, .at = ct_dot_point(l, dot)};
    int side = op->gpu->count, count = ct_fragment_words(dot, side);
    ct_reg **words = op->operand_count ? load_fragments(l, x, side, op->operands[0], dot->k_size)
                                       : CT_NEW_ARRAY(l->c, ct_reg *, count);
    for (int w = 0; !op->operand_count && w < count; w++)
        words[w] = ct_u32(l, 0);
    l->values[op->results[0]->id] = (ct_value_state){.regs = words, .fragment_words = count};
}

/* Multiplies `steps` pairs of fragments along k. Promoted sums move once, after them all. */
static void multiply_piece(ct_lowerer *l, multiplication *x, const fragments *a, const fragments *b,
                           int steps)
{
    for (int half = 0; half < 2; half++) {
        int index[4];
        ct_reg *sums[4];
        for (int i = 0; i < 4; i++) {
            index[i] = ct_accumulator_index(x->dot, &x->result, &x->at, 4 * half + i);
            sums[i] = index[i] >= 0 && x->accumulators[index[i]] && !x->dot->promoted
                          ? x->accumulators[index[i]]
                          : ct_m_const(l->m, x->op->results[0]->type, 0);
        }
        if (index[0] < 0)
            continue;
        for (int s = 0; s < steps; s++)
            ct_m_mma(l->m, x->dot->a.type, x->dot->b.type, a->words[s], &b->words[s][half ? 2 : 0],
                     sums);
        for (int i = 0; i < 4; i++) {
            if (index[i] < 0)
                continue;
            ct_reg **sum = &x->accumulators[index[i]];
            *sum = x->dot->promoted && *sum ? ct_m_binary(l->m, CT_ADD, *sum, sums[i]) : sums[i];
        }
    }
}

/* Of each float in a word. */
static int64_t sign_bits(ct_dtype type)
{
    return ct_dtype_bytes(type) == 4   ? 0x80000000
           : ct_dtype_bytes(type) == 2 ? 0x80008000
                                       : 0x80808080;
}

static fragments take_steps(ct_lowerer *l, multiplication x, int side, int steps)
{
    fragments taken;
    int first = ct_offset_along(&x.at, x.dot->k);
    for (int s = 0; s < steps; s++) {
        ct_move(&x.at, x.dot->k, first + s * ct_step_depth(x.dot));
        take_fragment(l, &x, side, taken.words[s]);
        for (int w = 0; !side && x.op->fn == CT_SUB && w < 4; w++)
            taken.words[s][w] =
                ct_m_with(l->m, CT_XOR, taken.words[s][w], sign_bits(x.dot->a.type));
    }
    return taken;
}

static void multiply_steps(ct_lowerer *l, multiplication *x, int steps)
{
    const ct_mma *dot = x->dot;
    int rows = dot->m_size / dot->m_step;
    fragments *a = CT_NEW_ARRAY(l->c, fragments, rows);
    for (int i = 0; i < rows; i++) {
        ct_move(&x->at, dot->m, i * dot->m_step);
        a[i] = take_steps(l, *x, 0, steps);
    }
    for (int n = 0; n < dot->n_size; n += dot->n_step) {
        ct_move(&x->at, dot->n, n);
        fragments b = take_steps(l, *x, 1, steps);
        for (int i = 0; i < rows; i++) {
            ct_move(&x->at, dot->m, i * dot->m_step);
            multiply_piece(l, x, &a[i], &b, steps);
        }
    }
}

/* Operands that are fragments already; and with `copies`, those of the first step. */
static void hold_fragments(ct_lowerer *l, multiplication *x)
{
    const ct_mma *dot = x->dot;
    for (int side = 0; side < 2; side++) {
        const ct_value *operand = x->op->operands[side];
        if (l->values[operand->id].fragment_words) {
            x->held[side] = l->values[operand->id].regs;
            x->held_until[side] = dot->k_size;
        } else if (x->op->gpu->copies && ct_buffer_of(operand)) {
            x->held_until[side] = dot->k_first + ct_step_depth(dot);
            x->held[side] = load_fragments(l, *x, side, operand, x->held_until[side]);
        }
    }
}

void ct_emit_mma_sync(ct_lowerer *l, const ct_op *op)
{
    const ct_mma *dot = op->gpu->mma;
    multiplication x = {.op = op, .dot = dot, .at = ct_dot_point(l, dot)};
    x.result = ct_first_point(l, dot->result, &op->results[0]->axes);
    x.accumulators = ct_starting_accumulators(l, op, 2);
    hold_fragments(l, &x);
    if (op->gpu->copies) {
        ct_emit_region(l, op->gpu->copies->regions[0]);
        ct_m_copy_commit(l->m);
        ct_locate(l, op);
    }
    bool chains = dot->promoted && x.result.count <= CT_MOST_CHAINED_ACCUMULATORS;
    int depth = ct_step_depth(dot), together = chains ? PROMOTED_STEPS : 1;
    ct_point planes = ct_dot_planes(l, dot, &x.at.axes);
    for (int p = 0; p < planes.count; p++) {
        ct_seek(&planes, p);
        ct_follow(&x.at, &planes);
        for (int k = dot->k_first; k < dot->k_size; k += together * depth) {
            ct_move(&x.at, dot->k, k);
            multiply_steps(l, &x, ct_min(together, (dot->k_size - k) / depth));
        }
    }
    ct_define(l, op->results[0], x.accumulators);
}
