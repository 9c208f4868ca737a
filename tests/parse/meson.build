foreach name : ['auto', 'diagnostics', 'limits', 'lowering']
  program = executable(
    'test_' + name,
    ['test_' + name + '.c', 'cases.c', 'front_end.c'],
    dependencies: [parse_dep, cmocka, threads, failing_heap_dep],
  )
  test('parse-' + name, program, suite: 'parse', workdir: meson.current_source_dir(), timeout: 300)
endforeach

test(
  'parse-docs',
  executable('test_docs', ['test_docs.c', 'cases.c'], dependencies: api_harness_dep),
  suite: 'parse',
  workdir: meson.project_source_root(),
)

case_sources = files('cases.c', 'launching.c')
meaning = executable('test_meaning', ['test_meaning.c', case_sources], dependencies: api_harness_dep)
foreach label, settings : api_devices
  test('parse-meaning-' + label, meaning, kwargs: settings, workdir: meson.current_source_dir(),
       timeout: 300)
endforeach
