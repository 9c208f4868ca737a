api_harness_dep = declare_dependency(
  link_with: static_library('api_harness', 'harness.c', 'cases.c', dependencies: [cutile_dep, cmocka]),
  include_directories: '.',
  dependencies: [cutile_dep, cmocka, libm, threads],
)

# Each of these is test_NAME.c, and runs on every device.
device_suites = [
  'semantics_access',
  'semantics_collectives',
  'semantics_control',
  'semantics_expressions',
  'semantics_kernels',
]

api_devices = {
  'cpu': {'suite': 'api', 'env': {'CUTILE_TEST_DEVICE': 'cpu'}},
  'gpu': {'suite': 'gpu', 'env': {'CUTILE_TEST_DEVICE': 'cuda'}},
  'gpu-sm80': {'suite': 'gpu', 'env': {'CUTILE_TEST_DEVICE': 'cuda', 'CUTILE_TEST_ARCH': '80'}},
}
foreach arch : is_variable('sim_driver') ? ['80', '90'] : []
  api_devices += {
    'sim-sm' + arch: {
      'suite': 'sim',
      'env': {
        'CUTILE_TEST_DEVICE': 'cuda',
        'CUTILE_SIM_ARCH': 'sm_' + arch,
        'LD_LIBRARY_PATH': sim_dir,
      },
      'depends': sim_driver,
    },
  }
endforeach

foreach name : device_suites
  program = executable('test_' + name, 'test_' + name + '.c', dependencies: api_harness_dep)
  foreach label, settings : api_devices
    test('api-@0@-@1@'.format(name, label), program, kwargs: settings, timeout: 300)
  endforeach
endforeach
