/* Which config a launch takes, and when it compiles. No test depends on which config is fastest.
 * Links the static layers, to watch the heap and the locks. The argument is libcutile-rt's path. */
#include "failing_heap.h"
#include "harness.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

static const char linear_source[] =
    "kernel linear<int BM = auto, int BN = auto>(out bf16 y[M, N], bf16 x[M, K], bf16 w[N, K])\n"
    "    partition(m: M by BM, n: N by BN)\n"
    "{\n"
    "    f32 total[m, n] = 0;\n"
    "    for (k: K by 64)\n"
    "        total += dot<k>(x[m, k], w[n, k]);\n"
    "    y[m, n] = total;\n"
    "}\n";
static const char twice_source[] =
    "kernel twice(out f32 y[N], f32 x[N]) partition(i: N by auto) { y[i] = 2 * x[i]; }\n";
static const char dividing_source[] =
    "kernel twice<int B = auto>(out f32 y[N], f32 x[N]) requires(N % B == 0)\n"
    "    partition(i: N by B) { y[i] = 2 * x[i]; }\n";
static const char rows_source[] = "kernel sums(out f32 y[M], f32 x[M, W]) partition(m: M by 4)\n"
                                  "{ axis w: W; y[m] = sum<w>(x[m, w]); }\n";

enum { LONGEST = 8192, WEIGHT = 4096, MOST_CONFIGS = 12, THREADS = 4 };

static atomic_long locks;
/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the linker's names */
int __real_pthread_mutex_lock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex);
int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex)
{
    locks++;
    return __real_pthread_mutex_lock(mutex);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* The library whose handles are in use: ours, until an artifact is loaded by libcutile-rt. */
/* clang-format off */
#define CALLS(X) \
    X(device_open) X(device_destroy) X(module_load) X(module_destroy) X(module_kernel_at) \
    X(query) X(plan_destroy) X(query_resources)
/* clang-format on */
static struct library {
#define DECLARE(name) __typeof__(cutile_##name) *(name);
    CALLS(DECLARE)
    cutile_device *device; /* NULL for the harness's */
    cutile_module *loaded;
} library;
static const char *runtime_path;

static void use_own_library(void)
{
#define OWN(name) .name = cutile_##name,
    library = (struct library){CALLS(OWN)};
}

static int release(void **state)
{
    library.module_destroy(library.loaded);
    library.device_destroy(library.device);
    use_own_library();
    return release_test_resources(state);
}

static cutile_kernel *compile_uncached(const char *source)
{
    return compile_with(source, "", (cutile_compile_options){.uncached = true});
}

static cutile_kernel *compile_for_gpu(const char *source)
{
    if (!on_gpu())
        skip();
    return compile_uncached(source);
}

static uint64_t variants(void)
{
    cutile_counters counters = {.size = sizeof counters};
    SUCCEEDS(cutile_module_counters, last_module, &counters);
    return counters.variants;
}

/* Arguments whose memory does not exist, for calls that never read it. */
typedef struct {
    cutile_tensor tensors[3];
    cutile_arg args[3];
} imagined;

static const cutile_arg *imagine(imagined *call, int64_t m, int64_t n, int64_t k)
{
    const int64_t shapes[3][2] = {{m, n}, {m, k}, {n, k}};
    for (uintptr_t t = 0; t < 3; t++) {
        call->tensors[t] = cutile_tensor_view(library.device ? library.device : device,
                                              (void *)((t + 1) << 44), CUTILE_BF16, 2, shapes[t]);
        call->args[t] = arg(&call->tensors[t]);
    }
    return call->args;
}
#define PRODUCT(m, n, k) imagine(&(imagined){0}, (m), (n), (k)), 3

typedef struct {
    int64_t widths[2], thread_blocks, threads, cluster, shared_bytes, arch;
} config;

/* All zeros on failure, so that any thread can call it. */
static config config_at(cutile_kernel *linear, int64_t m, int64_t n, int64_t k)
{
    cutile_resources r = {.size = sizeof r};
    cutile_plan *plan;
    if (library.query_resources(linear, PRODUCT(m, n, k), NULL, &r, NULL) != CUTILE_OK ||
        library.query(linear, PRODUCT(m, n, k), &plan, NULL) != CUTILE_OK)
        return (config){0};
    config found = {{plan->widths[0], plan->widths[1]},
                    r.thread_blocks,
                    r.threads,
                    r.cluster,
                    r.shared_bytes,
                    r.arch};
    library.plan_destroy(plan);
    return found;
}

/* Over one weight, for each M up to LONGEST, in an order that the odd `step` gives. */
static void fill_sweep(config *configs, cutile_kernel *linear, int step)
{
    for (int i = 0; i < LONGEST; i++)
        configs[i * step % LONGEST] = config_at(linear, 1 + i * step % LONGEST, WEIGHT, WEIGHT);
}

static const config *sweep(cutile_kernel *linear, int step)
{
    config *configs = scratch(LONGEST * sizeof *configs);
    fill_sweep(configs, linear, step);
    for (int i = 0; i < LONGEST; i++)
        assert_true(configs[i].threads > 0);
    return configs;
}

static void assert_same_sweep(const config *a, const config *b)
{
    for (int i = 0; i < LONGEST; i++)
        if (memcmp(&a[i], &b[i], sizeof *a) != 0)
            fail_msg("the configs differ at M = %d", i + 1);
}

static cutile_launch_options with_ranges(const cutile_range *ranges, size_t count)
{
    return (cutile_launch_options){
        .size = sizeof(cutile_launch_options), .ranges = ranges, .range_count = count};
}
#define RANGES(...) LIST(cutile_range, __VA_ARGS__)

static void a_sweep_compiles_a_few_configs_one_at_a_time(void **state)
{
    cutile_kernel *linear = compile_for_gpu(linear_source);
    for (int m = 1; m <= LONGEST; m++) {
        uint64_t before = variants();
        assert_true(config_at(linear, m, WEIGHT, WEIGHT).threads > 0);
        assert_in_range(variants() - before, 0, 1);
    }
    assert_in_range(variants(), 2, MOST_CONFIGS);
}

typedef struct {
    cutile_kernel *linear;
    int step;
    config *configs;
    pthread_t thread;
} sweeper;

static void *sweep_in_thread(void *data)
{
    sweeper *s = data;
    fill_sweep(s->configs, s->linear, s->step);
    return NULL;
}

static void order_threads_and_the_disk_cache_change_no_choice(void **state)
{
    if (!on_gpu())
        skip();
    char folder[] = "/tmp/cutile-choices-XXXXXX";
    assert_non_null(mkdtemp(folder));
    cutile_compile_options cached = {.cache_folder = folder};
    const config *first = sweep(compile_with(linear_source, "", cached), 1);
    assert_same_sweep(first, sweep(compile_with(linear_source, "", cached), LONGEST - 1));
    cutile_counters counters = {.size = sizeof counters};
    SUCCEEDS(cutile_module_counters, last_module, &counters);
    assert_int_equal(counters.compilations, 0);
    assert_int_equal(remove_tree(folder), 0);

    cutile_kernel *linear = compile_uncached(linear_source);
    sweeper sweepers[THREADS];
    for (int t = 0; t < THREADS; t++) {
        sweepers[t] = (sweeper){linear, 1 + 1234 * t, scratch(LONGEST * sizeof(config)), 0};
        assert_int_equal(pthread_create(&sweepers[t].thread, NULL, sweep_in_thread, &sweepers[t]),
                         0);
    }
    for (int t = 0; t < THREADS; t++)
        assert_int_equal(pthread_join(sweepers[t].thread, NULL), 0);
    for (int t = 0; t < THREADS; t++)
        assert_same_sweep(first, sweepers[t].configs);
}

static void preparing_closes_a_class_whatever_came_before(void **state)
{
    cutile_kernel *linear = compile_for_gpu(linear_source);
    SUCCEEDS(cutile_prepare, linear, PRODUCT(1, WEIGHT, WEIGHT), NULL);
    uint64_t prepared = variants();
    assert_int_equal(prepared, 2);
    const config *first = sweep(linear, 1);
    assert_true(config_at(linear, 77, 128, 131072).threads > 0);
    assert_int_equal(variants(), prepared);
    assert_true(first[LONGEST - 1].widths[0] * first[LONGEST - 1].widths[1] >= 128 * 128);

    linear = compile_uncached(linear_source);
    for (int m = 32; m <= 512; m *= 4)
        config_at(linear, m, WEIGHT, WEIGHT);
    SUCCEEDS(cutile_prepare, linear, PRODUCT(1, WEIGHT, WEIGHT), NULL);
    assert_same_sweep(first, sweep(linear, 1));
    SUCCEEDS(cutile_module_freeze, last_module);
    assert_same_sweep(first, sweep(linear, 1));
}

static void only_prepare_closes_a_class_and_only_its_own(void **state)
{
    cutile_kernel *linear = compile_for_gpu(linear_source), *narrow;
    cutile_plan *before, *after;
    SUCCEEDS(cutile_query, linear, PRODUCT(512, WEIGHT, WEIGHT), &before);
    config_at(linear, 1, WEIGHT, WEIGHT);
    SUCCEEDS(cutile_specialize, linear, DEFINES("BM=16"), &narrow);
    SUCCEEDS(cutile_prepare, narrow, PRODUCT(1, WEIGHT, WEIGHT), NULL);
    for (int round = 0; round < 2; round++) {
        SUCCEEDS(cutile_query, linear, PRODUCT(512, WEIGHT, WEIGHT), &after);
        assert_memory_equal(after->widths, before->widths, 2 * sizeof(int64_t));
        cutile_plan_destroy(after);
        SUCCEEDS(cutile_prepare, linear, PRODUCT(1, WEIGHT, WEIGHT), NULL);
        SUCCEEDS(cutile_module_thaw, last_module);
    }
    cutile_plan_destroy(before);
}

static cutile_kernel *load_built(cutile_kernel *kernel, cutile_build_options options)
{
    cutile_artifact *artifact;
    const void *data;
    size_t size;
    options.size = sizeof options;
    SUCCEEDS(cutile_artifact_create, last_module, &artifact);
    for (options.compute_capability = 80; options.compute_capability <= 90;
         options.compute_capability += 10)
        SUCCEEDS(cutile_artifact_add, artifact, kernel, &options);
    SUCCEEDS(cutile_artifact_bytes, artifact, &data, &size);
    void *runtime = dlopen(runtime_path, RTLD_NOW);
    assert_non_null(runtime);
#define FIND(name) library.name = (__typeof__(library.name))dlsym(runtime, "cutile_" #name);
    CALLS(FIND)
    assert_int_equal(library.device_open("cuda", &library.device, NULL), CUTILE_OK);
    assert_int_equal(library.module_load(library.device, data, size, &library.loaded, NULL),
                     CUTILE_OK);
    cutile_artifact_destroy(artifact);
    return library.module_kernel_at(library.loaded, 0);
}

static void a_range_is_served_alike_by_a_module_and_an_artifact(void **state)
{
    cutile_kernel *linear = compile_for_gpu(linear_source), *defined;
    cutile_launch_options options = with_ranges(RANGES({"M", 1, LONGEST}));
    SUCCEEDS(cutile_prepare, linear, PRODUCT(64, WEIGHT, WEIGHT), &options);
    uint64_t prepared = variants();
    assert_in_range(prepared, 3, MOST_CONFIGS);
    const config *first = sweep(linear, 1);
    assert_int_equal(variants(), prepared);
    if (first->arch != 80 && first->arch != 90)
        return;

    SUCCEEDS(cutile_specialize, linear, DEFINES("N=4096", "K=4096"), &defined);
    cutile_kernel *built =
        load_built(defined, (cutile_build_options){.ranges = options.ranges, .range_count = 1});
    assert_same_sweep(first, sweep(built, 1));
    assert_true(config_at(built, 100, 1001, 77).threads > 0);

    cutile_resources r = {.size = sizeof r};
    imagined call;
    imagine(&call, 1, WEIGHT, WEIGHT);
    call.args[0] = cutile_partition(&call.tensors[0], first->widths[0], first->widths[1]);
    assert_int_equal(library.query_resources(built, call.args, 3, NULL, &r, NULL), CUTILE_OK);
    call.args[0] = cutile_partition(&call.tensors[0], 24, 24);
    assert_int_equal(library.query_resources(built, call.args, 3, NULL, &r, NULL),
                     CUTILE_NOT_PREPARED);
}

static void an_artifact_with_no_ranges_suits_small_and_large_extents(void **state)
{
    cutile_kernel *built =
        load_built(compile_for_gpu(linear_source), (cutile_build_options){.exact = true});
    config small = config_at(built, 1, WEIGHT, WEIGHT),
           large = config_at(built, LONGEST, LONGEST, LONGEST);
    assert_in_range(small.widths[0], 1, 64);
    assert_true(large.widths[0] * large.widths[1] >= 128 * 128);
}

static void a_frozen_module_serves_any_extents(void **state)
{
    cutile_kernel *linear = compile_for_gpu(linear_source);
    config small = config_at(linear, 1, WEIGHT, WEIGHT);
    config_at(linear, 300, WEIGHT, WEIGHT);
    SUCCEEDS(cutile_module_freeze, last_module);
    /* Those two, one for large extents, one for ragged rows and one for the rest. */
    assert_in_range(variants(), 4, 5);
    config again = config_at(linear, 1, WEIGHT, WEIGHT);
    assert_memory_equal(&small, &again, sizeof small);
    config large = config_at(linear, LONGEST, LONGEST, WEIGHT);
    assert_true(large.widths[0] * large.widths[1] >= 128 * 128);
    static const int64_t lengths[] = {1, 7, 64, 1001, 1 << 20};
    for (size_t i = 0; i < COUNT_OF(lengths) * COUNT_OF(lengths); i++)
        assert_true(config_at(linear, lengths[i / COUNT_OF(lengths)],
                              lengths[i % COUNT_OF(lengths)], i % 2 ? WEIGHT : 77)
                        .threads > 0);
    cutile_plan *plan;
    SUCCEEDS(cutile_query, linear, NULL, 0, &plan);
    cutile_plan_destroy(plan);
}

static void ranges_cover_the_keys_that_extents_lead_to(void **state)
{
    enum { ROWS = 6, COLUMNS = 9 };
    cutile_kernel *sums = compile_uncached(rows_source);
    const cutile_tensor *y = blank_tensor(CUTILE_F32, SHAPE(ROWS)),
                        *x = counting_tensor(CUTILE_F32, SHAPE(ROWS, 12));
    cutile_launch_options options = with_ranges(RANGES({"M", 1, ROWS}, {"W", 1, COLUMNS}));
    SUCCEEDS(cutile_prepare, sums, ARGS(arg(y), arg(x)), &options);
    uint64_t prepared = variants();
    for (int64_t i = 0; i < (int64_t)2 * ROWS * COLUMNS; i++) {
        int64_t m = 1 + i % ROWS, w = 1 + i / ROWS % COLUMNS, pitch = i < ROWS * COLUMNS ? w : 12;
        LAUNCH(sums, arg(view_of(y, 0, SHAPE(m), SHAPE(1))),
               arg(view_of(x, 0, SHAPE(m, w), SHAPE(pitch, 1))));
        assert_true(2 * read_doubles(y)[m - 1] == (double)(w * (2 * (m - 1) * pitch + w - 1)));
    }
    assert_int_equal(variants(), prepared);
}

static void bad_ranges_are_refused(void **state)
{
    static const struct {
        cutile_range ranges[2];
        const char *message;
    } cases[] = {
        {{{"Q", 1, 2}}, "no extent of that name"},
        {{{"BM", 1, 2}}, "BM is a generic"},
        {{{NULL, 1, 2}}, "NULL"},
        {{{"M", 2, 1}}, "must be in order"},
        {{{"M", -1, 1}}, "from 0 to 2^48"},
        {{{"M", 1, INT64_MAX}}, "from 0 to 2^48"},
        {{{"M", 1, 2}, {"M", 3, 4}}, "two ranges"},
    };
    cutile_kernel *linear = compile_uncached(linear_source);
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        cutile_launch_options options = with_ranges(cases[i].ranges, 2);
        FAILS(CUTILE_INVALID_ARGUMENT, cases[i].message, cutile_prepare, linear, PRODUCT(8, 8, 8),
              &options);
    }
    cutile_launch_options options = with_ranges(NULL, 1);
    FAILS(CUTILE_INVALID_ARGUMENT, "NULL", cutile_prepare, linear, PRODUCT(8, 8, 8), &options);
    assert_int_equal(variants(), 0);
    /* What a program from before there were ranges passes. */
    options.size = offsetof(cutile_launch_options, ranges);
    SUCCEEDS(cutile_prepare, linear, PRODUCT(8, 8, 8), &options);
}

/* Launches `twice` at each multiple of `step` up to 300, and gives the locks and allocations. */
static long launch_lengths(cutile_kernel *twice, int64_t step)
{
    cutile_tensor y = *blank_tensor(CUTILE_F32, SHAPE(300)),
                  x = *counting_tensor(CUTILE_F32, SHAPE(300));
    long taken = 0;
    for (int64_t n = step; n <= 300; n += step) {
        x.shape[0] = y.shape[0] = n;
        taken -= locks + heap_allocation_count();
        assert_int_equal(cutile_launch(twice, ARGS(arg(&y), arg(&x)), NULL, NULL), CUTILE_OK);
        taken += locks + heap_allocation_count();
        assert_true(read_doubles(&y)[n - 1] == 2.0 * (double)(n - 1));
    }
    return on_gpu() ? taken : 0;
}

static void prepared_and_frozen_launches_neither_lock_nor_allocate(void **state)
{
    const char *sources[] = {twice_source, dividing_source};
    const cutile_tensor *z = blank_tensor(CUTILE_F32, SHAPE(256));
    const cutile_tensor *x = blank_tensor(CUTILE_F32, SHAPE(256));
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        cutile_kernel *twice = compile_uncached(sources[i]);
        SUCCEEDS(cutile_prepare, twice, ARGS(arg(z), arg(x)), NULL);
        uint64_t prepared = variants();
        assert_int_equal(launch_lengths(twice, 4), 0);
        assert_int_equal(variants(), prepared);

        twice = compile_uncached(sources[i]);
        LAUNCH(twice, arg(z), arg(x));
        SUCCEEDS(cutile_module_freeze, last_module);
        assert_int_equal(launch_lengths(twice, 7), 0);
    }
}

static void widths_that_fail_a_requirement_or_the_proof_are_never_chosen(void **state)
{
    /* Above a width of 32, neighbouring blocks would write the same elements. */
    static const char racing_source[] =
        "kernel twice<int B = auto>(out f32 y[N], f32 x[N]) partition(i: N by B)\n"
        "{ y[B > 32 ? i % 32 : i] = 2 * x[i]; }\n";
    launch_lengths(compile_uncached(dividing_source), 50);
    cutile_kernel *twice = compile_uncached(racing_source);
    launch_lengths(twice, 100);
    const cutile_tensor *z = blank_tensor(CUTILE_F32, SHAPE(256));
    cutile_launch_options options = with_ranges(RANGES({"N", 1, 1 << 24}));
    SUCCEEDS(cutile_prepare, twice, ARGS(arg(z), arg(blank_tensor(CUTILE_F32, SHAPE(256)))),
             &options);
    assert_int_equal(launch_lengths(twice, 13), 0);
}

static void a_whole_axis_may_follow_a_width(void **state)
{
    static const char source[] =
        "kernel twice<int B = auto>(out f32 y[N], f32 x[N]) partition(i: N by B)\n"
        "{ axis j: cdiv(N, B); y[i] = x[i] * (2 + min<j>(j)); }\n";
    launch_lengths(compile_uncached(source), 100);
}

static cutile_status prepare_freeze_and_build(const cutile_arg *args, cutile_error **error)
{
    static const char source[] = "kernel fill<int B = auto>(out f32 y[N], f32 x[N])\n"
                                 "    requires(B == 256) partition(i: N by B) { y[i] = x[i]; }\n";
    cutile_module *module = NULL;
    cutile_artifact *artifact = NULL;
    cutile_compile_options compiling = {.size = sizeof compiling, .uncached = true};
    cutile_launch_options options = with_ranges(RANGES({"N", 4, 4}));
    cutile_build_options building = {.size = sizeof building, .exact = true};
    (void)(cutile_compile(device, source, &compiling, &module, error) ||
           cutile_prepare(cutile_module_kernel_at(module, 0), args, 2, &options, error) ||
           cutile_module_freeze(module, error) ||
           cutile_artifact_create(module, &artifact, error) ||
           cutile_artifact_add(artifact, cutile_module_kernel_at(module, 0), &building, error));
    cutile_artifact_destroy(artifact);
    cutile_module_destroy(module);
    return cutile_error_status(*error);
}

/* Each run compiles, so a seeded sample of the allocations stands for them all. */
static void allocations_may_fail(void **state)
{
    cutile_arg args[] = {arg(blank_tensor(CUTILE_F32, SHAPE(4))),
                         arg(blank_tensor(CUTILE_F32, SHAPE(4)))};
    long live = heap_live_blocks(), count = -heap_allocation_count();
    cutile_error *error = NULL;
    assert_int_equal(prepare_freeze_and_build(args, &error), CUTILE_OK);
    count += heap_allocation_count();
    uint64_t seed = 1;
    for (long n = 0; n < count; n += 1 + random_below(&seed, 1 + count / 30)) {
        error = NULL;
        heap_fail_after(n);
        cutile_status status = prepare_freeze_and_build(args, &error);
        heap_fail_after(-1);
        if (status != CUTILE_OK && status != CUTILE_NO_MEMORY)
            fail_msg("allocation %ld: %s", n, cutile_error_message(error));
        cutile_error_destroy(error);
        assert_int_equal(heap_live_blocks(), live);
    }
}

int main(int count, char **words)
{
    runtime_path = words[count - 1];
    use_own_library();
#define CHOICE_TEST(function) cmocka_unit_test_teardown(function, release)
    const struct CMUnitTest tests[] = {
        CHOICE_TEST(a_sweep_compiles_a_few_configs_one_at_a_time),
        CHOICE_TEST(order_threads_and_the_disk_cache_change_no_choice),
        CHOICE_TEST(preparing_closes_a_class_whatever_came_before),
        CHOICE_TEST(only_prepare_closes_a_class_and_only_its_own),
        CHOICE_TEST(a_range_is_served_alike_by_a_module_and_an_artifact),
        CHOICE_TEST(an_artifact_with_no_ranges_suits_small_and_large_extents),
        CHOICE_TEST(a_frozen_module_serves_any_extents),
        CHOICE_TEST(ranges_cover_the_keys_that_extents_lead_to),
        CHOICE_TEST(bad_ranges_are_refused),
        CHOICE_TEST(prepared_and_frozen_launches_neither_lock_nor_allocate),
        CHOICE_TEST(widths_that_fail_a_requirement_or_the_proof_are_never_chosen),
        CHOICE_TEST(a_whole_axis_may_follow_a_width),
        CHOICE_TEST(allocations_may_fail),
    };
    return RUN_TESTS(tests);
}
