/* The descriptors that TMA reads, made afresh for each launch. */
#ifndef CT_RUNTIME_TENSOR_MAP_H
#define CT_RUNTIME_TENSOR_MAP_H

#include "runtime/device/driver.h"
#include "runtime/launch/call.h"

/* Encodes all of an image's maps, for a grid with these `multicast` widths. Needs a current
 * context.
 */
CUresult ct_encode_tensor_maps(const ct_driver *cu, const ct_call *call, const ct_image *image,
                               const int64_t *multicast, CUtensorMap *encoded);

#endif
