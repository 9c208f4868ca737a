/* A variant's machine code, loaded on a GPU. It never changes, so threads may launch it at once. */
#ifndef CT_RUNTIME_PROGRAM_H
#define CT_RUNTIME_PROGRAM_H

#include "runtime/artifact/wire.h"
#include "runtime/launch/call.h"

typedef struct ct_program ct_program;
struct ct_instance;

/* Keeps nothing of `image`, and borrows what the instance has. Refuses code whose thread blocks do
 * not fit the module's GPU. */
cutile_status ct_program_load(const struct ct_instance *instance, const ct_image *image,
                              ct_program **program, cutile_error **error);
/* The same with a cubin in place of the image's PTX. False if there is none, or on any failure. */
bool ct_program_load_cubin(const struct ct_instance *instance, const ct_image *image, ct_blob cubin,
                           ct_program **program);
/* Waits for the device first. */
void ct_program_unload(ct_program *program);

/* False if the driver is too old for its PTX, or the context cannot place its cluster. */
bool ct_program_is_usable(const ct_program *program);
bool ct_program_needs_cluster(const ct_program *program);
const ct_cost *ct_program_cost(const ct_program *program);
/* As in ct_capacity; NULL unless the code can split. */
const int *ct_program_split_clusters(const ct_program *program);

/* `call` has passed its checks, has this program's key, and has at least one block. Gives
 * CUTILE_NOT_PREPARED, with no error, if the stream cannot place the launch's clusters. */
cutile_status ct_program_launch(const ct_program *program, const ct_call *call,
                                cutile_stream stream, cutile_error **error);

/* Sets all but `size`, `arch` and `warnings`, unless a launch would be refused. */
cutile_status ct_program_describe(const ct_program *program, const ct_call *call,
                                  cutile_resources *resources, cutile_error **error);

cutile_status ct_program_usage(const ct_program *program, ct_usage *usage, cutile_error **error);

#endif
