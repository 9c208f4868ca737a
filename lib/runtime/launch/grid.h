/* The shape of a launch of generated code: its work tiles, and the clusters that take them. */
#ifndef CT_RUNTIME_GRID_H
#define CT_RUNTIME_GRID_H

#include "runtime/launch/call.h"

/* How much of one image's code a device holds at once. */
typedef struct {
    int64_t most_work_tiles;  /* that one grid may hold */
    int64_t most_clusters[2]; /* likewise, in multicast clusters of two blocks and of four */
    /* By their size, the resident clusters of a split launch, and at 1 the resident blocks of an
     * unsplit one. All 0 unless the code can split. */
    int split_clusters[CT_MAX_SPLIT + 1];
} ct_capacity;

/* The 64-bit members are what slots of the same names read. */
typedef struct {
    int64_t clusters;
    int cluster, shared_bytes;
    int64_t split, split_fraction, whole_tiles, turns;
    int64_t along[CT_MAX_PARTITION], multicast[CT_MAX_PARTITION];
} ct_grid;

/* What decides along which of up to two dimensions a launch pairs its thread blocks. */
typedef struct {
    int64_t work_tiles, along[2];
    int bytes[2]; /* that a pair shares in each step */
    int split;
    int64_t at_once[3]; /* resident clusters of that many blocks, of twice, and of four times */
    int row_alignment;  /* in bytes, up to a cache line */
    bool only_if_ragged;
} ct_pairing;

/* As bits. Pairs never take more rounds than single blocks would. */
unsigned ct_choose_pairs(const ct_pairing *pairing);

/* False if the work tiles are more than a grid can hold, and the code does not loop over them. */
bool ct_shape_grid(const ct_image *image, const ct_capacity *capacity, const ct_call *call,
                   ct_grid *grid);

#endif
