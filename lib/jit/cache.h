/* The disk cache of generated code. No trouble with it is an error: it only costs a compilation.
 *
 * An entry holds machine code; or, if there was no assembler for it, PTX; or a config space. */
#ifndef CT_JIT_CACHE_H
#define CT_JIT_CACHE_H

#include "jit/choose/space.h"
#include "runtime/artifact/stored.h"

typedef struct {
    uint8_t hash[CT_HASH_BYTES];
} ct_cache_key;

typedef struct {
    ct_blob key;
    ct_image image;
    const char *warnings;
    ct_blob cubin; /* if it is not empty, the image's PTX is */
    int candidate_count;
    ct_candidate *candidates;
} ct_cache_entry;

/* Sets the module's folder and limit. */
cutile_status ct_choose_cache(cutile_module *module, const cutile_compile_options *options,
                              cutile_error **error);

/* These run outside ct_compilation_run, and take their memory from `c`. */

/* False if there is no cache to use. */
bool ct_make_cache_key(ct_compilation *c, const ct_instance *instance, const ct_variant *variant,
                       ct_cache_key *key);
bool ct_make_space_key(ct_compilation *c, const ct_config_space *space, ct_cache_key *key);
bool ct_read_cache(ct_compilation *c, const cutile_module *module, const ct_cache_key *key,
                   ct_cache_entry *entry);
void ct_write_cache(ct_compilation *c, const cutile_module *module, const ct_cache_key *key,
                    const ct_cache_entry *entry);

#endif
