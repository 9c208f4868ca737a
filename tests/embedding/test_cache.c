/* The disk cache, on the simulator. */
#include "harness.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define SOURCE(operator)                                                                        \
    "kernel shift<int S = 1>(inout f32 x[N]) partition(i: N by 32) { x[i] " #operator " S; }\n" \
    "kernel other<int S = 1>(inout f32 x[N]) partition(i: N by 32) { x[i] = 0; }\n"

#define IMPORTING(text)                                                               \
    .source = "import \"d.tile\"; kernel shift<int S>(inout f32 x[N]) { x[0] = D; }", \
    .options.import_files = &(cutile_import_file){"d.tile", text, 0, NULL},           \
    .options.import_file_count = 1

enum { PROCESSES = 8, SHIFTS = 12, SHARDS = 16 };
typedef enum { WRONG, COMPILED, CACHED } outcome;

static char folder[256];

typedef struct {
    const char *source, *define;
    cutile_compile_options options;
    int shift, length, kernel;
    float expected; /* from zeros, if it is not `shift` */
} trial;

/* Compiles and launches in a new module. It makes no cmocka call, so children may use it. */
static outcome run(trial t)
{
    char shift[32];
    snprintf(shift, sizeof shift, "S=%d", t.shift);
    t.options.size = sizeof t.options;
    t.options.cache_folder = folder;
    t.options.defines = (const char *[]){shift, t.define};
    t.options.define_count = t.define ? 2 : 1;
    float found[4] = {0};
    cutile_module *module = NULL;
    cutile_tensor x = {0};
    cutile_counters counters = {.size = sizeof counters};
    bool failed =
        cutile_compile(device, t.source ? t.source : SOURCE(+=), &t.options, &module, NULL) ||
        cutile_tensor_allocate(device, CUTILE_F32, 1, (int64_t[]){t.length ? t.length : 4}, &x,
                               NULL) ||
        cutile_fill_async(device, x.data, 0, cutile_tensor_bytes(&x), NULL, NULL) ||
        cutile_launch(cutile_module_kernel_at(module, t.kernel), ARGS(arg(&x)), NULL, NULL) ||
        cutile_copy_to_host(device, found, x.data, cutile_tensor_bytes(&x), NULL, NULL) ||
        cutile_module_counters(module, &counters, NULL);
    cutile_free(device, x.data);
    cutile_module_destroy(module);
    float expected = t.kernel ? 0 : t.expected ? t.expected : (float)t.shift;
    if (failed || found[0] != expected || counters.variants != 1)
        return WRONG;
    return counters.cache_hits ? CACHED : COMPILED;
}

#define RUN(wanted, ...) assert_int_equal(run((trial){__VA_ARGS__}), wanted)

static glob_t list(const char *pattern)
{
    char path[512];
    snprintf(path, sizeof path, "%s/%s", folder, pattern);
    glob_t found = {0};
    (void)glob(path, 0, NULL, &found);
    return found;
}

static const char *only_match(const char *pattern)
{
    glob_t found = list(pattern);
    assert_int_equal(found.gl_pathc, 1);
    size_t size = strlen(found.gl_pathv[0]) + 1;
    const char *path = memcpy(scratch(size), found.gl_pathv[0], size);
    globfree(&found);
    return path;
}

static struct stat status_of(const char *path)
{
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return status;
}

static int make_folder(void **state)
{
    snprintf(folder, sizeof folder, "%s/cutile-cache-XXXXXX", P_tmpdir);
    return mkdtemp(folder) ? 0 : -1;
}

static int remove_folder(void **state)
{
    return remove_tree(folder) | release_test_resources(state);
}

static void whatever_changes_the_code_changes_the_key(void **state)
{
    const trial trials[] = {
        {.shift = 1},
        {.shift = 2},
        {.shift = 1, .source = SOURCE(-=), .expected = -1},
        {.shift = 1, .kernel = 1},
        {.shift = 1, .length = 3},
        {.shift = 1, .define = "hint.warps=1"},
        {.shift = 1, .options.precise = true},
        {.shift = 1, .options.arch = 80},
        {.shift = 1, .options.file_name = "named in warnings"},
        {.shift = 1, IMPORTING("const int D = 5;"), .expected = 5},
        {.shift = 1, IMPORTING("const int D = 6;"), .expected = 6},
    };
    for (outcome wanted = COMPILED; wanted <= CACHED; wanted++)
        for (size_t i = 0; i < COUNT_OF(trials); i++)
            assert_int_equal(run(trials[i]), wanted);
    RUN(CACHED, .shift = 1, .length = 2);
    RUN(COMPILED, .shift = 1, .options.uncached = true);
}

static void a_damaged_or_misnamed_entry_is_replaced(void **state)
{
    RUN(COMPILED, .shift = 1);
    const char *entry = only_match("*/*");
    assert_int_equal(truncate(entry, status_of(entry).st_size - 1), 0);
    RUN(COMPILED, .shift = 1);
    RUN(CACHED, .shift = 1);

    assert_int_equal(unlink(entry), 0);
    RUN(COMPILED, .shift = 2);
    assert_int_equal(rename(only_match("*/*"), entry), 0);
    RUN(COMPILED, .shift = 1);

    assert_int_equal(unlink(entry) | mkfifo(entry, S_IRUSR | S_IWUSR), 0);
    RUN(COMPILED, .shift = 1);
    RUN(CACHED, .shift = 1);
}

static void only_private_entries_are_used(void **state)
{
    mode_t mask = umask(0);
    RUN(COMPILED, .shift = 1);
    umask(mask);
    const char *shard = only_match("*"), *entry = only_match("*/*");
    assert_int_equal((status_of(shard).st_mode | status_of(entry).st_mode) & (S_IRWXG | S_IRWXO),
                     0);
    assert_int_equal(chmod(entry, DEFFILEMODE), 0);
    RUN(COMPILED, .shift = 1);
    assert_int_equal(chmod(shard, ACCESSPERMS), 0);
    RUN(COMPILED, .shift = 1);
    assert_int_equal(chmod(shard, S_IRWXU), 0);
    RUN(CACHED, .shift = 1);
}

static void a_cache_that_cannot_be_written_only_costs_time(void **state)
{
    struct rlimit before;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &before), 0);
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, before.rlim_max}), 0);
    outcome limited = run((trial){.shift = 1});
    assert_int_equal(setrlimit(RLIMIT_FSIZE, &before), 0);
    assert_int_equal(limited, COMPILED);

    /* Unlike permissions, a file in the folder's place stops root too. */
    assert_int_equal(rmdir(only_match("*")) | rmdir(folder) | close(creat(folder, S_IRUSR)), 0);
    RUN(COMPILED, .shift = 1);
    RUN(COMPILED, .shift = 1);
}

static void the_size_is_bounded_and_recent_entries_stay(void **state)
{
    RUN(COMPILED, .shift = 0);
    const char *shard = only_match("*");
    uint64_t limit = (uint64_t)status_of(only_match("*/*")).st_size * 7 / 2 * SHARDS;
    char foreign[512];
    snprintf(foreign, sizeof foreign, "%s/notes.txt", shard);
    assert_int_equal(close(creat(foreign, S_IRUSR)), 0);
    for (int shift = 1; shift < 120; shift++) {
        RUN(COMPILED, .shift = shift, .options.cache_bytes = limit);
        RUN(CACHED, .shift = 0, .options.cache_bytes = limit);
    }
    uint64_t total = 0;
    glob_t entries = list("*/*");
    for (size_t i = 0; i < entries.gl_pathc; i++)
        total += (uint64_t)status_of(entries.gl_pathv[i]).st_size;
    globfree(&entries);
    assert_in_range(total, limit / 3, limit);
    assert_int_equal(access(foreign, F_OK), 0);
}

static void the_environment_can_turn_it_off(void **state)
{
    setenv("CUTILE_CACHE_MB", "0", 1);
    RUN(COMPILED, .shift = 1);
    RUN(COMPILED, .shift = 1);
    setenv("CUTILE_CACHE_MB", "1G", 1);
    cutile_module *module;
    FAILS(CUTILE_INVALID_ARGUMENT, "CUTILE_CACHE_MB", cutile_compile, device, SOURCE(+=), NULL,
          &module);
    unsetenv("CUTILE_CACHE_MB");
}

/* Runs until it is killed, and writes each outcome to `reports`. */
static pid_t start_worker(uint64_t seed, int reports)
{
    pid_t parent = getpid(), child = fork();
    assert_true(child >= 0);
    while (child == 0) {
        signal(SIGSEGV, SIG_DFL); /* not cmocka's */
        char result = (char)run((trial){.shift = (int)random_below(&seed, SHIFTS)});
        if (write(reports, &result, 1) != 1 || getppid() != parent)
            _exit(1);
    }
    return child;
}

static bool kill_worker(pid_t worker)
{
    int status;
    return kill(worker, SIGKILL) == 0 && waitpid(worker, &status, 0) == worker &&
           WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
}

static void damage_an_entry(uint64_t *seed)
{
    glob_t entries = list("*/*");
    int file = entries.gl_pathc
                   ? open(entries.gl_pathv[random_below(seed, (int64_t)entries.gl_pathc)], O_RDWR)
                   : -1;
    globfree(&entries);
    if (file < 0)
        return;
    off_t at = random_below(seed, lseek(file, 0, SEEK_END) + 1);
    uint8_t byte;
    if (random_below(seed, 2) && pread(file, &byte, 1, at) == 1)
        assert_int_equal(pwrite(file, &(uint8_t){byte ^ 1 << random_below(seed, 8)}, 1, at), 1);
    else
        assert_int_equal(ftruncate(file, at), 0);
    close(file);
}

static void processes_share_it_through_kills_and_damage(void **state)
{
    uint64_t seed = 1;
    int reports[2], counts[3] = {0}, odd_ends = 0;
    pid_t workers[PROCESSES];
    assert_int_equal(pipe(reports), 0);
    for (int i = 0; i < PROCESSES; i++)
        workers[i] = start_worker(seed + (uint64_t)i, reports[1]);
    char result;
    for (int turn = 0; turn < 900 && read(reports[0], &result, 1) == 1; turn++) {
        counts[(int)result]++;
        if (turn % 15 != 0)
            continue;
        damage_an_entry(&seed);
        pid_t *victim = &workers[random_below(&seed, PROCESSES)];
        odd_ends += !kill_worker(*victim);
        *victim = start_worker(seed, reports[1]);
    }
    for (int i = 0; i < PROCESSES; i++)
        odd_ends += !kill_worker(workers[i]);
    close(reports[0]);
    close(reports[1]);
    print_message("%d compiled, %d cached\n", counts[COMPILED], counts[CACHED]);
    assert_int_equal(counts[WRONG] + odd_ends, 0);
    assert_true(counts[COMPILED] > SHIFTS && counts[CACHED] > 0);
}

/* A process that has initialised CUDA cannot use it in a forked child. */
static bool building_leaves_the_driver_alone(void)
{
    cutile_module *module = NULL;
    cutile_artifact *artifact = NULL;
    char *text = NULL;
    bool failed = cutile_check(SOURCE(+=), NULL, &module, NULL) ||
                  cutile_emit(cutile_module_kernel_at(module, 0), NULL, &text, NULL) ||
                  cutile_artifact_create(module, &artifact, NULL) ||
                  cutile_artifact_add(artifact, cutile_module_kernel_at(module, 0), NULL, NULL);
    cutile_text_destroy(text);
    cutile_artifact_destroy(artifact);
    cutile_module_destroy(module);
    return !failed && !dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
}

#define IN_FOLDER(function) cmocka_unit_test_setup_teardown(function, make_folder, remove_folder)

int main(void)
{
    if (!building_leaves_the_driver_alone()) {
        puts("checking, emitting or building failed, or loaded the driver");
        return 1;
    }
    unsetenv("CUTILE_CACHE_MB");
    const struct CMUnitTest tests[] = {
        IN_FOLDER(whatever_changes_the_code_changes_the_key),
        IN_FOLDER(a_damaged_or_misnamed_entry_is_replaced),
        IN_FOLDER(only_private_entries_are_used),
        IN_FOLDER(a_cache_that_cannot_be_written_only_costs_time),
        IN_FOLDER(the_size_is_bounded_and_recent_entries_stay),
        IN_FOLDER(the_environment_can_turn_it_off),
        IN_FOLDER(processes_share_it_through_kills_and_damage),
    };
    return RUN_TESTS(tests);
}
