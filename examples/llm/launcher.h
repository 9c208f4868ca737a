/* Finds kernels in the library, and launches them. The model's code runs once to compile its
 * kernels, again to capture a graph, and so on: the launcher's `action` says what a launch does. */
#ifndef LLM_LAUNCHER_H
#define LLM_LAUNCHER_H

#include "support.h"

enum { MAX_FILES = 16 };

typedef enum { PREPARE, TUNE, LAUNCH, PROFILE } action;

typedef struct {
    cutile_device *device;
    cutile_launch_options options;
    action action;
    const char *files[MAX_FILES];
    cutile_module *modules[MAX_FILES];
} launcher;

/* One use of a kernel. */
typedef struct {
    const char *label;
    cutile_kernel *kernel;
    bool is_tuned, is_profiled;
} step;

launcher open_launcher(const char *device);
void close_launcher(launcher *l);

/* `defines` is like "T=bf16 D=128". */
step find_step(launcher *l, const char *label, const char *file, const char *kernel,
               const char *defines);
/* From now on, a launch that would have to compile fails. */
void freeze(launcher *l);

#define RUN(launcher, step, ...)                                    \
    run_step((launcher), (step), (const cutile_arg[]){__VA_ARGS__}, \
             sizeof((const cutile_arg[]){__VA_ARGS__}) / sizeof(cutile_arg))
void run_step(launcher *l, step *s, const cutile_arg *args, size_t count);

#endif
