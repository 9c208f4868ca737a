/* The values of the per-element functions other than select and the casts. ct_arith_eval and the
 * CPU device's loops both inline this one definition. Which NaN a function gives is unspecified. */
#ifndef CT_SUPPORT_ELEMENT_H
#define CT_SUPPORT_ELEMENT_H

#include "support/arith.h"
#include "support/convert.h"

CT_INLINE bool ct_integer_less(ct_dtype type, ct_bits x, ct_bits y)
{
    return ct_kind_of(type) == CT_KIND_SIGNED ? ct_sign_extend(type, x) < ct_sign_extend(type, y)
                                              : x < y;
}

CT_INLINE ct_bits ct_integer_divide(ct_dtype type, ct_bits x, ct_bits y)
{
    if (y == 0)
        return 0;
    if (ct_kind_of(type) != CT_KIND_SIGNED)
        return x / y;
    if (y == ct_all_ones(type)) /* C leaves the most negative value over -1 undefined */
        return 0 - x;
    return (ct_bits)(ct_sign_extend(type, x) / ct_sign_extend(type, y));
}

CT_INLINE ct_bits ct_integer_ceiling(ct_dtype type, ct_bits x, ct_bits y)
{
    ct_bits quotient = ct_integer_divide(type, x, y);
    bool inexact = y != 0 && ((x - quotient * y) & ct_all_ones(type)) != 0;
    return quotient + (inexact && ct_integer_less(type, x, 0) == ct_integer_less(type, y, 0));
}

CT_INLINE ct_bits ct_integer_high_product(ct_dtype type, ct_bits x, ct_bits y)
{
    if (ct_kind_of(type) == CT_KIND_SIGNED)
        return (ct_bits)((__int128)ct_sign_extend(type, x) * ct_sign_extend(type, y) >>
                         ct_width_of(type));
    return (ct_bits)((unsigned __int128)x * y >> ct_width_of(type));
}

/* The result may have stray bits above the type's width. A negative shift count, zero-extended, is
 * out of range like any large one. */
CT_INLINE ct_bits ct_integer_element(ct_arith fn, ct_dtype type, ct_bits x, ct_bits y)
{
    ct_bits width = (ct_bits)ct_width_of(type);
    switch (fn) {
    case CT_ADD:
        return x + y;
    case CT_SUB:
        return x - y;
    case CT_MUL:
        return x * y;
    case CT_DIV:
        return ct_integer_divide(type, x, y);
    case CT_REM:
        return x - ct_integer_divide(type, x, y) * y;
    case CT_CDIV:
        return ct_integer_ceiling(type, x, y);
    case CT_NEG:
        return 0 - x;
    case CT_AND:
        return x & y;
    case CT_OR:
        return x | y;
    case CT_XOR:
        return x ^ y;
    case CT_NOT:
        return ~x;
    case CT_SHL:
        return y < width ? x << y : 0;
    case CT_SHR:
        if (ct_kind_of(type) == CT_KIND_SIGNED)
            return (ct_bits)(ct_sign_extend(type, x) >> (y < width ? y : 63));
        return y < width ? x >> y : 0;
    case CT_EQ:
        return x == y;
    case CT_NE:
        return x != y;
    case CT_LT:
        return ct_integer_less(type, x, y);
    case CT_LE:
        return !ct_integer_less(type, y, x);
    case CT_ABS:
        return ct_integer_less(type, x, 0) ? 0 - x : x;
    case CT_MIN:
        return ct_integer_less(type, x, y) ? x : y;
    case CT_MAX:
        return ct_integer_less(type, x, y) ? y : x;
    case CT_POPCOUNT:
        return (ct_bits)__builtin_popcountll(x);
    case CT_CLZ:
        return x ? (ct_bits)__builtin_clzll(x) - (64 - width) : width;
    case CT_MULHI:
        return ct_integer_high_product(type, x, y);
    default:
        return 0;
    }
}

#define CT_LIBM_CASE(name, function, bits_of, suffix) \
    case CT_##name:                                   \
        return bits_of(function##suffix(x));

/* Equal values differ at most in a zero's sign, so their bits' union is the lower one, and their
 * intersection the higher. */
#define CT_DEFINE_FLOAT_ELEMENT(name, real, bits_of, suffix)                          \
    CT_INLINE ct_bits name##_extreme(real x, real y, bool highest)                    \
    {                                                                                 \
        real chosen = (highest ? x > y : x < y) || isnan(x) ? x : y;                  \
        return x != y    ? bits_of(chosen)                                            \
               : highest ? bits_of(x) & bits_of(y)                                    \
                         : bits_of(x) | bits_of(y);                                   \
    }                                                                                 \
    CT_INLINE ct_bits name(ct_arith fn, real x, real y, real z)                       \
    {                                                                                 \
        switch (fn) {                                                                 \
        case CT_ADD:                                                                  \
            return bits_of(x + y);                                                    \
        case CT_SUB:                                                                  \
            return bits_of(x - y);                                                    \
        case CT_MUL:                                                                  \
            return bits_of((x) * (y));                                                \
        case CT_DIV:                                                                  \
        case CT_APPROX_DIV:                                                           \
            return bits_of(x / y);                                                    \
        case CT_NEG:                                                                  \
            return bits_of(-x);                                                       \
        case CT_EQ:                                                                   \
            return x == y;                                                            \
        case CT_NE:                                                                   \
            return x != y;                                                            \
        case CT_LT:                                                                   \
            return x < y;                                                             \
        case CT_LE:                                                                   \
            return x <= y;                                                            \
        case CT_MIN:                                                                  \
        case CT_MAX:                                                                  \
            return name##_extreme(x, y, fn == CT_MAX);                                \
        case CT_FMIN:                                                                 \
        case CT_FMAX:                                                                 \
            return name##_extreme(isnan(x) ? y : x, isnan(y) ? x : y, fn == CT_FMAX); \
        case CT_FMA:                                                                  \
            return bits_of(fma##suffix(x, y, z));                                     \
        case CT_FMOD:                                                                 \
            return bits_of(fmod##suffix(x, y));                                       \
        case CT_POW:                                                                  \
            return bits_of(pow##suffix(x, y));                                        \
        case CT_ATAN2:                                                                \
            return bits_of(atan2##suffix(x, y));                                      \
        case CT_RSQRT:                                                                \
            return bits_of((real)(1 / sqrt((double)x)));                              \
        case CT_ISNAN:                                                                \
            return isnan(x) != 0;                                                     \
        case CT_ISINF:                                                                \
            return isinf(x) != 0;                                                     \
            CT_LIBM_CASE(ABS, fabs, bits_of, suffix)                                  \
            CT_LIBM_CASE(EXP, exp, bits_of, suffix)                                   \
            CT_LIBM_CASE(EXP2, exp2, bits_of, suffix)                                 \
            CT_LIBM_CASE(EXPM1, expm1, bits_of, suffix)                               \
            CT_LIBM_CASE(LOG, log, bits_of, suffix)                                   \
            CT_LIBM_CASE(LOG2, log2, bits_of, suffix)                                 \
            CT_LIBM_CASE(LOG1P, log1p, bits_of, suffix)                               \
            CT_LIBM_CASE(SQRT, sqrt, bits_of, suffix)                                 \
            CT_LIBM_CASE(SIN, sin, bits_of, suffix)                                   \
            CT_LIBM_CASE(COS, cos, bits_of, suffix)                                   \
            CT_LIBM_CASE(TAN, tan, bits_of, suffix)                                   \
            CT_LIBM_CASE(SINH, sinh, bits_of, suffix)                                 \
            CT_LIBM_CASE(COSH, cosh, bits_of, suffix)                                 \
            CT_LIBM_CASE(TANH, tanh, bits_of, suffix)                                 \
            CT_LIBM_CASE(ERF, erf, bits_of, suffix)                                   \
            CT_LIBM_CASE(FLOOR, floor, bits_of, suffix)                               \
            CT_LIBM_CASE(CEIL, ceil, bits_of, suffix)                                 \
            CT_LIBM_CASE(ROUND, round, bits_of, suffix)                               \
            CT_LIBM_CASE(RINT, rint, bits_of, suffix)                                 \
            CT_LIBM_CASE(TRUNC, trunc, bits_of, suffix)                               \
        default:                                                                      \
            return 0;                                                                 \
        }                                                                             \
    }

CT_DEFINE_FLOAT_ELEMENT(ct_f32_element, float, ct_f32_bits, f)
CT_DEFINE_FLOAT_ELEMENT(ct_f64_element, double, ct_f64_bits, )

/* `type` is the first operand's. Operands past the function's arity are ignored. */
CT_INLINE ct_bits ct_element(ct_arith fn, ct_dtype type, ct_bits x, ct_bits y, ct_bits z)
{
    if (type == CT_F32)
        return ct_f32_element(fn, ct_as_f32(x), ct_as_f32(y), ct_as_f32(z));
    if (type == CT_F64)
        return ct_f64_element(fn, ct_as_f64(x), ct_as_f64(y), ct_as_f64(z));
    return ct_integer_element(fn, type, x, y) & ct_all_ones(type);
}

#endif
