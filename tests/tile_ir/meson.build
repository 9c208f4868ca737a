rig_dep = declare_dependency(
  link_with: static_library('rig', 'rig.c', dependencies: [cpu_dep, testing_dep]),
  include_directories: include_directories('.'),
  dependencies: [cpu_dep, testing_dep],
)

foreach name : ['builder', 'expand', 'passes']
  test(
    name,
    executable('test_' + name, 'test_' + name + '.c', dependencies: rig_dep),
    suite: 'tile_ir',
    timeout: 120,
  )
endforeach
