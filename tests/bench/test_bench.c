/* Runs the benchmark at tiny sizes, to test its checks and options. It asserts nothing about speed.
 * Usage: test_bench CUTILE_BENCH SOURCE_ROOT */
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

#include <cmocka.h>

#define FAULTY "--kernels \"$ROOT/tests/bench/faulty\" "

static void expect(const char *arguments, int exit_status, const char *text)
{
    char command[512], output[16384];
    snprintf(command, sizeof command,
             "\"$BENCH\" --device cpu --tiny --kernels \"$ROOT/bench/kernels\" %s 2>&1", arguments);
    FILE *pipe = popen(command, "r");
    assert_non_null(pipe);
    output[fread(output, 1, sizeof output - 1, pipe)] = '\0';
    int status = pclose(pipe);
    if (!WIFEXITED(status) || WEXITSTATUS(status) != exit_status || !strstr(output, text))
        fail_msg("%s: expected status %d and '%s', got wait status %d and:\n%s", arguments,
                 exit_status, text, status, output);
}

static void every_kernel_matches_its_reference(void **state)
{
    (void)state;
    expect("--once all", 0, " 0 failed");
}

static void an_unwritten_element_is_found(void **state)
{
    (void)state;
    expect(FAULTY "add", 1, "column 777");
}

static void slightly_wrong_results_are_found(void **state)
{
    (void)state;
    expect(FAULTY "matmul/64x64x64", 1, "wrong result");
    expect(FAULTY "causal_attention/1x1x64x64", 1, "wrong result");
}

static void a_failing_case_does_not_stop_the_rest(void **state)
{
    (void)state;
    expect("--rounds 1 -D BK=0 matmul/8x8x8 add", 1, "1 passed, 1 failed");
}

static void defines_are_swept_where_they_apply(void **state)
{
    (void)state;
    expect("--once -D BM=16,32 -D BK=8,16 matmul/40x40x40 add", 0, "5 passed, 0 failed");
    expect("--once -D BMM=16 add", 2, "BMM");
}

static void json_has_the_timing(void **state)
{
    (void)state;
    expect("--rounds 3 --json /dev/stdout add/4096", 0, "\"bytes\": 24576");
    expect("--rounds 3 --json /dev/stdout add/4096", 0, "\"seconds\": ");
}

static void bad_usage_is_explained(void **state)
{
    (void)state;
    expect("matmul/0x1x1", 2, "no suite or case matches");
    expect("--rounds 0", 2, "not a number from 1");
    expect("--arch sm_70", 2, "sm_80 or sm_90");
    expect("-D BM", 2, "NAME=VALUE");
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    setenv("BENCH", argv[1], true);
    setenv("ROOT", argv[2], true);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_kernel_matches_its_reference),
        cmocka_unit_test(an_unwritten_element_is_found),
        cmocka_unit_test(slightly_wrong_results_are_found),
        cmocka_unit_test(a_failing_case_does_not_stop_the_rest),
        cmocka_unit_test(defines_are_swept_where_they_apply),
        cmocka_unit_test(json_has_the_timing),
        cmocka_unit_test(bad_usage_is_explained),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
