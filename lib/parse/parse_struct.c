/* The grammar of structs and tables, and of the braces that initialise them. */
#include "parse/parser.h"

bool ct_sees_struct(const ct_parser *p)
{
    int at = ct_sees_word(p, 0, "typedef");
    return ct_sees_word(p, at, "struct") &&
           (ct_sees(p, at + 1, CT_TOKEN_OPEN_BRACE) || (at && ct_sees(p, at + 1, CT_TOKEN_NAME)) ||
            (ct_sees(p, at + 1, CT_TOKEN_NAME) &&
             (ct_sees(p, at + 2, CT_TOKEN_OPEN_BRACE) || ct_sees(p, at + 2, CT_TOKEN_SEMICOLON))));
}

bool ct_sees_struct_tag(const ct_parser *p, int ahead)
{
    return ct_sees_word(p, ahead, "struct") && ct_sees(p, ahead + 1, CT_TOKEN_NAME) &&
           !ct_is_generic(p, ct_peek(p, ahead)->name, CT_DECL_TYPE_GENERIC) &&
           (ct_sees(p, ahead + 2, CT_TOKEN_NAME) || ct_sees(p, ahead + 2, CT_TOKEN_CLOSE_PAREN));
}

/* fields := type name (',' name)* ';' */
static void parse_fields(ct_parser *p, ct_struct *structure)
{
    if (ct_sees_struct(p))
        ct_syntax_error(p, p->next->loc, "define this struct first, outside the other");
    else if (ct_sees(p, 0, CT_TOKEN_CONST) || ct_sees(p, 0, CT_TOKEN_AUTO))
        ct_syntax_error(p, p->next->loc,
                        "a field cannot be '%s'; it has an element type, or is an earlier struct",
                        p->next->name->text);
    ct_type_ref type = ct_parse_type(p);
    do {
        ct_decl *field = ct_expect_decl(p, CT_DECL_VARIABLE, "the name of a field");
        field->type = type;
        CT_PUSH(p->c, structure->fields, field);
        if (ct_sees(p, 0, CT_TOKEN_OPEN_BRACKET))
            ct_syntax_error(
                p, p->next->loc,
                "a field has no extents or axes of its own; it holds any scalar or tile");
        else if (ct_sees(p, 0, CT_TOKEN_ASSIGN))
            ct_syntax_error(p, p->next->loc,
                            "a field has no default; one that an initialiser leaves out is 0");
        else if (ct_sees(p, 0, CT_TOKEN_OPEN_PAREN))
            ct_syntax_error(p, field->loc, "there are no methods; write a function at file level");
    } while (ct_accept(p, CT_TOKEN_COMMA));
    ct_expect(p, CT_TOKEN_SEMICOLON);
}

/* struct := 'struct' name '{' fields+ '}' ';' | 'typedef' 'struct' name? '{' fields+ '}' name ';'
 */
ct_struct *ct_parse_struct(ct_parser *p)
{
    ct_struct *structure = CT_NEW(p->c, ct_struct);
    bool is_typedef = ct_accept_word(p, "typedef");
    ct_advance(p);
    const ct_decl *named = NULL;
    if (!is_typedef || ct_sees(p, 0, CT_TOKEN_NAME))
        named = ct_expect_decl(p, CT_DECL_VARIABLE, "the name of a struct");
    structure->tag = named ? named->name : NULL;
    if (!ct_accept(p, CT_TOKEN_OPEN_BRACE))
        ct_expected(p, "'{' and the struct's fields");
    if (ct_sees(p, 0, CT_TOKEN_CLOSE_BRACE))
        ct_syntax_error(p, p->next->loc, "a struct needs at least one field");
    while (!ct_sees(p, 0, CT_TOKEN_CLOSE_BRACE) && !p->is_lost)
        parse_fields(p, structure);
    ct_expect(p, CT_TOKEN_CLOSE_BRACE);
    if (is_typedef)
        named = ct_expect_decl(p, CT_DECL_VARIABLE, "the name of the type");
    structure->name = named->name;
    structure->loc = named->loc;
    ct_expect(p, CT_TOKEN_SEMICOLON);
    return structure;
}

static ct_expr *new_expr(ct_parser *p, ct_expr_kind kind)
{
    ct_expr *expr = CT_NEW(p->c, ct_expr);
    expr->kind = kind;
    expr->loc = expr->op_loc = ct_peek(p, 0)->loc;
    return expr;
}

/* designator := '.' name | '[' assignment (',' assignment)* ']' */
static void parse_designator(ct_parser *p, ct_exprs *designators)
{
    if (ct_accept(p, CT_TOKEN_DOT)) {
        ct_expr *field = new_expr(p, CT_EXPR_FIELD);
        field->name = ct_expect_decl(p, CT_DECL_VARIABLE, "the name of a field")->name;
        CT_PUSH(p->c, *designators, field);
        return;
    }
    ct_advance(p);
    do {
        ct_expr *index = ct_parse_assignment(p);
        CT_PUSH(p->c, *designators, index);
    } while (ct_accept(p, CT_TOKEN_COMMA));
    ct_expect(p, CT_TOKEN_CLOSE_BRACKET);
}

static bool sees_designator(const ct_parser *p)
{
    return ct_sees(p, 0, CT_TOKEN_DOT) || ct_sees(p, 0, CT_TOKEN_OPEN_BRACKET);
}

/* item := (designator+ '=')? initialiser */
static ct_expr *parse_item(ct_parser *p)
{
    if (ct_sees(p, 0, CT_TOKEN_NAME) && ct_sees(p, 1, CT_TOKEN_COLON))
        ct_syntax_error(p, p->next->loc, "a field is named as in '.%s = 0'", p->next->name->text);
    if (!sees_designator(p))
        return ct_parse_initialiser(p);
    ct_expr *item = new_expr(p, CT_EXPR_DESIGNATED);
    while (sees_designator(p))
        parse_designator(p, &item->arguments);
    ct_expect(p, CT_TOKEN_ASSIGN);
    item->right = ct_parse_initialiser(p);
    item->loc = ct_loc_since(p, item->loc);
    return item;
}

/* initialiser := assignment | '{' (item (',' item)* ','?)? '}' */
ct_expr *ct_parse_initialiser(ct_parser *p)
{
    if (!ct_sees(p, 0, CT_TOKEN_OPEN_BRACE))
        return ct_parse_assignment(p);
    ct_expr *braces = new_expr(p, CT_EXPR_BRACES);
    ct_descend(p);
    ct_advance(p);
    while (!ct_sees(p, 0, CT_TOKEN_CLOSE_BRACE)) {
        ct_expr *item = parse_item(p);
        CT_PUSH(p->c, braces->arguments, item);
        if (!ct_accept(p, CT_TOKEN_COMMA))
            break;
    }
    if (!ct_accept(p, CT_TOKEN_CLOSE_BRACE))
        ct_expected(p, "',' or '}'");
    p->depth--;
    braces->loc = ct_loc_since(p, braces->loc);
    return braces;
}

/* table := name ('[' (assignment (',' assignment)*)? ']')+ '=' initialiser */
void ct_parse_table(ct_parser *p, ct_decl *table, const ct_type_ref *type)
{
    const char *name = table->name->text;
    while (ct_accept(p, CT_TOKEN_OPEN_BRACKET)) {
        do {
            bool is_counted = table->dimensions.count == 0 && ct_sees(p, 0, CT_TOKEN_CLOSE_BRACKET);
            ct_expr *extent = is_counted ? NULL : ct_parse_assignment(p);
            CT_PUSH(p->c, table->dimensions, extent);
        } while (ct_accept(p, CT_TOKEN_COMMA));
        ct_expect(p, CT_TOKEN_CLOSE_BRACKET);
    }
    if (table->dimensions.count > CT_MAX_RANK)
        ct_syntax_error(p, table->loc, "'%s' has %d dimensions, and the limit is %d", name,
                        table->dimensions.count, CT_MAX_RANK);
    else if (type->kind == CT_TYPE_AUTO)
        ct_syntax_error(p, type->loc, "a table cannot be 'auto'; give the type of its elements");
    else if (!ct_accept(p, CT_TOKEN_ASSIGN) || !ct_sees(p, 0, CT_TOKEN_OPEN_BRACE))
        ct_expected(p, "the table's values in braces, as in '= {1, 2, 3}'");
    table->initial = ct_parse_initialiser(p);
}
