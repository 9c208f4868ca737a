/* The language's types and conversions, and what they do to a value's bound. */
#include "generator.h"

bool is_float(cutile_dtype type)
{
    return cutile_dtype_is_float(type);
}

cutile_dtype promoted(cutile_dtype type)
{
    if (cutile_dtype_bits(type) >= 32 && type != CUTILE_TF32)
        return type;
    return is_float(type) ? CUTILE_F32 : CUTILE_I32;
}

cutile_dtype any_type(generator *g)
{
    if (chance(g, 40))
        return PICK(cutile_dtype, CUTILE_F32, CUTILE_F16, CUTILE_BF16, CUTILE_I32);
    return (cutile_dtype)between(g, CUTILE_BOOL, CUTILE_F8E5M2);
}

cutile_dtype pick_type(generator *g)
{
    return g->style.types[below(g, PALETTE)];
}

cutile_dtype pick_integer_type(generator *g)
{
    return chance(g, 50) ? CUTILE_I32 : (cutile_dtype)between(g, CUTILE_I8, CUTILE_U64);
}

double exact_limit(cutile_dtype type)
{
    switch (type) {
    case CUTILE_BOOL:
        return 1;
    case CUTILE_F4E2M1:
        return 4;
    case CUTILE_F8E5M2:
        return 8;
    case CUTILE_F8E4M3:
        return 16;
    case CUTILE_BF16:
        return 256;
    case CUTILE_F16:
    case CUTILE_TF32:
        return 2048;
    case CUTILE_F32:
        return 0x1p24;
    default:
        return fmin(ldexp(1, cutile_dtype_bits(type) - !is_unsigned(type)) - 1, 0x1p50);
    }
}

value result(const char *text, cutile_dtype type, axis_set axes, double bound)
{
    /* A negative result wraps in an unsigned type. */
    if (!(bound <= exact_limit(type)) || is_unsigned(type))
        bound = is_float(type) || cutile_dtype_bits(type) >= 32
                    ? INFINITY
                    : exact_limit(type) + !is_unsigned(type);
    return (value){text, type, axes, bound, false};
}

value cast(generator *g, value v, cutile_dtype type)
{
    if (v.type == type)
        return v;
    value converted =
        result(TEXT("((%s)%s)", cutile_dtype_name(type), v.text), type, v.axes, v.bound);
    if (is_unsigned(v.type) && v.bound <= exact_limit(type))
        converted.bound = v.bound;
    converted.regroups = v.regroups;
    return converted;
}

value tame(generator *g, value v, cutile_dtype type, double limit)
{
    limit = fmin(limit, exact_limit(type));
    if (cast(g, v, type).bound <= limit)
        return cast(g, v, type);
    int most = (int)fmin(limit, 6);
    const char *whole = cast(g, v, CUTILE_I32).text, *text;
    if (is_unsigned(type))
        text = TEXT("(%s & %d)", whole, most);
    else if (is_float(v.type) && chance(g, 15))
        text = TEXT("fmin(fmax(rint(%s), -%d), %d)", v.text, most, most);
    else if (chance(g, 50))
        text = TEXT("(%s %% %d)", whole, most + 1);
    else
        text = TEXT("((%s & %d) - %d)", whole, most < 2 ? 1 : 3, most < 2 ? 0 : 1);
    return (value){TEXT("((%s)%s)", cutile_dtype_name(type), text), type, v.axes, most, false};
}

cutile_dtype unify(generator *g, value *a, value *b)
{
    cutile_dtype x = promoted(a->type), y = promoted(b->type);
    if (is_float(x) != is_float(y)) {
        value *integer = is_float(x) ? b : a;
        cutile_dtype type = is_float(x) ? x : y;
        if (integer->bound > exact_limit(type))
            integer->bound = INFINITY;
        return type;
    }
    if (is_unsigned(x) != is_unsigned(y)) {
        *b = cast(g, *b, x);
        return x;
    }
    return cutile_dtype_bits(x) >= cutile_dtype_bits(y) ? x : y;
}
