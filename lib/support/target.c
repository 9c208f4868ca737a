#include "support/target.h"

#include "support/compilation.h"

#include <stdlib.h>
#include <string.h>

enum {
    ADA = CT_HAS_FP8_MMA | CT_HAS_FP8_CONVERSION,
    /* What Hopper brought and later GPUs kept. */
    SINCE_HOPPER = ADA | CT_HAS_TMA | CT_HAS_CLUSTERS | CT_HAS_STMATRIX | CT_HAS_SETMAXNREG |
                   CT_HAS_DEPENDENT_LAUNCH | CT_HAS_BF16_ATOMIC_ADD,
    /* These need a .target that ends in `a` or `f`; multicast is only slow without one. */
    NOT_PORTABLE = CT_HAS_WGMMA | CT_HAS_SETMAXNREG | CT_HAS_MULTICAST,
};

enum { KIB = 1024, DEFAULT_ARCH = 90, CUDA_WITH_FAMILIES = 12090, PTX_BEFORE_FAMILIES = 87 };

/* From the clusters of each size that the driver reports for an H100 SXM or an H200. */
static const unsigned char h100_groups[] = {18, 18, 16, 16, 16, 16, 16, 8, 0};

/* Instructions are from the PTX ISA's notes on targets, sizes from the programming guide's table of
 * compute capabilities, and rates from the cards' data sheets. sm_86 and sm_87 add no instruction
 * that we use, so their code runs on sm_80 too. */
/* clang-format off */
static const ct_target rows[] = {
    /* arch, features, .target, .version, driver,
     *     shared memory, registers, warps, blocks, card, SMs, MHz, mma rate, memory rate, groups */
    {80, 0, "sm_80", 70, 0,
        163 * KIB, 64 * KIB, 64, 32, "A100", 108, 1410, 1024, 2039, NULL},
    {86, 0, "sm_80", 70, 0,
        99 * KIB, 64 * KIB, 48, 16, "A10", 72, 1695, 512, 600, NULL},
    {87, 0, "sm_80", 70, 0,
        163 * KIB, 64 * KIB, 48, 16, "AGX Orin", 16, 1300, 1024, 205, NULL},
    {89, ADA, "sm_89", 84, 12040,
        99 * KIB, 64 * KIB, 48, 24, "L40S", 142, 2520, 512, 864, NULL},
    {90, SINCE_HOPPER | CT_HAS_MULTICAST | CT_HAS_WGMMA, "sm_90a", 80, 0,
        227 * KIB, 64 * KIB, 64, 32, "H100", 132, 1980, 1280, 3352, h100_groups},
    {100, SINCE_HOPPER | CT_HAS_MULTICAST, "sm_100f", 88, 12080,
        227 * KIB, 64 * KIB, 64, 32, "B200", 148, 1965, 1024, 7700, NULL},
    {120, SINCE_HOPPER, "sm_120f", 88, 12080,
        99 * KIB, 64 * KIB, 48, 24, "RTX PRO 6000", 188, 2617, 512, 1792, NULL},
};
/* clang-format on */

const ct_target *ct_target_at(int index)
{
    return index < CT_COUNT_OF(rows) ? &rows[index] : NULL;
}

const ct_target *ct_find_target(int arch)
{
    for (int i = 0; i < CT_COUNT_OF(rows); i++)
        if (rows[i].arch == arch)
            return &rows[i];
    return NULL;
}

const ct_target *ct_default_target(void)
{
    return ct_find_target(DEFAULT_ARCH);
}

ct_target ct_baseline_target(const ct_target *row)
{
    ct_target target = row->driver_version ? rows[0] : *row;
    target.shared_limit = row->shared_limit;
    return target;
}

const char *ct_nvrtc_target(const ct_target *target, int cuda_version)
{
    bool is_known = target->ptx_version < PTX_BEFORE_FAMILIES || cuda_version >= CUDA_WITH_FAMILIES;
    return is_known ? target->ptx_target : rows[0].ptx_target;
}

const char *ct_ptx_target_of(const char *ptx)
{
    static const char directive[] = "\n.target ";
    const char *found = strstr(ptx, directive);
    return found ? found + strlen(directive) : "";
}

/* Code for sm_90a runs on 9.0 alone, for sm_100f on 10.x, and for sm_89 on 8.9 and all later. */
bool ct_runs_on(const char *name, int compute_capability)
{
    if (strncmp(name, "sm_", strlen("sm_")) != 0)
        return false;
    char *suffix;
    long least = strtol(name + strlen("sm_"), &suffix, 10);
    if (*suffix == 'a')
        return compute_capability == least;
    return compute_capability >= least && (*suffix != 'f' || compute_capability / 10 == least / 10);
}

const ct_target *ct_best_target(ct_gpu_kind gpu)
{
    const ct_target *best = NULL;
    for (int i = 0; i < CT_COUNT_OF(rows) && rows[i].arch <= gpu.compute_capability; i++)
        if (rows[i].driver_version <= gpu.driver_version &&
            (!ct_has(&rows[i], CT_HAS_WGMMA) || rows[i].arch == gpu.compute_capability))
            best = &rows[i];
    return best;
}

const ct_target *ct_row_to_build(ct_gpu_kind gpu)
{
    const ct_target *row = ct_best_target(gpu);
    while (row > rows &&
           (!ct_runs_on(row->ptx_target, gpu.compute_capability) ||
            (strchr(row->ptx_target, 'f') && gpu.driver_version < CUDA_WITH_FAMILIES)))
        row--;
    return row;
}

/* The GPU's best row, under a .target that the GPU and its driver take. */
static ct_target adapt(const ct_target *best, ct_gpu_kind gpu)
{
    ct_target target = *best;
    char *suffix = strchr(target.ptx_target, 'f');
    if (suffix && !ct_runs_on(target.ptx_target, gpu.compute_capability)) {
        *suffix = '\0';
        target.features &= ~(unsigned)NOT_PORTABLE;
    } else if (suffix && gpu.driver_version < CUDA_WITH_FAMILIES) {
        /* CUDA 12.8 knows only the first GPU of each family. */
        *suffix = 'a';
        target.ptx_version = PTX_BEFORE_FAMILIES;
    }
    return target;
}

bool ct_fit_target(const ct_target *row, ct_gpu_kind gpu, ct_target *target)
{
    const ct_target *best = ct_best_target(gpu);
    if (!best || row->driver_version > gpu.driver_version)
        return false;
    ct_target own = adapt(best, gpu);
    *target = row == best ? own : *row;
    if (row != best && !ct_runs_on(row->ptx_target, gpu.compute_capability)) {
        memcpy(target->ptx_target, own.ptx_target, sizeof own.ptx_target);
        target->ptx_version = own.ptx_version;
    }
    return (target->features & ~own.features) == 0;
}
