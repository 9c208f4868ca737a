python_sources = [
  '__init__.py', '_arguments.py', '_arrays.py', '_autograd.py', '_cuda.py', '_dynamo.py',
  '_errors.py', '_extents.py', '_imports.py', '_kernel.py', '_managed.py', '_module.py',
  '_native.pyi', '_program.py', '_pytorch.py', 'py.typed', 'torch.py',
]
python_sources += '__main__.py'

# A wheel cannot hold the links of a versioned library, so its extension contains the library.
# The disk cache's key holds the build ID.
if get_option('wheel')
  native_options = {
    'link_language': 'cpp',
    'install': true,
    'install_dir': python.get_install_dir(pure: false, subdir: 'cutile'),
    'install_tag': 'python-runtime',
  }
  native_library = declare_dependency(dependencies: jit_dep, include_directories: public_includes,
                                      link_args: ['-Wl,--strip-all', '-Wl,--build-id'])
  python.install_sources(python_sources, pure: false, subdir: 'cutile')
else
  native_options = {}
  native_library = cutile_dep
endif

python_package = [shared_module(
  '_native',
  native_sources,
  link_whole: command_lib,
  name_prefix: '',
  name_suffix: 'abi3.so',
  dependencies: [
    native_library,
    libm,
    python_dep.partial_dependency(compile_args: true, includes: true).as_system(),
  ],
  link_args: '-Wl,--version-script=' + native_exports,
  link_depends: [native_exports, assembler_plugin],
  kwargs: native_options,
)]

# With these copies, PYTHONPATH=build/python gives the package.
foreach name : python_sources
  python_package += import('fs').copyfile(name)
endforeach
