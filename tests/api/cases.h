/* Tables of small kernels with their expected results. Each row is a test of its own.
 *
 * A scalar argument is a number. A tensor is "TYPE[EXTENTS] BEFORE -> AFTER", where the two lists
 * of numbers are in row-major order, and a list that is too short repeats. With no extents, the
 * tensor is a vector as long as its longer list. With no BEFORE it starts blank, and "0.." counts
 * up. AFTER is exact, the signs of zeros included; "~>" allows an error of 1e-5, relative to the
 * larger of the value and 1. */
#ifndef TESTS_API_CASES_H
#define TESTS_API_CASES_H

#include "harness.h"

enum { MAX_CASE_ARGUMENTS = 8 };

typedef struct {
    const char *name, *source;
    const char *arguments[MAX_CASE_ARGUMENTS];
} program_case;

void check_program(const program_case *program, bool precise);

/* Runs `test` with each row as its state. A row starts with its name. A pattern on the command line
 * selects rows by name. Gives the exit status. */
int run_rows(int argc, char **argv, void (*test)(void **), const void *rows, size_t row_bytes,
             size_t count);
int run_programs(int argc, char **argv, const program_case *programs, size_t count);

/* The text lasts until the test ends. */
char *format_text(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
