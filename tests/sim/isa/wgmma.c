/* wgmma. A warpgroup's four warps meet at each one, and its result is computed there and then. That
 * cannot be told from computing it at the wait, because until the wait any write to its shared
 * operands is a race, and any use of its registers is a fault. */
#include "isa/matrix.h"
#include "ptx/decode.h"
#include "run/address.h"
#include "run/race.h"

#include <stdio.h>
#include <stdlib.h>

enum { CHUNK = 16, ROWS = 64, MAX_COLUMNS = 256, CORE = 8 };
enum { A_TRANSPOSED = 1, B_TRANSPOSED = 2, NEGATED = 4, A_IN_REGISTERS = 8 };

/* The operands are the accumulators (`count` / 2 of them), A, B's descriptor, and scale-d. */
static int b_operand(const sim_instruction *in)
{
    return in->operand_count - 2;
}

typedef struct {
    uint32_t start, leading, stride, span;
} descriptor;

static descriptor read_descriptor(const sim_warp *group, const sim_instruction *in, int index)
{
    const sim_warp *w = group;
    uint64_t bits = SIM_ROW(uint64_t, index)[0];
    for (w = group; w < group + SIM_GROUP_WARPS; w++) {
        uint64_t differences = 0;
        SIM_EVERY_LANE (l)
            differences |= SIM_ROW(uint64_t, index)[l] ^ bits;
        if (differences)
            sim_fault(w, -1, SIM_FAULT_INSTRUCTION,
                      "a matrix descriptor differs between the threads of a warpgroup");
    }
    if (bits >> 49 & 7)
        sim_fault(group, -1, SIM_FAULT_INSTRUCTION,
                  "the simulator does not model a descriptor's base offset");
    static const uint32_t spans[] = {16, 128, 64, 32};
    return (descriptor){(uint32_t)(bits & 0x3fff) * CHUNK, (uint32_t)(bits >> 16 & 0x3fff) * CHUNK,
                        (uint32_t)(bits >> 32 & 0x3fff) * CHUNK, spans[bits >> 62]};
}

/* Half 0 or 1 of the 32 bytes of a row along M or N. */
static uint32_t k_major_chunk(const descriptor *d, uint32_t row, uint32_t half)
{
    return row / CORE * d->stride + row % CORE * d->span +
           half * (d->span == CHUNK ? d->leading : CHUNK);
}

/* Eight elements along M or N, from number 8 * `chunk`. */
static uint32_t mn_major_chunk(const descriptor *d, uint32_t k, uint32_t chunk)
{
    if (d->span == CHUNK)
        return chunk * d->stride + k / CORE * d->leading + k % CORE * CHUNK;
    uint32_t bytes = chunk * CHUNK;
    return bytes / d->span * d->leading + bytes % d->span + k / CORE * d->stride +
           k % CORE * d->span;
}

/* Reads a matrix of `width` along M or N, and gives it as [k][width]. */
static void read_matrix(const sim_access *access, const descriptor *d, sim_type type,
                        bool transposed, uint32_t width, float *matrix)
{
    const sim_warp *w = access->warp;
    uint32_t depth = (uint32_t)sim_depth(type), chunks = transposed ? width / CORE : 2;
    uint32_t base = d->start + (w->block->rank << SIM_RANK_SHIFT);
    _Alignas(64) uint8_t bytes[MAX_COLUMNS * SIM_K_BYTES];
    uint8_t *next = bytes;
    for (uint32_t row = 0; row < (transposed ? depth : width); row++) {
        for (uint32_t chunk = 0; chunk < chunks; chunk++, next += CHUNK) {
            uint32_t offset = (transposed ? mn_major_chunk : k_major_chunk)(d, row, chunk);
            sim_shared place = sim_locate_shared(w, SIM_WHOLE_WARP, SIM_SHARED,
                                                 sim_swizzle(base + offset, d->span), CHUNK, CHUNK);
            sim_race_read(access, place, CHUNK);
            memcpy(next, w->block->shared + place.offset, CHUNK);
        }
    }
    float by_row[MAX_COLUMNS * SIM_MAX_K];
    sim_widen(type, bytes, (int)(width * depth), transposed ? matrix : by_row);
    for (uint32_t k = 0; k < depth && !transposed; k++) {
        for (uint32_t row = 0; row < width; row++)
            matrix[k * width + row] = by_row[row * depth + k];
    }
}

static sim_hold *hold_of(const sim_warp *w, uint32_t offset)
{
    /* Only lasting registers can be a wgmma's. Predicates may share their rows, but never these. */
    return offset < w->cluster->program->poisoned_bytes
               ? &w->holds[offset / (SIM_LANES * sizeof(uint32_t))]
               : NULL;
}

void sim_watch_registers(sim_warp *w, const sim_instruction *in)
{
    if (in->held)
        return;
    if (in->is_move) {
        sim_hold *to = hold_of(w, in->operands[0]), *from = hold_of(w, in->operands[1]);
        *to = from ? *from : (sim_hold){0};
        to->read_until = 0;
        return;
    }
    for (int i = in->operand_count - 1; i >= 0; i--) {
        sim_hold *hold = hold_of(w, in->operands[i]);
        bool writes = i < in->destination_count;
        if (hold && hold->accumulating_until > w->wgmmas_done)
            sim_fault(w, -1, SIM_FAULT_RACE,
                      "this %s the accumulator of a wgmma in flight: a wgmma.wait_group is missing",
                      writes ? "writes" : "reads");
        if (hold && writes && hold->read_until > w->wgmmas_done)
            sim_fault(w, -1, SIM_FAULT_RACE,
                      "this writes the A operand of a wgmma in flight: a wgmma.wait_group is "
                      "missing");
        if (hold && writes)
            hold->written_at_fence = w->wgmma_fences;
    }
}

static void hold_registers(sim_warp *w, const sim_instruction *in, bool accumulates)
{
    w->wgmmas_issued++;
    for (int i = 0; i < in->held; i++) {
        sim_hold *hold = hold_of(w, in->operands[i]);
        bool is_accumulator = i < in->count / 2;
        if (!hold)
            continue;
        if (hold->written_at_fence == w->wgmma_fences &&
            (accumulates || !is_accumulator || !w->wgmma_fences))
            sim_fault(w, -1, SIM_FAULT_RACE,
                      "no wgmma.fence has come since this wgmma's registers were written");
        if (!is_accumulator && hold->accumulating_until > w->wgmmas_done)
            sim_fault(w, -1, SIM_FAULT_RACE,
                      "the A operand is the accumulator of a wgmma in flight");
        *(is_accumulator ? &hold->accumulating_until : &hold->read_until) = w->wgmmas_issued;
    }
}

static void multiply_rows(sim_warp *w, const sim_instruction *in, const float *shared_a,
                          const float *b)
{
    uint32_t scale = SIM_PREDICATE_AT(b_operand(in) + 1);
    if (scale != 0 && scale != SIM_ALL_LANES)
        sim_fault(w, -1, SIM_FAULT_INSTRUCTION, "scale-d differs between the lanes of a warp");
    hold_registers(w, in, scale);
    sim_rows a;
    if (in->mode & A_IN_REGISTERS)
        sim_load_rows(w, in, in->count / 2, &a);
    for (int row = 0; row < SIM_WARP_ROWS; row++) {
        for (int k = 0, depth = sim_depth(in->source_type); k < depth; k++) {
            if (!(in->mode & A_IN_REGISTERS))
                a.values[row][k] = shared_a[k * ROWS + row];
            if (in->mode & NEGATED)
                a.values[row][k] = -a.values[row][k];
        }
    }
    for (int column = 0; column < in->count; column += SIM_TILE_COLUMNS)
        sim_multiply_tile(w, in, &a, b + column, in->count, column / 2, scale ? column / 2 : -1);
}

static void multiply_for_group(sim_warp *group, const sim_instruction *in, int agent)
{
    /* Any of the warps may be the one that reads, so all must know of each write. */
    sim_cluster *c = group->cluster;
    for (int i = 0; i < c->agent_count; i++) {
        uint32_t least = group->clock[i];
        for (int k = 1; k < SIM_GROUP_WARPS; k++)
            least = group[k].clock[i] < least ? group[k].clock[i] : least;
        c->scratch_clock[i] = least;
    }
    sim_access access =
        sim_async_access(group, SIM_WHOLE_WARP, SIM_BY_WGMMA, agent, group->wgmmas_issued + 1);
    access.known = c->scratch_clock;

    float a[SIM_MAX_K * ROWS], b[SIM_MAX_K * MAX_COLUMNS];
    descriptor d = read_descriptor(group, in, b_operand(in));
    read_matrix(&access, &d, in->other_type, in->mode & B_TRANSPOSED, (uint32_t)in->count, b);
    if (!(in->mode & A_IN_REGISTERS)) {
        d = read_descriptor(group, in, b_operand(in) - 1);
        read_matrix(&access, &d, in->source_type, in->mode & A_TRANSPOSED, ROWS, a);
    }
    for (int k = 0; k < SIM_GROUP_WARPS; k++) {
        multiply_rows(&group[k], in, &a[(ptrdiff_t)k * SIM_WARP_ROWS], b);
        group[k].meeting = SIM_RELEASED;
    }
}

static sim_warpgroup *warpgroup_of(const sim_warp *w)
{
    return &w->block->warpgroups[w->index / SIM_GROUP_WARPS];
}

SIM_HANDLER(multiply)
{
    sim_warpgroup *group = warpgroup_of(w);
    if (sim_join_meeting(w)) {
        if (group->arrived && group->instruction != in)
            sim_fault(w, -1, SIM_FAULT_INSTRUCTION,
                      "another warp of the warpgroup is at the wgmma on PTX line %d",
                      group->instruction->line);
        group->instruction = in;
        if (!group->agent)
            group->agent = sim_agent_create(w);
        if (++group->arrived == SIM_GROUP_WARPS) {
            group->arrived = 0;
            multiply_for_group(w - w->index % SIM_GROUP_WARPS, in, group->agent);
        }
    }
    sim_leave_meeting(w);
}

SIM_HANDLER(fence)
{
    w->wgmma_fences++;
}

SIM_HANDLER(commit_group)
{
    w->wgmma_groups[w->wgmma_group_count++ % SIM_WGMMA_GROUPS] = w->wgmmas_issued;
}

SIM_HANDLER(wait_group)
{
    if (w->wgmma_group_count <= (uint32_t)in->count)
        return;
    uint32_t newest = w->wgmma_group_count - (uint32_t)in->count - 1;
    uint32_t done = w->wgmma_groups[newest % SIM_WGMMA_GROUPS];
    if (done <= w->wgmmas_done)
        return;
    w->wgmmas_done = done;
    uint32_t *known = &w->clock[warpgroup_of(w)->agent];
    *known = *known > done ? *known : done;
}

static int take_columns(sim_parser *p)
{
    for (int i = 0; i < p->modifier_count; i++) {
        if (strncmp(p->modifiers[i].text, "m64n", 4) != 0)
            continue;
        long columns = strtol(p->modifiers[i].text + 4, NULL, 10);
        if (columns < 8 || columns > MAX_COLUMNS || columns % 8 ||
            (p->in->type == SIM_S32 && columns > 24 && columns % 16))
            break;
        char shape[32];
        snprintf(shape, sizeof shape, "m64n%ldk%d", columns, sim_depth(p->in->source_type));
        sim_require(p, shape);
        return (int)columns;
    }
    sim_unknown(p);
}

static int take_flag(sim_parser *p, int clear, int set, int flag)
{
    int64_t value = sim_next_integer(p);
    if (value != clear && value != set)
        sim_reject(p, "operand %d must be %d or %d", p->arguments_read, clear, set);
    return value == set ? flag : 0;
}

static void decode_multiply(sim_parser *p)
{
    sim_instruction *in = p->in;
    in->type = sim_take_type(p);
    in->source_type = sim_take_type(p);
    in->other_type = sim_take_type(p);
    if (!sim_can_multiply(in->type, in->source_type, in->other_type))
        sim_unknown(p);
    in->count = take_columns(p);
    in->run = multiply;

    const sim_operand *accumulators = sim_next_list(p, in->count / 2);
    for (int i = 0; i < in->count / 2; i++)
        sim_define(p, &accumulators[i], SIM_B32);
    if (sim_has_next(p) && p->arguments[p->arguments_read].kind == SIM_OPERAND_LIST) {
        in->mode = A_IN_REGISTERS;
        const sim_operand *words = sim_next_list(p, 4);
        for (int i = 0; i < 4; i++)
            sim_use(p, &words[i], SIM_B32);
    }
    in->held = in->operand_count;
    sim_use_next(p, SIM_B64, in->mode & A_IN_REGISTERS ? 1 : 2);
    sim_use_next(p, SIM_PRED, 1);
    for (int i = 0; i < 2 && in->type == SIM_F32; i++)
        in->mode ^= take_flag(p, 1, -1, NEGATED);
    if (sim_types[in->source_type].bits == 16) {
        if (!(in->mode & A_IN_REGISTERS))
            in->mode |= take_flag(p, 0, 1, A_TRANSPOSED);
        in->mode |= take_flag(p, 0, 1, B_TRANSPOSED);
    }
}

void sim_decode_wgmma(sim_parser *p)
{
    sim_need_sm_90a(p);
    if (sim_take(p, "fence")) {
        p->in->run = fence;
    } else if (sim_take(p, "commit_group")) {
        p->in->run = commit_group;
    } else if (sim_take(p, "wait_group")) {
        p->in->count = (int)sim_next_integer(p);
        p->in->run = p->in->count >= 0 && p->in->count < SIM_WGMMA_GROUPS ? wait_group : NULL;
        if (!p->in->run)
            sim_unknown(p);
    } else {
        sim_require(p, "mma_async");
        decode_multiply(p);
    }
}
