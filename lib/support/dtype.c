#include "support/dtype.h"

#include "support/convert.h"

const char *ct_dtype_name(ct_dtype type)
{
#define SPELLING(name, spelling, bits, kind) spelling,
    static const char *const spellings[] = {CT_DTYPES(SPELLING)};
    return spellings[type];
}

int ct_dtype_bits(ct_dtype type)
{
    return ct_width_of(type);
}

int ct_dtype_bytes(ct_dtype type)
{
    return (ct_width_of(type) + 7) / 8;
}

ct_dtype_kind ct_dtype_kind_of(ct_dtype type)
{
    return ct_kind_of(type);
}

bool ct_dtype_is_float(ct_dtype type)
{
    return ct_kind_of(type) == CT_KIND_FLOAT;
}

bool ct_dtype_is_integer(ct_dtype type)
{
    return ct_kind_of(type) == CT_KIND_SIGNED || ct_kind_of(type) == CT_KIND_UNSIGNED;
}

bool ct_dtype_is_signed(ct_dtype type)
{
    return ct_kind_of(type) == CT_KIND_SIGNED;
}

ct_dtype ct_dtype_loaded(ct_dtype type)
{
    return type == CT_I4 ? CT_I8 : type == CT_U4 ? CT_U8 : type == CT_F4E2M1 ? CT_F16 : type;
}

/* Significant bits, and for a float the exponents of its largest and smallest powers of two. */
typedef struct {
    int digits, highest, lowest;
} value_range;

static value_range range_of(ct_dtype type)
{
    static const value_range floats[CT_DTYPE_COUNT] = {
        [CT_F16] = {11, 15, -24},     [CT_BF16] = {8, 127, -133}, [CT_F32] = {24, 127, -149},
        [CT_F64] = {53, 1023, -1074}, [CT_F8E4M3] = {4, 8, -9},   [CT_F8E5M2] = {3, 15, -16},
        [CT_TF32] = {11, 127, -136},  [CT_F4E2M1] = {2, 2, -1},   [CT_F8E8M0] = {1, 127, -127},
    };
    if (ct_dtype_is_float(type))
        return floats[type];
    int digits = type == CT_BOOL ? 1 : ct_width_of(type) - ct_dtype_is_signed(type);
    return (value_range){digits, digits, 0};
}

bool ct_dtype_holds(ct_dtype wide, ct_dtype narrow)
{
    if (wide == CT_F8E8M0 || wide == CT_F4E2M1) /* they lack 0, or NaN */
        return narrow == wide;
    if (!ct_dtype_is_float(wide) &&
        (ct_dtype_is_float(narrow) || (ct_dtype_is_signed(narrow) && !ct_dtype_is_signed(wide))))
        return false;
    value_range outer = range_of(wide);
    value_range inner = range_of(narrow);
    return outer.digits >= inner.digits && outer.highest >= inner.highest &&
           outer.lowest <= inner.lowest;
}

ct_bits ct_bits_cast(ct_dtype to, ct_dtype from, ct_bits bits)
{
    return ct_convert(to, from, bits);
}

ct_bits ct_bits_from_int(ct_dtype type, int64_t value)
{
    return ct_bits_cast(type, CT_I64, (ct_bits)value);
}

ct_bits ct_bits_from_double(ct_dtype type, double value)
{
    return ct_bits_cast(type, CT_F64, ct_f64_bits(value));
}

int64_t ct_bits_to_int(ct_dtype type, ct_bits bits)
{
    return (int64_t)ct_bits_cast(CT_I64, type, bits);
}

double ct_bits_to_double(ct_dtype type, ct_bits bits)
{
    return ct_as_f64(ct_bits_cast(CT_F64, type, bits));
}
