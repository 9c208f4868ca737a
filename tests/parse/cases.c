#include "cases.h"

#include <glob.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

char *read_text(const char *path)
{
    char *text = NULL;
    size_t capacity = 0;
    FILE *file = fopen(path, "rb");
    if (!file || getdelim(&text, &capacity, '\0', file) < 0)
        fail_msg("cannot read %s", path);
    if (file)
        fclose(file);
    return text;
}

static int count_failures(const char *path, bool (*check)(const char *path, const char *text))
{
    char *text = read_text(path);
    char *one = malloc(strlen(text) + 1);
    int failures = 0, lines = 0;
    for (const char *start = text; *start;) {
        const char *divider = strstr(start, "\n// ----");
        size_t length = divider ? (size_t)(divider + 1 - start) : strlen(start);
        memset(one, '\n', (size_t)lines);
        snprintf(one + lines, length + 1, "%s", start);
        failures += !check(path, one);
        for (; length > 0; length--)
            lines += *start++ == '\n';
    }
    free(one);
    free(text);
    return failures;
}

void check_cases(const char *pattern, bool (*check)(const char *path, const char *text))
{
    glob_t found;
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    int failures = 0;
    for (size_t i = 0; i < found.gl_pathc; i++)
        failures += count_failures(found.gl_pathv[i], check);
    globfree(&found);
    assert_int_equal(failures, 0);
}
