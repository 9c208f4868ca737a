/* Runs one kernel to its end. */
#ifndef SIM_RUN_LAUNCH_H
#define SIM_RUN_LAUNCH_H

#include "ptx/program.h"

typedef struct {
    const sim_function *kernel;
    unsigned grid[3], block[3], cluster[3];
    unsigned dynamic_shared;
    uint8_t *parameters;
    uint64_t seed;
    uint64_t branch_limit; /* for one cluster */
} sim_launch;

typedef enum {
    SIM_FAULT_NONE,
    SIM_FAULT_ADDRESS,
    SIM_FAULT_ALIGNMENT,
    SIM_FAULT_INSTRUCTION, /* an instruction used against its rules */
    SIM_FAULT_RACE,
    SIM_FAULT_DEADLOCK,
    SIM_FAULT_TRAP,
} sim_fault_kind;

typedef struct {
    sim_fault_kind kind;
    char message[SIM_MESSAGE_BYTES];
} sim_outcome;

void sim_run(const sim_launch *launch, sim_outcome *outcome);

/* The most registers that the assembler may give each thread of this kernel. */
int sim_register_limit(const sim_function *kernel, unsigned threads);

#endif
