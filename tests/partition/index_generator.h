/* Random expressions, for the generators of tile and per-thread programs. */
#ifndef TESTS_PARTITION_INDEX_GENERATOR_H
#define TESTS_PARTITION_INDEX_GENERATOR_H

#include "index_program.h"

typedef struct {
    uint32_t scalars, variables, axes, segments; /* the names in scope */
    bool in_loop;
    const node *position; /* one that stays within a segment, or nearly; may be NULL */
} scope;

typedef struct {
    index_program *program;
    uint64_t random;
    int name_count;
    const node *owned[2]; /* indices that most accesses start from */
} generator;

const node *apply(generator *g, node_kind kind, const node *a, const node *b);
const node *number(generator *g, int64_t value);
const node *small_number(generator *g, int lo, int hi);
const node *named(generator *g, node_kind kind, int name, bool is_tile);
int pick_name(generator *g, uint32_t names);
const node *extent(generator *g);
const node *expression(generator *g, const scope *s, uint32_t tiles, int depth);
const node *choose(generator *g, const node *test, const node *a, const node *b);
const node *condition(generator *g, const scope *s, uint32_t tiles, int depth);
const node *disturb(generator *g, const scope *s, const node *index);
bool is_known_at_launch(const node *n);

#endif
