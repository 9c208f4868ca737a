/* Describes the source to MLIR, from which LLVM writes .file, .loc and the debug sections. */
#include "codegen/machine/toolchain.h"

#include <mlir-c/BuiltinAttributes.h>
#include <mlir-c/Dialect/LLVM.h>

/* DWARF's numbers, and LLVM's flags for a subprogram. */
enum { TAG_BASE_TYPE = 0x24, LANGUAGE_CXX = 4, IS_DEFINITION = 8, IS_OPTIMIZED = 16 };

struct ct_debug_info {
    const ct_machine *m;
    MlirContext context;
    MlirAttribute *files, kernel; /* the source, then its imports */
    MlirAttribute *scopes;        /* by variable */
    int first_line;
    ct_site site; /* the last one asked for */
    MlirLocation location;
};

static MlirAttribute string(const ct_debug_info *info, const char *text)
{
    return mlirStringAttrGet(info->context, mlirStringRefCreateFromCString(text));
}

static MlirAttribute new_identity(const ct_debug_info *info)
{
    return mlirDisctinctAttrCreate(mlirUnitAttrGet(info->context));
}

/* PTX's strings cannot hold a quote, even an escaped one. */
static MlirAttribute describe_file(const ct_debug_info *info, const char *name)
{
    char *path = ct_format(info->m->c, "%s", name);
    for (char *at = path; *at; at++)
        if (*at == '"' || *at == '\\' || (unsigned char)*at < ' ')
            *at = '_';
    return mlirLLVMDIFileAttrGet(info->context, string(info, *path ? path : "_"), string(info, ""));
}

typedef struct {
    int file;
    unsigned line;
} position;

static position position_of(const ct_debug_info *info, int line)
{
    const int *first_lines = info->m->first_lines.at;
    int file = info->m->first_lines.count - 1;
    while (file > 0 && first_lines[file] > line)
        file--;
    return (position){file, (unsigned)(line - first_lines[file] + 1)};
}

static MlirAttribute describe_kernel(const ct_debug_info *info, const char *name)
{
    bool debug = info->m->options.debug;
    MlirAttribute none = {0}, symbol = string(info, name);
    MlirAttribute unit = mlirLLVMDICompileUnitAttrGet(
        info->context, new_identity(info), LANGUAGE_CXX, info->files[0], string(info, "cutile"),
        !debug, debug ? MlirLLVMDIEmissionKindFull : MlirLLVMDIEmissionKindDebugDirectivesOnly,
        MlirLLVMDINameTableKindNone, string(info, ""));
    return mlirLLVMDISubprogramAttrGet(
        info->context, none, false, new_identity(info), unit, info->files[0], symbol, symbol,
        info->files[0], (unsigned)info->first_line, (unsigned)info->first_line,
        IS_DEFINITION | (debug ? 0 : IS_OPTIMIZED),
        mlirLLVMDISubroutineTypeAttrGet(info->context, 0, 0, NULL), 0, NULL, 0, NULL);
}

static MlirAttribute scope_of(const ct_debug_info *info, int variable)
{
    return variable < 0 ? info->kernel : info->scopes[variable];
}

ct_debug_info *ct_describe_source(ct_machine *m, MlirContext context, const ct_machine_entry *entry)
{
    if (!m->options.source_path)
        return NULL;
    ct_debug_info *info = CT_NEW(m->c, ct_debug_info);
    *info = (ct_debug_info){.m = m,
                            .context = context,
                            .scopes = CT_NEW_ARRAY(m->c, MlirAttribute, m->variables.count),
                            .first_line = ct_line_of(m, entry->loc)};
    info->files = CT_NEW_ARRAY(m->c, MlirAttribute, m->first_lines.count);
    for (int i = 0; i < m->first_lines.count; i++)
        info->files[i] =
            describe_file(info, i ? m->options.import_paths[i - 1] : m->options.source_path);
    info->kernel = describe_kernel(info, ct_machine_entry_name(m->c, entry->name));
    /* MLIR merges equal attributes, so each scope has a column of its own. */
    for (int i = 0; i < m->variables.count; i++) {
        position at = position_of(info, m->variables.at[i].line);
        info->scopes[i] =
            mlirLLVMDILexicalBlockAttrGet(context, scope_of(info, m->variables.at[i].outer),
                                          info->files[at.file], at.line, (unsigned)i);
    }
    return info;
}

MlirLocation ct_location_of(ct_debug_info *info, ct_site site)
{
    if (site.line == 0)
        site.line = info->first_line;
    if (site.line != info->site.line || site.scope != info->site.scope) {
        const char *name = ct_compilation_source(info->m->c)->name;
        position at = position_of(info, site.line);
        MlirLocation line = mlirLocationFileLineColGet(
            info->context, mlirStringRefCreateFromCString(name), at.line, 0);
        /* LLVM takes a line's file from its scope. */
        MlirAttribute scope = scope_of(info, site.scope);
        int scope_line = site.scope < 0 ? info->first_line : info->m->variables.at[site.scope].line;
        if (at.file != position_of(info, scope_line).file)
            scope =
                mlirLLVMDILexicalBlockFileAttrGet(info->context, scope, info->files[at.file], 0);
        info->location = mlirLocationFusedGet(info->context, 1, &line, scope);
        info->site = site;
    }
    return info->location;
}

MlirAttribute ct_describe_variable(ct_debug_info *info, int variable)
{
    const ct_m_variable *known = &info->m->variables.at[variable];
    MlirLLVMTypeEncoding encoding = known->type == CT_BOOL           ? MlirLLVMTypeEncodingBoolean
                                    : ct_dtype_is_float(known->type) ? MlirLLVMTypeEncodingFloatT
                                    : ct_dtype_is_signed(known->type)
                                        ? MlirLLVMTypeEncodingSigned
                                        : MlirLLVMTypeEncodingUnsigned;
    MlirAttribute type = mlirLLVMDIBasicTypeAttrGet(
        info->context, TAG_BASE_TYPE, string(info, ct_dtype_name(known->type)),
        8 * (uint64_t)ct_dtype_bytes(known->type), encoding);
    position at = position_of(info, known->line);
    return mlirLLVMDILocalVariableAttrGet(info->context, info->scopes[variable],
                                          string(info, known->name), info->files[at.file], at.line,
                                          0, 0, type, 0);
}
