#include "jit/folders.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

char *ct_user_cache_folder(ct_compilation *c, const char *name)
{
    const char *ours = secure_getenv("CUTILE_CACHE_DIR"), *caches = secure_getenv("XDG_CACHE_HOME");
    const char *home = secure_getenv("HOME");
    if (ours && *ours)
        return ct_format(c, "%s/%s", ours, name);
    if (caches && *caches == '/')
        return ct_format(c, "%s/cutile/%s", caches, name);
    return home && *home ? ct_format(c, "%s/.cache/cutile/%s", home, name) : NULL;
}

bool ct_make_folders(char *path)
{
    /* Outer folders may exist and be closed to us, so only the last one's error counts. */
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        (void)mkdir(path, S_IRWXU);
        *slash = '/';
    }
    return mkdir(path, S_IRWXU) == 0 || errno == EEXIST;
}
