/* Reads the offsets of a launch's segments before its first block runs. */
#include "cpu/program.h"

/* Where a segment starts, and the tiles of the segments before it. */
typedef struct ct_cut {
    int64_t position, tiles;
} ct_cut;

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
static ct_cut *make_cuts(ct_dtype type, const struct ct_launch_arg *view)
{
    ct_cut *cuts = ct_heap_alloc((size_t)view->shape[0] * sizeof *cuts);
    int64_t largest = 0;
    for (int64_t i = 0; cuts && i < view->shape[0]; i++) {
        int64_t offset = read_offset(type, view, i);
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

bool ct_cpu_count_blocks(const ct_kernel *kernel, const ct_launch *launch, int dimension,
                         const void *offsets, ct_cpu_grid *grid)
{
    const ct_partition *range = &kernel->partition.at[dimension];
    grid->blocks[dimension] = launch->blocks[dimension];
    if (!range->offsets)
        return true;
    struct ct_launch_arg view = launch->args[range->offsets - 1];
    view.data = (void *)offsets;
    ct_cut *cuts = grid->cuts[dimension] =
        make_cuts(kernel->params.at[range->offsets - 1].type, &view);
    grid->segments[dimension] = view.shape[0] - 1;
    if (cuts && range->op->code == CT_OP_SEGMENT_TILE)
        grid->blocks[dimension] = count_tiles(cuts, view.shape[0] - 1,
                                              launch->ragged_lengths[dimension], range->op->width);
    return cuts;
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

void ct_cpu_find_segment(const ct_cpu_grid *grid, const ct_op *op, int64_t number, int64_t limit,
                         int64_t *results)
{
    const ct_cut *cuts = grid->cuts[op->index];
    int64_t segment = number;
    if (op->code == CT_OP_SEGMENT_TILE) {
        segment = segment_of(cuts, grid->segments[op->index], number);
        results[0] = number - cuts[segment].tiles;
        results[1] = cuts[segment].position + results[0] * op->width;
        results[CT_SEGMENT_NUMBER] = segment;
        results += CT_SEGMENT_START;
    }
    results[0] = clamped(&cuts[segment], limit);
    results[1] = clamped(&cuts[segment + 1], limit);
}
