/* The disk cache holds machine code, and PTX whenever that cannot be had or used. Each trial is a
 * new process. Usage: test_machine_code ASSEMBLER */
#include "harness.h"

#include <dlfcn.h>
#include <glob.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* A trial's exit status is the sum of these. */
enum { RAN = 8, HIT = 16, LOADED_ASSEMBLER = 32 };
enum { MOST_BYTES = 1 << 20 };

static char folder[256], *assembler;

static cutile_debug_level debug_of(const char *word)
{
    return strcmp(word, "none") == 0   ? CUTILE_DEBUG_NONE
           : strcmp(word, "full") == 0 ? CUTILE_DEBUG_FULL
                                       : CUTILE_DEBUG_LINES;
}

static int be_a_trial(const char *debug)
{
    cutile_tensor *x = vector_of(CUTILE_F32, VALUES(1, 2, 3));
    LAUNCH(compile_with("kernel k(inout f32 x[N]) partition(i: N by 32) { x[i] *= sum<i>(x[i]); }",
                        "", (cutile_compile_options){.debug = debug_of(debug)}),
           arg(x));
    assert_tensor_equal(x, VALUES(6, 12, 18));
    cutile_counters counters = {.size = sizeof counters};
    SUCCEEDS(cutile_module_counters, last_module, &counters);
    release_test_resources(NULL);
    bool is_loaded = dlopen(strrchr(assembler, '/') + 1, RTLD_LAZY | RTLD_NOLOAD);
    return close_test_device(0) + RAN + (counters.cache_hits ? HIT : 0) +
           (is_loaded ? LOADED_ASSEMBLER : 0);
}

static int trial(char *debug)
{
    pid_t child;
    int status;
    char *words[] = {"trial", assembler, debug, NULL};
    assert_int_equal(posix_spawn(&child, "/proc/self/exe", NULL, NULL, words, environ), 0);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static FILE *open_only_entry(void)
{
    char pattern[512];
    snprintf(pattern, sizeof pattern, "%s/code/*/*", folder);
    glob_t found;
    assert_int_equal(glob(pattern, 0, NULL, &found), 0);
    assert_int_equal(found.gl_pathc, 1);
    FILE *entry = fopen(found.gl_pathv[0], "r+b");
    globfree(&found);
    assert_non_null(entry);
    return entry;
}

/* The offset of the entry's cubin, or -1. */
static long find_cubin(void)
{
    FILE *entry = open_only_entry();
    char *bytes = scratch(MOST_BYTES);
    const char *cubin = memmem(bytes, fread(bytes, 1, MOST_BYTES, entry), "\177ELF", 4);
    fclose(entry);
    return cubin ? cubin - bytes : -1;
}

static int begin(void **state)
{
    snprintf(folder, sizeof folder, "%s/cutile-cache-XXXXXX", P_tmpdir);
    return !mkdtemp(folder) || setenv("CUTILE_CACHE_DIR", folder, true) ||
           setenv("CUTILE_SIM_DRIVER", "99000", true) || unsetenv("CUTILE_ASSEMBLER") ||
           unsetenv("CUTILE_CACHE_MB");
}

static int end(void **state)
{
    return remove_tree(folder) | release_test_resources(state);
}

static void a_hit_needs_no_assembler(void **state)
{
    assert_int_equal(trial("lines"), RAN + LOADED_ASSEMBLER);
    assert_true(find_cubin() >= 0);
    assert_int_equal(trial("lines"), RAN + HIT);
}

static void debug_code_is_assembled_too(void **state)
{
    assert_int_equal(trial("full"), RAN + LOADED_ASSEMBLER);
    assert_true(find_cubin() >= 0);
}

static void a_damaged_cubin_is_made_again(void **state)
{
    assert_int_equal(trial("lines"), RAN + LOADED_ASSEMBLER);
    long place = find_cubin() + 40;
    FILE *entry = open_only_entry();
    fseek(entry, place, SEEK_SET);
    fputs("damage", entry);
    fclose(entry);
    assert_int_equal(trial("lines"), RAN + LOADED_ASSEMBLER);
    assert_int_equal(trial("lines"), RAN + HIT);
}

static void the_user_may_choose_the_driver(void **state)
{
    setenv("CUTILE_ASSEMBLER", "driver", true);
    assert_int_equal(trial("lines"), RAN);
    assert_int_equal(find_cubin(), -1);
    assert_int_equal(trial("lines"), RAN + HIT);
    unsetenv("CUTILE_ASSEMBLER");
    assert_int_equal(trial("lines"), RAN + LOADED_ASSEMBLER);
}

/* The simulator refuses a cubin that has no source lines. */
static void a_refused_cubin_leaves_ptx(void **state)
{
    assert_int_equal(trial("none"), RAN + LOADED_ASSEMBLER);
    assert_int_equal(find_cubin(), -1);
    assert_int_equal(trial("none"), RAN + HIT);
}

static void each_driver_has_its_own_entries(void **state)
{
    setenv("CUTILE_SIM_DRIVER", "11080", true);
    assert_int_equal(trial("lines"), RAN);
    assert_int_equal(find_cubin(), -1);
    setenv("CUTILE_SIM_DRIVER", "99000", true);
    assert_int_equal(trial("lines"), RAN + LOADED_ASSEMBLER);
    setenv("CUTILE_SIM_DRIVER", "99010", true);
    assert_int_equal(trial("lines"), RAN + LOADED_ASSEMBLER);
}

int main(int count, char **words)
{
    assembler = count > 1 ? words[1] : NULL;
    if (!assembler || !strchr(assembler, '/'))
        return 2;
    if (count == 3)
        return open_test_device() ? be_a_trial(words[2]) : 1;
#define CASE(function) cmocka_unit_test_setup_teardown(function, begin, end)
    const struct CMUnitTest tests[] = {
        CASE(a_hit_needs_no_assembler),      CASE(debug_code_is_assembled_too),
        CASE(a_damaged_cubin_is_made_again), CASE(the_user_may_choose_the_driver),
        CASE(a_refused_cubin_leaves_ptx),    CASE(each_driver_has_its_own_entries),
    };
    /* A process takes a second to start a real GPU, and the other cases do not depend on it. */
    const struct CMUnitTest gpu_tests[] = {tests[0], tests[1]};
    return getenv("CUTILE_SIM_ARCH") ? RUN_TESTS(tests) : RUN_TESTS(gpu_tests);
}
