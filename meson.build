project(
  'cutile',
  ['c', 'cpp'],
  version: '0.1.0',
  meson_version: '>=1.0',
  default_options: ['c_std=gnu11', 'cpp_std=c++17', 'warning_level=2', 'werror=true',
                    'buildtype=debugoptimized'],
)

cc = meson.get_compiler('c')
add_project_arguments('-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wvla',
                      '-ffp-contract=off', '-D_GNU_SOURCE', language: 'c')

public_includes = include_directories('include')
internal_includes = include_directories('include', 'lib')
libm = cc.find_library('m')
threads = dependency('threads')

subdir('lib')
subdir('tools/cutile')
subdir('tests')
