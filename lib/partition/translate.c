#include "partition/translate.h"

#include "partition/operators.h"
#include "partition/products.h"

enum {
    /* A third side, on which carried values are unknowns, checks how they step. */
    CHECKING_SIDE = CT_SIDES,
    MAX_SUM_LENGTH = 24,
    MAX_FORMULA_DEPTH = 64,
    MAX_STEP_SEARCH = 64,
};

/* Labels of inputs. */
enum { EXTENT, SCALAR };

/* How a carried integer changes from each trip to the next. */
typedef struct {
    const ct_value *step; /* NULL if that is not known */
    int sign;
    bool may_wrap;
    /* A comparison of the next value with a bound, which the value itself meets in every trip. */
    const ct_op *test;
    int tested; /* which of its operands is the next value */
} induction;

typedef struct {
    bool is_done;
    ct_symbolic value;
} translation;

typedef struct {
    translation sides[CT_SIDES + 1];
    bool is_bounded_product, is_analysed;
    induction induction;
} value_entry;

struct ct_translator {
    const ct_kernel *kernel;
    ct_logic *l;
    ct_solver *solver;
    value_entry **entries; /* by value id */
    const ct_dependence *dependences;
    ct_formulas facts;
    CT_LIST(const ct_value *) waiting; /* a stack, since chains of values can be long */
};

static const ct_interval extent_range = {0, CT_MAX_EXTENT};
static const ct_interval bound_range = {-CT_MAX_EXTENT, CT_MAX_EXTENT};

static value_entry *entry_of(ct_translator *t, const ct_value *value)
{
    if (!t->entries[value->id])
        t->entries[value->id] = CT_NEW(t->kernel->c, value_entry);
    return t->entries[value->id];
}

ct_dependence ct_dependence_of(ct_translator *t, const ct_value *value)
{
    if (!t->dependences)
        t->dependences = ct_find_dependences(t->kernel);
    return t->dependences[value->id];
}

ct_var *ct_extent_variable(ct_translator *t, int index)
{
    ct_var_key key = {.kind = CT_VAR_INPUT, .label = {EXTENT, index}};
    return ct_variable(t->l, key, extent_range, NULL);
}

ct_var *ct_scalar_variable(ct_translator *t, int param)
{
    ct_var_key key = {.kind = CT_VAR_INPUT, .label = {SCALAR, param}};
    return ct_variable(t->l, key, ct_type_range(t->kernel->params.at[param].type), NULL);
}

ct_var *ct_place_variable(ct_translator *t, int side, const ct_op *op)
{
    ct_logic *l = t->l;
    ct_var_key key = {.kind = CT_VAR_PLACE, .label = {side, op->id}};
    if (op->code == CT_OP_LOOP)
        return ct_variable(l, key, (ct_interval){0, CT_UNBOUNDED}, NULL);

    const ct_sum *lo = ct_exact(t, side, op->operands[0]), *hi = ct_exact(t, side, op->operands[1]);
    ct_wide width = op->code == CT_OP_AXIS ? op->axis->width : op->width;
    ct_interval starts = ct_range(lo), range = {starts.lo, ct_range(hi).hi - 1};
    if (op->code != CT_OP_AXIS)
        range = (ct_interval){0, ct_floor_divide(range.hi - range.lo, width)};
    else if (width != 0 && starts.hi + width - 1 < range.hi)
        range.hi = starts.hi + width - 1;
    bool is_new;
    ct_var *var = ct_variable(l, key, range, &is_new);
    if (!is_new)
        return var;

    const ct_sum *place = ct_sum_of(l, var);
    if (range.lo > range.hi) {
        var->definition = &l->never;
    } else if (op->code != CT_OP_AXIS) {
        var->definition = ct_less(l, ct_add_scaled(l, lo, width, place), hi);
    } else {
        ct_formula *in_tile = width ? ct_less(l, place, ct_offset(l, lo, width)) : &l->always;
        in_tile = ct_both(l, ct_at_most(l, lo, place), in_tile);
        var->definition = ct_both(l, in_tile, ct_less(l, place, hi));
    }
    return var;
}

static const ct_sum *place_of(ct_translator *t, int side, const ct_op *op)
{
    return ct_sum_of(t->l, ct_place_variable(t, side, op));
}

/* Where the current tile of a PARTITION or FOR starts. */
static const ct_sum *tile_start(ct_translator *t, int side, const ct_op *op)
{
    const ct_sum *lo = ct_exact(t, side, op->operands[0]);
    const ct_sum *start = ct_add_scaled(t->l, lo, op->width, place_of(t, side, op));
    if (ct_interval_within(ct_range(start), (ct_interval){-CT_PRODUCT_LIMIT, CT_PRODUCT_LIMIT}))
        return start;
    ct_interval range = {ct_range(lo).lo, ct_range(ct_exact(t, side, op->operands[1])).hi - 1};
    return ct_bounded(t->l, start, range);
}

static const ct_sum *axis_end(ct_translator *t, int side, const ct_op *op)
{
    const ct_sum *start = ct_exact(t, side, op->operands[0]);
    const ct_sum *end = ct_exact(t, side, op->operands[1]);
    if (op->axis->width != 0)
        end = ct_minimum(t->l, ct_offset(t->l, start, op->axis->width), end);
    return ct_maximum(t->l, start, end);
}

/* A scalar that depends only on the block is some function of the block. */
static const ct_sum *unknown(ct_translator *t, int side, const ct_value *value)
{
    ct_dependence dependence = ct_dependence_of(t, value);
    const ct_sum *blocks[CT_MAX_PARTITION];
    ct_var_key key = {.kind = CT_VAR_UNKNOWN, .label = {side, value->id}};
    if (value->axes.count == 0 && (dependence & ~CT_ON_BLOCKS) == 0) {
        key = (ct_var_key){CT_VAR_FUNCTION, {CT_ARITH_COUNT, value->id}, 0, blocks};
        for (int d = 0; d < t->kernel->partition.count; d++)
            if (dependence >> d & 1)
                blocks[key.argument_count++] = place_of(t, side, t->kernel->partition.at[d].op);
    }
    return ct_sum_of(t->l, ct_variable(t->l, key, ct_type_range(value->type), NULL));
}

static const ct_sum *read_only_load(ct_translator *t, int side, const ct_op *op)
{
    const ct_sum *indices[CT_MAX_RANK];
    for (int d = 0; d < op->operand_count; d++)
        indices[d] = ct_exact(t, side, op->operands[d]);
    ct_var_key key = {CT_VAR_LOAD, {op->param}, op->operand_count, indices};
    ct_interval range = ct_type_range(t->kernel->params.at[op->param].type);
    return ct_sum_of(t->l, ct_variable(t->l, key, range, NULL));
}

static const ct_value *yielded(const ct_op *op, int region, int index)
{
    return op->regions[region]->last->operands[index];
}

/* Looks through branches for `carried + step` or `carried - step`. */
static induction guess_step(const ct_value *carried, const ct_value *next, int *budget)
{
    const ct_op *op = next->op;
    if (next->is_argument || --*budget < 0)
        return (induction){0};
    const ct_value *choices[2] = {NULL, NULL};
    if (op->code == CT_OP_IF) {
        choices[0] = yielded(op, 0, next->index);
        choices[1] = yielded(op, 1, next->index);
    } else if (ct_mapped_by(next, CT_SELECT)) {
        choices[0] = op->operands[1];
        choices[1] = op->operands[2];
    } else if (ct_mapped_by(next, CT_ADD) && op->operands[1] == carried) {
        return (induction){.step = op->operands[0], .sign = 1};
    } else if ((ct_mapped_by(next, CT_ADD) || ct_mapped_by(next, CT_SUB)) &&
               op->operands[0] == carried) {
        return (induction){.step = op->operands[1], .sign = op->fn == CT_ADD ? 1 : -1};
    }
    induction found = {0};
    for (int i = 0; i < 2 && choices[i] && !found.step; i++)
        found = guess_step(carried, choices[i], budget);
    return found;
}

static bool is_invariant(ct_translator *t, const ct_value *value, const ct_op *loop)
{
    if (value->op != loop && !ct_is_inside(value->op, loop))
        return true;
    return !(ct_dependence_of(t, value) & ct_loop_dependence(loop));
}

/* Looks through branches and conjunctions for the test that decides whether a loop goes on. */
static void guess_test(ct_translator *t, const ct_value *carried, const ct_value *again,
                       induction *guess, int *budget)
{
    const ct_op *op = again->op;
    if (again->is_argument || guess->test || --*budget < 0)
        return;
    if (ct_mapped_by(again, CT_LT) || ct_mapped_by(again, CT_LE)) {
        for (int i = 0; i < 2; i++) {
            const ct_op *cast = ct_mapped_by(op->operands[i], CT_CAST);
            if (guess_step(carried, cast ? cast->operands[0] : op->operands[i], budget).step &&
                ct_dtype_is_integer(op->operands[i]->type) &&
                is_invariant(t, op->operands[1 - i], carried->op)) {
                guess->test = op;
                guess->tested = i;
            }
        }
    } else if (op->code == CT_OP_IF) {
        for (int i = 0; i < 2; i++)
            guess_test(t, carried, yielded(op, i, again->index), guess, budget);
    } else if (ct_mapped_by(again, CT_AND) || ct_mapped_by(again, CT_SELECT)) {
        for (int i = 0; i < op->operand_count; i++)
            guess_test(t, carried, op->operands[i], guess, budget);
    }
}

static ct_formula *passes_test(ct_translator *t, int side, const induction *how,
                               const ct_value *value)
{
    if (!how->test)
        return &t->l->always;
    const ct_sum *sums[2];
    for (int i = 0; i < 2; i++)
        sums[i] = ct_exact(t, side, i == how->tested ? value : how->test->operands[i]);
    return (how->test->fn == CT_LT ? ct_less : ct_at_most)(t->l, sums[0], sums[1]);
}

static bool is_impossible_in(ct_translator *t, const ct_region *region, ct_formula *formula)
{
    ct_compilation *c = t->kernel->c;
    ct_formulas formulas = {0};
    CT_PUSH(c, formulas, formula);
    ct_add_context(t, CHECKING_SIDE, region, &formulas);
    for (int i = 0; i < t->facts.count; i++)
        CT_PUSH(c, formulas, t->facts.at[i]);
    return ct_solve(t->solver, &formulas, false, CT_NEW(c, ct_point)) == CT_IMPOSSIBLE;
}

/* Proves by induction that every trip passes the test, and that each which another follows adds
 * just the step, without wrapping. */
static bool holds_in_every_trip(ct_translator *t, const ct_value *carried, const ct_value *next,
                                const induction *guess)
{
    ct_logic *l = t->l;
    const ct_op *loop = carried->op;
    ct_formula *at_first = passes_test(t, CHECKING_SIDE, guess, loop->operands[carried->index]);
    if (!is_impossible_in(t, loop->parent, ct_negate(l, at_first)))
        return false;
    const ct_sum *now = ct_exact(t, CHECKING_SIDE, carried);
    const ct_sum *expected =
        ct_add_scaled(l, now, guess->sign, ct_exact(t, CHECKING_SIDE, guess->step));
    ct_formula *after = ct_equal(l, ct_exact(t, CHECKING_SIDE, next), expected);
    after = ct_both(l, after, passes_test(t, CHECKING_SIDE, guess, next));
    ct_formula *before = passes_test(t, CHECKING_SIDE, guess, carried);
    before = ct_both(l, before, ct_truth(t, CHECKING_SIDE, yielded(loop, 0, 0)));
    return is_impossible_in(t, loop->regions[0], ct_both(l, before, ct_negate(l, after)));
}

static induction find_induction(ct_translator *t, const ct_value *carried)
{
    const ct_op *loop = carried->op;
    const ct_value *next = yielded(loop, 0, 1 + carried->index - ct_first_carried(loop));
    int budget = MAX_STEP_SEARCH;
    induction guess = guess_step(carried, next, &budget);
    if (!guess.step || carried->axes.count != 0 || !is_invariant(t, guess.step, loop))
        return (induction){0};
    guess_test(t, carried, yielded(loop, 0, 0), &guess, &budget);
    if (guess.test && holds_in_every_trip(t, carried, next, &guess))
        return guess;
    guess.test = NULL;
    if (holds_in_every_trip(t, carried, next, &guess))
        return guess;
    guess.may_wrap = true;
    return ct_mapped_by(next, CT_ADD) || ct_mapped_by(next, CT_SUB) ? guess : (induction){0};
}

static bool is_carried(const ct_value *value)
{
    return value->is_argument && ct_is_loop(value->op) &&
           value->index >= ct_first_carried(value->op);
}

static induction induction_of(ct_translator *t, int side, const ct_value *carried)
{
    if (side == CHECKING_SIDE)
        return (induction){0};
    value_entry *entry = entry_of(t, carried);
    if (!entry->is_analysed)
        entry->induction = find_induction(t, carried);
    entry->is_analysed = true;
    return entry->induction;
}

static ct_symbolic translate_carried(ct_translator *t, int side, const ct_value *carried)
{
    induction how = induction_of(t, side, carried);
    if (!how.step)
        return (ct_symbolic){0};
    const ct_op *loop = carried->op;
    const ct_sum *step = ct_exact(t, side, how.step);
    const ct_sum *initial = ct_exact(t, side, loop->operands[carried->index]);
    bool is_exact;
    const ct_sum *travelled = ct_multiply(t->l, place_of(t, side, loop), step, &is_exact);
    if (how.may_wrap || !is_exact)
        return (ct_symbolic){.residue = ct_add_scaled_modular(t->l, initial, how.sign, travelled)};
    const ct_sum *value = ct_add_scaled(t->l, initial, how.sign, travelled);
    return (ct_symbolic){.exact = ct_bounded(t->l, value, ct_type_range(carried->type))};
}

static ct_symbolic *translated(ct_translator *t, int side, const ct_value *value);

static bool has_float_operand(const ct_op *op)
{
    for (int i = 0; i < op->operand_count; i++)
        if (ct_dtype_is_float(op->operands[i]->type))
            return true;
    return false;
}

static ct_symbolic translate_map(ct_translator *t, int side, const ct_value *value)
{
    const ct_op *op = value->op;
    ct_symbolic *operands[3] = {NULL, NULL, NULL};
    if (has_float_operand(op))
        return (ct_symbolic){0};
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = translated(t, side, op->operands[i]);
    return ct_apply_operator(t->l, op->fn, value->type, operands,
                             entry_of(t, value)->is_bounded_product);
}

static ct_symbolic translate_if(ct_translator *t, int side, const ct_value *value)
{
    const ct_value *from[] = {value->op->operands[0], yielded(value->op, 0, value->index),
                              yielded(value->op, 1, value->index)};
    ct_symbolic *operands[3];
    for (int i = 0; i < 3; i++)
        operands[i] = translated(t, side, from[i]);
    return ct_apply_operator(t->l, CT_SELECT, value->type, operands, false);
}

/* Gives nothing for what it does not understand. Its inputs have been translated. */
static ct_symbolic translate(ct_translator *t, int side, const ct_value *value)
{
    const ct_op *op = value->op;
    const ct_sum *exact = NULL;
    if (is_carried(value))
        return translate_carried(t, side, value);
    switch (op->code) {
    case CT_OP_CONST:
        exact = ct_wrap(t->l, ct_number(t->l, op->bits), value->type);
        break;
    case CT_OP_SCALAR:
        exact = ct_sum_of(t->l, ct_scalar_variable(t, op->param));
        break;
    case CT_OP_EXTENT:
        exact = ct_sum_of(t->l, ct_extent_variable(t, op->index));
        break;
    case CT_OP_PARTITION:
    case CT_OP_FOR:
        if (op->code == CT_OP_FOR && !value->is_argument)
            break;
        /* The number of a trip in a range wider than 2^63 wraps. */
        exact = value->index == 0 ? ct_wrap(t->l, place_of(t, side, op), CT_I64)
                                  : tile_start(t, side, op);
        break;
    case CT_OP_AXIS:
        exact = value->index == 0 ? place_of(t, side, op) : axis_end(t, side, op);
        break;
    case CT_OP_LOAD:
        if (t->kernel->params.at[op->param].mode == CT_IN)
            exact = read_only_load(t, side, op);
        break;
    case CT_OP_BROADCAST:
        return *translated(t, side, op->operands[0]);
    case CT_OP_MAP:
        return translate_map(t, side, value);
    case CT_OP_IF:
        return translate_if(t, side, value);
    default:
        break;
    }
    return (ct_symbolic){.exact = exact};
}

static void wait_for(ct_translator *t, int side, const ct_value *input)
{
    if (!entry_of(t, input)->sides[side].is_done)
        CT_PUSH(t->kernel->c, t->waiting, input);
}

static void wait_for_inputs(ct_translator *t, int side, const ct_value *value)
{
    const ct_op *op = value->op;
    int count = 0;
    if (is_carried(value)) {
        const ct_value *step = induction_of(t, side, value).step;
        if (step) {
            wait_for(t, side, step);
            wait_for(t, side, op->operands[value->index]);
        }
    } else if (op->code == CT_OP_IF) {
        wait_for(t, side, yielded(op, 0, value->index));
        wait_for(t, side, yielded(op, 1, value->index));
        count = 1;
    } else if (op->code == CT_OP_FOR) {
        count = value->is_argument ? 2 : 0;
    } else if (op->code == CT_OP_MAP || op->code == CT_OP_BROADCAST || op->code == CT_OP_LOAD ||
               op->code == CT_OP_AXIS || op->code == CT_OP_PARTITION) {
        count = has_float_operand(op) ? 0 : op->operand_count;
    }
    for (int i = 0; i < count; i++)
        wait_for(t, side, op->operands[i]);
}

static bool is_manageable(const ct_symbolic *value)
{
    const ct_sum *sum = value->residue ? value->residue : value->exact;
    return value->truth ? value->truth->depth <= MAX_FORMULA_DEPTH
                        : sum && sum->count <= MAX_SUM_LENGTH;
}

static ct_symbolic *translated(ct_translator *t, int side, const ct_value *value)
{
    int base = t->waiting.count;
    wait_for(t, side, value);
    while (t->waiting.count > base) {
        int count = t->waiting.count;
        const ct_value *top = t->waiting.at[count - 1];
        translation *slot = &entry_of(t, top)->sides[side];
        if (!slot->is_done) {
            wait_for_inputs(t, side, top);
            if (t->waiting.count > count)
                continue;
            slot->value = translate(t, side, top);
            if (!is_manageable(&slot->value))
                slot->value = (ct_symbolic){.exact = unknown(t, side, top)};
            slot->value.type = top->type;
            slot->is_done = true;
        }
        t->waiting.count--;
    }
    return &entry_of(t, value)->sides[side].value;
}

const ct_sum *ct_exact(ct_translator *t, int side, const ct_value *value)
{
    return ct_exact_form(t->l, translated(t, side, value));
}

const ct_sum *ct_residue(ct_translator *t, int side, const ct_value *value)
{
    return ct_residue_form(t->l, translated(t, side, value));
}

ct_formula *ct_truth(ct_translator *t, int side, const ct_value *value)
{
    return ct_truth_form(t->l, translated(t, side, value));
}

/* Only for the carried values that something has asked about. */
static void add_loop_tests(ct_translator *t, int side, const ct_op *loop, ct_formulas *formulas)
{
    for (int i = ct_first_carried(loop); i < loop->operand_count; i++) {
        const ct_value *carried = loop->regions[0]->arguments[i];
        const value_entry *entry = t->entries[carried->id];
        if (!entry || !entry->induction.test)
            continue;
        ct_formula *passes = passes_test(t, side, &entry->induction, carried);
        CT_PUSH(t->kernel->c, *formulas, passes);
    }
}

void ct_add_context(ct_translator *t, int side, const ct_region *region, ct_formulas *formulas)
{
    for (; region->owner; region = region->owner->parent) {
        const ct_op *owner = region->owner;
        ct_formula *fact = NULL;
        if (owner->code == CT_OP_FOR) {
            fact = ct_place_variable(t, side, owner)->definition;
        } else if (owner->code == CT_OP_IF) {
            fact = ct_truth(t, side, owner->operands[0]);
            if (region == owner->regions[1])
                fact = ct_negate(t->l, fact);
        }
        if (fact)
            CT_PUSH(t->kernel->c, *formulas, fact);
        if (ct_is_loop(owner))
            add_loop_tests(t, side, owner, formulas);
    }
}

static void add_fact(ct_translator *t, ct_formula *fact)
{
    if (fact->kind == CT_TRUE)
        return;
    CT_PUSH(t->kernel->c, t->facts, fact);
    ct_learn_ranges(fact);
}

static void add_launch_facts(ct_translator *t)
{
    const ct_kernel *kernel = t->kernel;
    ct_logic *l = t->l;
    for (int i = 0; i < kernel->requirements.count; i++)
        add_fact(t, ct_truth(t, 0, kernel->requirements.at[i].condition));
    for (int d = 0; d < kernel->partition.count; d++) {
        ct_value *const *bounds = kernel->partition.at[d].op->operands;
        const ct_sum *lo = ct_exact(t, 0, bounds[0]), *hi = ct_exact(t, 0, bounds[1]);
        add_fact(t, ct_in_range(l, lo, bound_range));
        add_fact(t, ct_in_range(l, hi, bound_range));
        add_fact(t, ct_less(l, lo, hi));
    }
    for (int p = 0; p < kernel->params.count; p++)
        for (int d = 0; d < kernel->params.at[p].rank; d++)
            add_fact(t,
                     ct_in_range(l, ct_exact(t, 0, kernel->params.at[p].extents[d]), extent_range));
}

const ct_formulas *ct_launch_facts(const ct_translator *t)
{
    return &t->facts;
}

ct_translator *ct_translator_create(const ct_kernel *kernel, ct_logic *l, ct_solver *solver)
{
    ct_translator *t = CT_NEW(kernel->c, ct_translator);
    *t = (ct_translator){.kernel = kernel, .l = l, .solver = solver};
    t->entries = CT_NEW_ARRAY(kernel->c, value_entry *, kernel->value_count);
    ct_bounded_products products = ct_find_bounded_products(kernel);
    for (int i = 0; i < products.list.count; i++)
        entry_of(t, products.list.at[i].value)->is_bounded_product = true;
    add_launch_facts(t);
    return t;
}
