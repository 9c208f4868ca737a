/* What was decided for a variant, for those who explain it. It lives in the compilation. */
#ifndef CT_CODEGEN_ACCOUNT_H
#define CT_CODEGEN_ACCOUNT_H

#include "codegen/per_thread/thread_plan.h"
#include "codegen/plan/plan.h"

/* One of the two is NULL. */
struct ct_account {
    const ct_plan *plan;
    const ct_thread_plan *thread_plan;
};

#endif
