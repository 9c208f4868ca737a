#include "isa/formats.h"

double sim_decode(sim_type type, uint64_t bits)
{
    double wide;
    switch (type) {
    case SIM_F16:
        return sim_from_f16((uint32_t)bits);
    case SIM_BF16:
        return sim_from_bf16((uint32_t)bits);
    case SIM_E4M3:
        return sim_from_e4m3((uint32_t)bits);
    case SIM_E5M2:
        return sim_from_e5m2((uint32_t)bits);
    case SIM_F64:
        memcpy(&wide, &bits, sizeof wide);
        return wide;
    default:
        return sim_f32((uint32_t)bits);
    }
}

typedef struct {
    int exponent_bits, fraction_bits;
} format;

static const format formats[SIM_TYPE_COUNT] = {
    [SIM_F16] = {5, 10},  [SIM_BF16] = {8, 7}, [SIM_TF32] = {8, 10}, [SIM_F32] = {8, 23},
    [SIM_F64] = {11, 52}, [SIM_E4M3] = {4, 3}, [SIM_E5M2] = {5, 2},
};

/* The exponent and fraction fields, which may overflow. */
static uint64_t encode_magnitude(format f, long double magnitude, sim_rounding rounding)
{
    int lowest = 2 - (1 << (f.exponent_bits - 1));
    int exponent = magnitude == 0 ? lowest : ilogbl(magnitude);
    exponent = exponent < lowest ? lowest : exponent;
    long double scaled = scalbnl(magnitude, f.fraction_bits - exponent);
    uint64_t units = (uint64_t)scaled;
    long double rest = scaled - (long double)units;
    if (rounding == SIM_NEAREST)
        units += rest > 0.5L || (rest == 0.5L && units % 2);
    else if (rounding == SIM_NEAREST_AWAY)
        units += rest >= 0.5L;
    else if (rounding == SIM_UP)
        units += rest > 0;
    return ((uint64_t)(exponent - lowest) << f.fraction_bits) + units;
}

uint64_t sim_encode(sim_type type, long double value, sim_rounding rounding, bool finite)
{
    format f = formats[type];
    int padding = sim_types[type].bits - 1 - f.exponent_bits - f.fraction_bits;
    uint64_t sign = UINT64_C(1) << (f.exponent_bits + f.fraction_bits);
    if (isnan(value))
        return (sign - 1) << padding;

    bool negative = signbit(value);
    if (rounding == (negative ? SIM_UP : SIM_DOWN))
        rounding = SIM_TO_ZERO;
    else if (rounding == SIM_DOWN)
        rounding = SIM_UP;
    /* e4m3 has no infinity, and one NaN. */
    uint64_t beyond = type == SIM_E4M3 ? sign - 1 : sign - (UINT64_C(1) << f.fraction_bits);
    uint64_t bits = isinf(value) ? beyond : encode_magnitude(f, fabsl(value), rounding);
    if (bits >= beyond)
        bits = finite || (rounding == SIM_TO_ZERO && !isinf(value)) ? beyond - 1 : beyond;
    return (bits | (negative ? sign : 0)) << padding;
}
