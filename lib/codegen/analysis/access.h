/* The shapes of global accesses: how wide they can be, and whether TMA can make them. */
#ifndef CT_CODEGEN_ANALYSIS_ACCESS_H
#define CT_CODEGEN_ANALYSIS_ACCESS_H

#include "codegen/ir/gpu_ir.h"

/* How a load, store or atomic can move neighbouring elements together. */
typedef struct {
    ct_axis *axis; /* along which addresses are nearest, or NULL */
    int vector;    /* elements in one aligned access */
} ct_contiguity;

ct_contiguity ct_contiguity_of(const ct_facts *facts, const ct_op *access);
/* The same for choosing layouts. Those set the order of sums, so batch-invariant code takes every
 * tensor as row-major and aligned. */
ct_contiguity ct_contiguity_for_layout(const ct_gpu_kernel *g, const ct_op *access);
/* The elements that one instruction moves in this layout. */
int ct_vector_in(ct_contiguity near, const ct_layout *layout);
/* Copies bound whole bytes, so they would not zero the spare half of a 4-bit row's last byte. */
bool ct_may_read_spare_half(const ct_facts *facts, const ct_op *access);
/* None if an access is a box that TMA can address; dims[i] is then the dimension of axis i. */
ct_obstacle ct_box_obstacle(const ct_facts *facts, const ct_op *access, int *dims);
/* For a box: whether the positions that the axis at `dim` lacks are all outside the tensor. */
bool ct_range_ends_with_tensor(const ct_facts *facts, const ct_op *access, int dim);
/* For a COPY_ASYNC: whether TMA's own zeros serve for what a summed axis at `dim` lacks. */
bool ct_is_zero_filled(const ct_facts *facts, const ct_op *copy, int dim);
/* Whether a tensor map can stop a box where its tile ends, along this dimension. */
bool ct_can_clip(const ct_facts *facts, const ct_op *access, int dim);
/* Whether a load may run while the stream's earlier kernel still does. */
bool ct_is_settled(const ct_variant_key *key, const ct_op *load);

/* Whether an ATOMIC is one instruction on shared memory, whose result is not wanted. */
bool ct_can_use_spare(const ct_facts *facts, const ct_op *atomic);

/* Of an operand's `own` axis and the summed `k`, the one along its rows in shared memory. */
ct_axis *ct_operand_inner(const ct_facts *facts, const ct_value *operand, ct_axis *own, ct_axis *k);
/* None if copies of 16 bytes along `inner` can move a load's tile. */
ct_obstacle ct_copy_obstacle(const ct_facts *facts, const ct_op *load, const ct_axis *inner);
/* The same for a dot's operand, which must be in the tensor as the dot takes it. */
ct_obstacle ct_operand_obstacle(const ct_facts *facts, const ct_op *load, const ct_axis *inner);

/* The layout in which threads read a load's tile from shared memory. */
ct_shared_layout ct_layout_for_threads(const ct_facts *facts, const ct_op *load);
/* The rows of the largest boxes that make up a tile. */
int ct_box_rows(const ct_shared_layout *shape);
int ct_box_count(const ct_shared_layout *shape, int rows);

/* The map whose box is one swizzle atom wide and `rows` high. */
ct_tensor_map ct_map_for(const ct_facts *facts, const ct_op *access, const ct_shared_layout *shape,
                         int rows);
/* That of a COPY_ASYNC; or, if it is cropped, that of its last box. */
ct_tensor_map ct_map_for_copy(const ct_gpu_kernel *g, const ct_op *copy, bool is_last);
/* The tensor's dimension along which a box's rows follow each other. */
int ct_row_dimension(const ct_op *access, const ct_shared_layout *shape);
/* A map's place among `count` maps, or `count` if it is not there. */
int ct_find_map(const ct_tensor_map *maps, int count, const ct_tensor_map *map);
/* Sets such a map aside, unless that would make more than `limit` different ones. */
bool ct_reserve_map(ct_gpu_kernel *g, const ct_op *access, const ct_shared_layout *shape, int rows,
                    int limit);
/* The same for any map, up to a launch's limit. */
bool ct_reserve_map_like(ct_gpu_kernel *g, ct_tensor_map map);

#endif
