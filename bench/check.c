#include "check.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

/* Outputs travel in pieces of this many elements, so the host needs little memory. */
enum { PIECE = 1 << 21 };

static const double reference_budget = 3e7; /* elements read for all the samples */
static const double least_samples = 48;
static const double rounding = 0x1.4p-8; /* bf16's worst case, and a little for approximations */

typedef struct checker {
    const operands *operands;
    int64_t elements;
    bf16 *piece;
    failure *why;
} checker;

static size_t piece_bytes(const checker *k, int64_t start)
{
    return (size_t)(k->elements - start < PIECE ? k->elements - start : PIECE) * sizeof(bf16);
}

static bool download(const checker *k, bf16 *to, int64_t start, size_t bytes)
{
    const operands *o = k->operands;
    const bf16 *output = operand_address(o, 0, 0);
    return LIBRARY(k->why, cutile_copy_to_host, o->device, to, output + start, bytes, o->stream);
}

static bool run_on_poison(const checker *k, const contender *c)
{
    const operands *o = k->operands;
    bf16 *output = operand_address(o, 0, 0);
    memset(k->piece, 0xff, piece_bytes(k, 0));
    for (int64_t start = 0; start < k->elements; start += PIECE)
        if (!LIBRARY(k->why, cutile_copy_to_device, o->device, output + start, k->piece,
                     piece_bytes(k, start), o->stream))
            return false;
    return c->launch(c, 0, k->why) && LIBRARY(k->why, cutile_synchronize, o->device, o->stream);
}

static bool wrong(const checker *k, const char *name, int64_t index, double got, double wanted)
{
    const shape *s = &k->operands->problem.shapes[0];
    int64_t length = s->extents[s->rank - 1];
    return fail_with(k->why,
                     "wrong result: %s gives %g at row %" PRId64 ", column %" PRId64 ", not %g",
                     name, got, index / length, index % length, wanted);
}

static bool check_element(const checker *k, const char *name, int64_t index, bf16 bits)
{
    const problem *p = &k->operands->problem;
    expectation e = p->workload->reference(p, index);
    double got = bf16_value(bits);
    return fabs(got - e.value) <= rounding * fabs(e.value) + e.slack ||
           wrong(k, name, index, got, e.value);
}

static bool is_finite(bf16 bits)
{
    return (bits & 0x7f80) != 0x7f80;
}

static bool check_output(const checker *k, const char *name)
{
    double samples = fmax(reference_budget / k->operands->problem.reference_cost, least_samples);
    uint64_t longest_step = (uint64_t)ceil(2 * (double)k->elements / samples), seed = 2;
    int64_t sample = 0;
    for (int64_t start = 0; start < k->elements; start += PIECE) {
        size_t bytes = piece_bytes(k, start);
        int64_t count = (int64_t)(bytes / sizeof(bf16));
        if (!download(k, k->piece, start, bytes))
            return false;
        for (int64_t i = 0; i < count; i++)
            if (!is_finite(k->piece[i]))
                return check_element(k, name, start + i, k->piece[i]);
        for (; sample < start + count; sample += 1 + (int64_t)(next_random(&seed) % longest_step))
            if (!check_element(k, name, sample, k->piece[sample - start]))
                return false;
        bool is_last = start + count == k->elements;
        if (is_last && !check_element(k, name, k->elements - 1, k->piece[count - 1]))
            return false;
    }
    return true;
}

static bool agrees_with(const checker *k, const bf16 *ours, const char *peer_name)
{
    /* cuBLAS may round the partial sums of a split product to bf16. */
    const problem *p = &k->operands->problem;
    double slack = 32 * p->workload->reference(p, 0).slack;
    for (int64_t start = 0; start < k->elements; start += PIECE) {
        size_t bytes = piece_bytes(k, start);
        if (!download(k, k->piece, start, bytes))
            return false;
        for (int64_t i = 0; i < (int64_t)(bytes / sizeof(bf16)); i++) {
            double a = bf16_value(ours[start + i]), b = bf16_value(k->piece[i]);
            if (fabs(a - b) <= 2 * rounding * fabs(a) + slack)
                continue;
            /* The reference says which of the two is wrong. */
            return check_element(k, "cutile", start + i, ours[start + i]) &&
                   wrong(k, peer_name, start + i, b, a);
        }
    }
    return true;
}

static checker checker_make(const contender *c, failure *why)
{
    int64_t elements = shape_elements(&c->operands->problem.shapes[0]);
    return (checker){c->operands, elements, malloc(PIECE * sizeof(bf16)), why};
}

bool check_against_reference(const contender *c, failure *why)
{
    checker k = checker_make(c, why);
    if (!k.piece)
        return fail_with(why, "out of memory");
    bool ok = run_on_poison(&k, c) && check_output(&k, c->name);
    free(k.piece);
    return ok;
}

bool check_against_peer(const contender *c, const contender *peer, failure *why)
{
    if (!check_against_reference(c, why))
        return false;
    checker k = checker_make(c, why);
    size_t bytes = (size_t)k.elements * sizeof(bf16);
    bf16 *ours = malloc(bytes);
    bool ok = k.piece && ours ? download(&k, ours, 0, bytes) && run_on_poison(&k, peer) &&
                                    agrees_with(&k, ours, peer->name)
                              : fail_with(why, "out of memory");
    free(ours);
    free(k.piece);
    return ok;
}
