/* Small thread programs that between them use every part of the builder. */
#ifndef CT_TESTS_MACHINE_PROGRAMS_H
#define CT_TESTS_MACHINE_PROGRAMS_H

#include "codegen/machine/tensor_core.h"

typedef struct {
    const char *name;
    void (*build)(ct_machine *m);
    int threads;
    int min_blocks;
    int cluster;
    bool needs_hopper;
} test_program;

extern const test_program test_programs[];
extern const int test_program_count;

/* The address of this thread's `bytes` in the buffer that a new parameter points to. */
ct_reg *own_bytes(ct_machine *m, int bytes);
ct_reg *yes(ct_machine *m);
ct_reg *load_input(ct_machine *m, ct_dtype type);
void store_output(ct_machine *m, ct_reg *value);

#endif
