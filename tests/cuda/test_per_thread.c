/* Per-thread kernels in the rest of the runtime: queries, limits, graphs, artifacts and tuning. */
#include "harness.h"

#include <stdio.h>

static const char mirror[] =
    "simt kernel mirror<int B = {64, 32}, int ROOM = B>(out f32 y[M, N], f32 x[M, N])\n"
    "    partition(m: M, n: N by B)\n"
    "{\n"
    "    shared f32 held[ROOM];\n"
    "    held[n.lane] = 2 * x[m, n];\n"
    "    barrier();\n"
    "    y[m, n] = held[B - 1 - n.lane] - 2 * x[m, n.start + B - 1 - n.lane] + x[m, n];\n"
    "}";

static void assert_counts(const cutile_tensor *y)
{
    const double *found = read_doubles(y);
    for (size_t i = 0; i < element_count(y); i++)
        assert_true(found[i] == (double)i);
}

static void check_mirror(cutile_kernel *kernel, int64_t rows, int64_t columns)
{
    cutile_tensor *y = blank_tensor(CUTILE_F32, SHAPE(rows, columns));
    LAUNCH(kernel, arg(y), arg(counting_tensor(CUTILE_F32, SHAPE(rows, columns))));
    assert_counts(y);
}

static void queries_give_the_block(void **state)
{
    cutile_kernel *kernel = compile_kernel(mirror, "ROOM=100");
    assert_int_equal(cutile_kernel_signature(kernel)->kind, CUTILE_KERNEL_SIMT);
    cutile_arg args[] = {cutile_partition(blank_tensor(CUTILE_F32, SHAPE(3, 100)), 48),
                         arg(blank_tensor(CUTILE_F32, SHAPE(3, 100)))};
    cutile_plan *plan;
    SUCCEEDS(cutile_query, kernel, args, 2, &plan);
    assert_true(plan->widths[0] == 1 && plan->widths[1] == 48 && plan->block_count == 9);
    cutile_plan_destroy(plan);

    cutile_resources resources = {.size = sizeof resources};
    SUCCEEDS(cutile_query_resources, kernel, args, 2, NULL, &resources);
    assert_int_equal(resources.threads, on_gpu() ? 48 : 0);
    assert_int_equal(resources.thread_blocks, on_gpu() ? 9 : 0);
    assert_in_range(resources.shared_bytes, on_gpu() ? 400 : 0, 512);
}

static void a_block_must_fit_the_device(void **state)
{
    cutile_tensor *y = blank_tensor(CUTILE_F32, SHAPE(1, 64)),
                  *x = counting_tensor(CUTILE_F32, SHAPE(1, 64));
    LAUNCH_FAILS(CUTILE_PROGRAM_REFUSED, "1024", compile_kernel(mirror, "B=1025"), arg(y), arg(x));
    check_mirror(compile_kernel(mirror, "B=1024"), 2, 1500);
    check_mirror(compile_kernel(mirror, "ROOM=24000"), 2, 70);
    if (!on_gpu())
        return;
    cutile_device_info info = {.size = sizeof info};
    SUCCEEDS(cutile_device_describe, device, &info);
    char define[32];
    snprintf(define, sizeof define, "ROOM=%d", info.shared_bytes / 4 + 1);
    LAUNCH_FAILS(CUTILE_PROGRAM_REFUSED, "shared memory", compile_kernel(mirror, define), arg(y),
                 arg(x));
}

static void an_artifact_says_what_does_not_fit(void **state)
{
    cutile_device_info info = {.size = sizeof info};
    SUCCEEDS(cutile_device_describe, device, &info);
    if (info.arch != 80 || info.shared_bytes >= 200000)
        skip();
    cutile_module *module, *loaded;
    cutile_kernel *kernel;
    cutile_artifact *artifact;
    const void *bytes;
    size_t size;
    SUCCEEDS(cutile_check, mirror, NULL, &module);
    SUCCEEDS(cutile_specialize, cutile_module_kernel(module, "mirror"), DEFINES("ROOM=50000"),
             &kernel);
    SUCCEEDS(cutile_artifact_create, module, &artifact);
    SUCCEEDS(cutile_artifact_add, artifact, kernel, NULL);
    SUCCEEDS(cutile_artifact_bytes, artifact, &bytes, &size);
    FAILS(CUTILE_NO_DEVICE, "a block of 'mirror' needs 200000 bytes of shared memory",
          cutile_module_load, device, bytes, size, &loaded);
    cutile_artifact_destroy(artifact);
    cutile_module_destroy(module);
}

static void options_for_debugging_are_checked(void **state)
{
    cutile_module *module;
    cutile_compile_options options = {.size = sizeof options, .debug = (cutile_debug_level)3};
    FAILS(CUTILE_INVALID_ARGUMENT, "unknown debug level 3", cutile_compile, device, mirror,
          &options, &module);
    options = (cutile_compile_options){.size = sizeof options, .checks = UINT32_MAX};
    FAILS(CUTILE_INVALID_ARGUMENT, "unknown checks", cutile_compile, device, mirror, &options,
          &module);
    options.checks = CUTILE_CHECK_NAN;
    if (on_gpu())
        FAILS(CUTILE_INVALID_ARGUMENT, "only on the CPU", cutile_compile, device, mirror, &options,
              &module);
}

static void graphs_and_overlap_work(void **state)
{
    cutile_kernel *kernel = compile_kernel(mirror, "");
    cutile_tensor *x = counting_tensor(CUTILE_F32, SHAPE(5, 200)),
                  *y = blank_tensor(CUTILE_F32, SHAPE(5, 200)),
                  *z = blank_tensor(CUTILE_F32, SHAPE(5, 200));
    cutile_launch_options options = {.size = sizeof options, .overlaps_earlier = true};
    cutile_graph *graph;
    SUCCEEDS(cutile_stream_create, device, &options.stream);
    SUCCEEDS(cutile_capture_begin, device, options.stream);
    SUCCEEDS(cutile_launch, kernel, ARGS(arg(y), cutile_settled_arg(x)), &options);
    SUCCEEDS(cutile_launch, kernel, ARGS(arg(z), arg(y)), &options);
    SUCCEEDS(cutile_capture_end, device, options.stream, &graph);
    SUCCEEDS(cutile_graph_launch, graph, options.stream);
    SUCCEEDS(cutile_synchronize, device, options.stream);
    cutile_graph_destroy(graph);
    cutile_stream_destroy(device, options.stream);
    assert_counts(z);
}

static void artifacts_hold_them(void **state)
{
    if (!on_gpu())
        skip();
    cutile_kernel *kernel = compile_kernel(mirror, "");
    cutile_build_options options = {.size = sizeof options, .compute_capability = 80};
    cutile_artifact *artifact;
    cutile_module *loaded;
    const void *bytes;
    size_t size;
    SUCCEEDS(cutile_artifact_create, last_module, &artifact);
    SUCCEEDS(cutile_artifact_add, artifact, kernel, &options);
    SUCCEEDS(cutile_artifact_bytes, artifact, &bytes, &size);
    SUCCEEDS(cutile_module_load, device, bytes, size, &loaded);
    kernel = cutile_module_kernel(loaded, "mirror");
    assert_int_equal(cutile_kernel_signature(kernel)->kind, CUTILE_KERNEL_SIMT);
    check_mirror(kernel, 3, 128);
    check_mirror(kernel, 3, 67);
    cutile_module_destroy(loaded);
    cutile_artifact_destroy(artifact);
}

static bool count_candidate(const cutile_candidate *candidate, void *count)
{
    assert_null(candidate->problem);
    ++*(int *)count;
    return true;
}

static void they_are_measured_and_tuned(void **state)
{
    cutile_kernel *kernel = compile_kernel(mirror, "");
    cutile_arg args[] = {arg(blank_tensor(CUTILE_F32, SHAPE(2, 128))),
                         arg(counting_tensor(CUTILE_F32, SHAPE(2, 128)))};
    int count = 0;
    cutile_tune_options options = {.size = sizeof options,
                                   .mode = CUTILE_TUNE_UNSAVED,
                                   .warm = true,
                                   .progress = count_candidate,
                                   .progress_data = &count};
    cutile_choice *choice;
    SUCCEEDS(cutile_tune, kernel, args, 2, &options, &choice);
    assert_int_equal(count, 2);
    check_mirror(choice->kernel, 2, 128);
    cutile_choice_destroy(choice);

    /* Only a quarter of the threads load, add and store. */
    kernel =
        compile_kernel("simt kernel k(out f32 y[M, N], f32 x[M, N]) partition(m: M, n: N by 32) {\n"
                       "    if (n.lane < 8) y[m, n] = x[m, n] + 1;\n"
                       "}",
                       "");
    cutile_measure_options briefly = {.size = sizeof briefly, .rounds = 1, .warm = true};
    cutile_measurement found = {.size = sizeof found};
    SUCCEEDS(cutile_measure, kernel, args, 2, &briefly, &found);
    assert_int_equal(found.count_kind, CUTILE_COUNT_EXACT);
    assert_true(found.flops == 64 && found.bytes == 2 * 64 * sizeof(float));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(queries_give_the_block),
        TEST(a_block_must_fit_the_device),
        TEST(an_artifact_says_what_does_not_fit),
        TEST(options_for_debugging_are_checked),
        TEST(graphs_and_overlap_work),
        TEST(artifacts_hold_them),
        TEST(they_are_measured_and_tuned),
    };
    return RUN_TESTS(tests);
}
