/* Widths, partitions and whole axes. Most are those of a model's layers, with enough blocks that
 * each multiprocessor of the simulator runs several. */
#include "pipelines.h"

enum { AXES_IN_A_LOOP = 8 };

int pick_tile_width(generator *g, int most)
{
    int width = g->style.small_tiles ? PICK(int, 1, 8, 16, 16, 24, 32, 32, 48, 64)
                : chance(g, 8)       ? PICK(int, 16, 32, 96, 192)
                                     : PICK(int, 64, 64, 64, 128, 128, 128, 256);
    while (width > most)
        width /= 2;
    return width;
}

int pick_loop_width(generator *g, int64_t across)
{
    int bits = cutile_dtype_bits(g->style.dot_type);
    int width = g->style.small_tiles ? PICK(int, 8, 16, 16, 32, 40, 64)
                                     : PICK(int, 32, 64, 64, 64, 64, 128) * (bits == 8 ? 2 : 1);
    while (width > 16 && width * across * bits / 8 > 48 * 1024)
        width /= 2;
    return width;
}

static axis_set partition_range(generator *g, int width, int tiles)
{
    range r = {.name = new_name(g, width ? "p" : "b"), .axis = -1, .width = width ? width : 1};
    r.position = r.name;
    r.end = new_extent(g, width ? pick_length(g, width, tiles) : tiles);
    g->blocks *= (double)(r.tiles = tiles);
    const char *bounds = cut_into_segments(g, &r, r.end.text, !width);
    g->body = TEXT("%s%s%s: %s%s", g->body, g->partition_count++ ? ", " : "    partition(", r.name,
                   bounds, width ? TEXT(" by %s", width_text(g, &r)) : "");
    if (width)
        r = add_axis(g, r);
    g->ranges[g->scope.range_count++] = r;
    return width ? ONLY(r.axis) : 0;
}

axis_set partition(generator *g, int rows, int columns, int blocks)
{
    int batch = !rows ? blocks : blocks > 1 && chance(g, 30) ? between(g, 2, 3) : 1;
    if (!rows || batch > 1)
        partition_range(g, 0, batch);
    blocks = (blocks + batch - 1) / batch;
    int across = columns ? PICK(int, 1, 2, 2, 3, 4) * (1 + blocks / 32) : 1;
    across = (int)fmin(across, blocks);
    axis_set axes = rows ? partition_range(g, rows, (blocks + across / 2) / across) : 0;
    axes |= columns ? partition_range(g, columns, across) : 0;
    g->body = TEXT("%s)\n{\n", g->body);
    return axes;
}

int pick_blocks(generator *g, double work)
{
    double most = g->style.work / work / PICK(int, 3, 5, 8);
    if (g->style.long_sums) /* alone, or after a round of whole tiles */
        return PICK(int, 1, 1, 2, g->p->split + 1);
    int wanted = PICK(int, 1, 2, 4, 5, 7, 8, 10, 14, 20);
    return (int)fmin(wanted, fmax(between(g, 1, 4), most));
}

axis_set add_whole_axis(generator *g, int width)
{
    range r = {.name = new_name(g, "d"), .width = width, .tiles = 1};
    r.position = r.name;
    r.end = chance(g, 80) ? (extent){TEXT("%d", width), width} : new_extent(g, width);
    line(g, TEXT("axis %s: %s;", r.name, r.end.text));
    return ONLY(add_axis(g, r).axis);
}

bool has_room_for_loop(const generator *g)
{
    return g->axis_count + AXES_IN_A_LOOP <= MAX_AXES;
}
