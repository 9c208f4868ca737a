/* The language's print, to standard output. */
#include "cpu/program.h"

#include <stdio.h>

/* Prints the conversion that `format` starts with, and gives its length. */
static size_t print_conversion(const char *format, ct_dtype type, ct_bits bits)
{
    char conversion[64];
    size_t length = 1 + strspn(format + 1, "-+ #.0123456789l");
    char letter = format[length];
    if (letter)
        length++;
    if (!letter || length >= sizeof conversion)
        return length;
    memcpy(conversion, format, length);
    conversion[length] = '\0';
    if (strchr("aAeEfFgG", letter))
        printf(conversion, ct_bits_to_double(type, bits));
    else if (strchr("diouxX", letter))
        printf(conversion, (long long)bits);
    else if (letter == 'c')
        printf(conversion, (int)bits);
    return length;
}

void ct_cpu_print_position(const ct_op *op, const ct_bits *operands)
{
    int next = 1;
    for (const char *at = op->text; *at;) {
        if (at[0] == '%' && at[1] != '%' && next < op->operand_count) {
            at += print_conversion(at, op->operands[next]->type, operands[next]);
            next++;
        } else {
            putchar(*at);
            at += at[0] == '%' && at[1] == '%' ? 2 : 1;
        }
    }
}

void ct_cpu_run_print(ct_frame *frame, const ct_op *op)
{
    ct_axes axes = ct_operand_axes(op);
    flockfile(stdout);
    CT_EACH_POSITION (frame, &axes) {
        ct_bits operands[CT_MOST_OPERANDS] = {0};
        ct_cpu_read_operands(frame, op, operands);
        if (operands[0])
            ct_cpu_print_position(op, operands);
    }
    fflush(stdout);
    funlockfile(stdout);
}
