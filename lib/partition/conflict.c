/* Searches for a small collision, and prints it only if a replay confirms it. */
#include "partition/conflict.h"

#include "partition/replay.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_REFINEMENTS = 6, WITNESS_STEPS = 1000 };

typedef struct {
    ct_moment moments[CT_SIDES];
    ct_replayed replayed[CT_SIDES];
} witness;

/* A variable that the query did not reach may take any value in its range. */
static int64_t value_at(const ct_prover *p, const ct_point *point, ct_var *var)
{
    ct_wide value;
    if (!ct_evaluate_sum(point, ct_sum_of(p->l, var), &value))
        value = var->range.lo > 0 ? var->range.lo : var->range.hi < 0 ? var->range.hi : 0;
    return (int64_t)value;
}

static void read_place(const ct_prover *p, const ct_point *point, int side, const ct_op *op,
                       ct_moment *moment)
{
    moment->places[op->id] = value_at(p, point, ct_place_variable(p->translator, side, op));
}

static void read_moment(const ct_prover *p, const ct_point *point, int side, const ct_op *access,
                        ct_moment *moment)
{
    const ct_kernel *kernel = p->kernel;
    for (int i = 0; i < kernel->extent_names.count; i++)
        moment->extents[i] = value_at(p, point, ct_extent_variable(p->translator, i));
    for (int i = 0; i < kernel->params.count; i++) {
        const ct_param *param = &kernel->params.at[i];
        if (param->mode == CT_SCALAR && !ct_dtype_is_float(param->type))
            moment->scalars[i] = ct_bits_from_int(
                param->type, value_at(p, point, ct_scalar_variable(p->translator, i)));
    }
    for (int d = 0; d < kernel->partition.count; d++)
        read_place(p, point, side, kernel->partition.at[d].op, moment);
    for (const ct_op *outer = access->parent->owner; outer; outer = outer->parent->owner)
        if (outer->code != CT_OP_IF)
            read_place(p, point, side, outer, moment);
    ct_axes axes = ct_access_axes(kernel, access);
    for (int i = 0; i < axes.count; i++)
        read_place(p, point, side, axes.at[i]->op, moment);
}

static bool confirm(const ct_prover *p, const ct_op *const *accesses, const ct_point *point,
                    witness *w)
{
    for (int side = 0; side < CT_SIDES; side++) {
        read_moment(p, point, side, accesses[side], &w->moments[side]);
        w->replayed[side] = (ct_replayed){0};
        if (!ct_replay(p->kernel, accesses[side], &w->moments[side], &w->replayed[side]))
            return false;
    }
    const ct_replayed *a = &w->replayed[0], *b = &w->replayed[1];
    return memcmp(a->element, b->element, sizeof a->element) == 0 &&
           memcmp(a->starts, b->starts, sizeof a->starts) != 0;
}

/* If `point` has a product wrong, says what it is when all factors but one are as they are there.
 */
static ct_formula *correct_product(ct_logic *l, const ct_point *point, int column)
{
    ct_var *product = point->vars[column];
    const ct_sum *const *factors = product->key.arguments;
    int free = product->key.argument_count - 1;
    while (free > 0 && factors[free]->is_shared)
        free--;
    ct_formula *as_there = &l->always;
    ct_wide fixed = 1, value, actual;
    for (int i = 0; i < product->key.argument_count; i++) {
        if (i == free)
            continue;
        if (!ct_evaluate_sum(point, factors[i], &value) ||
            __builtin_mul_overflow(fixed, value, &fixed) || fixed > INT32_MAX || fixed < INT32_MIN)
            return NULL;
        as_there = ct_both(l, as_there, ct_equal(l, factors[i], ct_number(l, value)));
    }
    const ct_sum *linear = ct_scale(l, fixed, factors[free]);
    if (!ct_evaluate_sum(point, linear, &actual) || actual == point->values[column])
        return NULL;
    /* In this order, so that the search tries those factors before it moves on. */
    ct_formula *corrected = ct_both(l, as_there, ct_equal(l, ct_sum_of(l, product), linear));
    return ct_either(l, corrected, ct_negate(l, as_there));
}

static bool correct_products(const ct_prover *p, const ct_point *point, ct_formulas *formulas)
{
    int count = formulas->count;
    for (int i = 0; i < point->count; i++) {
        ct_formula *correction =
            point->vars[i]->key.kind == CT_VAR_PRODUCT ? correct_product(p->l, point, i) : NULL;
        if (correction)
            CT_PUSH(p->l->c, *formulas, correction);
    }
    return formulas->count > count;
}

/* Keeps the inputs within `inputs`, and read-only data at zero, as a replay has it. */
static ct_formula *confine(ct_logic *l, const ct_point *point, ct_interval inputs)
{
    ct_formula *all = &l->always;
    for (int i = 0; i < point->count; i++) {
        ct_var_kind kind = point->vars[i]->key.kind;
        if (kind == CT_VAR_INPUT || kind == CT_VAR_LOAD) {
            ct_interval range = kind == CT_VAR_INPUT ? inputs : (ct_interval){0, 0};
            all = ct_both(l, all, ct_in_range(l, ct_sum_of(l, point->vars[i]), range));
        }
    }
    return all;
}

static bool find_witness(const ct_prover *p, const ct_op *const *accesses, ct_formulas *collision,
                         const ct_point *first, witness *w)
{
    static const ct_interval boxes[] = {{0, 4096}, {-4096, 4096}, {-CT_UNBOUNDED, CT_UNBOUNDED}};
    ct_point *point = CT_NEW(p->l->c, ct_point);
    int box_at = collision->count;
    CT_PUSH(p->l->c, *collision, NULL);
    for (int box = 0, refinements = 0; box < CT_COUNT_OF(boxes);) {
        collision->at[box_at] = confine(p->l, first, boxes[box]);
        ct_verdict verdict = ct_solve(p->solver, collision, true, point);
        if (verdict == CT_POSSIBLE && confirm(p, accesses, point, w))
            return true;
        if (verdict == CT_IMPOSSIBLE)
            box++;
        else if (verdict == CT_UNDECIDED || refinements++ == MAX_REFINEMENTS ||
                 !correct_products(p, point, collision))
            break;
    }
    return confirm(p, accesses, first, w);
}

static void describe_block(const ct_kernel *kernel, const witness *w, int side, ct_text *text)
{
    for (int d = 0; d < kernel->partition.count; d++) {
        const ct_partition *partition = &kernel->partition.at[d];
        ct_append(kernel->c, text, "%s%s%s = %" PRId64, d == 0 ? "(" : ", ", partition->name,
                  partition->axis ? ".block" : "",
                  partition->axis ? w->moments[side].places[partition->op->id]
                                  : w->replayed[side].starts[d]);
    }
    ct_append(kernel->c, text, ")");
}

static void describe_launch(const ct_kernel *kernel, const witness *w, ct_text *text)
{
    ct_compilation *c = kernel->c;
    const char *separator = " when ";
    for (int i = 0; i < kernel->extent_names.count; i++, separator = ", ")
        ct_append(c, text, "%s%s = %" PRId64, separator, kernel->extent_names.at[i],
                  w->moments[0].extents[i]);
    for (int i = 0; i < kernel->params.count; i++) {
        const ct_param *param = &kernel->params.at[i];
        ct_bits bits = w->moments[0].scalars[i];
        if (param->mode != CT_SCALAR)
            continue;
        if (ct_dtype_is_signed(param->type))
            ct_append(c, text, "%s%s = %" PRId64, separator, param->name,
                      ct_bits_to_int(param->type, bits));
        else
            ct_append(c, text, "%s%s = %" PRIu64, separator, param->name, bits);
        separator = ", ";
    }
    if (w->replayed[0].read_data || w->replayed[1].read_data)
        ct_append(c, text, ", if read-only tensors hold zeros");
}

static void report_witness(const ct_kernel *kernel, const ct_param *tensor, const witness *w)
{
    ct_text text = {0};
    describe_block(kernel, w, 0, &text);
    ct_append(kernel->c, &text, " and ");
    describe_block(kernel, w, 1, &text);
    ct_append(kernel->c, &text, " both reach %s", tensor->name);
    for (int d = 0; d < tensor->rank; d++)
        ct_append(kernel->c, &text, "%s%" PRId64, d == 0 ? "[" : ", ", w->replayed[0].element[d]);
    ct_append(kernel->c, &text, "]");
    describe_launch(kernel, w, &text);
    ct_report(kernel->c, CT_NOTE, (ct_loc){0}, "blocks %s", text.data);
}

static void suggest_remedy(const ct_prover *p, const ct_op *store, const witness *w)
{
    const ct_kernel *kernel = p->kernel;
    const ct_param *tensor = &kernel->params.at[store->param];
    ct_dependence dependence = 0;
    for (int d = 0; d < tensor->rank; d++)
        dependence |= ct_dependence_of(p->translator, store->operands[d]);
    for (int d = 0; w && d < kernel->partition.count; d++) {
        const ct_partition *partition = &kernel->partition.at[d];
        if (dependence >> d & 1 || w->replayed[0].starts[d] == w->replayed[1].starts[d])
            continue;
        ct_report(kernel->c, CT_NOTE, (ct_loc){0},
                  "the index does not depend on '%s': loop over it instead of partitioning it, "
                  "let only one block along it write, or declare '%s' as 'atomic'",
                  partition->name, tensor->name);
        return;
    }
    if (!w || w->replayed[0].read_data)
        ct_report(kernel->c, CT_NOTE, (ct_loc){0},
                  "if the index depends on data, or blocks may share elements, declare '%s' as "
                  "'atomic'",
                  tensor->name);
}

void ct_report_conflict(const ct_prover *p, const ct_op *const accesses[CT_SIDES],
                        ct_formulas *collision)
{
    const ct_kernel *kernel = p->kernel;
    ct_compilation *c = kernel->c;
    const ct_param *tensor = &kernel->params.at[accesses[0]->param];
    witness *w = CT_NEW(c, witness);
    for (int side = 0; side < CT_SIDES; side++)
        w->moments[side].places = CT_NEW_ARRAY(c, int64_t, kernel->op_count);

    int steps_left = ct_solver_steps_left(p->solver);
    ct_point *point = CT_NEW(c, ct_point);
    ct_solver_allow(p->solver, WITNESS_STEPS);
    ct_verdict verdict = ct_solve(p->solver, collision, false, point);
    if (verdict != CT_POSSIBLE || !find_witness(p, accesses, collision, point, w))
        w = NULL;
    ct_solver_allow(p->solver, steps_left);

    bool reads = accesses[1]->code == CT_OP_LOAD;
    const char *format = reads ? "a block may read an element of '%s' that another block writes"
                               : "two blocks may write the same element of '%s'";
    if (!w)
        format = reads ? "cannot prove that no block reads an element of '%s' that another writes"
                       : "cannot prove that blocks write different elements of '%s'";
    ct_report(c, CT_ERROR, accesses[0]->loc, format, tensor->name);
    if (accesses[1] != accesses[0])
        ct_report(c, CT_NOTE, accesses[1]->loc, "the %s is here", reads ? "read" : "other write");
    if (w)
        report_witness(kernel, tensor, w);
    if (verdict != CT_POSSIBLE)
        ct_report(
            c, CT_NOTE, (ct_loc){0},
            "the proof reached its limit on work: simplify the indices, or use fewer accesses");
    if (tensor->mode != CT_ATOMIC)
        suggest_remedy(p, accesses[0], w);
}
