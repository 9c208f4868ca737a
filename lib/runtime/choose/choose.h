/* Choosing a launch's config: the widths of its auto generics, its hints, and its split. A choice
 * is a function of the launch and of what was prepared, so a kernel may remember it. */
#ifndef CT_RUNTIME_CHOOSE_H
#define CT_RUNTIME_CHOOSE_H

#include "runtime/choose/estimate.h"
#include "runtime/module/module.h"

typedef struct ct_choice {
    ct_instance *instance;
    ct_hints hints;
    int split; /* 0 until a launch has found its code, and with it the clusters that fit */
} ct_choice;

/* choose.c */

/* For a call with `open` generics that has passed its checks with `*instance`, and has its key:
 * aims it at the instance and hints that suit it best on the module's target. */
cutile_status ct_select_config(const cutile_kernel *kernel, ct_call *call, ct_instance **instance,
                               cutile_error **error);
/* The same on any target, with nothing remembered. */
cutile_status ct_select_config_on(const cutile_kernel *kernel, const ct_target *target,
                                  ct_call *call, ct_instance **instance, cutile_error **error);
/* Sets the split of a launch that has none, and whose code can split. */
void ct_choose_split(ct_checked_launch *launch, const ct_program *program);

/* Aims a checked call at other widths, and checks what follows from them. */
cutile_status ct_take_choice(const cutile_kernel *kernel, const ct_choice *choice, ct_call *call,
                             cutile_error **error);
void ct_sizes_of_call(const ct_call *call, ct_sizes *sizes);

/* memo.c: a table that threads read and write without a lock, and that may forget. */

/* Of all that a choice depends on. */
uint64_t ct_hash_launch(const cutile_kernel *kernel, const ct_instance *instance,
                        const ct_call *call);
bool ct_recall_choice(const ct_family *family, uint64_t hash, ct_choice *choice);
void ct_remember_choice(ct_family *family, uint64_t hash, const ct_choice *choice);

#endif
