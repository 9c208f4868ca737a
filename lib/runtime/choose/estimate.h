/* The cost model: how long code of a known cost takes on a target, for some extents. It times
 * nothing, and uses only arithmetic that every host rounds alike. */
#ifndef CT_RUNTIME_ESTIMATE_H
#define CT_RUNTIME_ESTIMATE_H

#include "runtime/choose/constants.h"
#include "support/cost.h"
#include "support/target.h"

/* Named extents, rounded so that nearby launches share one choice. */
typedef struct {
    int64_t values[CT_MAX_EXTENTS];
    /* As bits: those that are no multiple of CT_LINE_ELEMENTS, and of CT_SECTOR_ELEMENTS. */
    uint64_t ragged, very_ragged;
} ct_sizes;

enum { CT_SIZE_BITS = 8, CT_LINE_ELEMENTS = 64, CT_SECTOR_ELEMENTS = 16, CT_TYPICAL_EXTENT = 4096 };
enum { CT_TYPICAL_SEGMENTS = 8 }; /* as many as positions would leave one in each */

/* Up, to CT_SIZE_BITS significant bits. An extent that is not known counts as a typical one. */
static inline int64_t ct_round_extent(int64_t extent)
{
    if (extent < 0)
        return CT_TYPICAL_EXTENT;
    int64_t low = (INT64_C(1) << (64 - __builtin_clzll((uint64_t)extent >> CT_SIZE_BITS | 1))) - 1;
    return extent >> CT_SIZE_BITS ? (extent + low) & ~low : extent;
}

/* 0 if rows of this length start on cache lines, 1 if on sectors, else 2. */
static inline unsigned ct_raggedness(int64_t extent)
{
    return extent > 0 ? (extent % CT_LINE_ELEMENTS != 0) + (extent % CT_SECTOR_ELEMENTS != 0) : 0;
}

static inline void ct_set_size(ct_sizes *sizes, int index, int64_t extent)
{
    uint64_t bit = UINT64_C(1) << index;
    sizes->values[index] = ct_round_extent(extent);
    sizes->ragged = (sizes->ragged & ~bit) | (ct_raggedness(extent) > 0 ? bit : 0);
    sizes->very_ragged = (sizes->very_ragged & ~bit) | (ct_raggedness(extent) > 1 ? bit : 0);
}

typedef struct {
#define CT_CONSTANT_FIELD(name, value) double name;
    CT_MODEL_CONSTANTS(CT_CONSTANT_FIELD)
#undef CT_CONSTANT_FIELD
} ct_model;

extern const ct_model ct_fitted_model;

typedef struct {
    double seconds;
    int split;          /* the thread blocks that share each work tile of the last wave */
    int64_t work_tiles; /* in all */
    int64_t waves;
    int idle_processors; /* in the last wave */
} ct_estimate;

/* With `split` 0, takes the best one. `clusters` gives by their size the split's clusters that the
 * card holds at once; with NULL, they are estimated too. */
ct_estimate ct_estimate_time(const ct_model *model, const ct_target *target, const ct_cost *cost,
                             const ct_sizes *sizes, int split, const int *clusters);

#endif
