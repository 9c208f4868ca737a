/* Text is cut at added tokens, normalised, and split into words by patterns. Each word starts as
 * a token for each byte, and neighbours then merge in the order of their ranks. */
#include "tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>
#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

enum { MAX_PATTERNS = 8, BYTES = 256, LETTERS = 324, LARGEST_ID = 1 << 24, NO_TOKEN = -1 };

static const char byte_level_pattern[] =
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+";

typedef struct {
    const char *at;
    size_t length;
} span;

typedef struct {
    span text;
    int32_t id;
    bool is_normalised;
} added_token;

struct tokenizer {
    json_t *json, *vocabulary;
    json_t *merges; /* from a pair of ids to their rank, and in the low 32 bits their result */
    json_t *texts;  /* from an id to its text */
    added_token *added;
    size_t added_count;
    pcre2_code *patterns[MAX_PATTERNS];
    int pattern_count;
    bool composes, prefers_whole_words, is_byte_level;
    id_list before, after; /* what surrounds every text */
    /* The vocabulary spells each byte as a printable letter. */
    int32_t letter_of_byte[BYTES], byte_of_letter[LETTERS], token_of_byte[BYTES];
};

/* ---- Reading ---- */

static _Noreturn void refuse(const char *part, const char *kind)
{
    fail("tokenizer.json: the %s '%s' is not supported; only byte-level BPE is", part, kind);
}

static span span_of(const json_t *string)
{
    return (span){json_string_value(string), json_string_length(string)};
}

static int32_t id_in(const json_t *value)
{
    json_int_t id = json_is_integer(value) ? json_integer_value(value) : NO_TOKEN;
    if (id < 0 || id > LARGEST_ID)
        fail("tokenizer.json: a token's id is not a whole number from 0 to %d", LARGEST_ID);
    return id;
}

static int32_t find_token(const tokenizer *t, span text)
{
    json_t *id = json_object_getn(t->vocabulary, text.at, text.length);
    return id ? id_in(id) : NO_TOKEN;
}

static int32_t find_bytes(const tokenizer *t, span bytes)
{
    utf8proc_uint8_t *spelling = zeroed(bytes.length, 2);
    size_t length = 0;
    for (size_t i = 0; i < bytes.length; i++)
        length += utf8proc_encode_char(t->letter_of_byte[(uint8_t)bytes.at[i]], spelling + length);
    int32_t id = find_token(t, (span){(char *)spelling, length});
    free(spelling);
    return id;
}

static void set_text(tokenizer *t, int32_t id, span text)
{
    json_object_setn_new_nocheck(t->texts, (char *)&id, sizeof id,
                                 json_stringn(text.at, text.length));
}

static void read_vocabulary(tokenizer *t, const json_t *model)
{
    t->vocabulary = member(model, "vocab");
    if (!json_object_size(t->vocabulary))
        fail("tokenizer.json has no vocabulary");
    const char *text;
    size_t length;
    json_t *id;
    json_object_keylen_foreach (t->vocabulary, text, length, id)
        set_text(t, id_in(id), (span){text, length});

    memset(t->byte_of_letter, -1, sizeof t->byte_of_letter);
    for (int byte = 0, spare = BYTES; byte < BYTES; byte++) {
        bool is_printable = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
        t->letter_of_byte[byte] = is_printable ? byte : spare++;
        t->byte_of_letter[t->letter_of_byte[byte]] = byte;
        t->token_of_byte[byte] = find_bytes(t, (span){&(char){(char)byte}, 1});
        if (t->token_of_byte[byte] == NO_TOKEN && member(model, "unk_token"))
            refuse("setting", "unk_token");
    }
}

/* A merge is ["a", "b"], or in older files "a b". */
static void read_merge(tokenizer *t, const json_t *merge, int64_t rank)
{
    span left = span_of(json_array_get(merge, 0)), right = span_of(json_array_get(merge, 1));
    span both = span_of(merge);
    const char *space = both.at ? strchr(both.at, ' ') : NULL;
    if (space) {
        left = (span){both.at, space - both.at};
        right = (span){space + 1, both.length - left.length - 1};
    }
    if (!left.at || !right.at)
        fail("tokenizer.json: merge %lld is not a pair", (long long)rank);
    char *joined = formatted("%.*s%.*s", (int)left.length, left.at, (int)right.length, right.at);
    int32_t pair[] = {find_token(t, left), find_token(t, right)};
    int32_t result = find_token(t, (span){joined, strlen(joined)});
    if (pair[0] == NO_TOKEN || pair[1] == NO_TOKEN || result == NO_TOKEN)
        fail("tokenizer.json: the merge into '%s' is not in the vocabulary", joined);
    json_object_setn_new_nocheck(t->merges, (char *)pair, sizeof pair,
                                 json_integer(rank << 32 | result));
    free(joined);
}

static void read_model(tokenizer *t, const json_t *model)
{
    if (!has_text(model, "type", "BPE"))
        refuse("model", text_of(model, "type"));
    const char *settings[] = {"byte_fallback", "dropout", "continuing_subword_prefix",
                              "end_of_word_suffix"};
    for (size_t i = 0; i < sizeof settings / sizeof *settings; i++) {
        json_t *value = member(model, settings[i]);
        if (json_is_true(value) || json_number_value(value) != 0 || json_string_length(value))
            refuse("setting", settings[i]);
    }
    t->prefers_whole_words = json_is_true(member(model, "ignore_merges"));
    read_vocabulary(t, model);
    json_t *merges = member(model, "merges");
    for (size_t rank = 0; rank < json_array_size(merges); rank++)
        read_merge(t, json_array_get(merges, rank), (int64_t)rank);
}

static void read_added_tokens(tokenizer *t, const json_t *list)
{
    t->added_count = json_array_size(list);
    t->added = zeroed(t->added_count, sizeof *t->added);
    for (size_t i = 0; i < t->added_count; i++) {
        json_t *entry = json_array_get(list, i);
        const char *flags[] = {"single_word", "lstrip", "rstrip"};
        for (size_t f = 0; f < sizeof flags / sizeof *flags; f++)
            if (json_is_true(member(entry, flags[f])))
                refuse("added token's setting", flags[f]);
        added_token token = {span_of(member(entry, "content")), id_in(member(entry, "id")),
                             json_is_true(member(entry, "normalized"))};
        if (!token.text.length)
            fail("tokenizer.json: added token %d has no text", token.id);
        set_text(t, token.id, json_is_true(member(entry, "special")) ? (span){"", 0} : token.text);
        t->added[i] = token;
    }
}

static void add_pattern(tokenizer *t, const char *pattern)
{
    if (t->pattern_count == MAX_PATTERNS)
        fail("tokenizer.json has more than %d patterns", MAX_PATTERNS);
    /* PCRE2's \s also takes U+180E, which Unicode does not count as a space. */
    static const char space[] = "\\p{White_Space}", other[] = "\\P{White_Space}";
    char *exact = zeroed(strlen(pattern) + 1, sizeof space), *end = exact;
    for (const char *at = pattern; *at; at++) {
        if (at[0] == '\\' && (at[1] == 's' || at[1] == 'S')) {
            end = stpcpy(end, *++at == 's' ? space : other);
        } else {
            if (at[0] == '\\' && at[1])
                *end++ = *at++;
            *end++ = *at;
        }
    }
    int code;
    PCRE2_SIZE offset;
    pcre2_code *compiled =
        pcre2_compile((PCRE2_SPTR)exact, PCRE2_ZERO_TERMINATED,
                      PCRE2_UTF | PCRE2_UCP | PCRE2_NEVER_BACKSLASH_C, &code, &offset, NULL);
    if (!compiled) {
        PCRE2_UCHAR message[128];
        pcre2_get_error_message(code, message, sizeof message);
        fail("tokenizer.json: the pattern '%s' is not valid: %s", pattern, (char *)message);
    }
    t->patterns[t->pattern_count++] = compiled;
    free(exact);
}

static void read_splitter(tokenizer *t, const json_t *step)
{
    json_t *steps = member(step, "pretokenizers"), *pattern = member(step, "pattern");
    if (t->is_byte_level)
        refuse("step after ByteLevel", text_of(step, "type"));
    if (has_text(step, "type", "Sequence")) {
        for (size_t i = 0; i < json_array_size(steps); i++)
            read_splitter(t, json_array_get(steps, i));
    } else if (has_text(step, "type", "Split") && has_text(step, "behavior", "Isolated") &&
               member(pattern, "Regex")) {
        add_pattern(t, text_of(pattern, "Regex"));
    } else if (has_text(step, "type", "Digits")) {
        add_pattern(t, json_is_true(member(step, "individual_digits")) ? "\\p{N}" : "\\p{N}+");
    } else if (has_text(step, "type", "ByteLevel")) {
        if (json_is_true(member(step, "add_prefix_space")))
            refuse("setting", "add_prefix_space");
        if (!json_is_false(member(step, "use_regex")))
            add_pattern(t, byte_level_pattern);
        t->is_byte_level = true;
    } else {
        refuse("pre_tokenizer", text_of(step, "type"));
    }
}

static void read_template(tokenizer *t, const json_t *step)
{
    json_t *steps = member(step, "processors"), *pieces = member(step, "single");
    if (has_text(step, "type", "Sequence")) {
        for (size_t i = 0; i < json_array_size(steps); i++)
            read_template(t, json_array_get(steps, i));
    } else if (has_text(step, "type", "TemplateProcessing")) {
        id_list *side = &t->before;
        for (size_t i = 0; i < json_array_size(pieces); i++) {
            json_t *special = member(json_array_get(pieces, i), "SpecialToken");
            json_t *ids =
                member(member(member(step, "special_tokens"), text_of(special, "id")), "ids");
            side = special ? side : &t->after;
            for (size_t j = 0; j < json_array_size(ids); j++)
                append_id(side, id_in(json_array_get(ids, j)));
        }
    } else if (step && !has_text(step, "type", "ByteLevel")) {
        refuse("post_processor", text_of(step, "type"));
    }
}

tokenizer *read_tokenizer(const char *folder)
{
    tokenizer *t = zeroed(1, sizeof *t);
    t->json = read_json(folder, "tokenizer.json", true);
    t->merges = json_object();
    t->texts = json_object();
    read_model(t, member(t->json, "model"));
    read_added_tokens(t, member(t->json, "added_tokens"));
    json_t *normaliser = member(t->json, "normalizer");
    t->composes = has_text(normaliser, "type", "NFC");
    if (normaliser && !t->composes)
        refuse("normalizer", text_of(normaliser, "type"));
    read_splitter(t, member(t->json, "pre_tokenizer"));
    if (!t->is_byte_level)
        refuse("pre_tokenizer", text_of(member(t->json, "pre_tokenizer"), "type"));
    read_template(t, member(t->json, "post_processor"));
    return t;
}

void free_tokenizer(tokenizer *t)
{
    if (!t)
        return;
    for (int i = 0; i < t->pattern_count; i++)
        pcre2_code_free(t->patterns[i]);
    json_decref(t->json);
    json_decref(t->merges);
    json_decref(t->texts);
    free(t->added);
    free(t->before.at);
    free(t->after.at);
    free(t);
}

bool has_added_token(const tokenizer *t, const char *text)
{
    for (size_t i = 0; i < t->added_count; i++)
        if (strcmp(t->added[i].text.at, text) == 0)
            return true;
    return false;
}

/* ---- Encoding ---- */

static int64_t merge_of(const tokenizer *t, const int32_t *pair)
{
    json_t *merge = json_object_getn(t->merges, (const char *)pair, 2 * sizeof *pair);
    return merge ? json_integer_value(merge) : INT64_MAX;
}

static void encode_word(const tokenizer *t, span word, id_list *ids)
{
    int32_t whole = t->prefers_whole_words ? find_bytes(t, word) : NO_TOKEN;
    if (whole != NO_TOKEN) {
        append_id(ids, whole);
        return;
    }
    int32_t *tokens = zeroed(word.length, sizeof *tokens);
    int64_t *merges = zeroed(word.length, sizeof *merges); /* of each token with the next */
    size_t count = 0;
    for (size_t i = 0; i < word.length; i++)
        if (t->token_of_byte[(uint8_t)word.at[i]] != NO_TOKEN)
            tokens[count++] = t->token_of_byte[(uint8_t)word.at[i]];
    for (size_t i = 0; i + 1 < count; i++)
        merges[i] = merge_of(t, tokens + i);
    while (count > 1) {
        size_t best = 0;
        for (size_t i = 1; i + 1 < count; i++)
            best = merges[i] < merges[best] ? i : best;
        if (merges[best] == INT64_MAX)
            break;
        tokens[best] = (int32_t)merges[best];
        size_t later = --count - best - 1;
        memmove(tokens + best + 1, tokens + best + 2, later * sizeof *tokens);
        memmove(merges + best + 1, merges + best + 2, later * sizeof *merges);
        for (size_t i = best ? best - 1 : 0; i <= best && i + 1 < count; i++)
            merges[i] = merge_of(t, tokens + i);
    }
    for (size_t i = 0; i < count; i++)
        append_id(ids, tokens[i]);
    free(tokens);
    free(merges);
}

/* Each match of the pattern, and each gap between matches, goes on to the next pattern. */
static void encode_words(const tokenizer *t, span text, int pattern, id_list *ids)
{
    if (!text.length)
        return;
    if (pattern == t->pattern_count) {
        encode_word(t, text, ids);
        return;
    }
    pcre2_match_data *match = pcre2_match_data_create_from_pattern(t->patterns[pattern], NULL);
    size_t done = 0;
    int result;
    while ((result = pcre2_match(t->patterns[pattern], (PCRE2_SPTR)text.at, text.length, done,
                                 PCRE2_NOTEMPTY | PCRE2_NO_UTF_CHECK, match, NULL)) > 0) {
        const PCRE2_SIZE *found = pcre2_get_ovector_pointer(match);
        encode_words(t, (span){text.at + done, found[0] - done}, pattern + 1, ids);
        encode_words(t, (span){text.at + found[0], found[1] - found[0]}, pattern + 1, ids);
        done = found[1];
    }
    if (result != PCRE2_ERROR_NOMATCH)
        fail("tokenizer.json: a pattern is too costly to match on this text");
    encode_words(t, (span){text.at + done, text.length - done}, pattern + 1, ids);
    pcre2_match_data_free(match);
}

/* Takes from `rest` the text up to its first added token, then the longest token there, if any. */
static span cut_at_added(const tokenizer *t, span *rest, bool is_normalised, int32_t *id)
{
    span before = {rest->at, 0};
    size_t longest = 0;
    *id = NO_TOKEN;
    for (; before.length < rest->length; before.length++) {
        for (const added_token *a = t->added; a < t->added + t->added_count; a++) {
            if (a->is_normalised == is_normalised && a->text.length > longest &&
                a->text.length <= rest->length - before.length &&
                memcmp(a->text.at, rest->at + before.length, a->text.length) == 0) {
                longest = a->text.length;
                *id = a->id;
            }
        }
        if (longest)
            break;
    }
    *rest = (span){rest->at + before.length + longest, rest->length - before.length - longest};
    return before;
}

static void encode_normalised(const tokenizer *t, span text, id_list *ids)
{
    utf8proc_uint8_t *normal;
    utf8proc_ssize_t length =
        utf8proc_map((const utf8proc_uint8_t *)text.at, (utf8proc_ssize_t)text.length, &normal,
                     t->composes ? UTF8PROC_STABLE | UTF8PROC_COMPOSE : 0);
    if (length < 0)
        fail("cannot read the prompt: %s", utf8proc_errmsg(length));
    for (span rest = {(char *)normal, length}; rest.length;) {
        int32_t id;
        encode_words(t, cut_at_added(t, &rest, true, &id), 0, ids);
        if (id != NO_TOKEN)
            append_id(ids, id);
    }
    free(normal);
}

id_list encode(const tokenizer *t, const char *text, size_t length)
{
    id_list ids = {0};
    for (size_t i = 0; i < t->before.count; i++)
        append_id(&ids, t->before.at[i]);
    for (span rest = {text, length}; rest.length;) {
        int32_t id;
        encode_normalised(t, cut_at_added(t, &rest, false, &id), &ids);
        if (id != NO_TOKEN)
            append_id(&ids, id);
    }
    for (size_t i = 0; i < t->after.count; i++)
        append_id(&ids, t->after.at[i]);
    return ids;
}

/* ---- Decoding ---- */

void write_token(const tokenizer *t, int32_t id, FILE *file)
{
    span text = span_of(json_object_getn(t->texts, (const char *)&id, sizeof id));
    char *bytes = zeroed(text.length, 1);
    size_t count = 0;
    bool is_spelled = true; /* an added token may be plain text */
    for (size_t done = 0; done < text.length && is_spelled;) {
        int32_t letter;
        done += utf8proc_iterate((const utf8proc_uint8_t *)text.at + done,
                                 (utf8proc_ssize_t)(text.length - done), &letter);
        is_spelled = letter >= 0 && letter < LETTERS && t->byte_of_letter[letter] >= 0;
        if (is_spelled)
            bytes[count++] = (char)t->byte_of_letter[letter];
    }
    fwrite(is_spelled ? bytes : text.at, 1, is_spelled ? count : text.length, file);
    free(bytes);
}
