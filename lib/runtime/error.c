#include "runtime/error.h"

#include "runtime/diagnostics.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MESSAGE_LIMIT = 4096, STRUCT_SIZE_LIMIT = 4096 };

struct cutile_error {
    cutile_status status;
    const char *message;             /* in this block, or in the list's */
    ct_diagnostic_list *diagnostics; /* NULL unless it is about the source */
    cutile_diagnostic first;         /* the first error among them */
};

/* Stands in when an error cannot be allocated. */
static const cutile_error out_of_memory = {.status = CUTILE_NO_MEMORY, .message = "out of memory"};

static char *without_last_newlines(char *text)
{
    for (size_t length = strlen(text); length > 0 && text[length - 1] == '\n';)
        text[--length] = '\0';
    return text;
}

static cutile_error *from_sentence(cutile_status status, const char *message)
{
    size_t size = strlen(message) + 1;
    cutile_error *error = ct_heap_alloc(sizeof *error + size);
    if (!error)
        return (cutile_error *)&out_of_memory;
    error->status = status;
    error->message = without_last_newlines(memcpy(error + 1, message, size));
    return error;
}

static cutile_error *from_diagnostics(cutile_status status, const ct_compilation *c)
{
    ct_diagnostic_list *list = ct_list_diagnostics(c);
    cutile_error *error = list ? ct_heap_alloc(sizeof *error) : NULL;
    if (!error) {
        ct_heap_free(list);
        return (cutile_error *)&out_of_memory;
    }
    error->status = status;
    error->message = without_last_newlines(list->text);
    error->diagnostics = list;
    for (int i = list->count - 1; i >= 0; i--)
        if (!error->first.file || list->at[i].severity == CUTILE_SEVERITY_ERROR)
            error->first = list->at[i];
    return error;
}

cutile_status ct_diagnostics_error(const ct_compilation *c, cutile_status status,
                                   cutile_error **error)
{
    if (error)
        *error = from_diagnostics(status, c);
    return status;
}

void ct_store_error(cutile_error **error, cutile_status status, const char *format, ...)
{
    if (!error)
        return;
    char message[MESSAGE_LIMIT];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    *error = from_sentence(status, message);
}

typedef struct {
    ct_loc loc;
    char message[MESSAGE_LIMIT];
} located_message;

static void report_located(ct_compilation *c, void *data)
{
    const located_message *located = data;
    ct_report(c, CT_ERROR, located->loc, "%s", located->message);
}

void ct_store_error_at(cutile_error **error, cutile_status status, const ct_source *source,
                       ct_loc loc, const char *format, ...)
{
    if (!error)
        return;
    located_message located = {.loc = loc};
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(located.message, sizeof located.message, format, arguments);
    va_end(arguments);

    ct_compilation *c = ct_compilation_create(source);
    if (c && ct_compilation_run(c, report_located, &located) == CT_REFUSED)
        *error = from_diagnostics(status, c);
    else
        *error = (cutile_error *)&out_of_memory;
    if (c)
        ct_compilation_destroy(c);
}

char *ct_heap_copy(const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = ct_heap_alloc(size);
    return copy ? memcpy(copy, text, size) : NULL;
}

cutile_status ct_pass_error(cutile_error *made, cutile_error **error)
{
    cutile_status status = cutile_error_status(made);
    if (error && made)
        *error = made;
    else
        cutile_error_destroy(made);
    return status;
}

cutile_status ct_outcome_status(const ct_compilation *c, ct_outcome outcome, cutile_error **error)
{
    if (outcome == CT_DONE)
        return CUTILE_OK;
    if (outcome == CT_OUT_OF_MEMORY)
        return ct_no_memory(error);
    return ct_diagnostics_error(
        c, outcome == CT_REFUSED ? CUTILE_PROGRAM_REFUSED : CUTILE_INTERNAL_ERROR, error);
}

static cutile_status read_size(const void *theirs, size_t *size, cutile_error **error)
{
    memcpy(size, theirs, sizeof *size);
    if (*size < sizeof *size || *size > STRUCT_SIZE_LIMIT)
        return ct_invalid(error, "a struct's 'size' field is %zu: set it to the struct's sizeof",
                          *size);
    return CUTILE_OK;
}

cutile_status ct_read_options(void *ours, size_t size, const void *theirs, cutile_error **error)
{
    if (!theirs)
        return CUTILE_OK;
    size_t their_size;
    CT_TRY(read_size(theirs, &their_size, error));
    for (size_t i = size; i < their_size; i++)
        if (((const unsigned char *)theirs)[i])
            return ct_invalid(error, "the options need a newer cutile than %s", cutile_version());
    memcpy(ours, theirs, their_size < size ? their_size : size);
    return CUTILE_OK;
}

cutile_status ct_write_sized(void *theirs, const void *ours, size_t size, cutile_error **error)
{
    size_t their_size;
    CT_TRY(read_size(theirs, &their_size, error));
    memset(theirs, 0, their_size);
    memcpy(theirs, ours, their_size < size ? their_size : size);
    memcpy(theirs, &their_size, sizeof their_size);
    return CUTILE_OK;
}

#define SPELL(number) #number
#define SPELL_VERSION(major, minor, patch) SPELL(major) "." SPELL(minor) "." SPELL(patch)

const char *cutile_version(void)
{
    return SPELL_VERSION(CUTILE_VERSION_MAJOR, CUTILE_VERSION_MINOR, CUTILE_VERSION_PATCH);
}

const char *cutile_status_name(cutile_status status)
{
    switch (status) {
    case CUTILE_OK:
        return "ok";
    case CUTILE_INVALID_ARGUMENT:
        return "invalid argument";
    case CUTILE_PROGRAM_REFUSED:
        return "program refused";
    case CUTILE_LAUNCH_REFUSED:
        return "launch refused";
    case CUTILE_NOT_PREPARED:
        return "not prepared";
    case CUTILE_ASSERT_FAILED:
        return "assert failed";
    case CUTILE_NO_DEVICE:
        return "no device";
    case CUTILE_DEVICE_ERROR:
        return "device error";
    case CUTILE_NO_MEMORY:
        return "out of memory";
    case CUTILE_INTERNAL_ERROR:
        return "internal error";
    case CUTILE_FILE_ERROR:
        return "file error";
    case CUTILE_NO_NVRTC:
        return "no NVRTC";
    case CUTILE_CHECK_FAILED:
        return "check failed";
    }
    return "unknown status";
}

cutile_status cutile_error_status(const cutile_error *error)
{
    return error ? error->status : CUTILE_OK;
}

const char *cutile_error_message(const cutile_error *error)
{
    return error ? error->message : "";
}

const char *cutile_error_file(const cutile_error *error)
{
    return error ? error->first.file : NULL;
}

int cutile_error_line(const cutile_error *error)
{
    return error ? error->first.line : 0;
}

int cutile_error_column(const cutile_error *error)
{
    return error ? error->first.column : 0;
}

const cutile_diagnostic *cutile_error_diagnostic(const cutile_error *error, int index)
{
    return error ? ct_listed_diagnostic(error->diagnostics, index) : NULL;
}

void cutile_error_destroy(cutile_error *error)
{
    if (!error || error == &out_of_memory)
        return;
    ct_heap_free(error->diagnostics);
    ct_heap_free(error);
}
