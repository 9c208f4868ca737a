/* The parts of kernels whose loops suit a load pipeline. */
#ifndef TESTS_GENERATED_PIPELINES_H
#define TESTS_GENERATED_PIPELINES_H

#include "generator.h"

enum {
    NARROWED_LIMIT = 3000, /* of a dot that is the operand of another */
    LOAD_WORK = 64,        /* an element that no dot takes costs about this many multiplications */
};

/* Runs the statement that follows this percentage of the time, as a part that can be omitted. */
#define SOMETIMES(percent) SOMETIMES_AT(percent, __LINE__)
#define SOMETIMES_AT(percent, line) SOMETIMES_AS(percent, line)
#define SOMETIMES_AS(percent, line)                                                              \
    for (uint64_t resume##line, runs##line = begin_part(g, &resume##line) && chance(g, percent); \
         runs##line || (end_part(g, resume##line), false); runs##line = false)

static inline int newest_axis(axis_set axes)
{
    return 31 - __builtin_clz(axes);
}

/* sizes.c */

int pick_tile_width(generator *g, int most);
/* Several stages fit in shared memory, if the operands' other axes add up to `across`. */
int pick_loop_width(generator *g, int64_t across);
/* Leaves work for a few iterations, each of which costs `work` in one block. */
int pick_blocks(generator *g, double work);
/* Partitions by an axis of each width that is not 0, and perhaps by a batch. Gives the axes. */
axis_set partition(generator *g, int rows, int columns, int blocks);
axis_set add_whole_axis(generator *g, int width);
bool has_room_for_loop(const generator *g);

/* loops.c */

typedef struct {
    scope outer;
    axis_set axis;
    const char *number; /* of the tile that this iteration has */
    const char *last_statement;
} loop;

/* A length of as many tiles as the style's work allows. Each position costs `work` in each block.
 */
extent pick_loop_length(generator *g, int width, double work);
/* One of many ways to write a loop over tiles. */
loop begin_loop(generator *g, int width, extent length);
void end_loop(generator *g, const loop *l);
/* A scalar condition that holds in most iterations. `l` may be NULL, outside a loop. */
const char *usual_condition(generator *g, const loop *l);
/* Perhaps a conditional continue, break or return. */
void maybe_jump(generator *g, const loop *l);
scope begin_scalar_loop(generator *g, int iterations);

/* operands.c */

/* `last` is the axis along which the tensor is contiguous. */
value load_tile(generator *g, axis_set axes, int last, cutile_dtype type, double bound);
/* Loaded, or computed from loads. It is usually contiguous along the newest of `along`. */
value operand(generator *g, axis_set axes, axis_set along, cutile_dtype type, double limit);
/* Makes an operand of a dot's result. */
value narrow(generator *g, value v, cutile_dtype type, double limit);
value dot_of(generator *g, value a, value b, axis_set over);
/* Puts `v` in a variable that needs no store. */
value named(generator *g, value v);

/* accumulators.c */

variable *accumulator(generator *g, axis_set axes, cutile_dtype type);
/* Adds `v`, or subtracts it, or scales one of the two first. */
void add_to(generator *g, const loop *l, variable *target, value v);
/* The caller stores it. */
value final_value(variable *v);
value reduce_along(generator *g, value v, axis_set over);
value epilogue_step(generator *g, value v);
/* Perhaps narrowed, masked or transposed. */
void store_tile(generator *g, value v);
void epilogue(generator *g, value v);

/* products.c */

void product_kernel(generator *g);

/* auto_widths.c */

/* What follows `by`: a number, unless the style has auto widths. */
const char *width_text(generator *g, const range *r);
void auto_width_kernel(generator *g);

/* attention.c */

void attention_kernel(generator *g);
/* Its state is an accumulator and an operand, and each iteration stores a tile. */
void linear_attention_kernel(generator *g);

#endif
