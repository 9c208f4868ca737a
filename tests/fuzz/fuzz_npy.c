/* Any bytes must load or be refused with a reason, and what loads must survive being saved. */
#include "npy.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool equal(const npy_array *a, const npy_array *b)
{
    return a->type == b->type && a->rank == b->rank && a->bytes == b->bytes &&
           memcmp(a->shape, b->shape, (size_t)a->rank * sizeof(int64_t)) == 0 &&
           memcmp(a->data, b->data, a->bytes) == 0;
}

static void save_and_reload(const npy_array *array)
{
    uint8_t *file = malloc(NPY_HEADER_LIMIT + array->bytes);
    if (!file)
        abort();
    size_t header_size = npy_format_header(array, (char *)file);
    memcpy(file + header_size, array->data, array->bytes);

    npy_array again;
    char problem[NPY_PROBLEM_SIZE];
    if (!npy_parse(file, header_size + array->bytes, &again, problem) || !equal(array, &again))
        abort();
    free(again.data);
    free(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    npy_array array;
    char problem[NPY_PROBLEM_SIZE] = "";
    if (npy_parse(data, size, &array, problem))
        save_and_reload(&array);
    else if (!problem[0] || array.data)
        abort();
    free(array.data);
    return 0;
}
