/* Linear sums over integer variables, and formulas about them. Equal things are one object, so
 * whatever two blocks compute from the same inputs is the same variable for both. */
#ifndef CT_PARTITION_LOGIC_H
#define CT_PARTITION_LOGIC_H

#include "partition/work.h"
#include "support/compilation.h"

typedef __int128 ct_wide;

/* A bound this large is no bound. */
#define CT_UNBOUNDED ((ct_wide)1 << 120)

typedef struct {
    ct_wide lo, hi; /* both included */
} ct_interval;

typedef struct ct_sum ct_sum;
typedef struct ct_formula ct_formula;

typedef enum {
    CT_VAR_INPUT,    /* an extent or a scalar parameter */
    CT_VAR_PLACE,    /* a block, an iteration or a position */
    CT_VAR_UNKNOWN,  /* anything within its range */
    CT_VAR_DEFINED,  /* fixed by its definition */
    CT_VAR_FUNCTION, /* some function of its arguments, the same for the same label */
    CT_VAR_LOAD,     /* likewise: an element of a read-only tensor */
    CT_VAR_CUT,      /* where a segment starts */
    CT_VAR_PRODUCT,  /* of its arguments */
} ct_var_kind;

/* What tells variables apart. The meaning of `label` is the maker's. */
typedef struct {
    ct_var_kind kind;
    int64_t label[3];
    int argument_count;
    const ct_sum *const *arguments;
} ct_var_key;

typedef struct {
    int id;
    ct_var_key key;
    bool is_shared; /* it has one value in a whole launch */
    /* These two hold in every query that reaches the variable. */
    ct_interval range;
    ct_formula *definition; /* may be NULL */
    int query, column;      /* the solver's */
} ct_var;

typedef struct {
    ct_wide factor;
    ct_var *var;
} ct_addend;

struct ct_sum {
    int id;
    bool is_shared;
    ct_wide constant;
    int count;
    ct_addend addends[]; /* sorted by the variables' ids */
};

typedef enum { CT_FALSE, CT_TRUE, CT_NOT_NEGATIVE, CT_ZERO, CT_BOTH, CT_EITHER } ct_formula_kind;

struct ct_formula {
    int id;
    ct_formula_kind kind;
    const ct_sum *sum;
    ct_formula *parts[2];
    ct_formula *negation;
    int depth;
    struct {
        int query, checked_at, failures;
        bool holds, is_assumed, is_split;
    } solving;
};

typedef CT_LIST(ct_formula *) ct_formulas;

typedef struct {
    ct_compilation *c;
    ct_work *work;
    struct ct_interned *table;
    int count, capacity;
    int queries, points; /* the solver's stamps */
    ct_formula always, never;
} ct_logic;

ct_logic *ct_logic_create(ct_compilation *c, ct_work *work);

/* Arithmetic on bounds, which stops at CT_UNBOUNDED. */
ct_interval ct_interval_add(ct_interval a, ct_interval b);
ct_interval ct_interval_multiply(ct_interval a, ct_interval b);
ct_interval ct_interval_meet(ct_interval a, ct_interval b);
ct_interval ct_interval_join(ct_interval a, ct_interval b);
bool ct_interval_within(ct_interval part, ct_interval whole);
ct_wide ct_floor_divide(ct_wide a, ct_wide positive);
ct_wide ct_magnitude(ct_wide a);
ct_wide ct_gcd(ct_wide a, ct_wide b);

/* `range` counts only for a new variable. Sets `*is_new`, unless that is NULL. */
ct_var *ct_variable(ct_logic *l, ct_var_key key, ct_interval range, bool *is_new);

const ct_sum *ct_number(ct_logic *l, ct_wide value);
const ct_sum *ct_sum_of(ct_logic *l, ct_var *var);
/* a + factor * b. Callers keep factors and constants well inside 128 bits. */
const ct_sum *ct_add_scaled(ct_logic *l, const ct_sum *a, ct_wide factor, const ct_sum *b);
/* The same modulo 2^64, with every factor and the constant in the range of an i64. */
const ct_sum *ct_add_scaled_modular(ct_logic *l, const ct_sum *a, ct_wide factor, const ct_sum *b);
const ct_sum *ct_plus(ct_logic *l, const ct_sum *a, const ct_sum *b);
const ct_sum *ct_minus(ct_logic *l, const ct_sum *a, const ct_sum *b);
const ct_sum *ct_offset(ct_logic *l, const ct_sum *a, ct_wide constant);
const ct_sum *ct_scale(ct_logic *l, ct_wide factor, const ct_sum *a);
/* `divisor` divides the sum's content. */
const ct_sum *ct_divide_exactly(ct_logic *l, const ct_sum *a, ct_wide divisor);
/* The greatest common divisor of the factors and the constant. */
ct_wide ct_content(const ct_sum *a);
ct_interval ct_range(const ct_sum *a);
/* The variable, if the sum is just that; else NULL. */
ct_var *ct_lone_variable(const ct_sum *a);

/* These fold what the ranges decide. */
ct_formula *ct_at_most(ct_logic *l, const ct_sum *a, const ct_sum *b);
ct_formula *ct_less(ct_logic *l, const ct_sum *a, const ct_sum *b);
ct_formula *ct_equal(ct_logic *l, const ct_sum *a, const ct_sum *b);
ct_formula *ct_in_range(ct_logic *l, const ct_sum *a, ct_interval range);
ct_formula *ct_both(ct_logic *l, ct_formula *a, ct_formula *b);
ct_formula *ct_either(ct_logic *l, ct_formula *a, ct_formula *b);
ct_formula *ct_negate(ct_logic *l, ct_formula *a);
ct_formula *ct_implies(ct_logic *l, ct_formula *a, ct_formula *b);
ct_formula *ct_if_else(ct_logic *l, ct_formula *condition, ct_formula *a, ct_formula *b);

/* Whether `known` is, or is a conjunction with, all the parts of `wanted`. */
bool ct_plainly_implies(const ct_formula *known, const ct_formula *wanted);

/* Narrows variables' ranges by those parts of `fact` that bound just one. It must always hold. */
void ct_learn_ranges(const ct_formula *fact);

#endif
