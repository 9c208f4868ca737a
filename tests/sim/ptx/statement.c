/* Reads one instruction, and hands it to the decoder of its opcode. */
#include "ptx/decode.h"
#include "run/memory.h"

#include <ctype.h>
#include <stdlib.h>

uint32_t sim_add_register(sim_parser *p, sim_register_role role, int bits, uint64_t value)
{
    *SIM_APPEND(p->registers, p->register_count) =
        (sim_register){.role = role, .bits = bits, .value = value};
    return (uint32_t)p->register_count - 1;
}

uint32_t sim_preset(sim_parser *p, sim_register_role role, int bits, uint64_t value, int component)
{
    int *chain = &p->constants[(value * UINT64_C(0x9e3779b97f4a7c15) >> 32) % SIM_CONSTANT_BUCKETS];
    for (int link = *chain; link; link = p->registers[link - 1].next_constant) {
        const sim_register *r = &p->registers[link - 1];
        if (r->role == role && r->bits == bits && r->value == value && r->component == component)
            return (uint32_t)link - 1;
    }
    uint32_t number = sim_add_register(p, role, bits, value);
    p->registers[number].component = component;
    p->registers[number].next_constant = *chain;
    *chain = (int)number + 1;
    return number;
}

static bool find_special(sim_parser *p, sim_word name, uint64_t *number)
{
    static const char *const names[] = {
#define SIM_SPECIAL_NAME(name, spelling) spelling,
        SIM_SPECIALS(SIM_SPECIAL_NAME)
#undef SIM_SPECIAL_NAME
    };
    int component = 0;
    if (name.length > 2 && name.text[name.length - 2] == '.') {
        component = name.text[name.length - 1] - 'x';
        name.length -= 2;
    }
    for (int i = 0; i < SIM_SPECIAL_COUNT && component >= 0 && component < 3; i++) {
        if (sim_word_is(name, names[i])) {
            *number = sim_preset(p, SIM_REGISTER_SPECIAL, 32, (uint64_t)i, component);
            return true;
        }
    }
    return false;
}

static sim_operand resolve_name(sim_parser *p, sim_word name)
{
    int stem = name.length;
    while (stem > 0 && isdigit((unsigned char)name.text[stem - 1]))
        stem--;
    long index = stem < name.length ? strtol(name.text + stem, NULL, 10) : -1;
    for (int i = p->symbol_count - 1; i >= 0; i--) {
        const sim_symbol *s = &p->symbols[i];
        int length = s->count ? stem : name.length;
        if (s->name.length != length || memcmp(s->name.text, name.text, (size_t)length) != 0)
            continue;
        if (!s->is_register)
            return (sim_operand){.kind = SIM_OPERAND_VARIABLE, .symbol = *s};
        if (!s->count)
            return (sim_operand){.kind = SIM_OPERAND_REGISTER, .value = s->value};
        if (index >= 0 && index < s->count)
            return (sim_operand){.kind = SIM_OPERAND_REGISTER, .value = s->value + (uint64_t)index};
    }
    sim_operand result = {.kind = SIM_OPERAND_REGISTER};
    if (find_special(p, name, &result.value))
        return result;
    if (name.text[0] == '%')
        sim_reject(p, "unknown register '%.*s'", name.length, name.text);
    return (sim_operand){.kind = sim_word_is(name, "_") ? SIM_OPERAND_SINK : SIM_OPERAND_NAME,
                         .symbol.name = name};
}

static sim_operand *reserve(sim_parser *p, int count)
{
    if (p->pool_used + count > SIM_OPERAND_POOL)
        sim_reject(p, "too many operands");
    p->pool_used += count;
    return &p->pool[p->pool_used - count];
}

static sim_operand parse_scalar(sim_parser *p)
{
    if (p->token.text[0] == '-' || isdigit((unsigned char)p->token.text[0]))
        return sim_parse_number(p);
    bool negated = sim_accept(p, "!");
    sim_operand result = resolve_name(p, sim_advance(p));
    result.negated = negated;
    return result;
}

static sim_operand parse_list(sim_parser *p, const char *closer)
{
    sim_operand list = {.kind = SIM_OPERAND_LIST, .items = reserve(p, 0)};
    while (!sim_accept(p, closer)) {
        if (list.count++)
            sim_expect(p, ",");
        *reserve(p, 1) = parse_scalar(p);
    }
    return list;
}

static sim_operand parse_address(sim_parser *p)
{
    sim_operand address = {.kind = SIM_OPERAND_ADDRESS, .items = reserve(p, 2), .count = 1};
    address.items[0] = parse_scalar(p);
    if (sim_accept(p, "+") || sim_word_is(p->token, "-"))
        address.value = sim_parse_number(p).value;
    if (sim_accept(p, ",")) {
        sim_expect(p, "{");
        address.items[address.count++] = parse_list(p, "}");
    }
    sim_expect(p, "]");
    return address;
}

static sim_operand parse_operand(sim_parser *p)
{
    if (sim_accept(p, "{"))
        return parse_list(p, "}");
    if (sim_accept(p, "("))
        return parse_list(p, ")");
    if (sim_accept(p, "["))
        return parse_address(p);
    sim_operand first = parse_scalar(p);
    if (!sim_accept(p, "|"))
        return first;
    sim_operand pair = {.kind = SIM_OPERAND_PAIR, .items = reserve(p, 2), .count = 2};
    pair.items[0] = first;
    pair.items[1] = parse_scalar(p);
    return pair;
}

static void split_opcode(sim_parser *p, sim_word opcode)
{
    p->opcode = opcode;
    p->modifier_count = 0;
    const char *end = opcode.text + opcode.length;
    for (const char *start = opcode.text; start < end;) {
        const char *dot = memchr(start, '.', (size_t)(end - start));
        sim_word part = {start, (int)((dot ? dot : end) - start)};
        if (start == opcode.text)
            p->name = part;
        else if (p->modifier_count < SIM_MAX_MODIFIERS)
            p->modifiers[p->modifier_count++] = part;
        else
            sim_unknown(p);
        start += part.length + 1;
    }
}

void sim_begin_instruction(sim_parser *p)
{
    p->in = SIM_APPEND(p->program->code, p->program->code_count);
    *p->in = (sim_instruction){.line = p->statement_line,
                               .guard = sim_preset(p, SIM_REGISTER_CONSTANT, 1, 1, 0)};
}

void sim_end_instruction(sim_parser *p)
{
    size_t bytes = p->in->operand_count * sizeof *p->operands;
    p->in->operands = memcpy(sim_program_allocate(p->program, bytes), p->operands, bytes);
}

static void decode(sim_parser *p)
{
    static bool (*const families[])(sim_parser *) = {
        sim_decode_move,    sim_decode_convert, sim_decode_access,  sim_decode_control,
        sim_decode_compare, sim_decode_float,   sim_decode_integer, sim_decode_warp,
        sim_decode_barrier, sim_decode_copy,    sim_decode_matrix,
    };
    bool known = false;
    for (size_t i = 0; i < sizeof families / sizeof *families && !known; i++)
        known = families[i](p);
    if (!known || p->modifier_count || (!p->in->run && p->in->flow == SIM_PLAIN))
        sim_unknown(p);
    if (p->arguments_read != p->argument_count)
        sim_reject(p, "too many operands");
}

void sim_parse_instruction(sim_parser *p, sim_word first)
{
    enum { MAX_ARGUMENTS = 12 };
    sim_begin_instruction(p);
    if (sim_word_is(first, "@")) {
        sim_operand guard = parse_scalar(p);
        if (guard.kind != SIM_OPERAND_REGISTER || p->registers[guard.value].bits != 1)
            sim_reject(p, "a guard must be a predicate");
        p->in->guard = (uint32_t)guard.value;
        p->in->guard_flip = guard.negated ? SIM_ALL_LANES : 0;
        first = sim_advance(p);
    }
    split_opcode(p, first);
    p->pool_used = p->argument_count = p->arguments_read = 0;
    p->arguments = reserve(p, MAX_ARGUMENTS);
    while (!sim_accept(p, ";")) {
        if (p->argument_count == MAX_ARGUMENTS)
            sim_reject(p, "too many operands");
        if (p->argument_count)
            sim_expect(p, ",");
        p->arguments[p->argument_count++] = parse_operand(p);
    }
    decode(p);
    if (p->omitted && *p->omitted && strncmp(first.text, p->omitted, strlen(p->omitted)) == 0)
        sim_omit(p);
    sim_end_instruction(p);
}
