#include "partition/proofs.h"

#include "partition/partition.h"

void ct_prove_ownership(const ct_kernel *kernel)
{
    if (kernel->partition.count == 0 || kernel->kind == CT_EXTERN_KERNEL)
        return;
    bool has_threads = kernel->kind == CT_SIMT_KERNEL && ct_block_threads(kernel) > 1;
    if (has_threads && !ct_prove_convergence(kernel))
        ct_abandon(kernel->c);
    bool is_race_free = !has_threads || ct_prove_shared_race_free(kernel);
    if (!ct_prove_tensors_owned(kernel) || !is_race_free)
        ct_abandon(kernel->c);
}
