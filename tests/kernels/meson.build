if not has_python
  subdir_done()
endif

harness_path = ':'.join([python_path, meson.project_source_root() / 'tests/python',
                         meson.current_source_dir()])
foreach label, settings : api_devices
  suites = label == 'cpu' ? ['kernels'] : ['kernels', 'slow']
  test('kernels-' + label, python_runner, args: ['-p', 'harness', 'tests/kernels'],
       env: settings['env'] + python_environment + {
         'PYTHONPATH': harness_path,
         'CUTILE_COMMAND': cutile_command.full_path(),
       },
       depends: [python_package, cutile_command, settings.get('depends', [])],
       suite: label.startswith('gpu') ? ['gpu'] : suites, timeout: 900)
endforeach
