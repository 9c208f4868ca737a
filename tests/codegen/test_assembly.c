/* Assembles the PTX of benchmarked kernels, and fails on what would silently slow them.
 * Usage: test_assembly PTXAS KERNEL_FOLDER ARCH CASE... */
#include "cases.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <cmocka.h>

static const char *kernel_folder;
static int arch;

static char *read_all(FILE *file)
{
    char *text = NULL;
    size_t capacity = 0;
    assert_non_null(file);
    assert_true(getdelim(&text, &capacity, '\0', file) > 0);
    return text;
}

static char *read_source(const char *kernel)
{
    char *path;
    assert_true(asprintf(&path, "%s/%s.tile", kernel_folder, kernel) > 0);
    FILE *file = fopen(path, "r");
    char *source = read_all(file);
    fclose(file);
    free(path);
    return source;
}

static char *emit_ptx(const bench_case *c)
{
    problem p = problem_make(c->workload, c->sizes, NULL);
    cutile_tensor tensors[MAX_TENSORS];
    cutile_arg args[MAX_TENSORS + 1];
    cutile_emit_options options = {.size = sizeof options, .arch = arch, .args = args};
    for (int t = 0; t < p.tensor_count; t++) {
        /* Aligned and far apart; emitting never reads them. */
        void *data = (void *)((uintptr_t)(t + 1) << 40);
        const shape *s = &p.shapes[t];
        tensors[t] = cutile_tensor_view(NULL, data, CUTILE_BF16, s->rank, s->extents);
        args[options.arg_count++] = cutile_tensor_arg(&tensors[t]);
    }
    if (p.has_scalar)
        args[options.arg_count++] = cutile_float_arg(p.scalar);

    char *source = read_source(c->workload->name), *ptx = NULL;
    cutile_module *module;
    failure why;
    if (!LIBRARY(&why, cutile_check, source, NULL, &module) ||
        !LIBRARY(&why, cutile_emit, cutile_module_kernel_at(module, 0), &options, &ptx))
        fail_msg("%s", why.message);
    cutile_module_destroy(module);
    free(source);
    return ptx;
}

/* Gives what ptxas printed. */
static char *assemble(const char *ptx)
{
    char path[] = "/tmp/cutile-XXXXXX.ptx", command[128];
    FILE *file = fdopen(mkstemps(path, (int)strlen(".ptx")), "w");
    assert_non_null(file);
    fputs(ptx, file);
    assert_int_equal(fclose(file), 0);
    snprintf(command, sizeof command, "\"$PTXAS\" -v -arch=%s -o /dev/null %s 2>&1",
             arch == 90 ? "sm_90a" : "sm_80", path);
    FILE *output = popen(command, "r");
    char *log = read_all(output);
    int status = pclose(output);
    unlink(path);
    if (status != 0)
        fail_msg("ptxas failed:\n%s", log);
    return log;
}

static void require(const char *ptx, const char *instruction)
{
    if (!strstr(ptx, instruction))
        fail_msg("the PTX has no %s", instruction);
}

static void assembles_cleanly(void **state)
{
    const bench_case *c = *state;
    char *ptx = emit_ptx(c), *log = assemble(ptx);
    if (!strstr(log, " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"))
        fail_msg("the kernel uses local memory:\n%s", log);
    if (strstr(log, "Performance Loss") || strstr(log, "serialized") || strstr(log, "ignored"))
        fail_msg("ptxas warns of a slow path:\n%s", log);

    /* A kernel that had left the tensor cores would pass the checks above. */
    if (problem_make(c->workload, c->sizes, NULL).flops > 0) {
        require(ptx, arch == 90 ? "wgmma.mma_async" : "mma.sync");
        require(ptx, arch == 90 ? "cp.async.bulk.tensor" : "cp.async");
    }
    free(log);
    cutile_text_destroy(ptx);
}

int main(int argc, char **argv)
{
    static case_list list;
    static struct CMUnitTest tests[MAX_CASES];
    failure why = {"usage: test_assembly PTXAS KERNEL_FOLDER ARCH CASE..."};
    bool ok = argc > 4;
    for (int i = 4; ok && i < argc; i++)
        ok = select_cases(&list, argv[i], false, &why);
    if (!ok) {
        fprintf(stderr, "%s\n", why.message);
        return 2;
    }
    setenv("PTXAS", argv[1], true);
    kernel_folder = argv[2];
    arch = (int)strtol(argv[3], NULL, 10);
    for (int i = 0; i < list.count; i++)
        tests[i] = (struct CMUnitTest){list.cases[i].name, assembles_cleanly,
                                       .initial_state = &list.cases[i]};
    return _cmocka_run_group_tests("assembly", tests, (size_t)list.count, NULL, NULL) != 0;
}
