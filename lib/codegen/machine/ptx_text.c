#include "codegen/machine/ptx_text.h"

#include <ctype.h>
#include <string.h>

static bool is_word_character(char character)
{
    return (character >= 'a' && character <= 'z') || (character >= 'A' && character <= 'Z') ||
           isdigit((unsigned char)character) || (character && strchr("_$%.", character));
}

ct_ptx_token ct_next_token(const char **cursor)
{
    const char *at = *cursor + strspn(*cursor, " \t\r\n");
    while (at[0] == '/' && at[1] == '/') {
        at += strcspn(at, "\n");
        at += strspn(at, " \t\r\n");
    }
    const char *end = at + (*at != '\0');
    if (*at == '"')
        end += strcspn(end, "\n"); /* a string is the last thing of note on its line */
    while (is_word_character(*at) && is_word_character(*end))
        end++;
    *cursor = end;
    return (ct_ptx_token){at, (size_t)(end - at)};
}

bool ct_token_starts(ct_ptx_token token, const char *text)
{
    return token.length >= strlen(text) && memcmp(token.at, text, strlen(text)) == 0;
}

bool ct_token_is(ct_ptx_token token, const char *text)
{
    return token.length == strlen(text) && ct_token_starts(token, text);
}

bool ct_token_is_name(ct_ptx_token token)
{
    return token.length && is_word_character(*token.at) && *token.at != '.' &&
           !isdigit((unsigned char)*token.at);
}
