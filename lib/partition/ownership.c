/* Asks, for each store and each other access to its tensor, whether two blocks, or two
 * threads of a per-thread kernel, can meet there. */
#include "partition/cases.h"
#include "partition/conflict.h"
#include "partition/groups.h"
#include "partition/lemmas.h"
#include "partition/proofs.h"
#include "partition/replay.h"

#include <string.h>

enum { COMPARISON_WORK = 500, MAX_OPS_TO_STORE = 32, FEW_PAIRS = 64 };

typedef struct {
    ct_prover *p;
    const ct_param *tensor;
    ct_lemmas *lemmas;
} checker;

typedef enum { UNRELATED, BLOCK_NUMBER, IN_OWN_RANGE } relation;

static relation relate_to_block(checker *k, int side, const ct_sum *index, const ct_partition *grid)
{
    ct_translator *t = k->p->translator;
    if (index == ct_exact(t, k->p->sides[side], grid->op->results[1]))
        return IN_OWN_RANGE;
    if (grid->op->code == CT_OP_PARTITION && /* each segment has a block 0 */
        index == ct_exact(t, k->p->sides[side], grid->op->results[0]))
        return BLOCK_NUMBER;
    bool is_position =
        grid->axis && index == ct_exact(t, k->p->sides[side], grid->axis->op->results[0]);
    return is_position ? IN_OWN_RANGE : UNRELATED;
}

/* The common case, which needs no solver: in some dimension both use the partition's own index. */
static bool plainly_separates(checker *k, const ct_group *a, const ct_group *b,
                              const ct_partition *grid)
{
    for (int d = 0; d < k->tensor->rank; d++) {
        relation first = relate_to_block(k, 0, a->indices[0][d].sum, grid);
        if (first != UNRELATED && first == relate_to_block(k, 1, b->indices[1][d].sum, grid))
            return true;
    }
    return false;
}

static ct_formula *blocks_differ(checker *k, const ct_group *a, const ct_group *b)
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

static ct_formula *threads_differ(checker *k, const ct_group *a, const ct_group *b)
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

static void list_indices(const checker *k, const ct_group *g, int side, const ct_sum **indices)
{
    for (int d = 0; d < k->tensor->rank; d++)
        indices[d] = g->indices[side][d].sum;
}

static void add_circumstances(checker *k, ct_group *g, int side)
{
    ct_prover *p = k->p;
    const ct_sum *indices[CT_MAX_RANK];
    list_indices(k, g, side, indices);
    if (g->mask)
        ct_suppose(p, ct_truth(p->translator, p->sides[side], g->mask));
    ct_suppose_access(p, side, g->region, k->tensor, indices);
    ct_suppose(p, ct_group_guard(p, g, side));
    ct_axes axes = g->count == 1 ? ct_access_axes(p->kernel, g->members[0].op) : (ct_axes){0};
    for (int i = 0; i < axes.count; i++)
        ct_suppose(p, ct_place_exists(p->translator, p->sides[side], axes.at[i]->op));
}

static void suppose_meeting(checker *k, const ct_group *a, const ct_group *b, ct_formula *differ)
{
    const ct_sum *indices[CT_SIDES][CT_MAX_RANK];
    list_indices(k, a, 0, indices[0]);
    list_indices(k, b, 1, indices[1]);
    ct_formula *meet = ct_indices_meet(k->p->l, k->tensor->rank, indices[0], indices[1]);
    ct_suppose(k->p, ct_both(k->p->l, differ, meet));
}

/* If they are not, leaves the whole question in the prover's query. */
static bool are_separate(checker *k, ct_group *a, ct_group *b, ct_effort effort)
{
    ct_prover *p = k->p;
    ct_formula *differ = threads_differ(k, a, b);
    if (differ->kind == CT_FALSE)
        return true;
    p->query.count = 0;
    suppose_meeting(k, a, b, differ);
    /* The indices alone settle most kernels, and make a much smaller problem. */
    if (ct_is_refuted(p, CT_EARLY))
        return true;
    add_circumstances(k, a, 0);
    add_circumstances(k, b, 1);
    ct_suppose_launch(p);
    return ct_is_refuted(p, effort);
}

typedef struct {
    checker *k;
    const ct_access *members[CT_SIDES];
} pair;

static bool pair_is_separate(void *context)
{
    const pair *both = context;
    ct_group *a = ct_make_group(both->k->p, both->members[0], 1);
    return are_separate(both->k, a, ct_make_group(both->k->p, both->members[1], 1), CT_FINAL);
}

static void suppose_race(void *context)
{
    const pair *both = context;
    checker *k = both->k;
    ct_group *a = ct_make_group(k->p, both->members[0], 1);
    ct_group *b =
        both->members[0] == both->members[1] ? a : ct_make_group(k->p, both->members[1], 1);
    suppose_meeting(k, a, b, threads_differ(k, a, b));
    add_circumstances(k, a, 0);
    add_circumstances(k, b, 1);
    ct_suppose_launch(k->p);
}

static bool needs_lemmas(checker *k, const ct_group *a, const ct_group *b)
{
    if ((int64_t)a->count * b->count > FEW_PAIRS || threads_differ(k, a, b)->kind == CT_FALSE)
        return false;
    return ct_has_varying_divisor(k->lemmas, a->members[0].op) ||
           ct_has_varying_divisor(k->lemmas, b->members[0].op);
}

/* Leaves the prover on the sides of the case that fails. */
static bool accesses_are_separate(checker *k, ct_group *a, ct_group *b)
{
    ct_loop_choices loops = {0};
    if (k->p->kernel->kind == CT_SIMT_KERNEL) {
        ct_choose_own_loops(k->p, &loops, a->members[0].op, NULL, CT_ON_FIRST_SIDE);
        ct_choose_own_loops(k->p, &loops, b->members[0].op, NULL, CT_ON_SECOND_SIDE);
    }
    pair both = {k, {a->members, b->members}};
    if (loops.count == 0 && needs_lemmas(k, a, b))
        return ct_refute_by_lemmas(k->lemmas, (const ct_op *[]){a->members[0].op, b->members[0].op},
                                   suppose_race, &both);
    return are_separate(k, a, b, loops.count > 0 ? CT_EARLY : CT_FINAL) ||
           (loops.count > 0 && ct_refute_by_cases(k->p, &loops, pair_is_separate, &both));
}

/* Reports the first conflict between the stores of `a` and the accesses of `b`. */
static bool check_groups(checker *k, ct_group *a, ct_group *b)
{
    ct_spend(k->p->l->work, COMPARISON_WORK);
    bool is_pair = a->count == 1 && b->count == 1;
    bool is_asked = is_pair || !needs_lemmas(k, a, b);
    if (is_pair ? accesses_are_separate(k, a, b) : is_asked && are_separate(k, a, b, CT_EARLY))
        return true;
    if (is_pair || (is_asked && ct_is_spent(k->p->l->work))) {
        if (!ct_report_conflict(k->p, (const ct_op *[]){a->members[0].op, b->members[0].op}))
            ct_note_doubtful_divisor(k->lemmas);
        return false;
    }
    ct_group *larger = a->count >= b->count ? a : b;
    ct_split_group(k->p, larger);
    ct_group *first = larger->halves[0], *second = larger->halves[1];
    if (a == b)
        return check_groups(k, first, first) && check_groups(k, second, second) &&
               check_groups(k, first, second);
    if (larger == a)
        return check_groups(k, first, b) && check_groups(k, second, b);
    return check_groups(k, a, first) && check_groups(k, a, second);
}

static bool check_tensor(checker *k, ct_accesses *stores, ct_accesses *loads)
{
    ct_group *written = ct_group_accesses(k->p, stores);
    return check_groups(k, written, written) &&
           (loads->count == 0 || check_groups(k, written, ct_group_accesses(k->p, loads)));
}

/* As in `y[i] += 1`: the store conflicts with all that the load does. */
static bool is_written_back(const ct_kernel *kernel, const ct_op *load)
{
    size_t index_bytes = (size_t)kernel->params.at[load->param].rank * sizeof(ct_value *);
    const ct_op *op = load->code == CT_OP_LOAD ? load : NULL;
    for (int i = 0; op && i < MAX_OPS_TO_STORE; i++, op = op->next) {
        ct_bits mask;
        if (op->code == CT_OP_STORE && op->param == load->param &&
            memcmp(op->operands, load->operands, index_bytes) == 0 &&
            ct_is_constant(ct_access_mask(kernel, op), &mask) && mask)
            return true;
    }
    return false;
}

bool ct_prove_tensors_owned(const ct_kernel *kernel, ct_work *work)
{
    ct_compilation *c = kernel->c;
    ct_accesses stores[CT_MAX_PARAMS] = {0}, loads[CT_MAX_PARAMS] = {0};
    for (const ct_op *op = kernel->body->first; op; op = ct_next_op(op)) {
        unsigned flags = ct_op_flags(op->code);
        if (!(flags & (CT_READS | CT_WRITES)) || ct_is_shared(kernel, op->param))
            continue;
        const ct_param *tensor = &kernel->params.at[op->param];
        ct_accesses *list = flags & CT_WRITES ? &stores[op->param] : &loads[op->param];
        bool is_owned = tensor->mode == CT_OUT || tensor->mode == CT_INOUT || tensor->merges_modes;
        if (is_owned && !is_written_back(kernel, op))
            CT_PUSH(c, *list, (ct_access){.op = op});
    }

    checker k = {.p = ct_prover_create(kernel, work)};
    k.lemmas = ct_lemmas_create(k.p);
    bool is_proved = true;
    for (int p = 0; p < kernel->params.count; p++) {
        k.tensor = &kernel->params.at[p];
        ct_begin_with_roots(k.p, CT_ANY_OTHER_THREAD);
        if (stores[p].count == 0 || check_tensor(&k, &stores[p], &loads[p]))
            continue;
        is_proved = false;
        if (ct_is_spent(work))
            break;
    }
    return is_proved;
}
