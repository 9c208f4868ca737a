/* Times contenders against each other. A GPU's clocks drift with load and heat, so only interleaved
 * runs compare. */
#ifndef BENCH_TIMING_H
#define BENCH_TIMING_H

#include "driver.h"
#include "operands.h"

enum { MAX_CONTENDERS = 24, MAX_ROUNDS = 101 };

typedef struct timing {
    double seconds; /* of one launch: the median of the rounds */
    double spread;  /* their interquartile range, as a share of the median */
} timing;

typedef struct timer {
    const driver *cu; /* NULL to time the CPU device with the host's clock */
    int rounds;
    double burst_seconds; /* roughly how long one contender runs in one round */
} timer;

/* On a GPU, each round replays one CUDA graph of each contender, and a graph's launches rotate over
 * the copies of the operands. The contenders share one stream. */
bool time_interleaved(const timer *t, const contender *contenders, int count, timing *timings,
                      failure *why);

double host_seconds(void);

#endif
