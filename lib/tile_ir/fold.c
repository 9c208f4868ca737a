/* Exact rewrites of one MAP. Each keeps the type, the axes and every element, though not which NaN
 * an element is. Each makes the expression smaller, or moves a constant to the right or a broadcast
 * outward, so folding ends. */
#include "support/convert.h"
#include "tile_ir/internal.h"

static bool is_bits(const ct_value *value, ct_bits expected)
{
    ct_bits bits;
    return ct_is_constant(value, &bits) && bits == expected;
}

static ct_value *fold_constants(ct_builder *b, ct_arith fn, ct_dtype type,
                                ct_value *const *operands)
{
    ct_dtype types[3];
    ct_bits bits[3];
    for (int i = 0; i < ct_arith_arity(fn); i++) {
        types[i] = operands[i]->type;
        if (!ct_is_constant(operands[i], &bits[i]))
            return NULL;
    }
    return ct_build_const(b, type, ct_arith_eval(fn, type, types, bits));
}

static ct_value *fold_broadcasts(ct_builder *b, ct_arith fn, ct_dtype type,
                                 ct_value *const *operands)
{
    ct_value *narrow[3];
    bool found = false;
    for (int i = 0; i < ct_arith_arity(fn); i++) {
        ct_op *broadcast = ct_given_by(operands[i], CT_OP_BROADCAST);
        narrow[i] = broadcast ? broadcast->operands[0] : operands[i];
        found |= broadcast != NULL;
    }
    return found ? ct_build_map(b, fn, type, narrow) : NULL;
}

static bool can_skip_cast(ct_dtype from, ct_dtype through, ct_dtype to)
{
    if (ct_dtype_is_integer(from) && ct_dtype_is_integer(through) && ct_dtype_is_integer(to) &&
        ct_dtype_bits(to) <= ct_dtype_bits(through))
        return true;
    if (!ct_dtype_holds(through, from))
        return false;
    if (ct_dtype_is_integer(to) && ct_dtype_is_float(through) && !ct_dtype_is_float(from))
        return ct_dtype_holds(to, from);         /* a float saturates where an integer would wrap */
    return from != CT_F8E5M2 || to != CT_F8E5M2; /* an infinity saturates on the way back */
}

static ct_value *fold_cast(ct_builder *b, ct_dtype type, ct_value *x)
{
    ct_op *inner = ct_mapped_by(x, CT_CAST);
    if (inner && can_skip_cast(inner->operands[0]->type, x->type, type))
        return ct_build_cast(b, type, inner->operands[0]);
    return NULL;
}

static ct_value *fold_bitcast(ct_builder *b, ct_dtype type, ct_value *x)
{
    ct_op *inner = ct_mapped_by(x, CT_BITCAST);
    if (inner && x->type != CT_BOOL && x->type != CT_TF32)
        return ct_build_bitcast(b, type, inner->operands[0]);
    return NULL;
}

static ct_value *fold_select(ct_builder *b, ct_value *condition, ct_value *yes, ct_value *no)
{
    ct_bits bits;
    if (ct_is_constant(condition, &bits))
        return bits ? yes : no;
    if (yes == no || (ct_is_constant(yes, &bits) && is_bits(no, bits)))
        return yes;
    if (ct_mapped_by(condition, CT_NOT))
        return ct_build_ternary(b, CT_SELECT, condition->op->operands[0], no, yes);
    if (yes->type != CT_BOOL)
        return NULL;
    if (is_bits(no, 0))
        return ct_build_binary(b, CT_AND, condition, yes);
    if (is_bits(yes, 1))
        return ct_build_binary(b, CT_OR, condition, no);
    if (is_bits(yes, 0))
        return ct_build_binary(b, CT_AND, ct_build_unary(b, CT_NOT, condition), no);
    if (is_bits(no, 1))
        return ct_build_binary(b, CT_OR, ct_build_unary(b, CT_NOT, condition), yes);
    return NULL;
}

static ct_value *fold_equal_integers(ct_builder *b, ct_arith fn, ct_dtype type, ct_value *x)
{
    switch (fn) {
    case CT_AND:
    case CT_OR:
    case CT_MIN:
    case CT_MAX:
        return x;
    case CT_SUB:
    case CT_XOR:
    case CT_NE:
    case CT_LT:
        return ct_build_const(b, type, 0);
    case CT_EQ:
    case CT_LE:
        return ct_build_const(b, type, 1);
    default:
        return NULL;
    }
}

/* x fn y, where y is the constant `bits`. */
static ct_value *fold_integer_identity(ct_builder *b, ct_arith fn, ct_value *x, ct_value *y,
                                       ct_bits bits)
{
    ct_bits ones = ct_all_ones(x->type);
    switch (fn) {
    case CT_ADD:
    case CT_SUB:
    case CT_XOR:
    case CT_SHL:
    case CT_SHR:
        return bits == 0 ? x : NULL;
    case CT_MUL:
    case CT_DIV:
    case CT_CDIV:
        return bits == 1 ? x : bits == 0 ? y : NULL;
    case CT_REM:
        return bits == 0 ? x : bits == 1 ? ct_build_const(b, x->type, 0) : NULL;
    case CT_AND:
        return bits == ones ? x : bits == 0 ? y : NULL;
    case CT_OR:
        return bits == 0 ? x : bits == ones ? y : NULL;
    default:
        return NULL;
    }
}

static ct_value *fold_integers(ct_builder *b, ct_arith fn, ct_dtype type, ct_value *x, ct_value *y)
{
    if (x == y)
        return fold_equal_integers(b, fn, type, x);
    if (!ct_is_constant(y, NULL))
        return NULL;
    ct_value *simpler = fold_integer_identity(b, fn, x, y, y->op->bits);
    if (simpler)
        return simpler;

    bool associates = fn == CT_ADD || fn == CT_MUL || fn == CT_AND || fn == CT_OR || fn == CT_XOR;
    ct_op *inner = ct_mapped_by(x, fn);
    if (associates && inner && ct_is_constant(inner->operands[1], NULL))
        return ct_build_binary(b, fn, inner->operands[0],
                               ct_build_binary(b, fn, inner->operands[1], y));
    return NULL;
}

static ct_value *fold_binary(ct_builder *b, ct_arith fn, ct_dtype type, ct_value *x, ct_value *y)
{
    if (ct_arith_flags(fn) & CT_COMMUTES && ct_is_constant(x, NULL))
        return ct_build_binary(b, fn, y, x);
    if (!ct_dtype_is_float(x->type))
        return fold_integers(b, fn, type, x, y);
    return (fn == CT_MUL || fn == CT_DIV) && is_bits(y, ct_bits_from_int(type, 1)) ? x : NULL;
}

/* The result may lack some of the operands' axes. */
static ct_value *fold(ct_builder *b, ct_arith fn, ct_dtype type, ct_value *const *operands)
{
    ct_value *folded = fold_constants(b, fn, type, operands);
    if (!folded)
        folded = fold_broadcasts(b, fn, type, operands);
    if (folded)
        return folded;

    ct_value *x = operands[0];
    switch (fn) {
    case CT_CAST:
        return fold_cast(b, type, x);
    case CT_BITCAST:
        return fold_bitcast(b, type, x);
    case CT_SELECT:
        return fold_select(b, x, operands[1], operands[2]);
    case CT_NEG:
    case CT_NOT:
        return ct_mapped_by(x, fn) ? x->op->operands[0] : NULL;
    default:
        return ct_arith_arity(fn) == 2 ? fold_binary(b, fn, type, x, operands[1]) : NULL;
    }
}

ct_value *ct_fold_map(ct_builder *b, ct_arith fn, ct_dtype type, ct_value *const *operands)
{
    if ((fn == CT_CAST || fn == CT_BITCAST) && operands[0]->type == type)
        return operands[0];
    ct_value *folded = fn == CT_CAST ? ct_convert_lookup(b, type, operands[0]) : NULL;
    folded = folded ? folded : fold(b, fn, type, operands);
    if (!folded)
        return NULL;
    ct_axes axes = {0};
    for (int i = 0; i < ct_arith_arity(fn); i++)
        ct_axes_unite(&axes, &operands[i]->axes);
    return ct_build_broadcast(b, folded, &axes);
}
