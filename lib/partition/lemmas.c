/* Each lemma is a small query, and makes the later ones smaller. With
 *
 *     group = p / (8 * n);  height = min(m - 8 * group, 8);  rest = p % (8 * n);
 *     y[8 * group + rest % height, rest / height] = ...
 *
 * the first lemmas are about one block: no value wraps, and each divisor is positive. So the
 * divisions lose their cases. The others are about two blocks that meet: they have one `group`. The
 * second block then takes the first's, and so its `height` too, which leaves an ordinary radix. */
#include "partition/lemmas.h"

#include <string.h>

enum { MAX_VALUES = 256, MAX_DEPTH = 48, VISIT_WORK = 40 };

typedef enum { NOT_ASKED, HOLDS, UNPROVED } status;

/* The lemmas hold wherever the value is computed. */
typedef struct {
    status divides_naturals;
    bool may_wrap;
    bool was_bounded;
    const ct_sum *ceiling; /* what a quotient is less than; may be NULL */
    int listed_in;
    int equal_in; /* the question in which both sides were shown to have one value */
} value_facts;

/* The integers that an access's indices are made of, each after its inputs. */
typedef struct {
    const ct_op *access;
    int count;
    const ct_value *at[MAX_VALUES];
} slice;

struct ct_lemmas {
    ct_prover *p;
    value_facts *facts; /* by value id; NULL until they are needed */
    int listings, questions;
    slice slices[CT_SIDES];
    ct_formula *known[CT_SIDES]; /* what the sides' translations leave unsaid */
    const ct_op *doubtful;
};

ct_lemmas *ct_lemmas_create(ct_prover *p)
{
    ct_lemmas *m = CT_NEW(p->kernel->c, ct_lemmas);
    m->p = p;
    return m;
}

static void list_value(ct_lemmas *m, slice *s, const ct_value *value, int depth)
{
    value_facts *facts = &m->facts[value->id];
    if (facts->listed_in == m->listings || depth == MAX_DEPTH || s->count == MAX_VALUES)
        return;
    facts->listed_in = m->listings;
    ct_spend(m->p->l->work, VISIT_WORK);
    const ct_op *op = value->op;
    for (int arm = 0; op->code == CT_OP_IF && arm < 2; arm++)
        list_value(m, s, op->regions[arm]->last->operands[value->index], depth + 1);
    int inputs = op->code == CT_OP_FOR && value->is_argument ? 2 : 0;
    if (op->code == CT_OP_MAP || op->code == CT_OP_BROADCAST || op->code == CT_OP_AXIS ||
        op->code == CT_OP_IF)
        inputs = op->operand_count;
    for (int i = 0; i < inputs; i++)
        list_value(m, s, op->operands[i], depth + 1);
    if (ct_dtype_is_integer(value->type) && value->type != CT_BOOL && s->count < MAX_VALUES)
        s->at[s->count++] = value;
}

static void list_slice(ct_lemmas *m, slice *s, const ct_op *access)
{
    const ct_kernel *kernel = m->p->kernel;
    if (!m->facts)
        m->facts = CT_NEW_ARRAY(kernel->c, value_facts, kernel->value_count);
    m->listings++;
    s->access = access;
    s->count = 0;
    for (int d = 0; d < kernel->params.at[access->param].rank; d++)
        list_value(m, s, access->operands[d], 0);
}

static bool is_division(const ct_value *value)
{
    return ct_mapped_by(value, CT_DIV) || ct_mapped_by(value, CT_REM);
}

bool ct_has_varying_divisor(ct_lemmas *m, const ct_op *access)
{
    slice *s = &m->slices[0];
    list_slice(m, s, access);
    for (int i = 0; i < s->count; i++)
        if (is_division(s->at[i]) &&
            !ct_exact(m->p->translator, m->p->sides[0], s->at[i]->op->operands[1])->is_shared)
            return true;
    return false;
}

static const ct_region *region_of(const ct_value *value)
{
    return value->is_argument ? value->op->regions[0] : value->op->parent;
}

/* One in an arm of `?:` need not be. */
static bool is_computed_for(const ct_lemmas *m, const ct_value *value, const ct_op *access)
{
    return ct_climb_to(m->p->l->work, region_of(value), access) != NULL;
}

/* Whether the lemma holds wherever the value is computed. */
static bool holds_for(ct_lemmas *m, int side, const ct_value *value, ct_formula *lemma)
{
    ct_prover *p = m->p;
    p->query.count = 0;
    ct_suppose(p, ct_negate(p->l, lemma));
    ct_add_context(p->translator, p->sides[side], region_of(value), &p->query);
    ct_suppose_block(p, side);
    ct_suppose_launch(p);
    return ct_is_refuted(p, CT_HASTY);
}

/* Whether `quotient` is less than `factor`, which is an extent or the like. */
static void try_ceiling(ct_lemmas *m, int side, const ct_value *quotient, const ct_sum *factor)
{
    ct_prover *p = m->p;
    value_facts *facts = &m->facts[quotient->id];
    if (facts->ceiling || !ct_lone_variable(factor))
        return;
    const ct_sum *a = ct_exact(p->translator, p->sides[side], quotient->op->operands[0]);
    const ct_sum *b = ct_exact(p->translator, p->sides[side], quotient->op->operands[1]);
    ct_formula *is_below = ct_less(p->l, a, ct_distribute(p->l, b, ct_lone_variable(factor)));
    if (holds_for(m, side, quotient, is_below))
        facts->ceiling = factor;
}

/* `rest / height` is less than `n`. The candidates are the factors of the shared divisors before.
 */
static void find_ceiling(ct_lemmas *m, int side, const ct_value *quotient)
{
    const slice *s = &m->slices[side];
    for (int i = 0; s->at[i] != quotient; i++) {
        if (!is_division(s->at[i]) || !is_computed_for(m, s->at[i], quotient->op))
            continue;
        const ct_sum *divisor =
            ct_exact(m->p->translator, m->p->sides[side], s->at[i]->op->operands[1]);
        if (!divisor->is_shared || divisor->count != 1)
            continue;
        ct_var *var = divisor->addends[0].var;
        if (var->key.kind != CT_VAR_PRODUCT)
            try_ceiling(m, side, quotient, ct_sum_of(m->p->l, var));
        for (int j = 0; var->key.kind == CT_VAR_PRODUCT && j < var->key.argument_count; j++)
            try_ceiling(m, side, quotient, var->key.arguments[j]);
    }
}

static void simplify_division(ct_lemmas *m, int side, const ct_value *value)
{
    ct_logic *l = m->p->l;
    ct_translator *t = m->p->translator;
    ct_side *root = m->p->sides[side];
    value_facts *facts = &m->facts[value->id];
    const ct_sum *zero = ct_number(l, 0), *a = ct_exact(t, root, value->op->operands[0]);
    const ct_sum *b = ct_exact(t, root, value->op->operands[1]);
    ct_formula *signs = ct_at_most(l, zero, a);
    signs = ct_both(l, signs, ct_less(l, zero, b));
    if (facts->divides_naturals == NOT_ASKED)
        facts->divides_naturals = holds_for(m, side, value, signs) ? HOLDS : UNPROVED;
    if (facts->divides_naturals == UNPROVED) {
        if (!m->doubtful && b->is_shared && ct_range(b).lo < 0)
            m->doubtful = value->op;
        return;
    }
    ct_division d = ct_divide_naturals(l, a, b);
    ct_substitute(t, root, value, value->op->fn == CT_DIV ? d.quotient : d.remainder);
    if (value->op->fn == CT_DIV && !b->is_shared && !facts->was_bounded) {
        facts->was_bounded = true;
        find_ceiling(m, side, value);
    }
    if (facts->ceiling)
        m->known[side] = ct_both(l, m->known[side], ct_less(l, d.quotient, facts->ceiling));
}

static void drop_wrapping(ct_lemmas *m, int side, const ct_value *value)
{
    ct_logic *l = m->p->l;
    ct_translator *t = m->p->translator;
    ct_side *root = m->p->sides[side];
    value_facts *facts = &m->facts[value->id];
    const ct_sum *residue = ct_residue(t, root, value);
    ct_interval whole = ct_type_range(value->type);
    if (facts->may_wrap || ct_interval_within(ct_range(residue), whole))
        return;
    /* This is about one sum, and another side's may differ by 2^64, so it is proved each time. */
    ct_formula *fits = ct_implies(l, m->known[side], ct_in_range(l, residue, whole));
    facts->may_wrap = !holds_for(m, side, value, fits);
    if (!facts->may_wrap)
        ct_substitute(t, root, value, ct_bounded(l, residue, whole));
}

/* Starts the side afresh. */
static void translate_slice(ct_lemmas *m, int side)
{
    ct_prover *p = m->p;
    const slice *s = &m->slices[side];
    m->known[side] = &p->l->always;
    p->sides[side] = ct_fresh_root(p->translator, p->sides[side]);
    for (int i = 0; i < s->count; i++) {
        const ct_value *value = s->at[i];
        if (!is_computed_for(m, value, s->access))
            continue;
        (is_division(value) ? simplify_division : drop_wrapping)(m, side, value);
        if (side == 0 || m->facts[value->id].equal_in != m->questions)
            continue;
        const ct_sum *first = ct_exact(p->translator, p->sides[0], value);
        const ct_sum *own = ct_exact(p->translator, p->sides[1], value);
        m->known[1] = ct_both(p->l, m->known[1], ct_equal(p->l, first, own));
        ct_substitute(p->translator, p->sides[1], value, first);
    }
}

/* A quotient that both accesses use. */
static bool is_worth_comparing(const ct_lemmas *m, const ct_value *value)
{
    return (ct_mapped_by(value, CT_DIV) || ct_mapped_by(value, CT_SHR)) &&
           m->facts[value->id].listed_in == m->listings &&
           is_computed_for(m, value, m->slices[0].access) &&
           is_computed_for(m, value, m->slices[1].access);
}

bool ct_refute_by_lemmas(ct_lemmas *m, const ct_op *const accesses[CT_SIDES],
                         void (*suppose_race)(void *), void *context)
{
    ct_prover *p = m->p;
    ct_side *outside[CT_SIDES] = {p->sides[0], p->sides[1]};
    m->questions++;
    m->doubtful = NULL;
    for (int side = 0; side < CT_SIDES; side++) {
        list_slice(m, &m->slices[side], accesses[side]);
        translate_slice(m, side);
    }
    for (int i = 0; i < m->slices[0].count; i++) {
        const ct_value *value = m->slices[0].at[i];
        if (!is_worth_comparing(m, value))
            continue;
        const ct_sum *first = ct_exact(p->translator, p->sides[0], value);
        const ct_sum *second = ct_exact(p->translator, p->sides[1], value);
        if (first == second)
            continue;
        p->query.count = 0;
        ct_suppose(p, ct_negate(p->l, ct_equal(p->l, first, second)));
        suppose_race(context);
        ct_suppose(p, ct_both(p->l, m->known[1], m->known[0]));
        if (ct_is_refuted(p, CT_EARLY)) {
            m->facts[value->id].equal_in = m->questions;
            translate_slice(m, 1);
        }
    }
    p->query.count = 0;
    ct_suppose(p, ct_both(p->l, m->known[1], m->known[0]));
    suppose_race(context);
    if (!ct_is_refuted(p, CT_FINAL))
        return false;
    m->doubtful = NULL;
    memcpy(p->sides, outside, sizeof outside);
    return true;
}

void ct_note_doubtful_divisor(ct_lemmas *m)
{
    if (m->doubtful)
        ct_report(m->p->kernel->c, CT_NOTE, m->doubtful->loc,
                  "this divisor may be negative: if it never is, say so with 'requires'");
    m->doubtful = NULL;
}
