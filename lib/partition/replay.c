/* Shares nothing with the solver or the translation, so that a fault there cannot give a false
 * witness. */
#include "partition/replay.h"

enum { MAX_DEPTH = 400 };
/* For a value that is computed, for a smaller step, and for one run. */
enum { VALUE_WORK = 25, STEP_WORK = 5, MAX_WORK = 6000000 };

typedef struct {
    bool is_known;
    ct_bits bits;
} concrete;

typedef struct {
    const ct_kernel *kernel;
    const ct_moment *moment;
    ct_axes axes;
    concrete *values, *pending; /* by id; a loop's arguments are set as it runs */
    int *computed_in;           /* the era in which each of the others was computed */
    int era, depth;
    ct_work work;
    bool read_data;
    bool is_any_launch;      /* then only the lanes of `moment` count */
    const bool *has_barrier; /* NULL if barriers do not matter */
    int64_t barriers;
} replay;

static const concrete unknown = {false, 0};

ct_axes ct_access_axes(const ct_kernel *kernel, const ct_op *access)
{
    ct_axes axes = {0};
    for (int d = 0; d < ct_array(kernel, access->param)->rank; d++)
        ct_axes_unite(&axes, &access->operands[d]->axes);
    return axes;
}

const ct_value *ct_access_mask(const ct_kernel *kernel, const ct_op *access)
{
    int rank = ct_array(kernel, access->param)->rank;
    return access->code == CT_OP_LOAD ? NULL : access->operands[rank + 1];
}

const bool *ct_find_barriers(const ct_kernel *kernel)
{
    bool *has_barrier = CT_NEW_ARRAY(kernel->c, bool, kernel->op_count);
    for (const ct_op *op = kernel->body->first; op; op = ct_next_op(op))
        for (const ct_op *at = op; op->code == CT_OP_BARRIER && at && !has_barrier[at->id];
             at = at->parent->owner)
            has_barrier[at->id] = true;
    return has_barrier;
}

static concrete known(ct_bits bits)
{
    return (concrete){true, bits};
}

static bool afford(replay *r, int64_t units)
{
    ct_spend(&r->work, units);
    return !ct_is_spent(&r->work);
}

static concrete evaluate(replay *r, const ct_value *value);

static bool evaluate_int(replay *r, const ct_value *value, int64_t *result)
{
    concrete found = evaluate(r, value);
    *result = (int64_t)found.bits;
    return found.is_known;
}

static bool is_true(replay *r, const ct_value *value)
{
    concrete found = evaluate(r, value);
    return found.is_known && found.bits;
}

static bool evaluate_bounds(replay *r, const ct_op *op, int64_t *lo, int64_t *hi)
{
    return evaluate_int(r, op->operands[0], lo) && evaluate_int(r, op->operands[1], hi);
}

static concrete axis_end(replay *r, const ct_op *op)
{
    int64_t start, end;
    if (!evaluate_bounds(r, op, &start, &end))
        return unknown;
    if (op->axis->width != 0 && (__int128)start + op->axis->width < end)
        end = start + op->axis->width;
    return known((ct_bits)(end < start ? start : end));
}

static void set_carried(replay *r, const ct_op *loop, ct_value *const *from)
{
    ct_value *const *carried = loop->regions[0]->arguments + ct_first_carried(loop);
    ct_spend(&r->work, (int64_t)loop->result_count * STEP_WORK);
    for (int i = 0; i < loop->result_count; i++)
        r->pending[carried[i]->id] = from ? evaluate(r, from[i]) : unknown;
    for (int i = 0; i < loop->result_count; i++)
        r->values[carried[i]->id] = r->pending[carried[i]->id];
    r->era++;
}

/* Sets a FOR's iteration and start. False if it has no such iteration. */
static bool begin_iteration(replay *r, const ct_op *loop, int64_t lo, int64_t hi, int64_t iteration)
{
    if (loop->code != CT_OP_FOR)
        return true;
    __int128 start = lo + (__int128)iteration * loop->width;
    r->values[loop->regions[0]->arguments[0]->id] = known((ct_bits)iteration);
    r->values[loop->regions[0]->arguments[1]->id] = known((ct_bits)start);
    r->era++;
    return start < hi;
}

static bool count_barriers(replay *r, const ct_region *region, const ct_op *stop);

/* Runs a loop up to the beginning of iteration `stop`, or to its end if that is negative. */
static bool run_loop(replay *r, const ct_op *loop, int64_t stop, bool counts_barriers)
{
    const ct_op *yield = loop->regions[0]->last;
    int64_t lo = 0, hi = 0;
    ct_bits always;
    if (loop->code == CT_OP_FOR && !evaluate_bounds(r, loop, &lo, &hi))
        return false;
    if (stop > 1000 && !counts_barriers && ct_is_constant(yield->operands[0], &always) && always) {
        set_carried(r, loop, NULL);
        return begin_iteration(r, loop, lo, hi, stop);
    }
    set_carried(r, loop, loop->operands + ct_first_carried(loop));
    for (int64_t iteration = 0; afford(r, VALUE_WORK); iteration++) {
        if (!begin_iteration(r, loop, lo, hi, iteration))
            return stop < 0;
        if (iteration == stop)
            return true;
        if (counts_barriers && !count_barriers(r, loop->regions[0], NULL))
            return false;
        concrete again = evaluate(r, yield->operands[0]);
        set_carried(r, loop, yield->operands + 1);
        if (!again.is_known || !again.bits)
            return again.is_known && stop < 0;
    }
    return false;
}

/* Up to `stop`, or the region's end. False if the way there is not known. */
static bool count_barriers(replay *r, const ct_region *region, const ct_op *stop)
{
    for (const ct_op *op = region->first; r->has_barrier && op != stop; op = op->next) {
        ct_spend(&r->work, STEP_WORK);
        if (!r->has_barrier[op->id])
            continue;
        if (op->code == CT_OP_BARRIER) {
            r->barriers++;
        } else if (op->code == CT_OP_IF) {
            concrete condition = evaluate(r, op->operands[0]);
            if (!condition.is_known || !count_barriers(r, op->regions[!condition.bits], NULL))
                return false;
        } else if (!run_loop(r, op, -1, true)) {
            return false;
        }
    }
    return true;
}

static concrete evaluate_map(replay *r, const ct_op *op)
{
    ct_dtype types[3] = {0};
    ct_bits operands[3] = {0};
    for (int i = 0; i < op->operand_count; i++) {
        concrete operand = evaluate(r, op->operands[i]);
        if (!operand.is_known)
            return unknown;
        if (op->fn == CT_SELECT)
            return evaluate(r, op->operands[operand.bits ? 1 : 2]);
        types[i] = op->operands[i]->type;
        operands[i] = operand.bits;
    }
    return known(ct_arith_eval(op->fn, op->results[0]->type, types, operands));
}

static bool count_offsets(replay *r, int param, int64_t *count)
{
    return r->moment->offsets[param] &&
           evaluate_int(r, r->kernel->params.at[param].extents[0], count) &&
           *count <= CT_MAX_REPLAYED_OFFSETS;
}

static concrete load_offset(replay *r, const ct_op *load)
{
    int64_t count, index;
    if (!count_offsets(r, load->param, &count) || !evaluate_int(r, load->operands[0], &index))
        return unknown;
    int64_t offset = index >= 0 && index < count ? r->moment->offsets[load->param][index] : 0;
    return known(ct_bits_from_int(load->results[0]->type, offset));
}

/* Where each segment of a SEGMENT's or SEGMENT_TILE's range starts. Gives how many cuts, or -1. */
static int64_t list_cuts(replay *r, const ct_op *op, int64_t cuts[CT_MAX_REPLAYED_OFFSETS])
{
    int64_t count, limit, highest = 0;
    if (!count_offsets(r, op->param, &count) || !evaluate_int(r, op->operands[1], &limit))
        return -1;
    for (int i = 0; i < count; i++) {
        int64_t offset = r->moment->offsets[op->param][i];
        offset = offset < limit ? offset : limit;
        cuts[i] = highest = offset > highest ? offset : highest;
    }
    return count;
}

/* Unknown too if there is no such segment or tile. */
static concrete segment_result(replay *r, const ct_value *value)
{
    const ct_op *op = value->op;
    int64_t cuts[CT_MAX_REPLAYED_OFFSETS], count = list_cuts(r, op, cuts), g;
    if (op->code == CT_OP_SEGMENT) {
        bool exists = evaluate_int(r, op->operands[0], &g) && g >= 0 && g + 1 < count;
        return exists ? known((ct_bits)cuts[g + value->index]) : unknown;
    }
    int64_t start = r->moment->places[op->id];
    for (g = 0; g + 1 < count; g++) {
        if (start < cuts[g] || start >= cuts[g + 1] || (start - cuts[g]) % op->width != 0)
            continue;
        int64_t results[] = {(start - cuts[g]) / op->width, start, g, cuts[g], cuts[g + 1]};
        return known((ct_bits)results[value->index]);
    }
    return unknown;
}

static concrete compute(replay *r, const ct_value *value)
{
    const ct_op *op = value->op;
    if (r->is_any_launch &&
        (op->code == CT_OP_SCALAR || op->code == CT_OP_EXTENT || op->code == CT_OP_PARTITION ||
         op->code == CT_OP_LOAD || ct_reads_offsets(op) || ct_dtype_is_float(value->type)))
        return unknown;
    ct_bits place = (ct_bits)r->moment->places[op->id];
    concrete first;
    switch (op->code) {
    case CT_OP_CONST:
        return known(op->bits);
    case CT_OP_SCALAR:
        return known(r->moment->scalars[op->param]);
    case CT_OP_EXTENT:
        return known((ct_bits)r->moment->extents[op->index]);
    case CT_OP_PARTITION:
        first = evaluate(r, op->operands[0]);
        first.bits = value->index == 0 ? place : first.bits + place * (ct_bits)op->width;
        return first;
    case CT_OP_SEGMENT:
    case CT_OP_SEGMENT_TILE:
        return segment_result(r, value);
    case CT_OP_LANE:
        return known((ct_bits)r->moment->lanes[op->index]);
    case CT_OP_AXIS:
        if (value->index == 1)
            return axis_end(r, op);
        return ct_axes_has(&r->axes, op->axis) ? known(place) : unknown;
    case CT_OP_MAP:
        return evaluate_map(r, op);
    case CT_OP_LOOKUP:
        first = evaluate(r, op->operands[0]);
        return first.is_known ? known(ct_table_at(op->table, first.bits)) : unknown;
    case CT_OP_BROADCAST:
        return evaluate(r, op->operands[0]);
    case CT_OP_LOAD:
        if (ct_array(r->kernel, op->param)->mode != CT_IN)
            return unknown;
        if (r->moment->offsets[op->param])
            return load_offset(r, op);
        r->read_data = true;
        return known(0);
    case CT_OP_IF:
        first = evaluate(r, op->operands[0]);
        if (!first.is_known)
            return unknown;
        return evaluate(r, op->regions[first.bits ? 0 : 1]->last->operands[value->index]);
    case CT_OP_FOR:
    case CT_OP_LOOP:
        if (!run_loop(r, op, -1, false))
            return unknown;
        return evaluate(r, op->regions[0]->arguments[ct_first_carried(op) + value->index]);
    default:
        return unknown;
    }
}

static concrete evaluate(replay *r, const ct_value *value)
{
    if (value->is_argument || r->computed_in[value->id] == r->era)
        return r->values[value->id];
    if (r->depth == MAX_DEPTH || !afford(r, VALUE_WORK))
        return unknown;
    r->depth++;
    r->values[value->id] = compute(r, value);
    r->depth--;
    r->computed_in[value->id] = r->era;
    return r->values[value->id];
}

static bool is_bound(int64_t value)
{
    return value >= -CT_MAX_EXTENT && value <= CT_MAX_EXTENT;
}

static bool twins_have_one_shape(replay *r, const ct_param *param)
{
    for (uint64_t twins = param->twins; twins; twins &= twins - 1) {
        const ct_param *twin = &r->kernel->params.at[__builtin_ctzll(twins)];
        int64_t own, other;
        for (int d = 0; d < param->rank; d++)
            if (!evaluate_int(r, param->extents[d], &own) ||
                !evaluate_int(r, twin->extents[d], &other) || own != other)
                return false;
    }
    return true;
}

static bool block_exists(replay *r, int d, ct_replayed *result)
{
    const ct_partition *partition = &r->kernel->partition.at[d];
    const ct_op *op = partition->op;
    int64_t lo, hi, block = r->moment->places[op->id];
    if (!evaluate_bounds(r, op, &lo, &hi) || !is_bound(lo) || !is_bound(hi) ||
        (partition->offsets &&
         !count_offsets(r, partition->offsets - 1, &result->offset_counts[d])))
        return false;
    if (op->code == CT_OP_SEGMENT_TILE &&
        !(evaluate_int(r, op->results[0], &block) &&
          evaluate_int(r, op->results[CT_SEGMENT_NUMBER], &result->segments[d]) &&
          evaluate_int(r, op->results[CT_SEGMENT_START], &lo) &&
          evaluate_int(r, op->results[CT_SEGMENT_END], &hi)))
        return false;
    if (block < 0 || lo + (__int128)block * op->width >= hi)
        return false;
    result->blocks[d] = block;
    result->starts[d] = lo + block * op->width;
    result->is_past_end[d] = result->starts[d] + r->moment->lanes[d] >= hi;
    return true;
}

static bool launch_is_allowed(replay *r, ct_replayed *result)
{
    const ct_kernel *kernel = r->kernel;
    int64_t hi;
    for (int i = 0; i < kernel->requirements.count; i++)
        if (!is_true(r, kernel->requirements.at[i].condition))
            return false;
    for (int p = 0; p < kernel->params.count; p++)
        for (int d = 0; d < kernel->params.at[p].rank; d++)
            if (!evaluate_int(r, kernel->params.at[p].extents[d], &hi) || hi < 0 || !is_bound(hi))
                return false;
    for (int p = 0; p < kernel->params.count; p++)
        if (!twins_have_one_shape(r, &kernel->params.at[p]))
            return false;
    for (int d = 0; d < kernel->partition.count; d++)
        if (!block_exists(r, d, result))
            return false;
    return true;
}

static bool enter(replay *r, const ct_region *region, int depth)
{
    const ct_op *owner = region->owner;
    if (!owner)
        return true;
    if (depth == MAX_DEPTH || !enter(r, owner->parent, depth + 1) ||
        !count_barriers(r, owner->parent, owner))
        return false;
    if (owner->code != CT_OP_IF) {
        int64_t iteration = r->moment->places[owner->id];
        return iteration >= 0 &&
               run_loop(r, owner, iteration, r->has_barrier && r->has_barrier[owner->id]);
    }
    concrete condition = evaluate(r, owner->operands[0]);
    return condition.is_known && region == owner->regions[condition.bits ? 0 : 1];
}

static bool positions_exist(replay *r)
{
    for (int i = 0; i < r->axes.count; i++) {
        const ct_op *op = r->axes.at[i]->op;
        int64_t start, end, position = r->moment->places[op->id];
        if (!evaluate_int(r, op->operands[0], &start) || !evaluate_int(r, op->results[1], &end) ||
            position < start || position >= end)
            return false;
    }
    return true;
}

static replay begin_replay(const ct_kernel *kernel, const ct_op *access, const ct_moment *moment,
                           ct_work *work)
{
    ct_spend(work, ((int64_t)kernel->value_count + kernel->op_count) * VALUE_WORK); /* the tables */
    return (replay){
        .kernel = kernel,
        .moment = moment,
        .axes = ct_access_axes(kernel, access),
        .values = CT_NEW_ARRAY(kernel->c, concrete, kernel->value_count),
        .pending = CT_NEW_ARRAY(kernel->c, concrete, kernel->value_count),
        .computed_in = CT_NEW_ARRAY(kernel->c, int, kernel->value_count),
        .era = 1,
        .work.left = MAX_WORK,
    };
}

static bool reach_element(replay *r, const ct_op *access, ct_replayed *result)
{
    const ct_value *mask = ct_access_mask(r->kernel, access);
    if (!launch_is_allowed(r, result) || !enter(r, access->parent, 0) ||
        !count_barriers(r, access->parent, access) || !positions_exist(r) ||
        (mask && !is_true(r, mask)))
        return false;
    const ct_param *tensor = ct_array(r->kernel, access->param);
    for (int d = 0; d < tensor->rank; d++) {
        int64_t extent, *index = &result->element[d];
        if (!evaluate_int(r, access->operands[d], index) ||
            !evaluate_int(r, tensor->extents[d], &extent) || *index < 0 || *index >= extent)
            return false;
    }
    result->barriers = r->barriers;
    result->read_data = r->read_data;
    return true;
}

bool ct_replay(const ct_kernel *kernel, const ct_op *access, const ct_moment *moment, ct_work *work,
               ct_replayed *result)
{
    replay r = begin_replay(kernel, access, moment, work);
    r.has_barrier = ct_is_shared(kernel, access->param) ? ct_find_barriers(kernel) : NULL;
    bool is_reached = reach_element(&r, access, result);
    ct_spend(work, MAX_WORK - r.work.left);
    return is_reached;
}

typedef struct {
    replay r;
    const ct_op *access;
    ct_dependence followed;
    int thread;
    ct_touches *touches;
} survey;

static bool note_touch(survey *s)
{
    const ct_param *array = ct_array(s->r.kernel, s->access->param);
    ct_touch touch = {0, s->thread};
    for (int d = 0; d < array->rank; d++) {
        int64_t index, extent = ct_shared_extent(array, d);
        if (!evaluate_int(&s->r, s->access->operands[d], &index))
            return false;
        if (index < 0 || index >= extent)
            return true;
        touch.element = touch.element * extent + index;
    }
    CT_PUSH(s->r.kernel->c, *s->touches, touch);
    return true;
}

static bool survey_region(survey *s, const ct_region *region);

static bool survey_loop(survey *s, const ct_op *loop)
{
    replay *r = &s->r;
    const ct_region *body = loop->regions[0];
    if (!(s->followed & ct_iteration_dependence(loop))) {
        for (int i = 0; i < body->argument_count; i++)
            r->values[body->arguments[i]->id] = unknown;
        ct_spend(&r->work, (int64_t)body->argument_count * STEP_WORK);
        r->era++;
        return survey_region(s, body);
    }
    int64_t lo = 0, hi = 0;
    if (loop->code == CT_OP_FOR && !evaluate_bounds(r, loop, &lo, &hi))
        return false;
    set_carried(r, loop, loop->operands + ct_first_carried(loop));
    for (int64_t iteration = 0; begin_iteration(r, loop, lo, hi, iteration); iteration++) {
        if (!afford(r, VALUE_WORK) || !survey_region(s, body))
            return false;
        concrete again = evaluate(r, body->last->operands[0]);
        if (again.is_known && !again.bits)
            break;
        if (!again.is_known && loop->code == CT_OP_LOOP)
            return false;
        set_carried(r, loop, body->last->operands + 1);
    }
    return true;
}

/* A condition that is not known may hold. */
static bool survey_region(survey *s, const ct_region *region)
{
    const ct_op *step = s->access;
    const ct_region *inner = NULL;
    ct_spend_walk(&s->r.work, step);
    for (; step->parent != region; step = inner->owner)
        inner = step->parent;
    if (!inner)
        return note_touch(s);
    if (ct_is_loop(step))
        return survey_loop(s, step);
    concrete condition = evaluate(&s->r, step->operands[0]);
    return (condition.is_known && inner != step->regions[!condition.bits]) ||
           survey_region(s, inner);
}

bool ct_list_touches(const ct_kernel *kernel, const ct_op *access, ct_dependence followed,
                     ct_work *work, ct_touches *touches)
{
    ct_moment moment = {.places = CT_NEW_ARRAY(kernel->c, int64_t, kernel->op_count)};
    survey s = {begin_replay(kernel, access, &moment, work), access, followed, 0, touches};
    s.r.is_any_launch = true;
    for (; s.thread < ct_block_threads(kernel); s.thread++) {
        for (int d = kernel->partition.count - 1, rest = s.thread; d >= 0; d--) {
            moment.lanes[d] = rest % kernel->partition.at[d].op->width;
            rest /= (int)kernel->partition.at[d].op->width;
        }
        s.r.era++;
        s.r.work.left = MAX_WORK;
        bool is_listed = survey_region(&s, kernel->body);
        ct_spend(work, MAX_WORK - s.r.work.left);
        if (!is_listed || ct_is_spent(work))
            return false;
    }
    return true;
}
