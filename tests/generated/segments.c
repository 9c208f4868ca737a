/* Ranges that offsets cut into segments. These choices have random numbers of their own. */
#include "generator.h"

static int roll(generator *g, int limit)
{
    return random_below(&g->segment_random, limit);
}

const char *cut_into_segments(generator *g, range *r, const char *bounds, bool is_scalar)
{
    if (bounds != r->end.text || roll(g, 100) >= g->segmented)
        return bounds;
    extent count = r->end, limit = r->end;
    int cuts = 1 + roll(g, 4);
    if (is_scalar) {
        limit.size = 1 + roll(g, 600);
        limit.text = TEXT("%d", (int)limit.size);
    } else {
        /* Many segments are nearly all empty, so that the blocks stay few. */
        count.size = roll(g, 6) ? cuts : 200 + roll(g, 3000);
        count.text = TEXT("%d", (int)count.size);
        g->blocks *= 1 + (double)(cuts + 1) / (double)r->tiles;
    }
    r->has_segments = true;
    argument *offsets = add_offsets(g, count, limit.size);
    offsets->steps = is_scalar ? (int)count.size + 1 : cuts + 1;
    return TEXT("segments(%s, %s)", offsets->name, limit.text);
}

const char *segment_member(generator *g, const range *r)
{
    if (!r->has_segments || roll(g, 2))
        return NULL;
    return TEXT("%s.segment%s", r->name, (const char *[]){"", "_start", "_end"}[roll(g, 3)]);
}

const char *segment_bounds(generator *g, const char *end)
{
    for (const range *r = g->ranges; r < g->ranges + g->partition_count; r++)
        if (r->has_segments && roll(g, 2))
            return TEXT("%s.segment_start..min(%s, %s.%s)", r->name, end, r->name,
                        r->axis >= 0 && roll(g, 2) ? "end" : "segment_end");
    return NULL;
}
