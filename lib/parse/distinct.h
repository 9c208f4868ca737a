/* Whether the indices of one access name a different element at each position of its tile. */
#ifndef CT_PARSE_DISTINCT_H
#define CT_PARSE_DISTINCT_H

#include "tile_ir/ir.h"

/* `axes` is the union of the indices' axes. False also if it cannot tell. */
bool ct_indices_are_distinct(ct_value *const *indices, int rank, const ct_axes *axes);

#endif
