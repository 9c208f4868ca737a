#include "jit/imports.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "parse/report.h"
#include "parse/source_limits.h"
#include "runtime/artifact/wire.h"

typedef struct {
    dev_t device;
    ino_t inode;
    ct_source source;
} disk_file;

typedef struct {
    cutile_module *module;
    const cutile_compile_options *options;
    CT_LIST(disk_file) read;
} finder;

cutile_status ct_check_import_options(const cutile_compile_options *options, cutile_error **error)
{
    for (size_t i = 0; i < options->import_file_count; i++)
        if (!options->import_files || !options->import_files[i].path ||
            !options->import_files[i].text)
            return ct_invalid(error, "import file %zu needs a path and a text", i);
    for (size_t i = 0; i < options->import_folder_count; i++)
        if (!options->import_folders || !options->import_folders[i] || !*options->import_folders[i])
            return ct_invalid(error, "import folder %zu is NULL or empty", i);
    if (options->from_file && !options->file_name)
        return ct_invalid(error, "from_file needs a file_name");
    return CUTILE_OK;
}

static bool find_in_library(ct_compilation *c, ct_import *import)
{
    const char *text = cutile_library_source(import->written);
    if (text) {
        import->path = "";
        import->found = (ct_source){.name = ct_format(c, "library:%s", import->written),
                                    .text = text,
                                    .length = strlen(text)};
        return true;
    }
    ct_text names = {0};
    for (int i = 0; cutile_library_name(i); i++)
        ct_append(c, &names, "%s%s", i ? ", " : "", cutile_library_name(i));
    ct_source_error(c, import->loc,
                    "the kernel library has no file '%s'; it has %s. A file of your own goes in "
                    "quotes, as in 'import \"%s.tile\";'",
                    import->written, names.data, import->written);
    return false;
}

static bool leads_up(const char *path)
{
    return strncmp(path, "..", 2) == 0 && (path[2] == '/' || path[2] == '\0');
}

/* Without ".", repeated slashes, or any ".." but those at the start. */
static const char *normalised(ct_compilation *c, const char *path)
{
    char *result = ct_alloc(c, strlen(path) + 2, 1), *end = result;
    if (*path == '/')
        *end++ = '/';
    char *floor = end;
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (leads_up(path) && end > floor) {
            for (end--; end > floor && end[-1] != '/';)
                end--;
        } else if (length > 1 || *path != '.') {
            end = mempcpy(end, path, length);
            *end++ = '/';
            floor = leads_up(path) ? end : floor;
        }
    }
    end[end > result ? -1 : 0] = '\0';
    return result;
}

static const char *beside(ct_compilation *c, const char *file, const char *path)
{
    const char *slash = *path == '/' ? NULL : strrchr(file, '/');
    return ct_format(c, "%.*s%s", slash ? (int)(slash + 1 - file) : 0, file, path);
}

static const char *copy_of(ct_compilation *c, const char *text, size_t length)
{
    return memcpy(ct_alloc(c, length + 1, 1), text, length);
}

static bool find_given(ct_compilation *c, const cutile_compile_options *options, ct_import *import)
{
    for (size_t i = 0; i < options->import_file_count; i++) {
        const cutile_import_file *file = &options->import_files[i];
        if (strcmp(normalised(c, file->path), import->path) != 0)
            continue;
        size_t length = file->length ? file->length : strlen(file->text);
        import->found =
            (ct_source){.name = ct_format(c, "%s", file->name ? file->name : import->path),
                        .text = copy_of(c, file->text, length),
                        .length = length};
        return true;
    }
    return false;
}

static bool cannot_read(ct_compilation *c, const ct_import *import, const char *name, int cause)
{
    char reason[128];
    if (cause == ENOMEM)
        ct_run_out_of_memory(c);
    if (cause == EFBIG)
        ct_source_error(c, import->loc,
                        "%s is too long: a source and its imports can have %d bytes", name,
                        CT_MAX_SOURCE_BYTES);
    else
        ct_source_error(c, import->loc, "cannot read %s: %s", name,
                        cause == EINVAL ? "it is not a regular file"
                                        : strerror_r(cause, reason, sizeof reason));
    return false;
}

/* `real` has no links. A file that two paths lead to keeps its first name, and so is one file. */
static bool read_from_disk(ct_compilation *c, finder *f, ct_import *import, const char *name,
                           const char *real)
{
    struct stat status;
    if (stat(real, &status) != 0)
        return cannot_read(c, import, name, errno);
    for (int i = 0; i < f->read.count; i++) {
        if (f->read.at[i].device == status.st_dev && f->read.at[i].inode == status.st_ino) {
            import->found = f->read.at[i].source;
            return true;
        }
    }
    if (!S_ISREG(status.st_mode))
        return cannot_read(c, import, name, S_ISDIR(status.st_mode) ? EISDIR : EINVAL);
    if (status.st_size > CT_MAX_SOURCE_BYTES)
        return cannot_read(c, import, name, EFBIG);
    int file = open(real, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
    size_t length = 0;
    char *text = file >= 0 ? ct_read_whole(file, &length) : NULL;
    int cause = errno;
    if (file >= 0)
        close(file);
    if (!text)
        return cannot_read(c, import, name, cause);
    ct_defer(c, ct_heap_free, text);
    import->found = (ct_source){.name = name, .text = copy_of(c, text, length), .length = length};
    CT_PUSH(c, f->read, ((disk_file){status.st_dev, status.st_ino, import->found}));
    return true;
}

static const char *real_path(ct_compilation *c, const char *path)
{
    char real[PATH_MAX];
    return realpath(path, real) ? ct_format(c, "%s", real) : NULL;
}

static bool is_in_folders(ct_compilation *c, const cutile_compile_options *options,
                          const char *real)
{
    for (size_t i = 0; i < options->import_folder_count; i++) {
        const char *folder = real_path(c, options->import_folders[i]);
        size_t length = folder ? strlen(folder) : 0;
        if (folder && strncmp(real, folder, length) == 0 &&
            (length == 1 || real[length] == '/' || real[length] == '\0'))
            return true;
    }
    return false;
}

static bool find_in_folders(ct_compilation *c, finder *f, ct_import *import)
{
    const cutile_compile_options *options = f->options;
    const char *name = NULL, *real = NULL;
    /* The disk is not asked, so that a source cannot learn which files exist outside. */
    bool is_outside = *import->path == '/' || leads_up(import->path);
    ct_text tried = {0};
    for (size_t i = 0; !is_outside && i < options->import_folder_count; i++) {
        const char *folder = options->import_folders[i];
        const char *candidate = ct_format(
            c, "%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/", import->path);
        const char *found = real_path(c, candidate);
        if (!found && errno != ENOENT && errno != ENOTDIR)
            return cannot_read(c, import, candidate, errno);
        ct_append(c, &tried, "%s%s", i ? " or " : "", candidate);
        if (found && real && strcmp(found, real) != 0) {
            ct_source_error(c, import->loc, "\"%s\" could be %s or %s; rename one of them",
                            import->written, name, candidate);
            return false;
        }
        if (found && !real) {
            name = candidate;
            real = found;
            is_outside = !is_in_folders(c, options, real);
        }
    }
    if (is_outside) {
        ct_source_error(c, import->loc, "\"%s\" leads outside the folders that the host has named",
                        import->written);
        return false;
    }
    return real ? read_from_disk(c, f, import, name, real)
                : cannot_read(c, import, tried.data, ENOENT);
}

static bool find_file(ct_compilation *c, finder *f, ct_import *import)
{
    const cutile_compile_options *options = f->options;
    if (find_given(c, options, import))
        return true;
    if (options->from_file) {
        const char *name = beside(c, options->file_name, import->path), *real = real_path(c, name);
        if (real)
            return read_from_disk(c, f, import, name, real);
        if (errno != ENOENT || options->import_folder_count == 0)
            return cannot_read(c, import, name, errno);
    }
    if (options->import_folder_count > 0)
        return find_in_folders(c, f, import);
    ct_source_error(c, import->loc,
                    "the host has named no file \"%s\"; source that is passed as text can import "
                    "only the files and folders that are passed with it",
                    import->path);
    return false;
}

static bool find(ct_compilation *c, void *data, ct_import *import)
{
    finder *f = data;
    cutile_module *module = f->module;
    if (import->is_library)
        return find_in_library(c, import);
    if (!*import->written || strlen(import->written) >= PATH_MAX) {
        ct_source_error(c, import->loc, "this path is %s", *import->written ? "too long" : "empty");
        return false;
    }
    import->path = normalised(c, beside(c, import->beside, import->written));
    for (int i = 0; i < module->imports.count; i++) {
        const cutile_import_file *known = &module->imports.at[i];
        if (strcmp(known->path, import->path) == 0) {
            import->found =
                (ct_source){.name = known->name, .text = known->text, .length = known->length};
            return true;
        }
    }
    if (!find_file(c, f, import))
        return false;
    CT_PUSH(c, module->imports,
            ((cutile_import_file){import->path, import->found.text, import->found.length,
                                  import->found.name}));
    return true;
}

ct_importer ct_create_importer(cutile_module *module, const cutile_compile_options *options)
{
    finder *f = CT_NEW(module->c, finder);
    *f = (finder){.module = module, .options = options};
    return (ct_importer){.source = &module->source, .find = find, .data = f};
}

const cutile_import_file *cutile_module_import(const cutile_module *module, int index)
{
    return module && index >= 0 && index < module->imports.count ? &module->imports.at[index]
                                                                 : NULL;
}
