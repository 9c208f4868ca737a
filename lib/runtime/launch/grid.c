#include "runtime/launch/grid.h"

#include "runtime/elements.h"

/* A thread block finds its tile with CT_SLOT_SPLIT_FRACTION, which is exact below this. */
enum { MAX_SPLIT_BLOCKS = 1 << 28 };

/* INT64_MAX if there is no room, or the tiles of a split's last round would lack clusters. */
static int64_t rounds(int64_t work_tiles, int64_t clusters, int split)
{
    int64_t at_once = clusters * split;
    if (!at_once || (split > 1 && (work_tiles - 1) % at_once >= clusters))
        return INT64_MAX;
    return (work_tiles + at_once - 1) / at_once;
}

unsigned ct_choose_pairs(const ct_pairing *p)
{
    int64_t work_tiles = p->work_tiles, at_once = p->at_once[0];
    /* The requests of single blocks merge by themselves, but not those of a cluster. */
    bool may_merge = p->split == 1 && p->row_alignment >= CT_SECTOR_BYTES;
    if (may_merge && p->row_alignment >= CT_LINE_BYTES &&
        (p->only_if_ragged || work_tiles <= at_once))
        return 0;
    unsigned paired = 0;
    int first = p->bytes[1] > p->bytes[0];
    for (int i = 0; i < 2; i++) {
        int entry = first ^ i;
        int64_t clusters = p->at_once[paired ? 2 : 1];
        if (p->bytes[entry] && p->along[entry] % 2 == 0 &&
            rounds(work_tiles / 2, clusters, p->split) <= rounds(work_tiles, at_once, p->split)) {
            paired |= 1U << entry;
            work_tiles /= 2;
            at_once = clusters;
        } else if (may_merge && p->bytes[entry] > p->bytes[!entry]) {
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
                          .split = (int)g->split,
                          .at_once = {capacity->most_work_tiles, capacity->most_clusters[0],
                                      capacity->most_clusters[1]},
                          .row_alignment = find_row_alignment(image, call),
                          .only_if_ragged = image->pairs_only_if_ragged};
    for (int i = 0; g->split > 1 && i < CT_COUNT_OF(pairing.at_once); i++)
        pairing.at_once[i] =
            g->split << i <= CT_MAX_SPLIT ? capacity->split_clusters[g->split << i] : 0;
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
    return pairing.at_once[g->cluster / g->split / 2];
}

/* The most ways, up to `size`, in which the last round's work tiles can each be split. */
static int find_split(const ct_image *image, const ct_capacity *capacity, int64_t work_tiles,
                      int size)
{
    for (; size > 1; size--) {
        int64_t clusters = capacity->split_clusters[size];
        if (image->persistent ? work_tiles && rounds(work_tiles, clusters, size) < INT64_MAX
                              : work_tiles && clusters && work_tiles * size < MAX_SPLIT_BLOCKS)
            return size;
    }
    return 1;
}

/* A persistent grid's earlier rounds take whole tiles. */
static void split_tiles(const ct_image *image, int64_t at_once, ct_grid *g)
{
    int64_t tiles = image->persistent ? g->clusters % (at_once * g->split) : g->clusters;
    g->split_fraction = UINT32_MAX / (uint32_t)g->split + 1;
    g->whole_tiles = g->clusters - tiles;
    g->turns = g->whole_tiles + tiles * g->split;
    g->clusters = g->whole_tiles ? at_once : tiles;
    g->shared_bytes = image->split_shared_bytes;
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
    bool has_clusters = !call->key.baseline;
    g->split = image->can_split && has_clusters
                   ? find_split(image, capacity, g->clusters, call->split)
                   : 1;
    g->cluster *= (int)g->split;
    int64_t most = g->split > 1 ? capacity->split_clusters[g->split] : capacity->most_work_tiles;
    if (capacity->most_clusters[0] && has_clusters)
        most = join_neighbours(image, capacity, call, g);
    if (g->split > 1) {
        split_tiles(image, most, g);
        return true;
    }
    g->shared_bytes = image->shared_bytes;
    g->split_fraction = 0;
    g->whole_tiles = g->turns = g->clusters;
    if (g->clusters <= most)
        return true;
    g->clusters = most;
    return image->persistent || call->key.wide;
}
