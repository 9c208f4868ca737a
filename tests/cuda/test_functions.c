/* Extern functions, called from tile and per-thread kernels, on a GPU or the simulator. */
#include "cuda_harness.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char apply[] =
    "extern f32 f(f32 x);\n"
    "kernel apply(inout f32 y[N]) partition(i: N by 64) { y[i] = f(y[i]); }";

static double apply_to_3(cutile_compile_options options)
{
    cutile_tensor *y = vector_of(CUTILE_F32, VALUES(3));
    LAUNCH(compile_with(apply, "", options), arg(y));
    return read_doubles(y)[0];
}

static void any_kind_of_definition_serves(void **state)
{
    static const char *const definitions[] = {
        "extern \"C\" __device__ float f(float x) { return 2 * x; }",
        "static __device__ __forceinline__ float f(const float &x) noexcept { return 2 * x; }",
        "__device__ int f(int x) { return 0; } __device__ float f(float x) { return 2 * x; }",
        "template <class T> __device__ T f(T x) { return 2 * x; }",
        ("__device__ __noinline__ float g(float x) { return x + x; }\n"
         "__device__ float f(float x) { return g(x); }\n"
         "extern \"C\" __global__ void apply() {}"),
        "__device__ float t[] = {0, 2, 4, 6}; __device__ float f(float x) { return t[(int)x]; }",
    };
    for (size_t i = 0; i < COUNT_OF(definitions); i++)
        if (apply_to_3(WITH_CUDA(definitions[i])) != 6)
            fail_msg("wrong result from %s", definitions[i]);
}

#define DOUBLED_BY(ptx) \
    "__device__ float f(float x) { float y; asm(\"" ptx "\" : \"=f\"(y) : \"f\"(x)); return y; }"
#define DOUBLED_IN(table)                            \
    "__device__ float " table "[] = {0, 2, 4, 6};\n" \
    "__device__ float f(float x) { return " table "[(int)x]; }"

static void names_and_comments_are_not_taken_for_code(void **state)
{
    static const char *const definitions[] = {
        DOUBLED_IN("ret"),
        DOUBLED_IN("cutile_apply"),
        DOUBLED_BY("/* } ret; // \\\" */ add.f32 %0, %1, %1; // { .local"),
        DOUBLED_BY("{ .pragma \\\"nounroll\\\"; add.f32 %0, %1, %1; }"),
        DOUBLED_BY("{ .reg .f32 ret; add.f32 ret, %1, %1; mov.f32 %0, ret; }"),
        DOUBLED_BY("{ add.f32 %0, %1, %1; bra ret; mov.f32 %0, %1; ret: }"),
        DOUBLED_BY(".reg .f32 ct_out; add.f32 %0, %1, %1;"),
    };
    for (size_t i = 0; i < COUNT_OF(definitions); i++)
        if (apply_to_3(WITH_CUDA(definitions[i])) != 6)
            fail_msg("wrong result from %s", definitions[i]);
}

static void macros_leave_the_glue_alone(void **state)
{
    static const char *const flags[] = {"-DV=float", "-DA=1",    "-DB=2",  "-DF=3",    "-DR=4",
                                        "-DTo=5",    "-DBits=6", "-Dat=7", "-Dbits=8", "-Dcode=9"};
    cutile_compile_options options =
        WITH_CUDA("#define from 2\n#define type 1\n__device__ V f(V x) { return from * x; }");
    options.cuda_options = flags;
    options.cuda_option_count = COUNT_OF(flags);
    assert_true(apply_to_3(options) == 6);
}

static void cudas_own_functions_need_no_file(void **state)
{
    cutile_tensor *y = vector_of(CUTILE_F32, VALUES(-8, 27));
    LAUNCH(compile_kernel(
               "extern f32 cbrtf(f32 x);\n"
               "simt kernel k(inout f32 y[N]) partition(i: N by 32) { y[i] = cbrtf(y[i]); }",
               ""),
           arg(y));
    assert_true(fabs(read_doubles(y)[0] + 2) < 1e-6 && fabs(read_doubles(y)[1] - 3) < 1e-6);
}

static void every_type_passes_both_ways(void **state)
{
    static const struct {
        cutile_dtype type;
        const char *cuda;
        double a, b;
    } cases[] = {
        {CUTILE_BOOL, "bool", 0, 1},
        {CUTILE_I8, "signed char", -128, 5},
        {CUTILE_U8, "unsigned char", 255, 5},
        {CUTILE_I16, "short", -30000, 5},
        {CUTILE_U32, "unsigned", 4e9, 5},
        {CUTILE_I64, "long", -5e12, 7e12},
        {CUTILE_U64, "unsigned long long", 1e19, 5},
        {CUTILE_F16, "__half", -1.5, 1000},
        {CUTILE_BF16, "__nv_bfloat16", -1.5, 256},
        {CUTILE_F64, "double", -0.1, 1e300},
        {CUTILE_F8E4M3, "__nv_fp8_e4m3", -1.5, 448},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char source[512], cuda[512];
        const char *name = cutile_dtype_name(cases[i].type), *type = cases[i].cuda;
        snprintf(source, sizeof source,
                 "extern %s pick(%s a, bool first, %s b);\n"
                 "kernel k(out f64 y[2], %s x[2]) { axis i: 2; y[i] = pick(x[0], i == 1, x[1]); }",
                 name, name, name, name);
        snprintf(cuda, sizeof cuda,
                 "%s\n__device__ %s pick(%s a, bool first, %s b) { return first ? a : b; }",
                 type[0] == '_' ? "#include <cuda_fp8.h>" : "", type, type, type);
        cutile_tensor *y = blank_tensor(CUTILE_F64, SHAPE(2));
        LAUNCH(compile_with(source, "", WITH_CUDA(cuda)), arg(y),
               arg(vector_of(cases[i].type, VALUES(cases[i].a, cases[i].b))));
        assert_tensor_equal(y, VALUES(cases[i].b, cases[i].a));
    }
}

static void an_epilogue_takes_one_as_a_generic(void **state)
{
    enum { M = 130, N = 136, K = 72 };
    static const char source[] =
        "extern f32 leaky(f32 x);\n"
        "kernel k<fn F, int BN>(out f32 c[M, N], f16 a[M, K], f16 b[K, N])\n"
        "    partition(m: M by 128, n: N by BN) {\n"
        "    f32 acc[m, n] = 0;\n"
        "    for (k: K by 64) acc += dot<k>(a[m, k], b[k, n]);\n"
        "    c[m, n] = F(acc);\n"
        "}";
    uint64_t seed = 1;
    int32_t *a = scratch(sizeof(int32_t[M][K])), *b = scratch(sizeof(int32_t[K][N]));
    for (int i = 0; i < M * K; i++)
        a[i] = (int32_t)random_below(&seed, 7) - 3;
    for (int i = 0; i < K * N; i++)
        b[i] = (int32_t)random_below(&seed, 7) - 3;
    double *expected = scratch(sizeof(double[M][N]));
    for (int i = 0; i < M * N; i++) {
        int sum = 0;
        for (int k = 0; k < K; k++)
            sum += a[i / N * K + k] * b[k * N + i % N];
        expected[i] = sum * (sum > 0 ? 1 : 0.25);
    }
    /* The last two stay calls. The simulator cannot run the last, which needs CUDA's own stack. */
    static const char inlined[] = "__device__ float leaky(float x) { return x > 0 ? x : x / 4; }";
    static const struct {
        const char *cuda, *defines;
        cutile_debug_level debug;
    } cases[] = {
        {inlined, "F=leaky BN=128", CUTILE_DEBUG_NONE},
        {inlined, "F=leaky BN=128", CUTILE_DEBUG_LINES},
        {"__device__ float leaky(float x) { volatile float y[] = {x / 4, x}; return y[x > 0]; }",
         "F=leaky BN=256", CUTILE_DEBUG_LINES},
        {"__device__ int fib(int n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }\n"
         "__device__ float leaky(float x) { return x / (1 + fib(x > 0 ? 0 : 4)); }",
         "F=leaky BN=256", CUTILE_DEBUG_LINES},
    };
    for (size_t i = 0; i < COUNT_OF(cases) - (getenv("CUTILE_SIM_ARCH") != NULL); i++) {
        cutile_compile_options options = WITH_CUDA(cases[i].cuda);
        options.debug = cases[i].debug;
        cutile_tensor *c = blank_tensor(CUTILE_F32, SHAPE(M, N));
        LAUNCH(compile_with(source, cases[i].defines, options), arg(c),
               arg(tensor_from(CUTILE_F16, CUTILE_I32, a, SHAPE(M, K))),
               arg(tensor_from(CUTILE_F16, CUTILE_I32, b, SHAPE(K, N))));
        assert_tensor_equal(c, expected, (size_t)M * N);
    }
}

static void only_positions_that_exist_are_passed(void **state)
{
    static const char *const widths[] = {"B=7", "B=96", "B=4096"};
    for (size_t i = 0; i < COUNT_OF(widths); i++) {
        cutile_tensor *y = counting_tensor(CUTILE_F32, SHAPE(1001));
        LAUNCH(compile_with(
                   "extern f32 f(f32 x);\n"
                   "kernel k<int B>(inout f32 y[N]) partition(i: N by B) { y[i] = f(N - i); }",
                   widths[i],
                   WITH_CUDA("__device__ float f(float x) { if (x <= 0) __trap(); return x; }")),
               arg(y));
        assert_true(read_doubles(y)[0] == 1001 && read_doubles(y)[1000] == 1);
    }
}

static void debug_code_calls_them_too(void **state)
{
    cutile_compile_options options = WITH_CUDA("__device__ float f(float x) { return x * x; }");
    options.debug = CUTILE_DEBUG_FULL;
    assert_true(apply_to_3(options) == 9);
}

static uint64_t cache_hits(void)
{
    cutile_counters counters = {.size = sizeof counters};
    SUCCEEDS(cutile_module_counters, last_module, &counters);
    return counters.cache_hits;
}

static void write_factor(const char *path, int factor)
{
    FILE *header = fopen(path, "w");
    assert_non_null(header);
    fprintf(header, "#define FACTOR %d\n", factor);
    fclose(header);
}

static void the_cache_sees_files_options_and_headers(void **state)
{
    char folder[] = "/tmp/cutile-test-XXXXXX", path[64], include[64];
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/factor.h", folder);
    snprintf(include, sizeof include, "-I%s", folder);
    const char *flags[] = {include, "-DBIAS=0"};
    cutile_cuda_file file = {
        "f.cu", "#include <factor.h>\n__device__ float f(float x) { return FACTOR * x + BIAS; }",
        0};
    cutile_compile_options options = {.cache_folder = folder,
                                      .cuda_files = &file,
                                      .cuda_file_count = 1,
                                      .cuda_options = flags,
                                      .cuda_option_count = 2};
    write_factor(path, 2);
    assert_true(apply_to_3(options) == 6 && cache_hits() == 0);
    assert_true(apply_to_3(options) == 6 && cache_hits() == 1);
    write_factor(path, 3);
    assert_true(apply_to_3(options) == 9);
    flags[1] = "-DBIAS=1";
    assert_true(apply_to_3(options) == 10);
    file.text = "__device__ float f(float x) { return -x; }";
    assert_true(apply_to_3(options) == -3);
    assert_int_equal(remove_tree(folder), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(any_kind_of_definition_serves),
        TEST(names_and_comments_are_not_taken_for_code),
        TEST(macros_leave_the_glue_alone),
        TEST(cudas_own_functions_need_no_file),
        TEST(every_type_passes_both_ways),
        TEST(an_epilogue_takes_one_as_a_generic),
        TEST(only_positions_that_exist_are_passed),
        TEST(debug_code_calls_them_too),
        TEST(the_cache_sees_files_options_and_headers),
    };
    return RUN_TESTS(tests);
}
