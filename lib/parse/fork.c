/* A choice on a scalar condition: an IF, whose arms' changes to variables are merged after it. */
#include "parse/lower.h"

typedef struct {
    ct_lowering *l;
    ct_op *op;
    bool is_flat; /* the arms' ops have moved out, and the IF is gone */
    ct_builder outside;
    CT_LIST(ct_value *) yields[2];
} merger;

static void enter_arm(ct_lowering *l, ct_fork *fork, int arm)
{
    fork->arm = arm;
    l->b = (ct_builder){l->kernel, fork->op->regions[arm], NULL, fork->op->loc};
    ct_begin_branch(l, &fork->arms[arm]);
}

void ct_fork_begin(ct_lowering *l, ct_fork *fork, ct_value *condition, ct_loc loc)
{
    fork->op = ct_build_if(ct_at(l, loc), condition);
    fork->outside = l->b;
    enter_arm(l, fork, 0);
}

void ct_fork_otherwise(ct_lowering *l, ct_fork *fork)
{
    ct_end_branch(l, &fork->arms[0]);
    enter_arm(l, fork, 1);
}

static bool may_always_run(const ct_kernel *kernel, const ct_op *op, bool prefers_selects)
{
    switch (op->code) {
    case CT_OP_CONST:
    case CT_OP_MAP:
    case CT_OP_LOOKUP:
        return prefers_selects || op->results[0]->axes.count == 0;
    case CT_OP_BROADCAST:
    case CT_OP_REINDEX:
    case CT_OP_REDUCE:
        return prefers_selects;
    case CT_OP_LOAD: /* the proof must see the condition of any other load */
        return prefers_selects && ct_array(kernel, op->param)->mode == CT_IN;
    case CT_OP_CHECK:
    case CT_OP_WATCH:
        return true;
    default:
        return false;
    }
}

/* Moves an op out of an arm. A CHECK takes the condition along, and a WATCH cannot. */
static void move_out(ct_fork *fork, int arm, ct_op *op)
{
    ct_builder *b = &fork->outside;
    if (op->code == CT_OP_WATCH) {
        ct_remove_op(op);
        return;
    }
    if (op->code == CT_OP_CHECK) {
        ct_value *condition = fork->op->operands[0];
        op->operands[0] = ct_build_binary(b, CT_AND, op->operands[0],
                                          arm ? ct_build_unary(b, CT_NOT, condition) : condition);
    }
    ct_move_op(b, op);
}

static bool flatten(ct_lowering *l, ct_fork *fork, bool prefers_selects)
{
    /* A debugger should stop in an arm only if it runs, but what is known at launch must stay so.
     */
    if (l->instrumentation == CT_WATCHED && l->in_body && !l->in_combiner && !prefers_selects &&
        ct_origin_of(l, fork->op->operands[0]) > CT_FROM_EXTENTS)
        return false;
    for (int arm = 0; arm < 2; arm++)
        CT_EACH_OP (op, fork->op->regions[arm])
            if (!may_always_run(l->kernel, op, prefers_selects))
                return false;
    for (int arm = 0; arm < 2; arm++)
        while (fork->op->regions[arm]->first)
            move_out(fork, arm, fork->op->regions[arm]->first);
    ct_remove_op(fork->op);
    return true;
}

static bool is_made_inside(const merger *m, ct_operand x)
{
    return !m->is_flat && x.kind == CT_IS_VALUE && x.value->op->id > m->op->id;
}

static bool needs_result(const merger *m, ct_operand x)
{
    return is_made_inside(m, x) && !ct_given_by(x.value, CT_OP_CONST);
}

static void remake_constant_outside(merger *m, ct_operand *x)
{
    if (is_made_inside(m, *x))
        x->value = ct_build_const(&m->outside, x->value->type, x->value->op->bits);
}

static ct_value *merge_by_result(merger *m, const ct_operand *arms, ct_dtype type)
{
    ct_lowering *l = m->l;
    ct_axes axes = {0};
    for (int arm = 0; arm < 2; arm++)
        if (arms[arm].kind == CT_IS_VALUE && !ct_axes_unite(&axes, &arms[arm].value->axes))
            ct_fail(l->c, m->op->loc, "a tile can have at most %d axes", CT_MAX_AXES);
    for (int arm = 0; arm < 2; arm++) {
        l->b.region = m->op->regions[arm];
        ct_value *value = arms[arm].kind == CT_IS_NOTHING ? ct_build_int(&l->b, type, 0)
                                                          : ct_convert(l, arms[arm], type);
        value = ct_build_broadcast(&l->b, value, &axes);
        CT_PUSH(l->c, m->yields[arm], value);
    }
    l->b = m->outside;
    return ct_add_result(l->kernel, m->op, type, &axes);
}

/* Only a hidden variable can differ in type or axes between the arms, or be unset in one. */
static ct_operand merge_values(merger *m, ct_operand yes, ct_operand no)
{
    ct_lowering *l = m->l;
    if (yes.kind == CT_IS_INVALID || no.kind == CT_IS_INVALID)
        return ct_value_operand(NULL, m->op->loc);
    bool is_outside = !needs_result(m, yes) && !needs_result(m, no);
    if (is_outside) {
        remake_constant_outside(m, &yes);
        remake_constant_outside(m, &no);
    }
    ct_operand given = yes.kind == CT_IS_NOTHING ? no : yes;
    bool is_one_sided = yes.kind == CT_IS_NOTHING || no.kind == CT_IS_NOTHING;
    if (is_one_sided && is_outside)
        return given;

    ct_dtype type = ct_own_type(given);
    if (!is_one_sided && !ct_choice_type(l, m->op->loc, yes, no, &type))
        return ct_value_operand(NULL, m->op->loc);
    if (!is_outside)
        return ct_value_operand(merge_by_result(m, (ct_operand[]){yes, no}, type), given.loc);
    ct_value *if_true = ct_convert(l, yes, type);
    ct_value *if_false = ct_convert(l, no, type);
    return ct_value_operand(
        ct_build_ternary(ct_at(l, m->op->loc), CT_SELECT, m->op->operands[0], if_true, if_false),
        given.loc);
}

static ct_operand leaf_of(ct_operand x, int leaf)
{
    return x.kind == CT_IS_STRUCT ? ct_value_operand(x.fields->leaves[leaf], x.loc) : x;
}

static ct_operand merge(merger *m, ct_operand yes, ct_operand no)
{
    if (yes.kind != CT_IS_STRUCT && no.kind != CT_IS_STRUCT)
        return merge_values(m, yes, no);
    const ct_struct *type = ct_choice_struct(m->l, m->op->loc, yes, no);
    if (!type)
        return ct_value_operand(NULL, m->op->loc);
    ct_value **leaves = ct_new_leaves(m->l, type);
    for (int i = 0; i < type->leaves.count; i++)
        leaves[i] = merge_values(m, leaf_of(yes, i), leaf_of(no, i)).value;
    return ct_struct_operand(m->l, type, leaves, (yes.kind == CT_IS_STRUCT ? yes : no).loc);
}

static void merge_variables(merger *m, ct_fork *fork)
{
    ct_branch *yes = &fork->arms[0];
    const ct_branch *no = &fork->arms[1];
    /* A scratch branch lists each changed variable once: first those of the arm for true. */
    ct_branch replay;
    ct_begin_branch(m->l, &replay);
    for (int i = 0; i < yes->changes.count; i++)
        ct_set_variable(m->l, yes->changes.at[i].variable, yes->changes.at[i].before);
    for (int i = 0; i < no->changes.count; i++)
        ct_set_variable(m->l, no->changes.at[i].variable, no->changes.at[i].after);
    ct_end_branch(m->l, &replay);

    for (int i = 0; i < replay.changes.count; i++) {
        const ct_change *change = &replay.changes.at[i];
        ct_operand if_true = i < yes->changes.count ? yes->changes.at[i].after : change->before;
        ct_set_variable(m->l, change->variable, merge(m, if_true, change->after));
        if (m->is_flat && change->variable->watch_number)
            ct_watch(m->l, change->variable, m->op->loc);
    }
}

void ct_fork_join(ct_lowering *l, ct_fork *fork, bool prefers_selects)
{
    if (fork->arm == 0)
        ct_fork_otherwise(l, fork);
    ct_end_branch(l, &fork->arms[1]);
    l->b = fork->outside;

    merger m = {.l = l, .op = fork->op, .outside = fork->outside};
    m.is_flat = flatten(l, fork, prefers_selects);
    merge_variables(&m, fork);
    for (int arm = 0; arm < 2 && !m.is_flat; arm++) {
        ct_builder end = {l->kernel, fork->op->regions[arm], NULL, fork->op->loc};
        ct_build_yield(&end, m.yields[arm].count, m.yields[arm].at);
    }
}
