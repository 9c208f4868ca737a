/* How the warps of a per-thread kernel's first block meet memory, in a loop's first iteration. */
#ifndef CT_CODEGEN_EXPLAIN_TRAFFIC_H
#define CT_CODEGEN_EXPLAIN_TRAFFIC_H

#include "codegen/explain/explain.h"

enum { CT_BANKS = 32, CT_BANK_BYTES = 4 };

/* Of one access, in the warp where it wastes most. Its cost is the sectors of a tensor that it
 * touches, or the most words that it needs from one bank of a shared array. */
typedef struct {
    bool is_unknown; /* an index depends on data */
    int threads;     /* that make it; 0 if none does */
    int cost, least_cost;
} ct_traffic;

ct_traffic ct_worse_traffic(ct_traffic a, ct_traffic b);

/* By op of the GPU IR. Rows are taken as far apart, and unknown extents as large. */
const ct_traffic *ct_measure_traffic(const ct_subject *s);

#endif
