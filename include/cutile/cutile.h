/* cutile: compiles a small tile language into GPU kernels at run time. See docs/api.md.
 *
 * A call that can fail returns a status. On failure, and only then, it also stores a new error in
 * `*error` unless `error` is NULL; the caller destroys that. A NULL handle is an error, except to
 * destructors, which ignore it, and to plain getters, which give NULL or 0.
 *
 * Any call may come from any thread and handles may be shared; only destruction must be exclusive.
 *
 * A struct that starts with `size` can grow: zero it and set `size` to its sizeof, as in
 * `cutile_launch_options options = {.size = sizeof options};`. Options may be NULL. Fields named
 * `reserved` must be zero. */
#ifndef CUTILE_CUTILE_H
#define CUTILE_CUTILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CUTILE_VERSION_MAJOR 0
#define CUTILE_VERSION_MINOR 1
#define CUTILE_VERSION_PATCH 0

#define CUTILE_MAX_RANK 8
#define CUTILE_MAX_WIDTHS 8

#if defined(__GNUC__)
#define CUTILE_API __attribute__((visibility("default")))
#else
#define CUTILE_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef struct cutile_error cutile_error;
typedef struct cutile_device cutile_device;
typedef struct cutile_module cutile_module;
typedef struct cutile_kernel cutile_kernel;
typedef struct cutile_event cutile_event;
typedef struct cutile_graph cutile_graph;
typedef struct cutile_artifact cutile_artifact;

/* The same types as CUcontext, and as CUstream and cudaStream_t. NULL is the default stream. */
typedef struct CUctx_st *cutile_context;
typedef struct CUstream_st *cutile_stream;

/* The linked library's version, as "MAJOR.MINOR.PATCH". */
CUTILE_API const char *cutile_version(void);

/* ---- Errors ---- */

typedef enum cutile_status {
    CUTILE_OK = 0,
    CUTILE_INVALID_ARGUMENT = 1, /* a NULL handle, a malformed struct, an unknown define */
    CUTILE_PROGRAM_REFUSED = 2,  /* the source, with these generics, does not compile */
    CUTILE_LAUNCH_REFUSED = 3,   /* the arguments break the kernel's contract; nothing ran */
    CUTILE_NOT_PREPARED = 4,     /* a frozen module would have had to compile */
    CUTILE_ASSERT_FAILED = 5,    /* a kernel's `assert`; the device stays usable */
    CUTILE_NO_DEVICE = 6,        /* no driver, no such GPU, or one that is too old */
    CUTILE_DEVICE_ERROR = 7,     /* the driver reported a failure */
    CUTILE_NO_MEMORY = 8,        /* on the host or the device */
    CUTILE_INTERNAL_ERROR = 9,   /* a bug in this library */
    CUTILE_FILE_ERROR = 10,      /* a file is damaged, too new, or cannot be read or written */
    CUTILE_NO_NVRTC = 11,        /* CUDA C++ needs NVRTC, which is missing or too old */
    CUTILE_CHECK_FAILED = 12     /* the kernel ran to its end, and the CPU's checks found a fault */
} cutile_status;

CUTILE_API const char *cutile_status_name(cutile_status status);

/* Strings live as long as the error. An error about the source has a file, and its message is one
 * or more diagnostics: "FILE:LINE:COLUMN: error: ...", the line and a caret. Any other has a NULL
 * file and a plain sentence. No message ends with a newline, or is NULL. */
CUTILE_API cutile_status cutile_error_status(const cutile_error *error);
CUTILE_API const char *cutile_error_message(const cutile_error *error);
CUTILE_API const char *cutile_error_file(const cutile_error *error);
CUTILE_API int cutile_error_line(const cutile_error *error);   /* from 1; 0 if there is none */
CUTILE_API int cutile_error_column(const cutile_error *error); /* likewise, in characters */
CUTILE_API void cutile_error_destroy(cutile_error *error);

typedef enum cutile_severity {
    CUTILE_SEVERITY_NOTE = 0, /* belongs to the warning or error before it */
    CUTILE_SEVERITY_WARNING = 1,
    CUTILE_SEVERITY_ERROR = 2
} cutile_severity;

/* Only the library makes these, so later versions may add fields. */
typedef struct cutile_diagnostic {
    const char *message; /* without its place or severity */
    const char *file;    /* the tile source's name, or a CUDA C++ file's */
    cutile_severity severity;
    /* From 1, in characters, with the end excluded; all 0 if it has no place. */
    int32_t line, column, end_line, end_column;
} cutile_diagnostic;

/* The diagnostics of an error about the source, from index 0; NULL past the last. */
CUTILE_API const cutile_diagnostic *cutile_error_diagnostic(const cutile_error *error, int index);

/* ---- Element types ---- */

typedef enum cutile_dtype {
    CUTILE_NO_TYPE = 0,
    CUTILE_BOOL = 1, /* one byte */
    CUTILE_I8 = 2,
    CUTILE_I16 = 3,
    CUTILE_I32 = 4,
    CUTILE_I64 = 5,
    CUTILE_U8 = 6,
    CUTILE_U16 = 7,
    CUTILE_U32 = 8,
    CUTILE_U64 = 9,
    CUTILE_F16 = 10,
    CUTILE_BF16 = 11,
    CUTILE_F32 = 12,
    CUTILE_F64 = 13,
    CUTILE_F8E4M3 = 14,
    CUTILE_F8E5M2 = 15,
    CUTILE_I4 = 16, /* two to a byte, low half first */
    CUTILE_U4 = 17,
    CUTILE_TF32 = 18,   /* for type generics that cast `dot` operands */
    CUTILE_F4E2M1 = 19, /* packed like the 4-bit integers */
    CUTILE_F8E8M0 = 20
} cutile_dtype;

/* Names are the language's. An unknown type or name gives NULL, CUTILE_NO_TYPE or 0. */
CUTILE_API const char *cutile_dtype_name(cutile_dtype type);
CUTILE_API cutile_dtype cutile_dtype_from_name(const char *name);
CUTILE_API int cutile_dtype_bits(cutile_dtype type);
CUTILE_API bool cutile_dtype_is_float(cutile_dtype type);

/* Converts `count` packed elements in host memory, as the language's casts do. The two arrays must
 * not overlap. */
CUTILE_API cutile_status cutile_convert(void *to, cutile_dtype to_type, const void *from,
                                        cutile_dtype from_type, size_t count, cutile_error **error);

/* ---- Devices ---- */

typedef struct cutile_device_info {
    size_t size;
    char name[32];   /* for cutile_device_open: "cpu", "cuda:0" */
    char model[128]; /* "NVIDIA H100 80GB HBM3" */
    uint64_t memory_bytes;
    int32_t processors;         /* host threads, or streaming multiprocessors */
    int32_t compute_capability; /* 90 for 9.0; 0 for the CPU */
    int32_t arch;               /* the code it gets by default; 0 for the CPU, or a GPU too old */
    int32_t shared_bytes;       /* the most shared memory of one thread block */
    uint64_t cache_bytes;       /* a GPU's L2 cache; 0 for the CPU */
} cutile_device_info;

/* The architectures that cutile makes code for, ascending from index 0: 80 for sm_80. 0 past the
 * last. */
CUTILE_API int32_t cutile_arch_at(int index);

/* Device 0 is the CPU; the GPUs follow. These two initialise the driver, but create no context. */
CUTILE_API int cutile_device_count(void);
CUTILE_API cutile_status cutile_device_describe_at(int index, cutile_device_info *info,
                                                   cutile_error **error);

/* `name` is "cpu", "cuda", "cuda:N", or "auto": the first usable GPU, else the CPU. A GPU uses its
 * primary context, as the CUDA runtime does; "cpu" never touches the driver. The caller owns
 * `*device`, which is NULL on failure. */
CUTILE_API cutile_status cutile_device_open(const char *name, cutile_device **device,
                                            cutile_error **error);
/* Borrows `context`, which must outlive the device and its modules. */
CUTILE_API cutile_status cutile_device_wrap(cutile_context context, cutile_device **device,
                                            cutile_error **error);
/* Free the device's memory and streams first. Its modules may be destroyed before or after. */
CUTILE_API void cutile_device_destroy(cutile_device *device);

CUTILE_API cutile_status cutile_device_describe(const cutile_device *device,
                                                cutile_device_info *info, cutile_error **error);
CUTILE_API cutile_context cutile_device_context(const cutile_device *device); /* NULL on the CPU */
/* Why "auto" passed over a GPU, such as one too old or with too old a driver; NULL if it did not.
 * Lives as long as the device. */
CUTILE_API const char *cutile_device_passed_over(const cutile_device *device);

/* ---- Streams ---- */

/* The stream does not synchronise with the default stream. On the CPU, work has finished when the
 * call that queues it returns, so a stream serves only to capture graphs. */
CUTILE_API cutile_status cutile_stream_create(cutile_device *device, cutile_stream *stream,
                                              cutile_error **error);
/* Waits for the stream if it has run a kernel that has an `assert`. */
CUTILE_API void cutile_stream_destroy(cutile_device *device, cutile_stream stream);

/* Waits for the stream's work. Then reports, once, an `assert` that has failed in it. On the
 * default stream, a failure belongs to the thread that launched it: see docs/api.md. */
CUTILE_API cutile_status cutile_synchronize(cutile_device *device, cutile_stream stream,
                                            cutile_error **error);

/* ---- Events ---- */

/* A mark in a stream. Only a `timed` event suits cutile_event_seconds; the others cost less. The
 * caller owns `*event`, which is NULL on failure. */
CUTILE_API cutile_status cutile_event_create(cutile_device *device, bool timed,
                                             cutile_event **event, cutile_error **error);
CUTILE_API void cutile_event_destroy(cutile_event *event);

/* Puts the event after the work now in `stream`, which is on the event's device. */
CUTILE_API cutile_status cutile_event_record(cutile_event *event, cutile_stream stream,
                                             cutile_error **error);
/* Holds the stream's later work until the event, which may be of another device, is reached. */
CUTILE_API cutile_status cutile_stream_wait(cutile_device *device, cutile_stream stream,
                                            cutile_event *event, cutile_error **error);
/* An event that was never recorded counts as reached. Waiting reports an `assert` that has failed
 * in the event's stream. */
CUTILE_API cutile_status cutile_event_query(cutile_event *event, bool *is_reached,
                                            cutile_error **error);
CUTILE_API cutile_status cutile_event_synchronize(cutile_event *event, cutile_error **error);
/* Waits for two recorded events of one device, and gives the time from `start` to `end`. */
CUTILE_API cutile_status cutile_event_seconds(cutile_event *start, cutile_event *end,
                                              double *seconds, cutile_error **error);

/* ---- Graphs ---- */

/* Until cutile_capture_end, the stream records launches, copies and fills, and does
 * not run them. It refuses waits, events, allocations and graphs. It may not be the default stream.
 */
CUTILE_API cutile_status cutile_capture_begin(cutile_device *device, cutile_stream stream,
                                              cutile_error **error);
/* The graph keeps addresses, shapes and scalars; their memory and its kernels' modules must outlive
 * its launches. The caller owns `*graph`, which is NULL on failure. With a NULL `graph`, what was
 * captured is discarded. */
CUTILE_API cutile_status cutile_capture_end(cutile_device *device, cutile_stream stream,
                                            cutile_graph **graph, cutile_error **error);
CUTILE_API cutile_status cutile_graph_launch(cutile_graph *graph, cutile_stream stream,
                                             cutile_error **error);
CUTILE_API void cutile_graph_destroy(cutile_graph *graph);

/* ---- Memory ---- */

/* Uninitialised, and aligned to 256 bytes. 0 bytes give NULL. */
CUTILE_API cutile_status cutile_allocate(cutile_device *device, size_t bytes, void **data,
                                         cutile_error **error);
CUTILE_API void cutile_free(cutile_device *device, void *data);

/* The same in the order of a stream, without waiting: the memory is there for the work between the
 * two calls. */
CUTILE_API cutile_status cutile_allocate_async(cutile_device *device, size_t bytes,
                                               cutile_stream stream, void **data,
                                               cutile_error **error);
CUTILE_API cutile_status cutile_free_async(cutile_device *device, void *data, cutile_stream stream,
                                           cutile_error **error);

/* Page-locked host memory, which cutile_copy_async can copy while the host carries on. */
CUTILE_API cutile_status cutile_allocate_host(cutile_device *device, size_t bytes, void **data,
                                              cutile_error **error);
CUTILE_API void cutile_free_host(cutile_device *device, void *data);

/* Each queues its work. Either side of a copy may be on the host or on any GPU if `device` is a
 * GPU; the two must not overlap. Leave host memory alone until the stream has passed the copy. */
CUTILE_API cutile_status cutile_copy_async(cutile_device *device, void *to, const void *from,
                                           size_t bytes, cutile_stream stream,
                                           cutile_error **error);
CUTILE_API cutile_status cutile_fill_async(cutile_device *device, void *to, uint8_t value,
                                           size_t bytes, cutile_stream stream,
                                           cutile_error **error);

/* Each copies after the stream's earlier work, then acts as cutile_synchronize. */
CUTILE_API cutile_status cutile_copy_to_device(cutile_device *device, void *to, const void *from,
                                               size_t bytes, cutile_stream stream,
                                               cutile_error **error);
CUTILE_API cutile_status cutile_copy_to_host(cutile_device *device, void *to, const void *from,
                                             size_t bytes, cutile_stream stream,
                                             cutile_error **error);

/* ---- Tensors and arguments ---- */

/* A view of the caller's memory. `data` is the address of element [0, ..., 0], aligned for its
 * type. Strides count elements, and may be zero or negative.
 *
 * A 4-bit tensor's `shape` counts 4-bit elements, and its last dimension is packed. Its strides
 * count bytes: the last steps from one pair of elements to the next. */
typedef struct cutile_tensor {
    cutile_device *device;
    void *data;
    cutile_dtype type;
    int32_t rank;
    int64_t shape[CUTILE_MAX_RANK];
    int64_t strides[CUTILE_MAX_RANK];
    uint64_t reserved[2];
} cutile_tensor;

/* A contiguous, row-major view. A launch refuses the result if the arguments are malformed. */
CUTILE_API cutile_tensor cutile_tensor_view(cutile_device *device, void *data, cutile_dtype type,
                                            int rank, const int64_t *shape);
/* The size of a contiguous tensor of this type and shape; SIZE_MAX if there can be none. */
CUTILE_API size_t cutile_tensor_bytes(const cutile_tensor *tensor);
/* A contiguous view of new, uninitialised memory. Release it with cutile_free(device, data). */
CUTILE_API cutile_status cutile_tensor_allocate(cutile_device *device, cutile_dtype type, int rank,
                                                const int64_t *shape, cutile_tensor *tensor,
                                                cutile_error **error);

typedef enum cutile_arg_kind {
    CUTILE_ARG_UNKNOWN = 0, /* only for cutile_query */
    CUTILE_ARG_TENSOR = 1,
    CUTILE_ARG_INT = 2,
    CUTILE_ARG_UINT = 3,
    CUTILE_ARG_FLOAT = 4
} cutile_arg_kind;

#define CUTILE_ARG_SETTLED UINT64_C(1) /* a flag: see cutile_settled_arg */

/* Make these with the functions below. A tensor is read during the call that it is passed to. */
typedef struct cutile_arg {
    cutile_arg_kind kind;
    int32_t width_count;
    union {
        const cutile_tensor *tensor;
        int64_t integer;
        uint64_t unsigned_integer;
        double real;
    } value;
    uint64_t flags;
    uint64_t reserved[1];
    int64_t widths[CUTILE_MAX_WIDTHS];
} cutile_arg;

static inline cutile_arg cutile_unknown_arg(void)
{
    cutile_arg arg = {CUTILE_ARG_UNKNOWN, 0, {NULL}, 0, {0}, {0}};
    return arg;
}

static inline cutile_arg cutile_tensor_arg(const cutile_tensor *tensor)
{
    cutile_arg arg = {CUTILE_ARG_TENSOR, 0, {tensor}, 0, {0}, {0}};
    return arg;
}

/* Leaves out an `optional` tensor. So does a NULL `tensor` in the other functions here. */
static inline cutile_arg cutile_absent_arg(void)
{
    return cutile_tensor_arg(NULL);
}

/* An `in` tensor, such as a weight, with a promise: no work that is queued before the launch, and
 * has not been waited for, writes it. With `overlaps_earlier`, the kernel may then load it while
 * earlier kernels still run. */
static inline cutile_arg cutile_settled_arg(const cutile_tensor *tensor)
{
    cutile_arg arg = {CUTILE_ARG_TENSOR, 0, {tensor}, CUTILE_ARG_SETTLED, {0}, {0}};
    return arg;
}

/* An integer must fit an integer or bool parameter exactly, and rounds to a float one. */
static inline cutile_arg cutile_int_arg(int64_t value)
{
    cutile_arg arg = {CUTILE_ARG_INT, 0, {NULL}, 0, {0}, {0}};
    arg.value.integer = value;
    return arg;
}

static inline cutile_arg cutile_uint_arg(uint64_t value)
{
    cutile_arg arg = {CUTILE_ARG_UINT, 0, {NULL}, 0, {0}, {0}};
    arg.value.unsigned_integer = value;
    return arg;
}

/* Only for a float parameter, to whose type it rounds. */
static inline cutile_arg cutile_float_arg(double value)
{
    cutile_arg arg = {CUTILE_ARG_FLOAT, 0, {NULL}, 0, {0}, {0}};
    arg.value.real = value;
    return arg;
}

/* A tensor argument that also sets the `by` widths of the kernel's partition clause, in order.
 * Usually written cutile_partition(&tensor, width, ...). */
static inline cutile_arg cutile_partition_array(const cutile_tensor *tensor, const int64_t *widths,
                                                int count)
{
    cutile_arg arg = {CUTILE_ARG_TENSOR, count, {tensor}, 0, {0}, {0}};
    for (int i = 0; i < count && i < CUTILE_MAX_WIDTHS; i++)
        arg.widths[i] = widths[i];
    return arg;
}

#ifndef __cplusplus
#define cutile_partition(tensor, ...)                                \
    cutile_partition_array((tensor), (const int64_t[]){__VA_ARGS__}, \
                           (int)(sizeof((const int64_t[]){__VA_ARGS__}) / sizeof(int64_t)))
#endif

/* ---- Modules ---- */

/* A file of CUDA C++. See docs/cuda.md. */
typedef struct cutile_cuda_file {
    const char *name; /* for diagnostics and debuggers */
    const char *text;
    size_t length; /* 0 if the text ends with a NUL */
} cutile_cuda_file;

/* A file for `import "path";`. */
typedef struct cutile_import_file {
    const char *path; /* from the source's own folder, such as "common.tile" or "math/fast.tile" */
    const char *text;
    size_t length;    /* 0 if the text ends with a NUL */
    const char *name; /* for diagnostics; NULL for the path. Files with one name are one file */
} cutile_import_file;

/* What a GPU's code tells profilers and debuggers. See docs/debugging.md. */
typedef enum cutile_debug_level {
    CUTILE_DEBUG_LINES = 0, /* the source's path and lines */
    CUTILE_DEBUG_FULL = 1,  /* also variables, in slow code that is not optimised */
    CUTILE_DEBUG_NONE = 2
} cutile_debug_level;

/* What the CPU can look for as it runs a kernel. Each is legal, but often a mistake. */
#define CUTILE_CHECK_LOADS UINT32_C(1)      /* outside a tensor or a shared array */
#define CUTILE_CHECK_STORES UINT32_C(2)     /* likewise, atomics included */
#define CUTILE_CHECK_COLLISIONS UINT32_C(4) /* plain stores to one element of an atomic tensor */
#define CUTILE_CHECK_NAN UINT32_C(8)        /* the first NaN */
#define CUTILE_CHECK_ALL UINT32_C(15)

typedef struct cutile_compile_options {
    size_t size;
    const char *file_name; /* for diagnostics; "<source>" by default */
    size_t source_length;  /* 0 if the source ends with a NUL */
    /* Each is "NAME=VALUE", and sets a generic or an extent of every kernel that has that name. */
    const char *const *defines;
    size_t define_count;
    int32_t arch;  /* one of cutile_arch_at's that the GPU can run; 0 for the GPU's best */
    bool precise;  /* no fused multiply-adds, regrouped loops or fast math functions */
    bool deferred; /* only parse now: check each kernel when it is used, with the generics used */
    bool uncached; /* neither read nor write the disk cache of generated code */
    /* No element's bits depend on the length of a partitioned axis. See docs/api.md. */
    bool batch_invariant;
    const char *cache_folder; /* NULL for "code" in the user's cutile cache */
    uint64_t cache_bytes; /* the most that it may hold; 0 for $CUTILE_CACHE_MB, or else 256 MiB */
    /* These define the source's `extern` functions and kernels. NVRTC compiles them in order, as
     * one translation unit, with options of its own such as "-Ifolder" and "-DNAME=VALUE". */
    const cutile_cuda_file *cuda_files;
    size_t cuda_file_count;
    const char *const *cuda_options;
    size_t cuda_option_count;
    cutile_debug_level debug; /* the CPU ignores it */
    uint32_t checks;          /* CUTILE_CHECK_ bits, for the CPU only; see CUTILE_CHECK_FAILED */
    /* The source was read from `file_name`, and may import any file, by its path from there. */
    bool from_file;
    /* Otherwise `import "path";` finds only these files, or else those inside these folders. */
    const cutile_import_file *import_files;
    size_t import_file_count;
    const char *const *import_folders;
    size_t import_folder_count;
} cutile_compile_options;

/* Parses `source`, then type-checks every kernel and proves its ownership, with the defines and
 * default generics. Keeps no pointer to its arguments' memory. The caller owns `*module`, which is
 * NULL on failure. */
CUTILE_API cutile_status cutile_compile(cutile_device *device, const char *source,
                                        const cutile_compile_options *options,
                                        cutile_module **module, cutile_error **error);
/* The same with no device: the module can be queried and emitted, but not launched. `module` may be
 * NULL. */
CUTILE_API cutile_status cutile_check(const char *source, const cutile_compile_options *options,
                                      cutile_module **module, cutile_error **error);
/* Waits for the device if the module has run on it. Its kernel handles die with it. */
CUTILE_API void cutile_module_destroy(cutile_module *module);

/* The warnings of cutile_compile, as diagnostics, or "". Lives as long as the module. */
CUTILE_API const char *cutile_module_warnings(const cutile_module *module);
/* The same one by one, from index 0; NULL past the last. */
CUTILE_API const cutile_diagnostic *cutile_module_diagnostic(const cutile_module *module,
                                                             int index);

/* The files that `import "path";` read, from index 0; NULL past the last. They live as long as the
 * module. As `import_files`, they give the same program again, whatever is then on the disk. */
CUTILE_API const cutile_import_file *cutile_module_import(const cutile_module *module, int index);

/* Compiles what the variants made so far need to serve every length of their partitioned axes. From
 * then on nothing compiles: a call takes the best variant that is right for it, or else gives
 * CUTILE_NOT_PREPARED. */
CUTILE_API cutile_status cutile_module_freeze(cutile_module *module, cutile_error **error);
/* Undoes that, and opens the classes that cutile_prepare has closed. A module from an artifact has
 * no compiler, and is refused. */
CUTILE_API cutile_status cutile_module_thaw(cutile_module *module, cutile_error **error);

typedef struct cutile_counters {
    size_t size;
    uint64_t instances;    /* sets of generics that were type-checked and proved */
    uint64_t variants;     /* variants that were made: the sum of the next two */
    uint64_t compilations; /* by the compiler */
    uint64_t cache_hits;   /* from the disk cache */
} cutile_counters;

CUTILE_API cutile_status cutile_module_counters(const cutile_module *module,
                                                cutile_counters *counters, cutile_error **error);

/* ---- The kernel library ---- */

/* The source of one of the files in docs/kernels.md, such as "linear", for cutile_compile; and the
 * files' names, from index 0. The strings are static. Each gives NULL if there is no such file. */
CUTILE_API const char *cutile_library_source(const char *name);
CUTILE_API const char *cutile_library_name(int index);

/* ---- Kernels ---- */

/* Kernels belong to their module. These give NULL if there is no such kernel. */
CUTILE_API cutile_kernel *cutile_module_kernel(const cutile_module *module, const char *name);
CUTILE_API cutile_kernel *cutile_module_kernel_at(const cutile_module *module, int index);
CUTILE_API int cutile_module_kernel_count(const cutile_module *module);

/* The same kernel with more "NAME=VALUE" defines, which replace earlier ones of the same name. It
 * is checked when it is used. Equal settings give the same handle. The names "hint.warps" and
 * "hint.stages" replace the source's hints, unless their value is 0. "hint.split", up to 16, is how
 * many thread blocks share a long reduction, where they can; with 0 each launch chooses. */
CUTILE_API cutile_status cutile_specialize(cutile_kernel *kernel, const char *const *defines,
                                           size_t define_count, cutile_kernel **specialized,
                                           cutile_error **error);

typedef enum cutile_mode {
    CUTILE_SCALAR = 0,
    CUTILE_IN = 1,
    CUTILE_OUT = 2,
    CUTILE_INOUT = 3,
    CUTILE_ATOMIC = 4
} cutile_mode;

typedef struct cutile_parameter {
    const char *name;
    cutile_mode mode;
    cutile_dtype type;              /* CUTILE_NO_TYPE while its generic is not set */
    int32_t type_generic;           /* the index of the generic that gives the type, or -1 */
    int32_t rank;                   /* 0 for a scalar */
    int64_t shape[CUTILE_MAX_RANK]; /* the required extents; -1 where not known */
    const char *const *shape_texts; /* each as written, such as "K / 2"; NULL except in a plan */
    /* In a plan: the launch is proved to write every element of this `out` tensor. */
    bool is_fully_written;
    bool is_optional;
    uint8_t padding[6];
    uint64_t reserved[2];
} cutile_parameter;

typedef enum cutile_generic_kind {
    CUTILE_GENERIC_TYPE = 0,
    CUTILE_GENERIC_INT = 1,
    CUTILE_GENERIC_FN = 2,
    CUTILE_GENERIC_PRESENCE = 3 /* "present.NAME", for each optional tensor */
} cutile_generic_kind;

typedef struct cutile_generic {
    const char *name;
    cutile_generic_kind kind;
    bool is_set;
    int64_t value;    /* the integer, the cutile_dtype, or 1 for present */
    const char *text; /* the type's or function's name, "true" or "false"; NULL for an integer */
    uint64_t reserved[4];
} cutile_generic;

typedef enum cutile_kernel_kind {
    CUTILE_KERNEL_TILE = 0,
    CUTILE_KERNEL_SIMT = 1,
    CUTILE_KERNEL_EXTERN = 2
} cutile_kernel_kind;

/* Only the library makes these, so later versions may add fields. */
typedef struct cutile_signature {
    const char *name;
    int32_t parameter_count, generic_count;
    const cutile_parameter *parameters;
    const cutile_generic *generics;
    cutile_kernel_kind kind;
} cutile_signature;

/* The declaration, with the generics that defines have set. Lives as long as the module. */
CUTILE_API const cutile_signature *cutile_kernel_signature(const cutile_kernel *kernel);

/* ---- Launching ---- */

/* The values that a named extent will take; both bounds are included. */
typedef struct cutile_range {
    const char *name;
    int64_t least, most;
} cutile_range;

typedef struct cutile_launch_options {
    size_t size;
    cutile_stream stream;
    /* Programmatic dependent launch: the kernel may start while the stream's previous kernel ends,
     * and waits for it before touching memory that is not settled. Results are the same. Only
     * code for sm_90 and later heeds it, and there it selects a variant of its own. */
    bool overlaps_earlier;
    uint8_t reserved[7];
    const cutile_range *ranges; /* only cutile_prepare heeds these */
    size_t range_count;
} cutile_launch_options;

/* Checks `args`, one for each parameter, compiles their variant if it is missing, and queues the
 * kernel. With an existing variant, a GPU launch takes no lock, allocates nothing, never waits, and
 * can be captured in a CUDA graph. Here and elsewhere, `args` may stop short of optional tensors at
 * the end, which are then absent. */
CUTILE_API cutile_status cutile_launch(cutile_kernel *kernel, const cutile_arg *args,
                                       size_t arg_count, const cutile_launch_options *options,
                                       cutile_error **error);

/* Checks a launch, and compiles for it and for the same launch with any extents in the options'
 * ranges. That closes their classes: a later launch in one compiles nothing, whatever its extents,
 * and takes the best of the configs that were prepared. It never reads the tensors' memory. */
CUTILE_API cutile_status cutile_prepare(cutile_kernel *kernel, const cutile_arg *args,
                                        size_t arg_count, const cutile_launch_options *options,
                                        cutile_error **error);

/* ---- Queries ---- */

typedef struct cutile_extent {
    const char *name;
    int64_t value; /* -1 if not known */
} cutile_extent;

/* Only the library makes these, so later versions may add fields. */
typedef struct cutile_plan {
    const cutile_signature *signature; /* with every generic set, and the shapes that follow */
    int32_t extent_count, grid_rank;
    const cutile_extent *extents; /* the named extents */
    /* Blocks along each partition axis; -1 where not known. For the tiles of `segments`, the most
     * that any offsets could give. */
    const int64_t *grid;
    int64_t block_count;  /* their product, or -1 */
    const char *warnings; /* from checking these generics, or "" */
    /* A block's positions along each partition axis, which are threads unless it is a tile kernel.
     */
    const int64_t *widths;
} cutile_plan;

/* Works out what a launch would be, from the types, shapes and values of the arguments: tensors
 * need no device, data or strides. Any argument may be cutile_unknown_arg(), and `args` may be NULL
 * for all of them. Type-checks and proves these generics, but makes no machine code. The caller
 * owns `*plan`, whose strings live as long as the module. */
CUTILE_API cutile_status cutile_query(cutile_kernel *kernel, const cutile_arg *args,
                                      size_t arg_count, cutile_plan **plan, cutile_error **error);
CUTILE_API void cutile_plan_destroy(cutile_plan *plan);
/* The plan's warnings one by one, from index 0; NULL past the last. */
CUTILE_API const cutile_diagnostic *cutile_plan_diagnostic(const cutile_plan *plan, int index);

/* How a launch maps to a GPU. On the CPU every number is 0. */
typedef struct cutile_resources {
    size_t size;
    int64_t thread_blocks; /* CUDA's grid */
    int32_t threads;       /* of one thread block */
    int32_t cluster;       /* thread blocks in a cluster */
    int32_t shared_bytes;
    int32_t registers;   /* of one thread */
    int32_t local_bytes; /* of one thread: spills */
    int32_t arch;
    const char *warnings; /* from compiling the variant, or ""; lives as long as the module */
} cutile_resources;

/* All that cutile_launch does, except run; then describes the launch. It closes no class. */
CUTILE_API cutile_status cutile_query_resources(cutile_kernel *kernel, const cutile_arg *args,
                                                size_t arg_count,
                                                const cutile_launch_options *options,
                                                cutile_resources *resources, cutile_error **error);

/* ---- Measuring and tuning ----
 *
 * See docs/tuning.md. These calls wait for the launch's stream, then run the kernel many times on
 * private copies of the writable tensors: the caller's memory never changes. They take time and
 * device memory, and cannot be captured in a graph. */

typedef struct cutile_measure_options {
    size_t size;
    const cutile_launch_options *launch; /* may be NULL */
    int32_t rounds;                      /* from 1 to 1000; 0 for 15 */
    bool warm;                           /* let the tensors stay in a GPU's cache */
    uint8_t reserved[3];
} cutile_measure_options;

typedef enum cutile_count_kind {
    CUTILE_COUNT_EXACT = 0,
    CUTILE_COUNT_ESTIMATED = 1, /* from a sample of the blocks, or with a branch guessed */
    CUTILE_COUNT_UNKNOWN = 2    /* `bytes` covers whole tensors, and the operations are 0 */
} cutile_count_kind;

/* All figures are for one launch. */
typedef struct cutile_measurement {
    size_t size;
    double seconds;               /* the median of the rounds */
    double spread;                /* their interquartile range, as a share of the median */
    double bytes;                 /* loaded plus stored; each is at most the size of its tensor */
    double flops;                 /* operations on floats, and those of all dots */
    double dot_flops;             /* the dots' part: two for each product */
    cutile_count_kind count_kind; /* of those three */
    int32_t rounds, launches;     /* each round times this many launches */
    bool cold;                    /* they took turns on enough copies to defeat the cache */
    uint8_t reserved[3];
} cutile_measurement;

CUTILE_API cutile_status cutile_measure(cutile_kernel *kernel, const cutile_arg *args,
                                        size_t arg_count, const cutile_measure_options *options,
                                        cutile_measurement *measurement, cutile_error **error);

/* A candidate that has just been tried. Only the library makes these, so later versions may add
 * fields. It lives until the callback returns. */
typedef struct cutile_candidate {
    int32_t number, planned;     /* from 1, of those planned so far */
    const char *settings;        /* its defines, between spaces: "BM=64 hint.warps=8" */
    double seconds;              /* of one launch; 0 if it was skipped */
    const cutile_error *problem; /* why it was skipped, or NULL */
    bool is_best;                /* so far */
} cutile_candidate;

typedef enum cutile_tune_mode {
    CUTILE_TUNE_IF_NEEDED = 0, /* take the saved choice; without one, search and save */
    CUTILE_TUNE_NEVER = 1,     /* take the saved choice, or else the defaults; nothing runs */
    CUTILE_TUNE_AGAIN = 2,     /* search, and replace the saved choice */
    CUTILE_TUNE_UNSAVED = 3    /* search, and use no file */
} cutile_tune_mode;

typedef struct cutile_tune_options {
    size_t size;
    const cutile_launch_options *launch; /* may be NULL */
    const char *folder; /* of the saved choices; NULL for "tuning" in the user's cutile cache */
    /* Called on the caller's thread, and must not tune the same module. False ends the search, with
     * the best candidate so far. */
    bool (*progress)(const cutile_candidate *candidate, void *data);
    void *progress_data;
    cutile_tune_mode mode;
    bool warm;       /* as for cutile_measure */
    bool any_result; /* accept candidates whose results differ from the first one's */
    uint8_t reserved[2];
} cutile_tune_options;

typedef enum cutile_choice_origin {
    CUTILE_FROM_DEFAULTS = 0,
    CUTILE_FROM_RECORD = 1,
    CUTILE_FROM_SEARCH = 2
} cutile_choice_origin;

/* Only the library makes these, so later versions may add fields. */
typedef struct cutile_choice {
    cutile_kernel *kernel; /* the handle to launch; lives as long as the module */
    const char *settings;  /* the defines that it adds, between spaces; may be "" */
    const char *path;      /* of the record that was read or written; else NULL */
    cutile_choice_origin origin;
    double seconds, default_seconds; /* of one launch, when it was tuned; 0 if not known */
} cutile_choice;

/* Chooses values for the `{...}` generics that nothing else sets, and for the hints, that suit
 * these arguments; then compiles the launch with the result. `kernel` itself does not change. The
 * caller owns `*choice`, which is NULL on failure. */
CUTILE_API cutile_status cutile_tune(cutile_kernel *kernel, const cutile_arg *args,
                                     size_t arg_count, const cutile_tune_options *options,
                                     cutile_choice **choice, cutile_error **error);
CUTILE_API void cutile_choice_destroy(cutile_choice *choice);

/* ---- Emitting ---- */

typedef enum cutile_format {
    CUTILE_FORMAT_PTX = 0,
    CUTILE_FORMAT_IR = 1,
    CUTILE_FORMAT_MLIR = 2,
    CUTILE_FORMAT_LLVM = 3,
    CUTILE_FORMAT_GPU = 4 /* GPU IR: the schedule, with layouts, buffers and warps' roles */
} cutile_format;

typedef struct cutile_emit_options {
    size_t size;
    cutile_format format;
    int32_t arch; /* one of cutile_arch_at's; 0 for the module's, which is 90 if it has none */
    /* The launch whose variant to emit; its tensors need no device. With NULL, tensors are taken as
     * distinct and contiguous, at aligned addresses; defines must give the lengths of whole axes.
     */
    const cutile_arg *args;
    size_t arg_count;
    /* For CUTILE_FORMAT_GPU: the name of the pass after which to stop; NULL for the last. The error
     * for an unknown name lists them. */
    const char *after;
} cutile_emit_options;

/* Never touches the driver. The caller releases `*text` with cutile_text_destroy. */
CUTILE_API cutile_status cutile_emit(cutile_kernel *kernel, const cutile_emit_options *options,
                                     char **text, cutile_error **error);
CUTILE_API void cutile_text_destroy(char *text);

typedef enum cutile_explain_format {
    CUTILE_EXPLAIN_TEXT = 0,
    CUTILE_EXPLAIN_SVG = 1 /* the partition, and one tile's layout over threads */
} cutile_explain_format;

typedef struct cutile_explain_options {
    size_t size;
    cutile_explain_format format;
    /* These three are as in cutile_emit_options. */
    int32_t arch;
    const cutile_arg *args;
    size_t arg_count;
    int32_t line; /* of the source, whose largest tile the SVG shows; 0 for any line */
    uint8_t reserved[4];
} cutile_explain_options;

/* The grid, who owns what, the path that each load, store and dot took and why, and the resources.
 * Those are the driver's if the module's GPU runs this code; else the assembler's, or bounds. The
 * text is for people, so its form may change. The caller releases `*text` with cutile_text_destroy.
 */
CUTILE_API cutile_status cutile_explain(cutile_kernel *kernel,
                                        const cutile_explain_options *options, char **text,
                                        cutile_error **error);

/* ---- Ahead of time ----
 *
 * An artifact holds generated code with its launch contract and source. See docs/embedding.md. */

/* A frozen module of the artifact's code that suits this GPU, all of which is loaded now. Keeps no
 * pointer to `data`. A damaged or newer artifact gives CUTILE_FILE_ERROR; the CPU, or a GPU that it
 * has no code for, CUTILE_NO_DEVICE. The caller owns `*module`, which is NULL on failure. */
CUTILE_API cutile_status cutile_module_load(cutile_device *device, const void *data, size_t size,
                                            cutile_module **module, cutile_error **error);
CUTILE_API cutile_status cutile_module_load_file(cutile_device *device, const char *path,
                                                 cutile_module **module, cutile_error **error);

/* An empty artifact for kernels of `module`, which must outlive it. Building never touches the
 * driver. The caller owns `*artifact`, which is NULL on failure. */
CUTILE_API cutile_status cutile_artifact_create(cutile_module *module, cutile_artifact **artifact,
                                                cutile_error **error);
CUTILE_API void cutile_artifact_destroy(cutile_artifact *artifact);

typedef struct cutile_build_options {
    size_t size;
    /* The launch to build for, as in cutile_emit_options. */
    const cutile_arg *args;
    size_t arg_count;
    /* Only without `args`. Bit p of `settled` marks parameter p, as cutile_settled_arg does.
     * `same_as` is NULL, or gives for each parameter the first one that is the very same view. */
    uint64_t settled;
    const int32_t *same_as;
    /* Turns PTX into a cubin, so that the driver need not when the artifact is loaded; may be NULL.
     * The GPU's name ends as the PTX's .target does, as in sm_90a or sm_100f.
     * `*cubin` must last until the next call or the end of cutile_artifact_add. */
    bool (*assemble)(const char *ptx, int32_t compute_capability, const void **cubin, size_t *size,
                     void *data);
    void *assemble_data;
    int32_t compute_capability; /* one of cutile_arch_at's; 0 for 90 */
    bool overlaps_earlier;      /* also build for launches with that option */
    bool exact; /* leave out the slower variants that serve other strides, alignments and lengths */
    uint8_t reserved[2];
    /* As for cutile_prepare. An extent with neither a range nor a value may have any length. */
    const cutile_range *ranges;
    size_t range_count;
} cutile_build_options;

/* Generates a kernel's code for a launch and its ranges. On failure the artifact is unchanged. */
CUTILE_API cutile_status cutile_artifact_add(cutile_artifact *artifact, cutile_kernel *kernel,
                                             const cutile_build_options *options,
                                             cutile_error **error);
/* The bytes to store, which live as long as the artifact. */
CUTILE_API cutile_status cutile_artifact_bytes(cutile_artifact *artifact, const void **data,
                                               size_t *size, cutile_error **error);

#ifdef __cplusplus
} /* extern "C" */

template <typename... Widths>
inline cutile_arg cutile_partition(const cutile_tensor *tensor, Widths... widths)
{
    const int64_t array[] = {static_cast<int64_t>(widths)...};
    return cutile_partition_array(tensor, array, static_cast<int>(sizeof...(widths)));
}
#endif

#endif
