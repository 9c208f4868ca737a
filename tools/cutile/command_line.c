/* Options may come anywhere among the operands, as `--name value` or `--name=value`. */
#include "command.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_ROUNDS = 1000, MOST_SECONDS = 1000000, LAST_LINE = 1000000000 };

static const struct option long_options[] = {
    {"to", required_argument, NULL, 't'},
    {"after", required_argument, NULL, 'f'},
    {"arch", required_argument, NULL, 'a'},
    {"device", required_argument, NULL, 'd'},
    {"precise", no_argument, NULL, 'p'},
    {"batch-invariant", no_argument, NULL, 'b'},
    {"records", required_argument, NULL, 'r'},
    {"untuned", no_argument, NULL, 'u'},
    {"json", no_argument, NULL, 'j'},
    {"warm", no_argument, NULL, 'w'},
    {"rounds", required_argument, NULL, 'n'},
    {"again", no_argument, NULL, 'g'},
    {"any-result", no_argument, NULL, 'y'},
    {"seconds", required_argument, NULL, 's'},
    {"output", required_argument, NULL, 'o'},
    {"header", required_argument, NULL, 'H'},
    {"ptxas", required_argument, NULL, 'x'},
    {"same", required_argument, NULL, 'm'},
    {"settled", required_argument, NULL, 'l'},
    {"range", required_argument, NULL, 'R'},
    {"overlap", no_argument, NULL, 'v'},
    {"exact", no_argument, NULL, 'e'},
    {"cuda", required_argument, NULL, 'c'},
    {"cuda-option", required_argument, NULL, 'C'},
    {"no-lines", no_argument, NULL, 'L'},
    {"debug", no_argument, NULL, 'G'},
    {"check", optional_argument, NULL, 'k'},
    {"svg", no_argument, NULL, 'S'},
    {"at", required_argument, NULL, 'A'},
    {"help", no_argument, NULL, 'h'},
    {NULL, 0, NULL, 0},
};

static exit_status read_format(const char *name, cutile_format *format)
{
    static const char *const names[] = {[CUTILE_FORMAT_PTX] = "ptx",
                                        [CUTILE_FORMAT_IR] = "ir",
                                        [CUTILE_FORMAT_MLIR] = "mlir",
                                        [CUTILE_FORMAT_LLVM] = "llvm",
                                        [CUTILE_FORMAT_GPU] = "gpu"};
    for (size_t i = 0; i < sizeof names / sizeof names[0]; i++) {
        if (strcmp(name, names[i]) == 0) {
            *format = (cutile_format)i;
            return SUCCEEDED;
        }
    }
    return complain(MISUSED, "--to takes ir, gpu, mlir, llvm or ptx, not '%s'", name);
}

/* Takes NVIDIA's suffixes too, as in sm_90a, and chooses the suffix itself. */
static exit_status read_arch(const char *name, command_line *line)
{
    char known[256] = "";
    for (int i = 0; cutile_arch_at(i); i++) {
        char row[16];
        int length = snprintf(row, sizeof row, "sm_%d", cutile_arch_at(i));
        if (strncmp(name, row, (size_t)length) == 0 &&
            (!name[length] || strcmp(name + length, "a") == 0 || strcmp(name + length, "f") == 0)) {
            line->arch = cutile_arch_at(i);
            line->archs |= 1U << i;
            return SUCCEEDED;
        }
        snprintf(known + strlen(known), sizeof known - strlen(known), "%s%s",
                 i == 0                  ? ""
                 : cutile_arch_at(i + 1) ? ", "
                                         : " or ",
                 row);
    }
    return complain(MISUSED, "--arch takes %s, not '%s'", known, name);
}

static exit_status read_count(const char *option, const char *text, long most, int *count)
{
    char *end;
    long value = strtol(text, &end, 10);
    if (*end || value < 1 || value > most)
        return complain(MISUSED, "%s takes a whole number from 1 to %ld, not '%s'", option, most,
                        text);
    *count = (int)value;
    return SUCCEEDED;
}

/* `list` is NULL for all of them. */
static exit_status add_checks(const char *list, uint32_t *checks)
{
    static const struct {
        const char *name;
        uint32_t bit;
    } known[] = {{"loads", CUTILE_CHECK_LOADS},
                 {"stores", CUTILE_CHECK_STORES},
                 {"collisions", CUTILE_CHECK_COLLISIONS},
                 {"nan", CUTILE_CHECK_NAN}};
    *checks |= list ? 0 : CUTILE_CHECK_ALL;
    for (const char *name = list, *end; name; name = *end ? end + 1 : NULL) {
        end = strchrnul(name, ',');
        size_t length = (size_t)(end - name);
        uint32_t bit = 0;
        for (size_t i = 0; i < sizeof known / sizeof known[0]; i++)
            if (strlen(known[i].name) == length && strncmp(name, known[i].name, length) == 0)
                bit = known[i].bit;
        if (!bit)
            return complain(MISUSED, "--check lists loads, stores, collisions or nan, not '%.*s'",
                            (int)length, name);
        *checks |= bit;
    }
    return SUCCEEDED;
}

static exit_status permit(unsigned allowed, unsigned option, const char *name)
{
    return allowed & option ? SUCCEEDED : complain(MISUSED, "this command does not take %s", name);
}

static exit_status read_option(int letter, unsigned allowed, command_line *line)
{
    switch (letter) {
    case 'D':
        line->defines[line->define_count++] = optarg;
        return permit(allowed, OPTION_DEFINE, "-D");
    case 't':
        TRY(permit(allowed, OPTION_TO, "--to"));
        line->has_format = true;
        return read_format(optarg, &line->format);
    case 'f':
        line->after = optarg;
        return permit(allowed, OPTION_TO, "--after");
    case 'a':
        TRY(permit(allowed, OPTION_ARCH, "--arch"));
        return read_arch(optarg, line);
    case 'd':
        line->device = optarg;
        line->names_device = true;
        return permit(allowed, OPTION_DEVICE, "--device");
    case 'p':
        line->precise = true;
        return permit(allowed, OPTION_PRECISE, "--precise");
    case 'b':
        line->batch_invariant = true;
        return permit(allowed, OPTION_PRECISE, "--batch-invariant");
    case 'r':
        line->records = optarg;
        return permit(allowed, OPTION_RECORDS, "--records");
    case 'u':
        line->untuned = true;
        return permit(allowed, OPTION_UNTUNED, "--untuned");
    case 'j':
        line->json = true;
        return permit(allowed, OPTION_JSON, "--json");
    case 'w':
        line->warm = true;
        return permit(allowed, OPTION_WARM, "--warm");
    case 'n':
        TRY(permit(allowed, OPTION_ROUNDS, "--rounds"));
        return read_count("--rounds", optarg, MOST_ROUNDS, &line->rounds);
    case 'g':
        line->again = true;
        return permit(allowed, OPTION_SEARCH, "--again");
    case 'y':
        line->any_result = true;
        return permit(allowed, OPTION_SEARCH, "--any-result");
    case 's':
        TRY(permit(allowed, OPTION_SEARCH, "--seconds"));
        return read_count("--seconds", optarg, MOST_SECONDS, &line->seconds);
    case 'o':
        line->output = optarg;
        return permit(allowed, OPTION_BUILD, "-o");
    case 'H':
        line->header = optarg;
        return permit(allowed, OPTION_BUILD, "--header");
    case 'x':
        line->ptxas = optarg;
        return permit(allowed, OPTION_BUILD, "--ptxas");
    case 'm':
        line->same[line->same_count++] = optarg;
        return permit(allowed, OPTION_BUILD, "--same");
    case 'l':
        line->settled[line->settled_count++] = optarg;
        return permit(allowed, OPTION_BUILD, "--settled");
    case 'R':
        line->ranges[line->range_count++] = optarg;
        return permit(allowed, OPTION_BUILD, "--range");
    case 'v':
        line->overlap = true;
        return permit(allowed, OPTION_BUILD, "--overlap");
    case 'e':
        line->exact = true;
        return permit(allowed, OPTION_BUILD, "--exact");
    case 'c':
        line->cuda_files[line->cuda_file_count++] = optarg;
        return permit(allowed, OPTION_CUDA, "--cuda");
    case 'C':
        line->cuda_options[line->cuda_option_count++] = optarg;
        return permit(allowed, OPTION_CUDA, "--cuda-option");
    case 'L':
        line->debug = line->debug == CUTILE_DEBUG_FULL ? line->debug : CUTILE_DEBUG_NONE;
        return permit(allowed, OPTION_DEBUG, "--no-lines");
    case 'G':
        line->debug = CUTILE_DEBUG_FULL;
        return permit(allowed, OPTION_DEBUG, "--debug");
    case 'k':
        TRY(permit(allowed, OPTION_CHECK, "--check"));
        return add_checks(optarg, &line->checks);
    case 'S':
        line->svg = true;
        return permit(allowed, OPTION_SVG, "--svg");
    case 'A':
        TRY(permit(allowed, OPTION_SVG, "--at"));
        return read_count("--at", optarg, LAST_LINE, &line->at);
    case 'h':
        line->wants_help = true;
        return SUCCEEDED;
    default:
        line->operands[line->operand_count++] = optarg;
        return SUCCEEDED;
    }
}

/* getopt takes abbreviations, which a later option could make ambiguous. */
static bool is_abbreviated(const char *word, int index)
{
    return index >= 0 && strcspn(word + 2, "=") != strlen(long_options[index].name);
}

exit_status parse_command_line(int count, char **words, unsigned allowed, command_line *line)
{
    *line = (command_line){
        .operands = calloc((size_t)count, sizeof *line->operands),
        .defines = calloc((size_t)count, sizeof *line->defines),
        .same = calloc((size_t)count, sizeof *line->same),
        .settled = calloc((size_t)count, sizeof *line->settled),
        .ranges = calloc((size_t)count, sizeof *line->ranges),
        .cuda_files = calloc((size_t)count, sizeof *line->cuda_files),
        .cuda_options = calloc((size_t)count, sizeof *line->cuda_options),
        .device = "auto",
    };
    if (!line->operands || !line->defines || !line->same || !line->settled || !line->ranges ||
        !line->cuda_files || !line->cuda_options)
        return complain(REFUSED, "out of memory");

    while (optind < count) {
        const char *word = words[optind];
        int index = -1;
        int letter = getopt_long(count, words, "-:D:o:h", long_options, &index);
        if (letter == -1)
            break;
        if (letter == '?' || is_abbreviated(word, index))
            return complain(MISUSED, "unknown option '%s'; see 'cutile --help'", word);
        if (letter == ':')
            return complain(MISUSED, "%s needs a value", word);
        TRY(read_option(letter, allowed, line));
    }
    while (optind < count)
        line->operands[line->operand_count++] = words[optind++];
    if (line->checks && strcmp(line->device, "auto") == 0)
        line->device = "cpu";
    return SUCCEEDED;
}

void release_command_line(command_line *line)
{
    free(line->operands);
    free(line->defines);
    free(line->same);
    free(line->settled);
    free(line->ranges);
    free(line->cuda_files);
    free(line->cuda_options);
}
