#include "ptx/program.h"

const sim_type_info sim_types[SIM_TYPE_COUNT] = {
#define SIM_TYPE_INFO(name, spelling, bits, kind, element) \
    {spelling, bits, SIM_##kind, SIM_##element},
    SIM_TYPES(SIM_TYPE_INFO)
#undef SIM_TYPE_INFO
};
