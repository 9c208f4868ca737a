cmocka = dependency('cmocka')

foreach suite : ['support', 'tile_ir', 'partition', 'cpu', 'sim', 'api', 'parse', 'machine',
                 'codegen', 'generated', 'tuning', 'embedding', 'bench', 'python', 'kernels', 'llm']
  subdir(suite)
endforeach
