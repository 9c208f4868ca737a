#include "timing.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

enum { WARM_UP_ROUNDS = 2, MAX_LAUNCHES = 512 };

/* Only for sizing a graph, so they need not be this GPU's. */
static const double typical_flops_per_second = 700e12, typical_bytes_per_second = 3e12;

typedef struct race {
    const driver *cu;
    CUstream stream;
    int count, rounds;
    CUgraphExec graphs[MAX_CONTENDERS];
    int launches[MAX_CONTENDERS];
    CUevent events[MAX_CONTENDERS * MAX_ROUNDS + 1];
    int event_count;
    double seconds[MAX_CONTENDERS][MAX_ROUNDS];
    failure *why;
} race;

double host_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

static int launches_per_graph(const operands *o, double burst_seconds)
{
    double estimate = fmax(o->problem.flops / typical_flops_per_second,
                           o->problem.bytes / typical_bytes_per_second);
    double wanted = fmin(burst_seconds / estimate, MAX_LAUNCHES);
    return o->copies * (int)fmax(ceil(wanted / o->copies), 1);
}

static bool capture(race *r, const contender *c, int launches, CUgraphExec *executable)
{
    const driver *cu = r->cu;
    if (!DRIVER(cu, r->why, cuStreamBeginCapture, r->stream, CU_STREAM_CAPTURE_MODE_RELAXED))
        return false;
    bool ok = true;
    for (int i = 0; ok && i < launches; i++)
        ok = c->launch(c, i % c->operands->copies, r->why);
    CUgraph graph = NULL;
    CUresult ended = cu->cuStreamEndCapture(r->stream, &graph);
    ok = ok && driver_succeeded(cu, ended, "cuStreamEndCapture", r->why) &&
         DRIVER(cu, r->why, cuGraphInstantiateWithFlags, executable, graph, 0);
    if (graph)
        cu->cuGraphDestroy(graph);
    return ok;
}

/* Odd rounds run backwards, so that no contender always follows the same one. */
static int contender_in_slot(const race *r, int slot)
{
    int place = slot % r->count;
    return slot / r->count % 2 ? r->count - 1 - place : place;
}

static bool replay(race *r)
{
    const driver *cu = r->cu;
    int slots = r->count * r->rounds;
    for (; r->event_count <= slots; r->event_count++)
        if (!DRIVER(cu, r->why, cuEventCreate, &r->events[r->event_count], CU_EVENT_DEFAULT))
            return false;

    /* All is queued before the one wait, so the GPU never waits for the host. */
    for (int i = 0; i < WARM_UP_ROUNDS * r->count; i++)
        if (!DRIVER(cu, r->why, cuGraphLaunch, r->graphs[i % r->count], r->stream))
            return false;
    for (int slot = 0; slot < slots; slot++)
        if (!DRIVER(cu, r->why, cuEventRecord, r->events[slot], r->stream) ||
            !DRIVER(cu, r->why, cuGraphLaunch, r->graphs[contender_in_slot(r, slot)], r->stream))
            return false;
    if (!DRIVER(cu, r->why, cuEventRecord, r->events[slots], r->stream) ||
        !DRIVER(cu, r->why, cuStreamSynchronize, r->stream))
        return false;

    for (int slot = 0; slot < slots; slot++) {
        float milliseconds;
        if (!DRIVER(cu, r->why, cuEventElapsedTime, &milliseconds, r->events[slot],
                    r->events[slot + 1]))
            return false;
        int i = contender_in_slot(r, slot);
        r->seconds[i][slot / r->count] = milliseconds * 1e-3 / r->launches[i];
    }
    return true;
}

static bool race_on_gpu(race *r, const contender *contenders, double burst_seconds)
{
    bool ok = true;
    for (int i = 0; ok && i < r->count; i++) {
        r->launches[i] = launches_per_graph(contenders[i].operands, burst_seconds);
        ok = capture(r, &contenders[i], r->launches[i], &r->graphs[i]);
    }
    ok = ok && replay(r);
    for (int i = 0; i < r->event_count; i++)
        r->cu->cuEventDestroy(r->events[i]);
    for (int i = 0; i < r->count; i++)
        if (r->graphs[i])
            r->cu->cuGraphExecDestroy(r->graphs[i]);
    return ok;
}

static bool race_on_cpu(race *r, const contender *contenders)
{
    for (int slot = 0; slot < r->count * r->rounds; slot++) {
        int i = contender_in_slot(r, slot), round = slot / r->count;
        double start = host_seconds();
        if (!contenders[i].launch(&contenders[i], round % contenders[i].operands->copies, r->why))
            return false;
        r->seconds[i][round] = host_seconds() - start;
    }
    return true;
}

static int compare_doubles(const void *left, const void *right)
{
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

static timing summarize(double *seconds, int rounds)
{
    qsort(seconds, (size_t)rounds, sizeof *seconds, compare_doubles);
    double median = (seconds[(rounds - 1) / 2] + seconds[rounds / 2]) / 2;
    return (timing){median, (seconds[rounds - 1 - rounds / 4] - seconds[rounds / 4]) / median};
}

bool time_interleaved(const timer *t, const contender *contenders, int count, timing *timings,
                      failure *why)
{
    race r = {.cu = t->cu, .count = count, .rounds = t->rounds, .why = why};
    r.stream = contenders[0].operands->stream;
    if (!(t->cu ? race_on_gpu(&r, contenders, t->burst_seconds) : race_on_cpu(&r, contenders)))
        return false;
    for (int i = 0; i < count; i++)
        timings[i] = summarize(r.seconds[i], t->rounds);
    return true;
}
