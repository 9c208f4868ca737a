/* Sets up each cluster of a grid, and gives its warps their turns. */
#include "isa/barrier.h"
#include "isa/tma.h"
#include "run/race.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void append(sim_outcome *outcome, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

static void append(sim_outcome *outcome, const char *format, ...)
{
    size_t used = strlen(outcome->message);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(outcome->message + used, sizeof outcome->message - used, format, arguments);
    va_end(arguments);
}

static void append_line(const sim_cluster *c, int line)
{
    int length;
    const char *text = sim_program_line(c->program, line, &length);
    append(c->outcome, "PTX line %d: %.*s", line, length, text);
}

void sim_fault(const sim_warp *w, int lane, sim_fault_kind kind, const char *format, ...)
{
    sim_cluster *c = w->cluster;
    sim_outcome *outcome = c->outcome;
    outcome->kind = kind;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(outcome->message, sizeof outcome->message, format, arguments);
    va_end(arguments);
    const unsigned *id = w->block->id;
    append(outcome, "\n  kernel %s, block (%u, %u, %u), ", c->launch->kernel->name, id[0], id[1],
           id[2]);
    if (lane >= 0 && lane < SIM_LANES)
        append(outcome, "thread %d\n  ", w->index * SIM_LANES + lane);
    else
        append(outcome, "warp %d\n  ", w->index);
    append_line(c, w->current->line);
    longjmp(c->on_fault, 1);
}

static _Noreturn void report_deadlock(sim_cluster *c)
{
    c->outcome->kind = SIM_FAULT_DEADLOCK;
    append(c->outcome, "deadlock in kernel %s", c->launch->kernel->name);
    for (int i = 0; i < c->warp_count; i++) {
        const sim_warp *w = &c->warps[i];
        int first = w->index;
        while (w->index + 1 < c->warps_per_block && w->path_count == 1 && w[1].path_count == 1 &&
               memcmp(w[1].paths, w->paths, sizeof *w->paths) == 0)
            w = &c->warps[++i];
        for (int k = 0; k < w->path_count; k++) {
            const unsigned *id = w->block->id;
            append(c->outcome, "\n  block (%u, %u, %u), warps %d to %d, lanes 0x%08x wait at ",
                   id[0], id[1], id[2], first, w->index, w->paths[k].mask);
            append_line(c, c->program->code[w->paths[k].pc].line);
        }
    }
    for (int i = 0; i < c->block_count; i++) {
        for (const sim_mbarrier *b = c->blocks[i].mbarriers; b; b = b->next) {
            if (b->awaited)
                append(c->outcome,
                       "\n  mbarrier 0x%x of rank %d is in phase %u, and lacks %d of %d arrivals "
                       "and %d bytes",
                       b->offset + SIM_SHARED_START, i, b->phase, b->pending, b->expected,
                       b->transactions);
        }
    }
    longjmp(c->on_fault, 1);
}

static unsigned volume(const unsigned size[3])
{
    return size[0] * size[1] * size[2];
}

static unsigned coordinate(uint64_t index, const unsigned size[3], int axis)
{
    for (int i = 0; i < axis; i++)
        index /= size[i];
    return (unsigned)(index % size[axis]);
}

int sim_register_limit(const sim_function *kernel, unsigned threads)
{
    enum { REGISTER_FILE = 65536, MOST = 256, STEP = 8 };
    unsigned blocks = kernel->min_blocks ? kernel->min_blocks : 1;
    unsigned resident = (unsigned)sim_round_up(threads, SIM_LANES) * blocks;
    unsigned limit = REGISTER_FILE / resident / STEP * STEP;
    if (kernel->max_registers && kernel->max_registers < limit)
        limit = kernel->max_registers;
    return limit < MOST ? (int)limit : MOST;
}

static uint32_t special_value(const sim_warp *w, const sim_register *r, unsigned lane)
{
    const sim_launch *launch = w->cluster->launch;
    int axis = r->component;
    switch ((sim_special)r->value) {
    case SIM_TID:
        return coordinate((unsigned)w->index * SIM_LANES + lane, launch->block, axis);
    case SIM_NTID:
        return launch->block[axis];
    case SIM_CTAID:
        return w->block->id[axis];
    case SIM_NCTAID:
        return launch->grid[axis];
    case SIM_CLUSTERID:
        return w->block->id[axis] / launch->cluster[axis];
    case SIM_NCLUSTERID:
        return launch->grid[axis] / launch->cluster[axis];
    case SIM_CLUSTER_CTAID:
        return w->block->id[axis] % launch->cluster[axis];
    case SIM_CLUSTER_NCTAID:
        return launch->cluster[axis];
    case SIM_LANEID:
        return lane;
    case SIM_WARPID:
        return (uint32_t)w->index;
    case SIM_CLUSTER_CTARANK:
        return w->block->rank;
    case SIM_CLUSTER_NCTARANK:
        return volume(launch->cluster);
    case SIM_LANEMASK_LT:
        return (1u << lane) - 1;
    default:
        return launch->dynamic_shared;
    }
}

static void fill_preset(sim_warp *w, const sim_register *r)
{
    void *row = w->registers + r->offset;
    if (r->bits == 1) {
        *(uint32_t *)row = r->value ? SIM_ALL_LANES : 0;
        return;
    }
    uint64_t value = r->value;
    if (r->role == SIM_REGISTER_DYNAMIC)
        value = w->cluster->dynamic_shared_offset;
    if (r->role == SIM_REGISTER_DYNAMIC || r->role == SIM_REGISTER_SHARED)
        value += SIM_SHARED_START + (w->block->rank << SIM_RANK_SHIFT);
    SIM_EVERY_LANE (l) {
        if (r->role == SIM_REGISTER_SPECIAL)
            ((uint32_t *)row)[l] = special_value(w, r, (unsigned)l);
        else if (r->bits == 64)
            ((uint64_t *)row)[l] = value;
        else
            ((uint32_t *)row)[l] = (uint32_t)value;
    }
}

static bool varies_by_block(const sim_register *r)
{
    return r->role == SIM_REGISTER_SPECIAL && (r->value == SIM_CTAID || r->value == SIM_CLUSTERID);
}

static size_t hold_count(const sim_program *program)
{
    return program->poisoned_bytes / (SIM_LANES * sizeof(uint32_t));
}

static void create_block(sim_cluster *c, unsigned rank)
{
    const sim_program *program = c->program;
    sim_block *b = &c->blocks[rank];
    b->rank = rank;
    b->warps = &c->warps[(size_t)rank * (size_t)c->warps_per_block];
    b->shared = sim_uninitialised(c->shared_bytes);
    b->shadow = sim_shadow_create(c->shared_bytes);
    b->visits = sim_clock_create(c);
    for (int i = 0; i < SIM_NAMED_BARRIERS; i++)
        b->barriers[i].clock = sim_clock_create(c);
    for (int i = 0; i < c->warps_per_block; i++) {
        sim_warp *w = &b->warps[i];
        *w = (sim_warp){.registers = sim_uninitialised(program->register_bytes),
                        .local = sim_uninitialised((size_t)program->local_bytes * SIM_LANES),
                        .cluster = c,
                        .block = b,
                        .index = i,
                        .clock = sim_clock_create(c),
                        .holds = sim_zeroed(hold_count(program), sizeof *w->holds)};
        sim_poison(w->registers, program->register_bytes);
        for (int k = 0; k < program->preset_count; k++)
            fill_preset(w, &program->presets[k]);
    }
}

static sim_cluster *create_cluster(const sim_launch *launch, sim_outcome *outcome)
{
    sim_cluster *c = sim_zeroed(1, sizeof *c);
    c->launch = launch;
    c->outcome = outcome;
    c->program = launch->kernel->program;
    c->random = launch->seed;
    c->block_count = (int)volume(launch->cluster);
    c->warps_per_block = (int)(volume(launch->block) + SIM_LANES - 1) / SIM_LANES;
    c->warp_count = c->block_count * c->warps_per_block;
    c->dynamic_shared_offset = (uint32_t)sim_round_up(c->program->static_shared_bytes, 1024);
    c->shared_bytes = launch->dynamic_shared ? c->dynamic_shared_offset + launch->dynamic_shared
                                             : c->program->static_shared_bytes;
    c->agent_capacity = sim_agent_capacity(c);
    c->scratch_clock = sim_clock_create(c);
    c->barrier_arrivals = sim_clock_create(c);
    c->barrier_released = sim_clock_create(c);
    c->blocks = sim_zeroed((size_t)c->block_count, sizeof *c->blocks);
    c->warps = sim_zeroed((size_t)c->warp_count, sizeof *c->warps);
    for (int rank = 0; rank < c->block_count; rank++)
        create_block(c, (unsigned)rank);
    return c;
}

static void destroy_cluster(sim_cluster *c)
{
    sim_tma_discard(c);
    for (sim_warp *w = c->warps; w < c->warps + c->warp_count; w++) {
        free(w->registers);
        free(w->local);
        free(w->clock);
        free(w->holds);
        free(w->copies);
    }
    for (sim_block *b = c->blocks; b < c->blocks + c->block_count; b++) {
        sim_mbarriers_discard(b);
        for (int i = 0; i < SIM_NAMED_BARRIERS; i++)
            free(b->barriers[i].clock);
        sim_shadow_free(b->shadow);
        free(b->shared);
        free(b->visits);
    }
    for (int i = 0; i < c->region_count; i++)
        free(c->regions[i].marks);
    free(c->regions);
    free(c->scratch_clock);
    free(c->barrier_arrivals);
    free(c->barrier_released);
    free(c->blocks);
    free(c->warps);
    free(c);
}

static void start_warp(sim_warp *w)
{
    sim_cluster *c = w->cluster;
    const sim_program *program = c->program;
    const sim_function *kernel = c->launch->kernel;
    unsigned threads = volume(c->launch->block), lanes = threads - (unsigned)w->index * SIM_LANES;
    uint32_t live = lanes >= SIM_LANES ? SIM_ALL_LANES : (1u << lanes) - 1;
    *w = (sim_warp){.registers = w->registers,
                    .local = w->local,
                    .cluster = c,
                    .block = w->block,
                    .index = w->index,
                    .current = &program->code[kernel->entry],
                    .live = live,
                    .paths = {{kernel->entry, live}},
                    .path_count = 1,
                    .agent = c->warp_count + (int)(w - c->warps),
                    .time = 1,
                    .clock = w->clock,
                    .register_budget = sim_register_limit(kernel, threads),
                    .copies = w->copies,
                    .holds = w->holds};
    sim_clock_clear(c, w->clock);
    memset(w->holds, 0, hold_count(program) * sizeof *w->holds);
    sim_poison(w->registers, program->poisoned_bytes);
    sim_poison(w->local, (size_t)program->local_bytes * SIM_LANES);
    for (int i = 0; i < program->preset_count; i++) {
        if (varies_by_block(&program->presets[i]))
            fill_preset(w, &program->presets[i]);
    }
}

static void start_block(sim_cluster *c, sim_block *b)
{
    b->live_warps = c->warps_per_block;
    b->spare_registers = 0;
    sim_poison(b->shared, c->shared_bytes);
    sim_shadow_clear(b->shadow);
    sim_clock_clear(c, b->visits);
    sim_mbarriers_discard(b);
    memset(b->warpgroups, 0, sizeof b->warpgroups);
    for (sim_named_barrier *n = b->barriers; n < b->barriers + SIM_NAMED_BARRIERS; n++) {
        if (n->arrived)
            sim_clock_clear(c, n->clock);
        *n = (sim_named_barrier){.clock = n->clock};
    }
    for (int i = 0; i < c->warps_per_block; i++)
        start_warp(&b->warps[i]);
}

static void start_cluster(sim_cluster *c, uint64_t index, const unsigned clusters[3])
{
    const unsigned *size = c->launch->cluster;
    for (sim_block *b = c->blocks; b < c->blocks + c->block_count; b++) {
        for (int axis = 0; axis < 3; axis++)
            b->id[axis] =
                coordinate(index, clusters, axis) * size[axis] + coordinate(b->rank, size, axis);
        start_block(c, b);
    }
    sim_clock_clear(c, c->barrier_arrivals);
    sim_clock_clear(c, c->barrier_released);
    c->agent_count = 2 * c->warp_count;
    c->live_warps = c->warp_count;
    c->barrier_phase = c->stores_issued = 0;
    c->branches = 0;
}

static uint32_t next_random(sim_cluster *c)
{
    c->random = c->random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (uint32_t)(c->random >> 33);
}

/* Each warp goes as far as it can, so one that lacks a barrier overtakes the others. A TMA load
 * lands only when no warp can go on without it. */
static void run_cluster(sim_cluster *c)
{
    int order[SIM_MAX_WARPS * 16] = {0};
    while (c->live_warps) {
        for (int i = 0; i < c->warp_count; i++) {
            uint32_t other = next_random(c) % (uint32_t)(i + 1);
            order[i] = order[other];
            order[other] = i;
        }
        c->progressed = false;
        for (int i = 0; i < c->warp_count; i++) {
            sim_warp *w = &c->warps[order[i]];
            if (w->live && w->meeting != SIM_PARKED)
                sim_run_warp(w);
        }
        if (!c->progressed && !sim_tma_land_awaited(c))
            report_deadlock(c);
    }
    sim_tma_finish_stores(c);
}

static void run_grid(sim_cluster *c)
{
    if (setjmp(c->on_fault))
        return;
    unsigned clusters[3];
    uint64_t count = 1;
    for (int axis = 0; axis < 3; axis++) {
        clusters[axis] = c->launch->grid[axis] / c->launch->cluster[axis];
        count *= clusters[axis];
    }
    bool backwards = c->launch->seed & 1;
    for (uint64_t i = 0; i < count; i++) {
        start_cluster(c, backwards ? count - 1 - i : i, clusters);
        run_cluster(c);
    }
}

void sim_run(const sim_launch *launch, sim_outcome *outcome)
{
    outcome->kind = SIM_FAULT_NONE;
    outcome->message[0] = '\0';
    sim_cluster *c = create_cluster(launch, outcome);
    run_grid(c);
    destroy_cluster(c);
}
