/* Random normal bf16 data. Every input is a stretch of one cycle of values, so the host knows any
 * element of a huge tensor without holding a copy. */
#ifndef BENCH_NOISE_H
#define BENCH_NOISE_H

#include <stdint.h>
#include <string.h>

/* A prime, so that no row or tile size is a multiple of the period. */
enum { NOISE_PERIOD = 2097143 };

typedef uint16_t bf16;

static inline float bf16_value(bf16 bits)
{
    uint32_t wide = (uint32_t)bits << 16;
    float value;
    memcpy(&value, &wide, sizeof value);
    return value;
}

uint64_t next_random(uint64_t *state);

/* NOISE_PERIOD values, which the caller frees; NULL if there is no memory. */
bf16 *noise_create(void);

#endif
