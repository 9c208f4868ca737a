/* Explains why two accesses were refused. */
#ifndef CT_PARTITION_CONFLICT_H
#define CT_PARTITION_CONFLICT_H

#include "partition/translate.h"

typedef struct {
    const ct_kernel *kernel;
    ct_logic *l;
    ct_solver *solver;
    ct_translator *translator;
} ct_prover;

/* `accesses` are a store, on side 0, and another access, on side 1. `collision` says that they meet
 * in two blocks, and has not been refuted; formulas may be added to it. */
void ct_report_conflict(const ct_prover *p, const ct_op *const accesses[CT_SIDES],
                        ct_formulas *collision);

#endif
