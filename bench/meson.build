bench_dependencies = [tools_common_dep, cutile_dep, libm]
bench_lib = static_library('bench', files('cublas_peer.c', 'operands.c', 'noise.c', 'workload.c'),
                           dependencies: bench_dependencies)
bench_kernels = meson.current_source_dir() / 'kernels'

cutile_bench = executable(
  'cutile-bench',
  files('cases.c', 'check.c', 'main.c', 'options.c', 'report.c', 'session.c'),
  link_with: bench_lib,
  dependencies: bench_dependencies,
)

cutile_embedding = executable('cutile-embedding', 'embedding.c', link_with: bench_lib,
                              dependencies: bench_dependencies)

# For bench/model/fit.py. It needs the library's insides, so it holds a copy of them.
model_library = shared_module('cutile-model', 'model/estimates.c', dependencies: jit_dep,
                              link_args: ['-Wl,--gc-sections', '-Wl,--exclude-libs,ALL'],
                              link_language: 'cpp')
