failing_heap_dep = declare_dependency(
  sources: files('failing_heap.c'),
  include_directories: include_directories('.'),
  link_args: ['-Wl,--wrap=ct_heap_alloc', '-Wl,--wrap=ct_heap_free'],
)

testing_dep = declare_dependency(
  include_directories: include_directories('.'),
  dependencies: [cmocka, libm],
)

foreach name : ['arith', 'compilation', 'convert']
  test(
    name,
    executable('test_' + name, 'test_' + name + '.c',
               dependencies: [support_dep, testing_dep, failing_heap_dep]),
    suite: 'support',
  )
endforeach
