/* The table of GPU architectures. Other code asks for a feature or a field, never for a name. */
#ifndef CT_SUPPORT_TARGET_H
#define CT_SUPPORT_TARGET_H

#include <stdbool.h>

/* Every target has cp.async, ldmatrix, and mma.sync on f16, bf16, tf32 and 8-bit integers. */
typedef enum {
    CT_HAS_FP8_MMA = 1 << 0, /* mma.sync on 8-bit floats */
    CT_HAS_TMA = 1 << 1,     /* tensor maps, mbarrier transactions, proxy fences, elect */
    CT_HAS_MULTICAST = 1 << 2,
    CT_HAS_CLUSTERS = 1 << 3,
    CT_HAS_WGMMA = 1 << 4,
    CT_HAS_STMATRIX = 1 << 5,
    CT_HAS_SETMAXNREG = 1 << 6,
    CT_HAS_DEPENDENT_LAUNCH = 1 << 7,
    CT_HAS_FP8_CONVERSION = 1 << 8,
    CT_HAS_BF16_ATOMIC_ADD = 1 << 9,
} ct_feature;

enum { CT_GROUP_PROCESSORS = 16 };

typedef struct {
    int arch; /* the row's compute capability: 90 for sm_90 */
    unsigned features;
    char ptx_target[8]; /* of the .target directive: "sm_90a" */
    int ptx_version;    /* the least .version, times ten; single instructions may need more */
    int driver_version; /* the oldest that takes the row's code: 12040 for CUDA 12.4 */

    int shared_limit;                    /* bytes that one thread block may opt in to */
    int registers;                       /* of one SM */
    int resident_warps, resident_blocks; /* the most on one SM */

    /* The rest describes a typical card, for estimates. */
    const char *card;
    int processors;  /* SMs */
    int megahertz;   /* under load */
    int mma_rate;    /* 16-bit multiply-adds by mma.sync, for each SM and cycle */
    int memory_rate; /* GB/s */
    /* The SMs that clusters of over two blocks can use, in each group (GPC) that one must lie in.
     */
    const unsigned char *groups; /* ends with 0; NULL for groups of CT_GROUP_PROCESSORS */
} ct_target;

static inline bool ct_has(const ct_target *target, ct_feature feature)
{
    return (target->features & feature) == feature;
}

/* Rows are in ascending order. NULL past the last, or if no row has that `arch`. */
const ct_target *ct_target_at(int index);
const ct_target *ct_find_target(int arch);
/* The row for code that is made with no GPU at hand. */
const ct_target *ct_default_target(void);

typedef struct {
    int compute_capability, driver_version;
} ct_gpu_kind;

/* Gives the instructions and limits of `row` under a .target that the GPU takes. False if the GPU
 * lacks one of the instructions, or its driver is too old for them. */
bool ct_fit_target(const ct_target *row, ct_gpu_kind gpu, ct_target *target);
/* The row that the GPU gets by default; NULL if it is older than every row. */
const ct_target *ct_best_target(ct_gpu_kind gpu);

/* The best row whose code the GPU takes as it is built ahead of time, with no GPU at hand. */
const ct_target *ct_row_to_build(ct_gpu_kind gpu);

/* The row, or where a driver for CUDA 12.0 lacks its instructions, the first row's in their place.
 */
ct_target ct_baseline_target(const ct_target *row);
/* The target's .target, or the first row's if this version of NVRTC does not know that one. */
const char *ct_nvrtc_target(const ct_target *target, int cuda_version);

/* Whether code under the directive `.target name` runs on a GPU. */
bool ct_runs_on(const char *name, int compute_capability);
/* What follows .target in a module of PTX, to the module's end; "" if it has none. */
const char *ct_ptx_target_of(const char *ptx);

#endif
