/* Extern kernels on a GPU or the simulator: their arguments, their grids and their launch checks.
 */
#include "cuda_harness.h"

#include <stdlib.h>
#include <string.h>

static const char saxpy[] =
    "extern kernel saxpy<type T, int B = {64, 128}>(inout T y[N], T x[N], f32 a)\n"
    "    requires(a != 0) partition(i: N by B);";
static const char saxpy_cuda[] =
    "__global__ void saxpy(float *__restrict__ y, const float *x, float a, int N) {\n"
    "    int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
    "    if (i < N) y[i] += a * x[i];\n"
    "}\n"
    "__device__ float never_defined(float);\n"
    "__global__ void unrelated(float *y) { *y = never_defined(*y); }\n";

static void check_saxpy(cutile_kernel *kernel, int64_t length)
{
    cutile_tensor *y = counting_tensor(CUTILE_F32, SHAPE(length));
    LAUNCH(kernel, arg(y), arg(counting_tensor(CUTILE_F32, SHAPE(length))), cutile_float_arg(0.5));
    const double *found = read_doubles(y);
    for (int i = 0; i < length; i++)
        assert_true(found[i] == 1.5 * i);
}

static void one_variant_serves_every_length(void **state)
{
    cutile_kernel *kernel = compile_with(saxpy, "", WITH_CUDA(saxpy_cuda));
    assert_int_equal(cutile_kernel_signature(kernel)->kind, CUTILE_KERNEL_EXTERN);
    check_saxpy(kernel, 1000);
    SUCCEEDS(cutile_module_freeze, last_module);
    check_saxpy(kernel, 1);
    check_saxpy(kernel, 0);
    check_saxpy(kernel, 67);
}

static void an_absent_tensor_is_a_null_pointer(void **state)
{
    cutile_kernel *kernel = compile_with(
        "extern kernel first(out i32 y[1], f4e2m1 x[2], optional f8e8m0 scale[1]);", "",
        WITH_CUDA("struct __nv_fp8_e8m0 { unsigned char bits; };\n"
                  "__global__ void first(int *y, const unsigned char *x, const __nv_fp8_e8m0 *s)\n"
                  "{ *y = *x + (s ? s->bits : 1000); }\n"));
    cutile_tensor *y = blank_tensor(CUTILE_I32, SHAPE(1));
    cutile_tensor *x = vector_of(CUTILE_F4E2M1, VALUES(6, 0.5));
    LAUNCH(kernel, arg(y), arg(x), arg(vector_of(CUTILE_F8E8M0, VALUES(4))));
    assert_tensor_equal(y, VALUES(0x17 + 129));
    LAUNCH(kernel, arg(y), arg(x), cutile_absent_arg());
    assert_tensor_equal(y, VALUES(0x17 + 1000));
}

static void the_last_axis_is_x(void **state)
{
    cutile_kernel *kernel = compile_with(
        "extern kernel where(out i32 y[A, B, C]) partition(a: A, b: B by 4, c: C by 8);", "",
        WITH_CUDA(
            "extern \"C\" __global__ void where(int *y, long long A, size_t B, unsigned C) {\n"
            "    int a = blockIdx.z, b = blockIdx.y * 4 + threadIdx.y;\n"
            "    int c = blockIdx.x * 8 + threadIdx.x;\n"
            "    bool is_shaped = gridDim.z == A && gridDim.y == 2 && gridDim.x == 3 &&\n"
            "                     blockDim.z == 1 && blockDim.y == 4 && blockDim.x == 8;\n"
            "    int at = (a * (int)B + b) * (int)C + c;\n"
            "    if (b < B && c < C) y[at] = is_shaped ? at : -1;\n"
            "}"));
    cutile_tensor *y = blank_tensor(CUTILE_I32, SHAPE(5, 6, 19));
    LAUNCH(kernel, arg(y));
    const double *found = read_doubles(y);
    for (size_t i = 0; i < element_count(y); i++)
        assert_true(found[i] == (double)i);

    cutile_resources resources = {.size = sizeof resources};
    SUCCEEDS(cutile_query_resources, kernel, ARGS(arg(y)), NULL, &resources);
    assert_int_equal(resources.thread_blocks, 5 * 2 * 3);
    assert_int_equal(resources.threads, 32);
    cutile_plan *plan;
    SUCCEEDS(cutile_query, kernel, ARGS(arg(y)), &plan);
    assert_memory_equal(plan->widths, ((int64_t[]){1, 4, 8}), 3 * sizeof(int64_t));
    cutile_plan_destroy(plan);
}

static void scalars_keep_their_values(void **state)
{
    cutile_kernel *kernel = compile_with(
        "extern kernel k(out f64 y[7], bool a, i8 b, f64 c, u16 d, i64 e, f16 f, u32 g);", "",
        WITH_CUDA(
            "#include <cuda_fp16.h>\n"
            "__global__ void k(double *y, bool a, signed char b, double c, unsigned short d,\n"
            "                  long e, __half f, unsigned g) {\n"
            "    y[0] = a; y[1] = b; y[2] = c; y[3] = d; y[4] = e; y[5] = (float)f; y[6] = g;\n"
            "}"));
    cutile_tensor *y = blank_tensor(CUTILE_F64, SHAPE(7));
    LAUNCH(kernel, arg(y), cutile_int_arg(1), cutile_int_arg(-5), cutile_float_arg(0.1),
           cutile_int_arg(65535), cutile_int_arg(-5000000000), cutile_float_arg(-1.5),
           cutile_int_arg(4000000000));
    assert_tensor_equal(y, VALUES(1, -5, 0.1, 65535, -5000000000, -1.5, 4000000000));
}

static void generics_are_template_arguments(void **state)
{
    static const char source[] = "extern kernel reverse<type T, int B = 4>(inout T y[N])\n"
                                 "    requires(N % B == 0) partition(i: N by B);";
    static const char both[] = "template <class T, int B> __global__ void reverse(T *y) {\n"
                               "    __shared__ T held[B];\n"
                               "    held[threadIdx.x] = y[blockIdx.x * B + threadIdx.x];\n"
                               "    __syncthreads();\n"
                               "    y[blockIdx.x * B + threadIdx.x] = held[B - 1 - threadIdx.x];\n"
                               "}";
    cutile_kernel *kernel = compile_with(source, "", WITH_CUDA(both));
    cutile_tensor *y = counting_tensor(CUTILE_I16, SHAPE(4)),
                  *z = counting_tensor(CUTILE_F64, SHAPE(4));
    LAUNCH(kernel, arg(y));
    assert_tensor_equal(y, VALUES(3, 2, 1, 0));
    LAUNCH(kernel, cutile_partition(z, 2));
    assert_tensor_equal(z, VALUES(1, 0, 3, 2));
    cutile_resources resources = {.size = sizeof resources};
    SUCCEEDS(cutile_query_resources, kernel, ARGS(arg(z)), NULL, &resources);
    assert_int_equal(resources.shared_bytes, 4 * sizeof(double));

    kernel = compile_with(source, "",
                          WITH_CUDA("template <class T> __global__ void reverse(T *y, int N) {\n"
                                    "    y[threadIdx.x] = N - y[threadIdx.x];\n"
                                    "}"));
    LAUNCH(kernel, arg(y));
    assert_tensor_equal(y, VALUES(1, 2, 3, 4));
}

static void launches_are_checked(void **state)
{
    cutile_kernel *kernel = compile_with(saxpy, "", WITH_CUDA(saxpy_cuda));
    cutile_tensor *y = counting_tensor(CUTILE_F32, SHAPE(8)),
                  *x = counting_tensor(CUTILE_F32, SHAPE(8));
    cutile_tensor *front = view_of(y, 0, SHAPE(4), SHAPE(1));
    cutile_arg a = cutile_float_arg(1);
#define REFUSED(text, ...) LAUNCH_FAILS(CUTILE_LAUNCH_REFUSED, text, kernel, __VA_ARGS__)
    REFUSED("extent N is 4", arg(front), arg(x), a);
    REFUSED("requires a != 0", arg(y), arg(x), cutile_float_arg(0));
    REFUSED("may overlap", arg(front), arg(view_of(y, 1, SHAPE(4), SHAPE(1))), a);
    REFUSED("'y' and 'x' are the same view", arg(y), arg(y), a);
    REFUSED("dimension 0 of 'x' has stride 2, not 1", arg(front),
            arg(view_of(x, 0, SHAPE(4), SHAPE(2))), a);
    REFUSED("has stride 0, not 1", arg(front), arg(view_of(x, 0, SHAPE(4), SHAPE(0))), a);

    /* Nothing runs, so the memory need not exist. */
    int64_t length = INT64_C(1) << 31;
    cutile_tensor long_y = cutile_tensor_view(device, y->data, CUTILE_F32, 1, &length),
                  long_x = long_y;
    long_x.data = (float *)y->data + length;
    FAILS(CUTILE_LAUNCH_REFUSED, "extent N is 2147483648, but CUDA C++ takes it in 32 bits",
          cutile_prepare, kernel, ARGS(arg(&long_y), arg(&long_x), a), NULL);
    REFUSED("takes it in 32 bits", arg(&long_y), arg(&long_x), a);

    kernel = compile_with("extern kernel k(f32 x[M, N], i64 rows) partition(r: rows, n: N);", "",
                          WITH_CUDA("__global__ void k(const float *x, long long rows) {}"));
    REFUSED("axis 'r' has 65536 blocks, but CUDA's grid holds 65535 along y",
            arg(view_of(x, 0, SHAPE(2, 4), SHAPE(4, 1))), cutile_int_arg(65536));
    REFUSED("dimension 1 of 'x' has stride 2", arg(view_of(x, 0, SHAPE(2, 4), SHAPE(1, 2))),
            cutile_int_arg(1));
    LAUNCH(kernel, arg(view_of(x, 0, SHAPE(1, 4), SHAPE(99, 1))), cutile_int_arg(1));
    assert_tensor_equal(y, VALUES(0, 1, 2, 3, 4, 5, 6, 7));
}

static void blocks_must_fit_the_device(void **state)
{
    static const char source[] = "extern kernel k(out f32 y[N]) partition(i: N by 256);";
    cutile_tensor *y = blank_tensor(CUTILE_F32, SHAPE(256));
    LAUNCH_FAILS(CUTILE_LAUNCH_REFUSED, "a block of 'k' has 256 threads, but cuda:0",
                 compile_with(source, "",
                              WITH_CUDA("__global__ void __launch_bounds__(128) k(float *y) {}")),
                 arg(y));
    LAUNCH_FAILS(
        CUTILE_PROGRAM_REFUSED, "the driver rejected the CUDA C++ of 'k'",
        compile_with(source, "", WITH_CUDA("__global__ void k(float *y) { asm(\"nonsense;\"); }")),
        arg(y));
}

static void graphs_and_overlap_work(void **state)
{
    cutile_kernel *kernel = compile_with(saxpy, "", WITH_CUDA(saxpy_cuda));
    cutile_tensor *y = vector_of(CUTILE_F32, VALUES(1, 2)),
                  *x = vector_of(CUTILE_F32, VALUES(4, 8));
    cutile_launch_options options = {.size = sizeof options, .overlaps_earlier = true};
    cutile_graph *graph;
    SUCCEEDS(cutile_stream_create, device, &options.stream);
    SUCCEEDS(cutile_capture_begin, device, options.stream);
    SUCCEEDS(cutile_launch, kernel, ARGS(arg(y), arg(x), cutile_float_arg(1)), &options);
    SUCCEEDS(cutile_launch, kernel, ARGS(arg(x), arg(y), cutile_float_arg(1)), &options);
    SUCCEEDS(cutile_capture_end, device, options.stream, &graph);
    SUCCEEDS(cutile_graph_launch, graph, options.stream);
    SUCCEEDS(cutile_graph_launch, graph, options.stream);
    SUCCEEDS(cutile_synchronize, device, options.stream);
    cutile_graph_destroy(graph);
    cutile_stream_destroy(device, options.stream);
    assert_tensor_equal(x, VALUES(23, 46));
}

static void an_artifact_needs_no_nvrtc(void **state)
{
    cutile_kernel *kernel = compile_with(saxpy, "", WITH_CUDA(saxpy_cuda));
    cutile_artifact *artifact;
    const void *bytes;
    size_t size;
    SUCCEEDS(cutile_artifact_create, last_module, &artifact);
    SUCCEEDS(
        cutile_artifact_add, artifact, kernel,
        &(cutile_build_options){.size = sizeof(cutile_build_options), .compute_capability = 80});
    SUCCEEDS(cutile_artifact_bytes, artifact, &bytes, &size);

    cutile_module *loaded;
    setenv("CUTILE_NVRTC", "/nonexistent", true);
    SUCCEEDS(cutile_module_load, device, bytes, size, &loaded);
    kernel = cutile_module_kernel(loaded, "saxpy");
    check_saxpy(kernel, 77);
    cutile_tensor *x = blank_tensor(CUTILE_F32, SHAPE(8));
    LAUNCH_FAILS(CUTILE_LAUNCH_REFUSED, "only contiguous", kernel,
                 arg(blank_tensor(CUTILE_F32, SHAPE(4))), arg(view_of(x, 0, SHAPE(4), SHAPE(2))),
                 cutile_float_arg(1));
    unsetenv("CUTILE_NVRTC");
    cutile_module_destroy(loaded);
    cutile_artifact_destroy(artifact);
}

static bool count_candidate(const cutile_candidate *candidate, void *count)
{
    assert_null(candidate->problem);
    ++*(int *)count;
    return true;
}

static void the_tuner_tries_only_the_generics(void **state)
{
    cutile_kernel *kernel = compile_with(saxpy, "", WITH_CUDA(saxpy_cuda));
    cutile_arg args[] = {arg(counting_tensor(CUTILE_F32, SHAPE(256))),
                         arg(counting_tensor(CUTILE_F32, SHAPE(256))), cutile_float_arg(1)};
    int count = 0;
    cutile_tune_options options = {.size = sizeof options,
                                   .mode = CUTILE_TUNE_UNSAVED,
                                   .warm = true,
                                   .progress = count_candidate,
                                   .progress_data = &count};
    cutile_choice *choice;
    SUCCEEDS(cutile_tune, kernel, args, 3, &options, &choice);
    assert_int_equal(count, 2);
    check_saxpy(choice->kernel, 200);
    cutile_choice_destroy(choice);

    cutile_measurement found = {.size = sizeof found};
    SUCCEEDS(cutile_measure, kernel, args, 3,
             &(cutile_measure_options){
                 .size = sizeof(cutile_measure_options), .rounds = 1, .warm = true},
             &found);
    assert_int_equal(found.count_kind, CUTILE_COUNT_UNKNOWN);
    assert_true(found.bytes == 3 * 256 * sizeof(float));
}

static void every_debug_level_runs(void **state)
{
    for (int level = CUTILE_DEBUG_LINES; level <= CUTILE_DEBUG_NONE; level++) {
        cutile_compile_options options =
            WITH_CUDA("__global__ void saxpy(float *y, const float *x, float a) {\n"
                      "    y[threadIdx.x] += a * x[threadIdx.x];\n"
                      "}");
        options.debug = (cutile_debug_level)level;
        cutile_kernel *kernel = compile_with(saxpy, "", options);
        check_saxpy(kernel, 64);
        char *ptx;
        SUCCEEDS(cutile_emit, kernel, NULL, &ptx);
        assert_int_equal(strstr(ptx, "test.cu\"") != NULL, level != CUTILE_DEBUG_NONE);
        cutile_text_destroy(ptx);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(one_variant_serves_every_length),
        TEST(an_absent_tensor_is_a_null_pointer),
        TEST(the_last_axis_is_x),
        TEST(scalars_keep_their_values),
        TEST(generics_are_template_arguments),
        TEST(launches_are_checked),
        TEST(blocks_must_fit_the_device),
        TEST(graphs_and_overlap_work),
        TEST(an_artifact_needs_no_nvrtc),
        TEST(the_tuner_tries_only_the_generics),
        TEST(every_debug_level_runs),
    };
    return RUN_TESTS(tests);
}
