test_assembly = executable('test_assembly', 'test_assembly.c',
                           dependencies: [bench_cases_dep, cmocka])
assembled_cases = ['main', 'layernorm/65536x4096']
foreach arch : ['80', '90']
  test('assembly_sm_' + arch, test_assembly, suite: 'codegen', timeout: 120,
       args: [ptxas.full_path(), bench_kernels, arch] + assembled_cases)
endforeach
