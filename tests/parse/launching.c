#include "launching.h"

cutile_status run_case(const char *text, cutile_compile_options options, cutile_error **error)
{
    static const double zeros[64];
    cutile_arg args[] = {arg(vector_of(CUTILE_I32, zeros, COUNT_OF(zeros))), cutile_int_arg(0),
                         cutile_int_arg(1)};
    cutile_status status =
        cutile_launch(compile_with(text, "", options), args, COUNT_OF(args), NULL, error);
    return status == CUTILE_OK ? cutile_synchronize(device, NULL, error) : status;
}

static bool hold_with(const char *path, const char *text, cutile_compile_options options)
{
    cutile_error *error = NULL;
    options.file_name = path;
    cutile_status status = run_case(text, options, &error);
    bool hold = status == CUTILE_OK || status == CUTILE_CHECK_FAILED;
    if (!hold)
        print_error("%s\n", cutile_error_message(error));
    cutile_error_destroy(error);
    return hold;
}

bool assertions_hold(const char *path, const char *text)
{
    if (!hold_with(path, text, (cutile_compile_options){0}))
        return false;
    if (on_simulator())
        return hold_with(path, text, (cutile_compile_options){.debug = CUTILE_DEBUG_FULL});
    return on_gpu() || hold_with(path, text, (cutile_compile_options){.checks = CUTILE_CHECK_ALL});
}
