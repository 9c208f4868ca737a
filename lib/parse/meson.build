parse_sources = files(
  'auto_widths.c',
  'imports.c',
  'lower_combiner.c', 'lower_initialiser.c', 'lower_struct.c', 'lower_table.c',
  'parse_struct.c', 'struct_layout.c',
  'builtins.c', 'distinct.c', 'fork.c', 'habits.c', 'instrument.c', 'lexer.c', 'lower_access.c',
  'lower_builtin.c', 'lower_call.c', 'lower_expression.c', 'lower_kernel.c', 'lower_loop.c',
  'lower_print.c', 'lower_reduction.c', 'lower_statement.c', 'lower_threads.c', 'lowering.c',
  'hidden_types.c',
  'lower_top.c',
  'optional.c',
  'number.c', 'parse_definition.c',
  'parse_expression.c', 'parse_statement.c', 'parser.c', 'report.c', 'resolve.c', 'segments.c',
  'slow_paths.c', 'types.c', 'unit.c',
)
parse_lib = static_library(
  'ct_parse',
  parse_sources,
  dependencies: tile_ir_dep,
  gnu_symbol_visibility: 'hidden',
  pic: true,
)
parse_dep = declare_dependency(link_with: parse_lib, dependencies: tile_ir_dep)
