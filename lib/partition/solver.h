/* Decides whether formulas can hold together over the integers. Only this file's source sees isl.
 */
#ifndef CT_PARTITION_SOLVER_H
#define CT_PARTITION_SOLVER_H

#include "partition/logic.h"

/* Variables past this many, the furthest from the first formulas, are left unconstrained. */
enum { CT_MAX_COLUMNS = 96 };

typedef CT_LIST(ct_formula *) ct_formulas;

typedef enum { CT_IMPOSSIBLE, CT_POSSIBLE, CT_UNDECIDED } ct_verdict;

/* Products and functions in it obey only the facts that ct_relate and ct_product_facts give. */
typedef struct {
    int count;
    ct_var *vars[CT_MAX_COLUMNS];
    ct_wide values[CT_MAX_COLUMNS];
} ct_point;

typedef struct ct_solver ct_solver;

ct_solver *ct_solver_create(ct_logic *l);
/* Allows `steps` more linear problems, in place of what was left. Past them all is undecided. */
void ct_solver_allow(ct_solver *s, int steps);
int ct_solver_steps_left(const ct_solver *s);

/* Takes the formulas with the definitions of all the variables that they reach. With `smallest`,
 * prefers small inputs, and then small places. `point` is set if the verdict is CT_POSSIBLE. */
ct_verdict ct_solve(ct_solver *s, const ct_formulas *formulas, bool smallest, ct_point *point);

/* False if a variable is missing or the value overflows. */
bool ct_evaluate_sum(const ct_point *point, const ct_sum *sum, ct_wide *value);

#endif
