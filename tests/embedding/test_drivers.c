/* Old drivers, old GPUs, and contexts that cannot place clusters. These need the simulator. */
#include "cases.h"

#include <stdlib.h>
#include <string.h>

enum { ROW = 65536 };

static const char row_sums[] = "kernel k(out f32 y[M], f32 x[M, N]) partition(m: M) {"
                               "  axis n: N; y[m] = sum<n>(x[m, n] > 0); }";
static const char product[] =
    "kernel k<type A, type B, type C>(out C c[M, N], A a[M, K], B b[N, K])"
    "partition(m: M by 128, n: N by 256) { C total[m, n] = 0;"
    "  for (k: K by 64) total += dot<k>(a[m, k], b[n, k]);"
    "  c[m, n] = total; }";

static void reopen_with(const char *variable, const char *value)
{
    setenv(variable, value, true);
    close_test_device(0);
    assert_true(open_test_device());
}

static int restore(void **state)
{
    static const char *const variables[] = {"CUTILE_SIM_DRIVER", "CUTILE_SIM_CLUSTER",
                                            "CUTILE_SIM_STREAM_CLUSTER", "CUTILE_SIM_CAPABILITY"};
    int status = release_test_resources(state);
    for (size_t i = 0; i < COUNT_OF(variables); i++)
        unsetenv(variables[i]);
    return status;
}

/* Gives the cluster that a query of the launch reports. */
static int sum_rows(cutile_kernel *kernel, cutile_stream stream)
{
    cutile_tensor *y = blank_tensor(CUTILE_F32, SHAPE(2));
    cutile_arg args[] = {arg(y), arg(counting_tensor(CUTILE_F32, SHAPE(2, ROW)))};
    cutile_launch_options options = {.size = sizeof options, .stream = stream};
    cutile_resources resources = {.size = sizeof resources};
    SUCCEEDS(cutile_query_resources, kernel, args, 2, &options, &resources);
    SUCCEEDS(cutile_launch, kernel, args, 2, &options);
    assert_tensor_equal(y, VALUES(ROW - 1, ROW));
    return resources.cluster;
}

static cutile_tensor *ones(cutile_dtype type, int64_t rows, int64_t columns)
{
    uint8_t *values = memset(scratch((size_t)(rows * columns)), 1, (size_t)(rows * columns));
    return tensor_from(type, CUTILE_U8, values, SHAPE(rows, columns));
}

/* Its rows do not start on cache lines, so even small tiles are multicast. */
static int multiply(cutile_dtype a, cutile_dtype b, cutile_dtype result, cutile_stream stream)
{
    cutile_kernel *kernel = compile_kernel(product, "");
    cutile_tensor *c = blank_tensor(result, SHAPE(256, 256));
    cutile_arg args[] = {arg(c), arg(ones(a, 256, 144)), arg(ones(b, 256, 144))};
    cutile_launch_options options = {.size = sizeof options, .stream = stream};
    cutile_resources resources = {.size = sizeof resources};
    SUCCEEDS(cutile_query_resources, kernel, args, 3, &options, &resources);
    SUCCEEDS(cutile_launch, kernel, args, 3, &options);
    const double *found = read_doubles(c);
    for (size_t i = 0; i < element_count(c); i++)
        assert_true(found[i] == 144);
    return resources.cluster;
}

static int sum_rows_from_an_artifact(cutile_stream stream)
{
    cutile_kernel *kernel = compile_kernel(row_sums, format_text("N=%d", ROW));
    cutile_artifact *artifact;
    cutile_module *loaded;
    const void *bytes;
    size_t size;
    SUCCEEDS(cutile_artifact_create, last_module, &artifact);
    SUCCEEDS(cutile_artifact_add, artifact, kernel, NULL);
    SUCCEEDS(cutile_artifact_bytes, artifact, &bytes, &size);
    SUCCEEDS(cutile_module_load, device, bytes, size, &loaded);
    int cluster = sum_rows(cutile_module_kernel_at(loaded, 0), stream);
    cutile_module_destroy(loaded);
    cutile_artifact_destroy(artifact);
    return cluster;
}

static void a_driver_for_cuda_12_0_runs_everything(void **state)
{
    reopen_with("CUTILE_SIM_DRIVER", "12000");
    assert_int_equal(sum_rows(compile_kernel(row_sums, ""), NULL), 1);
    sum_rows_from_an_artifact(NULL);
    multiply(CUTILE_I8, CUTILE_U8, CUTILE_I32, NULL);
}

static void a_small_context_does_without_clusters(void **state)
{
    reopen_with("CUTILE_SIM_CLUSTER", "1");
    assert_int_equal(sum_rows(compile_kernel(row_sums, ""), NULL), 1);
    assert_int_equal(sum_rows_from_an_artifact(NULL), 1);
    assert_int_equal(multiply(CUTILE_BF16, CUTILE_BF16, CUTILE_F32, NULL), 1);
}

static void so_does_a_stream_of_one(void **state)
{
    reopen_with("CUTILE_SIM_STREAM_CLUSTER", "1");
    cutile_stream stream;
    SUCCEEDS(cutile_stream_create, device, &stream);
    assert_true(sum_rows(compile_kernel(row_sums, ""), stream) > 1);
    cutile_kernel *frozen = compile_kernel(row_sums, "");
    sum_rows(frozen, NULL);
    SUCCEEDS(cutile_module_freeze, last_module);
    sum_rows(frozen, stream);
    assert_true(sum_rows_from_an_artifact(stream) > 1);
    assert_true(multiply(CUTILE_BF16, CUTILE_BF16, CUTILE_F32, stream) > 1);
    cutile_stream_destroy(device, stream);
}

/* Gives what a query of the launch reports. The simulator holds four of these thread blocks. */
static cutile_resources multiply_tiles(cutile_kernel *kernel, int tiles, cutile_stream stream)
{
    cutile_tensor *c = blank_tensor(CUTILE_F32, SHAPE(8, tiles * 256));
    cutile_arg args[] = {arg(c), arg(ones(CUTILE_BF16, 8, 192)),
                         arg(ones(CUTILE_BF16, tiles * 256, 192))};
    cutile_launch_options options = {.size = sizeof options, .stream = stream};
    cutile_resources resources = {.size = sizeof resources};
    SUCCEEDS(cutile_query_resources, kernel, args, 3, &options, &resources);
    SUCCEEDS(cutile_launch, kernel, args, 3, &options);
    const double *found = read_doubles(c);
    for (size_t i = 0; i < element_count(c); i++)
        assert_true(found[i] == 192);
    return resources;
}

/* An even number of tiles also pairs up, for multicast. */
static void a_split_is_the_most_that_can_be_placed(void **state)
{
    reopen_with("CUTILE_SIM_CLUSTER", "6");
    static const struct {
        int hint, tiles, cluster, blocks;
    } cases[] = {{1, 1, 1, 1}, {2, 1, 2, 2}, {5, 1, 5, 5}, {16, 1, 6, 6}, {4, 2, 4, 4},
                 {2, 6, 4, 4}, {4, 9, 4, 4}, {2, 3, 1, 3}, {2, 7, 1, 4}};
    cutile_kernel *plain = compile_kernel(product, ""), *kernel;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        SUCCEEDS(cutile_specialize, plain, DEFINES(format_text("hint.split=%d", cases[i].hint)),
                 &kernel);
        cutile_resources found = multiply_tiles(kernel, cases[i].tiles, NULL);
        assert_int_equal(found.cluster, cases[i].cluster);
        assert_int_equal(found.thread_blocks, cases[i].blocks);
        if (i == 0) /* no split needs code of its own */
            SUCCEEDS(cutile_module_freeze, last_module);
    }
    FAILS(CUTILE_INVALID_ARGUMENT, "hint.split must be from 0 to 16", cutile_specialize, plain,
          DEFINES("hint.split=17"), &kernel);
}

static void an_artifact_splits_unless_its_stream_cannot(void **state)
{
    reopen_with("CUTILE_SIM_STREAM_CLUSTER", "1");
    cutile_kernel *kernel = compile_kernel(product, "A=bf16 B=bf16 C=f32");
    cutile_artifact *artifact;
    cutile_module *loaded;
    cutile_stream stream;
    const void *bytes;
    size_t size;
    SUCCEEDS(cutile_artifact_create, last_module, &artifact);
    SUCCEEDS(cutile_artifact_add, artifact, kernel, NULL);
    SUCCEEDS(cutile_artifact_bytes, artifact, &bytes, &size);
    SUCCEEDS(cutile_module_load, device, bytes, size, &loaded);
    SUCCEEDS(cutile_specialize, cutile_module_kernel_at(loaded, 0), DEFINES("hint.split=3"),
             &kernel);
    SUCCEEDS(cutile_stream_create, device, &stream);
    assert_int_equal(multiply_tiles(kernel, 1, NULL).cluster, 3);
    multiply_tiles(kernel, 1, stream);
    cutile_stream_destroy(device, stream);
    cutile_module_destroy(loaded);
    cutile_artifact_destroy(artifact);
}

static void auto_says_why_it_passes_over_a_gpu(void **state)
{
    cutile_device *chosen;
    SUCCEEDS(cutile_device_open, "auto", &chosen);
    assert_null(cutile_device_passed_over(chosen));
    cutile_device_destroy(chosen);
    /* The second makes the driver fail to start. */
    const char *const causes[][2] = {{"75", "compute capability 7.5"}, {"x", "did not start"}};
    for (size_t i = 0; i < COUNT_OF(causes); i++) {
        setenv("CUTILE_SIM_CAPABILITY", causes[i][0], true);
        SUCCEEDS(cutile_device_open, "auto", &chosen);
        assert_null(cutile_device_context(chosen));
        assert_non_null(strstr(cutile_device_passed_over(chosen), causes[i][1]));
        cutile_device_destroy(chosen);
    }
}

int main(void)
{
    setenv("CUTILE_SIM_SMS", "4", true);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_teardown(a_driver_for_cuda_12_0_runs_everything, restore),
        cmocka_unit_test_teardown(a_small_context_does_without_clusters, restore),
        cmocka_unit_test_teardown(so_does_a_stream_of_one, restore),
        cmocka_unit_test_teardown(a_split_is_the_most_that_can_be_placed, restore),
        cmocka_unit_test_teardown(an_artifact_splits_unless_its_stream_cannot, restore),
        cmocka_unit_test_teardown(auto_says_why_it_passes_over_a_gpu, restore),
    };
    return RUN_TESTS(tests);
}
