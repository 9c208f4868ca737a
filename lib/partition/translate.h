/* Tile IR values as sums and formulas.
 *
 * A side is one moment of one block: a trip of each enclosing loop, and a position on each axis.
 * Each side has its own variables for those. Whatever is not understood becomes an unknown. */
#ifndef CT_PARTITION_TRANSLATE_H
#define CT_PARTITION_TRANSLATE_H

#include "partition/dependence.h"
#include "partition/integer.h"
#include "partition/solver.h"

enum { CT_SIDES = 2 };

typedef struct ct_translator ct_translator;

ct_translator *ct_translator_create(const ct_kernel *kernel, ct_logic *l, ct_solver *solver);

/* What every launch that runs a block satisfies. */
const ct_formulas *ct_launch_facts(const ct_translator *t);
ct_dependence ct_dependence_of(ct_translator *t, const ct_value *value);

/* For an integer: its value, and a sum that has the same low bits and is often simpler. */
const ct_sum *ct_exact(ct_translator *t, int side, const ct_value *value);
const ct_sum *ct_residue(ct_translator *t, int side, const ct_value *value);
/* For a bool. */
ct_formula *ct_truth(ct_translator *t, int side, const ct_value *value);

ct_var *ct_extent_variable(ct_translator *t, int index);
ct_var *ct_scalar_variable(ct_translator *t, int param);
/* The block of a PARTITION, the trip of a FOR or LOOP, or the position of an AXIS. Its definition
 * says that it exists, so a query may reach it only if it does. */
ct_var *ct_place_variable(ct_translator *t, int side, const ct_op *op);

/* Adds what holds while `region` runs. */
void ct_add_context(ct_translator *t, int side, const ct_region *region, ct_formulas *formulas);

#endif
