/* Seeded random numbers and element values for property tests. */
#ifndef TESTS_SUPPORT_RANDOM_H
#define TESTS_SUPPORT_RANDOM_H

#include "support/compilation.h"
#include "support/convert.h"

/* SplitMix64. */
static inline uint64_t random_word(uint64_t *state)
{
    uint64_t word = *state += UINT64_C(0x9e3779b97f4a7c15);
    word = (word ^ word >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    word = (word ^ word >> 27) * UINT64_C(0x94d049bb133111eb);
    return word ^ word >> 31;
}

static inline int random_below(uint64_t *state, int limit)
{
    return (int)(random_word(state) % (uint64_t)limit);
}

/* Favours the values at which arithmetic changes its behaviour. */
static inline ct_bits random_element(uint64_t *state, ct_dtype type)
{
    static const double edges[] = {0,  -0.0, 1,   -1,  2,    0.5,   -2.5,     31,        32,
                                   63, 64,   255, 448, 1e-7, 65520, INFINITY, -INFINITY, NAN};
    switch (random_below(state, 3)) {
    case 0:
        return ct_bits_from_double(type, edges[random_below(state, CT_COUNT_OF(edges))]);
    case 1:
        return ct_bits_from_int(type, random_below(state, 41) - 20);
    default:
        return ct_reinterpret(type, random_word(state) & ct_all_ones(type));
    }
}

static inline ct_dtype random_value_type(uint64_t *state)
{
    for (;;) {
        ct_dtype type = (ct_dtype)random_below(state, CT_DTYPE_COUNT);
        if (ct_dtype_bits(type) >= 8)
            return type;
    }
}

/* Equal bits, or both NaN. */
static inline bool is_same_element(ct_dtype type, ct_bits a, ct_bits b)
{
    return a == b || (isnan(ct_bits_to_double(type, a)) && isnan(ct_bits_to_double(type, b)));
}

#endif
