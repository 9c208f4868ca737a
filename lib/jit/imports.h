/* Finding the files that a source imports. */
#ifndef CT_JIT_IMPORTS_H
#define CT_JIT_IMPORTS_H

#include "parse/parse.h"
#include "runtime/module/module.h"

cutile_status ct_check_import_options(const cutile_compile_options *options, cutile_error **error);
/* It adds to the module's source and `imports`, and borrows `options`. Runs in `module->c`. */
ct_importer ct_create_importer(cutile_module *module, const cutile_compile_options *options);

#endif
