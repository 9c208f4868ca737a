/* The stored form of each struct. Artifacts must load for ever, so a tag, a name and their meanings
 * never change. A new field takes a new tag, and its zero must mean what its absence meant. */
#include "runtime/artifact/stored.h"

#define NUMBER .kind = CT_WIRE_NUMBER
#define BOOL .kind = CT_WIRE_BOOL
#define TEXT .kind = CT_WIRE_TEXT
#define BLOB .kind = CT_WIRE_BLOB
#define NAMED(function) .kind = CT_WIRE_NAMED, .name_of = (function)
#define STRUCT(table) .kind = CT_WIRE_STRUCT, .fields = (table)

/* Gives every member in order, so that -Wmissing-field-initializers stops the build when a struct
 * gains one. Then add it to the table here, and to validate.c if it is a count or an index. */
#define COVERS(type, ...) static const type covered_##type __attribute__((unused)) = {__VA_ARGS__}

static const char *dtype_name(int type)
{
    return type < CT_DTYPE_COUNT ? ct_dtype_name((ct_dtype)type) : NULL;
}

static const char *arith_name(int fn)
{
    return fn < CT_ARITH_COUNT ? ct_arith_name((ct_arith)fn) : NULL;
}

static const char *term_name(int kind)
{
    switch ((__typeof__(CT_MEMBER(ct_term, kind)))kind) {
    case CT_TERM_CONST:
        return "const";
    case CT_TERM_EXTENT:
        return "extent";
    case CT_TERM_SCALAR:
        return "scalar";
    case CT_TERM_ARITH:
        return "arith";
    }
    return NULL;
}

static const char *slot_name(int kind)
{
    switch ((__typeof__(CT_MEMBER(ct_slot, kind)))kind) {
    case CT_SLOT_POINTER:
        return "pointer";
    case CT_SLOT_STRIDE:
        return "stride";
    case CT_SLOT_SCALAR:
        return "scalar";
    case CT_SLOT_EXTENT:
        return "extent";
    case CT_SLOT_TILES:
        return "items";
    case CT_SLOT_MULTICAST:
        return "team";
    case CT_SLOT_STATUS:
        return "status";
    case CT_SLOT_TENSOR_MAP:
        return "tensor map";
    case CT_SLOT_NARROW_EXTENT:
        return "narrow extent";
    case CT_SLOT_RECIPROCAL:
        return "reciprocal";
    case CT_SLOT_SPLIT:
        return "split";
    case CT_SLOT_SPLIT_FRACTION:
        return "split fraction";
    case CT_SLOT_WHOLE_TILES:
        return "whole tiles";
    case CT_SLOT_TURNS:
        return "turns";
    }
    return NULL;
}

COVERS(ct_tensor_class, 0, 0, 0, 0);
static const ct_field tensor_class_fields[] = {
    CT_FIELD(1, ct_tensor_class, unit_dim, NUMBER),
    CT_FIELD(2, ct_tensor_class, aligned, BOOL),
    CT_FIELD(3, ct_tensor_class, whole_vectors, BOOL),
    CT_FIELD(4, ct_tensor_class, same_as, NUMBER),
    {0},
};

COVERS(ct_length_class, 0, 0);
static const ct_field length_class_fields[] = {
    CT_FIELD(1, ct_length_class, width, NUMBER),
    CT_FIELD(2, ct_length_class, exact, BOOL),
    {0},
};

COVERS(ct_variant_key, 0, 0, 0, 0, {{0}}, {{0}});
const ct_field ct_key_fields[] = {
    CT_FIELD(1, ct_variant_key, wide, BOOL),
    CT_FIELD(2, ct_variant_key, overlapped, BOOL),
    CT_FIELD(3, ct_variant_key, settled, NUMBER),
    CT_ARRAY_FIELD(4, ct_variant_key, tensors, STRUCT(tensor_class_fields)),
    CT_ARRAY_FIELD(5, ct_variant_key, whole_axes, STRUCT(length_class_fields)),
    CT_FIELD(64, ct_variant_key, baseline, BOOL),
    {0},
};

COVERS(ct_hints, 0, 0);
const ct_field ct_hint_fields[] = {
    CT_FIELD(1, ct_hints, warps, NUMBER),
    CT_FIELD(2, ct_hints, stages, NUMBER),
    {0},
};

COVERS(ct_tensor_map, 0, 0, {0}, {0}, 0, 0, 0, 0, 0);
static const ct_field map_fields[] = {
    CT_FIELD(1, ct_tensor_map, param, NUMBER),
    CT_FIELD(2, ct_tensor_map, rank, NUMBER),
    CT_ARRAY_FIELD(3, ct_tensor_map, dims, NUMBER),
    CT_ARRAY_FIELD(4, ct_tensor_map, box, NUMBER),
    CT_FIELD(5, ct_tensor_map, swizzle_bytes, NUMBER),
    CT_FIELD(6, ct_tensor_map, rows_at, NUMBER),
    CT_FIELD(7, ct_tensor_map, multicast, NUMBER),
    CT_FIELD(8, ct_tensor_map, is_last, NUMBER),
    CT_FIELD(9, ct_tensor_map, clipped_at, NUMBER),
    {0},
};

COVERS(ct_slot, 0, 0, 0);
static const ct_field slot_fields[] = {
    CT_FIELD(1, ct_slot, kind, NAMED(slot_name)),
    CT_FIELD(2, ct_slot, index, NUMBER),
    CT_FIELD(3, ct_slot, dim, NUMBER),
    {0},
};

COVERS(ct_amount, 0, 0, 0, 0);
static const ct_field amount_fields[] = {
    CT_FIELD(1, ct_amount, factor, NUMBER),
    CT_FIELD(2, ct_amount, divisor, NUMBER),
    CT_FIELD(3, ct_amount, times, NUMBER),
    CT_FIELD(4, ct_amount, over, NUMBER),
    {0},
};

COVERS(ct_tiling, {0}, 0);
static const ct_field tiling_fields[] = {
    CT_FIELD(1, ct_tiling, length, STRUCT(amount_fields)),
    CT_FIELD(2, ct_tiling, width, NUMBER),
    {0},
};

COVERS(ct_stream, 0, 0, 0, 0, 0);
static const ct_field stream_fields[] = {
    CT_FIELD(1, ct_stream, dimensions, NUMBER),  CT_FIELD(2, ct_stream, bytes, NUMBER),
    CT_FIELD(3, ct_stream, row_extents, NUMBER), CT_FIELD(4, ct_stream, element_bytes, NUMBER),
    CT_FIELD(5, ct_stream, rows, NUMBER),        {0},
};

COVERS(ct_phase, {{0}, 0}, {0}, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, {{0}});
static const ct_field phase_fields[] = {
    CT_FIELD(1, ct_phase, tiling, STRUCT(tiling_fields)),
    CT_FIELD(2, ct_phase, repeats, STRUCT(amount_fields)),
    CT_FIELD(3, ct_phase, is_triangular, BOOL),
    CT_FIELD(4, ct_phase, can_split, BOOL),
    CT_FIELD(5, ct_phase, is_serial, BOOL),
    CT_FIELD(6, ct_phase, products, NUMBER),
    CT_FIELD(7, ct_phase, dots, NUMBER),
    CT_FIELD(8, ct_phase, instructions, NUMBER),
    CT_FIELD(9, ct_phase, shared_bytes, NUMBER),
    CT_FIELD(10, ct_phase, boxes, NUMBER),
    CT_FIELD(11, ct_phase, barriers, NUMBER),
    CT_FIELD(12, ct_phase, stages, NUMBER),
    CT_FIELD(13, ct_phase, round_trips, NUMBER),
    CT_FIELD(14, ct_phase, stored_bytes, NUMBER),
    CT_FIELD(15, ct_phase, scattered_stores, NUMBER),
    CT_ARRAY_FIELD(16, ct_phase, loads, STRUCT(stream_fields)),
    CT_FIELD(17, ct_phase, stored_rows, NUMBER),
    {0},
};

COVERS(ct_cost, 0, 0, {{{0}, 0}}, {{.dots = 0}}, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, {0});
const ct_field ct_cost_fields[] = {
    CT_FIELD(1, ct_cost, dimension_count, NUMBER),
    CT_FIELD(2, ct_cost, phase_count, NUMBER),
    CT_ARRAY_FIELD(3, ct_cost, partition, STRUCT(tiling_fields)),
    CT_ARRAY_FIELD(4, ct_cost, phases, STRUCT(phase_fields)),
    CT_FIELD(5, ct_cost, warps, NUMBER),
    CT_FIELD(6, ct_cost, consumer_groups, NUMBER),
    CT_FIELD(7, ct_cost, cluster, NUMBER),
    CT_FIELD(8, ct_cost, resident_blocks, NUMBER),
    CT_FIELD(9, ct_cost, is_persistent, BOOL),
    CT_FIELD(10, ct_cost, has_wgmma, BOOL),
    CT_FIELD(11, ct_cost, multicast, NUMBER),
    CT_FIELD(12, ct_cost, partial_bytes, NUMBER),
    CT_FIELD(13, ct_cost, spilled_registers, NUMBER),
    CT_FIELD(14, ct_cost, pairs_only_if_ragged, BOOL),
    CT_FIELD(15, ct_cost, has_raster, BOOL),
    CT_FIELD(16, ct_cost, ragged, NUMBER),
    CT_FIELD(17, ct_cost, segments, STRUCT(amount_fields)),
    {0},
};

COVERS(ct_image, 0, 0, 0, 0, 0, 0, {0}, {0}, 0, 0, 0, 0, 0, 0, 0, 0, 0, {0});
const ct_field ct_image_fields[] = {
    CT_FIELD(1, ct_image, entry, TEXT),
    CT_FIELD(2, ct_image, ptx, TEXT),
    CT_FIELD(3, ct_image, threads, NUMBER),
    CT_FIELD(4, ct_image, shared_bytes, NUMBER),
    CT_FIELD(5, ct_image, cluster, NUMBER),
    CT_FIELD(6, ct_image, persistent, BOOL),
    CT_ARRAY_FIELD(7, ct_image, group, NUMBER),
    CT_ARRAY_FIELD(8, ct_image, multicast_bytes, NUMBER),
    CT_LIST_FIELD(9, ct_image, slots, slot_count, STRUCT(slot_fields)),
    CT_LIST_FIELD(10, ct_image, maps, map_count, STRUCT(map_fields)),
    CT_FIELD(11, ct_image, debug, NUMBER),
    CT_FIELD(12, ct_image, has_cuda, BOOL),
    CT_FIELD(13, ct_image, can_split, BOOL),
    CT_FIELD(14, ct_image, split_shared_bytes, NUMBER),
    CT_FIELD(CT_FIRST_OPTIONAL_TAG, ct_image, cost, STRUCT(ct_cost_fields)),
    CT_FIELD(CT_FIRST_OPTIONAL_TAG + 1, ct_image, pairs_only_if_ragged, BOOL),
    {0},
};

static const ct_field variant_fields[] = {
    CT_FIELD(1, ct_stored_variant, key, STRUCT(ct_key_fields)),
    CT_FIELD(2, ct_stored_variant, hints, STRUCT(ct_hint_fields)),
    CT_FIELD(3, ct_stored_variant, image, STRUCT(ct_image_fields)),
    CT_FIELD(4, ct_stored_variant, compute_capability, NUMBER),
    CT_FIELD(5, ct_stored_variant, cubin, BLOB),
    {0},
};

static const ct_field loc_fields[] = {
    CT_FIELD(1, ct_loc, offset, NUMBER),
    CT_FIELD(2, ct_loc, length, NUMBER),
    {0},
};

COVERS(ct_term, 0, 0, 0, 0, {0});
static const ct_field term_fields[] = {
    CT_FIELD(1, ct_term, kind, NAMED(term_name)), CT_FIELD(2, ct_term, type, NAMED(dtype_name)),
    CT_FIELD(3, ct_term, bits, NUMBER),           CT_FIELD(4, ct_term, fn, NAMED(arith_name)),
    CT_ARRAY_FIELD(5, ct_term, operands, NUMBER), {0},
};

COVERS(ct_contract_param, 0, 0, 0, 0, {0}, {0}, 0);
static const ct_field contract_param_fields[] = {
    CT_FIELD(1, ct_contract_param, name, TEXT),
    CT_FIELD(2, ct_contract_param, mode, NUMBER),
    CT_FIELD(3, ct_contract_param, type, NAMED(dtype_name)),
    CT_FIELD(4, ct_contract_param, rank, NUMBER),
    CT_ARRAY_FIELD(5, ct_contract_param, extent_terms, NUMBER),
    CT_ARRAY_FIELD(6, ct_contract_param, extent_texts, TEXT),
    CT_FIELD(7, ct_contract_param, is_absent, BOOL),
    {0},
};

COVERS(ct_contract_condition, 0, 0, {0}, 0);
static const ct_field condition_fields[] = {
    CT_FIELD(1, ct_contract_condition, term, NUMBER),
    CT_FIELD(2, ct_contract_condition, text, TEXT),
    CT_FIELD(3, ct_contract_condition, loc, STRUCT(loc_fields)),
    CT_FIELD(4, ct_contract_condition, follows_auto, BOOL),
    {0},
};

COVERS(ct_contract_range, 0, 0, 0, 0, 0, 0, 0);
static const ct_field range_fields[] = {
    CT_FIELD(1, ct_contract_range, name, TEXT),
    CT_FIELD(2, ct_contract_range, lo_term, NUMBER),
    CT_FIELD(3, ct_contract_range, hi_term, NUMBER),
    CT_FIELD(4, ct_contract_range, width, NUMBER),
    CT_FIELD(5, ct_contract_range, offsets, NUMBER),
    CT_FIELD(6, ct_contract_range, is_ragged, BOOL),
    CT_FIELD(7, ct_contract_range, limit_term, NUMBER),
    {0},
};

COVERS(ct_contract, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
static const ct_field contract_fields[] = {
    CT_LIST_FIELD(1, ct_contract, terms, term_count, STRUCT(term_fields)),
    CT_LIST_FIELD(2, ct_contract, params, param_count, STRUCT(contract_param_fields)),
    CT_LIST_FIELD(3, ct_contract, extent_names, extent_count, TEXT),
    CT_LIST_FIELD(4, ct_contract, conditions, condition_count, STRUCT(condition_fields)),
    CT_LIST_FIELD(5, ct_contract, partition, partition_count, STRUCT(range_fields)),
    CT_LIST_FIELD(6, ct_contract, whole_axes, whole_axis_count, STRUCT(range_fields)),
    CT_FIELD(7, ct_contract, absent_extents, NUMBER),
    CT_FIELD(8, ct_contract, offset_extents, NUMBER),
    {0},
};

static const ct_field instance_fields[] = {
    CT_ARRAY_FIELD(1, ct_stored_instance, generics, NUMBER),
    CT_FIELD(2, ct_stored_instance, required, NUMBER),
    CT_FIELD(3, ct_stored_instance, contract, STRUCT(contract_fields)),
    CT_LIST_FIELD(4, ct_stored_instance, variants, variant_count, STRUCT(variant_fields)),
    {0},
};

/* Other defaults, and choices, matter only to the compiler. */
COVERS(ct_generic, 0, {0}, 0, 0, 0, 0, 0, 0);
static const ct_field generic_fields[] = {
    CT_FIELD(1, ct_generic, name, TEXT),           CT_FIELD(2, ct_generic, loc, STRUCT(loc_fields)),
    CT_FIELD(3, ct_generic, kind, NUMBER),         CT_FIELD(4, ct_generic, is_auto, BOOL),
    CT_FIELD(5, ct_generic, default_type, NUMBER), {0},
};

COVERS(ct_param_decl, 0, {0}, 0, 0, 0, 0, {0}, 0, 0);
static const ct_field param_fields[] = {
    CT_FIELD(1, ct_param_decl, name, TEXT),
    CT_FIELD(2, ct_param_decl, loc, STRUCT(loc_fields)),
    CT_FIELD(3, ct_param_decl, mode, NUMBER),
    CT_FIELD(4, ct_param_decl, type_generic, NUMBER),
    CT_FIELD(5, ct_param_decl, type, NAMED(dtype_name)),
    CT_FIELD(6, ct_param_decl, rank, NUMBER),
    CT_ARRAY_FIELD(7, ct_param_decl, extent_generic, NUMBER),
    CT_FIELD(8, ct_param_decl, is_optional, BOOL),
    CT_FIELD(9, ct_param_decl, presence_generic, NUMBER),
    {0},
};

COVERS(ct_partition_decl, 0, 0, 0);
static const ct_field partition_fields[] = {
    CT_FIELD(1, ct_partition_decl, name, TEXT),
    CT_FIELD(2, ct_partition_decl, has_width, BOOL),
    CT_FIELD(3, ct_partition_decl, width_generic, NUMBER),
    {0},
};

COVERS(ct_signature, 0, {0}, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0);
static const ct_field signature_fields[] = {
    CT_FIELD(1, ct_signature, name, TEXT),
    CT_FIELD(2, ct_signature, loc, STRUCT(loc_fields)),
    CT_LIST_FIELD(3, ct_signature, generics, generic_count, STRUCT(generic_fields)),
    CT_LIST_FIELD(4, ct_signature, params, param_count, STRUCT(param_fields)),
    CT_LIST_FIELD(5, ct_signature, partition, partition_count, STRUCT(partition_fields)),
    CT_LIST_FIELD(6, ct_signature, functions, function_count, TEXT),
    CT_LIST_FIELD(7, ct_signature, extent_names, extent_count, TEXT),
    CT_FIELD(8, ct_signature, kind, NUMBER),
    CT_FIELD(9, ct_signature, auto_generics, NUMBER),
    CT_FIELD(10, ct_signature, requires_widths, BOOL),
    {0},
};

static const ct_field kernel_fields[] = {
    CT_FIELD(1, ct_stored_kernel, signature, STRUCT(signature_fields)),
    CT_LIST_FIELD(2, ct_stored_kernel, instances, instance_count, STRUCT(instance_fields)),
    {0},
};

const ct_field ct_import_fields[] = {
    CT_FIELD(1, ct_stored_import, name, TEXT),
    CT_FIELD(2, ct_stored_import, text, BLOB),
    {0},
};

ct_stored_import *ct_store_imports(ct_compilation *c, const ct_source *source, int *count)
{
    CT_LIST(ct_stored_import) imports = {0};
    for (const ct_source *file = source->next; file; file = file->next)
        CT_PUSH(c, imports, ((ct_stored_import){file->name, {file->text, file->length}}));
    *count = imports.count;
    return imports.at;
}

static const ct_field module_fields[] = {
    CT_FIELD(1, ct_stored_module, file_name, TEXT),
    CT_FIELD(2, ct_stored_module, source, BLOB),
    CT_LIST_FIELD(3, ct_stored_module, kernels, kernel_count, STRUCT(kernel_fields)),
    CT_FIELD(4, ct_stored_module, batch_invariant, BOOL),
    CT_FIELD(CT_FIRST_OPTIONAL_TAG, ct_stored_module, writer, TEXT),
    CT_LIST_FIELD(CT_FIRST_OPTIONAL_TAG + 1, ct_stored_module, imports, import_count,
                  STRUCT(ct_import_fields)),
    {0},
};

const ct_file_format ct_artifact_format = {"\211cutile\n", 1, module_fields};
