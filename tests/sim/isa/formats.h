/* Floating-point formats. They are written from the PTX manual, and share no code with the library,
 * so that comparing the simulator with the CPU device tests both. */
#ifndef SIM_ISA_FORMATS_H
#define SIM_ISA_FORMATS_H

#include "ptx/program.h"

#include <math.h>
#include <string.h>

/* `type` is a scalar float type. */
double sim_decode(sim_type type, uint64_t bits);
/* A NaN becomes the canonical one. With `finite`, infinities become the largest number. */
uint64_t sim_encode(sim_type type, long double value, sim_rounding rounding, bool finite);

static inline float sim_f32(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline uint32_t sim_f32_bits(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float sim_from_bf16(uint32_t bits)
{
    return sim_f32(bits << 16);
}

static inline float sim_from_f16(uint32_t bits)
{
    uint32_t magnitude = bits & 0x7fff;
    uint32_t normal = (magnitude << 13) + ((127u - 15) << 23);
    uint32_t wide = magnitude >= 0x7c00  ? magnitude << 13 | 0x7f800000
                    : magnitude >= 0x400 ? normal
                                         : sim_f32_bits((float)(int32_t)magnitude * 0x1p-24f);
    return sim_f32(wide | (bits & 0x8000) << 16);
}

static inline float sim_from_e5m2(uint32_t bits)
{
    return sim_from_f16(bits << 8);
}

static inline float sim_from_e4m3(uint32_t bits)
{
    float scaled = sim_from_f16((bits & 0x80) << 8 | (bits & 0x7f) << 7);
    return (bits & 0x7f) == 0x7f ? NAN : scaled * 256;
}

/* These two round to nearest. */

static inline uint32_t sim_to_bf16(float value)
{
    uint32_t bits = sim_f32_bits(value);
    return isnan(value) ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

static inline uint32_t sim_to_f16(float value)
{
    uint32_t bits = sim_f32_bits(value), magnitude = bits & 0x7fffffff;
    /* Adding a half leaves units of 2^-24 in the low bits. */
    uint32_t subnormal = sim_f32_bits(sim_f32(magnitude) + 0.5f) - sim_f32_bits(0.5f);
    uint32_t normal = (magnitude - ((127u - 15) << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    uint32_t narrow = magnitude < 0x38800000 ? subnormal : normal < 0x7c00 ? normal : 0x7c00;
    return isnan(value) ? 0x7fff : narrow | (bits >> 16 & 0x8000);
}

static inline float sim_flush(float value)
{
    return fabsf(value) < 0x1p-126f ? copysignf(0, value) : value;
}

/* Every f32 instruction gives the same NaN. */
static inline float sim_canonical(float value)
{
    return isnan(value) ? sim_f32(0x7fffffff) : value;
}

#endif
