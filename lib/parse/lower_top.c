/* `top` and `argtop`. The values are read at the positions, so both share one ARGTOP. */
#include "parse/lower.h"

static bool check_ranks(ct_lowering *l, const ct_builtin *builtin, ct_loc loc, const ct_value *x,
                        const ct_axis *ranks)
{
    if (ct_axes_has(&x->axes, ranks))
        ct_error(l, loc,
                 "'%s' puts its results along '%s', which its operand has already; declare a new "
                 "axis for them, as in 'axis k: 8;'",
                 builtin->name, ranks->name);
    else if (ranks->auto_generics)
        ct_error(l, loc,
                 "'%s' gives each tile of '%s' the same results, so they would change with its "
                 "width, which is 'auto'; use a whole axis, as in 'axis %s: K;'",
                 builtin->name, ranks->name, ranks->name);
    else
        return true;
    return false;
}

/* The identity of `max`. A cast to f8e5m2 would saturate. */
static ct_bits lowest(ct_dtype type)
{
    return type == CT_F8E5M2 ? 0xfc : ct_arith_identity(CT_MAX, type);
}

ct_value *ct_lower_top(ct_lowering *l, const ct_builtin *builtin, ct_loc loc, ct_value *x,
                       ct_axis *axis, const ct_axis *ranks)
{
    if (!x || !check_ranks(l, builtin, loc, x, ranks))
        return NULL;
    ct_builder *b = ct_at(l, loc);
    ct_value *positions = ct_build_argtop(b, x, axis, ranks);
    if (builtin->kind == CT_BUILTIN_ARGTOP)
        return positions;
    ct_value *values = ct_build_top(b, positions);
    if (x->type == CT_F8E4M3 || x->type == CT_F8E8M0) /* which have no infinity */
        values = ct_build_cast(b, CT_F32, values);
    ct_value *rank = ct_build_binary(b, CT_SUB, ranks->op->results[0], ranks->op->operands[0]);
    ct_value *length = ct_build_binary(b, CT_SUB, axis->op->results[1], axis->op->operands[0]);
    return ct_build_ternary(b, CT_SELECT, ct_build_binary(b, CT_LT, rank, length), values,
                            ct_build_const(b, values->type, lowest(values->type)));
}
