/* Loops. A range, and any C loop that plainly counts, becomes a FOR, which the proof and the
 * scheduler understand. Every other loop becomes a LOOP. */
#include "parse/lower.h"

enum { MAX_COUNTING_STEP = 1 << 20 };

typedef CT_LIST(ct_variable *) variables;

typedef struct {
    const ct_stmt *stmt;
    variables carried;
    int stages;
    ct_op *op;
    ct_builder outside;
    ct_branch branch;
    ct_loop jumps;
} loop_builder;

static void find_carried(ct_lowering *l, loop_builder *loop)
{
    const ct_decls *assigned = &loop->stmt->assigned;
    for (int i = 0; i < assigned->count; i++) {
        ct_variable *const *leaves;
        int count = ct_leaf_variables(&l->frame->slots[assigned->at[i]->slot], &leaves);
        for (int f = 0; f < count; f++) {
            ct_variable *variable = leaves[f];
            /* Two `inout` parameters may be one variable. */
            if (variable->is_mutable && variable->held.kind == CT_IS_VALUE &&
                variable->carried_by != loop->stmt) {
                variable->carried_by = loop->stmt;
                CT_PUSH(l->c, loop->carried, variable);
            }
        }
        l->inlined_nodes += count - 1;
    }
    if (l->frame->caller)
        l->inlined_nodes += assigned->count;
}

static ct_variable *new_flag(ct_lowering *l)
{
    return ct_hidden_variable(l, ct_value_operand(ct_build_const(&l->b, CT_BOOL, 1), l->b.loc));
}

static void enter_body(ct_lowering *l, loop_builder *loop, ct_op *op)
{
    loop->op = op;
    loop->outside = l->b;
    op->stages = op->code == CT_OP_FOR ? loop->stages : 0;
    l->b.region = op->regions[0];
    ct_begin_branch(l, &loop->branch);
    for (int i = 0; i < loop->carried.count; i++) {
        ct_variable *variable = loop->carried.at[i];
        ct_value *argument = ct_add_carried(l->kernel, op, variable->held.value);
        ct_set_variable(l, variable, ct_value_operand(argument, op->loc));
    }
    loop->jumps = (ct_loop){
        .outer = l->frame->loop, .stmt = loop->stmt, .mask = l->mask, .again = new_flag(l)};
    loop->jumps.proceeding = new_flag(l);
    l->frame->loop = &loop->jumps;
}

/* Carries out a variable that only a `return` sets, so that no later iteration reads it. */
static void carry_out(ct_lowering *l, loop_builder *loop, ct_variable *variable, int initial)
{
    if (variable->held.kind != CT_IS_VALUE && variable->held.kind != CT_IS_LITERAL)
        return;
    ct_value *last = ct_as_value(l, variable->held);
    ct_set_variable(l, variable, ct_value_operand(last, variable->held.loc));
    ct_builder before = ct_builder_before(l->kernel, loop->op);
    ct_value *first = ct_build_int(&before, last->type, initial);
    ct_add_carried(l->kernel, loop->op, ct_build_broadcast(&before, first, &last->axes));
    CT_PUSH(l->c, loop->carried, variable);
}

/* The same for a struct, whose leaves then end the loop's results. */
static const ct_struct *carry_out_struct(ct_lowering *l, loop_builder *loop, ct_operand x)
{
    for (int i = 0; i < x.fields->type->leaves.count; i++)
        carry_out(l, loop, ct_hidden_variable(l, ct_value_operand(x.fields->leaves[i], x.loc)), 0);
    return x.fields->type;
}

static void leave_body(ct_lowering *l, loop_builder *loop)
{
    ct_frame *frame = l->frame;
    const ct_struct *returned = NULL;
    if (loop->jumps.returns) {
        carry_out(l, loop, frame->running, 1);
        carry_out(l, loop, frame->result, 0);
        if (frame->result->held.kind == CT_IS_STRUCT)
            returned = carry_out_struct(l, loop, frame->result->held);
    }
    bool result_is_invalid = frame->result->held.kind == CT_IS_INVALID;
    ct_value **next = CT_NEW_ARRAY(l->c, ct_value *, 1 + loop->carried.count);
    next[0] = loop->jumps.again->held.value;
    for (int i = 0; i < loop->carried.count; i++)
        next[1 + i] = loop->carried.at[i]->held.value;
    ct_build_yield(ct_at(l, loop->op->loc), 1 + loop->carried.count, next);

    ct_end_branch(l, &loop->branch);
    l->b = loop->outside;
    frame->loop = loop->jumps.outer;
    for (int i = 0; i < loop->carried.count; i++)
        ct_set_variable(l, loop->carried.at[i],
                        ct_value_operand(loop->op->results[i], loop->op->loc));
    if (returned) {
        int count = returned->leaves.count;
        ct_value **leaves = ct_new_leaves(l, returned);
        for (int i = 0; i < count; i++)
            leaves[i] = loop->op->results[loop->carried.count - count + i];
        ct_set_variable(l, frame->result, ct_struct_operand(l, returned, leaves, loop->op->loc));
    }
    if (result_is_invalid)
        ct_set_variable(l, frame->result, ct_value_operand(NULL, loop->op->loc));
    if (loop->jumps.returns && frame->loop) {
        ct_set_variable(l, frame->loop->again, frame->running->held);
        ct_set_variable(l, frame->loop->proceeding, frame->running->held);
        frame->loop->returns = true;
    }
}

static ct_flow lower_range_loop(ct_lowering *l, loop_builder *loop, const ct_range *range)
{
    const ct_decl *decl = loop->stmt->decls.at[0];
    ct_builder *b = ct_at(l, decl->loc);
    /* After an error in the range, the body is still checked. */
    enter_body(l, loop,
               range ? ct_build_for(b, range->lo, range->hi, range->width) : ct_build_loop(b));
    ct_value **step = loop->op->regions[0]->arguments;
    if (range && decl->width && ct_is_per_thread(l))
        ct_declare_thread_step(l, decl, range, step[0], step[1]);
    else if (range)
        ct_declare_step(l, decl, range, step[0], step[1]);
    else
        ct_declare(l, decl, ct_value_operand(NULL, decl->loc));
    ct_lower_statements(l, loop->stmt->body);
    leave_body(l, loop);
    return (ct_flow){true, loop->jumps.returns};
}

static bool is_steady(const ct_lowering *l, const ct_stmt *loop, const ct_variable *variable)
{
    for (int i = 0; variable->leaves && i < variable->held.fields->type->leaves.count; i++)
        if (variable->leaves[i]->carried_by == loop)
            return false;
    if (variable->held.kind != CT_IS_TENSOR)
        return variable->carried_by != loop;
    if (ct_is_shared(l->kernel, variable->held.param))
        return false;
    /* A launch may pass one view for two tensors of the same type and rank. */
    const ct_param *tensor = &l->kernel->params.at[variable->held.param];
    for (int i = 0; i < l->kernel->params.count; i++) {
        const ct_param *other = &l->kernel->params.at[i];
        if (other->mode != CT_IN && other->type == tensor->type && other->rank == tensor->rank)
            return false;
    }
    return true;
}

static bool are_invariant(const ct_lowering *l, const ct_stmt *loop, const ct_exprs *exprs);

/* Whether `expr` has no effect, and the same value on every iteration of `loop`. */
static bool is_invariant(const ct_lowering *l, const ct_stmt *loop, const ct_expr *expr)
{
    switch (expr->kind) {
    case CT_EXPR_LITERAL:
        return true;
    case CT_EXPR_NAME:
        return expr->decl->kind == CT_DECL_CONSTANT ||
               is_steady(l, loop, l->frame->slots[expr->decl->slot]);
    case CT_EXPR_INDEX:
        return is_invariant(l, loop, expr->left) && are_invariant(l, loop, &expr->arguments);
    case CT_EXPR_UNARY:
    case CT_EXPR_CAST:
    case CT_EXPR_MEMBER:
        return is_invariant(l, loop, expr->left);
    case CT_EXPR_CHAIN:
        for (int i = 0; i < expr->links.count; i++)
            if (!is_invariant(l, loop, expr->links.at[i].operand))
                return false;
        return is_invariant(l, loop, expr->left);
    case CT_EXPR_CALL:
        return expr->left->kind == CT_EXPR_FUNCTION && !expr->left->name->function &&
               ct_builtin_is_per_element(expr->left->name->builtin) &&
               are_invariant(l, loop, &expr->arguments);
    default:
        return false;
    }
}

static bool are_invariant(const ct_lowering *l, const ct_stmt *loop, const ct_exprs *exprs)
{
    for (int i = 0; i < exprs->count; i++)
        if (!is_invariant(l, loop, exprs->at[i]))
            return false;
    return true;
}

static bool names(const ct_expr *expr, const ct_decl *decl)
{
    return expr->kind == CT_EXPR_NAME && expr->decl == decl;
}

/* The `k` of `for (int k = lo; k < hi; k += step)`, if nothing else changes `k`, `hi` or `step`. */
static ct_variable *find_counter(const ct_lowering *l, const ct_stmt *stmt)
{
    const ct_expr *test = stmt->expr, *step = stmt->step;
    if (!stmt->setup || stmt->setup->decls.count == 0 || !test || !step)
        return NULL;
    const ct_decl *decl = stmt->setup->decls.at[0];
    if (decl->assignment_count != 1 || step->kind != CT_EXPR_ASSIGN || step->op != CT_TOKEN_PLUS ||
        !names(step->left, decl) || test->kind != CT_EXPR_CHAIN || test->links.count != 1 ||
        !names(test->left, decl))
        return NULL;
    /* `k <= hi` becomes `k < hi + 1`. That differs only where the loop would never end. */
    ct_token_kind op = test->links.at[0].op;
    if (op != CT_TOKEN_LESS && (op != CT_TOKEN_LESS_EQUAL || stmt->exits_early))
        return NULL;
    ct_variable *counter = l->frame->slots[decl->slot];
    bool is_fixed =
        is_invariant(l, stmt, test->links.at[0].operand) && is_invariant(l, stmt, step->right);
    return is_fixed && counter->carried_by == stmt ? counter : NULL;
}

static bool is_signed_scalar(ct_operand x)
{
    if (x.kind != CT_IS_LITERAL && (x.kind != CT_IS_VALUE || x.value->axes.count > 0))
        return false;
    return ct_dtype_is_signed(ct_promoted(ct_own_type(x)));
}

/* The counter's range, if the counter cannot wrap on its way through it. */
static bool find_counted_range(ct_lowering *l, const ct_stmt *stmt, ct_operand first,
                               ct_range *range)
{
    const ct_link *test = &stmt->expr->links.at[0];
    ct_operand bound = ct_lower_expr(l, test->operand), step = ct_lower_expr(l, stmt->step->right);
    if (!is_signed_scalar(first) || ct_dtype_bits(first.value->type) < 32 ||
        !is_signed_scalar(bound) || !is_signed_scalar(step))
        return false;
    const ct_value *width = ct_cast(l, step, CT_I64);
    if (!ct_given_by(width, CT_OP_CONST) || width->op->bits - 1 >= MAX_COUNTING_STEP)
        return false;
    *range = (ct_range){.lo = ct_cast(l, first, CT_I64),
                        .hi = ct_cast(l, bound, CT_I64),
                        .width = (int64_t)width->op->bits,
                        .auto_generics = step.auto_generics};
    if (test->op == CT_TOKEN_LESS_EQUAL)
        range->hi = ct_build_binary(&l->b, CT_ADD, range->hi, ct_build_int(&l->b, CT_I64, 1));

    /* Wrapping an i64 takes over 2^43 more iterations, and a step of 1 never gets past `hi`. */
    if (first.value->type == CT_I64 || (range->width == 1 && !stmt->exits_early))
        return true;
    if (ct_given_by(range->hi, CT_OP_CONST))
        return ct_bits_to_int(CT_I64, range->hi->op->bits) <= INT32_MAX - range->width;
    return range->width == 1 && ct_dtype_bits(ct_own_type(bound)) <= 32;
}

static ct_flow lower_counted_loop(ct_lowering *l, loop_builder *loop, ct_variable *counter,
                                  const ct_range *range)
{
    for (int i = 0; i < loop->carried.count; i++)
        if (loop->carried.at[i] == counter)
            loop->carried.at[i] = loop->carried.at[--loop->carried.count];
    enter_body(l, loop,
               ct_build_for(ct_at(l, loop->stmt->loc), range->lo, range->hi, range->width));
    ct_value *start = loop->op->regions[0]->arguments[1];
    ct_set_variable(
        l, counter,
        ct_value_operand(ct_build_cast(&l->b, counter->held.value->type, start), loop->stmt->loc));
    ct_watch(l, counter, loop->stmt->loc);
    ct_lower_statements(l, loop->stmt->body);
    leave_body(l, loop);
    return (ct_flow){true, loop->jumps.returns};
}

/* Never NULL: after an error, it stands for some condition that is not a constant. */
static ct_value *lower_test(ct_lowering *l, const ct_expr *expr)
{
    if (!expr)
        return ct_build_const(&l->b, CT_BOOL, 1);
    ct_value *holds = ct_as_bool(l, ct_lower_expr(l, expr));
    if (holds && holds->axes.count > 0)
        ct_error(l, expr->loc,
                 "a loop's condition must be a scalar, but this has axis '%s'; reduce it, as in "
                 "'any<%s>(...)'",
                 holds->axes.at[0]->name, holds->axes.at[0]->name);
    else if (holds)
        return holds;
    return ct_add_result(l->kernel, ct_build_loop(&l->b), CT_BOOL, NULL);
}

static bool is_always(const ct_value *condition, bool truth)
{
    return ct_given_by(condition, CT_OP_CONST) && condition->op->bits == truth;
}

/* Steps and tests again, unless the body has left the loop. Gives whether the test is always true.
 */
static bool lower_next_test(ct_lowering *l, loop_builder *loop)
{
    ct_variable *again = loop->jumps.again;
    ct_fork fork;
    bool may_have_left = !is_always(again->held.value, true);
    if (may_have_left)
        ct_fork_begin(l, &fork, again->held.value, loop->stmt->loc);
    if (loop->stmt->step)
        ct_lower_expr(l, loop->stmt->step);
    ct_value *holds = lower_test(l, loop->stmt->expr);
    ct_set_variable(l, again, ct_value_operand(holds, loop->stmt->loc));
    if (may_have_left) {
        ct_fork_otherwise(l, &fork);
        ct_set_variable(l, again,
                        ct_value_operand(ct_build_const(&l->b, CT_BOOL, 0), loop->stmt->loc));
        ct_fork_join(l, &fork, false);
    }
    return is_always(holds, true);
}

/* A LOOP runs at least once, so the first test comes before it. */
static ct_flow lower_general_loop(ct_lowering *l, loop_builder *loop)
{
    const ct_stmt *stmt = loop->stmt;
    ct_value *enters = lower_test(l, stmt->tests_last ? NULL : stmt->expr);
    ct_fork fork;
    bool may_skip = !is_always(enters, true);
    if (may_skip)
        ct_fork_begin(l, &fork, enters, stmt->loc);
    enter_body(l, loop, ct_build_loop(ct_at(l, stmt->loc)));
    ct_lower_statements(l, stmt->body);
    bool always_leaves = is_always(loop->jumps.again->held.value, false);
    bool may_fail_test = !lower_next_test(l, loop) && !always_leaves;
    leave_body(l, loop);
    if (may_skip)
        ct_fork_join(l, &fork, false);
    return (ct_flow){may_skip || may_fail_test || loop->jumps.breaks, loop->jumps.returns};
}

static ct_flow lower_any_loop(ct_lowering *l, const ct_stmt *stmt)
{
    loop_builder *loop = CT_NEW(l->c, loop_builder);
    loop->stmt = stmt;
    loop->stages = ct_lower_hint(l, stmt->hints.stages, "stages", CT_MAX_STAGES);
    if (stmt->setup)
        ct_lower_statement(l, stmt->setup);
    ct_range range;
    bool has_range =
        stmt->kind == CT_STMT_RANGE_LOOP && ct_lower_range(l, stmt->decls.at[0], &range);

    find_carried(l, loop);
    ct_variable *counter = find_counter(l, stmt);
    for (int i = 0; i < loop->carried.count; i++)
        loop->carried.at[i]->carried_by = NULL;

    if (stmt->kind == CT_STMT_RANGE_LOOP)
        return lower_range_loop(l, loop, has_range ? &range : NULL);
    if (counter && find_counted_range(l, stmt, counter->held, &range))
        return lower_counted_loop(l, loop, counter, &range);
    return lower_general_loop(l, loop);
}

ct_flow ct_lower_loop(ct_lowering *l, const ct_stmt *stmt)
{
    int watched_count = l->watched_count;
    ct_flow flow = lower_any_loop(l, stmt);
    ct_unwatch_since(l, watched_count);
    return flow;
}
