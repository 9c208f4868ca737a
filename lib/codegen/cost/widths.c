/* Proposes values for the auto generics, from the part that each one's axes play, and keeps the
 * combinations whose tiles have a sensible size. The cost model chooses among them.
 *
 *     a dot's rows and columns     8 to 256, and one of the two fills whole instructions
 *     the axis that it sums        one to four cache lines, for a stage of 16 to 56 KB
 *     any other                    powers of two, for tiles of 256 to 8,192 elements */
#include "codegen/analysis/uses.h"
#include "codegen/choose/thresholds.h"
#include "codegen/cost/cost.h"

#include <math.h>

enum { ROWS = 1, COLUMNS = 2, SUMMED = 4, MOST_VISITS = 1 << 14 };

typedef struct {
    int count;
    int values[20];
} ladder;
#define LADDER(...)                                        \
    {                                                      \
        (int)(sizeof((int[]){__VA_ARGS__}) / sizeof(int)), \
        {                                                  \
            __VA_ARGS__                                    \
        }                                                  \
    }

static const ladder wgmma_rows =
                        LADDER(8, 16, 32, 48, 64, 80, 96, 128, 144, 160, 176, 192, 208, 256),
                    wgmma_columns = LADDER(16, 32, 48, 64, 80, 96, 112, 128, 144, 160, 176, 192,
                                           208, 224, 240, 256),
                    matrix_sides = LADDER(8, 16, 32, 64, 128, 256),
                    matrix_columns = LADDER(8, 16, 32, 48, 64, 96, 128, 256),
                    summed_bytes = LADDER(64, 128, 256, 512),
                    powers_of_two = LADDER(1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096,
                                           8192, 16384);

typedef struct {
    ct_compilation *c;
    const ct_kernel *kernel;
    const ct_variant_key *key;
    const ct_target *target;
    uint32_t open;
    const int64_t *values; /* that the kernel was made with */
    unsigned roles[CT_MAX_GENERICS];
    int64_t summed_size[CT_MAX_GENERICS]; /* the bytes of an operand's row, for each position */
    ladder ladders[CT_MAX_GENERICS];
    CT_LIST(const ct_op *) dots; /* that tensor cores could take */
    CT_LIST(ct_axes) shapes;     /* of all tiles */
    double least_elements;       /* of the largest tile, with widths of 1 */
    bool is_lenient;
    ct_proposal next;
    double accumulators,
        stage_bytes; /* of `next`; the second is 0 unless its dots are plain sums */
    ct_proposals found;
} proposer;

static ct_axes own_axes(const ct_op *dot, int side)
{
    return ct_axes_without(&dot->operands[side]->axes, &dot->operands[!side]->axes);
}

static uint32_t generics_of(const proposer *p, const ct_axes *axes)
{
    uint32_t generics = 0;
    for (int i = 0; i < axes->count; i++)
        generics |= axes->at[i]->auto_generics;
    return generics & p->open;
}

/* With the proposed values, if widths are in proportion to them. */
static double size_of(const proposer *p, const ct_axes *axes)
{
    double size = 1;
    for (int i = 0; i < axes->count; i++) {
        const ct_axis *axis = axes->at[i];
        size *= (double)(axis->width ? axis->width : p->key->whole_axes[axis->whole_index].width);
        for (uint32_t left = axis->auto_generics & p->open; left; left &= left - 1)
            size *= p->next.values[__builtin_ctz(left)] / (double)p->values[__builtin_ctz(left)];
    }
    return size;
}

static void give_role(proposer *p, const ct_axes *axes, unsigned role)
{
    for (uint32_t left = generics_of(p, axes); left; left &= left - 1)
        p->roles[__builtin_ctz(left)] |= role;
}

static void survey_dot(proposer *p, const ct_op *dot)
{
    ct_axes first = own_axes(dot, 0), second = own_axes(dot, 1);
    if (!first.count || !second.count)
        return;
    ct_dtype type = dot->operands[0]->type;
    /* Axes are numbered as declared, and results are contiguous along the later ones. */
    bool is_turned = first.at[first.count - 1]->id > second.at[second.count - 1]->id;
    give_role(p, &first, is_turned ? COLUMNS : ROWS);
    give_role(p, &second, is_turned ? ROWS : COLUMNS);
    give_role(p, &dot->over, SUMMED);
    int64_t others = 1;
    for (int i = 0; i < dot->over.count; i++)
        if (!(dot->over.at[i]->auto_generics & p->open) && dot->over.at[i]->width)
            others *= dot->over.at[i]->width;
    for (uint32_t left = generics_of(p, &dot->over); left; left &= left - 1)
        p->summed_size[__builtin_ctz(left)] = others * ct_dtype_bytes(type);
    CT_PUSH(p->c, p->dots, dot);
}

static void survey(proposer *p)
{
    CT_EACH_NESTED_OP (op, p->kernel) {
        if (op->code == CT_OP_DOT)
            survey_dot(p, op);
        ct_axes axes = ct_working_axes(op);
        int i = 0;
        while (i < p->shapes.count && !ct_axes_equal(&p->shapes.at[i], &axes))
            i++;
        if (i == p->shapes.count && generics_of(p, &axes))
            CT_PUSH(p->c, p->shapes, axes);
    }
}

static bool uses_tensor_cores(const proposer *p)
{
    return p->dots.count && ct_has_tensor_core_type(p->dots.at[0]->operands[0]->type);
}

static bool uses_wgmma(const proposer *p)
{
    return uses_tensor_cores(p) && ct_has(p->target, CT_HAS_WGMMA);
}

static ladder ladder_for(const proposer *p, int generic)
{
    ladder steps = summed_bytes;
    switch (p->roles[generic]) {
    case 0:
        return powers_of_two;
    case ROWS:
        return uses_wgmma(p) ? wgmma_rows : matrix_sides;
    case COLUMNS:
        return uses_wgmma(p) ? wgmma_columns : matrix_columns;
    case SUMMED:
        /* Threads that fill their own stages gain more from a second resident block. */
        steps.count -= uses_wgmma(p) ? 0 : uses_tensor_cores(p) ? 1 : 2;
        steps.values[0] = ct_power_below(steps.values[0] / p->summed_size[generic]);
        for (int i = 1; i < steps.count; i++)
            steps.values[i] = 2 * steps.values[i - 1];
        return steps;
    default:
        return matrix_columns;
    }
}

/* Whether a wgmma wastes none of its 64 rows on a width that could have been otherwise. */
static bool fills_wgmma(const proposer *p, const ct_axes *x, const ct_axes *y)
{
    double a = size_of(p, x), b = size_of(p, y);
    bool x_fills = fmod(a, CT_WGMMA_M) == 0, y_fills = fmod(b, CT_WGMMA_M) == 0;
    if (!generics_of(p, x) || !generics_of(p, y))
        return true;
    return (x_fills && (a >= b || b >= CT_WGMMA_M || y_fills || a == CT_WGMMA_M)) ||
           (y_fills && (a < CT_WGMMA_M || p->dots.count == 1));
}

static bool suits_dots(proposer *p)
{
    double accumulators = 0, stage = 0;
    bool has_free_stage = true;
    for (int i = 0; i < p->dots.count; i++) {
        const ct_op *dot = p->dots.at[i];
        ct_axes x = own_axes(dot, 0), y = own_axes(dot, 1);
        if (uses_wgmma(p) && !fills_wgmma(p, &x, &y))
            return false;
        accumulators += size_of(p, &dot->results[0]->axes);
        for (int side = 0; side < 2; side++)
            if (i == 0 || dot->operands[side] != p->dots.at[i - 1]->operands[side])
                stage += size_of(p, &dot->operands[side]->axes) *
                         ct_dtype_bytes(dot->operands[side]->type);
        uint32_t summed = generics_of(p, &dot->over);
        has_free_stage &= summed && p->roles[__builtin_ctz(summed)] == SUMMED;
        if (has_free_stage && uses_wgmma(p) &&
            size_of(p, &dot->over) * ct_dtype_bytes(dot->operands[0]->type) < CT_WIDEST_SWIZZLE)
            return false;
    }
    p->accumulators = accumulators;
    p->stage_bytes = has_free_stage ? stage : 0;
    double smallest = uses_wgmma(p) ? CT_LEAST_PROPOSED_STAGE : CT_LEAST_PROPOSED_STAGE / 4;
    return accumulators <= p->target->registers * CT_MOST_ACCUMULATORS / 256.0 &&
           (!has_free_stage || (stage >= smallest && stage <= CT_MOST_PROPOSED_STAGE));
}

static double largest_tile(const proposer *p)
{
    double largest = 0;
    for (int i = 0; i < p->shapes.count; i++)
        largest = fmax(largest, size_of(p, &p->shapes.at[i]));
    return largest;
}

static bool is_sensible(proposer *p)
{
    double largest = largest_tile(p);
    if (p->is_lenient)
        return largest <= 2 * p->target->registers;
    if (p->dots.count)
        return largest <= p->target->registers && suits_dots(p);
    return largest >= CT_LEAST_PROPOSED_ELEMENTS &&
           largest <= fmax(CT_MOST_PROPOSED_ELEMENTS, p->least_elements);
}

static void add_with_hints(proposer *p)
{
    ct_proposal plain = p->next;
    bool is_product = p->dots.count && p->stage_bytes > 0 && uses_wgmma(p) && !p->kernel->warps;
    /* One warpgroup keeps up with the loads of a small tile, and starts sooner than two. */
    bool is_small = is_product && p->accumulators <= CT_MOST_LONE_ACCUMULATORS;
    plain.warps = is_small ? CT_WARPGROUP : 0;
    CT_PUSH(p->c, p->found, plain);

    /* Two thread blocks on an SM leave no SM with a second wave, and fit more clusters. */
    plain.stages =
        is_small && !p->kernel->stages
            ? (int)(p->target->shared_limit / 2.0 / (p->stage_bytes + CT_SWIZZLE_ALIGNMENT))
            : 0;
    if (plain.stages >= CT_LEAST_HALVED_STAGES)
        CT_PUSH(p->c, p->found, plain);
}

static void walk(proposer *p, uint32_t left)
{
    if (!left) {
        if (is_sensible(p))
            add_with_hints(p);
        return;
    }
    int generic = __builtin_ctz(left);
    for (int i = 0; i < p->ladders[generic].count; i++) {
        p->next.values[generic] = p->ladders[generic].values[i];
        walk(p, left & (left - 1));
    }
}

/* Drops every other value of the longest ladder. False if all are down to one. */
static bool thin_out(proposer *p)
{
    ladder *longest = NULL;
    for (uint32_t left = p->open; left; left &= left - 1)
        if (!longest || p->ladders[__builtin_ctz(left)].count > longest->count)
            longest = &p->ladders[__builtin_ctz(left)];
    if (!longest || longest->count == 1)
        return false;
    int first = longest->count % 2 == 0 && longest->count > 2;
    longest->count = (longest->count - first + 1) / 2;
    for (int i = 0; i < longest->count; i++)
        longest->values[i] = longest->values[first + 2 * i];
    return true;
}

static double count_combinations(const proposer *p)
{
    double count = 1;
    for (uint32_t left = p->open; left; left &= left - 1)
        count *= p->ladders[__builtin_ctz(left)].count;
    return count;
}

static void propose(proposer *p)
{
    while (count_combinations(p) > MOST_VISITS && thin_out(p))
        continue;
    do {
        p->found.count = 0;
        walk(p, p->open);
    } while (p->found.count >= CT_MAX_CANDIDATES && thin_out(p));
}

ct_proposals ct_propose_configs(ct_compilation *c, const ct_kernel *kernel,
                                const ct_variant_key *key, const ct_target *target, uint32_t open,
                                const int64_t *values, bool is_lenient)
{
    proposer p = {c, kernel, key, target, open, values, .is_lenient = is_lenient};
    survey(&p);
    for (uint32_t left = open; left; left &= left - 1) {
        int generic = __builtin_ctz(left);
        bool is_used = false;
        p.next.values[generic] = 1;
        for (int i = 0; i < p.shapes.count; i++)
            is_used |= generics_of(&p, &p.shapes.at[i]) >> generic & 1;
        p.ladders[generic] = !is_used     ? (ladder){1, {(int)values[generic]}}
                             : is_lenient ? powers_of_two
                                          : ladder_for(&p, generic);
    }
    p.least_elements = largest_tile(&p);
    propose(&p);
    return p.found;
}
