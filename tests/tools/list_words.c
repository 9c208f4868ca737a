/* Prints the words that the lexer knows before it reads any source, each with its kind. */
#include "parse/lexer.h"

#include <stdio.h>

static void list_words(ct_compilation *c, void *data)
{
    (void)data;
    ct_lexed lexed = ct_lex(c, 0);
    for (int i = 0; i < lexed.names.count; i++) {
        const ct_name *name = lexed.names.at[i];
        printf("%s %s\n", name->text,
               name->builtin                    ? "builtin"
               : name->kind == CT_TOKEN_TYPE    ? "type"
               : name->kind == CT_TOKEN_LITERAL ? "literal"
                                                : "keyword");
    }
}

int main(void)
{
    const ct_source empty = {.name = "empty.tile", .text = ""};
    ct_compilation *c = ct_compilation_create(&empty);
    bool is_listed = c && ct_compilation_run(c, list_words, NULL) == CT_DONE;
    ct_compilation_destroy(c);
    return is_listed ? 0 : 1;
}
