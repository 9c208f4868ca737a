/* What a host with no CUDA code uses: queued copies, events, graphs and overlapped launches. */
#include "harness.h"
#include "kernels.h"

#include <stdlib.h>
#include <string.h>

#define CAPTURING(function, ...) \
    FAILS(CUTILE_INVALID_ARGUMENT, "captures a graph", function, __VA_ARGS__)

static cutile_launch_options on_new_stream(void)
{
    cutile_launch_options options = {.size = sizeof options};
    SUCCEEDS(cutile_stream_create, device, &options.stream);
    assert_non_null(options.stream);
    return options;
}

static void memory_is_allocated_and_copied_in_stream_order(void **state)
{
    cutile_launch_options options = on_new_stream();
    cutile_stream stream = options.stream;
    void *locked, *data;
    SUCCEEDS(cutile_allocate_host, device, 4 * sizeof(float), &locked);
    SUCCEEDS(cutile_allocate_async, device, 4 * sizeof(float), stream, &data);
    assert_int_equal((uintptr_t)data % 256, 0);
    memcpy(locked, (float[]){1, 2, 3, 4}, 4 * sizeof(float));

    cutile_tensor x = cutile_tensor_view(device, data, CUTILE_F32, 1, (int64_t[]){4});
    SUCCEEDS(cutile_copy_async, device, data, locked, 4 * sizeof(float), stream);
    SUCCEEDS(cutile_fill_async, device, data, 0, sizeof(float), stream);
    SUCCEEDS(cutile_launch, compile_kernel(ADD_SOURCE, ""), ARGS(arg(&x), arg(&x), arg(&x)),
             &options);
    SUCCEEDS(cutile_copy_async, device, locked, data, 4 * sizeof(float), stream);
    SUCCEEDS(cutile_free_async, device, data, stream);
    SUCCEEDS(cutile_synchronize, device, stream);
    assert_memory_equal(locked, ((float[]){0, 4, 6, 8}), 4 * sizeof(float));

    size_t too_many = on_gpu() ? (size_t)1 << 60 : SIZE_MAX;
    FAILS(CUTILE_NO_MEMORY, "no room", cutile_allocate_async, device, too_many, stream, &data);
    assert_null(data);
    FAILS(CUTILE_INVALID_ARGUMENT, "NULL", cutile_copy_async, device, NULL, locked, 1, stream);
    cutile_free_host(device, locked);
    cutile_stream_destroy(device, stream);
}

static void events_order_two_streams(void **state)
{
    cutile_kernel *add = compile_kernel(ADD_SOURCE, "");
    const cutile_tensor *z = vector_of(CUTILE_F32, VALUES(1, 2));
    cutile_launch_options first = on_new_stream(), second = on_new_stream();
    cutile_event *start, *middle, *end;
    SUCCEEDS(cutile_event_create, device, true, &start);
    SUCCEEDS(cutile_event_create, device, false, &middle);
    SUCCEEDS(cutile_event_create, device, true, &end);
    double seconds;
    FAILS(CUTILE_INVALID_ARGUMENT, "recorded", cutile_event_seconds, start, end, &seconds);

    SUCCEEDS(cutile_event_record, start, first.stream);
    SUCCEEDS(cutile_launch, add, ARGS(arg(z), arg(z), arg(z)), &first);
    SUCCEEDS(cutile_event_record, middle, first.stream);
    SUCCEEDS(cutile_stream_wait, device, second.stream, middle);
    SUCCEEDS(cutile_launch, add, ARGS(arg(z), arg(z), arg(z)), &second);
    SUCCEEDS(cutile_event_record, end, second.stream);
    SUCCEEDS(cutile_event_synchronize, end);
    bool is_reached;
    SUCCEEDS(cutile_event_query, middle, &is_reached);
    assert_true(is_reached);
    assert_tensor_equal(z, VALUES(4, 8));

    SUCCEEDS(cutile_event_seconds, start, end, &seconds);
    assert_true(seconds > 0 && seconds < 300);
    FAILS(CUTILE_INVALID_ARGUMENT, "timed", cutile_event_seconds, start, middle, &seconds);
    cutile_event_destroy(start);
    cutile_event_destroy(middle);
    cutile_event_destroy(end);
    cutile_stream_destroy(device, first.stream);
    cutile_stream_destroy(device, second.stream);
}

static void a_graph_runs_only_when_it_is_launched(void **state)
{
    cutile_kernel *add = compile_kernel(ADD_SOURCE, "");
    const cutile_tensor *z = vector_of(CUTILE_F32, VALUES(1, 2));
    const cutile_tensor *x = vector_of(CUTILE_F32, VALUES(10, 20));
    const cutile_tensor *copy = vector_of(CUTILE_F32, VALUES(0, 0));
    cutile_launch_options options = on_new_stream();
    options.overlaps_earlier = true;
    cutile_graph *graph;
    SUCCEEDS(cutile_capture_begin, device, options.stream);
    for (int i = 0; i < 2; i++)
        SUCCEEDS(cutile_launch, add, ARGS(arg(z), arg(z), cutile_settled_arg(x)), &options);
    SUCCEEDS(cutile_copy_async, device, copy->data, z->data, 2 * sizeof(float), options.stream);
    SUCCEEDS(cutile_fill_async, device, z->data, 0, sizeof(float), options.stream);
    SUCCEEDS(cutile_capture_end, device, options.stream, &graph);
    assert_tensor_equal(z, VALUES(1, 2));

    for (int i = 0; i < 3; i++)
        SUCCEEDS(cutile_graph_launch, graph, options.stream);
    SUCCEEDS(cutile_synchronize, device, options.stream);
    assert_tensor_equal(z, VALUES(0, 122));
    assert_tensor_equal(copy, VALUES(20, 122));
    cutile_graph_destroy(graph);
    cutile_stream_destroy(device, options.stream);
}

static void a_capture_survives_what_it_refuses(void **state)
{
    const cutile_tensor *z = vector_of(CUTILE_F32, VALUES(1, 2));
    cutile_stream stream = on_new_stream().stream;
    cutile_graph *graph;
    cutile_event *event;
    SUCCEEDS(cutile_event_create, device, false, &event);
    FAILS(CUTILE_INVALID_ARGUMENT, "default stream", cutile_capture_begin, device, NULL);
    FAILS(CUTILE_INVALID_ARGUMENT, "not capturing", cutile_capture_end, device, stream, &graph);

    SUCCEEDS(cutile_capture_begin, device, stream);
    void *data;
    CAPTURING(cutile_capture_begin, device, stream);
    CAPTURING(cutile_synchronize, device, stream);
    CAPTURING(cutile_copy_to_host, device, scratch(4), z->data, 4, stream);
    CAPTURING(cutile_allocate_async, device, 4, stream, &data);
    CAPTURING(cutile_event_record, event, stream);
    CAPTURING(cutile_stream_wait, device, stream, event);
    SUCCEEDS(cutile_fill_async, device, z->data, 0, sizeof(float), stream);
    SUCCEEDS(cutile_capture_end, device, stream, &graph);
    SUCCEEDS(cutile_graph_launch, graph, NULL);
    assert_tensor_equal(z, VALUES(0, 2));

    SUCCEEDS(cutile_capture_begin, device, stream);
    CAPTURING(cutile_graph_launch, graph, stream);
    SUCCEEDS(cutile_fill_async, device, z->data, 0, 2 * sizeof(float), stream);
    cutile_stream_destroy(device, stream);
    assert_tensor_equal(z, VALUES(0, 2));
    cutile_graph_destroy(graph);
    cutile_event_destroy(event);
}

static void one_graph_serves_any_segments(void **state)
{
    cutile_kernel *cut = compile_kernel("kernel k(inout i32 o[C]) { axis c: C; o[c] += c; }", "");
    cutile_kernel *number = compile_kernel(
        "kernel k(out i32 y[M], i32 o[C]) partition(m: segments(o, M) by 2) { y[m] = m.segment; }",
        "");
    const cutile_tensor *y = vector_of(CUTILE_I32, VALUES(9, 9, 9, 9, 9, 9));
    const cutile_tensor *offsets = vector_of(CUTILE_I32, VALUES(0, -1, -2));
    cutile_launch_options options = on_new_stream();
    options.overlaps_earlier = true;
    cutile_graph *graph;
    SUCCEEDS(cutile_capture_begin, device, options.stream);
    SUCCEEDS(cutile_launch, cut, ARGS(arg(offsets)), &options);
    SUCCEEDS(cutile_launch, number, ARGS(arg(y), arg(offsets)), &options);
    SUCCEEDS(cutile_capture_end, device, options.stream, &graph);
    static const double wanted[][6] = {{9, 9, 9, 9, 9, 9}, {0, 1, 9, 9, 9, 9}, {0, 0, 1, 1, 9, 9}};
    for (int i = 0; i < 3; i++) {
        SUCCEEDS(cutile_graph_launch, graph, options.stream);
        SUCCEEDS(cutile_synchronize, device, options.stream);
        assert_tensor_equal(y, wanted[i], 6);
    }
    cutile_graph_destroy(graph);
    cutile_stream_destroy(device, options.stream);
}

static void an_assert_in_a_graph_is_reported_by_an_event(void **state)
{
    cutile_kernel *positive = compile_kernel(POSITIVE_SOURCE, "");
    const cutile_tensor *x = vector_of(CUTILE_F32, VALUES(1, -2));
    cutile_launch_options options = on_new_stream();
    cutile_graph *graph;
    cutile_event *event;
    SUCCEEDS(cutile_event_create, device, false, &event);
    SUCCEEDS(cutile_capture_begin, device, options.stream);
    SUCCEEDS(cutile_launch, positive, ARGS(arg(x), arg(x)), &options);
    SUCCEEDS(cutile_capture_end, device, options.stream, &graph);
    SUCCEEDS(cutile_graph_launch, graph, options.stream);
    SUCCEEDS(cutile_event_record, event, options.stream);
    FAILS(CUTILE_ASSERT_FAILED, "assert failed", cutile_event_synchronize, event);
    cutile_graph_destroy(graph);
    cutile_event_destroy(event);
    cutile_stream_destroy(device, options.stream);
}

static void two_gpus_pass_work_along(void **state)
{
    if (!on_gpu() || cutile_device_count() < 3)
        skip();
    cutile_device *other;
    cutile_module *module;
    cutile_tensor far;
    cutile_event *event;
    cutile_launch_options here = on_new_stream(), there = {.size = sizeof there};
    SUCCEEDS(cutile_device_open, "cuda:1", &other);
    SUCCEEDS(cutile_compile, other, ADD_SOURCE, NULL, &module);
    SUCCEEDS(cutile_tensor_allocate, other, CUTILE_F32, 1, (int64_t[]){2}, &far);
    SUCCEEDS(cutile_stream_create, other, &there.stream);
    SUCCEEDS(cutile_event_create, device, false, &event);
    cutile_kernel *add_here = compile_kernel(ADD_SOURCE, ""),
                  *add_there = cutile_module_kernel(module, "add");
    const cutile_tensor *near = vector_of(CUTILE_F32, VALUES(1, 2));
    LAUNCH_FAILS(CUTILE_LAUNCH_REFUSED, "'x' is on cuda:0, but the kernel runs on cuda:1",
                 add_there, arg(&far), arg(near), arg(&far));

    float found[2];
    SUCCEEDS(cutile_launch, add_here, ARGS(arg(near), arg(near), arg(near)), &here);
    SUCCEEDS(cutile_event_record, event, here.stream);
    SUCCEEDS(cutile_stream_wait, other, there.stream, event);
    SUCCEEDS(cutile_copy_async, other, far.data, near->data, sizeof found, there.stream);
    SUCCEEDS(cutile_launch, add_there, ARGS(arg(&far), arg(&far), arg(&far)), &there);
    SUCCEEDS(cutile_copy_to_host, other, found, far.data, sizeof found, there.stream);
    assert_memory_equal(found, ((float[]){4, 8}), sizeof found);

    cutile_event_destroy(event);
    cutile_stream_destroy(device, here.stream);
    cutile_stream_destroy(other, there.stream);
    cutile_free(other, far.data);
    cutile_module_destroy(module);
    cutile_device_destroy(other);
}

static uint64_t variant_count(void)
{
    cutile_counters counters = {.size = sizeof counters};
    SUCCEEDS(cutile_module_counters, last_module, &counters);
    return counters.variants;
}

static void the_settled_mark_selects_code_only_where_it_can_matter(void **state)
{
    cutile_kernel *add = compile_kernel(ADD_SOURCE, "");
    const cutile_tensor *z = vector_of(CUTILE_F32, VALUES(1, 2));
    const cutile_tensor *x = vector_of(CUTILE_F32, VALUES(10, 20));
    LAUNCH_FAILS(CUTILE_LAUNCH_REFUSED, "'z' is marked as settled", add, cutile_settled_arg(z),
                 arg(x), arg(x));
    cutile_arg unknown_flag = arg(x);
    unknown_flag.flags = 2;
    LAUNCH_FAILS(CUTILE_INVALID_ARGUMENT, "malformed", add, arg(z), unknown_flag, arg(x));

    cutile_resources resources = {.size = sizeof resources};
    SUCCEEDS(cutile_query_resources, add, ARGS(arg(z), arg(z), arg(x)), NULL, &resources);
    SUCCEEDS(cutile_prepare, add, ARGS(arg(z), arg(z), cutile_settled_arg(x)), NULL);
    assert_int_equal(variant_count(), 1);

    uint64_t overlaps = resources.arch == 90;
    cutile_launch_options options = {.size = sizeof options, .overlaps_earlier = true};
    SUCCEEDS(cutile_prepare, add, ARGS(arg(z), arg(z), arg(x)), &options);
    SUCCEEDS(cutile_prepare, add, ARGS(arg(z), cutile_settled_arg(z), arg(x)), &options);
    assert_int_equal(variant_count(), 1 + overlaps);
    SUCCEEDS(cutile_prepare, add, ARGS(arg(z), arg(z), cutile_settled_arg(x)), &options);
    assert_int_equal(variant_count(), 1 + 2 * overlaps);
}

int main(void)
{
    setenv("CUTILE_SIM_GPUS", "2", 1);
    const struct CMUnitTest tests[] = {
        TEST(memory_is_allocated_and_copied_in_stream_order),
        TEST(events_order_two_streams),
        TEST(a_graph_runs_only_when_it_is_launched),
        TEST(a_capture_survives_what_it_refuses),
        TEST(one_graph_serves_any_segments),
        TEST(an_assert_in_a_graph_is_reported_by_an_event),
        TEST(two_gpus_pass_work_along),
        TEST(the_settled_mark_selects_code_only_where_it_can_matter),
    };
    return RUN_TESTS(tests);
}
