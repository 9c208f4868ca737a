# The simulator is never installed, so it may use all of this processor.
sim_arguments = ['-fno-strict-aliasing', '-fno-math-errno', '-fno-trapping-math',
                 cc.get_supported_arguments('-march=native')]

sim_driver = shared_library(
  'cuda',
  files(
    'driver/device.c', 'driver/launch.c', 'driver/memory.c', 'driver/module.c', 'driver/stream.c',
    'driver/tensor_map.c',
    'isa/access.c', 'isa/barrier.c', 'isa/compare.c', 'isa/control.c', 'isa/convert.c',
    'isa/copy.c', 'isa/float.c', 'isa/formats.c', 'isa/integer.c', 'isa/matrix.c',
    'isa/mbarrier.c', 'isa/move.c', 'isa/tma.c', 'isa/warp.c', 'isa/wgmma.c',
    'ptx/decode.c', 'ptx/lexer.c', 'ptx/link.c', 'ptx/module.c', 'ptx/program.c',
    'ptx/statement.c', 'ptx/types.c',
    'run/address.c', 'run/launch.c', 'run/memory.c', 'run/race.c', 'run/warp.c',
  ),
  soversion: '1',
  c_args: sim_arguments,
  dependencies: [cuda_include_dep, libm, threads],
  override_options: ['optimization=3'],
)
sim_dir = meson.current_build_dir()

sim_harness = static_library(
  'sim_harness',
  files('tests/harness.c', 'isa/formats.c', 'ptx/types.c'),
  dependencies: [cuda_include_dep, cmocka],
)

foreach name : ['driver', 'faults', 'layouts', 'values']
  test(
    'simulator ' + name,
    executable('test_' + name, 'tests/test_' + name + '.c', link_with: [sim_harness, sim_driver],
               dependencies: [cuda_include_dep, cmocka, libm]),
    env: {'LD_LIBRARY_PATH': sim_dir},
    suite: 'sim',
  )
endforeach

test(
  'simulator omissions',
  executable('test_omissions', 'tests/test_omissions.c', link_with: [sim_harness, sim_driver],
             dependencies: [cutile_dep, cuda_include_dep, cmocka, libm]),
  env: {'LD_LIBRARY_PATH': sim_dir},
  suite: 'sim',
  timeout: 300,
)
