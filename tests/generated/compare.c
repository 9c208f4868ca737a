#include "compare.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "random.h"

/* Every bit set is a NaN in each float type. */
enum { GUARD_BYTES = 256, BLANK = 0xff };

/* The host's copy of a tensor's memory: its elements, the gaps between them, and guards. */
typedef struct {
    const argument *tensor;
    size_t bytes, element_bytes, count;
    ptrdiff_t origin;
    uint8_t *initial, *expected, *found;
} image;

typedef struct {
    const comparison *how;
    const program *p;
    const char *label;
    image images[MAX_ARGUMENTS];
    bool asserted[2]; /* on the CPU, and on the GPU */
} trial;

static uint8_t *blank_memory(size_t bytes)
{
    uint8_t *memory = malloc(bytes);
    if (!memory)
        abort();
    return memset(memory, BLANK, bytes);
}

/* Steps through a tensor's elements in row-major order. */
typedef struct {
    int64_t index[CUTILE_MAX_RANK];
    ptrdiff_t offset;
} cursor;

static void advance(const image *m, cursor *at)
{
    for (int d = m->tensor->rank; d-- > 0;) {
        ptrdiff_t step = m->tensor->strides[d] * (ptrdiff_t)m->element_bytes;
        at->offset += step;
        if (++at->index[d] < stored_size(m->tensor, d))
            return;
        at->offset -= step * at->index[d];
        at->index[d] = 0;
    }
}

static double random_number(const argument *a, uint64_t *seed)
{
    static const double edges[] = {0, -0.0, 0.5, 1e-7, 448, 65520, 1e30, INFINITY, -INFINITY, NAN};
    if (isfinite(a->most))
        return a->least + random_below(seed, (int)(a->most - a->least) + 1);
    if (random_below(seed, 50) == 0)
        return edges[random_below(seed, CT_COUNT_OF(edges))];
    return (random_below(seed, 2000001) - 1000000) / 7e4;
}

/* Element `i` of `count`. A few fall back, which changes no cut. */
static double rising_number(const argument *a, size_t i, size_t count, uint64_t *seed)
{
    int step = (int)(i * (size_t)a->steps / count);
    uint64_t of_step = a->seed + (uint64_t)step;
    double part = step == 0 ? 0 : (step + random_below(&of_step, 100) / 100.0) / a->steps;
    if (step == a->steps - 1 && random_below(&of_step, 3))
        part = 1;
    double number = floor(a->least + part * (a->most - a->least));
    return random_below(seed, 12) ? number : fmax(a->least, number - random_below(seed, 200));
}

/* Packed, in row-major order. */
static uint8_t *random_elements(const image *m)
{
    const argument *a = m->tensor;
    uint64_t seed = a->seed;
    size_t count = is_packed(a->type) ? 2 * m->count : m->count;
    uint8_t *elements = blank_memory(m->count * m->element_bytes + 1);
    if (!isfinite(a->most) && !cutile_dtype_is_float(a->type) && a->type != CUTILE_BOOL) {
        for (size_t i = 0; i < m->count * m->element_bytes; i++)
            elements[i] = (uint8_t)random_word(&seed);
        return elements;
    }
    double *numbers = (double *)blank_memory(count * sizeof *numbers + 1);
    for (size_t i = 0; i < count; i++)
        numbers[i] = a->type == CUTILE_BOOL ? random_below(&seed, 2)
                     : a->steps             ? rising_number(a, i, count, &seed)
                                            : random_number(a, &seed);
    if (cutile_convert(elements, a->type, numbers, CUTILE_F64, count, NULL) != CUTILE_OK)
        abort();
    free(numbers);
    return elements;
}

static image make_image(const argument *a)
{
    image m = {
        .tensor = a, .element_bytes = ((size_t)cutile_dtype_bits(a->type) + 7) / 8, .count = 1};
    int64_t before = a->misalignment, after = 1;
    for (int d = 0; d < a->rank; d++) {
        int64_t size = stored_size(a, d), reach = size ? (size - 1) * a->strides[d] : 0;
        m.count *= (size_t)size;
        *(reach < 0 ? &before : &after) += llabs(reach);
    }
    m.origin = GUARD_BYTES + before * (ptrdiff_t)m.element_bytes;
    m.bytes = (size_t)m.origin + (size_t)after * m.element_bytes + GUARD_BYTES;
    m.initial = blank_memory(m.bytes);
    m.expected = blank_memory(m.bytes);
    m.found = blank_memory(m.bytes);
    uint8_t *elements = random_elements(&m);
    cursor at = {.offset = m.origin};
    for (size_t i = 0; i < m.count; i++, advance(&m, &at))
        memcpy(m.initial + at.offset, elements + i * m.element_bytes, m.element_bytes);
    free(elements);
    return m;
}

static cutile_arg scalar_argument(const argument *a)
{
    return cutile_dtype_is_float(a->type) ? cutile_float_arg(a->most)
                                          : cutile_int_arg((int64_t)a->most);
}

static bool assembles(const trial *t, const char *ptx)
{
    const char *target = strstr(ptx, ".target ") + strlen(".target ");
    char command[160];
    snprintf(command, sizeof command,
             "notes=$(\"$PTXAS\" -arch=%.*s -o /dev/null - 2>&1); status=$?; "
             "[ -z \"$notes\" ] || echo \"$LABEL: $notes\"; exit $status",
             (int)strcspn(target, ", \n"), target);
    setenv("PTXAS", t->how->ptxas, 1);
    setenv("LABEL", t->label, 1);
    FILE *assembler = popen(command, "w");
    if (!assembler)
        return false;
    fputs(ptx, assembler);
    return pclose(assembler) == 0;
}

static cutile_status inspect(const trial *t, cutile_kernel *kernel, const cutile_arg *args,
                             bool *is_bad_ptx, cutile_error **error)
{
    cutile_emit_options options = {.size = sizeof options,
                                   .format = t->how->emits ? t->how->format : CUTILE_FORMAT_PTX,
                                   .args = args,
                                   .arg_count = (size_t)t->p->argument_count};
    char *text = NULL;
    cutile_status status = cutile_emit(kernel, &options, &text, error);
    if (status == CUTILE_OK && t->how->emits)
        puts(text);
    else if (status == CUTILE_OK)
        *is_bad_ptx = !assembles(t, text);
    cutile_text_destroy(text);
    return status;
}

static outcome classify(const trial *t, const cutile_error *error, bool is_gpu)
{
    cutile_status status = cutile_error_status(error);
    const char *message = cutile_error_message(error);
    const char *need = strstr(message, "too large for the GPU");
    if (need && status == CUTILE_PROGRAM_REFUSED) {
        printf("%s: %.*s\n", t->label, (int)strcspn(need, ";"), need);
        return TOO_LARGE;
    }
    printf("%s: on the %s, %s: %s\n", t->label, is_gpu ? "GPU" : "CPU", cutile_status_name(status),
           message);
    return status == CUTILE_DEVICE_ERROR ? DEVICE_FAILED : REFUSED;
}

/* Leaves the tensors' memory in each image's `found` for the GPU, or `expected` for the CPU. */
static outcome run(trial *t, bool is_gpu)
{
    const program *p = t->p;
    cutile_device *device = is_gpu ? t->how->gpu : t->how->cpu;
    char split[32];
    snprintf(split, sizeof split, "hint.split=%d", p->split);
    cutile_compile_options options = {.size = sizeof options,
                                      .arch = is_gpu ? t->how->arch : 0,
                                      .defines = is_gpu ? (const char *[]){split} : p->cpu_defines,
                                      .define_count = is_gpu ? 1 : (size_t)p->cpu_define_count,
                                      .precise = p->precise,
                                      .deferred = true,
                                      .uncached = true};
    cutile_launch_options launch = {.size = sizeof launch, .overlaps_earlier = p->overlaps_earlier};
    cutile_module *module = NULL;
    cutile_error *error = NULL;
    void *memory[MAX_ARGUMENTS] = {0};
    cutile_tensor tensors[MAX_ARGUMENTS];
    cutile_arg args[MAX_ARGUMENTS];
    bool is_bad_ptx = false;

    cutile_compile(device, p->source, &options, &module, &error);
    cutile_kernel *kernel = cutile_module_kernel_at(module, 0);
    for (int i = 0; i < p->argument_count && !error; i++) {
        const argument *a = &p->arguments[i];
        const image *m = &t->images[i];
        args[i] = !a->rank        ? scalar_argument(a)
                  : a->is_settled ? cutile_settled_arg(&tensors[i])
                                  : cutile_tensor_arg(&tensors[i]);
        if (a->is_absent)
            args[i] = cutile_absent_arg();
        if (a->same_as)
            args[i] = args[a->same_as - p->arguments];
        if (!m->tensor || cutile_allocate(device, m->bytes, &memory[i], &error) != CUTILE_OK)
            continue;
        cutile_copy_to_device(device, memory[i], m->initial, m->bytes, NULL, &error);
        tensors[i] =
            cutile_tensor_view(device, (char *)memory[i] + m->origin, a->type, a->rank, a->shape);

        memcpy(tensors[i].strides, a->strides, sizeof a->strides);
    }
    if (!error && is_gpu && (t->how->emits || t->how->ptxas))
        inspect(t, kernel, args, &is_bad_ptx, &error);
    if (!error)
        cutile_launch(kernel, args, (size_t)p->argument_count, &launch, &error);
    if (!error)
        cutile_synchronize(device, NULL, &error);
    t->asserted[is_gpu] = cutile_error_status(error) == CUTILE_ASSERT_FAILED;
    if (t->asserted[is_gpu]) {
        cutile_error_destroy(error);
        error = NULL;
    }
    for (int i = 0; i < p->argument_count; i++) {
        const image *m = &t->images[i];
        if (!error && memory[i])
            cutile_copy_to_host(device, is_gpu ? m->found : m->expected, memory[i], m->bytes, NULL,
                                &error);
        cutile_free(device, memory[i]);
    }
    cutile_module_destroy(module);
    if (is_bad_ptx)
        printf("%s: ptxas refused the PTX\n", t->label);
    outcome result = error ? classify(t, error, is_gpu) : is_bad_ptx ? BAD_PTX : AGREED;
    cutile_error_destroy(error);
    return result;
}

static double number_at(const image *m, const uint8_t *element)
{
    double number = 0;
    cutile_convert(&number, CUTILE_F64, element, m->tensor->type, 1, NULL);
    return number;
}

/* The sign of a sum that is zero depends on its grouping, and the bits of a NaN are not defined. */
static bool is_same(const image *m, const uint8_t *expected, const uint8_t *found)
{
    if (memcmp(expected, found, m->element_bytes) == 0)
        return true;
    if (!cutile_dtype_is_float(m->tensor->type))
        return false;
    double a = number_at(m, expected), b = number_at(m, found);
    tolerance allowed = m->tensor->allowed;
    return a == b || (isnan(a) && isnan(b)) ||
           (isfinite(a) && fabs(a - b) <= allowed.absolute + allowed.relative * fabs(a));
}

static void report_element(const trial *t, const image *m, const cursor *at)
{
    printf("%s: %s", t->label, m->tensor->name);
    for (int d = 0; d < m->tensor->rank; d++)
        printf("%s%" PRId64, d ? ", " : "[", at->index[d]);
    printf("] was %.10g; the CPU gives %.10g and the GPU %.10g",
           number_at(m, m->initial + at->offset), number_at(m, m->expected + at->offset),
           number_at(m, m->found + at->offset));
}

static bool agrees(const trial *t, const image *m)
{
    size_t wrong = 0;
    cursor at = {.offset = m->origin};
    for (size_t i = 0; i < m->count && m->tensor->mode != CUTILE_IN; i++, advance(m, &at)) {
        if (!is_same(m, m->expected + at.offset, m->found + at.offset) && wrong++ == 0)
            report_element(t, m, &at);
        memcpy(m->expected + at.offset, m->initial + at.offset, m->element_bytes);
        memcpy(m->found + at.offset, m->initial + at.offset, m->element_bytes);
    }
    if (wrong)
        printf("; %zu of %zu differ\n", wrong, m->count);
    bool cpu_strayed = memcmp(m->expected, m->initial, m->bytes) != 0;
    bool gpu_strayed = memcmp(m->found, m->initial, m->bytes) != 0;
    if (cpu_strayed || gpu_strayed)
        printf("%s: the %s wrote memory of %s that it may not\n", t->label,
               cpu_strayed ? "CPU" : "GPU", m->tensor->name);
    return !wrong && !cpu_strayed && !gpu_strayed;
}

outcome compare_devices(const comparison *how, const program *p, const char *label)
{
    trial t = {.how = how, .p = p, .label = label};
    for (int i = 0; i < p->argument_count; i++)
        if (p->arguments[i].rank && !p->arguments[i].same_as)
            t.images[i] = make_image(&p->arguments[i]);
    outcome result = run(&t, false);
    if (result == AGREED)
        result = run(&t, true);
    if (result == AGREED && t.asserted[0] != t.asserted[1]) {
        printf("%s: an assert failed only on the %s\n", label, t.asserted[0] ? "CPU" : "GPU");
        result = DIFFERED;
    }
    for (image *m = t.images; m < t.images + p->argument_count; m++) {
        if (result == AGREED && m->tensor && !agrees(&t, m))
            result = DIFFERED;
        free(m->initial);
        free(m->expected);
        free(m->found);
    }
    return result;
}
