/* Optional tensors. Whether each is present is one more generic of its kernel, so the IR for an
 * absent one has no access to it: it is an empty tensor, whose loads are constants. */
#include "parse/lower.h"

int ct_presence_generic(const ct_definition *kernel, int param)
{
    int generic = kernel->generics.count + kernel->auto_ranges.count;
    for (int p = 0; p < param; p++)
        generic += kernel->parameters.at[p]->is_optional;
    return generic;
}

void ct_describe_presence(ct_compilation *c, const ct_definition *kernel, int param,
                          ct_generic *generics)
{
    const ct_decl *decl = kernel->parameters.at[param];
    int generic = ct_presence_generic(kernel, param);
    if (generic >= CT_MAX_GENERICS)
        ct_fail(c, decl->loc,
                "'%s' has too many generics: the limit is %d, and each optional tensor is one",
                kernel->name->text, CT_MAX_GENERICS);
    generics[generic] = (ct_generic){.name = ct_format(c, "present.%s", decl->name->text),
                                     .loc = decl->loc,
                                     .kind = CT_GENERIC_PRESENCE,
                                     .has_default = true};
}

void ct_bind_presence(const ct_definition *kernel, ct_binding *bindings)
{
    for (int p = 0; p < kernel->parameters.count; p++)
        if (kernel->parameters.at[p]->is_optional &&
            !bindings[ct_presence_generic(kernel, p)].is_set)
            bindings[ct_presence_generic(kernel, p)] = (ct_binding){true, true};
}

bool ct_is_absent(const ct_lowering *l, int param)
{
    return l->root->parameters.at[param]->is_optional &&
           !l->bindings[ct_presence_generic(l->root, param)].value;
}

bool ct_only_absent_give(const ct_lowering *l, const ct_decl *size)
{
    bool is_named = false;
    for (int p = 0; p < l->root->parameters.count; p++) {
        const ct_exprs *dimensions = &l->root->parameters.at[p]->dimensions;
        for (int d = 0; d < dimensions->count; d++) {
            if (dimensions->at[d]->kind != CT_EXPR_NAME || dimensions->at[d]->decl != size)
                continue;
            if (!ct_is_absent(l, p))
                return false;
            is_named = true;
        }
    }
    return is_named;
}

ct_operand ct_lower_present(ct_lowering *l, ct_loc loc, ct_operand tensor)
{
    if (tensor.kind == CT_IS_INVALID)
        return tensor;
    if (tensor.kind != CT_IS_TENSOR)
        return ct_error(l, tensor.loc,
                        "'present' takes a tensor with no indices, as in 'present(bias)', and '%s' "
                        "is not one",
                        ct_excerpt(l->c, tensor.loc));
    bool is_present = !ct_array(l->kernel, tensor.param)->is_absent;
    return ct_value_operand(ct_build_const(ct_at(l, loc), CT_BOOL, is_present), loc);
}
