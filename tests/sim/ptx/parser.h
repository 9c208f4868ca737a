/* The state that the parts of the PTX reader share. */
#ifndef SIM_PTX_PARSER_H
#define SIM_PTX_PARSER_H

#include "ptx/program.h"

#include <setjmp.h>
#include <string.h>

typedef struct {
    const char *text;
    int length;
} sim_word;

static inline bool sim_word_is(sim_word word, const char *text)
{
    return word.length > 0 && word.text[0] == text[0] &&
           strncmp(word.text, text, (size_t)word.length) == 0 && text[word.length] == '\0';
}

/* A name in scope: a variable, a register, or `count` numbered registers. */
typedef struct {
    sim_word name;
    bool is_register;
    int count;
    sim_space space;
    uint64_t value; /* an address, or the first register */
    uint32_t size;
    bool is_dynamic;
} sim_symbol;

typedef enum {
    SIM_OPERAND_REGISTER,
    SIM_OPERAND_INTEGER,
    SIM_OPERAND_F32,
    SIM_OPERAND_F64,
    SIM_OPERAND_VARIABLE,
    SIM_OPERAND_NAME, /* a label or a function */
    SIM_OPERAND_SINK,
    SIM_OPERAND_LIST,    /* {a, b} or (a, b) */
    SIM_OPERAND_PAIR,    /* a|b */
    SIM_OPERAND_ADDRESS, /* [items[0] + value, items[1]] */
} sim_operand_kind;

typedef struct sim_operand {
    sim_operand_kind kind;
    bool negated;
    uint64_t value;
    sim_symbol symbol;
    struct sim_operand *items;
    int count;
} sim_operand;

typedef struct {
    sim_word name;
    int scope, instruction;
} sim_label;

enum {
    SIM_MAX_MODIFIERS = 16,
    SIM_MAX_OPERANDS = 160,
    SIM_OPERAND_POOL = 4 * SIM_MAX_OPERANDS,
    SIM_CONSTANT_BUCKETS = 1024,
};

typedef struct {
    sim_program *program;
    jmp_buf on_error;
    char *message;
    const char *omitted;

    const char *cursor;
    sim_word token; /* empty at the end */
    int line, statement_line;

    sim_function *function;
    sim_symbol *symbols;
    sim_register *registers;
    sim_label *labels, *jumps;
    int *scope_parents;
    int symbol_count, register_count, label_count, jump_count, scope_count, scope;
    int constants[SIM_CONSTANT_BUCKETS]; /* the first register of each chain, plus 1 */
    uint32_t carry;

    /* The instruction being decoded. */
    sim_instruction *in;
    sim_word opcode, name, modifiers[SIM_MAX_MODIFIERS];
    int modifier_count;
    sim_operand *arguments;
    int argument_count, arguments_read;
    uint32_t operands[SIM_MAX_OPERANDS];
    sim_operand pool[SIM_OPERAND_POOL];
    int pool_used;
} sim_parser;

/* lexer.c */

_Noreturn void sim_reject(sim_parser *p, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
sim_word sim_advance(sim_parser *p); /* gives the token that it leaves */
bool sim_accept(sim_parser *p, const char *token);
void sim_expect(sim_parser *p, const char *token);
sim_operand sim_parse_number(sim_parser *p);
sim_type sim_find_type(sim_word name); /* SIM_TYPE_COUNT if there is none */

/* statement.c */

uint32_t sim_add_register(sim_parser *p, sim_register_role role, int bits, uint64_t value);
/* A register that the simulator fills. Equal requests give the same one. */
uint32_t sim_preset(sim_parser *p, sim_register_role role, int bits, uint64_t value, int component);
void sim_parse_instruction(sim_parser *p, sim_word first);
/* One statement may become several instructions. */
void sim_begin_instruction(sim_parser *p);
void sim_end_instruction(sim_parser *p);

/* link.c */

void sim_resolve_labels(sim_parser *p);
void sim_link(sim_parser *p);

#endif
