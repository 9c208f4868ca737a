/* The configs among which the launches of one class can choose. */
#ifndef CT_JIT_CHOOSE_SPACE_H
#define CT_JIT_CHOOSE_SPACE_H

#include "jit/jit.h"
#include "runtime/choose/choose.h"

typedef struct {
    int32_t widths[CT_MAX_GENERICS]; /* of the open generics */
    ct_hints hints;
    ct_cost cost;
} ct_candidate;

/* What decides a config space. */
typedef struct {
    ct_generics given;
    uint32_t open;
    ct_variant_key key;
    ct_hints hints;
    ct_target target;
} ct_launch_class;

enum { CT_MOST_CONFIGS = 12, CT_REMEMBERED_SHORTLISTS = 64 };

/* Indices of candidates. */
typedef struct {
    int count;
    int at[CT_MOST_CONFIGS];
} ct_shortlist;

/* It lives as long as its module, and only its shortlists change once it is made. */
typedef struct ct_config_space {
    struct ct_config_space *next;
    ct_launch_class class;
    const ct_instance *base; /* with the given generics, and any widths */
    int count;               /* may be 0; each candidate fits the target, but none is proved */
    ct_candidate *candidates;
    struct {
        uint64_t hash;
        ct_shortlist list;
    } shortlists[CT_REMEMBERED_SHORTLISTS]; /* under the family's `spaces_lock` */
} ct_config_space;

/* space.c */

/* Finds or makes the space of a call that has its key and its `open` generics. */
cutile_status ct_find_space(const cutile_kernel *kernel, const ct_target *target,
                            const ct_generics *given, const ct_call *call, ct_config_space **space,
                            cutile_error **error);
/* The given generics, with a candidate's widths. */
ct_generics ct_generics_of(const ct_config_space *space, const ct_candidate *candidate);
/* False if these generics, which are all set, do not compile or do not fit. */
cutile_status ct_weigh_config(const ct_family *family, const ct_launch_class *class,
                              const ct_generics *generics, ct_hints hints, ct_cost *cost,
                              bool *fits, cutile_error **error);

/* forecast.c */

/* Runs inside the preview's compilation. `space` is NULL if no generic is open, and the last two
 * are as for ct_estimate_time. */
const struct ct_forecast *ct_make_forecast(const ct_preview *p, const ct_config_space *space,
                                           const ct_cost *cost, int split, const int *clusters);

/* shortlist.c */

/* A launch that a shortlist should serve well, and how much that counts. */
typedef struct {
    ct_sizes sizes;
    double weight;
} ct_sample;

/* Adds candidates to `list` until it has `most`, or more would gain next to nothing. Skips those
 * that `is_barred`, unless that is NULL. False if memory is exhausted. */
bool ct_cover_samples(const ct_model *model, const ct_config_space *space, const ct_sample *samples,
                      int count, const bool *is_barred, int most, ct_shortlist *list);
/* The few configs that serve every length of the first partitioned axis whose width is open, with
 * the other extents as in `sizes`. So a sweep of that length compiles no more than those. */
bool ct_make_shortlist(const ct_model *model, const ct_config_space *space, const ct_sizes *sizes,
                       ct_shortlist *list);
/* The same by the fitted model, remembered. */
bool ct_find_shortlist(ct_family *family, ct_config_space *space, const ct_sizes *sizes,
                       ct_shortlist *list);

/* probe.c */

/* A call like another, whose extents can be set without tensors. Do not copy one. */
typedef struct {
    cutile_kernel kernel; /* with all the given generics */
    cutile_arg args[CT_MAX_PARAMS];
    ct_call call;
    ct_instance *base;
} ct_probe;

/* `model` has its key; with no `args`, its scalars stay unknown. The probe starts with its extents.
 */
cutile_status ct_begin_probe(ct_probe *probe, const cutile_kernel *kernel, const ct_generics *given,
                             const ct_call *model, cutile_error **error);
/* Gives it a key, and these extents, of which -1 is unknown. False if no widths could take them. */
bool ct_move_probe(ct_probe *probe, const int64_t *extents, const ct_variant_key *key);

/* The call's sizes for the extents `kept`, and for the others, sizes that fill any card. */
void ct_large_sizes(const ct_call *call, uint64_t kept, ct_sizes *sizes);

/* pick.c */

typedef struct {
    int index;
    ct_estimate estimate;
} ct_ranked;

/* Sets `ranked`, which has room for all the candidates, with the fastest first. */
void ct_rank_candidates(const ct_config_space *space, const ct_sizes *sizes, int split,
                        ct_ranked *ranked);
/* Proves a candidate, and aims the call at it. Its instance is NULL if it fails the proof, or a
 * requirement for this call. */
cutile_status ct_try_candidate(const cutile_kernel *kernel, const ct_config_space *space,
                               const ct_candidate *candidate, ct_call *call, ct_choice *choice,
                               cutile_error **error);

#endif
