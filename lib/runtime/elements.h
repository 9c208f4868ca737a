/* The public element types, in terms of the internal ones. */
#ifndef CT_RUNTIME_ELEMENTS_H
#define CT_RUNTIME_ELEMENTS_H

#include "support/convert.h"

#include <cutile/cutile.h>

static inline bool ct_is_dtype(cutile_dtype type)
{
    return type > CUTILE_NO_TYPE && (int)type <= CT_DTYPE_COUNT;
}

static inline ct_dtype ct_internal_dtype(cutile_dtype type)
{
    return (ct_dtype)(type - 1);
}

static inline cutile_dtype ct_public_dtype(ct_dtype type)
{
    return (cutile_dtype)(type + 1);
}

/* ct_dtype_bytes, without the call that a launch would pay for each tensor. */
static inline int ct_element_bytes(ct_dtype type)
{
    return (ct_width_of(type) + 7) / 8;
}

static inline bool ct_is_packed(ct_dtype type)
{
    return ct_width_of(type) == 4;
}

/* The number of separately addressed places along a dimension. */
static inline int64_t ct_stored_extent(ct_dtype type, const int64_t *shape, int rank, int dim)
{
    return ct_is_packed(type) && dim == rank - 1 ? shape[dim] - shape[dim] / 2 : shape[dim];
}

#endif
