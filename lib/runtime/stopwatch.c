#include "runtime/stopwatch.h"

#include <time.h>

typedef struct {
    CUgraphExec set_up, timed;
} graph_pair;

typedef struct {
    CUevent start, end;
} event_pair;

typedef struct {
    const ct_driver *cu;
    CUstream stream;
    const ct_contender *contenders;
    int count, rounds;
    double *seconds;
    graph_pair *graphs; /* by contender */
    event_pair *events; /* by turn */
} race;

#define DRIVE(r, error, call) \
    CT_TRY(ct_driver_status((r)->cu, (r)->cu->call, "timing a kernel", (error)))

/* Odd rounds run backwards, so that no contender always follows the same one. */
static int contender_in_turn(const race *r, int turn)
{
    int place = turn % r->count;
    return turn / r->count % 2 ? r->count - 1 - place : place;
}

static void note_seconds(const race *r, int turn, double seconds)
{
    r->seconds[contender_in_turn(r, turn) * r->rounds + turn / r->count] = seconds;
}

double ct_host_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static cutile_status race_on_cpu(const race *r, cutile_error **error)
{
    for (int turn = 0; turn < r->count * r->rounds; turn++) {
        const ct_contender *contender = &r->contenders[contender_in_turn(r, turn)];
        if (contender->set_up)
            CT_TRY(contender->set_up(contender->data, error));
        double start = ct_host_seconds();
        CT_TRY(contender->timed(contender->data, error));
        note_seconds(r, turn, ct_host_seconds() - start);
    }
    return CUTILE_OK;
}

static cutile_status capture(const race *r, ct_queue_work *work, void *data,
                             CUgraphExec *executable, cutile_error **error)
{
    DRIVE(r, error, cuStreamBeginCapture(r->stream, CU_STREAM_CAPTURE_MODE_RELAXED));
    cutile_status status = work(data, error);
    CUgraph graph = NULL;
    CUresult result = r->cu->cuStreamEndCapture(r->stream, &graph);
    if (status == CUTILE_OK && result == CUDA_SUCCESS)
        result = r->cu->cuGraphInstantiateWithFlags(executable, graph, 0);
    if (graph)
        (void)r->cu->cuGraphDestroy(graph);
    CT_TRY(status);
    return ct_driver_status(r->cu, result, "capturing a graph", error);
}

static cutile_status queue_turn(const race *r, int turn, cutile_error **error)
{
    const graph_pair *graphs = &r->graphs[contender_in_turn(r, turn)];
    if (graphs->set_up)
        DRIVE(r, error, cuGraphLaunch(graphs->set_up, r->stream));
    DRIVE(r, error, cuEventRecord(r->events[turn].start, r->stream));
    DRIVE(r, error, cuGraphLaunch(graphs->timed, r->stream));
    DRIVE(r, error, cuEventRecord(r->events[turn].end, r->stream));
    return CUTILE_OK;
}

static cutile_status replay_graphs(const race *r, cutile_error **error)
{
    int turns = r->count * r->rounds;
    for (int i = 0; i < r->count; i++) {
        const ct_contender *contender = &r->contenders[i];
        if (contender->set_up)
            CT_TRY(capture(r, contender->set_up, contender->data, &r->graphs[i].set_up, error));
        CT_TRY(capture(r, contender->timed, contender->data, &r->graphs[i].timed, error));
    }
    for (int turn = 0; turn < turns; turn++) {
        DRIVE(r, error, cuEventCreate(&r->events[turn].start, CU_EVENT_DEFAULT));
        DRIVE(r, error, cuEventCreate(&r->events[turn].end, CU_EVENT_DEFAULT));
    }

    /* The first round runs twice, as a graph's first launch uploads it. All is queued before the
     * one wait, so that the GPU does not wait for the host. */
    for (int turn = 0; turn < r->count; turn++)
        CT_TRY(queue_turn(r, turn, error));
    for (int turn = 0; turn < turns; turn++)
        CT_TRY(queue_turn(r, turn, error));
    DRIVE(r, error, cuStreamSynchronize(r->stream));

    for (int turn = 0; turn < turns; turn++) {
        float elapsed;
        DRIVE(r, error, cuEventElapsedTime(&elapsed, r->events[turn].start, r->events[turn].end));
        note_seconds(r, turn, elapsed * 1e-3);
    }
    return CUTILE_OK;
}

static void destroy_graphs_and_events(const race *r)
{
    for (int i = 0; i < r->count; i++) {
        if (r->graphs[i].set_up)
            (void)r->cu->cuGraphExecDestroy(r->graphs[i].set_up);
        if (r->graphs[i].timed)
            (void)r->cu->cuGraphExecDestroy(r->graphs[i].timed);
    }
    for (int turn = 0; turn < r->count * r->rounds; turn++) {
        if (r->events[turn].start)
            (void)r->cu->cuEventDestroy(r->events[turn].start);
        if (r->events[turn].end)
            (void)r->cu->cuEventDestroy(r->events[turn].end);
    }
}

static cutile_status race_on_gpu(race *r, const cutile_device *device, cutile_error **error)
{
    bool pushed;
    CT_TRY(ct_driver_status(r->cu, ct_device_enter(device, &pushed), "timing a kernel", error));
    r->graphs = ct_heap_alloc((size_t)r->count * sizeof *r->graphs);
    r->events = ct_heap_alloc((size_t)r->count * (size_t)r->rounds * sizeof *r->events);
    bool has_memory = r->graphs && r->events;
    cutile_status status = has_memory ? replay_graphs(r, error) : ct_no_memory(error);
    if (has_memory)
        destroy_graphs_and_events(r);
    ct_heap_free(r->graphs);
    ct_heap_free(r->events);
    ct_device_leave(device, pushed);
    return status;
}

cutile_status ct_time_turns(cutile_device *device, cutile_stream stream,
                            const ct_contender *contenders, int count, int rounds, double *seconds,
                            cutile_error **error)
{
    race r = {&device->cu, stream, contenders, count, rounds, seconds, NULL, NULL};
    CT_TRY(ct_is_gpu(device) ? race_on_gpu(&r, device, error) : race_on_cpu(&r, error));
    return cutile_synchronize(device, stream, error);
}
