analysis_sources = files(
  'access.c',
  'buffers.c',
  'facts.c',
  'hazards.c',
  'linear.c',
  'ranges.c',
  'reductions.c',
  'registers.c',
  'slices.c',
  'uses.c',
  'votes.c',
)
