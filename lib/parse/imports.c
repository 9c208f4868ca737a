/* Reads a source and the files that it imports. Each file has its own names, so a function means
 * the same wherever it is imported. */
#include <string.h>

#include "parse/parse.h"
#include "parse/parser.h"
#include "parse/source_limits.h"

typedef struct file {
    const ct_source *source;
    const char *path; /* as in ct_import */
    ct_lexed lexed;
    CT_LIST(struct file *) imports;
    bool is_open;
    const ct_name *searched_for;
} file;

typedef struct {
    ct_compilation *c;
    const ct_importer *importer;
    ct_source *last;
    uint32_t next_start;
    CT_LIST(file *) files, open;
    ct_unit *unit;
} reader;

bool ct_sees_import(const ct_parser *p)
{
    /* A function's result type may have any name. */
    return ct_sees_word(p, 0, "import") &&
           !(ct_sees(p, 1, CT_TOKEN_NAME) &&
             (ct_sees(p, 2, CT_TOKEN_LESS) || ct_sees(p, 2, CT_TOKEN_OPEN_PAREN)));
}

/* import := 'import' (name | string) ';' */
const ct_token *ct_parse_import(ct_parser *p)
{
    ct_advance(p);
    const ct_token *what = ct_peek(p, 0);
    if (!ct_accept(p, CT_TOKEN_NAME) && !ct_accept(p, CT_TOKEN_STRING))
        ct_expected(p, "a file of the kernel library, or a path in quotes");
    else if (what->kind == CT_TOKEN_NAME &&
             (ct_sees(p, 0, CT_TOKEN_DOT) || ct_sees(p, 0, CT_TOKEN_SLASH)))
        ct_syntax_error(p, what->loc, "a path goes in quotes, as in 'import \"%s.tile\";'",
                        what->name->text);
    else if (ct_sees(p, 0, CT_TOKEN_COMMA) || ct_sees_word(p, 0, "as"))
        ct_syntax_error(p, p->next->loc,
                        "an 'import' takes one file, and its names keep their spelling");
    ct_expect(p, CT_TOKEN_SEMICOLON);
    return p->is_lost ? NULL : what;
}

/* Keeps the first meaning, and one other that makes it ambiguous. */
#define INHERIT(meaning, rival)                                                            \
    (name->meaning = name->meaning ? name->meaning : theirs->meaning,                      \
     name->rival = name->rival                                           ? name->rival     \
                   : theirs->meaning && theirs->meaning != name->meaning ? theirs->meaning \
                                                                         : theirs->rival)

static void inherit_meanings(ct_name *name, const ct_name *theirs)
{
    INHERIT(function, rival_function);
    INHERIT(decl, rival_constant);
    INHERIT(structure, rival_struct);
    name->is_struct |= theirs->structure != NULL;
    name->is_callable |= theirs->is_callable;
}

/* Gives `name` the meanings that it has in the files that `from` imports. */
static void inherit(ct_name *name, const file *from)
{
    for (int i = 0; i < from->imports.count; i++) {
        file *other = from->imports.at[i];
        if (other->searched_for == name)
            continue;
        other->searched_for = name;
        const ct_name *theirs = ct_find_name(&other->lexed, name->text);
        if (theirs)
            inherit_meanings(name, theirs);
        else
            inherit(name, other);
    }
}

/* A define can name a function that the source itself never mentions. */
static void mention_imported_names(reader *r, file *root)
{
    for (int i = 0; i < r->unit->functions.count; i++)
        ct_intern(r->c, &root->lexed, r->unit->functions.at[i]->name->text);
    for (int i = 0; i < r->unit->constants.count; i++)
        ct_intern(r->c, &root->lexed, r->unit->constants.at[i]->name->text);
}

static void refuse_cycle(reader *r, const file *again, ct_loc loc)
{
    ct_text chain = {0};
    for (int i = 0; i < r->open.count; i++)
        if (chain.data || r->open.at[i] == again)
            ct_append(r->c, &chain, "%s%s imports ", r->open.at[i]->source->name,
                      chain.data ? ", which" : "");
    ct_source_error(r->c, loc, "the imports form a cycle: %s%s", chain.data, again->source->name);
}

static file *read_file(reader *r, const ct_source *source, const char *path, uint32_t start);

static file *import_file(reader *r, const file *from, const ct_token *what)
{
    bool is_library = what->kind == CT_TOKEN_NAME;
    ct_import import = {.written = is_library ? what->name->text : what->string,
                        .is_library = is_library,
                        .loc = what->loc,
                        .beside = from->path};
    if (!r->importer)
        ct_fail(r->c, what->loc, "no file can be imported here");
    if (!r->importer->find(r->c, r->importer->data, &import))
        return NULL;
    for (int i = 1; i < r->files.count; i++) {
        file *known = r->files.at[i];
        if (strcmp(known->source->name, import.found.name) != 0)
            continue;
        if (known->is_open)
            refuse_cycle(r, known, what->loc);
        return known;
    }
    if (r->files.count > CT_MAX_IMPORTS)
        ct_fail(r->c, what->loc, "too many imported files: the limit is %d", CT_MAX_IMPORTS);
    size_t bytes = r->next_start - (size_t)r->files.count + import.found.length;
    if (bytes > CT_MAX_SOURCE_BYTES)
        ct_fail(r->c, what->loc,
                "with %s, the source and its imports have %zu bytes, and the limit is %d",
                import.found.name, bytes, CT_MAX_SOURCE_BYTES);
    ct_source *source = CT_NEW(r->c, ct_source);
    *source = import.found;
    r->last->next = source;
    r->last = source;
    return read_file(r, source, import.path, r->next_start);
}

/* Imports come first, wherever they stand, since parsing depends on what a name is. */
static void read_imports(reader *r, file *f)
{
    const ct_token *first = f->lexed.tokens.at, *end = first + f->lexed.tokens.count - 1;
    int braces = 0;
    for (const ct_token *token = first; token != end; token++) {
        braces += (token->kind == CT_TOKEN_OPEN_BRACE) - (token->kind == CT_TOKEN_CLOSE_BRACE);
        ct_parser p = {.c = r->c, .next = token, .end = end};
        bool starts_item = token == first || token[-1].kind == CT_TOKEN_SEMICOLON ||
                           token[-1].kind == CT_TOKEN_CLOSE_BRACE;
        const ct_token *what =
            braces == 0 && starts_item && ct_sees_import(&p) ? ct_parse_import(&p) : NULL;
        file *imported = what ? import_file(r, f, what) : NULL;
        for (int i = 0; i < f->imports.count; i++)
            if (f->imports.at[i] == imported)
                imported = NULL;
        if (imported)
            CT_PUSH(r->c, f->imports, imported);
    }
}

static file *read_file(reader *r, const ct_source *source, const char *path, uint32_t start)
{
    ct_compilation *c = r->c;
    bool is_root = r->files.count == 0;
    file *f = CT_NEW(c, file);
    *f = (file){.source = source, .path = path, .lexed = ct_lex(c, start), .is_open = true};
    ct_stop_after_errors(c);
    r->next_start = start + (uint32_t)source->length + 1;
    CT_PUSH(c, r->files, f);
    CT_PUSH(c, r->open, f);
    read_imports(r, f);
    ct_stop_after_errors(c);
    r->open.count--;
    f->is_open = false;

    if (is_root)
        mention_imported_names(r, f);
    for (int i = 0; f->imports.count > 0 && i < f->lexed.names.count; i++)
        inherit(f->lexed.names.at[i], f);
    ct_unit own = {0};
    ct_parse_tokens(c, &f->lexed, &own);
    ct_stop_after_errors(c);
    if (!is_root)
        own.kernels.count = 0;
    ct_resolve_names(c, &f->lexed, &own);
    ct_stop_after_errors(c);

    r->unit->kernels = own.kernels;
    for (int i = 0; i < own.constants.count; i++)
        CT_PUSH(c, r->unit->constants, own.constants.at[i]);
    for (int i = 0; i < own.functions.count; i++)
        CT_PUSH(c, r->unit->functions, own.functions.at[i]);
    return f;
}

const ct_lexed *ct_read_files(ct_compilation *c, const ct_importer *importer, ct_unit *unit)
{
    reader r = {
        .c = c, .importer = importer, .last = importer ? importer->source : NULL, .unit = unit};
    return &read_file(&r, ct_compilation_source(c), "", 0)->lexed;
}
