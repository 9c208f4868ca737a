#include "rig.h"

#include <string.h>

enum { LENGTH = 7, VARIABLES = 4 };

/* Writes random structured programs over a few i64 variables; the odd ones are tiles. */
typedef struct {
    rig *r;
    int input, output;
    ct_axis *axis;
    ct_value *variables[VARIABLES];
} author;

static int choose(author *a, int limit)
{
    return random_below(&a->r->seed, limit);
}

static ct_value *write_expression(author *a, bool may_be_tile, int depth)
{
    static const ct_arith functions[] = {CT_ADD, CT_SUB, CT_MUL, CT_XOR, CT_MAX};
    rig *r = a->r;
    switch (choose(a, depth ? 7 : 3)) {
    case 0:
        return rig_int(r, choose(a, 4));
    case 1:
        return a->variables[may_be_tile ? choose(a, VARIABLES) : 2 * choose(a, VARIABLES / 2)];
    case 2:
        return may_be_tile ? positions_of(a->axis) : a->axis->op->results[1];
    case 3:
        return ct_build_load(&r->b, choose(a, 2) ? a->input : a->output,
                             VALUES(rig_with(r, CT_AND, write_expression(a, may_be_tile, 0), 7)));
    case 4: {
        ct_axes over = only(a->axis);
        ct_value *x = ct_build_broadcast(&r->b, write_expression(a, true, depth - 1), &over);
        return ct_build_reduce(&r->b, CT_ADD, x, &over);
    }
    default: {
        ct_value *x = write_expression(a, may_be_tile, depth - 1);
        ct_value *y = write_expression(a, may_be_tile, depth - 1);
        return ct_build_binary(&r->b, functions[choose(a, CT_COUNT_OF(functions))], x, y);
    }
    }
}

static ct_value *write_condition(author *a)
{
    return rig_with(a->r, CT_NE, rig_with(a->r, CT_AND, write_expression(a, false, 1), 3), 0);
}

static void write_statements(author *a, int depth);

static void write_if(author *a, int depth)
{
    ct_op *op = ct_build_if(&a->r->b, write_condition(a));
    for (int side = 0; side < 2; side++) {
        author inner = *a;
        rig_enter(a->r, op, side);
        write_statements(&inner, depth);
        rig_leave(a->r, VARIABLES, inner.variables);
    }
    for (int i = 0; i < VARIABLES; i++)
        a->variables[i] = ct_add_result(a->r->kernel, op, CT_I64, &a->variables[i]->axes);
}

static void write_for(author *a, int depth)
{
    rig *r = a->r;
    ct_value *limit = rig_with(r, CT_AND, write_expression(a, false, 1), 3);
    ct_op *loop = ct_build_for(&r->b, rig_int(r, 0), limit, 1 + choose(a, 2));
    for (int i = 0; i < VARIABLES; i++)
        a->variables[i] = ct_add_carried(r->kernel, loop, a->variables[i]);
    rig_enter(r, loop, 0);
    if (choose(a, 2))
        a->variables[0] = loop->regions[0]->arguments[choose(a, 2)];
    write_statements(a, depth);
    ct_value *yielded[1 + VARIABLES] = {write_condition(a)};
    for (int i = 0; i < VARIABLES; i++) {
        yielded[1 + i] = a->variables[i];
        a->variables[i] = loop->results[i];
    }
    rig_leave(r, 1 + VARIABLES, yielded);
}

static void write_statements(author *a, int depth)
{
    ct_builder *b = &a->r->b;
    for (int count = choose(a, 4) + depth; count > 0; count--) {
        int kind = choose(a, depth ? 6 : 4);
        ct_value **target = &a->variables[choose(a, VARIABLES)];
        if (kind < 3)
            *target = ct_build_broadcast(b, write_expression(a, (*target)->axes.count, 2),
                                         &(*target)->axes);
        else if (kind == 3)
            ct_build_store(b, a->output, VALUES(positions_of(a->axis)), *target,
                           write_condition(a));
        else if (kind == 4)
            write_if(a, depth - 1);
        else
            write_for(a, depth - 1);
    }
}

static void run_afresh(rig *r, int output, ct_bits *results)
{
    for (int i = 0; i < LENGTH; i++)
        rig_set(r, output, i, (ct_bits)i * 3);
    rig_run(r);
    for (int i = 0; i < LENGTH; i++)
        results[i] = rig_get(r, output, i);
}

RIG_TEST(passes_keep_what_a_program_computes, 1500)
{
    author a = {.r = r};
    a.output = rig_tensor(r, CT_INOUT, CT_I64, SHAPE(LENGTH));
    a.input = rig_tensor(r, CT_IN, CT_I64, SHAPE(LENGTH));
    a.axis = rig_axis(r, 0, LENGTH, 8);
    rig_fill_small(r, a.input);
    for (int i = 0; i < VARIABLES; i++)
        a.variables[i] = i % 2 ? positions_of(a.axis) : rig_unknown(r, i);
    write_statements(&a, 3);
    ct_value *total = ct_build_load(&r->b, a.output, VALUES(positions_of(a.axis)));
    for (int i = 0; i < VARIABLES - 1; i++)
        total = ct_build_binary(&r->b, CT_ADD, rig_with(r, CT_MUL, total, 31), a.variables[i]);
    ct_build_store(&r->b, a.output, VALUES(positions_of(a.axis)), total, NULL);
    rig_finish(r);

    /* As in a real launch, simplifying comes before it is known whether two views are the same. */
    uint8_t same_as[] = {0, (uint8_t)choose(&a, 2)};
    ct_kernel *optimised = ct_clone_kernel(r->c, r->kernel);
    assert_string_equal(ct_print_kernel(optimised), ct_print_kernel(r->kernel));
    ct_simplify(optimised);
    ct_merge_tensors(optimised, same_as);
    ct_hoist_invariants(optimised);
    ct_verify(optimised, "hoisting");
    ct_simplify(optimised);

    ct_bits expected[LENGTH];
    ct_bits got[LENGTH];
    ct_merge_tensors(r->kernel, same_as);
    run_afresh(r, a.output, expected);
    r->kernel = optimised;
    run_afresh(r, a.output, got);
    assert_memory_equal(got, expected, sizeof got);
}

static void use(rig *r, ct_value *value)
{
    ct_build_print(&r->b, "%lld", NULL, 1, &value);
}

RIG_TEST(loads_merge_unless_a_store_may_reach_them, 1)
{
    int x = rig_tensor(r, CT_IN, CT_I64, SHAPE(4));
    int same_kind = rig_tensor(r, CT_OUT, CT_I64, SHAPE(4));
    int other_kind = rig_tensor(r, CT_OUT, CT_BOOL, SHAPE(4));
    use(r, ct_build_load(&r->b, x, VALUES(rig_int(r, 0))));
    ct_build_store(&r->b, other_kind, VALUES(rig_int(r, 0)), rig_true(r), NULL);
    use(r, ct_build_load(&r->b, x, VALUES(rig_int(r, 0))));
    ct_build_store(&r->b, same_kind, VALUES(rig_int(r, 0)), rig_int(r, 1), NULL);
    use(r, ct_build_load(&r->b, x, VALUES(rig_int(r, 0))));
    rig_simplify(r);
    assert_int_equal(rig_count(r, CT_OP_LOAD), 2);
}

RIG_TEST(idle_carried_values_and_plain_choices_go, 1)
{
    ct_value *n = rig_unknown(r, 5);
    ct_op *loop = ct_build_for(&r->b, rig_int(r, 0), n, 1);
    ct_value *fixed = ct_add_carried(r->kernel, loop, n);
    ct_value *unused = ct_add_carried(r->kernel, loop, n);
    ct_value *kept = ct_add_carried(r->kernel, loop, n);
    rig_enter(r, loop, 0);
    ct_op *choice = ct_build_if(&r->b, rig_with(r, CT_LT, kept, 3));
    rig_enter(r, choice, 0);
    rig_leave(r, 1, VALUES(rig_int(r, 7)));
    rig_enter(r, choice, 1);
    rig_leave(r, 1, &fixed);
    ct_value *chosen = ct_add_result(r->kernel, choice, CT_I64, &n->axes);
    rig_leave(r, 4, VALUES(rig_true(r), fixed, rig_with(r, CT_ADD, unused, 1), chosen));
    use(r, loop->results[2]);
    rig_simplify(r);
    assert_int_equal(loop->result_count, 1);
    assert_int_equal(rig_count(r, CT_OP_IF), 0);
    assert_non_null(ct_mapped_by(loop->regions[0]->last->operands[1], CT_SELECT));
}

RIG_TEST(an_axis_lives_while_a_value_has_it, 1)
{
    rig_partition(r, 8, 4);
    rig_partition(r, 8, 4);
    rig_axis(r, 0, 3, 4);
    ct_axes over = only(rig_axis(r, 0, 3, 4));
    use(r, ct_build_reduce(&r->b, CT_ADD, ct_build_broadcast(&r->b, rig_int(r, 1), &over), &over));
    rig_simplify(r);
    assert_int_equal(rig_count(r, CT_OP_PARTITION), 2);
    assert_int_equal(rig_count(r, CT_OP_AXIS), 3);
}

RIG_TEST(only_invariant_reads_leave_a_loop, 1)
{
    int fixed = rig_tensor(r, CT_IN, CT_I64, SHAPE(4));
    int changing = rig_tensor(r, CT_INOUT, CT_I64, SHAPE(4));
    ct_op *loop = ct_build_for(&r->b, rig_int(r, 0), rig_unknown(r, 4), 1);
    rig_enter(r, loop, 0);
    ct_value *j = positions_of(rig_axis(r, 0, 4, 4));
    ct_value *invariant = ct_build_load(&r->b, fixed, &j);
    ct_value *written = ct_build_load(&r->b, changing, &j);
    ct_axis *moving = ct_build_axis(&r->b, "k", loop->regions[0]->arguments[1], rig_int(r, 9), 2);
    ct_value *spread = ct_build_broadcast(&r->b, invariant, &positions_of(moving)->axes);
    rig_leave(r, 1, VALUES(rig_true(r)));
    rig_finish(r);
    ct_hoist_invariants(r->kernel);
    rig_finish(r);
    assert_false(ct_is_inside(invariant->op, loop));
    assert_true(ct_is_inside(written->op, loop));
    assert_true(ct_is_inside(spread->op, loop));
}

RIG_TEST(a_cloned_axis_is_fresh_and_reorders_a_reindex, 1)
{
    ct_axis *first = rig_axis(r, 0, 4, 4);
    ct_axis *second = rig_axis(r, 0, 4, 4);
    ct_value *x = ct_build_binary(&r->b, CT_SUB, positions_of(first), positions_of(second));
    ct_value *picked = ct_build_reindex(&r->b, x, &x->axes, VALUES(rig_int(r, 3), rig_int(r, 1)));

    ct_mapping mapping = {0};
    ct_axis *fresh = ct_clone_op(&r->b, first->op, &mapping)->axis;
    assert_true(fresh->id > second->id);
    assert_true(ct_axes_has(&ct_clone_op(&r->b, x->op, &mapping)->results[0]->axes, fresh));
    ct_value *copy = ct_clone_op(&r->b, picked->op, &mapping)->results[0];
    int y = rig_tensor(r, CT_OUT, CT_I64, SHAPE(1));
    ct_build_store(&r->b, y, VALUES(rig_int(r, 0)), copy, NULL);
    rig_run(r);
    assert_int_equal(rig_get_int(r, y, 0), 2);
}

RIG_TEST(a_cloned_kernel_owns_its_strings, 1)
{
    char format[] = "before";
    ct_build_print(&r->b, format, NULL, 0, NULL);
    rig_finish(r);
    const ct_kernel *clone = ct_clone_kernel(r->c, r->kernel);
    format[0] = 'x';
    assert_non_null(strstr(ct_print_kernel(clone), "before"));
}

RIG_TEST(merged_tensors_unite_their_modes, 1)
{
    static const ct_param_mode modes[] = {CT_OUT, CT_IN, CT_IN, CT_IN, CT_IN, CT_ATOMIC};
    for (int i = 0; i < CT_COUNT_OF(modes); i++)
        rig_tensor(r, modes[i], CT_F32, SHAPE(1));
    ct_value *loaded = ct_build_load(&r->b, 1, VALUES(rig_int(r, 0)));
    rig_finish(r);
    ct_merge_tensors(r->kernel, (uint8_t[]){0, 0, 2, 2, 4, 4});
    assert_int_equal(loaded->op->param, 0);
    assert_int_equal(r->kernel->params.at[0].mode, CT_INOUT);
    assert_int_equal(r->kernel->params.at[2].mode, CT_IN);
    assert_int_equal(r->kernel->params.at[4].mode, CT_ATOMIC);
}

RIG_TEST(a_long_chain_needs_no_deep_stack, 1)
{
    ct_value *x = rig_unknown(r, 1);
    for (int i = 0; i < 100000; i++)
        x = rig_with(r, i % 2 ? CT_ADD : CT_XOR, x, i + 1);
    use(r, x);
    rig_simplify(r);
    assert_int_equal(rig_count(r, CT_OP_MAP), 100000);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(passes_keep_what_a_program_computes),
        cmocka_unit_test(loads_merge_unless_a_store_may_reach_them),
        cmocka_unit_test(idle_carried_values_and_plain_choices_go),
        cmocka_unit_test(an_axis_lives_while_a_value_has_it),
        cmocka_unit_test(only_invariant_reads_leave_a_loop),
        cmocka_unit_test(a_cloned_axis_is_fresh_and_reorders_a_reindex),
        cmocka_unit_test(a_cloned_kernel_owns_its_strings),
        cmocka_unit_test(merged_tensors_unite_their_modes),
        cmocka_unit_test(a_long_chain_needs_no_deep_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
