/* libcutile-rt alone: the stored artifact of version 1, typed launchers, and damaged artifacts.
 * Usage: test_runtime STORED_ARTIFACT SMALL_ARTIFACT STORED_ARTIFACT_OF_THREADS */
#include "typed.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define OK(function, ...) assert_int_equal(function(__VA_ARGS__, NULL), CUTILE_OK)

enum { HEADER_BYTES = 16, VERSION_AT = 8, SIZE_AT = 12, HASH_BYTES = 16, MOST_BYTES = 1 << 16 };
enum { SIDE = 256, ROOM = SIDE * SIDE * 4 };

static cutile_device *device;
static const char *stored_path, *small_path, *threads_path;
static char *memory;
static float values[SIDE * SIDE];

/* The tensor in one of three places, holding `i % period` at element i. */
static cutile_tensor tensor_at(size_t place, cutile_dtype type, int64_t rows, int64_t columns,
                               int period)
{
    static char converted[ROOM];
    cutile_tensor tensor = cutile_tensor_view(device, memory + place * ROOM, type, columns ? 2 : 1,
                                              (int64_t[]){rows, columns});
    size_t count = (size_t)(columns ? rows * columns : rows);
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(i % (size_t)period);
    OK(cutile_convert, converted, type, values, CUTILE_F32, count);
    OK(cutile_copy_to_device, device, tensor.data, converted, cutile_tensor_bytes(&tensor), NULL);
    return tensor;
}

static const float *fetch(const cutile_tensor *tensor)
{
    OK(cutile_copy_to_host, device, values, tensor->data, cutile_tensor_bytes(tensor), NULL);
    return values;
}

static void expect(cutile_status status, cutile_error **error, cutile_status wanted,
                   const char *text)
{
    if (status != wanted || !strstr(cutile_error_message(*error), text))
        fail_msg("wanted '%s', but got %s: %s", text, cutile_status_name(status),
                 cutile_error_message(*error));
    cutile_error_destroy(*error);
    *error = NULL;
}

static void use_kernels(const typed_kernels *kernels, const cutile_launch_options *options)
{
    cutile_error *error = NULL;
    cutile_tensor y = tensor_at(0, CUTILE_F32, 200, 0, 1),
                  x = tensor_at(1, CUTILE_F32, 200, 0, 200);
    OK(typed_launch_scale, kernels, &y, &x, 1.5F, options);
    assert_true(fetch(&y)[199] == 597);
    y = tensor_at(0, CUTILE_F16, 1008, 0, 1);
    x = tensor_at(1, CUTILE_F16, 1008, 0, 1008);
    OK(typed_launch_scale, kernels, &y, &x, 1, options);
    expect(cutile_synchronize(device, NULL, &error), &error, CUTILE_ASSERT_FAILED,
           "assert(x[i] < 1000)");

    y = tensor_at(0, CUTILE_F32, 4, 0, 1);
    x = tensor_at(1, CUTILE_F32, 8, 64, 64);
    OK(typed_launch_pair_sums, kernels, &y, &x, 5, options);
    assert_true(fetch(&y)[3] == 63 * 64 + 5);
    expect(typed_launch_pair_sums(kernels, &y, &x, -1, options, &error), &error,
           CUTILE_LAUNCH_REFUSED, "requires bias >= 0");
    x.shape[0] = 7;
    expect(typed_launch_pair_sums(kernels, &y, &x, 0, options, &error), &error,
           CUTILE_LAUNCH_REFUSED, "2 * M is 8");

    cutile_tensor c = tensor_at(0, CUTILE_F32, SIDE, SIDE, 1);
    cutile_tensor a = tensor_at(1, CUTILE_BF16, SIDE, 72, 5),
                  b = tensor_at(2, CUTILE_BF16, 72, SIDE, 3);
    OK(typed_launch_product, kernels, &c, &a, &b, options);
    const float *found = fetch(&c);
    for (int i = 0; i < SIDE * SIDE; i++) {
        int sum = 0;
        for (int k = 0; k < 72; k++)
            sum += (i / SIDE * 72 + k) % 5 * ((k * SIDE + i % SIDE) % 3);
        assert_true(found[i] == (float)sum);
    }
}

static void typed_launchers_run_the_embedded_artifact(void **state)
{
    typed_kernels kernels;
    OK(typed_load, device, &kernels);
    use_kernels(&kernels, NULL);
    cutile_module_destroy(kernels.module);
}

static void an_artifact_of_version_1_still_runs(void **state)
{
    cutile_module *module;
    OK(cutile_module_load_file, device, stored_path, &module);
    typed_kernels kernels = {module, cutile_module_kernel(module, "scale"),
                             cutile_module_kernel(module, "pair_sums"),
                             cutile_module_kernel(module, "product")};
    use_kernels(&kernels, NULL);
    use_kernels(&kernels, &(cutile_launch_options){.size = sizeof(cutile_launch_options),
                                                   .overlaps_earlier = true});
    cutile_counters counters = {.size = sizeof counters};
    OK(cutile_module_counters, module, &counters);
    assert_int_equal(counters.compilations, 0);
    cutile_module_destroy(module);
}

static void so_do_its_per_thread_and_extern_kernels(void **state)
{
    enum { ROWS = 3, COLUMNS = 44 };
    cutile_module *module;
    OK(cutile_module_load_file, device, threads_path, &module);
    cutile_tensor y = tensor_at(0, CUTILE_F32, ROWS, COLUMNS, 1),
                  x = tensor_at(1, CUTILE_F32, ROWS, COLUMNS, ROWS * COLUMNS);
    cutile_arg args[] = {cutile_tensor_arg(&y), cutile_tensor_arg(&x)};
    OK(cutile_launch, cutile_module_kernel(module, "mirror"), args, 2, NULL);
    args[1] = cutile_float_arg(10);
    OK(cutile_launch, cutile_module_kernel(module, "shift"), args, 2, NULL);
    const float *found = fetch(&y);
    for (int i = 0; i < ROWS * COLUMNS; i++)
        assert_true(found[i] == (float)(2 * (i ^ 3) + 10 * ROWS));
    cutile_module_destroy(module);
}

typedef struct {
    uint8_t bytes[MOST_BYTES];
    size_t size;
} artifact;

static artifact original, changed;

static void read_small_artifact(void)
{
    FILE *file = fopen(small_path, "rb");
    assert_non_null(file);
    original.size = fread(original.bytes, 1, MOST_BYTES, file);
    assert_in_range(original.size, HEADER_BYTES + HASH_BYTES, MOST_BYTES - 64);
    fclose(file);
    changed = original;
}

static void expect_load(cutile_status wanted, const char *text)
{
    cutile_module *module;
    cutile_error *error = NULL;
    expect(cutile_module_load(device, changed.bytes, changed.size, &module, &error), &error, wanted,
           text);
    assert_true((module != NULL) == (wanted == CUTILE_OK));
    cutile_module_destroy(module);
    changed = original;
}

static void any_damage_is_refused(void **state)
{
    read_small_artifact();
    for (size_t at = 0; at < original.size; at++) {
        changed.size = at;
        expect_load(CUTILE_FILE_ERROR, "the artifact is damaged");
        changed.bytes[at] ^= (uint8_t)(1 << at % 8);
        expect_load(CUTILE_FILE_ERROR, "the artifact is damaged");
    }
    changed.size++;
    expect_load(CUTILE_FILE_ERROR, "too long");
    cutile_module *module;
    cutile_error *error = NULL;
    expect(cutile_module_load_file(device, "", &module, &error), &error, CUTILE_FILE_ERROR,
           "cannot read");
    expect(cutile_module_load_file(device, ".", &module, &error), &error, CUTILE_FILE_ERROR,
           "directory");
}

/* Appends to the body, and puts the size and the checksum right. */
static void seal(const char *more, size_t more_size)
{
    size_t hashed = changed.size - HASH_BYTES + more_size;
    memcpy(changed.bytes + hashed - more_size, more, more_size);
    memcpy(changed.bytes + SIZE_AT, &(uint32_t){(uint32_t)hashed - HEADER_BYTES}, sizeof(uint32_t));
    XXH128_canonicalFromHash((XXH128_canonical_t *)(changed.bytes + hashed),
                             XXH3_128bits(changed.bytes, hashed));
    changed.size = hashed + HASH_BYTES;
}

static void what_a_later_release_adds_is_skipped_or_refused(void **state)
{
    read_small_artifact();
    seal("\xa2\x06\x02hi", 5); /* field 100 */
    expect_load(CUTILE_OK, "");
    seal("\xf8\x03\x01", 3); /* field 63 */
    expect_load(CUTILE_FILE_ERROR, "use a newer cutile");
    changed.bytes[VERSION_AT] = 2;
    seal("", 0);
    expect_load(CUTILE_FILE_ERROR, "has format 2");
}

static bool is_in_long_text(size_t at)
{
    for (size_t i = at - 8; i < at + 8; i++)
        if (original.bytes[i] > '~' ||
            (original.bytes[i] < ' ' && !strchr("\t\n", original.bytes[i] | !original.bytes[i])))
            return false;
    return true;
}

static void a_faulty_writer_cannot_crash_the_host(void **state)
{
    if (!getenv("CUTILE_SIM_ARCH"))
        skip();
    read_small_artifact();
    cutile_tensor y = tensor_at(0, CUTILE_F32, 4, 0, 1), x = tensor_at(1, CUTILE_F32, 8, 64, 64);
    cutile_arg args[] = {cutile_tensor_arg(&y), cutile_tensor_arg(&x), cutile_int_arg(1)};
    int refused = 0, launchable = 0;
    for (size_t at = HEADER_BYTES; at < original.size - HASH_BYTES; at++) {
        for (int bit = 0; bit < 8 && !is_in_long_text(at); bit++) {
            changed = original;
            changed.bytes[at] ^= (uint8_t)(1 << bit);
            seal("", 0);
            cutile_module *module;
            cutile_error *error = NULL;
            if (cutile_module_load(device, changed.bytes, changed.size, &module, &error) !=
                CUTILE_OK)
                refused++;
            else
                launchable += cutile_prepare(cutile_module_kernel_at(module, 0), args, 3, NULL,
                                             &error) == CUTILE_OK;
            cutile_error_destroy(error);
            cutile_module_destroy(module);
        }
    }
    assert_true(refused > 0 && launchable > 0);
}

int main(int count, char **words)
{
    if (count != 4)
        return 2;
    stored_path = words[1];
    small_path = words[2];
    threads_path = words[3];
    void *allocated;
    if (cutile_device_open("cuda", &device, NULL) != CUTILE_OK)
        return 77;
    if (cutile_allocate(device, (size_t)3 * ROOM, &allocated, NULL) != CUTILE_OK)
        return 1;
    memory = allocated;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(typed_launchers_run_the_embedded_artifact),
        cmocka_unit_test(an_artifact_of_version_1_still_runs),
        cmocka_unit_test(so_do_its_per_thread_and_extern_kernels),
        cmocka_unit_test(any_damage_is_refused),
        cmocka_unit_test(what_a_later_release_adds_is_skipped_or_refused),
        cmocka_unit_test(a_faulty_writer_cannot_crash_the_host),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    cutile_free(device, memory);
    cutile_device_destroy(device);
    return failures;
}
