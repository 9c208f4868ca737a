/* An artifact is code, and so is trusted. These checks keep a faulty one from corrupting the host.
 */
#include "runtime/artifact/stored.h"
#include "runtime/launch/extern_kernel.h"

#define WANT(condition)   \
    do {                  \
        if (!(condition)) \
            return false; \
    } while (0)

static bool is_index(int64_t index, int64_t count)
{
    return index >= 0 && index < count;
}

static bool names_generic(const ct_signature *signature, int generic, ct_generic_kind kind)
{
    return generic == -1 || (is_index(generic, signature->generic_count) &&
                             signature->generics[generic].kind == kind);
}

static bool are_valid_generics(const ct_signature *signature)
{
    uint32_t auto_generics = 0;
    for (int g = 0; g < signature->generic_count; g++) {
        const ct_generic *generic = &signature->generics[g];
        WANT(generic->kind <= CT_GENERIC_PRESENCE);
        WANT(!generic->is_auto ||
             (generic->kind == CT_GENERIC_INT && signature->kind == CT_TILE_KERNEL));
        WANT(generic->default_type == 0 ||
             (generic->kind == CT_GENERIC_TYPE && is_index(generic->default_type, g + 1) &&
              names_generic(signature, generic->default_type - 1, CT_GENERIC_TYPE)));
        auto_generics |= (uint32_t)generic->is_auto << g;
    }
    return signature->auto_generics == auto_generics &&
           (auto_generics || !signature->requires_widths);
}

static bool is_valid_signature(const ct_signature *signature)
{
    WANT(signature->generic_count <= CT_MAX_GENERICS && signature->param_count <= CT_MAX_PARAMS &&
         signature->partition_count <= CT_MAX_PARTITION &&
         signature->extent_count <= CT_MAX_EXTENTS);
    WANT(signature->kind <= CT_EXTERN_KERNEL);
    WANT(signature->kind != CT_EXTERN_KERNEL || signature->partition_count <= CT_GRID_RANK);
    WANT(are_valid_generics(signature));
    for (int p = 0; p < signature->param_count; p++) {
        const ct_param_decl *param = &signature->params[p];
        WANT(param->mode <= CT_ATOMIC && is_index(param->rank, CT_MAX_RANK + 1));
        WANT((param->mode == CT_SCALAR) == (param->rank == 0));
        WANT(names_generic(signature, param->type_generic, CT_GENERIC_TYPE));
        WANT(!param->is_optional ||
             (param->rank > 0 && param->presence_generic >= 0 &&
              names_generic(signature, param->presence_generic, CT_GENERIC_PRESENCE)));
        for (int d = 0; d < param->rank; d++)
            WANT(names_generic(signature, param->extent_generic[d], CT_GENERIC_INT));
    }
    for (int d = 0; d < signature->partition_count; d++)
        WANT(names_generic(signature, signature->partition[d].width_generic, CT_GENERIC_INT));
    return true;
}

static bool is_valid_term(const ct_contract *contract, int t)
{
    const ct_term *term = &contract->terms[t];
    WANT(ct_dtype_bits(term->type) >= 8);
    if (term->kind == CT_TERM_EXTENT)
        return is_index((int64_t)term->bits, contract->extent_count);
    if (term->kind == CT_TERM_SCALAR)
        return is_index((int64_t)term->bits, contract->param_count) &&
               contract->params[term->bits].mode == CT_SCALAR;
    if (term->kind == CT_TERM_CONST)
        return true;
    for (int i = 0; i < ct_arith_arity(term->fn); i++)
        WANT(is_index(term->operands[i], t));
    return ct_arith_accepts(term->fn, contract->terms[term->operands[0]].type);
}

static bool are_valid_ranges(const ct_contract *contract, const ct_contract_range *ranges,
                             int count)
{
    for (int i = 0; i < count; i++) {
        WANT(is_index(ranges[i].width, INT64_MAX / 2) &&
             is_index(ranges[i].lo_term, contract->term_count) &&
             is_index(ranges[i].hi_term, contract->term_count));
        WANT(is_index(ranges[i].offsets, contract->param_count + 1) &&
             is_index(ranges[i].limit_term, contract->term_count));
        WANT(ranges[i].offsets ? contract->params[ranges[i].offsets - 1].rank == 1
                               : !ranges[i].is_ragged);
    }
    return true;
}

static bool is_valid_contract(const ct_signature *signature, const ct_contract *contract)
{
    WANT(contract->term_count <= CT_MAX_TERMS && contract->whole_axis_count <= CT_MAX_WHOLE_AXES);
    WANT(contract->param_count == signature->param_count &&
         contract->extent_count == signature->extent_count &&
         contract->partition_count == signature->partition_count);
    WANT(!contract->absent_extents ||
         64 - __builtin_clzll(contract->absent_extents) <= contract->extent_count);
    for (int t = 0; t < contract->term_count; t++)
        WANT(is_valid_term(contract, t));
    for (int p = 0; p < contract->param_count; p++) {
        const ct_contract_param *param = &contract->params[p];
        WANT(param->mode == signature->params[p].mode && param->rank == signature->params[p].rank);
        WANT(param->rank > 0 || ct_dtype_bits(param->type) >= 8);
        for (int d = 0; d < param->rank; d++)
            WANT(is_index(param->extent_terms[d], contract->term_count));
    }
    for (int i = 0; i < contract->condition_count; i++)
        WANT(is_index(contract->conditions[i].term, contract->term_count) &&
             (signature->requires_widths || !contract->conditions[i].follows_auto));
    return are_valid_ranges(contract, contract->partition, contract->partition_count) &&
           are_valid_ranges(contract, contract->whole_axes, contract->whole_axis_count);
}

static bool is_valid_slot(const ct_contract *contract, const ct_image *image, const ct_slot *slot)
{
    switch (slot->kind) {
    case CT_SLOT_POINTER:
    case CT_SLOT_STRIDE:
    case CT_SLOT_SCALAR:
        return is_index(slot->index, contract->param_count) && is_index(slot->dim, CT_MAX_RANK);
    case CT_SLOT_EXTENT:
    case CT_SLOT_NARROW_EXTENT:
        return is_index(slot->index, contract->extent_count);
    case CT_SLOT_TILES:
    case CT_SLOT_MULTICAST:
    case CT_SLOT_RECIPROCAL:
        return is_index(slot->index, contract->partition_count);
    case CT_SLOT_TENSOR_MAP:
        return is_index(slot->index, image->map_count);
    default:
        return true;
    }
}

static bool is_valid_amount(const ct_contract *contract, const ct_amount *amount)
{
    uint64_t extents = amount->times | amount->over;
    return !extents || 64 - __builtin_clzll(extents) <= contract->extent_count;
}

static bool is_valid_tiling(const ct_contract *contract, const ct_tiling *tiling)
{
    return tiling->width > 0 && is_valid_amount(contract, &tiling->length);
}

static bool is_valid_cost(const ct_contract *contract, const ct_cost *cost)
{
    if (cost->phase_count == 0)
        return true;
    WANT(is_index(cost->phase_count, CT_MAX_PHASES + 1) &&
         cost->dimension_count == contract->partition_count &&
         cost->multicast >> cost->dimension_count == 0);
    WANT(cost->warps > 0 && cost->cluster > 0 &&
         is_index(cost->resident_blocks - 1, CT_MAX_THREADS));
    WANT(cost->ragged == 0 || is_valid_amount(contract, &cost->segments));
    for (int d = 0; d < cost->dimension_count; d++)
        WANT(is_valid_tiling(contract, &cost->partition[d]));
    for (const ct_phase *phase = cost->phases; phase < cost->phases + cost->phase_count; phase++)
        WANT(is_valid_tiling(contract, &phase->tiling) &&
             is_valid_amount(contract, &phase->repeats));
    return true;
}

static bool is_valid_image(const ct_contract *contract, const ct_image *image)
{
    WANT(is_valid_cost(contract, &image->cost));
    int multicast_dims = 0;
    for (int d = 0; d < CT_MAX_PARTITION; d++) {
        WANT(is_index(image->group[d], CT_MAX_EXTENT));
        multicast_dims += image->multicast_bytes[d] != 0;
    }
    WANT(image->cluster >= 1 && multicast_dims <= (image->cluster == 1 ? 2 : 0));
    WANT(!image->can_split ||
         (image->cluster == 1 && image->split_shared_bytes >= image->shared_bytes));
    for (int i = 0; i < image->slot_count; i++)
        WANT(is_valid_slot(contract, image, &image->slots[i]));
    for (int i = 0; i < image->map_count; i++) {
        const ct_tensor_map *map = &image->maps[i];
        WANT(is_index(map->param, contract->param_count) &&
             is_index(map->rank, CT_COUNT_OF(map->dims) + 1));
        WANT(map->rows_at == 0 ||
             (is_index(map->rows_at, map->rank) && map->box[map->rows_at] > 1));
        WANT(map->clipped_at == 0 || (is_index(map->clipped_at, map->rank) &&
                                      map->rank + CT_CLIP_DIMENSIONS <= CT_COUNT_OF(map->dims)));
        WANT(is_index(map->multicast, contract->partition_count + 1));
        for (int d = 0; d < map->rank; d++)
            WANT(is_index(map->dims[d], contract->params[map->param].rank));
    }
    return true;
}

static bool is_valid_instance(const ct_signature *signature, const ct_stored_instance *instance)
{
    for (int g = 0; g < signature->generic_count; g++) {
        ct_generic_kind kind = signature->generics[g].kind;
        WANT(kind == CT_GENERIC_INT ||
             is_index(instance->generics[g], kind == CT_GENERIC_TYPE ? CT_DTYPE_COUNT
                                             : kind == CT_GENERIC_FN ? signature->function_count
                                                                     : 2));
    }
    WANT(is_valid_contract(signature, &instance->contract));
    for (int p = 0; p < signature->param_count; p++) {
        const ct_param_decl *param = &signature->params[p];
        WANT(instance->contract.params[p].is_absent ==
             (param->is_optional && !instance->generics[param->presence_generic]));
    }
    for (int v = 0; v < instance->variant_count; v++)
        WANT(is_valid_image(&instance->contract, &instance->variants[v].image));
    return true;
}

bool ct_is_valid_module(const ct_stored_module *module)
{
    for (int k = 0; k < module->kernel_count; k++) {
        const ct_stored_kernel *kernel = &module->kernels[k];
        WANT(is_valid_signature(&kernel->signature) && kernel->instance_count > 0);
        for (int i = 0; i < kernel->instance_count; i++)
            WANT(is_valid_instance(&kernel->signature, &kernel->instances[i]));
    }
    return module->source.size > 0;
}
