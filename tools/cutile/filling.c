/* Made-up contents for tensors. A GPU runs faster on zeros, so timing needs noise. */
#include "arguments.h"

#include <math.h>
#include <stdlib.h>

/* Not a power of two, so that rows do not repeat. Even, for the 4-bit types. */
enum { PERIOD = 1000018 };

/* SplitMix64. */
static uint64_t next_random(uint64_t *state)
{
    uint64_t z = *state += 0x9e3779b97f4a7c15U;
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

/* The sum of four uniform values is near enough to normal. */
static float next_normal(uint64_t *state)
{
    uint64_t bits = next_random(state), sum = 0;
    for (int i = 0; i < 4; i++)
        sum += bits >> (16 * i) & UINT16_MAX;
    return ((float)sum / UINT16_MAX - 2) * sqrtf(3);
}

static size_t pattern_bytes(const cutile_tensor *tensor)
{
    size_t period = (size_t)PERIOD * (size_t)cutile_dtype_bits(tensor->type) / 8;
    return period < cutile_tensor_bytes(tensor) ? period : cutile_tensor_bytes(tensor);
}

static exit_status repeat(const cutile_tensor *tensor, const void *pattern)
{
    size_t total = cutile_tensor_bytes(tensor), period = pattern_bytes(tensor);
    for (size_t at = 0; at < total; at += period)
        TRY(CALL(cutile_copy_to_device, tensor->device, (char *)tensor->data + at, pattern,
                 total - at < period ? total - at : period, NULL));
    return SUCCEEDED;
}

static void make_noise(uint8_t *pattern, size_t bytes, cutile_dtype type, uint64_t state)
{
    if (!cutile_dtype_is_float(type) || type == CUTILE_F4E2M1) {
        for (size_t at = 0; at < bytes; at++)
            pattern[at] = (uint8_t)(next_random(&state) & (type == CUTILE_BOOL ? 1 : UINT8_MAX));
        return;
    }
    for (size_t at = 0; at < bytes; at += (size_t)cutile_dtype_bits(type) / 8) {
        float value = type == CUTILE_F8E8M0 ? exp2f(next_normal(&state)) : next_normal(&state);
        cutile_convert(pattern + at, type, &value, CUTILE_F32, 1, NULL);
    }
}

exit_status fill_with_noise(const cutile_tensor *tensor, uint64_t seed)
{
    void *pattern;
    TRY(allocate_zeros(pattern_bytes(tensor), &pattern));
    make_noise(pattern, pattern_bytes(tensor), tensor->type, seed);
    exit_status status = repeat(tensor, pattern);
    free(pattern);
    return status;
}

exit_status fill_with_zeros(const cutile_tensor *tensor)
{
    void *pattern;
    TRY(allocate_zeros(pattern_bytes(tensor), &pattern));
    exit_status status = repeat(tensor, pattern);
    free(pattern);
    return status;
}
