/* Casts between element types. They are inline so that a loop over one pair of types reduces to
 * that pair's instructions. A NaN that is narrowed below 32 bits becomes the positive one with
 * every other bit set, as on a GPU. */
#ifndef CT_SUPPORT_CONVERT_H
#define CT_SUPPORT_CONVERT_H

#include "support/dtype.h"

#include <math.h>
#include <string.h>

#define CT_INLINE static inline __attribute__((always_inline))

enum { CT_TF32_DROPPED_BITS = 13 };
/* The least f8e8m0 is a subnormal f32. These are its bits, and those of 1.5 times it. */
enum { CT_E8M0_LEAST = 0x400000, CT_E8M0_FIRST_TIE = 0x600000, CT_E8M0_NAN = 0xff };

CT_INLINE int ct_width_of(ct_dtype type)
{
#define CT_DTYPE_WIDTH(name, spelling, bits, kind) bits,
    static const uint8_t widths[] = {CT_DTYPES(CT_DTYPE_WIDTH)};
#undef CT_DTYPE_WIDTH
    return widths[type];
}

CT_INLINE ct_dtype_kind ct_kind_of(ct_dtype type)
{
#define CT_DTYPE_KIND(name, spelling, bits, kind) CT_KIND_##kind,
    static const ct_dtype_kind kinds[] = {CT_DTYPES(CT_DTYPE_KIND)};
#undef CT_DTYPE_KIND
    return kinds[type];
}

CT_INLINE ct_bits ct_all_ones(ct_dtype type)
{
    return type == CT_BOOL ? 1 : UINT64_MAX >> (64 - ct_width_of(type));
}

CT_INLINE int64_t ct_sign_extend(ct_dtype type, ct_bits bits)
{
    switch (ct_width_of(type)) {
    case 4:
        return (int64_t)(bits ^ 8) - 8;
    case 8:
        return (int8_t)bits;
    case 16:
        return (int16_t)bits;
    case 32:
        return (int32_t)bits;
    default:
        return (int64_t)bits;
    }
}

CT_INLINE float ct_as_f32(ct_bits bits)
{
    uint32_t word = (uint32_t)bits;
    float value;
    memcpy(&value, &word, sizeof value);
    return value;
}

CT_INLINE double ct_as_f64(ct_bits bits)
{
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

CT_INLINE uint32_t ct_f32_bits(float value)
{
    uint32_t word;
    memcpy(&word, &value, sizeof word);
    return word;
}

CT_INLINE ct_bits ct_f64_bits(double value)
{
    ct_bits bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

CT_INLINE uint32_t ct_shift_to_nearest_even(uint32_t word, int dropped)
{
    return (word + (1U << (dropped - 1)) - 1 + (word >> dropped & 1)) >> dropped;
}

/* A float with a smaller exponent range than f32's. The codes leave out the sign. */
typedef struct {
    int width, fraction_bits;
    uint32_t bias;
    uint32_t largest;  /* the largest finite code */
    uint32_t overflow; /* the code for anything larger */
} ct_small_float;

CT_INLINE ct_small_float ct_small_float_of(ct_dtype type)
{
    if (type == CT_F16)
        return (ct_small_float){16, 10, 15, 0x7bff, 0x7c00};
    if (type == CT_F8E4M3)
        return (ct_small_float){8, 3, 7, 0x7e, 0x7e};
    if (type == CT_F4E2M1)
        return (ct_small_float){4, 1, 1, 7, 7};
    return (ct_small_float){8, 2, 15, 0x7b, 0x7b};
}

/* The f32 whose last place is the format's smallest subnormal. */
CT_INLINE float ct_subnormal_anchor(ct_small_float format)
{
    return ct_as_f32((127 + 24 - format.bias - (uint32_t)format.fraction_bits) << 23);
}

/* The exact value of any float type but f64. */
CT_INLINE float ct_widen_to_f32(ct_dtype type, ct_bits bits)
{
    if (type == CT_F32 || type == CT_TF32)
        return ct_as_f32(bits);
    if (type == CT_BF16)
        return ct_as_f32((uint32_t)bits << 16);
    if (type == CT_F8E8M0)
        return bits == CT_E8M0_NAN ? NAN : ct_as_f32(bits ? bits << 23 : CT_E8M0_LEAST);

    ct_small_float format = ct_small_float_of(type);
    uint32_t sign = (uint32_t)bits >> (format.width - 1) << 31;
    uint32_t code = (uint32_t)bits & ((1U << (format.width - 1)) - 1);
    uint32_t aligned = code << (23 - format.fraction_bits);
    float anchor = ct_subnormal_anchor(format);
    uint32_t subnormal = ct_f32_bits(ct_as_f32(ct_f32_bits(anchor) + code) - anchor);
    uint32_t word =
        code >> format.fraction_bits ? aligned + ((127 - format.bias) << 23) : subnormal;
    return ct_as_f32(sign | (code > format.largest ? aligned | 0x7f800000 : word));
}

/* As in ml_dtypes, a tie goes up, and what is not positive or is too large is NaN. */
CT_INLINE uint32_t ct_narrow_to_e8m0(uint32_t word)
{
    if (word == 0 || word >= 0x7f800000)
        return CT_E8M0_NAN;
    return word < CT_E8M0_FIRST_TIE ? 0 : (word + (1U << 22)) >> 23;
}

/* Rounds to any float type but f64. */
CT_INLINE uint32_t ct_narrow_f32(ct_dtype type, float value)
{
    uint32_t word = ct_f32_bits(value);
    uint32_t magnitude = word & 0x7fffffff;
    bool is_nan = magnitude > 0x7f800000;
    if (type == CT_F32)
        return word;
    if (type == CT_F8E8M0)
        return ct_narrow_to_e8m0(word);
    if (type == CT_F4E2M1 && is_nan) /* a zero of the other sign, as in ml_dtypes */
        return ~word >> 31 << 3;
    if (type == CT_BF16)
        return is_nan ? 0x7fff : ct_shift_to_nearest_even(word, 16);
    if (type == CT_TF32)
        return is_nan
                   ? 0x7fffe000
                   : ct_shift_to_nearest_even(word, CT_TF32_DROPPED_BITS) << CT_TF32_DROPPED_BITS;

    ct_small_float format = ct_small_float_of(type);
    uint32_t rebias = (127 - format.bias) << 23;
    float anchor = ct_subnormal_anchor(format);
    uint32_t subnormal = ct_f32_bits(ct_as_f32(magnitude) + anchor) - ct_f32_bits(anchor);
    uint32_t normal = ct_shift_to_nearest_even(magnitude - rebias, 23 - format.fraction_bits);
    uint32_t code = magnitude < rebias + (1U << 23) ? subnormal : normal;
    code = code > format.largest ? format.overflow : code;
    return is_nan ? (1U << (format.width - 1)) - 1 : code | word >> 31 << (format.width - 1);
}

/* Rounding to odd keeps enough to round again, to two or more bits fewer, as if only once. */
CT_INLINE float ct_f64_to_odd_f32(double value)
{
    float nearest = (float)value;
    if ((double)nearest == value || isnan(value))
        return nearest;
    uint32_t toward_zero = ct_f32_bits(nearest) - (fabs((double)nearest) > fabs(value));
    return ct_as_f32(toward_zero | 1);
}

CT_INLINE float ct_u64_to_odd_f32(uint64_t value)
{
    int dropped = value >> 24 ? 40 - __builtin_clzll(value) : 0;
    uint64_t kept = value >> dropped;
    return (float)((kept | (kept << dropped != value)) << dropped);
}

CT_INLINE ct_bits ct_saturate_to_integer(ct_dtype to, double value)
{
    ct_bits ones = ct_all_ones(to);
    double half_range = (double)(UINT64_C(1) << (ct_width_of(to) - 1));
    if (isnan(value))
        return 0;
    if (ct_kind_of(to) == CT_KIND_UNSIGNED)
        return value <= 0 ? 0 : value >= 2 * half_range ? ones : (uint64_t)value;
    if (value >= half_range)
        return ones >> 1;
    return value <= -half_range ? (ones >> 1) + 1 : (uint64_t)(int64_t)value & ones;
}

CT_INLINE ct_bits ct_convert_float(ct_dtype to, ct_dtype from, ct_bits bits)
{
    double value = from == CT_F64 ? ct_as_f64(bits) : (double)ct_widen_to_f32(from, bits);
    if (to == CT_BOOL)
        return value != 0;
    if (ct_kind_of(to) != CT_KIND_FLOAT)
        return ct_saturate_to_integer(to, value);
    if (to == CT_F64)
        return ct_f64_bits(value);
    if (from != CT_F64)
        return ct_narrow_f32(to, ct_widen_to_f32(from, bits));
    return ct_narrow_f32(to, to == CT_F32 ? (float)value : ct_f64_to_odd_f32(value));
}

CT_INLINE ct_bits ct_convert_integer(ct_dtype to, ct_dtype from, ct_bits bits)
{
    int64_t value = ct_kind_of(from) == CT_KIND_SIGNED ? ct_sign_extend(from, bits) : (int64_t)bits;
    if (to == CT_BOOL)
        return bits != 0;
    if (ct_kind_of(to) != CT_KIND_FLOAT)
        return (ct_bits)value & ct_all_ones(to);
    if (to == CT_F64)
        return ct_f64_bits(from == CT_U64 ? (double)bits : (double)value);
    if (to == CT_F32 || ct_width_of(from) <= 16)
        return ct_narrow_f32(to, from == CT_U64 ? (float)bits : (float)value);
    bool negative = from != CT_U64 && value < 0;
    float magnitude = ct_u64_to_odd_f32(negative ? 0 - (uint64_t)value : (uint64_t)value);
    return ct_narrow_f32(to, negative ? -magnitude : magnitude);
}

CT_INLINE ct_bits ct_convert(ct_dtype to, ct_dtype from, ct_bits bits)
{
    if (to == from)
        return bits;
    return ct_kind_of(from) == CT_KIND_FLOAT ? ct_convert_float(to, from, bits)
                                             : ct_convert_integer(to, from, bits);
}

/* Not every pattern of bits is a bool or a tf32. */
CT_INLINE ct_bits ct_reinterpret(ct_dtype to, ct_bits bits)
{
    if (to == CT_BOOL)
        return bits != 0;
    return to == CT_TF32 ? bits >> CT_TF32_DROPPED_BITS << CT_TF32_DROPPED_BITS : bits;
}

#endif
