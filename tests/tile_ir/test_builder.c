/* The builder and its folds, the verifier and the printer. */
#include "rig.h"

enum { LENGTH = 37, NODES = 60 };

/* A value, and what its elements would be if nothing were folded. */
typedef struct {
    ct_value *value;
    ct_bits elements[LENGTH];
} node;

typedef struct {
    rig *r;
    ct_axis *axis;
    node nodes[4 * NODES];
    int count;
} expression;

static node *add_leaf(expression *e, ct_dtype type)
{
    rig *r = e->r;
    node *leaf = &e->nodes[e->count++];
    if (random_below(&r->seed, 2) || r->kernel->params.count >= CT_MAX_PARAMS / 2) {
        ct_bits bits = random_element(&r->seed, type);
        for (int i = 0; i < LENGTH; i++)
            leaf->elements[i] = bits;
        leaf->value = ct_build_const(&r->b, type, bits);
        if (random_below(&r->seed, 3) == 0)
            leaf->value = ct_build_broadcast(&r->b, leaf->value, &positions_of(e->axis)->axes);
        return leaf;
    }
    int param = rig_tensor(r, CT_IN, type, SHAPE(LENGTH));
    rig_fill_randomly(r, param);
    for (int i = 0; i < LENGTH; i++)
        leaf->elements[i] = rig_get(r, param, i);
    leaf->value = ct_build_load(&r->b, param, VALUES(positions_of(e->axis)));
    return leaf;
}

static node *pick(expression *e, ct_dtype type)
{
    for (int i = e->count - 1; i >= 0; i--)
        if (e->nodes[i].value->type == type && random_below(&e->r->seed, 2))
            return &e->nodes[i];
    return add_leaf(e, type);
}

static void add_map(expression *e, ct_arith fn, ct_dtype type)
{
    ct_dtype result = ct_arith_flags(fn) & CT_GIVES_BOOL ? CT_BOOL : type;
    if (fn == CT_CAST)
        result = random_value_type(&e->r->seed);
    ct_dtype types[3] = {fn == CT_SELECT ? CT_BOOL : type, type, type};
    const node *operands[3] = {0};
    ct_value *values[3] = {0};
    ct_axes axes = {0};
    for (int k = 0; k < ct_arith_arity(fn); k++) {
        operands[k] = pick(e, types[k]);
        values[k] = operands[k]->value;
        ct_axes_unite(&axes, &values[k]->axes);
    }
    node *made = &e->nodes[e->count++];
    made->value = ct_build_map(&e->r->b, fn, result, values);
    assert_true(made->value->type == result && ct_axes_equal(&made->value->axes, &axes));
    for (int i = 0; i < LENGTH; i++) {
        ct_bits bits[3] = {0};
        for (int k = 0; k < 3 && operands[k]; k++)
            bits[k] = operands[k]->elements[i];
        made->elements[i] = ct_arith_eval(fn, result, types, bits);
    }
}

RIG_TEST(folds_keep_every_element, 3000)
{
    static const ct_arith functions[] = {
        CT_ADD, CT_SUB, CT_MUL, CT_DIV,  CT_REM,  CT_CDIV, CT_NEG,    CT_AND,
        CT_OR,  CT_XOR, CT_NOT, CT_SHL,  CT_SHR,  CT_EQ,   CT_NE,     CT_LT,
        CT_LE,  CT_MIN, CT_MAX, CT_CAST, CT_CAST, CT_CAST, CT_SELECT,
    };
    expression *e = CT_NEW(r->c, expression);
    e->r = r;
    e->axis = rig_partition(r, LENGTH, 16);
    add_leaf(e, random_value_type(&r->seed));
    while (e->count < NODES) {
        ct_arith fn = functions[random_below(&r->seed, CT_COUNT_OF(functions))];
        ct_dtype type = e->nodes[e->count - 1].value->type;
        add_map(e, ct_arith_accepts(fn, type) ? fn : CT_CAST, type);
    }

    int output = rig_tensor(r, CT_OUT, CT_U64, SHAPE(e->count, LENGTH));
    for (int n = 0; n < e->count; n++) {
        static const ct_dtype words[] = {[1] = CT_U8, [2] = CT_U16, [4] = CT_U32, [8] = CT_U64};
        ct_value *value = e->nodes[n].value;
        value = ct_build_bitcast(&r->b, words[ct_dtype_bytes(value->type)], value);
        ct_build_store(&r->b, output, VALUES(rig_int(r, n), positions_of(e->axis)),
                       ct_build_cast(&r->b, CT_U64, value), NULL);
    }
    rig_simplify(r);
    rig_run(r);
    for (int n = 0; n < e->count; n++)
        for (int i = 0; i < LENGTH; i++)
            assert_true(is_same_element(e->nodes[n].value->type, rig_get(r, output, n * LENGTH + i),
                                        e->nodes[n].elements[i]));
}

static ct_value *load_first(rig *r, ct_dtype type)
{
    return ct_build_load(&r->b, rig_tensor(r, CT_IN, type, SHAPE(1)), VALUES(rig_int(r, 0)));
}

static bool round_trip_folds(rig *r, ct_dtype type, ct_dtype through)
{
    ct_value *x = load_first(r, type);
    return ct_build_cast(&r->b, type, ct_build_cast(&r->b, through, x)) == x;
}

RIG_TEST(useful_folds_happen, 1)
{
    assert_true(round_trip_folds(r, CT_BF16, CT_F32));
    assert_true(round_trip_folds(r, CT_I32, CT_I64));
    assert_false(round_trip_folds(r, CT_F32, CT_BF16));
    assert_false(round_trip_folds(r, CT_F8E5M2, CT_F32));

    ct_value *n = load_first(r, CT_I64);
    assert_ptr_equal(rig_with(r, CT_ADD, rig_with(r, CT_ADD, n, 5), -5), n);
    ct_value *x = load_first(r, CT_F32);
    assert_ptr_equal(rig_with(r, CT_MUL, x, 1), x);
    assert_ptr_not_equal(rig_with(r, CT_ADD, x, 0), x);

    ct_axes axes = only(rig_axis(r, 0, 4, 4));
    ct_value *e = ct_build_unary(&r->b, CT_EXP, ct_build_broadcast(&r->b, x, &axes));
    assert_non_null(ct_given_by(e, CT_OP_BROADCAST));
}

RIG_TEST(equal_whole_ranges_share_a_number, 1)
{
    ct_value *n = rig_unknown(r, 5);
    ct_axis *a = ct_build_axis(&r->b, "a", rig_int(r, 0), rig_with(r, CT_DIV, n, 2), 0);
    rig_enter(r, ct_build_loop(&r->b), 0);
    ct_axis *b = ct_build_axis(&r->b, "b", rig_int(r, 0), rig_with(r, CT_DIV, n, 2), 0);
    ct_axis *c = ct_build_axis(&r->b, "c", rig_int(r, 0), rig_with(r, CT_DIV, n, 3), 0);
    rig_leave(r, 1, VALUES(rig_true(r)));
    assert_int_equal(a->whole_index, b->whole_index);
    assert_int_not_equal(a->whole_index, c->whole_index);
    assert_ptr_equal(c->op->parent, r->kernel->body);
    rig_simplify(r);
}

static void add_too_many_axes(rig *r)
{
    ct_value *sum = rig_int(r, 0);
    for (int i = 0; i <= CT_MAX_AXES; i++)
        sum = ct_build_binary(&r->b, CT_ADD, sum, positions_of(rig_axis(r, 0, 2, 2)));
}

TEST(too_many_axes_are_refused)
{
    rig_expect_failure(add_too_many_axes, CT_REFUSED, "at most 8 axes");
}

static void mix_types(rig *r)
{
    ct_value *x = load_first(r, CT_F32);
    ct_build_binary(&r->b, CT_ADD, x, load_first(r, CT_F64));
    rig_finish(r);
}

static void use_after_region(rig *r)
{
    rig_enter(r, ct_build_loop(&r->b), 0);
    ct_value *inside = rig_true(r);
    rig_leave(r, 1, &inside);
    ct_build_assert(&r->b, inside);
    rig_finish(r);
}

static void carry_another_shape(rig *r)
{
    ct_value *tile = positions_of(rig_axis(r, 0, 4, 4));
    ct_value *initial = rig_int(r, 0);
    ct_op *loop = ct_build_loop(&r->b);
    ct_add_carried(r->kernel, loop, initial);
    rig_enter(r, loop, 0);
    rig_leave(r, 2, VALUES(rig_true(r), tile));
    rig_finish(r);
}

static void store_a_foreign_axis(rig *r)
{
    int y = rig_tensor(r, CT_OUT, CT_I64, SHAPE(1));
    ct_build_store(&r->b, y, VALUES(rig_int(r, 0)), positions_of(rig_axis(r, 0, 4, 4)), NULL);
    rig_finish(r);
}

static void capture_in_a_combiner(rig *r)
{
    ct_axis *j = rig_axis(r, 0, 4, 4);
    ct_value *outside = rig_int(r, 1);
    rig_enter(r, ct_build_scan(&r->b, positions_of(j), j), 0);
    rig_leave(r, 1, &outside);
    rig_finish(r);
}

static void size_a_whole_axis_by_data(rig *r)
{
    ct_value *length = load_first(r, CT_I64);
    ct_build_axis(&r->b, "j", rig_int(r, 0), length, 0);
    rig_finish(r);
}

TEST(the_verifier_names_the_broken_rule)
{
    rig_expect_failure(mix_types, CT_INTERNAL_FAULT, "have one type");
    rig_expect_failure(use_after_region, CT_INTERNAL_FAULT, "dominates its uses");
    rig_expect_failure(carry_another_shape, CT_INTERNAL_FAULT, "yielded values match");
    rig_expect_failure(store_a_foreign_axis, CT_INTERNAL_FAULT, "among the indices'");
    rig_expect_failure(capture_in_a_combiner, CT_INTERNAL_FAULT, "nothing from outside");
    rig_expect_failure(size_a_whole_axis_by_data, CT_INTERNAL_FAULT, "known at launch");
}

RIG_TEST(a_kernel_prints_readably, 1)
{
    int y = rig_tensor(r, CT_INOUT, CT_F32, SHAPE(8));
    ct_value *i = positions_of(rig_partition(r, 8, 4));
    ct_value *x = ct_build_load(&r->b, y, &i);
    x->name = "x";
    ct_build_store(&r->b, y, &i, ct_build_unary(&r->b, CT_EXP, x), NULL);
    ct_build_print(&r->b, "\"\n", NULL, 0, NULL);
    rig_simplify(r);
    assert_string_equal(ct_print_kernel(r->kernel),
                        "kernel k(inout f32 t0[%0]) {\n"
                        "  %0: i64 = const 8\n"
                        "  %1: i64 = extent N\n"
                        "  %2: i64 = const 0\n"
                        "  %3: bool = const true\n"
                        "  %4: i64, %5: i64 = partition<0> %2, %1 by 4\n"
                        "  %6: i64[i.0], %7: i64 = axis<i.0> %5, %1 by 4\n"
                        "  %x.8: f32[i.0] = load t0[%6]\n"
                        "  %9: f32[i.0] = exp %x.8\n"
                        "  store t0[%6] %9, %3\n"
                        "  print \"\\042\\012\" %3\n"
                        "  yield\n"
                        "}\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(folds_keep_every_element),
        cmocka_unit_test(useful_folds_happen),
        cmocka_unit_test(equal_whole_ranges_share_a_number),
        cmocka_unit_test(too_many_axes_are_refused),
        cmocka_unit_test(the_verifier_names_the_broken_rule),
        cmocka_unit_test(a_kernel_prints_readably),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
