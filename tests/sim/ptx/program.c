#include "ptx/program.h"

#include "run/memory.h"

#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 1 << 16, QUOTED_LINE_LENGTH = 120 };

struct sim_chunk {
    struct sim_chunk *next;
    size_t used, size;
    uint64_t data[];
};

void *sim_program_allocate(sim_program *program, size_t bytes)
{
    bytes = sim_round_up(bytes, sizeof(uint64_t));
    struct sim_chunk *chunk = program->chunks;
    if (!chunk || chunk->size - chunk->used < bytes) {
        size_t size = bytes > CHUNK_BYTES ? bytes : CHUNK_BYTES;
        chunk = sim_zeroed(1, sizeof *chunk + size);
        chunk->next = program->chunks;
        chunk->size = size;
        program->chunks = chunk;
    }
    void *result = (char *)chunk->data + chunk->used;
    chunk->used += bytes;
    return result;
}

void sim_program_free(sim_program *program)
{
    for (int i = 0; i < program->global_count; i++)
        sim_memory_free(program->globals[i]);
    while (program->chunks) {
        struct sim_chunk *chunk = program->chunks;
        program->chunks = chunk->next;
        free(chunk);
    }
    free(program->globals);
    free(program->code);
    free(program);
}

const char *sim_program_line(const sim_program *program, int line, int *length)
{
    const char *start = program->text;
    for (int i = 1; i < line && strchr(start, '\n'); i++)
        start = strchr(start, '\n') + 1;
    start += strspn(start, " \t");
    size_t full = strcspn(start, "\n");
    *length = full < QUOTED_LINE_LENGTH ? (int)full : QUOTED_LINE_LENGTH;
    return start;
}
