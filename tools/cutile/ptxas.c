/* Runs CUDA's assembler, for `cutile build --ptxas` and `cutile explain`. */
#include "command.h"
#include "files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static bool write_text(const char *path, const char *text)
{
    FILE *file = fopen(path, "we");
    bool is_written = file && fputs(text, file) >= 0;
    if (file && fclose(file) == 0 && is_written)
        return true;
    return complain(false, "cannot write %s: %s", path, strerror(errno));
}

/* A program that starts and fails says why itself: in the file `log`, unless that is NULL. */
static bool run_program(const assembler *a, char *const *words, const char *log)
{
    posix_spawn_file_actions_t actions;
    pid_t child = 0;
    int status, problem = posix_spawn_file_actions_init(&actions);
    if (problem)
        return complain(false, "out of memory");
    if (log)
        problem = posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log, O_WRONLY | O_CREAT,
                                                   0600);
    if (log && !problem)
        problem = posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    if (!problem)
        problem = posix_spawnp(&child, words[0], &actions, NULL, words, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (problem == ENOENT && a->is_optional)
        return false;
    if (problem)
        return complain(false, "cannot run %s: %s", words[0], strerror(problem));
    return TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0;
}

/* Gives the cubin, or NULL. With `messages`, asks for statistics too. The caller frees both. */
static char *assemble(const assembler *a, const char *ptx, int compute_capability, size_t *size,
                      char **messages)
{
    const char *temporary = getenv("TMPDIR");
    char folder[PATH_MAX], input[PATH_MAX + 16], output[PATH_MAX + 16], log[PATH_MAX + 16];
    snprintf(folder, sizeof folder, "%s/cutile-XXXXXX",
             temporary && *temporary == '/' ? temporary : "/tmp");
    if (!mkdtemp(folder))
        return complain(NULL, "cannot create %s: %s", folder, strerror(errno));
    snprintf(input, sizeof input, "%s/code.ptx", folder);
    snprintf(output, sizeof output, "%s/code.cubin", folder);
    snprintf(log, sizeof log, "%s/log", folder);
    char arch[32];
    snprintf(arch, sizeof arch, "-arch=sm_%d%s", compute_capability,
             compute_capability == 90 ? "a" : "");

    char *words[] = {(char *)a->program, arch, "-o", output, input, messages ? "-v" : NULL, NULL};
    char *cubin = NULL;
    if (write_text(input, ptx) && run_program(a, words, messages ? log : NULL))
        cubin = read_file(output, INT_MAX, size);
    if (messages)
        *messages = read_file(log, INT_MAX, &(size_t){0});
    unlink(input);
    unlink(output);
    unlink(log);
    rmdir(folder);
    return cubin;
}

bool run_ptxas(const char *ptx, int32_t compute_capability, const void **cubin, size_t *size,
               void *data)
{
    assembler *a = data;
    free(a->cubin);
    *cubin = a->cubin = assemble(a, ptx, compute_capability, size, NULL);
    return a->cubin != NULL;
}

/* The largest number that `words` follow, or 0. */
static int32_t number_before(const char *messages, const char *words)
{
    long most = 0;
    for (const char *found = messages; (found = strstr(found, words)); found++) {
        const char *digits = found;
        while (digits > messages && digits[-1] >= '0' && digits[-1] <= '9')
            digits--;
        long number = digits < found ? strtol(digits, NULL, 10) : 0;
        most = number > most && number <= INT32_MAX ? number : most;
    }
    return (int32_t)most;
}

bool inspect_with_ptxas(const char *ptx, int32_t compute_capability, cutile_resources *found,
                        void *data)
{
    assembler *a = data;
    char *messages = NULL, *cubin = assemble(a, ptx, compute_capability, &(size_t){0}, &messages);
    if (cubin && messages) {
        int32_t frame = number_before(messages, " bytes stack frame");
        int32_t stack = number_before(messages, " bytes cumulative stack size");
        found->registers = number_before(messages, " registers");
        found->local_bytes = frame > stack ? frame : stack;
        found->shared_bytes = number_before(messages, " bytes smem");
    }
    a->has_failed = found->registers == 0;
    bool has_spoken = messages && *messages;
    if (a->has_failed && (has_spoken || !a->is_optional))
        fprintf(stderr, "%scutile: %s: %s gave no count of registers\n", messages ? messages : "",
                a->is_optional ? "warning" : "error", a->program);
    free(messages);
    free(cubin);
    return !a->has_failed;
}
