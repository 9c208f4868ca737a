npy_source = files('npy.c')
command_includes = include_directories('.')

cutile_command = executable(
  'cutile',
  files(
    'arguments.c',
    'bench.c',
    'build.c',
    'ceiling.c',
    'command_line.c',
    'diagnostics.c',
    'explain.c',
    'files.c',
    'filling.c',
    'header.c',
    'main.c',
    'printing.c',
    'ptxas.c',
    'run.c',
    'session.c',
    'tune.c',
  ) + npy_source,
  dependencies: [cutile_dep, libm],
  install: true,
  install_rpath: '$ORIGIN/..' / get_option('libdir'),
)
