/* Asynchronous copies, their barriers, clusters and the matrix instructions. */
#ifndef CT_CODEGEN_MACHINE_TENSOR_CORE_H
#define CT_CODEGEN_MACHINE_TENSOR_CORE_H

#include "codegen/machine/machine.h"

/* On every target. */

/* cp.async of 16 bytes: `bytes` (a u32, 0 to 16) come from `global`, and the rest are zero. */
void ct_m_copy_async(ct_machine *m, ct_reg *shared, ct_reg *global, ct_reg *bytes);
void ct_m_copy_commit(ct_machine *m);
void ct_m_copy_wait(ct_machine *m, int pending_groups);

/* `count` is 1, 2 or 4 matrices of 8 x 8 16-bit elements, one u32 each. */
void ct_m_ldmatrix(ct_machine *m, ct_reg *shared, bool transposed, int count, ct_reg **words);

/* mma.sync on 16 x 8 x 32 bytes of f16, bf16, tf32, i8 or u8: a[4] and b[2] are u32, and acc[4],
 * f32 or i32, is updated. With CT_HAS_FP8_MMA it takes 8-bit floats too, which need PTX 8.4 and on
 * Ada keep only about 14 bits of a sum. */
void ct_m_mma(ct_machine *m, ct_dtype a_type, ct_dtype b_type, ct_reg *const *a, ct_reg *const *b,
              ct_reg **acc);

/* Each of the rest needs its ct_feature. */

void ct_m_stmatrix(ct_machine *m, ct_reg *shared, bool transposed, int count, ct_reg *const *words);
ct_reg *ct_m_elect(ct_machine *m); /* true in one lane of a full warp, the same each time */
void ct_m_set_registers(ct_machine *m, int count, bool increase);
void ct_m_fence_async_shared(ct_machine *m);

void ct_m_mbarrier_init(ct_machine *m, ct_reg *barrier, ct_reg *arrivals);
void ct_m_fence_mbarrier_init(ct_machine *m);
void ct_m_mbarrier_arrive(ct_machine *m, ct_reg *barrier, ct_reg *guard);
void ct_m_mbarrier_expect(ct_machine *m, ct_reg *barrier, ct_reg *bytes); /* and arrives */
void ct_m_mbarrier_wait(ct_machine *m, ct_reg *barrier, ct_reg *parity);

/* Coordinates are i32, innermost first. `multicast` is a u32 mask of cluster ranks, or NULL. */
void ct_m_tma_prefetch_map(ct_machine *m, ct_reg *map);
void ct_m_tma_load(ct_machine *m, ct_reg *shared, ct_reg *map, ct_reg *barrier, int rank,
                   ct_reg *const *coordinates, ct_reg *multicast);
void ct_m_tma_prefetch(ct_machine *m, ct_reg *map, int rank,
                       ct_reg *const *coordinates); /* to L2 */
void ct_m_tma_store(ct_machine *m, ct_reg *shared, ct_reg *map, int rank,
                    ct_reg *const *coordinates);
void ct_m_tma_commit(ct_machine *m);
void ct_m_tma_wait(ct_machine *m, int pending_groups, bool reads_only);

ct_reg *ct_m_cluster_rank(ct_machine *m);
void ct_m_cluster_arrive(ct_machine *m, bool releases);
void ct_m_cluster_wait(ct_machine *m); /* acquires */
/* These act on the same shared address in block `rank` of the cluster. `x` has 4 or 8 bytes.
 * Only the cluster's barrier publishes the store: the arrival orders nothing between blocks. */
void ct_m_cluster_store(ct_machine *m, ct_reg *shared, ct_reg *rank, ct_reg *guard, ct_reg *x);
/* The same store, of one element or 16 bytes of them, published by completing its bytes at that
 * block's `barrier`. */
void ct_m_cluster_send(ct_machine *m, ct_reg *shared, ct_reg *barrier, ct_reg *rank, ct_reg *guard,
                       int count, ct_reg *const *elements);
void ct_m_cluster_mbarrier_arrive(ct_machine *m, ct_reg *barrier, ct_reg *rank, ct_reg *guard);

/* Programmatic dependent launch: waits until the stream's last kernel has ended and its writes are
 * visible; lets the next one start. */
void ct_m_await_earlier_kernel(ct_machine *m);
void ct_m_admit_next_kernel(ct_machine *m);

/* One wgmma on 64 x n x 32 bytes of f16, bf16, tf32, 8-bit floats or 8-bit integers. */
typedef struct {
    ct_dtype a_type, b_type;
    int n;
    ct_reg *const *a_words;              /* four u32, or NULL to use a_descriptor */
    ct_reg *a_descriptor, *b_descriptor; /* u64 */
    bool a_transposed, b_transposed;     /* MN-major in shared memory; 16-bit types only */
    ct_reg *accumulate;                  /* a bool; false overwrites the accumulators */
    bool negated;                        /* subtracts the products; floats only */
} ct_wgmma;

/* Updates acc[n / 2]. If acc[0] is NULL they have no earlier value, and `accumulate` is false. The
 * new registers are pending: until a wait ties them, only wgmma and control flow may take them.
 */
void ct_m_wgmma(ct_machine *m, const ct_wgmma *wgmma, ct_reg **acc);
void ct_m_wgmma_fence(ct_machine *m);
void ct_m_wgmma_commit(ct_machine *m);
void ct_m_wgmma_wait(ct_machine *m, int pending_groups);
/* Replaces 32-bit registers with copies that no computation may cross: before a fence, to finish
 * writing them; after a wait, to keep their readers behind it. Emits no instruction. */
void ct_m_tie(ct_machine *m, int count, ct_reg **registers);

#endif
