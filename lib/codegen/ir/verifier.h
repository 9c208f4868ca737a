/* Shared by the parts of the verifier. */
#ifndef CT_CODEGEN_IR_VERIFIER_H
#define CT_CODEGEN_IR_VERIFIER_H

#include "codegen/ir/gpu_ir.h"

typedef struct {
    const ct_gpu_kernel *g;
    ct_ir_level level;
    const char *pass;
} ct_verifier;

void ct_require_rule(const ct_verifier *v, const ct_op *op, bool holds, const char *rule);
/* Each stage is acquired, read and released once on every path. */
void ct_verify_stages(const ct_verifier *v);
/* Nothing is touched before the wgmma, or the cp.async, that uses it has been waited for. */
void ct_verify_mma_waits(const ct_verifier *v);
void ct_verify_copies(const ct_verifier *v);
/* No role starts or ends too early, and named barriers come in pairs. */
void ct_verify_roles(const ct_verifier *v);
/* A split tile's effects happen once, and its exchange has its memory to itself. */
void ct_verify_split(const ct_verifier *v);

#endif
