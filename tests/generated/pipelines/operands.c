/* The operands of pipelined dots: loaded, gathered, or computed from loads. */
#include "pipelines.h"

static bool is_8_bit_float(cutile_dtype type)
{
    return type == CUTILE_F8E4M3 || type == CUTILE_F8E5M2;
}

static void append(access *to, extent size, const char *index, int axis)
{
    to->at[to->rank++] = (struct dimension){size, index, axis, false};
}

/* Reads along `r` through a table of rows, or of pages. */
static void append_gathered(generator *g, access *to, const range *r)
{
    access table = {0};
    if (chance(g, 30)) {
        append(&table, r->end, r->name, r->axis);
        extent rows = new_extent(g, 100);
        append(to, rows, load_index(g, &table, 99), -1);
        return;
    }
    int page = PICK(int, 16, r->width, r->width, 2 * r->width);
    bool is_one_page = page == r->width && chance(g, 70);
    append(&table, new_extent(g, r->end.size / page + 1),
           TEXT("%s%s / %d", r->name, is_one_page ? ".start" : "", page), -1);
    extent pages = new_extent(g, 5);
    append(to, pages, load_index(g, &table, 4), -1);
    append(to, (extent){TEXT("%d", page), page},
           is_one_page ? TEXT("%s.lane", r->name) : TEXT("%s %% %d", r->name, page), -1);
}

value load_tile(generator *g, axis_set axes, int last, cutile_dtype type, double bound)
{
    access at = {0};
    if (g->style.reuses > 50)
        append(&at, (extent){"2", 2}, PICK_TEXT("0", "1"), -1);
    for (const range *r = g->ranges; r < g->ranges + g->scope.range_count && at.rank < 3; r++)
        if (r->axis < 0 && chance(g, 70))
            append(&at, r->end, r->position, -1);
    int gathered = -1;
    SOMETIMES (g->style.gathers)
        gathered = pick_axis(g, axes & ~ONLY(last));
    for (int axis = 0; axis < g->axis_count; axis++) {
        if (axis == gathered)
            append_gathered(g, &at, &g->axes[axis]);
        else if (axes & ONLY(axis))
            at.at[at.rank++] = read_along(g, axis);
    }
    put_last(&at, ONLY(last));
    return load_elements(g, &at, axes, type, bound);
}

/* -1, 0 or 1, for each group or row of a tile. */
static value group_factor(generator *g, axis_set axes, cutile_dtype type)
{
    if (__builtin_popcount(axes) < 3 && chance(g, 70))
        return load_by_groups(g, axes, type);
    axes &= ~ONLY(__builtin_popcount(axes) < 3 ? pick_axis(g, axes) : newest_axis(axes));
    return load_tile(g, axes, newest_axis(axes), type, 1);
}

/* The first four kinds keep a mean of zero. */
static value chain_step(generator *g, value v, int last, int kind)
{
    cutile_dtype type = promoted(v.type);
    int number = between(g, 1, 3);
    switch (kind) {
    case 0:
        return result(TEXT("(-%s)", v.text), type, v.axes, v.bound);
    case 1:
    case 2: {
        value scale =
            group_factor(g, v.axes, PICK(cutile_dtype, CUTILE_F16, CUTILE_BF16, CUTILE_F32));
        return result(TEXT("(%s * %s)", v.text, scale.text), CUTILE_F32, v.axes, v.bound);
    }
    case 3: {
        const char *name = g->axes[pick_axis(g, v.axes)].name;
        return result(TEXT("(%s %% 5 != %d ? %s : 0)", name, number, cast(g, v, type).text), type,
                      v.axes, v.bound);
    }
    case 4: {
        value other = chance(g, 70) ? group_factor(g, v.axes, CUTILE_I8)
                                    : load_tile(g, v.axes, last, CUTILE_I8, 1);
        return result(TEXT("(%s - %s)", v.text, other.text), type, v.axes, v.bound + 1);
    }
    case 5:
        if (!is_float(type))
            return result(TEXT("(%s %s %d)", v.text, PICK_TEXT("^", ">>", "|"), number), type,
                          v.axes, v.bound + number);
        return result(TEXT("max(%s, -%d)", v.text, number), type, v.axes, v.bound);
    case 6:
    case 7:
        return result(TEXT("(%s * %d)", v.text, number + 1), type, v.axes, v.bound * (number + 1));
    default:
        return result(TEXT("(%s %s %d)", v.text, PICK_TEXT("+", "-"), number), type, v.axes,
                      v.bound + number);
    }
}

/* No step passes `limit`, so it may be done in 16 bits. Sums of 8-bit floats stay small only if the
 * operands have a mean of zero. */
static value computed(generator *g, axis_set axes, int last, cutile_dtype type, double limit)
{
    bool is_centred = is_8_bit_float(type);
    cutile_dtype stored =
        !is_centred && chance(g, 25)
            ? PICK(cutile_dtype, CUTILE_U4, CUTILE_U4, CUTILE_U8)
            : PICK(cutile_dtype, CUTILE_I4, CUTILE_F4E2M1, CUTILE_I8, CUTILE_I8, CUTILE_F8E4M3,
                   CUTILE_F8E5M2, CUTILE_F32, CUTILE_F32, CUTILE_F16);
    value v = load_tile(g, axes, last, stored, fmin(limit, PICK(int, 3, 7, 15)));
    if (!is_float(v.type) && chance(g, 25))
        v = look_up(g, v, PICK(cutile_dtype, CUTILE_I8, CUTILE_F16, CUTILE_F32), DOT_OPERAND_LIMIT);
    for (int steps = PICK(int, 0, 1, 1, 2, 3, 5, 8); steps > 0; steps--)
        SOMETIMES (100) {
            int kind = below(g, is_centred ? 4 : 11);
            bool may_grow = 4 * v.bound + 3 <= limit;
            v = chain_step(g, v, last, may_grow || kind < 4 ? kind : kind % 4);
        }
    return v;
}

value operand(generator *g, axis_set axes, axis_set along, cutile_dtype type, double limit)
{
    int last = chance(g, g->style.transposes) ? pick_axis(g, axes) : newest_axis(along);
    limit = is_8_bit_float(type) ? DOT_OPERAND_LIMIT : limit;
    uint64_t resume;
    value v =
        begin_part(g, &resume) && chance(g, g->style.computed)
            ? computed(g, axes, last, type, limit)
            : load_tile(g, axes, last, type == CUTILE_TF32 ? CUTILE_F32 : type, DOT_OPERAND_LIMIT);
    v = tame(g, v, type, limit);
    end_part(g, resume);
    return v;
}

value narrow(generator *g, value v, cutile_dtype type, double limit)
{
    if (cutile_dtype_bits(type) == 8 || !(v.bound <= limit))
        return tame(g, v, type, DOT_OPERAND_LIMIT);
    /* Every device rounds a whole number to the same whole number. */
    return (value){cast(g, v, type).text, type, v.axes, ceil(v.bound * 1.01), false};
}

value dot_of(generator *g, value a, value b, axis_set over)
{
    double count = (double)tile_size(g, over);
    if (a.bound * b.bound * count > exact_limit(CUTILE_F32) / 2)
        a = tame(g, a, a.type, DOT_OPERAND_LIMIT);
    const char *names = axis_names(g, over);
    bool swaps = chance(g, 15);
    value v = result(TEXT("dot<%s>(%s, %s)", names, (swaps ? b : a).text, (swaps ? a : b).text),
                     promoted(a.type), (a.axes | b.axes) & ~over, a.bound * b.bound * count);
    v.regroups = true;
    return v;
}

value named(generator *g, value v)
{
    variable *declared = declare(g, v);
    declared->needs_store = false;
    return declared->value;
}
