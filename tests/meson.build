cmocka = dependency('cmocka')

foreach suite : ['support', 'tile_ir', 'parse', 'partition', 'cpu', 'machine', 'sim', 'api',
                 'codegen', 'generated', 'bench']
  subdir(suite)
endforeach
