/* `cutile build`: an artifact for every combination of the kernels, defines and GPUs named. */
#include "command.h"
#include "files.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_PARAMETERS = 64, DEFINE_BYTES = 1024, MOST_OPEN_OPTIONALS = 3 };

static const char artifact_start[] = "\211cutile\n";

typedef struct {
    const command_line *line;
    cutile_kernel **kernels;
    int kernel_count;
    cutile_range *ranges, *kernel_ranges; /* as given, and room for those of one kernel */
    cutile_artifact *artifact;
    assembler ptxas;
    output_file output, header;
} build;

static int name_length(const char *setting)
{
    return (int)strcspn(setting, "=");
}

static bool starts_with_name(const char *setting, const char *name)
{
    return strlen(name) == (size_t)name_length(setting) &&
           strncmp(setting, name, strlen(name)) == 0;
}

/* The parameter that `setting` names, up to any '='; or -1. */
static int find_parameter(const cutile_kernel *kernel, const char *setting)
{
    const cutile_signature *signature = cutile_kernel_signature(kernel);
    for (int p = 0; p < signature->parameter_count; p++)
        if (starts_with_name(setting, signature->parameters[p].name))
            return p;
    return -1;
}

static bool has_generic(const cutile_kernel *kernel, const char *setting)
{
    const cutile_signature *signature = cutile_kernel_signature(kernel);
    for (int g = 0; g < signature->generic_count; g++)
        if (starts_with_name(setting, signature->generics[g].name))
            return true;
    return false;
}

static bool takes_define(cutile_kernel *kernel, const char *define)
{
    if (has_generic(kernel, define))
        return true;
    /* Signatures list neither extents nor hints, but both can be 0. */
    char zero[DEFINE_BYTES];
    snprintf(zero, sizeof zero, "%.*s=0", name_length(define), define);
    return cutile_specialize(kernel, (const char *[]){zero}, 1, &kernel, NULL) == CUTILE_OK;
}

static bool takes_range(cutile_kernel *kernel, const char *range)
{
    return !has_generic(kernel, range) && takes_define(kernel, range);
}

/* Digits alone; NULL if there are none, or too many. */
static const char *read_bound(const char *text, int64_t *bound)
{
    char *end;
    errno = 0;
    *bound = strtoll(text, &end, 10);
    return isdigit((unsigned char)*text) && errno == 0 ? end : NULL;
}

static exit_status read_ranges(build *b)
{
    size_t count = (size_t)b->line->range_count;
    if (!(b->ranges = calloc(2 * count + 1, sizeof *b->ranges)))
        return complain(REFUSED, "out of memory");
    b->kernel_ranges = b->ranges + count;
    for (size_t i = 0; i < count; i++) {
        const char *text = b->line->ranges[i], *at = strchr(text, '=');
        at = at ? read_bound(at + 1, &b->ranges[i].least) : NULL;
        at = at && strncmp(at, "..", 2) == 0 ? read_bound(at + 2, &b->ranges[i].most) : NULL;
        if (!at || *at)
            return complain(MISUSED, "--range takes NAME=LEAST..MOST, as in M=1..8192, not '%s'",
                            text);
        if (!(b->ranges[i].name = strndup(text, (size_t)name_length(text))))
            return complain(REFUSED, "out of memory");
    }
    return SUCCEEDED;
}

static bool has_parameter(cutile_kernel *kernel, const char *name)
{
    return !strchr(name, '=') && find_parameter(kernel, name) >= 0;
}

static bool has_pair(cutile_kernel *kernel, const char *pair)
{
    return strchr(pair, '=') && find_parameter(kernel, pair) >= 0 &&
           has_parameter(kernel, strchr(pair, '=') + 1);
}

static exit_status require_users(const build *b, const char *option, const char *const *settings,
                                 int count, bool (*applies)(cutile_kernel *, const char *))
{
    for (int i = 0; i < count; i++) {
        bool is_used = false;
        for (int k = 0; k < b->kernel_count; k++)
            is_used |= applies(b->kernels[k], settings[i]);
        if (!is_used)
            return complain(MISUSED, "%s %s suits none of the kernels to build", option,
                            settings[i]);
    }
    return SUCCEEDED;
}

static exit_status add_for_each_gpu(build *b, cutile_kernel *kernel, const int32_t *same_as)
{
    const command_line *line = b->line;
    cutile_build_options options = {
        .size = sizeof options,
        .same_as = same_as,
        .assemble = line->ptxas ? run_ptxas : NULL,
        .assemble_data = &b->ptxas,
        .overlaps_earlier = line->overlap || line->settled_count > 0,
        .exact = line->exact,
        .ranges = b->kernel_ranges,
    };
    for (int i = 0; i < line->range_count; i++)
        if (takes_range(kernel, line->ranges[i]))
            b->kernel_ranges[options.range_count++] = b->ranges[i];
    for (int i = 0; i < line->settled_count; i++)
        if (has_parameter(kernel, line->settled[i]))
            options.settled |= UINT64_C(1) << find_parameter(kernel, line->settled[i]);
    /* With no --arch: the library's default, and the first, which every GPU runs. */
    if (!line->archs)
        TRY(CALL(cutile_artifact_add, b->artifact, kernel, &options));
    for (int i = 0; cutile_arch_at(i); i++) {
        options.compute_capability = cutile_arch_at(i);
        if (line->archs ? line->archs >> i & 1 : i == 0)
            TRY(CALL(cutile_artifact_add, b->artifact, kernel, &options));
    }
    return SUCCEEDED;
}

/* Builds for distinct tensors, and then with all the pairs of --same at once. */
static exit_status add_instance(build *b, cutile_kernel *kernel)
{
    TRY(check_kernel(kernel));
    TRY(add_for_each_gpu(b, kernel, NULL));
    if (b->line->same_count == 0)
        return SUCCEEDED;

    int32_t same_as[MOST_PARAMETERS];
    for (int p = 0; p < MOST_PARAMETERS; p++)
        same_as[p] = p;
    for (int i = 0; i < b->line->same_count; i++) {
        const char *pair = b->line->same[i];
        if (!has_pair(kernel, pair))
            continue;
        int one = same_as[find_parameter(kernel, pair)],
            other = same_as[find_parameter(kernel, strchr(pair, '=') + 1)];
        for (int p = 0; p < MOST_PARAMETERS; p++)
            if (same_as[p] == one || same_as[p] == other)
                same_as[p] = one < other ? one : other;
    }
    return add_for_each_gpu(b, kernel, same_as);
}

static bool is_presence_of(const char *setting, const cutile_parameter *parameter)
{
    static const char prefix[] = "present.";
    return strncmp(setting, prefix, strlen(prefix)) == 0 &&
           starts_with_name(setting + strlen(prefix), parameter->name);
}

/* Each optional tensor doubles the code, so a kernel with many is built without those at its end,
 * unless a define names them. This is where they start, or else the count of parameters. */
static int first_left_out(const cutile_signature *signature)
{
    int first = signature->parameter_count, optionals = 0;
    for (int p = 0; p < signature->parameter_count; p++)
        optionals += signature->parameters[p].is_optional;
    while (optionals > MOST_OPEN_OPTIONALS && first && signature->parameters[first - 1].is_optional)
        first--;
    return first;
}

int built_parameters(const command_line *line, const cutile_signature *signature)
{
    int count = first_left_out(signature);
    for (int p = count; p < signature->parameter_count; p++)
        for (int i = 0; i < line->define_count; i++)
            if (is_presence_of(line->defines[i], &signature->parameters[p]))
                count = p + 1;
    return count;
}

static bool is_open_presence(const cutile_signature *signature, const cutile_generic *generic)
{
    for (int p = 0; p < first_left_out(signature); p++)
        if (is_presence_of(generic->name, &signature->parameters[p]))
            return !generic->is_set;
    return false;
}

/* Builds with and without each optional tensor that no define settles, and passes over the
 * combinations that the kernel refuses. */
static exit_status add_presences(build *b, cutile_kernel *kernel)
{
    const cutile_signature *signature = cutile_kernel_signature(kernel);
    const char *open[MOST_PARAMETERS];
    int count = 0, built = 0;
    for (int g = 0; g < signature->generic_count; g++)
        if (is_open_presence(signature, &signature->generics[g]))
            open[count++] = signature->generics[g].name;
    if (count > MOST_OPEN_OPTIONALS)
        return complain(MISUSED,
                        "'%s' has %d optional tensors, and each doubles its code: settle all but "
                        "%d, as in -D %s=false, or list both values, as in -D %s=false,true",
                        signature->name, count, MOST_OPEN_OPTIONALS, open[0], open[0]);
    for (int present = 0; count && present < 1 << count; present++) {
        cutile_kernel *narrowed = kernel;
        for (int i = 0; i < count; i++) {
            char define[DEFINE_BYTES];
            snprintf(define, sizeof define, "%s=%d", open[i], present >> i & 1);
            TRY(CALL(cutile_specialize, narrowed, (const char *[]){define}, 1, &narrowed));
        }
        cutile_plan *plan;
        cutile_status status = cutile_query(narrowed, NULL, 0, &plan, NULL);
        cutile_plan_destroy(plan);
        if (status == CUTILE_LAUNCH_REFUSED)
            continue;
        TRY(add_instance(b, narrowed));
        built++;
    }
    return built ? SUCCEEDED : add_instance(b, kernel);
}

/* Tries each value of each define from `first` on. */
static exit_status add_combinations(build *b, cutile_kernel *kernel, int first)
{
    if (first == b->line->define_count)
        return add_presences(b, kernel);
    const char *list = b->line->defines[first];
    if (!takes_define(kernel, list))
        return add_combinations(b, kernel, first + 1);
    for (const char *mark = strchr(list, '='); *mark; mark = strchrnul(mark + 1, ',')) {
        char define[DEFINE_BYTES];
        int length = (int)strcspn(mark + 1, ",");
        if (snprintf(define, sizeof define, "%.*s=%.*s", name_length(list), list, length,
                     mark + 1) >= DEFINE_BYTES)
            return complain(MISUSED, "a value of %.*s is too long", name_length(list), list);
        cutile_kernel *narrowed;
        TRY(CALL(cutile_specialize, kernel, (const char *[]){define}, 1, &narrowed));
        TRY(add_combinations(b, narrowed, first + 1));
    }
    return SUCCEEDED;
}

static exit_status choose_kernels(build *b, const session *s)
{
    const command_line *line = b->line;
    int count = cutile_module_kernel_count(s->module);
    b->kernels = (cutile_kernel **)calloc((size_t)count + 1, sizeof(cutile_kernel *));
    if (!b->kernels)
        return complain(REFUSED, "out of memory");
    cutile_kernel *kernel;
    for (int i = 1; i < line->operand_count; i++)
        TRY(find_kernel(s, line, line->operands[i], &kernel));
    for (int k = 0; k < count; k++) {
        kernel = cutile_module_kernel_at(s->module, k);
        bool is_named = line->operand_count == 1;
        for (int i = 1; i < line->operand_count; i++)
            is_named |= cutile_module_kernel(s->module, line->operands[i]) == kernel;
        if (is_named)
            b->kernels[b->kernel_count++] = kernel;
    }
    for (int i = 0; i < line->define_count; i++)
        if (!strchr(line->defines[i], '='))
            return complain(MISUSED, "a define must be NAME=VALUE, not '%s'", line->defines[i]);
    TRY(require_users(b, "-D", line->defines, line->define_count, takes_define));
    TRY(require_users(b, "--range", line->ranges, line->range_count, takes_range));
    TRY(require_users(b, "--same", line->same, line->same_count, has_pair));
    return require_users(b, "--settled", line->settled, line->settled_count, has_parameter);
}

/* Neither file changes until both are safely on disk. */
static exit_status write_files(build *b)
{
    const command_line *line = b->line;
    const void *data;
    size_t size;
    TRY(CALL(cutile_artifact_bytes, b->artifact, &data, &size));
    if (line->output && !output_stage(&b->output, NULL, 0, data, size))
        return cannot_write(line->output);
    if (line->header) {
        char *text = format_header(line, b->kernels, b->kernel_count, data, size);
        bool is_staged = text && output_stage(&b->header, NULL, 0, text, strlen(text));
        exit_status status = is_staged ? SUCCEEDED : cannot_write(line->header);
        free(text);
        TRY(status);
    }
    if (!output_commit(&b->output))
        return cannot_write(line->output);
    return output_commit(&b->header) ? SUCCEEDED : cannot_write(line->header);
}

static exit_status perform_build(build *b, session *s)
{
    const command_line *line = b->line;
    if (!line->output && !line->header)
        return complain(MISUSED, "build needs -o ARTIFACT, --header FILE.h, or both");
    if (line->output)
        TRY(locate_output(&b->output, line->output, artifact_start, line));
    if (line->header)
        TRY(locate_output(&b->header, line->header, HEADER_START, line));
    if (output_is(&b->output, b->header.path))
        return complain(MISUSED, "the artifact and the header would both be written to %s",
                        line->output);
    TRY(read_ranges(b));
    TRY(parse_source(s, line));
    TRY(protect_imports(s, &b->output));
    TRY(protect_imports(s, &b->header));
    TRY(choose_kernels(b, s));
    TRY(CALL(cutile_artifact_create, s->module, &b->artifact));
    for (int k = 0; k < b->kernel_count; k++)
        TRY(add_combinations(b, b->kernels[k], 0));
    return write_files(b);
}

exit_status build_artifact(session *s, const command_line *line)
{
    build b = {.line = line, .ptxas.program = line->ptxas};
    exit_status status = perform_build(&b, s);
    output_release(&b.output);
    output_release(&b.header);
    cutile_artifact_destroy(b.artifact);
    free(b.ptxas.cubin);
    for (int i = 0; b.ranges && i < line->range_count; i++)
        free((void *)b.ranges[i].name);
    free(b.ranges);
    free((void *)b.kernels);
    return status;
}
