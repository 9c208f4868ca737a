/* The state of lowering: errors, limits, frames, variables and masks. */
#include "parse/lower.h"

enum { MAX_CALL_NOTES = 4, ORIGIN_IS_KNOWN = 0x80 };

void ct_begin_lowering(ct_lowering *l, ct_kernel *kernel, ct_frame *frame,
                       const ct_definition *definition)
{
    *l = (ct_lowering){
        .c = kernel->c, .kernel = kernel, .b = {kernel, kernel->body, NULL, kernel->loc}};
    ct_enter_frame(l, frame, definition, kernel->loc);
}

void ct_enter_frame(ct_lowering *l, ct_frame *frame, const ct_definition *definition, ct_loc call)
{
    int slot_count = definition ? definition->slot_count : 0;
    *frame = (ct_frame){
        .caller = l->frame,
        .definition = definition,
        .call_loc = call,
        .depth = l->frame ? l->frame->depth + 1 : 0,
        .first_axis = l->kernel->axis_count,
        .slots = CT_NEW_ARRAY(l->c, ct_variable *, slot_count),
        .mask = l->mask,
        .running = ct_hidden_variable(l, ct_value_operand(ct_build_const(&l->b, CT_BOOL, 1), call)),
        .result = ct_hidden_variable(l, (ct_operand){.kind = CT_IS_NOTHING}),
    };
    if (frame->caller)
        l->inlined_nodes += slot_count;
    l->frame = frame;
}

ct_operand ct_error(ct_lowering *l, ct_loc loc, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    bool reported = ct_diagnose(l->c, CT_ERROR, loc, format, arguments);
    va_end(arguments);
    l->has_failed = true;
    for (const ct_frame *frame = l->frame; reported && frame->caller; frame = frame->caller)
        if (frame->depth == 1 || l->frame->depth - frame->depth < MAX_CALL_NOTES)
            ct_report(l->c, CT_NOTE, frame->call_loc, "in this call to '%s'",
                      frame->definition->name->text);
    return (ct_operand){.kind = CT_IS_INVALID, .loc = loc};
}

const char *ct_list_axes(ct_lowering *l, const ct_axes *axes)
{
    ct_text text = {0};
    for (int i = 0; i < axes->count; i++)
        ct_append(l->c, &text, "%s%s", i ? ", " : "", axes->at[i]->name);
    return text.data ? text.data : "";
}

const char *ct_describe_axes(ct_lowering *l, const ct_axes *axes)
{
    return ct_format(l->c, "(%s)", ct_list_axes(l, axes));
}

static _Noreturn void fail_at_limit(ct_lowering *l, ct_loc loc, const char *what, int limit,
                                    const char *advice)
{
    /* Not ct_error, which would drop it as a repeat if this place already has an error. */
    while (l->frame->depth > 1)
        l->frame = l->frame->caller;
    ct_fail(l->c, l->frame->caller ? l->frame->call_loc : loc, "%s, and the limit is %d; %s", what,
            limit, advice);
}

void ct_step_in(ct_lowering *l, ct_loc loc)
{
    if (++l->depth > CT_MAX_INLINED_NESTING)
        fail_at_limit(l, loc, "this nests too deeply", CT_MAX_INLINED_NESTING,
                      "inlined calls add levels, and so does each early exit before it");
    if (l->frame->caller && ++l->inlined_nodes > CT_MAX_INLINED_NODES)
        fail_at_limit(l, loc, "inlining makes too many statements and expressions",
                      CT_MAX_INLINED_NODES, "use a loop instead of repeating calls");
    if (l->kernel->op_count > CT_MAX_KERNEL_OPS)
        fail_at_limit(l, loc, "the kernel has too many operations", CT_MAX_KERNEL_OPS,
                      "use a loop, or split the kernel");
}

ct_builder *ct_at(ct_lowering *l, ct_loc loc)
{
    l->b.loc = loc;
    return &l->b;
}

bool ct_check_tile_size(ct_lowering *l, ct_loc loc, const ct_axes *axes)
{
    int64_t elements = 1;
    const ct_axis *widest = NULL;
    for (int i = 0; i < axes->count; i++) {
        if (!widest || axes->at[i]->width > widest->width)
            widest = axes->at[i];
        if (axes->at[i]->width > 0 && elements <= CT_MAX_TILE_ELEMENTS)
            elements *= axes->at[i]->width;
    }
    if (elements <= CT_MAX_TILE_ELEMENTS || !widest)
        return true;
    ct_error(l, loc,
             "a tile over %s is too large: the limit is %d elements; take it in steps, as in "
             "'for (%s: ... by 128)'",
             ct_describe_axes(l, axes), CT_MAX_TILE_ELEMENTS, widest->name);
    return false;
}

ct_variable *ct_hidden_variable(ct_lowering *l, ct_operand held)
{
    ct_variable *variable = CT_NEW(l->c, ct_variable);
    variable->held = held;
    variable->serial = l->variable_count++;
    variable->mask = l->mask;
    return variable;
}

static void name_value(const ct_variable *variable)
{
    if (variable->decl && variable->held.kind == CT_IS_VALUE && !variable->held.value->name)
        variable->held.value->name = variable->decl->name->text;
}

ct_variable *ct_new_variable(ct_lowering *l, const ct_decl *decl, ct_operand held)
{
    ct_variable *variable = ct_hidden_variable(l, held);
    variable->decl = decl;
    variable->auto_generics = held.auto_generics | decl->auto_generics;
    variable->is_mutable = (held.kind == CT_IS_VALUE || held.kind == CT_IS_STRUCT) &&
                           !decl->is_const &&
                           (decl->kind == CT_DECL_VARIABLE || decl->kind == CT_DECL_PARAMETER);
    name_value(variable);
    ct_watch(l, variable, decl->loc);
    if (held.kind == CT_IS_STRUCT)
        ct_declare_leaves(l, variable);
    return variable;
}

ct_variable *ct_declare(ct_lowering *l, const ct_decl *decl, ct_operand held)
{
    return l->frame->slots[decl->slot] = ct_new_variable(l, decl, held);
}

void ct_set_variable(ct_lowering *l, ct_variable *variable, ct_operand held)
{
    ct_branch *branch = l->branch;
    if (branch && variable->serial < branch->first_serial && variable->logged_in != branch) {
        ct_change change = {
            .variable = variable, .before = variable->held, .was_logged_in = variable->logged_in};
        CT_PUSH(l->c, branch->changes, change);
        variable->logged_in = branch;
    }
    variable->held = held;
    name_value(variable);
}

void ct_begin_branch(ct_lowering *l, ct_branch *branch)
{
    *branch = (ct_branch){.outer = l->branch, .first_serial = l->variable_count};
    l->branch = branch;
}

void ct_end_branch(ct_lowering *l, ct_branch *branch)
{
    for (int i = 0; i < branch->changes.count; i++) {
        ct_change *change = &branch->changes.at[i];
        change->after = change->variable->held;
        change->variable->held = change->before;
        change->variable->logged_in = change->was_logged_in;
    }
    l->branch = branch->outer;
}

void ct_follow_variable(ct_lowering *l, const ct_variable *variable)
{
    l->followed |= variable->auto_generics;
    if (variable->serial < l->decided_variables && variable->decl->assignment_count > 0)
        l->followed |= l->deciding;
}

void ct_follow_condition(ct_lowering *l, ct_operand test)
{
    if (test.kind != CT_IS_VALUE || !test.auto_generics ||
        ct_origin_of(l, test.value) & CT_FROM_RUN)
        return;
    l->deciding |= test.auto_generics;
    l->decided_variables = l->variable_count;
}

ct_value *ct_mask_since(ct_lowering *l, const ct_mask *outermost)
{
    ct_value *all = NULL;
    for (const ct_mask *mask = l->mask; mask != outermost; mask = mask->outer) {
        ct_value *one = mask->condition;
        if (mask->is_negated)
            one = ct_build_unary(&l->b, CT_NOT, one);
        all = all ? ct_build_binary(&l->b, CT_AND, one, all) : one;
    }
    return all;
}

static unsigned own_origin(const ct_value *value)
{
    if (value->axes.count > 0)
        return CT_FROM_RUN;
    switch (value->op->code) {
    case CT_OP_CONST:
    case CT_OP_MAP:
        return 0;
    case CT_OP_EXTENT:
        return CT_FROM_EXTENTS;
    case CT_OP_SCALAR:
        return CT_FROM_SCALARS;
    default:
        return CT_FROM_RUN;
    }
}

unsigned ct_origin_of(ct_lowering *l, const ct_value *value)
{
    while (l->origins.count < l->kernel->value_count)
        CT_PUSH(l->c, l->origins, 0);
    /* A chain of operations can be far longer than the stack is deep. */
    CT_LIST(const ct_value *) pending = {0};
    CT_PUSH(l->c, pending, value);
    while (pending.count > 0) {
        const ct_value *next = pending.at[pending.count - 1];
        const ct_value *needed = NULL;
        unsigned origin = own_origin(next);
        for (int i = 0; next->op->code == CT_OP_MAP && i < next->op->operand_count; i++) {
            const ct_value *operand = next->op->operands[i];
            origin |= l->origins.at[operand->id];
            if (!l->origins.at[operand->id])
                needed = operand;
        }
        if (needed) {
            CT_PUSH(l->c, pending, needed);
        } else {
            l->origins.at[next->id] = origin | ORIGIN_IS_KNOWN;
            pending.count--;
        }
    }
    return l->origins.at[value->id] & ~ORIGIN_IS_KNOWN;
}
