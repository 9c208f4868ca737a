/* cutile-bench. A kernel that faults ruins its process's context and one that hangs never returns,
 * so the jobs run in a child process, which is replaced when that happens. */
#include "report.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { EXIT_USAGE = 2, EXIT_NO_DEVICE = 77 };

/* Shared with the child process. */
typedef struct agenda {
    char device_model[128];
    int next, count;
    job jobs[];
} agenda;

static int complain(const char *message, int status)
{
    fprintf(stderr, "cutile-bench: %s\n", message);
    return status;
}

static agenda *agenda_create(const options *o)
{
    int count = o->selected.count * o->combinations;
    agenda *a = mmap(NULL, sizeof *a + (size_t)count * sizeof(job), PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (a == MAP_FAILED)
        return NULL;
    a->count = count;
    for (int i = 0; i < count; i++) {
        a->jobs[i].bench_case = &o->selected.cases[i / o->combinations];
        a->jobs[i].combination = i % o->combinations;
        fail_with(&a->jobs[i].why, "not run");
    }
    return a;
}

/* Runs jobs until there are none left or the device is ruined. Gives an exit status. */
static int work(agenda *a, const options *o)
{
    session s;
    failure why;
    if (!session_open(&s, o, &why)) {
        int status = s.device ? EXIT_FAILURE : EXIT_NO_DEVICE;
        session_close(&s);
        return complain(why.message, status);
    }
    if (a->next == 0)
        print_heading(&s.info, o);
    snprintf(a->device_model, sizeof a->device_model, "%s", s.info.model);
    for (bool usable = true; usable && a->next < a->count;) {
        job *j = &a->jobs[a->next++];
        alarm(o->once ? 0 : (unsigned)o->timeout_seconds);
        session_run(&s, j);
        print_job(j);
        usable = session_is_usable(&s);
    }
    session_close(&s);
    return EXIT_SUCCESS;
}

static void record_death(job *j, int wait_status, const options *o)
{
    j->state = JOB_FAILED;
    if (!WIFSIGNALED(wait_status))
        fail_with(&j->why, "the process exited with status %d", WEXITSTATUS(wait_status));
    else if (WTERMSIG(wait_status) == SIGALRM)
        fail_with(&j->why, "still running after %d s", o->timeout_seconds);
    else
        fail_with(&j->why, "%s", strsignal(WTERMSIG(wait_status)));
    print_job(j);
}

static int supervise(agenda *a, const options *o)
{
    while (a->next < a->count) {
        int first = a->next, wait_status;
        pid_t child = fork();
        if (child == 0)
            exit(work(a, o));
        if (child < 0 || waitpid(child, &wait_status, 0) < 0)
            return complain(strerror(errno), EXIT_FAILURE);
        if (a->next == first)
            return WIFEXITED(wait_status)
                       ? WEXITSTATUS(wait_status)
                       : complain(strsignal(WTERMSIG(wait_status)), EXIT_FAILURE);
        if (a->jobs[a->next - 1].state == JOB_STARTED)
            record_death(&a->jobs[a->next - 1], wait_status, o);
    }
    return EXIT_SUCCESS;
}

/* A define that no kernel has is most likely misspelt. */
static bool all_defines_used(const agenda *a, const options *o, failure *why)
{
    for (int d = 0; d < o->define_count; d++) {
        char needle[128], haystack[sizeof a->jobs[0].defines + 1];
        bool used = false;
        snprintf(needle, sizeof needle, " %s=", o->defines[d].name);
        for (int i = 0; !used && i < a->count; i++) {
            snprintf(haystack, sizeof haystack, " %s", a->jobs[i].defines);
            used = strstr(haystack, needle) != NULL;
        }
        if (!used)
            return fail_with(why, "no kernel that ran has a generic named %s", o->defines[d].name);
    }
    return true;
}

static int run(const options *o)
{
    agenda *a = agenda_create(o);
    if (!a)
        return complain(strerror(errno), EXIT_FAILURE);
    /* Profilers are happiest with a single process. */
    int status = o->once ? work(a, o) : supervise(a, o);
    if (a->next == 0)
        return status;
    int failed = print_summary(a->jobs, a->count);
    failure why;
    if (o->json_path && !write_json(o->json_path, a->jobs, a->count, a->device_model, &why))
        return complain(why.message, EXIT_USAGE);
    if (!all_defines_used(a, o, &why))
        return complain(why.message, EXIT_USAGE);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    options o;
    failure why;
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (!parse_options(&o, argc, argv, &why))
        return complain(why.message, EXIT_USAGE);
    if (o.help) {
        print_usage();
    } else if (o.list) {
        for (int i = 0; i < o.selected.count; i++)
            printf("%-10s %s\n", o.selected.cases[i].suite, o.selected.cases[i].name);
    } else {
        return run(&o);
    }
    return EXIT_SUCCESS;
}
