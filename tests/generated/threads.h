/* The state of generating a per-thread kernel. What threads do alone comes from the tile kernels'
 * statements, with no axes. Around that goes control that a block or a warp takes together. */
#ifndef TESTS_GENERATED_THREADS_H
#define TESTS_GENERATED_THREADS_H

#include "generator.h"

enum { MAX_SHARED_ARRAYS = 3, MAX_AGREED = 24 };

typedef struct {
    const char *name;
    cutile_dtype type;
    bool is_atomic;
    int size, columns; /* it has rank 2 if it has columns */
} shared_array;

/* For each shared array, the one kind of access since the last barrier, or NULL for none. Accesses
 * of one kind do not race. */
typedef struct {
    const char *of[MAX_SHARED_ARRAYS];
} uses;

typedef struct {
    bool is_whole_block; /* or else some warps are missing, so nothing collective may run */
    bool may_jump;       /* out of a loop that all who are here entered together */
    uses at_loop_head;
    int agreed_count;
} company;

typedef struct {
    generator *g;
    company company;
    uses uses;
    int array_count;
    shared_array arrays[MAX_SHARED_ARRAYS];
    struct {
        const char *text; /* an i64 */
        bool in_whole_block;
    } agreed[MAX_AGREED];
} team;

/* The thread's number in its block. */
#define THREAD "t"

/* threads.c */

void agree(team *t, const char *text, bool in_whole_block);

/* shared.c */

void declare_shared_arrays(team *t);
void barrier(team *t);
/* Stands for any accesses at all. */
uses any_uses(void);
uses either_uses(uses a, uses b);
bool uses_within(uses part, uses whole);
void shared_statement(team *t);

#endif
