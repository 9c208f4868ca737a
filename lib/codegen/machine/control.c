/* Branches and loops. */
#include "codegen/machine/graph.h"

struct ct_m_branch {
    ct_reg *condition;
    ct_reg *node; /* NULL if the condition is a constant */
    ct_reg *outer;
    int program_mark, visible_mark; /* where the current arm starts */
    bool has_else;
    int count;
    ct_reg **first_values;
};

struct ct_m_loop {
    ct_reg *node;
    int visible_mark; /* where the registers that outlive the loop end */
};

static ct_reg *record_control(ct_machine *m, ct_node_kind kind, ct_reg *parent, ct_reg *condition)
{
    return ct_record(m, &(ct_reg){.kind = kind,
                                  .effect = CT_NODE_ORDERED,
                                  .parent = parent,
                                  .operand_count = condition != NULL,
                                  .operands = &condition});
}

/* The caller sets the operands, which need not be in scope here. */
static ct_reg *record_merge(ct_machine *m, ct_reg *control, ct_dtype type)
{
    ct_reg *merge = ct_record(m, &(ct_reg){.kind = CT_NODE_MERGE,
                                           .effect = CT_NODE_ORDERED,
                                           .parent = control,
                                           .type = type,
                                           .result_count = 1});
    merge->operand_count = 2;
    merge->operands = CT_NEW_ARRAY(m->c, ct_reg *, 2);
    CT_PUSH(m->c, control->merges, merge);
    return merge;
}

static void require_same_type(ct_machine *m, const ct_reg *x, const ct_reg *y)
{
    if (x->type != y->type)
        ct_fault(m->c, "control flow merges %s with %s", ct_dtype_name(x->type),
                 ct_dtype_name(y->type));
}

static void require_condition(ct_machine *m, const ct_reg *condition)
{
    ct_require_in_scope(m, condition);
    if (condition->type != CT_BOOL)
        ct_fault(m->c, "a condition is %s", ct_dtype_name(condition->type));
}

static void require_innermost(ct_machine *m, const ct_reg *control)
{
    if (m->control != control)
        ct_fault(m->c, "branches and loops do not nest");
}

static void begin_arm(ct_machine *m, ct_m_branch *branch)
{
    branch->program_mark = m->program.count;
    branch->visible_mark = m->visible.count;
}

/* The arm that a constant condition takes simply joins the code around it. */
static void end_arm(ct_machine *m, ct_m_branch *branch, int count, ct_reg *const *values)
{
    require_innermost(m, branch->node ? branch->node : branch->outer);
    for (int i = 0; i < count; i++)
        ct_require_in_scope(m, values[i]);
    if (ct_reg_is(branch->condition, !branch->has_else))
        return;
    ct_close_scope(m, branch->visible_mark);
    if (!branch->node)
        m->program.count = branch->program_mark;
}

ct_m_branch *ct_m_if(ct_machine *m, ct_reg *condition)
{
    require_condition(m, condition);
    ct_m_branch *branch = CT_NEW(m->c, ct_m_branch);
    branch->condition = condition;
    branch->outer = m->control;
    if (!ct_reg_is_constant(condition, NULL))
        m->control = branch->node = record_control(m, CT_NODE_IF, NULL, condition);
    begin_arm(m, branch);
    return branch;
}

void ct_m_else(ct_machine *m, ct_m_branch *branch, int count, ct_reg *const *values)
{
    end_arm(m, branch, count, values);
    branch->has_else = true;
    branch->count = count;
    branch->first_values = CT_NEW_ARRAY(m->c, ct_reg *, count);
    for (int i = 0; i < count; i++)
        branch->first_values[i] = values[i];
    if (branch->node)
        record_control(m, CT_NODE_ELSE, branch->node, NULL);
    begin_arm(m, branch);
}

void ct_m_end_if(ct_machine *m, ct_m_branch *branch, int count, ct_reg **values)
{
    if (count != branch->count)
        ct_fault(m->c, "a branch's arms give %d and %d values", branch->count, count);
    if (!branch->has_else)
        ct_m_else(m, branch, 0, NULL);
    end_arm(m, branch, count, values);
    m->control = branch->outer;
    if (branch->node)
        record_control(m, CT_NODE_END_IF, branch->node, NULL);
    for (int i = 0; i < count; i++) {
        ct_reg *first = branch->first_values[i];
        require_same_type(m, first, values[i]);
        if (ct_reg_is(branch->condition, true)) {
            values[i] = first;
        } else if (branch->node && first != values[i]) {
            ct_reg *merge = record_merge(m, branch->node, first->type);
            merge->operands[0] = first;
            merge->operands[1] = values[i];
            values[i] = merge;
        }
    }
}

ct_m_loop *ct_m_begin_loop(ct_machine *m, int count, ct_reg **carried)
{
    ct_m_loop *loop = CT_NEW(m->c, ct_m_loop);
    m->control = loop->node = record_control(m, CT_NODE_LOOP, NULL, NULL);
    for (int i = 0; i < count; i++) {
        ct_require_in_scope(m, carried[i]);
        ct_reg *merge = record_merge(m, loop->node, carried[i]->type);
        merge->operands[0] = carried[i];
        carried[i] = merge;
    }
    return loop;
}

void ct_m_allow_unrolling(ct_m_loop *loop)
{
    loop->node->bits = true;
}

void ct_m_loop_while(ct_machine *m, ct_m_loop *loop, ct_reg *condition)
{
    require_innermost(m, loop->node);
    require_condition(m, condition);
    if (loop->node->operand_count != 0)
        ct_fault(m->c, "a loop has two exits");
    loop->node->operand_count = 1;
    loop->node->operands = CT_NEW(m->c, ct_reg *);
    loop->node->operands[0] = condition;
    record_control(m, CT_NODE_WHILE, loop->node, NULL);
    loop->visible_mark = m->visible.count;
}

void ct_m_end_loop(ct_machine *m, ct_m_loop *loop, ct_reg *const *next)
{
    require_innermost(m, loop->node);
    if (loop->node->operand_count == 0)
        ct_fault(m->c, "a loop has no exit");
    for (int i = 0; i < loop->node->merges.count; i++) {
        ct_reg *merge = loop->node->merges.at[i];
        ct_require_in_scope(m, next[i]);
        require_same_type(m, merge, next[i]);
        merge->operands[1] = next[i];
    }
    record_control(m, CT_NODE_END_LOOP, loop->node, NULL);
    ct_close_scope(m, loop->visible_mark);
    m->control = loop->node->parent;
}
