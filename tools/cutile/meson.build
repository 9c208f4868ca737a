npy_source = files('npy.c')
command_includes = include_directories('.')

cutile_command = executable(
  'cutile',
  files('command_line.c', 'files.c', 'main.c', 'run.c', 'session.c') + npy_source,
  dependencies: cutile_dep,
  install: true,
  install_rpath: '$ORIGIN/..' / get_option('libdir'),
)
