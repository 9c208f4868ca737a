/* Optional tensors: launches, queries, tuning, freezing and artifacts. */
#include "harness.h"

#include <stdlib.h>
#include <string.h>

#define ABSENT cutile_absent_arg()

static const char biased[] =
    "auto shift(auto table, auto i) { return table[i] + (present(table) ? 100 : 0); }\n"
    "kernel k<type B = i32>(out f32 y[N], f32 x[N], optional B bias[N], optional out f32 copy[N])\n"
    "    partition(i: N by auto) { y[i] = x[i] + shift(bias, i); copy[i] = x[i]; }";

static cutile_tensor *floats(const double *values, size_t count)
{
    return vector_of(CUTILE_F32, values, count);
}

/* Twice each, since a repeated launch takes a shorter way through the checks. */
static void check_biased(cutile_kernel *k)
{
    cutile_tensor *x = floats(VALUES(1, 2, 3)), *bias = vector_of(CUTILE_I32, VALUES(4, 5, 6));
    for (int round = 0; round < 8; round++) {
        bool has_bias = round & 2, has_copy = round & 4;
        cutile_tensor *y = floats(VALUES(0, 0, 0)), *copy = floats(VALUES(0, 0, 0));
        LAUNCH(k, arg(y), arg(x), has_bias ? arg(bias) : ABSENT, has_copy ? arg(copy) : ABSENT);
        assert_tensor_equal(y, VALUES(1 + 104 * has_bias, 2 + 105 * has_bias, 3 + 106 * has_bias));
        assert_tensor_equal(copy, VALUES(has_copy, 2 * has_copy, 3 * has_copy));
    }
}

static void loads_give_zero_and_stores_do_nothing(void **state)
{
    check_biased(compile_kernel(biased, ""));
}

static void arguments_may_stop_short(void **state)
{
    cutile_kernel *k = compile_kernel(biased, "");
    cutile_tensor *y = floats(VALUES(0)), *x = floats(VALUES(1));
    for (int round = 0; round < 4; round++) {
        cutile_arg args[] = {arg(y), arg(x), arg(vector_of(CUTILE_I32, VALUES(4)))};
        SUCCEEDS(cutile_launch, k, args, round < 2 ? 2 : 3, NULL);
        assert_tensor_equal(y, VALUES(round < 2 ? 1 : 105));
    }
    LAUNCH_FAILS(CUTILE_LAUNCH_REFUSED, "takes 2 to 4 arguments, but got 1", k, arg(y));

    cutile_choice *choice;
    cutile_tune_options tuning = {.size = sizeof tuning, .mode = CUTILE_TUNE_NEVER};
    SUCCEEDS(cutile_tune, k, ((cutile_arg[]){arg(y), arg(x)}), 2, &tuning, &choice);
    cutile_choice_destroy(choice);

    char *text;
    cutile_emit_options options = {.size = sizeof options, .format = CUTILE_FORMAT_IR};
    SUCCEEDS(cutile_emit, k, &options, &text);
    bool has_bias = strstr(text, "load bias");
    assert_non_null(strstr(text, "load x"));
    cutile_text_destroy(text);
    assert_false(has_bias);
}

static void an_absent_tensor_has_no_accesses(void **state)
{
    cutile_kernel *k = compile_kernel(
        "kernel k(out i32 y[4], optional inout i32 a[4], optional atomic i32 b[4], optional u4 "
        "c[4])"
        "{ axis i: 4; a[i] += 1; b[i] |= 1; y[i] = a[i] + atomic_add(b[i], 1) + c[i] + 7; }",
        "present.a=false present.b=0 present.c=false");
    cutile_tensor *y = blank_tensor(CUTILE_I32, SHAPE(4));
    LAUNCH(k, arg(y), ABSENT, ABSENT, cutile_settled_arg(NULL));
    assert_tensor_equal(y, VALUES(7, 7, 7, 7));
    char *text;
    cutile_emit_options options = {.size = sizeof options, .format = CUTILE_FORMAT_IR};
    SUCCEEDS(cutile_emit, k, &options, &text);
    bool has_access = strstr(text, "load") || strstr(text, "= atomic");
    cutile_text_destroy(text);
    assert_false(has_access);
    LAUNCH_FAILS(CUTILE_LAUNCH_REFUSED, "'a' is given, but", k, arg(y), arg(y), ABSENT, ABSENT);
    LAUNCH_FAILS(CUTILE_INVALID_ARGUMENT, "not optional", k, ABSENT, ABSENT, ABSENT, ABSENT);
    FAILS(CUTILE_INVALID_ARGUMENT, "true or false", cutile_specialize, k, DEFINES("present.a=2"),
          &k);
}

static void an_empty_tensor_is_present(void **state)
{
    cutile_kernel *k = compile_kernel("kernel k(out i32 y[1], optional f32 x[N]) "
                                      "{ y[0] = present(x) + 2 * present(y); }",
                                      "");
    cutile_tensor *y = blank_tensor(CUTILE_I32, SHAPE(1));
    cutile_tensor empty = cutile_tensor_view(device, NULL, CUTILE_F32, 1, (int64_t[]){0});
    LAUNCH(k, arg(y), arg(&empty));
    assert_tensor_equal(y, VALUES(3));
    LAUNCH(k, arg(y), ABSENT);
    assert_tensor_equal(y, VALUES(2));
}

static void sizes_that_only_it_names_are_zero(void **state)
{
    const char *source = "kernel k<int D, type T = i8>(out i32 y[3], optional T x[R, D, R - 1]) {"
                         "  axis r: R; y[0] = R + sum<r>(1); y[1] = D; y[2] = (T)300; }";
    cutile_tensor *y = blank_tensor(CUTILE_I32, SHAPE(3));
    cutile_kernel *k = compile_kernel(source, "");
    for (int round = 0; round < 2; round++) {
        LAUNCH(k, arg(y), arg(blank_tensor(CUTILE_F16, SHAPE(3, 5, 2))));
        assert_tensor_equal(y, VALUES(6, 5, 300));
        for (int again = 0; again < 2; again++) {
            LAUNCH(k, arg(y), ABSENT);
            assert_tensor_equal(y, VALUES(0, 0, 44));
        }
    }
    LAUNCH(compile_kernel(source, "R=4 D=9 T=i32"), arg(y), ABSENT);
    assert_tensor_equal(y, VALUES(8, 9, 300));
}

static const char counted[] = "kernel k(out f32 y[2], f32 offsets[G + 1], optional f32 bias[G])"
                              "{ y[0] = G; y[1] = bias[0]; }";

static void check_counted(cutile_kernel *k)
{
    cutile_tensor *y = floats(VALUES(0, 0));
    for (int count = 3; count >= 0; count--) {
        LAUNCH(k, arg(y), arg(blank_tensor(CUTILE_F32, SHAPE(count + 1))), ABSENT);
        assert_tensor_equal(y, VALUES(count, 0));
    }
    LAUNCH_FAILS(CUTILE_LAUNCH_REFUSED, "has extent 0, but G + 1 is 1", k, arg(y),
                 arg(blank_tensor(CUTILE_F32, SHAPE(0))), ABSENT);
}

static void another_size_can_give_its_extent(void **state)
{
    check_counted(compile_kernel(counted, ""));
    cutile_kernel *fixed = compile_kernel(counted, "G=1");
    cutile_tensor *y = floats(VALUES(0, 0));
    LAUNCH(fixed, arg(y), arg(floats(VALUES(0, 0))), ABSENT);
    LAUNCH_FAILS(CUTILE_LAUNCH_REFUSED, "G = 1", fixed, arg(y), arg(floats(VALUES(0))), ABSENT);
}

static void requirements_can_test_presence(void **state)
{
    cutile_tensor *y = floats(VALUES(0));
    LAUNCH_FAILS(CUTILE_LAUNCH_REFUSED, "R is 0 because its tensor is left out",
                 compile_kernel("kernel k(optional f32 x[R]) requires(R > 0) {}", ""), ABSENT);
    cutile_kernel *k = compile_kernel("kernel k(optional f32 a[R], optional f32 b[1]) requires("
                                      "!present(a) || R > 0, present(a) != present(b)) {}",
                                      "");
    LAUNCH(k, ABSENT, arg(y));
    LAUNCH(k, arg(y), ABSENT);
    LAUNCH_FAILS(CUTILE_LAUNCH_REFUSED, "present(a) != present(b)", k, ABSENT, ABSENT);
}

static void ownership_is_proved_for_each_presence(void **state)
{
    cutile_kernel *k = compile_kernel("kernel k(out f32 y[N], optional f32 x[N]) partition(i: N) "
                                      "{ y[present(x) ? i : 0] = i; }",
                                      "");
    cutile_tensor *y = floats(VALUES(9, 9));
    LAUNCH(k, arg(y), arg(floats(VALUES(0, 0))));
    LAUNCH_FAILS(CUTILE_PROGRAM_REFUSED, "present.x = false", k, arg(y), ABSENT);
    k = compile_kernel("kernel k(optional i32 cuts[G]) partition(b: segments(cuts, 8)) {}", "");
    LAUNCH_FAILS(CUTILE_PROGRAM_REFUSED, "'cuts' cannot be left out", k, ABSENT);
}

static void the_words_are_still_names(void **state)
{
    cutile_kernel *k = compile_kernel(
        "i32 present(i32 x) { return x + 1; }\n"
        "kernel k<type optional>(out optional y[1], optional optional x[1], optional present)"
        "{ y[0] = present(present) + x[0]; }",
        "");
    cutile_tensor *y = blank_tensor(CUTILE_I32, SHAPE(1));
    LAUNCH(k, arg(y), ABSENT, cutile_int_arg(4));
    assert_tensor_equal(y, VALUES(5));
}

static void it_can_be_queried_and_measured(void **state)
{
    cutile_kernel *k = compile_kernel(biased, "");
    cutile_tensor *x = floats(VALUES(1, 2, 3)), *y = floats(VALUES(0, 0, 0));
    assert_true(cutile_kernel_signature(k)->parameters[2].is_optional);
    assert_false(cutile_kernel_signature(k)->parameters[1].is_optional);
    cutile_plan *plan;
    SUCCEEDS(cutile_query, k, ARGS(cutile_unknown_arg(), arg(x), ABSENT, cutile_unknown_arg()),
             &plan);
    int64_t absent = plan->signature->parameters[2].shape[0];
    int64_t unknown = plan->signature->parameters[3].shape[0];
    cutile_plan_destroy(plan);
    assert_true(absent == 0 && unknown == 3);
    if (on_simulator())
        return;
    cutile_measurement found = {.size = sizeof found};
    SUCCEEDS(cutile_measure, k, ARGS(arg(y), arg(x), ABSENT, ABSENT), NULL, &found);
    assert_true(found.bytes == 24);
}

static void each_presence_has_its_own_tuning_record(void **state)
{
    if (on_gpu())
        skip();
    cutile_kernel *k = compile_kernel("kernel k<int B = {2, 4}>(optional f32 x[N], out f32 y[N]) "
                                      "partition(i: N by B) { y[i] = x[i]; }",
                                      "");
    cutile_tensor *x = floats(VALUES(1, 2, 3)), *y = floats(VALUES(0, 0, 0));
    char folder[] = "/tmp/cutile-optional-XXXXXX";
    cutile_tune_options options = {.size = sizeof options, .folder = mkdtemp(folder)};
    bool is_saved[2];
    for (int i = 0; i < 3; i++) {
        cutile_choice *choice;
        SUCCEEDS(cutile_tune, k, ARGS(arg(i == 1 ? x : NULL), arg(y)), &options, &choice);
        is_saved[i == 1] = choice->path;
        cutile_choice_destroy(choice);
        options.mode = CUTILE_TUNE_NEVER;
    }
    assert_int_equal(remove_tree(folder), 0);
    assert_true(is_saved[0] && !is_saved[1]);
}

static void a_frozen_module_serves_what_was_prepared(void **state)
{
    cutile_kernel *k = compile_kernel(biased, "");
    cutile_tensor *x = floats(VALUES(1, 2, 3)), *y = floats(VALUES(0, 0, 0));
    cutile_launch_options options = {
        .size = sizeof options, .ranges = &(cutile_range){"N", 1, 8}, .range_count = 1};
    SUCCEEDS(cutile_prepare, k, ARGS(arg(y), arg(x), ABSENT, ABSENT), &options);
    SUCCEEDS(cutile_module_freeze, last_module);
    y = blank_tensor(CUTILE_F32, SHAPE(2));
    LAUNCH(k, arg(y), arg(floats(VALUES(5, 6))), ABSENT, ABSENT);
    assert_tensor_equal(y, VALUES(5, 6));
    LAUNCH_FAILS(CUTILE_NOT_PREPARED, "present.bias = true", k, arg(y), arg(y), arg(y), ABSENT);
}

static void an_artifact_holds_each_presence(void **state)
{
    if (!on_gpu())
        skip();
    cutile_kernel *k = compile_kernel(biased, "N=3");
    cutile_artifact *artifact;
    SUCCEEDS(cutile_artifact_create, last_module, &artifact);
    cutile_build_options options = {.size = sizeof options,
                                    .compute_capability = 80,
                                    .exact = true,
                                    .same_as = (int32_t[]){0, 1, 2, 3}};
    for (int i = 0; i < 4; i++) {
        SUCCEEDS(cutile_specialize, k,
                 DEFINES(i & 1 ? "present.bias=1" : "present.bias=0",
                         i & 2 ? "present.copy=1" : "present.copy=0"),
                 &k);
        SUCCEEDS(cutile_artifact_add, artifact, k, &options);
    }
    const void *data;
    size_t size;
    cutile_module *loaded;
    SUCCEEDS(cutile_artifact_bytes, artifact, &data, &size);
    SUCCEEDS(cutile_module_load, device, data, size, &loaded);
    check_biased(cutile_module_kernel(loaded, "k"));
    cutile_module_destroy(loaded);
    cutile_artifact_destroy(artifact);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(loads_give_zero_and_stores_do_nothing),
        TEST(arguments_may_stop_short),
        TEST(an_absent_tensor_has_no_accesses),
        TEST(an_empty_tensor_is_present),
        TEST(sizes_that_only_it_names_are_zero),
        TEST(another_size_can_give_its_extent),
        TEST(requirements_can_test_presence),
        TEST(ownership_is_proved_for_each_presence),
        TEST(the_words_are_still_names),
        TEST(it_can_be_queried_and_measured),
        TEST(each_presence_has_its_own_tuning_record),
        TEST(a_frozen_module_serves_what_was_prepared),
        TEST(an_artifact_holds_each_presence),
    };
    return RUN_TESTS(tests);
}
