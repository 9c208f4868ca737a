/* Errors, memory and JSON. The engine is a program, so a failure prints its cause and exits. */
#ifndef LLM_SUPPORT_H
#define LLM_SUPPORT_H

#include <cutile/cutile.h>
#include <jansson.h>

_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Calls the library, adding the error argument. */
#define CHECK(function, ...)                         \
    do {                                             \
        cutile_error *error = NULL;                  \
        if (function(__VA_ARGS__, &error))           \
            fail("%s", cutile_error_message(error)); \
    } while (0)

void *zeroed(size_t count, size_t size);
char *formatted(const char *format, ...) __attribute__((format(printf, 1, 2)));
double now(void);

typedef struct {
    int32_t *at;
    size_t count, capacity;
} id_list;

void append_id(id_list *list, int32_t id);

/* The object in FOLDER/NAME. NULL if there is no such file and it is not `required`. */
json_t *read_json(const char *folder, const char *name, bool required);
/* The member, or NULL if it is missing or null. */
json_t *member(const json_t *object, const char *key);
/* The member's text, or "" if it has none. */
const char *text_of(const json_t *object, const char *key);
bool has_text(const json_t *object, const char *key, const char *text);

#endif
