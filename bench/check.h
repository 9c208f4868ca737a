/* Checks a contender's output before it is timed. */
#ifndef BENCH_CHECK_H
#define BENCH_CHECK_H

#include "operands.h"

/* Fills the output with NaN and launches once. Then every element must be finite, and a sample
 * spread over the whole output must match the workload's reference. */
bool check_against_reference(const contender *c, failure *why);

/* The same check, after which a matrix product's every element must also match `peer`'s. */
bool check_against_peer(const contender *c, const contender *peer, failure *why);

#endif
