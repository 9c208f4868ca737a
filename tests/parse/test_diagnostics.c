/* Every case in refused/ gives exactly the diagnostics that its comments name, on their lines. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cases.h"
#include "front_end.h"

static const char *const markers[] = {[CT_WARNING] = "// warning: ", [CT_ERROR] = "// error: "};

static int line_of(const front_end *run, size_t offset)
{
    int line = 0, column = 0;
    ct_source_position(&run->source, (ct_loc){(uint32_t)offset, 1}, &line, &column);
    return line;
}

/* Whether the comment at `marker` names the diagnostic. */
static bool names(const front_end *run, const char *marker, const ct_diagnostic *diagnostic)
{
    const char *expected = marker + strlen(markers[diagnostic->severity]);
    size_t length = strcspn(expected, "\n");
    const char *next = memmem(expected, length, " // ", 4);
    return line_of(run, (size_t)(marker - run->source.text)) ==
               line_of(run, diagnostic->loc.offset) &&
           memmem(diagnostic->message, strlen(diagnostic->message), expected,
                  next ? (size_t)(next - expected) : length);
}

static bool all_are_given(const front_end *run, ct_severity severity)
{
    bool all = true;
    for (const char *at = run->source.text; (at = strstr(at, markers[severity])); at++) {
        const ct_diagnostic *given = ct_diagnostics(run->c);
        while (given && !(given->severity == severity && names(run, at, given)))
            given = given->next;
        if (!given)
            print_error("%s:%d: missing %.*s\n", run->source.name,
                        line_of(run, (size_t)(at - run->source.text)), (int)strcspn(at, "\n"), at);
        all &= given != NULL;
    }
    return all;
}

static bool all_are_expected(const front_end *run)
{
    bool all = true;
    for (const ct_diagnostic *given = ct_diagnostics(run->c); given; given = given->next) {
        if (given->severity == CT_NOTE)
            continue;
        const char *at = strstr(run->source.text, markers[given->severity]);
        while (at && !names(run, at, given))
            at = strstr(at + 1, markers[given->severity]);
        if (!at)
            print_error("%s:%d: unexpected %s\n", run->source.name, line_of(run, given->loc.offset),
                        given->message);
        all &= at != NULL;
    }
    return all;
}

static bool check_case(const char *path, const char *text)
{
    front_end run;
    run_front_end(&run, path, text, strlen(text));
    bool is_right = run.outcome == (strstr(text, markers[CT_ERROR]) ? CT_REFUSED : CT_DONE);
    is_right &= all_are_given(&run, CT_ERROR);
    is_right &= all_are_given(&run, CT_WARNING);
    is_right &= all_are_expected(&run);
    ct_compilation_destroy(run.c);
    return is_right;
}

static void cases_give_their_diagnostics(void **state)
{
    (void)state;
    check_cases("refused/*.tile", check_case);
}

static void assert_says(const char *text, size_t length, ct_outcome outcome, const char *expected)
{
    front_end run;
    run_front_end(&run, "k.tile", text, length);
    char *said = ct_render_diagnostics(run.c);
    if (run.outcome != outcome || !strstr(said, expected))
        fail_msg("expected '%s', but got: %s", expected, said);
    ct_heap_free(said);
    ct_compilation_destroy(run.c);
}

#define ASSERT_SAYS(text, ...) assert_says(text, sizeof(text) - 1, __VA_ARGS__)

static void an_error_in_a_function_shows_its_calls(void **state)
{
    (void)state;
    static const char text[] = "auto inner(auto x) { return ~x; }\n"
                               "auto outer(auto x) { return inner(x); }\n"
                               "kernel k(f32 s) { outer(s); }\n";
    ASSERT_SAYS(text, CT_REFUSED, "k.tile:1:29: error: '~' needs integers");
    ASSERT_SAYS(text, CT_REFUSED, "k.tile:2:29: note: in this call to 'inner'");
    ASSERT_SAYS(text, CT_REFUSED, "k.tile:3:19: note: in this call to 'outer'");
}

static void files_read_as_people_save_them(void **state)
{
    (void)state;
    static const char *const line_ends[] = {"\n", "\r\n", "\r"};
    for (int i = 0; i < CT_COUNT_OF(line_ends); i++) {
        char text[200];
        int length = snprintf(text, sizeof text,
                              "\xEF\xBB\xBF// Latin-1: \xE9%skernel\tk() {%s\xC2\xA0oops;%s}\x1A",
                              line_ends[i], line_ends[i], line_ends[i]);
        assert_says(text, (size_t)length, CT_REFUSED, "k.tile:3:2: error: unknown name 'oops'");
    }
    ASSERT_SAYS("", CT_DONE, "");
    ASSERT_SAYS("kernel k() {} // no final line end", CT_DONE, "");
    ASSERT_SAYS("\xFF\xFEk\0e\0", CT_REFUSED, "UTF-16 or UTF-32; save it as UTF-8");
    ASSERT_SAYS("\0k\0e", CT_REFUSED, "UTF-16 or UTF-32; save it as UTF-8");
    ASSERT_SAYS("kernel \xE9() {}", CT_REFUSED, "k.tile:1:8: error: the source is not UTF-8");
    ASSERT_SAYS("kernel k() {}\0kernel l() {}", CT_REFUSED, "unexpected byte 0x00");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cases_give_their_diagnostics),
        cmocka_unit_test(an_error_in_a_function_shows_its_calls),
        cmocka_unit_test(files_read_as_people_save_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
