/* One op of a `simt kernel`, for the threads that have reached it. */
#include <stdio.h>

#include "cpu/threads.h"

#define CT_EACH_THREAD(thread, threads) \
    for (int place_ = 0, thread;        \
         place_ < (threads)->count && ((thread) = (threads)->at[place_], true); place_++)

/* The threads from the first that runs to the last. */
static int span_of(const ct_thread_list *threads)
{
    return threads->at[threads->count - 1] - threads->at[0] + 1;
}

void ct_cpu_move_for_threads(const ct_tile *to, const ct_tile *from, const ct_thread_list *threads)
{
    size_t offset = (size_t)threads->at[0] * (size_t)to->bytes;
    if (span_of(threads) == threads->count) {
        memcpy(to->data + offset, from->data + offset, (size_t)threads->count * (size_t)to->bytes);
        return;
    }
    CT_EACH_THREAD (thread, threads)
        ct_set_thread_element(to, thread, ct_thread_element(from, thread));
}

/* This also runs for threads in between that are elsewhere. If one of those still needs the result,
 * its operands have not changed since it computed that, so it gets the same again. */
static void run_map(const ct_frame *frame, const ct_step *step, const ct_thread_list *threads)
{
    const ct_op *op = step->op;
    ptrdiff_t first = threads->at[0];
    const char *in[3] = {0};
    for (int i = 0; i < op->operand_count; i++) {
        const ct_tile *operand = ct_tile_of(frame, op->operands[i]);
        in[i] = operand->data + first * operand->bytes;
    }
    const ct_tile *out = ct_tile_of(frame, op->results[0]);
    step->map(span_of(threads), out->data + first * out->bytes, in);
}

static void fill(const ct_frame *frame, const ct_value *value, ct_bits bits,
                 const ct_thread_list *threads)
{
    const ct_tile out = *ct_tile_of(frame, value);
    CT_EACH_THREAD (thread, threads)
        ct_set_thread_element(&out, thread, bits);
}

static void run_lookup(const ct_frame *frame, const ct_op *op, const ct_thread_list *threads)
{
    const ct_tile *position = ct_tile_of(frame, op->operands[0]);
    const ct_tile *out = ct_tile_of(frame, op->results[0]);
    CT_EACH_THREAD (thread, threads)
        ct_set_thread_element(out, thread,
                              ct_table_at(op->table, ct_thread_element(position, thread)));
}

static void run_partition(const ct_frame *frame, const ct_op *op, const ct_thread_list *threads)
{
    ct_bits number = (ct_bits)frame->block[op->index];
    ct_bits lo = ct_thread_element(ct_tile_of(frame, op->operands[0]), threads->at[0]);
    fill(frame, op->results[0], number, threads);
    fill(frame, op->results[1], lo + number * (ct_bits)op->width, threads);
}

static void run_segment(const ct_frame *frame, const ct_op *op, const ct_thread_list *threads)
{
    int64_t results[CT_SEGMENT_TILE_RESULTS];
    ct_bits limit = ct_thread_element(ct_tile_of(frame, op->operands[1]), threads->at[0]);
    ct_cpu_find_segment(frame->grid, op, frame->block[op->index], (int64_t)limit, results);
    for (int i = 0; i < op->result_count; i++)
        fill(frame, op->results[i], (ct_bits)results[i], threads);
}

static void run_lane(const ct_frame *frame, const ct_op *op, const ct_thread_list *threads)
{
    const ct_kernel *kernel = frame->program->kernel;
    int64_t period = 1, width = kernel->partition.at[op->index].op->width;
    for (int i = op->index + 1; i < kernel->partition.count; i++)
        period *= kernel->partition.at[i].op->width;
    CT_EACH_THREAD (thread, threads)
        ct_set_thread_element(ct_tile_of(frame, op->results[0]), thread,
                              (ct_bits)(thread / period % width));
}

/* Sets each running thread's element, by its place in the list; NULL outside the array. */
static void locate(const ct_frame *frame, const ct_op *op, const ct_param *array,
                   const ct_thread_list *threads, char **elements)
{
    const struct ct_launch_arg *view = ct_view_of(frame, op->param);
    uint64_t offsets[CT_MAX_THREADS];
    int count = threads->count;
    for (int i = 0; i < count; i++) {
        elements[i] = view->data;
        offsets[i] = 0;
    }
    for (int dim = 0; dim < array->rank; dim++) {
        const uint64_t *indices = (const void *)ct_tile_of(frame, op->operands[dim])->data;
        uint64_t extent = (uint64_t)view->shape[dim];
        uint64_t step = (uint64_t)view->strides[dim] * (uint64_t)ct_dtype_bytes(array->type);
        int halves = ct_width_of(array->type) < 8 && dim == array->rank - 1;
        for (int i = 0; i < count; i++) {
            uint64_t index = indices[threads->at[i]];
            elements[i] = index < extent ? elements[i] : NULL;
            offsets[i] += (index >> halves) * step;
        }
    }
    for (int i = 0; i < count; i++)
        elements[i] = elements[i] ? elements[i] + (int64_t)offsets[i] : NULL;
}

static void load(const ct_frame *frame, const ct_op *op, const ct_param *array,
                 const ct_thread_list *threads, char *const *elements)
{
    const ct_tile out = *ct_tile_of(frame, op->results[0]);
    const ct_tile *last_index = ct_tile_of(frame, op->operands[array->rank - 1]);
    ct_dtype type = array->type;
    bool is_atomic = array->mode == CT_ATOMIC, is_packed = ct_width_of(type) < 8;
    for (int i = 0; i < threads->count; i++) {
        ct_bits bits = 0;
        if (elements[i])
            bits = is_atomic ? ct_cpu_load_atomically(elements[i], out.bytes)
                             : ct_read_element(elements[i], ct_dtype_bytes(type));
        if (is_packed)
            bits = ct_unpack(type, bits, ct_thread_element(last_index, threads->at[i]));
        ct_set_thread_element(&out, threads->at[i], type == CT_BOOL ? bits != 0 : bits);
    }
}

static void store(const ct_frame *frame, const ct_op *op, const ct_param *array,
                  const ct_thread_list *threads, char *const *elements)
{
    const ct_tile value = *ct_tile_of(frame, op->operands[array->rank]);
    bool is_atomic = array->mode == CT_ATOMIC;
    for (int i = 0; i < threads->count; i++) {
        ct_bits bits = ct_thread_element(&value, threads->at[i]);
        if (elements[i] && is_atomic)
            ct_cpu_store_atomically(elements[i], value.bytes, bits);
        else if (elements[i])
            ct_write_element(elements[i], value.bytes, bits);
    }
}

static void update(const ct_frame *frame, const ct_op *op, const ct_param *array,
                   const ct_thread_list *threads, char *const *elements)
{
    const ct_tile *value = ct_tile_of(frame, op->operands[array->rank]);
    const ct_tile *expected = ct_tile_of(frame, op->operands[op->operand_count - 1]);
    for (int i = 0; i < threads->count; i++) {
        int thread = threads->at[i];
        ct_bits old = 0;
        if (elements[i])
            old = ct_cpu_update_atomically(op, elements[i], ct_thread_element(value, thread),
                                           ct_thread_element(expected, thread));
        ct_set_thread_element(ct_tile_of(frame, op->results[0]), thread, old);
    }
}

static void run_access(const ct_frame *frame, const ct_op *op, const ct_thread_list *threads)
{
    const ct_param *array = ct_array(frame->program->kernel, op->param);
    char *elements[CT_MAX_THREADS];
    locate(frame, op, array, threads, elements);
    if (op->code == CT_OP_LOAD)
        load(frame, op, array, threads, elements);
    else if (op->code == CT_OP_STORE)
        store(frame, op, array, threads, elements);
    else
        update(frame, op, array, threads, elements);
}

static void run_shuffle(const ct_frame *frame, const ct_op *op, const ct_thread_list *threads)
{
    const ct_tile x = *ct_tile_of(frame, op->operands[0]),
                  lanes = *ct_tile_of(frame, op->operands[1]);
    const ct_tile out = *ct_tile_of(frame, op->results[0]);
    int kept = op->code == CT_OP_SHUFFLE ? -CT_WARP_THREADS : -1; /* bits of the thread's number */
    int thread_count = frame->program->thread_code->thread_count;
    CT_EACH_THREAD (thread, threads) {
        int source = (thread & kept) ^ (int)(ct_thread_element(&lanes, thread) % CT_WARP_THREADS);
        ct_set_thread_element(&out, thread,
                              source < thread_count ? ct_thread_element(&x, source) : 0);
    }
}

static void run_ballot(const ct_frame *frame, const ct_op *op, const ct_thread_list *threads)
{
    const ct_tile *condition = ct_tile_of(frame, op->operands[0]);
    ct_bits votes[CT_MAX_THREADS / CT_WARP_THREADS] = {0};
    CT_EACH_THREAD (thread, threads)
        votes[thread / CT_WARP_THREADS] |= ct_thread_element(condition, thread)
                                           << thread % CT_WARP_THREADS;
    CT_EACH_THREAD (thread, threads)
        ct_set_thread_element(ct_tile_of(frame, op->results[0]), thread,
                              votes[thread / CT_WARP_THREADS]);
}

static void run_assert(const ct_frame *frame, const ct_op *op, const ct_thread_list *threads)
{
    CT_EACH_THREAD (thread, threads)
        if (!ct_thread_element(ct_tile_of(frame, op->operands[0]), thread))
            ct_cpu_fail_assert(frame, op);
}

/* A PRINT or a CHECK. */
static void report(const ct_frame *frame, const ct_op *op, const ct_thread_list *threads)
{
    ct_bits operands[CT_MOST_OPERANDS] = {0};
    CT_EACH_THREAD (thread, threads) {
        for (int i = 0; i < op->operand_count; i++)
            operands[i] = ct_thread_element(ct_tile_of(frame, op->operands[i]), thread);
        if (operands[0] && op->code == CT_OP_PRINT)
            ct_cpu_print_position(op, operands);
        else if (operands[0])
            ct_cpu_check_position(frame, op, operands, thread);
    }
}

void ct_cpu_run_thread_op(const ct_frame *frame, const ct_step *step, const ct_thread_list *threads)
{
    const ct_op *op = step->op;
    switch (op->code) {
    case CT_OP_MAP:
        run_map(frame, step, threads);
        break;
    case CT_OP_LOOKUP:
        run_lookup(frame, op, threads);
        break;
    case CT_OP_CONST:
        fill(frame, op->results[0], op->bits, threads);
        break;
    case CT_OP_SCALAR:
        fill(frame, op->results[0], frame->launch->args[op->param].scalar, threads);
        break;
    case CT_OP_EXTENT:
        fill(frame, op->results[0], (ct_bits)frame->launch->extents[op->index], threads);
        break;
    case CT_OP_PARTITION:
        run_partition(frame, op, threads);
        break;
    case CT_OP_SEGMENT:
    case CT_OP_SEGMENT_TILE:
        run_segment(frame, op, threads);
        break;
    case CT_OP_LANE:
        run_lane(frame, op, threads);
        break;
    case CT_OP_LOAD:
    case CT_OP_STORE:
    case CT_OP_ATOMIC:
        run_access(frame, op, threads);
        break;
    case CT_OP_SHUFFLE:
    case CT_OP_SHUFFLE_XOR:
        run_shuffle(frame, op, threads);
        break;
    case CT_OP_BALLOT:
        run_ballot(frame, op, threads);
        break;
    case CT_OP_BARRIER:
        if (frame->checker)
            ct_cpu_check_past_barrier(frame->checker);
        break;
    case CT_OP_ASSERT:
        run_assert(frame, op, threads);
        break;
    case CT_OP_PRINT:
        flockfile(stdout);
        report(frame, op, threads);
        fflush(stdout);
        funlockfile(stdout);
        break;
    case CT_OP_CHECK:
        if (frame->checker)
            report(frame, op, threads);
        break;
    default:
        break;
    }
}
