# Each program, its arguments, and the devices that it runs on.
every_kind = ['cpu', 'sim-sm90', 'sim-sm80', 'gpu']
programs = []
foreach name, labels : {'streams': every_kind, 'artifacts': every_kind, 'cache': ['sim-sm90'],
                        'drivers': ['sim-sm90'], 'invariance': every_kind,
                        'threads': ['cpu', 'sim-sm90', 'gpu']}
  program = executable('test_' + name, 'test_' + name + '.c',
                       dependencies: [api_harness_dep, libdl])
  programs += [[name, program, [], labels]]
endforeach

serving_program = executable(
  'test_serving',
  ['test_serving.c', '../api/harness.c'],
  c_args: '-Wno-unused-parameter',
  include_directories: '../api',
  dependencies: [jit_dep, failing_heap_dep, cmocka],
  link_language: 'cpp',
)
programs += [['serving', serving_program, [], ['cpu', 'sim-sm90']]]

choices_program = executable(
  'test_choices',
  ['test_choices.c', '../api/harness.c'],
  c_args: '-Wno-unused-parameter',
  link_args: '-Wl,--wrap=pthread_mutex_lock',
  include_directories: '../api',
  dependencies: [jit_dep, failing_heap_dep, cmocka, libdl],
  link_language: 'cpp',
)
programs += [['choices', choices_program, [libcutile_rt], ['cpu', 'sim-sm90', 'sim-sm80']]]

build_stored = [cutile_command, 'build', files('stored/version1.tile'), '-D', 'N=64', '--exact']
typed_header = custom_target(
  output: 'typed.h',
  command: [build_stored, '-D', 'T=f32,f16', '--ptxas', ptxas, '--header', '@OUTPUT@'],
)
small_artifact = custom_target(
  output: 'small.cutile',
  command: [build_stored, 'pair_sums', '--arch', 'sm_80', '-o', '@OUTPUT@'],
)
runtime_program = executable(
  'test_runtime',
  ['test_runtime.c', typed_header],
  c_args: '-Wno-unused-parameter',
  dependencies: [cutile_rt_dep, xxhash_header, cmocka],
)
programs += [['runtime', runtime_program,
              [files('stored/version1.cutile'), small_artifact,
               files('stored/version1_threads.cutile')],
              ['sim-sm90', 'sim-sm80', 'gpu']]]

foreach entry : programs
  foreach label : entry[3]
    test('embedding-@0@-@1@'.format(entry[0], label), entry[1], args: entry[2],
         kwargs: api_devices[label], timeout: 300)
  endforeach
endforeach

if assembler_root != ''
  program = executable('test_machine_code', 'test_machine_code.c',
                       dependencies: [api_harness_dep, libdl])
  foreach label : ['sim-sm90', 'sim-sm80', 'gpu', 'gpu-sm80']
    test('embedding-machine-code-' + label, program, args: assembler_plugin, kwargs: api_devices[label],
         timeout: 120)
  endforeach
endif

test('embedding-build', find_program('test_build.py'),
     args: [cutile_command, libcutile_rt, ptxas.full_path(), get_option('b_sanitize')],
     suite: 'api', timeout: 120)
test('embedding-cublas-gpu', cutile_embedding, args: 'graph', suite: 'gpu', timeout: 120)
