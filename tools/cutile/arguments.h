/* A launch that the command line describes, for `run`, `bench` and `tune`. */
#ifndef CUTILE_TOOL_ARGUMENTS_H
#define CUTILE_TOOL_ARGUMENTS_H

#include "command.h"
#include "files.h"
#include "npy.h"

typedef struct {
    const cutile_parameter *parameter;
    const char *value; /* from NAME=VALUE; NULL for a tensor that is made up */
    bool is_absent;
    npy_array input;
    char *file; /* kept, like the input's data, if the results go back into it */
    size_t file_size;
    cutile_tensor tensor;
    output_file output;
} argument;

typedef enum {
    FOR_RESULTS,
    FOR_TIMING, /* no file is written, and tensors that are not given are made up */
} purpose;

typedef struct {
    session *s;
    cutile_device_info info;
    purpose purpose;
    size_t count;
    argument *arguments;
    cutile_arg *args;
    cutile_plan *plan;
    cutile_choice *choice; /* NULL with --untuned */
    cutile_resources resources;
} launch;

/* Opens the device and the source, puts the tensors there, and calls `use`. */
exit_status with_launch(session *s, const command_line *line, purpose why,
                        exit_status (*use)(launch *, const command_line *));
/* Gives the session's kernel the settings that were saved for this launch, and compiles it. */
exit_status choose_kernel(launch *l, const command_line *line);

bool is_written(const argument *a);
exit_status allocate_zeros(size_t bytes, void **data);

/* conversion.c */

/* Fills `converted`, which holds zeros, with the file's elements, in the tensor's type. */
exit_status convert_input(const argument *a, void *converted);
/* Puts the tensor's `results` into the kept file, in that file's type and layout. Refuses if that
 * type cannot hold a changed value. */
exit_status update_file(argument *a, const void *results);

#endif
