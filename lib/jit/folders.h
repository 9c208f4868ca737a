/* Where the library keeps files. */
#ifndef CT_JIT_FOLDERS_H
#define CT_JIT_FOLDERS_H

#include "support/compilation.h"

/* The folder `name` in the user's cutile cache; NULL if the environment gives no place for one. */
char *ct_user_cache_folder(ct_compilation *c, const char *name);
/* Makes the missing folders of `path`, for this user alone. On failure, sets errno. */
bool ct_make_folders(char *path);

#endif
