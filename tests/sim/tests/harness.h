/* Runs fragments of PTX through the simulator's driver API. */
#ifndef SIM_TESTS_HARNESS_H
#define SIM_TESTS_HARNESS_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <cuda.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

enum { BUFFER_WORDS = 1 << 15, SHARED_BYTES = 1 << 16 };

/* `body` may use %p<8>, %h<8>, %r<160> and %d<8>, and these, which are set already:
 *   %t, %b    the thread's and the block's number
 *   %g, %s    the addresses of the buffer and of dynamic shared memory
 *   %gt, %st  those plus 4 * %t
 *   %first    whether %t is 0
 *   %map      the generic address of `map` */
typedef struct {
    const char *body;
    const char *before;                /* module-level text */
    unsigned threads, blocks, cluster; /* 32, 1 and 1 if not given */
    const CUtensorMap *map;
} fragment;

typedef struct {
    CUresult result;
    char printed[4096]; /* on standard output and standard error */
} outcome;

/* The global buffer, copied to the device before each run and back after it. */
extern uint32_t buffer[BUFFER_WORDS];
extern CUdeviceptr device_buffer;

int open_simulator(void **state);
int close_simulator(void **state);
void configure(const char *variable, const char *value); /* NULL restores the default */

void begin_capture(void);
void end_capture(outcome *o);

CUresult load_fragment(const fragment *f, CUmodule *module, CUfunction *kernel);
outcome run_fragment(const fragment *f);
void expect_success(const fragment *f);
void expect_fault(const fragment *f, CUresult result, const char *message);
void expect_text(const outcome *o, const char *text);

/* Each line of the body that ends in `// else TEXT` is removed in turn, and that must cause a fault
 * whose message has TEXT. The whole body then runs, and must succeed. */
void expect_every_line_needed(const fragment *f);

/* Appends to a string of at most 16 KiB. */
typedef struct {
    char text[1 << 14];
} source;
void append(source *s, const char *format, ...) __attribute__((format(printf, 2, 3)));

#endif
