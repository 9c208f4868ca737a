/* Runs just enough of a kernel, on concrete values, to see whether an access happens and where. */
#ifndef CT_PARTITION_REPLAY_H
#define CT_PARTITION_REPLAY_H

#include "partition/dependence.h"

/* The longest vector of segments' offsets that a replay can have. */
enum { CT_MAX_REPLAYED_OFFSETS = 32 };

/* A launch in which read-only tensors hold zeros, segments' offsets aside, and one moment of one of
 * its blocks. */
typedef struct {
    int64_t extents[CT_MAX_EXTENTS];
    ct_bits scalars[CT_MAX_PARAMS];
    const int64_t *offsets[CT_MAX_PARAMS]; /* NULL unless the parameter cuts a range */
    /* By op id: the block of each PARTITION, the start of each SEGMENT_TILE, the iteration of each
     * loop around the access, and the position of each of its axes. */
    int64_t *places;
    int64_t lanes[CT_MAX_PARTITION];
} ct_moment;

typedef struct {
    int64_t element[CT_MAX_RANK];
    int64_t starts[CT_MAX_PARTITION];
    int64_t blocks[CT_MAX_PARTITION], segments[CT_MAX_PARTITION]; /* the second of SEGMENT_TILEs */
    int64_t offset_counts[CT_MAX_PARTITION];
    bool is_past_end[CT_MAX_PARTITION];
    int64_t barriers; /* how many come before an access to a shared array */
    bool read_data;
} ct_replayed;

/* True only if the signature allows the launch, and `access` then reaches an element. */
bool ct_replay(const ct_kernel *kernel, const ct_op *access, const ct_moment *moment, ct_work *work,
               ct_replayed *result);

typedef struct {
    int64_t element; /* in row-major order */
    int thread;
} ct_touch;

typedef CT_LIST(ct_touch) ct_touches;

/* Lists at least the elements of a shared array that each thread reaches through `access`, in any
 * launch, by running the loops that `followed` names. False if they depend on more than lanes and
 * constants, or `work` is spent. */
bool ct_list_touches(const ct_kernel *kernel, const ct_op *access, ct_dependence followed,
                     ct_work *work, ct_touches *touches);

/* By op id: whether it is a barrier, or holds one. */
const bool *ct_find_barriers(const ct_kernel *kernel);
/* The axes along which an access happens. */
ct_axes ct_access_axes(const ct_kernel *kernel, const ct_op *access);
/* NULL for a load. */
const ct_value *ct_access_mask(const ct_kernel *kernel, const ct_op *access);

#endif
