per_thread_sources = files(
  'access.c',
  'block.c',
  'body.c',
  'bounds.c',
  'flatten.c',
  'shared_arrays.c',
  'split_loops.c',
  'unroll.c',
)
