cmocka = dependency('cmocka')

foreach suite : ['support', 'tile_ir', 'parse', 'partition', 'cpu', 'sim', 'api', 'machine',
                 'codegen', 'generated', 'bench']
  subdir(suite)
endforeach
