bench_cases_dep = declare_dependency(
  link_with: static_library('bench_cases', 'cases.c', 'failure.c', 'noise.c', 'workload.c',
                            dependencies: cutile_dep),
  include_directories: '.',
  dependencies: [cutile_dep, libm],
)
bench_kernels = meson.current_source_dir() / 'kernels'

cutile_bench = executable(
  'cutile-bench',
  files('ceiling.c', 'check.c', 'cublas_peer.c', 'driver.c', 'main.c', 'operands.c', 'options.c',
        'report.c', 'session.c', 'timing.c'),
  dependencies: [bench_cases_dep, cuda_include_dep, libdl],
)

cutile_embedding = executable(
  'cutile-embedding',
  files('cublas_peer.c', 'driver.c', 'embedding.c', 'operands.c', 'timing.c'),
  dependencies: [bench_cases_dep, cuda_include_dep, libdl],
)
