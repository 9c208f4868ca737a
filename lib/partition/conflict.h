/* Explains why two accesses were refused. */
#ifndef CT_PARTITION_CONFLICT_H
#define CT_PARTITION_CONFLICT_H

#include "partition/prover.h"

/* One of `accesses` is a store. The prover's query says that they meet on its two sides, and has
 * not been refuted; formulas may be added to it. Gives whether it printed a witness. */
bool ct_report_conflict(ct_prover *p, const ct_op *const accesses[CT_SIDES]);

#endif
