/* Branches, calls, and vprintf. */
#include "isa/call.h"
#include "ptx/decode.h"
#include "run/address.h"

#include <stdio.h>

static void copy_slot(sim_warp *w, uint32_t mask, sim_slot to, sim_slot from)
{
    if (to.size != from.size)
        sim_fault(w, -1, SIM_FAULT_INSTRUCTION, "the call does not match the function");
    SIM_ACTIVE_LANES (l, mask) {
        uint8_t *local = w->local + (size_t)l * w->cluster->program->local_bytes;
        memmove(local + to.offset, local + from.offset, to.size);
    }
}

SIM_HANDLER(enter_function)
{
    const sim_call *call = in->detail;
    for (int i = 0; i < call->argument_count; i++)
        copy_slot(w, mask, call->callee->parameters[i], call->arguments[i]);
    SIM_SET(uint32_t, 0, in + 1 - w->cluster->program->code);
}

SIM_HANDLER(collect_result)
{
    const sim_call *call = in->detail;
    copy_slot(w, mask, call->result, call->callee->result);
}

static uint64_t read_generic(const sim_warp *w, uint32_t lane, uint64_t address, uint32_t size)
{
    sim_space space = sim_resolve_generic(&address);
    if (space == SIM_CLUSTER)
        sim_fault(w, (int)lane, SIM_FAULT_ADDRESS, "vprintf cannot read shared memory");
    uint64_t value = 0;
    memcpy(&value, sim_unshared(w, lane, space, address, size), size);
    return value;
}

typedef struct {
    const sim_warp *warp;
    uint32_t lane;
    uint64_t format, arguments;
    int printed; /* arguments */
} printer;

static char next_character(printer *out)
{
    return (char)read_generic(out->warp, out->lane, out->format++, 1);
}

static uint64_t next_argument(printer *out, uint32_t size)
{
    enum { MAX_ARGUMENTS = 32 };
    if (++out->printed > MAX_ARGUMENTS)
        sim_fault(out->warp, (int)out->lane, SIM_FAULT_INSTRUCTION,
                  "vprintf takes at most %d arguments", MAX_ARGUMENTS);
    out->arguments = sim_round_up(out->arguments, size) + size;
    return read_generic(out->warp, out->lane, out->arguments - size, size);
}

/* The percent sign has been read. */
static void print_conversion(printer *out)
{
    char format[32] = "%", c;
    size_t length = 1;
    while ((c = next_character(out)) && strchr("-+ #.0123456789hl", c) &&
           length < sizeof format - 2)
        format[length++] = c;
    format[length] = c;
    if (c == '%') {
        putchar('%');
    } else if (c && strchr("aAeEfFgG", c)) {
        uint64_t bits = next_argument(out, sizeof bits);
        double value;
        memcpy(&value, &bits, sizeof value);
        printf(format, value);
    } else if (c && strchr("diouxX", c) && strchr(format, 'l')) {
        printf(format, (long long)next_argument(out, sizeof(uint64_t)));
    } else if (c && strchr("cdiouxX", c)) {
        printf(format, (int)next_argument(out, sizeof(uint32_t)));
    } else if (c == 's' && length == 1) {
        printer text = {out->warp, out->lane, .format = next_argument(out, sizeof(uint64_t))};
        while ((c = next_character(&text)))
            putchar(c);
    } else {
        sim_fault(out->warp, (int)out->lane, SIM_FAULT_INSTRUCTION,
                  "the simulator's vprintf does not know '%s'", format);
    }
}

SIM_HANDLER(print)
{
    const sim_call *call = in->detail;
    SIM_ACTIVE_LANES (l, mask) {
        printer out = {w, l, read_generic(w, l, SIM_LOCAL_WINDOW + call->arguments[0].offset, 8),
                       read_generic(w, l, SIM_LOCAL_WINDOW + call->arguments[1].offset, 8), 0};
        for (char c; (c = next_character(&out));) {
            if (c == '%')
                print_conversion(&out);
            else
                putchar(c);
        }
        if (call->result.size)
            memcpy(sim_unshared(w, l, SIM_LOCAL, call->result.offset, sizeof out.printed),
                   &out.printed, sizeof out.printed);
    }
    fflush(stdout);
}

SIM_HANDLER(trap)
{
    sim_fault(w, (int)sim_first_lane(mask), SIM_FAULT_TRAP, "the kernel trapped");
}

static sim_slot slot_of(sim_parser *p, const sim_operand *x)
{
    if (x->kind != SIM_OPERAND_VARIABLE || x->symbol.space != SIM_LOCAL)
        sim_reject(p, "a call passes only .param variables");
    return (sim_slot){(uint32_t)x->symbol.value, x->symbol.size};
}

static void decode_call(sim_parser *p)
{
    sim_take(p, "uni");
    sim_slot result = {0};
    const sim_operand *name = sim_next(p);
    if (name->kind == SIM_OPERAND_LIST && name->count == 1) {
        result = slot_of(p, name->items);
        name = sim_next(p);
    }
    const sim_function *callee =
        name->kind == SIM_OPERAND_NAME ? sim_find_function(p, name->symbol.name) : NULL;
    if (!callee || callee->is_kernel || callee == p->function)
        sim_reject(p, "only another declared function can be called");
    int count = callee->parameter_count;
    sim_call *call =
        sim_program_allocate(p->program, sizeof *call + (size_t)count * sizeof(sim_slot));
    *call = (sim_call){callee, result, count};
    const sim_operand *arguments = count || sim_has_next(p) ? sim_next_list(p, count) : NULL;
    for (int i = 0; i < count; i++)
        call->arguments[i] = slot_of(p, &arguments[i]);

    p->in->detail = call;
    if (strcmp(callee->name, "vprintf") == 0 && count == 2) {
        p->in->run = print;
        return;
    }
    if (strcmp(callee->name, "__assertfail") == 0) {
        p->in->run = trap;
        return;
    }
    p->in->flow = SIM_CALL;
    p->in->run = enter_function;
    sim_push(p, callee->link, true);
    if (result.size) {
        sim_instruction entering = *p->in;
        sim_end_instruction(p);
        sim_begin_instruction(p);
        p->in->guard = entering.guard;
        p->in->guard_flip = entering.guard_flip;
        p->in->detail = call;
        p->in->run = collect_result;
    }
}

void sim_decode_return(sim_parser *p)
{
    p->in->flow = p->function->is_kernel ? SIM_EXIT : SIM_RETURN;
    if (!p->function->is_kernel)
        sim_push(p, p->function->link, false);
}

bool sim_decode_control(sim_parser *p)
{
    if (sim_named(p, "bra")) {
        sim_take(p, "uni");
        const sim_operand *label = sim_next(p);
        if (label->kind != SIM_OPERAND_NAME)
            sim_reject(p, "expected a label");
        *SIM_APPEND(p->jumps, p->jump_count) =
            (sim_label){label->symbol.name, p->scope, p->program->code_count - 1};
        p->in->flow = SIM_BRANCH;
    } else if (sim_named(p, "call")) {
        decode_call(p);
    } else if (sim_named(p, "ret")) {
        sim_take(p, "uni");
        sim_decode_return(p);
    } else if (sim_named(p, "exit")) {
        p->in->flow = SIM_EXIT;
    } else if (sim_named(p, "trap")) {
        p->in->run = trap;
    } else {
        return false;
    }
    return true;
}
