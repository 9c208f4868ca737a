#include "cases.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LISTED = 256 };

/* A long double holds every 64-bit integer. */
typedef struct {
    long double at[MAX_LISTED];
    size_t count;
    bool counts_up;
} number_list;

typedef struct {
    cutile_tensor *tensor;
    number_list after;
    double tolerance;
} expectation;

char *format_text(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        abort();
    char *kept = memcpy(scratch((size_t)length + 1), text, (size_t)length + 1);
    free(text);
    return kept;
}

static const char *read_numbers(const char *text, number_list *list)
{
    text += strspn(text, " ");
    list->counts_up = strncmp(text, "0..", 3) == 0;
    text += list->counts_up ? 3 : 0;
    for (char *end; list->count < MAX_LISTED; list->count++, text = end) {
        list->at[list->count] = strtold(text, &end);
        if (end == text)
            break;
    }
    return text + strspn(text, " ");
}

static long double number_at(const number_list *list, size_t index)
{
    return list->counts_up ? (long double)index : list->at[index % list->count];
}

static cutile_tensor *listed_tensor(cutile_dtype type, const number_list *list,
                                    const int64_t *shape, size_t rank)
{
    cutile_tensor view = cutile_tensor_view(device, NULL, type, (int)rank, shape);
    size_t count = element_count(&view);
    if (list->count == 0 && !list->counts_up)
        return blank_tensor(type, shape, rank);
    double *reals = scratch(count * sizeof *reals);
    uint64_t *integers = scratch(count * sizeof *integers);
    for (size_t i = 0; i < count; i++) {
        long double number = number_at(list, i);
        if (cutile_dtype_is_float(type))
            reals[i] = (double)number;
        else
            integers[i] = number < 0 ? (uint64_t)(int64_t)number : (uint64_t)number;
    }
    return cutile_dtype_is_float(type) ? tensor_from(type, CUTILE_F64, reals, shape, rank)
                                       : tensor_from(type, CUTILE_I64, integers, shape, rank);
}

static cutile_arg read_argument(const char *text, expectation *expected)
{
    size_t name_length = strcspn(text, "[ ");
    cutile_dtype type = cutile_dtype_from_name(format_text("%.*s", (int)name_length, text));
    if (type == CUTILE_NO_TYPE)
        return strchr(text, '.') ? cutile_float_arg(strtod(text, NULL))
                                 : cutile_int_arg(strtoll(text, NULL, 0));

    int64_t shape[CUTILE_MAX_RANK];
    size_t rank = 0;
    text += name_length;
    for (char *end; *text == '[' || *text == ','; text = end)
        shape[rank++] = strtoll(text + 1, &end, 10);
    number_list before = {0};
    text = read_numbers(text + (rank > 0), &before);
    if (*text) {
        expected->tolerance = *text == '~' ? 1e-5 : 0;
        assert_string_equal(read_numbers(text + 2, &expected->after), "");
    }
    if (rank == 0)
        shape[rank++] =
            (int64_t)(before.count > expected->after.count ? before.count : expected->after.count);
    expected->tensor = listed_tensor(type, &before, shape, rank);
    return arg(expected->tensor);
}

static bool matches(long double found, long double wanted, const expectation *expected)
{
    if (expected->tensor->type == CUTILE_F32)
        wanted = (float)wanted;
    if (expected->tensor->type == CUTILE_F64)
        wanted = (double)wanted;
    if (isnan(wanted))
        return isnan(found);
    if (expected->tolerance > 0 && isfinite(wanted))
        return fabsl(found - wanted) <= expected->tolerance * fmaxl(fabsl(wanted), 1);
    return found == wanted && !signbit(found) == !signbit(wanted);
}

static int count_differences(const expectation *expected, size_t argument)
{
    const cutile_tensor *tensor = expected->tensor;
    const double *reals = read_doubles(tensor);
    const int64_t *integers = read_as(tensor, CUTILE_I64);
    int differences = 0;
    for (size_t i = 0; i < element_count(tensor); i++) {
        long double found = cutile_dtype_is_float(tensor->type) ? (long double)reals[i]
                            : tensor->type == CUTILE_U64        ? (long double)(uint64_t)integers[i]
                                                                : (long double)integers[i];
        long double wanted = number_at(&expected->after, i);
        if (!matches(found, wanted, expected) && differences++ < 4)
            print_error("element %zu of argument %zu is %.20Lg, but should be %.20Lg\n", i,
                        argument, found, wanted);
    }
    return differences;
}

void check_program(const program_case *program, bool precise)
{
    cutile_arg args[MAX_CASE_ARGUMENTS];
    expectation *expected = scratch(MAX_CASE_ARGUMENTS * sizeof *expected);
    size_t count = 0;
    for (; count < MAX_CASE_ARGUMENTS && program->arguments[count]; count++)
        args[count] = read_argument(program->arguments[count], &expected[count]);
    cutile_kernel *kernel = compile_with(
        program->source, "", (cutile_compile_options){.precise = precise, .deferred = true});
    SUCCEEDS(cutile_launch, kernel, args, count, NULL);
    SUCCEEDS(cutile_synchronize, device, NULL);
    check_guards();

    int checked = 0;
    int differences = 0;
    for (size_t i = 0; i < count; i++) {
        if (expected[i].after.count || expected[i].after.counts_up) {
            differences += count_differences(&expected[i], i);
            checked++;
        }
    }
    assert_true(checked > 0);
    assert_int_equal(differences, 0);
}

int run_rows(int argc, char **argv, void (*test)(void **), const void *rows, size_t row_bytes,
             size_t count)
{
    if (!open_test_device())
        return 77;
    struct CMUnitTest *tests = calloc(count, sizeof *tests);
    if (!tests)
        abort();
    for (size_t i = 0; i < count; i++) {
        const char *const *row = (const void *)((const char *)rows + i * row_bytes);
        tests[i] = (struct CMUnitTest){*row, test, NULL, release_test_resources, (void *)row};
    }
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    int failures = _cmocka_run_group_tests(argv[0], tests, count, NULL, NULL);
    free(tests);
    return close_test_device(failures);
}

static void test_program(void **state)
{
    check_program(*state, false);
}

int run_programs(int argc, char **argv, const program_case *programs, size_t count)
{
    return run_rows(argc, argv, test_program, programs, sizeof *programs, count);
}
