/* The CPU's checking mode. Each case in findings/ gives exactly what its comments name, on their
 * lines: `// found: ` for a finding, and `// note: ` for the earlier of two stores. */
#include <string.h>

#include "../parse/cases.h"
#include "../parse/launching.h"

static const char *marker_of(const cutile_diagnostic *diagnostic)
{
    return diagnostic->severity == CUTILE_SEVERITY_NOTE ? "// note: " : "// found: ";
}

static bool is_expected(const char *text, const cutile_diagnostic *diagnostic)
{
    for (int line = 1; line < diagnostic->line; line++)
        text = strchr(text, '\n') + 1;
    const char *end = strchrnul(text, '\n'), *marker = marker_of(diagnostic);
    for (const char *at = strstr(text, marker); at && at < end; at = strstr(at, marker)) {
        at += strlen(marker);
        const char *next = strstr(at, " // ");
        size_t length = (size_t)((next && next < end ? next : end) - at);
        if (memmem(diagnostic->message, strlen(diagnostic->message), at, length))
            return true;
    }
    return false;
}

static int count_of(const char *text, const char *word)
{
    int count = 0;
    for (; (text = strstr(text, word)); text++)
        count++;
    return count;
}

static bool gives_its_findings(const char *path, const char *text)
{
    cutile_error *error = NULL;
    cutile_compile_options options = {.file_name = path, .checks = CUTILE_CHECK_ALL};
    int missing = count_of(text, "// found: ") + count_of(text, "// note: ");
    bool is_right = run_case(text, options, &error) == (missing ? CUTILE_CHECK_FAILED : CUTILE_OK);
    for (int i = 0; error && cutile_error_diagnostic(error, i); i++, missing--)
        is_right &= is_expected(text, cutile_error_diagnostic(error, i));
    if (!is_right || missing)
        print_error("%s: for the case at line %zu, got:\n%s\n", path, strspn(text, "\n") + 1,
                    error ? cutile_error_message(error) : "nothing");
    cutile_error_destroy(error);
    return is_right && !missing;
}

static void cases_give_their_findings(void **state)
{
    check_cases("findings/*.tile", gives_its_findings);
}

static void each_kind_can_be_asked_for_alone(void **state)
{
    static const char source[] =
        "kernel k(atomic i32 y[L], i32 zero, i32 one) partition(i: 4 by 2) {\n"
        "    i32 v = y[-one];\n"
        "    y[L] = 1;\n"
        "    y[i / 2] = 1;\n"
        "    y[9] += (f32)zero / zero;\n"
        "}";
    static const uint32_t kinds[] = {CUTILE_CHECK_LOADS, CUTILE_CHECK_STORES,
                                     CUTILE_CHECK_COLLISIONS, CUTILE_CHECK_NAN};
    for (int i = 0; i < (int)COUNT_OF(kinds); i++) {
        const cutile_error *error = FAILS(CUTILE_CHECK_FAILED, "", run_case, source,
                                          (cutile_compile_options){.checks = kinds[i]});
        assert_non_null(cutile_error_diagnostic(error, 0));
        for (int n = 0; cutile_error_diagnostic(error, n); n++)
            assert_int_equal(cutile_error_diagnostic(error, n)->line, 2 + i);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(cases_give_their_findings),
                                       TEST(each_kind_can_be_asked_for_alone)};
    return RUN_TESTS(tests);
}
