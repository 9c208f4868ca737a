/* Prints the benchmark's results. */
#ifndef BENCH_REPORT_H
#define BENCH_REPORT_H

#include "session.h"

void print_heading(const cutile_device_info *info, const options *o);
void print_job(const job *j);

/* Each suite's geometric mean and worst ratio, then the counts. Gives the number of failed jobs. */
int print_summary(const job *jobs, int count);

bool write_json(const char *path, const job *jobs, int count, const char *device, failure *why);

#endif
