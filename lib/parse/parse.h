/* The front end: source text to signatures, and a signature with generics to tile IR. Both steps
 * report every error they can, then leave through ct_abandon. */
#ifndef CT_PARSE_PARSE_H
#define CT_PARSE_PARSE_H

#include "tile_ir/ir.h"

/* A parsed file. It never changes, so threads may instantiate from it at once. */
typedef struct ct_unit ct_unit;

/* One `import`, and the file that it leads to. */
typedef struct {
    const char *written;
    bool is_library;
    ct_loc loc;
    const char *beside; /* the `path` of the importing file; "" for the source itself */

    const char *path; /* from the source's folder */
    ct_source found;  /* in the compilation's memory. Files with one name are one file */
} ct_import;

typedef struct ct_importer {
    ct_source *source; /* the compilation's own, to which the imported files are linked */
    /* Fills in `path` and `found`, or else reports why not and gives false. */
    bool (*find)(ct_compilation *c, void *data, ct_import *import);
    void *data;
} ct_importer;

/* `importer` may be NULL, and then every import is refused. */
const ct_unit *ct_parse(ct_compilation *c, const ct_importer *importer);
int ct_unit_kernel_count(const ct_unit *unit);
const ct_signature *ct_unit_signature(const ct_unit *unit, int kernel);

/* Type-checks one kernel and gives its simplified IR, which lives in `c`: any compilation of the
 * same source. `bindings` has one entry for each generic; those not set receive their defaults. */
ct_kernel *ct_instantiate(ct_compilation *c, const ct_unit *unit, int kernel, ct_binding *bindings);
/* The same kernel with WATCH ops for a debugger, or with CHECK ops for ct_cpu_check. These have the
 * plain kernel's signature and whole axes, and rely on its proof. */
ct_kernel *ct_instantiate_watched(ct_compilation *c, const ct_unit *unit, int kernel,
                                  ct_binding *bindings);
ct_kernel *ct_instantiate_checked(ct_compilation *c, const ct_unit *unit, int kernel,
                                  ct_binding *bindings);

#endif
