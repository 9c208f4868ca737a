/* Runs a program on the CPU device and on a GPU, and compares all the memory that it was given. */
#ifndef TESTS_GENERATED_COMPARE_H
#define TESTS_GENERATED_COMPARE_H

#include "program.h"

typedef enum {
    AGREED,
    TOO_LARGE, /* the GPU refused a tile, as the language allows */
    DIFFERED,
    REFUSED,
    DEVICE_FAILED, /* the GPU may be unusable from now on */
    BAD_PTX,
    CRASHED,
    OUTCOME_COUNT
} outcome;

typedef struct {
    cutile_device *cpu, *gpu;
    int arch;
    const char *ptxas; /* if set, it must accept the kernel's PTX too */
    bool emits;        /* prints the kernel in `format` */
    cutile_format format;
} comparison;

/* Explains any failure on standard output, after `label`. */
outcome compare_devices(const comparison *how, const program *p, const char *label);

#endif
