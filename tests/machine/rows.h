/* Runs many per-element expressions in one kernel, through the public API. */
#ifndef CT_TESTS_MACHINE_ROWS_H
#define CT_TESTS_MACHINE_ROWS_H

#include <cutile/cutile.h>

enum { OPERANDS = 3, TYPE_SLOTS = CUTILE_F8E5M2 + 1 };

/* `expression` uses a, b and c, which have type `operand`. */
typedef struct {
    char expression[64];
    cutile_dtype operand, result;
} row;

/* Each type's operands, as zero-extended bits: every pair of edge values, then random ones. */
typedef struct {
    int count;
    uint64_t *bits; /* [TYPE_SLOTS][OPERANDS][count] */
} samples;

samples make_samples(int count);
uint64_t sample_at(const samples *s, cutile_dtype type, int operand, int index);
double value_of(cutile_dtype type, uint64_t bits);
/* Equal bits, or two NaNs. */
bool same_value(cutile_dtype type, uint64_t x, uint64_t y);

/* A contiguous tensor in host memory. */
typedef struct {
    void *data;
    cutile_dtype type;
    int rank;
    int64_t shape[3];
} host_tensor;

/* Runs the source's only kernel, and copies its first `outputs` tensors back. */
void run_kernel(cutile_device *device, const char *source, cutile_compile_options options,
                const host_tensor *tensors, int count, int outputs);
/* Gives the results' bits as [row_count][s->count]; the caller frees them. */
uint64_t *run_rows(cutile_device *device, cutile_compile_options options, const row *rows,
                   int row_count, const samples *s);

#endif
