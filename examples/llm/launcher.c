#include "launcher.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_DEFINES = 8 };

launcher open_launcher(const char *device)
{
    launcher l = {.options = {.size = sizeof l.options, .overlaps_earlier = true}};
    CHECK(cutile_device_open, device, &l.device);
    const char *reason = cutile_device_passed_over(l.device);
    if (reason)
        fprintf(stderr, "cutile-llm: warning: a GPU was passed over: %s\n", reason);
    CHECK(cutile_stream_create, l.device, &l.options.stream);
    return l;
}

void close_launcher(launcher *l)
{
    for (int i = 0; i < MAX_FILES; i++)
        cutile_module_destroy(l->modules[i]);
    cutile_stream_destroy(l->device, l->options.stream);
    cutile_device_destroy(l->device);
}

static cutile_module *find_module(launcher *l, const char *file)
{
    int i = 0;
    while (l->files[i] && strcmp(l->files[i], file) != 0)
        i++;
    if (!l->files[i]) {
        cutile_compile_options options = {
            .size = sizeof options, .file_name = file, .deferred = true};
        CHECK(cutile_compile, l->device, cutile_library_source(file), &options, &l->modules[i]);
        l->files[i] = file;
    }
    return l->modules[i];
}

static cutile_kernel *with_defines(cutile_kernel *kernel, const char *text)
{
    char *copy = formatted("%s", text), *rest = copy;
    const char *defines[MAX_DEFINES];
    size_t count = 0;
    while (rest && *rest && count < MAX_DEFINES)
        defines[count++] = strsep(&rest, " ");
    CHECK(cutile_specialize, kernel, defines, count, &kernel);
    free(copy);
    return kernel;
}

step find_step(launcher *l, const char *label, const char *file, const char *kernel,
               const char *defines)
{
    cutile_kernel *plain = cutile_module_kernel(find_module(l, file), kernel);
    return (step){.label = label, .kernel = with_defines(plain, defines)};
}

void freeze(launcher *l)
{
    for (int i = 0; l->modules[i]; i++)
        CHECK(cutile_module_freeze, l->modules[i]);
}

static void tune(launcher *l, step *s, const cutile_arg *args, size_t count)
{
    cutile_tune_options options = {.size = sizeof options, .launch = &l->options};
    cutile_choice *choice;
    CHECK(cutile_tune, s->kernel, args, count, &options, &choice);
    fprintf(stderr, "%-20s%9.1f us  %s\n", s->label, choice->seconds * 1e6, choice->settings);
    s->kernel = choice->kernel;
    s->is_tuned = true;
    cutile_choice_destroy(choice);
}

static void profile(launcher *l, step *s, const cutile_arg *args, size_t count)
{
    cutile_measure_options options = {.size = sizeof options, .launch = &l->options, .rounds = 5};
    cutile_measurement m = {.size = sizeof m};
    CHECK(cutile_measure, s->kernel, args, count, &options, &m);
    fprintf(stderr, "%-20s%9.1f us %7.0f GB/s %7.1f TFLOP/s\n", s->label, m.seconds * 1e6,
            m.bytes / m.seconds / 1e9, m.flops / m.seconds / 1e12);
    s->is_profiled = true;
}

void run_step(launcher *l, step *s, const cutile_arg *args, size_t count)
{
    if (l->action == TUNE && !s->is_tuned)
        tune(l, s, args, count);
    if (l->action == PROFILE && !s->is_profiled)
        profile(l, s, args, count);
    if (l->action == LAUNCH)
        CHECK(cutile_launch, s->kernel, args, count, &l->options);
    else
        CHECK(cutile_prepare, s->kernel, args, count, &l->options);
}
