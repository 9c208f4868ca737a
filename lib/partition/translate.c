#include "partition/translate.h"

#include "partition/operators.h"
#include "partition/products.h"

enum {
    /* One more root, on which carried values are unknowns, checks how they step. */
    CHECKING_ROOT = CT_THREAD_OF_SAME_BLOCK + 1,
    MAX_SYMBOLIC_ITERATIONS = 4,
    MAX_SIDES = 20000,
    MAX_UNROLLING_DEPTH = 8,
    MAX_SUM_LENGTH = 24,
    MAX_FORMULA_DEPTH = 64,
    MAX_STEP_SEARCH = 64,
    LOOK_UP_WORK = 25,
    VALUE_WORK = 200,
};

/* Labels of inputs. */
enum { EXTENT, SCALAR };

/* How a carried integer changes from each iteration to the next. */
typedef struct {
    const ct_value *step; /* NULL if that is not known */
    int sign;
    bool may_wrap;
    /* A comparison of the next value with a bound, which the value meets in every iteration. */
    const ct_op *test;
    int tested; /* which of its operands is the next value */
} induction;

typedef struct translation {
    ct_side *side;
    const ct_value *of;
    bool is_done;
    ct_symbolic value;
    struct translation *branches[2]; /* a value's translations, as a trie on their sides' ids */
} translation;

typedef struct {
    translation *translations;
    const ct_bounded_product *bound; /* may be NULL */
    bool is_analysed;
    induction induction;
} value_entry;

struct ct_translator {
    const ct_kernel *kernel;
    ct_logic *l;
    ct_solver *solver;
    ct_point point;
    value_entry **entries; /* by value id */
    const ct_dependence *dependences;
    ct_formulas facts;
    int *same_extent; /* by index: an extent that is equal to it in every launch, or itself */
    ct_side roots[CHECKING_ROOT + 1];
    int side_count, unrolling_depth;
    CT_LIST(translation *) waiting; /* a stack, since chains of values can be long */
};

static const ct_interval extent_range = {0, CT_MAX_EXTENT};
static const ct_interval bound_range = {-CT_MAX_EXTENT, CT_MAX_EXTENT};

static value_entry *entry_of(ct_translator *t, const ct_value *value)
{
    if (!t->entries[value->id])
        t->entries[value->id] = CT_NEW(t->kernel->c, value_entry);
    return t->entries[value->id];
}

static translation *translation_of(ct_translator *t, ct_side *side, const ct_value *value)
{
    side = value->is_argument ? ct_side_within(side, value->op) : ct_side_around(side, value->op);
    ct_spend(t->l->work, LOOK_UP_WORK);
    translation **at = &entry_of(t, value)->translations;
    for (int path = side->id; *at && (*at)->side != side; path /= 2)
        at = &(*at)->branches[path % 2];
    if (!*at) {
        ct_spend(t->l->work, VALUE_WORK);
        *at = CT_NEW(t->kernel->c, translation);
        **at = (translation){.side = side, .of = value};
    }
    return *at;
}

ct_side *ct_root_side(ct_translator *t, ct_root which)
{
    return &t->roots[which];
}

ct_side *ct_fresh_root(ct_translator *t, const ct_side *like)
{
    ct_side *root = CT_NEW(t->kernel->c, ct_side);
    *root = *like;
    root->id = t->side_count++;
    root->first_inner = NULL;
    return root;
}

static ct_side *checking_side(ct_translator *t)
{
    return &t->roots[CHECKING_ROOT];
}

ct_side *ct_derive_side(ct_translator *t, ct_side *side, ct_side draft)
{
    return ct_intern_side(t->kernel->c, side, draft, &t->side_count);
}

ct_side *ct_first_iteration(ct_translator *t, ct_side *side, const ct_op *loop)
{
    ct_side first = {.kind = CT_FIRST_ITERATION, .loop = loop, .iteration = ct_number(t->l, 0)};
    return ct_derive_side(t, side, first);
}

ct_side *ct_next_iteration(ct_translator *t, ct_side *side, const ct_op *loop)
{
    ct_side next = {
        .kind = CT_NEXT_ITERATION, .loop = loop, .previous = ct_side_within(side, loop)};
    next.iteration = ct_offset(t->l, ct_place(t, side, loop), 1);
    return ct_derive_side(t, side, next);
}

bool ct_may_unroll(const ct_translator *t)
{
    return t->side_count < MAX_SIDES && !ct_is_spent(t->l->work);
}

ct_dependence ct_dependence_of(ct_translator *t, const ct_value *value)
{
    if (!t->dependences)
        t->dependences = ct_find_dependences(t->kernel, NULL, t->l->work);
    return t->dependences[value->id];
}

ct_var *ct_extent_variable(ct_translator *t, int index)
{
    ct_var_key key = {.kind = CT_VAR_INPUT, .label = {EXTENT, t->same_extent[index]}};
    return ct_variable(t->l, key, extent_range, NULL);
}

ct_var *ct_scalar_variable(ct_translator *t, int param)
{
    ct_var_key key = {.kind = CT_VAR_INPUT, .label = {SCALAR, param}};
    return ct_variable(t->l, key, ct_type_range(t->kernel->params.at[param].type), NULL);
}

const ct_sum *ct_segment_cut(ct_translator *t, ct_side *side, const ct_op *op, const ct_sum *index)
{
    const ct_sum *limit = ct_exact(t, side, op->operands[1]);
    return ct_cut(t->l, op->param, t->kernel->params.at[op->param].type, index, limit);
}

/* The start, the segment or the number within it of a SEGMENT_TILE's tile. One definition ties the
 * three together. */
static ct_var *segment_tile_place(ct_translator *t, ct_side *side, const ct_op *op, int result)
{
    ct_logic *l = t->l;
    const ct_sum *cuts = ct_exact(t, side, t->kernel->params.at[op->param].extents[0]);
    ct_wide last = ct_range(ct_exact(t, side, op->operands[1])).hi - 1;
    ct_wide highest[] = {last / op->width, last, ct_range(cuts).hi - 2};
    ct_var *vars[CT_COUNT_OF(highest)];
    for (int i = 0; i < CT_COUNT_OF(vars); i++) {
        ct_var_key key = {.kind = CT_VAR_PLACE, .label = {side->block, op->id, i}};
        vars[i] = ct_variable(l, key, (ct_interval){0, highest[i] < 0 ? 0 : highest[i]}, NULL);
    }
    if (vars[0]->definition)
        return vars[result];
    const ct_sum *block = ct_sum_of(l, vars[0]), *start = ct_sum_of(l, vars[1]);
    const ct_sum *segment = ct_sum_of(l, vars[CT_SEGMENT_NUMBER]), *next = ct_offset(l, segment, 1);
    const ct_sum *first = ct_segment_cut(t, side, op, segment);
    ct_formula *exists = ct_equal(l, ct_add_scaled(l, first, op->width, block), start);
    exists = ct_both(l, exists, ct_less(l, start, ct_segment_cut(t, side, op, next)));
    exists = ct_both(l, exists, ct_less(l, next, cuts));
    for (int i = 0; i < CT_COUNT_OF(vars); i++)
        vars[i]->definition = exists;
    return vars[result];
}

static const ct_sum *segment_tile_result(ct_translator *t, ct_side *side, const ct_value *value)
{
    const ct_op *op = value->op;
    if (value->index <= CT_SEGMENT_NUMBER)
        return ct_sum_of(t->l, segment_tile_place(t, side, op, value->index));
    const ct_sum *segment = ct_sum_of(t->l, segment_tile_place(t, side, op, CT_SEGMENT_NUMBER));
    return ct_segment_cut(t, side, op, ct_offset(t->l, segment, value->index == CT_SEGMENT_END));
}

static ct_var *open_place(ct_translator *t, ct_side *side, const ct_op *op)
{
    ct_logic *l = t->l;
    if (op->code == CT_OP_SEGMENT_TILE)
        return segment_tile_place(t, side, op, 1);
    int owner = op->code == CT_OP_PARTITION ? side->block : side->id;
    ct_var_key key = {.kind = CT_VAR_PLACE, .label = {owner, op->id}};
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

const ct_sum *ct_place(ct_translator *t, ct_side *side, const ct_op *op)
{
    side = ct_side_within(side, op);
    return side->loop == op ? side->iteration : ct_sum_of(t->l, open_place(t, side, op));
}

ct_formula *ct_place_exists(ct_translator *t, ct_side *side, const ct_op *op)
{
    side = ct_side_within(side, op);
    if (op->code == CT_OP_LOOP)
        return &t->l->always;
    if (side->loop != op)
        return open_place(t, side, op)->definition;
    const ct_sum *lo = ct_exact(t, side, op->operands[0]), *hi = ct_exact(t, side, op->operands[1]);
    return ct_less(t->l, ct_add_scaled(t->l, lo, op->width, side->iteration), hi);
}

ct_formula *ct_goes_on(ct_translator *t, ct_side *side, const ct_op *loop)
{
    ct_formula *again = ct_truth(t, side, loop->regions[0]->last->operands[0]);
    return ct_both(t->l, again, ct_place_exists(t, ct_next_iteration(t, side, loop), loop));
}

const ct_sum *ct_thread_lane(ct_translator *t, ct_side *side, int dim)
{
    int64_t width = t->kernel->partition.at[dim].op->width;
    if (width == 1)
        return ct_number(t->l, 0);
    ct_var_key key = {.kind = CT_VAR_PLACE, .label = {side->thread, -1 - dim}};
    return ct_sum_of(t->l, ct_variable(t->l, key, (ct_interval){0, width - 1}, NULL));
}

const ct_sum *ct_thread_number(ct_translator *t, ct_side *side)
{
    const ct_sum *number = ct_number(t->l, 0);
    for (int d = 0; d < t->kernel->partition.count; d++)
        number = ct_add_scaled(t->l, ct_thread_lane(t, side, d),
                               t->kernel->partition.at[d].op->width, number);
    return number;
}

const ct_sum *ct_warp_number(ct_translator *t, ct_side *side)
{
    return ct_divide_floor(t->l, ct_thread_number(t, side), CT_WARP_THREADS).quotient;
}

/* Only then may a value be given the bounds that it keeps in every iteration. */
static bool is_in_real_iteration(const ct_side *side, const ct_op *loop)
{
    return side->loop != loop || side->kind == CT_SAME_ITERATION;
}

/* Where the current tile of a PARTITION or FOR starts. */
static const ct_sum *tile_start(ct_translator *t, ct_side *side, const ct_op *op)
{
    const ct_sum *lo = ct_exact(t, side, op->operands[0]);
    const ct_sum *start = ct_add_scaled(t->l, lo, op->width, ct_place(t, side, op));
    if (ct_interval_within(ct_range(start), (ct_interval){-CT_PRODUCT_LIMIT, CT_PRODUCT_LIMIT}))
        return start;
    if (!is_in_real_iteration(side, op))
        return ct_wrap(t->l, start, CT_I64);
    ct_interval range = {ct_range(lo).lo, ct_range(ct_exact(t, side, op->operands[1])).hi - 1};
    return ct_bounded(t->l, start, range);
}

static const ct_sum *axis_end(ct_translator *t, ct_side *side, const ct_op *op)
{
    const ct_sum *start = ct_exact(t, side, op->operands[0]);
    const ct_sum *end = ct_exact(t, side, op->operands[1]);
    if (op->axis->width != 0)
        end = ct_minimum(t->l, ct_offset(t->l, start, op->axis->width), end);
    return ct_maximum(t->l, start, end);
}

/* A scalar is some function of the places that it depends on. A tile kernel's two sides are never
 * in one iteration, so there only blocks are worth the trouble. */
static const ct_sum *unknown(ct_translator *t, ct_side *side, const ct_value *value)
{
    const ct_kernel *kernel = t->kernel;
    ct_dependence dependence = ct_dependence_of(t, value);
    ct_dependence opaque = kernel->kind == CT_TILE_KERNEL ? ~CT_ON_BLOCKS : CT_ON_MEMORY;
    const ct_sum *places[8 * sizeof dependence];
    ct_var_key key = {.kind = CT_VAR_UNKNOWN, .label = {side->id, value->id}};
    if (value->axes.count == 0 && !(dependence & opaque) && !ct_is_spent(t->l->work)) {
        key = (ct_var_key){CT_VAR_FUNCTION, {CT_ARITH_COUNT, value->id}, 0, places};
        for (int d = 0; d < kernel->partition.count; d++) {
            if (dependence >> d & 1)
                places[key.argument_count++] = ct_place(t, side, kernel->partition.at[d].op);
            if (dependence >> (CT_MAX_PARTITION + d) & 1)
                places[key.argument_count++] = ct_thread_lane(t, side, d);
        }
        if (dependence & CT_ON_WARP)
            places[key.argument_count++] = ct_warp_number(t, side);
        const ct_op *outer = value->is_argument ? value->op : value->op->parent->owner;
        ct_spend_walk(t->l->work, outer);
        for (; outer; outer = outer->parent->owner)
            if (ct_is_loop(outer) && (dependence & ct_iteration_dependence(outer)))
                places[key.argument_count++] = ct_place(t, side, outer);
    }
    int64_t least, greatest;
    bool is_bounded = value->op->table && ct_bound_table(value->op->table, &least, &greatest);
    ct_interval range = is_bounded ? (ct_interval){least, greatest} : ct_type_range(value->type);
    return ct_sum_of(t->l, ct_variable(t->l, key, range, NULL));
}

static const ct_sum *read_only_load(ct_translator *t, ct_side *side, const ct_op *op)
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
    return !(ct_dependence_of(t, value) & (ct_iteration_dependence(loop) | CT_ON_MEMORY));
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

static ct_formula *passes_test(ct_translator *t, ct_side *side, const induction *how,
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
    ct_add_context(t, checking_side(t), region, &formulas);
    for (int i = 0; i < t->facts.count; i++)
        CT_PUSH(c, formulas, t->facts.at[i]);
    return ct_solve(t->solver, &formulas, CT_EARLY, &t->point) == CT_IMPOSSIBLE;
}

/* Proves by induction that every iteration passes the test, and that each which another follows
 * adds just the step, without wrapping. */
static bool holds_in_every_iteration(ct_translator *t, const ct_value *carried,
                                     const ct_value *next, const induction *guess)
{
    ct_logic *l = t->l;
    const ct_op *loop = carried->op;
    ct_formula *at_first = passes_test(t, checking_side(t), guess, loop->operands[carried->index]);
    if (!is_impossible_in(t, loop->parent, ct_negate(l, at_first)))
        return false;
    const ct_sum *now = ct_exact(t, checking_side(t), carried);
    const ct_sum *expected =
        ct_add_scaled(l, now, guess->sign, ct_exact(t, checking_side(t), guess->step));
    ct_formula *after = ct_equal(l, ct_exact(t, checking_side(t), next), expected);
    after = ct_both(l, after, passes_test(t, checking_side(t), guess, next));
    ct_formula *before = passes_test(t, checking_side(t), guess, carried);
    before = ct_both(l, before, ct_truth(t, checking_side(t), yielded(loop, 0, 0)));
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
    if (guess.test && holds_in_every_iteration(t, carried, next, &guess))
        return guess;
    guess.test = NULL;
    if (holds_in_every_iteration(t, carried, next, &guess))
        return guess;
    guess.may_wrap = true;
    return ct_mapped_by(next, CT_ADD) || ct_mapped_by(next, CT_SUB) ? guess : (induction){0};
}

static bool is_carried(const ct_value *value)
{
    return value->is_argument && ct_is_loop(value->op) &&
           value->index >= ct_first_carried(value->op);
}

static induction induction_of(ct_translator *t, ct_side *side, const ct_value *carried)
{
    if (side->thread == CHECKING_ROOT)
        return (induction){0};
    value_entry *entry = entry_of(t, carried);
    if (!entry->is_analysed)
        entry->induction = find_induction(t, carried);
    entry->is_analysed = true;
    return entry->induction;
}

bool ct_is_counter(ct_translator *t, const ct_value *carried)
{
    return induction_of(t, &t->roots[0], carried).step != NULL;
}

static const ct_sum *value_in_state(const ct_side *side, const ct_value *carried)
{
    if (side->loop != carried->op || !side->carried)
        return NULL;
    return side->carried[carried->index - ct_first_carried(carried->op)];
}

/* A `break` leaves a choice between the old value and the new, which going on decides. */
const ct_value *ct_carried_on(ct_translator *t, ct_side *side, const ct_op *loop, int index)
{
    const ct_value *next = yielded(loop, 0, 1 + index);
    while (ct_given_by(next, CT_OP_IF) || ct_mapped_by(next, CT_SELECT)) {
        const ct_op *choice = next->op;
        ct_formula *again = ct_truth(t, side, yielded(loop, 0, 0));
        ct_formula *condition = ct_truth(t, side, choice->operands[0]);
        int arm = !ct_plainly_implies(again, condition);
        if (arm == 1 && !ct_plainly_implies(again, ct_negate(t->l, condition)))
            break;
        next = choice->code == CT_OP_IF ? yielded(choice, arm, next->index)
                                        : choice->operands[1 + arm];
    }
    return next;
}

/* What a carried value was given, if the side knows the iteration before; else NULL. */
static translation *given_value(ct_translator *t, ct_side *side, const ct_value *carried)
{
    const ct_op *loop = carried->op;
    if (side->loop != loop)
        return NULL;
    if (side->kind == CT_FIRST_ITERATION)
        return translation_of(t, side, loop->operands[carried->index]);
    if (side->kind != CT_NEXT_ITERATION || induction_of(t, side, carried).step)
        return NULL;
    int index = carried->index - ct_first_carried(loop);
    return translation_of(t, side->previous, ct_carried_on(t, side->previous, loop, index));
}

static ct_symbolic translate_carried(ct_translator *t, ct_side *side, const ct_value *carried)
{
    translation *given = given_value(t, side, carried);
    if (given) {
        /* Through many iterations, anything but a constant grows into a large problem. */
        bool is_far = side->iteration->constant > MAX_SYMBOLIC_ITERATIONS;
        return is_far && !ct_constant_form(t->l, &given->value) ? (ct_symbolic){0} : given->value;
    }
    if (value_in_state(side, carried))
        return (ct_symbolic){.exact = value_in_state(side, carried)};
    induction how = induction_of(t, side, carried);
    if (!how.step)
        return (ct_symbolic){0};
    const ct_op *loop = carried->op;
    const ct_sum *step = ct_exact(t, side, how.step);
    const ct_sum *initial = ct_exact(t, side, loop->operands[carried->index]);
    bool is_exact;
    const ct_sum *travelled = ct_multiply(t->l, ct_place(t, side, loop), step, &is_exact);
    const ct_bounded_product *bound = entry_of(t, carried)->bound;
    if (bound && bound->step == how.step && is_exact && side->is_certain)
        travelled = ct_bound_product(t->l, travelled);
    if (how.may_wrap || !is_exact || !is_in_real_iteration(side, loop))
        return (ct_symbolic){.residue = ct_add_scaled_modular(t->l, initial, how.sign, travelled)};
    const ct_sum *value = ct_add_scaled(t->l, initial, how.sign, travelled);
    return (ct_symbolic){.exact = ct_bounded(t->l, value, ct_type_range(carried->type))};
}

static ct_symbolic *translated(ct_translator *t, ct_side *side, const ct_value *value);

static bool has_float_operand(const ct_op *op)
{
    for (int i = 0; i < op->operand_count; i++)
        if (ct_dtype_is_float(op->operands[i]->type))
            return true;
    return false;
}

static ct_symbolic translate_map(ct_translator *t, ct_side *side, const ct_value *value)
{
    const ct_op *op = value->op;
    ct_symbolic *operands[3] = {NULL, NULL, NULL};
    if (has_float_operand(op))
        return (ct_symbolic){0};
    for (int i = 0; i < op->operand_count; i++)
        operands[i] = translated(t, side, op->operands[i]);
    return ct_apply_operator(t->l, op->fn, value->type, operands,
                             entry_of(t, value)->bound && side->is_certain);
}

static ct_symbolic translate_if(ct_translator *t, ct_side *side, const ct_value *value)
{
    const ct_value *from[] = {value->op->operands[0], yielded(value->op, 0, value->index),
                              yielded(value->op, 1, value->index)};
    ct_symbolic *operands[3];
    for (int i = 0; i < 3; i++)
        operands[i] = translated(t, side, from[i]);
    return ct_apply_operator(t->l, CT_SELECT, value->type, operands, false);
}

/* Follows a loop whose every test is decided, as one that leaves a stride for the next loop. */
static ct_symbolic unroll_for_result(ct_translator *t, ct_side *side, const ct_value *result)
{
    const ct_op *loop = result->op;
    ct_side *iteration = ct_first_iteration(t, side, loop);
    ct_formula *runs = ct_place_exists(t, iteration, loop);
    if (runs->kind == CT_FALSE)
        return *translated(t, side, loop->operands[ct_first_carried(loop) + result->index]);
    for (int i = 0; runs->kind == CT_TRUE && i < CT_MAX_UNROLLED_ITERATIONS && ct_may_unroll(t);
         i++) {
        runs = ct_goes_on(t, iteration, loop);
        if (runs->kind == CT_FALSE)
            return *translated(t, iteration, yielded(loop, 0, 1 + result->index));
        iteration = ct_next_iteration(t, iteration, loop);
    }
    return (ct_symbolic){0};
}

static ct_symbolic translate_loop(ct_translator *t, ct_side *side, const ct_value *result)
{
    if (t->kernel->kind != CT_SIMT_KERNEL || t->unrolling_depth == MAX_UNROLLING_DEPTH ||
        side->thread == CHECKING_ROOT || !ct_is_uniform(ct_dependence_of(t, result)))
        return (ct_symbolic){0};
    t->unrolling_depth++;
    ct_symbolic found = unroll_for_result(t, side, result);
    t->unrolling_depth--;
    return ct_constant_form(t->l, &found) ? found : (ct_symbolic){0};
}

/* Gives nothing for what it does not understand. Its inputs have been translated. */
static ct_symbolic translate(ct_translator *t, ct_side *side, const ct_value *value)
{
    const ct_op *op = value->op;
    const ct_sum *exact = NULL;
    if (is_carried(value))
        return translate_carried(t, side, value);
    if (ct_is_loop(op) && !value->is_argument)
        return translate_loop(t, side, value);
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
        /* The number of an iteration in a range wider than 2^63 wraps. */
        exact = value->index == 0 ? ct_wrap(t->l, ct_place(t, side, op), CT_I64)
                                  : tile_start(t, side, op);
        break;
    case CT_OP_SEGMENT_TILE:
        exact = segment_tile_result(t, side, value);
        break;
    case CT_OP_SEGMENT:
        exact = ct_offset(t->l, ct_exact(t, side, op->operands[0]), value->index);
        exact = ct_segment_cut(t, side, op, exact);
        break;
    case CT_OP_AXIS:
        exact = value->index == 0 ? ct_place(t, side, op) : axis_end(t, side, op);
        break;
    case CT_OP_LANE:
        exact = ct_thread_lane(t, side, op->index);
        break;
    case CT_OP_LOAD:
        if (ct_array(t->kernel, op->param)->mode == CT_IN)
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

static void wait_for(ct_translator *t, ct_side *side, const ct_value *input)
{
    translation *wanted = translation_of(t, side, input);
    if (!wanted->is_done)
        CT_PUSH(t->kernel->c, t->waiting, wanted);
}

static void wait_for_inputs(ct_translator *t, ct_side *side, const ct_value *value)
{
    const ct_op *op = value->op;
    int count = 0;
    if (is_carried(value)) {
        const translation *given = given_value(t, side, value);
        const ct_value *step = given ? NULL : induction_of(t, side, value).step;
        if (given) {
            wait_for(t, given->side, given->of);
        } else if (step) {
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
               op->code == CT_OP_AXIS || op->code == CT_OP_SEGMENT || ct_is_partition(op)) {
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

static ct_symbolic *translated(ct_translator *t, ct_side *side, const ct_value *value)
{
    int base = t->waiting.count;
    wait_for(t, side, value);
    while (t->waiting.count > base) {
        int count = t->waiting.count;
        translation *top = t->waiting.at[count - 1];
        if (!top->is_done) {
            if (!ct_is_spent(t->l->work))
                wait_for_inputs(t, top->side, top->of);
            if (t->waiting.count > count)
                continue;
            if (!ct_is_spent(t->l->work))
                top->value = translate(t, top->side, top->of);
            if (!is_manageable(&top->value))
                top->value = (ct_symbolic){.exact = unknown(t, top->side, top->of)};
            top->value.type = top->of->type;
            top->is_done = true;
        }
        t->waiting.count--;
    }
    return &translation_of(t, side, value)->value;
}

const ct_sum *ct_exact(ct_translator *t, ct_side *side, const ct_value *value)
{
    return ct_exact_form(t->l, translated(t, side, value));
}

const ct_sum *ct_residue(ct_translator *t, ct_side *side, const ct_value *value)
{
    return ct_residue_form(t->l, translated(t, side, value));
}

void ct_substitute(ct_translator *t, ct_side *side, const ct_value *value, const ct_sum *exact)
{
    *translated(t, side, value) = (ct_symbolic){.type = value->type, .exact = exact};
}

ct_formula *ct_truth(ct_translator *t, ct_side *side, const ct_value *value)
{
    return ct_truth_form(t->l, translated(t, side, value));
}

/* Only for the carried values that something has asked about. */
static void add_loop_tests(ct_translator *t, ct_side *side, const ct_op *loop,
                           ct_formulas *formulas)
{
    for (int i = ct_first_carried(loop); i < loop->operand_count; i++) {
        ct_spend(t->l->work, LOOK_UP_WORK);
        const ct_value *carried = loop->regions[0]->arguments[i];
        const value_entry *entry = t->entries[carried->id];
        if (!entry || !entry->induction.test)
            continue;
        ct_formula *passes = passes_test(t, side, &entry->induction, carried);
        CT_PUSH(t->kernel->c, *formulas, passes);
    }
}

/* After each early exit, an IF repeats the condition of the IF around it. Gives only what is new.
 */
static const ct_value *own_condition(const ct_op *branch)
{
    const ct_op *outer = branch->parent->owner, *both = ct_mapped_by(branch->operands[0], CT_AND);
    bool is_in_first_arm = outer && outer->code == CT_OP_IF && branch->parent == outer->regions[0];
    for (int i = 0; both && is_in_first_arm && i < 2; i++)
        if (both->operands[i] == outer->operands[0])
            return both->operands[1 - i];
    return branch->operands[0];
}

ct_formula *ct_region_condition(ct_translator *t, ct_side *side, const ct_region *region)
{
    const ct_op *owner = region->owner;
    if (owner->code != CT_OP_IF)
        return owner->code == CT_OP_FOR ? ct_place_exists(t, side, owner) : &t->l->always;
    if (region == owner->regions[1])
        return ct_negate(t->l, ct_truth(t, side, owner->operands[0]));
    return ct_truth(t, side, own_condition(owner));
}

void ct_add_context(ct_translator *t, ct_side *side, const ct_region *region, ct_formulas *formulas)
{
    for (; region->owner; region = region->owner->parent) {
        const ct_op *owner = region->owner;
        ct_formula *fact = ct_region_condition(t, side, region);
        CT_PUSH(t->kernel->c, *formulas, fact);
        if (ct_is_loop(owner))
            add_loop_tests(t, side, owner, formulas);
        const ct_side *iteration = ct_side_within(side, owner);
        if (iteration->loop == owner && iteration->kind == CT_NEXT_ITERATION) {
            fact = ct_goes_on(t, iteration->previous, owner);
            CT_PUSH(t->kernel->c, *formulas, fact);
        }
    }
}

static void add_fact(ct_translator *t, ct_formula *fact)
{
    if (fact->kind == CT_TRUE)
        return;
    CT_PUSH(t->kernel->c, t->facts, fact);
    ct_learn_ranges(fact);
}

/* Two names become one variable, so that products and quotients of them are the same too. */
static void unite_extents(ct_translator *t, const ct_value *a, const ct_value *b)
{
    if (!ct_given_by(a, CT_OP_EXTENT) || !ct_given_by(b, CT_OP_EXTENT))
        return;
    int kept = t->same_extent[a->op->index], dropped = t->same_extent[b->op->index];
    for (int i = 0; i < t->kernel->extent_names.count; i++)
        if (t->same_extent[i] == dropped)
            t->same_extent[i] = kept;
}

static void equate_extents(ct_translator *t, const ct_value *a, const ct_value *b)
{
    const ct_sum *first = ct_exact(t, &t->roots[0], a);
    add_fact(t, ct_equal(t->l, first, ct_exact(t, &t->roots[0], b)));
}

/* Parameters that take one view have one shape. */
static void match_twins(ct_translator *t,
                        void (*match)(ct_translator *, const ct_value *, const ct_value *))
{
    const ct_param *params = t->kernel->params.at;
    for (int p = 0; p < t->kernel->params.count; p++)
        for (uint64_t twins = params[p].twins; twins; twins &= twins - 1)
            for (int d = 0; d < params[p].rank; d++)
                match(t, params[p].extents[d], params[__builtin_ctzll(twins)].extents[d]);
}

static void add_launch_facts(ct_translator *t)
{
    const ct_kernel *kernel = t->kernel;
    ct_logic *l = t->l;
    t->same_extent = CT_NEW_ARRAY(kernel->c, int, kernel->extent_names.count);
    for (int i = 0; i < kernel->extent_names.count; i++)
        t->same_extent[i] = i;
    match_twins(t, unite_extents);
    match_twins(t, equate_extents);
    for (int i = 0; i < kernel->requirements.count; i++)
        add_fact(t, ct_truth(t, &t->roots[0], kernel->requirements.at[i].condition));
    for (int d = 0; d < kernel->partition.count; d++) {
        ct_value *const *bounds = kernel->partition.at[d].op->operands;
        const ct_sum *lo = ct_exact(t, &t->roots[0], bounds[0]),
                     *hi = ct_exact(t, &t->roots[0], bounds[1]);
        add_fact(t, ct_in_range(l, lo, bound_range));
        add_fact(t, ct_in_range(l, hi, bound_range));
        add_fact(t, ct_less(l, lo, hi));
    }
    for (int p = 0; p < kernel->params.count; p++)
        for (int d = 0; d < kernel->params.at[p].rank; d++)
            add_fact(t, ct_in_range(l, ct_exact(t, &t->roots[0], kernel->params.at[p].extents[d]),
                                    extent_range));
}

const ct_formulas *ct_launch_facts(const ct_translator *t)
{
    return &t->facts;
}

ct_translator *ct_translator_create(const ct_kernel *kernel, ct_logic *l, ct_solver *solver)
{
    ct_translator *t = CT_NEW(kernel->c, ct_translator);
    *t = (ct_translator){.kernel = kernel, .l = l, .solver = solver};
    for (int i = 0; i <= CHECKING_ROOT; i++)
        t->roots[i] = (ct_side){
            .id = t->side_count++, .work = l->work, .block = i, .thread = i, .is_certain = true};
    t->roots[CT_THREAD_OF_SAME_BLOCK].block = CT_ONE_THREAD;
    t->entries = CT_NEW_ARRAY(kernel->c, value_entry *, kernel->value_count);
    ct_bounded_products products = ct_find_bounded_products(kernel);
    for (int i = 0; i < products.list.count; i++)
        entry_of(t, products.list.at[i].value)->bound = &products.list.at[i];
    add_launch_facts(t);
    return t;
}
