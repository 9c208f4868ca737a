/* The work that a kernel's code does, as plain data: all that an estimate of its time needs. */
#ifndef CT_SUPPORT_COST_H
#define CT_SUPPORT_COST_H

#include "support/signature.h"

enum { CT_MAX_PHASES = 4, CT_MAX_STREAMS = 4, CT_SECTOR_BYTES = 32, CT_LINE_BYTES = 128 };

/* factor / divisor, times some named extents and over others, which are given as bits. */
typedef struct {
    int64_t factor, divisor;
    uint64_t times, over;
} ct_amount;

/* A range that is walked in tiles. */
typedef struct {
    ct_amount length;
    int64_t width;
} ct_tiling;

/* Beside the bits of the partition's dimensions: the segments of a ragged one. */
static inline unsigned ct_segment_bit(int dimension)
{
    return 1U << (CT_MAX_PARTITION + dimension);
}

/* Loads whose tiles differ along the same partition dimensions. */
typedef struct {
    unsigned dimensions; /* as bits */
    int bytes, rows;
    uint64_t row_extents; /* as bits: those that decide whether rows start on a cache line */
    int element_bytes;
} ct_stream;

/* One loop of a work tile, or all that is outside its loops. Counts are for one iteration. */
typedef struct {
    ct_tiling tiling;
    ct_amount repeats;  /* by the loops round it */
    bool is_triangular; /* its length grows across the partition, from nothing to `tiling`'s */
    bool can_split;     /* a cluster's blocks can share out its iterations */
    bool is_serial;     /* the tensor cores wait for each warp's other work */

    int64_t products;     /* 16-bit multiply-adds on tensor cores */
    int dots;             /* tensor-core instructions of one warp */
    int instructions;     /* its others */
    int shared_bytes;     /* that pass through shared memory or L1 */
    int boxes;            /* TMA copies */
    int barriers;         /* and other waits of one warp for another */
    int stages;           /* of its shortest pipeline; 0 if it has none */
    int round_trips;      /* to memory, one after another, that no pipeline hides */
    int stored_bytes;     /* to tensors */
    int stored_rows;      /* other than by TMA */
    int scattered_stores; /* the cache lines that those touch */
    ct_stream loads[CT_MAX_STREAMS];
} ct_phase;

typedef struct {
    int dimension_count, phase_count; /* no phases if the cost is not known */
    ct_tiling partition[CT_MAX_PARTITION];
    ct_phase phases[CT_MAX_PHASES]; /* the first is outside the loops */
    int warps;                      /* that compute one work tile, in one thread block */
    int consumer_groups, cluster;
    int resident_blocks; /* on one SM */
    bool is_persistent, has_wgmma;
    unsigned multicast; /* the partition dimensions, as bits, along which blocks can pair */
    bool pairs_only_if_ragged;
    bool has_raster;       /* neighbouring work tiles differ along the last dimension but one */
    int partial_bytes;     /* that each block of a split work tile has to pass on */
    int spilled_registers; /* of one thread */
    int ragged; /* 1 + the partition dimension whose tiles are those of `segments`; or 0 */
    ct_amount segments;
} ct_cost;

#endif
