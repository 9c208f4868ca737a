/* Launches that have not happened: a partial call, whose extents come from a handle of its own. */
#include "jit/choose/space.h"

enum { LARGE_EXTENT = 1 << 13, LARGE_PARTITION = 1 << 26 };

cutile_status ct_begin_probe(ct_probe *probe, const cutile_kernel *kernel, const ct_generics *given,
                             const ct_call *model, cutile_error **error)
{
    ct_family *family = kernel->family;
    probe->kernel = (cutile_kernel){
        .family = family, .generics = *given, .hints = kernel->hints, .split = kernel->split};
    for (int p = 0; p < family->signature->param_count; p++) {
        bool is_scalar = model->args && model->args[p].kind != CUTILE_ARG_TENSOR;
        probe->args[p] = is_scalar ? model->args[p] : cutile_unknown_arg();
    }
    ct_call *call = &probe->call;
    call->source = &family->module->source;
    call->signature = family->signature;
    call->args = probe->args;
    call->is_partial = true;
    call->open = model->open;
    probe->base = ct_find_instance(family, given);
    if (!probe->base)
        CT_TRY(ct_make_instance(family, given, &probe->base, error));
    (void)ct_move_probe(probe, model->launch.extents, &model->key);
    return CUTILE_OK;
}

bool ct_move_probe(ct_probe *probe, const int64_t *extents, const ct_variant_key *key)
{
    ct_call *call = &probe->call;
    ct_defined_extents *defined = &probe->kernel.extents;
    defined->mask = 0;
    for (int e = 0; e < call->signature->extent_count; e++) {
        defined->mask |= (uint64_t)(extents[e] >= 0) << e;
        defined->values[e] = extents[e];
    }
    ct_aim_call(call, &probe->kernel, probe->base);
    ct_copy_key(call->contract, &call->key, key);
    if (ct_check_shapes(call, NULL) != CUTILE_OK)
        return false;
    call->key.wide |= key->wide;
    ct_classify_lengths(call);
    for (int i = 0; i < call->contract->whole_axis_count; i++)
        if (call->launch.whole_lengths[i] < 0)
            call->key.whole_axes[i] = key->whole_axes[i];
    return true;
}

void ct_large_sizes(const ct_call *call, uint64_t kept, ct_sizes *sizes)
{
    const ct_contract *contract = call->contract;
    uint64_t counts = ct_extents_counting_segments(contract);
    uint64_t partitioned =
        ct_extents_in_ranges(contract, contract->partition, contract->partition_count) & ~kept &
        ~counts;
    /* A lone extent must make all the work tiles by itself. */
    uint64_t lone = partitioned & (partitioned - 1) ? 0 : partitioned;
    ct_sizes_of_call(call, sizes);
    for (int e = 0; e < contract->extent_count; e++)
        if (!(kept >> e & 1))
            ct_set_size(sizes, e,
                        counts >> e & 1 ? CT_TYPICAL_SEGMENTS
                        : lone >> e & 1 ? LARGE_PARTITION
                                        : LARGE_EXTENT);
}
