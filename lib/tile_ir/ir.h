/* Tile IR: SSA with structured control flow. A value has an element type and a set of axes, and
 * operands broadcast by axis. There are no jumps and no tile conditions: the front end turns those
 * into flags, selects and masks. Everything lives in the compilation's arena.
 *
 * A CT_SIMT_KERNEL's body is one thread's program. It has no axes, so every value is a scalar and
 * every mask is constant true. Its conditions and loop bounds may differ between threads; what a
 * jump skips sits under an IF on a flag, or ends a loop through `again`. A block has one thread for
 * each combination of lanes, numbered with the last dimension fastest, and each 32 are a warp.
 * Only the proof refuses a CT_COLLECTIVE op that some threads may miss.
 *
 * A CT_EXTERN_KERNEL has the same header, and a body with no effects. */
#ifndef CT_TILE_IR_IR_H
#define CT_TILE_IR_IR_H

#include "support/arith.h"
#include "support/signature.h"

enum {
    CT_MAX_AXES = 8, /* of one value, and of one access with its mask */
    CT_MAX_EXTERN_PARAMS = 16,
    CT_MAX_SHARED_BYTES = 1 << 24, /* of all a kernel's shared arrays; a GPU allows far less */
};

typedef struct ct_op ct_op;
typedef struct ct_region ct_region;

typedef struct {
    int id; /* dense within a kernel */
    const char *name;
    int64_t width;          /* the most positions it can have; 0 if that is known only at launch */
    int whole_index;        /* for width 0, numbers the distinct (start, limit) pairs; else -1 */
    ct_op *op;              /* its CT_OP_AXIS */
    uint32_t auto_generics; /* the auto generics that its width follows, set or not */
} ct_axis;

/* A set, sorted by id. */
typedef struct {
    int count;
    ct_axis *at[CT_MAX_AXES];
} ct_axes;

typedef struct {
    int id; /* dense within a kernel, for side tables */
    ct_dtype type;
    ct_axes axes;
    ct_op *op; /* the op that gives it, or that owns the region it is an argument of */
    int index; /* among that op's results, or that region's arguments */
    bool is_argument;
    const char *name;               /* the source variable that first held it, or NULL */
    const struct ct_layout *layout; /* only in GPU IR */
} ct_value;

enum {
    CT_PURE = 1,        /* may be removed, merged or moved */
    CT_READS = 2,       /* reads array `param`: see ct_array */
    CT_WRITES = 4,      /* writes it */
    CT_EFFECT = 8,      /* must run for what it does */
    CT_COLLECTIVE = 16, /* threads run it together: never moved, merged or removed */
    CT_GPU = 32,        /* only in GPU IR: see codegen/ir/gpu_ir.h */
};

/* X(name, spelling, flags). "Indices" are one i64 per dimension of tensor `param`. A mask is a
 * bool, constant true if the source had no tile condition.
 *
 * CONST      `bits` -> a scalar
 * SCALAR     -> scalar parameter `param`
 * EXTENT     -> named extent `index`, an i64
 * PARTITION  (lo, hi) `index`, `width` -> (block, start = lo + block * width), with start < hi
 * SEGMENT    (g, limit) `index`, `param` -> (segment_start, segment_end), which are cut g and the
 *            next. Cut i is the largest of 0 and elements 0 to i of read-only integer vector
 *            `param`, but at most max(limit, 0). g is the start of PARTITION `index`, which runs
 *            from 0 up to the vector's last index.
 * SEGMENT_TILE (0, limit) `index`, `width`, `param` -> (block, start, segment, segment_start,
 *            segment_end). It stands for a PARTITION whose blocks are the tiles of each such
 *            segment in turn: start = segment_start + block * width, with start < segment_end.
 * AXIS       (start, limit) `axis` -> (positions, end). Positions run from start up to
 *            end = max(start, min(start + width, limit)), computed without wrapping. Dominates
 *            every value that has the axis.
 * MAP        (operands…) `fn` -> the function, per element
 * BROADCAST  (x) -> x with more axes
 * LOAD       (indices…) -> 0 outside the tensor
 * STORE      (indices…, value, mask). The value has the tensor's type. Its axes and the mask's are
 *            among the indices'.
 * ATOMIC     (indices…, value, mask[, expected]) `atomic`, `ordered` -> the old values, 0 where
 *            masked or outside. Axes as for STORE. `ordered` is acquire-release for the block.
 * REDUCE     (x) `fn`, `over` -> x without those axes, which it has. `fn` is add, mul, min or max
 *            on an arithmetic type, or and or or on bool.
 * DOT        (a, b[, addend]) `over` -> addend + the sum of products, or with `fn` sub, addend less
 *            that sum. Only codegen adds an addend.
 * SCAN       (x…) `axis`, regions[0] -> the inclusive scan of each, with its axes. The region maps
 *            the earlier scalars, then the later ones, to one for each x; it holds only scalars, no
 *            effects, and uses nothing from outside it. No result depends on an x with more axes.
 * APPLY      (x…) regions[0] -> such a region, per element, with an argument for each x and one
 *            result. Only codegen makes these.
 * ARGSORT    (x) `axis` -> the absolute i64 positions that sort x: ascending, stable, NaN last,
 *            -0 equal to +0
 * ARGTOP     (x, ranks) `over`, one axis -> x without it, and with the axis whose positions are
 *            `ranks`: in that one's lanes, the absolute i64 positions of the largest elements, then
 *            -1. NaN is the largest, -0 equals +0, and ties go to the lower position.
 * TOP        (x, an ARGTOP of x) `over` -> those elements, and unspecified values after them
 * REINDEX    (x, positions…) `over` -> x read at those absolute i64 positions, one operand for each
 *            of `over` in its order; 0 where the axis lacks the position
 * PRINT      (mask, values…) `text`, a checked printf format. Values are i64, u64 or f64, and the
 *            format's conversions are rewritten to match (%lld, %llu, %f…).
 * ASSERT     (condition) fails if false at any position; the block carries on
 * CALL       (arguments…) -> extern function `index`, per element. Operands have its parameters'
 *            types. Calls may be merged or removed, but never run where the source does not.
 * LOOKUP     (position) `table` -> its element at that i64 position, per element; 0 outside it
 * LANE       -> this thread's i64 place, from 0 below the width, along partition dimension `index`.
 *            Its position is the PARTITION's start plus this, and may be `hi` or more.
 * BARRIER    waits for the block's threads, and orders their accesses to every array
 * SHUFFLE    (x, lane) -> x, of any type, from the warp's thread `lane` & 31; `lane` is an i32.
 *            0 if the block has no such thread.
 * SHUFFLE_XOR (x, mask) -> the same from (this thread's place in its warp ^ mask) & 31
 * BALLOT     (condition) -> a u32 whose bit n is the bool of the warp's thread n, 0 if missing
 * WATCH      ([x]) `index`, `text`. For a debugger, which sees a stack of variables: number
 *            `index`, named `text`, now holds scalar x; the next number declares one. Without x,
 *            only the first `index` stay visible. Only ct_instantiate_watched makes these.
 * CHECK      (mask, values…) `index`, an opcode. For the CPU's checking mode, where the mask holds:
 *            a LOAD, STORE or ATOMIC (`ordered`) has reached array `param` at these indices; or a
 *            MAP has made a NaN from these numbers; or a REDUCE, standing for any op over axes, has
 *            made one. Only ct_instantiate_checked makes these.
 * IF         (condition) regions[0] and regions[1] -> what the chosen region yields
 * FOR        (lo, hi, initial…) `width` -> the last values. regions[0] takes (iteration, start,
 *            carried…) for start = lo, lo + width, … below hi, and yields (again, next…); a false
 *            `again` ends the loop early.
 * LOOP       (initial…) -> the last values. regions[0] takes (carried…), runs at least once, and
 *            yields (again, next…).
 * YIELD      (values…) ends every region, the kernel's too. Values yielded or carried have exactly
 *            the type and axes of the matching result. */
#define CT_OPS(X)                                                   \
    X(CONST, "const", CT_PURE)                                      \
    X(SCALAR, "scalar", CT_PURE)                                    \
    X(EXTENT, "extent", CT_PURE)                                    \
    X(PARTITION, "partition", 0)                                    \
    X(SEGMENT, "segment", 0)                                        \
    X(SEGMENT_TILE, "segment_tile", 0)                              \
    X(AXIS, "axis", 0)                                              \
    X(MAP, "map", CT_PURE)                                          \
    X(BROADCAST, "broadcast", CT_PURE)                              \
    X(LOAD, "load", CT_READS)                                       \
    X(STORE, "store", CT_WRITES | CT_EFFECT)                        \
    X(ATOMIC, "atomic", CT_READS | CT_WRITES | CT_EFFECT)           \
    X(REDUCE, "reduce", CT_PURE)                                    \
    X(DOT, "dot", CT_PURE)                                          \
    X(SCAN, "scan", CT_PURE)                                        \
    X(APPLY, "apply", CT_PURE)                                      \
    X(ARGSORT, "argsort", CT_PURE)                                  \
    X(ARGTOP, "argtop", CT_PURE)                                    \
    X(TOP, "top", CT_PURE)                                          \
    X(REINDEX, "reindex", CT_PURE)                                  \
    X(PRINT, "print", CT_EFFECT)                                    \
    X(ASSERT, "assert", CT_EFFECT)                                  \
    X(CALL, "call", CT_PURE)                                        \
    X(LOOKUP, "lookup", CT_PURE)                                    \
    X(LANE, "lane", CT_PURE)                                        \
    X(BARRIER, "barrier", CT_EFFECT | CT_COLLECTIVE)                \
    X(SHUFFLE, "shuffle", CT_EFFECT | CT_COLLECTIVE)                \
    X(SHUFFLE_XOR, "shuffle_xor", CT_EFFECT | CT_COLLECTIVE)        \
    X(BALLOT, "ballot", CT_EFFECT | CT_COLLECTIVE)                  \
    X(WATCH, "watch", CT_EFFECT)                                    \
    X(CHECK, "check", CT_EFFECT)                                    \
    X(IF, "if", 0)                                                  \
    X(FOR, "for", 0)                                                \
    X(LOOP, "loop", 0)                                              \
    X(YIELD, "yield", 0)                                            \
    X(ROLE, "role", CT_GPU | CT_EFFECT)                             \
    X(FOR_TILES, "for_tiles", CT_GPU | CT_EFFECT)                   \
    X(WARPGROUP, "warpgroup", CT_GPU | CT_PURE)                     \
    X(SET_REGISTERS, "set_registers", CT_GPU | CT_EFFECT)           \
    X(INIT_BARRIERS, "init_barriers", CT_GPU | CT_EFFECT)           \
    X(SCAN_OFFSETS, "scan_offsets", CT_GPU | CT_EFFECT)             \
    X(WAIT_CLUSTER_START, "wait_cluster_start", CT_GPU | CT_EFFECT) \
    X(WAIT_DEPENDENCY, "wait_dependency", CT_GPU | CT_EFFECT)       \
    X(LAUNCH_DEPENDENTS, "launch_dependents", CT_GPU | CT_EFFECT)   \
    X(VIEW, "view", CT_GPU | CT_PURE)                               \
    X(ACQUIRE, "acquire", CT_GPU | CT_EFFECT)                       \
    X(RESERVE, "reserve", CT_GPU | CT_EFFECT)                       \
    X(SKIP, "skip", CT_GPU | CT_EFFECT)                             \
    X(RELEASE, "release", CT_GPU | CT_EFFECT)                       \
    X(COMMIT, "commit", CT_GPU | CT_EFFECT)                         \
    X(COPY_ASYNC, "copy_async", CT_GPU | CT_READS | CT_EFFECT)      \
    X(WAIT_COPIES, "wait_copies", CT_GPU | CT_EFFECT)               \
    X(PREFETCH, "prefetch", CT_GPU | CT_READS | CT_EFFECT)          \
    X(STORE_ASYNC, "store_async", CT_GPU | CT_WRITES | CT_EFFECT)   \
    X(WAIT_STORES, "wait_stores", CT_GPU | CT_EFFECT)               \
    X(CLEAR, "clear", CT_GPU | CT_EFFECT)                           \
    X(WRITE, "write", CT_GPU | CT_EFFECT)                           \
    X(READ, "read", CT_GPU)                                         \
    X(GATHER, "gather", CT_GPU)                                     \
    X(FMA_DOT, "fma_dot", CT_GPU)                                   \
    X(PACK, "pack", CT_GPU)                                         \
    X(READ_FRAGMENTS, "read_fragments", CT_GPU)                     \
    X(TIE, "tie", CT_GPU | CT_EFFECT)                               \
    X(MMA, "mma", CT_GPU)                                           \
    X(MMA_ASYNC, "mma_async", CT_GPU)                               \
    X(WAIT_MMA, "wait_mma", CT_GPU | CT_EFFECT)                     \
    X(SPLIT_SUM, "split_sum", CT_GPU | CT_PURE)                     \
    X(REDUCE_LANES, "reduce_lanes", CT_GPU)                         \
    X(WRITE_PARTIALS, "write_partials", CT_GPU | CT_EFFECT)         \
    X(READ_PARTIALS, "read_partials", CT_GPU)                       \
    X(SHARE, "share", CT_GPU)                                       \
    X(EXCHANGE, "exchange", CT_GPU | CT_EFFECT)                     \
    X(SCALE_SCORES, "scale_scores", CT_GPU)                         \
    X(EXP_SCORES, "exp_scores", CT_GPU)                             \
    X(RESCALE, "rescale", CT_GPU | CT_PURE)                         \
    X(FENCE, "fence", CT_GPU | CT_EFFECT)                           \
    X(BARRIER_WAIT, "barrier_wait", CT_GPU | CT_EFFECT)             \
    X(BARRIER_ARRIVE, "barrier_arrive", CT_GPU | CT_EFFECT)

typedef enum {
#define CT_OP_ENUM(name, spelling, flags) CT_OP_##name,
    CT_OPS(CT_OP_ENUM)
#undef CT_OP_ENUM
        CT_OP_COUNT
} ct_opcode;

/* Constants in a row. */
typedef struct ct_table {
    const char *name;
    ct_dtype type;
    int count;
    const ct_bits *bits;
} ct_table;

struct ct_region {
    ct_op *owner; /* NULL for a kernel's body */
    ct_op *first, *last;
    int argument_count;
    ct_value **arguments;
};

struct ct_op {
    int id; /* dense within a kernel, for side tables */
    ct_opcode code;
    ct_loc loc;
    ct_loc call; /* the call in the kernel's body that it was inlined for; or empty */
    ct_region *parent;
    ct_op *prev, *next;
    int operand_count, result_count;
    ct_value **operands, **results;
    ct_region *regions[2];

    ct_bits bits;
    int param, index;
    int64_t width;
    ct_axis *axis;
    ct_axes over;
    ct_arith fn;
    ct_atomic atomic;
    bool ordered;
    const char *text;
    const ct_table *table;
    int stages;            /* a FOR's hint, or 0 */
    struct ct_gpu_op *gpu; /* only in GPU IR */
};

#define CT_EACH_OP(op, region) for (ct_op *op = (region)->first; op; op = op->next)

/* A SEGMENT_TILE's results after a PARTITION's two. */
enum { CT_SEGMENT_NUMBER = 2, CT_SEGMENT_START, CT_SEGMENT_END, CT_SEGMENT_TILE_RESULTS };

typedef struct {
    const char *name;
    ct_loc loc;
    ct_param_mode mode;
    ct_dtype type;
    int rank;
    ct_value *extents[CT_MAX_RANK]; /* i64 */
    const char *extent_texts[CT_MAX_RANK];
    bool is_absent;    /* an optional tensor that is left out: it is empty, and has no accesses */
    bool merges_modes; /* it stands for parameters of different modes, so it needs the proof */
    uint64_t twins;    /* the later parameters that it stands for, which have its shape */
} ct_param;

typedef struct {
    ct_value *condition;
    const char *text;
    ct_loc loc;
    bool follows_auto; /* it uses an auto generic, or one whose default does */
} ct_requirement;

typedef struct {
    const char *name;
    ct_op *op;     /* its CT_OP_PARTITION or CT_OP_SEGMENT_TILE */
    ct_axis *axis; /* NULL without `by`, and unless the kernel is a CT_TILE_KERNEL */
    int offsets;   /* 1 + the parameter that cuts it into segments; or 0 */
} ct_partition;

/* A function that CUDA C++ supplies. */
typedef struct {
    const char *name;
    ct_loc loc; /* of its declaration */
    ct_dtype result;
    int parameter_count;
    ct_dtype parameters[CT_MAX_EXTERN_PARAMS];
} ct_extern;

/* One kernel with its generics set. Tensor extents, requirements, partition bounds and the bounds
 * of width-0 axes are known at launch: made only of CONST, SCALAR, EXTENT and MAP ops, which sit
 * directly in `body`. Passes keep all of these alive. */
typedef struct {
    ct_compilation *c;
    const char *name;
    ct_loc loc;
    ct_kernel_kind kind;
    int warps, stages; /* hints, or 0 */
    CT_LIST(ct_param) params;
    /* A block's own arrays, row-major, and zeros when it starts. Their mode is CT_INOUT or
     * CT_ATOMIC, and their extents are positive CONSTs. With the parameters, at most CT_MAX_PARAMS.
     */
    CT_LIST(ct_param) shared;
    CT_LIST(ct_extern) externs; /* each at most once; a removed CALL may leave one unused */
    CT_LIST(const char *) extent_names;
    uint64_t absent_extents; /* as in ct_contract */
    CT_LIST(ct_requirement) requirements;
    CT_LIST(ct_partition) partition;
    CT_LIST(ct_axis *) whole_axes; /* the first axis with each whole_index */
    ct_region *body;
    int value_count, op_count, axis_count;
    bool is_gpu_ir;
    ct_loc open_call; /* the `call` of new ops */
} ct_kernel;

const char *ct_op_name(ct_opcode code);
unsigned ct_op_flags(ct_opcode code);

/* What an access's `param` names: a parameter, or shared array `param - params.count`. */
const ct_param *ct_array(const ct_kernel *kernel, int param);
bool ct_is_shared(const ct_kernel *kernel, int param);
int64_t ct_shared_extent(const ct_param *array, int dim);
int64_t ct_shared_bytes(const ct_param *array);
/* The product of the partition's widths. Not for a CT_TILE_KERNEL. */
int ct_block_threads(const ct_kernel *kernel);

bool ct_axes_has(const ct_axes *set, const ct_axis *axis);
int ct_axes_find(const ct_axes *set, const ct_axis *axis); /* its place, or -1 */
bool ct_axes_equal(const ct_axes *a, const ct_axes *b);
bool ct_axes_within(const ct_axes *part, const ct_axes *whole);
/* These two give false, and leave `set` unspecified, past CT_MAX_AXES. */
bool ct_axes_add(ct_axes *set, ct_axis *axis);
bool ct_axes_unite(ct_axes *set, const ct_axes *more);
ct_axes ct_axes_without(const ct_axes *set, const ct_axes *removed);
/* The union of the axes of all of an op's operands. Not for DOT, REINDEX or control flow. */
ct_axes ct_operand_axes(const ct_op *op);

/* The op that gives `value` as a result, if it has this code; else NULL. */
ct_op *ct_given_by(const ct_value *value, ct_opcode code);
/* The MAP op that gives `value`, if it applies `fn`; else NULL. */
ct_op *ct_mapped_by(const ct_value *value, ct_arith fn);
/* Whether every element is one constant, seen through broadcasts. */
bool ct_is_constant(const ct_value *value, ct_bits *bits);
/* Whether `op` lies inside `outer`'s regions, at any depth. */
bool ct_is_inside(const ct_op *op, const ct_op *outer);
/* The next op in program order, entering regions; NULL at the kernel's end. */
ct_op *ct_next_op(const ct_op *op);

/* Adds a note to the last diagnostic if `op` is from a function, which may have many callers. */
void ct_note_call(const ct_kernel *kernel, const ct_op *op);

bool ct_is_partition(const ct_op *op);  /* PARTITION or SEGMENT_TILE */
bool ct_reads_offsets(const ct_op *op); /* SEGMENT, SEGMENT_TILE or SCAN_OFFSETS */
bool ct_is_loop(const ct_op *op);       /* FOR or LOOP */
bool ct_is_control(const ct_op *op);    /* those, or IF */
/* Where carried values begin, among both a loop's operands and its region's arguments. */
int ct_first_carried(const ct_op *loop);
/* The type of a DOT whose operands have this type. */
ct_dtype ct_dot_type(ct_dtype operand);
/* An AXIS's end minus its start. */
int64_t ct_axis_length(int64_t start, int64_t limit, int64_t width);

/* 0 outside the table. */
ct_bits ct_table_at(const ct_table *table, ct_bits position);
/* The least and the greatest of an integer table's elements and 0. False, and sets neither, for
 * any other type or for u64. */
bool ct_bound_table(const ct_table *table, int64_t *least, int64_t *greatest);
/* Whether they hold the same elements, or are both NULL. */
bool ct_tables_equal(const ct_table *a, const ct_table *b);

/* Reports a ct_fault that names `stage` if the kernel breaks a rule of this header. Both of these
 * allocate in the kernel's compilation. */
void ct_verify(const ct_kernel *kernel, const char *stage);
const char *ct_print_kernel(const ct_kernel *kernel);

/* The same with more text after each op's operands, and after each new value's type. */
typedef struct {
    const char *(*of_op)(void *data, const ct_op *op);
    const char *(*of_value)(void *data, const ct_value *value);
    void *data;
} ct_annotator;
const char *ct_print_annotated(const ct_kernel *kernel, const ct_annotator *annotator);

#endif
