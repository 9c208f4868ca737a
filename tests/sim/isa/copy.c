/* cp.async. The bytes move only when their thread waits for them. */
#include "ptx/decode.h"
#include "run/address.h"
#include "run/race.h"

enum { SOURCE = 1, SOURCE_SIZE = SOURCE + SIM_SECOND_ADDRESS_OPERANDS };

/* `count` is the size. `mode` is 1 if a predicate stands for the source's size. */
SIM_HANDLER(start_copy)
{
    uint32_t size = (uint32_t)in->count;
    SIM_ACTIVE_LANES (l, mask) {
        uint32_t source_size = !in->mode ? SIM_ROW(uint32_t, SOURCE_SIZE)[l]
                               : SIM_PREDICATE_AT(SOURCE_SIZE) >> l & 1 ? 0
                                                                        : size;
        if (source_size > size)
            sim_fault(w, (int)l, SIM_FAULT_INSTRUCTION, "a copy of %u bytes cannot read %u", size,
                      source_size);
        uint64_t address = sim_second_address(w, in, SOURCE, l);
        /* A source that is not read may lie anywhere, but must still be aligned. */
        const uint8_t *source =
            source_size || address % size ? sim_global(w, l, address, source_size, size) : NULL;
        sim_shared place =
            sim_locate_shared(w, l, SIM_SHARED, sim_address(w, in, 0, l), size, size);
        sim_access access = sim_async_access(w, l, SIM_BY_COPY, w->agent, SIM_NEVER);
        sim_race_write(&access, place, size, false);
        *SIM_APPEND(w->copies, w->copy_count) =
            (sim_copy){source,     place.offset,  w->copy_groups[l],   in->line,
                       (uint8_t)l, (uint8_t)size, (uint8_t)source_size};
    }
}

SIM_HANDLER(commit_copies)
{
    SIM_EVERY_LANE (l)
        w->copy_groups[l] += mask >> l & 1;
}

static void land(sim_warp *w, const sim_copy *copy)
{
    uint8_t *bytes = w->block->shared + copy->offset;
    if (copy->source_size == 16) {
        memcpy(bytes, copy->source, 16);
    } else {
        memset(bytes, 0, copy->size);
        if (copy->source_size)
            memcpy(bytes, copy->source, copy->source_size);
    }
    sim_stamp stamp = {w->time, (unsigned)w->agent, copy->lane, SIM_BY_COPY, (unsigned)copy->line};
    sim_race_overwrite(stamp, (sim_shared){w->block, copy->offset}, copy->size);
}

SIM_HANDLER(wait_for_copies)
{
    int kept = 0;
    for (int i = 0; i < w->copy_count; i++) {
        const sim_copy *copy = &w->copies[i];
        if (mask >> copy->lane & 1 &&
            w->copy_groups[copy->lane] - copy->group > (uint32_t)in->count)
            land(w, copy);
        else
            w->copies[kept++] = *copy;
    }
    w->copy_count = kept;
}

SIM_HANDLER(wait_for_all_copies)
{
    commit_copies(w, in, mask);
    wait_for_copies(w, in, mask);
}

static void decode_start(sim_parser *p)
{
    sim_instruction *in = p->in;
    bool bypasses_l1 = sim_require_one(p, "ca cg");
    sim_require_one(p, "shared shared::cta");
    sim_require(p, "global");
    sim_take_one(p, "L2::64B L2::128B L2::256B");
    sim_use_address(p, sim_next(p));
    sim_use_second_address(p, sim_next(p));
    int64_t size = sim_next_integer(p);
    if (size != 16 && (bypasses_l1 || (size != 4 && size != 8)))
        sim_reject(p, "this copy cannot have %d bytes", (int)size);
    in->count = (int)size;
    in->run = start_copy;
    if (sim_has_next(p)) {
        const sim_operand *limit = sim_next(p);
        in->mode = limit->kind == SIM_OPERAND_REGISTER && p->registers[limit->value].bits == 1;
        sim_use(p, limit, in->mode ? SIM_PRED : SIM_B32);
    } else {
        sim_use_constant(p, (uint64_t)size, SIM_B32);
    }
}

bool sim_decode_copy(sim_parser *p)
{
    if (!sim_named(p, "cp"))
        return false;
    sim_require(p, "async");
    if (sim_take(p, "bulk")) {
        sim_decode_tensor_copy(p);
    } else if (sim_take(p, "commit_group")) {
        p->in->run = commit_copies;
    } else if (sim_take(p, "wait_all")) {
        p->in->run = wait_for_all_copies;
    } else if (sim_take(p, "wait_group")) {
        p->in->count = (int)sim_next_integer(p);
        p->in->run = wait_for_copies;
    } else {
        decode_start(p);
    }
    return true;
}
