/* Launches for the suites whose cases are `.tile` files. */
#ifndef TESTS_PARSE_LAUNCHING_H
#define TESTS_PARSE_LAUNCHING_H

#include "harness.h"

/* Runs the text's last kernel on a tensor of 64 i32 zeros, 0 and 1, and waits. The caller destroys
 * any error. */
cutile_status run_case(const char *text, cutile_compile_options options, cutile_error **error);

/* Whether no `assert` fails in run_case: in ordinary code, and also in the CPU's checking mode or
 * in the simulator's debug code. */
bool assertions_hold(const char *path, const char *text);

#endif
