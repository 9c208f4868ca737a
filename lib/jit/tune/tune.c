/* cutile_tune: a saved choice if there is one, else a search. */
#include "jit/tune/tune.h"

#include <string.h>

static cutile_status read_tune_options(ct_tuning *tuning, const cutile_tune_options *given,
                                       cutile_error **error)
{
    cutile_tune_options *options = &tuning->options;
    CT_TRY(ct_read_options(options, sizeof *options, given, error));
    CT_TRY(CT_CHECK_RESERVED(options, error));
    if ((unsigned)options->mode > CUTILE_TUNE_UNSAVED)
        return ct_invalid(error, "unknown tuning mode %d", (int)options->mode);
    if (options->folder && !*options->folder)
        return ct_invalid(error, "the folder for tuning records has an empty name");
    return CUTILE_OK;
}

/* The defaults need not compile, nor suit the arguments, so this makes no instance. */
static cutile_status find_open_generics(ct_tuning *tuning, const ct_call *call,
                                        cutile_error **error)
{
    CT_TRY(ct_read_generics(tuning->kernel, call, &tuning->given, error));
    for (int g = 0; g < tuning->signature->generic_count; g++)
        if (tuning->signature->generics[g].choice_count > 0 && !(tuning->given.mask >> g & 1))
            tuning->listed |= UINT32_C(1) << g;
    tuning->open = tuning->signature->auto_generics & ~tuning->given.mask;
    return CUTILE_OK;
}

static cutile_status make_choice(const ct_tuning *tuning, const ct_verdict *verdict,
                                 cutile_choice_origin origin, const char *path,
                                 cutile_choice **choice, cutile_error **error)
{
    cutile_kernel *kernel = ct_handle_with(tuning, tuning->kernel->family, &verdict->settings);
    if (!kernel)
        return ct_no_memory(error);
    cutile_resources unused = {.size = sizeof unused};
    CT_TRY(cutile_query_resources(kernel, tuning->args, (size_t)tuning->signature->param_count,
                                  tuning->options.launch, &unused, error));

    char *settings = ct_format_settings(tuning->signature, &verdict->settings);
    size_t settings_size = settings ? strlen(settings) + 1 : 0;
    size_t path_size = path ? strlen(path) + 1 : 0;
    *choice = settings ? ct_heap_alloc(sizeof **choice + settings_size + path_size) : NULL;
    if (*choice) {
        char *strings = (char *)(*choice + 1);
        **choice = (cutile_choice){
            .kernel = kernel,
            .settings = memcpy(strings, settings, settings_size),
            .path = path ? memcpy(strings + settings_size, path, path_size) : NULL,
            .origin = origin,
            .seconds = verdict->seconds,
            .default_seconds = verdict->default_seconds,
        };
    }
    ct_heap_free(settings);
    return *choice ? CUTILE_OK : ct_no_memory(error);
}

/* The search took time, so a failure to save still tells its result. */
static cutile_status save(const ct_record *record, const ct_verdict *verdict, const char *settings,
                          cutile_error **error)
{
    cutile_error *problem = NULL;
    cutile_status status = ct_write_record(record, verdict, settings, &problem);
    if (status != CUTILE_OK)
        ct_store_error(error, status, "%s\nThe choice, which is not saved, was '%s'.",
                       cutile_error_message(problem), settings);
    cutile_error_destroy(problem);
    return status;
}

/* Saves the choice unless `record` is NULL. */
static cutile_status search(const ct_tuning *tuning, const ct_record *record,
                            cutile_choice **choice, cutile_error **error)
{
    const cutile_module *module = tuning->kernel->family->module;
    if (module->frozen)
        return ct_error_at(error, CUTILE_NOT_PREPARED, &module->source, tuning->signature->loc,
                           "the module is frozen, so '%s' cannot be tuned",
                           tuning->signature->name);
    if (record)
        CT_TRY(ct_make_record_folder(record, error));
    cutile_launch_options launch = {0};
    CT_TRY(ct_read_options(&launch, sizeof launch, tuning->options.launch, error));
    CT_TRY(cutile_synchronize(module->device, launch.stream, error));

    ct_verdict verdict;
    CT_TRY(ct_search(tuning, &verdict, error));
    CT_TRY(make_choice(tuning, &verdict, CUTILE_FROM_SEARCH, record ? record->path : NULL, choice,
                       error));
    return record ? save(record, &verdict, (*choice)->settings, error) : CUTILE_OK;
}

static cutile_status use_record(const ct_tuning *tuning, const ct_record *record,
                                cutile_choice **choice, cutile_error **error)
{
    bool exists, is_replaced = tuning->options.mode == CUTILE_TUNE_AGAIN;
    ct_verdict saved;
    CT_TRY(ct_read_record(record, &exists, is_replaced ? NULL : &saved, error));
    if (exists && !is_replaced) {
        /* A choice that another release of the compiler made may no longer fit the device. */
        cutile_error *problem = NULL;
        cutile_status status =
            make_choice(tuning, &saved, CUTILE_FROM_RECORD, record->path, choice, &problem);
        if (status != CUTILE_PROGRAM_REFUSED)
            return ct_pass_error(problem, error);
        cutile_error_destroy(problem);
    }
    if (tuning->options.mode == CUTILE_TUNE_NEVER)
        return make_choice(tuning, &(ct_verdict){0}, CUTILE_FROM_DEFAULTS, NULL, choice, error);
    return search(tuning, record, choice, error);
}

cutile_status cutile_tune(cutile_kernel *kernel, const cutile_arg *args, size_t arg_count,
                          const cutile_tune_options *options, cutile_choice **choice,
                          cutile_error **error)
{
    CT_DEFAULT_MODES();
    CT_REQUIRE(choice, error);
    *choice = NULL;
    CT_TRY(ct_require_compiler(kernel, error));
    CT_TRY(ct_require_device(kernel, error));
    ct_tuning tuning = {.kernel = kernel, .signature = kernel->family->signature};
    CT_TRY(read_tune_options(&tuning, options, error));
    ct_call call = {
        .source = &kernel->family->module->source, .signature = tuning.signature, .args = args};
    CT_TRY(ct_check_forms(&call, arg_count, error));
    tuning.args = call.args;
    CT_TRY(find_open_generics(&tuning, &call, error));
    if (tuning.options.mode == CUTILE_TUNE_UNSAVED)
        return search(&tuning, NULL, choice, error);

    ct_record record = {0};
    cutile_status status = ct_locate_record(&record, &tuning, error);
    if (status == CUTILE_OK)
        status = use_record(&tuning, &record, choice, error);
    ct_release_record(&record);
    if (status != CUTILE_OK) {
        cutile_choice_destroy(*choice);
        *choice = NULL;
    }
    return status;
}

void cutile_choice_destroy(cutile_choice *choice)
{
    ct_heap_free(choice);
}
