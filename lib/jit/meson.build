jit_layers = [parse_dep, partition_dep, cpu_dep, codegen_dep, runtime_dep, tile_ir_dep, support_dep]

# The library looks for this in its own folder; in a wheel, that is the package's.
assembler_name = 'cutile-assembler-' + meson.project_version()
assembler_plugin = []
if assembler_root != ''
  assembler_plugin = shared_module(
    assembler_name,
    'assembler_plugin.c',
    include_directories: internal_includes,
    c_args: ['-isystem', assembler_root / 'include'],
    # The archive's constructors are in .ctors, which lld leaves where nothing runs them.
    link_args: [assembler_archive, '-fuse-ld=bfd', '-Wl,--gc-sections', '-Wl,--strip-all',
                '-Wl,--no-undefined',
                '-Wl,--version-script=' + meson.current_source_dir() / 'assembler.map'],
    link_depends: 'assembler.map',
    link_language: 'cpp',
    override_options: ['b_sanitize=none'],
    dependencies: [threads, libm, libdl],
    install: true,
    install_dir: (get_option('wheel')
                  ? import('python').find_installation().get_install_dir(pure: false, subdir: 'cutile')
                  : get_option('libdir')),
    install_tag: get_option('wheel') ? 'python-runtime' : 'runtime',
  )
endif

jit_lib = static_library(
  'ct_jit',
  kernel_library_source,
  files(
    'assembler.c',
    'cache.c',
    'choose/forecast.c',
    'choose/pick.c',
    'choose/probe.c',
    'choose/shortlist.c',
    'choose/space.c',
    'choose/warps.c',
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
    'imports.c',
    'instance.c',
    'measure/copies.c',
    'measure/measure.c',
    'measure/work.c',
    'module.c',
    'parallel.c',
    'preview.c',
    'refusals.c',
    'serve/build.c',
    'serve/classes.c',
    'serve/configs.c',
    'serve/freeze.c',
    'serve/prepare.c',
    'serve/worklist.c',
    'tune/agreement.c',
    'tune/closeness.c',
    'tune/record.c',
    'tune/search.c',
    'tune/seeds.c',
    'tune/settings.c',
    'tune/trial.c',
    'tune/tune.c',
    'variant.c',
  ),
  c_args: [
    '-DCT_BUILD_TOOLKIT="@0@"'.format(nvrtc_dir.replace('\\', '\\\\').replace('"', '\\"')),
    '-DCT_ASSEMBLER_VERSION="@0@"'.format(assembler_version),
    '-DCT_ASSEMBLER_FILE="lib@0@.so"'.format(assembler_name),
  ],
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
  link_depends: ['exports.map', assembler_plugin],
  link_language: 'cpp',
  version: meson.project_version(),
  install: true,
)
cutile_dep = declare_dependency(link_with: libcutile, include_directories: public_includes)
