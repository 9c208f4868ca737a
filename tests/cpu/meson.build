test(
  'cpu',
  executable('test_cpu', 'test_cpu.c', dependencies: [rig_dep, failing_heap_dep]),
  suite: 'cpu',
  timeout: 120,
)
