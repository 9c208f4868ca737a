/* `cutile explain`: how a kernel maps to a GPU, as text or as a drawing. */
#include "command.h"

#include <stdio.h>

exit_status explain_kernel(session *s, const command_line *line)
{
    if (line->at && !line->svg)
        return complain(MISUSED, "--at chooses the tile that --svg draws; add --svg");
    if (line->names_device)
        TRY(CALL(cutile_device_open, line->device, &s->device));
    TRY(load_source(s, line));
    TRY(check_kernel(s->kernel));

    /* A GPU's driver knows best, unless an assembler was asked for. */
    assembler ptxas = {.program = line->ptxas ? line->ptxas : "ptxas", .is_optional = !line->ptxas};
    bool asks_ptxas = line->ptxas || !cutile_device_context(s->device);
    cutile_explain_options options = {
        .size = sizeof options,
        .format = line->svg ? CUTILE_EXPLAIN_SVG : CUTILE_EXPLAIN_TEXT,
        .line = line->at,
        .inspect = asks_ptxas ? inspect_with_ptxas : NULL,
        .inspect_data = &ptxas,
    };
    char *text;
    TRY(CALL(cutile_explain, s->kernel, &options, &text));
    bool is_whole = ptxas.is_optional || !ptxas.has_failed;
    if (is_whole)
        fputs(text, stdout);
    cutile_text_destroy(text);
    return is_whole ? SUCCEEDED : REFUSED;
}
