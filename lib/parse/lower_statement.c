/* Declarations, ranges, `if` and jumps. */
#include <inttypes.h>

#include "parse/lower.h"

static bool lower_declared_axes(ct_lowering *l, const ct_decl *decl, ct_axes *axes)
{
    for (int i = 0; i < decl->dimensions.count; i++) {
        ct_operand named = ct_lower_expr(l, decl->dimensions.at[i]);
        ct_axis *axis = ct_as_axis(l, named);
        if (!axis)
            return false;
        if (ct_axes_has(axes, axis)) {
            ct_error(l, named.loc, "axis '%s' is given twice", axis->name);
            return false;
        }
        if (!ct_axes_add(axes, axis))
            ct_fail(l->c, named.loc, "a tile can have at most %d axes", CT_MAX_AXES);
    }
    return ct_check_tile_size(l, decl->loc, axes);
}

static ct_operand lower_typed(ct_lowering *l, const ct_expr *expr, const ct_type_ref *type)
{
    if (expr->kind == CT_EXPR_BRACES)
        return ct_lower_braces(l, expr, type);
    return ct_convert_to(l, ct_lower_expr(l, expr), type);
}

ct_operand ct_lower_initial(ct_lowering *l, const ct_decl *decl)
{
    ct_axes axes = {0};
    bool is_valid = lower_declared_axes(l, decl, &axes);
    ct_operand x = lower_typed(l, decl->initial, &decl->type);
    const char *name = decl->name->text;
    if (!is_valid || x.kind == CT_IS_INVALID)
        return ct_value_operand(NULL, x.loc);
    if (axes.count == 0)
        return x;
    if (x.kind == CT_IS_VALUE)
        return ct_value_operand(ct_fit_axes(l, x.loc, x.value, name, &axes), x.loc);
    ct_value **leaves = ct_new_leaves(l, x.fields->type);
    for (int i = 0; i < x.fields->type->leaves.count; i++)
        leaves[i] = ct_fit_axes(l, x.loc, x.fields->leaves[i], name, &axes);
    return ct_struct_operand(l, x.fields->type, leaves, x.loc);
}

static void lower_variable(ct_lowering *l, const ct_decl *decl)
{
    uint32_t outer = l->followed;
    l->followed = 0;
    ct_operand initial = ct_lower_initial(l, decl);
    initial.loc = decl->loc;
    ct_declare(l, decl, initial)->auto_generics = l->followed;
    l->followed |= outer;
}

int ct_lower_hint(ct_lowering *l, const ct_expr *value, const char *name, int most)
{
    int64_t number = 0;
    if (!value)
        return 0;
    ct_operand x = ct_lower_expr(l, value);
    if (!ct_as_compile_time(l, x, "a hint", &number))
        return 0;
    if (number >= 1 && number <= most)
        return (int)number;
    if (!x.auto_generics)
        ct_source_warning(l->c, value->loc, "'%s(%" PRId64 ")' is ignored; it takes 1 to %d", name,
                          number, most);
    return 0;
}

static ct_value *lower_bound(ct_lowering *l, const ct_expr *expr, ct_range *range)
{
    ct_operand x = ct_lower_expr(l, expr);
    range->auto_generics |= x.auto_generics;
    ct_value *bound = ct_as_i64(l, x, "a range's bound");
    if (!bound || bound->axes.count == 0)
        return bound;
    const char *axis = bound->axes.at[0]->name;
    ct_error(l, expr->loc,
             "a range's bound must be a scalar, but '%s' has axis '%s'; use '%s.end', or reduce, "
             "as in 'max<%s>(...)'",
             ct_excerpt(l->c, expr->loc), axis, axis, axis);
    return NULL;
}

static bool check_width(ct_lowering *l, const ct_decl *decl, ct_loc loc, int64_t width)
{
    const char *name = decl->name->text;
    if (width < 1)
        ct_error(l, loc, "the width of '%s' must be positive, but is %" PRId64, name, width);
    else if (width > CT_MAX_TILE_ELEMENTS && ct_is_per_thread(l))
        ct_error(l, loc, "the width of '%s' is %" PRId64 ", and %s %d", name, width,
                 l->in_body ? "the limit is" : "the limit on a block's threads is",
                 l->in_body ? CT_MAX_TILE_ELEMENTS : CT_MAX_THREADS);
    else if (width > CT_MAX_TILE_ELEMENTS)
        ct_error(l, loc,
                 "axis '%s' has %" PRId64 " positions, and a tile's limit is %d; take it in steps, "
                 "as in 'for (%s: ... by 1024)'",
                 name, width, CT_MAX_TILE_ELEMENTS, name);
    return width >= 1 && width <= CT_MAX_TILE_ELEMENTS;
}

static bool find_auto_width(ct_lowering *l, const ct_decl *decl, ct_range *range)
{
    if (ct_is_per_thread(l)) {
        ct_error(l, decl->width->loc,
                 "'auto' is only for the widths of tiles, and a kernel that runs once for each "
                 "thread has none; write a number, or pass one as a generic");
        return false;
    }
    if (!l->in_body && l->frame->caller) {
        ct_error(l, decl->width->loc,
                 "a constant or a kernel's declaration cannot call a function that has 'by auto'; "
                 "write a number");
        return false;
    }
    int generic = ct_width_generic(l->root, decl);
    if (generic < 0)
        ct_fault(l->c, "the width of '%s' has no generic", decl->name->text);
    range->width = l->bindings[generic].value;
    range->auto_generics = UINT32_C(1) << generic;
    return true;
}

static bool find_width(ct_lowering *l, const ct_decl *decl, ct_range *range)
{
    if (ct_is_auto(decl->width))
        return find_auto_width(l, decl, range);
    ct_operand width = ct_lower_expr(l, decl->width);
    range->auto_generics = width.auto_generics;
    return ct_as_compile_time(l, width, "a width", &range->width);
}

bool ct_lower_range(ct_lowering *l, const ct_decl *decl, ct_range *range)
{
    *range = (ct_range){0}; /* without `by`, the bounds decide the width of an axis */
    range->lo =
        decl->lo ? lower_bound(l, decl->lo, range) : ct_build_int(ct_at(l, decl->loc), CT_I64, 0);
    range->hi = lower_bound(l, decl->hi, range);
    range->width = 1;
    if (decl->width &&
        !(find_width(l, decl, range) && check_width(l, decl, decl->width->loc, range->width)))
        return false;
    return range->lo && range->hi;
}

/* The width is 0 for an axis whose length is known only at launch. */
static const ct_span *declare_axis(ct_lowering *l, const ct_decl *decl, ct_value *start,
                                   const ct_range *range, ct_value *block)
{
    if (l->in_combiner) {
        ct_declare(
            l, decl,
            ct_error(l, decl->loc, "a combiner works on scalars, so it cannot have an axis"));
        return NULL;
    }
    if (ct_is_per_thread(l)) {
        const char *name = decl->name->text;
        ct_declare(l, decl,
                   ct_error(l, decl->loc,
                            "'%s' would be an axis, but a 'simt kernel' has no tiles; loop with "
                            "'for (%s: N)'",
                            name, name));
        return NULL;
    }
    ct_builder *b = ct_at(l, decl->loc);
    ct_value *limit = range->hi;
    ct_axis *axis = ct_build_axis(b, decl->name->text, start, limit, range->width);
    axis->auto_generics = range->auto_generics;
    ct_span *span = CT_NEW(l->c, ct_span);
    *span = (ct_span){axis, start, axis->op->results[1], block, NULL, range->segment};
    if (ct_given_by(start, CT_OP_CONST) && ct_given_by(limit, CT_OP_CONST)) {
        int64_t first = ct_bits_to_int(CT_I64, start->op->bits);
        int64_t length =
            ct_axis_length(first, ct_bits_to_int(CT_I64, limit->op->bits), range->width);
        span->end = ct_build_int(b, CT_I64, first + length);
    }
    ct_operand positions = ct_value_operand(axis->op->results[0], decl->loc);
    positions.span = span;
    ct_declare(l, decl, positions)->auto_generics = range->auto_generics;
    return span;
}

const ct_span *ct_declare_step(ct_lowering *l, const ct_decl *decl, const ct_range *range,
                               ct_value *block, ct_value *start)
{
    if (decl->width)
        return declare_axis(l, decl, start, range, block);
    ct_builder *b = ct_at(l, decl->loc);
    ct_span *span = CT_NEW(l->c, ct_span);
    *span = (ct_span){NULL,  start, ct_build_binary(b, CT_ADD, start, ct_build_int(b, CT_I64, 1)),
                      block, NULL,  range->segment};
    ct_operand index = ct_value_operand(start, decl->loc);
    index.span = span;
    ct_declare(l, decl, index);
    return span;
}

/* The width of an axis over a whole range: its length, or 0 if that comes from extents. */
static bool find_whole_width(ct_lowering *l, const ct_decl *decl, ct_range *range)
{
    ct_loc loc = ct_loc_through(decl->lo ? decl->lo->loc : decl->hi->loc, decl->hi->loc);
    unsigned origin = ct_origin_of(l, range->lo) | ct_origin_of(l, range->hi);
    range->width = 0;
    if (origin == CT_FROM_EXTENTS)
        return true;
    if (origin != 0) {
        const char *name = decl->name->text, *text = ct_excerpt(l->c, loc);
        ct_error(l, loc,
                 "the range of axis '%s' must be made of extents and compile-time values; give it "
                 "a width, as in 'axis %s: %s by 128;', or loop with 'for (%s: %s by 128)'",
                 name, name, text, name, text);
        return false;
    }
    int64_t length = ct_axis_length(ct_bits_to_int(CT_I64, range->lo->op->bits),
                                    ct_bits_to_int(CT_I64, range->hi->op->bits), 0);
    range->width = length > 0 ? length : 1; /* an empty axis has room for one position, and none */
    return check_width(l, decl, loc, range->width);
}

static void lower_axis(ct_lowering *l, const ct_decl *decl)
{
    ct_range range;
    if (ct_lower_range(l, decl, &range) &&
        (decl->width || ct_is_per_thread(l) || find_whole_width(l, decl, &range)))
        declare_axis(l, decl, range.lo, &range, ct_build_int(&l->b, CT_I64, 0));
    else
        ct_declare(l, decl, ct_value_operand(NULL, decl->loc));
}

static bool may_have_effect(const ct_expr *expr)
{
    switch (expr->kind) {
    case CT_EXPR_ASSIGN:
    case CT_EXPR_CONDITIONAL:
        return true;
    case CT_EXPR_CALL:
        return expr->left->kind != CT_EXPR_FUNCTION || expr->left->name->function ||
               expr->left->name->builtin->kind == CT_BUILTIN_ATOMIC;
    case CT_EXPR_CHAIN: {
        ct_token_kind last = expr->links.at[expr->links.count - 1].op;
        return last == CT_TOKEN_COMMA || last == CT_TOKEN_AND_AND || last == CT_TOKEN_OR_OR;
    }
    default:
        return false;
    }
}

static void lower_for_effect(ct_lowering *l, const ct_expr *expr)
{
    ct_operand x = ct_lower_expr(l, expr);
    if (x.kind != CT_IS_INVALID && x.kind != CT_IS_NOTHING && !may_have_effect(expr))
        ct_source_warning(l->c, expr->loc, "the result of '%s' is not used",
                          ct_excerpt(l->c, expr->loc));
}

static ct_flow lower_tile_if(ct_lowering *l, const ct_stmt *stmt, ct_value *condition)
{
    ct_mask mask = {l->mask, condition, false};
    l->mask = &mask;
    ct_lower_statements(l, stmt->body);
    mask.is_negated = true;
    ct_lower_statements(l, stmt->otherwise);
    l->mask = mask.outer;
    return CT_FALLS_THROUGH;
}

static ct_flow lower_if(ct_lowering *l, const ct_stmt *stmt)
{
    ct_operand test = ct_lower_expr(l, stmt->expr);
    ct_follow_condition(l, test);
    ct_value *condition = ct_as_bool(l, test);
    if (condition && condition->axes.count > 0)
        return lower_tile_if(l, stmt, condition);
    /* The other arm may be meaningless with these generics, so it is not checked. */
    if (condition && ct_given_by(condition, CT_OP_CONST))
        return ct_lower_statements(l, condition->op->bits ? stmt->body : stmt->otherwise);

    ct_fork fork;
    ct_fork_begin(l, &fork, condition ? condition : ct_build_const(&l->b, CT_BOOL, 1),
                  stmt->expr->loc);
    ct_flow yes = ct_lower_statements(l, stmt->body);
    ct_fork_otherwise(l, &fork);
    ct_flow no = ct_lower_statements(l, stmt->otherwise);
    ct_fork_join(l, &fork, false);
    return (ct_flow){yes.falls_through || no.falls_through, yes.jumps || no.jumps};
}

static ct_operand lower_result(ct_lowering *l, const ct_expr *expr)
{
    const ct_definition *function = l->frame->definition;
    ct_operand x = ct_lower_expr(l, expr);
    x.span = NULL;
    if (x.kind != CT_IS_STRUCT && !ct_check_value(l, x))
        return ct_value_operand(NULL, x.loc);
    ct_axes all = ct_axes_of(l, x);
    const ct_axes *axes = &all;
    if (axes->count > 0 && axes->at[axes->count - 1]->id >= l->frame->first_axis)
        return ct_error(l, x.loc,
                        "the result has axis '%s', which exists only inside '%s'; reduce over it, "
                        "or take it as a generic, as in '%s<axis %s>'",
                        axes->at[axes->count - 1]->name, function->name->text, function->name->text,
                        axes->at[axes->count - 1]->name);
    return function->result.kind == CT_TYPE_AUTO ? x : ct_convert_to(l, x, &function->result);
}

static ct_flow lower_jump(ct_lowering *l, const ct_stmt *stmt)
{
    ct_frame *frame = l->frame;
    ct_loop *loop = frame->loop;
    bool returns = stmt->kind == CT_STMT_RETURN;
    if (l->mask != (returns ? frame->mask : loop->mask)) {
        const char *axis = l->mask->condition->axes.at[0]->name;
        ct_error(l, stmt->loc,
                 "'%s' cannot leave an 'if' whose condition is a tile (it has axis '%s'); use "
                 "'c ? a : b', put the rest under 'else', or reduce, as in 'any<%s>(...)'",
                 ct_excerpt(l->c, stmt->loc), axis, axis);
        return CT_FALLS_THROUGH;
    }
    if (stmt->expr)
        ct_set_variable(l, frame->result, lower_result(l, stmt->expr));
    ct_operand cleared =
        ct_value_operand(ct_build_const(ct_at(l, stmt->loc), CT_BOOL, 0), stmt->loc);
    if (returns)
        ct_set_variable(l, frame->running, cleared);
    if (loop) {
        ct_set_variable(l, loop->proceeding, cleared);
        if (stmt->kind != CT_STMT_CONTINUE)
            ct_set_variable(l, loop->again, cleared);
        loop->breaks |= stmt->kind == CT_STMT_BREAK;
        loop->returns |= returns;
    }
    return (ct_flow){.jumps = true};
}

ct_flow ct_lower_statement(ct_lowering *l, const ct_stmt *stmt)
{
    switch (stmt->kind) {
    case CT_STMT_BLOCK:
        return ct_lower_statements(l, stmt->body);
    case CT_STMT_IF:
        return lower_if(l, stmt);
    case CT_STMT_RANGE_LOOP:
    case CT_STMT_LOOP:
        return ct_lower_loop(l, stmt);
    case CT_STMT_BREAK:
    case CT_STMT_CONTINUE:
    case CT_STMT_RETURN:
        return lower_jump(l, stmt);
    case CT_STMT_EXPRESSION:
        lower_for_effect(l, stmt->expr);
        break;
    case CT_STMT_VARIABLES:
        for (int i = 0; i < stmt->decls.count; i++)
            lower_variable(l, stmt->decls.at[i]);
        break;
    case CT_STMT_AXES:
        for (int i = 0; i < stmt->decls.count; i++)
            lower_axis(l, stmt->decls.at[i]);
        break;
    case CT_STMT_SHARED:
        for (int i = 0; i < stmt->decls.count; i++)
            ct_lower_shared(l, stmt->decls.at[i]);
        break;
    }
    return CT_FALLS_THROUGH;
}

/* The statements after one that may have jumped run only if it did not. */
static ct_flow lower_unless_jumped(ct_lowering *l, const ct_stmt *first)
{
    const ct_variable *flag = l->frame->loop ? l->frame->loop->proceeding : l->frame->running;
    ct_fork fork;
    ct_step_in(l, first->loc);
    ct_fork_begin(l, &fork, flag->held.value, first->loc);
    ct_flow flow = ct_lower_statements(l, first);
    ct_fork_join(l, &fork, false);
    l->depth--;
    return (ct_flow){flow.falls_through, true};
}

static ct_flow lower_in_order(ct_lowering *l, const ct_stmt *first)
{
    for (const ct_stmt *stmt = first; stmt; stmt = stmt->next) {
        ct_step_in(l, stmt->loc);
        ct_flow flow = ct_lower_statement(l, stmt);
        l->depth--;
        if (!flow.falls_through || (flow.jumps && !stmt->next))
            return flow;
        if (flow.jumps)
            return lower_unless_jumped(l, stmt->next);
    }
    return CT_FALLS_THROUGH;
}

ct_flow ct_lower_statements(ct_lowering *l, const ct_stmt *first)
{
    int watched_count = l->watched_count;
    ct_flow flow = lower_in_order(l, first);
    ct_unwatch_since(l, watched_count);
    return flow;
}
