/* What artifacts and the disk cache store. */
#ifndef CT_RUNTIME_STORED_H
#define CT_RUNTIME_STORED_H

#include "runtime/artifact/wire.h"
#include "runtime/module/module.h"

typedef struct {
    ct_variant_key key;
    ct_hints hints;
    ct_image image;
    int compute_capability; /* that it was built for */
    ct_blob cubin;          /* may be empty; the image has its PTX too */
} ct_stored_variant;

typedef struct {
    int64_t generics[CT_MAX_GENERICS];
    uint32_t required; /* as in ct_instance */
    ct_contract contract;
    int variant_count;
    ct_stored_variant *variants;
} ct_stored_instance;

typedef struct {
    ct_signature signature;
    int instance_count;
    ct_stored_instance *instances;
} ct_stored_kernel;

typedef struct {
    const char *name;
    ct_blob text;
} ct_stored_import;

typedef struct {
    const char *file_name, *writer;
    ct_blob source;
    int import_count;
    ct_stored_import *imports;
    int kernel_count;
    ct_stored_kernel *kernels;
    bool batch_invariant;
} ct_stored_module;

/* stored.c */

extern const ct_file_format ct_artifact_format; /* of a ct_stored_module */
extern const ct_field ct_key_fields[], ct_hint_fields[], ct_cost_fields[], ct_image_fields[];
extern const ct_field ct_import_fields[];

/* The files that `source` imports, in the order of their offsets. */
ct_stored_import *ct_store_imports(ct_compilation *c, const ct_source *source, int *count);

/* validate.c */

/* Whether every count and index is in range, so that checking and launching stay in bounds. */
bool ct_is_valid_module(const ct_stored_module *module);

#endif
