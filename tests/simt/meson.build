threads_program = executable('test_threads', ['test_threads.c', case_sources],
                             dependencies: api_harness_dep)
foreach label, settings : api_devices
  test('simt-threads-' + label, threads_program, kwargs: settings,
       workdir: meson.current_source_dir(), timeout: 300)
endforeach

test(
  'simt-checks',
  executable('test_checks', ['test_checks.c', case_sources], dependencies: api_harness_dep),
  suite: 'cpu',
  workdir: meson.current_source_dir(),
)
