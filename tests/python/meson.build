if not has_python
  subdir_done()
endif

python_environment = {'PYTHONPATH': python_path}
if get_option('b_sanitize').contains('address')
  # The interpreter has no sanitizer of its own, and never frees all that it allocates.
  preloads = []
  foreach name : ['libasan.so', 'libstdc++.so']
    preloads += run_command(cc.cmd_array(), '-print-file-name=' + name, check: true).stdout().strip()
  endforeach
  python_environment += {'LD_PRELOAD': ' '.join(preloads), 'ASAN_OPTIONS': 'detect_leaks=0',
                         'PYTHONMALLOC': 'malloc'}
endif

python_runner = find_program('run')
test('python', python_runner, args: ['-m', 'not gpu'], env: python_environment,
     depends: python_package, suite: 'python', timeout: 600)
test('python-sim', python_runner, args: ['-m', 'driver'],
     env: python_environment + {'LD_LIBRARY_PATH': sim_dir},
     depends: [python_package, sim_driver], suite: ['python', 'sim'], timeout: 120)
test('python-gpu', python_runner, args: ['-m', 'gpu'], env: python_environment,
     depends: python_package, suite: 'gpu', timeout: 600)
