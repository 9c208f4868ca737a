/* Sizes each thread's memory for one launch, and shares the blocks out. */
#include "cpu/program.h"
#include "support/modes.h"

#include <pthread.h>
#include <stdatomic.h>

enum {
    CACHE_LINE = 64,
    CLAIMS_PER_THREAD = 16,
    /* With no loop, a launch that touches fewer bytes than this ends before a thread would start.
     */
    BYTES_WORTH_A_THREAD = 1 << 18,
};

/* Fewer threads run, if their tiles would take more than this together. */
#define LAUNCH_BYTES (4 * CT_CPU_BLOCK_BYTES)

typedef struct {
    const ct_cpu_program *program;
    const ct_launch *launch;
    ct_cpu_grid grid;
    ct_status_record *status;
    ct_checker *checker;
    int64_t tile_bytes; /* of all buffers and the scratch space */
    int64_t block_count, claim;
    atomic_uint_least64_t next_block;
} job;

typedef struct worker {
    struct worker *next;
    job *job;
    pthread_t thread;
    ct_frame frame;
} worker;

static int64_t times(int64_t a, int64_t b)
{
    int64_t product;
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
}

static int64_t plus(int64_t a, int64_t b)
{
    return a > INT64_MAX - b ? INT64_MAX : a + b;
}

static int64_t smaller(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static int64_t whole_lines(int64_t bytes)
{
    return plus(bytes, CACHE_LINE - 1) / CACHE_LINE * CACHE_LINE;
}

/* An empty axis counts as 1, so that the limit also bounds every step within a tile. */
static int64_t most_positions(const ct_launch *launch, const ct_axes *axes)
{
    int64_t count = 1;
    for (int i = 0; i < axes->count; i++) {
        const ct_axis *axis = axes->at[i];
        int64_t width = axis->width ? axis->width : launch->whole_lengths[axis->whole_index];
        count = times(count, width ? width : 1);
    }
    return count;
}

static int64_t buffer_bytes(const ct_launch *launch, const ct_value *value)
{
    return whole_lines(times(most_positions(launch, &value->axes), ct_dtype_bytes(value->type)));
}

static int64_t scratch_bytes(const ct_launch *launch, const ct_op *op)
{
    if (op->code == CT_OP_REDUCE)
        return times(2, buffer_bytes(launch, op->operands[0]));
    if (op->code == CT_OP_ARGTOP)
        return times(most_positions(launch, &op->over), sizeof(ct_sort_entry));
    if (op->code == CT_OP_ARGSORT)
        return times(most_positions(launch, &(ct_axes){1, {op->axis}}), sizeof(ct_sort_entry));
    ct_axes left = ct_axes_without(&op->operands[0]->axes, &op->over);
    ct_axes right = ct_axes_without(&op->operands[1]->axes, &op->over);
    int64_t row = times(most_positions(launch, &op->over), ct_dtype_bytes(op->results[0]->type));
    return times(plus(most_positions(launch, &left), most_positions(launch, &right)),
                 plus(row, CT_DOT_ROW_BYTES));
}

/* Also gives the place of the op that needs the most. */
static int64_t measure_tiles(const ct_cpu_program *program, const ct_launch *launch,
                             ct_loc *largest_at)
{
    if (program->thread_code)
        return ct_cpu_thread_bytes(program->thread_code);
    int64_t total = 0;
    int64_t largest = 0;
    for (int i = 0; i < program->scratch_users.count; i++) {
        int64_t bytes = whole_lines(scratch_bytes(launch, program->scratch_users.at[i]));
        if (bytes > largest) {
            total = largest = bytes;
            *largest_at = program->scratch_users.at[i]->loc;
        }
    }
    for (int i = 0; i < program->buffers.count; i++) {
        int64_t bytes = buffer_bytes(launch, program->buffers.at[i]);
        total = plus(total, bytes);
        if (bytes > largest) {
            largest = bytes;
            *largest_at = program->buffers.at[i]->op->loc;
        }
    }
    return total;
}

static void *carve(char **unused, int64_t bytes)
{
    void *part = *unused;
    *unused += whole_lines(bytes);
    return part;
}

/* One block of memory, which begins with the worker. */
static worker *create_worker(job *shared)
{
    const ct_cpu_program *program = shared->program;
    int64_t tiles_bytes = whole_lines(times(program->kernel->value_count, sizeof(ct_tile)));
    int64_t axes_bytes = whole_lines(times(program->kernel->axis_count, sizeof(ct_axis_state)));
    int64_t buffers_bytes = whole_lines(times(program->buffers.count, sizeof(char *)));
    worker *w =
        ct_heap_alloc(sizeof *w + CACHE_LINE +
                      (size_t)(tiles_bytes + axes_bytes + buffers_bytes + shared->tile_bytes));
    if (!w)
        return NULL;

    char *unused = (char *)(w + 1);
    unused += CACHE_LINE - (uintptr_t)unused % CACHE_LINE;
    ct_frame *frame = &w->frame;
    w->job = shared;
    frame->program = program;
    frame->launch = shared->launch;
    frame->grid = &shared->grid;
    frame->status = shared->status;
    frame->checker = shared->checker;
    frame->tiles = carve(&unused, tiles_bytes);
    frame->axes = carve(&unused, axes_bytes);
    frame->buffers = carve(&unused, buffers_bytes);
    for (int i = 0; i < program->buffers.count; i++)
        frame->buffers[i] = carve(&unused, buffer_bytes(shared->launch, program->buffers.at[i]));
    frame->scratch = unused;

    for (int i = 0; i < program->tiles.count; i++) {
        const ct_value *value = program->tiles.at[i];
        ct_tile *tile = ct_tile_of(frame, value);
        tile->axes = &value->axes;
        tile->bytes = ct_dtype_bytes(value->type);
        tile->data = (char *)&tile->bits;
    }
    return w;
}

static void run_block(ct_frame *frame, int64_t number)
{
    const ct_kernel *kernel = frame->program->kernel;
    for (int i = kernel->partition.count - 1; i >= 0; i--) {
        frame->block[i] = number % frame->grid->blocks[i];
        number /= frame->grid->blocks[i];
    }
    if (frame->checker)
        ct_cpu_check_next_block(frame->checker);
    if (frame->program->thread_code)
        ct_cpu_run_threads(frame);
    else
        ct_cpu_run_region(frame, kernel->body);
}

static void *work(void *data)
{
    worker *w = data;
    job *shared = w->job;
    CT_DEFAULT_MODES();
    if (shared->program->thread_code)
        ct_cpu_begin_threads(&w->frame);
    for (;;) {
        uint64_t first = atomic_fetch_add(&shared->next_block, (uint64_t)shared->claim);
        if (first >= (uint64_t)shared->block_count)
            break;
        int64_t end = smaller(plus((int64_t)first, shared->claim), shared->block_count);
        for (int64_t number = (int64_t)first; number < end; number++)
            run_block(&w->frame, number);
    }
    return NULL;
}

static int64_t useful_threads(const job *shared, int threads)
{
    const ct_cpu_program *program = shared->program;
    int64_t block_bytes = shared->tile_bytes + times(program->tiles.count, sizeof(ct_tile));
    int64_t useful =
        smaller(smaller(threads, shared->block_count), LAUNCH_BYTES / (block_bytes + 1));
    if (!program->has_loop)
        useful = smaller(useful, times(block_bytes, shared->block_count) / BYTES_WORTH_A_THREAD);
    return useful < 1 || program->prints ? 1 : useful; /* what is printed comes in block order */
}

/* The first worker is the calling thread. If others cannot be had, fewer do the work. */
static void run_workers(worker *first, int64_t count)
{
    for (int64_t i = 1; i < count; i++) {
        worker *helper = create_worker(first->job);
        if (!helper || pthread_create(&helper->thread, NULL, work, helper) != 0) {
            ct_heap_free(helper);
            break;
        }
        helper->next = first->next;
        first->next = helper;
    }
    work(first);
    while (first->next) {
        worker *helper = first->next;
        pthread_join(helper->thread, NULL);
        first->next = helper->next;
        ct_heap_free(helper);
    }
}

static int64_t count_blocks(const ct_kernel *kernel, const int64_t *blocks)
{
    int64_t count = 1;
    for (int i = 0; i < kernel->partition.count; i++)
        count = times(count, blocks[i]);
    return count;
}

static ct_outcome run_grid(job *shared, int threads)
{
    const ct_kernel *kernel = shared->program->kernel;
    for (int d = 0; d < kernel->partition.count; d++) {
        int offsets = kernel->partition.at[d].offsets;
        if (!ct_cpu_count_blocks(kernel, shared->launch, d,
                                 offsets ? shared->launch->args[offsets - 1].data : NULL,
                                 &shared->grid))
            return CT_OUT_OF_MEMORY;
    }
    shared->block_count = count_blocks(kernel, shared->grid.blocks);
    int64_t count = useful_threads(shared, threads);
    shared->claim = shared->block_count / (count * CLAIMS_PER_THREAD) + 1;
    worker *first = create_worker(shared);
    if (!first)
        return CT_OUT_OF_MEMORY;
    run_workers(first, count);
    ct_heap_free(first);
    return CT_DONE;
}

static ct_outcome run_blocks(const ct_cpu_program *program, const ct_launch *launch, int threads,
                             ct_status_record *status, ct_loc *too_large, ct_checker *checker)
{
    if (count_blocks(program->kernel, launch->blocks) == 0)
        return CT_DONE;
    job shared = {.program = program, .launch = launch, .status = status, .checker = checker};
    ct_loc largest_at = program->kernel->loc;
    shared.tile_bytes = measure_tiles(program, launch, &largest_at);
    if (shared.tile_bytes > CT_CPU_BLOCK_BYTES) {
        *too_large = largest_at;
        return CT_REFUSED;
    }
    ct_outcome outcome = run_grid(&shared, threads);
    ct_cpu_free_grid(&shared.grid);
    return outcome;
}

ct_outcome ct_cpu_run(const ct_cpu_program *program, const ct_launch *launch, int threads,
                      ct_status_record *status, ct_loc *too_large)
{
    return run_blocks(program, launch, threads, status, too_large, NULL);
}

ct_outcome ct_cpu_check(const ct_cpu_program *program, const ct_launch *launch, unsigned kinds,
                        ct_status_record *status, ct_loc *too_large, ct_findings *findings)
{
    ct_checker *checker = ct_cpu_begin_checks(kinds, findings);
    if (!checker)
        return CT_OUT_OF_MEMORY;
    ct_outcome outcome = run_blocks(program, launch, 1, status, too_large, checker);
    return ct_cpu_end_checks(checker) ? outcome : CT_OUT_OF_MEMORY;
}
