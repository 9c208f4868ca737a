/* From the command line to a launch's arguments: numbers, .npy files, and made-up tensors. */
#include "arguments.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static bool is_read(const argument *a)
{
    return a->value && a->parameter->mode != CUTILE_SCALAR && a->parameter->mode != CUTILE_OUT;
}

static bool is_tensor(const argument *a)
{
    return a->parameter->mode != CUTILE_SCALAR && !a->is_absent;
}

bool is_written(const argument *a)
{
    return is_tensor(a) && a->parameter->mode != CUTILE_IN;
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

static bool is_defined_present(const launch *l, const char *tensor)
{
    const cutile_signature *signature = cutile_kernel_signature(l->s->kernel);
    for (int g = 0; g < signature->generic_count; g++) {
        const cutile_generic *generic = &signature->generics[g];
        if (generic->kind == CUTILE_GENERIC_PRESENCE &&
            strcmp(strchr(generic->name, '.') + 1, tensor) == 0)
            return generic->is_set && generic->value;
    }
    return false;
}

static exit_status match_operands(const launch *l, const command_line *line)
{
    for (int i = 2; i < line->operand_count; i++)
        TRY(match_operand(l, line->operands[i]));
    for (size_t p = 0; p < l->count; p++) {
        const cutile_parameter *parameter = l->arguments[p].parameter;
        l->arguments[p].is_absent = parameter->is_optional && !l->arguments[p].value &&
                                    !is_defined_present(l, parameter->name);
        if (l->arguments[p].is_absent)
            l->args[p] = cutile_absent_arg();
        else if (!l->arguments[p].value &&
                 (parameter->mode == CUTILE_SCALAR || l->purpose == FOR_RESULTS))
            return complain(MISUSED, "'%s' needs a value: add %s=%s", parameter->name,
                            parameter->name,
                            parameter->mode == CUTILE_SCALAR ? "NUMBER" : "FILE.npy");
    }
    return SUCCEEDED;
}

static exit_status claim_output(const launch *l, size_t p, const command_line *line)
{
    argument *a = &l->arguments[p];
    TRY(locate_output(&a->output, a->value, NPY_MAGIC, line));
    TRY(protect_imports(l->s, &a->output));
    for (size_t q = 0; q < p; q++)
        if (output_is(&a->output, l->arguments[q].output.path))
            return complain(MISUSED, "'%s' and '%s' would both be written to %s",
                            l->arguments[q].parameter->name, a->parameter->name, a->value);
    return SUCCEEDED;
}

static exit_status read_input(argument *a, bool keeps_file)
{
    char problem[NPY_PROBLEM_SIZE];
    char *file = read_file(a->value, PTRDIFF_MAX / 2, &a->file_size);
    if (!file)
        return complain(MISUSED, "cannot read %s: %s", a->value, strerror(errno));
    bool parsed = npy_parse((const uint8_t *)file, a->file_size, &a->input, problem);
    if (keeps_file)
        a->file = file;
    else
        free(file);
    return parsed ? SUCCEEDED : complain(MISUSED, "cannot read %s: %s", a->value, problem);
}

/* ml_dtypes has one type of two bytes, but many of one, which only the parameter can tell apart. */
static exit_status check_void_input(argument *a)
{
    cutile_dtype declared = a->parameter->type, likely = a->input.type;
    if (likely == CUTILE_F8E4M3 && (declared == CUTILE_F8E8M0 || declared == CUTILE_F4E2M1))
        likely = a->input.type = declared;
    if (declared == likely || (!declared && likely == CUTILE_BF16))
        return SUCCEEDED;
    return complain(REFUSED,
                    "%s does not name its type, as ml_dtypes does not for %s, so '%s' must have "
                    "type %s; set a generic type with -D",
                    a->value, likely == CUTILE_BF16 ? "bfloat16" : "most types of one byte",
                    a->parameter->name,
                    likely == CUTILE_BF16 ? "bf16" : "f8e4m3, f8e8m0 or f4e2m1");
}

/* The tensor that an input's file stands for, as yet without memory. */
static exit_status describe_input(argument *a)
{
    const npy_array *input = &a->input;
    const char *name = a->parameter->name, *held = cutile_dtype_name(input->type);
    cutile_dtype type = a->parameter->type ? a->parameter->type : input->type;
    a->tensor = (cutile_tensor){.type = type, .rank = input->rank};
    memcpy(a->tensor.shape, input->shape, sizeof input->shape);

    if (input->is_void)
        return check_void_input(a);
    if (type == CUTILE_F8E8M0 && input->type == CUTILE_U8)
        return complain(REFUSED,
                        "'%s' has type f8e8m0, and the u8 in %s could be its bits or its values: "
                        "save floats, or the array's view as ml_dtypes.float8_e8m0fnu",
                        name, a->value);
    if (type == CUTILE_F4E2M1 && cutile_dtype_is_float(input->type))
        return SUCCEEDED;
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
    /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): every scalar has a value by now */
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
    cutile_plan *plan;
    TRY(CALL(cutile_query, l->s->kernel, l->args, l->count, &plan));
    cutile_plan_destroy(l->plan);
    l->plan = plan;
    return SUCCEEDED;
}

static void describe_from_plan(const launch *l, size_t p)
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

/* The inputs settle the generics, those the scalars' types, and all of them the other shapes. */
static exit_status describe_arguments(launch *l, const command_line *line)
{
    for (size_t p = 0; p < l->count; p++) {
        argument *a = &l->arguments[p];
        bool is_saved = is_written(a) && l->purpose == FOR_RESULTS;
        if (is_read(a)) {
            TRY(read_input(a, is_saved));
            TRY(describe_input(a));
            l->args[p] = cutile_tensor_arg(&a->tensor);
        }
        if (is_saved)
            TRY(claim_output(l, p, line));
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
        if (is_tensor(&l->arguments[p]) && !is_read(&l->arguments[p]))
            describe_from_plan(l, p);
    return SUCCEEDED;
}

exit_status allocate_zeros(size_t bytes, void **data)
{
    *data = calloc(bytes ? bytes : 1, 1);
    return *data ? SUCCEEDED : complain(REFUSED, "out of memory for %zu bytes", bytes);
}

/* Wider integers may be indices or lengths, which only a file can make realistic. */
static exit_status make_up(const launch *l, size_t p)
{
    const argument *a = &l->arguments[p];
    cutile_mode mode = a->parameter->mode;
    bool is_input = mode == CUTILE_IN || mode == CUTILE_INOUT;
    if (is_input &&
        (cutile_dtype_is_float(a->tensor.type) || cutile_dtype_bits(a->tensor.type) <= 8))
        return fill_with_noise(&a->tensor, p);
    if (is_input)
        fprintf(
            stderr,
            "cutile: warning: '%s' holds zeros; if its values steer the kernel, add %s=FILE.npy\n",
            a->parameter->name, a->parameter->name);
    return fill_with_zeros(&a->tensor);
}

static exit_status upload(const launch *l, size_t p)
{
    cutile_device *device = l->s->device;
    argument *a = &l->arguments[p];
    cutile_tensor wanted = a->tensor;
    size_t bytes = cutile_tensor_bytes(&wanted);
    if (bytes == SIZE_MAX)
        return complain(REFUSED, "'%s' would be too large", a->parameter->name);
    TRY(CALL(cutile_tensor_allocate, device, wanted.type, wanted.rank, wanted.shape, &a->tensor));
    if (!is_read(a))
        return make_up(l, p);

    void *staged;
    TRY(allocate_zeros(bytes, &staged));
    exit_status status = convert_input(a, staged);
    if (status == SUCCEEDED)
        status = CALL(cutile_copy_to_device, device, a->tensor.data, staged, bytes, NULL);
    free(staged);
    if (!a->file) {
        free(a->input.data);
        a->input.data = NULL;
    }
    return status;
}

static exit_status begin_launch(launch *l, const command_line *line)
{
    session *s = l->s;
    TRY(open_device(s, line));
    l->info.size = sizeof l->info;
    TRY(CALL(cutile_device_describe, s->device, &l->info));
    TRY(load_source(s, line));

    const cutile_signature *signature = cutile_kernel_signature(s->kernel);
    l->arguments = calloc((size_t)signature->parameter_count + 1, sizeof *l->arguments);
    l->args = calloc((size_t)signature->parameter_count + 1, sizeof *l->args);
    if (!l->arguments || !l->args)
        return complain(REFUSED, "out of memory");
    l->count = (size_t)signature->parameter_count;
    for (size_t p = 0; p < l->count; p++)
        l->arguments[p].parameter = &signature->parameters[p];

    TRY(match_operands(l, line));
    TRY(describe_arguments(l, line));
    for (size_t p = 0; p < l->count; p++)
        if (is_tensor(&l->arguments[p]))
            TRY(upload(l, p));
    return SUCCEEDED;
}

exit_status choose_kernel(launch *l, const command_line *line)
{
    if (!line->untuned) {
        cutile_tune_options options = {
            .size = sizeof options, .folder = line->records, .mode = CUTILE_TUNE_NEVER};
        TRY(CALL(cutile_tune, l->s->kernel, l->args, l->count, &options, &l->choice));
        l->s->kernel = l->choice->kernel;
        if (*l->choice->settings)
            fprintf(stderr, "cutile: using the tuned %s\n", l->choice->settings);
    }
    cutile_resources *resources = &l->resources;
    resources->size = sizeof *resources;
    TRY(CALL(cutile_query_resources, l->s->kernel, l->args, l->count, NULL, resources));
    fputs(resources->warnings, stderr);
    return SUCCEEDED;
}

static void end_launch(launch *l)
{
    for (size_t p = 0; p < l->count; p++) {
        free(l->arguments[p].input.data);
        free(l->arguments[p].file);
        cutile_free(l->s->device, l->arguments[p].tensor.data);
        output_release(&l->arguments[p].output);
    }
    cutile_choice_destroy(l->choice);
    cutile_plan_destroy(l->plan);
    free(l->arguments);
    free(l->args);
}

exit_status with_launch(session *s, const command_line *line, purpose why,
                        exit_status (*use)(launch *, const command_line *))
{
    launch l = {.s = s, .purpose = why};
    exit_status status = begin_launch(&l, line);
    if (status == SUCCEEDED)
        status = use(&l, line);
    end_launch(&l);
    return status;
}
