#include "runtime/launch/grid.h"

/* A thread block finds its tile with CT_SLOT_SPLIT_FRACTION, which is exact below this. */
enum { MAX_SPLIT_BLOCKS = 1 << 28 };

static int64_t rounds(int64_t work_tiles, int64_t at_once)
{
    return at_once ? (work_tiles + at_once - 1) / at_once : INT64_MAX;
}

/* Halves the work tiles along the dimension that shares the most, if that takes no more rounds. */
static bool join_neighbours(const ct_image *image, const ct_capacity *capacity, int dimensions,
                            ct_grid *g, int64_t *most)
{
    const int *bytes = image->multicast_bytes;
    int best = -1;
    for (int d = 0; d < dimensions; d++)
        if (bytes[d] && g->multicast[d] == 1 && g->along[d] % 2 == 0 &&
            (best < 0 || bytes[d] > bytes[best]))
            best = d;
    if (best < 0)
        return false;
    int64_t most_clusters = capacity->most_clusters[g->cluster / 2];
    if (rounds(g->clusters / 2, most_clusters) > rounds(g->clusters, *most))
        return false;
    g->multicast[best] = 2;
    g->along[best] /= 2;
    g->clusters /= 2;
    g->cluster *= 2;
    *most = most_clusters;
    return true;
}

/* How many of the work tiles a launch with clusters of this size would split; 0 if it cannot. Of a
 * persistent grid's, those are the last round's, which must then have a cluster each. */
static int64_t tiles_to_split(const ct_image *image, const ct_capacity *capacity,
                              int64_t work_tiles, int size)
{
    int64_t clusters = capacity->split_clusters[size];
    if (clusters == 0)
        return 0;
    if (!image->persistent)
        return work_tiles * size < MAX_SPLIT_BLOCKS ? work_tiles : 0;
    int64_t left = work_tiles % (clusters * size);
    return left <= clusters ? left : 0;
}

/* Splits `size` ways, or else the most ways below that that it can. False if that is one. */
static bool split_tiles(const ct_image *image, const ct_capacity *capacity, int size, ct_grid *g)
{
    for (; size > 1; size--) {
        int64_t tiles = tiles_to_split(image, capacity, g->clusters, size);
        if (tiles == 0)
            continue;
        g->split = g->cluster = size;
        g->split_fraction = UINT32_MAX / (uint32_t)size + 1;
        g->whole_tiles = g->clusters - tiles;
        g->turns = g->whole_tiles + tiles * size;
        g->clusters = g->whole_tiles ? capacity->split_clusters[size] : tiles;
        g->shared_bytes = image->split_shared_bytes;
        return true;
    }
    return false;
}

bool ct_shape_grid(const ct_image *image, const ct_capacity *capacity, const ct_call *call,
                   ct_grid *g)
{
    int dimensions = call->contract->partition_count;
    g->clusters = call->block_count != 0;
    g->cluster = image->cluster;
    for (int d = 0; d < dimensions; d++) {
        int64_t blocks = call->launch.blocks[d], group = image->group[d];
        g->along[d] = group > 1 ? ct_divide_up(blocks, group) : blocks;
        g->multicast[d] = 1;
        g->clusters *= g->along[d];
    }
    if (image->can_split && !call->key.baseline && split_tiles(image, capacity, call->split, g))
        return true;

    int64_t most = capacity->most_work_tiles;
    for (int i = 0; capacity->most_clusters[0] && !call->key.baseline &&
                    i < CT_COUNT_OF(capacity->most_clusters);
         i++)
        if (!join_neighbours(image, capacity, dimensions, g, &most))
            break;
    g->shared_bytes = image->shared_bytes;
    g->split = 1;
    g->split_fraction = 0;
    g->whole_tiles = g->turns = g->clusters;
    if (g->clusters <= most)
        return true;
    g->clusters = most;
    return image->persistent || call->key.wide;
}
