test(
  'machine-builder',
  executable('test_builder', ['test_builder.c', 'programs.c'], dependencies: [machine_dep, cmocka]),
  env: {'PTXAS': ptxas.full_path()},
  timeout: 300,
)
