/* Chooses each dot's instructions, and which operand is on the left: its own axis runs down the
 * rows of the result, and only it can come from registers. Each dot starts from its own best, and
 * is then turned round if the dots together convert less that way.
 *
 *     s = dot<d>(k[j, d], q[i, d])     ->     q on the left, as the next dot sums along j
 *     o = dot<j>(v[j, e], exp(s))      ->     exp(s) on the left, straight from s's registers */
#include "codegen/passes/passes.h"

enum { MAX_WEIGHED_DOTS = 16 }; /* each is weighed against all the others */

typedef CT_LIST(ct_op *) dot_list;

/* The widest of `axes`, or the one that is contiguous in memory if it is wide enough. */
static ct_axis *matrix_axis(const ct_gpu_kernel *g, const ct_axes *axes, const ct_value *operand)
{
    const ct_op *load = ct_given_by(operand, CT_OP_LOAD);
    ct_axis *near = load ? ct_contiguity_for_layout(g, load).axis : NULL, *widest = NULL;
    if (near && ct_axes_has(axes, near) && near->width >= CT_MMA_M)
        return near;
    for (int i = 0; i < axes->count; i++)
        if (!widest || axes->at[i]->width >= widest->width)
            widest = axes->at[i];
    return widest;
}

/* How well `axis` fills the rows of instructions. This outweighs everything else. */
static int fill_merit(const ct_gpu_kernel *g, const ct_axis *axis)
{
    return axis->width >= CT_WGMMA_M && ct_has(&g->target, CT_HAS_WGMMA);
}

/* How much better it is for `axis`, of `operand`, to run along the rows of the result. */
static int row_merit(const ct_gpu_kernel *g, const ct_value *operand, const ct_axis *axis)
{
    bool chained = false, stored_along = false;
    CT_EACH_NESTED_OP (op, g->kernel) {
        /* Accumulators can be the next dot's left operand, summed along their columns. */
        if (op->code == CT_OP_DOT && ct_axes_has(&op->over, axis))
            chained |= ct_follows_dot(op->operands[0]) || ct_follows_dot(op->operands[1]);
        if (op->code == CT_OP_STORE || op->code == CT_OP_ATOMIC)
            stored_along |= ct_contiguity_for_layout(g, op).axis == axis;
    }
    bool needs_no_padding = fill_merit(g, axis) && axis->width % CT_WGMMA_M == 0;
    return 32 * fill_merit(g, axis) + 16 * !chained + 8 * !ct_given_by(operand, CT_OP_LOAD) +
           4 * needs_no_padding + 2 * !stored_along + (axis->width >= CT_MMA_M);
}

static void turn(ct_op *op)
{
    ct_mma *mma = op->gpu->mma;
    ct_value *a = op->operands[0];
    ct_axis *m = mma->m;
    op->operands[0] = op->operands[1];
    op->operands[1] = a;
    mma->m = mma->n;
    mma->n = m;
}

static ct_obstacle find_matrices(ct_gpu_kernel *g, ct_op *op)
{
    ct_mma *mma = ct_edit(g, op)->mma = CT_NEW(g->c, ct_mma);
    const ct_value *x = op->operands[0], *y = op->operands[1];
    ct_axes x_own = ct_axes_without(&x->axes, &y->axes), all = x->axes;
    ct_axes y_own = ct_axes_without(&y->axes, &x->axes);
    if (!ct_has_tensor_core_type(x->type))
        return CT_WIDE_OPERANDS;
    if (!x_own.count || !y_own.count || !ct_axes_unite(&all, &y->axes))
        return CT_NO_MATRICES;
    mma->m = matrix_axis(g, &x_own, x);
    mma->n = matrix_axis(g, &y_own, y);
    mma->k = matrix_axis(g, &op->over, x);
    if (row_merit(g, y, mma->n) > row_merit(g, x, mma->m))
        turn(op);
    return CT_NO_OBSTACLE;
}

/* The rows of the accumulators that `value` comes from, in this iteration or the last; or NULL. */
static const ct_axis *rows_of(const ct_value *value)
{
    while (ct_mapped_by(value, CT_CAST))
        value = value->op->operands[0];
    const ct_op *loop = value->op;
    int index =
        value->index - (value->is_argument && ct_is_loop(loop) ? ct_first_carried(loop) : 0);
    if (ct_is_loop(loop) && index >= 0)
        value = loop->regions[0]->last->operands[1 + index];
    const ct_op *dot = ct_follows_dot(value);
    return dot ? dot->gpu->mma->m : NULL;
}

static int64_t converted_bytes(const dot_list *dots)
{
    int64_t bytes = 0;
    for (int d = 0; d < dots->count; d++) {
        const ct_op *op = dots->at[d];
        for (int i = 0; i < op->operand_count; i++) {
            const ct_value *value = op->operands[i];
            const ct_axis *rows = rows_of(value);
            if (i == 1 ? !ct_given_by(value, CT_OP_LOAD) : rows && rows != op->gpu->mma->m)
                bytes += ct_tile_size(&value->axes) * ct_dtype_bytes(value->type);
        }
    }
    return bytes;
}

static void turn_for_less_conversion(const ct_gpu_kernel *g, const dot_list *dots)
{
    for (bool turned = true; turned;) {
        turned = false;
        for (int d = 0; d < dots->count; d++) {
            const ct_mma *mma = dots->at[d]->gpu->mma;
            if (fill_merit(g, mma->n) < fill_merit(g, mma->m) || mma->n->width < CT_MMA_M)
                continue;
            int64_t before = converted_bytes(dots);
            turn(dots->at[d]);
            if (converted_bytes(dots) < before)
                turned = true;
            else
                turn(dots->at[d]);
        }
    }
}

static ct_obstacle wgmma_obstacle(const ct_gpu_kernel *g, const ct_mma *mma)
{
    bool mixes_integers = !mma->promoted && mma->a.type != mma->b.type;
    if (!ct_has(&g->target, CT_HAS_WGMMA) || (g->key->baseline && mixes_integers))
        return CT_TARGET_LACKS_IT;
    if (g->kernel->warps % CT_WARPGROUP)
        return CT_PARTIAL_WARPGROUP;
    return mma->m->width > CT_WGMMA_M / 2 || mma->promoted ? CT_NO_OBSTACLE : CT_FEW_ROWS;
}

static void choose_instructions(const ct_gpu_kernel *g, ct_op *op)
{
    ct_mma *mma = op->gpu->mma;
    mma->a = (ct_mma_operand){.type = op->operands[0]->type, .axes = op->operands[0]->axes};
    mma->b = (ct_mma_operand){.type = op->operands[1]->type, .axes = op->operands[1]->axes};
    mma->over = op->over;
    if (op->gpu->obstacle)
        return;
    mma->promoted = ct_dtype_is_float(mma->a.type) && ct_dtype_bits(mma->a.type) == 8;
    op->gpu->obstacle = wgmma_obstacle(g, mma);
    if (!op->gpu->obstacle)
        mma->kind = CT_DOT_WGMMA;
    /* Beside wgmma, mma.sync on 8-bit floats would need a newer driver than the target does. */
    else if (!mma->promoted || !ct_has(&g->target, CT_HAS_WGMMA))
        mma->kind = CT_DOT_MMA_SYNC;
    mma->a.in_registers = mma->kind != CT_DOT_FMA && !ct_given_by(op->operands[0], CT_OP_LOAD);
}

bool ct_orient_dots(ct_gpu_kernel *g)
{
    dot_list dots = {0};
    CT_EACH_NESTED_OP (op, g->kernel) {
        if (op->code != CT_OP_DOT)
            continue;
        ct_obstacle obstacle = find_matrices(g, op);
        op->gpu->obstacle = obstacle;
        if (!obstacle)
            CT_PUSH(g->c, dots, op);
    }
    if (dots.count > 1 && dots.count <= MAX_WEIGHED_DOTS)
        turn_for_less_conversion(g, &dots);
    CT_EACH_NESTED_OP (op, g->kernel)
        if (op->code == CT_OP_DOT)
            choose_instructions(g, op);
    return false;
}
