/* What a server's memory and latency rely on. Links the static layers, to watch the heap.
 * CUTILE_TEST_CYCLES sets the number of compilations that generate GPU code. */
#include "failing_heap.h"
#include "harness.h"
#include "kernels.h"

#include <malloc.h>
#include <stdlib.h>

/* One query against a sequence's keys, with the sequence as a loop and as a whole axis. */
static const char scores_source[] =
    "kernel scores(out f32 s[L], f32 q[D], f32 k[L, D]) partition(l: L by 16)\n"
    "{\n"
    "    axis d: D;\n"
    "    s[l] = sum<d>(q[d] * k[l, d]);\n"
    "}\n"
    "kernel total(out f32 t[1], f32 s[L]) { axis l: L; t[0] = sum<l>(s[l]); }\n";

enum { LONGEST = 128, DEPTH = 4, LAUNCHES = 10000, CYCLES = 10000, GPU_CYCLES = 200 };

typedef struct {
    cutile_kernel *scores, *total;
    cutile_tensor s, q, k, t;
} decoder;

typedef cutile_status launcher(cutile_kernel *, const cutile_arg *, size_t,
                               const cutile_launch_options *, cutile_error **);

static void step(decoder *d, int64_t length, launcher *act)
{
    d->s.shape[0] = d->k.shape[0] = length;
    assert_int_equal(act(d->scores, ARGS(arg(&d->s), arg(&d->q), arg(&d->k)), NULL, NULL),
                     CUTILE_OK);
    assert_int_equal(act(d->total, ARGS(arg(&d->t), arg(&d->s)), NULL, NULL), CUTILE_OK);
}

static uint64_t compilations(void)
{
    cutile_counters counters = {.size = sizeof counters};
    SUCCEEDS(cutile_module_counters, last_module, &counters);
    return counters.instances + counters.variants;
}

static void prepared_launches_neither_compile_nor_allocate(void **state)
{
    decoder d = {.total = compile_kernel(scores_source, ""),
                 .s = *blank_tensor(CUTILE_F32, SHAPE(LONGEST)),
                 .q = *vector_of(CUTILE_F32, VALUES(1, 1, 1, 1)),
                 .k = *counting_tensor(CUTILE_F32, SHAPE(LONGEST, DEPTH)),
                 .t = *blank_tensor(CUTILE_F32, SHAPE(1))};
    d.scores = cutile_module_kernel(last_module, "scores");
    /* The documented classes: each bucket full, short by a vector, and ragged. */
    for (int64_t bucket = 1; bucket <= LONGEST; bucket *= 2)
        for (int64_t shortfall = 0; shortfall <= 4 && shortfall < bucket;
             shortfall += shortfall ? 3 : 1)
            step(&d, bucket - shortfall, cutile_prepare);

    uint64_t seed = 1, compiled = compilations();
    long allocations = heap_allocation_count();
    for (int i = 0; i < LAUNCHES / 2; i++) {
        int64_t length = 1 + random_below(&seed, LONGEST), count = length * DEPTH;
        step(&d, length, cutile_launch);
        float found;
        assert_int_equal(cutile_copy_to_host(device, &found, d.t.data, sizeof found, NULL, NULL),
                         CUTILE_OK);
        assert_true(2 * found == (float)(count * (count - 1)));
    }
    if (on_gpu())
        assert_int_equal(heap_allocation_count(), allocations);
    assert_int_equal(compilations(), compiled);
}

static size_t heap_bytes(void)
{
    struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}

/* The whole heap counts, so that MLIR, LLVM and isl cannot hide growth. */
static void compiling_and_destroying_keeps_memory_flat(void **state)
{
    const char *chosen = getenv("CUTILE_TEST_CYCLES");
    long cycles = !on_gpu() ? CYCLES : chosen ? strtol(chosen, NULL, 10) : GPU_CYCLES, warm_up = 50;
    const cutile_tensor *z = vector_of(CUTILE_F32, VALUES(0, 0));
    cutile_compile_options options = {.size = sizeof options, .uncached = true};
    long blocks = heap_live_blocks();
    size_t before = 0;
    for (long cycle = -warm_up; cycle < cycles; cycle++) {
        if (cycle == 0)
            before = heap_bytes();
        cutile_module *module;
        assert_int_equal(cutile_compile(device, ADD_SOURCE, &options, &module, NULL), CUTILE_OK);
        assert_int_equal(cutile_launch(cutile_module_kernel_at(module, 0),
                                       ARGS(arg(z), arg(z), arg(z)), NULL, NULL),
                         CUTILE_OK);
        cutile_module_destroy(module);
    }
    long growth = (long)heap_bytes() - (long)before;
    print_message("the heap grew by %ld bytes in %ld cycles\n", growth, cycles);
    assert_int_equal(heap_live_blocks(), blocks);
    assert_true(growth < 64 << 10);
}

static cutile_status build_load_and_replay(const cutile_tensor *z, cutile_error **error)
{
    cutile_module *module = NULL, *loaded = NULL;
    cutile_artifact *artifact = NULL;
    cutile_event *event = NULL;
    cutile_graph *graph = NULL;
    cutile_launch_options launch = {.size = sizeof launch};
    cutile_arg args[] = {arg(z), arg(z)};
    cutile_build_options building = {.size = sizeof building,
                                     .args = args,
                                     .arg_count = 2,
                                     .compute_capability = 80,
                                     .exact = true};
    const void *data;
    size_t size;
    (void)(cutile_compile(device, POSITIVE_SOURCE, NULL, &module, error) ||
           cutile_artifact_create(module, &artifact, error) ||
           cutile_artifact_add(artifact, cutile_module_kernel_at(module, 0), &building, error) ||
           cutile_artifact_bytes(artifact, &data, &size, error) ||
           (on_gpu() && cutile_module_load(device, data, size, &loaded, error)) ||
           cutile_stream_create(device, &launch.stream, error) ||
           cutile_event_create(device, true, &event, error) ||
           cutile_capture_begin(device, launch.stream, error) ||
           cutile_launch(cutile_module_kernel_at(module, 0), args, 2, &launch, error) ||
           cutile_capture_end(device, launch.stream, &graph, error) ||
           cutile_graph_launch(graph, launch.stream, error));
    cutile_graph_destroy(graph);
    cutile_event_destroy(event);
    cutile_stream_destroy(device, launch.stream);
    cutile_artifact_destroy(artifact);
    cutile_module_destroy(loaded);
    cutile_module_destroy(module);
    return cutile_error_status(*error);
}

/* The disk cache does without what it cannot allocate, so some failures end in success. */
static void each_allocation_may_fail(void **state)
{
    const cutile_tensor *z = vector_of(CUTILE_F32, VALUES(1, 2));
    long live = heap_live_blocks();
    bool failed = true;
    for (long n = 0; failed; n++) {
        cutile_error *error = NULL;
        heap_fail_after(n);
        cutile_status status = build_load_and_replay(z, &error);
        failed = heap_has_failed();
        heap_fail_after(-1);
        if (status != CUTILE_OK && !(failed && status == CUTILE_NO_MEMORY))
            fail_msg("allocation %ld: %s", n, cutile_error_message(error));
        cutile_error_destroy(error);
        assert_int_equal(heap_live_blocks(), live);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(prepared_launches_neither_compile_nor_allocate),
        TEST(compiling_and_destroying_keeps_memory_flat),
        TEST(each_allocation_may_fail),
    };
    return RUN_TESTS(tests);
}
