/* Reads files of cases, which lines of `// ----` separate. */
#ifndef TESTS_PARSE_CASES_H
#define TESTS_PARSE_CASES_H

#include <stdbool.h>

/* The caller frees the text. Fails the test if the file cannot be read. */
char *read_text(const char *path);

/* Calls `check` on each case of each file that matches `pattern`, and fails the test if any call
 * gives false. A case is preceded by empty lines, so that it has its file's line numbers. */
void check_cases(const char *pattern, bool (*check)(const char *path, const char *text));

#endif
