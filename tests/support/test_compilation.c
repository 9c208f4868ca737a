#include "failing_heap.h"
#include "support/compilation.h"
#include "testing.h"

#include <string.h>

static void report_at(ct_compilation *c, void *loc)
{
    ct_report(c, CT_ERROR, *(ct_loc *)loc, "bad");
}

static char *render(const char *text, void (*step)(ct_compilation *, void *), void *data,
                    ct_outcome expected)
{
    ct_source source = {"k.tile", text, strlen(text), NULL};
    ct_compilation *c = ct_compilation_create(&source);
    assert_int_equal(ct_compilation_run(c, step, data), expected);
    char *rendered = ct_render_diagnostics(c);
    ct_compilation_destroy(c);
    return rendered;
}

/* Reports an error at the first `marked` in `text`. */
static void expect_caret(const char *text, const char *marked, const char *expected)
{
    ct_loc loc = {(uint32_t)(strstr(text, marked) - text), (uint32_t)strlen(marked)};
    char *rendered = render(text, report_at, &loc, CT_REFUSED);
    assert_string_equal(rendered, expected);
    ct_heap_free(rendered);
}

TEST(carets_sit_under_their_text)
{
    expect_caret("a\nb xyz c\n", "xyz", "k.tile:2:3: error: bad\nb xyz c\n  ^~~\n");
    expect_caret("\ta\tx", "x", "k.tile:1:4: error: bad\n\ta\tx\n\t \t^\n");
    expect_caret("größe x", "x", "k.tile:1:7: error: bad\ngröße x\n      ^\n");
    expect_caret("行列 x", "x", "k.tile:1:4: error: bad\n行列 x\n     ^\n");
    expect_caret("a 行", "行", "k.tile:1:3: error: bad\na 行\n  ^~\n");
    expect_caret("a\r\nx\r\n", "x", "k.tile:2:1: error: bad\nx\n^\n");
    expect_caret("\xef\xbb\xbf x", "x", "k.tile:1:2: error: bad\n x\n ^\n");
    expect_caret("a xy\r\nz", "xy\r\nz", "k.tile:1:3: error: bad\na xy\n  ^~\n");
    expect_caret("\x1b\xff\xe2 x", "x", "k.tile:1:5: error: bad\n??? x\n    ^\n");
}

TEST(a_location_may_be_past_the_end_or_absent)
{
    char *rendered = render("ab", report_at, &(ct_loc){7, 1}, CT_REFUSED);
    assert_string_equal(rendered, "k.tile:1:3: error: bad\nab\n  ^\n");
    ct_heap_free(rendered);
    rendered = render("ab", report_at, &(ct_loc){0}, CT_REFUSED);
    assert_string_equal(rendered, "k.tile: error: bad\n");
    ct_heap_free(rendered);
}

TEST(a_long_line_is_cut_round_the_caret)
{
    static char text[100001];
    memset(text, 'a', sizeof text - 1);
    text[50000] = 'x';
    char *rendered = render(text, report_at, &(ct_loc){50000, 40000}, CT_REFUSED);
    const char *line = strchr(rendered, '\n') + 1;
    const char *marker = strchr(line, '\n') + 1;
    assert_non_null(strstr(rendered, ":1:50001:"));
    assert_in_range(strlen(rendered), 100, 400);
    assert_int_equal(strchr(line, 'x') - line, strchr(marker, '^') - marker);
    ct_heap_free(rendered);
}

static int count_of(const char *text, const char *part)
{
    int count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

static void report_many(ct_compilation *c, __attribute__((unused)) void *data)
{
    for (int i = 0; i < 1000; i++) {
        ct_report(c, CT_WARNING, (ct_loc){0}, "slow %d", i);
        ct_report(c, CT_ERROR, (ct_loc){0}, "bad %d", i / 2);
        ct_report(c, CT_NOTE, (ct_loc){0}, "see");
    }
    assert_int_equal(ct_error_count(c), 1000);
}

TEST(diagnostics_are_capped_and_not_repeated)
{
    char *rendered = render("", report_many, NULL, CT_REFUSED);
    assert_int_equal(count_of(rendered, "error: bad"), CT_MAX_DIAGNOSTICS);
    assert_int_equal(count_of(rendered, "warning: slow"), CT_MAX_DIAGNOSTICS);
    assert_int_equal(count_of(rendered, "note: see"), CT_MAX_DIAGNOSTICS);
    assert_int_equal(count_of(rendered, "bad 0\n"), 1);
    assert_int_equal(count_of(rendered, "too many errors"), 1);
    ct_heap_free(rendered);
}

static void break_down(ct_compilation *c, __attribute__((unused)) void *data)
{
    ct_fault(c, "pass %d", 3);
}

static void overflow_a_size(ct_compilation *c, __attribute__((unused)) void *data)
{
    ct_alloc(c, SIZE_MAX / 2, 4);
}

static void nest(ct_compilation *c, __attribute__((unused)) void *data)
{
    assert_int_equal(ct_compilation_run(c, overflow_a_size, NULL), CT_OUT_OF_MEMORY);
    assert_int_equal(ct_compilation_run(c, break_down, NULL), CT_INTERNAL_FAULT);
    ct_fail(c, (ct_loc){0}, "outer");
}

TEST(runs_nest)
{
    char *rendered = render("", nest, NULL, CT_REFUSED);
    assert_string_equal(rendered, "k.tile: error: internal compiler error: pass 3\n"
                                  "k.tile: error: outer\n");
    ct_heap_free(rendered);
}

static void release(void *held)
{
    --*(int *)held;
}

static void grow(ct_compilation *c, void *held)
{
    CT_LIST(int) numbers = {0};
    ct_text text = {0};
    for (int i = 0; i < 20000; i++) {
        ++*(int *)held;
        ct_defer(c, release, held);
        CT_PUSH(c, numbers, i);
        ct_append(c, &text, "%05d", i);
    }
    assert_int_equal(numbers.at[12345], 12345);
    assert_int_equal(strlen(text.data), 100000);
    assert_memory_equal(text.data + 5 * 777, "0077700778", 10);
}

TEST(exhausted_memory_leaks_nothing)
{
    long successes = 0;
    for (bool failed = true; failed; successes++) {
        int held = 0;
        heap_fail_after(successes);
        ct_compilation *c = ct_compilation_create(NULL);
        ct_outcome outcome = c ? ct_compilation_run(c, grow, &held) : CT_OUT_OF_MEMORY;
        ct_compilation_destroy(c);
        failed = heap_has_failed();
        assert_int_equal(outcome, failed ? CT_OUT_OF_MEMORY : CT_DONE);
        assert_int_equal(held, 0);
        assert_int_equal(heap_live_blocks(), 0);
    }
    heap_fail_after(-1);
    assert_true(successes > 5);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(carets_sit_under_their_text),
        cmocka_unit_test(a_location_may_be_past_the_end_or_absent),
        cmocka_unit_test(a_long_line_is_cut_round_the_caret),
        cmocka_unit_test(diagnostics_are_capped_and_not_repeated),
        cmocka_unit_test(runs_nest),
        cmocka_unit_test(exhausted_memory_leaks_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
