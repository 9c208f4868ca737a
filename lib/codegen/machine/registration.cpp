#include "codegen/machine/toolchain.h"

#include <llvm/Support/ErrorHandling.h>
#include <mlir/CAPI/IR.h>
#include <mlir/CAPI/Pass.h>
#include <mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h>
#include <mlir/Conversion/ReconcileUnrealizedCasts/ReconcileUnrealizedCasts.h>
#include <mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h>
#include <mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h>
#include <new>

void ct_mlir_register_translations(MlirDialectRegistry registry)
{
    mlir::registerBuiltinDialectTranslation(*unwrap(registry));
    mlir::registerGPUDialectTranslation(*unwrap(registry));
    mlir::registerLLVMDialectTranslation(*unwrap(registry));
    mlir::registerNVVMDialectTranslation(*unwrap(registry));
}

void ct_mlir_add_gpu_lowering(MlirPassManager passes)
{
    mlir::ConvertGpuOpsToNVVMOpsOptions options;
    options.indexBitwidth = 32;
    unwrap(passes)->addPass(mlir::createConvertGpuOpsToNVVMOps(options));
    unwrap(passes)->addPass(mlir::createReconcileUnrealizedCastsPass());
}

bool ct_catch_bad_alloc(void (*step)(void *), void *data)
{
    try {
        step(data);
        return true;
    } catch (const std::bad_alloc &) {
        return false;
    }
}

void ct_llvm_on_exhausted_memory(void (*handler)(void *, const char *, bool))
{
    llvm::install_bad_alloc_error_handler(handler);
}
