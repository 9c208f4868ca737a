/* Finishes a decoded module: resolves branches, orders blocks, and lays out the register file. */
#include "isa/call.h"
#include "ptx/parser.h"
#include "run/memory.h"

#include <stdlib.h>

static int compare_labels(const void *left, const void *right)
{
    const sim_label *a = left, *b = right;
    if (a->scope != b->scope)
        return a->scope - b->scope;
    if (a->name.length != b->name.length)
        return a->name.length - b->name.length;
    return memcmp(a->name.text, b->name.text, (size_t)a->name.length);
}

void sim_resolve_labels(sim_parser *p)
{
    sim_instruction *code = p->program->code;
    size_t count = (size_t)p->label_count;
    if (count)
        qsort(p->labels, count, sizeof *p->labels, compare_labels);
    for (int i = 0; i < p->jump_count; i++) {
        sim_label key = p->jumps[i];
        const sim_label *label = NULL;
        for (; count && !label && key.scope >= 0; key.scope = p->scope_parents[key.scope])
            label = bsearch(&key, p->labels, count, sizeof key, compare_labels);
        if (!label) {
            p->statement_line = code[key.instruction].line;
            sim_reject(p, "unknown label '%.*s'", key.name.length, key.name.text);
        }
        code[key.instruction].target = label->instruction;
        if (label->instruction > 0)
            code[label->instruction - 1].ends_block = true;
    }
    p->label_count = p->jump_count = 0;
}

static void resolve_calls(sim_parser *p)
{
    for (int i = 0; i < p->program->code_count; i++) {
        sim_instruction *in = &p->program->code[i];
        in->ends_block |= in->flow >= SIM_BRANCH && in->flow <= SIM_EXIT;
        if (in->flow != SIM_CALL)
            continue;
        const sim_function *callee = ((const sim_call *)in->detail)->callee;
        p->statement_line = in->line;
        if (callee->entry < 0)
            sim_reject(p, "'%s' is called but not defined", callee->name);
        in->target = callee->entry;
    }
}

static bool is_guarded(const sim_parser *p, const sim_instruction *in)
{
    return p->registers[in->guard].role == SIM_REGISTER_VARIABLE;
}

/* An unvisited successor, or -1. A callee is visited last, so it ranks before what follows. */
static int next_successor(const sim_parser *p, int index, const bool *visited)
{
    const sim_instruction *in = &p->program->code[index];
    bool leaves = in->flow == SIM_BRANCH || in->flow == SIM_RETURN || in->flow == SIM_EXIT;
    if (in->flow == SIM_BRANCH && !visited[in->target])
        return in->target;
    if ((!leaves || is_guarded(p, in)) && !visited[index + 1])
        return index + 1;
    return in->flow == SIM_CALL && !visited[in->target] ? in->target : -1;
}

/* Ranks are the reverse of a depth-first postorder. */
static void rank_instructions(const sim_parser *p)
{
    int count = p->program->code_count, rank = count;
    bool *visited = sim_zeroed((size_t)count, sizeof *visited);
    int *stack = sim_zeroed((size_t)count, sizeof *stack);
    for (const sim_function *f = p->program->functions; f; f = f->next) {
        if (!f->is_kernel || f->entry < 0)
            continue;
        int depth = 0;
        stack[depth++] = f->entry;
        visited[f->entry] = true;
        while (depth) {
            int next = next_successor(p, stack[depth - 1], visited);
            if (next < 0) {
                p->program->code[stack[--depth]].rank = --rank;
            } else {
                visited[next] = true;
                stack[depth++] = next;
            }
        }
    }
    free(stack);
    free(visited);
}

typedef struct {
    bool seen, watched, placed;
    bool lasting; /* its value may be needed outside one basic block */
    int block, last_use;
} usage;

/* Marks the registers of wgmmas, and all that moves connect them to. */
static void find_watched(const sim_parser *p, usage *usages)
{
    const sim_program *program = p->program;
    for (bool changed = true; changed;) {
        changed = false;
        for (int i = 0; i < program->code_count; i++) {
            const sim_instruction *in = &program->code[i];
            int count = in->held;
            if (in->is_move && (usages[in->operands[0]].watched || usages[in->operands[1]].watched))
                count = 2;
            for (int k = 0; k < count; k++) {
                usage *u = &usages[in->operands[k]];
                if (!u->watched && p->registers[in->operands[k]].role == SIM_REGISTER_VARIABLE)
                    changed = u->watched = u->lasting = true;
            }
        }
    }
}

static void note_usage(usage *u, int block, int index, bool overwrites)
{
    u->lasting |= u->seen ? u->block != block : !overwrites;
    u->seen = true;
    u->block = block;
    u->last_use = index;
}

static void find_lifetimes(const sim_parser *p, usage *usages)
{
    for (int i = 0, block = 0; i < p->program->code_count; i++) {
        sim_instruction *in = &p->program->code[i];
        note_usage(&usages[in->guard], block, i, false);
        for (int k = in->operand_count - 1; k >= 0; k--) {
            usage *u = &usages[in->operands[k]];
            note_usage(u, block, i, k < in->destination_count && !is_guarded(p, in));
            in->watched |= u->watched;
        }
        block += in->ends_block;
    }
}

enum { PREDICATES, NARROW, WIDE, SIZE_CLASSES };

typedef struct {
    uint32_t used;
    uint32_t next_predicate; /* predicates share rows */
    uint32_t *free_offsets[SIZE_CLASSES];
    int free_count[SIZE_CLASSES];
} layout;

static int size_class(const sim_register *r)
{
    return r->bits == 1 ? PREDICATES : r->bits <= 32 ? NARROW : WIDE;
}

static void place(layout *l, sim_register *r, usage *u)
{
    enum { ROW = SIM_LANES * sizeof(uint32_t) };
    int class = size_class(r);
    u->placed = true;
    if (l->free_count[class]) {
        r->offset = l->free_offsets[class][--l->free_count[class]];
    } else if (class == PREDICATES && l->next_predicate % ROW != 0) {
        r->offset = l->next_predicate;
        l->next_predicate += sizeof(uint32_t);
    } else {
        r->offset = l->used;
        l->used += class == WIDE ? 2 * ROW : ROW;
        if (class == PREDICATES)
            l->next_predicate = r->offset + sizeof(uint32_t);
    }
}

static void release_if_dead(layout *l, const sim_register *r, usage *u, int index)
{
    if (u->lasting || u->last_use != index)
        return;
    u->last_use = -1;
    int class = size_class(r);
    *SIM_APPEND(l->free_offsets[class], l->free_count[class]) = r->offset;
}

/* Most registers live within one basic block. Sharing their storage keeps a warp in the cache. */
static void place_temporaries(const sim_parser *p, usage *usages, layout *l)
{
    for (int i = 0; i < p->program->code_count; i++) {
        sim_instruction *in = &p->program->code[i];
        for (int k = 0; k < in->destination_count; k++) {
            if (!usages[in->operands[k]].placed)
                place(l, &p->registers[in->operands[k]], &usages[in->operands[k]]);
        }
        for (int k = 0; k <= in->operand_count; k++) {
            uint32_t *operand = k < in->operand_count ? &in->operands[k] : &in->guard;
            release_if_dead(l, &p->registers[*operand], &usages[*operand], i);
            *operand = p->registers[*operand].offset;
        }
    }
}

static void place_registers(const sim_parser *p, usage *usages)
{
    sim_program *program = p->program;
    layout l = {0};
    size_t presets = 0;
    for (int i = 0; i < p->register_count; i++) {
        if (p->registers[i].role != SIM_REGISTER_VARIABLE)
            presets++;
        else if (usages[i].lasting)
            place(&l, &p->registers[i], &usages[i]);
    }
    program->poisoned_bytes = l.used;
    l.next_predicate = 0;
    program->presets = sim_program_allocate(program, presets * sizeof *program->presets);
    for (int i = 0; i < p->register_count; i++) {
        if (p->registers[i].role != SIM_REGISTER_VARIABLE && usages[i].seen) {
            place(&l, &p->registers[i], &usages[i]);
            program->presets[program->preset_count++] = p->registers[i];
        }
    }
    place_temporaries(p, usages, &l);
    program->register_bytes = l.used;
    for (int class = 0; class < SIZE_CLASSES; class++)
        free(l.free_offsets[class]);
}

void sim_link(sim_parser *p)
{
    resolve_calls(p);
    rank_instructions(p);
    usage *usages = sim_zeroed((size_t)p->register_count, sizeof *usages);
    find_watched(p, usages);
    find_lifetimes(p, usages);
    place_registers(p, usages);
    free(usages);
    p->program->local_bytes = (uint32_t)sim_round_up(p->program->local_bytes, 16);
}
