/* Compares the proof with brute force on random index programs: no accepted program may race or
 * diverge in any launch tried, and every witness must really happen.
 *
 * Usage: test_brute_force [COUNT [FIRST_SEED ['tile*' | 'per-thread*' | 'segments' | 'swizzles']]]
 */
#include "index_program.h"
#include "prove_source.h"
#include "seeded.h"
#include "testing.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    LAUNCHES = 60,
    BLOCKS_ALONG = 6, /* of a longer dimension, this many are sampled */
    ALL_BLOCKS = 128, /* a launch of segments or of a swizzle runs so many, with none left out */
    BLOCK_WORK = 200,
    THREADS_WORK = 3000, /* for all of a block's */
    WITNESS_WORK = 2000000,
    TABLE_SIZE = 1 << 19,
};

typedef struct {
    uint64_t first_seed, count;
    void (*generate)(index_program *, uint64_t seed);
} options;

typedef struct {
    int launch, agent; /* the latest launch to touch it, and the first block or thread in that */
    int64_t element[2];
    bool is_written, is_shared;
} cell;

typedef struct {
    cell cells[TABLE_SIZE];
    int launch, block;
    bool is_per_thread, raced;
} history;

typedef struct {
    int accepted, witnessed, unchecked, unproved, unproved_racing, divergent, seen_to_diverge,
        wrong;
    double seconds, slowest;
    uint64_t slowest_seed;
} tally;

static void record(void *context, const int64_t touched[2], int thread, bool writes)
{
    history *h = context;
    int agent = h->block * MAX_THREADS + thread;
    int64_t element[2] = {touched[0], touched[1]};
    if (h->is_per_thread && element[1] != 0) /* each block has its own shared array */
        element[1] += (int64_t)h->block << 32;
    uint64_t hash = (uint64_t)element[0] * 1000003 + (uint64_t)element[1];
    for (uint64_t at = random_word(&hash);; at++) {
        cell *found = &h->cells[at % TABLE_SIZE];
        if (found->launch != h->launch)
            *found = (cell){h->launch, agent, {element[0], element[1]}, false, false};
        if (found->element[0] != element[0] || found->element[1] != element[1])
            continue;
        found->is_written |= writes;
        found->is_shared |= found->agent != agent;
        h->raced |= found->is_written && found->is_shared;
        return;
    }
}

/* Mostly small, where every block runs; now and then large enough to wrap. */
static index_launch random_launch(uint64_t *random)
{
    index_launch launch = {.data_seed = random_word(random) % 8};
    bool is_large = random_chance(random, 30);
    for (int i = 0; i < INPUT_COUNT; i++) {
        launch.inputs[i] = random_between(random, i == NAME_S ? -4 : 0, 9);
        if (i <= NAME_L && random_chance(random, 90))
            launch.inputs[i] = CT_MAX_EXTENT;
        else if (is_large && random_chance(random, 50))
            launch.inputs[i] = (INT64_C(1) << random_between(random, 4, i == NAME_S ? 62 : 47)) +
                               random_between(random, -1, 2);
        if (i == NAME_S && is_large && random_chance(random, 20))
            launch.inputs[i] = RANDOM_OF(random, int64_t, INT64_MAX, INT64_MIN, -launch.inputs[i]);
    }
    return launch;
}

/* In order or not, with repeats, negative, past the end, and now and then extreme. */
static void choose_offsets(uint64_t *random, index_launch *launch)
{
    int kind = random_between(random, 0, 3), rising = 0;
    launch->inputs[NAME_P] = random_between(random, 1, 7);
    for (int i = 0; i < launch->inputs[NAME_P]; i++) {
        launch->offsets[i] = kind < 2 ? rising : random_between(random, -3, 12);
        rising += random_between(random, 0, 4);
        if (kind % 2 && random_chance(random, 15))
            launch->offsets[i] =
                RANDOM_OF(random, int64_t, -1, 0, 300, 65536, INT32_MAX, INT32_MIN);
    }
}

/* All, if there are at most `most`. Else the first, the last, and some powers of two between. */
static int sample_blocks(uint64_t *random, int64_t count, int most, int64_t *blocks)
{
    int taken = 0;
    for (; count <= most && taken < count; taken++)
        blocks[taken] = taken;
    for (int i = 0; i < BLOCKS_ALONG; i++) {
        int64_t block = i;
        if (count > BLOCKS_ALONG && i >= 3)
            block = i == 3 ? count - 1
                           : INT64_C(1) << random_between(random, 1, 63 - __builtin_clzll(count));
        bool is_new = block < count;
        for (int j = 0; j < taken; j++)
            is_new &= blocks[j] != block;
        if (is_new)
            blocks[taken++] = block;
    }
    return taken;
}

static bool launch_races(const index_program *program, const index_launch *launch, uint64_t *random,
                         history *h)
{
    int64_t firsts[MAX_GRID], counts[MAX_GRID], samples[MAX_GRID][ALL_BLOCKS], block[MAX_GRID];
    int taken[MAX_GRID], total = 1;
    if (!launch_grid(program, launch, firsts, counts))
        return false;
    for (int d = 0; d < program->grid_count; d++) {
        int most = program->has_segments || program->has_swizzle ? ALL_BLOCKS / total : 0;
        total *= taken[d] = sample_blocks(random, counts[d], most, samples[d]);
    }
    h->launch++;
    h->raced = false;
    h->is_per_thread = program->is_per_thread;
    for (h->block = 0; h->block < total && !h->raced; h->block++) {
        for (int d = 0, rest = h->block; d < program->grid_count; rest /= taken[d++])
            block[d] = samples[d][rest % taken[d]];
        long work = program->is_per_thread ? THREADS_WORK : BLOCK_WORK;
        h->raced |= run_block(program, launch, block, work, record, h) == DIVERGED;
    }
    return h->raced;
}

static bool contract_allows(const ct_contract *contract, const index_launch *launch)
{
    ct_bits scalars[CT_MAX_PARAMS] = {0};
    scalars[contract->param_count - 1] = (ct_bits)launch->inputs[NAME_S];
    return !failed_condition(contract, launch->inputs, scalars);
}

static bool find_race(const index_program *program, const ct_contract *contract, uint64_t seed,
                      history *h, index_launch *launch)
{
    uint64_t random = ~seed;
    for (int i = 0; i < LAUNCHES; i++) {
        *launch = random_launch(&random);
        if (program->has_segments)
            choose_offsets(&random, launch);
        if ((!contract || contract_allows(contract, launch)) &&
            launch_races(program, launch, &random, h))
            return true;
    }
    return false;
}

/* Looks for one block or thread of a witness to write its element, and the other to touch it. */
typedef struct {
    int64_t element[2];
    bool is_shared;
    int side, threads[2];
    int64_t epochs[2]; /* of the latest such access, in a shared array; else 1 */
    bool is_confirmed;
} watch;

static void notice(void *context, const int64_t element[2], int thread, bool writes)
{
    watch *w = context;
    if (element[0] != w->element[0] ||
        (w->is_shared ? element[1] == 0 : element[1] != w->element[1]))
        return;
    for (int side = 0; side < 2; side++)
        if ((w->is_shared || side == w->side) && thread == w->threads[side] &&
            (writes || side == 1))
            w->epochs[side] = w->is_shared ? element[1] : 1;
    w->is_confirmed |= w->epochs[0] != 0 && w->epochs[0] == w->epochs[1];
}

static int64_t number_after(const char **text, const char *marker)
{
    const char *at = strstr(*text, marker);
    assert_non_null(at);
    return strtoll(at + strlen(marker), (char **)text, 10);
}

typedef enum { CONFIRMED, TOO_LONG, REFUTED } witness_check;

/* Reads the witness from the message itself, as a user would. */
static witness_check check_witness(const index_program *program, const char *text)
{
    int64_t blocks[2][MAX_GRID] = {0}, segments[2][MAX_GRID] = {0}, firsts[MAX_GRID],
            counts[MAX_GRID];
    index_launch launch = {0};
    watch w = {0};
    for (int side = 0; side < 2; side++) {
        for (int d = 0; d < program->grid_count; d++) {
            int width = program->grid[d].width;
            if (program->grid[d].is_cut && width)
                segments[side][d] = number_after(&text, ".segment = ");
            blocks[side][d] = number_after(&text, " = ");
            if (program->is_per_thread && width > 1)
                w.threads[side] = w.threads[side] * width + (int)number_after(&text, " = ");
        }
    }
    w.is_shared = strncmp(text, ") both reach a[", strlen(") both reach a[")) == 0;
    for (int d = 0; d < program->rank; d++)
        w.element[d] = number_after(&text, d ? ", " : "[");
    for (int i = 0; i < INPUT_COUNT; i++)
        launch.inputs[i] = number_after(&text, " = ");
    for (int i = 0; program->has_segments && i < launch.inputs[NAME_P]; i++)
        launch.offsets[i] = number_after(&text, i ? ", " : "pos = {");
    for (int side = 0; side < 2; side++) {
        for (int d = 0; d < program->grid_count; d++) {
            if (!program->grid[d].is_cut || !program->grid[d].width)
                continue;
            blocks[side][d] += tiles_before(program, &launch, d, segments[side][d]);
            if (blocks[side][d] >= tiles_before(program, &launch, d, segments[side][d] + 1))
                return REFUTED;
        }
    }
    bool same_block = memcmp(blocks[0], blocks[1], sizeof blocks[0]) == 0;
    if (!launch_grid(program, &launch, firsts, counts) ||
        (same_block ? w.threads[0] == w.threads[1] : w.is_shared))
        return REFUTED;

    bool finished = true;
    for (w.side = 0; w.side < 2; w.side++) {
        int64_t *block = blocks[w.side];
        for (int d = 0; d < program->grid_count; d++) {
            block[d] -= program->grid[d].width ? 0 : firsts[d];
            if (block[d] < 0 || block[d] >= counts[d])
                return REFUTED;
        }
        finished &= run_block(program, &launch, block, WITNESS_WORK, notice, &w) != GAVE_UP;
    }
    return w.is_confirmed ? CONFIRMED : finished ? REFUTED : TOO_LONG;
}

/* What is wrong, or NULL. */
static const char *judge(const index_program *program, const proof *p, uint64_t seed, history *h,
                         tally *t)
{
    index_launch launch;
    const char *witness = strstr(p->messages, program->is_per_thread ? "threads (" : "blocks (");
    if (!p->kernel || (p->outcome != CT_DONE && p->outcome != CT_REFUSED))
        return "it did not compile";
    if (p->outcome == CT_DONE) {
        t->accepted++;
        if (!find_race(program, p->contract, seed, h, &launch))
            return NULL;
        for (int i = 0; i < INPUT_COUNT; i++)
            print_error("%c = %" PRId64 ", ", INPUT_LETTERS[i], launch.inputs[i]);
        return "a race or a divergence was accepted";
    }
    if (strstr(p->messages, "but only some may")) {
        t->divergent++;
        t->seen_to_diverge += find_race(program, NULL, seed, h, &launch);
        return NULL;
    }
    if (!witness) {
        t->unproved++;
        t->unproved_racing += find_race(program, NULL, seed, h, &launch);
        return NULL;
    }
    witness_check check = check_witness(program, witness);
    t->witnessed++;
    t->unchecked += check == TOO_LONG;
    return check == REFUTED ? "the witness is false" : NULL;
}

static void check_seed(const options *o, uint64_t seed, index_program *program, history *h,
                       tally *t)
{
    char *text;
    size_t size;
    o->generate(program, seed);
    FILE *out = open_memstream(&text, &size);
    print_program(out, program);
    fclose(out);

    proof *p = prove_source(text, NULL);
    const char *fault = judge(program, p, seed, h, t);
    if (fault || o->count == 1)
        fprintf(stderr, "seed %" PRIu64 ": %s\n%s%s\n", seed, fault ? fault : "", text,
                p->messages);
    t->wrong += fault != NULL;
    t->seconds += p->seconds;
    if (p->seconds > t->slowest) {
        t->slowest = p->seconds;
        t->slowest_seed = seed;
    }
    proof_destroy(p);
    free(text);
}

static void proof_agrees_with_brute_force(void **state)
{
    const options *o = *state;
    index_program *program = malloc(sizeof *program);
    history *h = calloc(1, sizeof *h);
    tally t = {0};
    for (uint64_t seed = o->first_seed; seed < o->first_seed + o->count; seed++)
        check_seed(o, seed, program, h, &t);
    free(program);
    free(h);
    print_message("%d accepted; %d refused with a witness (%d too long to run); %d refused without "
                  "(%d seen to race); %d as divergent (%d seen to diverge or race); %d wrong\n"
                  "%.2f ms a proof; the slowest, seed %" PRIu64 ", took %.0f ms\n",
                  t.accepted, t.witnessed, t.unchecked, t.unproved, t.unproved_racing, t.divergent,
                  t.seen_to_diverge, t.wrong, t.seconds * 1e3 / (double)o->count, t.slowest_seed,
                  t.slowest * 1e3);
    assert_int_equal(t.wrong, 0);
    /* Refusing everything, or explaining nothing, would also be sound. */
    if (o->count >= 100)
        assert_true(t.accepted > (int)o->count / 5 && t.witnessed > 2 * t.unproved);
}

int main(int argc, char **argv)
{
    options o = {.count = argc > 1 ? strtoull(argv[1], NULL, 10) : 200,
                 .first_seed = argc > 2 ? strtoull(argv[2], NULL, 10) : 1,
                 .generate = generate_program};
    options for_threads = o, for_segments = o, for_swizzles = o;
    for_threads.generate = generate_thread_program;
    for_segments.generate = generate_segment_program;
    for_swizzles.generate = generate_swizzle_program;
    if (argc == 1) { /* their witnesses take longer to find */
        for_segments.count = 100;
        for_swizzles.count = 6;
    }
    const struct CMUnitTest tests[] = {
        {"tile kernels", proof_agrees_with_brute_force, .initial_state = &o},
        {"per-thread kernels", proof_agrees_with_brute_force, .initial_state = &for_threads},
        {"segments", proof_agrees_with_brute_force, .initial_state = &for_segments},
        {"swizzles", proof_agrees_with_brute_force, .initial_state = &for_swizzles},
    };
    if (argc > 3)
        cmocka_set_test_filter(argv[3]);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
