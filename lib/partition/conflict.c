/* Searches for a small collision, and prints it only if a replay confirms it. */
#include "partition/conflict.h"

#include "partition/replay.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_REFINEMENTS = 6, OP_WORK = 40, MAX_DIP = 4096 };
/* How far factors are tabulated: any, and those that can be no larger; and in how long products. */
enum { SMALL_FACTOR = 4, MAX_BOUNDED_FACTOR = 32, MAX_TABULATED_FACTORS = 4 };

typedef struct {
    ct_moment moments[CT_SIDES];
    ct_replayed replayed[CT_SIDES];
    int64_t offsets[CT_MAX_PARTITION][CT_MAX_REPLAYED_OFFSETS];
} witness;

/* A variable that the query did not reach may take any value in its range. */
static int64_t value_at(const ct_prover *p, const ct_point *point, ct_var *var)
{
    ct_wide value;
    if (!ct_evaluate_sum(point, ct_sum_of(p->l, var), &value))
        value = var->range.lo > 0 ? var->range.lo : var->range.hi < 0 ? var->range.hi : 0;
    return (int64_t)value;
}

static int64_t sum_at(const ct_prover *p, const ct_point *point, const ct_sum *sum)
{
    ct_wide value = sum->constant;
    for (int i = 0; i < sum->count; i++)
        value += sum->addends[i].factor * value_at(p, point, sum->addends[i].var);
    return (int64_t)value;
}

static void read_place(const ct_prover *p, const ct_point *point, int side, const ct_op *op,
                       ct_moment *moment)
{
    moment->places[op->id] = sum_at(p, point, ct_place(p->translator, p->sides[side], op));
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
    for (int d = 0; kernel->kind == CT_SIMT_KERNEL && d < kernel->partition.count; d++)
        moment->lanes[d] = sum_at(p, point, ct_thread_lane(p->translator, p->sides[side], d));
    for (const ct_op *outer = access->parent->owner; outer; outer = outer->parent->owner)
        if (outer->code != CT_OP_IF)
            read_place(p, point, side, outer, moment);
    ct_axes axes = ct_access_axes(kernel, access);
    for (int i = 0; i < axes.count; i++)
        read_place(p, point, side, axes.at[i]->op, moment);
}

/* The first range of the partition that the parameter cuts into segments; or -1. */
static int range_cut_by(const ct_kernel *kernel, int64_t param)
{
    for (int d = 0; d < kernel->partition.count; d++)
        if (kernel->partition.at[d].offsets == 1 + param)
            return d;
    return -1;
}

static bool loads_offset(const ct_kernel *kernel, const ct_var *var)
{
    return var->key.kind == CT_VAR_LOAD && range_cut_by(kernel, var->key.label[0]) >= 0;
}

/* Offsets that rise only where the point has a cut, except those that it loads. */
static void read_offsets(const ct_prover *p, const ct_point *point, witness *w)
{
    memset(w->offsets, 0, sizeof w->offsets);
    for (int v = 0; v < point->count; v++) {
        const ct_var *cut = point->vars[v];
        if (cut->key.kind != CT_VAR_CUT)
            continue;
        int64_t *offsets = w->offsets[range_cut_by(p->kernel, cut->key.label[0])];
        for (int64_t i = sum_at(p, point, cut->key.arguments[0]);
             i >= 0 && i < CT_MAX_REPLAYED_OFFSETS; i++)
            offsets[i] = point->values[v] > offsets[i] ? (int64_t)point->values[v] : offsets[i];
    }
    for (int v = 0; v < point->count; v++) {
        const ct_var *load = point->vars[v];
        int64_t i = loads_offset(p->kernel, load) ? sum_at(p, point, load->key.arguments[0]) : -1;
        if (i >= 0 && i < CT_MAX_REPLAYED_OFFSETS)
            w->offsets[range_cut_by(p->kernel, load->key.label[0])][i] = (int64_t)point->values[v];
    }
    for (int param = 0; param < p->kernel->params.count; param++) {
        int d = range_cut_by(p->kernel, param);
        w->moments[0].offsets[param] = w->moments[1].offsets[param] = d < 0 ? NULL : w->offsets[d];
    }
}

static bool confirm(const ct_prover *p, const ct_op *const *accesses, const ct_point *point,
                    witness *w)
{
    read_offsets(p, point, w);
    for (int side = 0; side < CT_SIDES; side++) {
        read_moment(p, point, side, accesses[side], &w->moments[side]);
        w->replayed[side] = (ct_replayed){0};
        if (!ct_replay(p->kernel, accesses[side], &w->moments[side], p->l->work,
                       &w->replayed[side]))
            return false;
    }
    const ct_replayed *a = &w->replayed[0], *b = &w->replayed[1];
    bool same_block = memcmp(a->starts, b->starts, sizeof a->starts) == 0;
    bool same_lanes =
        memcmp(w->moments[0].lanes, w->moments[1].lanes, sizeof w->moments[0].lanes) == 0;
    if (memcmp(a->element, b->element, sizeof a->element) != 0 || (same_block && same_lanes))
        return false;
    return !ct_is_shared(p->kernel, accesses[0]->param) ||
           (same_block && a->barriers == b->barriers);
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

/* Says that an offset is the cut that it makes, or else is raised to the cut before. */
static ct_formula *agrees_with_cuts(const ct_prover *p, ct_var *load)
{
    ct_logic *l = p->l;
    const ct_op *op = p->kernel->body->first;
    while (op && (!ct_reads_offsets(op) || op->param != load->key.label[0]))
        op = op->next;
    if (!op)
        return &l->always;
    const ct_sum *index = load->key.arguments[0], *offset = ct_sum_of(l, load),
                 *zero = ct_number(l, 0);
    const ct_sum *count =
        ct_exact(p->translator, p->sides[0], p->kernel->params.at[op->param].extents[0]);
    const ct_sum *cut = ct_segment_cut(p->translator, p->sides[0], op, index);
    const ct_sum *before = ct_segment_cut(p->translator, p->sides[0], op, ct_offset(l, index, -1));
    ct_formula *is_level = ct_equal(l, cut, ct_choose(l, ct_less(l, zero, index), before, zero));
    ct_formula *is_lower = ct_in_range(l, ct_minus(l, cut, offset), (ct_interval){1, MAX_DIP});
    ct_formula *is_raised = ct_both(l, is_level, is_lower);
    ct_formula *is_cut = ct_either(l, ct_equal(l, offset, cut), is_raised);
    ct_formula *is_inside = ct_at_most(l, zero, index);
    is_inside = ct_both(l, is_inside, ct_less(l, index, count));
    return ct_if_else(l, is_inside, is_cut, ct_equal(l, offset, zero));
}

/* Keeps the inputs within `inputs`, and read-only data as a replay has it. */
static ct_formula *confine(const ct_prover *p, const ct_point *point, ct_interval inputs)
{
    ct_logic *l = p->l;
    ct_formula *all = &l->always;
    for (int i = 0; i < point->count; i++) {
        ct_var_kind kind = point->vars[i]->key.kind;
        if (loads_offset(p->kernel, point->vars[i])) {
            all = ct_both(l, all, agrees_with_cuts(p, point->vars[i]));
        } else if (kind == CT_VAR_INPUT || kind == CT_VAR_LOAD) {
            ct_interval range = kind == CT_VAR_INPUT ? inputs : (ct_interval){0, 0};
            all = ct_both(l, all, ct_in_range(l, ct_sum_of(l, point->vars[i]), range));
        }
    }
    return all;
}

static int count_varying_factors(const ct_var *var)
{
    int count = 0;
    for (int i = 0; var->key.kind == CT_VAR_PRODUCT && i < var->key.argument_count; i++)
        count += !var->key.arguments[i]->is_shared;
    return count;
}

/* How many other products have this factor, of those that tabulate a shared one. */
static int count_uses(const ct_point *point, const ct_var *product, const ct_sum *factor)
{
    int uses = 0;
    for (int v = 0; v < point->count; v++) {
        const ct_var *other = point->vars[v];
        if (other != product && other->key.kind == CT_VAR_PRODUCT &&
            (other->is_shared || product->is_shared))
            for (int i = 0; i < other->key.argument_count; i++)
                uses += other->key.arguments[i] == factor;
    }
    return uses;
}

/* Best is a shared one that nothing else keeps small, and next the last that varies. */
static int free_factor(const ct_point *point, const ct_var *product)
{
    int best = 0, least = INT32_MAX;
    for (int i = 0; i < product->key.argument_count; i++) {
        const ct_sum *factor = product->key.arguments[i];
        int cost = factor->is_shared ? 2 * count_uses(point, product, factor) : 1;
        if (cost <= least) {
            best = i;
            least = cost;
        }
    }
    return best;
}

/* Lists small values for the factors from `place` on, all but `free`, with the product of each. */
static ct_formula *tabulate(ct_logic *l, ct_var *product, int free, int place, ct_wide so_far)
{
    const ct_sum *const *factors = product->key.arguments;
    if (place == product->key.argument_count)
        return ct_equal(l, ct_sum_of(l, product), ct_scale(l, so_far, factors[free]));
    if (place == free)
        return tabulate(l, product, free, place + 1, so_far);
    ct_interval range = ct_range(factors[place]);
    ct_wide least = range.lo > 0 && range.lo <= MAX_BOUNDED_FACTOR ? range.lo : 0;
    bool is_listed_whole = range.hi <= MAX_BOUNDED_FACTOR && product->key.argument_count == 2;
    ct_wide most = is_listed_whole ? range.hi : least + SMALL_FACTOR;
    ct_formula *cases = &l->never;
    /* The last to be added is the first to be tried, so negative values come first here. */
    for (ct_wide i = -SMALL_FACTOR; i <= most - least; i++) {
        ct_wide value = i < 0 ? i : most - i;
        if (value < 0 && factors[place]->is_shared)
            continue;
        ct_formula *is_value = ct_equal(l, factors[place], ct_number(l, value));
        ct_formula *rest = tabulate(l, product, free, place + 1, so_far * value);
        cases = ct_either(l, ct_both(l, is_value, rest), cases);
    }
    return cases;
}

/* Each query numbers its variables anew. */
static const ct_point *renumbered(const ct_point *point)
{
    for (int i = 0; i < point->count; i++)
        point->vars[i]->column = i;
    return point;
}

/* Correcting products one by one is too slow where blocks have both of their factors to choose. */
static bool find_with_small_factors(const ct_prover *p, const ct_op *const *accesses,
                                    const ct_formulas *collision, const ct_point *first,
                                    ct_point *point, witness *w)
{
    ct_logic *l = p->l;
    bool is_worth_it = false;
    for (int i = 0; i < first->count; i++)
        is_worth_it |= count_varying_factors(first->vars[i]) > 1;
    if (!is_worth_it)
        return false;
    ct_formulas query = {0};
    for (int i = 0; i < first->count; i++) {
        ct_var *var = first->vars[i];
        if (var->key.kind == CT_VAR_PRODUCT && var->key.argument_count <= MAX_TABULATED_FACTORS)
            CT_PUSH(l->c, query, tabulate(l, var, free_factor(first, var), 0, 1));
    }
    for (int i = 0; i < collision->count; i++)
        CT_PUSH(l->c, query, collision->at[i]);
    CT_PUSH(l->c, query, confine(p, first, (ct_interval){0, 65536}));
    if (ct_solve(p->solver, &query, CT_FINAL, point) != CT_POSSIBLE ||
        !confirm(p, accesses, point, w))
        return false;
    /* A small launch takes much longer to find, so it is sought only once there is one to print. */
    ct_point *found = CT_NEW(l->c, ct_point);
    *found = *point;
    if (ct_solve(p->solver, &query, CT_SMALLEST, point) == CT_POSSIBLE &&
        confirm(p, accesses, point, w))
        return true;
    return confirm(p, accesses, renumbered(found), w);
}

static bool find_witness(const ct_prover *p, const ct_op *const *accesses, ct_formulas *collision,
                         const ct_point *first, witness *w)
{
    static const ct_interval boxes[] = {{0, 4096}, {-4096, 4096}, {-CT_UNBOUNDED, CT_UNBOUNDED}};
    ct_point *point = CT_NEW(p->l->c, ct_point);
    if (find_with_small_factors(p, accesses, collision, first, point, w))
        return true;
    int box_at = collision->count;
    CT_PUSH(p->l->c, *collision, NULL);
    for (int box = 0, refinements = 0; box < CT_COUNT_OF(boxes);) {
        collision->at[box_at] = confine(p, first, boxes[box]);
        ct_verdict verdict = ct_solve(p->solver, collision, CT_SMALLEST, point);
        if (verdict == CT_POSSIBLE && confirm(p, accesses, point, w))
            return true;
        if (verdict == CT_IMPOSSIBLE)
            box++;
        else if (verdict == CT_UNDECIDED || refinements++ == MAX_REFINEMENTS ||
                 !correct_products(p, point, collision))
            break;
    }
    return confirm(p, accesses, renumbered(first), w);
}

static const char *agent_of(const ct_kernel *kernel)
{
    return kernel->kind == CT_SIMT_KERNEL ? "thread" : "block";
}

static void describe_agent(const ct_kernel *kernel, const witness *w, int side, ct_text *text)
{
    for (int d = 0; d < kernel->partition.count; d++) {
        const ct_partition *partition = &kernel->partition.at[d];
        bool has_lanes = kernel->kind == CT_SIMT_KERNEL && partition->op->width > 1;
        bool has_tiles = partition->axis || has_lanes;
        const ct_replayed *at = &w->replayed[side];
        ct_append(kernel->c, text, d == 0 ? "(" : ", ");
        if (partition->op->code == CT_OP_SEGMENT_TILE) {
            has_tiles = true;
            ct_append(kernel->c, text, "%s.segment = %" PRId64 ", ", partition->name,
                      at->segments[d]);
        }
        ct_append(kernel->c, text, "%s%s = %" PRId64, partition->name, has_tiles ? ".block" : "",
                  has_tiles ? at->blocks[d] : at->starts[d]);
        if (has_lanes)
            ct_append(kernel->c, text, ", %s.lane = %" PRId64, partition->name,
                      w->moments[side].lanes[d]);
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
    const char *other = "";
    for (int d = 0; d < kernel->partition.count; d++) {
        int param = kernel->partition.at[d].offsets - 1;
        if (param < 0 || range_cut_by(kernel, param) != d)
            continue;
        ct_append(c, text, "%s%s = {", separator, kernel->params.at[param].name);
        for (int i = 0; i < w->replayed[0].offset_counts[d]; i++)
            ct_append(c, text, "%s%" PRId64, i == 0 ? "" : ", ", w->offsets[d][i]);
        ct_append(c, text, "}");
        separator = ", ";
        other = "other ";
    }
    if (w->replayed[0].read_data || w->replayed[1].read_data)
        ct_append(c, text, ", if %sread-only tensors hold zeros", other);
}

static void report_witness(const ct_kernel *kernel, const ct_param *tensor, const witness *w)
{
    ct_text text = {0};
    describe_agent(kernel, w, 0, &text);
    ct_append(kernel->c, &text, " and ");
    describe_agent(kernel, w, 1, &text);
    ct_append(kernel->c, &text, " both reach %s", tensor->name);
    for (int d = 0; d < tensor->rank; d++)
        ct_append(kernel->c, &text, "%s%" PRId64, d == 0 ? "[" : ", ", w->replayed[0].element[d]);
    ct_append(kernel->c, &text, "]");
    describe_launch(kernel, w, &text);
    ct_report(kernel->c, CT_NOTE, (ct_loc){0}, "%ss %s", agent_of(kernel), text.data);
}

static bool suggest_guard(const ct_kernel *kernel, const witness *w)
{
    for (int d = 0; d < kernel->partition.count; d++) {
        if (!w->replayed[0].is_past_end[d] && !w->replayed[1].is_past_end[d])
            continue;
        const char *name = kernel->partition.at[d].name;
        const char *bound = kernel->partition.at[d].offsets
                                ? ct_format(kernel->c, "'%s.segment_end'", name)
                                : "its bound";
        ct_report(kernel->c, CT_NOTE, (ct_loc){0},
                  "threads past the end of '%s' run too: test '%s' against %s to keep them out",
                  name, name, bound);
        return true;
    }
    return false;
}

static bool suggest_unused_range(const ct_prover *p, const ct_op *store, const witness *w)
{
    const ct_kernel *kernel = p->kernel;
    const ct_param *tensor = &kernel->params.at[store->param];
    ct_dependence dependence = 0;
    for (int d = 0; d < tensor->rank; d++)
        dependence |= ct_dependence_of(p->translator, store->operands[d]);
    for (int d = 0; d < kernel->partition.count; d++) {
        const char *name = kernel->partition.at[d].name;
        if (!(dependence >> d & 1) && w->replayed[0].starts[d] != w->replayed[1].starts[d]) {
            ct_report(kernel->c, CT_NOTE, (ct_loc){0},
                      "the index does not depend on '%s%s': loop over it instead of partitioning "
                      "it, let only one block along it write, or declare '%s' as 'atomic'",
                      name, dependence >> (CT_MAX_PARTITION + d) & 1 ? ".block" : "", tensor->name);
            return true;
        }
        if (!(dependence >> (CT_MAX_PARTITION + d) & 1) && !(dependence & CT_ON_WARP) &&
            w->moments[0].lanes[d] != w->moments[1].lanes[d]) {
            ct_report(kernel->c, CT_NOTE, (ct_loc){0},
                      "the index does not depend on '%s.lane': let only one thread write, as in "
                      "'if (%s.lane == 0)', or declare '%s' as 'atomic'",
                      name, name, tensor->name);
            return true;
        }
    }
    return false;
}

static bool suggest_whole_segments(const ct_kernel *kernel, const ct_op *store, const witness *w)
{
    for (int i = 0; i < kernel->params.at[store->param].rank; i++) {
        const ct_op *op = ct_given_by(store->operands[i], CT_OP_SEGMENT_TILE);
        if (!op || store->operands[i]->index != CT_SEGMENT_NUMBER ||
            w->replayed[0].blocks[op->index] == w->replayed[1].blocks[op->index])
            continue;
        const char *name = kernel->partition.at[op->index].name;
        ct_report(kernel->c, CT_NOTE, (ct_loc){0},
                  "every tile of a segment has the same '%s.segment': leave out 'by' to give each "
                  "block a whole segment, or let only the tile at '%s.segment_start' write",
                  name, name);
        return true;
    }
    return false;
}

static void suggest_cuts(const ct_prover *p)
{
    for (int i = 0; i < p->point.count; i++) {
        if (!loads_offset(p->kernel, p->point.vars[i]))
            continue;
        int64_t param = p->point.vars[i]->key.label[0];
        const char *name = p->kernel->partition.at[range_cut_by(p->kernel, param)].name;
        ct_report(p->kernel->c, CT_NOTE, (ct_loc){0},
                  "'%s' can hold anything, in any order: '%s.segment_start' and '%s.segment_end' "
                  "are its values put in order",
                  p->kernel->params.at[param].name, name, name);
        return;
    }
}

static void suggest_for_tensor(const ct_prover *p, const ct_op *store, const witness *w)
{
    const ct_kernel *kernel = p->kernel;
    if (w && (suggest_unused_range(p, store, w) || suggest_guard(kernel, w) ||
              suggest_whole_segments(kernel, store, w)))
        return;
    suggest_cuts(p);
    if (!w || w->replayed[0].read_data)
        ct_report(kernel->c, CT_NOTE, (ct_loc){0},
                  "if the index depends on data, or %ss may share elements, declare '%s' as "
                  "'atomic'",
                  agent_of(kernel), kernel->params.at[store->param].name);
}

static void suggest_for_shared(const ct_prover *p, const ct_op *const *accesses, const witness *w)
{
    const ct_kernel *kernel = p->kernel;
    const bool *has_barrier = ct_find_barriers(kernel);
    const ct_op *turning = NULL;
    for (const ct_op *op = accesses[0]->parent->owner; w && op; op = op->parent->owner)
        if (ct_is_loop(op) && has_barrier[op->id] && ct_is_inside(accesses[1], op) &&
            w->moments[0].places[op->id] != w->moments[1].places[op->id])
            turning = op;
    if (turning)
        ct_report(kernel->c, CT_NOTE, turning->loc,
                  "they are in different iterations of this loop: end its body with a 'barrier()'");
    else
        ct_report(kernel->c, CT_NOTE, (ct_loc){0}, "%s, or declare '%s' as 'atomic shared'",
                  accesses[0] == accesses[1] ? "give each thread its own element"
                                             : "put a 'barrier()' between the accesses",
                  ct_array(kernel, accesses[0]->param)->name);
}

static const char *state_conflict(const ct_kernel *kernel, const ct_op *other, bool is_witnessed)
{
    ct_compilation *c = kernel->c;
    const char *agent = agent_of(kernel), *name = ct_array(kernel, other->param)->name;
    if (other->code == CT_OP_LOAD && is_witnessed)
        return ct_format(c, "a %s may read an element of '%s' that another %s writes", agent, name,
                         agent);
    if (other->code == CT_OP_LOAD)
        return ct_format(c, "cannot prove that no %s reads an element of '%s' that another writes",
                         agent, name);
    if (is_witnessed)
        return ct_format(c, "two %ss may write the same element of '%s'", agent, name);
    return ct_format(c, "cannot prove that %ss write different elements of '%s'", agent, name);
}

/* The store is on side 0. */
static bool report_conflict(ct_prover *p, const ct_op *const *accesses)
{
    const ct_kernel *kernel = p->kernel;
    ct_compilation *c = kernel->c;
    const ct_param *tensor = ct_array(kernel, accesses[0]->param);
    witness *w = CT_NEW(c, witness);
    ct_spend(p->l->work, (int64_t)kernel->op_count * OP_WORK);
    for (int side = 0; side < CT_SIDES; side++)
        w->moments[side].places = CT_NEW_ARRAY(c, int64_t, kernel->op_count);

    ct_work *work = p->l->work;
    /* The kernel is refused now, so a hard witness may have some of the proof's work. */
    int64_t lent =
        work->left > work->left_to_explain ? (work->left - work->left_to_explain) / 2 : 0;
    int64_t left = work->left - lent;
    work->left = work->left_to_explain + lent;
    if (p->verdict == CT_UNDECIDED)
        p->verdict = ct_solve(p->solver, &p->query, CT_EARLY, &p->point);
    if (p->verdict != CT_POSSIBLE || ct_is_spent(work) ||
        !find_witness(p, accesses, &p->query, &p->point, w))
        w = NULL;
    *work = (ct_work){.left = left, .left_to_explain = work->left};

    bool is_shared = ct_is_shared(kernel, accesses[0]->param);
    ct_report(c, CT_ERROR, accesses[0]->loc, "%s%s", state_conflict(kernel, accesses[1], w != NULL),
              is_shared ? " with no barrier between" : "");
    ct_note_call(kernel, accesses[0]);
    if (accesses[1] != accesses[0]) {
        ct_report(c, CT_NOTE, accesses[1]->loc, "the %s is here",
                  accesses[1]->code == CT_OP_LOAD ? "read" : "other write");
        ct_note_call(kernel, accesses[1]);
    }
    if (w)
        report_witness(kernel, tensor, w);
    if (!w && (p->verdict != CT_POSSIBLE || ct_is_spent(work)))
        ct_report(
            c, CT_NOTE, (ct_loc){0},
            "the proof reached its limit on work: simplify the indices, or use fewer accesses");
    if (is_shared)
        suggest_for_shared(p, accesses, w);
    else if (tensor->mode != CT_ATOMIC)
        suggest_for_tensor(p, accesses[0], w);
    return w != NULL;
}

bool ct_report_conflict(ct_prover *p, const ct_op *const accesses[CT_SIDES])
{
    int store = accesses[0]->code == CT_OP_LOAD;
    ct_side *sides[CT_SIDES] = {p->sides[store], p->sides[!store]};
    memcpy(p->sides, sides, sizeof sides);
    return report_conflict(p, (const ct_op *[]){accesses[store], accesses[!store]});
}
