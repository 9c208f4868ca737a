if is_variable('cutile_dep')
  test('bench', executable('test_bench', 'test_bench.c', dependencies: cmocka), suite: 'bench',
       args: [cutile_bench, meson.project_source_root()], timeout: 120)
  test('quickstart', quickstart, args: 'cpu', suite: 'bench', timeout: 120)

  # Without a GPU the benchmark exits with the status that means skipped.
  foreach arch : ['sm_80', 'sm_90']
    test('bench_kernels_' + arch, cutile_bench, suite: 'gpu', timeout: 120,
         args: ['--once', '--tiny', '--arch', arch, '--kernels', bench_kernels, 'all'])
  endforeach
endif
