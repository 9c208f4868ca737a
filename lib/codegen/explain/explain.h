/* Tells a kernel's author what the code generator decided, and why. It decides nothing itself. */
#ifndef CT_CODEGEN_EXPLAIN_EXPLAIN_H
#define CT_CODEGEN_EXPLAIN_EXPLAIN_H

#include "codegen/codegen.h"
#include "support/contract.h"

enum { CT_MOST_RUNNERS_UP = 3 };

typedef struct {
    const char *defines; /* "BM=64 BN=128 hint.split=2" */
    double seconds;
} ct_runner_up;

/* What the cost model makes of one launch. */
typedef struct ct_forecast {
    const char *widths;          /* "BM=64 BN=128", of those that were chosen; or NULL */
    const char *assumed_extents; /* "M, N", which count as `typical_extent`; or NULL */
    int typical_extent;
    int typical_segments; /* for those of them that count segments; or 0 if none does */
    double seconds;
    int64_t work_tiles, waves;
    int split, idle_processors;
    int candidate_count, runner_up_count;
    ct_runner_up runners_up[CT_MOST_RUNNERS_UP];
} ct_forecast;

/* One variant, as it was generated. */
typedef struct {
    ct_compilation *c;
    const ct_kernel *kernel; /* before the code generator's rewrites */
    const char *generics;    /* "T = f32, B = 128", or "" */
    const ct_launch *launch; /* with -1 for what is not known */
    const ct_variant_key *key;
    bool assumes_views; /* the key is not of real tensors */
    const ct_codegen_options *options;
    const struct ct_gpu_kernel *g; /* the final GPU IR; NULL for an extern kernel */
    const ct_image *image;
    const ct_forecast *forecast; /* NULL unless it is a tile kernel */
    const char *witness; /* of `usage`, such as "the driver"; NULL if nothing was assembled */
    ct_usage usage;
    const char *log; /* the assembler's; NULL if it did not make the machine code */
} ct_subject;

const char *ct_explain(const ct_subject *s);
/* The partition as SVG, with the largest tile of a source line, or of all of them for line 0. NULL
 * if threads hold no tile of that line. */
const char *ct_draw(const ct_subject *s, int line);

#endif
