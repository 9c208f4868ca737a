/* `cutile bench`: a launch's time, and the rates that follow. */
#include "printing.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

static void print_json(const launch *l, const cutile_measurement *m, double ceiling)
{
    static const char *const kinds[] = {[CUTILE_COUNT_EXACT] = "exact",
                                        [CUTILE_COUNT_ESTIMATED] = "estimated",
                                        [CUTILE_COUNT_UNKNOWN] = "unknown"};
    double flops = m->count_kind == CUTILE_COUNT_UNKNOWN ? NAN : m->flops;
    double dot_flops = m->count_kind == CUTILE_COUNT_UNKNOWN ? NAN : m->dot_flops;
    begin_json(l);
    json_number("seconds", m->seconds);
    json_number("spread", m->spread);
    json_number("rounds", m->rounds);
    json_number("launches", m->launches);
    json_flag("cold", m->cold);
    json_text("counts", kinds[m->count_kind]);
    json_number("bytes", m->bytes);
    json_number("flops", flops);
    json_number("dot_flops", dot_flops);
    json_number("bytes_per_second", m->bytes / m->seconds);
    json_number("flops_per_second", flops / m->seconds);
    json_number("dot_flops_per_second", dot_flops / m->seconds);
    json_number("ceiling_bytes_per_second", ceiling > 0 ? ceiling : NAN);
    json_number("share_of_ceiling", ceiling > 0 ? m->bytes / m->seconds / ceiling : NAN);
    end_json();
}

static void print_arithmetic(const cutile_measurement *m)
{
    if (m->count_kind == CUTILE_COUNT_UNKNOWN) {
        puts("arithmetic  not counted, as the loops depend on what the kernel computes");
        return;
    }
    printf("arithmetic  %s", with_unit(m->flops / m->seconds, "FLOP/s").text);
    if (m->dot_flops > 0)
        printf(", of which dots %s", with_unit(m->dot_flops / m->seconds, "FLOP/s").text);
    puts(m->count_kind == CUTILE_COUNT_ESTIMATED ? " (estimated)" : "");
}

static void print_table(const launch *l, const cutile_measurement *m, double ceiling)
{
    bool on_gpu = l->info.compute_capability != 0;
    double rate = m->bytes / m->seconds;
    printf("%s on %s (%s)\n", l->plan->signature->name, l->info.name, l->info.model);
    printf("time        %s, spread %.1f%% over %d round%s%s\n", with_unit(m->seconds, "s").text,
           100 * m->spread, m->rounds, m->rounds == 1 ? "" : "s",
           !on_gpu   ? ""
           : m->cold ? ", cold cache"
                     : ", warm cache");
    printf("memory      %s for %s", with_unit(rate, "B/s").text, with_unit(m->bytes, "B").text);
    if (ceiling > 0)
        printf(", %.1f%% of the %s streaming ceiling", 100 * rate / ceiling,
               with_unit(ceiling, "B/s").text);
    putchar('\n');
    print_arithmetic(m);
    const cutile_resources *r = &l->resources;
    if (on_gpu)
        printf("resources   %" PRId64
               " blocks of %d threads, %d registers, %d bytes shared, %d spilled\n",
               r->thread_blocks, r->threads, r->registers, r->shared_bytes, r->local_bytes);
}

static exit_status bench(launch *l, const command_line *line)
{
    TRY(choose_kernel(l, line));
    cutile_measure_options options = {
        .size = sizeof options, .rounds = line->rounds, .warm = line->warm};
    cutile_measurement measurement = {.size = sizeof measurement};
    TRY(CALL(cutile_measure, l->s->kernel, l->args, l->count, &options, &measurement));
    double ceiling = measure_ceiling(l->s->device, &l->info, line->arch);
    (line->json ? print_json : print_table)(l, &measurement, ceiling);
    return SUCCEEDED;
}

exit_status bench_kernel(session *s, const command_line *line)
{
    return with_launch(s, line, FOR_TIMING, bench);
}
