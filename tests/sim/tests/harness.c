#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

uint32_t buffer[BUFFER_WORDS];
CUdeviceptr device_buffer;

static FILE *captured;
static int saved_output, saved_errors;

int open_simulator(void **state)
{
    (void)state;
    CUcontext context;
    unsetenv("CUTILE_SIM_ARCH");
    return cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxPushCurrent(context) ||
           cuMemAlloc(&device_buffer, sizeof buffer);
}

int close_simulator(void **state)
{
    (void)state;
    return cuMemFree(device_buffer) || cuCtxPopCurrent(NULL) || cuDevicePrimaryCtxRelease(0);
}

void configure(const char *variable, const char *value)
{
    assert_int_equal(value ? setenv(variable, value, 1) : unsetenv(variable), 0);
    assert_int_equal(cuInit(0), CUDA_SUCCESS);
}

void append(source *s, const char *format, ...)
{
    size_t used = strlen(s->text);
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(s->text + used, sizeof s->text - used, format, arguments);
    va_end(arguments);
    assert_true(used + (size_t)length < sizeof s->text);
}

void begin_capture(void)
{
    fflush(NULL);
    captured = tmpfile();
    saved_output = dup(STDOUT_FILENO);
    saved_errors = dup(STDERR_FILENO);
    if (!captured || saved_output < 0 || saved_errors < 0)
        abort();
    dup2(fileno(captured), STDOUT_FILENO);
    dup2(fileno(captured), STDERR_FILENO);
}

void end_capture(outcome *o)
{
    fflush(NULL);
    dup2(saved_output, STDOUT_FILENO);
    dup2(saved_errors, STDERR_FILENO);
    close(saved_output);
    close(saved_errors);
    ssize_t length = pread(fileno(captured), o->printed, sizeof o->printed - 1, 0);
    o->printed[length > 0 ? length : 0] = '\0';
    fclose(captured);
}

CUresult load_fragment(const fragment *f, CUmodule *module, CUfunction *kernel)
{
    int major = 0;
    cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 0);
    source s = {0};
    append(&s, ".version 8.4\n.target %s\n.address_size 64\n", major == 9 ? "sm_90a" : "sm_80");
    append(&s, ".extern .shared .align 1024 .b8 pool[];%s\n", f->before ? f->before : "");
    append(&s, "%s%s\nret;\n}\n",
           ".visible .entry test(.param .u64 buffer, .param .align 64 .b8 map[128]) {\n"
           ".reg .pred %p<8>, %first; .reg .b16 %h<8>; .reg .b32 %r<160>, %t, %b, %s, %st;\n"
           ".reg .b64 %d<8>, %g, %gt, %map;\n"
           "mov.u32 %t, %tid.x; mov.u32 %b, %ctaid.x; setp.eq.u32 %first, %t, 0;\n"
           "ld.param.u64 %g, [buffer]; mad.wide.u32 %gt, %t, 4, %g; mov.u32 %s, pool;\n"
           "mad.lo.u32 %st, %t, 4, %s; mov.u64 %map, map; cvta.param.u64 %map, %map;\n",
           f->body);
    CUresult result = cuModuleLoadData(module, s.text);
    return result == CUDA_SUCCESS ? cuModuleGetFunction(kernel, *module, "test") : result;
}

static CUresult launch(const fragment *f, CUfunction kernel)
{
    CUtensorMap map = f->map ? *f->map : (CUtensorMap){0};
    CUlaunchAttribute cluster = {.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                 .value.clusterDim = {f->cluster, 1, 1}};
    CUlaunchConfig config = {f->blocks ? f->blocks : 1,
                             1,
                             1,
                             f->threads ? f->threads : 32,
                             1,
                             1,
                             SHARED_BYTES,
                             NULL,
                             &cluster,
                             f->cluster != 0};
    cuFuncSetAttribute(kernel, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, SHARED_BYTES);
    cuMemcpyHtoD(device_buffer, buffer, sizeof buffer);
    CUresult result = cuLaunchKernelEx(&config, kernel, (void *[]){&device_buffer, &map}, NULL);
    if (result == CUDA_SUCCESS)
        cuMemcpyDtoH(buffer, device_buffer, sizeof buffer);
    return result;
}

outcome run_fragment(const fragment *f)
{
    CUmodule module;
    CUfunction kernel;
    begin_capture();
    outcome o = {.result = load_fragment(f, &module, &kernel)};
    if (o.result == CUDA_SUCCESS) {
        o.result = launch(f, kernel);
        cuModuleUnload(module);
    }
    end_capture(&o);
    return o;
}

void expect_success(const fragment *f)
{
    outcome o = run_fragment(f);
    if (o.result != CUDA_SUCCESS)
        fail_msg("error %d: %s", (int)o.result, o.printed);
}

void expect_text(const outcome *o, const char *text)
{
    if (!strstr(o->printed, text))
        fail_msg("expected '%s' in '%s'", text, o->printed);
}

void expect_fault(const fragment *f, CUresult result, const char *message)
{
    outcome o = run_fragment(f);
    expect_text(&o, message);
    assert_int_equal(o.result, result);
}

static void expect_line_needed(const fragment *f, const char *marker, const char *message)
{
    const char *start = marker, *end = strchrnul(message, '\n');
    while (start > f->body && start[-1] != '\n')
        start--;
    source body = {0}, expected = {0};
    append(&body, "%.*s%s", (int)(start - f->body), f->body, end);
    append(&expected, "%.*s", (int)(end - message), message);
    fragment mutant = *f;
    mutant.body = body.text;
    outcome o = run_fragment(&mutant);
    if (o.result == CUDA_SUCCESS || !strstr(o.printed, expected.text))
        fail_msg("without '%.*s', the simulator said '%s'", (int)(end - start), start, o.printed);
}

void expect_every_line_needed(const fragment *f)
{
    static const char marker[] = "// else ";
    static const char *const seeds[] = {"2", "3", "4", "5", NULL};
    static uint32_t input[BUFFER_WORDS];
    memcpy(input, buffer, sizeof buffer);
    assert_non_null(strstr(f->body, marker));
    for (size_t i = 0; i < COUNT(seeds); i++) {
        configure("CUTILE_SIM_SEED", seeds[i]);
        memcpy(buffer, input, sizeof buffer);
        for (const char *at = strstr(f->body, marker); at; at = strstr(at + 1, marker))
            expect_line_needed(f, at, at + strlen(marker));
        expect_success(f);
    }
}
