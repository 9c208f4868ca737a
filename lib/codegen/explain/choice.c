/* The config in brief, and what the cost model expects of it. */
#include "codegen/analysis/uses.h"
#include "codegen/explain/words.h"

static const char *widths_text(const ct_subject *s)
{
    const ct_forecast *f = s->forecast;
    if (!f->widths)
        return "fixed by the source or by defines";
    return f->candidate_count ? ct_format(s->c, "%s, chosen from %s", f->widths,
                                          ct_counted(s->c, f->candidate_count, "candidate"))
                              : ct_format(s->c, "%s, as no proposed widths fit", f->widths);
}

static const char *config_text(const ct_subject *s)
{
    const ct_gpu_kernel *g = s->g;
    ct_text text = {0};
    ct_append(s->c, &text, "%s%s", ct_counted(s->c, g->config.warps, "warp"),
              g->config.consumer_groups > 1 ? " in each of two consumer groups" : "");
    if (g->kernel->warps != s->kernel->warps)
        ct_append(s->c, &text, ", as the usual number would spill or not fit");
    int stages = 0;
    for (int i = 0; i < s->image->cost.phase_count; i++)
        stages = ct_max(stages, s->image->cost.phases[i].stages);
    if (stages)
        ct_append(s->c, &text, "; %s", ct_counted(s->c, stages, "stage"));
    if (s->forecast->split > 1)
        ct_append(s->c, &text, "; the reduction split across clusters of %d", s->forecast->split);
    else if (g->config.cluster > 1)
        ct_append(s->c, &text, "; clusters of %d", g->config.cluster);
    else if (s->image->can_split)
        ct_append(s->c, &text, "; no split");
    if (g->config.raster_group)
        ct_append(s->c, &text, "; tiles in raster groups of %d", g->config.raster_group);
    else
        ct_append(s->c, &text, "; tiles in %s",
                  g->config.longest_first >= 0 ? "pairs of long and short" : "order");
    return text.data;
}

static const char *estimate_text(const ct_subject *s)
{
    const ct_forecast *f = s->forecast;
    ct_text text = {0};
    ct_append(s->c, &text, "%.1f us, for %s in %s", f->seconds * 1e6,
              ct_counted(s->c, f->work_tiles, "work tile"), ct_counted(s->c, f->waves, "wave"));
    if (f->assumed_extents)
        ct_append(s->c, &text, "; extents that were not given (%s) count as a typical %d",
                  f->assumed_extents, f->typical_extent);
    if (f->typical_segments)
        ct_append(s->c, &text, ", or %d for a number of segments", f->typical_segments);
    if (s->image->cost.spilled_registers)
        ct_append(s->c, &text, "; this holds a penalty, as the tiles may not fit in registers");
    return text.data;
}

static const char *idle_text(const ct_subject *s)
{
    const ct_forecast *f = s->forecast;
    const char *remedy = !f->widths ? "narrower tiles could fill them, and 'auto' weighs those"
                         : f->waves > 1
                             ? "extents that make a whole number of waves would fill them"
                             : "a larger batch would fill them";
    return ct_format(s->c, "%d of %d%s; %s", f->idle_processors, s->options->target.processors,
                     f->waves > 1 ? " in the last wave" : "",
                     s->kernel->partition.count ? remedy : "a partition would spread the work");
}

void ct_explain_choice(const ct_subject *s, ct_text *text)
{
    const ct_forecast *f = s->forecast;
    ct_append_wrapped(s->c, text, "  widths      ", widths_text(s));
    ct_append_wrapped(s->c, text, "  config      ", config_text(s));
    ct_append_wrapped(s->c, text, "  estimate    ", estimate_text(s));
    if (f->idle_processors)
        ct_append_wrapped(s->c, text, "  idle SMs    ", idle_text(s));
    for (int i = 0; i < f->runner_up_count; i++)
        ct_append_wrapped(s->c, text, i ? "              " : "  runners-up  ",
                          ct_format(s->c, "%s: %.1f us", f->runners_up[i].defines,
                                    f->runners_up[i].seconds * 1e6));
    if (f->runner_up_count && f->runners_up[0].seconds < f->seconds)
        ct_append_wrapped(s->c, text, "  - ",
                          "a launch passes over a faster candidate if it is not shortlisted, was "
                          "not prepared, or fails the proof or a requirement");
}
