/* The benchmark's suites, and the choice of cases from the command line. */
#ifndef BENCH_CASES_H
#define BENCH_CASES_H

#include "failure.h"
#include "workload.h"

enum { MAX_CASES = 256 };

typedef struct bench_case {
    const char *suite;
    const workload *workload;
    int64_t sizes[MAX_SIZES];
    char name[112]; /* "matmul/4096x4096x4096" */
} bench_case;

typedef struct case_list {
    int count;
    bench_case cases[MAX_CASES];
} case_list;

/* Appends what `selector` names: a suite, `all`, a kernel with sizes, or else every case whose name
 * contains it. With `tiny`, sizes shrink to what a CPU or the simulator does in a moment. */
bool select_cases(case_list *list, const char *selector, bool tiny, failure *why);

#endif
