if not has_python
  subdir_done()
endif

foreach label, arguments : {
  'cpu': ['--device', 'cpu', '--count', '100'],
  'sim-sm90': ['--seed', '101', '--count', '100'],
  'gpu': ['--count', '2000', '--jobs', '16'],
}
  settings = api_devices[label]
  test('modelled-' + label, find_program('run.py'), args: [meson.project_build_root()] + arguments,
       kwargs: settings + {'env': python_environment + settings['env'],
                           'depends': [libcutile, settings.get('depends', [])]},
       is_parallel: label != 'gpu', timeout: 300)
endforeach
