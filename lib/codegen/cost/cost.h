/* What the choice of a config needs from the code generator: widths to try, and each one's cost. */
#ifndef CT_CODEGEN_COST_COST_H
#define CT_CODEGEN_COST_COST_H

#include "codegen/ir/gpu_ir.h"

/* widths.c */

enum { CT_MAX_CANDIDATES = 192 };

typedef struct {
    int32_t values[CT_MAX_GENERICS]; /* of the open generics; 0 for the others */
    int warps, stages;               /* hints, or 0 */
} ct_proposal;

typedef CT_LIST(ct_proposal) ct_proposals;

/* The configs worth an estimate, for the generics `open`. `kernel` was made with `values`.
 * `is_lenient` is for when none of those fits. */
ct_proposals ct_propose_configs(ct_compilation *c, const ct_kernel *kernel,
                                const ct_variant_key *key, const ct_target *target, uint32_t open,
                                const int64_t *values, bool is_lenient);

/* count.c */

/* `g` is the final GPU IR of the tile kernel `source`. */
void ct_count_cost(const ct_gpu_kernel *g, const ct_kernel *source, ct_cost *cost);

/* lengths.c; these take tile IR */

ct_amount ct_multiply_amounts(ct_amount x, ct_amount y);
ct_amount ct_guess_amount(const ct_value *value);
/* The length of a PARTITION's range. */
ct_amount ct_guess_blocks(const ct_op *partition);
ct_amount ct_guess_segments(const ct_kernel *kernel, const ct_op *segment_tile);
/* That of a FOR's. `depends` is from ct_partition_dependences. */
ct_amount ct_guess_length(const ct_kernel *kernel, const unsigned *depends, const ct_op *loop,
                          bool *is_triangular);

#endif
