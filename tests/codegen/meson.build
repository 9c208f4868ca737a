test_assembly = executable('test_assembly', 'test_assembly.c',
                           dependencies: [bench_cases_dep, cmocka])
assembled_cases = ['main', 'layernorm/65536x4096']
foreach arch : ['80', '90']
  test('assembly_sm_' + arch, test_assembly, suite: 'codegen', timeout: 120,
       args: [ptxas.full_path(), bench_kernels, arch] + assembled_cases)
endforeach

test_fast_paths = executable('test_fast_paths', 'test_fast_paths.c',
                             dependencies: [api_harness_dep, cuda_include_dep, libdl])
foreach label, settings : api_devices
  if label != 'cpu'
    # With four multiprocessors, the simulator has room for whole teams.
    test('codegen-fast-paths-' + label, test_fast_paths, timeout: 300,
         kwargs: settings + {'env': settings['env'] + {'CUTILE_SIM_SMS': '4'}})
  endif
endforeach
