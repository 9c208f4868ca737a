/* What the rest of the simulator needs of barriers and mbarriers. */
#ifndef SIM_ISA_BARRIER_H
#define SIM_ISA_BARRIER_H

#include "run/race.h"

/* Barriers for a whole block or cluster do not wait for a warp that has exited. */
void sim_barriers_notice_exit(sim_warp *w);

/* Faults unless the warp may use an mbarrier there. */
sim_mbarrier *sim_find_mbarrier(const sim_warp *w, uint32_t lane, sim_shared place);
/* Numbers a new write that will signal the barrier, which only a wait on that makes known. */
sim_access sim_mbarrier_begin_load(const sim_warp *w, uint32_t lane, sim_mbarrier *barrier,
                                   sim_means means);
/* Counts the bytes of the write with the number `load`. */
void sim_mbarrier_deliver(const sim_cluster *c, sim_mbarrier *barrier, uint32_t load, int bytes);
void sim_mbarriers_discard(sim_block *block);

#endif
