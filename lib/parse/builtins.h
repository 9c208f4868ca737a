/* The names and shapes of the built-in functions. */
#ifndef CT_PARSE_BUILTINS_H
#define CT_PARSE_BUILTINS_H

#include "support/arith.h"

typedef enum {
    CT_BUILTIN_MAP,     /* `fn`, per element */
    CT_BUILTIN_EXTREME, /* min and max: per element, or a reduction if given axes */
    CT_BUILTIN_CLAMP,
    CT_BUILTIN_BITCAST,
    CT_BUILTIN_RANDOM_BITS,
    CT_BUILTIN_RANDOM,
    CT_BUILTIN_REDUCTION, /* by `fn` */
    CT_BUILTIN_COUNT,
    CT_BUILTIN_REDUCE, /* by a combiner */
    CT_BUILTIN_POSITION,
    CT_BUILTIN_CUMULATIVE, /* a scan by `fn` */
    CT_BUILTIN_SCAN,       /* by a combiner */
    CT_BUILTIN_SORT,
    CT_BUILTIN_ARGSORT,
    CT_BUILTIN_TOP,
    CT_BUILTIN_ARGTOP,
    CT_BUILTIN_DOT,
    CT_BUILTIN_ATOMIC,
    CT_BUILTIN_BARRIER,
    CT_BUILTIN_SHUFFLE,
    CT_BUILTIN_SHUFFLE_XOR,
    CT_BUILTIN_BALLOT,
    CT_BUILTIN_PRESENT,
    CT_BUILTIN_PRINT,
    CT_BUILTIN_ASSERT,
    CT_BUILTIN_STATIC_ASSERT,
} ct_builtin_kind;

typedef struct {
    const char *name;
    ct_builtin_kind kind;
    int arity;         /* the fewest arguments, for print and static_assert */
    const char *usage; /* what follows the name in a call */
    ct_arith fn;
    ct_atomic atomic;
} ct_builtin;

int ct_builtin_count(void);
const ct_builtin *ct_builtin_at(int index);
/* Whether it maps values to a value element by element, and so can be passed as a function. */
bool ct_builtin_is_per_element(const ct_builtin *builtin);
/* Whether a block's threads run it together. */
bool ct_builtin_is_collective(const ct_builtin *builtin);
/* Whether its second argument names a function. */
bool ct_builtin_takes_combiner(const ct_builtin *builtin);

#endif
