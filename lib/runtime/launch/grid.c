#include "runtime/launch/grid.h"

#include "runtime/elements.h"

/* A thread block finds its tile with CT_SLOT_SPLIT_FRACTION, which is exact below this. */
enum { MAX_SPLIT_BLOCKS = 1 << 28 };

static int64_t rounds(int64_t work_tiles, int64_t at_once)
{
    return at_once ? (work_tiles + at_once - 1) / at_once : INT64_MAX;
}

unsigned ct_choose_pairs(const ct_pairing *p)
{
    int64_t work_tiles = p->work_tiles, at_once = p->at_once[0];
    if (p->row_alignment >= CT_LINE_BYTES && (p->only_if_ragged || work_tiles <= at_once))
        return 0;
    unsigned paired = 0;
    int first = p->bytes[1] > p->bytes[0];
    for (int i = 0; i < 2; i++) {
        int entry = first ^ i;
        int64_t clusters = p->at_once[paired ? 2 : 1];
        if (p->bytes[entry] && p->along[entry] % 2 == 0 &&
            rounds(work_tiles / 2, clusters) <= rounds(work_tiles, at_once)) {
            paired |= 1U << entry;
            work_tiles /= 2;
            at_once = clusters;
        } else if (p->row_alignment >= CT_SECTOR_BYTES && p->bytes[entry] > p->bytes[!entry]) {
            /* Pairing along the other alone would cost more merged requests than it saves. */
            break;
        }
    }
    return paired;
}

/* Of the rows that a launch could multicast, in bytes, up to a cache line. */
static int find_row_alignment(const ct_image *image, const ct_call *call)
{
    uint64_t starts = CT_LINE_BYTES;
    for (const ct_tensor_map *map = image->maps; map < image->maps + image->map_count; map++) {
        const struct ct_launch_arg *arg = &call->launch.args[map->param];
        if (map->multicast)
            starts |= (uintptr_t)arg->data |
                      (uint64_t)(arg->strides[map->dims[map->rows_at]] *
                                 ct_element_bytes(call->contract->params[map->param].type));
    }
    return (int)(starts & -starts);
}

/* Halves the work tiles along the dimensions where pairs pay. Gives the clusters that then fit. */
static int64_t join_neighbours(const ct_image *image, const ct_capacity *capacity,
                               const ct_call *call, ct_grid *g)
{
    ct_pairing pairing = {.work_tiles = g->clusters,
                          .at_once = {capacity->most_work_tiles, capacity->most_clusters[0],
                                      capacity->most_clusters[1]},
                          .row_alignment = find_row_alignment(image, call),
                          .only_if_ragged = image->pairs_only_if_ragged};
    int dimensions[2] = {0}, count = 0;
    for (int d = 0; d < call->contract->partition_count && count < 2; d++) {
        if (image->multicast_bytes[d]) {
            pairing.bytes[count] = image->multicast_bytes[d];
            pairing.along[count] = g->along[d];
            dimensions[count++] = d;
        }
    }
    for (unsigned left = ct_choose_pairs(&pairing); left; left &= left - 1) {
        int d = dimensions[__builtin_ctz(left)];
        g->multicast[d] = 2;
        g->along[d] /= 2;
        g->clusters /= 2;
        g->cluster *= 2;
    }
    return pairing.at_once[g->cluster / 2];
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

    int64_t most = capacity->most_clusters[0] && !call->key.baseline
                       ? join_neighbours(image, capacity, call, g)
                       : capacity->most_work_tiles;
    g->shared_bytes = image->shared_bytes;
    g->split = 1;
    g->split_fraction = 0;
    g->whole_tiles = g->turns = g->clusters;
    if (g->clusters <= most)
        return true;
    g->clusters = most;
    return image->persistent || call->key.wide;
}
