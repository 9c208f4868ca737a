/* The streaming ceiling: the fastest of several plain bf16 adds with 16-byte accesses. They are
 * written in PTX, so that they owe nothing to the compiler under test. */
#ifndef BENCH_CEILING_H
#define BENCH_CEILING_H

#include "timing.h"

typedef struct streaming_add {
    const driver *cu;
    CUfunction function;
    int threads, vectors; /* a block's threads, and a thread's 16-byte vectors of each tensor */
    bool bypasses_l1;
} streaming_add;

typedef struct ceiling {
    CUmodule module;
    operands operands;
    streaming_add fastest;
    contender contender; /* refers to the fields above */
    timing timing;
} ceiling;

/* `c->operands` must hold an add whose length is a multiple of 32768. Destroy the ceiling even if
 * this fails. */
bool ceiling_find(ceiling *c, const timer *t, failure *why);
void ceiling_destroy(ceiling *c, const driver *cu);

/* The PTX of all the adds, which the caller frees; NULL if there is no memory. */
char *ceiling_ptx(void);

#endif
