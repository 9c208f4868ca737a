/* Finds the products in store indices whose magnitude a launch can bound. Wrapping never adds to a
 * magnitude, so the bounds hold whatever the operands do. */
#include "partition/products.h"

#include <math.h>

enum { MAX_DEPTH = 48 };
/* A larger constant factor is a hash or a mistake, not a stride: it is proved as it wraps. */
#define MAX_STRIDE 0x1p32

typedef enum { ABOVE, BELOW } direction;

typedef struct {
    bool at_launch, is_of_extents; /* the second with no scalar, which may be a hash's seed */
    bool in_index, in_numbering, visited[2];
    const ct_ceiling *ceilings[2];
} value_facts;

typedef struct {
    const ct_kernel *kernel;
    ct_compilation *c;
    value_facts *facts;
    ct_bounded_products found;
} finder;

static const ct_ceiling *new_ceiling(finder *f, ct_ceiling ceiling)
{
    ct_ceiling *copy = CT_NEW(f->c, ct_ceiling);
    *copy = ceiling;
    copy->id = f->found.ceiling_count++;
    return copy;
}

static const ct_ceiling *constant(finder *f, double magnitude)
{
    return new_ceiling(f, (ct_ceiling){.most = magnitude, .is_constant = true});
}

/* NULL stands for no bound. */
static const ct_ceiling *combine(finder *f, ct_arith fn, const ct_ceiling *a, const ct_ceiling *b)
{
    if (!a || !b)
        return fn != CT_MIN ? NULL : a ? a : b;
    if (a == b && (fn == CT_MIN || fn == CT_MAX))
        return a;
    double most = fn == CT_ADD   ? a->most + b->most
                  : fn == CT_MUL ? a->most * b->most
                  : fn == CT_MIN ? fmin(a->most, b->most)
                                 : fmax(a->most, b->most);
    if (a->is_constant && b->is_constant)
        return constant(f, most);
    return new_ceiling(f, (ct_ceiling){.fn = fn, .operands = {a, b}, .most = most});
}

static const ct_ceiling *reach(finder *f, const ct_value *value, direction way, int depth);

static const ct_ceiling *magnitude(finder *f, const ct_value *value, int depth)
{
    const ct_ceiling *above = reach(f, value, ABOVE, depth);
    return combine(f, CT_MAX, above, reach(f, value, BELOW, depth));
}

static const ct_ceiling *of_magnitudes(finder *f, ct_arith fn, const ct_op *op, int depth)
{
    const ct_ceiling *left = magnitude(f, op->operands[0], depth);
    return combine(f, fn, left, magnitude(f, op->operands[1], depth));
}

static const ct_ceiling *of_reaches(finder *f, ct_arith fn, const ct_value *a, const ct_value *b,
                                    direction way, int depth)
{
    const ct_ceiling *left = reach(f, a, way, depth);
    return combine(f, fn, left, reach(f, b, way, depth));
}

/* The magnitude of the constant that `op`, a product or left shift, multiplies by; else -1. */
static double constant_factor(const ct_op *op)
{
    ct_bits bits;
    if (op->fn == CT_SHL)
        return ct_is_constant(op->operands[1], &bits) && bits < 64 ? ldexp(1, (int)bits) : -1;
    if (ct_is_constant(op->operands[0], &bits) || ct_is_constant(op->operands[1], &bits))
        return fabs((double)(int64_t)bits);
    return -1;
}

static const ct_ceiling *map_reach(finder *f, const ct_op *op, direction way, int depth)
{
    ct_value *const *x = op->operands;
    switch (op->fn) {
    case CT_ADD:
    case CT_SUB:
        return of_magnitudes(f, CT_ADD, op, depth);
    case CT_MUL:
        return of_magnitudes(f, CT_MUL, op, depth);
    case CT_SHL:
        if (constant_factor(op) < 0)
            return NULL;
        const ct_ceiling *factor = constant(f, constant_factor(op));
        return combine(f, CT_MUL, magnitude(f, x[0], depth), factor);
    case CT_NEG:
    case CT_ABS:
    case CT_DIV:
    case CT_CDIV:
    case CT_REM:
    case CT_SHR:
        return magnitude(f, x[0], depth);
    case CT_MIN:
    case CT_MAX:
        return of_reaches(f, (op->fn == CT_MIN) == (way == ABOVE) ? CT_MIN : CT_MAX, x[0], x[1],
                          way, depth);
    case CT_SELECT:
        return of_reaches(f, CT_MAX, x[1], x[2], way, depth);
    default:
        return NULL;
    }
}

/* For a position, or the number of a tile, in the range that `op`'s first operands give. */
static const ct_ceiling *range_reach(finder *f, const ct_op *op, bool is_position, direction way,
                                     int depth)
{
    const ct_ceiling *below = reach(f, op->operands[0], BELOW, depth);
    const ct_ceiling *above = reach(f, op->operands[1], ABOVE, depth);
    if (is_position)
        return way == ABOVE ? above : below;
    return combine(f, CT_ADD, below, above);
}

static const ct_ceiling *find_reach(finder *f, const ct_value *value, direction way, int depth)
{
    const ct_op *op = value->op;
    ct_bits bits;
    if (ct_is_constant(value, &bits))
        return constant(f, fabs((double)(int64_t)bits));
    if (f->facts[value->id].at_launch) {
        if (way == BELOW)
            return reach(f, value, ABOVE, depth - 1);
        double most = op->code == CT_OP_EXTENT ? (double)CT_MAX_EXTENT : 0x1p63;
        return new_ceiling(f, (ct_ceiling){.value = value, .most = most});
    }
    switch (op->code) {
    case CT_OP_MAP:
        return map_reach(f, op, way, depth);
    case CT_OP_BROADCAST:
        return reach(f, op->operands[0], way, depth);
    case CT_OP_PARTITION:
        return range_reach(f, op, value->index == 1, way, depth);
    case CT_OP_SEGMENT:
    case CT_OP_SEGMENT_TILE:
        if (way == BELOW)
            return constant(f, 0);
        if (op->code == CT_OP_SEGMENT_TILE && value->index == CT_SEGMENT_NUMBER)
            return reach(f, f->kernel->params.at[op->param].extents[0], ABOVE, depth);
        return reach(f, op->operands[1], ABOVE, depth);
    case CT_OP_LANE:
        return constant(f, way == ABOVE ? CT_MAX_THREADS : 0);
    case CT_OP_AXIS:
        if (value->index == 1 && way == ABOVE)
            return of_reaches(f, CT_MAX, op->operands[0], op->operands[1], way, depth);
        return range_reach(f, op, true, way, depth);
    case CT_OP_FOR:
        if (!value->is_argument || value->index > 1)
            return NULL;
        return range_reach(f, op, value->index == 1, way, depth);
    default:
        return NULL;
    }
}

/* How far `value` can lie above, or below, zero. */
static const ct_ceiling *reach(finder *f, const ct_value *value, direction way, int depth)
{
    value_facts *facts = &f->facts[value->id];
    if (!facts->visited[way] && value->type == CT_I64 && depth < MAX_DEPTH) {
        facts->ceilings[way] = find_reach(f, value, way, depth + 1);
        facts->visited[way] = true;
    }
    return facts->ceilings[way];
}

static void add_bound(finder *f, ct_bounded_product product)
{
    const ct_ceiling *ceiling = product.ceiling;
    if (ceiling && !ceiling->is_constant && ceiling->most > (double)CT_PRODUCT_LIMIT)
        CT_PUSH(f->c, f->found.list, product);
}

static void consider_product(finder *f, const ct_value *value, const ct_op *store)
{
    double factor = constant_factor(value->op);
    if (factor > MAX_STRIDE || (factor >= 0 && f->facts[value->id].at_launch))
        return;
    add_bound(f, (ct_bounded_product){value, NULL, store, map_reach(f, value->op, ABOVE, 0)});
}

/* For a value that a FOR carries, as with `at += N`. */
static void consider_steps(finder *f, const ct_value *carried, const ct_op *store)
{
    const ct_op *loop = carried->op;
    const ct_value *next =
        loop->regions[0]->last->operands[1 + carried->index - ct_first_carried(loop)];
    const ct_op *sum = ct_mapped_by(next, CT_ADD);
    if (!sum || (sum->operands[0] != carried && sum->operands[1] != carried))
        return;
    const ct_value *step = sum->operands[sum->operands[0] == carried];
    ct_bits bits;
    if (ct_is_constant(step, &bits) && fabs((double)(int64_t)bits) > MAX_STRIDE)
        return;
    const ct_ceiling *iterations = range_reach(f, loop, false, ABOVE, 0);
    add_bound(f, (ct_bounded_product){carried, step, store,
                                      combine(f, CT_MUL, iterations, magnitude(f, step, 0))});
}

static void search_index(finder *f, const ct_value *value, const ct_op *store, int depth);

static void search_launch_value(finder *f, const ct_value *value, const ct_op *store, int depth)
{
    if (f->facts[value->id].at_launch)
        search_index(f, value, store, depth + 1);
}

/* For the number that a swizzle takes apart: the products that end its range, and those that
 * flatten two ranges into it, as in `a * B + b`. */
static void search_numbering(finder *f, const ct_value *value, const ct_op *store, int depth)
{
    const ct_op *op = value->op;
    if (f->facts[value->id].in_numbering || depth >= MAX_DEPTH)
        return;
    f->facts[value->id].in_numbering = true;
    if (op->code == CT_OP_PARTITION || (op->code == CT_OP_FOR && value->is_argument)) {
        search_launch_value(f, op->operands[1], store, depth);
    } else if (op->code == CT_OP_LOOP && value->is_argument) {
        CT_EACH_OP (test, op->regions[0])
            if (test->code == CT_OP_MAP && test->fn == CT_LT)
                search_launch_value(f, test->operands[1], store, depth);
    } else if (ct_mapped_by(value, CT_MUL)) {
        for (int i = 0; i < 2; i++)
            if (ct_given_by(op->operands[i], CT_OP_PARTITION) &&
                f->facts[op->operands[1 - i]->id].is_of_extents)
                search_index(f, value, store, depth + 1);
    } else if (op->code == CT_OP_MAP) {
        for (int i = 0; i < op->operand_count; i++)
            search_numbering(f, op->operands[i], store, depth + 1);
    }
}

/* As in `i / (H * W) % C`. A dividend may be a hash, so its own products are left to wrap. */
static void search_divisors(finder *f, const ct_value *value, const ct_op *store, int depth)
{
    for (; depth < MAX_DEPTH && (ct_mapped_by(value, CT_DIV) || ct_mapped_by(value, CT_REM));
         depth++) {
        if (!f->facts[value->op->operands[1]->id].at_launch)
            search_numbering(f, value->op->operands[0], store, depth + 1);
        search_launch_value(f, value->op->operands[1], store, depth);
        value = value->op->operands[0];
    }
}

/* Follows only the operations through which a wrapped product would make an index meaningless. */
static void search_index(finder *f, const ct_value *value, const ct_op *store, int depth)
{
    const ct_op *op = value->op;
    if (f->facts[value->id].in_index || value->type != CT_I64 || depth == MAX_DEPTH)
        return;
    f->facts[value->id].in_index = true;
    int first = 0, end = op->operand_count;
    if (op->code == CT_OP_FOR && value->is_argument && value->index == 1) {
        end = 2;
    } else if (ct_mapped_by(value, CT_DIV) || ct_mapped_by(value, CT_REM)) {
        search_divisors(f, value, store, depth);
        return;
    } else if (op->code == CT_OP_MAP) {
        if (op->fn == CT_MUL || op->fn == CT_SHL)
            consider_product(f, value, store);
        else if (op->fn == CT_SELECT)
            first = 1;
        else if (op->fn != CT_ADD && op->fn != CT_SUB && op->fn != CT_NEG && op->fn != CT_MIN &&
                 op->fn != CT_MAX)
            return;
    } else if (ct_is_loop(op) && value->is_argument && value->index >= ct_first_carried(op)) {
        if (op->code == CT_OP_FOR)
            consider_steps(f, value, store);
        first = value->index;
        end = first + 1;
    } else if (op->code != CT_OP_BROADCAST && op->code != CT_OP_AXIS) {
        return;
    }
    for (int i = first; i < end; i++)
        search_index(f, op->operands[i], store, depth + 1);
}

static bool is_known_at_launch(const finder *f, const ct_op *op)
{
    if (op->code != CT_OP_MAP)
        return op->code == CT_OP_CONST || op->code == CT_OP_SCALAR || op->code == CT_OP_EXTENT;
    /* The launch must compute the very value that the device does. */
    if (ct_dtype_is_float(op->results[0]->type))
        return false;
    for (int i = 0; i < op->operand_count; i++)
        if (!f->facts[op->operands[i]->id].at_launch)
            return false;
    return true;
}

ct_bounded_products ct_find_bounded_products(const ct_kernel *kernel)
{
    finder f = {.kernel = kernel, .c = kernel->c};
    if (kernel->partition.count == 0)
        return f.found;
    f.facts = CT_NEW_ARRAY(f.c, value_facts, kernel->value_count);
    for (const ct_op *op = kernel->body->first; op; op = ct_next_op(op)) {
        if (is_known_at_launch(&f, op)) {
            value_facts *facts = &f.facts[op->results[0]->id];
            facts->at_launch = true;
            facts->is_of_extents = op->code != CT_OP_SCALAR;
            for (int i = 0; i < op->operand_count; i++)
                facts->is_of_extents &= f.facts[op->operands[i]->id].is_of_extents;
        }
        if (op->code != CT_OP_STORE || ct_is_shared(kernel, op->param) ||
            kernel->params.at[op->param].mode == CT_ATOMIC)
            continue;
        for (int d = 0; d < kernel->params.at[op->param].rank; d++)
            search_index(&f, op->operands[d], op, 0);
    }
    return f.found;
}
