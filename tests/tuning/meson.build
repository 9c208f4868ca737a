foreach name : ['search', 'measure']
  program = executable('test_' + name, 'test_' + name + '.c', dependencies: api_harness_dep)
  foreach label, settings : api_devices
    test('tuning-@0@-@1@'.format(name, label), program, kwargs: settings, timeout: 300)
  endforeach
endforeach

records_program = executable(
  'test_records',
  ['test_records.c', '../api/harness.c'],
  c_args: '-Wno-unused-parameter',
  include_directories: '../api',
  dependencies: [jit_dep, failing_heap_dep, cmocka],
  link_language: 'cpp',
)
foreach label, settings : api_devices
  if label in ['cpu', 'sim-sm90']
    test('tuning-records-' + label, records_program, kwargs: settings, timeout: 300)
  endif
  if label in ['cpu', 'sim-sm90', 'gpu']
    test('tuning-command-' + label, find_program('test_command.py'), args: [cutile_command],
         kwargs: settings, timeout: 300)
  endif
endforeach
