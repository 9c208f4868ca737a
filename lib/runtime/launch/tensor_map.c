#include "runtime/launch/tensor_map.h"

#include "runtime/elements.h"

enum { MAX_MAP_RANK = 5, STRIDE_UNIT = 16 };
#define STRIDE_LIMIT (UINT64_C(1) << 40)

/* Copies move bits and fill with zeros, so only the element's size matters. */
static CUtensorMapDataType data_type(uint64_t element_size)
{
    switch (element_size) {
    case 1:
        return CU_TENSOR_MAP_DATA_TYPE_UINT8;
    case 2:
        return CU_TENSOR_MAP_DATA_TYPE_UINT16;
    case 4:
        return CU_TENSOR_MAP_DATA_TYPE_UINT32;
    default:
        return CU_TENSOR_MAP_DATA_TYPE_UINT64;
    }
}

static CUtensorMapSwizzle swizzle(int bytes)
{
    switch (bytes) {
    case 32:
        return CU_TENSOR_MAP_SWIZZLE_32B;
    case 64:
        return CU_TENSOR_MAP_SWIZZLE_64B;
    case 128:
        return CU_TENSOR_MAP_SWIZZLE_128B;
    default:
        return CU_TENSOR_MAP_SWIZZLE_NONE;
    }
}

/* A dimension of extent 1 has no stride of its own, but the driver wants a plausible one. */
static uint64_t stride_after(uint64_t stride, uint64_t extent)
{
    uint64_t next = (stride * extent + STRIDE_UNIT - 1) / STRIDE_UNIT * STRIDE_UNIT;
    return next < STRIDE_LIMIT ? next : STRIDE_UNIT;
}

/* See `clipped_at`. TMA checks each coordinate against its own extent, and its addresses wrap. */
static void add_clipping(const ct_tensor_map *map, cuuint64_t *extents, cuuint64_t *strides,
                         cuuint32_t *box)
{
    int at = map->clipped_at;
    if (extents[at] == 1) /* any small stride will do */
        strides[at] = STRIDE_UNIT;
    extents[at] = CT_CLIP_EXTENT;
    for (int i = map->rank; i < map->rank + CT_CLIP_DIMENSIONS; i++) {
        extents[i] = CT_CLIP_EXTENT + CT_CLIP_EXTENT / 2;
        box[i] = 1;
    }
    strides[map->rank] = strides[at];
    strides[map->rank + 1] = (UINT64_MAX / CT_CLIP_EXTENT + 1) * strides[0] - strides[at];
}

static CUresult encode(const ct_driver *cu, const ct_call *call, const ct_tensor_map *map, int rows,
                       CUtensorMap *encoded)
{
    const ct_contract_param *param = &call->contract->params[map->param];
    const struct ct_launch_arg *arg = &call->launch.args[map->param];
    static const cuuint32_t every_element[MAX_MAP_RANK] = {1, 1, 1, 1, 1};
    cuuint64_t extents[MAX_MAP_RANK], strides[MAX_MAP_RANK];
    cuuint32_t box[MAX_MAP_RANK];
    uint64_t size = (uint64_t)ct_element_bytes(param->type);
    for (int i = 0; i < map->rank; i++) {
        int dim = map->dims[i];
        extents[i] = (cuuint64_t)ct_stored_extent(param->type, arg->shape, param->rank, dim);
        box[i] = (cuuint32_t)(i == map->rows_at ? rows : map->box[i]);
        if (i == 0)
            strides[i] = size;
        else if (extents[i] == 1)
            strides[i] = stride_after(strides[i - 1], extents[i - 1]);
        else
            strides[i] = (cuuint64_t)arg->strides[dim] * size;
    }
    if (map->clipped_at)
        add_clipping(map, extents, strides, box);
    int rank = map->rank + (map->clipped_at ? CT_CLIP_DIMENSIONS : 0);
    /* The driver takes no stride for the innermost dimension. */
    return cu->cuTensorMapEncodeTiled(
        encoded, data_type(size), (cuuint32_t)rank, arg->data, extents, strides + 1, box,
        every_element, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle(map->swizzle_bytes),
        CU_TENSOR_MAP_L2_PROMOTION_L2_128B, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

CUresult ct_encode_tensor_maps(const ct_driver *cu, const ct_call *call, const ct_image *image,
                               const int64_t *multicast, CUtensorMap *encoded)
{
    CUresult result = CUDA_SUCCESS;
    for (int i = 0; i < image->map_count && result == CUDA_SUCCESS; i++) {
        const ct_tensor_map *map = &image->maps[i];
        int rows = map->box[map->rows_at];
        if (map->rows_at && map->multicast && multicast[map->multicast - 1] > 1)
            rows /= 2;
        int whole = rows;
        if (map->rows_at && map->is_last)
            rows =
                (int)(call->launch.args[map->param].shape[map->dims[map->rows_at]] - 1) % rows + 1;
        if (i > 0 && map->is_last && rows == whole &&
            memcmp(map, map - 1, offsetof(ct_tensor_map, is_last)) == 0)
            encoded[i] = encoded[i - 1];
        else
            result = encode(cu, call, map, rows, &encoded[i]);
    }
    return result;
}
