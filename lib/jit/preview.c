/* Text about a variant that is never launched, and whose tensors need not exist. */
#include "jit/jit.h"
#include "runtime/choose/choose.h"

cutile_status ct_with_preview(cutile_kernel *kernel, const ct_preview_request *request, char **text,
                              cutile_error **error)
{
    const cutile_module *module = kernel->family->module;
    ct_call call = {.args = request->args, .is_partial = !request->args, .is_minimal = true};
    ct_preview preview = {.call = &call, .target = module->target};
    if (request->arch != 0 && request->arch != module->target.arch)
        CT_TRY(ct_choose_target(NULL, request->arch, &preview.target, error));
    CT_TRY(ct_begin_call(kernel, request->arg_count, &call, &preview.instance, error));
    if (request->args) {
        CT_TRY(ct_check_views(&call, NULL, error));
        ct_classify(&call);
    } else {
        ct_classify_contiguous(&call);
    }
    if (call.open)
        CT_TRY(ct_select_config_on(kernel, &preview.target, &call, &preview.instance, error));

    preview.c = ct_compilation_create(&module->source);
    if (!preview.c)
        return ct_no_memory(error);
    const char *made = NULL;
    cutile_status status =
        ct_kernel_for_call(preview.c, preview.instance, &call, &preview.kernel, error);
    if (status == CUTILE_OK)
        status = request->describe(&preview, request->data, &made, error);
    if (status == CUTILE_OK && !(*text = ct_heap_copy(made)))
        status = ct_no_memory(error);
    ct_compilation_destroy(preview.c);
    return status;
}
