# Each program, and the devices that it runs on.
gpus = ['sim-sm90', 'sim-sm80', 'gpu', 'gpu-sm80']
foreach name, labels : {'errors': ['cpu'], 'functions': gpus, 'kernels': gpus}
  program = executable('test_' + name, 'test_' + name + '.c', dependencies: api_harness_dep)
  foreach label : labels
    test('cuda-@0@-@1@'.format(name, label), program, kwargs: api_devices[label], timeout: 300)
  endforeach
endforeach
