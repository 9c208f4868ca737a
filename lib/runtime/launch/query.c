/* What a launch would be, from whichever of its arguments are known. */
#include "runtime/choose/choose.h"

#include <string.h>

typedef struct {
    cutile_plan plan;
    cutile_signature signature; /* its arrays follow this struct */
    cutile_extent extents[CT_MAX_EXTENTS];
    int64_t grid[CT_MAX_PARTITION], widths[CT_MAX_PARTITION];
    const ct_diagnostic_list *warnings;
} plan_block;

static bool is_fully_written(const ct_instance *instance, const ct_call *call, int param)
{
    const ct_compiler *compiler = instance->module->compiler;
    if (!compiler || call->contract->params[param].mode != CT_OUT)
        return false;
    uint64_t known = 0;
    for (int p = 0; call->args && p < call->contract->param_count; p++)
        known |= (uint64_t)(call->args[p].kind != CUTILE_ARG_UNKNOWN) << p;
    return compiler->is_fully_written(instance->coverage, param, &call->launch, known);
}

static void fill_plan(plan_block *block, const ct_instance *instance, const ct_call *call)
{
    const ct_contract *contract = call->contract;
    cutile_parameter *parameters = (cutile_parameter *)(block + 1);
    ct_describe_signature(call->signature, &instance->generics, parameters, &block->signature);
    for (int p = 0; p < contract->param_count; p++) {
        memcpy(parameters[p].shape, call->launch.args[p].shape,
               (size_t)parameters[p].rank * sizeof(int64_t));
        parameters[p].shape_texts = contract->params[p].extent_texts;
        parameters[p].is_fully_written = is_fully_written(instance, call, p);
    }
    for (int e = 0; e < contract->extent_count; e++)
        block->extents[e] = (cutile_extent){contract->extent_names[e], call->launch.extents[e]};
    memcpy(block->grid, call->launch.blocks, (size_t)contract->partition_count * sizeof(int64_t));
    for (int d = 0; d < contract->partition_count; d++)
        block->widths[d] = contract->partition[d].width;
    block->warnings = instance->warnings;

    block->plan = (cutile_plan){
        .signature = &block->signature,
        .extent_count = contract->extent_count,
        .grid_rank = contract->partition_count,
        .extents = block->extents,
        .grid = block->grid,
        .block_count = call->block_count,
        .warnings = ct_listed_text(instance->warnings),
        .widths = block->widths,
    };
}

cutile_status cutile_query(cutile_kernel *kernel, const cutile_arg *args, size_t arg_count,
                           cutile_plan **plan, cutile_error **error)
{
    CT_REQUIRE(plan, error);
    *plan = NULL;
    CT_REQUIRE(kernel, error);
    ct_call call = {.args = args, .is_partial = true, .solves_extents = true};
    ct_instance *instance;
    CT_TRY(ct_begin_call(kernel, arg_count, &call, &instance, error));
    if (call.open) {
        ct_classify_contiguous(&call);
        CT_TRY(ct_select_config(kernel, &call, &instance, error));
    }

    plan_block *block = ct_heap_alloc(sizeof *block + ct_signature_arrays_size(call.signature));
    if (!block)
        return ct_no_memory(error);
    fill_plan(block, instance, &call);
    *plan = &block->plan;
    return CUTILE_OK;
}

const cutile_diagnostic *cutile_plan_diagnostic(const cutile_plan *plan, int index)
{
    return plan ? ct_listed_diagnostic(((const plan_block *)plan)->warnings, index) : NULL;
}

void cutile_plan_destroy(cutile_plan *plan)
{
    ct_heap_free(plan);
}
