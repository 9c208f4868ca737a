choose_sources = files(
  'config.c',
  'dot_shapes.c',
  'orient.c',
)
