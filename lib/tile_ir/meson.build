tile_ir_lib = static_library(
  'ct_tile_ir',
  ['builder.c', 'clone.c', 'dead_code.c', 'expand.c', 'fold.c', 'hoist.c', 'ir.c',
   'merge_tensors.c', 'print.c', 'simplify.c', 'verify.c', 'widen_scan.c',
    'lookup.c'],
  dependencies: support_dep,
  pic: true,
)
tile_ir_dep = declare_dependency(link_with: tile_ir_lib, dependencies: support_dep)
