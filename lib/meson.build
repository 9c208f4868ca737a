# Each layer is a static library with a dependency object, `NAME_dep`, so that its tests link alone.
foreach layer : ['support', 'tile_ir', 'parse', 'partition', 'cpu', 'codegen', 'runtime', 'jit']
  subdir(layer)
endforeach
