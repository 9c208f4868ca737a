/* Threads that share one device, module, kernels, artifact and cache. CI also runs this under
 * ThreadSanitizer. */
#include "harness.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>

static const char source[] = "kernel total<int S = 0>(out f32 y[1], f32 x[N])\n"
                             "{\n"
                             "    axis n: N;\n"
                             "    assert(x[n] == 1);\n"
                             "    y[0] = sum<n>(x[n]) + S;\n"
                             "}\n";

enum { THREADS = 16, TURNS = 40, SHIFTS = 3, BUCKETS = 3, LONGEST = 8 << BUCKETS };

static cutile_kernel *shared;
static cutile_artifact *artifact;
static const cutile_tensor *ones;
static pthread_barrier_t meeting;
static atomic_int failures;

static bool launch_and_check(cutile_kernel *kernel, const cutile_tensor *y,
                             const cutile_launch_options *options, int turn, uint64_t *seed)
{
    char define[16];
    int shift = (int)random_below(seed, SHIFTS);
    snprintf(define, sizeof define, "S=%d", shift);
    cutile_tensor x = *ones;
    x.shape[0] = LONGEST >> random_below(seed, BUCKETS);
    cutile_arg args[] = {arg(y), arg(&x)};
    cutile_build_options building = {
        .size = sizeof building, .args = args, .arg_count = 2, .exact = true};
    cutile_graph *graph = NULL;
    bool captures = turn % 4 == 1;
    float found = 0;
    cutile_error *error = NULL;
    bool failed =
        cutile_specialize(kernel, DEFINES(define), &kernel, &error) ||
        (turn == 2 && cutile_artifact_add(artifact, kernel, &building, &error)) ||
        (captures && cutile_capture_begin(device, options->stream, &error)) ||
        cutile_launch(kernel, args, 2, options, &error) ||
        (captures && (cutile_capture_end(device, options->stream, &graph, &error) ||
                      cutile_graph_launch(graph, options->stream, &error))) ||
        cutile_copy_to_host(device, &found, y->data, sizeof found, options->stream, &error);
    if (failed)
        puts(cutile_error_message(error));
    cutile_error_destroy(error);
    cutile_graph_destroy(graph);
    return !failed && found == (float)(x.shape[0] + shift);
}

typedef struct {
    const cutile_tensor *y;
    uint64_t seed;
    cutile_module *modules[TURNS];
    int module_count;
} worker;

static void *work(void *data)
{
    worker *w = data;
    cutile_launch_options options = {.size = sizeof options};
    failures += cutile_stream_create(device, &options.stream, NULL) != CUTILE_OK;
    pthread_barrier_wait(&meeting);
    for (int turn = 0; turn < TURNS; turn++) {
        cutile_module *own = NULL;
        if (turn % 10 == 3)
            failures += cutile_compile(device, source, NULL, &own, NULL) != CUTILE_OK;
        failures += !launch_and_check(own ? cutile_module_kernel_at(own, 0) : shared, w->y,
                                      &options, turn, &w->seed);
        if (own)
            w->modules[w->module_count++] = own;
    }
    /* Destroying a module waits for the whole GPU, which would spoil another thread's capture. */
    pthread_barrier_wait(&meeting);
    for (int i = 0; i < w->module_count; i++)
        cutile_module_destroy(w->modules[i]);
    cutile_stream_destroy(device, options.stream);
    return NULL;
}

static void sixteen_threads_compile_and_launch(void **state)
{
    double values[LONGEST];
    for (int i = 0; i < LONGEST; i++)
        values[i] = 1;
    ones = vector_of(CUTILE_F32, values, LONGEST);
    shared = compile_with(source, "", (cutile_compile_options){.uncached = true, .deferred = true});
    SUCCEEDS(cutile_artifact_create, last_module, &artifact);
    pthread_barrier_init(&meeting, NULL, THREADS);
    pthread_t threads[THREADS];
    worker workers[THREADS];
    for (int i = 0; i < THREADS; i++)
        workers[i] = (worker){.y = blank_tensor(CUTILE_F32, SHAPE(1)), .seed = (uint64_t)i};
    for (int i = 0; i < THREADS; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, work, &workers[i]), 0);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    assert_int_equal(failures, 0);

    cutile_counters counters = {.size = sizeof counters};
    SUCCEEDS(cutile_module_counters, last_module, &counters);
    assert_int_equal(counters.instances, SHIFTS);
    assert_int_equal(counters.compilations, on_gpu() ? SHIFTS * BUCKETS : SHIFTS);
    const void *data;
    size_t size;
    SUCCEEDS(cutile_artifact_bytes, artifact, &data, &size);
    cutile_artifact_destroy(artifact);
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(sixteen_threads_compile_and_launch)};
    return RUN_TESTS(tests);
}
