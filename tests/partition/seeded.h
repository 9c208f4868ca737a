/* Choices from a seed, so that a seed names one case on every machine. */
#ifndef TESTS_PARTITION_SEEDED_H
#define TESTS_PARTITION_SEEDED_H

#include "random.h"

/* Both ends included. */
static inline int random_between(uint64_t *state, int lo, int hi)
{
    return lo + random_below(state, hi - lo + 1);
}

static inline bool random_chance(uint64_t *state, int percent)
{
    return random_below(state, 100) < percent;
}

#define RANDOM_ITEM(state, array) ((array)[random_below((state), CT_COUNT_OF(array))])
#define RANDOM_OF(state, type, ...) RANDOM_ITEM((state), ((type const[]){__VA_ARGS__}))

#endif
