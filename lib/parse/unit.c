/* A parsed file: its constants' values, and its kernels' signatures. */
#include "parse/lower.h"
#include "parse/parse.h"

static bool find_constant(ct_lowering *l, ct_decl *decl)
{
    if (decl->dimensions.count > 0)
        return ct_evaluate_table(l, decl);
    ct_operand x = ct_lower_initial(l, decl);
    if (x.kind == CT_IS_INVALID)
        return false;
    const ct_struct *structure = x.kind == CT_IS_STRUCT ? x.fields->type : NULL;
    ct_value *const *leaves = structure ? x.fields->leaves : &x.value;
    int count = structure ? structure->leaves.count : 1;
    ct_bits *bits = CT_NEW_ARRAY(l->c, ct_bits, count);
    for (int i = 0; i < count; i++) {
        if (!ct_given_by(leaves[i], CT_OP_CONST)) {
            ct_error(
                l, decl->initial->loc,
                "constant '%s' must be known at compile time, so it cannot need a loop, a tile or "
                "an extern function",
                decl->name->text);
            return false;
        }
        bits[i] = leaves[i]->op->bits;
    }
    decl->constant.type = leaves[0]->type;
    decl->constant.structure = structure;
    decl->constant.bits = bits;
    return true;
}

static ct_generic describe_generic(ct_lowering *l, const ct_decl *decl)
{
    int64_t *choices = CT_NEW_ARRAY(l->c, int64_t, decl->choices.count);
    for (int i = 0; i < decl->choices.count; i++)
        ct_as_compile_time(l, ct_lower_expr(l, decl->choices.at[i]), "a choice", &choices[i]);
    ct_generic generic = {
        .name = decl->name->text,
        .loc = decl->loc,
        .kind = decl->kind == CT_DECL_INT_GENERIC ? CT_GENERIC_INT : CT_GENERIC_FN,
        .has_default = decl->initial != NULL,
        .choice_count = decl->choices.count,
        .choices = choices,
        .is_auto = ct_is_auto(decl->initial),
    };
    if (decl->kind == CT_DECL_TYPE_GENERIC) {
        generic.kind = CT_GENERIC_TYPE;
        generic.has_default = true;
        if (decl->initial && decl->initial->kind == CT_EXPR_NAME)
            generic.default_type = decl->initial->decl->slot + 1;
    }
    return generic;
}

static int lone_generic(const ct_expr *expr)
{
    bool is_lone = expr && expr->kind == CT_EXPR_NAME && expr->decl->kind == CT_DECL_INT_GENERIC;
    return is_lone ? expr->decl->slot : -1;
}

static ct_param_decl describe_parameter(const ct_decl *decl)
{
    ct_param_decl param = {
        .name = decl->name->text,
        .loc = decl->loc,
        .mode = decl->mode,
        .type_generic = decl->type.generic ? decl->type.generic->slot : -1,
        .type = decl->type.fixed,
        .rank = decl->dimensions.count,
        .is_optional = decl->is_optional,
    };
    for (int dim = 0; dim < CT_MAX_RANK; dim++)
        param.extent_generic[dim] = dim < param.rank ? lone_generic(decl->dimensions.at[dim]) : -1;
    return param;
}

static ct_signature describe_kernel(ct_lowering *l, const ct_definition *kernel)
{
    int declared = kernel->generics.count;
    int generic_count = ct_presence_generic(kernel, kernel->parameters.count);
    ct_generic *generics = CT_NEW_ARRAY(l->c, ct_generic, generic_count);
    ct_param_decl *params = CT_NEW_ARRAY(l->c, ct_param_decl, kernel->parameters.count);
    ct_partition_decl *partition = CT_NEW_ARRAY(l->c, ct_partition_decl, kernel->partition.count);
    const char **extent_names = CT_NEW_ARRAY(l->c, const char *, kernel->extents.count);
    uint32_t auto_generics = 0;
    for (int i = 0; i < declared + kernel->auto_ranges.count; i++) {
        generics[i] = i < declared ? describe_generic(l, kernel->generics.at[i])
                                   : ct_describe_auto_range(l->c, kernel, i - declared);
        auto_generics |= (uint32_t)generics[i].is_auto << i;
    }
    bool requires_widths = false;
    for (int i = 0; i < kernel->requirements.count; i++)
        requires_widths |= kernel->requirements.at[i]->follows_auto;
    for (int i = 0; i < kernel->parameters.count; i++) {
        params[i] = describe_parameter(kernel->parameters.at[i]);
        if (!params[i].is_optional)
            continue;
        params[i].presence_generic = ct_presence_generic(kernel, i);
        ct_describe_presence(l->c, kernel, i, generics);
    }
    for (int i = 0; i < kernel->partition.count; i++) {
        const ct_decl *range = kernel->partition.at[i];
        int generic =
            ct_is_auto(range->width) ? ct_width_generic(kernel, range) : lone_generic(range->width);
        partition[i] = (ct_partition_decl){range->name->text, range->width != NULL, generic};
    }
    for (int i = 0; i < kernel->extents.count; i++)
        extent_names[i] = kernel->extents.at[i]->name->text;
    return (ct_signature){
        .name = kernel->name->text,
        .loc = kernel->loc,
        .kind = kernel->kind,
        .generic_count = generic_count,
        .param_count = kernel->parameters.count,
        .partition_count = kernel->partition.count,
        .extent_count = kernel->extents.count,
        .generics = generics,
        .params = params,
        .partition = partition,
        .extent_names = extent_names,
        .auto_generics = auto_generics,
        .requires_widths = requires_widths,
    };
}

/* Lists what a `fn` generic can name, and gives those names. */
static const char *const *list_passable(ct_compilation *c, const ct_lexed *lexed, ct_unit *unit)
{
    CT_LIST(const char *) texts = {0};
    for (int i = 0; i < lexed->names.count; i++) {
        ct_name *name = lexed->names.at[i];
        if (name->rival_function ||
            (!name->function && !(name->builtin && ct_builtin_is_per_element(name->builtin))))
            continue;
        name->function_index = texts.count;
        CT_PUSH(c, unit->passable, name);
        CT_PUSH(c, texts, name->text);
    }
    return texts.at;
}

const ct_unit *ct_parse(ct_compilation *c, const ct_importer *importer)
{
    ct_unit *unit = CT_NEW(c, ct_unit);
    const ct_lexed *lexed = ct_read_files(c, importer, unit);
    ct_collect_auto_ranges(c, unit);
    ct_stop_after_errors(c);

    /* Compile-time values are found by lowering them into a kernel that is then dropped. */
    ct_lowering l;
    ct_frame frame;
    ct_begin_lowering(&l, ct_kernel_create(c, "", (ct_loc){0}), &frame, NULL);
    for (int i = 0; i < unit->constants.count; i++)
        unit->constants.at[i]->state =
            find_constant(&l, unit->constants.at[i]) ? CT_CONSTANT_KNOWN : CT_CONSTANT_INVALID;
    const char *const *functions = list_passable(c, lexed, unit);
    unit->signatures = CT_NEW_ARRAY(c, ct_signature, unit->kernels.count);
    for (int i = 0; i < unit->kernels.count; i++) {
        unit->signatures[i] = describe_kernel(&l, unit->kernels.at[i]);
        unit->signatures[i].functions = functions;
        unit->signatures[i].function_count = unit->passable.count;
    }
    ct_stop_after_errors(c);
    return unit;
}

int ct_unit_kernel_count(const ct_unit *unit)
{
    return unit->kernels.count;
}

const ct_signature *ct_unit_signature(const ct_unit *unit, int kernel)
{
    return &unit->signatures[kernel];
}
