#include "index_machine.h"
#include "seeded.h"

#include <string.h>

#define MAX_BOUND (INT64_C(1) << 48)

typedef __int128 wide;

static int64_t wrap(wide value)
{
    return (int64_t)(uint64_t)value;
}

static int64_t load(const machine *m, int64_t index)
{
    const index_launch *launch = m->launch;
    uint64_t random = launch->data_seed * 1000003 + (uint64_t)index;
    if (index < 0 || index >= launch->inputs[NAME_P])
        return 0;
    if (m->program->has_segments)
        return launch->offsets[index];
    return launch->data_seed == 0 ? 0 : random_between(&random, -2, 5);
}

static int64_t operate(node_kind kind, wide a, wide b)
{
    switch (kind) {
    case N_FROM_BOOL:
        return a != 0;
    case N_NEGATE:
        return wrap(-a);
    case N_INVERT:
        return wrap(~a);
    case N_ABSOLUTE:
        return wrap(a < 0 ? -a : a);
    case N_TO_U8:
        return (uint8_t)a;
    case N_TO_I8:
        return (int64_t)((uint8_t)a ^ 128) - 128;
    case N_TO_U32:
        return (uint32_t)a;
    case N_TO_I32:
        return (int32_t)a;
    case N_ADD:
        return wrap(a + b);
    case N_SUBTRACT:
        return wrap(a - b);
    case N_MULTIPLY:
        return wrap(a * b);
    case N_DIVIDE:
        return b ? wrap(a / b) : 0;
    case N_REMAINDER:
        return wrap(b ? a % b : a);
    case N_CEILING:
        return b ? wrap(a / b + (a % b != 0 && (a < 0) == (b < 0))) : 0;
    case N_MINIMUM:
        return wrap(a < b ? a : b);
    case N_MAXIMUM:
        return wrap(a > b ? a : b);
    case N_BIT_AND:
        return wrap(a & b);
    case N_BIT_OR:
        return wrap(a | b);
    case N_BIT_XOR:
        return wrap(a ^ b);
    case N_SHIFT_LEFT:
        return b < 0 || b > 63 ? 0 : (int64_t)((uint64_t)a << b);
    case N_SHIFT_RIGHT:
        return wrap(a >> (b < 0 || b > 63 ? 63 : b));
    case N_MULTIPLY_I32:
        return (int32_t)(a * b);
    case N_DIVIDE_U64:
        return b ? (int64_t)((uint64_t)a / (uint64_t)b) : 0;
    case N_LESS:
        return a < b;
    case N_AT_MOST:
        return a <= b;
    case N_EQUAL:
        return a == b;
    case N_UNEQUAL:
        return a != b;
    case N_LESS_U32:
        return (uint32_t)a < (uint32_t)b;
    case N_BOTH:
        return a && b;
    case N_EITHER:
        return a || b;
    default:
        return !a;
    }
}

static int64_t total(machine *m, const node *n)
{
    int64_t sum = 0, *position = &m->values[n->name], saved = *position;
    for (*position = m->tiles[n->name].start; *position < m->tiles[n->name].end; ++*position)
        sum = wrap((wide)sum + evaluate(m, n->operands[0]));
    *position = saved;
    return sum;
}

int64_t evaluate(machine *m, const node *n)
{
    switch (n->kind) {
    case N_CONSTANT:
        return n->constant;
    case N_NAME:
        return m->values[n->name];
    case N_START:
        return m->tiles[n->name].start;
    case N_END:
        return m->tiles[n->name].end;
    case N_BLOCK:
        return m->tiles[n->name].block;
    case N_LANE:
        return m->values[n->name] - m->tiles[n->name].start;
    case N_SEGMENT:
        return m->tiles[n->name].segment;
    case N_SEGMENT_START:
        return m->tiles[n->name].segment_start;
    case N_SEGMENT_END:
        return m->tiles[n->name].segment_end;
    case N_LOAD:
        return load(m, evaluate(m, n->operands[0]));
    case N_TOTAL:
        return total(m, n);
    case N_CHOOSE:
        return evaluate(m, n->operands[evaluate(m, n->operands[0]) ? 1 : 2]);
    default:
        return operate(n->kind, evaluate(m, n->operands[0]),
                       n->operands[1] ? evaluate(m, n->operands[1]) : 0);
    }
}

bool enter_tile(machine *m, const statement *range, int64_t lo, int64_t hi, int64_t block)
{
    int width = range->width ? range->width : 1;
    wide start = lo + (wide)block * width, end = start + width < hi ? start + width : hi;
    m->values[range->name] = m->tiles[range->name].start = wrap(start);
    m->tiles[range->name].end = wrap(end < start ? start : end);
    m->tiles[range->name].block = block;
    return start < hi;
}

/* Visits every position of the axes that are left. */
static void access_elements(machine *m, const statement *access, uint32_t axes)
{
    if (axes) {
        int axis = __builtin_ctz(axes);
        for (m->values[axis] = m->tiles[axis].start; m->values[axis] < m->tiles[axis].end;
             m->values[axis]++)
            access_elements(m, access, axes & (axes - 1));
        return;
    }
    m->work--;
    int64_t element[2] = {0, 0};
    for (int d = 0, rank = m->program->rank; d < rank; d++) {
        element[d] = evaluate(m, access->indices[d]);
        if (element[d] < 0 || element[d] >= m->launch->inputs[d == rank - 1 ? NAME_L : NAME_R])
            return;
    }
    if (!access->condition || evaluate(m, access->condition))
        m->touch(m->context, element, 0, access->kind == S_STORE);
}

bool begin_iteration(machine *m, const statement *loop, int64_t lo, int64_t hi, int64_t iteration)
{
    if (loop->kind == S_RANGE_LOOP)
        return enter_tile(m, loop, lo, hi, iteration);
    int64_t *counter = &m->values[loop->name];
    *counter = iteration == 0
                   ? lo
                   : wrap((wide)(loop->replaces ? 0 : *counter) + evaluate(m, loop->value));
    return evaluate(m, loop->condition);
}

flow jump_of(const statement *jump)
{
    return jump->kind == S_RETURN ? RETURNED : jump->kind == S_BREAK ? BROKE : CONTINUED;
}

static flow run(machine *m, const statement *first);

static flow run_loop(machine *m, const statement *loop)
{
    int64_t lo = evaluate(m, loop->lo), hi = evaluate(m, loop->hi);
    for (int64_t iteration = 0; begin_iteration(m, loop, lo, hi, iteration); iteration++) {
        flow how = run(m, loop->body);
        if (how >= BROKE)
            return how == BROKE ? CARRY_ON : how;
    }
    return CARRY_ON;
}

static flow run_statement(machine *m, const statement *st)
{
    switch (st->kind) {
    case S_STORE:
    case S_LOAD:
        access_elements(m, st, st->indices[0]->axes | st->indices[m->program->rank - 1]->axes);
        return CARRY_ON;
    case S_DECLARE:
    case S_ASSIGN:
        m->values[st->name] = evaluate(m, st->value);
        return CARRY_ON;
    case S_AXIS:
        enter_tile(m, st, evaluate(m, st->lo), evaluate(m, st->hi), 0);
        return CARRY_ON;
    case S_IF:
        return run(m, evaluate(m, st->condition) ? st->body : st->otherwise);
    case S_RANGE_LOOP:
    case S_COUNTED_LOOP:
        return run_loop(m, st);
    default:
        if (!evaluate(m, st->condition))
            return CARRY_ON;
        return jump_of(st);
    }
}

static flow run(machine *m, const statement *first)
{
    flow how = CARRY_ON;
    for (const statement *st = first; st && how == CARRY_ON; st = st->next)
        how = --m->work < 0 ? RETURNED : run_statement(m, st);
    return how;
}

static machine start(const index_program *program, const index_launch *launch)
{
    machine m = {.program = program, .launch = launch};
    memcpy(m.values, launch->inputs, sizeof launch->inputs);
    return m;
}

/* Raised to the largest offset before it, and then clamped. */
static int64_t cut(machine *m, const statement *range, int64_t index)
{
    int64_t largest = m->launch->offsets[index], limit = evaluate(m, range->hi);
    while (index-- > 0)
        largest = operate(N_MAXIMUM, largest, m->launch->offsets[index]);
    return operate(N_MAXIMUM, operate(N_MINIMUM, largest, limit), 0);
}

int64_t tiles_before(const index_program *program, const index_launch *launch, int dim,
                     int64_t segment)
{
    machine m = start(program, launch);
    const statement *range = &program->grid[dim];
    int64_t tiles = 0;
    for (int64_t g = 0; g < segment; g++)
        tiles += operate(N_CEILING, cut(&m, range, g + 1) - cut(&m, range, g), range->width);
    return tiles;
}

static void enter_segment(machine *m, int dim, int64_t block)
{
    const statement *range = &m->program->grid[dim];
    int64_t segment = range->width ? 0 : block;
    while (range->width && tiles_before(m->program, m->launch, dim, segment + 1) <= block)
        segment++;
    int64_t lo = cut(m, range, segment), hi = cut(m, range, segment + 1);
    if (range->width)
        enter_tile(m, range, lo, hi, block - tiles_before(m->program, m->launch, dim, segment));
    else
        m->values[range->name] = segment;
    m->tiles[range->name].segment = segment;
    m->tiles[range->name].segment_start = lo;
    m->tiles[range->name].segment_end = hi;
}

bool launch_grid(const index_program *program, const index_launch *launch, int64_t *firsts,
                 int64_t *counts)
{
    machine m = start(program, launch);
    for (int d = 0; d < program->grid_count; d++) {
        const statement *range = &program->grid[d];
        int64_t lo = evaluate(&m, range->lo), hi = evaluate(&m, range->hi);
        if (lo < -MAX_BOUND || (hi > MAX_BOUND && (range->width || !range->is_cut)) ||
            (hi <= lo && !range->is_cut))
            return false;
        int64_t segments = launch->inputs[NAME_P] - 1;
        firsts[d] = lo;
        if (range->is_cut)
            counts[d] = range->width ? tiles_before(program, launch, d, segments) : segments;
        else
            counts[d] = operate(N_CEILING, hi - lo, range->width ? range->width : 1);
        if (counts[d] <= 0)
            return false;
    }
    return !program->requirement || evaluate(&m, program->requirement);
}

ending run_block(const index_program *program, const index_launch *launch, const int64_t *block,
                 long work, touch_function *touch, void *context)
{
    machine m = start(program, launch);
    m.work = work;
    m.touch = touch;
    m.context = context;
    for (int d = 0; d < program->grid_count; d++) {
        const statement *range = &program->grid[d];
        if (range->is_cut)
            enter_segment(&m, d, block[d]);
        else
            enter_tile(&m, range, evaluate(&m, range->lo), evaluate(&m, range->hi), block[d]);
    }
    if (program->is_per_thread)
        return run_threads(&m);
    run(&m, program->body);
    return m.work >= 0 ? FINISHED : GAVE_UP;
}
