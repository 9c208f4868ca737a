/* The compiler behind a module that is made from source. */
#ifndef CT_JIT_JIT_H
#define CT_JIT_JIT_H

#include "codegen/codegen.h"
#include "cpu/cpu.h"
#include "parse/parse.h"
#include "runtime/module/module.h"

static inline const ct_kernel *ct_instance_ir(const ct_instance *instance)
{
    return instance->ir;
}

/* module.c */

/* The target for `arch` on the module's device, or with none, as the table has it. */
cutile_status ct_choose_target(const cutile_device *device, int arch, ct_target *target,
                               cutile_error **error);

/* Refuses a NULL kernel, and one whose module was loaded from an artifact. */
cutile_status ct_require_compiler(const cutile_kernel *kernel, cutile_error **error);

/* choose/ */

cutile_status ct_pick_config(const cutile_kernel *kernel, const ct_target *target,
                             const ct_generics *given, ct_call *call, struct ct_choice *choice,
                             cutile_error **error);
void ct_destroy_spaces(ct_family *family);
/* As ct_generate, but with other warps and stages if that avoids spills, and there is no hint. */
const ct_image *ct_generate_unspilled(ct_compilation *c, const ct_kernel *kernel,
                                      const ct_variant_key *key, const ct_codegen_options *options);

/* cpu_launch.c */

cutile_status ct_launch_on_cpu(const ct_checked_launch *launch, const ct_variant *variant,
                               cutile_error **error);

/* emit.c */

/* Fails the compilation unless a partial call gives the length of every whole axis. */
void ct_require_lengths(ct_compilation *c, const ct_kernel *kernel, const ct_call *call);

/* image.c; both run inside ct_compilation_run */

/* What the module's options ask of the passes. */
ct_codegen_options ct_scheduling_options(const cutile_module *module, ct_target target);
/* The same for the whole code generator, at the PTX stage. */
ct_codegen_options ct_options_for(ct_compilation *c, const ct_instance *instance, ct_target target);
/* As ct_generate, for any kind of kernel. */
const ct_image *ct_image_for(ct_compilation *c, const ct_instance *instance,
                             const ct_kernel *kernel, const ct_variant_key *key,
                             const ct_codegen_options *options);

/* instance.c */

cutile_status ct_make_instance(ct_family *family, const ct_generics *wanted, ct_instance **instance,
                               cutile_error **error);
void ct_bind_generics(const ct_generics *generics, ct_binding bindings[CT_MAX_GENERICS]);
/* The widths to try, step by step from 0, where the first ones fail. False past the last step. */
bool ct_plain_widths(const ct_generics *given, uint32_t open, int step, ct_generics *widths);
/* Makes the instance that needs no arguments, and adds its diagnostics to the module's. */
ct_outcome ct_check_defaults(const cutile_kernel *kernel);

/* parallel.c */

int ct_count_compiling_threads(void);
/* Calls `work` for each index below `count`, on up to so many threads, the caller's among them. */
void ct_run_in_parallel(int count, int threads, void (*work)(void *data, int index), void *data);

/* preview.c */

typedef struct {
    ct_compilation *c;
    ct_instance *instance;
    const ct_call *call;
    const ct_kernel *kernel; /* as from ct_kernel_for_call */
    ct_target target;
} ct_preview;

/* The first three are as in cutile_emit_options. */
typedef struct {
    int arch;
    const cutile_arg *args;
    size_t arg_count;
    cutile_status (*describe)(const ct_preview *preview, void *data, const char **text,
                              cutile_error **error);
    void *data;
} ct_preview_request;

/* Gives a copy of the text that `describe` makes, for cutile_text_destroy. */
cutile_status ct_with_preview(cutile_kernel *kernel, const ct_preview_request *request, char **text,
                              cutile_error **error);

/* refusals.c; any thread may call these */

/* The diagnostics with which the request was refused before, or NULL. */
const ct_compilation *ct_find_refusal(ct_family *family, const ct_request *request);
/* Copies the diagnostics of `from`. Does nothing if memory is exhausted. */
void ct_remember_refusal(ct_family *family, const ct_request *request, const ct_compilation *from);

/* serve/ */

cutile_status ct_prepare(ct_checked_launch *launch, const ct_ranges *ranges, cutile_error **error);
cutile_status ct_add_fallbacks(cutile_module *module, cutile_error **error);

/* variant.c */

cutile_status ct_make_variant(ct_instance *instance, const ct_call *call, const ct_variant **found,
                              cutile_error **error);
void ct_replace_hints(ct_kernel *kernel, ct_hints hints);
/* Code for a call's key, in `c`. */
cutile_status ct_generate_for_call(ct_compilation *c, const ct_instance *instance,
                                   const ct_call *call, ct_target target, const ct_image **image,
                                   cutile_error **error);
/* A copy in `c` of the instance's IR, with a call's hints, and its repeated views merged and
 * proved. For debug code, it has WATCH ops too. */
cutile_status ct_kernel_for_call(ct_compilation *c, const ct_instance *instance,
                                 const ct_call *call, const ct_kernel **kernel,
                                 cutile_error **error);

#endif
