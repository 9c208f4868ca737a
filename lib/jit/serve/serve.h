/* Making code before its launches come: preparing, freezing and building. Each finds the classes of
 * launch to serve, picks a few configs for each, and compiles the list in parallel.
 *
 * What takes a ct_worklist runs inside ct_plan_work. */
#ifndef CT_JIT_SERVE_SERVE_H
#define CT_JIT_SERVE_SERVE_H

#include "jit/choose/space.h"

/* Extents at which a class has a launch; -1 where any will do. */
typedef struct {
    const int64_t *extents;
    double weight; /* of its speed; with 0, it need only be served */
} ct_point;

/* The launches of one handle that have one key. */
typedef struct {
    ct_variant_key key;
    CT_LIST(ct_point) points; /* at least one */
    int first, count;         /* its configs in the worklist, the most general first */
} ct_served_class;

/* One handle's launches, with one set of given generics. */
typedef struct {
    const cutile_kernel *kernel;
    const ct_target *target; /* NULL for the CPU */
    ct_generics given;
    const ct_call *model; /* has its key; its extents are the ones that have no range */
    const ct_ranges *ranges;
    bool unknown_is_any; /* an extent that the model lacks is to be fast at every length */

    ct_probe probe;
    CT_LIST(ct_served_class *) classes;
} ct_demand;

/* A variant to make. Of each group, one must be made, unless it is a group of fallbacks. */
typedef struct {
    const ct_demand *demand;
    ct_choice config;
    ct_variant_key key;
    int group;
    bool is_fallback;
    bool is_spare; /* tried only if the rest of its group has failed */
    const void *made;
    cutile_error *problem;
} ct_work_item;

typedef struct {
    ct_compilation *c;
    CT_LIST(ct_work_item) items;
    int group_count, done;
} ct_worklist;

/* classes.c */

/* Sets the demand's classes and probe. The model's class is first, unless its key is not whole. */
cutile_status ct_find_classes(ct_worklist *work, ct_demand *demand, cutile_error **error);

/* configs.c */

/* Lists a class's configs, as one group. `made` are some that it has already, and then needs no
 * others for its points' speed. */
cutile_status ct_add_configs(ct_worklist *work, ct_demand *demand, ct_served_class *class,
                             const ct_choice *made, int made_count, cutile_error **error);

/* worklist.c */

cutile_status ct_begin_work(ct_worklist *work, const cutile_module *module, cutile_error **error);
void ct_end_work(ct_worklist *work);

typedef cutile_status ct_planner(ct_worklist *work, void *data, cutile_error **error);
/* Runs a step that allocates from the worklist's arena. */
cutile_status ct_plan_work(ct_worklist *work, ct_planner *plan, void *data, cutile_error **error);

/* Lists the class's most general config for a more general key, unless that has code already. */
void ct_add_fallback(ct_worklist *work, const ct_demand *demand, const ct_served_class *class,
                     const ct_variant_key *key);

/* Sets `*made` on success. Several threads call it at once. */
typedef cutile_status ct_maker(const ct_work_item *item, const ct_call *call, void *data,
                               const void **made, cutile_error **error);
/* Makes the items that were listed since the last call. */
cutile_status ct_do_work(ct_worklist *work, ct_maker *make, void *data, cutile_error **error);

#endif
