# Each program, and the devices that it runs on.
gpus = ['sim-sm90', 'sim-sm80', 'gpu', 'gpu-sm80']
foreach name, labels : {'errors': ['cpu'], 'functions': gpus, 'kernels': gpus,
                        'per_thread': gpus + 'cpu'}
  program = executable('test_' + name, 'test_' + name + '.c', dependencies: api_harness_dep)
  foreach label : labels
    test('cuda-@0@-@1@'.format(name, label), program, kwargs: api_devices[label], timeout: 300)
  endforeach
endforeach

listener = shared_module('nvtx_listener', 'nvtx_listener.c', dependencies: cuda_include_dep)
program = executable('test_ranges', 'test_ranges.c', dependencies: [api_harness_dep, libdl])
foreach label : ['cpu', 'sim-sm90', 'gpu']
  test('cuda-ranges-' + label, program, args: listener, kwargs: api_devices[label])
endforeach
