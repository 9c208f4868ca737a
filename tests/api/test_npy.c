/* The command's .npy reader and writer. */
#include "harness.h"
#include "npy.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    uint8_t bytes[512];
    size_t size;
} file;

static file make_file(int version, const char *dictionary, const void *data, size_t size)
{
    size_t start = version == 1 ? 10 : 12, length = strlen(dictionary);
    file f = {{0x93, 'N', 'U', 'M', 'P', 'Y', version, 0, length}, start + length + size};
    for (size_t i = 0; i < length; i++)
        f.bytes[start + i] = (uint8_t)dictionary[i];
    memcpy(f.bytes + start + length, data, size);
    return f;
}

/* The data lives until the test ends. */
static npy_array parse(file f)
{
    npy_array array;
    char problem[NPY_PROBLEM_SIZE] = "";
    if (!npy_parse(f.bytes, f.size, &array, problem))
        fail_msg("%s", problem);
    void *data = array.data;
    array.data = memcpy(scratch(array.bytes), data, array.bytes);
    free(data);
    return array;
}

static void expect_problem(file f, const char *text)
{
    npy_array array;
    char problem[NPY_PROBLEM_SIZE] = "";
    assert_false(npy_parse(f.bytes, f.size, &array, problem));
    assert_null(array.data);
    if (!strstr(problem, text))
        fail_msg("expected \"%s\", but got \"%s\"", text, problem);
}

static void every_version_and_spelling_loads(void **state)
{
    const int16_t values[] = {1, -2, 3};
    const char *const headers[] = {
        "{'descr': '<i2', 'fortran_order': False, 'shape': (3,), }    \n",
        "{\"shape\":(3L,),\"descr\":\"=i2\",\"fortran_order\":True}",
        " { 'fortran_order' : False ,\n 'shape' : ( 3 , 1 ) , 'descr' : 'i2' }",
    };
    for (int version = 1; version <= 3; version++) {
        for (size_t h = 0; h < COUNT_OF(headers); h++) {
            npy_array array = parse(make_file(version, headers[h], values, sizeof values));
            assert_true(array.type == CUTILE_I16 && array.count == 3 && array.shape[0] == 3);
            assert_memory_equal(array.data, values, sizeof values);
        }
    }
}

static void big_endian_fortran_order_becomes_native(void **state)
{
    uint8_t stored[2][3][2][4] = {0};
    for (int i = 0; i < 12; i++)
        stored[i % 2][i / 2 % 3][i / 6][3] = (uint8_t)i;
    npy_array array = parse(make_file(
        1, "{'descr': '>u4', 'fortran_order': True, 'shape': (2, 3, 2)}", stored, sizeof stored));
    for (int i = 0; i < 12; i++)
        assert_int_equal(((uint32_t *)array.data)[i], i);
}

static void every_truncation_says_so(void **state)
{
    for (int version = 1; version <= 2; version++) {
        file f = make_file(version, "{'descr': '<f4', 'fortran_order': False, 'shape': (2,)}",
                           (float[]){1, 2}, 2 * sizeof(float));
        while (f.size-- > 0)
            expect_problem(f, "truncated");
    }
}

static void unusable_headers_are_explained(void **state)
{
    const char *const cases[][2] = {
        {"{'descr': '<c8', 'fortran_order': False, 'shape': ()}", "its type '<c8'"},
        {"{'descr': '|O', 'fortran_order': False, 'shape': ()}", "its type '|O'"},
        {"{'descr': [('a', '<f4')], 'fortran_order': False, 'shape': ()}", "records"},
        {"{'descr': '<f4', 'fortran_order': False, 'shape': (-1,)}", "malformed"},
        {"{'descr': '<f4', 'fortran_order': 0, 'shape': ()}", "malformed"},
        {"{'descr': '<f4', 'shape': ()}", "malformed"},
        {"{'descr': '<f4' 'fortran_order': False, 'shape': ()}", "malformed"},
        {"{'descr': '<f4", "malformed"},
        {"{'shape': (1,1,1,1,1,1,1,1,1)}", "more than 8 dimensions"},
        {"{'shape': (99999999999999999999,)}", "too large"},
        {"{'descr': '<f4', 'fortran_order': False, 'shape': (4294967296, 4294967296)}",
         "too large"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_problem(make_file(1, cases[i][0], "", 0), cases[i][1]);
    expect_problem(make_file(4, "{}", "", 0), "unknown version 4.0");
    expect_problem((file){"PK\3\4 an archive", 15}, "not a .npy file");
}

static void written_headers_are_numpys(void **state)
{
    char header[NPY_HEADER_LIMIT];
    npy_array array = {.type = CUTILE_F32, .rank = 1, .shape = {5}};
    const char expected[] =
        "\x93NUMPY\1\0\x76\0{'descr': '<f4', 'fortran_order': False, 'shape': (5,), }  ";
    assert_int_equal(npy_format_header(&array, header), 128);
    assert_memory_equal(header, expected, sizeof expected - 1);
    assert_int_equal(header[127], '\n');

    array = (npy_array){.type = CUTILE_BOOL, .rank = CUTILE_MAX_RANK};
    for (int d = 1; d < CUTILE_MAX_RANK; d++)
        array.shape[d] = INT64_MAX;
    file f;
    f.size = npy_format_header(&array, (char *)f.bytes);
    assert_memory_equal(parse(f).shape, array.shape, sizeof array.shape);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(every_version_and_spelling_loads), TEST(big_endian_fortran_order_becomes_native),
        TEST(every_truncation_says_so),         TEST(unusable_headers_are_explained),
        TEST(written_headers_are_numpys),
    };
    return RUN_TESTS(tests);
}
