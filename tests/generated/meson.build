comparison_dep = declare_dependency(
  link_with: static_library('comparison', 'compare.c', 'program.c',
                            include_directories: internal_includes, dependencies: testing_dep),
  include_directories: internal_includes,
  dependencies: [cutile_dep, testing_dep],
)

generated_kernels = executable(
  'generated-kernels',
  'aggregates.c',
  'choices.c', 'collectives.c', 'expressions.c', 'kernel.c', 'main.c', 'positions.c',
  'segments.c', 'shared.c', 'softmax.c', 'statements.c', 'tensors.c', 'threads.c', 'values.c',
  'pipelines/accumulators.c', 'pipelines/attention.c', 'pipelines/kernel.c', 'pipelines/loops.c',
  'pipelines/operands.c', 'pipelines/products.c', 'pipelines/sizes.c', 'pipelines/auto_widths.c',
  dependencies: comparison_dep,
)

foreach arch, first_seed : {'80': '1001', '90': '1'}
  test(
    'generated-sim-sm' + arch,
    generated_kernels,
    args: ['--seed', first_seed, '--count', '100'],
    kwargs: api_devices['sim-sm' + arch],
    timeout: 900,
  )
  test(
    'generated-pipelines-sim-sm' + arch,
    generated_kernels,
    args: ['--pipelines', '--seed', '3001', '--count', '100'],
    kwargs: api_devices['sim-sm' + arch],
    timeout: 900,
  )
  test(
    'generated-simt-sim-sm' + arch,
    generated_kernels,
    args: ['--simt', '--seed', first_seed, '--count', '60', '--ptxas', ptxas.full_path()],
    kwargs: api_devices['sim-sm' + arch],
    timeout: 900,
  )
  test(
    'generated-assembly-sm' + arch,
    generated_kernels,
    args: ['--seed', '2001', '--count', '20', '--ptxas', ptxas.full_path()],
    kwargs: api_devices['sim-sm' + arch],
    timeout: 900,
  )
endforeach

foreach label, arguments : {
  'gpu': ['--seed', '1', '--count', '1050'],
  'gpu-sm80': ['--seed', '2001', '--count', '300', '--arch', '80'],
  'pipelines-gpu': ['--pipelines', '--seed', '3001', '--count', '600'],
  'simt-gpu': ['--simt', '--seed', '1', '--count', '600'],
}
  test('generated-' + label, generated_kernels, args: arguments + ['--jobs', '16'], suite: 'gpu',
       is_parallel: false, timeout: 300)
endforeach

test_large = executable('test_large', 'test_large.c', dependencies: api_harness_dep)
test_cases = executable('test_cases', 'test_cases.c',
                        dependencies: [api_harness_dep, comparison_dep])
foreach label, settings : api_devices
  if label not in ['cpu', 'gpu-sm80']
    assembler = label == 'gpu' ? {} : {'CUTILE_TEST_PTXAS': ptxas.full_path()}
    test('generated-cases-' + label, test_cases, timeout: 300,
         kwargs: settings + {'env': settings['env'] + assembler})
  endif
  if label != 'cpu'
    test('large-tensors-' + label, test_large, kwargs: settings, timeout: 300)
  endif
endforeach
