/* Index analysis: what is known of each value in one variant. Facts about a tile hold at the
 * positions that exist; the others may hold anything. */
#ifndef CT_CODEGEN_ANALYSIS_FACTS_H
#define CT_CODEGEN_ANALYSIS_FACTS_H

#include "codegen/analysis/numbers.h"
#include "support/variant.h"
#include "tile_ir/ir.h"

enum {
    CT_MAX_LINEAR_TERMS = 6,
    CT_UNBOUNDED_RUN = 1 << 20, /* caps runs and divisors */
    CT_NARROW_MARGIN = 1 << 24, /* a narrow value plus this much still fits an i32 */
};

typedef struct {
    int64_t lo, hi; /* both included */
} ct_range;

/* constant + the sum of factor * atom: modulo 2^64, and as true integers if `exact`. */
typedef struct {
    int64_t constant;
    bool exact;
    int count;
    struct ct_linear_term {
        ct_value *atom;
        int64_t factor;
    } terms[CT_MAX_LINEAR_TERMS];
} ct_linear;

typedef struct {
    ct_range range;
    ct_linear linear;
    int divisor; /* a power of two that divides every element */
    /* For each of the value's axes, the largest power of two V such that, over each aligned group
     * of V lanes, the value counts up from a multiple of V (`run`), or stays the same (`steady`).
     */
    int run[CT_MAX_AXES], steady[CT_MAX_AXES];
    int order;         /* rises in program order */
    int depth;         /* of its expression tree over scalars and positions */
    bool cheap;        /* a tile of arithmetic on scalars and positions: remade at each use */
    bool recomputable; /* the same, with loads of read-only tensors too */
    CT_LIST(ct_op *) users;
} ct_value_facts;

typedef struct {
    const ct_kernel *kernel;
    const ct_variant_key *key;
    ct_value_facts *values;
    bool *axis_is_full;
} ct_facts;

/* Every axis must have its width. */
ct_facts *ct_analyse(const ct_kernel *kernel, const ct_variant_key *key);

static inline const ct_value_facts *ct_facts_of(const ct_facts *facts, const ct_value *value)
{
    return &facts->values[value->id];
}

int ct_run_along(const ct_facts *facts, const ct_value *value, const ct_axis *axis);
int ct_steady_along(const ct_facts *facts, const ct_value *value, const ct_axis *axis);
/* A power of two that divides the number of positions that the axis has. */
int ct_length_divisor(const ct_facts *facts, const ct_axis *axis);
bool ct_is_narrow(const ct_facts *facts, const ct_value *value);
/* The type of the value's registers: i32 for a narrow i64. */
ct_dtype ct_held_type(const ct_facts *facts, const ct_value *value);

/* The small constant that each iteration adds to a loop's carried integer; or 0. */
int64_t ct_step_of(const ct_value *argument);

/* The axis whose positions `value` is, or NULL. */
ct_axis *ct_positions_axis(const ct_value *value);
/* The axis for which `index` is its positions plus a scalar, or NULL. */
ct_axis *ct_shifted_axis(const ct_facts *facts, const ct_value *index);

/* linear.c */

ct_linear ct_linear_atom(ct_value *value);
/* Adds factor * more. False, with `sum` unspecified, if the result has no such form. */
bool ct_linear_add(ct_linear *sum, const ct_linear *more, int64_t factor);
/* Adds factor * value, as true integers. */
bool ct_linear_add_value(const ct_facts *facts, ct_linear *sum, ct_value *value, int64_t factor);
bool ct_proves_nonnegative(const ct_facts *facts, const ct_linear *goal);
/* Whether x + gap <= y is certain. */
bool ct_proves_at_most(const ct_facts *facts, ct_value *x, int64_t gap, ct_value *y);

/* ranges.c */

ct_range ct_range_of_type(ct_dtype type);
/* The range of an integer MAP's result. `*wraps` is false only if the true result always fits. */
ct_range ct_map_range(const ct_facts *facts, const ct_op *op, bool *wraps);

#endif
