#include "harness.h"

#include <ftw.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { GUARD_BYTES = 256, BLANK = 0xff, MAX_DEFINES = 32 };

typedef struct resource {
    struct resource *next;
    enum { HOST_MEMORY, DEVICE_MEMORY, MODULE, ERROR } kind;
    void *pointer;
    size_t bytes; /* of device memory, between its guards */
} resource;

cutile_device *device;
cutile_module *last_module;
static cutile_device_info info = {.size = sizeof info};
static resource *resources;

static void *keep(resource kept)
{
    resource *added = malloc(sizeof *added);
    if (!added)
        abort();
    *added = kept;
    added->next = resources;
    resources = added;
    return kept.pointer;
}

int release_test_resources(void **state)
{
    (void)state;
    while (resources) {
        resource *r = resources;
        resources = r->next;
        if (r->kind == HOST_MEMORY)
            free(r->pointer);
        else if (r->kind == DEVICE_MEMORY)
            cutile_free(device, r->pointer);
        else if (r->kind == MODULE)
            cutile_module_destroy(r->pointer);
        else
            cutile_error_destroy(r->pointer);
        free(r);
    }
    last_module = NULL;
    return 0;
}

bool open_test_device(void)
{
    const char *name = getenv("CUTILE_TEST_DEVICE");
    cutile_error *error = NULL;
    cutile_status status = cutile_device_open(name ? name : "cpu", &device, &error);
    if (status == CUTILE_OK)
        status = cutile_device_describe(device, &info, &error);
    if (status == CUTILE_OK)
        return true;
    fprintf(stderr, "%s\n", cutile_error_message(error));
    cutile_error_destroy(error);
    /* The simulator is always there, so skipping would hide a fault. */
    if (status != CUTILE_NO_DEVICE || getenv("CUTILE_SIM_ARCH"))
        exit(EXIT_FAILURE);
    return false;
}

int close_test_device(int failures)
{
    cutile_device_destroy(device);
    return failures ? EXIT_FAILURE : EXIT_SUCCESS;
}

bool on_gpu(void)
{
    return info.compute_capability != 0;
}

bool on_simulator(void)
{
    return strstr(info.model, "simulator") != NULL;
}

const cutile_error *check_call(cutile_status status, cutile_error *error, cutile_status expected,
                               const char *text, const char *file, int line)
{
    if (error)
        keep((resource){.kind = ERROR, .pointer = error});
    if (status != expected || cutile_error_status(error) != status ||
        !strstr(cutile_error_message(error), text)) {
        print_error("expected %s \"%s\", but got %s:\n%s\n", cutile_status_name(expected), text,
                    cutile_status_name(status), cutile_error_message(error));
        _fail(file, line);
    }
    return error;
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

int remove_tree(const char *folder)
{
    return nftw(folder, remove_one, 8, FTW_DEPTH | FTW_PHYS);
}

void *scratch(size_t bytes)
{
    void *memory = calloc(bytes + 1, 1);
    if (!memory)
        abort();
    return keep((resource){.kind = HOST_MEMORY, .pointer = memory});
}

cutile_kernel *compile_with(const char *source, const char *defines, cutile_compile_options options)
{
    const char *list[MAX_DEFINES], *arch = getenv("CUTILE_TEST_ARCH");
    char *words = memcpy(scratch(strlen(defines) + 1), defines, strlen(defines) + 1), *rest;
    options.size = sizeof options;
    options.defines = list;
    for (char *word = strtok_r(words, " ", &rest); word; word = strtok_r(NULL, " ", &rest)) {
        assert_true(options.define_count < MAX_DEFINES);
        list[options.define_count++] = word;
    }
    if (options.arch == 0 && arch)
        options.arch = (int32_t)strtol(arch, NULL, 10);
    SUCCEEDS(cutile_compile, device, source, &options, &last_module);
    keep((resource){.kind = MODULE, .pointer = last_module});
    return cutile_module_kernel_at(last_module, cutile_module_kernel_count(last_module) - 1);
}

cutile_kernel *compile_kernel(const char *source, const char *defines)
{
    return compile_with(source, defines,
                        (cutile_compile_options){.file_name = "test.tile", .deferred = true});
}

cutile_tensor *blank_tensor(cutile_dtype type, const int64_t *shape, size_t rank)
{
    cutile_tensor *tensor = scratch(sizeof *tensor);
    *tensor = cutile_tensor_view(device, NULL, type, (int)rank, shape);
    size_t bytes = cutile_tensor_bytes(tensor), padded = bytes + 2 * GUARD_BYTES;
    assert_true(bytes != SIZE_MAX);
    void *memory;
    SUCCEEDS(cutile_allocate, device, padded, &memory);
    keep((resource){.kind = DEVICE_MEMORY, .pointer = memory, .bytes = bytes});
    SUCCEEDS(cutile_copy_to_device, device, memory, memset(scratch(padded), BLANK, padded), padded,
             NULL);
    tensor->data = (char *)memory + GUARD_BYTES;
    return tensor;
}

size_t element_count(const cutile_tensor *tensor)
{
    size_t count = 1;
    for (int d = 0; d < tensor->rank; d++)
        count *= (size_t)tensor->shape[d];
    return count;
}

static void fill(const cutile_tensor *tensor, cutile_dtype from, const void *values)
{
    size_t bytes = cutile_tensor_bytes(tensor);
    void *converted = scratch(bytes);
    SUCCEEDS(cutile_convert, converted, tensor->type, values, from, element_count(tensor));
    SUCCEEDS(cutile_copy_to_device, device, tensor->data, converted, bytes, NULL);
}

cutile_tensor *tensor_from(cutile_dtype type, cutile_dtype from, const void *values,
                           const int64_t *shape, size_t rank)
{
    cutile_tensor *tensor = blank_tensor(type, shape, rank);
    fill(tensor, from, values);
    return tensor;
}

cutile_tensor *vector_of(cutile_dtype type, const double *values, size_t count)
{
    return tensor_from(type, CUTILE_F64, values, SHAPE((int64_t)count));
}

cutile_tensor *counting_tensor(cutile_dtype type, const int64_t *shape, size_t rank)
{
    cutile_tensor *tensor = blank_tensor(type, shape, rank);
    int64_t *values = scratch(element_count(tensor) * sizeof *values);
    for (size_t i = 0; i < element_count(tensor); i++)
        values[i] = (int64_t)i;
    fill(tensor, CUTILE_I64, values);
    return tensor;
}

cutile_tensor *view_of(const cutile_tensor *base, int64_t offset, const int64_t *shape, size_t rank,
                       const int64_t *strides, size_t stride_count)
{
    assert_int_equal(rank, stride_count);
    cutile_tensor *view = scratch(sizeof *view);
    char *data = (char *)base->data + offset * cutile_dtype_bits(base->type) / 8;
    *view = cutile_tensor_view(device, data, base->type, (int)rank, shape);
    memcpy(view->strides, strides, rank * sizeof *strides);
    return view;
}

void *read_as(const cutile_tensor *tensor, cutile_dtype type)
{
    size_t bytes = cutile_tensor_bytes(tensor), count = element_count(tensor);
    void *stored = scratch(bytes), *converted = scratch(count * sizeof(uint64_t));
    SUCCEEDS(cutile_copy_to_host, device, stored, tensor->data, bytes, NULL);
    SUCCEEDS(cutile_convert, converted, type, stored, tensor->type, count);
    return converted;
}

double *read_doubles(const cutile_tensor *tensor)
{
    return read_as(tensor, CUTILE_F64);
}

void check_values(const cutile_tensor *tensor, const double *expected, size_t count,
                  const char *file, int line)
{
    _assert_int_equal(element_count(tensor), count, file, line);
    const double *found = read_doubles(tensor);
    for (size_t i = 0; i < count; i++) {
        if (found[i] == expected[i] || (isnan(found[i]) && isnan(expected[i])))
            continue;
        print_error("element %zu is %.17g, but should be %.17g\n", i, found[i], expected[i]);
        _fail(file, line);
    }
}

void check_guards(void)
{
    uint8_t expected[GUARD_BYTES], found[GUARD_BYTES];
    memset(expected, BLANK, sizeof expected);
    for (const resource *r = resources; r; r = r->next) {
        for (size_t side = 0; side < 2 && r->kind == DEVICE_MEMORY; side++) {
            const char *guard = (char *)r->pointer + side * (GUARD_BYTES + r->bytes);
            SUCCEEDS(cutile_copy_to_host, device, found, guard, sizeof found, NULL);
            if (memcmp(found, expected, sizeof found) != 0)
                fail_msg("a kernel wrote %s a tensor of %zu bytes", side ? "after" : "before",
                         r->bytes);
        }
    }
}

/* SplitMix64. */
int64_t random_below(uint64_t *seed, int64_t limit)
{
    uint64_t bits = *seed += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return (int64_t)((bits ^ bits >> 31) % (uint64_t)limit);
}
