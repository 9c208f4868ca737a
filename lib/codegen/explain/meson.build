explain_sources = files(
  'accesses.c', 'dots.c', 'drawing.c', 'obstacles.c', 'per_thread.c', 'report.c', 'resources.c',
  'traces.c', 'traffic.c', 'words.c',
)
