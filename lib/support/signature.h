/* What a kernel's declaration says before its generics are set, as plain data. */
#ifndef CT_SUPPORT_SIGNATURE_H
#define CT_SUPPORT_SIGNATURE_H

#include "support/compilation.h"
#include "support/dtype.h"

enum {
    CT_MAX_RANK = 8,
    CT_MAX_PARAMS = 64,
    CT_MAX_GENERICS = 32,
    CT_MAX_EXTENTS = 64,
    CT_MAX_PARTITION = 16,
    CT_MAX_WHOLE_AXES = 32, /* distinct whole-axis lengths that are known only at launch */
    CT_MAX_WARPS = 32,      /* as hints */
    CT_MAX_STAGES = 16,
    CT_MAX_SPLIT = 16,
    CT_MAX_THREADS = 1024, /* in a block of a per-thread or extern kernel */
    CT_WARP_THREADS = 32,
    CT_AUTO_DEFAULT = 64, /* of an auto generic that nothing sets */
};

/* The largest extent, range bound or block count. */
#define CT_MAX_EXTENT (INT64_C(1) << 48)

/* `kernel`, `simt kernel` and `extern kernel`. In the last two, the partition's widths are the
 * shape of a block of threads. */
typedef enum { CT_TILE_KERNEL, CT_SIMT_KERNEL, CT_EXTERN_KERNEL } ct_kernel_kind;

typedef enum { CT_SCALAR, CT_IN, CT_OUT, CT_INOUT, CT_ATOMIC } ct_param_mode;

/* Each optional tensor has a generic of the last kind, named `present.TENSOR`. */
typedef enum {
    CT_GENERIC_TYPE,
    CT_GENERIC_INT,
    CT_GENERIC_FN,
    CT_GENERIC_PRESENCE
} ct_generic_kind;

/* A generic's setting. `value` is a ct_dtype, the integer, an index into the signature's
 * `functions`, or a bool. */
typedef struct {
    bool is_set;
    int64_t value;
} ct_binding;

typedef struct {
    const char *name;
    ct_loc loc;
    ct_generic_kind kind;
    bool has_default; /* true even if the default depends on earlier generics */
    int choice_count; /* the tuner's candidates, from `{…}` */
    const int64_t *choices;
    bool is_auto;     /* `int B = auto`, or the width of a `by auto`, which is named `width.AXIS` */
    int default_type; /* for `type Y = T`, T's place among the generics, from 1; otherwise 0 */
} ct_generic;

typedef struct {
    const char *name;
    ct_loc loc;
    ct_param_mode mode;
    int type_generic; /* the generic that gives the type, or -1 and then `type` */
    ct_dtype type;
    int rank;
    int extent_generic[CT_MAX_RANK]; /* the int generic that stands alone there, or -1 */
    bool is_optional;
    int presence_generic; /* if it is */
} ct_param_decl;

typedef struct {
    const char *name;
    bool has_width;    /* written with `by` */
    int width_generic; /* the int generic that stands alone as the width, or -1 */
} ct_partition_decl;

typedef struct {
    const char *name;
    ct_loc loc;
    ct_kernel_kind kind;
    int generic_count, param_count, partition_count, function_count, extent_count;
    const ct_generic *generics;
    const ct_param_decl *params;
    const ct_partition_decl *partition;
    const char *const *functions;    /* the names that a `fn` generic can take */
    const char *const *extent_names; /* as in ct_kernel, in the same order */
    uint32_t auto_generics;          /* the mask of those with `is_auto` */
    bool requires_widths;            /* some requirement follows one of them */
} ct_signature;

/* The parameters up to the last that is not optional. A call may stop short of the rest. */
static inline int ct_leading_params(const ct_signature *signature)
{
    int count = signature->param_count;
    while (count > 0 && signature->params[count - 1].is_optional)
        count--;
    return count;
}

#endif
