/* `cutile run`: one launch, and its tensors back to files. */
#include "arguments.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Fills `saved`, whose data the caller frees even on failure. */
static exit_status download(cutile_device *device, const cutile_tensor *tensor, npy_array *saved)
{
    size_t bytes = cutile_tensor_bytes(tensor);
    *saved = (npy_array){.type = tensor->type, .rank = tensor->rank, .bytes = bytes};
    memcpy(saved->shape, tensor->shape, sizeof saved->shape);
    saved->count = bytes / ((size_t)cutile_dtype_bits(tensor->type) / 8);
    TRY(allocate_zeros(bytes, &saved->data));
    TRY(CALL(cutile_copy_to_host, device, saved->data, tensor->data, bytes, NULL));
    if (npy_can_hold(tensor->type))
        return SUCCEEDED;

    void *narrow = saved->data;
    saved->type = CUTILE_F32;
    saved->bytes = saved->count * sizeof(float);
    exit_status status = allocate_zeros(saved->bytes, &saved->data);
    if (status == SUCCEEDED)
        status = CALL(cutile_convert, saved->data, CUTILE_F32, narrow, tensor->type, saved->count);
    free(narrow);
    return status;
}

static exit_status stage_output(cutile_device *device, argument *a)
{
    npy_array saved;
    char header[NPY_HEADER_LIMIT];
    exit_status status = download(device, &a->tensor, &saved);
    if (status == SUCCEEDED && !output_stage(&a->output, header, npy_format_header(&saved, header),
                                             saved.data, saved.bytes))
        status = cannot_write(a);
    free(saved.data);
    return status;
}

/* No file changes until all of them are safely on disk. */
static exit_status write_outputs(const launch *l)
{
    for (size_t p = 0; p < l->count; p++)
        if (is_written(&l->arguments[p]))
            TRY(stage_output(l->s->device, &l->arguments[p]));
    for (size_t p = 0; p < l->count; p++)
        if (!output_commit(&l->arguments[p].output))
            return cannot_write(&l->arguments[p]);
    return SUCCEEDED;
}

static exit_status execute(launch *l, const command_line *line)
{
    const session *s = l->s;
    if (l->plan->block_count != 0)
        TRY(choose_kernel(l, line));
    TRY(CALL(cutile_launch, s->kernel, l->args, l->count, NULL));
    TRY(CALL(cutile_synchronize, s->device, NULL));
    if (strcmp(line->device, "auto") == 0)
        fprintf(stderr, "cutile: ran on %s (%s)\n", l->info.name, l->info.model);
    return write_outputs(l);
}

exit_status run_kernel(session *s, const command_line *line)
{
    return with_launch(s, line, FOR_RESULTS, execute);
}
