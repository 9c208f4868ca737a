/* The tensor memory accelerator. */
#ifndef SIM_ISA_TMA_H
#define SIM_ISA_TMA_H

#include "run/state.h"

enum { SIM_MAX_RANK = 5, SIM_TENSOR_MAP_BYTES = 128, SIM_TENSOR_MAP_MAGIC = 0x544d4150 };

/* What cuTensorMapEncodeTiled writes. Dimensions go innermost first. */
typedef struct {
    uint32_t magic;
    uint8_t rank, element_bytes;
    uint8_t swizzle_span; /* as sim_swizzle takes it */
    bool fills_with_nan;
    uint64_t address;
    uint64_t extents[SIM_MAX_RANK], strides[SIM_MAX_RANK]; /* strides are in bytes */
    uint16_t box[SIM_MAX_RANK];
} sim_tensor_map;

/* Completes the oldest load that some thread waits for. Gives false if there is none. */
bool sim_tma_land_awaited(sim_cluster *c);
/* Checks that nothing in flight needs the block's shared memory. `w` is its last warp. */
void sim_tma_check_exit(sim_warp *w);
void sim_tma_finish_stores(sim_cluster *c);
void sim_tma_discard(sim_cluster *c);

#endif
