/* One kernel, with its generics set: its parameters, requirements, partition and body. */
#include <inttypes.h>

#include "parse/lower.h"
#include "parse/parse.h"
#include "tile_ir/passes.h"

static ct_operand bound_setting(ct_lowering *l, const ct_unit *unit, const ct_decl *generic,
                                int64_t value)
{
    if (generic->kind == CT_DECL_INT_GENERIC)
        return ct_value_operand(ct_build_int(ct_at(l, generic->loc), CT_I64, value), generic->loc);
    bool is_type = generic->kind == CT_DECL_TYPE_GENERIC;
    if (value < 0 || value >= (is_type ? CT_DTYPE_COUNT : unit->passable.count))
        ct_fault(l->c, "generic '%s' is bound to %" PRId64, generic->name->text, value);
    if (is_type)
        return (ct_operand){.kind = CT_IS_TYPE, .type = (ct_dtype)value};
    return (ct_operand){.kind = CT_IS_FUNCTION, .function = unit->passable.at[value]};
}

static ct_operand default_setting(ct_lowering *l, const ct_decl *generic)
{
    const char *name = generic->name->text;
    if (!generic->initial && generic->kind == CT_DECL_TYPE_GENERIC)
        return (ct_operand){.kind = CT_IS_TYPE, .type = CT_F32};
    if (!generic->initial && ct_only_absent_give(l, generic))
        return ct_value_operand(ct_build_int(ct_at(l, generic->loc), CT_I64, 0), generic->loc);
    if (!generic->initial)
        return ct_error(l, generic->loc, "generic '%s' is not set; define it, or give it a default",
                        name);
    ct_operand setting = ct_check_generic(l, generic, ct_lower_expr(l, generic->initial));
    if (setting.kind == CT_IS_FUNCTION && !setting.function->function &&
        !ct_builtin_is_per_element(setting.function->builtin))
        return ct_error(l, setting.loc,
                        "'%s' can be one of the file's functions or a per-element built-in, but "
                        "not '%s'",
                        name, setting.function->text);
    return setting;
}

static int64_t binding_of(ct_operand setting)
{
    if (setting.kind == CT_IS_VALUE)
        return ct_bits_to_int(CT_I64, setting.value->op->bits);
    return setting.kind == CT_IS_TYPE ? (int64_t)setting.type : setting.function->function_index;
}

static void bind_generics(ct_lowering *l, const ct_unit *unit, const ct_decls *generics,
                          ct_binding *bindings)
{
    for (int i = 0; i < generics->count; i++) {
        const ct_decl *generic = generics->at[i];
        ct_operand setting = bindings[i].is_set ? bound_setting(l, unit, generic, bindings[i].value)
                                                : default_setting(l, generic);
        ct_declare(l, generic, setting);
        if (setting.kind != CT_IS_INVALID)
            bindings[i] = (ct_binding){true, binding_of(setting)};
    }
}

static void bind_auto_ranges(const ct_definition *definition, ct_binding *bindings)
{
    for (int i = 0; i < definition->auto_ranges.count; i++)
        if (!bindings[definition->generics.count + i].is_set)
            bindings[definition->generics.count + i] = (ct_binding){true, CT_AUTO_DEFAULT};
}

static bool find_parameter_type(ct_lowering *l, const ct_decl *decl, ct_dtype *type)
{
    *type = CT_BOOL;
    bool is_valid = true;
    if (decl->mode != CT_IN) {
        is_valid = ct_value_type(l, &decl->type, type);
    } else if (decl->type.kind == CT_TYPE_FIXED) {
        *type = decl->type.fixed;
    } else {
        ct_operand setting = l->frame->slots[decl->type.generic->slot]->held;
        is_valid = setting.kind == CT_IS_TYPE;
        *type = is_valid ? setting.type : CT_BOOL;
    }
    if (*type != CT_TF32)
        return is_valid;
    ct_error(
        l, decl->type.loc,
        "tf32 is only a cast for the operands of 'dot'; make '%s' f32, and write '(tf32)%s[...]'",
        decl->name->text, decl->name->text);
    return false;
}

static void declare_parameter(ct_lowering *l, const ct_decl *decl)
{
    int index = l->kernel->params.count;
    ct_param param = {.name = decl->name->text,
                      .loc = decl->loc,
                      .mode = decl->mode,
                      .rank = decl->dimensions.count,
                      .is_absent = ct_is_absent(l, index)};
    bool is_valid = find_parameter_type(l, decl, &param.type);
    CT_PUSH(l->c, l->kernel->params, param);
    if (!is_valid)
        ct_declare(l, decl, ct_value_operand(NULL, decl->loc));
    else if (decl->mode == CT_SCALAR)
        ct_declare(l, decl,
                   ct_value_operand(ct_build_scalar(ct_at(l, decl->loc), index), decl->loc));
    else
        ct_declare(l, decl, (ct_operand){.kind = CT_IS_TENSOR, .param = index});
}

static bool check_known_at_launch(ct_lowering *l, const ct_expr *expr, const ct_value *value,
                                  const char *role)
{
    if (!value)
        return false;
    if (!(ct_origin_of(l, value) & CT_FROM_RUN))
        return true;
    ct_error(l, expr->loc,
             "%s must be known at launch, but '%s' is not: it can use extents, scalar parameters "
             "and compile-time values",
             role, ct_excerpt(l->c, expr->loc));
    return false;
}

static void lower_shape(ct_lowering *l, const ct_decl *decl, ct_param *param)
{
    for (int dim = 0; dim < param->rank; dim++) {
        const ct_expr *expr = decl->dimensions.at[dim];
        ct_value *extent = ct_as_i64(l, ct_lower_expr(l, expr), "an extent");
        if (!check_known_at_launch(l, expr, extent, "an extent"))
            continue;
        if (param->is_absent)
            extent = ct_build_int(&l->b, CT_I64, 0);
        if (ct_given_by(extent, CT_OP_CONST) && extent->op->bits > (ct_bits)CT_MAX_EXTENT)
            ct_error(l, expr->loc, "an extent of '%s' is %" PRId64 ", but must be from 0 to 2^48",
                     param->name, ct_bits_to_int(CT_I64, extent->op->bits));
        param->extents[dim] = extent;
        param->extent_texts[dim] = ct_excerpt(l->c, expr->loc);
    }
}

static void lower_requirement(ct_lowering *l, const ct_expr *expr)
{
    ct_value *condition = ct_as_bool(l, ct_lower_expr(l, expr));
    if (!check_known_at_launch(l, expr, condition, "a requirement"))
        return;
    ct_requirement requirement = {condition, ct_excerpt(l->c, expr->loc), expr->loc,
                                  expr->follows_auto};
    CT_PUSH(l->c, l->kernel->requirements, requirement);
}

static void lower_partition(ct_lowering *l, const ct_decl *decl)
{
    const char *role = "a partition's range";
    ct_range range;
    ct_partition dimension = {.name = decl->name->text};
    if (!ct_lower_range(l, decl, &range) || !check_known_at_launch(l, decl->lo, range.lo, role) ||
        !check_known_at_launch(l, decl->hi, range.hi, role) ||
        (decl->offsets && !ct_lower_segments(l, decl, &range, &dimension))) {
        ct_declare(l, decl, ct_value_operand(NULL, decl->loc));
        return;
    }
    if (!decl->offsets)
        dimension.op = ct_build_partition(ct_at(l, decl->loc), l->kernel->partition.count, range.lo,
                                          range.hi, range.width);
    ct_value *const *place = dimension.op->results;
    if (ct_is_per_thread(l) && decl->width)
        ct_declare_thread_index(l, decl, &range, dimension.op);
    else
        dimension.axis = ct_declare_step(l, decl, &range, place[0], place[1])->axis;
    CT_PUSH(l->c, l->kernel->partition, dimension);
}

/* Only the body runs, so nothing before it may have an effect. */
static void reject_effects_so_far(ct_lowering *l)
{
    for (const ct_op *op = l->kernel->body->first; op && !l->has_failed; op = ct_next_op(op))
        if (ct_op_flags(op->code) & CT_EFFECT)
            ct_error(l, op->loc,
                     "a kernel's declaration cannot store, print, assert or meet other threads; "
                     "only its body can");
}

static void lower_header(ct_lowering *l, const ct_definition *definition)
{
    ct_kernel *kernel = l->kernel;
    if (!ct_is_per_thread(l))
        kernel->warps = ct_lower_hint(l, definition->hints.warps, "warps", CT_MAX_WARPS);
    else if (definition->hints.warps)
        ct_source_warning(l->c, definition->hints.warps->loc,
                          "'warps' is ignored here: the partition's widths are the block's shape");
    kernel->stages = ct_lower_hint(l, definition->hints.stages, "stages", CT_MAX_STAGES);
    for (int i = 0; i < definition->extents.count; i++) {
        const ct_decl *decl = definition->extents.at[i];
        CT_PUSH(l->c, kernel->extent_names, decl->name->text);
        kernel->absent_extents |= (uint64_t)ct_only_absent_give(l, decl) << i;
        ct_declare(l, decl, ct_value_operand(ct_build_extent(ct_at(l, decl->loc), i), decl->loc));
    }
    for (int i = 0; i < definition->parameters.count; i++)
        declare_parameter(l, definition->parameters.at[i]);
    for (int i = 0; i < definition->parameters.count; i++)
        lower_shape(l, definition->parameters.at[i], &kernel->params.at[i]);
    for (int i = 0; i < definition->requirements.count; i++)
        lower_requirement(l, definition->requirements.at[i]);
    for (int i = 0; i < definition->partition.count; i++)
        lower_partition(l, definition->partition.at[i]);
    if (ct_is_per_thread(l) && !l->has_failed)
        ct_check_block_shape(l, definition);
    reject_effects_so_far(l);
}

static void lower_body(ct_lowering *l, const ct_definition *definition)
{
    l->in_body = true;
    for (int slot = 0; slot < definition->slot_count && l->frame->slots[slot]; slot++)
        ct_watch(l, l->frame->slots[slot], definition->loc);
    ct_lower_statements(l, definition->body->body);
}

static ct_kernel *instantiate(ct_compilation *c, const ct_unit *unit, int kernel,
                              ct_binding *bindings, ct_instrumentation instrumentation)
{
    const ct_definition *definition = unit->kernels.at[kernel];
    ct_lowering l;
    ct_frame frame;
    ct_begin_lowering(&l, ct_kernel_create(c, definition->name->text, definition->loc), &frame,
                      definition);
    l.kernel->kind = definition->kind;
    l.instrumentation = definition->is_extern ? CT_PLAIN : instrumentation;
    l.root = definition;
    l.bindings = bindings;
    bind_auto_ranges(definition, bindings);
    ct_bind_presence(definition, bindings);
    bind_generics(&l, unit, &definition->generics, bindings);
    lower_header(&l, definition);
    lower_body(&l, definition);
    if (l.has_failed)
        ct_abandon(c);
    ct_build_yield(ct_at(&l, definition->end_loc), 0, NULL);
    ct_verify(l.kernel, "lowering");
    ct_simplify(l.kernel);
    return l.kernel;
}

ct_kernel *ct_instantiate(ct_compilation *c, const ct_unit *unit, int kernel, ct_binding *bindings)
{
    return instantiate(c, unit, kernel, bindings, CT_PLAIN);
}

ct_kernel *ct_instantiate_watched(ct_compilation *c, const ct_unit *unit, int kernel,
                                  ct_binding *bindings)
{
    return instantiate(c, unit, kernel, bindings, CT_WATCHED);
}

ct_kernel *ct_instantiate_checked(ct_compilation *c, const ct_unit *unit, int kernel,
                                  ct_binding *bindings)
{
    return instantiate(c, unit, kernel, bindings, CT_CHECKED);
}
