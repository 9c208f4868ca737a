/* Compiles and proves every tile example in the README and the docs: each fenced block that is
 * marked `tile` or has a line that starts a kernel. One that says `// refused` must be, and if a
 * `text` block follows at once, with exactly those diagnostics. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cases.h"
#include "harness.h"

static int example_count;

static bool matches_quotation(const char *message, const char *after)
{
    static const char opening[] = "\n```\n\n```text\n";
    if (strncmp(after, opening, strlen(opening)) != 0)
        return true;
    const char *quoted = after + strlen(opening);
    return strncmp(quoted, message, strlen(message)) == 0 &&
           strncmp(quoted + strlen(message), "\n```", 4) == 0;
}

/* `after` is the rest of the page. */
static bool check_example(const char *path, const char *text, const char *after)
{
    cutile_compile_options options = {.size = sizeof options, .file_name = "example.tile"};
    cutile_module *module = NULL;
    cutile_error *error = NULL;
    bool compiles = cutile_compile(device, text, &options, &module, &error) == CUTILE_OK;
    bool is_right = strstr(text, "// refused")
                        ? !compiles && matches_quotation(cutile_error_message(error), after)
                        : compiles;
    if (!is_right)
        print_error("in %s:\n%s\n%s\n", path, text,
                    compiles ? "it compiles" : cutile_error_message(error));
    cutile_error_destroy(error);
    cutile_module_destroy(module);
    example_count++;
    return is_right;
}

static bool check_page(const char *path, const char *text)
{
    bool is_right = true;
    for (const char *fence = strstr(text, "\n```"); fence; fence = strstr(fence + 1, "\n```")) {
        const char *start = strchr(fence + 1, '\n');
        const char *end = start ? strstr(start, "\n```") : NULL;
        if (!end) {
            print_error("in %s: a fenced block is not closed\n", path);
            return false;
        }
        char *block = strndup(start, (size_t)(end - start));
        bool is_c = strncmp(fence, "\n```c\n", 6) == 0;
        if (memmem(fence, (size_t)(start - fence), "tile", 4) ||
            (is_c && (strstr(block, "\nkernel ") || strstr(block, "\nsimt kernel "))))
            is_right &= check_example(path, block + 1, end);
        free(block);
        fence = end;
    }
    return is_right;
}

static void examples_compile(void **state)
{
    (void)state;
    check_cases("README.md", check_page);
    check_cases("docs/*.md", check_page);
    print_message("%d examples\n", example_count);
    assert_true(example_count >= 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {TEST(examples_compile)};
    return RUN_TESTS(tests);
}
