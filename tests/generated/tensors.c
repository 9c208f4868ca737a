/* Tensors are made when an access needs one. */
#include <ctype.h>
#include <string.h>

#include "generator.h"

enum { USUAL_ARGUMENTS = 28, MAX_TENSOR_ELEMENTS = 1 << 20 };

argument *add_argument(generator *g, const char *prefix, cutile_mode mode, cutile_dtype type)
{
    argument *a = &g->p->arguments[g->p->argument_count++];
    *a = (argument){.name = new_name(g, prefix), .mode = mode, .type = type};
    a->seed = random_word(&g->random);
    return a;
}

bool has_room_for_tensor(const generator *g)
{
    return g->p->argument_count < USUAL_ARGUMENTS;
}

static void add_dimension(generator *g, access *to, struct dimension added, bool may_be_last)
{
    int place = below(g, to->rank + (may_be_last || !to->rank));
    memmove(&to->at[place + 1], &to->at[place], (size_t)(to->rank++ - place) * sizeof added);
    to->at[place] = added;
}

void put_last(access *a, axis_set axes)
{
    for (int d = 0; d + 1 < a->rank; d++) {
        struct dimension moved = a->at[d];
        if (moved.axis >= 0 && axes & ONLY(moved.axis)) {
            a->at[d] = a->at[d + 1];
            a->at[d + 1] = moved;
        }
    }
}

static double element_count(const access *a)
{
    double count = 1;
    for (int d = 0; d < a->rank; d++)
        count *= (double)a->at[d].size.size + 1;
    return count;
}

static void choose_strides(generator *g, argument *a)
{
    bool odd = chance(g, g->style.odd_layouts);
    int unit = chance(g, odd ? 30 : 5) ? below(g, a->rank) : a->rank - 1;
    int64_t stride = odd && chance(g, 15) ? between(g, 2, 3) : 1;
    /* Rows that start on 16 bytes keep the widest accesses, whatever their length. */
    int multiple = odd ? PICK(int, 1, 1, 2, 4, 8, 16) : chance(g, 15) ? 1 : 16;
    for (int i = 0; i < a->rank; i++) {
        int d = (unit + a->rank - i) % a->rank;
        a->strides[d] = odd && chance(g, 10) ? -stride : stride;
        if (odd && a->mode == CUTILE_IN && chance(g, 8))
            a->strides[d] = PICK(int, 0, 0, 1, 16);
        stride *= stored_size(a, d) ? stored_size(a, d) : 1;
        if (i == 0)
            stride = (stride + (odd ? below(g, 3) : 0) + multiple - 1) / multiple * multiple;
    }
    a->misalignment = odd && chance(g, 40) ? PICK(int, 1, 1, 2, 3, 4, 8) : 0;
}

static tensor *add_tensor(generator *g, const access *first, cutile_mode mode, cutile_dtype type,
                          double bound)
{
    tensor *t = &g->tensors[g->p->argument_count];
    argument *a = t->argument = add_argument(g, mode == CUTILE_IN ? "x" : "y", mode, type);
    a->rank = first->rank;
    for (int d = 0; d < a->rank; d++) {
        const struct dimension *dimension = &first->at[d];
        a->shape[d] = dimension->size.size;
        t->sizes[d] = dimension->size.text;
        t->axes[d] = dimension->axis;
        t->owners[d] = (owner){dimension->is_owned ? dimension->index : NULL, dimension->axis};
    }
    if (isfinite(bound) || is_packed(type))
        bound = fmin(bound, exact_limit(type));
    t->bound = a->most = bound;
    a->least = is_unsigned(type) ? 0 : -bound;
    a->is_settled = mode == CUTILE_IN && chance(g, 20);
    choose_strides(g, a);
    return t;
}

static const char *element_of(generator *g, const char *name, const access *at)
{
    const char *text = TEXT("%s[", name);
    for (int d = 0; d < at->rank; d++)
        text = TEXT("%s%s%s", text, at->at[d].index, d + 1 < at->rank ? ", " : "]");
    return text;
}

static value loaded(generator *g, const tensor *t, const access *at, axis_set axes)
{
    cutile_dtype type = t->argument->type;
    if (is_packed(type))
        type = type == CUTILE_I4 ? CUTILE_I8 : type == CUTILE_U4 ? CUTILE_U8 : CUTILE_F16;
    const char *name = t->second_name && chance(g, 70) ? t->second_name : t->argument->name;
    return (value){element_of(g, name, at), type, axes, t->bound, false};
}

/* ---- Loads ---- */

/* Indices from a tensor, a few of them out of bounds. */
static const char *gathered(generator *g, axis_set axes, int64_t size)
{
    int first = g->p->argument_count;
    const char *text = load(g, axes, pick_integer_type(g), (double)size + 1).text;
    if (g->p->argument_count > first) {
        argument *indices = &g->p->arguments[g->p->argument_count - 1];
        indices->least = fmax(indices->least, -1);
    }
    return TEXT("(i64)%s", text);
}

static struct dimension mismatch(generator *g, const range *r, struct dimension d)
{
    if (chance(g, 40))
        d.index = TEXT("%s + %d", r->position, PICK(int, -64, -32, 16, 32, 64));
    if (d.index == r->position || chance(g, 50))
        d.size = new_extent(
            g, (int64_t)fmax(0, (double)r->end.size + PICK(int, -32, -16, -5, -1, 1, 16, 32, 70)));
    return d;
}

struct dimension read_along(generator *g, int axis)
{
    const range *r = &g->axes[axis];
    struct dimension d = {r->end, r->position, axis, false};
    int size = (int)r->end.size;
    if (chance(g, g->style.mismatches))
        return mismatch(g, r, d);
    if (!chance(g, g->style.odd_indices))
        return d;
    switch (below(g, 17)) {
    case 0:
    case 1:
        d.index = TEXT("%s + %d", r->position, PICK(int, -64, -8, -3, -1, 1, 2, 4, 8, 16, 32));
        break;
    case 2:
        d.index = TEXT("2 * %s%s", r->position, PICK_TEXT("", " + 1"));
        d.size = new_extent(g, 2 * size);
        break;
    case 3:
        d.index = TEXT("%s - 1 - %s", r->end.text, r->position);
        break;
    case 4: {
        const char *symbol = PICK_TEXT("/", "/", "%", "^", "&", "|");
        d.index = TEXT("%s %s %d", r->position, symbol, PICK(int, 1, 2, 3, 4, 7, 8, 16, 32));
        break;
    }
    case 5:
        d.index = chance(g, 50)
                      ? TEXT("%s.lane", r->name)
                      : TEXT("(%s)%s", cutile_dtype_name(pick_integer_type(g)), r->position);
        break;
    case 6:
        d.index = TEXT("%s(%s, %d)", chance(g, 50) ? "min" : "max", r->position, size / 2);
        break;
    case 7: {
        const char *offset = integer_expression(g, 0, 0).text;
        d.index = TEXT("%s + (i64)%s %% 8 * %d", r->position, offset, PICK(int, 1, 8, 16));
        break;
    }
    case 10:
    case 11:
    case 12:
    case 13:
        d.index = position_arithmetic(g, ONLY(axis)).text;
        break;
    case 8:
    case 9:
        d.index = gathered(g, ONLY(axis), size);
        break;
    default:
        return mismatch(g, r, d);
    }
    return d;
}

static struct dimension read_at_scalar(generator *g)
{
    const range *r = g->scope.range_count ? &g->ranges[below(g, g->scope.range_count)] : NULL;
    if (r && r->axis < 0 && chance(g, 85))
        return (struct dimension){r->end, r->position, -1, false};
    int size = between(g, 1, 3);
    if (r && r->has_segments)
        return (struct dimension){new_extent(g, size + 2), TEXT("%s.segment", r->name), -1, false};
    const char *index = r && r->axis >= 0 && chance(g, 50) ? TEXT("%s.block", r->name)
                        : chance(g, g->style.odd_indices)  ? gathered(g, 0, size)
                                                           : TEXT("%d", below(g, size));
    return (struct dimension){new_extent(g, size), index, -1, false};
}

/* One dimension for two axes. */
static struct dimension read_along_pair(generator *g, int outer, int inner)
{
    const range *a = &g->axes[outer], *b = &g->axes[inner];
    if (chance(g, 25)) {
        const char *mixed = position_arithmetic(g, ONLY(outer) | ONLY(inner)).text;
        return (struct dimension){new_extent(g, 4 * a->end.size + b->end.size), mixed, -1, false};
    }
    int kind = below(g, 3);
    const char *index = kind == 0   ? TEXT("%s * %s + %s", a->position, b->end.text, b->position)
                        : kind == 1 ? TEXT("%s + %s", a->position, b->position)
                                    : gathered(g, ONLY(outer) | ONLY(inner), 50);
    int64_t size = kind == 0   ? a->end.size * b->end.size
                   : kind == 1 ? a->end.size + b->end.size
                               : 50;
    return (struct dimension){new_extent(g, size), index, -1, false};
}

static axis_set axes_of(const tensor *t)
{
    axis_set axes = 0;
    for (int d = 0; d < t->argument->rank; d++)
        if (t->axes[d] >= 0)
            axes |= ONLY(t->axes[d]);
    return axes;
}

/* An index along `axis` that names no element twice. */
static const char *permutation(generator *g, int axis)
{
    const range *r = &g->axes[axis];
    switch (below(g, 6)) {
    case 0:
        return TEXT("%s ^ %d", r->position, PICK(int, 1, 2, 8, 32));
    case 1:
        return TEXT("%s + %d", r->position, PICK(int, -1, 1, 4));
    case 2:
        return TEXT("%s - 1 - %s", r->end.text, r->position);
    default:
        return r->position;
    }
}

/* Another access to a tensor, with the same axes and within what the block owns. */
static access revisit(generator *g, const tensor *t, bool is_store)
{
    access at = {.rank = t->argument->rank};
    for (int d = 0; d < at.rank; d++) {
        const char *index = t->owners[d].index;
        const range *r = t->axes[d] < 0 ? NULL : &g->axes[t->axes[d]];
        if (!index)
            index = r ? permutation(g, r->axis) : "0";
        else if (r && index == r->name && !is_store && chance(g, 50))
            index = TEXT("%s.end - 1 - %s.lane", index, index);
        at.at[d].index = index;
    }
    return at;
}

static tensor *find_tensor(generator *g, axis_set axes, bool writable)
{
    for (tensor *t = g->tensors + g->p->argument_count; t-- > g->tensors;) {
        if (!t->is_reusable || (writable && t->argument->mode == CUTILE_IN))
            continue;
        if (writable ? !(axes_of(t) & ~g->scope.axes) && !(axes & ~axes_of(t)) : axes_of(t) == axes)
            return t;
    }
    return NULL;
}

/* Stands in for a load when there are tensors enough. */
static value from_positions(generator *g, axis_set axes, cutile_dtype type, double bound)
{
    const char *text = "1";
    for (int a = 0; a < g->axis_count; a++)
        if (axes & ONLY(a))
            text = TEXT("%s + %s * %d", text, g->axes[a].name, between(g, 1, 9));
    value v = result(TEXT("((i64)(%s))", text), CUTILE_I64, axes, INFINITY);
    return tame(g, v, is_packed(type) ? CUTILE_I8 : type, bound);
}

value load(generator *g, axis_set axes, cutile_dtype type, double bound)
{
    const tensor *earlier = find_tensor(g, axes, false);
    if (chance(g, 30) && earlier && earlier->argument->type == type &&
        (earlier->bound <= bound || earlier->argument->mode != CUTILE_IN)) {
        access at = revisit(g, earlier, false);
        return loaded(g, earlier, &at, axes);
    }
    if (!has_room_for_tensor(g))
        return from_positions(g, axes, type, bound);
    access at = {0};
    bool is_reusable = true;
    axis_set newest = g->style.gated && axes ? ONLY(31 - __builtin_clz(axes)) : 0;
    if (newest)
        add_dimension(g, &at, read_along(g, __builtin_ctz(newest)), true);
    for (axis_set rest = axes & ~newest; rest;) {
        int axis = pick_axis(g, rest);
        rest &= ~ONLY(axis);
        if (rest && chance(g, g->style.odd_indices / 4)) {
            int inner = pick_axis(g, rest);
            rest &= ~ONLY(inner);
            add_dimension(g, &at, read_along_pair(g, axis, inner), true);
            is_reusable = false;
            continue;
        }
        add_dimension(g, &at, read_along(g, axis), !newest);
        if (at.rank < 3 && chance(g, g->style.odd_indices / 10))
            add_dimension(g, &at, read_along(g, axis), true);
    }
    while (!at.rank || (at.rank < CUTILE_MAX_RANK && chance(g, 25))) {
        bool may_be_last = chance(g, g->style.odd_layouts);
        add_dimension(g, &at, read_at_scalar(g), may_be_last);
    }
    if (element_count(&at) > MAX_TENSOR_ELEMENTS || !has_room_for_tensor(g))
        return from_positions(g, axes, type, bound);
    tensor *t = add_tensor(g, &at, CUTILE_IN, type, bound);
    t->is_reusable = is_reusable;
    return loaded(g, t, &at, axes);
}

/* Whether `t` has the shape of `at`, and was read along the same axes or in loops that are over. */
static bool suits(const generator *g, const tensor *t, const access *at)
{
    if (!t->argument || t->argument->mode != CUTILE_IN || t->argument->rank != at->rank)
        return false;
    for (int d = 0; d < at->rank; d++) {
        bool is_over = t->axes[d] >= 0 && !(g->scope.axes & ONLY(t->axes[d]));
        if (strcmp(t->sizes[d], at->at[d].size.text) != 0 ||
            (t->axes[d] != at->at[d].axis && !is_over))
            return false;
    }
    return true;
}

value load_elements(generator *g, const access *at, axis_set axes, cutile_dtype type, double bound)
{
    bool reuses = chance(g, g->style.reuses) || !has_room_for_tensor(g);
    for (const tensor *t = g->tensors; reuses && t < g->tensors + g->p->argument_count; t++)
        if (suits(g, t, at) && t->argument->type == type && t->bound <= bound)
            return loaded(g, t, at, axes);
    if (element_count(at) > MAX_TENSOR_ELEMENTS || !has_room_for_tensor(g))
        return from_positions(g, axes, type, bound);
    return loaded(g, add_tensor(g, at, CUTILE_IN, type, bound), at, axes);
}

const char *load_index(generator *g, const access *at, int most)
{
    if (!has_room_for_tensor(g))
        return TEXT("(%s)", at->at[at->rank - 1].index);
    tensor *t = add_tensor(g, at, CUTILE_IN, chance(g, 80) ? CUTILE_I32 : CUTILE_I64, most);
    t->argument->least = chance(g, 15) ? -1 : 0;
    return element_of(g, t->argument->name, at);
}

value load_at(generator *g, const char *index, int size)
{
    if (!has_room_for_tensor(g))
        return result(index, CUTILE_I64, 0, INFINITY);
    access at = {1, {{{TEXT("%d", size), size}, index, -1, false}}};
    return loaded(g, add_tensor(g, &at, CUTILE_IN, pick_integer_type(g), 3), &at, 0);
}

value load_by_groups(generator *g, axis_set axes, cutile_dtype type)
{
    const range *r = &g->axes[chance(g, 70) ? 31 - __builtin_clz(axes) : pick_axis(g, axes)];
    int group = PICK(int, 2, 8, 16, 32, 64, 128, 128, 48);
    access at = {0};
    for (int a = 0; a < g->axis_count; a++)
        if (axes & ONLY(a) && a != r->axis)
            add_dimension(g, &at, read_along(g, a), true);
    struct dimension groups = {new_extent(g, (r->end.size + group - 1) / group),
                               TEXT("%s / %d", r->position, group), r->axis, false};
    add_dimension(g, &at, groups, true);
    if (element_count(&at) > MAX_TENSOR_ELEMENTS || !has_room_for_tensor(g))
        return from_positions(g, axes, type, 1);
    return loaded(g, add_tensor(g, &at, CUTILE_IN, type, 1), &at, axes);
}

/* ---- Stores ---- */

static struct dimension write_along(generator *g, const range *r, bool is_owned)
{
    struct dimension d = {r->end, r->position, r->axis, is_owned};
    int size = (int)r->end.size;
    if (chance(g, g->style.mismatches))
        return mismatch(g, r, d);
    if (!chance(g, g->style.odd_indices))
        return d;
    switch (below(g, 5)) {
    case 0:
        d.index = TEXT("%s + %d", r->position, PICK(int, -8, -1, 1, 3, 8, 16));
        break;
    case 1:
        d.index = TEXT("2 * %s%s", r->position, PICK_TEXT("", " + 1"));
        d.size = new_extent(g, 2 * size);
        break;
    case 2:
        d.index = TEXT("%s - 1 - %s", r->end.text, r->position);
        break;
    default:
        return mismatch(g, r, d);
    }
    return d;
}

static struct dimension write_each_tile(generator *g, const range *r, bool is_owned)
{
    if (r->axis < 0)
        return write_along(g, r, is_owned);
    if (r->has_segments) /* each of which has a block 0 */
        return (struct dimension){r->end, TEXT("%s.start", r->name), -1, is_owned};
    return (struct dimension){new_extent(g, r->tiles), TEXT("%s.block", r->name), -1, is_owned};
}

/* Distinct elements for each block and position, and if `each_iteration`, for each iteration of
 * some loops.
 */
static access owned_elements(generator *g, axis_set axes, bool each_iteration)
{
    access at = {0};
    for (axis_set rest = axes; rest;) {
        int axis = pick_axis(g, rest);
        bool is_owned = false;
        rest &= ~ONLY(axis);
        for (int i = 0; i < g->partition_count; i++)
            is_owned |= g->ranges[i].axis == axis;
        add_dimension(g, &at, write_along(g, &g->axes[axis], is_owned), true);
    }
    for (int i = 0; i < g->scope.range_count && at.rank < CUTILE_MAX_RANK; i++) {
        const range *r = &g->ranges[i];
        bool is_partition = i < g->partition_count;
        bool may_be_last = chance(g, g->style.odd_layouts);
        if ((r->axis < 0 || !(axes & ONLY(r->axis))) && (is_partition || each_iteration))
            add_dimension(g, &at, write_each_tile(g, r, is_partition), may_be_last);
    }
    if (!at.rank)
        add_dimension(g, &at, (struct dimension){{"1", 1}, "0", -1, false}, true);
    return at;
}

static bool may_add(const generator *g, const access *at)
{
    return g->p->argument_count < USUAL_ARGUMENTS + 8 &&
           element_count(at) <= 2 * MAX_TENSOR_ELEMENTS;
}

void store(generator *g, value v, tolerance allowed)
{
    axis_set axes = v.axes | g->scope.masked;
    if (chance(g, 5))
        axes = grow(g, axes, g->scope.axes, 1);
    if (!fits(g, axes))
        return;
    access at = owned_elements(g, axes, chance(g, 85));
    if (g->style.columns && chance(g, 75))
        put_last(&at, g->style.columns);
    bool is_exact = allowed.relative + allowed.absolute == 0;
    cutile_dtype type = !is_exact || chance(g, 60) ? v.type : pick_type(g);
    /* Narrow integers would hide most of a value. */
    if (type == CUTILE_BOOL || (is_float(v.type) && !is_float(type)))
        type = v.type;
    if (!may_add(g, &at))
        return;
    bool is_update = is_exact && chance(g, 15);
    argument *a = add_tensor(g, &at, is_update ? CUTILE_INOUT : CUTILE_OUT, type, 100)->argument;
    const char *element = element_of(g, a->name, &at);
    a->allowed = allowed;
    if (is_update)
        v = add(g, result(element, type, axes, INFINITY), v);
    line(g, TEXT("%s = %s;", element, v.text));
}

value load_overwritten(generator *g, axis_set axes, int loop_axis, cutile_dtype type)
{
    access at = owned_elements(g, axes, false);
    put_last(&at, ONLY(loop_axis));
    if (!may_add(g, &at))
        return from_positions(g, axes, type, DOT_OPERAND_LIMIT);
    value v = loaded(g, add_tensor(g, &at, CUTILE_INOUT, type, DOT_OPERAND_LIMIT), &at, axes);
    const char **index = &at.at[at.rank - 1].index;
    *index = TEXT("%s + %d", *index, g->axes[loop_axis].width * between(g, 1, 2));
    line(g, TEXT("%s = -%s;", element_of(g, g->p->arguments[g->p->argument_count - 1].name, &at),
                 v.text));
    return v;
}

static cutile_dtype pick_atomic_type(generator *g)
{
    cutile_dtype type;
    do
        type = any_type(g);
    while (cutile_dtype_bits(type) < 16);
    return type;
}

static void exchange(generator *g, const tensor *t, const char *element, value v)
{
    cutile_dtype type = t->argument->type;
    const char *name = PICK_TEXT("add", "min", "max", "exchange", "cas");
    if (!is_float(type) && chance(g, 50))
        name = PICK_TEXT("and", "or", "xor");
    const char *expected = strcmp(name, "cas") == 0 ? "2, " : "";
    v = tame(g, v, type, is_float(type) ? 7 : INFINITY);
    declare(g, result(TEXT("atomic_%s(%s, %s%s)", name, element, expected, v.text), type,
                      axes_of(t), INFINITY));
}

static void touch(generator *g, tensor *t)
{
    axis_set axes = axes_of(t);
    cutile_dtype type = t->argument->type;
    int kind = below(g, 10);
    access at = revisit(g, t, kind >= 3);
    if (kind < 3) {
        declare(g, loaded(g, t, &at, axes));
        return;
    }
    const char *element = element_of(g, t->argument->name, &at);
    int depth = below(g, 2);
    value v = expression(g, chance(g, 80) ? axes : pick_subset(g, axes), depth);
    if (kind < 6) {
        at = revisit(g, t, false);
        v = elaborate(g, loaded(g, t, &at, axes), 1);
    }
    /* Atomic additions flush subnormal floats. */
    bool is_atomic = t->argument->mode == CUTILE_ATOMIC;
    if (is_atomic && kind >= 7)
        exchange(g, t, element, v);
    else if (kind == 9)
        line(g, TEXT("%s += %s;", element, tame(g, v, type, 7).text));
    else
        line(g, TEXT("%s = %s;", element, (is_atomic ? tame(g, v, type, 100) : v).text));
}

static void add_second_name(generator *g, tensor *t)
{
    tensor *twin = &g->tensors[g->p->argument_count];
    argument *a = add_argument(g, "x", CUTILE_IN, t->argument->type);
    t->second_name = a->name;
    *twin = *t;
    twin->argument = a;
    twin->is_reusable = false;
    a->rank = t->argument->rank;
    a->same_as = t->argument;
}

void update_owned(generator *g, axis_set axes)
{
    tensor *t = chance(g, 70) ? find_tensor(g, g->scope.masked, true) : NULL;
    if (!t) {
        access at = owned_elements(g, axes, false);
        if (!may_add(g, &at))
            return;
        bool is_atomic = chance(g, 25);
        t = add_tensor(g, &at, is_atomic ? CUTILE_ATOMIC : CUTILE_INOUT,
                       is_atomic ? pick_atomic_type(g) : pick_type(g), 7);
        t->is_reusable = true;
        t->bound = INFINITY;
        if (!is_atomic && chance(g, 25))
            add_second_name(g, t);
    }
    for (int count = between(g, 1, 3); count > 0; count--) {
        uint64_t resume;
        if (begin_part(g, &resume))
            touch(g, t);
        end_part(g, resume);
    }
}

/* Blocks share elements, so a tensor gets one kind of update, whose order does not matter. */
void update_shared(generator *g, value v)
{
    access at = {0};
    axis_set axes = v.axes | g->scope.masked;
    if (!fits(g, axes))
        return;
    axis_set direct = chance(g, 40) ? axes : pick_subset(g, axes);
    for (int a = 0; a < g->axis_count; a++)
        if (direct & ONLY(a))
            add_dimension(g, &at, write_along(g, &g->axes[a], false), true);
    if (direct != axes || !at.rank) {
        int size = between(g, 1, 40);
        const char *key = gathered(g, axes & ~direct, size);
        add_dimension(g, &at, (struct dimension){new_extent(g, size), key, -1, false}, true);
    }
    cutile_dtype type = pick_atomic_type(g);
    double updates =
        g->blocks * g->threads * g->scope.repeats * (double)tile_size(g, axes & ~direct);
    if (is_float(type) && 7 + 3 * updates > exact_limit(type))
        type = CUTILE_I32;
    v = is_float(type) ? tame(g, v, type, 3) : cast(g, v, type);
    if (!may_add(g, &at))
        return;
    const char *element =
        element_of(g, add_tensor(g, &at, CUTILE_ATOMIC, type, 7)->argument->name, &at);
    int kind = below(g, 10);
    if (kind < 3)
        line(g, TEXT("atomic_%s(%s, %s);", PICK_TEXT("add", "min", "max"), element, v.text));
    else if (kind == 3)
        line(g, TEXT("%s = 9;", element));
    else
        line(g,
             TEXT("%s %s %s;", element,
                  is_float(type) || kind < 7 ? PICK_TEXT("+=", "-=") : PICK_TEXT("&=", "|=", "^="),
                  v.text));
}

/* ---- The signature ---- */

static bool is_a_size(const generator *g, const extent *e)
{
    for (int i = 0; i < g->p->argument_count; i++)
        for (int d = 0; d < g->p->arguments[i].rank; d++)
            if (g->tensors[i].sizes[d] == e->text)
                return true;
    return false;
}

static bool is_mentioned(const generator *g, const extent *e)
{
    for (int i = 0; i < g->p->argument_count; i++)
        for (int d = 0; d < g->p->arguments[i].rank; d++)
            if (strstr(g->tensors[i].sizes[d], e->text))
                return true;
    return strstr(g->body, e->text);
}

argument *add_offsets(generator *g, extent count, int64_t limit)
{
    access at = {1, {{{TEXT("%s + 1", count.text), count.size + 1}, "", -1, false}}};
    cutile_dtype type = chance(g, 70) ? CUTILE_I32 : pick_integer_type(g);
    argument *offsets = add_tensor(g, &at, CUTILE_IN, type, (double)limit + 3)->argument;
    offsets->least = fmax(offsets->least, -3);
    return offsets;
}

void add_huge_tensor(generator *g)
{
    access at = {1, {{{new_name(g, "N"), INT64_C(1) << 33}, "", -1, false}}};
    add_tensor(g, &at, CUTILE_IN, CUTILE_U8, 1)->argument->strides[0] = 0;
}

/* Other tensors must give its extents, or the ranges would shrink. */
static bool can_leave_out(const generator *g, const tensor *t)
{
    for (int d = 0; d < t->argument->rank; d++) {
        bool is_given = isdigit((unsigned char)*t->sizes[d]);
        for (const tensor *other = g->tensors; other < t; other++)
            for (int e = 0; other->argument && e < other->argument->rank; e++)
                is_given |= other->sizes[e] == t->sizes[d];
        if (!is_given)
            return false;
    }
    return !t->second_name;
}

const char *parameter_list(generator *g)
{
    for (const extent *e = g->extents; e < g->extents + g->extent_count; e++)
        if (!is_a_size(g, e) && is_mentioned(g, e))
            add_tensor(g, &(access){1, {{*e, "", -1, false}}}, CUTILE_IN, CUTILE_U8, 1);
    static const char *const modes[] = {"", "", "out ", "inout ", "atomic "};
    const char *text = "";
    for (int i = 0; i < g->p->argument_count; i++) {
        argument *a = &g->p->arguments[i];
        bool is_optional = a->rank && !a->steps && a->seed % 10 == 0;
        a->is_absent = is_optional && a->seed % 30 && can_leave_out(g, &g->tensors[i]);
        text = TEXT("%s%s%s%s%s%s %s", text, i ? "," : "", i % 3 ? " " : "\n    ",
                    is_optional ? "optional " : "", modes[a->mode], cutile_dtype_name(a->type),
                    a->name);
        for (int d = 0; d < a->rank; d++)
            text = TEXT("%s%s%s%s", text, d ? ", " : "[", g->tensors[i].sizes[d],
                        d + 1 == a->rank ? "]" : "");
    }
    return text;
}
