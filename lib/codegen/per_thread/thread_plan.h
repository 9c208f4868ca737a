/* Every decision about one variant of a per-thread kernel. */
#ifndef CT_CODEGEN_PER_THREAD_THREAD_PLAN_H
#define CT_CODEGEN_PER_THREAD_THREAD_PLAN_H

#include "codegen/codegen.h"
#include "codegen/plan/facts.h"
#include "tile_ir/builder.h"

enum { CT_SHARED_ALIGNMENT = 16, CT_MAX_UNROLLED_OPS = 2048 /* of one loop */ };

typedef struct {
    int offset, bytes; /* multiples of CT_SHARED_ALIGNMENT */
    bool zeroed;       /* false if no thread can read an element before it is written */
} ct_shared_plan;

typedef struct {
    ct_compilation *c;
    ct_kernel *kernel;
    const ct_variant_key *key;
    const ct_codegen_options *options;
    const ct_facts *facts;
    int threads;
    uint8_t *checks;    /* by op: the dimensions, as bits, where an access may be outside */
    bool *always_holds; /* by op: a comparison that the conditions around it settle */
    bool *is_flat;      /* by op: an IF that runs both arms, and guards their accesses */
    /* Atomic arrays are the only ones that fences can order. Their first access has nothing to
     * release, and their last nothing to acquire for, unless it is in a loop. */
    const ct_op *first_atomic_access, *last_atomic_access;
    ct_shared_plan *shared; /* by entry of the kernel's `shared` */
    int zeroed_bytes;       /* the zeroed arrays come first */
    int spare_offset;       /* of an element for the atomics that are masked or outside; or 0 */
    int shared_bytes;
} ct_thread_plan;

/* The threads between neighbouring lanes of a partition dimension. */
int ct_lane_stride(const ct_kernel *kernel, int dimension);

/* Whether an ATOMIC is one instruction on shared memory, whose result is not wanted. */
bool ct_can_use_spare(const ct_thread_plan *plan, const ct_op *atomic);

/* The trips of a FOR that does not end early; 0 unless they are constant and few. */
int ct_trips_in_range(const ct_op *loop);
/* For such a loop: the value of its region's argument 0 or 1. */
ct_value *ct_counter_in_trip(ct_builder *b, const ct_op *loop, int argument, int trip);

/* The steps, in order. The first two rewrite the kernel. */

void ct_split_loops(ct_kernel *kernel);
void ct_unroll_loops(ct_kernel *kernel);
void ct_choose_bounds_checks(ct_thread_plan *plan);
void ct_flatten_branches(ct_thread_plan *plan);
void ct_place_shared_arrays(ct_thread_plan *plan);

#endif
