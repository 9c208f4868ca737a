#include "ptx/parser.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

void sim_reject(sim_parser *p, const char *format, ...)
{
    char reason[SIM_MESSAGE_BYTES / 2];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    int length;
    const char *text = sim_program_line(p->program, p->statement_line, &length);
    snprintf(p->message, SIM_MESSAGE_BYTES, "%s\n  PTX line %d: %.*s", reason, p->statement_line,
             length, text);
    longjmp(p->on_error, 1);
}

static void skip_blanks(sim_parser *p)
{
    const char *c = p->cursor;
    for (;;) {
        if (c[0] == '/' && c[1] == '/') {
            c += strcspn(c, "\n");
        } else if (c[0] == '/' && c[1] == '*') {
            const char *close = strstr(c + 2, "*/");
            for (const char *end = close ? close + 2 : c + strlen(c); c < end; c++)
                p->line += *c == '\n';
        } else if (isspace((unsigned char)*c)) {
            p->line += *c++ == '\n';
        } else {
            break;
        }
    }
    p->cursor = c;
}

static bool is_word_character(char c)
{
    return isalnum((unsigned char)c) || c == '_' || c == '$' || c == '%' || c == '.';
}

sim_word sim_advance(sim_parser *p)
{
    sim_word left = p->token;
    skip_blanks(p);
    const char *end = p->cursor;
    if (strncmp(end, ".reg.", strlen(".reg.")) == 0) { /* as CUDA's headers write it */
        end += strlen(".reg");
    } else if (is_word_character(*end)) {
        while (is_word_character(*end) || (end[0] == ':' && end[1] == ':'))
            end += *end == ':' ? 2 : 1;
    } else if (*end == '"') {
        end += 1 + strcspn(end + 1, "\"\n");
        end += *end == '"';
    } else if (*end) {
        end++;
    } else if (left.text && left.length == 0) {
        sim_reject(p, "the text ends too soon");
    }
    p->token = (sim_word){p->cursor, (int)(end - p->cursor)};
    p->cursor = end;
    return left;
}

bool sim_accept(sim_parser *p, const char *token)
{
    if (!sim_word_is(p->token, token))
        return false;
    sim_advance(p);
    return true;
}

void sim_expect(sim_parser *p, const char *token)
{
    if (!sim_accept(p, token))
        sim_reject(p, "expected '%s' before '%.*s'", token, p->token.length, p->token.text);
}

sim_operand sim_parse_number(sim_parser *p)
{
    bool negative = sim_accept(p, "-");
    sim_word word = sim_advance(p);
    if (!isdigit((unsigned char)word.text[0]))
        sim_reject(p, "expected a number, not '%.*s'", word.length, word.text);
    sim_operand number = {.kind = SIM_OPERAND_INTEGER};
    char *end;
    int prefix = word.text[0] == '0' ? tolower((unsigned char)word.text[1]) : 0;
    if (prefix == 'f' || prefix == 'd') {
        number.kind = prefix == 'f' ? SIM_OPERAND_F32 : SIM_OPERAND_F64;
        number.value = strtoull(word.text + 2, &end, 16);
        number.value ^= (uint64_t)negative << (prefix == 'f' ? 31 : 63);
    } else if (memchr(word.text, '.', (size_t)word.length)) {
        double value = strtod(word.text, &end) * (negative ? -1 : 1);
        number.kind = SIM_OPERAND_F64;
        memcpy(&number.value, &value, sizeof value);
    } else {
        number.value = strtoull(word.text, &end, 0);
        number.value = negative ? -number.value : number.value;
        end += *end == 'U';
    }
    if (end != word.text + word.length)
        sim_reject(p, "'%.*s' is not a number", word.length, word.text);
    return number;
}

sim_type sim_find_type(sim_word name)
{
    sim_type type = 0;
    while (type < SIM_TYPE_COUNT && !sim_word_is(name, sim_types[type].name))
        type++;
    return type;
}
