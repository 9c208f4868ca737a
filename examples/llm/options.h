/* The command line. */
#ifndef LLM_OPTIONS_H
#define LLM_OPTIONS_H

#include "engine.h"

typedef struct {
    const char *folder, *prompt, *device, *logits_path, *report_path;
    cutile_dtype type; /* CUTILE_NO_TYPE for the device's usual one */
    int64_t tokens, repeats;
    sampling sampling;
    bool chats, uses_ids, only_tokenizes, ignores_end, tunes, profiles;
} options;

options parse_options(int count, char **words);

#endif
