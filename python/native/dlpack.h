/* The part of DLPack 1.3's binary interface that reading an array needs. Distributions still ship
 * the header of 0.6, which has neither versioned tensors nor the exchange table. */
#ifndef CT_PYTHON_DLPACK_H
#define CT_PYTHON_DLPACK_H

#include <stdint.h>

enum { DL_MAJOR_VERSION = 1 };
enum { DL_CPU = 1, DL_CUDA = 2, DL_CUDA_HOST = 3, DL_CUDA_MANAGED = 13 };
enum {
    DL_INT = 0,
    DL_UINT = 1,
    DL_FLOAT = 2,
    DL_BFLOAT = 4,
    DL_BOOL = 6,
    DL_FLOAT8_E4M3FN = 10,
    DL_FLOAT8_E5M2 = 12,
    DL_FLOAT8_E8M0FNU = 14,
    DL_FLOAT4_E2M1FN = 17
};
enum { DL_READ_ONLY = 1, DL_IS_COPIED = 2 };

typedef struct {
    void *data;
    int32_t device_type, device_id;
    int32_t rank;
    uint8_t type_code, type_bits;
    uint16_t type_lanes;
    const int64_t *shape;
    const int64_t *strides; /* NULL for row-major */
    uint64_t byte_offset;
} dl_tensor;

/* In a capsule called "dltensor_versioned". One called "dltensor" starts with a dl_tensor. */
typedef struct {
    uint32_t major, minor;
    void *manager, *deleter;
    uint64_t flags;
    dl_tensor tensor;
} dl_versioned_tensor;

/* In a capsule called "dlpack_exchange_api". Functions give 0, or set a Python exception. */
typedef struct {
    uint32_t major, minor;
    void *previous, *allocate, *export_managed, *import_managed;
    int (*describe)(void *array, dl_tensor *tensor); /* may be NULL */
    int (*current_stream)(int32_t device_type, int32_t device_id, void **stream);
} dl_exchange;

#endif
