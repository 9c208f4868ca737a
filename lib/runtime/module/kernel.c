/* Kernel handles: a family, with the generics and extents that defines have set. */
#include "runtime/elements.h"
#include "runtime/module/module.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

_Static_assert((int)CUTILE_SCALAR == CT_SCALAR && (int)CUTILE_IN == CT_IN &&
                   (int)CUTILE_OUT == CT_OUT && (int)CUTILE_INOUT == CT_INOUT &&
                   (int)CUTILE_ATOMIC == CT_ATOMIC,
               "the two lists of modes agree");
_Static_assert((int)CUTILE_GENERIC_TYPE == CT_GENERIC_TYPE &&
                   (int)CUTILE_GENERIC_INT == CT_GENERIC_INT &&
                   (int)CUTILE_GENERIC_FN == CT_GENERIC_FN &&
                   (int)CUTILE_GENERIC_PRESENCE == CT_GENERIC_PRESENCE,
               "the two lists of generic kinds agree");
_Static_assert((int)CUTILE_KERNEL_TILE == CT_TILE_KERNEL &&
                   (int)CUTILE_KERNEL_SIMT == CT_SIMT_KERNEL &&
                   (int)CUTILE_KERNEL_EXTERN == CT_EXTERN_KERNEL,
               "the two lists of kernel kinds agree");

const char *ct_generic_text(const ct_signature *signature, int generic, int64_t value)
{
    ct_generic_kind kind = signature->generics[generic].kind;
    if (kind == CT_GENERIC_INT)
        return NULL;
    if (kind == CT_GENERIC_PRESENCE)
        return value ? "true" : "false";
    return kind == CT_GENERIC_TYPE ? ct_dtype_name((ct_dtype)value) : signature->functions[value];
}

static bool is_set(const ct_generics *generics, int generic)
{
    return generic >= 0 && generics->mask >> generic & 1;
}

static cutile_parameter describe_parameter(const ct_param_decl *param, const ct_generics *generics)
{
    cutile_parameter described = {
        .name = param->name,
        .mode = (cutile_mode)param->mode,
        .type_generic = param->type_generic,
        .rank = param->rank,
        .is_optional = param->is_optional,
    };
    if (param->type_generic < 0)
        described.type = ct_public_dtype(param->type);
    else if (is_set(generics, param->type_generic))
        described.type = ct_public_dtype((ct_dtype)generics->values[param->type_generic]);
    for (int d = 0; d < param->rank; d++) {
        int generic = param->extent_generic[d];
        described.shape[d] = is_set(generics, generic) ? generics->values[generic] : -1;
    }
    return described;
}

static cutile_generic describe_generic(const ct_signature *signature, int g,
                                       const ct_generics *generics)
{
    cutile_generic described = {
        .name = signature->generics[g].name,
        .kind = (cutile_generic_kind)signature->generics[g].kind,
        .is_set = is_set(generics, g),
    };
    if (!described.is_set)
        return described;
    described.text = ct_generic_text(signature, g, generics->values[g]);
    if (described.kind == CUTILE_GENERIC_TYPE)
        described.value = ct_public_dtype((ct_dtype)generics->values[g]);
    else if (described.kind != CUTILE_GENERIC_FN)
        described.value = generics->values[g];
    return described;
}

size_t ct_signature_arrays_size(const ct_signature *signature)
{
    return (size_t)signature->param_count * sizeof(cutile_parameter) +
           (size_t)signature->generic_count * sizeof(cutile_generic);
}

void ct_describe_signature(const ct_signature *signature, const ct_generics *generics, void *arrays,
                           cutile_signature *described)
{
    cutile_parameter *parameters = arrays;
    cutile_generic *settings = (cutile_generic *)(parameters + signature->param_count);
    for (int p = 0; p < signature->param_count; p++)
        parameters[p] = describe_parameter(&signature->params[p], generics);
    for (int g = 0; g < signature->generic_count; g++)
        settings[g] = describe_generic(signature, g, generics);
    *described = (cutile_signature){
        .name = signature->name,
        .parameter_count = signature->param_count,
        .generic_count = signature->generic_count,
        .parameters = parameters,
        .generics = settings,
        .kind = (cutile_kernel_kind)signature->kind,
    };
}

const cutile_signature *cutile_kernel_signature(const cutile_kernel *kernel)
{
    return kernel ? &kernel->signature : NULL;
}

/* Decimal, or hexadecimal after 0x. */
static bool parse_integer(const char *text, int64_t *value)
{
    const char *digits = text + (*text == '-' || *text == '+');
    if (*digits < '0' || *digits > '9')
        return false;
    char *end;
    errno = 0;
    *value = strtoll(text, &end, digits[1] == 'x' || digits[1] == 'X' ? 16 : 10);
    return errno == 0 && *end == '\0';
}

static cutile_status parse_generic(const ct_signature *signature, int g, const char *text,
                                   int64_t *value, cutile_error **error)
{
    const char *wanted = "a function in the source";
    ct_generic_kind kind = signature->generics[g].kind;
    if (kind == CT_GENERIC_TYPE) {
        wanted = "a type";
        cutile_dtype type = cutile_dtype_from_name(text);
        if (type != CUTILE_NO_TYPE) {
            *value = ct_internal_dtype(type);
            return CUTILE_OK;
        }
    } else if (kind == CT_GENERIC_INT) {
        wanted = "a 64-bit integer";
        if (parse_integer(text, value))
            return CUTILE_OK;
    } else if (kind == CT_GENERIC_PRESENCE) {
        wanted = "true or false";
        *value = strcmp(text, "true") == 0 || strcmp(text, "1") == 0;
        if (*value || strcmp(text, "false") == 0 || strcmp(text, "0") == 0)
            return CUTILE_OK;
    } else {
        for (*value = 0; *value < signature->function_count; ++*value)
            if (strcmp(signature->functions[*value], text) == 0)
                return CUTILE_OK;
    }
    return ct_invalid(error, "generic %s of '%s' must be %s, not '%s'", signature->generics[g].name,
                      signature->name, wanted, text);
}

static bool sets_name(const char *define, const char *name)
{
    size_t length = strlen(name);
    return strncmp(define, name, length) == 0 && define[length] == '=';
}

static cutile_status apply_hint(const char *define, const char *name, int most, int *hint,
                                bool *applied, cutile_error **error)
{
    if (!sets_name(define, name))
        return CUTILE_OK;
    const char *text = define + strlen(name) + 1;
    int64_t value;
    if (!parse_integer(text, &value) || value < 0 || value > most)
        return ct_invalid(error, "%s must be from 0 to %d, not '%s'", name, most, text);
    *hint = (int)value;
    *applied = true;
    return CUTILE_OK;
}

/* Sets `*applied` if the kernel has the name. */
static cutile_status apply_define(cutile_kernel *kernel, const char *define, bool *applied,
                                  cutile_error **error)
{
    if (!define || !strchr(define, '='))
        return ct_invalid(error, "a define must be NAME=VALUE, not '%s'", define ? define : "NULL");
    const ct_signature *signature = kernel->family->signature;
    const char *text = strchr(define, '=') + 1;
    for (int g = 0; g < signature->generic_count; g++) {
        if (!sets_name(define, signature->generics[g].name))
            continue;
        CT_TRY(parse_generic(signature, g, text, &kernel->generics.values[g], error));
        kernel->generics.mask |= UINT32_C(1) << g;
        *applied = true;
    }
    for (int e = 0; e < signature->extent_count; e++) {
        if (!sets_name(define, signature->extent_names[e]))
            continue;
        int64_t *value = &kernel->extents.values[e];
        if (!parse_integer(text, value) || *value < 0 || *value > CT_MAX_EXTENT)
            return ct_invalid(error, "extent %s of '%s' must be from 0 to 2^48, not '%s'",
                              signature->extent_names[e], signature->name, text);
        kernel->extents.mask |= UINT64_C(1) << e;
        *applied = true;
    }
    CT_TRY(apply_hint(define, CT_WARPS_DEFINE, CT_MAX_WARPS, &kernel->hints.warps, applied, error));
    CT_TRY(apply_hint(define, CT_SPLIT_DEFINE, CT_MAX_SPLIT, &kernel->split, applied, error));
    return apply_hint(define, CT_STAGES_DEFINE, CT_MAX_STAGES, &kernel->hints.stages, applied,
                      error);
}

static cutile_kernel *allocate_handle(ct_family *family)
{
    cutile_kernel *kernel =
        ct_heap_alloc(sizeof *kernel + ct_signature_arrays_size(family->signature));
    if (kernel)
        kernel->family = family;
    return kernel;
}

void ct_describe_handle(cutile_kernel *kernel)
{
    ct_describe_signature(kernel->family->signature, &kernel->generics, kernel + 1,
                          &kernel->signature);
}

static int name_length(const char *define)
{
    return (int)strcspn(define, "=");
}

cutile_status ct_create_handles(cutile_module *module, const char *const *defines, size_t count,
                                cutile_error **error)
{
    if (count > 0 && !defines)
        return ct_invalid(error, "the array of defines is NULL");
    ct_family *families = module->families;
    for (int f = 0; f < module->family_count; f++) {
        families[f].plain = allocate_handle(&families[f]);
        if (!families[f].plain)
            return ct_no_memory(error);
    }
    for (size_t i = 0; i < count; i++) {
        bool applied = false;
        for (int f = 0; f < module->family_count; f++)
            CT_TRY(apply_define(families[f].plain, defines[i], &applied, error));
        const char *define = defines[i] ? defines[i] : "NULL";
        if (!applied)
            return ct_invalid(error, "no kernel in %s has a generic or extent called '%.*s'",
                              module->source.name, name_length(define), define);
    }
    for (int f = 0; f < module->family_count; f++)
        ct_describe_handle(families[f].plain);
    return CUTILE_OK;
}

/* Values that are not set are zero. */
static bool same_settings(const cutile_kernel *a, const cutile_kernel *b)
{
    return a->generics.mask == b->generics.mask && a->extents.mask == b->extents.mask &&
           ct_hints_equal(a->hints, b->hints) && a->split == b->split &&
           memcmp(a->generics.values, b->generics.values, sizeof a->generics.values) == 0 &&
           memcmp(a->extents.values, b->extents.values, sizeof a->extents.values) == 0;
}

cutile_kernel *ct_find_handle(const cutile_kernel *wanted)
{
    ct_family *family = wanted->family;
    pthread_mutex_lock(&family->lock);
    cutile_kernel **link = &family->plain->next, *kernel = family->plain;
    while (kernel && !same_settings(kernel, wanted)) {
        link = &kernel->next;
        kernel = *link;
    }
    if (!kernel && (kernel = allocate_handle(family))) {
        kernel->generics = wanted->generics;
        kernel->extents = wanted->extents;
        kernel->hints = wanted->hints;
        kernel->split = wanted->split;
        ct_describe_handle(kernel);
        *link = kernel;
    }
    pthread_mutex_unlock(&family->lock);
    return kernel;
}

cutile_status cutile_specialize(cutile_kernel *kernel, const char *const *defines,
                                size_t define_count, cutile_kernel **specialized,
                                cutile_error **error)
{
    CT_REQUIRE(specialized, error);
    *specialized = NULL;
    CT_REQUIRE(kernel, error);
    if (define_count > 0)
        CT_REQUIRE(defines, error);

    cutile_kernel wanted = {.family = kernel->family,
                            .generics = kernel->generics,
                            .extents = kernel->extents,
                            .hints = kernel->hints,
                            .split = kernel->split};
    for (size_t i = 0; i < define_count; i++) {
        bool applied = false;
        CT_TRY(apply_define(&wanted, defines[i], &applied, error));
        if (!applied)
            return ct_invalid(error, "'%s' has no generic or extent called '%.*s'",
                              kernel->signature.name, name_length(defines[i]), defines[i]);
    }
    *specialized = ct_find_handle(&wanted);
    return *specialized ? CUTILE_OK : ct_no_memory(error);
}
