/* Names, literals and operators. */
#include <string.h>

#include "parse/lower.h"

static ct_operand lower_literal(ct_lowering *l, const ct_expr *expr)
{
    ct_operand x = {.kind = CT_IS_LITERAL, .loc = expr->loc, .literal = expr->literal};
    return x.literal->is_typed ? ct_value_operand(ct_cast(l, x, x.literal->type), x.loc) : x;
}

/* A file's constant is remade at each use, so that a combiner needs nothing from outside it. */
static ct_operand lower_constant(ct_lowering *l, const ct_expr *expr)
{
    const ct_decl *decl = expr->decl;
    if (decl->state == CT_CONSTANT_PENDING)
        return ct_error(l, expr->loc, "constant '%s' is used before its value is known; move it up",
                        decl->name->text);
    if (decl->state == CT_CONSTANT_INVALID)
        return ct_value_operand(NULL, expr->loc);
    if (decl->constant.tables)
        return ct_table_operand(l, decl);
    const ct_struct *type = decl->constant.structure;
    ct_builder *b = ct_at(l, expr->loc);
    if (!type)
        return ct_value_operand(ct_build_const(b, decl->constant.type, decl->constant.bits[0]),
                                expr->loc);
    ct_value **leaves = ct_new_leaves(l, type);
    for (int i = 0; i < type->leaves.count; i++)
        leaves[i] = ct_build_const(b, type->leaves.at[i].type, decl->constant.bits[i]);
    return ct_struct_operand(l, type, leaves, expr->loc);
}

static ct_operand lower_name(ct_lowering *l, const ct_expr *expr)
{
    if (expr->decl->kind == CT_DECL_CONSTANT)
        return lower_constant(l, expr);
    return ct_read_variable(l, l->frame->slots[expr->decl->slot]);
}

static ct_operand reject_float(ct_lowering *l, ct_token_kind op, ct_loc loc, ct_dtype type)
{
    const char *advice = "";
    if (op == CT_TOKEN_CARET)
        advice = "; a power is 'pow(x, y)'";
    else if (op == CT_TOKEN_PERCENT)
        advice = "; a float's remainder is 'fmod(x, y)'";
    return ct_error(l, loc, "'%s' needs integers, but has %s%s", ct_token_spelling(op),
                    ct_dtype_name(type), advice);
}

static ct_operand lower_unary(ct_lowering *l, const ct_expr *expr)
{
    ct_operand operand = ct_lower_expr(l, expr->left);
    ct_value *x = expr->op == CT_TOKEN_BANG ? ct_as_bool(l, operand) : ct_as_promoted(l, operand);
    if (!x || expr->op == CT_TOKEN_PLUS)
        return ct_value_operand(x, expr->loc);
    ct_arith fn = expr->op == CT_TOKEN_MINUS ? CT_NEG : CT_NOT;
    if (!ct_arith_accepts(fn, x->type))
        return reject_float(l, expr->op, expr->op_loc, x->type);
    return ct_value_operand(ct_build_unary(ct_at(l, expr->loc), fn, x), expr->loc);
}

static ct_operand lower_cast(ct_lowering *l, const ct_expr *expr)
{
    if (expr->left->kind == CT_EXPR_BRACES)
        return ct_lower_braces(l, expr->left, expr->type);
    ct_operand x = ct_lower_expr(l, expr->left);
    if (ct_struct_named(l, expr->type))
        return ct_convert_to(l, x, expr->type);
    ct_dtype type = CT_BOOL;
    return ct_value_operand(ct_value_type(l, expr->type, &type) ? ct_cast(l, x, type) : NULL,
                            expr->loc);
}

static ct_operand lower_shift(ct_lowering *l, ct_token_kind op, ct_loc loc, ct_operand x,
                              ct_operand y)
{
    ct_value *count = ct_as_promoted(l, y);
    if (!ct_check_value(l, x) || !count)
        return ct_value_operand(NULL, loc);
    ct_dtype type = ct_promoted(ct_own_type(x));
    if (ct_dtype_is_float(type) || ct_dtype_is_float(count->type))
        return reject_float(l, op, loc, ct_dtype_is_float(type) ? type : count->type);
    /* A literal takes the count's type if it fits, as in other arithmetic. */
    if (x.kind == CT_IS_LITERAL && type == CT_I32 &&
        (ct_dtype_is_signed(count->type) || !x.literal->is_negative))
        type = count->type;

    if (ct_given_by(count, CT_OP_CONST) && count->op->bits >= (ct_bits)ct_dtype_bits(type) &&
        !y.auto_generics)
        ct_source_warning(l->c, y.loc, "shifting %s by '%s' leaves none of its bits",
                          ct_dtype_name(type), ct_excerpt(l->c, y.loc));
    ct_value *value = ct_convert(l, x, type);
    ct_arith fn = op == CT_TOKEN_SHL ? CT_SHL : CT_SHR;
    return ct_value_operand(ct_build_binary(ct_at(l, loc), fn, value, count), loc);
}

static bool holds_only_truth(ct_operand x)
{
    if (x.kind != CT_IS_VALUE)
        return false;
    const ct_op *widening = ct_mapped_by(x.value, CT_CAST);
    return x.value->type == CT_BOOL || (widening && widening->operands[0]->type == CT_BOOL);
}

static ct_arith arith_of(ct_token_kind op)
{
    switch (op) {
    case CT_TOKEN_PLUS:
        return CT_ADD;
    case CT_TOKEN_MINUS:
        return CT_SUB;
    case CT_TOKEN_STAR:
        return CT_MUL;
    case CT_TOKEN_SLASH:
        return CT_DIV;
    case CT_TOKEN_PERCENT:
        return CT_REM;
    case CT_TOKEN_AMPERSAND:
        return CT_AND;
    case CT_TOKEN_BAR:
        return CT_OR;
    case CT_TOKEN_CARET:
        return CT_XOR;
    case CT_TOKEN_EQUAL:
        return CT_EQ;
    case CT_TOKEN_NOT_EQUAL:
        return CT_NE;
    case CT_TOKEN_LESS:
    case CT_TOKEN_GREATER:
        return CT_LT;
    default:
        return CT_LE;
    }
}

static bool is_integer_literal(ct_operand x, uint64_t magnitude)
{
    return x.kind == CT_IS_LITERAL && !x.literal->is_float && x.literal->magnitude == magnitude;
}

static void warn_of_integer_division(ct_lowering *l, ct_arith fn, ct_operand x, ct_operand y)
{
    ct_loc loc = ct_loc_through(x.loc, y.loc);
    if (is_integer_literal(y, 0))
        ct_source_warning(l->c, loc, "this divides by zero");
    else if (fn == CT_DIV && is_integer_literal(x, 1))
        ct_source_warning(l->c, loc, "'%s' divides integers, so it has no fraction; write '1.0'",
                          ct_excerpt(l->c, loc));
}

ct_operand ct_lower_binary(ct_lowering *l, ct_token_kind op, ct_loc loc, ct_operand x, ct_operand y)
{
    if (op == CT_TOKEN_SHL || op == CT_TOKEN_SHR)
        return lower_shift(l, op, loc, x, y);
    ct_dtype type = CT_BOOL;
    if (!ct_common_type(l, loc, 2, (ct_operand[]){x, y}, &type))
        return ct_value_operand(NULL, loc);
    ct_arith fn = arith_of(op);
    if (!ct_arith_accepts(fn, type))
        return reject_float(l, op, loc, type);
    if ((fn == CT_DIV || fn == CT_REM) && !ct_dtype_is_float(type))
        warn_of_integer_division(l, fn, x, y);

    /* `a < b & c < d` has C's integer type, but stays a condition underneath. */
    bool is_logic = ct_arith_accepts(fn, CT_BOOL) && holds_only_truth(x) && holds_only_truth(y);
    ct_value *left = ct_convert(l, x, is_logic ? CT_BOOL : type);
    ct_value *right = ct_convert(l, y, is_logic ? CT_BOOL : type);
    bool swaps = op == CT_TOKEN_GREATER || op == CT_TOKEN_GREATER_EQUAL;
    ct_builder *b = ct_at(l, ct_loc_through(x.loc, y.loc));
    ct_value *result = ct_build_binary(b, fn, swaps ? right : left, swaps ? left : right);
    ct_check_for_nan(l, result, 2, (ct_value *[]){left, right}, NULL);
    return ct_value_operand(is_logic ? ct_build_cast(b, type, result) : result, loc);
}

/* One side of `?:`, `&&` or `||`: an expression, or else the truth that it stands for. */
typedef struct {
    const ct_expr *expr;
    bool is_truth, constant;
} choice_arm;

static ct_operand lower_arm(ct_lowering *l, choice_arm arm, ct_loc loc)
{
    if (!arm.expr)
        return ct_value_operand(ct_build_const(&l->b, CT_BOOL, arm.constant), loc);
    ct_operand x = ct_lower_expr(l, arm.expr);
    if (arm.is_truth)
        return ct_value_operand(ct_as_bool(l, x), x.loc);
    x.span = NULL;
    return x.kind == CT_IS_STRUCT || ct_check_value(l, x) ? x : ct_value_operand(NULL, x.loc);
}

static ct_operand choose_per_element(ct_lowering *l, ct_loc loc, ct_value *condition,
                                     const choice_arm *arms)
{
    ct_mask mask = {l->mask, condition, false};
    l->mask = &mask;
    ct_operand yes = lower_arm(l, arms[0], loc);
    mask.is_negated = true;
    ct_operand no = lower_arm(l, arms[1], loc);
    l->mask = mask.outer;

    if (yes.kind == CT_IS_STRUCT || no.kind == CT_IS_STRUCT)
        return ct_select_struct(l, loc, condition, yes, no);
    ct_dtype type = CT_BOOL;
    if (!ct_choice_type(l, loc, yes, no, &type))
        return ct_value_operand(NULL, loc);
    ct_value *if_true = ct_convert(l, yes, type);
    ct_value *if_false = ct_convert(l, no, type);
    return ct_value_operand(
        ct_build_ternary(ct_at(l, loc), CT_SELECT, condition, if_true, if_false), loc);
}

static ct_operand choose(ct_lowering *l, ct_loc loc, ct_operand test, const choice_arm *arms)
{
    ct_value *condition = ct_as_bool(l, test);
    if (!condition)
        return ct_value_operand(NULL, loc);
    if (condition->axes.count > 0)
        return choose_per_element(l, loc, condition, arms);

    ct_follow_condition(l, test);
    ct_variable *chosen = ct_hidden_variable(l, (ct_operand){.kind = CT_IS_NOTHING});
    ct_fork fork;
    ct_fork_begin(l, &fork, condition, loc);
    ct_set_variable(l, chosen, lower_arm(l, arms[0], loc));
    ct_fork_otherwise(l, &fork);
    ct_set_variable(l, chosen, lower_arm(l, arms[1], loc));
    ct_fork_join(l, &fork, true);
    return chosen->held;
}

static ct_operand lower_link(ct_lowering *l, ct_operand x, const ct_link *link)
{
    choice_arm operand = {.expr = link->operand, .is_truth = true};
    switch (link->op) {
    case CT_TOKEN_AND_AND:
        return choose(l, link->loc, x, (choice_arm[]){operand, {.constant = false}});
    case CT_TOKEN_OR_OR:
        return choose(l, link->loc, x, (choice_arm[]){{.constant = true}, operand});
    case CT_TOKEN_COMMA:
        return ct_lower_expr(l, link->operand);
    default:
        return ct_lower_binary(l, link->op, link->loc, x, ct_lower_expr(l, link->operand));
    }
}

static ct_operand lower_chain(ct_lowering *l, const ct_expr *expr)
{
    ct_operand x = ct_lower_expr(l, expr->left);
    for (int i = 0; i < expr->links.count; i++) {
        const ct_link *link = &expr->links.at[i];
        x = lower_link(l, x, link);
        x.auto_generics = l->followed;
        x.loc = ct_loc_through(expr->left->loc, link->operand->loc);
    }
    return x;
}

static ct_operand lower_conditional(ct_lowering *l, const ct_expr *expr)
{
    return choose(l, expr->op_loc, ct_lower_expr(l, expr->condition),
                  (choice_arm[]){{.expr = expr->left}, {.expr = expr->right}});
}

static ct_operand reject_member(ct_lowering *l, const ct_expr *expr, ct_operand base)
{
    static const char *const members[] = {"start",   "end",           "block",      "lane",
                                          "segment", "segment_start", "segment_end"};
    const char *name = expr->name->text;
    if (!base.span) {
        const char *advice =
            ct_habit_advice(strcmp(name, "T") == 0 ? "transpose" : name, ct_is_per_thread(l));
        return ct_error(l, expr->op_loc, "'%s' is not an axis or a struct, so it has no '.%s'%s",
                        ct_excerpt(l->c, base.loc), name, advice ? advice : "");
    }
    ct_speller speller = {.written = name};
    for (int i = 0; i < CT_COUNT_OF(members); i++)
        if (base.span->segment.number || !strstr(members[i], "segment"))
            ct_speller_offer(&speller, members[i]);
    return ct_error(l, expr->op_loc, "an axis has no '.%s'%s", name,
                    speller.best ? ct_speller_advice(l->c, &speller)
                    : base.span->segment.number
                        ? "; this one has '.start', '.end', '.block', '.lane', '.segment', "
                          "'.segment_start' and '.segment_end'"
                        : "; it has '.start', '.end', '.block' and '.lane'");
}

static ct_operand segment_member(ct_lowering *l, const ct_expr *expr, ct_value *value)
{
    if (value)
        return ct_value_operand(value, expr->loc);
    return ct_error(l, expr->op_loc,
                    "'%s' is not cut into segments, so it has no '.%s'; only a partition's range "
                    "can be, as in 'partition(m: segments(offsets, M) by 128)'",
                    ct_excerpt(l->c, expr->left->loc), expr->name->text);
}

static ct_operand reject_auto_member(ct_lowering *l, const ct_expr *expr, const ct_axis *axis)
{
    const char *name = expr->name->text, *base = ct_excerpt(l->c, expr->left->loc);
    return ct_error(l, expr->op_loc,
                    "'%s.%s' would change with the width of '%s', which is 'auto'; use the "
                    "positions '%s', or give the axis a fixed width, as in 'by 128'",
                    base, name, axis->name, base);
}

static ct_operand lower_member(ct_lowering *l, const ct_expr *expr)
{
    ct_operand base = ct_lower_expr(l, expr->left);
    if (base.kind == CT_IS_INVALID)
        return base;
    if (base.kind == CT_IS_STRUCT)
        return ct_lower_field(l, expr, base);
    const ct_span *span = base.span;
    const char *name = expr->name->text;
    if (span && strcmp(name, "start") == 0)
        return ct_value_operand(span->start, expr->loc);
    if (span && strcmp(name, "end") == 0)
        return ct_value_operand(span->end, expr->loc);
    if (span && strcmp(name, "segment") == 0)
        return segment_member(l, expr, span->segment.number);
    if (span && strcmp(name, "segment_start") == 0)
        return segment_member(l, expr, span->segment.start);
    if (span && strcmp(name, "segment_end") == 0)
        return segment_member(l, expr, span->segment.end);
    if (span && span->axis && span->axis->auto_generics &&
        (strcmp(name, "block") == 0 || strcmp(name, "lane") == 0))
        return reject_auto_member(l, expr, span->axis);
    if (span && strcmp(name, "block") == 0)
        return ct_value_operand(span->block, expr->loc);
    if (span && span->lane && strcmp(name, "lane") == 0)
        return ct_value_operand(span->lane, expr->loc);
    if (span && strcmp(name, "lane") == 0)
        return ct_value_operand(
            ct_check_value(l, base)
                ? ct_build_binary(ct_at(l, expr->loc), CT_SUB, base.value, span->start)
                : NULL,
            expr->loc);
    return reject_member(l, expr, base);
}

static ct_operand lower_any(ct_lowering *l, const ct_expr *expr)
{
    switch (expr->kind) {
    case CT_EXPR_LITERAL:
        return lower_literal(l, expr);
    case CT_EXPR_AUTO:
        return ct_value_operand(ct_build_int(ct_at(l, expr->loc), CT_I64, CT_AUTO_DEFAULT),
                                expr->loc);
    case CT_EXPR_TYPE:
        if (expr->type->structure)
            return (ct_operand){.kind = CT_IS_STRUCT_TYPE, .structure = expr->type->structure};
        return (ct_operand){.kind = CT_IS_TYPE, .type = expr->type->fixed};
    case CT_EXPR_NAME:
        return lower_name(l, expr);
    case CT_EXPR_FUNCTION:
        return (ct_operand){.kind = CT_IS_FUNCTION, .function = expr->name};
    case CT_EXPR_UNARY:
        return lower_unary(l, expr);
    case CT_EXPR_CAST:
        return lower_cast(l, expr);
    case CT_EXPR_CHAIN:
        return lower_chain(l, expr);
    case CT_EXPR_CONDITIONAL:
        return lower_conditional(l, expr);
    case CT_EXPR_ASSIGN:
        return ct_lower_assignment(l, expr);
    case CT_EXPR_MEMBER:
        return lower_member(l, expr);
    case CT_EXPR_INDEX:
        return ct_lower_index(l, expr);
    case CT_EXPR_CALL:
        return ct_lower_call(l, expr);
    case CT_EXPR_BRACES:
    case CT_EXPR_DESIGNATED:
    case CT_EXPR_FIELD:
        ct_fault(l->c, "part of an initialiser stands alone");
    case CT_EXPR_STRING:
        break;
    }
    return ct_error(l, expr->loc, "a string can only be print's format or static_assert's message");
}

ct_operand ct_lower_expr(ct_lowering *l, const ct_expr *expr)
{
    ct_step_in(l, expr->loc);
    uint32_t outer = l->followed;
    l->followed = 0;
    ct_operand x = lower_any(l, expr);
    x.auto_generics = l->followed;
    l->followed |= outer;
    l->depth--;
    x.loc = expr->loc;
    if (x.kind == CT_IS_VALUE && !ct_check_tile_size(l, expr->loc, &x.value->axes))
        return ct_value_operand(NULL, expr->loc);
    return x;
}
