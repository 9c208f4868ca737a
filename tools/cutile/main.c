/* The `cutile` command. See docs/command.md. */
#include "command.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

static const char help[] =
    "Usage:\n"
    "  cutile check FILE [KERNEL]                   type-check, and prove ownership\n"
    "  cutile emit FILE KERNEL --to FORMAT          print the generated code\n"
    "  cutile explain FILE KERNEL                   show the path of each load, store and dot\n"
    "  cutile run FILE KERNEL NAME=VALUE...         run a kernel on .npy files\n"
    "  cutile bench FILE KERNEL [NAME=VALUE]...     time a kernel\n"
    "  cutile tune FILE KERNEL [NAME=VALUE]...      find and save its fastest settings\n"
    "  cutile build FILE [KERNEL]... -o ARTIFACT    compile ahead of time\n"
    "  cutile devices                               list the devices\n"
    "  cutile --help | --version\n"
    "\n"
    "Options:\n"
    "  -D NAME=VALUE                    set a generic, an extent or a hint, such as hint.warps\n"
    "  --to ir|gpu|mlir|llvm|ptx        what to print; ptx by default (emit)\n"
    "  --after PASS                     print GPU IR as that pass leaves it (emit)\n"
    "  --arch sm_NN                     the code to generate (all but check)\n"
    "  --precise                        no fused or approximate float math (all but check)\n"
    "  --batch-invariant                bits that no partitioned length changes (all but check)\n"
    "  --device auto|cpu|cuda|cuda:N    where to run; auto prefers a GPU (run, bench, tune)\n"
    "                                   or whose driver counts registers (explain)\n"
    "  --cuda FILE.cu                   CUDA C++ for extern declarations; may be repeated\n"
    "  --cuda-option OPTION             for NVRTC, such as -Iinclude; may be repeated\n"
    "  --no-lines                       omit source lines from code (all but check and tune)\n"
    "  --debug                          slow code for cuda-gdb (all but check and tune)\n"
    "  --check[=LIST]                   on the CPU, report loads,stores,collisions,nan (run)\n"
    "  --svg                            draw the partition and a tile's layout (explain)\n"
    "  --at LINE                        the source line whose tile --svg draws (explain)\n"
    "  --records FOLDER                 where tuned settings are kept (run, bench, tune)\n"
    "  --untuned                        ignore them (run, bench)\n"
    "  --json                           print the result as JSON (check, bench, tune)\n"
    "  --warm                           let tensors stay in the GPU's cache (bench, tune)\n"
    "  --rounds N                       timed rounds; 15 by default (bench)\n"
    "  --again                          search even if settings are saved (tune)\n"
    "  --seconds N                      end the search after about this long (tune)\n"
    "  --any-result                     accept settings that change the results (tune)\n"
    "\n"
    "Options of build, where -D takes lists (-D T=f16,bf16) and --arch may be repeated:\n"
    "  -o, --output ARTIFACT            the file for cutile_module_load\n"
    "  --header FILE.h                  a C header with the artifact and typed launchers\n"
    "  --arch sm_NN                     the GPUs; sm_80 and sm_90 by default\n"
    "  --range NAME=LEAST..MOST         the values that an extent will take; may be repeated\n"
    "  --ptxas PROGRAM                  add machine code, so that the driver need not make it\n"
    "  --same NAME=NAME                 also build for two tensors that are one view\n"
    "  --overlap                        also build for launches that overlap earlier ones\n"
    "  --settled NAME                   the same, with this tensor marked as settled\n"
    "  --exact                          only for contiguous, aligned tensors of the given class\n"
    "\n"
    "In run, a scalar's VALUE is a number and a tensor's is a .npy file. Inputs are read,\n"
    "out tensors are written, and inout and atomic tensors are read and written back.\n"
    "bench and tune write no tensor, and make up those not given: set their extents with -D.\n"
    "\n"
    "Exit status: 0; 1 for a refused program or launch; 2 for bad usage or an unusable file.\n";

static exit_status check_source(session *s, const command_line *line)
{
    TRY(load_source(s, line));
    return s->kernel ? check_kernel(s->kernel) : SUCCEEDED;
}

static exit_status check_file(session *s, const command_line *line)
{
    if (!line->json)
        return check_source(s, line);
    begin_json_diagnostics(line->operands[0]);
    exit_status status = check_source(s, line);
    end_json_diagnostics();
    return status;
}

static exit_status emit_kernel(session *s, const command_line *line)
{
    TRY(check_source(s, line));
    cutile_emit_options options = {
        .size = sizeof options, .format = line->format, .after = line->after};
    if (line->after && !line->has_format)
        options.format = CUTILE_FORMAT_GPU;
    char *text;
    TRY(CALL(cutile_emit, s->kernel, &options, &text));
    size_t length = strlen(text);
    printf("%s%s", text, length > 0 && text[length - 1] == '\n' ? "" : "\n");
    cutile_text_destroy(text);
    return SUCCEEDED;
}

static exit_status list_devices(session *s, const command_line *line)
{
    (void)s;
    (void)line;
    for (int i = 0, count = cutile_device_count(); i < count; i++) {
        cutile_device_info info = {.size = sizeof info};
        TRY(CALL(cutile_device_describe_at, i, &info));
        printf("%-8s %s, %.1f GiB, %d ", info.name, info.model,
               (double)info.memory_bytes / (1 << 30), info.processors);
        if (info.compute_capability == 0) {
            printf("threads\n");
            continue;
        }
        printf("SMs, compute capability %d.%d, ", info.compute_capability / 10,
               info.compute_capability % 10);
        if (info.arch)
            printf("runs sm_%d code\n", info.arch);
        else
            printf("too old to use: cutile needs 8.0 or newer\n");
    }
    cutile_error *reason = NULL;
    if (cutile_device_describe_at(1, &(cutile_device_info){.size = sizeof(cutile_device_info)},
                                  &reason))
        fprintf(stderr, "cutile: no GPU is listed: %s\n", cutile_error_message(reason));
    cutile_error_destroy(reason);
    return SUCCEEDED;
}

typedef struct {
    const char *name, *operands;
    int fewest_operands, most_operands;
    unsigned options;
    exit_status (*perform)(session *, const command_line *);
} command;

enum {
    SOURCE_OPTIONS = OPTION_DEFINE | OPTION_CUDA,
    CODE_OPTIONS = SOURCE_OPTIONS | OPTION_ARCH | OPTION_PRECISE,
    LAUNCH_OPTIONS = CODE_OPTIONS | OPTION_DEVICE | OPTION_RECORDS,
    TIMING_OPTIONS = LAUNCH_OPTIONS | OPTION_JSON | OPTION_WARM,
};

static const command commands[] = {
    {"check", "FILE [KERNEL]", 1, 2, SOURCE_OPTIONS | OPTION_JSON, check_file},
    {"emit", "FILE KERNEL", 2, 2, CODE_OPTIONS | OPTION_DEBUG | OPTION_TO, emit_kernel},
    {"explain", "FILE KERNEL", 2, 2, CODE_OPTIONS | OPTION_DEBUG | OPTION_DEVICE | OPTION_SVG,
     explain_kernel},
    {"run", "FILE KERNEL NAME=VALUE...", 2, INT_MAX,
     LAUNCH_OPTIONS | OPTION_DEBUG | OPTION_UNTUNED | OPTION_CHECK, run_kernel},
    {"bench", "FILE KERNEL [NAME=VALUE]...", 2, INT_MAX,
     TIMING_OPTIONS | OPTION_DEBUG | OPTION_UNTUNED | OPTION_ROUNDS, bench_kernel},
    {"tune", "FILE KERNEL [NAME=VALUE]...", 2, INT_MAX, TIMING_OPTIONS | OPTION_SEARCH,
     tune_kernel},
    {"build", "FILE [KERNEL]...", 1, INT_MAX, CODE_OPTIONS | OPTION_DEBUG | OPTION_BUILD,
     build_artifact},
    {"devices", "no operands", 0, 0, 0, list_devices},
};

static exit_status perform(const command *chosen, const command_line *line)
{
    if (line->wants_help) {
        fputs(help, stdout);
        return SUCCEEDED;
    }
    if (line->operand_count < chosen->fewest_operands ||
        line->operand_count > chosen->most_operands)
        return complain(MISUSED, "%s takes %s; see 'cutile --help'", chosen->name,
                        chosen->operands);
    session s = {0};
    exit_status status = chosen->perform(&s, line);
    end_session(&s);
    return status;
}

static exit_status dispatch(int count, char **words)
{
    if (count < 1) {
        fputs(help, stderr);
        return MISUSED;
    }
    const char *name = words[0];
    if (strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0 || strcmp(name, "help") == 0) {
        fputs(help, stdout);
        return SUCCEEDED;
    }
    if (strcmp(name, "--version") == 0) {
        printf("cutile %s\n", cutile_version());
        return SUCCEEDED;
    }
    for (size_t i = 0; i < sizeof commands / sizeof commands[0]; i++) {
        if (strcmp(name, commands[i].name) != 0)
            continue;
        command_line line;
        exit_status status = parse_command_line(count, words, commands[i].options, &line);
        if (status == SUCCEEDED)
            status = perform(&commands[i], &line);
        release_command_line(&line);
        return status;
    }
    return complain(MISUSED, "unknown command '%s'; see 'cutile --help'", name);
}

int main(int count, char **words)
{
    /* Past a limit on file size, fail the write and clean up rather than die. */
    signal(SIGXFSZ, SIG_IGN);
    exit_status status = dispatch(count - 1, words + 1);
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == SUCCEEDED)
        status = complain(MISUSED, "cannot write to standard output: %s", strerror(errno));
    return (int)status;
}
