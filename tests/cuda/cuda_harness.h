/* Compiling a source together with one file of CUDA C++. */
#ifndef TESTS_CUDA_CUDA_HARNESS_H
#define TESTS_CUDA_CUDA_HARNESS_H

#include "harness.h"

/* Lasts until the end of the enclosing block. */
#define WITH_CUDA(text_)                                                                \
    ((cutile_compile_options){.size = sizeof(cutile_compile_options),                   \
                              .file_name = "test.tile",                                 \
                              .cuda_files = &(cutile_cuda_file){"test.cu", (text_), 0}, \
                              .cuda_file_count = 1})

#endif
