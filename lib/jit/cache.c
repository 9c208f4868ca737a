/* An entry is a file named for its key, in one of 16 folders that each hold their share of the
 * limit, so that trimming reads few names. Writers rename, readers check, and nobody locks. */
#include "jit/cache.h"
#include "jit/assembler.h"
#include "jit/cuda/cuda.h"
#include "jit/folders.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SHARDS = 16, NAME_DIGITS = 2 * CT_HASH_BYTES, DEFAULT_MEGABYTES = 256 };

static void find_default_folder(ct_compilation *c, void *folder)
{
    *(const char **)folder = ct_user_cache_folder(c, "code");
}

static cutile_status read_limit(uint64_t *bytes, cutile_error **error)
{
    const char *text = secure_getenv("CUTILE_CACHE_MB");
    *bytes = (uint64_t)DEFAULT_MEGABYTES << 20;
    if (!text || !*text)
        return CUTILE_OK;
    size_t digits = strspn(text, "0123456789");
    if (text[digits] || digits > 12)
        return ct_invalid(error, "CUTILE_CACHE_MB must be a whole number, not '%s'", text);
    *bytes = strtoull(text, NULL, 10) << 20;
    return CUTILE_OK;
}

cutile_status ct_choose_cache(cutile_module *module, const cutile_compile_options *options,
                              cutile_error **error)
{
    const char *folder = options->cache_folder;
    if (folder && !*folder)
        return ct_invalid(error, "the cache folder has an empty name");
    if (options->uncached || !module->device || !ct_is_gpu(module->device))
        return CUTILE_OK;
    module->cache_bytes = options->cache_bytes;
    if (!module->cache_bytes)
        CT_TRY(read_limit(&module->cache_bytes, error));
    ct_compilation *c = module->c;
    if (!folder)
        CT_TRY(ct_outcome_status(c, ct_compilation_run(c, find_default_folder, (void *)&folder),
                                 error));
    if (folder && module->cache_bytes && !(module->cache_folder = ct_heap_copy(folder)))
        return ct_no_memory(error);
    return CUTILE_OK;
}

/* ---- The key ---- */

/* All that generated code and its warnings depend on. */
typedef struct {
    ct_blob compiler, source;
    const char *file_name, *kernel;
    int import_count, path_count;
    ct_stored_import *imports;
    const char *const *import_paths;
    int64_t generics[CT_MAX_GENERICS];
    uint32_t given; /* the generics that are set: for a config space, not all of them */
    ct_variant_key key;
    ct_hints hints;
    ct_target target;
    bool precise, batch_invariant;
    cutile_debug_level debug;
    const char *source_path, *assembler;
    int compute_capability, driver_version;
    /* NVRTC's own output stands for the C++ files, their headers and their options. */
    ct_cuda_code cuda;

    const ct_instance *instance;
    ct_cache_key *hashed;
} recipe;

static const ct_field recipe_fields[] = {
    CT_FIELD(1, recipe, compiler, .kind = CT_WIRE_BLOB),
    CT_FIELD(2, recipe, source, .kind = CT_WIRE_BLOB),
    CT_FIELD(3, recipe, file_name, .kind = CT_WIRE_TEXT),
    CT_FIELD(4, recipe, kernel, .kind = CT_WIRE_TEXT),
    CT_ARRAY_FIELD(5, recipe, generics, .kind = CT_WIRE_NUMBER),
    CT_FIELD(6, recipe, key, .kind = CT_WIRE_STRUCT, .fields = ct_key_fields),
    CT_FIELD(7, recipe, hints, .kind = CT_WIRE_STRUCT, .fields = ct_hint_fields),
    CT_FIELD(8, recipe, target.arch, .kind = CT_WIRE_NUMBER),
    CT_FIELD(9, recipe, target.shared_limit, .kind = CT_WIRE_NUMBER),
    CT_FIELD(10, recipe, precise, .kind = CT_WIRE_BOOL),
    CT_FIELD(11, recipe, debug, .kind = CT_WIRE_NUMBER),
    CT_FIELD(12, recipe, source_path, .kind = CT_WIRE_TEXT),
    CT_FIELD(13, recipe, cuda.nvrtc_version, .kind = CT_WIRE_NUMBER),
    CT_FIELD(14, recipe, cuda.ptx, .kind = CT_WIRE_TEXT),
    CT_FIELD(15, recipe, cuda.entry, .kind = CT_WIRE_TEXT),
    CT_FIELD(16, recipe, assembler, .kind = CT_WIRE_TEXT),
    CT_FIELD(17, recipe, compute_capability, .kind = CT_WIRE_NUMBER),
    CT_FIELD(18, recipe, driver_version, .kind = CT_WIRE_NUMBER),
    CT_FIELD(19, recipe, target.processors, .kind = CT_WIRE_NUMBER),
    CT_FIELD(20, recipe, given, .kind = CT_WIRE_NUMBER),
    CT_FIELD(21, recipe, batch_invariant, .kind = CT_WIRE_BOOL),
    CT_LIST_FIELD(31, recipe, import_paths, path_count, .kind = CT_WIRE_TEXT),
    CT_LIST_FIELD(30, recipe, imports, import_count, .kind = CT_WIRE_STRUCT,
                  .fields = ct_import_fields),
    {0},
};
static const ct_file_format recipe_format = {"\211ctkey \n", 1, recipe_fields};

static bool holds_this_code(const struct dl_phdr_info *object)
{
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            (uintptr_t)holds_this_code - object->dlpi_addr - segment->p_vaddr < segment->p_memsz)
            return true;
    }
    return false;
}

/* The linker's hash of the library, which has MLIR, LLVM and libdevice inside it. */
static int find_build_id(struct dl_phdr_info *object, size_t size, void *found)
{
    (void)size;
    if (!holds_this_code(object))
        return 0;
    for (int i = 0; i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        const char *at = (const char *)(object->dlpi_addr + segment->p_vaddr);
        const char *end = segment->p_type == PT_NOTE ? at + segment->p_memsz : at;
        while (at + sizeof(ElfW(Nhdr)) <= end) {
            const ElfW(Nhdr) *note = (const void *)at;
            const char *owner = (const char *)(note + 1),
                       *value = owner + ((note->n_namesz + 3) & ~3U);
            if (note->n_type == NT_GNU_BUILD_ID && note->n_namesz == sizeof "GNU" &&
                strcmp(owner, "GNU") == 0)
                *(ct_blob *)found = (ct_blob){value, note->n_descsz};
            at = value + ((note->n_descsz + 3) & ~3U);
        }
    }
    return 1;
}

static void hash_recipe(ct_compilation *c, void *data)
{
    recipe *r = data;
    r->imports = ct_store_imports(c, &r->instance->module->source, &r->import_count);
    ct_codegen_options options = ct_options_for(c, r->instance, r->target);
    r->source_path = options.source_path;
    r->import_paths = options.import_paths;
    r->path_count = r->import_paths ? r->import_count : 0;
    if (ct_needs_cuda(ct_instance_ir(r->instance)))
        r->cuda = *ct_cuda_code_for(c, r->instance, &r->target);
    ct_hash(ct_encode(c, &recipe_format, r), r->hashed->hash);
}

static bool make_key(ct_compilation *c, const ct_instance *instance, const ct_launch_class *class,
                     ct_cache_key *key)
{
    const cutile_module *module = instance->module;
    if (!module->cache_folder)
        return false;
    recipe r = {
        .source = {module->source.text, module->source.length},
        .file_name = module->source.name,
        .kernel = ct_instance_ir(instance)->name,
        .given = class->given.mask,
        .key = class->key,
        .hints = class->hints,
        .target = class->target,
        .precise = module->precise,
        .batch_invariant = module->batch_invariant,
        .debug = module->debug,
        .assembler = ct_assembler_version(),
        .compute_capability = module->device->info.compute_capability,
        .driver_version = module->device->driver_version,
        .instance = instance,
        .hashed = key,
    };
    memcpy(r.generics, class->given.values, sizeof r.generics);
    (void)dl_iterate_phdr(find_build_id, &r.compiler);
    return r.compiler.size > 0 && ct_compilation_run(c, hash_recipe, &r) == CT_DONE;
}

bool ct_make_cache_key(ct_compilation *c, const ct_instance *instance, const ct_variant *variant,
                       ct_cache_key *key)
{
    ct_launch_class class = {.given = instance->generics,
                             .key = variant->key,
                             .hints = variant->hints,
                             .target = instance->module->target};
    return make_key(c, instance, &class, key);
}

bool ct_make_space_key(ct_compilation *c, const ct_config_space *space, ct_cache_key *key)
{
    return make_key(c, space->base, &space->class, key);
}

/* ---- Entries ---- */

static const ct_field candidate_fields[] = {
    CT_ARRAY_FIELD(1, ct_candidate, widths, .kind = CT_WIRE_NUMBER),
    CT_FIELD(2, ct_candidate, hints, .kind = CT_WIRE_STRUCT, .fields = ct_hint_fields),
    CT_FIELD(3, ct_candidate, cost, .kind = CT_WIRE_STRUCT, .fields = ct_cost_fields),
    {0},
};

static const ct_field entry_fields[] = {
    CT_FIELD(1, ct_cache_entry, key, .kind = CT_WIRE_BLOB),
    CT_FIELD(2, ct_cache_entry, image, .kind = CT_WIRE_STRUCT, .fields = ct_image_fields),
    CT_FIELD(3, ct_cache_entry, warnings, .kind = CT_WIRE_TEXT),
    CT_FIELD(4, ct_cache_entry, cubin, .kind = CT_WIRE_BLOB),
    CT_LIST_FIELD(5, ct_cache_entry, candidates, candidate_count, .kind = CT_WIRE_STRUCT,
                  .fields = candidate_fields),
    {0},
};
static const ct_file_format entry_format = {"\211ctcode\n", 1, entry_fields};

typedef struct {
    char text[NAME_DIGITS + 32]; /* with room for a temporary file's ending */
} file_name;

static file_name name_of(const ct_cache_key *key)
{
    file_name name;
    for (size_t i = 0; i < CT_HASH_BYTES; i++)
        (void)snprintf(name.text + 2 * i, 3, "%02x", key->hash[i]);
    return name;
}

/* Entries are code, so nothing is used that another user could have written. */
static int open_private(int folder, const char *name, int flags)
{
    int file = openat(folder, name, O_RDONLY | O_CLOEXEC | O_NONBLOCK | flags);
    struct stat status;
    if (file < 0 || (fstat(file, &status) == 0 && status.st_uid == geteuid() &&
                     !(status.st_mode & (S_IWGRP | S_IWOTH))))
        return file;
    close(file);
    return -1;
}

static int open_shard(const cutile_module *module, const file_name *name, bool create)
{
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/%c", module->cache_folder, name->text[0]) >=
            (int)sizeof path ||
        (create && !ct_make_folders(path)))
        return -1;
    return open_private(AT_FDCWD, path, O_DIRECTORY | O_NOFOLLOW);
}

bool ct_read_cache(ct_compilation *c, const cutile_module *module, const ct_cache_key *key,
                   ct_cache_entry *entry)
{
    file_name name = name_of(key);
    int shard = open_shard(module, &name, false);
    if (shard < 0)
        return false;
    int file = open_private(shard, name.text, O_NOFOLLOW);
    close(shard);
    if (file < 0)
        return false;
    size_t size = 0;
    void *data = ct_read_whole(file, &size);
    (void)futimens(file, NULL); /* trimming spares what was used lately */
    close(file);

    *entry = (ct_cache_entry){0};
    bool is_sound = data && ct_decode(c, &entry_format, (ct_blob){data, size}, name.text, entry,
                                      NULL) == CUTILE_OK;
    ct_heap_free(data);
    return is_sound && entry->key.size == sizeof key->hash &&
           memcmp(entry->key.data, key->hash, sizeof key->hash) == 0;
}

typedef struct {
    file_name name;
    uint64_t bytes;
    struct timespec used;
} resident;

typedef struct {
    ct_cache_entry entry;
    file_name name;
    int shard;
    uint64_t limit; /* of the shard */
} insertion;

static int newest_first(const void *a, const void *b)
{
    struct timespec x = ((const resident *)a)->used, y = ((const resident *)b)->used;
    if (x.tv_sec != y.tv_sec)
        return x.tv_sec < y.tv_sec ? 1 : -1;
    return (x.tv_nsec < y.tv_nsec) - (x.tv_nsec > y.tv_nsec);
}

/* An entry, or a temporary file that a killed writer may have left. Other files are left alone. */
static bool is_ours(const char *name)
{
    return strspn(name, "0123456789abcdef") == NAME_DIGITS && strlen(name) < sizeof(file_name) &&
           (!name[NAME_DIGITS] || strncmp(name + NAME_DIGITS, ".part", strlen(".part")) == 0);
}

static void close_listing(void *listing)
{
    closedir(listing);
}

/* Removes the entries that were used longest ago, until the rest take at most `room` bytes. */
static void trim(ct_compilation *c, int shard, uint64_t room)
{
    int copy = openat(shard, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    DIR *listing = copy >= 0 ? fdopendir(copy) : NULL;
    if (!listing) {
        if (copy >= 0)
            close(copy);
        return;
    }
    ct_defer(c, close_listing, listing);
    CT_LIST(resident) residents = {0};
    struct stat status;
    for (const struct dirent *file; (file = readdir(listing));) {
        if (!is_ours(file->d_name) ||
            fstatat(shard, file->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            continue;
        resident found = {.bytes = (uint64_t)status.st_size, .used = status.st_mtim};
        memcpy(found.name.text, file->d_name, strlen(file->d_name));
        CT_PUSH(c, residents, found);
    }
    if (residents.count > 0)
        qsort(residents.at, (size_t)residents.count, sizeof(resident), newest_first);
    uint64_t total = 0;
    for (int i = 0; i < residents.count; i++) {
        total += residents.at[i].bytes;
        if (total > room)
            (void)unlinkat(shard, residents.at[i].name.text, 0);
    }
}

/* Writing past the process's limit on a file's size would raise a fatal signal. */
static bool may_write(size_t size)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && size <= limit.rlim_cur;
}

/* There is no fsync, as the checksum finds an entry that a crash left unfinished. */
static void insert(ct_compilation *c, void *data)
{
    const insertion *job = data;
    ct_blob bytes = ct_encode(c, &entry_format, &job->entry);
    if (bytes.size > job->limit || !may_write(bytes.size))
        return;
    const char *temporary = ct_format(c, "%s.part%d", job->name.text, (int)gettid());
    (void)unlinkat(job->shard, temporary, 0);
    trim(c, job->shard, job->limit - bytes.size);
    int file =
        openat(job->shard, temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (file < 0)
        return;
    bool is_whole = TEMP_FAILURE_RETRY(write(file, bytes.data, bytes.size)) == (ssize_t)bytes.size;
    if (close(file) != 0 || !is_whole ||
        renameat(job->shard, temporary, job->shard, job->name.text) != 0)
        (void)unlinkat(job->shard, temporary, 0);
}

void ct_write_cache(ct_compilation *c, const cutile_module *module, const ct_cache_key *key,
                    const ct_cache_entry *entry)
{
    insertion job = {.entry = *entry, .name = name_of(key), .limit = module->cache_bytes / SHARDS};
    job.entry.key = (ct_blob){key->hash, sizeof key->hash};
    if (entry->cubin.size)
        job.entry.image.ptx = "";
    job.shard = open_shard(module, &job.name, true);
    if (job.shard < 0)
        return;
    (void)ct_compilation_run(c, insert, &job);
    close(job.shard);
}
