/* Holds a module's C++ files, and what NVRTC has made of them. */
#include "jit/cuda/internal.h"
#include "runtime/launch/extern_kernel.h"
#include "runtime/launch/trace.h"

#include <inttypes.h>

enum { MOST_FILES = 1024, MOST_OPTIONS = 1024 };

/* One instance's C++ for one architecture. It never changes once it is listed. */
typedef struct translation {
    struct translation *next;
    ct_compilation *c; /* holds the diagnostics, and the rest */
    const char *subject;
    const char *target; /* as in sm_90a */
    ct_cuda_code code;
} translation;

struct ct_cuda {
    cutile_compile_options given; /* its `cuda_` fields */
    ct_cuda_files files;

    pthread_mutex_t lock; /* for the rest, and held while NVRTC runs */
    ct_nvrtc *nvrtc;
    translation *translations;
};

/* ---- The files ---- */

static void release(void *data)
{
    struct ct_cuda *cuda = data;
    for (translation *t = cuda->translations, *next; t; t = next) {
        next = t->next;
        ct_compilation_destroy(t->c);
    }
    ct_heap_free(cuda->nvrtc);
    pthread_mutex_destroy(&cuda->lock);
}

/* NVRTC takes the byte 0xff for the end of its input. */
static const char *label_for(ct_compilation *c, const char *name)
{
    char *label = ct_format(c, "%s", name);
    for (char *at = label; *at; at++)
        if ((unsigned char)*at < ' ' || strchr("\"\\\xff", *at))
            *at = '_';
    return label;
}

/* NVRTC takes no byte order mark. */
static cutile_cuda_file copy_file(ct_compilation *c, const cutile_cuda_file *file)
{
    size_t length = file->length ? file->length : strlen(file->text);
    size_t mark = length >= 3 && memcmp(file->text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0;
    length -= mark;
    return (cutile_cuda_file){ct_format(c, "%s", file->name ? file->name : "<cuda>"),
                              memcpy(ct_alloc(c, length + 1, 1), file->text + mark, length),
                              length};
}

typedef struct {
    cutile_module *module;
    const cutile_compile_options *options;
} adoption;

static void adopt(ct_compilation *c, void *data)
{
    const cutile_compile_options *options = ((adoption *)data)->options;
    struct ct_cuda *cuda = ((adoption *)data)->module->cuda = CT_NEW(c, struct ct_cuda);
    pthread_mutex_init(&cuda->lock, NULL);
    ct_defer(c, release, cuda);

    int count = (int)options->cuda_file_count;
    cutile_cuda_file *files = CT_NEW_ARRAY(c, cutile_cuda_file, count);
    ct_source *sources = CT_NEW_ARRAY(c, ct_source, count);
    const char **labels = CT_NEW_ARRAY(c, const char *, count);
    for (int i = 0; i < count; i++) {
        files[i] = copy_file(c, &options->cuda_files[i]);
        sources[i] = (ct_source){files[i].name, files[i].text, files[i].length, NULL};
        labels[i] = label_for(c, files[i].name);
    }
    const char **flags = CT_NEW_ARRAY(c, const char *, options->cuda_option_count);
    for (size_t i = 0; i < options->cuda_option_count; i++)
        flags[i] = ct_format(c, "%s", options->cuda_options[i]);
    cuda->files = (ct_cuda_files){count, sources, labels};
    cuda->given = (cutile_compile_options){.cuda_files = files,
                                           .cuda_file_count = options->cuda_file_count,
                                           .cuda_options = flags,
                                           .cuda_option_count = options->cuda_option_count};
}

static cutile_status check_given(const cutile_compile_options *options, cutile_error **error)
{
    if (options->cuda_file_count > MOST_FILES || options->cuda_option_count > MOST_OPTIONS)
        return ct_invalid(error, "CUDA C++ may have at most %d files and %d options", MOST_FILES,
                          MOST_OPTIONS);
    for (size_t i = 0; i < options->cuda_file_count; i++) {
        const cutile_cuda_file *file = options->cuda_files ? &options->cuda_files[i] : NULL;
        if (!file || !file->text || (file->name && !*file->name))
            return ct_invalid(error, "cuda_files[%zu] has no text, or an empty name", i);
        if ((file->length ? file->length : strlen(file->text)) > INT32_MAX ||
            memchr(file->text, '\0', file->length))
            return ct_invalid(error, "%s is not CUDA C++: it holds a NUL, or is too long",
                              file->name ? file->name : "<cuda>");
    }
    for (size_t i = 0; i < options->cuda_option_count; i++)
        if (!options->cuda_options || !options->cuda_options[i])
            return ct_invalid(error, "cuda_options[%zu] is NULL", i);
    return CUTILE_OK;
}

static bool checks_cuda(const cutile_module *module)
{
    return module->cuda->files.count > 0 && (!module->device || ct_is_gpu(module->device));
}

cutile_status ct_adopt_cuda(cutile_module *module, const cutile_compile_options *options,
                            cutile_error **error)
{
    CT_TRY(check_given(options, error));
    CT_TRY(ct_outcome_status(
        module->c, ct_compilation_run(module->c, adopt, &(adoption){module, options}), error));
    const ct_cuda_files *files = &module->cuda->files;
    for (int i = 0; i < files->count; i++)
        for (int k = 0; k < i; k++)
            if (strcmp(files->labels[i], files->labels[k]) == 0)
                return ct_invalid(error, "two CUDA C++ files are called %s", files->labels[i]);
    return checks_cuda(module) ? ct_require_nvrtc(module, error) : CUTILE_OK;
}

void ct_cuda_options(const cutile_module *module, cutile_compile_options *options)
{
    const cutile_compile_options *given = &module->cuda->given;
    options->cuda_files = given->cuda_files;
    options->cuda_file_count = given->cuda_file_count;
    options->cuda_options = given->cuda_options;
    options->cuda_option_count = given->cuda_option_count;
}

cutile_status ct_require_nvrtc(const cutile_module *module, cutile_error **error)
{
    struct ct_cuda *cuda = module->cuda;
    pthread_mutex_lock(&cuda->lock);
    cutile_status status =
        cuda->nvrtc ? CUTILE_OK : ct_load_nvrtc(&cuda->nvrtc, module->device, error);
    pthread_mutex_unlock(&cuda->lock);
    return status;
}

cutile_status ct_explain_loading(const cutile_module *module, const ct_image *image,
                                 cutile_status status, cutile_error **error)
{
    if (status != CUTILE_PROGRAM_REFUSED || !image->has_cuda || !error)
        return status;
    return ct_blame_nvrtc(module->cuda->nvrtc, *error, error);
}

/* ---- Translating ---- */

typedef struct {
    const ct_instance *instance;
    const char *subject;
    const char *target; /* as in sm_90a */
    translation *made;
} request;

static ct_nvrtc_output run(ct_compilation *c, const request *r, const char *glue,
                           const char *kernel)
{
    const cutile_module *module = r->instance->module;
    const struct ct_cuda *cuda = module->cuda;
    ct_nvrtc_input input = {.files = &cuda->files, .glue = glue, .kernel = kernel};
    CT_PUSH(c, input.options, ct_format(c, "-arch=compute_%s", r->target + strlen("sm_")));
    if (!kernel) /* or else functions that no kernel calls are dropped */
        CT_PUSH(c, input.options, "-rdc=true");
    if (module->precise)
        CT_PUSH(c, input.options, "--fmad=false");
    /* A function's code joins ours, whose debugging sections it cannot share. */
    if (module->debug != CUTILE_DEBUG_NONE)
        CT_PUSH(c, input.options,
                kernel && module->debug == CUTILE_DEBUG_FULL ? "-G" : "-lineinfo");
    for (size_t i = 0; i < cuda->given.cuda_option_count; i++)
        CT_PUSH(c, input.options, cuda->given.cuda_options[i]);
    return ct_run_nvrtc(c, cuda->nvrtc, &input);
}

static bool is_undefined(ct_glue_error error)
{
    return error.message && strstr(error.message, "the global scope has no");
}

/* An error in the glue that follows one in the files is only its effect. */
static _Noreturn void explain_failure(ct_compilation *c, const request *r, ct_glue_error error,
                                      const char *name, ct_loc loc, const char *wanted)
{
    if (ct_error_count(c) > 0)
        ct_abandon(c);
    if (is_undefined(error))
        ct_fail(c, loc, "no CUDA C++ file defines '%s' in the global namespace%s", name,
                r->instance->module->cuda->files.count
                    ? ""
                    : ": give one with --cuda, or in the options of the compilation");
    if (!error.message)
        ct_fail(c, loc,
                "NVRTC made no PTX for '%s': leave out any option that chooses the architecture "
                "or the kind of output",
                name);
    if (error.declaration + 1 >= CT_GLUE_PRELUDE_LINE)
        ct_fail(c, loc,
                "NVRTC's options do not suit cutile, which needs C++17 or later, and the names "
                "that begin with 'ct_': %s",
                error.message);
    ct_report(c, CT_ERROR, loc, "in CUDA C++, '%s' must be %s", name, wanted);
    ct_report(c, CT_NOTE, (ct_loc){0}, "NVRTC: %s", error.message);
    ct_abandon(c);
}

static void translate_functions(ct_compilation *c, const request *r)
{
    const ct_kernel *kernel = ct_instance_ir(r->instance);
    const ct_cuda_files *files = &r->instance->module->cuda->files;
    ct_nvrtc_output output = run(c, r, ct_function_glue(c, files, kernel), NULL);
    ct_glue_error error = ct_report_nvrtc_log(c, files, output.log);
    int count = kernel->externs.count;
    if (!output.ptx) {
        bool is_placed = error.declaration >= 0 && error.declaration < count;
        const ct_extern *culprit = &kernel->externs.at[is_placed ? error.declaration : 0];
        explain_failure(c, r, error, culprit->name, culprit->loc,
                        "a __device__ function with these types");
    }
    ct_check_function_types(c, kernel, output.ptx);

    const char **wrappers = CT_NEW_ARRAY(c, const char *, count);
    for (int i = 0; i < count; i++)
        wrappers[i] = ct_format(c, CT_EXTERN_PREFIX "%s", kernel->externs.at[i].name);
    r->made->code.ptx = ct_prune_ptx(c, output.ptx, wrappers, count,
                                     count == 1 ? kernel->externs.at[0].loc : kernel->loc);
}

typedef enum { NO_GENERICS, ALL_GENERICS, TYPE_GENERICS, NAME_FORMS } name_form;

/* "NAME", "NAME<float, 256>" or "NAME<float>"; NULL if an earlier form is the same. */
static const char *spell_kernel(ct_compilation *c, const ct_instance *instance, name_form form)
{
    const ct_signature *signature = instance->signature;
    if (form == NO_GENERICS)
        return signature->name;
    ct_text list = {0};
    bool has_integers = false;
    for (int g = 0; g < signature->generic_count; g++) {
        ct_generic_kind kind = signature->generics[g].kind;
        int64_t value = instance->generics.values[g];
        const char *argument = NULL;
        has_integers |= kind == CT_GENERIC_INT;
        if (kind == CT_GENERIC_TYPE)
            argument = ct_cuda_type_name((ct_dtype)value);
        else if (kind == CT_GENERIC_INT && form == ALL_GENERICS)
            argument = ct_format(c, "%" PRId64, value);
        if (argument)
            ct_append(c, &list, "%s%s", list.length ? ", " : "", argument);
    }
    return list.length && (form == ALL_GENERICS || has_integers)
               ? ct_format(c, "%s<%s>", signature->name, list.data)
               : NULL;
}

static void check_block_shape(ct_compilation *c, const ct_instance *instance)
{
    const ct_contract *contract = instance->contract;
    ct_loc loc = instance->signature->loc;
    if (contract->partition_count > CT_GRID_RANK)
        ct_fail(c, loc, "an extern kernel's partition may have %d axes, for z, y and x, not %d",
                CT_GRID_RANK, contract->partition_count);
    if (contract->partition_count == CT_GRID_RANK && contract->partition[0].width > CT_MAX_BLOCK_Z)
        ct_fail(c, loc, "axis '%s' is CUDA's z, so its width may be at most %d, not %" PRId64,
                contract->partition[0].name, CT_MAX_BLOCK_Z, contract->partition[0].width);
}

/* The definition may be a template, which only NVRTC can tell: each form is tried in turn. */
static void translate_kernel(ct_compilation *c, const request *r)
{
    const cutile_module *module = r->instance->module;
    const ct_kernel *kernel = ct_instance_ir(r->instance);
    const ct_cuda_files *files = &module->cuda->files;
    ct_nvrtc_output output = {0};
    ct_glue_error error = {0};
    for (name_form form = NO_GENERICS; form < NAME_FORMS; form++) {
        const char *name = spell_kernel(c, r->instance, form);
        if (!name)
            continue;
        output = run(c, r, ct_kernel_glue(c, files, name, form == TYPE_GENERICS),
                     ct_format(c, CT_GLUE_KERNEL, name));
        error = ct_report_nvrtc_log(c, files, output.log);
        if (output.ptx || ct_error_count(c) > 0 || is_undefined(error))
            break;
    }
    if (!output.ptx)
        explain_failure(c, r, error, kernel->name, kernel->loc,
                        r->instance->signature->generic_count
                            ? "one __global__ function, or a template of one whose parameters are "
                              "these generics, or only their types"
                            : "one __global__ function");

    ct_cuda_code *code = &r->made->code;
    ct_check_kernel_types(c, kernel, output.ptx, code);
    const char *pruned = ct_prune_ptx(c, output.ptx, &output.entry, 1, kernel->loc);
    /* Debugging sections name every function. */
    code->ptx = strstr(output.ptx, ".debug_info") ? output.ptx : pruned;
    code->entry = output.entry;
}

static void translate(ct_compilation *c, void *data)
{
    request *r = data;
    translation *t = r->made = CT_NEW(c, translation);
    t->c = c;
    t->subject = ct_format(c, "%s", r->subject);
    t->target = ct_format(c, "%s", r->target);
    t->code.nvrtc_version = ct_nvrtc_version(r->instance->module->cuda->nvrtc);
    if (ct_instance_ir(r->instance)->kind == CT_EXTERN_KERNEL)
        translate_kernel(c, r);
    else
        translate_functions(c, r);
}

/* NULL if memory is exhausted. */
static const translation *find_or_translate(request *r)
{
    const cutile_module *module = r->instance->module;
    struct ct_cuda *cuda = module->cuda;
    for (const translation *t = cuda->translations; t; t = t->next)
        if (strcmp(t->target, r->target) == 0 && strcmp(t->subject, r->subject) == 0)
            return t;
    ct_compilation *c = ct_compilation_create(&module->source);
    ct_begin_range("nvrtc", r->instance->signature->name);
    ct_outcome outcome = c ? ct_compilation_run(c, translate, r) : CT_OUT_OF_MEMORY;
    ct_end_range();
    if (outcome == CT_OUT_OF_MEMORY) {
        ct_compilation_destroy(c);
        return NULL;
    }
    r->made->next = cuda->translations;
    return cuda->translations = r->made;
}

/* Kernels that call the same functions share a translation. */
static const char *subject_of(ct_compilation *c, const ct_instance *instance)
{
    const ct_kernel *kernel = ct_instance_ir(instance);
    ct_text subject = {0};
    if (kernel->kind == CT_EXTERN_KERNEL)
        ct_append(c, &subject, "%s<%s>", kernel->name, instance->description);
    for (int i = 0; i < kernel->externs.count; i++)
        ct_append(c, &subject, "%s() ", kernel->externs.at[i].name);
    return subject.data;
}

static void destroy_error(void *error)
{
    cutile_error_destroy(error);
}

static const ct_cuda_code *code_for(ct_compilation *c, const ct_instance *instance,
                                    const ct_target *target, bool with_warnings)
{
    if (instance->signature->kind == CT_EXTERN_KERNEL)
        check_block_shape(c, instance);
    cutile_error *missing = NULL;
    if (ct_require_nvrtc(instance->module, &missing) != CUTILE_OK) {
        ct_defer(c, destroy_error, missing);
        ct_fail(c, instance->signature->loc, "%s", cutile_error_message(missing));
    }

    struct ct_cuda *cuda = instance->module->cuda;
    int version = ct_nvrtc_version(cuda->nvrtc);
    request r = {.instance = instance,
                 .subject = subject_of(c, instance),
                 .target = ct_nvrtc_target(target, version / 100 * 1000 + version % 100 * 10)};
    pthread_mutex_lock(&cuda->lock);
    const translation *t = find_or_translate(&r);
    pthread_mutex_unlock(&cuda->lock);
    if (!t)
        ct_run_out_of_memory(c);
    bool has_failed = ct_error_count(t->c) > 0;
    if (has_failed || with_warnings)
        ct_copy_diagnostics(c, t->c);
    if (has_failed)
        ct_abandon(c);
    return &t->code;
}

const ct_cuda_code *ct_cuda_code_for(ct_compilation *c, const ct_instance *instance,
                                     const ct_target *target)
{
    return code_for(c, instance, target, false);
}

void ct_check_cuda(ct_compilation *c, const ct_instance *instance)
{
    if (checks_cuda(instance->module))
        (void)code_for(c, instance, &instance->module->target, true);
    else if (instance->signature->kind == CT_EXTERN_KERNEL)
        check_block_shape(c, instance);
}
