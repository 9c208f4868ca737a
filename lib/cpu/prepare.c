/* Decides which tiles are kept as affine forms, and lets tiles that are never alive together share
 * a buffer. */
#include "cpu/program.h"

/* How many of the latest spare buffers are tried, so that planning takes linear time. */
enum { SPARE_SEARCH = 64 };

typedef struct {
    int depth;        /* of the region that defines it */
    bool is_stored;   /* something reads its elements */
    const ct_op *end; /* the op after which it is dead */
    const ct_value *next_ending;
} lifetime;

typedef struct {
    ct_compilation *c;
    ct_cpu_program *program;
    lifetime *lifetimes;          /* by value id */
    const ct_value **ending;      /* by op id: a list of the values that die with it */
    CT_LIST(const ct_op *) stack; /* the op that is running at each depth */
    CT_LIST(int) spare;
} planner;

static bool is_affine_operand(const planner *p, const ct_value *value)
{
    return value->axes.count == 0 || p->program->values[value->id].is_affine;
}

static bool gives_affine(const planner *p, const ct_op *op)
{
    if (op->code == CT_OP_AXIS)
        return true;
    if ((op->code != CT_OP_MAP && op->code != CT_OP_BROADCAST) || op->results[0]->type != CT_I64 ||
        op->results[0]->axes.count == 0)
        return false;
    const ct_value *x = op->operands[0];
    const ct_value *y = op->operands[op->operand_count - 1];
    if (!is_affine_operand(p, x) || !is_affine_operand(p, y))
        return false;
    if (op->code == CT_OP_BROADCAST || op->fn == CT_ADD || op->fn == CT_SUB || op->fn == CT_NEG)
        return true;
    return (op->fn == CT_MUL && x->axes.count == 0) ||
           ((op->fn == CT_MUL || op->fn == CT_SHL) && y->axes.count == 0);
}

static void define(planner *p, ct_value *const *values, int count, const ct_op *end)
{
    for (int i = 0; i < count; i++) {
        const ct_value *value = values[i];
        bool is_affine = gives_affine(p, value->op) && value->axes.count;
        p->program->values[value->id] = (ct_value_plan){is_affine, CT_NO_BUFFER};
        p->lifetimes[value->id] = (lifetime){
            .depth = p->stack.count - 1,
            .is_stored = value->axes.count && !is_affine,
            .end = end,
        };
        CT_PUSH(p->c, p->program->tiles, value);
    }
}

static void note_uses(planner *p, const ct_op *op)
{
    int affine_count = 0;
    if (ct_op_flags(op->code) & (CT_READS | CT_WRITES))
        affine_count = p->program->kernel->params.at[op->param].rank;
    else if (gives_affine(p, op))
        affine_count = op->operand_count;
    for (int i = 0; i < op->operand_count; i++) {
        const ct_value *value = op->operands[i];
        lifetime *life = &p->lifetimes[value->id];
        life->is_stored |= value->axes.count && i >= affine_count;
        if (!value->is_argument)
            life->end = p->stack.at[life->depth];
    }
}

static void find_lifetimes(planner *p, const ct_region *region)
{
    ct_cpu_program *program = p->program;
    CT_EACH_OP (op, region) {
        CT_PUSH(p->c, p->stack, op);
        note_uses(p, op);
        for (int r = 0; r < CT_COUNT_OF(op->regions) && op->regions[r]; r++) {
            define(p, op->regions[r]->arguments, op->regions[r]->argument_count, op);
            find_lifetimes(p, op->regions[r]);
        }
        define(p, op->results, op->result_count, op);
        p->stack.count--;

        if (op->code == CT_OP_REDUCE || op->code == CT_OP_DOT || op->code == CT_OP_ARGSORT ||
            op->code == CT_OP_ARGTOP)
            CT_PUSH(p->c, program->scratch_users, op);
    }
}

static bool is_as_large(const ct_value *a, const ct_value *b)
{
    if (ct_dtype_bytes(a->type) != ct_dtype_bytes(b->type) || a->axes.count != b->axes.count)
        return false;
    for (int i = 0; i < a->axes.count; i++) {
        const ct_axis *x = a->axes.at[i];
        const ct_axis *y = b->axes.at[i];
        if (x->width != y->width || (x->width == 0 && x->whole_index != y->whole_index))
            return false;
    }
    return true;
}

static int take_buffer(planner *p, const ct_value *value)
{
    for (int i = p->spare.count - 1; i >= 0 && i >= p->spare.count - SPARE_SEARCH; i--) {
        int buffer = p->spare.at[i];
        if (is_as_large(p->program->buffers.at[buffer], value)) {
            p->spare.at[i] = p->spare.at[--p->spare.count];
            return buffer;
        }
    }
    CT_PUSH(p->c, p->program->buffers, value);
    return p->program->buffers.count - 1;
}

static void give_buffers(planner *p, ct_value *const *values, int count)
{
    for (int i = 0; i < count; i++) {
        lifetime *life = &p->lifetimes[values[i]->id];
        if (life->is_stored) {
            p->program->values[values[i]->id].buffer = take_buffer(p, values[i]);
            life->next_ending = p->ending[life->end->id];
            p->ending[life->end->id] = values[i];
        }
    }
}

static void assign_buffers(planner *p, const ct_region *region)
{
    CT_EACH_OP (op, region) {
        give_buffers(p, op->results, op->result_count);
        for (int r = 0; r < CT_COUNT_OF(op->regions) && op->regions[r]; r++) {
            give_buffers(p, op->regions[r]->arguments, op->regions[r]->argument_count);
            assign_buffers(p, op->regions[r]);
        }
        for (const ct_value *dead = p->ending[op->id]; dead;
             dead = p->lifetimes[dead->id].next_ending)
            CT_PUSH(p->c, p->spare, p->program->values[dead->id].buffer);
    }
}

const ct_cpu_program *ct_cpu_prepare(const ct_kernel *kernel)
{
    ct_compilation *c = kernel->c;
    ct_cpu_program *program = CT_NEW(c, ct_cpu_program);
    program->kernel = kernel;
    for (const ct_op *op = kernel->body->first; op; op = ct_next_op(op)) {
        if (op->code == CT_OP_CALL || kernel->kind == CT_EXTERN_KERNEL)
            ct_fault(c, "kernel '%s' needs a GPU, but was given to the CPU", kernel->name);
        program->has_loop |= ct_is_loop(op);
        program->prints |= op->code == CT_OP_PRINT;
    }
    if (kernel->kind == CT_SIMT_KERNEL) {
        ct_cpu_prepare_threads(program);
        return program;
    }
    program->values = CT_NEW_ARRAY(c, ct_value_plan, kernel->value_count);
    planner p = {
        .c = c,
        .program = program,
        .lifetimes = CT_NEW_ARRAY(c, lifetime, kernel->value_count),
        .ending = CT_NEW_ARRAY(c, const ct_value *, kernel->op_count),
    };
    find_lifetimes(&p, kernel->body);
    assign_buffers(&p, kernel->body);
    return program;
}
