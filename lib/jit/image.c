/* From a kernel's IR to its code for a GPU. */
#include "jit/cuda/cuda.h"

#include <limits.h>
#include <stdlib.h>

/* Tools look the file up later, from any folder. */
static const char *full_path(ct_compilation *c, const char *name)
{
    char *path = CT_NEW_ARRAY(c, char, PATH_MAX);
    return realpath(name, path) ? path : name;
}

ct_codegen_options ct_scheduling_options(const cutile_module *module, ct_target target)
{
    return (ct_codegen_options){.target = target,
                                .precise = module->precise,
                                .batch_invariant = module->batch_invariant,
                                .unsplit = module->batch_invariant,
                                .debug = module->debug == CUTILE_DEBUG_FULL};
}

ct_codegen_options ct_options_for(ct_compilation *c, const ct_instance *instance, ct_target target)
{
    const cutile_module *module = instance->module;
    ct_codegen_options options = ct_scheduling_options(module, target);
    options.stage = CT_STAGE_PTX;
    if (module->debug != CUTILE_DEBUG_NONE) {
        CT_LIST(const char *) paths = {0};
        for (const ct_source *file = module->source.next; file; file = file->next)
            CT_PUSH(c, paths, full_path(c, file->name));
        options.source_path = full_path(c, module->source.name);
        options.import_paths = paths.at;
    }
    if (ct_instance_ir(instance)->externs.count > 0)
        options.extern_ptx = ct_cuda_code_for(c, instance, &target)->ptx;
    return options;
}

static ct_image describe_extern_kernel(ct_compilation *c, const ct_instance *instance,
                                       const ct_codegen_options *options)
{
    const ct_kernel *kernel = ct_instance_ir(instance);
    if (options->stage != CT_STAGE_PTX)
        ct_fail(c, kernel->loc, "'%s' is CUDA C++, which NVRTC turns straight into PTX",
                kernel->name);
    const ct_cuda_code *code = ct_cuda_code_for(c, instance, &options->target);
    int count = 0;
    ct_slot *slots = CT_NEW_ARRAY(c, ct_slot, kernel->params.count + code->extent_count);
    for (int p = 0; p < kernel->params.count; p++)
        slots[count++] = (ct_slot){.kind = kernel->params.at[p].mode == CT_SCALAR ? CT_SLOT_SCALAR
                                                                                  : CT_SLOT_POINTER,
                                   .index = p};
    for (int e = 0; e < code->extent_count; e++)
        slots[count++] = (ct_slot){.kind = code->narrow_extents >> e & 1 ? CT_SLOT_NARROW_EXTENT
                                                                         : CT_SLOT_EXTENT,
                                   .index = e};
    return (ct_image){.entry = code->entry,
                      .ptx = code->ptx,
                      .threads = ct_block_threads(kernel),
                      .cluster = 1,
                      .slot_count = count,
                      .slots = slots};
}

const ct_image *ct_image_for(ct_compilation *c, const ct_instance *instance,
                             const ct_kernel *kernel, const ct_variant_key *key,
                             const ct_codegen_options *options)
{
    ct_image *image = CT_NEW(c, ct_image);
    *image = kernel->kind == CT_EXTERN_KERNEL ? describe_extern_kernel(c, instance, options)
                                              : *ct_generate_unspilled(c, kernel, key, options);
    image->debug = (int)instance->module->debug;
    image->has_cuda = ct_needs_cuda(kernel);
    return image;
}
