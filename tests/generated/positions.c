/* Arithmetic on positions, from which the compiler infers ranges, alignments and masks. */
#include <inttypes.h>

#include "generator.h"

const char *place_range(generator *g, range *r, const char *start, const char *end)
{
    r->position = r->name;
    if (!chance(g, g->style.far_ranges))
        return start ? TEXT("%s..%s", start, end) : end;
    int64_t edge = INT64_C(1) << PICK(int, 7, 16, 24, 30, 30, 31, 31, 31, 32, 47);
    r->origin = chance(g, 25) ? -edge : edge;
    r->origin -= PICK(int, 0, 1, 16, 64, 100, 256);
    r->position = TEXT("(%s - %" PRId64 "l)", r->name, r->origin);
    return TEXT("%" PRId64 "l + %s..%" PRId64 "l + %s", r->origin, start ? start : "0", r->origin,
                end);
}

static const char *term(generator *g, axis_set axes)
{
    const range *r = g->scope.range_count ? &g->ranges[below(g, g->scope.range_count)] : NULL;
    int kind = below(g, 12);
    const char *member = r ? segment_member(g, r) : NULL;
    if (member)
        return member;
    if (kind < 2 && axes)
        return g->axes[pick_axis(g, axes)].position;
    if (kind == 2 && r)
        return r->axis < 0 ? r->position
                           : TEXT("%s.%s", r->name, PICK_TEXT("start", "end", "block"));
    if (kind == 3 && r)
        return r->end.text;
    if (kind == 4)
        return TEXT("(i64)%s", integer_expression(g, 0, 0).text);
    return TEXT("%d", PICK(int, -16, -4, -1, 0, 1, 2, 2, 3, 4, 4, 7, 8, 8, 12, 15, 16, 16, 32, 64));
}

/* Leaves the type's range, or nearly, and comes back. */
static const char *excursion(generator *g, const char *x)
{
    const char *type = PICK_TEXT("i64", "i64", "i64", "i32", "u32", "u64", "i16", "u8");
    int64_t far = (INT64_C(1) << PICK(int, 7, 15, 30, 31, 31, 32, 62));
    far -= PICK(int, 0, 1, 16, 40);
    if (chance(g, 30))
        return TEXT("((i64)(%s)(%s * %" PRId64 "l) / %" PRId64 "l)", type, x, far / 16, far / 16);
    return TEXT("((i64)(%s)(%s + %" PRId64 "l) - (i64)(%s)%" PRId64 "l)", type, x, far, type, far);
}

static const char *step(generator *g, const char *x, axis_set axes)
{
    int kind = below(g, 16);
    if (kind == 0)
        return excursion(g, x);
    if (kind == 1)
        return TEXT("((i64)(%s)%s)", cutile_dtype_name(pick_integer_type(g)), x);
    if (kind == 2)
        return TEXT("(%s(%s))", PICK_TEXT("abs", "-", "63 & ~"), x);
    if (kind == 3) {
        const char *symbol = PICK_TEXT("<<", ">>", ">>");
        return TEXT("(%s %s %d)", x, symbol, below(g, 5));
    }
    const char *y = term(g, axes);
    if (kind == 4)
        return TEXT("%s(%s, %s)", PICK_TEXT("min", "max", "cdiv"), x, y);
    if (kind == 5) {
        const char *other = term(g, axes);
        return TEXT("(%s %s %s ? %s : %s + 8)", x, PICK_TEXT("<", "<=", ">", ">="), y, x, other);
    }
    if (kind == 6)
        return TEXT("(%s %s %s)", y, PICK_TEXT("-", "-", "+", "&", "/", "%"), x);
    if (kind == 7) {
        int size = PICK(int, 2, 4, 8, 16, 24);
        return TEXT("(%s / %d * %s + %s %% %d)", x, size, y, x, size);
    }
    return TEXT("(%s %s %s)", x, PICK_TEXT("+", "+", "+", "-", "*", "/", "%", "&", "|", "^"), y);
}

value position_arithmetic(generator *g, axis_set axes)
{
    const char *text = NULL;
    for (int a = 0; a < g->axis_count; a++) {
        if (!(axes & ONLY(a)))
            continue;
        const char *own = chance(g, 85) ? g->axes[a].position : TEXT("%s.lane", g->axes[a].name);
        text = text ? TEXT("(%s * %d + %s)", text, PICK(int, -1, 1, 1, 4, 16), own) : own;
    }
    if (!text)
        text = TEXT("((i64)%s)", term(g, 0));
    for (int count = between(g, 1, 3); count > 0; count--) {
        uint64_t resume;
        if (begin_part(g, &resume))
            text = step(g, text, axes);
        end_part(g, resume);
    }
    return result(text, CUTILE_I64, axes, INFINITY);
}

value compare_positions(generator *g, axis_set axes)
{
    int first = pick_axis(g, axes);
    axis_set rest = axes & ~ONLY(first);
    const range *r = &g->axes[first];
    const char *left = chance(g, 25) ? position_arithmetic(g, ONLY(first)).text : r->position;
    const char *right = __builtin_popcount(rest) > 1 || chance(g, 25)
                            ? position_arithmetic(g, rest).text
                        : rest ? g->axes[__builtin_ctz(rest)].position
                               : TEXT("%d", below(g, (int)r->end.size + 1) / 4 * 4);
    const char *shift = chance(g, 30) ? TEXT(" + %d", between(g, -20, 20)) : "";
    return result(TEXT("(%s %s %s%s)", left, pick_comparator(g), right, shift), CUTILE_BOOL, axes,
                  1);
}
