/* A launch's blocks, as the offsets of its segments make them. */
#ifndef CT_CPU_SEGMENTS_H
#define CT_CPU_SEGMENTS_H

#include "support/contract.h"
#include "tile_ir/ir.h"

typedef struct {
    int64_t blocks[CT_MAX_PARTITION];
    int64_t segments[CT_MAX_PARTITION];
    struct ct_cut *cuts[CT_MAX_PARTITION]; /* one for each offset; NULL without segments */
} ct_cpu_grid;

/* Fills in one dimension of a grid that started as zeros, for a launch that has blocks. If it has
 * segments, `offsets` stands for their address, in host memory. False without memory. */
bool ct_cpu_count_blocks(const ct_kernel *kernel, const ct_launch *launch, int dimension,
                         const void *offsets, ct_cpu_grid *grid);
void ct_cpu_free_grid(ct_cpu_grid *grid);
/* The results of a SEGMENT or SEGMENT_TILE, in block `number` along its dimension. */
void ct_cpu_find_segment(const ct_cpu_grid *grid, const ct_op *op, int64_t number, int64_t limit,
                         int64_t *results);

#endif
