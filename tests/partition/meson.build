proof_test_deps = [partition_dep, parse_dep, testing_dep]

foreach name : ['groups', 'ownership', 'threads', 'work']
  test(
    name,
    executable(
      'test_' + name,
      ['test_@0@.c'.format(name), 'prove_source.c'],
      dependencies: proof_test_deps + failing_heap_dep,
    ),
    suite: 'partition',
    timeout: 300,
  )
endforeach

test(
  'brute force',
  executable(
    'test_brute_force',
    ['test_brute_force.c', 'index_generate.c', 'index_print.c', 'index_run.c', 'prove_source.c',
     'swizzle_generate.c', 'thread_generate.c', 'thread_run.c'],
    dependencies: proof_test_deps,
  ),
  suite: 'partition',
  timeout: 300,
)
