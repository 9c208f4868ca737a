xxhash_header = dependency('libxxhash', version: '>=0.8').partial_dependency(compile_args: true)

stopwatch_source = files('device/stopwatch.c') # the tools compile it too

runtime_lib = static_library(
  'ct_runtime',
  stopwatch_source,
  files(
    'artifact/load.c',
    'artifact/stored.c',
    'artifact/validate.c',
    'artifact/wire.c',
    'choose/choose.c',
    'choose/estimate.c',
    'choose/iteration.c',
    'choose/memo.c',
    'device/asserts.c',
    'device/device.c',
    'device/driver.c',
    'device/event.c',
    'device/graph.c',
    'device/host_queue.c',
    'device/memory.c',
    'device/stream.c',
    'diagnostics.c',
    'elements.c',
    'error.c',
    'launch/classify.c',
    'launch/extern_kernel.c',
    'launch/grid.c',
    'launch/launch.c',
    'launch/overlap.c',
    'launch/prepare.c',
    'launch/program.c',
    'launch/query.c',
    'launch/shapes.c',
    'launch/tensor_map.c',
    'launch/trace.c',
    'launch/usual_call.c',
    'launch/views.c',
    'module/generics.c',
    'module/kernel.c',
    'module/module.c',
  ),
  dependencies: [support_dep, cuda_include_dep, threads, xxhash_header],
  pic: true,
)

runtime_dep = declare_dependency(
  link_with: runtime_lib,
  dependencies: [support_dep, cuda_include_dep, libdl, threads],
)

# Loads and launches artifacts. Its own symbol version lets it share a process with libcutile.
libcutile_rt = shared_library(
  'cutile-rt',
  objects: runtime_lib.extract_all_objects(recursive: false),
  dependencies: [support_dep, libdl, threads],
  link_args: [
    '-Wl,--gc-sections',
    '-Wl,-Bsymbolic-functions',
    '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  ],
  link_depends: 'exports.map',
  version: meson.project_version(),
  install: true,
)
cutile_rt_dep = declare_dependency(link_with: libcutile_rt, include_directories: public_includes)
