explain_sources = files(
  'accesses.c', 'choice.c', 'dots.c', 'drawing.c', 'obstacles.c', 'operations.c', 'per_thread.c',
  'report.c', 'resources.c', 'traffic.c', 'words.c',
)
