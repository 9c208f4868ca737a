/* What the tuner tries, skips and chooses. */
#include "harness.h"
#include "kernels.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

enum { MOST_SEEN = 256 };

static struct {
    int count, stop_after;
    struct {
        char settings[128], problem[512];
        double seconds;
    } at[MOST_SEEN];
} seen;

static bool note_candidate(const cutile_candidate *candidate, void *data)
{
    assert_ptr_equal(data, &seen);
    assert_in_range(candidate->number, 1, MOST_SEEN);
    assert_int_equal(candidate->number, seen.count + 1);
    assert_true(candidate->planned >= candidate->number);
    assert_true((candidate->seconds > 0) == !candidate->problem);
    snprintf(seen.at[seen.count].settings, sizeof seen.at[0].settings, "%s", candidate->settings);
    snprintf(seen.at[seen.count].problem, sizeof seen.at[0].problem, "%s",
             cutile_error_message(candidate->problem));
    seen.at[seen.count++].seconds = candidate->seconds;
    return seen.count != seen.stop_after;
}

static cutile_tune_options unsaved(void)
{
    seen.count = seen.stop_after = 0;
    return (cutile_tune_options){.size = sizeof(cutile_tune_options),
                                 .mode = CUTILE_TUNE_UNSAVED,
                                 .progress = note_candidate,
                                 .progress_data = &seen};
}

/* Gives a copy that lasts until the test ends. */
static cutile_choice tune(cutile_kernel *kernel, const cutile_arg *args, size_t count,
                          cutile_tune_options options)
{
    cutile_choice *choice;
    SUCCEEDS(cutile_tune, kernel, args, count, &options, &choice);
    cutile_choice copy = *choice;
    size_t size = strlen(choice->settings) + 1;
    copy.settings = memcpy(scratch(size), choice->settings, size);
    cutile_choice_destroy(choice);
    assert_null(copy.path);
    assert_int_equal(copy.origin, CUTILE_FROM_SEARCH);
    check_guards();
    return copy;
}

static cutile_tensor *y, *x;
#define DELAYED_ARGS ARGS(arg(y), arg(x), cutile_float_arg(1))

static cutile_kernel *begin_with(const char *source, const char *defines)
{
    y = vector_of(CUTILE_F32, VALUES(10, 20, 30));
    x = vector_of(CUTILE_F32, VALUES(1, 2, 3));
    return compile_kernel(source, defines);
}

static void list_candidates(void)
{
    for (int i = 0; i < seen.count; i++)
        print_error("%s: %g %s\n", seen.at[i].settings, seen.at[i].seconds, seen.at[i].problem);
}

/* A GPU may add hints to the generics. */
static void expect_generics(cutile_choice choice, const char *generics)
{
    const char *hints = strstr(choice.settings, " hint.");
    size_t length = hints ? (size_t)(hints - choice.settings) : strlen(choice.settings);
    if (length == strlen(generics) && strncmp(choice.settings, generics, length) == 0)
        return;
    list_candidates();
    fail_msg("chose '%s', not '%s'", choice.settings, generics);
}

static void expect_skipped(const char *settings, const char *reason)
{
    for (int i = 0; i < seen.count; i++)
        if (strcmp(seen.at[i].settings, settings) == 0 && strstr(seen.at[i].problem, reason))
            return;
    list_candidates();
    fail_msg("'%s' was not skipped with \"%s\"", settings, reason);
}

static int count_with(const char *text)
{
    int count = 0;
    for (int i = 0; i < seen.count; i++)
        count += strstr(seen.at[i].settings, text) != NULL;
    return count;
}

static uint64_t variant_count(void)
{
    cutile_counters counters = {.size = sizeof counters};
    SUCCEEDS(cutile_module_counters, last_module, &counters);
    return counters.variants;
}

static void the_fastest_is_chosen_and_no_tensor_changes(void **state)
{
    cutile_kernel *kernel = begin_with(DELAYED_SOURCE, "");
    cutile_choice choice = tune(kernel, DELAYED_ARGS, unsaved());
    expect_generics(choice, "DELAY=1");
    assert_string_equal(seen.at[0].settings, "DELAY=4000");
    assert_string_equal(seen.at[2].settings, "DELAY=2000");
    assert_true(choice.seconds > 0 && choice.default_seconds > 2 * choice.seconds);
    assert_int_equal(cutile_kernel_signature(choice.kernel)->generics[0].value, 1);
    assert_tensor_equal(y, VALUES(10, 20, 30));

    assert_int_equal(variant_count(), 1);
    SUCCEEDS(cutile_module_freeze, last_module);
    LAUNCH(choice.kernel, arg(y), arg(x), cutile_float_arg(1));
    assert_tensor_equal(y, VALUES(11, 22, 33));
}

static void a_launch_never_tunes(void **state)
{
    cutile_kernel *kernel =
        begin_with(DELAYED_KERNEL("int DELAY = {50, 1}", "", "y[i] = DELAY;"), "");
    cutile_tune_options options = unsaved();
    options.any_result = true;
    LAUNCH(kernel, arg(y), arg(x), cutile_float_arg(1));
    assert_int_equal(variant_count(), 1);
    tune(kernel, DELAYED_ARGS, options);
    LAUNCH(kernel, arg(y), arg(x), cutile_float_arg(1));
    assert_tensor_equal(y, VALUES(50, 50, 50));
}

static void every_run_sees_the_callers_values(void **state)
{
    cutile_kernel *kernel =
        begin_with(DELAYED_KERNEL("int DELAY = {4000, 1}", "", "assert(y[i] == 11 * x[i]);"), "");
    expect_generics(tune(kernel, DELAYED_ARGS, unsaved()), "DELAY=1");
    for (int i = 0; i < seen.count; i++)
        assert_null(strstr(seen.at[i].problem, "assert"));
}

static void repeated_reversed_and_interleaved_views_keep_their_relations(void **state)
{
    cutile_kernel *kernel = compile_kernel(
        "kernel k<int B = {4, 2}>(out i32 z[N], i32 same[N], i32 odd[N]) partition(i: N by B) {"
        "  assert(odd[i] == 7 - 2 * i && same[i] == 6 - 2 * i);"
        "  z[i] = same[i] + odd[i]; }",
        "");
    cutile_tensor *all = counting_tensor(CUTILE_I32, SHAPE(8));
    cutile_tensor *even = view_of(all, 6, SHAPE(4), SHAPE(-2));
    cutile_tensor *odd = view_of(all, 7, SHAPE(4), SHAPE(-2));
    tune(kernel, ARGS(arg(even), arg(even), arg(odd)), unsaved());
    assert_true(seen.at[0].seconds > 0 && seen.at[1].seconds > 0);
    assert_tensor_equal(all, VALUES(0, 1, 2, 3, 4, 5, 6, 7));
}

static void what_cannot_compile_or_launch_is_skipped(void **state)
{
    cutile_kernel *kernel =
        begin_with(DELAYED_KERNEL("int DELAY = {1, 2, 3, 300}", "requires(DELAY != N - 1)",
                                  "static_assert(DELAY != 1); assert(DELAY != 3 * one);"),
                   "");
    cutile_choice choice = tune(kernel, DELAYED_ARGS, unsaved());
    expect_generics(choice, "DELAY=300");
    assert_true(choice.default_seconds == 0);
    expect_skipped("DELAY=1", "static_assert");
    expect_skipped("DELAY=2", "requires");
    expect_skipped("DELAY=3", "assert failed");
    SUCCEEDS(cutile_synchronize, device, NULL);
}

static void a_choice_that_races_is_skipped(void **state)
{
    cutile_kernel *kernel = compile_kernel(
        "kernel k<int B = {4, 3}>(out f32 z[M], f32 x[N]) partition(i: N by B) { z[i / 2] = 1; }",
        "");
    tune(kernel,
         ARGS(arg(blank_tensor(CUTILE_F32, SHAPE(6))), arg(counting_tensor(CUTILE_F32, SHAPE(12)))),
         unsaved());
    expect_skipped("B=3", "error:");
}

static void a_choice_that_changes_the_results_is_skipped(void **state)
{
    cutile_kernel *kernel = begin_with(
        DELAYED_KERNEL("int DELAY = {4000, 1}", "", "if (DELAY == 1) y[i] += i == 2 ? 1 : 0;"), "");
    expect_generics(tune(kernel, DELAYED_ARGS, unsaved()), "DELAY=4000");
    expect_skipped("DELAY=1", "'y' has 34 where the first candidate gave 33");
    cutile_tune_options options = unsaved();
    options.any_result = true;
    expect_generics(tune(kernel, DELAYED_ARGS, options), "DELAY=1");

    kernel = begin_with(
        DELAYED_KERNEL("int DELAY = {4000, 1}", "", "if (DELAY == 1) y[i] += 0.01;"), "");
    expect_generics(tune(kernel, DELAYED_ARGS, unsaved()), "DELAY=1");
    kernel =
        begin_with(DELAYED_KERNEL("int DELAY = {4000, 1}", "", "if (DELAY == 1) y[i] = NAN;"), "");
    expect_generics(tune(kernel, DELAYED_ARGS, unsaved()), "DELAY=4000");
}

enum { ROWS = 2, COLUMNS = 600, LAST = ROWS * COLUMNS - 1 };

/* The faster candidate adds `change` to one element of a view that is otherwise its positions. */
static bool change_is_accepted(int position, double change, int64_t stride)
{
    cutile_kernel *kernel =
        compile_kernel("[[warps(4)]] kernel k<int DELAY = {40, 1}>(out f32 z[M, N], i32 position, "
                       "f32 change, f32 one)"
                       "    partition(m: M, n: N by 1024) {"
                       "  f32 v = m * N + n;"
                       "  for (step: DELAY) v = max(v * one, -1000);"
                       "  z[m, n] = v + (DELAY == 1 && m * N + n == position ? change : 0); }",
                       "");
    cutile_tensor *all = blank_tensor(CUTILE_F32, SHAPE(ROWS * (COLUMNS + 3) * stride));
    cutile_tensor *z = view_of(all, 0, SHAPE(ROWS, COLUMNS), SHAPE((COLUMNS + 3) * stride, stride));
    tune(kernel,
         ARGS(arg(z), cutile_int_arg(position), cutile_float_arg(change), cutile_float_arg(1)),
         unsaved());
    return !strstr(seen.at[1].problem, "its results differ");
}

static void one_changed_element_is_judged_by_its_own_size(void **state)
{
    static const int positions[] = {255, 256, 511, 512, COLUMNS - 1, COLUMNS, LAST};
    for (int64_t stride = 1; stride <= 2; stride++) {
        for (size_t i = 0; i < sizeof positions / sizeof *positions; i++) {
            assert_true(change_is_accepted(positions[i], positions[i] / 64.0 - 1, stride));
            assert_false(change_is_accepted(positions[i], positions[i] / 64.0 + 1, stride));
        }
    }
    assert_false(change_is_accepted(LAST, INFINITY, 1));
}

static void one_large_value_hides_no_change(void **state)
{
    cutile_kernel *kernel = begin_with(
        DELAYED_KERNEL("int DELAY = {4000, 1}", "", "y[i] += i == 0 ? -1e9 : DELAY == 1 ? 5 : 0;"),
        "");
    expect_generics(tune(kernel, DELAYED_ARGS, unsaved()), "DELAY=4000");
    expect_skipped("DELAY=1", "'y' has 27 where the first candidate gave 22");
}

static void earlier_results_hide_no_missing_store(void **state)
{
    cutile_kernel *kernel = begin_with(
        "kernel k<int DELAY = {4000, 1}>(out f32 y[N], f32 x[N], f32 one) partition(i: N by 32) {"
        "  f32 v[i] = x[i];"
        "  for (step: DELAY) v = max(v * one, -1000);"
        "  if (i < DELAY) y[i] = v; }",
        "");
    LAUNCH(kernel, arg(y), arg(x), cutile_float_arg(1));
    expect_generics(tune(kernel, DELAYED_ARGS, unsaved()), "DELAY=4000");
    expect_skipped("DELAY=1", "where the first candidate gave 2");
}

static void with_no_usable_candidate_the_defaults_error_is_given(void **state)
{
    cutile_kernel *kernel =
        begin_with(DELAYED_KERNEL("int DELAY = {5, 6}", "requires(DELAY < N)", ""), "");
    cutile_tune_options options = unsaved();
    cutile_choice *choice;
    FAILS(CUTILE_LAUNCH_REFUSED, "(DELAY = 5)", cutile_tune, kernel, DELAYED_ARGS, &options,
          &choice);
    assert_null(choice);
    assert_int_equal(
        cutile_tune(kernel, DELAYED_ARGS, (options = unsaved(), &options), &choice, NULL),
        CUTILE_LAUNCH_REFUSED);
}

static void settings_that_are_given_stay(void **state)
{
    cutile_kernel *kernel =
        begin_with(DELAYED_KERNEL("int DELAY = {4000, 1}, int OTHER = {7, 8}", "", ""),
                   "DELAY=9 hint.warps=2");
    cutile_choice choice = tune(kernel, DELAYED_ARGS, unsaved());
    assert_int_equal(seen.count, 2);
    assert_int_equal(count_with("DELAY") + count_with("hint."), 0);
    assert_int_equal(cutile_kernel_signature(choice.kernel)->generics[0].value, 9);

    kernel =
        compile_kernel("[[warps(1)]] kernel k<int B = {32, 64}, int D = {1, 2}>(out f32 z[N, D])"
                       "  partition(i: N by B) { z[i, 0] = 1; }",
                       "");
    choice =
        tune(kernel, ARGS(cutile_partition(blank_tensor(CUTILE_F32, SHAPE(9, 2)), 16)), unsaved());
    assert_int_equal(seen.count, 1);
    assert_string_equal(choice.settings, "");
}

static void the_caller_can_stop_the_search(void **state)
{
    cutile_tune_options options = unsaved();
    seen.stop_after = 1;
    cutile_kernel *kernel = begin_with(DELAYED_SOURCE, "");
    cutile_choice choice = tune(kernel, DELAYED_ARGS, options);
    assert_int_equal(seen.count, 1);
    assert_string_equal(choice.settings, "DELAY=4000");
}

static void a_large_space_is_searched_one_generic_at_a_time(void **state)
{
    if (on_gpu())
        skip();
    cutile_kernel *kernel = begin_with(
        DELAYED_KERNEL(
            "int A = {1000, 2000, 3000, 4000, 5000, 1}, int B = {1000, 1, 2000, 3000, 4000, 5000},"
            "int C = {1, 1000, 2000, 3000, 4000, 5000}, int DELAY = A * B / 100 + A + B + C",
            "", ""),
        "");
    expect_generics(tune(kernel, DELAYED_ARGS, unsaved()), "A=1 B=1 C=1");
    assert_in_range(seen.count, 16, 60);
}

static void warps_and_stages_are_tried_on_a_gpu(void **state)
{
    enum { M = 72, N = 64, K = 160 };
    double *left = scratch(M * K * sizeof(double)), *right = scratch(K * N * sizeof(double));
    double *product = scratch(M * N * sizeof(double));
    uint64_t seed = 1;
    for (int i = 0; i < M * K; i++)
        left[i] = (double)random_below(&seed, 9) - 4;
    for (int i = 0; i < K * N; i++)
        right[i] = (double)random_below(&seed, 9) - 4;
    for (int i = 0; i < M * N; i++)
        for (int k = 0; k < K; k++)
            product[i] += left[i / N * K + k] * right[k * N + i % N];
    cutile_tensor *a = tensor_from(CUTILE_F16, CUTILE_F64, left, SHAPE(M, K));
    cutile_tensor *b = tensor_from(CUTILE_F16, CUTILE_F64, right, SHAPE(K, N));
    cutile_tensor *c = blank_tensor(CUTILE_F32, SHAPE(M, N));

    cutile_kernel *kernel = compile_kernel(MATMUL_SOURCE("int BM = {64, 1024}, int BN = 64"), "");
    cutile_choice choice = tune(kernel, ARGS(arg(c), arg(a), arg(b)), unsaved());
    assert_int_equal(count_with("hint.warps") > 1, on_gpu());
    assert_int_equal(count_with("hint.stages") > 1, on_gpu());
    if (on_gpu())
        expect_skipped("BM=1024", "cannot fit in registers");
    for (int i = 0; i < seen.count; i++)
        if (strstr(seen.at[i].problem, "differ:") || strstr(seen.at[i].problem, "internal"))
            fail_msg("%s: %s", seen.at[i].settings, seen.at[i].problem);
    LAUNCH(choice.kernel, arg(c), arg(a), arg(b));
    assert_tensor_equal(c, product, M * N);
}

static void auto_widths_start_from_the_models_best_few(void **state)
{
    cutile_kernel *kernel = compile_kernel(
        "[[warps(4)]] kernel k<int DELAY = {400, 1}>(out f32 z[N], f32 x[N], f32 one)"
        "    partition(i: N by auto) {"
        "  f32 v[i] = x[i];"
        "  for (step: DELAY) v = max(v * one, -1000);"
        "  z[i] = v; }",
        "");
    cutile_tensor *z = blank_tensor(CUTILE_F32, SHAPE(3)),
                  *from = counting_tensor(CUTILE_F32, SHAPE(3));
    cutile_choice choice = tune(kernel, ARGS(arg(z), arg(from), cutile_float_arg(1)), unsaved());
    assert_string_equal(seen.at[0].settings, "DELAY=400");
    assert_string_equal(seen.at[1].settings, "DELAY=1");
    assert_in_range(count_with("DELAY=1 width.i="), 4, 14);
    assert_int_equal(seen.count, 2 + count_with("DELAY=1 width.i="));
    LAUNCH(choice.kernel, arg(z), arg(from), cutile_float_arg(1));
    assert_tensor_equal(z, VALUES(0, 1, 2));
}

static void the_untuned_launch_has_no_settings(void **state)
{
    cutile_kernel *kernel = compile_kernel("kernel k<int B = auto>(out f32 z[N]) requires(B <= "
                                           "1024) partition(i: N by B) { z[i] = 1; }",
                                           "");
    cutile_tensor *z = blank_tensor(CUTILE_F32, SHAPE(3));
    cutile_tune_options options = unsaved();
    seen.stop_after = 1;
    cutile_choice choice = tune(kernel, ARGS(arg(z)), options);
    assert_string_equal(choice.settings, "");
    assert_ptr_equal(choice.kernel, kernel);

    tune(kernel, ARGS(arg(z)), unsaved());
    assert_true(count_with("B=") > 1);
    for (int i = 0; i < seen.count; i++)
        assert_null(strstr(seen.at[i].problem, "requires"));
}

static void splits_are_tried_where_there_are_clusters(void **state)
{
    static const char source[] =
        "[[warps(4), stages(2)]]" MATMUL_SOURCE("int BM = 64, int BN = 64");
    cutile_tensor *a = blank_tensor(CUTILE_F16, SHAPE(64, 512));
    cutile_tensor *b = blank_tensor(CUTILE_F16, SHAPE(512, 64));
    cutile_arg args[] = {arg(blank_tensor(CUTILE_F32, SHAPE(64, 64))), arg(a), arg(b)};
    cutile_choice choice = tune(compile_kernel(source, ""), args, 3, unsaved());
    cutile_resources resources = {.size = sizeof resources};
    SUCCEEDS(cutile_query_resources, choice.kernel, args, 3, NULL, &resources);
    assert_int_equal(count_with("hint.split=") > 0, resources.arch >= 90);
    tune(compile_kernel(source, "hint.split=2"), args, 3, unsaved());
    assert_int_equal(seen.count, 1);
}

static cutile_resources resources_with(cutile_kernel *kernel, const char *const *defines,
                                       size_t count)
{
    cutile_tensor *c = blank_tensor(CUTILE_F32, SHAPE(64, 64)),
                  *a = blank_tensor(CUTILE_F16, SHAPE(64, 64));
    cutile_resources resources = {.size = sizeof resources};
    SUCCEEDS(cutile_specialize, kernel, defines, count, &kernel);
    SUCCEEDS(cutile_query_resources, kernel, ARGS(arg(c), arg(a), arg(a)), NULL, &resources);
    return resources;
}

static void defines_replace_the_sources_hints(void **state)
{
    cutile_kernel *kernel = compile_kernel(
                      "[[warps(4), stages(3)]]" MATMUL_SOURCE("int BM = 64, int BN = 64"), ""),
                  *other;
    FAILS(CUTILE_INVALID_ARGUMENT, "hint.warps must be from 0 to 32", cutile_specialize, kernel,
          DEFINES("hint.warps=33"), &other);
    FAILS(CUTILE_INVALID_ARGUMENT, "not 'x'", cutile_specialize, kernel, DEFINES("hint.stages=x"),
          &other);
    SUCCEEDS(cutile_specialize, kernel, DEFINES("hint.warps=0"), &other);
    assert_ptr_equal(other, kernel);

    cutile_resources plain = resources_with(kernel, NULL, 0);
    assert_int_equal(resources_with(kernel, DEFINES("hint.warps=8")).threads > plain.threads,
                     on_gpu());
    assert_int_equal(resources_with(kernel, DEFINES("hint.stages=2")).shared_bytes <
                         plain.shared_bytes,
                     on_gpu());
    assert_int_equal(resources_with(kernel, NULL, 0).threads, plain.threads);
    assert_int_equal(variant_count(), on_gpu() ? 3 : 1);
}

static void bad_calls_are_refused(void **state)
{
    cutile_kernel *kernel = begin_with(DELAYED_SOURCE, "");
    cutile_choice *choice;
    cutile_tune_options options = unsaved();
    FAILS(CUTILE_INVALID_ARGUMENT, "kernel is NULL", cutile_tune, NULL, DELAYED_ARGS, &options,
          &choice);
    FAILS(CUTILE_INVALID_ARGUMENT, "choice is NULL", cutile_tune, kernel, DELAYED_ARGS, &options,
          NULL);
    FAILS(CUTILE_LAUNCH_REFUSED, "takes 3 arguments", cutile_tune, kernel, ARGS(arg(y)), &options,
          &choice);
    cutile_tensor *empty = blank_tensor(CUTILE_F32, SHAPE(0));
    FAILS(CUTILE_LAUNCH_REFUSED, "nothing to time", cutile_tune, kernel,
          ARGS(arg(empty), arg(empty), cutile_float_arg(1)), &options, &choice);
    options.mode = 4;
    FAILS(CUTILE_INVALID_ARGUMENT, "unknown tuning mode", cutile_tune, kernel, DELAYED_ARGS,
          &options, &choice);
    options = unsaved();
    options.reserved[1] = 1;
    FAILS(CUTILE_INVALID_ARGUMENT, "reserved", cutile_tune, kernel, DELAYED_ARGS, &options,
          &choice);
    options = unsaved();
    SUCCEEDS(cutile_module_freeze, last_module);
    FAILS(CUTILE_NOT_PREPARED, "frozen", cutile_tune, kernel, DELAYED_ARGS, &options, &choice);
    cutile_choice_destroy(NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(the_fastest_is_chosen_and_no_tensor_changes),
        TEST(a_launch_never_tunes),
        TEST(every_run_sees_the_callers_values),
        TEST(repeated_reversed_and_interleaved_views_keep_their_relations),
        TEST(what_cannot_compile_or_launch_is_skipped),
        TEST(a_choice_that_races_is_skipped),
        TEST(a_choice_that_changes_the_results_is_skipped),
        TEST(one_changed_element_is_judged_by_its_own_size),
        TEST(one_large_value_hides_no_change),
        TEST(earlier_results_hide_no_missing_store),
        TEST(with_no_usable_candidate_the_defaults_error_is_given),
        TEST(settings_that_are_given_stay),
        TEST(the_caller_can_stop_the_search),
        TEST(a_large_space_is_searched_one_generic_at_a_time),
        TEST(warps_and_stages_are_tried_on_a_gpu),
        TEST(auto_widths_start_from_the_models_best_few),
        TEST(the_untuned_launch_has_no_settings),
        TEST(splits_are_tried_where_there_are_clusters),
        TEST(defines_replace_the_sources_hints),
        TEST(bad_calls_are_refused),
    };
    return RUN_TESTS(tests);
}
