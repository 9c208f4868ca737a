/* What a launch must satisfy for one set of generics, and how its grid follows, as plain data. */
#ifndef CT_SUPPORT_CONTRACT_H
#define CT_SUPPORT_CONTRACT_H

#include "support/arith.h"
#include "support/signature.h"

enum { CT_MAX_TERMS = 1024 }; /* so that a launch evaluates them on its stack */

/* One step of a launch-time expression. Operands are indices of earlier terms. */
typedef struct {
    enum { CT_TERM_CONST, CT_TERM_EXTENT, CT_TERM_SCALAR, CT_TERM_ARITH } kind;
    ct_dtype type;
    ct_bits bits; /* the constant, or the index of the extent or parameter */
    ct_arith fn;
    int operands[3];
} ct_term;

typedef struct {
    const char *name;
    ct_param_mode mode;
    ct_dtype type;
    int rank;
    int extent_terms[CT_MAX_RANK];
    const char *extent_texts[CT_MAX_RANK];
    bool is_absent; /* then its extents are 0 */
} ct_contract_param;

typedef struct {
    int term; /* a bool */
    const char *text;
    ct_loc loc;
    bool follows_auto; /* it uses an auto generic, so other widths may meet it */
} ct_contract_condition;

typedef struct {
    const char *name;
    int lo_term, hi_term;
    int64_t width;  /* 1 without `by`; 0 for a whole axis */
    int offsets;    /* 1 + the parameter that cuts it into segments; or 0 */
    int limit_term; /* the positions that those cut */
    /* Its blocks are the segments' tiles, so a launch knows only the most that there can be. */
    bool is_ragged;
} ct_contract_range;

typedef struct {
    int term_count, param_count, extent_count, condition_count, partition_count, whole_axis_count;
    const ct_term *terms;
    const ct_contract_param *params;
    const char *const *extent_names; /* each stands alone in a tensor's shape, or is absent */
    const ct_contract_condition *conditions;
    const ct_contract_range *partition;
    const ct_contract_range *whole_axes; /* indexed by ct_axis.whole_index */
    uint64_t absent_extents; /* only absent tensors name these, so they are 0 unless defined */
    uint64_t offset_extents; /* the same, but an input's size such as `G + 1` gives them */
} ct_contract;

/* For a term that adds a constant to an extent, gives both; for any other, -1. */
static inline int ct_offset_extent(const ct_contract *contract, int term, int64_t *offset)
{
    const ct_term *sum = &contract->terms[term];
    for (int side = 0; sum->kind == CT_TERM_ARITH && sum->fn == CT_ADD && side < 2; side++) {
        const ct_term *extent = &contract->terms[sum->operands[side]];
        const ct_term *constant = &contract->terms[sum->operands[!side]];
        if (extent->kind == CT_TERM_EXTENT && constant->kind == CT_TERM_CONST) {
            *offset = (int64_t)constant->bits;
            return (int)extent->bits;
        }
    }
    return -1;
}

static inline bool ct_holds_offsets(const ct_contract *contract, int param)
{
    for (int d = 0; d < contract->partition_count; d++)
        if (contract->partition[d].offsets == 1 + param)
            return true;
    return false;
}

/* A launch that has passed its checks. */
typedef struct {
    int64_t extents[CT_MAX_EXTENTS];
    int64_t blocks[CT_MAX_PARTITION];         /* along a ragged range, the most that there can be */
    int64_t ragged_lengths[CT_MAX_PARTITION]; /* only of ragged ranges that have blocks */
    int64_t whole_lengths[CT_MAX_WHOLE_AXES];
    struct ct_launch_arg {
        ct_bits scalar; /* already in the parameter's type */
        void *data;
        /* In elements. For a 4-bit tensor, `shape` counts 4-bit elements, the last dimension is
         * packed, and `strides` count bytes: the last one steps from one byte to the next. */
        int64_t shape[CT_MAX_RANK], strides[CT_MAX_RANK];
    } args[CT_MAX_PARAMS];
} ct_launch;

#endif
