subdir('ptx')
subdir('machine')
subdir('analysis')
subdir('ir')
subdir('choose')
subdir('cost')
subdir('passes')
subdir('lower')
subdir('explain')

codegen_lib = static_library(
  'ct_codegen',
  files('generate.c'),
  analysis_sources,
  ir_sources,
  choose_sources,
  cost_sources,
  passes_sources,
  lower_sources,
  explain_sources,
  dependencies: [tile_ir_dep, machine_dep],
  pic: true,
)
codegen_dep = declare_dependency(link_with: codegen_lib, dependencies: [tile_ir_dep, machine_dep])
