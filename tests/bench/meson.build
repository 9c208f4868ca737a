test('bench', executable('test_bench', 'test_bench.c', dependencies: cmocka), suite: 'bench',
     args: [cutile_bench, meson.project_source_root()], timeout: 120)
test('quickstart', quickstart, args: 'cpu', suite: 'bench', timeout: 120)

tiny_cases = ['--tiny', '--kernels', bench_kernels]
foreach arch : ['sm_80', 'sm_90']
  every_kernel = tiny_cases + ['--once', '--arch', arch, 'all']
  # Without a GPU the benchmark exits with the status that means skipped.
  test('bench_kernels_gpu_' + arch, cutile_bench, args: every_kernel, suite: 'gpu', timeout: 120)
  if is_variable('sim_driver')
    test('bench_kernels_sim_' + arch, cutile_bench, args: every_kernel, suite: 'sim', timeout: 600,
         env: {'LD_LIBRARY_PATH': sim_dir}, depends: sim_driver)
  endif
endforeach

# Goes through graphs, events and the search for the ceiling. The times mean nothing.
if is_variable('sim_driver')
  test('bench_timing_sim', cutile_bench, args: tiny_cases + ['--rounds', '2', '--timeout', '0', 'add'],
       suite: 'sim', timeout: 300, env: {'LD_LIBRARY_PATH': sim_dir}, depends: sim_driver)
endif

if has_python
  test('bench-model', python_runner, args: 'tests/bench', suite: 'bench', timeout: 300,
       env: python_environment + {'CUTILE_MODEL': model_library.full_path()},
       depends: model_library)
endif
