/* What the commands share: loading a source file. */
#include "command.h"
#include "files.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Far above the library's own limit; this one only stops an endless file. */
enum { SOURCE_LIMIT = 256 << 20 };

static const char *kernel_name_at(const void *module, int index)
{
    const cutile_kernel *kernel = cutile_module_kernel_at(module, index);
    return kernel ? cutile_kernel_signature(kernel)->name : NULL;
}

static const char *library_name_at(const void *unused, int index)
{
    (void)unused;
    return cutile_library_name(index);
}

exit_status find_kernel(const session *s, const command_line *line, const char *name,
                        cutile_kernel **kernel)
{
    *kernel = cutile_module_kernel(s->module, name);
    if (*kernel)
        return SUCCEEDED;
    print_error("%s has no kernel '%s'", line->operands[0], name);
    print_choices("Its kernels", kernel_name_at, s->module);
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
        print_choices("Its files", library_name_at, NULL);
        return MISUSED;
    }
    return *source ? SUCCEEDED : complain(MISUSED, "cannot read %s: %s", name, strerror(errno));
}

/* The caller frees the texts, even on failure. */
static exit_status read_cuda_files(const command_line *line, cutile_cuda_file *files)
{
    for (int i = 0; i < line->cuda_file_count; i++) {
        files[i].name = line->cuda_files[i];
        files[i].text = read_file(files[i].name, SOURCE_LIMIT, &files[i].length);
        if (!files[i].text)
            return complain(MISUSED, "cannot read %s: %s", files[i].name, strerror(errno));
    }
    return SUCCEEDED;
}

static exit_status compile_with(session *s, const command_line *line, bool deferred,
                                const cutile_cuda_file *cuda_files)
{
    cutile_compile_options options = {
        .size = sizeof options,
        .file_name = line->operands[0],
        .defines = line->defines,
        .define_count = deferred ? 0 : (size_t)line->define_count,
        .arch = line->arch,
        .precise = line->precise,
        .batch_invariant = line->batch_invariant,
        .deferred = deferred,
        .cuda_files = cuda_files,
        .cuda_file_count = (size_t)line->cuda_file_count,
        .cuda_options = line->cuda_options,
        .cuda_option_count = (size_t)line->cuda_option_count,
        .debug = line->debug,
        .checks = line->checks,
        .from_file = true,
    };
    char *source = NULL;
    TRY(read_source(options.file_name, &source, &options.source_length));
    exit_status status = s->device ? CALL(cutile_compile, s->device, source, &options, &s->module)
                                   : CALL(cutile_check, source, &options, &s->module);
    free(source);
    TRY(status);
    print_module_warnings(s->module);
    return SUCCEEDED;
}

static exit_status compile_source(session *s, const command_line *line, bool deferred)
{
    cutile_cuda_file *files = calloc((size_t)line->cuda_file_count + 1, sizeof *files);
    if (!files)
        return complain(REFUSED, "out of memory");
    exit_status status = read_cuda_files(line, files);
    if (status == SUCCEEDED)
        status = compile_with(s, line, deferred, files);
    for (int i = 0; i < line->cuda_file_count; i++)
        free((void *)files[i].text);
    free(files);
    return status;
}

exit_status parse_source(session *s, const command_line *line)
{
    return compile_source(s, line, true);
}

exit_status open_device(session *s, const command_line *line)
{
    TRY(CALL(cutile_device_open, line->device, &s->device));
    const char *reason = cutile_device_passed_over(s->device);
    if (reason)
        fprintf(stderr, "cutile: warning: a GPU was passed over: %s\n", reason);
    return SUCCEEDED;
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

exit_status cannot_write(const char *path)
{
    return complain(MISUSED, "cannot write %s: %s", path, strerror(errno));
}

exit_status locate_output(output_file *output, const char *path, const char *start,
                          const command_line *line)
{
    if (!output_locate(output, path))
        return cannot_write(path);
    bool is_source = output_is(output, line->operands[0]);
    for (int i = 0; i < line->cuda_file_count; i++)
        is_source |= output_is(output, line->cuda_files[i]);
    if (is_source)
        return complain(MISUSED, "writing %s would replace the source", path);
    if (output_is(output, line->ptxas))
        return complain(MISUSED, "writing %s would replace the assembler", path);
    /* NVRTC does not tell which files it reads. */
    if (line->cuda_file_count + line->cuda_option_count > 0 && output_holds_other(output, start))
        return complain(MISUSED,
                        "%s is not an earlier output, and the CUDA C++ may include it: remove it, "
                        "or choose another name",
                        path);
    return SUCCEEDED;
}

exit_status protect_imports(const session *s, const output_file *output)
{
    const cutile_import_file *file;
    for (int i = 0; (file = cutile_module_import(s->module, i)); i++)
        if (output_is(output, file->name))
            return complain(MISUSED, "writing %s would replace the source", file->name);
    return SUCCEEDED;
}

void end_session(session *s)
{
    cutile_module_destroy(s->module);
    cutile_device_destroy(s->device);
}
