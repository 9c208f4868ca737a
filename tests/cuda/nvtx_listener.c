/* A tool for NVTX to load. It writes the ranges down, as in "cutile: outer(inner())". */
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>

#include <stdio.h>
#include <string.h>

#define EXPORTED __attribute__((visibility("default")))

EXPORTED char heard[4096];
EXPORTED int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table);

static void write_down(const char *text, const char *mark)
{
    size_t length = strlen(heard);
    snprintf(heard + length, sizeof heard - length, "%s%s", text, mark);
}

static nvtxDomainHandle_t create_domain(const char *name)
{
    write_down(name, ": ");
    return (nvtxDomainHandle_t)heard;
}

static int push(nvtxDomainHandle_t domain, const nvtxEventAttributes_t *range)
{
    write_down(domain == (nvtxDomainHandle_t)heard ? range->message.ascii : "stray", "(");
    return 0;
}

static int pop(nvtxDomainHandle_t domain)
{
    write_down(domain == (nvtxDomainHandle_t)heard ? "" : "stray", ")");
    return 0;
}

int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_table)
{
    const NvtxExportTableCallbacks *callbacks = get_table(NVTX_ETID_CALLBACKS);
    NvtxFunctionTable table;
    unsigned size;
    if (!callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size))
        return 0;
    *table[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)create_domain;
    *table[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push;
    *table[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)pop;
    return 1;
}
