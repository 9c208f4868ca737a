#include "report.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

/* Below this many operations a byte, memory limits a kernel, so its rate is given in bytes. */
static const double compute_bound_intensity = 100;

static bool has_ratio(const job *j)
{
    return j->state == JOB_DONE && j->peer_name;
}

static double ratio(const job *j)
{
    return j->peer.seconds / j->ours.seconds;
}

void print_heading(const cutile_device_info *info, const options *o)
{
    printf("cutile %s on %s (%s)\n", cutile_version(), info->model, info->name);
    if (!o->once)
        printf("%-34s %9s %6s %15s %8s %-7s %6s  %s\n", "case", "time, us", "spread", "rate",
               "peer", "", "ratio", "grid x threads, registers, shared, compilation");
}

static void print_speed(const job *j)
{
    bool compute_bound = j->flops > compute_bound_intensity * j->bytes;
    double work = (compute_bound ? j->flops : j->bytes) / 1e12;
    printf(" %9.1f %5.1f%% %7.4g %-7s", j->ours.seconds * 1e6, j->ours.spread * 100,
           work / j->ours.seconds, compute_bound ? "TFLOP/s" : "TB/s");
    if (j->peer_name)
        printf(" %8.4g %-7s %6.3f", work / j->peer.seconds, j->peer_name, ratio(j));
    else
        printf(" %8s %-7s %6s", "-", "", "-");
}

void print_job(const job *j)
{
    if (j->state == JOB_REPEAT)
        return;
    printf("%-34s", j->bench_case->name);
    if (j->state != JOB_DONE) {
        printf(" FAILED %s%s%s\n", j->defines, *j->defines ? ": " : "", j->why.message);
        return;
    }
    if (j->ours.seconds > 0)
        print_speed(j);
    else
        printf(" correct");
    const cutile_resources *r = &j->resources;
    if (r->threads)
        printf("  %" PRId64 " x %d, %d, %d KB, %.0f ms", r->thread_blocks, r->threads, r->registers,
               (r->shared_bytes + 1023) / 1024, j->compile_seconds * 1e3);
    if (r->local_bytes)
        printf(", %d bytes of LOCAL MEMORY", r->local_bytes);
    printf("%s%s\n", *j->defines ? "  " : "", j->defines);
}

static bool same_suite(const job *a, const job *b)
{
    return strcmp(a->bench_case->suite, b->bench_case->suite) == 0;
}

static void print_suite_starting_at(const job *jobs, int count, int first)
{
    int ratios = 0, failures = 0;
    double logs = 0, worst = INFINITY;
    for (int i = 0; i < count; i++) {
        if (!same_suite(&jobs[i], &jobs[first]))
            continue;
        if (i < first)
            return;
        failures += jobs[i].state == JOB_FAILED;
        if (has_ratio(&jobs[i])) {
            ratios++;
            logs += log(ratio(&jobs[i]));
            worst = fmin(worst, ratio(&jobs[i]));
        }
    }
    if (ratios > 1)
        printf("%s: geometric mean %.3f, worst %.3f, over %d cases%s\n",
               jobs[first].bench_case->suite, exp(logs / ratios), worst, ratios,
               failures ? ", leaving out those that failed" : "");
}

int print_summary(const job *jobs, int count)
{
    int passed = 0, failed = 0;
    for (int i = 0; i < count; i++) {
        print_suite_starting_at(jobs, count, i);
        passed += jobs[i].state == JOB_DONE;
        failed += jobs[i].state != JOB_DONE && jobs[i].state != JOB_REPEAT;
    }
    printf("%d passed, %d failed\n", passed, failed);
    return failed;
}

static void write_text(FILE *file, const char *key, const char *text)
{
    fprintf(file, ", \"%s\": \"", key);
    for (const unsigned char *c = (const unsigned char *)text; *c; c++) {
        if (*c < ' ' || *c == '"' || *c == '\\')
            fprintf(file, "\\u%04x", *c);
        else
            fputc(*c, file);
    }
    fputc('"', file);
}

static void write_job(FILE *file, const job *j, const char *device)
{
    fprintf(file, "{\"suite\": \"%s\"", j->bench_case->suite);
    write_text(file, "case", j->bench_case->name);
    write_text(file, "defines", j->defines);
    write_text(file, "device", device);
    if (j->state == JOB_DONE)
        fprintf(file, ", \"flops\": %.0f, \"bytes\": %.0f, \"arch\": %d, \"compile_seconds\": %.6g",
                j->flops, j->bytes, j->resources.arch, j->compile_seconds);
    else
        write_text(file, "failure", j->why.message);
    if (j->state == JOB_DONE && j->ours.seconds > 0)
        fprintf(file, ", \"seconds\": %.6g, \"spread\": %.4f", j->ours.seconds, j->ours.spread);
    if (has_ratio(j) && j->ours.seconds > 0) {
        write_text(file, "peer", j->peer_name);
        fprintf(file, ", \"peer_seconds\": %.6g, \"ratio\": %.4f", j->peer.seconds, ratio(j));
    }
    fputc('}', file);
}

bool write_json(const char *path, const job *jobs, int count, const char *device, failure *why)
{
    FILE *file = fopen(path, "w");
    if (!file)
        return fail_with(why, "%s: %s", path, strerror(errno));
    const char *separator = "\n";
    fputc('[', file);
    for (int i = 0; i < count; i++) {
        if (jobs[i].state == JOB_REPEAT)
            continue;
        fputs(separator, file);
        write_job(file, &jobs[i], device);
        separator = ",\n";
    }
    fputs("\n]\n", file);
    return fclose(file) == 0 || fail_with(why, "%s: %s", path, strerror(errno));
}
