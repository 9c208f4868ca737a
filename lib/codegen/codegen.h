/* Proved tile IR to PTX, for one variant. */
#ifndef CT_CODEGEN_CODEGEN_H
#define CT_CODEGEN_CODEGEN_H

#include "support/variant.h"
#include "tile_ir/ir.h"

#define CT_EXTERN_PREFIX "ct_extern_"

typedef enum { CT_STAGE_GPU, CT_STAGE_MLIR, CT_STAGE_LLVM, CT_STAGE_PTX } ct_stage;

typedef struct {
    ct_target target;
    bool precise;
    /* Float arithmetic must be the same for all keys that have the same whole axes. */
    bool batch_invariant;
    bool unsplit;   /* no launch may split a reduction among thread blocks */
    ct_stage stage; /* the image's `ptx` holds this stage's text */
    /* The file that the code's line table names. With NULL the code has no such table. */
    const char *source_path;
    const char *const *import_paths; /* the same for each imported file */
    bool debug; /* for a debugger, which can stop at lines and print scalars; needs a path */
    /* NVRTC's PTX for the kernel's extern functions, or NULL; the image's PTX takes it in. For
     * function NAME it defines CT_EXTERN_PREFIX NAME, whose parameters and result are the values'
     * bits: 64 of them for a 64-bit type, else 32, filled up with zeros. */
    const char *extern_ptx;
    bool is_unverified;    /* the GPU IR is only to be weighed, and never runs */
    const char *last_pass; /* for CT_STAGE_GPU: the pass after which to stop; or NULL */
    const struct ct_gpu_kernel **scheduled; /* NULL, or receives the final GPU IR */
} ct_codegen_options;

/* Only reads `kernel`, whose same views are already merged. The image lives in `c`, and so does
 * much else: copy it out. A tile too large for the target is refused through ct_fail. */
const ct_image *ct_generate(ct_compilation *c, const ct_kernel *kernel, const ct_variant_key *key,
                            const ct_codegen_options *options);

/* The same up to GPU IR, which is verified after each pass. */
struct ct_gpu_kernel *ct_schedule(ct_compilation *c, const ct_kernel *kernel,
                                  const ct_variant_key *key, const ct_codegen_options *options);
/* In the order in which they run; NULL past the last. */
const char *ct_pass_name(int index);

#endif
