/* `cutile run`: .npy files to tensors, one launch, and tensors back to files. */
#include "command.h"
#include "files.h"
#include "npy.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct {
    const cutile_parameter *parameter;
    const char *value; /* from NAME=VALUE */
    npy_array input;
    cutile_tensor tensor;
    output_file output;
} argument;

typedef struct {
    session *s;
    size_t count;
    argument *arguments;
    cutile_arg *args;
    cutile_plan *plan;
} launch;

static bool is_read(const argument *a)
{
    return a->parameter->mode != CUTILE_SCALAR && a->parameter->mode != CUTILE_OUT;
}

static bool is_written(const argument *a)
{
    return a->parameter->mode != CUTILE_SCALAR && a->parameter->mode != CUTILE_IN;
}

static exit_status match_operand(const launch *l, const char *operand)
{
    size_t length = strcspn(operand, "=");
    if (!operand[length] || !operand[length + 1])
        return complain(MISUSED, "expected NAME=VALUE, not '%s'", operand);
    for (size_t p = 0; p < l->count; p++) {
        argument *a = &l->arguments[p];
        if (strncmp(operand, a->parameter->name, length) != 0 || a->parameter->name[length])
            continue;
        if (a->value)
            return complain(MISUSED, "'%s' is given twice", a->parameter->name);
        a->value = operand + length + 1;
        return SUCCEEDED;
    }
    return complain(MISUSED, "'%s' has no parameter '%.*s'; generics and extents are set with -D",
                    cutile_kernel_signature(l->s->kernel)->name, (int)length, operand);
}

static exit_status match_operands(const launch *l, const command_line *line)
{
    for (int i = 2; i < line->operand_count; i++)
        TRY(match_operand(l, line->operands[i]));
    for (size_t p = 0; p < l->count; p++) {
        const cutile_parameter *parameter = l->arguments[p].parameter;
        if (!l->arguments[p].value)
            return complain(MISUSED, "'%s' needs a value: add %s=%s", parameter->name,
                            parameter->name,
                            parameter->mode == CUTILE_SCALAR ? "NUMBER" : "FILE.npy");
    }
    return SUCCEEDED;
}

static exit_status cannot_write(const argument *a)
{
    return complain(MISUSED, "cannot write %s: %s", a->value, strerror(errno));
}

static exit_status locate_output(const launch *l, size_t p)
{
    argument *a = &l->arguments[p];
    if (!output_locate(&a->output, a->value))
        return cannot_write(a);
    for (size_t q = 0; q < p && !a->output.is_special; q++) {
        const argument *other = &l->arguments[q];
        if (other->output.path && strcmp(other->output.path, a->output.path) == 0)
            return complain(MISUSED, "'%s' and '%s' would both be written to %s",
                            other->parameter->name, a->parameter->name, a->value);
    }
    return SUCCEEDED;
}

static exit_status read_input(argument *a)
{
    size_t size;
    char problem[NPY_PROBLEM_SIZE];
    char *file = read_file(a->value, PTRDIFF_MAX / 2, &size);
    if (!file)
        return complain(MISUSED, "cannot read %s: %s", a->value, strerror(errno));
    bool parsed = npy_parse((const uint8_t *)file, size, &a->input, problem);
    free(file);
    return parsed ? SUCCEEDED : complain(MISUSED, "cannot read %s: %s", a->value, problem);
}

/* The tensor that an input's file stands for, as yet without memory. */
static exit_status describe_input(argument *a)
{
    const npy_array *input = &a->input;
    const char *name = a->parameter->name, *held = cutile_dtype_name(input->type);
    cutile_dtype type = a->parameter->type ? a->parameter->type : input->type;
    a->tensor = (cutile_tensor){.type = type, .rank = input->rank};
    memcpy(a->tensor.shape, input->shape, sizeof input->shape);

    if (cutile_dtype_bits(type) == 4) {
        if (input->type != CUTILE_U8)
            return complain(REFUSED, "'%s' has type %s, so %s must hold pairs packed in u8, not %s",
                            name, cutile_dtype_name(type), a->value, held);
        if (input->rank > 0 && input->shape[input->rank - 1] <= INT64_MAX / 2)
            a->tensor.shape[input->rank - 1] *= 2;
    } else if (cutile_dtype_is_float(input->type) && !cutile_dtype_is_float(type)) {
        return complain(REFUSED, "'%s' has type %s, but %s holds %s: floats do not convert to it",
                        name, cutile_dtype_name(type), a->value, held);
    }
    return SUCCEEDED;
}

static bool parse_integer(const char *text, cutile_arg *arg)
{
    const char *digits = text + (*text == '-' || *text == '+');
    if (*digits < '0' || *digits > '9')
        return false;
    int base = digits[1] == 'x' || digits[1] == 'X' ? 16 : 10;
    char *end;
    errno = 0;
    *arg = *text == '-' ? cutile_int_arg(strtoll(text, &end, base))
                        : cutile_uint_arg(strtoull(text, &end, base));
    return errno == 0 && !*end;
}

/* The library then checks that the number suits `type`. */
static exit_status parse_scalar(const argument *a, cutile_dtype type, cutile_arg *arg)
{
    const char *text = a->value;
    if (strcasecmp(text, "true") == 0 || strcasecmp(text, "false") == 0) {
        *arg = cutile_int_arg(strcasecmp(text, "true") == 0);
        return SUCCEEDED;
    }
    if (!cutile_dtype_is_float(type) && parse_integer(text, arg))
        return SUCCEEDED;
    char *end;
    *arg = cutile_float_arg(type == CUTILE_F32 ? strtof(text, &end) : strtod(text, &end));
    if (*end)
        return complain(MISUSED, "'%s' is a scalar, so it needs a number, not '%s'",
                        a->parameter->name, text);
    return SUCCEEDED;
}

static exit_status make_plan(launch *l)
{
    cutile_plan_destroy(l->plan);
    return CALL(cutile_query, l->s->kernel, l->args, l->count, &l->plan);
}

static void describe_output(const launch *l, size_t p)
{
    const cutile_parameter *planned = &l->plan->signature->parameters[p];
    cutile_tensor *tensor = &l->arguments[p].tensor;
    *tensor = (cutile_tensor){.type = planned->type, .rank = planned->rank};
    memcpy(tensor->shape, planned->shape, sizeof tensor->shape);
    l->args[p] = cutile_tensor_arg(tensor);
}

static exit_status require_extents(const cutile_plan *plan)
{
    exit_status status = SUCCEEDED;
    for (int e = 0; e < plan->extent_count; e++) {
        const char *name = plan->extents[e].name;
        if (plan->extents[e].value < 0)
            status = complain(REFUSED, "no input gives extent %s: add -D %s=VALUE", name, name);
    }
    return status;
}

/* The inputs settle the generics, those the scalars' types, and all of them the outputs' shapes. */
static exit_status describe_arguments(launch *l)
{
    for (size_t p = 0; p < l->count; p++) {
        argument *a = &l->arguments[p];
        if (is_read(a)) {
            TRY(read_input(a));
            TRY(describe_input(a));
            l->args[p] = cutile_tensor_arg(&a->tensor);
        }
        if (is_written(a))
            TRY(locate_output(l, p));
    }
    TRY(make_plan(l));
    fputs(l->plan->warnings, stderr);
    for (size_t p = 0; p < l->count; p++) {
        const cutile_parameter *planned = &l->plan->signature->parameters[p];
        if (planned->mode == CUTILE_SCALAR)
            TRY(parse_scalar(&l->arguments[p], planned->type, &l->args[p]));
    }
    TRY(make_plan(l));
    TRY(require_extents(l->plan));
    for (size_t p = 0; p < l->count; p++)
        if (l->arguments[p].parameter->mode == CUTILE_OUT)
            describe_output(l, p);
    return SUCCEEDED;
}

static exit_status allocate_zeros(size_t bytes, void **data)
{
    *data = calloc(bytes ? bytes : 1, 1);
    return *data ? SUCCEEDED : complain(REFUSED, "out of memory for %zu bytes", bytes);
}

/* Whether converting integers to the tensor's type kept every value. */
static bool kept_values(const argument *a, const void *converted)
{
    enum { BATCH = 1024 };
    const npy_array *input = &a->input;
    size_t from_size = (size_t)cutile_dtype_bits(input->type) / 8;
    size_t to_size = (size_t)cutile_dtype_bits(a->tensor.type) / 8;
    for (size_t at = 0; at < input->count; at += BATCH) {
        size_t count = input->count - at < BATCH ? input->count - at : BATCH;
        double before[BATCH], after[BATCH];
        cutile_convert(before, CUTILE_F64, (const char *)input->data + at * from_size, input->type,
                       count, NULL);
        cutile_convert(after, CUTILE_F64, (const char *)converted + at * to_size, a->tensor.type,
                       count, NULL);
        for (size_t i = 0; i < count; i++)
            if (before[i] != after[i])
                return false;
    }
    return true;
}

static exit_status convert_input(const argument *a, void *converted)
{
    const npy_array *input = &a->input;
    cutile_dtype type = a->tensor.type;
    if (cutile_dtype_bits(type) == 4 || (type == input->type && type != CUTILE_BOOL)) {
        memcpy(converted, input->data, input->bytes);
        return SUCCEEDED;
    }
    TRY(CALL(cutile_convert, converted, type, input->data, input->type, input->count));
    if (!cutile_dtype_is_float(type) && type != CUTILE_BOOL && !kept_values(a, converted))
        fprintf(stderr, "cutile: warning: %s has values that wrap in '%s', whose type is %s\n",
                a->value, a->parameter->name, cutile_dtype_name(type));
    return SUCCEEDED;
}

static exit_status upload(cutile_device *device, argument *a)
{
    cutile_tensor wanted = a->tensor;
    size_t bytes = cutile_tensor_bytes(&wanted);
    if (bytes == SIZE_MAX)
        return complain(REFUSED, "'%s' would be too large", a->parameter->name);
    TRY(CALL(cutile_tensor_allocate, device, wanted.type, wanted.rank, wanted.shape, &a->tensor));

    void *staged;
    TRY(allocate_zeros(bytes, &staged));
    exit_status status = is_read(a) ? convert_input(a, staged) : SUCCEEDED;
    if (status == SUCCEEDED)
        status = CALL(cutile_copy_to_device, device, a->tensor.data, staged, bytes, NULL);
    free(staged);
    free(a->input.data);
    a->input.data = NULL;
    return status;
}

/* Fills `saved`, whose data the caller frees even on failure. */
static exit_status download(cutile_device *device, const cutile_tensor *tensor, npy_array *saved)
{
    size_t bytes = cutile_tensor_bytes(tensor);
    *saved = (npy_array){.type = tensor->type, .rank = tensor->rank, .bytes = bytes};
    memcpy(saved->shape, tensor->shape, sizeof saved->shape);
    saved->count = bytes / ((size_t)cutile_dtype_bits(tensor->type) / 8);
    TRY(allocate_zeros(bytes, &saved->data));
    TRY(CALL(cutile_copy_to_host, device, saved->data, tensor->data, bytes, NULL));
    if (npy_can_hold(tensor->type))
        return SUCCEEDED;

    void *narrow = saved->data;
    saved->type = CUTILE_F32;
    saved->bytes = saved->count * sizeof(float);
    exit_status status = allocate_zeros(saved->bytes, &saved->data);
    if (status == SUCCEEDED)
        status = CALL(cutile_convert, saved->data, CUTILE_F32, narrow, tensor->type, saved->count);
    free(narrow);
    return status;
}

static exit_status stage_output(cutile_device *device, argument *a)
{
    npy_array saved;
    char header[NPY_HEADER_LIMIT];
    exit_status status = download(device, &a->tensor, &saved);
    if (status == SUCCEEDED && !output_stage(&a->output, header, npy_format_header(&saved, header),
                                             saved.data, saved.bytes))
        status = cannot_write(a);
    free(saved.data);
    return status;
}

/* No file changes until all of them are safely on disk. */
static exit_status write_outputs(const launch *l)
{
    for (size_t p = 0; p < l->count; p++)
        if (is_written(&l->arguments[p]))
            TRY(stage_output(l->s->device, &l->arguments[p]));
    for (size_t p = 0; p < l->count; p++)
        if (!output_commit(&l->arguments[p].output))
            return cannot_write(&l->arguments[p]);
    return SUCCEEDED;
}

static exit_status execute(launch *l, const command_line *line)
{
    const session *s = l->s;
    TRY(match_operands(l, line));
    TRY(describe_arguments(l));
    for (size_t p = 0; p < l->count; p++)
        if (l->arguments[p].parameter->mode != CUTILE_SCALAR)
            TRY(upload(s->device, &l->arguments[p]));

    if (l->plan->block_count != 0) {
        cutile_resources resources = {.size = sizeof resources};
        TRY(CALL(cutile_query_resources, s->kernel, l->args, l->count, NULL, &resources));
        fputs(resources.warnings, stderr);
    }
    TRY(CALL(cutile_launch, s->kernel, l->args, l->count, NULL));
    TRY(CALL(cutile_synchronize, s->device, NULL));
    if (strcmp(line->device, "auto") == 0) {
        cutile_device_info info = {.size = sizeof info};
        TRY(CALL(cutile_device_describe, s->device, &info));
        fprintf(stderr, "cutile: ran on %s (%s)\n", info.name, info.model);
    }
    return write_outputs(l);
}

exit_status run_kernel(session *s, const command_line *line)
{
    TRY(CALL(cutile_device_open, line->device, &s->device));
    TRY(load_source(s, line));
    const cutile_signature *signature = cutile_kernel_signature(s->kernel);
    size_t count = (size_t)signature->parameter_count;
    cutile_arg *args = calloc(count + 1, sizeof *args);
    launch l = {
        .s = s,
        .count = count,
        .arguments = calloc(count + 1, sizeof *l.arguments),
        .args = args,
    };
    for (size_t p = 0; l.arguments && p < count; p++)
        l.arguments[p].parameter = &signature->parameters[p];
    exit_status status =
        l.arguments && l.args ? execute(&l, line) : complain(REFUSED, "out of memory");

    for (size_t p = 0; l.arguments && p < count; p++) {
        free(l.arguments[p].input.data);
        cutile_free(s->device, l.arguments[p].tensor.data);
        output_release(&l.arguments[p].output);
    }
    cutile_plan_destroy(l.plan);
    free(l.arguments);
    free(args);
    return status;
}
