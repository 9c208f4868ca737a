/* Saved choices, through the C API: what shares one, threads, and exhausted memory. */
#include "failing_heap.h"
#include "harness.h"

#include <dirent.h>
#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#define SOURCE                                                                                     \
    "[[warps(1)]] kernel k<type T, int B = {32, 64, 0}, int C = 1>(out T y[M, N], T x[M, N], f32 " \
    "a, "                                                                                          \
    "i32 b)"                                                                                       \
    "  partition(m: M, n: N by B) { y[m, n] = x[m, n] * a + b * C; }"

static char folder[] = "/tmp/cutile-records-XXXXXX";

static int empty_folder(void)
{
    int count = 0;
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        count += unlinkat(dirfd(listing), entry->d_name, 0) == 0;
    assert_true(listing && closedir(listing) == 0);
    return count;
}

static cutile_choice_origin origin_of(cutile_tune_mode mode, cutile_kernel *kernel,
                                      const cutile_arg *args, size_t count)
{
    cutile_tune_options options = {.size = sizeof options, .folder = folder, .mode = mode};
    cutile_choice *choice;
    SUCCEEDS(cutile_tune, kernel, args, count, &options, &choice);
    cutile_choice_origin origin = choice->origin;
    assert_int_equal(choice->kernel == kernel, origin == CUTILE_FROM_DEFAULTS);
    assert_int_equal(choice->path == NULL, origin == CUTILE_FROM_DEFAULTS);
    cutile_choice_destroy(choice);
    return origin;
}

static bool is_saved(cutile_kernel *kernel, const cutile_tensor *y, const cutile_tensor *x,
                     cutile_arg a, cutile_arg b)
{
    return origin_of(CUTILE_TUNE_NEVER, kernel, ARGS(arg(y), arg(x), a, b)) == CUTILE_FROM_RECORD;
}

static void a_choice_serves_only_the_launch_it_was_made_for(void **state)
{
    cutile_kernel *kernel = compile_kernel(SOURCE, "");
    cutile_tensor *y = blank_tensor(CUTILE_F32, SHAPE(4, 4)),
                  *x = counting_tensor(CUTILE_F32, SHAPE(4, 4));
    cutile_tensor *large = counting_tensor(CUTILE_F32, SHAPE(32));
    cutile_arg a = cutile_float_arg(2), b = cutile_int_arg(3), args[] = {arg(y), arg(x), a, b};
    assert_false(is_saved(kernel, y, x, a, b));
    assert_int_equal(origin_of(CUTILE_TUNE_IF_NEEDED, kernel, args, 4), CUTILE_FROM_SEARCH);
    assert_int_equal(origin_of(CUTILE_TUNE_IF_NEEDED, kernel, args, 4), CUTILE_FROM_RECORD);
    assert_int_equal(origin_of(CUTILE_TUNE_AGAIN, kernel, args, 4), CUTILE_FROM_SEARCH);

    assert_true(is_saved(compile_kernel(SOURCE, "T=f32 N=4"), y, x, a, b));
    assert_true(is_saved(kernel, x, y, cutile_int_arg(5), cutile_uint_arg(3)));
    assert_true(is_saved(kernel, y, view_of(large, 4, SHAPE(4, 4), SHAPE(4, 1)), a, b));

    assert_false(is_saved(kernel, y, x, a, cutile_int_arg(4)));
    assert_false(is_saved(kernel, y, y, a, b));
    assert_false(is_saved(kernel, y, view_of(large, 1, SHAPE(4, 4), SHAPE(4, 1)), a, b));
    assert_false(is_saved(kernel, y, view_of(large, 0, SHAPE(4, 4), SHAPE(1, 4)), a, b));
    assert_false(is_saved(kernel, view_of(y, 0, SHAPE(3, 4), SHAPE(4, 1)),
                          view_of(x, 0, SHAPE(3, 4), SHAPE(4, 1)), a, b));
    assert_false(is_saved(kernel, blank_tensor(CUTILE_I32, SHAPE(4, 4)),
                          blank_tensor(CUTILE_I32, SHAPE(4, 4)), a, b));
    const char *const defines[] = {"C=2", "B=32", "hint.warps=2", "hint.stages=2", "hint.split=2"};
    for (size_t i = 0; i < COUNT_OF(defines); i++)
        assert_false(is_saved(compile_kernel(SOURCE, defines[i]), y, x, a, b));
    assert_false(is_saved(compile_kernel(SOURCE " ", ""), y, x, a, b));
    assert_false(
        is_saved(compile_with(SOURCE, "", (cutile_compile_options){.precise = true}), y, x, a, b));
    assert_int_equal(
        is_saved(compile_with(SOURCE, "", (cutile_compile_options){.arch = 80}), y, x, a, b),
        !on_gpu());
    assert_int_equal(empty_folder(), 1);
}

static cutile_kernel *importing(const char *text)
{
    cutile_import_file file = {.path = "a.tile", .text = text};
    return compile_with("import \"a.tile\"; import common;" SOURCE, "",
                        (cutile_compile_options){.import_files = &file, .import_file_count = 1});
}

static void a_choice_depends_on_imported_files(void **state)
{
    cutile_tensor *y = blank_tensor(CUTILE_F32, SHAPE(4, 4)),
                  *x = counting_tensor(CUTILE_F32, SHAPE(4, 4));
    cutile_arg a = cutile_float_arg(2), b = cutile_int_arg(3);
    assert_int_equal(
        origin_of(CUTILE_TUNE_IF_NEEDED, importing("const int A = 1;"), ARGS(arg(y), arg(x), a, b)),
        CUTILE_FROM_SEARCH);
    assert_true(is_saved(importing("const int A = 1;"), y, x, a, b));
    assert_false(is_saved(importing("const int A = 2;"), y, x, a, b));
    assert_int_equal(empty_folder(), 1);
}

typedef struct {
    cutile_kernel *kernel;
    cutile_arg args[4];
} request;

static void *tune_again(void *data)
{
    const request *r = data;
    cutile_tune_options options = {
        .size = sizeof options, .folder = folder, .mode = CUTILE_TUNE_AGAIN};
    cutile_choice *choice;
    cutile_error *error = NULL;
    (void)cutile_tune(r->kernel, r->args, 4, &options, &choice, &error);
    cutile_choice_destroy(choice);
    return error;
}

static request make_request(cutile_kernel *kernel)
{
    return (request){kernel,
                     {arg(blank_tensor(CUTILE_F32, SHAPE(2, 4))),
                      arg(counting_tensor(CUTILE_F32, SHAPE(2, 4))), cutile_float_arg(2),
                      cutile_int_arg(3)}};
}

/* Gives the record a choice of ours, with a sound checksum. */
static void replace_choice(const char *path, const char *settings)
{
    char text[4096] = "";
    FILE *file = fopen(path, "r");
    assert_true(file && fread(text, 1, sizeof text / 2, file) > 0 && fclose(file) == 0);
    sprintf(strstr(text, "choice"), "choice %s\npicoseconds 1\ndefault-picoseconds 2\n", settings);
    XXH128_hash_t hash = XXH3_128bits(text, strlen(text));
    file = fopen(path, "w");
    assert_true(file &&
                fprintf(file, "%schecksum %016" PRIx64 "%016" PRIx64 "\n", text, hash.high64,
                        hash.low64) > 0 &&
                fclose(file) == 0);
}

static void a_saved_choice_must_be_offered_and_compile(void **state)
{
    request r = make_request(compile_kernel(SOURCE, ""));
    cutile_tune_options options = {.size = sizeof options, .folder = folder};
    cutile_choice *first, *choice;
    SUCCEEDS(cutile_tune, r.kernel, r.args, 4, &options, &first);
    const char *const foreign[] = {"B=7", "", "B=32 C=2", "B=32 hint.warps=33", "B=32x"};
    for (size_t i = 0; i < COUNT_OF(foreign); i++) {
        replace_choice(first->path, foreign[i]);
        FAILS(CUTILE_FILE_ERROR, "not one that the kernel offers", cutile_tune, r.kernel, r.args, 4,
              &options, &choice);
    }
    replace_choice(first->path, "B=0");
    assert_int_equal(origin_of(CUTILE_TUNE_NEVER, r.kernel, r.args, 4), CUTILE_FROM_DEFAULTS);
    assert_int_equal(origin_of(CUTILE_TUNE_IF_NEEDED, r.kernel, r.args, 4), CUTILE_FROM_SEARCH);
    cutile_choice_destroy(first);
    assert_int_equal(empty_folder(), 1);
}

static void a_saved_choice_has_all_the_auto_widths_or_none(void **state)
{
    request r = make_request(compile_kernel(
        "[[warps(1)]] kernel k<int B = auto>(out f32 y[M, N], f32 x[M, N], f32 a, i32 b)"
        "  requires(B == 64) partition(m: M by B, n: N by auto) { y[m, n] = x[m, n] * a + b; }",
        ""));
    cutile_tune_options options = {.size = sizeof options, .folder = folder};
    cutile_choice *first, *choice;
    SUCCEEDS(cutile_tune, r.kernel, r.args, 4, &options, &first);
    const char *const sound[] = {"B=64 width.n=5", "B=64 width.n=8 hint.stages=2 hint.split=3", ""};
    for (size_t i = 0; i < COUNT_OF(sound); i++) {
        replace_choice(first->path, sound[i]);
        SUCCEEDS(cutile_tune, r.kernel, r.args, 4, &options, &choice);
        assert_int_equal(choice->origin, CUTILE_FROM_RECORD);
        assert_string_equal(choice->settings, sound[i]);
        assert_int_equal(choice->kernel == r.kernel, !*sound[i]);
        cutile_choice_destroy(choice);
    }
    const char *const foreign[] = {"B=64", "width.n=8", "B=64 width.n=0", "hint.split=99"};
    for (size_t i = 0; i < COUNT_OF(foreign); i++) {
        replace_choice(first->path, foreign[i]);
        FAILS(CUTILE_FILE_ERROR, "not one that the kernel offers", cutile_tune, r.kernel, r.args, 4,
              &options, &choice);
    }
    cutile_choice_destroy(first);
    assert_int_equal(empty_folder(), 1);
}

static void threads_may_tune_one_kernel(void **state)
{
    request r = make_request(compile_kernel(SOURCE, ""));
    pthread_t threads[3];
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        assert_int_equal(pthread_create(&threads[i], NULL, tune_again, &r), 0);
    for (size_t i = 0; i < COUNT_OF(threads); i++) {
        void *error;
        assert_int_equal(pthread_join(threads[i], &error), 0);
        assert_string_equal(cutile_error_message(error), "");
    }
    assert_int_equal(origin_of(CUTILE_TUNE_NEVER, r.kernel, r.args, 4), CUTILE_FROM_RECORD);
    assert_int_equal(empty_folder(), 1);
}

static void each_allocation_may_fail(void **state)
{
    request r = make_request(NULL);
    long live = heap_live_blocks();
    bool failed = true;
    for (long n = 0; failed; n++) {
        cutile_module *module;
        SUCCEEDS(cutile_compile, device, SOURCE, NULL, &module);
        /* One candidate, so that no other thread allocates. */
        SUCCEEDS(cutile_specialize, cutile_module_kernel_at(module, 0), DEFINES("B=32"), &r.kernel);
        heap_fail_after(n);
        cutile_error *error = tune_again(&r);
        failed = heap_has_failed();
        heap_fail_after(-1);
        if (error && (!failed || cutile_error_status(error) != CUTILE_NO_MEMORY))
            fail_msg("allocation %ld: %s", n, cutile_error_message(error));
        cutile_error_destroy(error);
        cutile_module_destroy(module);
        assert_int_equal(heap_live_blocks(), live);
    }
    assert_int_equal(empty_folder(), 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_choice_serves_only_the_launch_it_was_made_for),
        TEST(a_choice_depends_on_imported_files),
        TEST(a_saved_choice_must_be_offered_and_compile),
        TEST(a_saved_choice_has_all_the_auto_widths_or_none),
        TEST(threads_may_tune_one_kernel),
        TEST(each_allocation_may_fail),
    };
    if (!mkdtemp(folder))
        return EXIT_FAILURE;
    int status = RUN_TESTS(tests);
    return rmdir(folder) == 0 ? status : EXIT_FAILURE;
}
