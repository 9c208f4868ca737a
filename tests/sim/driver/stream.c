/* Streams, events, and graphs captured from one stream. */
#include "driver/driver.h"
#include "run/memory.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef struct {
    sim_work *work;
    void *data;
    size_t size;
} node;

struct CUgraph_st {
    node *nodes;
    int count;
};

struct CUgraphExec_st {
    struct CUgraph_st graph;
};

struct CUstream_st {
    CUgraph capture;
};

struct CUevent_st {
    double milliseconds;
};

static bool is_default(CUstream stream)
{
    return !stream || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

static CUgraph capture_of(CUstream stream)
{
    return is_default(stream) ? NULL : stream->capture;
}

static void add_node(CUgraph graph, node original)
{
    original.data = memcpy(sim_zeroed(1, original.size), original.data, original.size);
    *SIM_APPEND(graph->nodes, graph->count) = original;
}

static void free_nodes(CUgraph graph)
{
    for (int i = 0; i < graph->count; i++)
        free(graph->nodes[i].data);
    free(graph->nodes);
}

CUresult sim_submit(CUstream stream, sim_work *work, void *data, size_t size)
{
    if (!capture_of(stream))
        return work(data);
    add_node(stream->capture, (node){work, data, size});
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags)
{
    (void)Flags;
    SIM_ENTER(true);
    *phStream = sim_zeroed(1, sizeof **phStream);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream)
{
    if (is_default(hStream))
        return CUDA_ERROR_INVALID_HANDLE;
    if (hStream->capture)
        cuGraphDestroy(hStream->capture);
    free(hStream);
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream hStream)
{
    SIM_ENTER(is_default(hStream));
    return capture_of(hStream) ? sim_refuse(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                                            "a stream cannot be waited for during its capture")
                               : CUDA_SUCCESS;
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode *mode)
{
    static _Thread_local CUstreamCaptureMode current = CU_STREAM_CAPTURE_MODE_GLOBAL;
    CUstreamCaptureMode previous = current;
    current = *mode;
    *mode = previous;
    return CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode)
{
    (void)mode;
    SIM_ENTER(false);
    if (is_default(hStream))
        return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    if (hStream->capture)
        return CUDA_ERROR_ILLEGAL_STATE;
    hStream->capture = sim_zeroed(1, sizeof *hStream->capture);
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream hStream, CUstreamCaptureStatus *captureStatus)
{
    SIM_ENTER(is_default(hStream));
    *captureStatus =
        capture_of(hStream) ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph)
{
    SIM_ENTER(false);
    *phGraph = capture_of(hStream);
    if (!*phGraph)
        return CUDA_ERROR_ILLEGAL_STATE;
    hStream->capture = NULL;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *phGraphExec, CUgraph hGraph,
                                     unsigned long long flags)
{
    (void)flags;
    SIM_ENTER(true);
    *phGraphExec = sim_zeroed(1, sizeof **phGraphExec);
    for (int i = 0; i < hGraph->count; i++)
        add_node(&(*phGraphExec)->graph, hGraph->nodes[i]);
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream)
{
    SIM_ENTER(true);
    CUresult result = CUDA_SUCCESS;
    for (int i = 0; i < hGraphExec->graph.count && result == CUDA_SUCCESS; i++) {
        const node *n = &hGraphExec->graph.nodes[i];
        result = sim_submit(hStream, n->work, n->data, n->size);
    }
    return result;
}

CUresult cuGraphDestroy(CUgraph hGraph)
{
    if (!hGraph)
        return CUDA_ERROR_INVALID_VALUE;
    free_nodes(hGraph);
    free(hGraph);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec)
{
    return cuGraphDestroy(hGraphExec ? &hGraphExec->graph : NULL);
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags)
{
    (void)Flags;
    SIM_ENTER(true);
    *phEvent = sim_zeroed(1, sizeof **phEvent);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent hEvent)
{
    free(hEvent);
    return hEvent ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

static CUresult note_time(void *data)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    (*(CUevent *)data)->milliseconds = (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream)
{
    SIM_ENTER(true);
    return sim_submit(hStream, note_time, &hEvent, sizeof(CUevent));
}

CUresult cuEventSynchronize(CUevent hEvent)
{
    return hEvent ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult cuEventQuery(CUevent hEvent)
{
    return cuEventSynchronize(hEvent);
}

CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags)
{
    SIM_ENTER(is_default(hStream));
    return Flags ? CUDA_ERROR_INVALID_VALUE : cuEventSynchronize(hEvent);
}

/* The time is the host's, and says nothing of a GPU. */
CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd)
{
    SIM_ENTER(false);
    if (hStart->milliseconds == 0 || hEnd->milliseconds == 0)
        return CUDA_ERROR_INVALID_HANDLE;
    *pMilliseconds = (float)(hEnd->milliseconds - hStart->milliseconds);
    return CUDA_SUCCESS;
}
