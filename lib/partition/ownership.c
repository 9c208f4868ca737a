/* Asks, for each store and each other access to its tensor, whether two blocks can meet there.
 *
 * Accesses are sorted into a tree whose nodes each cover all that is below them. Most trees are
 * cleared at the root, so a kernel with many accesses does not pay for every pair. */
#include "partition/conflict.h"
#include "partition/partition.h"
#include "partition/replay.h"

#include <stdlib.h>

enum { MAX_STEPS = 20000, MAX_COMPARISONS = 200000 };

typedef struct {
    const ct_op *op;
    uint64_t family; /* equal for accesses whose indices differ by offsets that blocks share */
    ct_wide offset;
} access;

/* Some accesses, and what holds for each of them. */
typedef struct group {
    const access *members;
    int count;
    const ct_sum *indices[CT_SIDES][CT_MAX_RANK]; /* residues; NULL where they differ too much */
    const ct_region *region;
    const ct_value *mask;
    struct group *halves[2];
} group;

typedef struct {
    ct_prover p;
    const ct_param *tensor;
    int offset_count, comparisons;
    ct_formulas query;
    ct_point point;
} checker;

static access describe_access(checker *k, const ct_op *op)
{
    access described = {.op = op};
    for (int d = 0; d < k->tensor->rank; d++) {
        const ct_sum *index = ct_residue(k->p.translator, 0, op->operands[d]);
        for (int i = 0; i < index->count; i++) {
            const ct_addend *addend = &index->addends[i];
            if (!addend->var->is_shared)
                described.family = (described.family * 1000003 + (uint64_t)addend->var->id) * 8191 +
                                   (uint64_t)addend->factor;
        }
        described.family *= 31;
        described.offset += index->constant;
    }
    return described;
}

static int compare_accesses(const void *left, const void *right)
{
    const access *a = left, *b = right;
    if (a->family != b->family)
        return a->family < b->family ? -1 : 1;
    if (a->offset != b->offset)
        return a->offset < b->offset ? -1 : 1;
    return a->op->id - b->op->id;
}

/* If the members' indices lie along a line, as with `i`, `i + N` and `i + 3 * N`, gives the whole
 * stretch of it. */
static const ct_sum *cover_indices(checker *k, const group *g, int side, int dim)
{
    ct_logic *l = k->p.l;
    const ct_sum *first = ct_residue(k->p.translator, side, g->members[0].op->operands[dim]);
    const ct_sum *direction = NULL;
    ct_interval reach = {0, 0};
    ct_wide stride = 0;
    for (int i = 1; i < g->count; i++) {
        const ct_sum *index = ct_residue(k->p.translator, side, g->members[i].op->operands[dim]);
        if (index == first)
            continue;
        const ct_sum *apart = ct_minus(l, index, first);
        ct_wide distance = ct_content(apart);
        if ((apart->count ? apart->addends[0].factor : apart->constant) < 0)
            distance = -distance;
        const ct_sum *unit = ct_divide_exactly(l, apart, distance);
        if (!unit->is_shared || (direction && unit != direction))
            return NULL;
        direction = unit;
        reach = ct_interval_join(reach, (ct_interval){distance, distance});
        stride = ct_gcd(stride, distance);
    }
    if (!direction)
        return first;
    ct_var_key key = {.kind = CT_VAR_UNKNOWN, .label = {-1, k->offset_count++}};
    ct_var *steps = ct_variable(l, key, (ct_interval){reach.lo / stride, reach.hi / stride}, NULL);
    bool is_exact;
    return ct_add_scaled_modular(l, first, stride,
                                 ct_multiply(l, ct_sum_of(l, steps), direction, &is_exact));
}

static bool encloses(const ct_region *outer, const ct_region *region)
{
    while (region != outer && region->owner)
        region = region->owner->parent;
    return region == outer;
}

static group *make_group(checker *k, const access *members, int count)
{
    const ct_kernel *kernel = k->p.kernel;
    group *g = CT_NEW(kernel->c, group);
    *g = (group){.members = members, .count = count, .region = members[0].op->parent};
    g->mask = ct_access_mask(kernel, members[0].op);
    for (int i = 1; i < count; i++) {
        while (!encloses(g->region, members[i].op->parent))
            g->region = g->region->owner->parent;
        if (ct_access_mask(kernel, members[i].op) != g->mask)
            g->mask = NULL;
    }
    for (int side = 0; side < CT_SIDES; side++)
        for (int d = 0; d < k->tensor->rank; d++)
            g->indices[side][d] = cover_indices(k, g, side, d);
    return g;
}

/* Splits between families if it can, as near the middle as it can. */
static void split_group(checker *k, group *g)
{
    if (g->halves[0])
        return;
    int middle = g->count / 2, at = 0;
    for (int i = 1; i < g->count; i++)
        if (g->members[i].family != g->members[i - 1].family &&
            (at == 0 || abs(i - middle) < abs(at - middle)))
            at = i;
    at = at == 0 ? middle : at;
    g->halves[0] = make_group(k, g->members, at);
    g->halves[1] = make_group(k, g->members + at, g->count - at);
}

typedef enum { UNRELATED, BLOCK_NUMBER, IN_OWN_RANGE } relation;

static relation relate_to_block(checker *k, int side, const ct_sum *index, const ct_partition *grid)
{
    ct_translator *t = k->p.translator;
    if (!index)
        return UNRELATED;
    if (index == ct_exact(t, side, grid->op->results[1]))
        return IN_OWN_RANGE;
    if (index == ct_exact(t, side, grid->op->results[0]))
        return BLOCK_NUMBER;
    bool is_position = grid->axis && index == ct_exact(t, side, grid->axis->op->results[0]);
    return is_position ? IN_OWN_RANGE : UNRELATED;
}

/* The common case, which needs no solver: in some dimension both use the partition's own index. */
static bool plainly_separates(checker *k, const group *a, const group *b, const ct_partition *grid)
{
    for (int d = 0; d < k->tensor->rank; d++) {
        relation first = relate_to_block(k, 0, a->indices[0][d], grid);
        if (first != UNRELATED && first == relate_to_block(k, 1, b->indices[1][d], grid))
            return true;
    }
    return false;
}

static ct_formula *blocks_differ(checker *k, const group *a, const group *b)
{
    ct_logic *l = k->p.l;
    ct_formula *differ = &l->never;
    for (int d = 0; d < k->p.kernel->partition.count; d++) {
        const ct_partition *grid = &k->p.kernel->partition.at[d];
        if (plainly_separates(k, a, b, grid))
            continue;
        const ct_sum *first = ct_sum_of(l, ct_place_variable(k->p.translator, 0, grid->op));
        const ct_sum *second = ct_sum_of(l, ct_place_variable(k->p.translator, 1, grid->op));
        differ = ct_either(l, differ, ct_less(l, first, second));
        if (a != b) /* else the sides are alike */
            differ = ct_either(l, differ, ct_less(l, second, first));
    }
    return differ;
}

static ct_formula *indices_meet(checker *k, const group *a, const group *b)
{
    ct_logic *l = k->p.l;
    ct_formula *meet = &l->always;
    for (int d = 0; d < k->tensor->rank; d++) {
        if (!a->indices[0][d] || !b->indices[1][d])
            continue;
        const ct_sum *apart = ct_add_scaled_modular(l, a->indices[0][d], -1, b->indices[1][d]);
        const ct_sum *zero = ct_number(l, 0);
        meet = ct_both(l, meet, ct_equal(l, ct_wrap(l, apart, CT_I64), zero));
    }
    return meet;
}

static void add_to_query(checker *k, ct_formula *formula)
{
    if (formula->kind != CT_TRUE)
        CT_PUSH(k->p.kernel->c, k->query, formula);
}

static void add_circumstances(checker *k, const group *g, int side)
{
    const ct_kernel *kernel = k->p.kernel;
    ct_translator *t = k->p.translator;
    ct_logic *l = k->p.l;
    if (g->mask)
        add_to_query(k, ct_truth(t, side, g->mask));
    ct_add_context(t, side, g->region, &k->query);
    for (int d = 0; d < k->tensor->rank; d++) {
        if (!g->indices[side][d])
            continue;
        const ct_sum *index = ct_wrap(l, g->indices[side][d], CT_I64);
        add_to_query(k, ct_at_most(l, ct_number(l, 0), index));
        add_to_query(k, ct_less(l, index, ct_exact(t, side, k->tensor->extents[d])));
    }
    for (int d = 0; d < kernel->partition.count; d++)
        add_to_query(k, ct_place_variable(t, side, kernel->partition.at[d].op)->definition);
    ct_axes axes = g->count == 1 ? ct_access_axes(kernel, g->members[0].op) : (ct_axes){0};
    for (int i = 0; i < axes.count; i++)
        add_to_query(k, ct_place_variable(t, side, axes.at[i]->op)->definition);
}

static bool query_is_refuted(checker *k)
{
    return ct_solve(k->p.solver, &k->query, false, &k->point) == CT_IMPOSSIBLE;
}

/* If they are not, leaves the whole question in `k->query`. */
static bool are_separate(checker *k, const group *a, const group *b)
{
    ct_formula *differ = blocks_differ(k, a, b);
    if (differ->kind == CT_FALSE)
        return true;
    k->query.count = 0;
    add_to_query(k, ct_both(k->p.l, differ, indices_meet(k, a, b)));
    /* The indices alone settle most kernels, and make a much smaller problem. */
    if (query_is_refuted(k))
        return true;
    add_circumstances(k, a, 0);
    add_circumstances(k, b, 1);
    const ct_formulas *facts = ct_launch_facts(k->p.translator);
    for (int i = 0; i < facts->count; i++)
        add_to_query(k, facts->at[i]);
    return query_is_refuted(k);
}

/* Reports the first conflict between the stores of `a` and the accesses of `b`. */
static bool check_groups(checker *k, group *a, group *b)
{
    if (++k->comparisons == MAX_COMPARISONS)
        ct_solver_allow(k->p.solver, 0);
    if (are_separate(k, a, b))
        return true;
    if (a->count == 1 && b->count == 1) {
        const ct_op *accesses[CT_SIDES] = {a->members[0].op, b->members[0].op};
        ct_report_conflict(&k->p, accesses, &k->query);
        return false;
    }
    group *larger = a->count >= b->count ? a : b;
    split_group(k, larger);
    group *first = larger->halves[0], *second = larger->halves[1];
    if (a == b)
        return check_groups(k, first, first) && check_groups(k, second, second) &&
               check_groups(k, first, second);
    if (larger == a)
        return check_groups(k, first, b) && check_groups(k, second, b);
    return check_groups(k, a, first) && check_groups(k, a, second);
}

typedef CT_LIST(access) accesses;

static group *group_accesses(checker *k, accesses *all)
{
    for (int i = 0; i < all->count; i++)
        all->at[i] = describe_access(k, all->at[i].op);
    qsort(all->at, (size_t)all->count, sizeof *all->at, compare_accesses);
    return make_group(k, all->at, all->count);
}

static bool check_tensor(checker *k, accesses *stores, accesses *loads)
{
    group *written = group_accesses(k, stores);
    return check_groups(k, written, written) &&
           (loads->count == 0 || check_groups(k, written, group_accesses(k, loads)));
}

void ct_prove_ownership(const ct_kernel *kernel)
{
    ct_compilation *c = kernel->c;
    if (kernel->partition.count == 0)
        return;
    accesses stores[CT_MAX_PARAMS] = {0}, loads[CT_MAX_PARAMS] = {0};
    for (const ct_op *op = kernel->body->first; op; op = ct_next_op(op)) {
        unsigned flags = ct_op_flags(op->code);
        if (!(flags & (CT_READS | CT_WRITES)))
            continue;
        const ct_param *tensor = &kernel->params.at[op->param];
        accesses *list = flags & CT_WRITES ? &stores[op->param] : &loads[op->param];
        if (tensor->mode == CT_OUT || tensor->mode == CT_INOUT || tensor->merges_modes)
            CT_PUSH(c, *list, (access){.op = op});
    }

    checker *k = CT_NEW(c, checker);
    k->p = (ct_prover){.kernel = kernel, .l = ct_logic_create(c)};
    k->p.solver = ct_solver_create(k->p.l);
    ct_solver_allow(k->p.solver, MAX_STEPS);
    k->p.translator = ct_translator_create(kernel, k->p.l, k->p.solver);
    bool is_proved = true;
    for (int p = 0; p < kernel->params.count; p++) {
        k->tensor = &kernel->params.at[p];
        if (stores[p].count == 0 || check_tensor(k, &stores[p], &loads[p]))
            continue;
        is_proved = false;
        if (ct_solver_steps_left(k->p.solver) <= 0)
            break;
    }
    if (!is_proved)
        ct_abandon(c);
}
