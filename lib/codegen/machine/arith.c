/* The entry to arithmetic: checks operands, folds constants, and chooses by type. */
#include "codegen/machine/graph.h"

static void check_operands(ct_machine *m, ct_arith fn, ct_reg *const *operands)
{
    int arity = ct_arith_arity(fn);
    for (int i = 0; i < arity; i++)
        ct_require_in_scope(m, operands[i]);
    for (int i = 0; i < arity; i++) {
        ct_dtype first = operands[0]->type;
        ct_dtype type = operands[i]->type;
        if (!ct_arith_accepts(fn, type) || (type != first && fn != CT_SHL && fn != CT_SHR))
            ct_fault(m->c, "%s cannot take %s and %s", ct_arith_name(fn), ct_dtype_name(first),
                     ct_dtype_name(type));
    }
}

static ct_reg *fold_constants(ct_machine *m, ct_arith fn, ct_dtype result, ct_reg *const *operands)
{
    ct_dtype types[3] = {0};
    ct_bits values[3] = {0};
    for (int i = 0; i < ct_arith_arity(fn); i++) {
        if (!ct_reg_is_constant(operands[i], &values[i]))
            return NULL;
        types[i] = operands[i]->type;
    }
    return ct_m_const(m, result, ct_arith_eval(fn, result, types, values));
}

/* One order for commuting operands lets equal operations meet. Constants go last. */
static bool belongs_last(const ct_reg *x, const ct_reg *y)
{
    return !ct_reg_is_constant(y, NULL) && (ct_reg_is_constant(x, NULL) || x->id > y->id);
}

ct_reg *ct_m_arith(ct_machine *m, ct_arith fn, ct_dtype result, ct_reg *const *operands)
{
    if (fn == CT_SELECT)
        return ct_m_select(m, operands[0], operands[1], operands[2]);
    if (fn == CT_CAST)
        return ct_m_cast(m, result, operands[0]);
    if (fn == CT_BITCAST)
        return ct_m_bitcast(m, result, operands[0]);

    check_operands(m, fn, operands);
    ct_dtype type = operands[0]->type;
    unsigned flags = ct_arith_flags(fn);
    if (result != (flags & CT_GIVES_BOOL ? CT_BOOL : type))
        ct_fault(m->c, "%s of %s cannot give %s", ct_arith_name(fn), ct_dtype_name(type),
                 ct_dtype_name(result));
    ct_reg *constant = fold_constants(m, fn, result, operands);
    if (constant)
        return constant;

    ct_reg *ordered[3] = {0};
    bool swap = (flags & CT_COMMUTES) && belongs_last(operands[0], operands[1]);
    for (int i = 0; i < ct_arith_arity(fn); i++)
        ordered[i] = operands[swap ? 1 - i : i];
    return ct_dtype_is_float(type) ? ct_float_arith(m, fn, ordered)
                                   : ct_integer_arith(m, fn, ordered);
}

ct_reg *ct_m_binary(ct_machine *m, ct_arith fn, ct_reg *x, ct_reg *y)
{
    ct_require_in_scope(m, x);
    ct_dtype result = ct_arith_flags(fn) & CT_GIVES_BOOL ? CT_BOOL : x->type;
    return ct_m_arith(m, fn, result, (ct_reg *[]){x, y, NULL});
}

ct_reg *ct_m_unary(ct_machine *m, ct_arith fn, ct_reg *x)
{
    return ct_m_binary(m, fn, x, NULL);
}

ct_reg *ct_m_with(ct_machine *m, ct_arith fn, ct_reg *x, int64_t y)
{
    ct_require_in_scope(m, x);
    return ct_m_binary(m, fn, x, ct_m_int(m, x->type, y));
}

ct_reg *ct_m_select(ct_machine *m, ct_reg *condition, ct_reg *x, ct_reg *y)
{
    ct_require_in_scope(m, condition);
    ct_require_in_scope(m, x);
    ct_require_in_scope(m, y);
    if (condition->type != CT_BOOL || x->type != y->type)
        ct_fault(m->c, "select cannot take %s, %s and %s", ct_dtype_name(condition->type),
                 ct_dtype_name(x->type), ct_dtype_name(y->type));
    if (ct_reg_is_constant(condition, NULL))
        return condition->bits ? x : y;
    if (ct_reg_is_arith(x, CT_SELECT) && x->operands[0] == condition)
        x = x->operands[1];
    if (ct_reg_is_arith(y, CT_SELECT) && y->operands[0] == condition)
        y = y->operands[2];
    if (x == y)
        return x;
    if (x->type == CT_BOOL) /* PTX cannot select among predicates */
        return ct_m_binary(m, CT_OR, ct_m_binary(m, CT_AND, condition, x),
                           ct_m_binary(m, CT_AND, ct_m_unary(m, CT_NOT, condition), y));
    return ct_arith_operation(m, CT_SELECT, "llvm.select", NULL, x->type,
                              (ct_reg *[]){condition, x, y});
}
