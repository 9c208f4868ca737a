/* cuTensorMapEncodeTiled, with every rule that cuda.h states for it. */
#include "driver/driver.h"
#include "isa/tma.h"

#include <string.h>

#define REQUIRE(condition, ...) \
    if (!(condition))           \
    return sim_refuse(CUDA_ERROR_INVALID_VALUE, "cuTensorMapEncodeTiled: " __VA_ARGS__)

/* 0 for the types that the simulator lacks, among them those that TMA rounds as it copies. */
static int element_bytes(CUtensorMapDataType type, bool *is_float)
{
    *is_float = type >= CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
    switch (type) {
    case CU_TENSOR_MAP_DATA_TYPE_UINT8:
        return 1;
    case CU_TENSOR_MAP_DATA_TYPE_UINT16:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT16:
    case CU_TENSOR_MAP_DATA_TYPE_BFLOAT16:
        return 2;
    case CU_TENSOR_MAP_DATA_TYPE_UINT32:
    case CU_TENSOR_MAP_DATA_TYPE_INT32:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT32:
        return 4;
    case CU_TENSOR_MAP_DATA_TYPE_UINT64:
    case CU_TENSOR_MAP_DATA_TYPE_INT64:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT64:
        return 8;
    default:
        return 0;
    }
}

CUresult cuTensorMapEncodeTiled(CUtensorMap *tensorMap, CUtensorMapDataType tensorDataType,
                                cuuint32_t tensorRank, void *globalAddress,
                                const cuuint64_t *globalDim, const cuuint64_t *globalStrides,
                                const cuuint32_t *boxDim, const cuuint32_t *elementStrides,
                                CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                CUtensorMapL2promotion l2Promotion, CUtensorMapFloatOOBfill oobFill)
{
    SIM_ENTER(true);
    if (sim_device()->architecture < 90)
        return sim_refuse(CUDA_ERROR_NOT_SUPPORTED, "tensor maps need sm_90");
    bool is_float;
    int size = element_bytes(tensorDataType, &is_float);
    REQUIRE(tensorMap && (uintptr_t)tensorMap % 64 == 0, "the map must be aligned to 64 bytes");
    REQUIRE(size, "the simulator lacks data type %d", (int)tensorDataType);
    REQUIRE(tensorRank >= 1 && tensorRank <= SIM_MAX_RANK, "the rank must be from 1 to 5");
    REQUIRE(globalDim && globalStrides && boxDim && elementStrides, "an array is NULL");
    REQUIRE(globalAddress && (uintptr_t)globalAddress % 16 == 0,
            "the address must be a multiple of 16, and not 0");
    REQUIRE(interleave == CU_TENSOR_MAP_INTERLEAVE_NONE, "the simulator does not interleave");
    REQUIRE(swizzle <= CU_TENSOR_MAP_SWIZZLE_128B, "sm_90 lacks swizzle %d", (int)swizzle);
    REQUIRE(l2Promotion <= CU_TENSOR_MAP_L2_PROMOTION_L2_256B, "unknown L2 promotion");
    REQUIRE(oobFill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE ||
                (is_float && oobFill == CU_TENSOR_MAP_FLOAT_OOB_FILL_NAN_REQUEST_ZERO_FMA),
            "only floats can be filled with NaN");

    sim_tensor_map map = {.magic = SIM_TENSOR_MAP_MAGIC,
                          .rank = (uint8_t)tensorRank,
                          .element_bytes = (uint8_t)size,
                          .swizzle_span = (uint8_t)(16 << swizzle),
                          .fills_with_nan = oobFill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
                          .address = (uintptr_t)globalAddress};
    uint64_t box_bytes = (uint64_t)size;
    for (unsigned i = 0; i < tensorRank; i++) {
        map.extents[i] = globalDim[i];
        map.strides[i] = i ? globalStrides[i - 1] : 0;
        map.box[i] = (uint16_t)boxDim[i];
        box_bytes *= boxDim[i];
        REQUIRE(globalDim[i] >= 1 && globalDim[i] <= UINT64_C(1) << 32,
                "extent %u must be from 1 to 2^32", i);
        REQUIRE(map.strides[i] % 16 == 0 && map.strides[i] < UINT64_C(1) << 40,
                "the stride of dimension %u must be a multiple of 16 below 2^40", i);
        REQUIRE(boxDim[i] >= 1 && boxDim[i] <= 256, "box extent %u must be from 1 to 256", i);
        REQUIRE(elementStrides[i] == 1, "the simulator has only element strides of 1");
    }
    unsigned row_bytes = boxDim[0] * (unsigned)size;
    REQUIRE(row_bytes % 16 == 0, "a box's row of %u bytes is not a multiple of 16", row_bytes);
    REQUIRE(swizzle == CU_TENSOR_MAP_SWIZZLE_NONE || row_bytes <= map.swizzle_span,
            "a box's row of %u bytes is wider than its swizzle", row_bytes);
    REQUIRE(box_bytes <= (uint64_t)sim_device()->shared_per_block,
            "the box is larger than shared memory");
    memset(tensorMap, 0, sizeof *tensorMap);
    memcpy(tensorMap, &map, sizeof map);
    return CUDA_SUCCESS;
}
