/* Preparing, and the ranges of extents that it takes. */
#include "runtime/module/module.h"

#include <inttypes.h>
#include <string.h>

static cutile_status refuse_name(const ct_signature *signature, const char *name,
                                 cutile_error **error)
{
    for (int g = 0; g < signature->generic_count; g++)
        if (strcmp(signature->generics[g].name, name) == 0)
            return ct_invalid(error, "%s is a generic of '%s', and only an extent can have a range",
                              name, signature->name);
    return ct_invalid(error, "a range is for '%s', but '%s' has no extent of that name", name,
                      signature->name);
}

static cutile_status read_range(const cutile_kernel *kernel, const cutile_range *range,
                                ct_ranges *ranges, cutile_error **error)
{
    const ct_signature *signature = kernel->family->signature;
    if (!range->name)
        return ct_invalid(error, "the name of a range is NULL");
    int e = 0;
    while (e < signature->extent_count && strcmp(signature->extent_names[e], range->name) != 0)
        e++;
    if (e == signature->extent_count)
        return refuse_name(signature, range->name, error);
    if (range->least < 0 || range->least > range->most || range->most > CT_MAX_EXTENT)
        return ct_invalid(error,
                          "the range of %s is %" PRId64 "..%" PRId64
                          ", but its bounds must be in order, and from 0 to 2^48",
                          range->name, range->least, range->most);
    if ((ranges->mask | kernel->extents.mask) >> e & 1)
        return ct_invalid(error, "extent %s of '%s' has %s", range->name, signature->name,
                          ranges->mask >> e & 1 ? "two ranges" : "both a define and a range");
    ranges->mask |= UINT64_C(1) << e;
    ranges->least[e] = range->least;
    ranges->most[e] = range->most;
    return CUTILE_OK;
}

cutile_status ct_read_ranges(const cutile_kernel *kernel, const cutile_range *given, size_t count,
                             ct_ranges *ranges, cutile_error **error)
{
    ranges->mask = 0;
    if (count > 0 && !given)
        return ct_invalid(error, "the array of ranges is NULL");
    for (size_t i = 0; i < count; i++)
        CT_TRY(read_range(kernel, &given[i], ranges, error));
    return CUTILE_OK;
}

cutile_status cutile_prepare(cutile_kernel *kernel, const cutile_arg *args, size_t arg_count,
                             const cutile_launch_options *options, cutile_error **error)
{
    ct_checked_launch launch;
    CT_TRY(ct_check_launch(kernel, args, arg_count, options, &launch, error));
    CT_TRY(ct_read_options(&launch.options, sizeof launch.options, options, error));
    ct_ranges ranges;
    CT_TRY(
        ct_read_ranges(kernel, launch.options.ranges, launch.options.range_count, &ranges, error));
    const cutile_module *module = kernel->family->module;
    if (!module->frozen && (ranges.mask || launch.call.open))
        CT_TRY(module->compiler->prepare(&launch, &ranges, error));
    cutile_resources unused = {.size = sizeof unused};
    return cutile_query_resources(kernel, args, arg_count, options, &unused, error);
}
