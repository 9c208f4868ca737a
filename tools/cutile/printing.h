/* Figures for people, and JSON for programs. */
#ifndef CUTILE_TOOL_PRINTING_H
#define CUTILE_TOOL_PRINTING_H

#include "arguments.h"

typedef struct {
    char text[32];
} figure;

/* Three digits or more, with a prefix: "12.3 us", "4.10 TB/s". */
figure with_unit(double value, const char *unit);

/* In quotes, on standard output. Bytes that are not UTF-8 become U+FFFD. */
void print_json_string(const char *text);

/* Opens the one object on standard output, with the fields that say what was launched, and where.
 */
void begin_json(const launch *l);
void json_text(const char *name, const char *text); /* null for NULL */
void json_number(const char *name, double value);   /* null unless it is finite */
void json_flag(const char *name, bool value);
void end_json(void);

#endif
