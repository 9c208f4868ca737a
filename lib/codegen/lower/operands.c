/* The operands and accumulators of tensor-core dots. Summed positions that do not exist read as 0.
 */
#include "codegen/lower/lowering.h"

/* The right operand is always padded with zeros, and those cancel any finite number. */
static bool is_finite(const ct_value *value)
{
    const ct_op *cast = ct_mapped_by(value, CT_CAST);
    const ct_op *read = ct_given_by(cast ? cast->operands[0] : value, CT_OP_READ);
    return ct_dtype_is_integer(value->type) || (read && read->gpu->shape.type == CT_F4E2M1) ||
           (cast && ct_dtype_is_integer(cast->operands[0]->type) &&
            ct_dtype_bits(cast->operands[0]->type) == 8);
}

void ct_pack_fragment(ct_lowerer *l, const ct_mma *dot, const ct_value *value, const ct_point *at,
                      ct_reg **words)
{
    int per_word = 4 / ct_dtype_bytes(value->type);
    ct_point point = ct_first_point(l, dot->a_fragments, &value->axes);
    ct_follow(&point, at);
    for (int w = 0; w < 4; w++) {
        ct_reg *elements[4];
        bool has_row = ct_move(&point, dot->m, ct_offset_along(at, dot->m) + w % 2 * 8);
        for (int i = 0; i < per_word; i++) {
            bool has_column =
                ct_move(&point, dot->k, ct_offset_along(at, dot->k) + w / 2 * 4 * per_word + i);
            elements[i] = !has_row || !has_column ? ct_m_const(l->m, value->type, 0)
                          : is_finite(value)      ? ct_element(l, value, &point)
                                                  : ct_summed_element(l, value, &dot->over, &point);
        }
        words[w] = ct_m_pack(l->m, elements);
    }
}

ct_reg **ct_starting_accumulators(ct_lowerer *l, const ct_op *op, int i)
{
    const ct_layout *layout = op->gpu->layout;
    if (i < op->operand_count)
        return ct_registers(l, op->operands[i], layout);
    return CT_NEW_ARRAY(l->c, ct_reg *, ct_register_count(layout, &op->results[0]->axes));
}

int ct_accumulator_index(const ct_mma *dot, const ct_point *result, const ct_point *at, int i)
{
    ct_point point = *result;
    ct_follow(&point, at);
    bool has_row = ct_move(&point, dot->m, ct_offset_along(at, dot->m) + i / 2 % 2 * 8);
    bool has_column = ct_move(&point, dot->n, ct_offset_along(at, dot->n) + i / 4 * 8 + i % 2);
    return has_row && has_column ? ct_register_index(&point, &point.axes) : -1;
}

ct_point ct_dot_point(ct_lowerer *l, const ct_mma *dot)
{
    ct_axes axes = dot->a.axes;
    ct_axes_unite(&axes, &dot->b.axes);
    return ct_first_point(l, NULL, &axes);
}

ct_point ct_dot_planes(ct_lowerer *l, const ct_mma *dot, const ct_axes *axes)
{
    ct_axes matrix = {0};
    ct_axes_add(&matrix, dot->m);
    ct_axes_add(&matrix, dot->n);
    ct_axes_add(&matrix, dot->k);
    ct_axes planes = ct_axes_without(axes, &matrix);
    return ct_first_point(l, NULL, &planes);
}
