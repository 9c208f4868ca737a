cmocka = dependency('cmocka')

foreach suite : ['support', 'tile_ir', 'partition', 'cpu', 'sim', 'api', 'parse', 'simt',
                 'machine', 'codegen', 'passes', 'generated', 'tuning', 'embedding', 'python',
                 'bench', 'modelled', 'cuda', 'tools', 'kernels', 'targets', 'llm']
  subdir(suite)
endforeach

# No test may use the user's own cache.
add_test_setup('isolated', is_default: true,
               env: {'CUTILE_CACHE_DIR': meson.project_build_root() / 'cache'})
