/* Turns a per-thread kernel's plan into its program. Scalars are made as in tile kernels. */
#ifndef CT_CODEGEN_PER_THREAD_THREAD_EMITTER_H
#define CT_CODEGEN_PER_THREAD_THREAD_EMITTER_H

#include "codegen/emit/emitter.h"
#include "codegen/per_thread/thread_plan.h"

typedef struct {
    ct_emitter *e; /* without a plan */
    ct_machine *m;
    const ct_thread_plan *plan;
    ct_reg *guard;   /* of the arm that is being emitted without a branch; else true */
    bool is_zeroing; /* a barrier must come before the next access to a zeroed array */
} ct_thread_emitter;

/* block.c */

const ct_image *ct_generate_per_thread(ct_compilation *c, const ct_kernel *kernel,
                                       const ct_variant_key *key,
                                       const ct_codegen_options *options);
void ct_sync_block(ct_thread_emitter *t);

/* body.c */

/* In the value's own type. */
ct_reg *ct_whole(ct_thread_emitter *t, const ct_value *value);
void ct_give(ct_thread_emitter *t, const ct_value *value, ct_reg *x);
void ct_emit_thread_region(ct_thread_emitter *t, const ct_region *region);

/* access.c */

void ct_emit_thread_access(ct_thread_emitter *t, const ct_op *op);

#endif
