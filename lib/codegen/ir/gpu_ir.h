/* GPU IR: tile IR with its schedule written out. It adds layouts on values, buffers in shared
 * memory, and the ops below.
 *
 * A tile with a layout is held in registers. One without is never held: each use remakes the
 * elements that it needs, as for indices and masks. An op with a `layout` reads its operands in it.
 *
 * A stage is a u32 that numbers one of a pipeline's buffers. A view is a u32 address in shared
 * memory. A guard is a scalar bool. "Indices" are as in tile IR.
 *
 * Warps and work tiles:
 * ROLE           regions[0] runs in the warps from number `count` on, and regions[1] in the others
 * FOR_TILES      regions[0] runs for each of this thread block's work tiles. With a regions[1], two
 *                consumer groups take alternate tiles, and the idle one runs that.
 *                -> the group that would take the next tile
 * FOR            as in tile IR. With a `count`, it has a first iteration, and skips that many.
 * WARPGROUP      -> the u32 number of this warpgroup in its thread block
 * SET_REGISTERS  gives each thread `count` registers
 * INIT_BARRIERS  sets up every mbarrier, for the thread block and its cluster
 * SCAN_OFFSETS   (limit) `index`, `param`, `width`: all the thread block's warps fill that
 *                dimension's segment table, which its SEGMENT or SEGMENT_TILE ops then search
 * WAIT_CLUSTER_START  waits until the cluster's other blocks, if any, have done so
 * WAIT_DEPENDENCY, LAUNCH_DEPENDENTS  the two halves of programmatic dependent launch
 *
 * Pipelines and asynchronous copies:
 * VIEW           ([stage]) `buffer`, `offset` -> a view
 * ACQUIRE        `buffer` -> the next stage, once it is full
 * RELEASE        (stage[, guard]) `buffer`: hands it back to the producer
 * RESERVE        `buffer` -> the next stage, once it is empty; the producer's ACQUIRE
 * SKIP           `buffer`: passes over a stage that the other consumer group takes
 * COMMIT         ([stage]) `buffer`: the copies in regions[0] fill that stage, and with cp.async
 *                form one group
 * COPY_ASYNC     (indices…, view) `shape`, `box`
 * WAIT_COPIES    `buffer`: waits until at most `count` groups of cp.async are pending
 * PREFETCH       (indices…, guard) `shape`, `box`: draws a box into the L2 cache
 * STORE_ASYNC    (indices…) `buffer`, `staging`: each warp stages what regions[0] yields, a few
 *                columns at a time, and stores it by TMA
 * WAIT_STORES    waits until those have left shared memory
 *
 * Shared memory and registers:
 * CLEAR          (view): writes `count` bytes of zeros
 * WRITE          (view, x) `shape`. With `over`, what those axes lack is written as zeros.
 * READ           (view[, part]) `shape` -> the tile. With a `box`, only those atoms, and the other
 *                registers are `part`'s.
 * GATHER         (view, positions…) `shape`, `over` -> as REINDEX
 *
 * Dots, whose `mma` describes their operands:
 * FMA_DOT        (view, view[, addend]) `over` -> as DOT
 * MMA            (a, view[, addend]) -> as DOT, on tensor cores. `a` is a view, a tile in the
 *                layout of fragments, or a PACK. With mma.sync, either view may be a
 *                READ_FRAGMENTS.
 * MMA_ASYNC      the same, left in flight. Its result is its token: until a WAIT_MMA names it, only
 *                another MMA_ASYNC's addend or a loop's next iteration may take it. A joined one
 *                has a second (view, addend) and result.
 * WAIT_MMA       (tokens…) waits until at most `count` MMA_ASYNCs are pending
 * PACK           (x) `over` -> the fragments of a left operand, as one opaque u32
 * READ_FRAGMENTS ([view]) -> the same of operand number `count`; without a view, zeros
 * TIE            (x) -> x, in registers that no later computation may share or cross
 *
 * Reductions. In GPU IR a REDUCE covers only one thread's registers, and these finish it; `digits`
 * are those of `layout` that step along the reduced axes:
 * SPLIT_SUM      (x) -> x in the first of the threads that differ in `digits`, else zero
 * REDUCE_LANES   (x) `fn` -> reduced across each warp
 * WRITE_PARTIALS (view, x), READ_PARTIALS (view) `fn` -> reduced across warps and blocks
 *
 * Split-K, as the kernel's `split` describes it. In a whole tile, these give their operands back:
 * SHARE          (lo, hi) `width` -> (lo, hi, skipped, is_first): this thread block's part of a
 *                FOR's range, the iterations before that, and whether it has the first rank
 * EXCHANGE       (partials…) -> those of all ranks, combined. Each warp goes on in just one rank,
 *                and in the others only acquires and releases the tile's remaining stages.
 *
 * Softmax:
 * SCALE_SCORES   (x) `axis` -> (y, factor). y * factor is what regions[0] makes of x, with -inf at
 *                the positions that `axis` lacks. The factor is positive.
 * EXP_SCORES     (y, factor, shift) `fn`, `axis` -> exp or exp2 of y * factor - shift, and 0 at
 *                those positions
 * RESCALE        (x, factor) -> x * factor, which a warp skips if its factors are all 1
 *
 * Ordering. A BARRIER covers the threads that compute one work tile.
 * FENCE          `fence`
 * BARRIER_WAIT, BARRIER_ARRIVE  (number, guard): two warpgroups meet at a named barrier */
#ifndef CT_CODEGEN_IR_GPU_IR_H
#define CT_CODEGEN_IR_GPU_IR_H

#include "codegen/analysis/facts.h"
#include "codegen/codegen.h"
#include "codegen/ir/obstacles.h"
#include "codegen/ir/shared_layout.h"
#include "tile_ir/passes.h"

enum {
    CT_WARPGROUP = 4, /* warps */
    CT_MMA_M = 16,
    CT_WGMMA_M = 64,
    CT_MMA_K_BYTES = 32,
    CT_MAX_BOX = 256, /* along each dimension, for TMA */
    CT_MAX_WGMMA_N = 256,
    CT_REGISTER_STEP = 8,
    CT_MBARRIER_BYTES = 8,
    CT_SPLIT_MBARRIERS = 4,
    CT_RESERVED_SHARED_BYTES = 1024, /* by the driver, for each thread block */
    CT_STORE_ROWS = 16,              /* of an accumulator, in each warp */
    CT_STORE_SHAPES = 4,             /* boxes of 128, 64, 32 and 16 bytes */
    CT_SEGMENT_ENTRIES = 256,
    CT_LANE_MASK = (1 << CT_LANE_DIGITS) - 1,
};

/* Named barriers. Barrier 0 is for the whole thread block. */
enum {
    CT_CONSUMER_BARRIER = 1,
    CT_FIRST_PING_PONG_BARRIER = 2, /* one for each of up to four warpgroups */
    CT_FIRST_GROUP_BARRIER = 6,     /* one for each consumer group */
};

typedef enum {
    CT_TMA_PIPELINE,      /* a producer warp fills its stages, and mbarriers hand them over */
    CT_CP_ASYNC_PIPELINE, /* all threads fill its stages, for later iterations of one loop */
    CT_CP_ASYNC_BUFFER,   /* all threads fill it, and wait */
    CT_CONVERSION_BUFFER, /* threads write it, and read it after a barrier */
    CT_STORE_BUFFER,      /* each warp has `stages` boxes of its own */
    CT_ZEROED_ARRAYS,     /* those of a per-thread kernel's shared arrays that start as zeros */
} ct_buffer_kind;

typedef struct {
    int id;
    ct_buffer_kind kind;
    const ct_op *user; /* for messages */
    int stage_bytes, alignment;
    int most_stages;   /* that it could use */
    int hinted_stages; /* or 0 */
    bool
        is_in_loop; /* an innermost one; other buffers have two stages at most, and are cut first */
    bool is_settled;    /* an overlapped launch may fill it before the earlier kernel ends */
    bool is_multicast;  /* a cluster fills and frees its stages together */
    bool read_by_wgmma; /* so what threads write to it needs a proxy fence */
    bool has_mbarrier;  /* a cluster's partial results arrive by st.async, which that counts */

    /* Set by `allocate`. */
    int stages, offset;
    bool is_split;    /* it is a part of one stage, and `copy-ahead` has placed its waits */
    int group_stride; /* from one consumer group's copy to the next; 0 if they share it */
    int mbarriers;    /* their offset: a pipeline has its full ones, then its empty ones */
} ct_buffer;

static inline bool ct_is_filled_by_threads(const ct_buffer *buffer)
{
    return buffer->kind != CT_TMA_PIPELINE && buffer->kind != CT_STORE_BUFFER;
}

/* For a store buffer, one warp's. */
static inline int ct_buffer_bytes(const ct_buffer *buffer)
{
    return buffer->stages * buffer->stage_bytes;
}

static inline bool ct_buffers_overlap(const ct_buffer *a, const ct_buffer *b)
{
    return a->offset < b->offset + ct_buffer_bytes(b) && b->offset < a->offset + ct_buffer_bytes(a);
}

typedef enum { CT_DOT_FMA, CT_DOT_MMA_SYNC, CT_DOT_WGMMA } ct_dot_kind;

typedef struct {
    ct_dtype type;
    ct_axes axes;
    bool in_registers;
    ct_shared_layout shape; /* unless it is */
    bool is_copied;         /* it goes from its tensor straight to shared memory */
} ct_mma_operand;

/* How a dot maps to instructions. On tensor cores, a is m x k and b is n x k, and their other axes
 * are unrolled. */
typedef struct {
    ct_dot_kind kind;
    ct_mma_operand a, b;
    ct_axis *m, *n, *k;
    ct_axes over;
    int m_size, n_size, k_size; /* padded */
    int k_first;                /* a part of an mma.sync dot sums from here, up to its `k_size` */
    int m_step, n_step;         /* what all warps cover with one instruction each, or one pair */
    int n_share;                /* the columns of one warpgroup */
    int most_columns;           /* of one wgmma */
    const ct_layout *result, *a_fragments;
    bool fills_instructions; /* no accumulator lies past the tile's edge */
    bool promoted;           /* partial sums move to full-precision accumulators every few steps */
} ct_mma;

/* The positions along k that one instruction sums. */
static inline int ct_step_depth(const ct_mma *dot)
{
    return CT_MMA_K_BYTES / ct_dtype_bytes(dot->a.type);
}

/* For mma.sync: the registers that hold one matrix of operand 0 or 1. */
static inline int ct_fragment_words(const ct_mma *dot, int side)
{
    int pieces = side ? dot->n_size / dot->n_step : dot->m_size / dot->m_step;
    return 4 * pieces * (dot->k_size - dot->k_first) / ct_step_depth(dot);
}

/* The boxes that TMA moves. Each is one swizzle atom wide. */
typedef struct {
    int rows;
    int first_atom, end_atom; /* if only a part of the tile is moved; else both 0 */
    ct_axes summed;           /* positions that these lack must read as zero */
    int multicast;            /* 1 + the entry of `multicast` along which it is one tile; or 0 */
    bool is_cropped;          /* rows past the tensor's end may hold anything */
    int clipped;              /* 1 + the dimension along which TMA stops at the tile's end; or 0 */
} ct_box;

/* A warp's boxes are 128 bytes wide, but for what is left over, which goes in narrower ones. */
typedef struct {
    int count;
    struct ct_staged_boxes {
        ct_shared_layout shape;
        int across;
    } at[CT_STORE_SHAPES];
} ct_staging;

typedef enum { CT_FENCE_PROXY, CT_FENCE_BLOCK, CT_FENCE_DEVICE } ct_fence;

/* How a LOAD reaches its users. */
typedef enum { CT_DIRECT, CT_BY_TMA, CT_BY_CP_ASYNC, CT_BY_CP_ASYNC_AHEAD } ct_copy_engine;

struct ct_gpu_op {
    const ct_layout *layout;
    ct_buffer *buffer;
    int offset, count;
    unsigned digits;
    ct_fence fence;
    ct_shared_layout shape;
    ct_box box;
    ct_mma *mma;
    ct_staging *staging;
    ct_copy_engine engine;
    const ct_op *copies; /* an MMA: the COMMIT whose copies follow the reads of its first step */

    unsigned inside_dims; /* an access: the dimensions, as bits, that need no bounds check */
    bool always_holds;    /* a comparison */
    bool is_predicated;   /* an IF that runs both arms, and guards their accesses */
    bool is_per_warp;     /* an IF whose condition may differ between warps */
    bool is_delayed;      /* a COMMIT that is a later MMA's `copies` */
    bool guards_loop;     /* an IF that stands for the test before a loop's first iteration */
    bool is_not_empty;    /* a FOR that needs no such test */
    bool may_unroll;      /* a loop */
    bool uses_spare;      /* an ATOMIC that goes to a spare element where it is masked or outside */
    bool stays_in_flight; /* an MMA_ASYNC, into its loop's next iteration */
    bool addend_is_tied;  /* an MMA_ASYNC: it is a token, or comes straight from a TIE */
    bool awaits_exchange; /* a RESERVE of stages that an EXCHANGE may be using; and that EXCHANGE */

    /* For `explain`. */
    const ct_op *origin; /* the LOAD, STORE or DOT that it stands for, with its old operands */
    const ct_op *joined; /* the same for a joined MMA_ASYNC's second DOT */
    ct_obstacle obstacle;
};
typedef struct ct_gpu_op ct_gpu_op;

/* How work is shared out. The `choose` pass sets the first group, and later passes the second. */
typedef struct {
    int warps;           /* that compute one work tile, in one thread block */
    int consumer_groups; /* sets of that many warps, which take alternate work tiles */
    int cluster;         /* thread blocks that compute one work tile */
    int raster_group;  /* the last two dimensions are walked in groups this many tiles high; or 0 */
    int longest_first; /* the dimension along which work grows, or -1 */

    int threads; /* that compute one work tile, in one thread block; a per-thread kernel's too */
    int producer_warps;
    bool persistent;
    bool has_ping_pong;
    int staggered_iterations;                /* that one warpgroup runs before the other; or 0 */
    int64_t merged_blocks[CT_MAX_PARTITION]; /* the source's blocks in one work tile */
    /* Partition dimensions along which a launch may pair thread blocks, to share their loads. */
    CT_LIST(int) multicast;
    bool pairs_only_if_ragged; /* on rows that do not start on cache lines */
} ct_config;

/* How the thread blocks that share a work tile combine their results. */
typedef struct {
    const ct_op *loop;
    ct_arith *fns; /* by carried value: add, min or max */
    /* A slice has this many 16-byte vectors from each lane of a warp, and a warp so many slices. */
    int slice_vectors, warp_slices;
    bool spreads_warps;   /* each warp finishes in a rank of its own; else all in the first */
    bool takes_stages;    /* the buffer lies in the loop's pipelines */
    bool crowds_producer; /* which then keeps more registers */
    int offset, bytes, mbarriers;
    int shared_bytes; /* of a split launch */
} ct_split;

/* Where a per-thread kernel's shared array lies. */
typedef struct {
    int offset, bytes;
    bool zeroed; /* false if no thread can read an element before it is written */
} ct_array_place;

/* What a thread block keeps of its scan of one dimension's offsets: see lower/segments.c. */
typedef struct {
    int dimension, param;
    int64_t width; /* of a tile; 0 if each segment is one block */
    ct_dtype type; /* of every number in it: u32 or u64 */
    int offset;
} ct_segment_table;

/* An entry's columns have a row for each entry and for the end, and the others one for each warp. A
 * table without a width has none from CT_ENTRY_BEFORE on. */
typedef enum {
    CT_ENTRY_CUT,
    CT_WARP_LARGEST,
    CT_KEPT_SEGMENT,
    CT_KEPT_CUT,
    CT_ENTRY_BEFORE,
    CT_WARP_TILES,
    CT_ALL_TILES,
    CT_KEPT_BEFORE,
    CT_SEGMENT_COLUMNS
} ct_segment_column;

/* What a pass wants to tell the kernel's author about one op of the source. */
typedef struct {
    const ct_op *about; /* an op that is, or once was, in the kernel; NULL for the kernel itself */
    const char *text;
} ct_remark;

typedef struct ct_gpu_kernel {
    ct_compilation *c;
    ct_kernel *kernel;
    const ct_variant_key *key;
    const ct_codegen_options *options;
    ct_target target;      /* with only the features that the schedule may use */
    const ct_facts *facts; /* of the kernel as the last pass left it */
    ct_config config;
    const ct_split *split; /* NULL unless a launch may split the work tiles */
    CT_LIST(ct_buffer *) buffers;
    CT_LIST(ct_tensor_map) reserved_maps; /* so that passes keep within a launch's limit */
    ct_array_place *arrays;               /* by entry of the kernel's `shared` */
    CT_LIST(ct_segment_table) segment_tables;
    bool walks_rows; /* `top` reads a long row in pieces, so no other op should hold it */
    int spare_offset;
    int shared_bytes;
    CT_LIST(ct_remark) remarks;
} ct_gpu_kernel;

#define CT_EACH_NESTED_OP(op, kernel) \
    for (ct_op *op = (kernel)->body->first; op; op = ct_next_op(op))
#define CT_EACH_OP_INSIDE(op, outer)                                                    \
    for (ct_op *op = ct_next_op(outer), *op##_end = ct_op_after(outer); op != op##_end; \
         op = ct_next_op(op))

/* ops.c */

/* The attributes of any op: all zeros if it has none. */
const ct_gpu_op *ct_attributes(const ct_op *op);
ct_gpu_op *ct_edit(ct_gpu_kernel *g, ct_op *op);

/* The next op in program order that is not inside `op`; or NULL. */
ct_op *ct_op_after(const ct_op *op);
/* The op of `region` that is, or holds, `op`; or NULL. */
ct_op *ct_ancestor_in(const ct_region *region, ct_op *op);
/* The innermost FOR or LOOP round `op`; or NULL. */
ct_op *ct_loop_of(const ct_op *op);
/* Whether `op` is a FOR with no early exit. */
bool ct_is_counted_loop(const ct_op *op);
/* Whether it is a loop whose `again` is false. */
bool ct_runs_at_most_once(const ct_op *op);
bool ct_contains(const ct_op *outer, ct_opcode code);

/* Whether 32 bits hold a FOR's counters. */
bool ct_has_narrow_counters(const ct_facts *facts, const ct_op *loop);

/* In a per-thread kernel: the threads between neighbouring lanes of a partition dimension. */
int ct_lane_stride(const ct_kernel *kernel, int dimension);
bool ct_has_tensor_core_type(ct_dtype type);

bool ct_is_access(const ct_op *op);
bool ct_is_mma(const ct_op *op); /* MMA or MMA_ASYNC */
/* The axes over which an op works: for a REDUCE, its operand's. */
ct_axes ct_working_axes(const ct_op *op);
/* False for an op whose tile is never held. Known once layouts are assigned. */
bool ct_is_materialised(const ct_op *op);
/* The buffer that a view is of; NULL for any other value. */
ct_buffer *ct_buffer_of(const ct_value *value);
/* The stage that a view is of; or NULL. */
ct_value *ct_stage_of(const ct_value *value);

/* Whether `op` is on a buffer of this kind. */
bool ct_is_on(const ct_op *op, ct_buffer_kind kind);
/* The body of the consumers' FOR_TILES. */
ct_region *ct_consumer_tile(const ct_gpu_kernel *g);

/* The type in which an EXCHANGE combines elements, and the vectors that a thread's then fill. */
ct_dtype ct_exchanged_type(ct_dtype type);
int ct_exchanged_vectors(const ct_value *value);
int ct_slice_bytes(const ct_split *split);
/* Whether the buffer of the kernel's split overlaps this one. */
bool ct_holds_exchange(const ct_gpu_kernel *g, const ct_buffer *buffer);

/* Those of all consumer groups. */
static inline int ct_consumer_warps(const ct_config *config)
{
    return config->warps * config->consumer_groups;
}

/* The most shared memory with which two thread blocks share a multiprocessor. */
static inline int ct_half_shared_limit(const ct_gpu_kernel *g)
{
    return (g->target.shared_limit - CT_RESERVED_SHARED_BYTES) / 2;
}

/* Whether a thread block may run several work tiles. */
static inline bool ct_loops_over_tiles(const ct_gpu_kernel *g)
{
    return g->config.persistent || g->key->wide;
}

/* segment_table.c */

/* NULL if the dimension has no segments, or nothing asks where they lie. */
const ct_segment_table *ct_segment_table_of(const ct_gpu_kernel *g, int dimension);
/* Or single threads, if the thread block's last warp is short. */
int ct_scanning_warps(const ct_gpu_kernel *g);
int ct_segment_column_offset(const ct_gpu_kernel *g, const ct_segment_table *table,
                             ct_segment_column column);
int ct_segment_table_bytes(const ct_gpu_kernel *g, const ct_segment_table *table);
/* Places them in shared memory from `end` on, and gives the new end. */
int ct_place_segment_tables(ct_gpu_kernel *g, int end);

/* Whether only the device knows how many work tiles lie along a dimension. */
static inline bool ct_is_ragged(const ct_kernel *kernel, int dimension)
{
    return kernel->partition.at[dimension].op->code == CT_OP_SEGMENT_TILE;
}

static inline bool ct_has_ragged_range(const ct_kernel *kernel)
{
    for (int d = 0; d < kernel->partition.count; d++)
        if (ct_is_ragged(kernel, d))
            return true;
    return false;
}

/* build.c */

ct_builder ct_builder_after(ct_gpu_kernel *g, ct_op *op);
/* Before the region's yield, which is added if there is none. */
ct_builder ct_builder_in(ct_gpu_kernel *g, ct_region *region, ct_loc loc);
/* `operands` may end with NULLs, which are left out. */
ct_op *ct_build_gpu(ct_builder *b, ct_opcode code, int count, ct_value *const *operands);
#define CT_BUILD(b, code, ...)                                                                 \
    ct_build_gpu((b), (code), (int)(sizeof((ct_value *[]){__VA_ARGS__}) / sizeof(ct_value *)), \
                 (ct_value *[]){__VA_ARGS__})
/* The same for an op on a buffer, with no more than one operand. */
ct_op *ct_build_on(ct_builder *b, ct_opcode code, ct_buffer *buffer, ct_value *operand);
ct_value *ct_build_view(ct_builder *b, ct_buffer *buffer, ct_value *stage, int offset);
/* ACQUIRE or RESERVE. */
ct_value *ct_build_stage(ct_builder *b, ct_opcode code, ct_buffer *pipeline);
ct_value *ct_build_u32(ct_builder *b, int64_t value);
/* x fn y, where y takes x's type. */
ct_value *ct_build_with(ct_builder *b, ct_arith fn, ct_value *x, int64_t y);
/* Adds a result with the type, axes and name of `like`. */
ct_value *ct_add_like(ct_gpu_kernel *g, ct_op *op, const ct_value *like, const ct_layout *layout);
/* Carries one more value round a finished loop, and gives its argument. */
ct_value *ct_carry_more(ct_gpu_kernel *g, ct_op *loop, ct_value *initial, ct_value *next);
/* Adds a region to `op`, and builds before its yield. */
ct_builder ct_builder_for_region(ct_gpu_kernel *g, ct_op *op);
/* Replaces `from` in the operands of the ops from `first` on, in its region and those inside. */
void ct_replace_from(ct_op *first, const ct_value *from, ct_value *to);

/* Puts a loop into a new IF, whose other arm gives its initial values. */
ct_op *ct_guard_loop(ct_gpu_kernel *g, ct_op *loop, ct_value *condition);
/* Whether a FOR has more than `iterations` from the one that begins at `start`, which it has. */
ct_value *ct_build_has_more(ct_gpu_kernel *g, ct_builder *b, const ct_op *loop, ct_value *start,
                            int iterations);
/* Whether it has exactly that many after that one. */
ct_value *ct_build_has_left(ct_gpu_kernel *g, ct_builder *b, const ct_op *loop, ct_value *start,
                            int iterations);
/* What `explain` should take `op` for, before a pass changes its code or operands. */
const ct_op *ct_copy_as_origin(ct_gpu_kernel *g, const ct_op *op);

/* Refuses the kernel if one stage is too large for the target. */
ct_buffer *ct_add_buffer(ct_gpu_kernel *g, ct_buffer_kind kind, const ct_op *user, int64_t bytes,
                         int alignment);
/* Refuses the kernel because the tile of `op` needs too much: "N units, and the limit is M". */
_Noreturn void ct_refuse_tile(ct_compilation *c, const ct_op *op, const char *need);
void ct_add_remark(ct_gpu_kernel *g, const ct_op *about, const char *format, ...) CT_PRINTF(3, 4);

/* clone.c */

/* Copies the ops from `first` up to `end`, as ct_clone_op does, with attributes and layouts that
 * name the new axes. Gives the first copy. */
ct_op *ct_clone_ops(ct_gpu_kernel *g, ct_builder *b, const ct_op *first, const ct_op *end,
                    ct_mapping *mapping);
/* Makes a value of a FOR's body as it is with these counters, which need not be in its range. */
ct_value *ct_build_for_iteration(ct_builder *b, const ct_op *loop, ct_value *value,
                                 ct_value *iteration, ct_value *start);
/* Takes out of `region` the effects that `keeps` refuses, and holds none of its tiles. Removing
 * dead code then leaves just what the kept ops need. */
void ct_keep_only(ct_region *region, bool (*keeps)(const ct_op *op, const void *data),
                  const void *data);

/* print.c and verify.c */

const char *ct_print_gpu_kernel(const ct_gpu_kernel *g);

typedef enum {
    CT_TILE_IR,
    CT_UNPLACED,
    CT_PLACED,
    CT_JUST_ALLOCATED,
    CT_ALLOCATED,
    CT_SYNCHRONISED
} ct_ir_level;
/* Reports a ct_fault that names `pass` if the kernel breaks a rule that holds from `level` on. */
void ct_verify_gpu_kernel(const ct_gpu_kernel *g, ct_ir_level level, const char *pass);

#endif
