/* What each benchmarked kernel computes: its tensors, its cost, and a reference in plain C. */
#ifndef BENCH_WORKLOAD_H
#define BENCH_WORKLOAD_H

#include "noise.h"

#include <stdbool.h>

enum { MAX_SIZES = 4, MAX_TENSORS = 4 };

typedef enum peer_kind { PEER_NONE, PEER_CEILING, PEER_CUBLAS_KN, PEER_CUBLAS_NK } peer_kind;

typedef struct shape {
    int rank;
    int64_t extents[MAX_SIZES];
} shape;

typedef struct problem problem;

typedef struct expectation {
    double value;
    double slack; /* the error allowed on top of rounding the result */
} expectation;

typedef struct workload {
    const char *name; /* of the kernel and of its file */
    const char *size_names;
    int size_count;
    peer_kind peer;
    int64_t tiny_sizes[MAX_SIZES];
    void (*describe)(problem *p);
    expectation (*reference)(const problem *p, int64_t output_index);
} workload;

/* A workload at given sizes. The kernel takes the output, the inputs, then the scalar if any. */
struct problem {
    const workload *workload;
    int64_t sizes[MAX_SIZES];
    const bf16 *noise;
    int tensor_count;
    shape shapes[MAX_TENSORS];
    bool has_scalar;
    float scalar;
    double flops;          /* of matrix products only */
    double bytes;          /* each tensor moved once */
    double reference_cost; /* elements that the reference reads for one output */
};

const workload *workload_at(int index); /* NULL past the last */
const workload *workload_named(const char *name);

problem problem_make(const workload *w, const int64_t *sizes, const bf16 *noise);
int64_t shape_elements(const shape *s);

/* Where in the noise an input starts. The references read copy 0. */
int64_t noise_start(int tensor, int copy);

#endif
