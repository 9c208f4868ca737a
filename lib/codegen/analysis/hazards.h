/* What asynchronous ops and other threads may still be doing. Passes use this to place waits and
 * barriers, and the verifier to find those that are missing. */
#ifndef CT_CODEGEN_ANALYSIS_HAZARDS_H
#define CT_CODEGEN_ANALYSIS_HAZARDS_H

#include "codegen/analysis/uses.h"

/* buffers.c */

/* An MMA_ASYNC that has not been waited for. */
typedef struct {
    const ct_op *op;
    ct_value *tokens[2]; /* whose registers it writes; NULL once a later one took them over */
    ct_value *stages[2]; /* that it reads; or NULL */
    bool is_carried;     /* it is from the loop's last iteration */
} ct_pending_mma;

ct_pending_mma ct_pending_from(const ct_op *mma);
/* For one that stays in flight: as its loop's next iteration sees it, or the ops after the loop. */
ct_pending_mma ct_carried_pending(const ct_op *mma, bool is_after);
/* The entry of `tokens`, or -1. */
int ct_token_in(const ct_pending_mma *pending, const ct_value *value);
bool ct_reads_stage(const ct_pending_mma *pending, const ct_value *stage);
bool ct_reads_memory_of(const ct_pending_mma *pending, const ct_buffer *buffer);

/* hazards.c */

/* Reports each op of a tile kernel before which a BARRIER or a proxy FENCE is missing, and goes on
 * as if it were there. */
void ct_find_hazards(const ct_gpu_kernel *g,
                     void (*report)(void *data, ct_op *op, ct_opcode missing), void *data);
/* Whether the threads of a work tile may need a barrier for their accesses to some tensor. */
bool ct_threads_share_elements(const ct_gpu_kernel *g);

#endif
