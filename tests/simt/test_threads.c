/* What `simt kernel`s compute, on any device. The kernels in checked/ assert it themselves. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../parse/cases.h"
#include "../parse/launching.h"
#include "cases.h"

static void checked_kernels_pass(void **state)
{
    check_cases("checked/*.tile", assertions_hold);
}

/* A tile kernel that has only scalars means the same as one thread. */
static bool hold_in_one_thread(const char *path, const char *text)
{
    const char *kernel = strstr(text, "\nkernel ");
    if (!kernel || strstr(text, "axis ") || strstr(text, ": L by"))
        return true;
    return assertions_hold(path, format_text("%.*s\nsimt%s", (int)(kernel - text), text, kernel));
}

static void scalars_behave_as_in_tile_kernels(void **state)
{
    check_cases("../parse/checked/[ac]*.tile", hold_in_one_thread);
}

static const program_case programs[] = {
    {"threads past the end run, and their stores land",
     "simt kernel k(out i32 y[M], i32 x[N]) partition(i: N by 4) { y[i] = x[i] + 10; }",
     {"i32[10] 7 -> 10 11 12 13 14 10 10 10 7 7", "i32[5] 0.."}},
    {"an empty range has no threads",
     "simt kernel k(out i32 y[M], int n) partition(i: 3..n by 4) { y[i] = 1; }",
     {"i32[8] 7 -> 7", "3"}},
    {"an axis without a width has one thread",
     "simt kernel k(out i32 y[M, N]) partition(m: M, n: N by 2) { y[m, n] = 10 * m + n.lane; }",
     {"i32[2,3] -> 0 1 0 10 11 10"}},
    {"each dimension is tested by itself",
     "simt kernel k(out f32 y[M, N], f32 x[M, N]) partition(m: M by 4, n: N by 4) {\n"
     "    y[m, n] = x[m, n + 1] + 10 * x[m - 1, n];\n"
     "}",
     {"f32[2,3] -> 1 2 0 4 15 20", "f32[2,3] 0.."}},
    {"a transpose through a shared array",
     "simt kernel k<type T, int B = 2>(out T y[N, M], T x[M, N]) partition(m: M by B, n: N by B) "
     "{\n"
     "    shared T square[B, B + 1];\n"
     "    square[m.lane, n.lane] = x[m, n];\n"
     "    barrier();\n"
     "    y[n.start + m.lane, m.start + n.lane] = square[n.lane, m.lane];\n"
     "}",
     {"bf16[3,2] -> 0 3 1 4 2 5", "bf16[2,3] 0.."}},
    {"a matrix product in steps",
     "simt kernel k(out f32 c[M, N], f32 a[M, K], f32 b[K, N]) partition(m: M by 2, n: N by 2) {\n"
     "    shared f32 left[2, 2], right[2, 2];\n"
     "    f32 total = 0;\n"
     "    for (k: K by 2) {\n"
     "        left[m.lane, n.lane] = a[m, k.start + n.lane];\n"
     "        right[m.lane, n.lane] = b[k.start + m.lane, n];\n"
     "        barrier();\n"
     "        for (j: 2) total += left[m.lane, j] * right[j, n.lane];\n"
     "        barrier();\n"
     "    }\n"
     "    c[m, n] = total;\n"
     "}",
     {"f32[2,3] -> 15 18 21 42 54 66", "f32[2,3] 0..", "f32[3,3] 0.."}},
    {"updates in place, with a function as a generic",
     "auto square(auto x) { return x * x; }\n"
     "simt kernel k<fn F = square>(inout f16 y[N], f32 shift) partition(i: N by 32) {\n"
     "    y[i] += F(y[i]) + shift;\n"
     "}",
     {"f16 1 2 -3 -> 2.5 6.5 6.5", "0.5"}},
    {"four-bit tensors",
     "simt kernel k(out i32 y[N], i4 a[N], u4 b[N]) partition(i: N by 8) {\n"
     "    y[i] = 100 * a[i] + b[N - 1 - i];\n"
     "}",
     {"i32[4] -> -785 702 -91 300", "i4 -8 7 -1 3", "u4 0 9 2 15"}},
    {"a histogram",
     "simt kernel k(atomic i32 counts[C], u8 x[N]) partition(i: N by 4) {\n"
     "    if (i < N) counts[x[i]] += 1;\n"
     "}",
     {"i32 10 0 0 -> 12 1 3", "u8 2 0 2 9 1 2 0"}},
    {"the last block to arrive sees the others' stores",
     "simt kernel k(atomic i32 parts[B], atomic i32 done[1], atomic i32 total[1])\n"
     "    partition(b: B, i: 32 by 32) {\n"
     "    if (i != 0) return;\n"
     "    parts[b] = b + 1;\n"
     "    if (atomic_add(done[0], 1) == B - 1)\n"
     "        for (p: B) total[0] += parts[p];\n"
     "}",
     {"i32[6] 0 -> 1 2 3 4 5 6", "i32 0 -> 6", "i32 0 -> 21"}},
};

static void small_programs_give_their_results(void **state)
{
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        print_message("%s\n", programs[i].name);
        check_program(&programs[i], false);
    }
}

static void one_function_gives_the_same_in_both_kinds(void **state)
{
    enum { LENGTH = 1000 };
    static const char source[] = "f32 f(int i) { return random(7, i) < 0.5 ? random(8, i) : "
                                 "(f32)(random_bits(9, i) %% 64); }\n"
                                 "%s kernel k(out f32 y[N]) partition(i: N by 96) { y[i] = f(i); }";
    cutile_tensor *by_tiles = blank_tensor(CUTILE_F32, SHAPE(LENGTH));
    cutile_tensor *by_threads = blank_tensor(CUTILE_F32, SHAPE(LENGTH));
    LAUNCH(compile_kernel(format_text(source, ""), ""), arg(by_tiles));
    LAUNCH(compile_kernel(format_text(source, "simt"), ""), arg(by_threads));
    assert_tensor_equal(by_threads, read_doubles(by_tiles), LENGTH);
}

static void strided_and_repeated_views_work(void **state)
{
    cutile_kernel *add = compile_kernel("simt kernel k(out i32 z[N], i32 x[N], i32 y[N]) "
                                        "partition(i: N by 2) { z[i] = x[i] + y[i]; }",
                                        "");
    cutile_tensor *z = counting_tensor(CUTILE_I32, SHAPE(6));
    cutile_tensor *y = counting_tensor(CUTILE_I32, SHAPE(3));
    cutile_tensor *odd = view_of(z, 1, SHAPE(3), SHAPE(2));
    LAUNCH(add, arg(odd), arg(odd), arg(view_of(y, 2, SHAPE(3), SHAPE(-1))));
    assert_tensor_equal(z, VALUES(0, 3, 2, 4, 4, 5));
}

static void one_thread_can_fail_an_assert(void **state)
{
    cutile_kernel *kernel =
        compile_kernel("simt kernel k(out i32 y[N], int bad) partition(i: N by 64) {\n"
                       "    assert(i != bad);\n"
                       "    barrier();\n"
                       "    y[i] = 1;\n"
                       "}",
                       "");
    cutile_tensor *y = blank_tensor(CUTILE_I32, SHAPE(200));
    SUCCEEDS(cutile_launch, kernel, ARGS(arg(y), cutile_int_arg(133)), NULL);
    const cutile_error *error = FAILS(CUTILE_ASSERT_FAILED, "", cutile_synchronize, device, NULL);
    assert_int_equal(cutile_error_line(error), 2);
    LAUNCH(kernel, arg(y), cutile_int_arg(-1));
}

static void shared_memory_has_a_limit(void **state)
{
    const char *source = "simt kernel k<int ROOM = 1>(out i32 y[N]) partition(i: N by 4) {\n"
                         "    shared i32 small[4];\n"
                         "    shared i32 large[ROOM];\n"
                         "    y[i] = small[i] + large[ROOM - 1] + 1;\n"
                         "}";
    cutile_tensor *y = blank_tensor(CUTILE_I32, SHAPE(2));
    LAUNCH(compile_kernel(source, on_gpu() ? "ROOM=12000" : "ROOM=58108"), arg(y));
    assert_tensor_equal(y, VALUES(1, 1));
    const cutile_error *error = LAUNCH_FAILS(CUTILE_PROGRAM_REFUSED, "shared memory",
                                             compile_kernel(source, "ROOM=58109"), arg(y));
    assert_int_equal(cutile_error_line(error), 3);
    assert_non_null(strstr(cutile_error_message(error), "'large'"));
}

static void refusals_show_the_calls_at_fault(void **state)
{
    const char *functions = "void wait() { barrier(); }\n"
                            "void put(auto a, int at) { a[at] = 1; }\n"
                            "void publish(auto a, int at) { put(a, at); wait(); }\n"
                            "simt kernel k(int n) partition(i: 64 by 64) { shared i32 s[99];\n";
    const char *bodies[][2] = {
        {"publish(s, i); if (i > n) return;\npublish(s, i); }", ":6:1: note: in this call"},
        {"put(s, i);\n  put(s, i + 1); }", ":5:1: note: in this call"},
        {"put(s, i);\n  put(s, i + 1); }", ":6:3: note: in this call"},
    };
    for (size_t i = 0; i < sizeof bodies / sizeof *bodies; i++) {
        cutile_module *module;
        FAILS(CUTILE_PROGRAM_REFUSED, bodies[i][1], cutile_compile, device,
              format_text("%s%s", functions, bodies[i][0]), NULL, &module);
    }
}

static const char *printed_by(cutile_kernel *kernel, const cutile_arg *args, size_t count)
{
    enum { MOST_BYTES = 256 };
    int ends[2], saved = dup(STDOUT_FILENO);
    assert_int_equal(pipe(ends), 0);
    fflush(stdout);
    dup2(ends[1], STDOUT_FILENO);
    bool ran = cutile_launch(kernel, args, count, NULL, NULL) == CUTILE_OK &&
               cutile_synchronize(device, NULL, NULL) == CUTILE_OK;
    fflush(stdout);
    dup2(saved, STDOUT_FILENO);
    close(saved);
    close(ends[1]);
    char *printed = scratch(MOST_BYTES);
    assert_true(read(ends[0], printed, MOST_BYTES - 1) > 0 && ran);
    close(ends[0]);
    return printed;
}

static void each_thread_prints_for_itself(void **state)
{
    cutile_kernel *kernel = compile_kernel("simt kernel k(f16 x[N]) partition(i: N by 4) {\n"
                                           "    if (i % 2) print(\"%d=%.1f\\n\", i, x[i]);\n"
                                           "}",
                                           "");
    const char *printed = printed_by(kernel, ARGS(arg(vector_of(CUTILE_F16, VALUES(1, 2.5, 3)))));
    if (!on_gpu() || strcmp(printed, "3=0.0\n1=2.5\n") != 0)
        assert_string_equal(printed, "1=2.5\n3=0.0\n");
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        TEST(checked_kernels_pass),
        TEST(scalars_behave_as_in_tile_kernels),
        TEST(small_programs_give_their_results),
        TEST(one_function_gives_the_same_in_both_kinds),
        TEST(strided_and_repeated_views_work),
        TEST(one_thread_can_fail_an_assert),
        TEST(shared_memory_has_a_limit),
        TEST(refusals_show_the_calls_at_fault),
        TEST(each_thread_prints_for_itself),
    };
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return RUN_TESTS(tests);
}
