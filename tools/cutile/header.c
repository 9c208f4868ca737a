/* The C header of `cutile build`. Every name from the source gets a prefix, so that none can be a
 * keyword or a macro of C or C++; no other text of the user's goes in. */
#include "command.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BYTES_ON_A_LINE = 24 };

/* "my-ops.h" gives "my_ops". */
static void make_prefix(const char *path, char *prefix, size_t size)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    snprintf(prefix, size, "%s%.*s", isalpha((unsigned char)*name) ? "" : "tile_",
             (int)strcspn(name, "."), name);
    for (char *at = prefix; *at; at++)
        if (!isalnum((unsigned char)*at))
            *at = '_';
}

typedef struct {
    const char *type, *maker; /* as they start a declaration and a call */
} spelling;

static spelling spell(const cutile_parameter *parameter)
{
    static const spelling integers[] = {
        [CUTILE_BOOL] = {"bool ", "cutile_int_arg"},
        [CUTILE_I8] = {"int8_t ", "cutile_int_arg"},
        [CUTILE_I16] = {"int16_t ", "cutile_int_arg"},
        [CUTILE_I32] = {"int32_t ", "cutile_int_arg"},
        [CUTILE_I64] = {"int64_t ", "cutile_int_arg"},
        [CUTILE_U8] = {"uint8_t ", "cutile_uint_arg"},
        [CUTILE_U16] = {"uint16_t ", "cutile_uint_arg"},
        [CUTILE_U32] = {"uint32_t ", "cutile_uint_arg"},
        [CUTILE_U64] = {"uint64_t ", "cutile_uint_arg"},
    };
    if (parameter->mode != CUTILE_SCALAR)
        return (spelling){"const cutile_tensor *", "cutile_tensor_arg"};
    if (parameter->type_generic >= 0)
        return (spelling){"cutile_arg ", ""};
    if (parameter->type <= CUTILE_U64)
        return integers[parameter->type];
    return (spelling){parameter->type == CUTILE_F64 ? "double " : "float ", "cutile_float_arg"};
}

static void print_parameter(FILE *out, const cutile_signature *signature,
                            const cutile_parameter *parameter)
{
    static const char *const modes[] = {[CUTILE_IN] = "in",
                                        [CUTILE_OUT] = "out",
                                        [CUTILE_INOUT] = "inout",
                                        [CUTILE_ATOMIC] = "atomic"};
    const char *type = parameter->type_generic >= 0
                           ? signature->generics[parameter->type_generic].name
                           : cutile_dtype_name(parameter->type);
    fprintf(out, "    %sarg_%s, /* ", spell(parameter).type, parameter->name);
    if (parameter->mode == CUTILE_SCALAR)
        fprintf(out, "%s */\n", type);
    else
        fprintf(out, "%s %s, rank %d%s */\n", modes[parameter->mode], type, parameter->rank,
                parameter->is_optional ? "; or NULL" : "");
}

static void print_launcher(FILE *out, const char *prefix, const cutile_signature *signature,
                           const command_line *line)
{
    int count = built_parameters(line, signature);
    fprintf(out, "\nstatic inline cutile_status %s_launch_%s(\n    const %s_kernels *kernels,\n",
            prefix, signature->name, prefix);
    for (int p = 0; p < count; p++)
        print_parameter(out, signature, &signature->parameters[p]);
    fputs("    const cutile_launch_options *options, cutile_error **error)\n{\n    const "
          "cutile_arg args[] = {\n",
          out);
    for (int p = 0; p < count; p++) {
        const cutile_parameter *parameter = &signature->parameters[p];
        const char *maker = spell(parameter).maker;
        for (int i = 0; i < line->settled_count; i++)
            if (strcmp(line->settled[i], parameter->name) == 0)
                maker = "cutile_settled_arg";
        fprintf(out, "        %s(arg_%s),\n", maker, parameter->name);
    }
    fprintf(out,
            "%s    };\n    return cutile_launch(kernels ? kernels->kernel_%s : NULL, args, %d, "
            "options, error);\n}\n",
            count ? "" : "        cutile_unknown_arg(),\n", signature->name, count);
}

static void print_loader(FILE *out, const char *prefix, cutile_kernel *const *kernels, int count,
                         const unsigned char *artifact, size_t size)
{
    fprintf(out,
            "\n/* Release `kernels->module` with cutile_module_destroy. */\n"
            "static inline cutile_status %s_load(cutile_device *device, %s_kernels *kernels,\n"
            "    cutile_error **error)\n{\n    static const unsigned char artifact[] = {",
            prefix, prefix);
    for (size_t i = 0; i < size; i++)
        fprintf(out, "%s%d,", i % BYTES_ON_A_LINE ? "" : "\n", artifact[i]);
    fputs("\n    };\n    cutile_status status = cutile_module_load(device, artifact, sizeof "
          "artifact,\n"
          "        kernels ? &kernels->module : NULL, error);\n    if (!kernels)\n        return "
          "status;\n",
          out);
    for (int k = 0; k < count; k++) {
        const char *name = cutile_kernel_signature(kernels[k])->name;
        fprintf(out, "    kernels->kernel_%s = cutile_module_kernel(kernels->module, \"%s\");\n",
                name, name);
    }
    fputs("    return status;\n}\n", out);
}

char *format_header(const command_line *line, cutile_kernel *const *kernels, int count,
                    const void *artifact, size_t size)
{
    char prefix[NAME_MAX + sizeof "tile_"], *text = NULL;
    make_prefix(line->header, prefix, sizeof prefix);
    size_t length;
    FILE *out = open_memstream(&text, &length);
    if (!out)
        return NULL;
    fprintf(out,
            HEADER_START
            " Link with libcutile-rt or libcutile. */\n"
            "#ifndef CUTILE_BUILT_%s_H\n#define CUTILE_BUILT_%s_H\n\n#include <cutile/cutile.h>\n\n"
            "typedef struct %s_kernels {\n    cutile_module *module;\n",
            prefix, prefix, prefix);
    for (int k = 0; k < count; k++)
        fprintf(out, "    cutile_kernel *kernel_%s;\n", cutile_kernel_signature(kernels[k])->name);
    fprintf(out, "} %s_kernels;\n", prefix);
    for (int k = 0; k < count; k++)
        print_launcher(out, prefix, cutile_kernel_signature(kernels[k]), line);
    print_loader(out, prefix, kernels, count, artifact, size);
    fputs("\n#endif\n", out);
    bool failed = ferror(out);
    if (fclose(out) == 0 && !failed)
        return text;
    free(text);
    return NULL;
}
