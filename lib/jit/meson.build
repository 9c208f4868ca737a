jit_layers = [parse_dep, partition_dep, cpu_dep, codegen_dep, runtime_dep, tile_ir_dep, support_dep]

jit_lib = static_library(
  'ct_jit',
  kernel_library_source,
  files(
    'build.c',
    'cache.c',
    'cpu_launch.c',
    'cuda/glue.c',
    'cuda/log.c',
    'cuda/nvrtc.c',
    'cuda/prune.c',
    'cuda/translate.c',
    'emit.c',
    'explain.c',
    'folders.c',
    'image.c',
    'instance.c',
    'measure/copies.c',
    'measure/measure.c',
    'measure/work.c',
    'module.c',
    'preview.c',
    'tune/agreement.c',
    'tune/record.c',
    'tune/search.c',
    'tune/settings.c',
    'tune/trial.c',
    'tune/tune.c',
    'variant.c',
  ),
  c_args: '-DCT_BUILD_TOOLKIT="@0@"'.format(nvrtc_dir.replace('\\', '\\\\').replace('"', '\\"')),
  dependencies: [jit_layers, xxhash_header],
  pic: true,
)
jit_dep = declare_dependency(link_with: jit_lib, dependencies: jit_layers)

# The version script hides LLVM and MLIR from hosts that carry their own.
libcutile = shared_library(
  'cutile',
  objects: [
    jit_lib.extract_all_objects(recursive: false),
    runtime_lib.extract_all_objects(recursive: false),
  ],
  dependencies: jit_layers,
  link_args: [
    '-Wl,--build-id', # the disk cache's key holds it
    '-Wl,--gc-sections',
    '-Wl,-Bsymbolic-functions',
    '-Wl,--version-script=' + meson.current_source_dir() / 'exports.map',
  ],
  link_depends: 'exports.map',
  link_language: 'cpp',
  version: meson.project_version(),
  install: true,
)
cutile_dep = declare_dependency(link_with: libcutile, include_directories: public_includes)
