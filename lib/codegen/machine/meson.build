# Only what is reached once unused sections are dropped. Meson puts them all in one link group.
mlir_archives = []
foreach name : [
  'Analysis', 'ArithDialect', 'ArithUtils', 'AsmParser', 'BuiltinToLLVMIRTranslation',
  'BytecodeReader', 'BytecodeWriter', 'CAPIGPU', 'CAPIIR', 'CAPILLVM', 'CAPINVVM', 'CAPITarget',
  'CallInterfaces', 'CastInterfaces', 'ControlFlowDialect', 'ControlFlowInterfaces',
  'ConvertToLLVMPass', 'DLTIDialect', 'DataLayoutInterfaces', 'DialectUtils', 'FuncDialect',
  'FunctionInterfaces', 'GPUDialect', 'GPUToGPURuntimeTransforms', 'GPUToLLVMIRTranslation',
  'GPUToNVVMTransforms', 'GPUTransforms', 'GPUUtils', 'IR', 'InferIntRangeCommon',
  'InferIntRangeInterface', 'InferTypeOpInterface', 'LLVMCommonConversion', 'LLVMDialect',
  'LLVMIRTransforms', 'LLVMToLLVMIRTranslation', 'MathDialect', 'MemOpInterfaces', 'MemRefDialect',
  'MemorySlotInterfaces', 'NVGPUToNVVM', 'NVVMDialect', 'NVVMToLLVMIRTranslation', 'PDLDialect',
  'PDLInterpDialect', 'PDLToPDLInterp', 'Pass', 'Presburger', 'ReconcileUnrealizedCasts', 'Rewrite',
  'RewritePDL', 'ShapedOpInterfaces', 'SideEffectInterfaces', 'Support', 'TargetLLVMIRExport',
  'TransformUtils', 'UBDialect', 'VectorDialect', 'VectorTransforms', 'VectorUtils',
  'ViewLikeInterface',
]
  mlir_archives += llvm_libdir / 'libMLIR@0@.a'.format(name)
endforeach
llvm_archives = run_command(
  llvm_config, '--link-static', '--libfiles', 'nvptx', 'passes', 'linker', 'bitreader',
  check: true,
).stdout().split()

machine_lib = static_library(
  'ct_machine',
  [
    'arith.c', 'cast.c', 'control.c', 'debug_info.c', 'extern.c', 'fast_math.c', 'float.c',
    'graph.c', 'inline_ptx.c', 'integer.c', 'loop_flags.c', 'memory.c', 'mlir.c', 'narrow_float.c',
    'nibble.c', 'pack.c', 'registration.cpp', 'source.c', 'table.c', 'tensor_core.c', 'threads.c',
    'toolchain.c',
  ],
  c_args: ['-isystem', llvm_includedir, '-DCT_LIBDEVICE_PATH="@0@"'.format(cuda_libdevice)],
  cpp_args: ['-isystem', llvm_includedir,  '-fno-sanitize=all', '-g0', '-DNDEBUG'],
  dependencies: [ptx_dep, threads],
  pic: true,
)
machine_dep = declare_dependency(
  link_with: machine_lib,
  link_args: ['-Wl,--gc-sections'] + mlir_archives + llvm_archives,
  dependencies: [ptx_dep, threads, libdl, cc.find_library('z'), cc.find_library('zstd')],
)
