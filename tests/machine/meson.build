test(
  'machine-builder',
  executable('test_builder', ['test_builder.c', 'programs.c'], dependencies: [machine_dep, cmocka]),
  env: {'PTXAS': ptxas.full_path()},
  timeout: 300,
)

test_values = executable(
  'test_values',
  ['test_values.c', 'rows.c'],
  dependencies: [cutile_dep, cmocka, libm],
)
test('machine-values-gpu', test_values, args: ['65536'], suite: 'gpu', timeout: 300)

if is_variable('sim_driver')
  on_simulator = {
    'env': {'LD_LIBRARY_PATH': sim_dir},
    'depends': sim_driver,
    'suite': 'sim',
    'timeout': 600,
  }
  test('machine-values-sim', test_values, args: ['4096'], kwargs: on_simulator)
  test_folds = executable(
    'test_folds',
    ['test_folds.c', 'programs.c'],
    link_with: sim_driver,
    dependencies: [machine_dep, cuda_include_dep, cmocka],
  )
  test('machine-folds', test_folds, kwargs: on_simulator)
endif

foreach name : ['per_thread']
  program = executable('test_' + name, 'test_' + name + '.c',
                       c_args: '-Wno-missing-field-initializers', dependencies: api_harness_dep)
  foreach label, settings : api_devices
    if label != 'cpu'
      test('machine-@0@-@1@'.format(name, label), program, timeout: 300, kwargs: settings)
    endif
  endforeach
endforeach
