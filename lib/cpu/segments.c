/* Reads the offsets of a launch's segments before its first block runs. */
#include "cpu/program.h"

static int64_t read_offset(ct_dtype type, const struct ct_launch_arg *view, int64_t index)
{
    int bytes = ct_dtype_bytes(type);
    bool is_packed = ct_dtype_bits(type) < 8;
    int64_t place = (is_packed ? index / 2 : index) * view->strides[0];
    ct_bits bits = ct_read_element((const char *)view->data + place * bytes, bytes);
    if (is_packed)
        return ct_bits_to_int(ct_dtype_loaded(type),
                              (uint8_t)ct_unpack(type, bits, (uint64_t)index));
    return type == CT_U64 && bits > INT64_MAX ? INT64_MAX : ct_bits_to_int(type, bits);
}

/* The segments' limit is applied later, where a block has computed it. */
static ct_cut *make_cuts(const ct_kernel *kernel, const ct_launch *launch, int param)
{
    const struct ct_launch_arg *view = &launch->args[param];
    ct_cut *cuts = ct_heap_alloc((size_t)view->shape[0] * sizeof *cuts);
    int64_t largest = 0;
    for (int64_t i = 0; cuts && i < view->shape[0]; i++) {
        int64_t offset = read_offset(kernel->params.at[param].type, view, i);
        cuts[i].position = largest = offset > largest ? offset : largest;
    }
    return cuts;
}

static int64_t clamped(const ct_cut *cut, int64_t limit)
{
    return limit < 0 ? 0 : cut->position < limit ? cut->position : limit;
}

static int64_t count_tiles(ct_cut *cuts, int64_t segments, int64_t limit, int64_t width)
{
    for (int64_t g = 0; g < segments; g++) {
        int64_t length = clamped(&cuts[g + 1], limit) - clamped(&cuts[g], limit);
        cuts[g + 1].tiles = cuts[g].tiles + (length + width - 1) / width;
    }
    return cuts[segments].tiles;
}

bool ct_cpu_make_grid(const ct_kernel *kernel, const ct_launch *launch, ct_cpu_grid *grid)
{
    for (int d = 0; d < kernel->partition.count; d++) {
        const ct_partition *dimension = &kernel->partition.at[d];
        grid->blocks[d] = launch->blocks[d];
        if (!dimension->offsets)
            continue;
        grid->cuts[d] = make_cuts(kernel, launch, dimension->offsets - 1);
        if (!grid->cuts[d])
            return false;
        if (dimension->op->code == CT_OP_SEGMENT_TILE)
            grid->blocks[d] =
                count_tiles(grid->cuts[d], launch->args[dimension->offsets - 1].shape[0] - 1,
                            launch->ragged_lengths[d], dimension->op->width);
    }
    return true;
}

void ct_cpu_free_grid(ct_cpu_grid *grid)
{
    for (int d = 0; d < CT_MAX_PARTITION; d++)
        ct_heap_free(grid->cuts[d]);
}

/* The last segment that has at most `tile` tiles before it. */
static int64_t segment_of(const ct_cut *cuts, int64_t segments, int64_t tile)
{
    int64_t first = 0;
    for (int64_t end = segments; end - first > 1;) {
        int64_t middle = first + (end - first) / 2;
        *(cuts[middle].tiles <= tile ? &first : &end) = middle;
    }
    return first;
}

void ct_cpu_find_segment(const ct_frame *frame, const ct_op *op, int64_t limit, int64_t *results)
{
    const ct_cut *cuts = frame->grid->cuts[op->index];
    int64_t number = frame->block[op->index], segment = number;
    if (op->code == CT_OP_SEGMENT_TILE) {
        segment = segment_of(cuts, frame->launch->args[op->param].shape[0] - 1, number);
        results[0] = number - cuts[segment].tiles;
        results[1] = cuts[segment].position + results[0] * op->width;
        results[CT_SEGMENT_NUMBER] = segment;
        results += CT_SEGMENT_START;
    }
    results[0] = clamped(&cuts[segment], limit);
    results[1] = clamped(&cuts[segment + 1], limit);
}
