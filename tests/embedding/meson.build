foreach name : ['streams', 'artifacts']
  program = executable('test_' + name, 'test_' + name + '.c', dependencies: api_harness_dep)
  foreach label, settings : api_devices
    if label != 'gpu-sm80'
      test('embedding-@0@-@1@'.format(name, label), program, kwargs: settings, timeout: 300)
    endif
  endforeach
endforeach

test('embedding-cublas-gpu', cutile_embedding, args: 'graph', suite: 'gpu', timeout: 120)
