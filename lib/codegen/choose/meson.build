choose_sources = files(
  'config.c',
  'cost.c',
  'dot_shapes.c',
  'lengths.c',
  'orient.c',
  'widths.c',
)
