/* Random choices of numbers, sizes and axes. */
#include <inttypes.h>

#include "generator.h"

int below(generator *g, int limit)
{
    return random_below(&g->random, limit);
}

int between(generator *g, int least, int most)
{
    return least + below(g, most - least + 1);
}

bool chance(generator *g, int percent)
{
    return below(g, 100) < percent;
}

bool begin_part(generator *g, uint64_t *resume)
{
    uint64_t name = random_word(&g->random);
    *resume = g->random;
    g->random = name;
    for (int i = 0; g->omitted && i < g->omitted->count; i++)
        if (g->omitted->at[i] == name)
            return false;
    part_list *parts = &g->p->parts;
    if (parts->count < MAX_PARTS)
        parts->at[parts->count++] = name;
    return true;
}

void end_part(generator *g, uint64_t resume)
{
    g->random = resume;
}

const char *new_name(generator *g, const char *prefix)
{
    return TEXT("%s%d", prefix, g->name_count++);
}

extent new_extent(generator *g, int64_t size)
{
    if (chance(g, 15) || g->extent_count == MAX_EXTENTS || !has_room_for_tensor(g))
        return (extent){TEXT("%" PRId64, size), size};
    for (const extent *e = g->extents; e < g->extents + g->extent_count; e++) {
        if (e->size == size && chance(g, 50))
            return *e;
        if (e->size * 2 == size && chance(g, 50))
            return (extent){TEXT("(2 * %s)", e->text), size};
        if (e->size / 2 == size && chance(g, 30))
            return (extent){TEXT("(%s / 2)", e->text), size};
    }
    return g->extents[g->extent_count++] = (extent){new_name(g, "N"), size};
}

const char *pick_comparator(generator *g)
{
    return PICK_TEXT("<", "<=", ">", ">=", "<", ">", "==", "!=");
}

int pick_width(generator *g)
{
    bool odd = chance(g, g->style.odd_widths);
    if (g->style.rows)
        return odd ? PICK(int, 3, 5) : PICK(int, 1, 1, 2, 4);
    if (g->style.tidy && !odd)
        return PICK(int, 64, 64, 128, 128, 128, g->axis_count == 1 ? 256 : 64,
                    g->axis_count == 0 ? 192 : 128);
    if (g->style.layers && !odd)
        return PICK(int, 16, 32, 64, 64, 64, 128, 128, 128, 256);
    if (g->style.matrices && odd)
        return PICK(int, 1, 2, 3, 5, 20, 24, 40, 48, 63, 72, 80, 96, 100, 112, 160, 192);
    if (g->style.matrices)
        return PICK(int, 2, 4, 8, 16, 16, 32, 32, 64, 64, 64, 64, 128, 128, 256);
    if (odd)
        return PICK(int, 3, 3, 5, 6, 7, 12, 17, 24, 31, 33, 48, 96, 100, 129, 384, 1000);
    return PICK(int, 1, 2, 4, 4, 8, 8, 16, 16, 32, 32, 64, 128, 256, 1024);
}

int64_t pick_length(generator *g, int width, int tiles)
{
    int64_t whole = (int64_t)width * tiles;
    if (!chance(g, g->style.ragged))
        return whole;
    if (chance(g, 3))
        return 0;
    int unit = g->style.tidy && chance(g, 80) ? 16 : PICK(int, 1, 1, 2, 4, 8, 16, 16);
    return whole - below(g, width) / unit * unit;
}

range add_axis(generator *g, range axis)
{
    axis.axis = g->axis_count++;
    g->scope.axes |= ONLY(axis.axis);
    return g->axes[axis.axis] = axis;
}

int64_t tile_size(const generator *g, axis_set axes)
{
    int64_t size = 1;
    for (int a = 0; a < g->axis_count; a++)
        if (axes & ONLY(a))
            size *= g->axes[a].width;
    return size;
}

bool fits(const generator *g, axis_set axes)
{
    return __builtin_popcount(axes) <= 4 && tile_size(g, axes) <= g->style.tile_limit;
}

int pick_axis(generator *g, axis_set axes)
{
    if (!axes)
        return -1;
    for (int skipped = below(g, __builtin_popcount(axes)); skipped > 0; skipped--)
        axes &= axes - 1;
    return __builtin_ctz(axes);
}

axis_set pick_subset(generator *g, axis_set axes)
{
    return axes & (axis_set)random_word(&g->random);
}

axis_set grow(generator *g, axis_set axes, axis_set candidates, int count)
{
    for (candidates &= ~axes; candidates && count > 0;) {
        axis_set added = ONLY(pick_axis(g, candidates));
        candidates &= ~added;
        if (fits(g, axes | added)) {
            axes |= added;
            count--;
        }
    }
    return axes;
}

const char *axis_names(generator *g, axis_set axes)
{
    const char *names = "";
    while (axes) {
        int axis = pick_axis(g, axes);
        axes &= ~ONLY(axis);
        names = TEXT("%s%s%s", names, g->axes[axis].name, axes ? ", " : "");
    }
    return names;
}
