#include "support/arith.h"

#include "support/element.h"

static const struct {
    const char *spelling;
    int arity;
    unsigned flags;
} functions[] = {
#define ROW(name, spelling, arity, flags) {spelling, arity, flags},
    CT_ARITHS(ROW)
#undef ROW
};

const char *ct_arith_name(ct_arith fn)
{
    return functions[fn].spelling;
}

int ct_arith_arity(ct_arith fn)
{
    return functions[fn].arity;
}

unsigned ct_arith_flags(ct_arith fn)
{
    return functions[fn].flags;
}

bool ct_arith_accepts(ct_arith fn, ct_dtype type)
{
    unsigned classes = ct_dtype_bits(type) < 8 ? 0 : CT_ON_ANY;
    if (type == CT_BOOL)
        classes |= CT_ON_BOOL;
    else if (type == CT_F32 || type == CT_F64)
        classes |= CT_ON_FLOAT;
    else if (ct_dtype_is_integer(type) && ct_dtype_bits(type) >= 32)
        classes |= CT_ON_INT;
    return (functions[fn].flags & classes) != 0;
}

ct_bits ct_arith_eval(ct_arith fn, ct_dtype result, const ct_dtype *types, const ct_bits *operands)
{
    int arity = functions[fn].arity;
    switch (fn) {
    case CT_SELECT:
        return operands[0] ? operands[1] : operands[2];
    case CT_CAST:
        return ct_bits_cast(result, types[0], operands[0]);
    case CT_BITCAST:
        return ct_reinterpret(result, operands[0]);
    default:
        return ct_element(fn, types[0], operands[0], arity > 1 ? operands[1] : 0,
                          arity > 2 ? operands[2] : 0);
    }
}

ct_bits ct_arith_identity(ct_arith fn, ct_dtype type)
{
    switch (fn) {
    case CT_MUL:
        return ct_bits_from_int(type, 1);
    case CT_MIN:
        return ct_bits_from_double(type, INFINITY);
    case CT_MAX:
        return type == CT_BOOL ? 0 : ct_bits_from_double(type, -INFINITY);
    case CT_AND:
        return ct_all_ones(type);
    default:
        return 0;
    }
}
