/* The NVTX ranges that a profiler hears. Usage: test_ranges LISTENER */
#include "cuda_harness.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

static char *heard;

static void assert_heard(const char *expected)
{
    assert_string_equal(heard, expected);
    *heard = '\0';
}

static void compilations_and_launches_are_ranges(void **state)
{
    cutile_compile_options options = WITH_CUDA("__global__ void theirs(float *y) { *y = 2; }");
    options.uncached = options.deferred = true;
    cutile_kernel *ours = compile_with("extern kernel theirs(out f32 y[1]);\n"
                                       "kernel ours(out f32 y[1]) { y[0] = 1; }",
                                       "", options);
    assert_heard("cutile: read test.tile()");
    cutile_tensor *y = blank_tensor(CUTILE_F32, SHAPE(1));
    LAUNCH(ours, arg(y));
    assert_heard(on_gpu() ? "check ours()compile ours(load ours())ours()"
                          : "check ours()compile ours()ours()");
    LAUNCH(ours, arg(y));
    assert_heard("ours()");
    assert_tensor_equal(y, VALUES(1));
    if (!on_gpu())
        return;
    LAUNCH(cutile_module_kernel(last_module, "theirs"), arg(y));
    assert_heard("check theirs(nvrtc theirs())compile theirs(load theirs())theirs()");
    assert_tensor_equal(y, VALUES(2));
}

static void a_failure_ends_its_ranges(void **state)
{
    FAILS(CUTILE_PROGRAM_REFUSED, "", cutile_check,
          "kernel k(out f32 y[1]) partition(i: 2) { y[0] = 1; }", NULL, NULL);
    assert_heard("read <source>(check k())");
}

int main(int count, char **words)
{
    char *path = count == 2 ? realpath(words[1], NULL) : NULL;
    void *listener = path ? dlopen(path, RTLD_NOW) : NULL;
    if (!listener)
        return 2;
    heard = dlsym(listener, "heard");
    setenv("NVTX_INJECTION64_PATH", path, true);
    free(path);
    const struct CMUnitTest tests[] = {TEST(compilations_and_launches_are_ranges),
                                       TEST(a_failure_ends_its_ranges)};
    return RUN_TESTS(tests);
}
