/* Checking a call against a kernel's contract, and finding the variant it needs. Nothing here
 * allocates or locks unless it refuses the call. */
#ifndef CT_RUNTIME_CALL_H
#define CT_RUNTIME_CALL_H

#include "runtime/error.h"
#include "support/contract.h"
#include "support/variant.h"

enum { CT_ALIGNMENT = 16 }; /* the bytes that ct_tensor_class speaks of */

/* The extents that defines have fixed. */
typedef struct {
    uint64_t mask;
    int64_t values[CT_MAX_EXTENTS];
} ct_defined_extents;

/* Replacements for the source's hints; 0 for none. */
typedef struct {
    int warps, stages;
} ct_hints;

static inline bool ct_hints_equal(ct_hints a, ct_hints b)
{
    return a.warps == b.warps && a.stages == b.stages;
}

/* Several kilobytes, of which a call touches little: do not clear or copy one. */
typedef struct {
    const ct_source *source;
    const ct_signature *signature;
    const cutile_arg *args;
    bool is_partial;     /* arguments may be unknown, or `args` NULL; what depends on them is -1 */
    bool is_minimal;     /* with no `args`, the optional tensors at the end default to absent */
    bool solves_extents; /* an unknown extent takes the value that a size or requirement implies */

    /* Needed from ct_check_shapes on. */
    const ct_contract *contract;
    const ct_defined_extents *defined;
    const char *generics; /* "T = f32, B = 128" or "", for messages */
    ct_hints hints;       /* with the key, they select the variant */
    int split;            /* the handle's hint, or 0 until it is chosen */
    uint32_t open;        /* the auto generics that neither the handle nor an argument sets */

    /* Set by the checks. */
    ct_launch launch;
    int64_t block_count;
    uint64_t hash;      /* under which its config is remembered, if it has `open` generics */
    ct_variant_key key; /* up to the contract's counts */

    cutile_arg completed[CT_MAX_PARAMS]; /* `args`, if the caller's stop short */
} ct_call;

#define ct_refuse(call, error, loc, ...) \
    ct_error_at((error), CUTILE_LAUNCH_REFUSED, (call)->source, (loc), __VA_ARGS__)

/* Parameter `p`'s tensor, or NULL for a scalar, or an unknown or absent argument. */
static inline const cutile_tensor *ct_call_tensor(const ct_call *call, int p)
{
    return call->args && call->args[p].kind == CUTILE_ARG_TENSOR ? call->args[p].value.tensor
                                                                 : NULL;
}

/* The steps, in order. The first needs no contract, so that generics can be read after it. */

/* Adds an absent argument for each optional tensor that they stop short of. Returns their count. */
size_t ct_complete_arguments(ct_call *call, const ct_signature *signature, size_t arg_count);
/* The number and kinds of arguments, and the ranks and extents that any tensor could have. */
cutile_status ct_check_forms(ct_call *call, size_t arg_count, cutile_error **error);
/* Types, scalars, extents, conditions and widths. Sets all but addresses and strides. Conditions
 * on widths wait while some are `open`. */
cutile_status ct_check_shapes(ct_call *call, cutile_error **error);
/* Addresses, strides and overlap; and devices, unless `device` is NULL. Sets `same_as`. */
cutile_status ct_check_views(ct_call *call, const cutile_device *device, cutile_error **error);
/* Sets the rest of the key. */
void ct_classify(ct_call *call);

/* In place of all the steps, for a complete call whose contract is a guess, and whose counts of
 * arguments and widths are valid. True if the guess and the call are right, and its views are
 * of the usual kinds; the call is then as the steps would leave it. */
bool ct_check_usual_call(ct_call *call, const cutile_device *device);
/* The parts of the steps that it shares. The second takes over once the tensors' shapes, the
 * scalars, and each extent's value in some tensor are set. */
cutile_status ct_bind_scalar(ct_call *call, int p, cutile_error **error);
bool ct_bound_shapes_hold(ct_call *call);
void ct_classify_lengths(ct_call *call);

/* In place of ct_check_views and ct_classify: sets the key for distinct, contiguous and aligned
 * tensors. */
void ct_classify_ideal(ct_call *call);
/* The same, but rows are aligned only if their length is. */
void ct_classify_contiguous(ct_call *call);

/* If q is the very same view as the written p, notes that in the key. Call it with q ascending. */
bool ct_join_same_views(ct_call *call, int p, int q);
bool ct_repeats_a_view(const ct_call *call);
/* Clears the bits of the parameters that are absent, or share a writable view. */
uint64_t ct_those_that_settle(const ct_call *call, uint64_t params);

/* The addresses from a checked tensor's first byte to past its last; both 0 if it is empty or
 * NULL. */
void ct_tensor_span(const cutile_tensor *tensor, uintptr_t *first, uintptr_t *end);

/* Sets `used[t]` for term `root` and for every term that it is made of. */
void ct_mark_terms(const ct_contract *contract, int root, bool *used);
/* The named extents, as bits, that a term is made of; and those in the bounds of some ranges. */
uint64_t ct_extents_in_term(const ct_contract *contract, int term);
uint64_t ct_extents_in_ranges(const ct_contract *contract, const ct_contract_range *ranges,
                              int count);
/* Those in the sizes of the offsets of `segments`. */
uint64_t ct_extents_counting_segments(const ct_contract *contract);

/* For a count of 0 or more. Most widths are powers of two, which need no division. */
static inline int64_t ct_divide_up(int64_t count, int64_t width)
{
    int64_t padded = count + width - 1;
    return width & (width - 1) ? padded / width : padded >> __builtin_ctzll((uint64_t)width);
}

static inline bool ct_is_wide(int64_t value)
{
    return value >= CT_NARROW_LIMIT || value <= -CT_NARROW_LIMIT;
}

bool ct_keys_equal(const ct_contract *contract, const ct_variant_key *a, const ct_variant_key *b);
/* Whether code for key `code` is right for a launch with key `launch`: it assumes no more. */
bool ct_key_covers(const ct_contract *contract, const ct_variant_key *code,
                   const ct_variant_key *launch);
/* Copies what is set; `to` should start as zeros. */
void ct_copy_key(const ct_contract *contract, ct_variant_key *to, const ct_variant_key *from);

#endif
