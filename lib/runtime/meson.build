runtime_lib = static_library(
  'ct_runtime',
  files(
    'asserts.c',
    'classify.c',
    'device.c',
    'driver.c',
    'elements.c',
    'error.c',
    'event.c',
    'graph.c',
    'host_queue.c',
    'memory.c',
    'overlap.c',
    'program.c',
    'shapes.c',
    'stopwatch.c',
    'stream.c',
    'tensor_map.c',
    'views.c',
  ),
  dependencies: [support_dep, cuda_include_dep, threads],
  pic: true,
)

runtime_dep = declare_dependency(
  link_with: runtime_lib,
  dependencies: [support_dep, cuda_include_dep, libdl, threads],
)
