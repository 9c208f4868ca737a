if not has_python
  subdir_done()
endif

foreach label, settings : api_devices
  if label != 'gpu-sm80'
    test('llm-' + label, python_runner,
         args: ['-p', 'harness', label == 'cpu' ? 'tests/llm' : 'tests/llm/test_engine.py'],
         env: settings['env'] + python_environment + {
           'PYTHONPATH': harness_path,
           'CUTILE_LLM': llm_command.full_path(),
         },
         depends: [python_package, llm_command, settings.get('depends', [])],
         suite: label == 'gpu' ? 'gpu' : 'llm', timeout: 900)
  endif
endforeach
