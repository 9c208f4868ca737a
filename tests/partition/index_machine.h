/* What the interpreters of tile and per-thread programs share. */
#ifndef TESTS_PARTITION_INDEX_MACHINE_H
#define TESTS_PARTITION_INDEX_MACHINE_H

#include "index_program.h"

typedef struct {
    const index_program *program;
    const index_launch *launch;
    int64_t values[MAX_NAMES]; /* for an axis, the current position */
    struct {
        int64_t start, end, block, segment, segment_start, segment_end;
    } tiles[MAX_NAMES];
    long work;
    touch_function *touch;
    void *context;
} machine;

typedef enum { CARRY_ON, CONTINUED, BROKE, RETURNED } flow;

int64_t evaluate(machine *m, const node *n);
/* False if the tile is past the end. */
bool enter_tile(machine *m, const statement *range, int64_t lo, int64_t hi, int64_t block);
/* A loop's iteration, numbered from 0, that follows the last. False if there is none. */
bool begin_iteration(machine *m, const statement *loop, int64_t lo, int64_t hi, int64_t iteration);
flow jump_of(const statement *jump);

/* `block` has entered the partition's tiles. */
ending run_threads(const machine *block);

#endif
