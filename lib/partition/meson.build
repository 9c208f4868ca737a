# Distributions build libisl.a without PIC, so isl is linked as a shared library.
isl = [dependency('isl'), dependency('gmp')]

partition_lib = static_library(
  'ct_partition',
  ['cases.c', 'conflict.c', 'contract.c', 'coverage.c', 'dependence.c', 'divergence.c',
   'footprints.c', 'groups.c', 'growth.c', 'hull.c', 'integer.c', 'lemmas.c', 'linear.c', 'logic.c',
   'multiply.c', 'operators.c', 'ownership.c', 'paths.c', 'products.c', 'proofs.c', 'prover.c', 'races.c',
   'replay.c', 'side.c', 'solver.c', 'translate.c', 'work.c'],
  dependencies: [tile_ir_dep, support_dep, isl],
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
partition_dep = declare_dependency(
  link_with: partition_lib,
  dependencies: [tile_ir_dep, support_dep, isl],
)
