api_harness_dep = declare_dependency(
  link_with: static_library('api_harness', 'harness.c', 'cases.c', dependencies: [cutile_dep, cmocka]),
  include_directories: '.',
  compile_args: '-Wno-unused-parameter', # cmocka's state
  dependencies: [cutile_dep, cmocka, libm, threads],
)

# Each of these is test_NAME.c, and runs on every device.
device_suites = [
  'semantics_access',
  'semantics_collectives',
  'semantics_control',
  'semantics_expressions',
  'semantics_kernels',
  'asserts',
  'contract',
  'device',
  'division',
  'optional',
  'variants',
  'views',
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
  program = executable(
    'test_' + name,
    'test_' + name + '.c',
    dependencies: [api_harness_dep, cuda_include_dep, libdl],
  )
  foreach label, settings : api_devices
    test('api-@0@-@1@'.format(name, label), program, kwargs: settings, timeout: 300)
  endforeach
endforeach

subdir('comma')
program = executable('test_host_modes', 'test_host_modes.c', dependencies: api_harness_dep)
foreach label : ['cpu', 'sim-sm90', 'gpu']
  test('api-host_modes-' + label, program, args: comma_locale, kwargs: api_devices[label])
endforeach

heap_program = executable(
  'test_heap',
  ['test_heap.c', 'harness.c'],
  c_args: '-Wno-unused-parameter',
  dependencies: [jit_dep, failing_heap_dep, cmocka],
  link_language: 'cpp',
)
foreach label, settings : api_devices
  if label in ['cpu', 'sim-sm90']
    test('api-heap-' + label, heap_program, kwargs: settings, timeout: 300)
  endif
endforeach

foreach name, sources : {'modules': [], 'overlap': [], 'npy': npy_source, 'command': npy_source}
  test(
    'api-' + name,
    executable(
      'test_' + name,
      ['test_' + name + '.c', sources],
      include_directories: command_includes,
      dependencies: api_harness_dep,
    ),
    args: name == 'command' ? [cutile_command] : [],
    suite: 'api',
    timeout: 300,
  )
endforeach

test(
  'api-runtime-alone',
  executable(
    'test_runtime_alone',
    'test_runtime_alone.c',
    c_args: '-DPROJECT_VERSION="@0@"'.format(meson.project_version()),
    link_whole: runtime_lib,
    dependencies: [support_dep, libdl, threads, cmocka],
  ),
  suite: 'api',
)
test(
  'api-header',
  executable('test_header', 'test_header.cpp', cpp_args: '-pedantic', dependencies: cutile_dep),
  suite: 'api',
)
test(
  'api-exports',
  find_program('check-exports'),
  args: [libcutile, files('../../include/cutile/cutile.h')],
  suite: 'api',
)

sanitizers = get_option('b_sanitize')
test(
  'api-examples',
  find_program('check-examples'),
  args: [meson.project_source_root(), libcutile, cc.cmd_array(),
         sanitizers == 'none' ? [] : ['-fsanitize=' + sanitizers]],
  suite: 'api',
  timeout: 120,
)

if 'sim-sm90' in api_devices
  usual_program = executable(
    'test_usual_call',
    ['test_usual_call.c', 'harness.c'],
    c_args: '-Wno-unused-parameter',
    dependencies: [jit_dep, cmocka],
    link_language: 'cpp',
  )
  test('api-usual-call', usual_program, kwargs: api_devices['sim-sm90'], timeout: 300)
endif
