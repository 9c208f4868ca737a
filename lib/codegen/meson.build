subdir('machine')

codegen_lib = static_library(
  'ct_codegen',
  files(
    'generate.c',
    'plan/access.c', 'plan/assign.c', 'plan/bind.c', 'plan/deferred_sums.c', 'plan/dots.c',
    'plan/early_loads.c', 'plan/facts.c', 'plan/group_blocks.c', 'plan/items.c', 'plan/layout.c', 'plan/linear.c', 'plan/overlaps.c', 'plan/queries.c', 'plan/scores.c',
    'plan/ranges.c', 'plan/rewrite_dots.c', 'plan/shared_memory.c', 'plan/staged_stores.c', 'plan/streams.c',
    'plan/threads.c',
    'emit/address.c', 'emit/calls.c', 'emit/carried.c', 'emit/control.c', 'emit/debug.c', 'emit/dot_fma.c',
    'emit/dot_mma.c', 'emit/dot_wgmma.c', 'emit/exchange.c', 'emit/flight.c', 'emit/global.c',
    'emit/grid.c', 'emit/loops.c', 'emit/operands.c', 'emit/ordering.c', 'emit/panel.c', 'emit/points.c',
    'emit/producer.c', 'emit/reduce.c', 'emit/ring.c', 'emit/scores.c', 'emit/staged_store.c', 'emit/teams.c', 'emit/unload.c', 'emit/values.c',
  ),
  dependencies: [tile_ir_dep, machine_dep],
  pic: true,
)
codegen_dep = declare_dependency(link_with: codegen_lib, dependencies: [tile_ir_dep, machine_dep])
