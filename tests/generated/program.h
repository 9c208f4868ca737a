/* A kernel, with a description of the arguments of one launch. */
#ifndef TESTS_GENERATED_PROGRAM_H
#define TESTS_GENERATED_PROGRAM_H

#include <cutile/cutile.h>

#include <stdio.h>

enum { MAX_ARGUMENTS = 64, MAX_PARTS = 1024, MAX_DEFINES = 16 };

/* How far two devices' floats may differ: the sum of these. */
typedef struct {
    double relative, absolute;
} tolerance;

typedef struct argument {
    const char *name;
    cutile_mode mode;
    cutile_dtype type;
    int rank;
    int64_t shape[CUTILE_MAX_RANK], strides[CUTILE_MAX_RANK];
    int misalignment; /* elements between an aligned address and the lowest one used */
    /* Elements start as whole numbers from `least` to `most`, or as anything if that is infinite.
     * A scalar is `most`. */
    double least, most;
    int steps; /* if not 0, they mostly rise from `least` to `most`, in about this many steps */
    bool is_settled, is_absent;
    tolerance allowed;
    uint64_t seed;
    const struct argument *same_as; /* an earlier one whose view it repeats, or NULL */
} argument;

/* Names of statements and expressions. A name does not depend on the other parts of its program. */
typedef struct {
    int count;
    uint64_t at[MAX_PARTS];
} part_list;

typedef struct text_block text_block;

typedef struct {
    const char *source;
    bool precise, overlaps_earlier;
    int split; /* for hint.split */
    int argument_count;
    argument arguments[MAX_ARGUMENTS];
    int cpu_define_count;
    const char *cpu_defines[MAX_DEFINES]; /* widths that the GPU is left to choose */
    part_list parts;
    text_block *texts;
} program;

/* A program whose results the language defines. `omitted` parts are left out, or made trivial. */
program *generate_program(uint64_t seed, const part_list *omitted);
program *generate_pipeline_program(uint64_t seed, const part_list *omitted);
program *generate_simt_program(uint64_t seed, const part_list *omitted);

program *create_program(void);
void destroy_program(program *p);
void print_program(const program *p, FILE *file);
/* The text lives as long as the program. */
__attribute__((format(printf, 2, 3))) const char *program_text(program *p, const char *format, ...);

bool is_packed(cutile_dtype type);
bool is_unsigned(cutile_dtype type); /* bool too */
/* How many places in memory a dimension has. */
int64_t stored_size(const argument *tensor, int dimension);

#endif
