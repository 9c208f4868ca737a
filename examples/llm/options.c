#include "options.h"

#include <getopt.h>
#include <math.h>
#include <stdlib.h>

static const char usage[] =
    "Usage: cutile-llm FOLDER PROMPT [OPTION]...\n"
    "Continues PROMPT with the Qwen3 or Llama model in FOLDER. A PROMPT of - is standard input.\n"
    "\n"
    "  --chat           wrap the prompt as a user's turn\n"
    "  --tokens N       stop after N new tokens (256)\n"
    "  --temperature T  sample; 0, the default, takes the likeliest token\n"
    "  --top-k K        sample among the K likeliest tokens\n"
    "  --top-p P        sample among the likeliest tokens that make up the share P\n"
    "  --seed N         for sampling (0)\n"
    "  --device NAME    auto, cpu, cuda or cuda:N (auto)\n"
    "  --type TYPE      bf16 or f32 (bf16 on a GPU, f32 on the CPU)\n"
    "  --tune           search for faster tiles, or reuse those found before\n"
    "\n"
    "For testing and timing:\n"
    "  --ids            the prompt and the reply are token ids; needs no tokenizer\n"
    "  --tokenize       print the prompt's token ids, and stop\n"
    "  --ignore-end     carry on past the token that ends a reply\n"
    "  --logits FILE    write each new token's logits, as raw f32\n"
    "  --repeat N       run N times, and report the median speeds\n"
    "  --report FILE    write the speeds as JSON\n"
    "  --profile        time each kernel alone\n";

static const struct option names[] = {
    {"chat", no_argument, NULL, 'c'},
    {"device", required_argument, NULL, 'd'},
    {"help", no_argument, NULL, 'h'},
    {"ids", no_argument, NULL, 'i'},
    {"ignore-end", no_argument, NULL, 'e'},
    {"logits", required_argument, NULL, 'l'},
    {"profile", no_argument, NULL, 'f'},
    {"repeat", required_argument, NULL, 'r'},
    {"report", required_argument, NULL, 'o'},
    {"seed", required_argument, NULL, 's'},
    {"temperature", required_argument, NULL, 't'},
    {"tokenize", no_argument, NULL, 'z'},
    {"tokens", required_argument, NULL, 'n'},
    {"top-k", required_argument, NULL, 'k'},
    {"top-p", required_argument, NULL, 'p'},
    {"tune", no_argument, NULL, 'u'},
    {"type", required_argument, NULL, 'y'},
    {0},
};

static double number(const char *name, double least, double most)
{
    char *end;
    double value = strtod(optarg, &end);
    if (end == optarg || *end || !(value >= least && value <= most))
        fail("--%s takes a number from %.10g to %.10g, not '%s'", name, least, most, optarg);
    return value;
}

static int64_t whole_number(const char *name, int64_t least)
{
    double value = number(name, (double)least, INT32_MAX);
    if (value != floor(value))
        fail("--%s takes a whole number, not '%s'", name, optarg);
    return (int64_t)value;
}

static void take_option(options *o, int letter, const char *name)
{
    switch (letter) {
    case 'c':
        o->chats = true;
        break;
    case 'd':
        o->device = optarg;
        break;
    case 'e':
        o->ignores_end = true;
        break;
    case 'f':
        o->profiles = true;
        break;
    case 'i':
        o->uses_ids = true;
        break;
    case 'k':
        o->sampling.top_k = whole_number(name, 0);
        break;
    case 'l':
        o->logits_path = optarg;
        break;
    case 'n':
        o->tokens = whole_number(name, 1);
        break;
    case 'o':
        o->report_path = optarg;
        break;
    case 'p':
        o->sampling.top_p = number(name, 0, 1);
        break;
    case 'r':
        o->repeats = whole_number(name, 1);
        break;
    case 's':
        o->sampling.seed = whole_number(name, 0);
        break;
    case 't':
        o->sampling.temperature = number(name, 0, 1000);
        break;
    case 'u':
        o->tunes = true;
        break;
    case 'z':
        o->only_tokenizes = true;
        break;
    case 'y':
        o->type = cutile_dtype_from_name(optarg);
        if (o->type != CUTILE_BF16 && o->type != CUTILE_F32)
            fail("--type takes bf16 or f32, not '%s'", optarg);
        break;
    case 'h':
        fputs(usage, stdout);
        exit(0);
    default:
        fail("see cutile-llm --help");
    }
}

options parse_options(int count, char **words)
{
    options o = {.device = "auto", .tokens = 256, .repeats = 1, .sampling.top_p = 1};
    for (int letter, index = 0; (letter = getopt_long(count, words, "", names, &index)) != -1;)
        take_option(&o, letter, names[index].name);
    if (count - optind != 2)
        fail("give a model's folder and a prompt; see cutile-llm --help");
    if (o.uses_ids && o.chats)
        fail("--chat needs a prompt of text, not --ids");
    if (o.sampling.temperature == 0 && (o.sampling.top_k || o.sampling.top_p < 1))
        fail("--top-k and --top-p need a --temperature above 0");
    o.folder = words[optind];
    o.prompt = words[optind + 1];
    return o;
}
