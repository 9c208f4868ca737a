/* Runs the front end alone, with default generics. */
#ifndef TESTS_PARSE_FRONT_END_H
#define TESTS_PARSE_FRONT_END_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "parse/parse.h"

typedef struct {
    ct_source source;
    ct_compilation *c; /* the caller destroys it */
    ct_outcome outcome;
    const ct_unit *unit;
    ct_kernel *kernel;                    /* the last one */
    ct_binding bindings[CT_MAX_GENERICS]; /* of that kernel */
} front_end;

/* Parses the text, and instantiates every kernel, even after one is refused. */
void run_front_end(front_end *run, const char *name, const char *text, size_t length);
void print_diagnostics(const front_end *run);

#endif
