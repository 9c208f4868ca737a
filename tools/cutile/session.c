/* What the commands share: reporting errors, and loading a source file. */
#include "command.h"
#include "files.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Far above the library's own limit; this one only stops an endless file. */
enum { SOURCE_LIMIT = 256 << 20 };

void print_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fputs("cutile: error: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
}

exit_status report(cutile_error *error)
{
    if (!error)
        return SUCCEEDED;
    if (cutile_error_file(error))
        fprintf(stderr, "%s\n", cutile_error_message(error));
    else
        print_error("%s", cutile_error_message(error));
    cutile_status status = cutile_error_status(error);
    cutile_error_destroy(error);
    return status == CUTILE_INVALID_ARGUMENT || status == CUTILE_FILE_ERROR ? MISUSED : REFUSED;
}

exit_status find_kernel(const session *s, const command_line *line, const char *name,
                        cutile_kernel **kernel)
{
    *kernel = cutile_module_kernel(s->module, name);
    if (*kernel)
        return SUCCEEDED;
    print_error("%s has no kernel '%s'", line->operands[0], name);
    int count = cutile_module_kernel_count(s->module);
    for (int i = 0; i < count; i++)
        fprintf(stderr, "%s%s%s", i == 0 ? "Its kernels: " : ", ",
                cutile_kernel_signature(cutile_module_kernel_at(s->module, i))->name,
                i == count - 1 ? "\n" : "");
    return MISUSED;
}

/* `name` is a path, or "library:NAME". The caller frees `*source`. */
static exit_status read_source(const char *name, char **source, size_t *length)
{
    static const char prefix[] = "library:";
    if (strncmp(name, prefix, strlen(prefix)) != 0) {
        *source = read_file(name, SOURCE_LIMIT, length);
    } else if (cutile_library_source(name + strlen(prefix))) {
        *source = strdup(cutile_library_source(name + strlen(prefix)));
    } else {
        print_error("the kernel library has no file '%s'", name + strlen(prefix));
        for (int i = 0; cutile_library_name(i); i++)
            fprintf(stderr, "%s%s", i == 0 ? "Its files: " : ", ", cutile_library_name(i));
        fputc('\n', stderr);
        return MISUSED;
    }
    return *source ? SUCCEEDED : complain(MISUSED, "cannot read %s: %s", name, strerror(errno));
}

static exit_status compile_source(session *s, const command_line *line, bool deferred)
{
    cutile_compile_options options = {
        .size = sizeof options,
        .file_name = line->operands[0],
        .defines = line->defines,
        .define_count = deferred ? 0 : (size_t)line->define_count,
        .arch = line->arch,
        .precise = line->precise,
        .deferred = deferred,
    };
    char *source = NULL;
    TRY(read_source(options.file_name, &source, &options.source_length));
    exit_status status = s->device ? CALL(cutile_compile, s->device, source, &options, &s->module)
                                   : CALL(cutile_check, source, &options, &s->module);
    free(source);
    TRY(status);
    fputs(cutile_module_warnings(s->module), stderr);
    return SUCCEEDED;
}

exit_status parse_source(session *s, const command_line *line)
{
    return compile_source(s, line, true);
}

exit_status load_source(session *s, const command_line *line)
{
    if (line->operand_count == 1)
        return compile_source(s, line, false);
    TRY(parse_source(s, line));
    cutile_kernel *kernel;
    TRY(find_kernel(s, line, line->operands[1], &kernel));
    return CALL(cutile_specialize, kernel, line->defines, (size_t)line->define_count, &s->kernel);
}

void end_session(session *s)
{
    cutile_module_destroy(s->module);
    cutile_device_destroy(s->device);
}
