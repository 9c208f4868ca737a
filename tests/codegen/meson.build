check_assembly = find_program('check-assembly')
foreach arch : ['sm_80', 'sm_86', 'sm_87', 'sm_89', 'sm_90', 'sm_100', 'sm_120']
  test('assembly-' + arch, check_assembly, suite: ['codegen', 'slow'], timeout: 300,
       args: [cutile_command, ptxas.full_path(), 'bench', bench_kernels, arch])
  test('assembly-library-' + arch, check_assembly, suite: ['codegen', 'slow'], timeout: 600,
       args: [cutile_command, ptxas.full_path(), 'library', meson.project_source_root() / 'kernels',
              arch])
endforeach
test('assembly-probes', check_assembly, suite: ['codegen', 'slow'], timeout: 300,
     args: [cutile_command, ptxas.full_path(), 'probes', meson.current_source_dir(), 'sm_90'])
foreach arch : ['sm_80', 'sm_90', 'sm_120']
  test('assembly-segments-' + arch, check_assembly, suite: ['codegen', 'slow'], timeout: 300,
       args: [cutile_command, ptxas.full_path(), 'segments',
              meson.project_source_root() / 'tests/kernels', arch])
endforeach

test_fast_paths = executable('test_fast_paths', 'test_fast_paths.c',
                             dependencies: [api_harness_dep, cuda_include_dep, libdl])
foreach label, settings : api_devices
  if label != 'cpu'
    # With four multiprocessors, the simulator has room for whole multicast clusters.
    test('codegen-fast-paths-' + label, test_fast_paths, timeout: 300,
         kwargs: settings + {'env': settings['env'] + {'CUTILE_SIM_SMS': '4'}})
  endif
endforeach
