/* Runs tile IR on host threads, a tile, or a step of all a block's threads, at a time. */
#ifndef CT_CPU_CPU_H
#define CT_CPU_CPU_H

#include "support/contract.h"
#include "support/variant.h"
#include "tile_ir/ir.h"

typedef struct ct_cpu_program ct_cpu_program;

/* The most memory that one block's tiles may take together. */
#define CT_CPU_BLOCK_BYTES (INT64_C(1) << 31)

/* Lives in the kernel's compilation and never changes, so threads may run it at once. Same views
 * must already be merged, and the kernel must not change afterwards. It is not an extern kernel,
 * and has no CALL. */
const ct_cpu_program *ct_cpu_prepare(const ct_kernel *kernel);

/* Runs every block on at most `threads` threads, and returns when all are done. Gives CT_DONE;
 * or, before anything is written, CT_OUT_OF_MEMORY, or CT_REFUSED if a tile is too large, with its
 * place in `*too_large`. A failed assert is recorded in `status`. */
ct_outcome ct_cpu_run(const ct_cpu_program *program, const ct_launch *launch, int threads,
                      ct_status_record *status, ct_loc *too_large);

/* The checking mode. */

typedef enum {
    CT_LOAD_OUTSIDE = 1,
    CT_STORE_OUTSIDE = 2, /* or an atomic update */
    CT_COLLIDING_STORES = 4,
    CT_FIRST_NAN = 8,
} ct_finding_kind;

enum { CT_MAX_FINDINGS = 16, CT_FINDING_BYTES = 400 };

typedef struct {
    ct_finding_kind kind;
    ct_loc loc;
    ct_loc other_loc;               /* the earlier of two colliding stores; else none */
    char message[CT_FINDING_BYTES]; /* one sentence, with the element, the block and how often */
} ct_finding;

/* At most one of a kind for each place in the source, in the order met. */
typedef struct {
    int count;
    bool has_more; /* than fit */
    ct_finding at[CT_MAX_FINDINGS];
} ct_findings;

/* As ct_cpu_run, with the same results, but slowly, one block after another. The kernel must have
 * its CHECK ops, and memory may run out after writes. Fills `findings` with those of the mask
 * `kinds`. */
ct_outcome ct_cpu_check(const ct_cpu_program *program, const ct_launch *launch, unsigned kinds,
                        ct_status_record *status, ct_loc *too_large, ct_findings *findings);

#endif
