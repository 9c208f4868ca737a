/* Asks, for each store and each other access to its tensor, whether two blocks, or two
 * threads of a per-thread kernel, can meet there.
 *
 * Accesses are sorted into a tree whose nodes each cover all that is below them. Most trees are
 * cleared at the root, so a kernel with many accesses does not pay for every pair. */
#include "partition/cases.h"
#include "partition/conflict.h"
#include "partition/proofs.h"
#include "partition/replay.h"

#include <stdlib.h>

enum { MAX_COMPARISONS = 200000 };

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
    ct_prover *p;
    const ct_param *tensor;
    int offset_count, comparisons;
} checker;

static access describe_access(checker *k, const ct_op *op)
{
    access described = {.op = op};
    for (int d = 0; d < k->tensor->rank; d++) {
        const ct_sum *index = ct_residue(k->p->translator, k->p->sides[0], op->operands[d]);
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
    ct_logic *l = k->p->l;
    const ct_sum *first =
        ct_residue(k->p->translator, k->p->sides[side], g->members[0].op->operands[dim]);
    const ct_sum *direction = NULL;
    ct_interval reach = {0, 0};
    ct_wide stride = 0;
    for (int i = 1; i < g->count; i++) {
        const ct_sum *index =
            ct_residue(k->p->translator, k->p->sides[side], g->members[i].op->operands[dim]);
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
    const ct_kernel *kernel = k->p->kernel;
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
    ct_translator *t = k->p->translator;
    if (!index)
        return UNRELATED;
    if (index == ct_exact(t, k->p->sides[side], grid->op->results[1]))
        return IN_OWN_RANGE;
    if (index == ct_exact(t, k->p->sides[side], grid->op->results[0]))
        return BLOCK_NUMBER;
    bool is_position =
        grid->axis && index == ct_exact(t, k->p->sides[side], grid->axis->op->results[0]);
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
    ct_logic *l = k->p->l;
    ct_formula *differ = &l->never;
    for (int d = 0; d < k->p->kernel->partition.count; d++) {
        const ct_partition *grid = &k->p->kernel->partition.at[d];
        if (plainly_separates(k, a, b, grid))
            continue;
        const ct_sum *first = ct_place(k->p->translator, k->p->sides[0], grid->op);
        const ct_sum *second = ct_place(k->p->translator, k->p->sides[1], grid->op);
        differ = ct_either(l, differ, ct_less(l, first, second));
        if (a != b) /* else the sides are alike */
            differ = ct_either(l, differ, ct_less(l, second, first));
    }
    return differ;
}

static ct_formula *threads_differ(checker *k, const group *a, const group *b)
{
    ct_prover *p = k->p;
    ct_formula *differ = blocks_differ(k, a, b);
    if (p->kernel->kind != CT_SIMT_KERNEL)
        return differ;
    for (int d = 0; d < p->kernel->partition.count; d++) {
        const ct_sum *first = ct_thread_lane(p->translator, p->sides[0], d);
        const ct_sum *second = ct_thread_lane(p->translator, p->sides[1], d);
        differ = ct_either(p->l, differ, ct_less(p->l, first, second));
        if (a != b)
            differ = ct_either(p->l, differ, ct_less(p->l, second, first));
    }
    return differ;
}

static void add_circumstances(checker *k, const group *g, int side)
{
    ct_prover *p = k->p;
    if (g->mask)
        ct_suppose(p, ct_truth(p->translator, p->sides[side], g->mask));
    ct_suppose_access(p, side, g->region, k->tensor, g->indices[side]);
    ct_axes axes = g->count == 1 ? ct_access_axes(p->kernel, g->members[0].op) : (ct_axes){0};
    for (int i = 0; i < axes.count; i++)
        ct_suppose(p, ct_place_exists(p->translator, p->sides[side], axes.at[i]->op));
}

/* If they are not, leaves the whole question in the prover's query. */
static bool are_separate(checker *k, const group *a, const group *b)
{
    ct_prover *p = k->p;
    ct_formula *differ = threads_differ(k, a, b);
    if (differ->kind == CT_FALSE)
        return true;
    p->query.count = 0;
    ct_formula *meet = ct_indices_meet(p->l, k->tensor->rank, a->indices[0], b->indices[1]);
    ct_suppose(p, ct_both(p->l, differ, meet));
    /* The indices alone settle most kernels, and make a much smaller problem. */
    if (ct_is_refuted(p))
        return true;
    add_circumstances(k, a, 0);
    add_circumstances(k, b, 1);
    ct_suppose_launch(p);
    return ct_is_refuted(p);
}

typedef struct {
    checker *k;
    const access *members[CT_SIDES];
} pair;

static bool pair_is_separate(void *context)
{
    const pair *both = context;
    const group *a = make_group(both->k, both->members[0], 1);
    return are_separate(both->k, a, make_group(both->k, both->members[1], 1));
}

/* Leaves the prover on the sides of the case that fails. */
static bool are_separate_by_cases(checker *k, const group *a, const group *b)
{
    ct_loop_choices loops = {0};
    ct_choose_own_loops(k->p, &loops, a->members[0].op, NULL, CT_ON_FIRST_SIDE);
    ct_choose_own_loops(k->p, &loops, b->members[0].op, NULL, CT_ON_SECOND_SIDE);
    pair both = {k, {a->members, b->members}};
    return loops.count > 0 && ct_refute_by_cases(k->p, &loops, pair_is_separate, &both);
}

/* Reports the first conflict between the stores of `a` and the accesses of `b`. */
static bool check_groups(checker *k, group *a, group *b)
{
    if (++k->comparisons == MAX_COMPARISONS)
        ct_solver_allow(k->p->solver, 0);
    if (are_separate(k, a, b))
        return true;
    if (a->count == 1 && b->count == 1) {
        if (k->p->kernel->kind == CT_SIMT_KERNEL && are_separate_by_cases(k, a, b))
            return true;
        ct_report_conflict(k->p, (const ct_op *[]){a->members[0].op, b->members[0].op});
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

bool ct_prove_tensors_owned(const ct_kernel *kernel)
{
    ct_compilation *c = kernel->c;
    accesses stores[CT_MAX_PARAMS] = {0}, loads[CT_MAX_PARAMS] = {0};
    for (const ct_op *op = kernel->body->first; op; op = ct_next_op(op)) {
        unsigned flags = ct_op_flags(op->code);
        if (!(flags & (CT_READS | CT_WRITES)) || ct_is_shared(kernel, op->param))
            continue;
        const ct_param *tensor = &kernel->params.at[op->param];
        accesses *list = flags & CT_WRITES ? &stores[op->param] : &loads[op->param];
        if (tensor->mode == CT_OUT || tensor->mode == CT_INOUT || tensor->merges_modes)
            CT_PUSH(c, *list, (access){.op = op});
    }

    checker k = {.p = ct_prover_create(kernel)};
    bool is_proved = true;
    for (int p = 0; p < kernel->params.count; p++) {
        k.tensor = &kernel->params.at[p];
        ct_begin_with_roots(k.p, CT_ANY_OTHER_THREAD);
        if (stores[p].count == 0 || check_tensor(&k, &stores[p], &loads[p]))
            continue;
        is_proved = false;
        if (ct_solver_steps_left(k.p->solver) <= 0)
            break;
    }
    return is_proved;
}
