#include "noise.h"

#include <math.h>
#include <stdlib.h>

/* SplitMix64. */
uint64_t next_random(uint64_t *state)
{
    uint64_t z = *state += 0x9e3779b97f4a7c15u;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9u;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebu;
    return z ^ (z >> 31);
}

static float random_normal(uint64_t *state)
{
    uint64_t bits = next_random(state);
    float radius = sqrtf(-2 * logf((float)((bits >> 40) + 1) * 0x1p-24f));
    return radius * cosf((float)(bits & 0xffffff) * 0x1p-24f * 2 * (float)M_PI);
}

bf16 *noise_create(void)
{
    bf16 *noise = malloc(NOISE_PERIOD * sizeof *noise);
    uint64_t state = 1;
    for (int i = 0; noise && i < NOISE_PERIOD; i++) {
        float value = random_normal(&state);
        uint32_t bits;
        memcpy(&bits, &value, sizeof bits);
        noise[i] = (bf16)((bits + 0x8000) >> 16);
    }
    return noise;
}
