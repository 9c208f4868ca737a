cpu_lib = static_library(
  'ct_cpu',
  ['access.c', 'atomic.c', 'check.c', 'collective.c', 'dot.c', 'execute.c', 'launch.c', 'loops.c',
   'prepare.c', 'print.c', 'segments.c', 'thread_code.c', 'thread_ops.c', 'threads.c', 'tile.c'],
  # Neither flag changes a value; they let loops with comparisons and square roots vectorise.
  c_args: ['-fno-math-errno', '-fno-trapping-math'],
  # An instrumented build gains little from it, and takes much longer.
  override_options: get_option('b_sanitize') == 'none' ? ['optimization=3'] : [],
  dependencies: [tile_ir_dep, threads],
  pic: true,
)
cpu_dep = declare_dependency(link_with: cpu_lib, dependencies: [tile_ir_dep, threads])
