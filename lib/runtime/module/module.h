/* A module holds kernel families, one for each kernel in its source. A family holds instances, one
 * for each set of generics, and an instance holds variants, one for each key.
 *
 * Instances and variants never change once published, and live as long as their module. Their
 * lists only grow at the head, so launches walk them without a lock. */
#ifndef CT_RUNTIME_MODULE_H
#define CT_RUNTIME_MODULE_H

#include "runtime/device/device.h"
#include "runtime/diagnostics.h"
#include "runtime/launch/program.h"

/* Values for some of a kernel's generics, as in ct_binding. */
typedef struct {
    uint32_t mask;
    int64_t values[CT_MAX_GENERICS];
} ct_generics;

/* Says that a variant was prepared for the launches that leave `open` generics to the compiler and
 * give these hints. Those with its key then choose among such variants alone. */
typedef struct ct_preparation {
    struct ct_preparation *next;
    uint32_t open;
    ct_hints hints;
    atomic_bool holds; /* until the module is thawed */
} ct_preparation;

typedef struct ct_variant {
    struct ct_variant *next;
    ct_variant_key key;
    ct_hints hints;
    int arch;
    _Atomic(ct_preparation *) preparations;
    atomic_bool is_fallback;                  /* made only because its module was frozen */
    char *warnings;                           /* may be NULL */
    ct_program *program;                      /* on a GPU */
    const struct ct_cpu_program *cpu_program; /* on the CPU, in `c` */
    ct_compilation *c;
} ct_variant;

typedef struct ct_instance {
    struct ct_instance *next;
    cutile_module *module;
    const ct_signature *signature;
    ct_generics generics;      /* all of them */
    _Atomic uint32_t required; /* those not known to be at their defaults */
    _Atomic(ct_variant *) variants;
    ct_diagnostic_list *warnings; /* may be NULL */

    ct_compilation *c; /* holds this struct and the rest of its fields; NULL if the module's does */
    const void *ir;    /* the compiler's */
    const struct ct_coverage *coverage; /* likewise */
    const ct_contract *contract;
    uint64_t whole_extents;  /* the named extents, as bits, in its whole axes' bounds */
    const char *description; /* "T = f32, B = 128" */
} ct_instance;

/* What decides whether the compiler accepts a kernel. */
typedef struct {
    ct_generics generics;
    bool repeats_views;
    uint8_t same_as[CT_MAX_PARAMS]; /* as in a key, if it does */
} ct_request;

typedef struct ct_refusal {
    struct ct_refusal *next;
    ct_request request;
    ct_compilation *c; /* holds this struct and the diagnostics */
} ct_refusal;

/* A set-associative table: an entry is in one of its set's ways. */
enum { CT_CHOICE_SETS = 1024, CT_CHOICE_WAYS = 4 };

typedef struct {
    cutile_module *module;
    int index;
    const ct_signature *signature;
    cutile_kernel *plain; /* the handle with only the module's defines */
    _Atomic(ct_instance *) instances;
    _Atomic(ct_refusal *) refusals;
    pthread_mutex_t lock; /* for adding an instance, a handle or a preparation */

    _Atomic uint64_t epoch; /* grows when choices may change, so that old ones are not recalled */
    _Atomic uint64_t choices[CT_CHOICE_SETS][CT_CHOICE_WAYS][2];
    struct ct_config_space *spaces; /* the compiler's */
    pthread_mutex_t spaces_lock;
} ct_family;

struct cutile_kernel {
    cutile_kernel *next; /* from the family's plain handle on */
    ct_family *family;
    ct_generics generics;
    ct_defined_extents extents;
    ct_hints hints;
    int split; /* a hint too, but one that selects no variant */
    /* The instance of the latest launch that gave so many widths, and so set the same generics. */
    _Atomic(ct_instance *) recent[CUTILE_MAX_WIDTHS + 1];
    cutile_signature signature; /* its arrays follow this struct */
};

struct cutile_module {
    cutile_device *device;              /* NULL after cutile_check */
    const struct ct_compiler *compiler; /* NULL if the module was loaded from an artifact */
    ct_target target;
    bool precise, batch_invariant;
    atomic_bool frozen;
    _Atomic uint64_t instance_count, compilations, cache_hits;

    ct_source source;  /* its strings follow this struct */
    ct_compilation *c; /* holds the imported files, the unit and the families */
    const struct ct_unit *unit;
    int family_count;
    ct_family *families;
    ct_diagnostic_list *warnings; /* may be NULL */

    /* The rest is the compiler's. */
    struct ct_cuda *cuda;                /* in `c` */
    CT_LIST(cutile_import_file) imports; /* by path; the library's files are only in `source` */
    cutile_debug_level debug;
    uint32_t checks;
    char *cache_folder; /* NULL for no disk cache */
    uint64_t cache_bytes;

    /* The variants being compiled, so that no two threads compile the same one. */
    pthread_mutex_t claims_lock;
    pthread_cond_t claim_ended;
    struct ct_claim *claims;

    /* The tuner's own module of this source, so that launches never walk past its variants. Its
     * device is another handle on ours, so that neither hears of the other's failed asserts. */
    cutile_module *candidates;
    pthread_mutex_t tuning_lock; /* held for a whole search */
};

/* module.c */

/* Copies the source, and retains `device` unless it is NULL. NULL if memory is exhausted. */
cutile_module *ct_create_module(cutile_device *device, const ct_source *source);
/* Adds the next family to `module->families`, which has room. */
ct_family *ct_add_family(cutile_module *module, const ct_signature *signature);
void ct_destroy_variant(ct_variant *variant);

/* kernel.c */

/* Gives each family its plain handle. Every define must apply to at least one of them. */
cutile_status ct_create_handles(cutile_module *module, const char *const *defines, size_t count,
                                cutile_error **error);
#define CT_WARPS_DEFINE "hint.warps"
#define CT_STAGES_DEFINE "hint.stages"
#define CT_SPLIT_DEFINE "hint.split"
/* The name of a generic's value; NULL for an integer. */
const char *ct_generic_text(const ct_signature *signature, int generic, int64_t value);

/* Brings a handle's signature up to date with its generics. */
void ct_describe_handle(cutile_kernel *kernel);
/* The family's handle with the generics, extents and hints of `wanted`; NULL if memory is
 * exhausted. */
cutile_kernel *ct_find_handle(const cutile_kernel *wanted);

/* Describes a kernel with some generics set. `arrays` has ct_signature_arrays_size bytes of zeros,
 * and starts with the parameters. */
size_t ct_signature_arrays_size(const ct_signature *signature);
void ct_describe_signature(const ct_signature *signature, const ct_generics *generics, void *arrays,
                           cutile_signature *described);

/* generics.c */

void ct_set_contract(ct_instance *instance, const ct_contract *contract);
/* "T = f32, B = 128", or "". */
const char *ct_describe_generics(ct_compilation *c, const ct_signature *signature,
                                 const ct_generics *generics);
/* Whether it has the values wanted, and its other generics at their defaults, but for `open`. */
bool ct_instance_serves(const ct_instance *instance, const ct_generics *wanted, uint32_t open);
/* One that has the values wanted, and its other generics at their defaults; or NULL. */
ct_instance *ct_find_instance(ct_family *family, const ct_generics *wanted);
/* The generics that a handle and a call's arguments set. The call has passed ct_check_forms. */
cutile_status ct_read_generics(const cutile_kernel *kernel, const ct_call *call,
                               ct_generics *generics, cutile_error **error);
/* The auto generics that neither a handle nor a partition argument with so many widths sets. */
static inline uint32_t ct_open_generics(const cutile_kernel *kernel, uint32_t widths)
{
    const ct_signature *signature = kernel->family->signature;
    uint32_t open = signature->auto_generics & ~kernel->generics.mask;
    for (const ct_partition_decl *axis = signature->partition; open && widths; axis++) {
        widths -= axis->has_width;
        open &= axis->width_generic < 0 ? UINT32_MAX : ~(UINT32_C(1) << axis->width_generic);
    }
    return open;
}
/* Gives a call what its handle and instance say. */
static inline void ct_aim_call(ct_call *call, const cutile_kernel *kernel,
                               const ct_instance *instance)
{
    call->contract = instance->contract;
    call->generics = instance->description;
    call->defined = &kernel->extents;
    call->hints = kernel->hints;
    call->split = kernel->split;
}
/* Starts `call`, whose `args` and `is_partial` are set: reads the generics from the arguments,
 * finds or makes their instance, and checks the shapes against it. Any `open` generics have some
 * widths for now, until ct_select_config. */
cutile_status ct_begin_call(const cutile_kernel *kernel, size_t arg_count, ct_call *call,
                            ct_instance **instance, cutile_error **error);

/* launch.c */

typedef struct {
    cutile_launch_options options;
    cutile_device *device;
    const cutile_kernel *kernel;
    ct_instance *instance;
    ct_call call;
} ct_checked_launch;

/* Refuses a NULL kernel, and one whose module has no device. */
cutile_status ct_require_device(const cutile_kernel *kernel, cutile_error **error);
/* All of a launch's checks. */
cutile_status ct_check_launch(cutile_kernel *kernel, const cutile_arg *args, size_t arg_count,
                              const cutile_launch_options *options, ct_checked_launch *launch,
                              cutile_error **error);

/* Whether a call with its `args` and `key.overlapped` set passes ct_check_usual_call for the
 * instance that such calls had lately. */
bool ct_is_usual_launch(cutile_kernel *kernel, size_t arg_count, ct_checked_launch *launch);

/* Among those made so far; or NULL. */
const ct_variant *ct_find_variant(ct_instance *instance, const ct_call *call);
/* The one that a frozen module takes: the most specific that is right for the call; or NULL. */
const ct_variant *ct_find_covering_variant(ct_instance *instance, const ct_call *call);
/* One CPU program serves every class, so only the repeated views stay in its key. */
void ct_classify_for_cpu(ct_call *call);

static inline bool ct_is_variant_for(const ct_variant_key *key, ct_hints hints, const ct_call *call)
{
    return ct_hints_equal(hints, call->hints) && ct_keys_equal(call->contract, key, &call->key);
}

/* prepare.c */

/* For each named extent in `mask`, the values that it will take. */
typedef struct {
    uint64_t mask;
    int64_t least[CT_MAX_EXTENTS], most[CT_MAX_EXTENTS];
} ct_ranges;

cutile_status ct_read_ranges(const cutile_kernel *kernel, const cutile_range *given, size_t count,
                             ct_ranges *ranges, cutile_error **error);

struct ct_choice;

/* What the runtime asks of the compiler, so that it can be linked without one. */
typedef struct ct_compiler {
    cutile_status (*make_instance)(ct_family *family, const ct_generics *wanted,
                                   ct_instance **instance, cutile_error **error);
    /* With no target, the choice is for the CPU. */
    cutile_status (*choose_config)(const cutile_kernel *kernel, const ct_target *target,
                                   const ct_generics *given, ct_call *call,
                                   struct ct_choice *choice, cutile_error **error);
    cutile_status (*make_variant)(ct_instance *instance, const ct_call *call,
                                  const ct_variant **variant, cutile_error **error);
    cutile_status (*prepare)(ct_checked_launch *launch, const ct_ranges *ranges,
                             cutile_error **error);
    cutile_status (*add_fallbacks)(cutile_module *module, cutile_error **error);
    cutile_status (*launch_on_cpu)(const ct_checked_launch *launch, const ct_variant *variant,
                                   cutile_error **error);
    bool (*is_fully_written)(const struct ct_coverage *coverage, int param, const ct_launch *launch,
                             uint64_t known_params);
    void (*destroy_spaces)(ct_family *family);
} ct_compiler;

#endif
