/* The state of generating one program.
 *
 * Devices may group sums differently and fuse products, so each value carries a bound on its size.
 * Floats are summed or multiplied only while they are whole numbers too small to round.
 *
 * C leaves the order of operands open, so no expression here draws random numbers twice. */
#ifndef TESTS_GENERATED_GENERATOR_H
#define TESTS_GENERATED_GENERATOR_H

#include <math.h>

#include "random.h" /* first, as it has variables called `value` */

#include "program.h"

enum { MAX_AXES = 24, MAX_EXTENTS = 48, MAX_VARIABLES = 96, MAX_RANGES = 8, PALETTE = 3 };

/* Tensor cores add 8-bit floats' products in few bits, so operands stay this small. */
enum { DOT_OPERAND_LIMIT = 3 };

#define EXACT ((tolerance){0, 0})

typedef unsigned axis_set;
#define ONLY(axis) (1u << (axis))

typedef struct {
    const char *text;
    cutile_dtype type;
    axis_set axes;
    double bound;  /* it is a whole number of at most this size; if infinite, anything */
    bool regroups; /* an addition that uses it may become part of a sum */
} value;

typedef struct {
    const char *text; /* a name or a literal */
    int64_t size;
} extent;

/* An axis, or the scalar of a partition or a loop. */
typedef struct {
    const char *name;
    int64_t origin;       /* added to both its bounds */
    const char *position; /* its value, less the origin */
    int axis;             /* -1 for a scalar */
    int width;            /* 1 for a scalar */
    extent end;
    int64_t tiles; /* at most */
    bool may_be_empty, has_segments;
} range;

typedef struct {
    value value; /* its bound covers every assignment so far */
    bool is_mutable, needs_store;
    double repeats; /* of the place that declares it */
    int loop_depth;
} variable;

/* The index that makes a dimension of an output belong to one block. */
typedef struct {
    const char *index; /* NULL if any index is safe */
    int axis;          /* that it has, or -1 */
} owner;

typedef struct {
    argument *argument;
    const char *sizes[CUTILE_MAX_RANK];
    owner owners[CUTILE_MAX_RANK];
    int axes[CUTILE_MAX_RANK]; /* that first indexed each dimension, or -1 */
    bool is_reusable;
    double bound;
    const char *second_name; /* of another parameter with the same view, or NULL */
} tensor;

/* The dimensions of a new tensor, and the indices of its first access. */
typedef struct {
    int rank;
    struct dimension {
        extent size;
        const char *index;
        int axis; /* that the index has, or -1 */
        bool is_owned;
    } at[CUTILE_MAX_RANK];
} access;

/* What is visible at one place in the kernel. */
typedef struct {
    axis_set axes;
    axis_set masked; /* by tile conditions */
    int variable_count, range_count;
    int depth, loop_depth;
    bool may_break, may_return;
    const char *ending; /* follows its closing brace */
    double repeats;     /* how often it runs in one block, at most */
} scope;

/* Each program leans its own way, so that both tidy and awkward kernels are common. */
typedef struct {
    bool per_thread; /* a simt kernel, whose every value is a scalar */
    bool matrices;   /* many dots */
    bool layers;     /* matrices, arranged as in a model's layers */
    bool attention;  /* layers with a softmax */
    bool tidy;       /* layers that suit the fastest paths */
    bool gated;      /* tidy, with dots in pairs that share an operand */
    bool rows;       /* one very long axis */
    bool small;      /* blocks small enough to merge */
                     /* Percentages. */
    int odd_widths, odd_indices, odd_layouts, ragged, far_ranges;
    int interruptions, chains; /* in loops that accumulate */
    int packed_loads;
    int mismatches; /* between a range and a tensor, of the kinds that TMA can take */
    int tile_limit, depth;
    cutile_dtype types[PALETTE], dot_type;
    /* Only for the kernels of pipelines/. */
    int computed, gathers, transposes, reuses; /* percentages of operands */
    int guards, odd_loops, loop_hints;         /* percentages of loops */
    bool small_tiles, auto_widths;
    bool long_sums;   /* few blocks, whose loops are long and suit split-K */
    axis_set columns; /* usually an output's last dimension */
    double work;      /* multiplications that one loop may do, in all the blocks */
} style;

typedef struct {
    program *p;
    uint64_t random, segment_random;
    int segmented; /* a percentage of the partition's ranges */
    const part_list *omitted;
    style style;
    scope scope;
    const char *body;
    const char *generics;    /* or NULL */
    const char *definitions; /* of structs and tables; or NULL */
    unsigned functions;      /* that the body calls */
    int name_count;
    double blocks;
    int threads; /* in a block; 1 in a tile kernel */

    range axes[MAX_AXES];
    range ranges[MAX_RANGES]; /* the partition's, then those of the enclosing loops */
    int axis_count, partition_count;
    extent extents[MAX_EXTENTS];
    int extent_count;
    tensor tensors[MAX_ARGUMENTS];
    variable variables[MAX_VARIABLES];
} generator;

#define TEXT(...) program_text(g->p, __VA_ARGS__)
#define PICK(type, ...) \
    ((type const[]){__VA_ARGS__})[below(g, CT_COUNT_OF(((type const[]){__VA_ARGS__})))]
#define PICK_TEXT(...) PICK(const char *, __VA_ARGS__)

/* kernel.c */

/* Has made no random choice yet, but that of the split. */
generator *create_generator(uint64_t seed, const part_list *omitted);
/* Frees `g`. `head` comes before the kernel's name. */
program *finish_program(generator *g, const char *head);
void scalar_parameter(generator *g);

/* choices.c */

int below(generator *g, int limit);
int between(generator *g, int least, int most);
bool chance(generator *g, int percent);
/* Gives a part its own random numbers until end_part(g, *resume). False if it is omitted. */
bool begin_part(generator *g, uint64_t *resume);
void end_part(generator *g, uint64_t resume);

const char *new_name(generator *g, const char *prefix);
extent new_extent(generator *g, int64_t size);
const char *pick_comparator(generator *g);
int pick_width(generator *g);
/* A length that takes this many tiles, or now and then none. */
int64_t pick_length(generator *g, int width, int tiles);
/* Brings the axis into scope. */
range add_axis(generator *g, range axis);

int64_t tile_size(const generator *g, axis_set axes);
bool fits(const generator *g, axis_set axes);
int pick_axis(generator *g, axis_set axes); /* -1 if there is none */
axis_set pick_subset(generator *g, axis_set axes);
/* Adds to `axes` up to `count` of `candidates`, while the tile fits. */
axis_set grow(generator *g, axis_set axes, axis_set candidates, int count);
const char *axis_names(generator *g, axis_set axes);

/* values.c */

bool is_float(cutile_dtype type);
cutile_dtype promoted(cutile_dtype type);
cutile_dtype any_type(generator *g);
cutile_dtype pick_type(generator *g);
cutile_dtype pick_integer_type(generator *g);
/* The type holds every whole number up to this. */
double exact_limit(cutile_dtype type);
/* The result of an operation whose true value is within `bound`. */
value result(const char *text, cutile_dtype type, axis_set axes, double bound);
value cast(generator *g, value v, cutile_dtype type);
/* A value of `type` that depends on `v`, and is a whole number within `limit`. */
value tame(generator *g, value v, cutile_dtype type, double limit);
/* Casts one operand if the two cannot mix, and gives the type of their arithmetic. */
cutile_dtype unify(generator *g, value *a, value *b);

/* positions.c */

/* Sets the origin and position of `r`, and gives its bounds as text. `start` may be NULL. */
const char *place_range(generator *g, range *r, const char *start, const char *end);
value position_arithmetic(generator *g, axis_set axes);
value compare_positions(generator *g, axis_set axes);

/* segments.c */

/* Gives `bounds`, or now and then segments in their place. `r` has its end and its tiles. */
const char *cut_into_segments(generator *g, range *r, const char *bounds, bool is_scalar);
/* These two often give NULL: a number, start or end; and a loop's bounds, which stop at `end`. */
const char *segment_member(generator *g, const range *r);
const char *segment_bounds(generator *g, const char *end);

/* expressions.c: each result has exactly the axes asked for. */

typedef enum {
    FUNCTION_COMPOSE,
    FUNCTION_LATEST,
    FUNCTION_GCD,
    FUNCTION_STEPS,
    FUNCTION_THEN,
    FUNCTION_BUMP
} function;

const char *use_function(generator *g, function f);
const char *function_definitions(generator *g);
value expression(generator *g, axis_set axes, int depth);
value integer_expression(generator *g, axis_set axes, int depth);
value condition(generator *g, axis_set axes, int depth);
value add(generator *g, value a, value b); /* or subtract */
/* Applies a few operations to `v`. */
value elaborate(generator *g, value v, int steps);
/* Stores a function of `v` in whose last digits devices differ. */
void store_inexact(generator *g, value v);
/* Reads a variable with just these axes, favouring recent ones. False if there is none. */
bool recall(generator *g, axis_set axes, value *found);
value read_variable(generator *g, variable *v);

/* collectives.c: `over` is not among `axes`. */

value reduction(generator *g, axis_set axes, axis_set over, int depth);
value sum(generator *g, axis_set axes, axis_set over, int depth);
value largest(generator *g, axis_set axes, axis_set over, int depth); /* over one axis */
value dot(generator *g, axis_set axes, axis_set over, int depth);
cutile_dtype partner_type(generator *g, cutile_dtype type); /* of a dot's other operand */
value scan_or_sort(generator *g, axis_set axes, int depth);
/* A load that suits the tensor cores. */
value load_matrix(generator *g, axis_set axes, cutile_dtype type);
value reindexing(generator *g, axis_set axes, int depth);

/* aggregates.c */

/* From a new table of whole numbers within `most`. */
value look_up(generator *g, value index, cutile_dtype type, int most);
/* Declares a struct variable with one field that starts at `start`, and gives that field. */
const char *declare_field(generator *g, const char *name, const char *axes, value start);
/* A `scan` or `reduce` of structs that hold `x`. */
value combine_structs(generator *g, const char *name, value x, axis_set over, axis_set axes);

/* tensors.c */

argument *add_argument(generator *g, const char *prefix, cutile_mode mode, cutile_dtype type);
bool has_room_for_tensor(const generator *g);
value load(generator *g, axis_set axes, cutile_dtype type, double bound);
struct dimension read_along(generator *g, int axis);
/* Makes a dimension that one of `axes` indexes the last. */
void put_last(access *a, axis_set axes);
/* From a tensor of this shape, which may be an earlier one. */
value load_elements(generator *g, const access *at, axis_set axes, cutile_dtype type, double bound);
/* An integer from 0 to `most`, or now and then -1. */
const char *load_index(generator *g, const access *at, int most);
/* From a tensor in which each iteration writes what a later one reads. */
value load_overwritten(generator *g, axis_set axes, int loop_axis, cutile_dtype type);
/* A small integer, from a new tensor that has `size` elements. */
value load_at(generator *g, const char *index, int size);
/* -1, 0 or 1, the same over runs of one of the axes. */
value load_by_groups(generator *g, axis_set axes, cutile_dtype type);
void store(generator *g, value v, tolerance allowed);
/* Reads and writes a block's own elements, with these axes if it makes a new tensor. */
void update_owned(generator *g, axis_set axes);
void update_shared(generator *g, value v);
/* Has one more element than `count`, and they reach from about 0 to about `limit`. */
argument *add_offsets(generator *g, extent count, int64_t limit);
/* Has no elements to speak of, but makes the launch use 64-bit sizes. */
void add_huge_tensor(generator *g);
/* Also adds a tensor for each extent that has none. */
const char *parameter_list(generator *g);

/* statements.c */

void line(generator *g, const char *text);
variable *declare(generator *g, value v);
variable *add_variable(generator *g, value v);
/* Makes `v` fit in what is left of a float variable's exact range, however often it is added. */
value charge(generator *g, variable *target, value v);
/* Stores the variables from `first` on that would otherwise go unseen. */
void store_variables(generator *g, int first);
/* Gives the scope outside. */
scope open_block(generator *g, const char *head);
void close_block(generator *g, const scope *outer);
void statement(generator *g);
variable *declare_from(generator *g, axis_set axes, value start); /* a mutable one */
variable *declare_mutable(generator *g, axis_set axes, cutile_dtype type);
/* Some statements, and stores of the variables that would otherwise go unseen. */
void statements(generator *g, int count);
/* Declares an axis over the first tile of a range. It becomes the newest. */
void first_tile(generator *g, axis_set partners);
/* A jump or any statement. */
void interruption(generator *g);
/* The loop's axis is the newest. It fits in a tile with any one of `partners`, or all if
 * `together`. */
scope open_tile_loop(generator *g, axis_set partners, bool together);
/* Follows the open_block of a loop over `r`. */
void enter_loop(generator *g, range r);
void close_loop(generator *g, const scope *outer);

/* softmax.c */

typedef struct {
    axis_set rows, head, columns, keys;
    cutile_dtype type; /* of the weights */
    const char *top, *total, *acc, *power;
} softmax;

/* Declares the running values. `s` has its rows and columns. */
void start_softmax(generator *g, softmax *s);
/* Takes in one tile of keys. `table` has the weights' type, and is within DOT_OPERAND_LIMIT. */
void update_softmax(generator *g, const softmax *s, value products, value table);
void store_softmax(generator *g, const softmax *s);
bool softmax_loop(generator *g); /* false if the axes in scope do not allow one */

#endif
