/* Saved choices: one small text file each, named for a hash of its key. docs/tuning.md gives the
 * format. Files of version 1 must stay readable, so what goes into a key must never change. */
#include "jit/cuda/cuda.h"
#include "jit/folders.h"
#include "jit/tune/tune.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define HEADING "cutile tuning record "
#define CHECKSUM "checksum "

enum { VERSION = 1, HASH_DIGITS = 32, VECTOR_BYTES = 16, MOST_BYTES = 1 << 20 };

typedef struct {
    char digits[HASH_DIGITS + 1];
} hash;

static hash hash_of(const char *text, size_t length)
{
    XXH128_hash_t bits = XXH3_128bits(text, length);
    hash spelled;
    (void)snprintf(spelled.digits, sizeof spelled.digits, "%016" PRIx64 "%016" PRIx64,
                   (uint64_t)bits.high64, (uint64_t)bits.low64);
    return spelled;
}

/* ---- The key ---- */

static bool is_same_view(const cutile_tensor *a, const cutile_tensor *b)
{
    size_t size = (size_t)a->rank * sizeof(int64_t);
    return b && a->data == b->data && a->type == b->type && a->rank == b->rank &&
           memcmp(a->shape, b->shape, size) == 0 && memcmp(a->strides, b->strides, size) == 0;
}

static void describe_tensor(ct_compilation *c, ct_text *key, const ct_tuning *tuning, int p)
{
    const cutile_tensor *tensor = tuning->args[p].value.tensor;
    const ct_param_decl *params = tuning->signature->params;
    if (!tensor)
        return;
    ct_append(c, key, "tensor %s %s shape", params[p].name, cutile_dtype_name(tensor->type));
    for (int d = 0; d < tensor->rank; d++)
        ct_append(c, key, " %" PRId64, tensor->shape[d]);
    /* No access uses the stride of a dimension with one element, and frameworks differ on it. */
    ct_append(c, key, " strides");
    for (int d = 0; d < tensor->rank; d++)
        ct_append(c, key, " %" PRId64, tensor->shape[d] > 1 ? tensor->strides[d] : 0);
    if ((uintptr_t)tensor->data % VECTOR_BYTES != 0)
        ct_append(c, key, " unaligned");
    for (int q = 0; q < p && tensor->data; q++)
        if (params[q].mode != CT_SCALAR && is_same_view(tensor, tuning->args[q].value.tensor))
            ct_append(c, key, " is %s", params[q].name);
    ct_append(c, key, "\n");
}

static bool holds_floats(const ct_tuning *tuning, const ct_param_decl *param)
{
    int g = param->type_generic;
    if (g < 0)
        return ct_dtype_is_float(param->type);
    return tuning->given.mask >> g & 1 && ct_dtype_is_float((ct_dtype)tuning->given.values[g]);
}

/* Integer scalars may bound loops. Floats seldom do, and change from run to run. */
static void describe_arguments(ct_compilation *c, ct_text *key, const ct_tuning *tuning)
{
    for (int p = 0; p < tuning->signature->param_count; p++) {
        const cutile_arg *arg = &tuning->args[p];
        const char *name = tuning->signature->params[p].name;
        bool is_float = holds_floats(tuning, &tuning->signature->params[p]);
        if (arg->kind == CUTILE_ARG_TENSOR)
            describe_tensor(c, key, tuning, p);
        else if (arg->kind == CUTILE_ARG_INT && !is_float)
            ct_append(c, key, "scalar %s %" PRId64 "\n", name, arg->value.integer);
        else if (arg->kind == CUTILE_ARG_UINT && !is_float)
            ct_append(c, key, "scalar %s %" PRIu64 "\n", name, arg->value.unsigned_integer);
    }
}

static void describe_cuda(ct_compilation *c, ct_text *key, const cutile_module *module)
{
    cutile_compile_options given;
    ct_cuda_options(module, &given);
    for (size_t i = 0; i < given.cuda_file_count; i++)
        ct_append(c, key, "cuda file %s\n",
                  hash_of(given.cuda_files[i].text, given.cuda_files[i].length).digits);
    for (size_t i = 0; i < given.cuda_option_count; i++)
        ct_append(c, key, "cuda option %s\n",
                  hash_of(given.cuda_options[i], strlen(given.cuda_options[i])).digits);
}

static const char *make_key(ct_compilation *c, const ct_tuning *tuning, int arch)
{
    const cutile_kernel *kernel = tuning->kernel;
    const cutile_module *module = kernel->family->module;
    const cutile_device_info *info = &module->device->info;
    const ct_signature *signature = tuning->signature;
    ct_text key = {0};
    ct_append(c, &key, "kernel %s\nsource %s\n", signature->name,
              hash_of(module->source.text, module->source.length).digits);
    for (const ct_source *file = module->source.next; file; file = file->next)
        ct_append(c, &key, "import %s\n", hash_of(file->text, file->length).digits);
    if (ct_is_gpu(module->device))
        ct_append(c, &key, "device %s, %d SMs, sm_%d code\n", info->model, info->processors, arch);
    else
        ct_append(c, &key, "device cpu\n");
    if (module->precise)
        ct_append(c, &key, "precise\n");
    if (module->batch_invariant)
        ct_append(c, &key, "batch invariant\n");
    if (module->debug == CUTILE_DEBUG_FULL)
        ct_append(c, &key, "debug\n");
    describe_cuda(c, &key, module);
    for (int g = 0; g < signature->generic_count; g++) {
        if (!(tuning->given.mask >> g & 1))
            continue;
        const char *spelled = ct_generic_text(signature, g, tuning->given.values[g]);
        ct_append(c, &key, "given %s=%s\n", signature->generics[g].name,
                  spelled ? spelled : ct_format(c, "%" PRId64, tuning->given.values[g]));
    }
    if (kernel->hints.warps)
        ct_append(c, &key, "given " CT_WARPS_DEFINE "=%d\n", kernel->hints.warps);
    if (kernel->hints.stages)
        ct_append(c, &key, "given " CT_STAGES_DEFINE "=%d\n", kernel->hints.stages);
    if (kernel->split)
        ct_append(c, &key, "given " CT_SPLIT_DEFINE "=%d\n", kernel->split);
    describe_arguments(c, &key, tuning);
    return key.data;
}

/* ---- The place ---- */

/* Gives whether the record for that architecture's code exists. */
static bool locate_for(ct_compilation *c, ct_record *record, int arch)
{
    const ct_tuning *tuning = record->tuning;
    record->key = make_key(c, tuning, arch);
    if (record->folder)
        record->path = ct_format(c, "%s/%.64s-%s.tuning", record->folder, tuning->signature->name,
                                 hash_of(record->key, strlen(record->key)).digits);
    return record->folder && access(record->path, F_OK) == 0;
}

static void locate(ct_compilation *c, void *data)
{
    ct_record *record = data;
    const cutile_tune_options *options = &record->tuning->options;
    const cutile_module *module = record->tuning->kernel->family->module;
    record->folder =
        options->folder ? ct_format(c, "%s", options->folder) : ct_user_cache_folder(c, "tuning");
    /* Without wgmma, a GPU's own code is near enough to the first row's to take its choices. */
    bool may_borrow = options->mode != CUTILE_TUNE_AGAIN &&
                      module->target.arch == module->device->info.arch &&
                      !ct_has(&module->target, CT_HAS_WGMMA);
    if (locate_for(c, record, module->target.arch) || !may_borrow)
        return;
    if (!locate_for(c, record, ct_target_at(0)->arch))
        (void)locate_for(c, record, module->target.arch);
}

cutile_status ct_locate_record(ct_record *record, const ct_tuning *tuning, cutile_error **error)
{
    record->tuning = tuning;
    record->c = ct_compilation_create(&tuning->kernel->family->module->source);
    if (!record->c)
        return ct_no_memory(error);
    return ct_outcome_status(record->c, ct_compilation_run(record->c, locate, record), error);
}

void ct_release_record(ct_record *record)
{
    ct_compilation_destroy(record->c);
}

static cutile_status cannot(const char *action, const char *path, cutile_error **error)
{
    char reason[128];
    return ct_error(error, CUTILE_FILE_ERROR, "cannot %s %s: %s", action, path,
                    strerror_r(errno, reason, sizeof reason));
}

cutile_status ct_make_record_folder(const ct_record *record, cutile_error **error)
{
    char *folder = record->folder;
    if (!folder)
        return ct_error(error, CUTILE_FILE_ERROR,
                        "there is nowhere to save the choice: set CUTILE_CACHE_DIR or HOME");
    struct stat status;
    if (!ct_make_folders(folder) || stat(folder, &status) != 0)
        return cannot("create the folder", folder, error);
    errno = ENOTDIR;
    if (!S_ISDIR(status.st_mode) || access(folder, W_OK | X_OK) != 0)
        return cannot("write in", folder, error);
    return CUTILE_OK;
}

/* ---- Reading ---- */

static bool take_text(const char **text, const char *expected)
{
    bool matches = strncmp(*text, expected, strlen(expected)) == 0;
    *text += matches ? strlen(expected) : 0;
    return matches;
}

/* Passes a line that is `label` and a number. */
static bool take_number(const char **text, const char *label, uint64_t *number)
{
    if (!take_text(text, label) || **text < '0' || **text > '9')
        return false;
    char *end;
    *number = strtoull(*text, &end, 10);
    *text = end;
    return take_text(text, "\n");
}

static bool has_checksum(const char *text, size_t size)
{
    size_t line_size = strlen(CHECKSUM) + HASH_DIGITS + 1;
    if (size < line_size)
        return false;
    const char *line = text + size - line_size;
    return take_text(&line, CHECKSUM) && take_text(&line, hash_of(text, size - line_size).digits) &&
           take_text(&line, "\n");
}

static bool take_verdict(const ct_tuning *tuning, const char *text, ct_verdict *verdict)
{
    if (!take_text(&text, "choice"))
        return false;
    (void)take_text(&text, " ");
    const char *end = strchrnul(text, '\n');
    uint64_t tuned, defaults;
    if (!ct_parse_settings(tuning, text, end, &verdict->settings) ||
        !take_number(&end, "\npicoseconds ", &tuned) ||
        !take_number(&end, "default-picoseconds ", &defaults))
        return false;
    verdict->seconds = (double)tuned * 1e-12;
    verdict->default_seconds = (double)defaults * 1e-12;
    return true;
}

static bool is_blank(char letter)
{
    return letter == ' ' || letter == '\t';
}

/* Undoes what editors and checkouts do: a byte order mark, other line ends, empty lines, and blanks
 * around a line. There must be room for two more bytes. Gives the new size. */
static size_t tidy(char *text, size_t size)
{
    size_t kept = 0;
    text[size] = '\n';
    for (size_t at = strncmp(text, "\xef\xbb\xbf", 3) == 0 ? 3 : 0, start = 0; at <= size; at++) {
        if (text[at] != '\n' && text[at] != '\r') {
            if (kept > start || !is_blank(text[at]))
                text[kept++] = text[at];
            continue;
        }
        while (kept > start && is_blank(text[kept - 1]))
            kept--;
        if (kept > start)
            text[kept++] = '\n';
        start = kept;
    }
    text[kept] = '\0';
    return kept;
}

static cutile_status refuse_damaged(const ct_record *record, const char *symptom,
                                    cutile_error **error)
{
    return ct_error(error, CUTILE_FILE_ERROR,
                    "the tuning record %s is damaged: %s; remove it, or replace it with 'cutile "
                    "tune --again'",
                    record->path, symptom);
}

static cutile_status parse_record(const ct_record *record, const char *text, size_t size,
                                  ct_verdict *verdict, cutile_error **error)
{
    const char *rest = text;
    uint64_t version;
    bool has_heading = take_number(&rest, HEADING, &version) && version > 0;
    if (has_heading && version > VERSION)
        return ct_error(error, CUTILE_FILE_ERROR,
                        "the tuning record %s has format %" PRIu64
                        ", but cutile %s reads up to %d: "
                        "use a newer cutile, or another folder",
                        record->path, version, cutile_version(), VERSION);
    if (!verdict)
        return CUTILE_OK;
    if (!has_heading)
        return refuse_damaged(record, "its first line is not a record's, in UTF-8", error);
    if (!has_checksum(text, size))
        return refuse_damaged(record, "its checksum is wrong", error);
    if (!take_text(&rest, record->key))
        return refuse_damaged(record, "it is for another launch than its name says", error);
    if (!take_verdict(record->tuning, rest, verdict))
        return refuse_damaged(record, "its choice is not one that the kernel offers", error);
    return CUTILE_OK;
}

static cutile_status read_open_record(const ct_record *record, int file, ct_verdict *verdict,
                                      cutile_error **error)
{
    struct stat status;
    if (fstat(file, &status) != 0 || !S_ISREG(status.st_mode))
        return ct_error(error, CUTILE_FILE_ERROR, "the tuning record %s is not a regular file",
                        record->path);
    size_t wanted = status.st_size < MOST_BYTES ? (size_t)status.st_size : MOST_BYTES, size = 0;
    char *text = ct_heap_alloc(wanted + 2);
    if (!text)
        return ct_no_memory(error);
    ssize_t got = 1;
    while (size < wanted && (got = TEMP_FAILURE_RETRY(read(file, text + size, wanted - size))) > 0)
        size += (size_t)got;
    if (!has_checksum(text, size))
        size = tidy(text, size);
    cutile_status result = got < 0 ? cannot("read the tuning record", record->path, error)
                                   : parse_record(record, text, size, verdict, error);
    ct_heap_free(text);
    return result;
}

cutile_status ct_read_record(const ct_record *record, bool *exists, ct_verdict *verdict,
                             cutile_error **error)
{
    /* A cache that is missing, or closed to us, holds nothing. */
    struct stat status;
    *exists = record->path && stat(record->path, &status) == 0;
    if (!*exists)
        return CUTILE_OK;
    int file = open(record->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0) {
        *exists = errno != ENOENT;
        return *exists ? cannot("read the tuning record", record->path, error) : CUTILE_OK;
    }
    cutile_status result = read_open_record(record, file, verdict, error);
    close(file);
    return result;
}

/* ---- Writing ---- */

typedef struct {
    const ct_record *record;
    const ct_verdict *verdict;
    const char *settings;
    ct_text text;
    char *temporary;
} draft;

static void compose(ct_compilation *c, void *data)
{
    draft *d = data;
    ct_append(c, &d->text, HEADING "%d\n%schoice%s%s\n", VERSION, d->record->key,
              *d->settings ? " " : "", d->settings);
    ct_append(c, &d->text, "picoseconds %.0f\ndefault-picoseconds %.0f\nwriter cutile %s\n",
              d->verdict->seconds * 1e12, d->verdict->default_seconds * 1e12, cutile_version());
    ct_append(c, &d->text, CHECKSUM "%s\n", hash_of(d->text.data, d->text.length).digits);
    d->temporary = ct_format(c, "%s/.unfinished-XXXXXX", d->record->folder);
}

/* Closes the file. The folder, not the file, keeps a record private. */
static bool fill_file(int file, const ct_text *text)
{
    (void)fchmod(file, S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH);
    size_t size = 0;
    for (ssize_t put = 1; size < text->length && put > 0; size += put > 0 ? (size_t)put : 0)
        put = TEMP_FAILURE_RETRY(write(file, text->data + size, text->length - size));
    bool is_filled = size == text->length && fsync(file) == 0;
    int cause = errno;
    if (close(file) != 0)
        return false;
    errno = cause;
    return is_filled;
}

/* The lock keeps another writer, perhaps a newer one, from coming between the look and the rename.
 * Where a file system has no locks, the rename is still all or nothing. */
static cutile_status replace_unless_newer(const draft *d, cutile_error **error)
{
    const ct_record *record = d->record;
    int folder = open(record->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0)
        (void)TEMP_FAILURE_RETRY(flock(folder, LOCK_EX));
    bool exists;
    cutile_status status = ct_read_record(record, &exists, NULL, error);
    if (status == CUTILE_OK && rename(d->temporary, record->path) != 0)
        status = cannot("write the tuning record", record->path, error);
    if (folder >= 0) {
        (void)flock(folder, LOCK_UN); /* a forked child may share the descriptor */
        close(folder);
    }
    return status;
}

cutile_status ct_write_record(const ct_record *record, const ct_verdict *verdict,
                              const char *settings, cutile_error **error)
{
    draft d = {.record = record, .verdict = verdict, .settings = settings};
    CT_TRY(ct_outcome_status(record->c, ct_compilation_run(record->c, compose, &d), error));
    int file = mkostemp(d.temporary, O_CLOEXEC);
    if (file < 0)
        return cannot("write in", record->folder, error);
    cutile_status status = fill_file(file, &d.text)
                               ? replace_unless_newer(&d, error)
                               : cannot("write the tuning record", record->path, error);
    if (status != CUTILE_OK)
        (void)unlink(d.temporary);
    return status;
}
