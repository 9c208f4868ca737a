/* From a call's arguments to its generics, and to their instance. */
#include "runtime/elements.h"
#include "runtime/module/module.h"

#include <inttypes.h>
#include <stdio.h>

/* Where a generic's value came from. */
typedef struct {
    enum { FROM_DEFINE, FROM_TENSOR, FROM_PARTITION } kind;
    int param;
} origin;

typedef struct {
    ct_generics *generics;
    origin origins[CT_MAX_GENERICS];
} request;

static CT_COLD const char *describe_setting(const ct_signature *signature, int generic,
                                            int64_t value, origin from, char *text, size_t size)
{
    char number[24];
    (void)snprintf(number, sizeof number, "%" PRId64, value);
    const char *spelled = ct_generic_text(signature, generic, value);
    if (from.kind == FROM_DEFINE)
        (void)snprintf(text, size, "%s in a define", spelled ? spelled : number);
    else
        (void)snprintf(text, size, "%s in %s'%s'", spelled ? spelled : number,
                       from.kind == FROM_PARTITION ? "the partition of " : "",
                       signature->params[from.param].name);
    return text;
}

static CT_COLD cutile_status refuse_conflict(const ct_call *call, const request *r, int generic,
                                             int64_t value, origin from, cutile_error **error)
{
    const ct_signature *signature = call->signature;
    if (signature->generics[generic].kind == CT_GENERIC_PRESENCE)
        return ct_refuse(call, error, signature->params[from.param].loc,
                         "'%s' is %s, but the kernel was specialised or built with %s=%s",
                         signature->params[from.param].name, value ? "given" : "left out",
                         signature->generics[generic].name,
                         ct_generic_text(signature, generic, !value));
    char first[256], second[256];
    return ct_refuse(call, error, signature->params[from.param].loc, "generic %s is %s, but %s",
                     signature->generics[generic].name,
                     describe_setting(signature, generic, r->generics->values[generic],
                                      r->origins[generic], first, sizeof first),
                     describe_setting(signature, generic, value, from, second, sizeof second));
}

static inline cutile_status set_generic(const ct_call *call, request *r, int generic, int64_t value,
                                        origin from, cutile_error **error)
{
    if (generic < 0)
        return CUTILE_OK;
    if (r->generics->mask >> generic & 1)
        return r->generics->values[generic] == value
                   ? CUTILE_OK
                   : refuse_conflict(call, r, generic, value, from, error);
    r->generics->mask |= UINT32_C(1) << generic;
    r->generics->values[generic] = value;
    r->origins[generic] = from;
    return CUTILE_OK;
}

static cutile_status read_argument(const ct_call *call, int p, request *r, cutile_error **error)
{
    if (!call->args || call->args[p].kind != CUTILE_ARG_TENSOR)
        return CUTILE_OK;
    const cutile_tensor *tensor = call->args[p].value.tensor;
    const ct_param_decl *param = &call->signature->params[p];
    origin from = {FROM_TENSOR, p};
    if (param->is_optional)
        CT_TRY(set_generic(call, r, param->presence_generic, tensor != NULL, from, error));
    if (tensor)
        CT_TRY(set_generic(call, r, param->type_generic, ct_internal_dtype(tensor->type), from,
                           error));
    for (int d = 0; tensor && d < param->rank; d++)
        CT_TRY(set_generic(call, r, param->extent_generic[d], tensor->shape[d], from, error));

    const cutile_arg *arg = &call->args[p];
    const ct_partition_decl *axis = call->signature->partition;
    from.kind = FROM_PARTITION;
    for (int w = 0; w < arg->width_count; axis++) {
        if (!axis->has_width)
            continue;
        if (arg->widths[w] < 1)
            return ct_refuse(call, error, param->loc,
                             "the partition of '%s' gives axis '%s' the width %" PRId64
                             ", which is not positive",
                             param->name, axis->name, arg->widths[w]);
        CT_TRY(set_generic(call, r, axis->width_generic, arg->widths[w++], from, error));
    }
    return CUTILE_OK;
}

/* So that a call finds the same instance whether or not it passes the tensor of `type Y = T`. */
static void copy_default_types(const ct_signature *signature, ct_generics *generics)
{
    for (int g = 0; g < signature->generic_count; g++) {
        int source = signature->generics[g].default_type - 1;
        if (source >= 0 && generics->mask >> source & 1 && !(generics->mask >> g & 1)) {
            generics->mask |= UINT32_C(1) << g;
            generics->values[g] = generics->values[source];
        }
    }
}

static void leave_out_trailing(const ct_signature *signature, ct_generics *generics)
{
    for (int p = ct_leading_params(signature); p < signature->param_count; p++) {
        int generic = signature->params[p].presence_generic;
        if (!(generics->mask >> generic & 1))
            generics->values[generic] = false;
        generics->mask |= UINT32_C(1) << generic;
    }
}

cutile_status ct_read_generics(const cutile_kernel *kernel, const ct_call *call,
                               ct_generics *generics, cutile_error **error)
{
    request r;
    r.generics = generics;
    generics->mask = kernel->generics.mask;
    for (uint32_t left = kernel->generics.mask; left; left &= left - 1) {
        int generic = __builtin_ctz(left);
        generics->values[generic] = kernel->generics.values[generic];
        r.origins[generic] = (origin){FROM_DEFINE, 0};
    }
    for (int p = 0; p < call->signature->param_count; p++)
        CT_TRY(read_argument(call, p, &r, error));
    if (!call->args && call->is_partial && call->is_minimal)
        leave_out_trailing(call->signature, generics);
    copy_default_types(call->signature, generics);
    return CUTILE_OK;
}

void ct_set_contract(ct_instance *instance, const ct_contract *contract)
{
    instance->contract = contract;
    instance->whole_extents =
        ct_extents_in_ranges(contract, contract->whole_axes, contract->whole_axis_count);
}

bool ct_instance_serves(const ct_instance *instance, const ct_generics *wanted, uint32_t open)
{
    bool serves =
        !(atomic_load_explicit(&instance->required, memory_order_relaxed) & ~(wanted->mask | open));
    for (uint32_t left = wanted->mask; left && serves; left &= left - 1) {
        int generic = __builtin_ctz(left);
        serves = instance->generics.values[generic] == wanted->values[generic];
    }
    return serves;
}

ct_instance *ct_find_instance(ct_family *family, const ct_generics *wanted)
{
    ct_instance *instance = atomic_load_explicit(&family->instances, memory_order_acquire);
    while (instance && !ct_instance_serves(instance, wanted, 0))
        instance = instance->next;
    return instance;
}

const char *ct_describe_generics(ct_compilation *c, const ct_signature *signature,
                                 const ct_generics *generics)
{
    ct_text text = {0};
    for (uint32_t left = generics->mask; left; left &= left - 1) {
        int generic = __builtin_ctz(left);
        int64_t value = generics->values[generic];
        const char *spelled = ct_generic_text(signature, generic, value);
        ct_append(c, &text, "%s%s = %s", text.length ? ", " : "", signature->generics[generic].name,
                  spelled ? spelled : ct_format(c, "%" PRId64, value));
    }
    return text.length ? text.data : "";
}

static CT_COLD cutile_status make_instance(ct_family *family, const ct_generics *wanted,
                                           ct_instance **instance, cutile_error **error)
{
    const cutile_module *module = family->module;
    const ct_signature *signature = family->signature;
    if (!module->frozen)
        return module->compiler->make_instance(family, wanted, instance, error);
    /* Where the widths are open, any that have code will do. */
    for (*instance = family->instances; *instance; *instance = (*instance)->next)
        if ((*instance)->variants &&
            ct_instance_serves(*instance, wanted, signature->auto_generics & ~wanted->mask))
            return CUTILE_OK;
    uint32_t named = wanted->mask;
    char names[512] = "";
    for (size_t used = 0; named && used < sizeof names; named &= named - 1) {
        int generic = __builtin_ctz(named);
        char number[24];
        (void)snprintf(number, sizeof number, "%" PRId64, wanted->values[generic]);
        const char *spelled = ct_generic_text(signature, generic, wanted->values[generic]);
        used += (size_t)snprintf(names + used, sizeof names - used, "%s%s = %s%s",
                                 used ? ", " : " (", signature->generics[generic].name,
                                 spelled ? spelled : number, named & (named - 1) ? "" : ")");
    }
    return ct_error_at(error, CUTILE_NOT_PREPARED, &module->source, signature->loc,
                       module->compiler
                           ? "the module is frozen, and '%s' was not prepared with these generics%s"
                           : "the artifact has no code for '%s' with these generics%s; if it has "
                             "several choices, set one with cutile_specialize",
                       signature->name, names);
}

cutile_status ct_begin_call(const cutile_kernel *kernel, size_t arg_count, ct_call *call,
                            ct_instance **instance, cutile_error **error)
{
    ct_family *family = kernel->family;
    call->source = &family->module->source;
    call->signature = family->signature;
    CT_TRY(ct_check_forms(call, arg_count, error));

    ct_generics generics;
    CT_TRY(ct_read_generics(kernel, call, &generics, error));
    call->open = family->signature->auto_generics & ~generics.mask;
    *instance = ct_find_instance(family, &generics);
    if (!*instance)
        CT_TRY(make_instance(family, &generics, instance, error));

    ct_aim_call(call, kernel, *instance);
    return ct_check_shapes(call, error);
}
