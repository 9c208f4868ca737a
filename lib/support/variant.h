/* What generated code may assume about a launch, and what a launch must know about that code. */
#ifndef CT_SUPPORT_VARIANT_H
#define CT_SUPPORT_VARIANT_H

#include "support/cost.h"
#include "support/target.h"

/* At or above this magnitude, an extent, partition bound, whole-axis bound, total block count or
 * stride in elements makes a launch wide. */
#define CT_NARROW_LIMIT (INT64_C(1) << 30)

/* Strides of dimensions whose extent is 0 or 1 never count against a class; a launch passes
 * them as 0. */
typedef struct {
    int8_t unit_dim; /* the last dimension of stride 1, preferring extents above 1; or -1 */
    /* There is a unit_dim, and the address and every other stride are multiples of 16 bytes. Those
     * strides are also positive and the tensor is not empty, as tensor maps need. */
    bool aligned;
    bool whole_vectors; /* aligned, and unit_dim's extent is a multiple of 16 bytes */
    /* The first parameter that is this very view, if any of those is writable; else its own index.
     */
    uint8_t same_as;
} ct_tensor_class;

typedef struct {
    int64_t width; /* the length's bucket: at least 1, and at least the length */
    bool exact;    /* the length equals the bucket */
} ct_length_class;

/* Code also serves launches that promise more than its key does (see ct_key_covers), so it may
 * conclude nothing from a false `aligned`, `whole_vectors` or `exact`, a `unit_dim` of -1, a true
 * `wide`, or from how far a length is below its bucket. */
typedef struct {
    bool wide;       /* see CT_NARROW_LIMIT */
    bool overlapped; /* may start before the stream's last kernel ends: CT_HAS_DEPENDENT_LAUNCH */
    bool baseline;   /* needs no cluster, and nothing that a driver for CUDA 12.0 lacks */
    /* Bit p: parameter p is only read, and no kernel that may still be running writes it. Zero
     * unless `overlapped`. */
    uint64_t settled;
    ct_tensor_class tensors[CT_MAX_PARAMS];
    ct_length_class whole_axes[CT_MAX_WHOLE_AXES];
} ct_variant_key;

enum { CT_MAX_TENSOR_MAPS = 32 }; /* that one launch can pass */

enum { CT_CLIP_DIMENSIONS = 2, CT_CLIP_EXTENT = 1 << 30 };

/* A tiled tensor map over one aligned parameter, with zero fill and no interleave. A 4-bit tensor
 * is mapped as bytes. */
typedef struct {
    int param, rank;
    int dims[5]; /* the tensor's dimensions, innermost first */
    int box[5];
    int swizzle_bytes; /* 0, 32, 64 or 128 */
    /* A launch may lower the box along entry `rows_at` of `dims`, if that is not 0. */
    int rows_at;
    /* If not 0, the entry of `dims` along which each box says where the tensor ends. To end it at
     * row E, a box at row R has the coordinate CT_CLIP_EXTENT - (E - R) there, and two more after
     * the others: E, and CT_CLIP_EXTENT. Their strides add up to row R, modulo 2^64. */
    int clipped_at;
    int multicast; /* 1 + a partition dimension: halved, if thread blocks pair along that; or 0 */
    int is_last;   /* then cut to the rows that the last of such boxes has inside the tensor */
} ct_tensor_map;

/* One parameter of the generated kernel. An extern kernel reads only as much of a scalar as its
 * type needs. */
typedef struct {
    enum {
        CT_SLOT_POINTER,       /* 8 bytes: parameter `index`'s address */
        CT_SLOT_STRIDE,        /* 8 bytes: its stride along `dim`, as in ct_launch */
        CT_SLOT_SCALAR,        /* 8 bytes: parameter `index`'s ct_bits */
        CT_SLOT_EXTENT,        /* 8 bytes: named extent `index` */
        CT_SLOT_TILES,         /* 8 bytes: work tiles along partition dimension `index` */
        CT_SLOT_MULTICAST,     /* 8 bytes: a multicast cluster's size along `index`, 1 or 2 */
        CT_SLOT_STATUS,        /* 8 bytes: the address of the variant's ct_status_record */
        CT_SLOT_TENSOR_MAP,    /* 128 bytes, aligned to 64: map `index` */
        CT_SLOT_NARROW_EXTENT, /* 4 bytes: named extent `index`; only in an extern kernel */
        /* 8 bytes, for narrow keys: x / TILES is x * (the low half) >> (the high half). */
        CT_SLOT_RECIPROCAL,
        /* The rest have 8 bytes, and are for code that `can_split`. */
        CT_SLOT_SPLIT,          /* the thread blocks that share a split tile; 1 if none is split */
        CT_SLOT_SPLIT_FRACTION, /* 2^32 / SPLIT, rounded up, modulo 2^32 */
        CT_SLOT_WHOLE_TILES,    /* the work tiles that are not split, which come first */
        CT_SLOT_TURNS,          /* one for each of those, and SPLIT for each of the others */
    } kind;
    int index, dim;
} ct_slot;

/* A failed assert stores its source offset plus one here. */
typedef struct {
    uint32_t failed_at;
} ct_status_record;

/* Along partition dimension d there are ceil(blocks[d] / group[d]) work tiles; their product is
 * the launch's count of work tiles. The one-dimensional grid has `cluster` thread blocks for each,
 * but for no more than fit the device at once (if `persistent`) or CUDA's limit on a grid (if the
 * key is wide): in those two cases the code loops over the work tiles. With none, nothing launches.
 *
 * Along a dimension with `multicast_bytes`, a launch may join each two work tiles into one, whose
 * thread blocks form a multicast cluster and share their loads.
 *
 * If the code `can_split`, a launch may instead form clusters of up to CT_MAX_SPLIT thread blocks,
 * and give each cluster at most one work tile to share. A persistent grid's blocks may first take
 * whole tiles, all the same number.
 *
 * An extern kernel's grid and block are its partition's instead: see ct_shape_extern_launch. */
typedef struct {
    const char *entry;
    const char *ptx;
    int threads, shared_bytes, cluster;
    bool persistent;
    int64_t group[CT_MAX_PARTITION];
    int multicast_bytes[CT_MAX_PARTITION]; /* that neighbours both load in each step */
    int slot_count, map_count;
    const ct_slot *slots;
    const ct_tensor_map *maps;
    int debug;                 /* a cutile_debug_level, for the assembler */
    bool has_cuda;             /* some of the code is the user's C++ */
    bool pairs_only_if_ragged; /* no multicast where rows start on cache lines */
    bool can_split;
    int split_shared_bytes; /* in place of `shared_bytes`, for a split launch */
    ct_cost cost;           /* of a tile kernel */
} ct_image;

/* What only an image's machine code shows. */
typedef struct {
    int registers, local_bytes; /* of one thread */
    int static_shared_bytes;    /* beside the image's own */
    int resident_blocks;        /* on one multiprocessor; -1 if not known */
} ct_usage;

#endif
