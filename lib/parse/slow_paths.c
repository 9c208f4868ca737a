/* Warnings of matrix products that are valid, but miss the tensor cores. */
#include "parse/lower.h"

enum { SMALLEST_WORTHWHILE_WIDTH = 16, MAX_VALUES_SEARCHED = 32 };

bool ct_suits_tensor_cores(ct_dtype type)
{
    return ct_dtype_is_float(type) ? ct_dtype_bits(type) < 32 && type != CT_F8E8M0
                                   : type != CT_BOOL && ct_dtype_bits(type) == 8;
}

/* Looks through element-wise operations, such as a scale or a mask, for a narrow tile. */
static const ct_value *search_narrow(const ct_value *value, int *budget)
{
    if (ct_suits_tensor_cores(value->type))
        return value;
    if (--*budget < 0 || !ct_given_by(value, CT_OP_MAP))
        return NULL;
    for (int i = 0; i < value->op->operand_count; i++) {
        const ct_value *operand = value->op->operands[i], *found = NULL;
        if (operand->type != CT_BOOL && operand->axes.count == value->axes.count)
            found = search_narrow(operand, budget);
        if (found)
            return found;
    }
    return NULL;
}

/* The tile of a type for tensor cores that `value` is computed from, or NULL. */
static const ct_value *narrow_source(const ct_value *value)
{
    int budget = MAX_VALUES_SEARCHED;
    return search_narrow(value, &budget);
}

/* Whether each has an axis of some size that the other lacks, as in a product of matrices. */
static bool is_matrix_product(const ct_value *x, const ct_value *y)
{
    const ct_axes own[] = {ct_axes_without(&x->axes, &y->axes),
                           ct_axes_without(&y->axes, &x->axes)};
    bool is_wide[2] = {false, false};
    for (int side = 0; side < 2; side++)
        for (int i = 0; i < own[side].count; i++)
            is_wide[side] |=
                own[side].at[i]->width == 0 || own[side].at[i]->width >= SMALLEST_WORTHWHILE_WIDTH;
    return is_wide[0] && is_wide[1];
}

/* Whether `x` multiplies two narrow matrices that both have the axes `over`, and perhaps scales. */
static bool multiplies_narrow_matrices(const ct_value *x, const ct_axes *over)
{
    for (int depth = 0; depth < MAX_VALUES_SEARCHED && ct_mapped_by(x, CT_MUL); depth++) {
        const ct_value *left = x->op->operands[0], *right = x->op->operands[1];
        if (is_matrix_product(left, right))
            return narrow_source(left) && narrow_source(right) &&
                   ct_axes_within(over, &left->axes) && ct_axes_within(over, &right->axes);
        x = left->axes.count == x->axes.count ? left : right;
    }
    return false;
}

void ct_warn_of_summed_product(ct_lowering *l, ct_loc loc, const ct_value *x, const ct_axes *over)
{
    if (multiplies_narrow_matrices(x, over))
        ct_source_warning(l->c, loc,
                          "this matrix product does not use tensor cores; write 'dot<%s>(a, b)'",
                          over->at[0]->name);
}

void ct_warn_of_widened_dot(ct_lowering *l, ct_loc loc, const ct_value *x, const ct_value *y)
{
    if (ct_dtype_bits(x->type) < 32 || x->type == CT_TF32 || !is_matrix_product(x, y))
        return;
    const ct_value *narrow = narrow_source(x) ? narrow_source(x) : narrow_source(y);
    if (narrow)
        ct_source_warning(
            l->c, loc,
            "this dot is slow: an operand was widened from %s to %s, which does not use tensor "
            "cores; give it operands of 16 bits or fewer, which still sum in 32",
            ct_dtype_name(narrow->type), ct_dtype_name(x->type));
}

/* Whether the loop takes one value at a time, and `update` is all of its body. */
static bool only_repeats(const ct_stmt *loop, const ct_expr *update)
{
    const ct_stmt *body = loop->body;
    if (body->kind == CT_STMT_BLOCK && body->body)
        body = body->body;
    bool takes_tiles = loop->kind == CT_STMT_RANGE_LOOP && loop->decls.at[0]->width;
    return !takes_tiles && body->expr == update && !body->next;
}

void ct_warn_of_slow_accumulation(ct_lowering *l, const ct_expr *update, const ct_variable *total,
                                  const ct_value *term)
{
    const ct_loop *loop = l->frame->loop;
    if (!loop || update->op != CT_TOKEN_PLUS || total->serial > loop->again->serial)
        return;
    ct_dtype type = total->held.value->type;
    if (ct_given_by(term, CT_OP_DOT) && ct_dtype_is_float(type) && ct_suits_tensor_cores(type))
        ct_source_warning(
            l->c, update->left->loc,
            "'%s' is rounded to %s on every iteration, which is slow and inexact; declare "
            "it 'f32'",
            total->decl->name->text, ct_dtype_name(type));
    else if (only_repeats(loop->stmt, update) && multiplies_narrow_matrices(term, &(ct_axes){0}))
        ct_source_warning(l->c, update->right->loc,
                          "this matrix product does not use tensor cores; loop over tiles, as in "
                          "'for (k: K by 64)', and add 'dot<k>(a, b)'");
}
