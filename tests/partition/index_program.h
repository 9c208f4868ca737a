/* Random kernels that only compute indices and touch one tensor, and a direct interpreter of them.
 * The interpreter shares no code with the compiler. */
#ifndef TESTS_PARTITION_INDEX_PROGRAM_H
#define TESTS_PARTITION_INDEX_PROGRAM_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { MAX_NAMES = 32, MAX_NODES = 2000, MAX_STATEMENTS = 200, MAX_GRID = 3 };
enum { MAX_THREADS = 72, SHARED_LENGTH = 160, MAX_OFFSETS = 32 };

/* The first names: kernel k(inout i32 y[R, L] or y[L], i32 pos[P], i32 x[M, N], int s). */
enum { NAME_R, NAME_L, NAME_P, NAME_M, NAME_N, NAME_S, INPUT_COUNT };
#define INPUT_LETTERS "RLPMNs"

/* X(name, format), where $0, $1 and $2 are the operands, $n the name, and $c the constant. Every
 * node is an i64, or a bool from LESS onwards. */
#define NODE_KINDS(X)                           \
    X(CONSTANT, "(int)$c")                      \
    X(NAME, "$n")                               \
    X(START, "$n.start")                        \
    X(END, "$n.end")                            \
    X(BLOCK, "$n.block")                        \
    X(LANE, "$n.lane")                          \
    X(SEGMENT, "$n.segment")                    \
    X(SEGMENT_START, "$n.segment_start")        \
    X(SEGMENT_END, "$n.segment_end")            \
    X(LOAD, "(int)pos[$0]")                     \
    X(TOTAL, "sum<$n>($0)")                     \
    X(CHOOSE, "($0 ? $1 : $2)")                 \
    X(FROM_BOOL, "(int)$0")                     \
    X(NEGATE, "(-$0)")                          \
    X(INVERT, "(~$0)")                          \
    X(ABSOLUTE, "abs($0)")                      \
    X(TO_U8, "(int)(u8)$0")                     \
    X(TO_I8, "(int)(i8)$0")                     \
    X(TO_U32, "(int)(u32)$0")                   \
    X(TO_I32, "(int)(i32)$0")                   \
    X(ADD, "($0 + $1)")                         \
    X(SUBTRACT, "($0 - $1)")                    \
    X(MULTIPLY, "($0 * $1)")                    \
    X(DIVIDE, "($0 / $1)")                      \
    X(REMAINDER, "($0 % $1)")                   \
    X(CEILING, "cdiv($0, $1)")                  \
    X(MINIMUM, "min($0, $1)")                   \
    X(MAXIMUM, "max($0, $1)")                   \
    X(BIT_AND, "($0 & $1)")                     \
    X(BIT_OR, "($0 | $1)")                      \
    X(BIT_XOR, "($0 ^ $1)")                     \
    X(SHIFT_LEFT, "($0 << $1)")                 \
    X(SHIFT_RIGHT, "($0 >> $1)")                \
    X(MULTIPLY_I32, "(int)((i32)$0 * (i32)$1)") \
    X(DIVIDE_U64, "(int)((u64)$0 / (u64)$1)")   \
    X(LESS, "($0 < $1)")                        \
    X(AT_MOST, "($0 <= $1)")                    \
    X(EQUAL, "($0 == $1)")                      \
    X(UNEQUAL, "($0 != $1)")                    \
    X(LESS_U32, "((u32)$0 < (u32)$1)")          \
    X(BOTH, "($0 && $1)")                       \
    X(EITHER, "($0 || $1)")                     \
    X(NOT, "(!$0)")

typedef enum {
#define NODE_ENUM(name, format) N_##name,
    NODE_KINDS(NODE_ENUM)
#undef NODE_ENUM
} node_kind;

typedef struct node {
    node_kind kind;
    int64_t constant;
    int name;
    uint32_t axes; /* a bit for each name */
    const struct node *operands[3];
} node;

typedef enum {
    S_STORE, /* where `condition`, if any, holds */
    S_LOAD,
    S_DECLARE,
    S_ASSIGN,
    S_AXIS,
    S_IF,
    S_RANGE_LOOP,
    S_COUNTED_LOOP, /* from `lo`, by `value`, while `condition` */
    S_RETURN,
    S_BREAK,
    S_CONTINUE,
    /* Only in per-thread programs. All but the first two declare `name`. */
    S_BARRIER,
    S_SHARED_STORE,
    S_SHARED_LOAD,
    S_VOLATILE_LOAD, /* from an atomic tensor */
    S_SHUFFLE,       /* of `value`, from the lane that the first index gives */
    S_SHUFFLE_XOR,
    S_BALLOT,
} statement_kind;

typedef struct statement {
    statement_kind kind;
    int name;
    int width;      /* 0 for a scalar index */
    bool is_cut;    /* a range of the partition is `segments(pos, hi)` */
    bool replaces;  /* a counted loop's `value` is its next, not its step */
    bool is_atomic; /* which of the two shared arrays */
    const node *indices[2], *condition, *value, *lo, *hi;
    const struct statement *body, *otherwise, *next;
} statement;

typedef struct {
    bool is_per_thread; /* then `y` has rank 1, and nothing has axes */
    bool has_segments, has_swizzle;
    int rank, grid_count;
    const node *requirement;
    statement grid[MAX_GRID];
    const statement *body;
    int node_count, statement_count;
    node nodes[MAX_NODES];
    statement statements[MAX_STATEMENTS];
} index_program;

void generate_program(index_program *program, uint64_t seed);
void generate_segment_program(index_program *program, uint64_t seed);
void generate_swizzle_program(index_program *program, uint64_t seed);
void generate_thread_program(index_program *program, uint64_t seed);
void print_program(FILE *out, const index_program *program);

typedef struct {
    int64_t inputs[INPUT_COUNT];
    uint64_t data_seed;           /* 0 fills `pos` with zeros */
    int64_t offsets[MAX_OFFSETS]; /* what `pos` holds instead, if the program has segments */
} index_launch;

/* In a per-thread program, the second index is 0 for `y`, and for the plain shared array it is one
 * more than the number of barriers so far. */
typedef void touch_function(void *context, const int64_t element[2], int thread, bool writes);

typedef enum { FINISHED, GAVE_UP, DIVERGED } ending;

/* False if the launch is not allowed. Else gives each partition index's first value, and the
 * number of blocks along it. */
bool launch_grid(const index_program *program, const index_launch *launch, int64_t *firsts,
                 int64_t *counts);
/* Along a range of segments' tiles, blocks are numbered through all segments. Gives the number of a
 * segment's first. */
int64_t tiles_before(const index_program *program, const index_launch *launch, int dim,
                     int64_t segment);
/* Gives up after `work` steps. */
ending run_block(const index_program *program, const index_launch *launch, const int64_t *block,
                 long work, touch_function *touch, void *context);

#endif
