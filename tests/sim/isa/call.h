#ifndef SIM_ISA_CALL_H
#define SIM_ISA_CALL_H

#include "ptx/program.h"

/* The detail of a call. The slots are the caller's, in local memory. */
typedef struct {
    const sim_function *callee;
    sim_slot result;
    int argument_count;
    sim_slot arguments[];
} sim_call;

#endif
