/* Timing a launch, and counting its work. */
#include "harness.h"
#include "kernels.h"

#include <math.h>

static cutile_measurement measure(cutile_kernel *kernel, const cutile_arg *args, size_t count)
{
    cutile_measure_options options = {.size = sizeof options, .rounds = 3};
    cutile_measurement found = {.size = sizeof found};
    SUCCEEDS(cutile_measure, kernel, args, count, &options, &found);
    assert_true(found.seconds > 0 && found.spread >= 0 && found.launches >= 1);
    assert_int_equal(found.rounds, 3);
    check_guards();
    return found;
}

static void expect_counts(cutile_measurement found, int64_t bytes, int64_t flops, int64_t dot_flops)
{
    assert_int_equal(found.count_kind, CUTILE_COUNT_EXACT);
    assert_int_equal((int64_t)found.bytes, bytes);
    assert_int_equal((int64_t)found.flops, flops);
    assert_int_equal((int64_t)found.dot_flops, dot_flops);
}

static void more_work_takes_longer_and_no_tensor_changes(void **state)
{
    const char *source = DELAYED_KERNEL("int DELAY", "", "assert(y[i] == 11 * x[i]);");
    cutile_tensor *y = vector_of(CUTILE_F32, VALUES(10, 20)),
                  *x = vector_of(CUTILE_F32, VALUES(1, 2));
    cutile_arg args[] = {arg(y), arg(x), cutile_float_arg(1)};
    cutile_measurement quick = measure(compile_kernel(source, "DELAY=2"), args, 3);
    cutile_measurement slow = measure(compile_kernel(source, "DELAY=20000"), args, 3);
    assert_true(slow.seconds > 5 * quick.seconds);
    expect_counts(slow, 3 * 2 * 4, 2 * (2 * 20000 + 2), 0);
    assert_tensor_equal(y, VALUES(10, 20));
}

static void a_ragged_product_counts_each_tensor_once(void **state)
{
    enum { M = 70, N = 40, K = 50 };
    cutile_kernel *kernel = compile_kernel(MATMUL_SOURCE("int BM = 32, int BN = 32"), "");
    cutile_measurement found = measure(kernel, ARGS(arg(blank_tensor(CUTILE_F32, SHAPE(M, N))),
                                                    arg(blank_tensor(CUTILE_F16, SHAPE(M, K))),
                                                    arg(blank_tensor(CUTILE_F16, SHAPE(K, N)))));
    expect_counts(found, 4 * M * N + 2 * M * K + 2 * K * N, 2 * M * N * K + 2 * M * N,
                  2 * M * N * K);
}

static void a_gather_counts_only_what_it_loads(void **state)
{
    cutile_kernel *kernel = compile_kernel(
        "kernel k(out f32 y[T, D], u4 table[V, D], i32 ids[T], f32 bias[T, D]) partition(t: T) {"
        "  axis d: D; y[t, d] = table[ids[t], d] + bias[t, d]; }",
        "");
    cutile_tensor table = *blank_tensor(CUTILE_U8, SHAPE(100, 8));
    table.type = CUTILE_U4;
    table.shape[1] = 16;
    cutile_tensor *bias =
        view_of(blank_tensor(CUTILE_F32, SHAPE(16)), 0, SHAPE(3, 16), SHAPE(0, 1));
    cutile_measurement found =
        measure(kernel, ARGS(arg(blank_tensor(CUTILE_F32, SHAPE(3, 16))), arg(&table),
                             arg(vector_of(CUTILE_I32, VALUES(5, 0, 99))), arg(bias)));
    expect_counts(found, 3 * 16 * 4 + 3 * 8 + 3 * 4 + 16 * 4, 3 * 16, 0);
}

static void segments_count_only_their_positions(void **state)
{
    const cutile_tensor *stored = vector_of(CUTILE_I32, VALUES(23, 0, 1, 0, 12, 0, 2));
    const cutile_tensor *offsets = view_of(stored, 6, SHAPE(4), SHAPE(-2));
    const char *const sources[] = {
        "kernel k(inout f32 y[M], i32 o[C]) partition(m: segments(o, M) by 4) { y[m] *= 3; }",
        "kernel k(inout f32 y[M], i32 o[C]) partition(b: segments(o, M)) {"
        "  for (m: b.segment_start..b.segment_end by 4) y[m] *= 3; }"};
    for (int i = 0; i < 2; i++) {
        cutile_kernel *kernel = compile_kernel(sources[i], "");
        cutile_arg y = arg(blank_tensor(CUTILE_F32, SHAPE(100)));
        expect_counts(measure(kernel, ARGS(y, arg(offsets))), 2 * 21 * 4 + 4 * 4, 21, 0);
        expect_counts(measure(kernel, ARGS(y, arg(vector_of(CUTILE_I32, VALUES(5, 5))))), 8, 0, 0);
    }
}

static void loops_and_branches_follow_the_inputs(void **state)
{
    cutile_kernel *kernel =
        compile_kernel("kernel k(out f32 y[M], f32 x[M, N], i32 length[M]) partition(m: M) {"
                       "  if (length[m] == 7) return;"
                       "  f32 total = 0;"
                       "  for (j: length[m] by 8) total += sum<j>(x[m, j]);"
                       "  for (int left = m; left > 0; left /= 2) total *= 3;"
                       "  y[m] = total; }",
                       "");
    cutile_measurement found =
        measure(kernel, ARGS(arg(blank_tensor(CUTILE_F32, SHAPE(4))),
                             arg(blank_tensor(CUTILE_F32, SHAPE(4, 100))),
                             arg(vector_of(CUTILE_I32, VALUES(20, 7, 0, 3)))));
    expect_counts(found, 3 * 4 + 23 * 4 + 4 * 4, 23 + (3 + 1) + (2 + 2), 0);
}

static void scalars_that_steer_nothing_are_not_fetched(void **state)
{
    enum { N = 40000 };
    cutile_kernel *kernel = compile_kernel("kernel k(out f32 y[1], f32 x[N]) { f32 total = 0; for "
                                           "(j: N) total += x[j]; y[0] = total; }",
                                           "");
    cutile_tensor *y = blank_tensor(CUTILE_F32, SHAPE(1)), *x = blank_tensor(CUTILE_F32, SHAPE(N));
    expect_counts(measure(kernel, ARGS(arg(y), arg(x))), 4 + 4 * N, N, 0);
}

static void what_depends_on_tiles_is_not_called_exact(void **state)
{
    cutile_tensor *y = vector_of(CUTILE_F32, VALUES(1, 2));
    cutile_measurement found = measure(
        compile_kernel(
            "kernel k(inout f32 y[N]) { axis n: N; while (max<n>(y[n]) < 100) y[n] *= 2; }", ""),
        ARGS(arg(y)));
    assert_int_equal(found.count_kind, CUTILE_COUNT_UNKNOWN);
    assert_true(found.bytes == 16 && found.flops == 0);
    found = measure(
        compile_kernel("kernel k(inout f32 y[N]) { axis n: N; if (max<n>(y[n]) < 100) y[n] *= 2; }",
                       ""),
        ARGS(arg(y)));
    assert_int_equal(found.count_kind, CUTILE_COUNT_ESTIMATED);
}

static void a_long_launch_is_counted_from_a_fair_sample(void **state)
{
    enum { N = 2000 };
    if (on_simulator())
        skip();
    cutile_kernel *kernel = compile_kernel("kernel k(inout f32 y[N]) partition(i: N) {"
                                           "  f32 v = y[i]; for (j: i) v = -v * v; y[i] = v; }",
                                           "");
    cutile_measurement found = measure(kernel, ARGS(arg(counting_tensor(CUTILE_F32, SHAPE(N)))));
    assert_int_equal(found.count_kind, CUTILE_COUNT_ESTIMATED);
    assert_true(fabs(found.flops / (N * (N - 1.0)) - 1) < 0.01);
}

static void launches_rotate_to_defeat_a_gpus_cache(void **state)
{
    if (!on_gpu() || on_simulator())
        skip();
    cutile_device_info info = {.size = sizeof info};
    SUCCEEDS(cutile_device_describe, device, &info);
    int64_t length = (int64_t)info.cache_bytes / 32;
    cutile_kernel *kernel = compile_kernel(
        "kernel k(out f32 y[N], f32 x[N]) partition(i: N by 2048) { y[i] = x[i] + 1; }", "");
    cutile_arg args[] = {arg(blank_tensor(CUTILE_F32, SHAPE(length))),
                         arg(blank_tensor(CUTILE_F32, SHAPE(length)))};
    cutile_measurement cold = measure(kernel, args, 2), warm = {.size = sizeof warm};
    cutile_measure_options options = {.size = sizeof options, .warm = true};
    SUCCEEDS(cutile_measure, kernel, args, 2, &options, &warm);
    print_message("cold %g s, warm %g s\n", cold.seconds, warm.seconds);
    assert_true(cold.cold && !warm.cold);
    assert_true(cold.launches >= 16);
}

static void failures_are_reported(void **state)
{
    cutile_kernel *kernel =
        compile_kernel("kernel k(out f32 y[N], i32 a) partition(i: N) { assert(a > 0); }", "");
    cutile_arg args[] = {arg(blank_tensor(CUTILE_F32, SHAPE(2))), cutile_int_arg(0)};
    cutile_measurement found = {.size = sizeof found};
    cutile_measure_options options = {.size = sizeof options, .rounds = -1};
    FAILS(CUTILE_ASSERT_FAILED, "assert failed", cutile_measure, kernel, args, 2, NULL, &found);
    FAILS(CUTILE_INVALID_ARGUMENT, "rounds", cutile_measure, kernel, args, 2, &options, &found);
    FAILS(CUTILE_INVALID_ARGUMENT, "is NULL", cutile_measure, kernel, args, 2, NULL, NULL);
    FAILS(CUTILE_INVALID_ARGUMENT, "is NULL", cutile_measure, NULL, args, 2, NULL, &found);
    args[0] = arg(blank_tensor(CUTILE_F32, SHAPE(0)));
    FAILS(CUTILE_LAUNCH_REFUSED, "nothing to time", cutile_measure, kernel, args, 2, NULL, &found);
    SUCCEEDS(cutile_synchronize, device, NULL);
}

static void overlapping_launches_keep_their_order(void **state)
{
    cutile_kernel *kernel = compile_kernel(DELAYED_SOURCE, "DELAY=100");
    cutile_tensor *y = vector_of(CUTILE_F32, VALUES(0, 1)),
                  *x = vector_of(CUTILE_F32, VALUES(1, 0));
    cutile_launch_options options = {.size = sizeof options, .overlaps_earlier = true};
    for (int i = 0; i < 10; i++)
        SUCCEEDS(cutile_launch, kernel,
                 ARGS(arg(i % 2 ? x : y), arg(i % 2 ? y : x), cutile_float_arg(1)), &options);
    assert_tensor_equal(x, VALUES(89, 55));

    cutile_resources resources = {.size = sizeof resources};
    cutile_counters counters = {.size = sizeof counters};
    SUCCEEDS(cutile_query_resources, kernel, ARGS(arg(y), arg(x), cutile_float_arg(1)), NULL,
             &resources);
    SUCCEEDS(cutile_module_counters, last_module, &counters);
    assert_int_equal(counters.variants, resources.arch == 90 ? 2 : 1);

    cutile_measure_options measuring = {.size = sizeof measuring, .launch = &options, .rounds = 1};
    cutile_measurement found = {.size = sizeof found};
    SUCCEEDS(cutile_measure, kernel, ARGS(arg(y), arg(x), cutile_float_arg(1)), &measuring, &found);
    options.reserved[6] = 1;
    FAILS(CUTILE_INVALID_ARGUMENT, "reserved", cutile_launch, kernel,
          ARGS(arg(y), arg(x), cutile_float_arg(1)), &options);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(more_work_takes_longer_and_no_tensor_changes),
        TEST(a_ragged_product_counts_each_tensor_once),
        TEST(a_gather_counts_only_what_it_loads),
        TEST(segments_count_only_their_positions),
        TEST(loops_and_branches_follow_the_inputs),
        TEST(scalars_that_steer_nothing_are_not_fetched),
        TEST(what_depends_on_tiles_is_not_called_exact),
        TEST(a_long_launch_is_counted_from_a_fair_sample),
        TEST(launches_rotate_to_defeat_a_gpus_cache),
        TEST(failures_are_reported),
        TEST(overlapping_launches_keep_their_order),
    };
    return RUN_TESTS(tests);
}
