/* The front end: source text to signatures, and a signature with generics to tile IR. Both steps
 * report every error they can, then leave through ct_abandon. */
#ifndef CT_PARSE_PARSE_H
#define CT_PARSE_PARSE_H

#include "tile_ir/ir.h"

/* A parsed file. It never changes, so threads may instantiate from it at once. */
typedef struct ct_unit ct_unit;

const ct_unit *ct_parse(ct_compilation *c);
int ct_unit_kernel_count(const ct_unit *unit);
const ct_signature *ct_unit_signature(const ct_unit *unit, int kernel);

/* Type-checks one kernel and gives its simplified IR, which lives in `c`: any compilation of the
 * same source. `bindings` has one entry for each generic; those not set receive their defaults. */
ct_kernel *ct_instantiate(ct_compilation *c, const ct_unit *unit, int kernel, ct_binding *bindings);
/* The same kernel with WATCH ops for a debugger, or with CHECK ops for ct_cpu_check. These have the
 * plain kernel's signature and whole axes, and rely on its proof. */
ct_kernel *ct_instantiate_watched(ct_compilation *c, const ct_unit *unit, int kernel,
                                  ct_binding *bindings);
ct_kernel *ct_instantiate_checked(ct_compilation *c, const ct_unit *unit, int kernel,
                                  ct_binding *bindings);

#endif
