/* The checking mode: what CHECK ops find, and how it is worded. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "cpu/program.h"

enum { FIRST_CAPACITY = 1024, LONGEST_NAME = 40 };

/* The latest plain store to one element of an atomic array. */
typedef struct {
    uintptr_t address; /* 0 in an unused record */
    int64_t block, who, phase;
    size_t stretch;
    ct_loc loc;
} store_record;

/* A barrier, or a tile kernel's next store, begins a phase. An ordered atomic begins a stretch, and
 * releases the stores of the one before to any block that does such an atomic later. */
struct ct_checker {
    unsigned kinds;
    ct_findings *findings;
    int64_t counts[CT_MAX_FINDINGS];
    bool lacks_memory, has_acquired, stretch_has_store;
    int64_t block, phase;
    size_t stretch, stretch_capacity;
    bool *is_released; /* by stretch */
    size_t record_count, record_capacity;
    store_record *records; /* a hash table, at most half full */
};

/* One position of one CHECK. */
typedef struct {
    const ct_frame *frame;
    const ct_op *op;
    const ct_bits *values; /* after the mask */
    int64_t who;
} event;

ct_checker *ct_cpu_begin_checks(unsigned kinds, ct_findings *findings)
{
    *findings = (ct_findings){0};
    ct_checker *checker = ct_heap_alloc(sizeof *checker);
    if (checker)
        *checker = (ct_checker){.kinds = kinds, .findings = findings, .block = -1};
    return checker;
}

static CT_PRINTF(2, 3) void say(ct_finding *finding, const char *format, ...)
{
    size_t length = strlen(finding->message);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(finding->message + length, sizeof finding->message - length, format, arguments);
    va_end(arguments);
}

static void say_numbers(ct_finding *finding, const int64_t *numbers, int count)
{
    for (int i = 0; i < count; i++)
        say(finding, "%s%" PRId64, i ? ", " : "", numbers[i]);
}

static void say_element(ct_finding *finding, const event *e)
{
    const ct_param *array = ct_array(e->frame->program->kernel, e->op->param);
    say(finding, "%.*s[", LONGEST_NAME, array->name);
    say_numbers(finding, (const int64_t *)e->values, array->rank);
    say(finding, "]");
}

/* Such as "thread 3 of block (0, 2)". Blocks are numbered as they run, the last dimension fastest.
 */
static void say_who(ct_finding *finding, const ct_frame *frame, int64_t block, int64_t who)
{
    const ct_kernel *kernel = frame->program->kernel;
    int count = kernel->partition.count;
    int64_t places[CT_MAX_PARTITION] = {0};
    for (int i = count - 1; i >= 0; i--) {
        places[i] = block % frame->grid->blocks[i];
        block /= frame->grid->blocks[i];
    }
    if (kernel->kind == CT_SIMT_KERNEL)
        say(finding, "thread %" PRId64 " of ", who);
    say(finding, "block %s", count > 1 ? "(" : "");
    say_numbers(finding, places, count ? count : 1);
    say(finding, "%s", count > 1 ? ")" : "");
}

static void say_where(ct_finding *finding, const event *e)
{
    say_who(finding, e->frame, e->frame->checker->block, e->who);
    ct_axes axes = ct_operand_axes(e->op);
    for (int i = 0; i < axes.count; i++) {
        const ct_axis_state *state = ct_state_of(e->frame, axes.at[i]);
        say(finding, "%s%.*s = %" PRId64, i ? ", " : " at ", LONGEST_NAME, axes.at[i]->name,
            state->start + state->lane);
    }
}

/* Counts an event, and gives a finding to word if it is the first of its kind at its place. */
static ct_finding *find(const event *e, ct_finding_kind kind)
{
    ct_checker *checker = e->frame->checker;
    ct_findings *findings = checker->findings;
    if (!(checker->kinds & kind))
        return NULL;
    for (int i = 0; i < findings->count; i++) {
        const ct_finding *old = &findings->at[i];
        if (old->kind == kind && old->loc.offset == e->op->loc.offset &&
            old->loc.length == e->op->loc.length) {
            checker->counts[i]++;
            return NULL;
        }
    }
    if (findings->count == CT_MAX_FINDINGS) {
        findings->has_more = true;
        return NULL;
    }
    checker->counts[findings->count] = 1;
    findings->at[findings->count] = (ct_finding){.kind = kind, .loc = e->op->loc};
    return &findings->at[findings->count++];
}

static void note_nan(const event *e)
{
    ct_finding *finding = find(e, CT_FIRST_NAN);
    e->frame->checker->kinds &= ~(unsigned)CT_FIRST_NAN;
    if (!finding)
        return;
    say(finding, "this makes the first NaN");
    for (int i = 1; i < e->op->operand_count; i++)
        say(finding, "%s%g", i == 1 ? ", from " : " and ",
            ct_bits_to_double(e->op->operands[i]->type, e->values[i - 1]));
    say(finding, ", in ");
    say_where(finding, e);
}

static void note_outside(const event *e, const struct ct_launch_arg *view)
{
    bool loads = e->op->index == CT_OP_LOAD;
    ct_finding *finding = find(e, loads ? CT_LOAD_OUTSIDE : CT_STORE_OUTSIDE);
    if (!finding)
        return;
    say(finding, "%s ",
        loads                         ? "the load of"
        : e->op->index == CT_OP_STORE ? "the store to"
                                      : "the update of");
    say_element(finding, e);
    say(finding, " is outside the extents [");
    say_numbers(finding, view->shape, e->op->operand_count - 1);
    say(finding, "], and %s, in ", loads ? "gives 0" : "is dropped");
    say_where(finding, e);
}

static void note_collision(const event *e, const store_record *earlier)
{
    ct_finding *finding = find(e, CT_COLLIDING_STORES);
    if (!finding)
        return;
    finding->other_loc = earlier->loc;
    say(finding, "two plain stores to ");
    say_element(finding, e);
    say(finding, " collide, so either may land: one in ");
    say_who(finding, e->frame, earlier->block, earlier->who);
    say(finding, ", and one in ");
    say_where(finding, e);
}

static store_record *record_for(store_record *records, size_t capacity, uintptr_t address)
{
    size_t place = (size_t)(address * UINT64_C(0x9e3779b97f4a7c15) >> 24) & (capacity - 1);
    while (records[place].address && records[place].address != address)
        place = (place + 1) & (capacity - 1);
    return &records[place];
}

static bool make_room_for_record(ct_checker *checker)
{
    if (2 * checker->record_count < checker->record_capacity)
        return true;
    size_t capacity = checker->record_capacity ? 2 * checker->record_capacity : FIRST_CAPACITY;
    store_record *records = ct_heap_alloc(capacity * sizeof *records);
    if (!records)
        return false;
    for (size_t i = 0; i < checker->record_capacity; i++)
        if (checker->records[i].address)
            *record_for(records, capacity, checker->records[i].address) = checker->records[i];
    ct_heap_free(checker->records);
    checker->records = records;
    checker->record_capacity = capacity;
    return true;
}

static bool make_room_for_stretch(ct_checker *checker)
{
    if (checker->stretch < checker->stretch_capacity)
        return true;
    size_t capacity = 2 * checker->stretch_capacity + FIRST_CAPACITY;
    bool *is_released = ct_heap_alloc(capacity);
    if (!is_released)
        return false;
    if (checker->is_released)
        memcpy(is_released, checker->is_released, checker->stretch_capacity);
    ct_heap_free(checker->is_released);
    checker->is_released = is_released;
    checker->stretch_capacity = capacity;
    return true;
}

static bool collides(const event *e, const store_record *earlier)
{
    const ct_checker *checker = e->frame->checker;
    if (checker->has_acquired && checker->is_released[earlier->stretch])
        return false;
    if (earlier->block != checker->block)
        return !ct_is_shared(e->frame->program->kernel, e->op->param);
    return earlier->phase == checker->phase && earlier->who != e->who;
}

static void record_store(const event *e, uintptr_t address)
{
    ct_checker *checker = e->frame->checker;
    if (!make_room_for_record(checker) || !make_room_for_stretch(checker)) {
        checker->lacks_memory = true;
        checker->kinds &= ~(unsigned)CT_COLLIDING_STORES;
        return;
    }
    store_record *record = record_for(checker->records, checker->record_capacity, address);
    if (!record->address)
        checker->record_count++;
    else if (collides(e, record))
        note_collision(e, record);
    *record = (store_record){address,        checker->block,   e->who,
                             checker->phase, checker->stretch, e->op->loc};
    checker->stretch_has_store = true;
}

static void end_stretch(ct_checker *checker, bool by_atomic)
{
    if (checker->stretch_has_store)
        checker->is_released[checker->stretch++] = by_atomic;
    checker->stretch_has_store = false;
    checker->has_acquired = by_atomic;
}

static void check_access(const event *e)
{
    const ct_param *array = ct_array(e->frame->program->kernel, e->op->param);
    const struct ct_launch_arg *view = ct_view_of(e->frame, e->op->param);
    uint64_t offset = 0;
    for (int dim = 0; dim < array->rank; dim++) {
        if (e->values[dim] >= (uint64_t)view->shape[dim]) {
            note_outside(e, view);
            return;
        }
        offset += e->values[dim] * (uint64_t)view->strides[dim];
    }
    if (e->op->ordered)
        end_stretch(e->frame->checker, true);
    if (e->op->index == CT_OP_STORE && array->mode == CT_ATOMIC &&
        e->frame->checker->kinds & CT_COLLIDING_STORES)
        record_store(e, (uintptr_t)view->data + offset * (uint64_t)ct_dtype_bytes(array->type));
}

void ct_cpu_check_position(const ct_frame *frame, const ct_op *op, const ct_bits *operands,
                           int64_t who)
{
    event e = {frame, op, operands + 1, who};
    if (ct_op_flags((ct_opcode)op->index) & (CT_READS | CT_WRITES))
        check_access(&e);
    else
        note_nan(&e);
}

void ct_cpu_run_check(ct_frame *frame, const ct_op *op)
{
    if (!frame->checker)
        return;
    ct_axes axes = ct_operand_axes(op);
    ct_bits operands[CT_MOST_OPERANDS] = {0};
    int64_t position = 0;
    ct_cpu_check_past_barrier(frame->checker);
    CT_EACH_POSITION (frame, &axes) {
        if (!ct_element_of(frame, op->operands[0]))
            continue;
        ct_cpu_read_operands(frame, op, operands);
        ct_cpu_check_position(frame, op, operands, position++);
    }
}

void ct_cpu_check_past_barrier(ct_checker *checker)
{
    checker->phase++;
}

void ct_cpu_check_next_block(ct_checker *checker)
{
    end_stretch(checker, false);
    checker->block++;
}

bool ct_cpu_end_checks(ct_checker *checker)
{
    for (int i = 0; i < checker->findings->count; i++)
        if (checker->counts[i] > 1)
            say(&checker->findings->at[i], " (the first of %" PRId64 ")", checker->counts[i]);
    bool is_complete = !checker->lacks_memory;
    ct_heap_free(checker->records);
    ct_heap_free(checker->is_released);
    ct_heap_free(checker);
    return is_complete;
}
