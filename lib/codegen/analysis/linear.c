/* Linear forms, and a small prover of inequalities between them. It decides which bounds checks and
 * masks can be dropped, so it may fail to prove but never proves falsely. */
#include "codegen/analysis/facts.h"

enum { SEARCH_DEPTH = 6, MAX_BOUNDS = 2 };

typedef struct {
    ct_value *value;
    int64_t plus;
} bound;

ct_linear ct_linear_atom(ct_value *value)
{
    return (ct_linear){.exact = true, .count = 1, .terms = {{value, 1}}};
}

static bool add_product(int64_t *sum, int64_t a, int64_t b)
{
    int64_t product;
    return !__builtin_mul_overflow(a, b, &product) && !__builtin_add_overflow(*sum, product, sum);
}

bool ct_linear_add(ct_linear *sum, const ct_linear *more, int64_t factor)
{
    sum->exact &= more->exact;
    for (int i = 0; i < more->count; i++) {
        int at = 0;
        while (at < sum->count && sum->terms[at].atom != more->terms[i].atom)
            at++;
        if (at == CT_MAX_LINEAR_TERMS)
            return false;
        if (at == sum->count)
            sum->terms[sum->count++] = (struct ct_linear_term){more->terms[i].atom, 0};
        if (!add_product(&sum->terms[at].factor, more->terms[i].factor, factor))
            return false;
        if (sum->terms[at].factor == 0)
            sum->terms[at] = sum->terms[--sum->count];
    }
    return add_product(&sum->constant, more->constant, factor);
}

bool ct_linear_add_value(const ct_facts *facts, ct_linear *sum, ct_value *value, int64_t factor)
{
    const ct_linear *form = &ct_facts_of(facts, value)->linear;
    ct_linear atom = ct_linear_atom(value);
    return ct_linear_add(sum, form->exact ? form : &atom, factor);
}

static bool is_range_start(const ct_value *value)
{
    return value->index == 1 &&
           (ct_is_partition(value->op) || (value->op->code == CT_OP_FOR && value->is_argument));
}

/* A range's lower or upper bound. A share of a range lies within the whole. */
static ct_value *range_bound(const ct_op *range, bool upper)
{
    if (range->code == CT_OP_SEGMENT_TILE)
        return range->results[CT_SEGMENT_START + upper];
    const ct_op *share = ct_given_by(range->operands[upper], CT_OP_SHARE);
    return (share && range->operands[upper]->index == upper ? share : range)->operands[upper];
}

static int axis_bounds(const ct_value *atom, bool upper, bound *bounds)
{
    ct_value *start = atom->op->operands[0], *limit = atom->op->operands[1];
    bool is_end = atom->index == 1;
    if (!upper) {
        bounds[0] = (bound){start, 0};
        return 1;
    }
    bounds[0] = (bound){start, atom->op->axis->width - !is_end};
    bounds[1] = (bound){limit, -!is_end};
    /* An empty tile ends at its start, which may be past the limit. */
    bool never_empty = is_range_start(start) && range_bound(start->op, true) == limit;
    return !is_end || never_empty ? 2 : 1;
}

/* Of a segment's number, start or end. */
static int segment_bounds(const ct_facts *facts, const ct_value *atom, bool upper, bound *bounds)
{
    const ct_op *op = atom->op;
    bool is_tile = op->code == CT_OP_SEGMENT_TILE, is_end = atom->index == op->result_count - 1;
    if (is_tile && atom->index <= CT_SEGMENT_NUMBER) {
        bounds[0] = (bound){facts->kernel->params.at[op->param].extents[0], -2};
        return upper && atom->index == CT_SEGMENT_NUMBER;
    }
    if (upper) { /* a negative limit counts as 0, and leaves no tile */
        bounds[0] = (bound){op->operands[1], 0};
        return is_tile || ct_facts_of(facts, op->operands[1])->range.lo >= 0;
    }
    bounds[0] = (bound){op->results[is_tile], is_tile};
    return is_end;
}

static int symbolic_bounds(const ct_facts *facts, const ct_value *atom, bool upper, bound *bounds)
{
    const ct_op *op = atom->op;
    if (is_range_start(atom)) {
        bounds[0] = (bound){range_bound(op, upper), -upper};
        return 1;
    }
    if (ct_reads_offsets(op))
        return segment_bounds(facts, atom, upper, bounds);
    if (op->code == CT_OP_AXIS)
        return axis_bounds(atom, upper, bounds);
    if (atom->type != CT_U64 && ct_mapped_by(atom, upper ? CT_MIN : CT_MAX)) {
        bounds[0] = (bound){op->operands[0], 0};
        bounds[1] = (bound){op->operands[1], 0};
        return 2;
    }
    return 0;
}

/* Replaces the latest atom by each of its bounds in turn; those mention only earlier atoms. */
static bool search(const ct_facts *facts, const ct_linear *goal, int depth)
{
    if (goal->count == 0)
        return goal->constant >= 0;
    int latest = 0;
    for (int i = 1; i < goal->count; i++)
        if (ct_facts_of(facts, goal->terms[i].atom)->order >
            ct_facts_of(facts, goal->terms[latest].atom)->order)
            latest = i;
    struct ct_linear_term term = goal->terms[latest];
    ct_linear rest = *goal;
    rest.terms[latest] = rest.terms[--rest.count];

    ct_range range = ct_facts_of(facts, term.atom)->range;
    ct_linear next = rest;
    if (add_product(&next.constant, term.factor, term.factor > 0 ? range.lo : range.hi) &&
        search(facts, &next, depth))
        return true;

    bound bounds[MAX_BOUNDS];
    int count = depth > 0 ? symbolic_bounds(facts, term.atom, term.factor < 0, bounds) : 0;
    for (int i = 0; i < count; i++) {
        next = rest;
        if (ct_linear_add_value(facts, &next, bounds[i].value, term.factor) &&
            add_product(&next.constant, term.factor, bounds[i].plus) &&
            search(facts, &next, depth - 1))
            return true;
    }
    return false;
}

bool ct_proves_nonnegative(const ct_facts *facts, const ct_linear *goal)
{
    return goal->exact && search(facts, goal, SEARCH_DEPTH);
}

bool ct_proves_at_most(const ct_facts *facts, ct_value *x, int64_t gap, ct_value *y)
{
    ct_linear goal = {.constant = -gap, .exact = true};
    return ct_linear_add_value(facts, &goal, y, 1) && ct_linear_add_value(facts, &goal, x, -1) &&
           ct_proves_nonnegative(facts, &goal);
}
