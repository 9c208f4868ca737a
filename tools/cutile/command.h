/* The parts of the command. Each step prints its own errors and gives an exit status. */
#ifndef CUTILE_TOOL_COMMAND_H
#define CUTILE_TOOL_COMMAND_H

#include "files.h"

#include <cutile/cutile.h>

typedef enum { SUCCEEDED = 0, REFUSED = 1, MISUSED = 2 } exit_status;

#define TRY(step)                   \
    do {                            \
        exit_status tried = (step); \
        if (tried != SUCCEEDED)     \
            return tried;           \
    } while (0)

/* Calls the library, with an error pointer as the last argument. */
#define CALL(function, ...)                       \
    ({                                            \
        cutile_error *call_error = NULL;          \
        (void)function(__VA_ARGS__, &call_error); \
        report(call_error);                       \
    })

/* Prints an error, and gives `status`. */
#define complain(status, ...) (print_error(__VA_ARGS__), (status))

enum {
    OPTION_DEFINE = 1,
    OPTION_TO = 2,
    OPTION_ARCH = 4,
    OPTION_PRECISE = 8, /* and --batch-invariant */
    OPTION_DEVICE = 16,
    OPTION_RECORDS = 32,
    OPTION_UNTUNED = 64,
    OPTION_WARM = 128,
    OPTION_ROUNDS = 256,
    OPTION_SEARCH = 512, /* --again, --any-result and --seconds */
    OPTION_BUILD = 1024, /* those of build alone */
    OPTION_JSON = 2048,
    OPTION_CUDA = 4096,  /* --cuda and --cuda-option */
    OPTION_DEBUG = 8192, /* --no-lines and --debug */
    OPTION_CHECK = 16384,
    OPTION_SVG = 32768, /* --svg and --at */
};

/* The words after the command's name. */
typedef struct {
    const char **operands, **defines;
    int operand_count, define_count;
    cutile_format format;
    bool has_format;
    const char *after;
    int arch;
    bool precise, batch_invariant, wants_help, untuned, json, warm, again, any_result;
    const char *device, *records;
    int rounds, seconds, at; /* 0 if not given */
    bool names_device, svg;

    const char **cuda_files, **cuda_options;
    int cuda_file_count, cuda_option_count;
    cutile_debug_level debug;
    uint32_t checks;

    const char *output, *header, *ptxas;
    const char **same, **settled, **ranges;
    int same_count, settled_count, range_count;
    unsigned archs; /* every --arch: bit i for cutile_arch_at(i) */
    bool overlap, exact;
} command_line;

/* A source file in the library. Zero-initialise it. */
typedef struct {
    cutile_device *device;
    cutile_module *module;
    cutile_kernel *kernel; /* the one named on the command line, with the defines */
} session;

/* command_line.c */
exit_status parse_command_line(int count, char **words, unsigned allowed, command_line *line);
void release_command_line(command_line *line);

/* diagnostics.c */
__attribute__((format(printf, 1, 2))) void print_error(const char *format, ...);
/* Prints and destroys `error`, which may be NULL. */
exit_status report(cutile_error *error);
/* A note on the last error. `name_at` gives NULL past the last name. */
void print_choices(const char *title, const char *(*name_at)(const void *, int), const void *data);
void print_module_warnings(const cutile_module *module);
/* Type-checks and proves the kernel's generics, and prints the warnings. */
exit_status check_kernel(cutile_kernel *kernel);
/* Between these two, all of the above goes to standard output as JSON. */
void begin_json_diagnostics(const char *file);
void end_json_diagnostics(void);

/* session.c */
/* Compiles the first operand, for the session's device if it has one. With a second operand, checks
 * nothing yet but finds that kernel. */
exit_status open_device(session *s, const command_line *line);
exit_status load_source(session *s, const command_line *line);
/* Parses the first operand, but checks nothing and applies no define. */
exit_status parse_source(session *s, const command_line *line);
exit_status find_kernel(const session *s, const command_line *line, const char *name,
                        cutile_kernel **kernel);
/* Refuses a `path` that cannot be written, or that the compilation may read. Files of its kind
 * begin with `start`. */
exit_status locate_output(output_file *output, const char *path, const char *start,
                          const command_line *line);
/* Refuses an output that is one of the files that the source imports. */
exit_status protect_imports(const session *s, const output_file *output);
exit_status cannot_write(const char *path);
void end_session(session *s);

/* build.c, explain.c, run.c, bench.c and tune.c */
exit_status build_artifact(session *s, const command_line *line);
exit_status explain_kernel(session *s, const command_line *line);
exit_status run_kernel(session *s, const command_line *line);
exit_status bench_kernel(session *s, const command_line *line);
exit_status tune_kernel(session *s, const command_line *line);

/* build.c: how many of a kernel's parameters its built code can take. */
int built_parameters(const command_line *line, const cutile_signature *signature);

/* header.c: C text that embeds an artifact and launches `kernels`. Its names start with that of
 * the header's file. The caller frees it; NULL if memory is exhausted. */
#define HEADER_START "/* Written by `cutile build`."
char *format_header(const command_line *line, cutile_kernel *const *kernels, int count,
                    const void *artifact, size_t size);

/* ptxas.c: an `assemble` function for cutile_build_options, whose data is an `assembler`. */
typedef struct {
    const char *program;
    char *cubin; /* the latest; the owner frees it */
} assembler;
bool run_ptxas(const char *ptx, int32_t compute_capability, const void **cubin, size_t *size,
               void *data);

/* filling.c: for contiguous tensors. Floats are normal, and other types take any value. */
exit_status fill_with_noise(const cutile_tensor *tensor, uint64_t seed);
exit_status fill_with_zeros(const cutile_tensor *tensor);

#endif
