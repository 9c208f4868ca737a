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

static exit_status find_kernel(session *s, const command_line *line)
{
    cutile_kernel *kernel = cutile_module_kernel(s->module, line->operands[1]);
    if (kernel)
        return CALL(cutile_specialize, kernel, line->defines, (size_t)line->define_count,
                    &s->kernel);

    print_error("%s has no kernel '%s'", line->operands[0], line->operands[1]);
    int count = cutile_module_kernel_count(s->module);
    for (int i = 0; i < count; i++)
        fprintf(stderr, "%s%s%s", i == 0 ? "Its kernels: " : ", ",
                cutile_kernel_signature(cutile_module_kernel_at(s->module, i))->name,
                i == count - 1 ? "\n" : "");
    return MISUSED;
}

exit_status load_source(session *s, const command_line *line)
{
    bool names_kernel = line->operand_count > 1;
    cutile_compile_options options = {
        .size = sizeof options,
        .file_name = line->operands[0],
        .defines = line->defines,
        .define_count = names_kernel ? 0 : (size_t)line->define_count,
        .arch = line->arch,
        .precise = line->precise,
        .deferred = names_kernel,
    };
    char *source = read_file(options.file_name, SOURCE_LIMIT, &options.source_length);
    if (!source)
        return complain(MISUSED, "cannot read %s: %s", options.file_name, strerror(errno));
    exit_status status = s->device ? CALL(cutile_compile, s->device, source, &options, &s->module)
                                   : CALL(cutile_check, source, &options, &s->module);
    free(source);
    TRY(status);
    fputs(cutile_module_warnings(s->module), stderr);
    return names_kernel ? find_kernel(s, line) : SUCCEEDED;
}

void end_session(session *s)
{
    cutile_module_destroy(s->module);
    cutile_device_destroy(s->device);
}
