/* Folding and merging, in program order. What is learnt at the end of a region can help the ops
 * inside it, so the walk repeats, a bounded number of times. */
#include "tile_ir/internal.h"

enum { MAX_ROUNDS = 4 };

/* A set of parameters and shared arrays. */
typedef uint64_t param_set;
_Static_assert(CT_MAX_PARAMS <= 64, "a param_set has one bit for each parameter");

typedef struct {
    ct_op *op;
    int version; /* of the tensor that a load read */
    int next;    /* in the bucket, plus one; 0 ends it */
    uint32_t bucket;
} entry;

/* Entries form a stack, so that leaving a region forgets the ops inside it. */
typedef struct {
    int *buckets;
    uint32_t bucket_count;
    CT_LIST(entry) entries;
} op_table;

typedef struct {
    ct_kernel *kernel;
    ct_mapping replaced;
    op_table leaves, visible;
    ct_op *last_leaf;
    param_set *writes;           /* by op id: what its regions write */
    int versions[CT_MAX_PARAMS]; /* changes whenever the tensor may have */
    bool in_combiner, worth_repeating;
} simplifier;

static op_table new_table(const ct_kernel *kernel)
{
    uint32_t count = (uint32_t)kernel->op_count | 1;
    return (op_table){
        .buckets = CT_NEW_ARRAY(kernel->c, int, count),
        .bucket_count = count,
        .entries = {.at = CT_NEW(kernel->c, entry), .capacity = 1},
    };
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 29;
}

static uint64_t hash_op(const ct_op *op, int version)
{
    const ct_value *result = op->results[0];
    uint64_t hash = mix(op->code << 16 | op->fn << 8 | result->type, (uint64_t)version);
    hash = mix(mix(hash, op->bits), (uint64_t)op->param << 32 | (uint32_t)op->index);
    for (int i = 0; i < op->operand_count; i++)
        hash = mix(hash, (uint64_t)op->operands[i]->id);
    for (int i = 0; i < result->axes.count; i++)
        hash = mix(hash, (uint64_t)result->axes.at[i]->id);
    return hash;
}

static bool is_same_op(const ct_op *a, const ct_op *b)
{
    if (a->code != b->code || a->fn != b->fn || a->bits != b->bits || a->param != b->param ||
        a->index != b->index || !ct_tables_equal(a->table, b->table) || a->axis != b->axis ||
        a->operand_count != b->operand_count || a->results[0]->type != b->results[0]->type ||
        !ct_axes_equal(&a->over, &b->over) ||
        !ct_axes_equal(&a->results[0]->axes, &b->results[0]->axes))
        return false;
    for (int i = 0; i < a->operand_count; i++)
        if (a->operands[i] != b->operands[i])
            return false;
    return true;
}

/* An equal op from the table; else `op`, which is added. */
static ct_op *intern(simplifier *s, op_table *table, ct_op *op)
{
    int version = op->code == CT_OP_LOAD ? s->versions[op->param] : 0;
    uint32_t bucket = (uint32_t)(hash_op(op, version) % table->bucket_count);
    for (int at = table->buckets[bucket]; at; at = table->entries.at[at - 1].next) {
        const entry *known = &table->entries.at[at - 1];
        if (known->version == version && is_same_op(known->op, op))
            return known->op;
    }
    CT_PUSH(s->kernel->c, table->entries, ((entry){op, version, table->buckets[bucket], bucket}));
    table->buckets[bucket] = table->entries.count;
    return op;
}

static void forget_since(op_table *table, int count)
{
    while (table->entries.count > count) {
        const entry *last = &table->entries.at[--table->entries.count];
        table->buckets[last->bucket] = last->next;
    }
}

/* Past a barrier, a thread sees what the others have written. */
static param_set written_by(const simplifier *s, const ct_op *op)
{
    if (op->code != CT_OP_BARRIER)
        return ct_op_flags(op->code) & CT_WRITES ? (param_set)1 << op->param : 0;
    param_set all = 0;
    for (int i = 0; i < s->kernel->params.count + s->kernel->shared.count; i++)
        all |= (param_set)(ct_array(s->kernel, i)->mode > CT_IN) << i;
    return all;
}

static param_set find_writes(simplifier *s, const ct_region *region)
{
    param_set all = 0;
    CT_EACH_OP (op, region) {
        all |= written_by(s, op);
        for (int r = 0; r < CT_COUNT_OF(op->regions) && op->regions[r]; r++)
            s->writes[op->id] |= find_writes(s, op->regions[r]);
        all |= s->writes[op->id];
    }
    return all;
}

/* A launch may pass one view for two parameters, so a write can change any tensor of its kind. */
static void note_writes(simplifier *s, param_set written)
{
    const ct_param *params = s->kernel->params.at;
    for (; written; written &= written - 1) {
        int param = __builtin_ctzll(written);
        if (ct_is_shared(s->kernel, param)) {
            s->versions[param]++;
            continue;
        }
        const ct_param *target = &params[param];
        for (int i = 0; i < s->kernel->params.count; i++)
            s->versions[i] += params[i].type == target->type && params[i].rank == target->rank;
    }
}

static void replace(simplifier *s, const ct_value *old, ct_value *value)
{
    value = ct_final_value(&s->replaced, value); /* keeps chains short */
    if (!value->name && !ct_is_constant(value, NULL))
        value->name = old->name;
    ct_map_value(s->kernel->c, &s->replaced, old, value);
}

static void replace_op(simplifier *s, ct_op *op, ct_value *value)
{
    replace(s, op->results[0], value);
    ct_remove_op(op);
}

static void move_contents_before(simplifier *s, ct_region *region, ct_op *op)
{
    ct_builder b = ct_builder_before(s->kernel, op);
    while (region->first != region->last)
        ct_move_op(&b, region->first);
}

/* Puts one run of `region` in the place of its owner. */
static void inline_region(simplifier *s, ct_region *region)
{
    ct_op *op = region->owner;
    int first_yielded = 0;
    if (ct_is_loop(op)) {
        int first = ct_first_carried(op);
        for (int i = first; i < op->operand_count; i++)
            replace(s, region->arguments[i], op->operands[i]);
        first_yielded = 1;
    }
    if (op->code == CT_OP_FOR) {
        ct_builder b = ct_builder_before(s->kernel, op);
        replace(s, region->arguments[0], ct_build_int(&b, CT_I64, 0));
        replace(s, region->arguments[1], op->operands[0]);
    }
    move_contents_before(s, region, op);
    for (int i = 0; i < op->result_count; i++)
        replace(s, op->results[i], region->last->operands[first_yielded + i]);
    ct_remove_op(op);
}

static bool has_constant_bounds(const ct_op *op, int64_t *lo, int64_t *hi)
{
    ct_bits bits[2];
    if (!ct_is_constant(op->operands[0], &bits[0]) || !ct_is_constant(op->operands[1], &bits[1]))
        return false;
    *lo = (int64_t)bits[0];
    *hi = (int64_t)bits[1];
    return true;
}

static bool is_always(const ct_value *condition, bool expected)
{
    ct_bits bits;
    return ct_is_constant(condition, &bits) && bits == expected;
}

static bool fold_short_loop(simplifier *s, ct_op *op)
{
    int64_t lo;
    int64_t hi;
    if (op->code == CT_OP_LOOP) {
        if (!is_always(op->regions[0]->last->operands[0], false))
            return false;
    } else if (!has_constant_bounds(op, &lo, &hi) ||
               (hi > lo && (uint64_t)hi - (uint64_t)lo > (uint64_t)op->width)) {
        return false;
    } else if (hi <= lo) {
        for (int i = 0; i < op->result_count; i++)
            replace(s, op->results[i], op->operands[ct_first_carried(op) + i]);
        ct_remove_op(op);
        return true;
    }
    inline_region(s, op->regions[0]);
    return true;
}

static bool only_broadcasts(const ct_region *region)
{
    CT_EACH_OP (op, region)
        if (op->code != CT_OP_BROADCAST && op->code != CT_OP_YIELD)
            return false;
    return true;
}

static bool fold_choice(simplifier *s, ct_op *op)
{
    if (!only_broadcasts(op->regions[0]) || !only_broadcasts(op->regions[1]))
        return false;
    move_contents_before(s, op->regions[0], op);
    move_contents_before(s, op->regions[1], op);
    ct_builder b = ct_builder_before(s->kernel, op);
    for (int i = 0; i < op->result_count; i++) {
        ct_value *yes = ct_final_value(&s->replaced, op->regions[0]->last->operands[i]);
        ct_value *no = ct_final_value(&s->replaced, op->regions[1]->last->operands[i]);
        replace(s, op->results[i], ct_build_ternary(&b, CT_SELECT, op->operands[0], yes, no));
    }
    ct_remove_op(op);
    return true;
}

static bool remove_if(ct_op *op, bool does_nothing)
{
    if (does_nothing)
        ct_remove_op(op);
    return does_nothing;
}

/* On true, `op` is gone, and any ops in its place are yet to be visited. */
static bool fold_op(simplifier *s, ct_op *op)
{
    ct_builder b = ct_builder_before(s->kernel, op);
    ct_value *folded = NULL;
    ct_bits chosen;
    switch (op->code) {
    case CT_OP_MAP:
        folded = ct_fold_map(&b, op->fn, op->results[0]->type, op->operands);
        break;
    case CT_OP_LOOKUP:
        if (ct_is_constant(op->operands[0], &chosen))
            folded = ct_build_lookup(&b, op->table, op->operands[0]);
        break;
    case CT_OP_BROADCAST:
        if (ct_given_by(op->operands[0], CT_OP_BROADCAST) ||
            ct_axes_equal(&op->operands[0]->axes, &op->results[0]->axes))
            folded = ct_build_broadcast(&b, op->operands[0], &op->results[0]->axes);
        break;
    case CT_OP_STORE:
        return remove_if(op, is_always(op->operands[op->operand_count - 1], false));
    case CT_OP_PRINT:
    case CT_OP_CHECK:
        return remove_if(op, is_always(op->operands[0], false));
    case CT_OP_ASSERT:
        return remove_if(op, is_always(op->operands[0], true));
    case CT_OP_IF:
        if (!ct_is_constant(op->operands[0], &chosen))
            return false;
        inline_region(s, op->regions[chosen ? 0 : 1]);
        return true;
    case CT_OP_FOR:
    case CT_OP_LOOP:
        return fold_short_loop(s, op);
    default:
        break;
    }
    if (folded)
        replace_op(s, op, folded);
    return folded != NULL;
}

/* The value that result `index` of an IF or loop always has, or NULL. */
static ct_value *fixed_result(const ct_op *op, int index)
{
    ct_value **yielded = op->regions[0]->last->operands;
    if (op->code == CT_OP_IF)
        return yielded[index] == op->regions[1]->last->operands[index] ? yielded[index] : NULL;
    int place = ct_first_carried(op) + index;
    ct_value *next = yielded[1 + index];
    bool is_fixed = next == op->operands[place] || next == op->regions[0]->arguments[place];
    return is_fixed ? op->operands[place] : NULL;
}

static void drop_fixed_results(simplifier *s, ct_op *op)
{
    bool *keep = CT_NEW_ARRAY(s->kernel->c, bool, op->result_count);
    for (int i = 0; i < op->result_count; i++) {
        ct_value *fixed = fixed_result(op, i);
        keep[i] = !fixed;
        if (fixed)
            replace(s, op->results[i], fixed);
        if (fixed && ct_is_loop(op)) {
            replace(s, op->regions[0]->arguments[ct_first_carried(op) + i], fixed);
            s->worth_repeating = true;
        }
    }
    ct_keep_results(op, keep);
}

/* Values with no operands gather at the top of the kernel, where everything can share them. */
static void share_leaf(simplifier *s, ct_op *op)
{
    ct_op *known = intern(s, &s->leaves, op);
    if (known != op) {
        replace_op(s, op, known->results[0]);
        return;
    }
    ct_builder b =
        ct_builder_before(s->kernel, s->last_leaf ? s->last_leaf->next : s->kernel->body->first);
    ct_move_op(&b, op);
    s->last_leaf = op;
}

static void merge_op(simplifier *s, ct_op *op)
{
    if (op->operand_count == 0 && op->code != CT_OP_CALL && !s->in_combiner) {
        share_leaf(s, op);
        return;
    }
    ct_op *known = intern(s, &s->visible, op);
    if (known != op)
        replace_op(s, op, known->results[0]);
}

static void fold_axis_end(simplifier *s, ct_op *op)
{
    int64_t start;
    int64_t limit;
    if (op->axis->width == 0 || !has_constant_bounds(op, &start, &limit))
        return;
    ct_builder b = ct_builder_before(s->kernel, op);
    ct_value *end = ct_build_int(&b, CT_I64, start + ct_axis_length(start, limit, op->axis->width));
    replace(s, op->results[1], end);
    merge_op(s, end->op);
}

static void simplify_region(simplifier *s, ct_region *region);

static void simplify_regions(simplifier *s, ct_op *op)
{
    bool is_combiner = op->code == CT_OP_SCAN || op->code == CT_OP_APPLY;
    bool was_in_combiner = s->in_combiner;
    s->in_combiner |= is_combiner;
    if (ct_is_loop(op))
        note_writes(s, s->writes[op->id]);
    for (int r = 0; r < CT_COUNT_OF(op->regions) && op->regions[r]; r++)
        simplify_region(s, op->regions[r]);
    s->in_combiner = was_in_combiner;
    if (!is_combiner)
        drop_fixed_results(s, op);
    if (op->code == CT_OP_LOOP && is_always(op->regions[0]->last->operands[0], false))
        s->worth_repeating = true;
}

/* Gives the next op to visit. */
static ct_op *simplify_op(simplifier *s, ct_op *op)
{
    ct_region *region = op->parent;
    ct_op *previous = op->prev;
    ct_op *next = op->next;
    for (int i = 0; i < op->operand_count; i++)
        op->operands[i] = ct_final_value(&s->replaced, op->operands[i]);
    if (fold_op(s, op))
        return previous ? previous->next : region->first;

    unsigned flags = ct_op_flags(op->code);
    if (op->regions[0]) {
        simplify_regions(s, op);
        previous = op->prev; /* leaves may have gathered there */
        if (op->code == CT_OP_IF && fold_choice(s, op))
            return previous ? previous->next : region->first;
    } else if (op->code == CT_OP_AXIS) {
        fold_axis_end(s, op);
    } else if (flags & (CT_WRITES | CT_COLLECTIVE)) {
        note_writes(s, written_by(s, op));
    } else if (flags & CT_PURE ||
               (flags & CT_READS && ct_array(s->kernel, op->param)->mode != CT_ATOMIC)) {
        merge_op(s, op);
    }
    return next;
}

static void simplify_region(simplifier *s, ct_region *region)
{
    int outer_count = s->visible.entries.count;
    for (ct_op *op = region->first; op;)
        op = simplify_op(s, op);
    forget_since(&s->visible, outer_count);
}

static bool has_plain_choice(const ct_kernel *kernel)
{
    for (const ct_op *op = kernel->body->first; op; op = ct_next_op(op))
        if (op->code == CT_OP_IF && only_broadcasts(op->regions[0]) &&
            only_broadcasts(op->regions[1]))
            return true;
    return false;
}

void ct_simplify(ct_kernel *kernel)
{
    for (int round = 0; round < MAX_ROUNDS; round++) {
        simplifier s = {
            .kernel = kernel,
            .leaves = new_table(kernel),
            .visible = new_table(kernel),
            .writes = CT_NEW_ARRAY(kernel->c, param_set, kernel->op_count),
        };
        find_writes(&s, kernel->body);
        simplify_region(&s, kernel->body);
        ct_replace_values(kernel, &s.replaced);
        ct_remove_dead_code(kernel);
        if (!s.worth_repeating && !has_plain_choice(kernel))
            return;
    }
}
