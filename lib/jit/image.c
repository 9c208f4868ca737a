/* From a kernel's IR to its code for a GPU. */
#include "jit/jit.h"

#include <limits.h>
#include <stdlib.h>

/* Tools look the file up later, from any folder. */
static const char *full_path(ct_compilation *c, const char *name)
{
    char *path = CT_NEW_ARRAY(c, char, PATH_MAX);
    return realpath(name, path) ? path : name;
}

ct_codegen_options ct_options_for(ct_compilation *c, cutile_module *module, const ct_kernel *kernel,
                                  ct_target target)
{
    (void)kernel;
    return (ct_codegen_options){
        .target = target,
        .precise = module->precise,
        .stage = CT_STAGE_PTX,
        .source_path = module->debug ? full_path(c, module->source.name) : NULL,
        .debug = module->debug == CUTILE_DEBUG_FULL,
    };
}

const ct_image *ct_image_for(ct_compilation *c, cutile_module *module, const ct_kernel *kernel,
                             const ct_variant_key *key, const ct_codegen_options *options)
{
    (void)module;
    return ct_generate(c, kernel, key, options);
}
