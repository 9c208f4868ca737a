/* What mma and wgmma share. Both multiply over 32 bytes of K, in floats: those hold the sum of 32
 * products of 8-bit integers exactly. */
#ifndef SIM_ISA_MATRIX_H
#define SIM_ISA_MATRIX_H

#include "run/state.h"

enum { SIM_K_BYTES = 32, SIM_MAX_K = 32, SIM_WARP_ROWS = 16, SIM_TILE_COLUMNS = 8 };

/* A warp's 16 rows of A. */
typedef struct {
    float values[SIM_WARP_ROWS][SIM_MAX_K];
} sim_rows;

static inline int sim_depth(sim_type type)
{
    return SIM_K_BYTES * 8 / sim_types[type].bits;
}

bool sim_can_multiply(sim_type result, sim_type a, sim_type b);
void sim_widen(sim_type type, const void *elements, int count, float *values);
/* From the four registers at operand `first`. */
void sim_load_rows(const sim_warp *w, const sim_instruction *in, int first, sim_rows *a);
/* Sets four registers at operand `to` to a * b, plus those at `from` unless that is -1. `b` has 8
 * columns, and its rows are `stride` apart. */
void sim_multiply_tile(sim_warp *w, const sim_instruction *in, const sim_rows *a, const float *b,
                       int stride, int to, int from);

/* Checks an ordinary instruction against the wgmmas in flight. */
void sim_watch_registers(sim_warp *w, const sim_instruction *in);

#endif
