program = executable('test_targets', 'test_targets.c', dependencies: api_harness_dep)
simulated = api_devices['sim-sm90']
test('targets-sim', program, timeout: 300,
     kwargs: simulated + {'env': simulated['env'] + {'CUTILE_SIM_DRIVER': '12090'}})
test('targets-gpu', program, kwargs: api_devices['gpu'], timeout: 300)

# Every suite runs the code for sm_80 and sm_90. The other rows get what depends on the row: products,
# attention and generated kernels. The simulator plays each GPU; a Hopper card runs each row's code.
library_tests = ['-p', 'harness', '-k', 'linear or gated or fp8 or int4 or causal or decode',
                 'tests/kernels/test_products.py', 'tests/kernels/test_quantised.py',
                 'tests/kernels/test_attention.py']
foreach arch : ['86', '87', '89', '100', '120']
  # With four multiprocessors, the simulator has room for multicast clusters.
  devices = {
    'sim': simulated + {'env': simulated['env'] + {'CUTILE_SIM_ARCH': 'sm_' + arch,
                                                   'CUTILE_SIM_SMS': '4'},
                        'suite': ['sim', 'slow']},
    'gpu': {'suite': 'gpu', 'env': {'CUTILE_TEST_DEVICE': 'cuda', 'CUTILE_TEST_ARCH': arch}},
  }
  foreach label, settings : devices
    name = 'targets-@0@-sm@1@-'.format(label, arch)
    amount = label == 'gpu' ? ['--count', '100', '--jobs', '16'] : ['--count', '15', '--ptxas', ptxas.full_path()]
    test(name + 'generated', generated_kernels, kwargs: settings, timeout: 900,
         args: ['--seed', arch + '001', '--arch', arch] + amount, is_parallel: label != 'gpu')
    # sm_87 has the instructions and shared memory of sm_80.
    if arch == '87'
      continue
    endif
    test(name + 'fast-paths', test_fast_paths, kwargs: settings, timeout: 300)
    if has_python
      test(name + 'library', python_runner, args: library_tests, suite: settings['suite'],
           env: settings['env'] + python_environment + {'PYTHONPATH': harness_path},
           depends: [python_package, settings.get('depends', [])], timeout: 900)
    endif
  endforeach
endforeach
