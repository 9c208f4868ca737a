/* What is said about CUDA C++ that is wrong, missing, or unlike its declaration. Needs no GPU. */
#include "cuda_harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CALLER "kernel k(inout f32 y[N]) partition(i: N by 32) { y[i] = act(y[i]); }\n"
static const char function[] = "extern f32 act(f32 x);\n" CALLER;
static const char kernel[] = "extern kernel k(out f32 y[M, N], f32 x[M], f32 a)\n"
                             "    partition(m: M, n: N by 32);";

#define REFUSED(source, cuda, text) \
    FAILS(CUTILE_PROGRAM_REFUSED, (text), cutile_check, (source), &WITH_CUDA(cuda), NULL)

static void errors_point_into_the_file(void **state)
{
    const cutile_error *error = REFUSED(function,
                                        "\xef\xbb\xbf__device__ float act(float x) {\r\n"
                                        "\t/* é */ return x + missing;\r\n"
                                        "}",
                                        "test.cu:2:21: error: identifier \"missing\" is undefined\n"
                                        "\t/* é */ return x + missing;\n"
                                        "\t                   ^~~~~~~");
    assert_string_equal(cutile_error_file(error), "test.cu");
    const cutile_diagnostic *first = cutile_error_diagnostic(error, 0);
    assert_string_equal(first->message, "identifier \"missing\" is undefined");
    assert_int_equal(first->severity, CUTILE_SEVERITY_ERROR);
    assert_true(first->line == 2 && first->column == 21);
    assert_true(first->end_line == 2 && first->end_column == 28);
    assert_null(cutile_error_diagnostic(error, 1));
    assert_null(cutile_error_diagnostic(error, -1));

    error = REFUSED(function,
                    "__device__ float f(int); __device__ float f(double);\n"
                    "__device__ float act(float x) { return f(x, x); }",
                    "matches the argument list; argument types are: (float, float)");
    assert_int_equal(cutile_error_diagnostic(error, 1)->severity, CUTILE_SEVERITY_NOTE);
    REFUSED(function, "#include <absent.h>", "test.cu:1:20: error: ");
    REFUSED(function, "#line 900\nnonsense", "test.cu, line 900: ");
    REFUSED(function, "/* never closed", "test.cu:1:1: error: ");
    REFUSED(function, "__device__ float act(float x) { return x;", "error: ");
}

static void warnings_reach_the_module(void **state)
{
    cutile_module *module;
    SUCCEEDS(cutile_check, function,
             &WITH_CUDA("static __device__ int for_another_kernel() { return 1; }\n"
                        "__device__ float act(float x) { int idle; return x; }"),
             &module);
    assert_non_null(strstr(cutile_module_warnings(module), "test.cu:2:37: warning: variable"));
    assert_int_equal(cutile_module_diagnostic(module, 0)->line, 2);
    assert_null(cutile_module_diagnostic(module, 1));
    cutile_plan *plan;
    SUCCEEDS(cutile_query, cutile_module_kernel(module, "k"), NULL, 0, &plan);
    assert_string_equal(cutile_plan_diagnostic(plan, 0)->file, "test.cu");
    assert_null(cutile_plan_diagnostic(plan, 1));
    cutile_plan_destroy(plan);
    cutile_module_destroy(module);
}

static void functions_match_their_declarations(void **state)
{
    REFUSED(function, "", "test.tile:1:12: error: no CUDA C++ file defines 'act'");
    REFUSED(function, "__device__ double act(float x) { return x; }",
            "'act' must return 'float' in CUDA C++, not 'double'");
    REFUSED(function, "__device__ void act(float x) {}", "not 'void'");
    REFUSED(function, "__device__ float act(int x) { return x; }",
            "parameter 1 of 'act' must be 'float' in CUDA C++, not 'int'");
    REFUSED(function, "__device__ float act(float &x) { return x; }", "not another type");
    REFUSED(function, "__device__ float act(float2 x) { return x.x; }", "not another type");
    REFUSED(function, "__device__ float act(float x, float y = 1) { return x; }",
            "'act' takes 1 parameter here, but 2 in CUDA C++");
    REFUSED(function, "__device__ int act(int); __device__ double act(double);",
            "'act' must be a __device__ function with these types");
    REFUSED(function, "__device__ float act;", "must be a __device__ function");
    REFUSED(function, "__global__ void act(float x) {}", "'act'");
    REFUSED(function, "__device__ float act(float x);", "declares 'act', but does not define it");
}

static void kernels_match_their_declarations(void **state)
{
    REFUSED(kernel, "namespace n { __global__ void k() {} }", "no CUDA C++ file defines 'k'");
    REFUSED(kernel, "__device__ void k(float *y, const float *x, float a) {}",
            "'k' must be one __global__ function");
    REFUSED(kernel, "__global__ void k(float *y, const float *x, float a, int M) {}",
            "'k' must take its 3 parameters, or those and then M, N; it takes 4");
    REFUSED(kernel, "__global__ void k(float *y, float *x, float a) {}",
            "test.tile:1:38: error: 'x' must be 'const float *' in CUDA C++, not 'float *'");
    REFUSED(kernel, "__global__ void k(const float *y, const float *x, float a) {}",
            "'y' must be 'float *'");
    REFUSED(kernel, "__global__ void k(float4 *y, const float *x, float a) {}",
            "not a pointer to another type");
    REFUSED(kernel, "__global__ void k(float *y, const float *x, const float &a) {}",
            "'a' must be 'float' in CUDA C++, not a reference");
    REFUSED(kernel, "__global__ void k(float *y, const float *x, double a) {}", "not 'double'");
    REFUSED(kernel, "__global__ void k(float *y, const float *x, float a, int M, short N) {}",
            "extent N must be an integer of 32 or 64 bits in CUDA C++, not 'short'");
    REFUSED(kernel,
            "__global__ void k(float *y, const float *x, float a) {\n"
            "    extern __shared__ float room[]; *y = room[0];\n"
            "}",
            "'extern __shared__ room', but gets no dynamic shared memory");
    REFUSED("extern kernel k<int B = 1>();", "template <class A, class B> __global__ void k() {}",
            "or a template of one");
    static const char defaulted[] = "template <class T, char B = 5> __global__ void k(T *y) {}";
    REFUSED("extern kernel k<int B = 7, type T = f32>(out T y[1]);", defaulted,
            "an integer parameter, which the generics do not fit");
    REFUSED("extern kernel k<type T = f32, int B = 300>(out T y[1]);", defaulted, "do not fit");
    REFUSED("extern kernel k() partition(a: 1, b: 1, c: 1, d: 1);", "", "may have 3 axes");
    REFUSED("extern kernel k() partition(a: 1 by 65, b: 1, c: 1);", "", "at most 64, not 65");
}

static void files_headers_and_options_combine(void **state)
{
    char folder[] = "/tmp/cutile-test-XXXXXX", path[64], include[64];
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/header.h", folder);
    snprintf(include, sizeof include, "-I%s", folder);
    FILE *header = fopen(path, "w");
    fputs("\n__device__ float twice(REAL x) { return 2 * x; }\n", header);
    fclose(header);

    cutile_cuda_file files[] = {
        {"odd \xff \"name\"\n#error injected\\(1): error: ", "#include <header.h> ignored", 19},
        {NULL, "__device__ float act(float x) { return twice(x); }", 0}};
    const char *flags[] = {include, "-DREAL=float"};
    cutile_compile_options options = {.size = sizeof options,
                                      .cuda_files = files,
                                      .cuda_file_count = 2,
                                      .cuda_options = flags,
                                      .cuda_option_count = 2};
    SUCCEEDS(cutile_check, function, &options, NULL);
    flags[1] = "-DU";
    FAILS(CUTILE_PROGRAM_REFUSED, "header.h:2:24: error: ", cutile_check, function, &options, NULL);
    flags[1] = "--nonsense";
    FAILS(CUTILE_PROGRAM_REFUSED, "NVRTC: unrecognized option --nonsense", cutile_check, function,
          &options, NULL);
    files[0].text = "#define twice(x) x ";
    flags[1] = "-std=c++14";
    FAILS(CUTILE_PROGRAM_REFUSED, "needs C++17 or later", cutile_check, function, &options, NULL);
    unlink(path);
    rmdir(folder);

    flags[1] = NULL;
    FAILS(CUTILE_INVALID_ARGUMENT, "cuda_options[1] is NULL", cutile_check, function, &options,
          NULL);
    options.cuda_option_count = 0;
    files[0].name = NULL;
    FAILS(CUTILE_INVALID_ARGUMENT, "two CUDA C++ files", cutile_check, function, &options, NULL);
    files[0] = (cutile_cuda_file){"nul.cu", "a\0b", 3};
    FAILS(CUTILE_INVALID_ARGUMENT, "holds a NUL", cutile_check, function, &options, NULL);
    options.cuda_files = NULL;
    FAILS(CUTILE_INVALID_ARGUMENT, "cuda_files[0]", cutile_check, function, &options, NULL);
}

static void only_cuda_needs_nvrtc(void **state)
{
    static const char source[] = "extern f32 act(f32 x);\n" CALLER "extern kernel all();\n"
                                 "kernel plain(out f32 y[1]) { y[0] = 7; }";
    static const char cuda[] = "__device__ float act(float x) { return x; }";
    static const char *const libraries[] = {"/nonexistent", "libm.so.6"};
    for (size_t i = 0; i < COUNT_OF(libraries); i++) {
        setenv("CUTILE_NVRTC", libraries[i], true);
        FAILS(CUTILE_NO_NVRTC, "pip install nvidia-cuda-nvrtc", cutile_check, source,
              &WITH_CUDA(cuda), NULL);
    }
    cutile_module *module;
    char *text;
    SUCCEEDS(cutile_check, source, NULL, &module);
    FAILS(CUTILE_NO_NVRTC, "", cutile_emit, cutile_module_kernel(module, "k"), NULL, &text);
    SUCCEEDS(cutile_emit, cutile_module_kernel(module, "plain"), NULL, &text);
    cutile_text_destroy(text);

    cutile_tensor *y = blank_tensor(CUTILE_F32, SHAPE(1));
    LAUNCH(compile_with(source, "", WITH_CUDA(cuda)), arg(y));
    assert_tensor_equal(y, VALUES(7));
    LAUNCH_FAILS(CUTILE_PROGRAM_REFUSED, "'k' calls 'act', which is CUDA C++, so it needs a GPU",
                 cutile_module_kernel(last_module, "k"), arg(y));
    FAILS(CUTILE_PROGRAM_REFUSED, "'all' is CUDA C++, so it needs a GPU", cutile_launch,
          cutile_module_kernel(last_module, "all"), NULL, 0, NULL);

    unsetenv("CUTILE_NVRTC");
    FAILS(CUTILE_PROGRAM_REFUSED, "defines 'act' in the global namespace: give one with --cuda",
          cutile_emit, cutile_module_kernel(module, "k"), NULL, &text);
    cutile_module_destroy(module);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(errors_point_into_the_file),         TEST(warnings_reach_the_module),
        TEST(functions_match_their_declarations), TEST(kernels_match_their_declarations),
        TEST(files_headers_and_options_combine),  TEST(only_cuda_needs_nvrtc),
    };
    return RUN_TESTS(tests);
}
