/* Indexing and assignment: loads, stores, atomics, re-indexing and changes to variables. */
#include <string.h>

#include "parse/distinct.h"
#include "parse/lower.h"

/* Elements of a tensor, as `y[i, j]` names them. */
typedef struct {
    int index;
    ct_param param; /* a copy, as a call in an index may add shared arrays */
    ct_loc loc;
    ct_value *indices[CT_MAX_RANK];
    ct_axes axes;
} place;

static const char *first_missing(const ct_axes *needed, const ct_axes *present)
{
    return ct_axes_without(needed, present).at[0]->name;
}

bool ct_is_reindexing(const ct_expr *index)
{
    return index->kind == CT_EXPR_ASSIGN && index->op == CT_TOKEN_ASSIGN &&
           index->left->kind == CT_EXPR_NAME && !index->is_parenthesised;
}

static bool lower_place(ct_lowering *l, const ct_expr *expr, int param, place *at)
{
    *at = (place){.index = param, .param = *ct_array(l->kernel, param), .loc = expr->loc};
    const char *name = at->param.name;
    int rank = at->param.rank, count = expr->arguments.count;
    if (count != rank) {
        ct_error(l, expr->loc, "'%s' has %d dimension%s, but %d %s given%s", name, rank,
                 ct_plural(rank), count, count == 1 ? "index is" : "indices are",
                 count < rank ? "; give one for each, in one pair of brackets, as in 'x[i, j]'"
                              : "");
        return false;
    }
    bool is_valid = true;
    for (int i = 0; i < rank; i++) {
        const ct_expr *index = expr->arguments.at[i];
        ct_operand x = ct_is_reindexing(index)
                           ? ct_error(l, index->loc,
                                      "'%s' is a tensor, so its indices go by position; only a "
                                      "tile is read as 'v[j = e]'",
                                      name)
                           : ct_lower_expr(l, index);
        if (x.kind == CT_IS_LITERAL && x.literal->is_negative)
            ct_source_warning(l->c, x.loc,
                              "index %s is outside '%s'; a negative index does not count from the "
                              "end",
                              ct_excerpt(l->c, x.loc), name);
        at->indices[i] = ct_as_i64(l, x, "an index");
        is_valid &= at->indices[i] != NULL;
        if (at->indices[i] && !ct_axes_unite(&at->axes, &at->indices[i]->axes))
            ct_fail(l->c, expr->loc, "a tile can have at most %d axes", CT_MAX_AXES);
    }
    return is_valid && ct_check_tile_size(l, expr->loc, &at->axes);
}

/* What an absent tensor gives. */
static ct_value *zeros(ct_lowering *l, const place *at)
{
    ct_builder *b = ct_at(l, at->loc);
    return ct_build_broadcast(b, ct_build_const(b, ct_dtype_loaded(at->param.type), 0), &at->axes);
}

static ct_value *load(ct_lowering *l, const place *at)
{
    if (at->param.mode == CT_OUT) {
        ct_error(l, at->loc, "'%s' is 'out', so it cannot be read; declare it 'inout'",
                 at->param.name);
        return NULL;
    }
    if (at->param.is_absent)
        return zeros(l, at);
    ct_value *loaded = ct_build_load(ct_at(l, at->loc), at->index, at->indices);
    ct_check_access(l);
    return loaded;
}

/* Lowers the axis that one index of a tile names: the `j` of `v[j]` or `v[j = e]`. */
static ct_axis *lower_tile_axis(ct_lowering *l, const ct_expr *expr, const ct_expr *index,
                                const ct_axes *axes)
{
    const ct_expr *named = ct_is_reindexing(index) ? index->left : index;
    ct_operand x = ct_lower_expr(l, named);
    ct_axis *axis = x.span ? x.span->axis : NULL;
    if (x.kind == CT_IS_INVALID || (axis && ct_axes_has(axes, axis)))
        return axis;
    const char *name = ct_excerpt(l->c, expr->left->loc), *text = ct_excerpt(l->c, named->loc);
    if (named == index)
        ct_error(l, index->loc,
                 "'%s' is a tile over %s, not a tensor; to read it at '%s', write '%s[%s = %s]'",
                 name, ct_describe_axes(l, axes), text, name, axes->at[0]->name, text);
    else
        ct_error(l, named->loc, "'%s' has no axis '%s'; its axes are %s", name, text,
                 ct_describe_axes(l, axes));
    return NULL;
}

static ct_operand index_tile(ct_lowering *l, const ct_expr *expr, ct_operand tile,
                             const ct_axes *axes)
{
    ct_axes named = {0}, moved = {0};
    ct_value *positions[CT_MAX_AXES] = {0}; /* by the axis's place in the tile */
    for (int i = 0; i < expr->arguments.count; i++) {
        const ct_expr *index = expr->arguments.at[i];
        ct_axis *axis = lower_tile_axis(l, expr, index, axes);
        if (!axis)
            return ct_value_operand(NULL, expr->loc);
        if (ct_axes_has(&named, axis)) {
            ct_error(l, index->loc, "axis '%s' is given twice", axis->name);
            return ct_value_operand(NULL, expr->loc);
        }
        ct_axes_add(&named, axis);
        if (!ct_is_reindexing(index))
            continue;
        ct_value *position = ct_as_i64(l, ct_lower_expr(l, index->right), "a position");
        if (!position)
            return ct_value_operand(NULL, expr->loc);
        ct_axes_add(&moved, axis);
        positions[ct_axes_find(axes, axis)] = position;
    }
    if (moved.count == 0 && named.count < axes->count) {
        ct_error(l, expr->loc, "'%s' is a tile over %s; list all of those axes, or none",
                 ct_excerpt(l->c, expr->left->loc), ct_describe_axes(l, axes));
        return ct_value_operand(NULL, expr->loc);
    }
    for (int i = 0; i < moved.count; i++)
        positions[i] = positions[ct_axes_find(axes, moved.at[i])];
    ct_builder *b = ct_at(l, expr->loc);
    if (tile.kind == CT_IS_VALUE)
        return ct_value_operand(ct_build_reindex(b, tile.value, &moved, positions), expr->loc);
    ct_value **leaves = ct_new_leaves(l, tile.fields->type);
    for (int i = 0; i < tile.fields->type->leaves.count; i++)
        leaves[i] = ct_build_reindex(b, ct_build_broadcast(b, tile.fields->leaves[i], &moved),
                                     &moved, positions);
    return ct_struct_operand(l, tile.fields->type, leaves, expr->loc);
}

static ct_operand index_value(ct_lowering *l, const ct_expr *expr, ct_operand base)
{
    if (base.kind != CT_IS_STRUCT && !ct_check_value(l, base))
        return ct_value_operand(NULL, expr->loc);
    ct_axes axes = ct_axes_of(l, base);
    if (axes.count > 0)
        return index_tile(l, expr, base, &axes);
    return ct_error(l, expr->loc, "'%s' is a scalar, so it cannot be indexed",
                    ct_excerpt(l->c, base.loc));
}

ct_operand ct_lower_index(ct_lowering *l, const ct_expr *expr)
{
    ct_operand base = ct_lower_expr(l, expr->left);
    if (base.kind == CT_IS_TABLE)
        return ct_index_table(l, expr, base.row);
    if (base.kind != CT_IS_TENSOR)
        return index_value(l, expr, base);
    place at;
    return ct_value_operand(lower_place(l, expr, base.param, &at) ? load(l, &at) : NULL, expr->loc);
}

ct_value *ct_fit_axes(ct_lowering *l, ct_loc loc, ct_value *value, const char *name,
                      const ct_axes *axes)
{
    if (!value)
        return NULL;
    if (ct_axes_within(&value->axes, axes))
        return ct_build_broadcast(&l->b, value, axes);
    const char *axis = first_missing(&value->axes, axes);
    ct_axes all = *axes;
    ct_axes_unite(&all, &value->axes);
    if (strchr(name, '.')) {
        ct_error(l, loc,
                 "the value has axis '%s', which '%s' lacks; reduce over it, as in 'sum<%s>(...)', "
                 "or give that field a tile as its initial value, or declare all with their axes, "
                 "as in '%.*s[%s]'",
                 axis, name, axis, (int)strcspn(name, "."), name, ct_list_axes(l, &all));
        return NULL;
    }
    ct_error(l, loc,
             "the value has axis '%s', which '%s' lacks; reduce over it, as in 'sum<%s>(...)', or "
             "declare '%s' with its axes, as in '%s[%s]'",
             axis, name, axis, name, name, ct_list_axes(l, &all));
    return NULL;
}

/* The tile conditions since `outermost`, or NULL. False if they have an axis that `axes` lacks. */
static bool mask_for(ct_lowering *l, ct_loc target, const ct_axes *axes, const ct_mask *outermost,
                     ct_value **mask)
{
    ct_at(l, target);
    *mask = ct_mask_since(l, outermost);
    if (!*mask || ct_axes_within(&(*mask)->axes, axes))
        return true;
    const char *axis = first_missing(&(*mask)->axes, axes);
    ct_error(l, target,
             "'%s' changes under a condition with axis '%s', which it lacks; reduce the "
             "condition, as in 'any<%s>(...)'",
             ct_excerpt(l->c, target), axis, axis);
    return false;
}

static const char *describe_immutable(const ct_decl *decl)
{
    switch (decl->kind) {
    case CT_DECL_EXTENT:
        return "an extent";
    case CT_DECL_RANGE:
        return "an axis or the index of a range";
    case CT_DECL_CONSTANT:
    case CT_DECL_VARIABLE:
    case CT_DECL_PARAMETER:
        return "'const'";
    default:
        return "a generic";
    }
}

static ct_variable *mutable_variable(ct_lowering *l, const ct_expr *name, ct_operand held)
{
    if (held.kind == CT_IS_TENSOR) {
        ct_error(l, name->loc,
                 "'%s' is a tensor, not a variable; store to '%s[i]', and pass it to a function as "
                 "plain 'auto'",
                 name->name->text, name->name->text);
        return NULL;
    }
    const ct_decl *decl = name->decl;
    if (decl->kind != CT_DECL_CONSTANT && l->frame->slots[decl->slot]->is_mutable)
        return l->frame->slots[decl->slot];
    ct_error(l, name->loc, "'%s' is %s, so it cannot change", decl->name->text,
             describe_immutable(decl));
    return NULL;
}

static bool is_field(const ct_lowering *l, const ct_expr *expr)
{
    const ct_expr *root = expr;
    while (root->kind == CT_EXPR_MEMBER || root->kind == CT_EXPR_INDEX)
        root = root->left;
    if (expr->kind != CT_EXPR_MEMBER || root->kind != CT_EXPR_NAME)
        return false;
    return root->decl->kind == CT_DECL_CONSTANT || l->frame->slots[root->decl->slot]->leaves;
}

ct_variable *ct_assignable(ct_lowering *l, const ct_expr *target)
{
    const ct_expr *name = target->kind == CT_EXPR_INDEX ? target->left : target;
    ct_operand held = ct_lower_expr(l, name);
    if (held.kind == CT_IS_INVALID)
        return NULL;
    if (held.kind == CT_IS_TABLE) {
        ct_error(l, target->loc, "'%s' is a constant table, so it cannot change",
                 held.row->decl->name->text);
        return NULL;
    }
    if ((name->kind != CT_EXPR_NAME && !is_field(l, name)) ||
        (name != target && held.kind == CT_IS_TENSOR)) {
        ct_error(l, target->loc, "'%s' is not a variable, so it cannot change here",
                 ct_excerpt(l->c, target->loc));
        return NULL;
    }
    for (int i = 0; name != target && i < target->arguments.count; i++) {
        if (ct_is_reindexing(target->arguments.at[i])) {
            ct_error(l, target->loc,
                     "'%s' can only be read; to change some positions, assign under a condition, "
                     "as in 'if (j == 0) v = x;'",
                     ct_excerpt(l->c, target->loc));
            return NULL;
        }
    }
    if (name != target && index_value(l, target, held).kind == CT_IS_INVALID)
        return NULL;
    if (name->kind == CT_EXPR_NAME)
        return mutable_variable(l, name, held);
    const ct_variable *whole = ct_assignable(l, name->left);
    return whole ? ct_field_variable(l, whole, name) : NULL;
}

/* The new value of a target that holds `old`. */
static ct_value *updated(ct_lowering *l, const ct_expr *expr, ct_value *old, ct_operand right,
                         ct_dtype type)
{
    if (expr->op != CT_TOKEN_ASSIGN) {
        ct_loc right_loc = right.loc;
        right = ct_lower_binary(l, expr->op, expr->op_loc, ct_value_operand(old, expr->left->loc),
                                right);
        right.loc = right_loc;
    }
    return ct_convert(l, right, type);
}

/* In Python, `total = 0` goes on to hold floats. */
static void warn_of_inferred_integer(ct_lowering *l, const ct_variable *variable, ct_operand right)
{
    const ct_decl *decl = variable->decl;
    if (decl->type.kind == CT_TYPE_AUTO && decl->initial &&
        decl->initial->kind == CT_EXPR_LITERAL && !ct_dtype_is_float(variable->held.value->type) &&
        (right.kind == CT_IS_VALUE || right.kind == CT_IS_LITERAL) &&
        ct_dtype_is_float(ct_own_type(right)))
        ct_source_warning(l->c, right.loc,
                          "'%s' is %s, the type of its initial value, so this loses its fraction; "
                          "declare it '%s'",
                          decl->name->text, ct_dtype_name(variable->held.value->type),
                          ct_dtype_name(ct_promoted(ct_own_type(right))));
}

static ct_value *assign_value(ct_lowering *l, const ct_expr *expr, ct_variable *variable,
                              ct_operand right)
{
    if (!variable || variable->held.kind != CT_IS_VALUE)
        return NULL;
    ct_value *old = variable->held.value;
    if (right.kind == CT_IS_VALUE)
        ct_warn_of_slow_accumulation(l, expr, variable, right.value);
    warn_of_inferred_integer(l, variable, right);
    ct_value *value = updated(l, expr, old, right, old->type);
    value = ct_fit_axes(l, right.loc, value, variable->decl->name->text, &old->axes);
    ct_value *mask = NULL;
    if (!value || !mask_for(l, expr->left->loc, &old->axes, variable->mask, &mask))
        return NULL;
    if (mask)
        value = ct_build_ternary(&l->b, CT_SELECT, mask, value, old);
    ct_set_variable(l, variable, ct_value_operand(value, expr->loc));
    variable->auto_generics |= l->followed;
    ct_watch(l, variable, expr->loc);
    return expr->gives_old_value ? old : value;
}

static ct_operand assign_variable(ct_lowering *l, const ct_expr *expr, ct_operand right)
{
    ct_variable *variable = ct_assignable(l, expr->left);
    if (!variable || !variable->leaves)
        return ct_value_operand(assign_value(l, expr, variable, right), expr->loc);
    const ct_struct *type = variable->held.fields->type;
    if (expr->op != CT_TOKEN_ASSIGN)
        return ct_error(l, expr->op_loc,
                        "a struct has no arithmetic; update a field, as in '%s.%s'",
                        ct_excerpt(l->c, expr->left->loc), type->leaves.at[0].path);
    if (!ct_check_struct(l, right, type))
        return ct_value_operand(NULL, expr->loc);
    ct_value **leaves = ct_new_leaves(l, type);
    for (int i = 0; i < type->leaves.count; i++)
        leaves[i] = assign_value(l, expr, variable->leaves[i],
                                 ct_value_operand(right.fields->leaves[i], right.loc));
    return ct_struct_operand(l, type, leaves, expr->loc);
}

static bool check_stored_axes(ct_lowering *l, const place *at, const ct_value *value, ct_loc loc)
{
    if (!value)
        return false;
    if (ct_axes_within(&value->axes, &at->axes))
        return true;
    const char *axis = first_missing(&value->axes, &at->axes);
    ct_error(l, loc,
             "the value has axis '%s', which '%s' lacks; reduce over it, as in 'sum<%s>(...)', or "
             "index with it",
             axis, ct_excerpt(l->c, at->loc), axis);
    return false;
}

static bool check_atomic_type(ct_lowering *l, const place *at)
{
    if (ct_dtype_bits(at->param.type) >= 16)
        return true;
    ct_error(l, at->loc, "an atomic update needs a type of 16 bits or more, but '%s' is %s",
             at->param.name, ct_dtype_name(at->param.type));
    return false;
}

static bool atomic_of(ct_token_kind op, ct_atomic *atomic)
{
    switch (op) {
    case CT_TOKEN_PLUS:
    case CT_TOKEN_MINUS:
        *atomic = CT_ATOMIC_ADD;
        return true;
    case CT_TOKEN_AMPERSAND:
        *atomic = CT_ATOMIC_AND;
        return true;
    case CT_TOKEN_BAR:
        *atomic = CT_ATOMIC_OR;
        return true;
    case CT_TOKEN_CARET:
        *atomic = CT_ATOMIC_XOR;
        return true;
    default:
        return false;
    }
}

static ct_operand update_atomically(ct_lowering *l, const ct_expr *expr, const place *at,
                                    ct_operand right)
{
    ct_dtype type = at->param.type;
    ct_atomic atomic = CT_ATOMIC_ADD;
    if (!atomic_of(expr->op, &atomic))
        return ct_error(l, expr->op_loc,
                        "'%s=' cannot be atomic; an 'atomic' tensor takes '+=', '-=', '&=', '|=' "
                        "and '^='",
                        ct_token_spelling(expr->op));
    if (atomic != CT_ATOMIC_ADD && ct_dtype_is_float(type))
        return ct_error(l, expr->op_loc, "'%s=' needs integers, but '%s' is %s",
                        ct_token_spelling(expr->op), at->param.name, ct_dtype_name(type));
    ct_value *value = ct_convert(l, right, type), *mask = NULL;
    if (!check_atomic_type(l, at) || !check_stored_axes(l, at, value, right.loc) ||
        !mask_for(l, at->loc, &at->axes, NULL, &mask))
        return ct_value_operand(NULL, expr->loc);
    if (at->param.is_absent)
        return (ct_operand){.kind = CT_IS_NOTHING};
    ct_builder *b = ct_at(l, at->loc);
    if (expr->op == CT_TOKEN_MINUS)
        value = ct_build_cast(
            b, type, ct_build_unary(b, CT_NEG, ct_build_cast(b, ct_promoted(type), value)));
    ct_build_atomic(b, atomic, false, at->index, at->indices, value, mask, NULL);
    ct_check_access(l);
    return (ct_operand){.kind = CT_IS_NOTHING};
}

static ct_operand store(ct_lowering *l, const ct_expr *expr, const place *at, ct_operand right)
{
    const ct_param *param = &at->param;
    if (param->mode == CT_IN)
        return ct_error(l, at->loc,
                        "'%s' is read-only; to write it, declare it 'out', 'inout' or 'atomic'",
                        param->name);
    ct_value *old = NULL, *mask = NULL;
    if (expr->op != CT_TOKEN_ASSIGN) {
        if (param->mode == CT_ATOMIC)
            return update_atomically(l, expr, at, right);
        if (!ct_indices_are_distinct(at->indices, param->rank, &at->axes))
            return ct_error(l, at->loc,
                            "'%s' may name an element twice, and '%s=' would lose updates; "
                            "declare '%s' as 'atomic'",
                            ct_excerpt(l->c, at->loc), ct_token_spelling(expr->op), param->name);
        old = load(l, at);
    }
    ct_value *value = updated(l, expr, old, right, param->type);
    if (!check_stored_axes(l, at, value, right.loc) ||
        !mask_for(l, at->loc, &at->axes, NULL, &mask))
        return ct_value_operand(NULL, expr->loc);
    if (!param->is_absent) {
        ct_build_store(ct_at(l, at->loc), at->index, at->indices, value, mask);
        ct_check_access(l);
    }
    return ct_value_operand(expr->gives_old_value ? old : value, expr->loc);
}

/* The tensor that `target` indexes, or -1. */
static int indexed_tensor(const ct_lowering *l, const ct_expr *target)
{
    if (target->kind != CT_EXPR_INDEX || target->left->kind != CT_EXPR_NAME ||
        target->left->decl->kind == CT_DECL_CONSTANT)
        return -1;
    ct_operand held = l->frame->slots[target->left->decl->slot]->held;
    return held.kind == CT_IS_TENSOR ? held.param : -1;
}

ct_operand ct_lower_assignment(ct_lowering *l, const ct_expr *expr)
{
    ct_operand right = ct_lower_expr(l, expr->right);
    int tensor = indexed_tensor(l, expr->left);
    if (tensor < 0)
        return assign_variable(l, expr, right);
    place at;
    if (!lower_place(l, expr->left, tensor, &at))
        return ct_value_operand(NULL, expr->loc);
    return store(l, expr, &at, right);
}

ct_operand ct_lower_atomic(ct_lowering *l, const ct_builtin *builtin, const ct_expr *call)
{
    const ct_expr *target = call->arguments.at[0];
    int tensor = indexed_tensor(l, target);
    if (tensor < 0)
        return ct_error(l, target->loc, "'%s' needs elements of a tensor, as in '%s%s'",
                        builtin->name, builtin->name, builtin->usage);
    place at;
    if (!lower_place(l, target, tensor, &at))
        return ct_value_operand(NULL, call->loc);
    if (at.param.mode != CT_ATOMIC)
        return ct_error(l, target->loc, "'%s' needs '%s' to be declared 'atomic%s'", builtin->name,
                        at.param.name, ct_is_shared(l->kernel, tensor) ? " shared" : "");
    if (ct_dtype_is_float(at.param.type) &&
        (builtin->atomic == CT_ATOMIC_AND || builtin->atomic == CT_ATOMIC_OR ||
         builtin->atomic == CT_ATOMIC_XOR))
        return ct_error(l, target->loc, "'%s' needs integers, but '%s' is %s", builtin->name,
                        at.param.name, ct_dtype_name(at.param.type));

    ct_value *expected = NULL, *value = NULL, *mask = NULL;
    for (int i = 1; i < call->arguments.count; i++) {
        ct_operand argument = ct_lower_expr(l, call->arguments.at[i]);
        expected = value;
        value = ct_convert(l, argument, at.param.type);
        if (!check_stored_axes(l, &at, value, argument.loc))
            return ct_value_operand(NULL, call->loc);
    }
    if (!check_atomic_type(l, &at) || !mask_for(l, at.loc, &at.axes, NULL, &mask))
        return ct_value_operand(NULL, call->loc);
    if (at.param.is_absent)
        return ct_value_operand(zeros(l, &at), call->loc);
    ct_value *old = ct_build_atomic(ct_at(l, at.loc), builtin->atomic, true, tensor, at.indices,
                                    value, mask, expected);
    ct_check_access(l);
    return ct_value_operand(old, call->loc);
}
