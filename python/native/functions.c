/* The library's calls, one for one. cutile/_native.pyi gives their Python types. */
#include "native.h"

/* Runs a call of the library, which may name `error`, without the interpreter's lock. */
#define UNLOCKED(expression)                         \
    __extension__({                                  \
        cutile_error *error = NULL;                  \
        PyThreadState *thread = PyEval_SaveThread(); \
        cutile_status status = (expression);         \
        PyEval_RestoreThread(thread);                \
        succeeded(status, &error);                   \
    })

static PyObject *none_if(bool has_succeeded)
{
    return has_succeeded ? Py_NewRef(Py_None) : NULL;
}

/* Takes the item's reference, and gives up the list on failure. */
static void append(PyObject **list, PyObject *item)
{
    if (!item || PyList_Append(*list, item) < 0)
        Py_CLEAR(*list);
    Py_XDECREF(item);
}

/* The strings belong to `tuple`. Release the array with PyMem_Free. */
static const char **strings_of(PyObject *tuple, const char *format)
{
    Py_ssize_t count = PyTuple_Size(tuple);
    const char **strings = (const char **)PyMem_Calloc((size_t)count + 1, sizeof *strings);
    if (!strings)
        return (const char **)PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!PyArg_Parse(PyTuple_GetItem(tuple, i), format, &strings[i])) {
            PyMem_Free((void *)strings);
            return NULL;
        }
    }
    return strings;
}

static PyObject *native_version(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(arguments))
{
    return PyUnicode_FromString(cutile_version());
}

/* From pairs of a name and a text, which keep the strings. Release the array with PyMem_Free. */
static cutile_cuda_file *files_of(PyObject *tuple)
{
    Py_ssize_t count = PyTuple_Size(tuple), length;
    cutile_cuda_file *files = PyMem_Calloc((size_t)count + 1, sizeof *files);
    if (!files)
        return (cutile_cuda_file *)PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, i), "yy#", &files[i].name, &files[i].text,
                              &length)) {
            PyMem_Free(files);
            return NULL;
        }
        files[i].length = (size_t)length;
    }
    return files;
}

/* The same from triples of a path, a text and a name. */
static cutile_import_file *import_files_of(PyObject *tuple)
{
    Py_ssize_t count = PyTuple_Size(tuple), length;
    cutile_import_file *files = PyMem_Calloc((size_t)count + 1, sizeof *files);
    if (!files)
        return (cutile_import_file *)PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, i), "yy#y", &files[i].path, &files[i].text,
                              &length, &files[i].name)) {
            PyMem_Free(files);
            return NULL;
        }
        files[i].length = (size_t)length;
    }
    return files;
}

static PyObject *native_compile(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    const char *source;
    Py_ssize_t length;
    PyObject *defines, *files, *flags, *imports, *folders, *number;
    int precise, batch_invariant, debug, from_file, deferred;
    cutile_compile_options options = {.size = sizeof options};
    if (!PyArg_ParseTuple(arguments, "y#yO!ippO!O!iI(O!O!p)pO", &source, &length,
                          &options.file_name, &PyTuple_Type, &defines, &options.arch, &precise,
                          &batch_invariant, &PyTuple_Type, &files, &PyTuple_Type, &flags, &debug,
                          &options.checks, &PyTuple_Type, &imports, &PyTuple_Type, &folders,
                          &from_file, &deferred, &number))
        return NULL;
    cutile_device *device = NULL;
    int ordinal = CPU_DEVICE;
    if (number != Py_None &&
        (!PyArg_Parse(number, "i", &ordinal) || !(device = device_numbered(ordinal))))
        return NULL;
    options.define_count = (size_t)PyTuple_Size(defines);
    options.cuda_file_count = (size_t)PyTuple_Size(files);
    options.cuda_option_count = (size_t)PyTuple_Size(flags);
    options.import_file_count = (size_t)PyTuple_Size(imports);
    options.import_folder_count = (size_t)PyTuple_Size(folders);
    options.from_file = from_file;
    options.source_length = (size_t)length;
    options.precise = precise;
    options.batch_invariant = batch_invariant;
    options.deferred = deferred;
    options.debug = (cutile_debug_level)debug;

    cutile_module *module = NULL;
    bool is_compiled = (options.defines = strings_of(defines, "s")) &&
                       (options.cuda_files = files_of(files)) &&
                       (options.cuda_options = strings_of(flags, "s")) &&
                       (options.import_files = import_files_of(imports)) &&
                       (options.import_folders = strings_of(folders, "y")) &&
                       UNLOCKED(device ? cutile_compile(device, source, &options, &module, &error)
                                       : cutile_check(source, &options, &module, &error));
    PyMem_Free((void *)options.defines);
    PyMem_Free((void *)options.cuda_files);
    PyMem_Free((void *)options.cuda_options);
    PyMem_Free((void *)options.import_files);
    PyMem_Free((void *)options.import_folders);
    if (!is_compiled)
        return NULL;
    PyObject *capsule = wrap_module(module, ordinal != CPU_DEVICE);
    return capsule ? Py_BuildValue("Ny", capsule, cutile_module_warnings(module)) : NULL;
}

static PyObject *native_imports(PyObject *Py_UNUSED(self), PyObject *capsule)
{
    cutile_module *module;
    PyObject *files = unwrap_module(capsule, &module) ? PyList_New(0) : NULL;
    const cutile_import_file *file;
    for (int i = 0; files && (file = cutile_module_import(module, i)); i++)
        append(&files,
               Py_BuildValue("yy#y", file->path, file->text, (Py_ssize_t)file->length, file->name));
    return files;
}

static PyObject *native_library(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(arguments))
{
    PyObject *files = PyList_New(0);
    const char *name;
    for (int i = 0; files && (name = cutile_library_name(i)); i++)
        append(&files, Py_BuildValue("sy", name, cutile_library_source(name)));
    return files;
}

static PyObject *native_freeze(PyObject *Py_UNUSED(self), PyObject *capsule)
{
    cutile_module *module;
    return none_if(unwrap_module(capsule, &module) &&
                   UNLOCKED(cutile_module_freeze(module, &error)));
}

static PyObject *native_thaw(PyObject *Py_UNUSED(self), PyObject *capsule)
{
    cutile_module *module;
    return none_if(unwrap_module(capsule, &module) && UNLOCKED(cutile_module_thaw(module, &error)));
}

static PyObject *native_kernels(PyObject *Py_UNUSED(self), PyObject *capsule)
{
    cutile_module *module;
    PyObject *kernels = unwrap_module(capsule, &module) ? PyList_New(0) : NULL;
    for (int i = 0; kernels && i < cutile_module_kernel_count(module); i++) {
        cutile_kernel *kernel = cutile_module_kernel_at(module, i);
        append(&kernels, Py_BuildValue("sN", cutile_kernel_signature(kernel)->name,
                                       wrap_kernel(kernel, capsule)));
    }
    return kernels;
}

static PyObject *native_specialize(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    cutile_kernel *kernel, *specialized;
    PyObject *defines;
    const char **strings;
    if (!PyArg_ParseTuple(arguments, "O&O!", unwrap_kernel, &kernel, &PyTuple_Type, &defines) ||
        !(strings = strings_of(defines, "s")))
        return NULL;
    size_t count = (size_t)PyTuple_Size(defines);
    bool is_found = UNLOCKED(cutile_specialize(kernel, strings, count, &specialized, &error));
    PyMem_Free((void *)strings);
    return is_found ? wrap_kernel(specialized, PyTuple_GetItem(arguments, 0)) : NULL;
}

static PyObject *describe_parameters(const cutile_signature *signature)
{
    PyObject *parameters = PyList_New(0);
    for (int p = 0; parameters && p < signature->parameter_count; p++) {
        const cutile_parameter *parameter = &signature->parameters[p];
        PyObject *texts = PyList_New(0);
        for (int d = 0; texts && parameter->shape_texts && d < parameter->rank; d++)
            append(&texts, PyBytes_FromString(parameter->shape_texts[d]));
        append(&parameters, Py_BuildValue("sizNNNN", parameter->name, (int)parameter->mode,
                                          cutile_dtype_name(parameter->type),
                                          tuple_of(parameter->shape, parameter->rank), texts,
                                          PyBool_FromLong(parameter->is_fully_written),
                                          PyBool_FromLong(parameter->is_optional)));
    }
    return parameters;
}

static PyObject *describe_integer_generics(const cutile_signature *signature)
{
    PyObject *generics = PyList_New(0);
    for (int g = 0; generics && g < signature->generic_count; g++) {
        const cutile_generic *generic = &signature->generics[g];
        if (generic->kind == CUTILE_GENERIC_INT && generic->is_set)
            append(&generics, Py_BuildValue("sL", generic->name, (long long)generic->value));
    }
    return generics;
}

static PyObject *native_parameters(PyObject *Py_UNUSED(self), PyObject *capsule)
{
    cutile_kernel *kernel;
    if (!unwrap_kernel(capsule, &kernel))
        return NULL;
    return describe_parameters(cutile_kernel_signature(kernel));
}

static PyObject *native_kind(PyObject *Py_UNUSED(self), PyObject *capsule)
{
    cutile_kernel *kernel;
    return unwrap_kernel(capsule, &kernel) ? PyLong_FromLong(cutile_kernel_signature(kernel)->kind)
                                           : NULL;
}

static PyObject *native_query(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    call c = {0};
    PyObject *values;
    cutile_plan *plan;
    if (!PyArg_ParseTuple(arguments, "O&O!", unwrap_kernel, &c.kernel, &PyList_Type, &values) ||
        !read_values(&c, values) ||
        !UNLOCKED(cutile_query(c.kernel, c.args, c.count, &plan, &error)))
        return NULL;
    PyObject *described = Py_BuildValue("NN", describe_parameters(plan->signature),
                                        describe_integer_generics(plan->signature));
    cutile_plan_destroy(plan);
    return described;
}

/* A converter for "O&", from a Call. */
static int read_call(PyObject *tuple, call *c)
{
    PyObject *values;
    unsigned long long stream, settled;
    int overlaps_earlier;
    if (!PyArg_ParseTuple(tuple, "O&O!iKpK", unwrap_kernel, &c->kernel, &PyList_Type, &values,
                          &c->device_number, &stream, &overlaps_earlier, &settled) ||
        !(c->device = device_numbered(c->device_number)))
        return false;
    c->options = (cutile_launch_options){.size = sizeof c->options,
                                         .stream = (cutile_stream)(uintptr_t)stream,
                                         .overlaps_earlier = overlaps_earlier};
    c->settled = settled;
    return read_values(c, values);
}

static PyObject *native_launch(PyObject *Py_UNUSED(self), PyObject *tuple)
{
    call c;
    cutile_error *error = NULL;
    return none_if(read_call(tuple, &c) && succeeded(launch(&c, &error), &error));
}

/* From triples of a name and two bounds, which keep the names. Release the array with PyMem_Free.
 */
static cutile_range *ranges_of(PyObject *tuple)
{
    Py_ssize_t count = PyTuple_Size(tuple);
    cutile_range *ranges = PyMem_Calloc((size_t)count + 1, sizeof *ranges);
    if (!ranges)
        return (cutile_range *)PyErr_NoMemory();
    for (Py_ssize_t i = 0; i < count; i++) {
        long long least, most;
        if (!PyArg_ParseTuple(PyTuple_GetItem(tuple, i), "sLL", &ranges[i].name, &least, &most)) {
            PyMem_Free(ranges);
            return NULL;
        }
        ranges[i].least = least;
        ranges[i].most = most;
    }
    return ranges;
}

static PyObject *native_prepare(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    call c;
    PyObject *ranges;
    if (!PyArg_ParseTuple(arguments, "O&O!", read_call, &c, &PyTuple_Type, &ranges))
        return NULL;
    c.options.range_count = (size_t)PyTuple_Size(ranges);
    cutile_resources found = {.size = sizeof found};
    bool is_prepared =
        (c.options.ranges = ranges_of(ranges)) &&
        UNLOCKED(cutile_prepare(c.kernel, c.args, c.count, &c.options, &error)) &&
        UNLOCKED(cutile_query_resources(c.kernel, c.args, c.count, &c.options, &found, &error));
    PyMem_Free((void *)c.options.ranges);
    return is_prepared ? PyBytes_FromString(found.warnings) : NULL;
}

static PyObject *native_measure(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    call c;
    int warm;
    if (!PyArg_ParseTuple(arguments, "O&p", read_call, &c, &warm))
        return NULL;
    cutile_measure_options options = {.size = sizeof options, .launch = &c.options, .warm = warm};
    cutile_measurement found = {.size = sizeof found};
    if (!UNLOCKED(cutile_measure(c.kernel, c.args, c.count, &options, &found, &error)))
        return NULL;
    return Py_BuildValue("dddd", found.seconds, found.spread, found.bytes, found.flops);
}

static PyObject *native_tune(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    call c;
    int mode, warm, any_result;
    cutile_tune_options options = {.size = sizeof options, .launch = &c.options};
    if (!PyArg_ParseTuple(arguments, "O&izpp", read_call, &c, &mode, &options.folder, &warm,
                          &any_result))
        return NULL;
    options.mode = (cutile_tune_mode)mode;
    options.warm = warm;
    options.any_result = any_result;
    cutile_choice *choice;
    if (!UNLOCKED(cutile_tune(c.kernel, c.args, c.count, &options, &choice, &error)))
        return NULL;
    PyObject *settings = PyUnicode_FromString(choice->settings);
    cutile_choice_destroy(choice);
    return settings;
}

/* Takes `text`. */
static PyObject *bytes_of(char *text)
{
    PyObject *bytes = PyBytes_FromString(text);
    cutile_text_destroy(text);
    return bytes;
}

static PyObject *native_explain(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    call c = {0};
    PyObject *given;
    int is_svg;
    cutile_explain_options options = {.size = sizeof options};
    if (!PyArg_ParseTuple(arguments, "O&Opi", unwrap_kernel, &c.kernel, &given, &is_svg,
                          &options.line) ||
        (given != Py_None && !read_call(given, &c)))
        return NULL;
    options.format = is_svg ? CUTILE_EXPLAIN_SVG : CUTILE_EXPLAIN_TEXT;
    options.args = given != Py_None ? c.args : NULL;
    options.arg_count = c.count;
    char *text;
    return UNLOCKED(cutile_explain(c.kernel, &options, &text, &error)) ? bytes_of(text) : NULL;
}

static PyObject *native_emit(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    cutile_kernel *kernel;
    int format;
    cutile_emit_options options = {.size = sizeof options};
    if (!PyArg_ParseTuple(arguments, "O&i", unwrap_kernel, &kernel, &format))
        return NULL;
    options.format = (cutile_format)format;
    char *text;
    return UNLOCKED(cutile_emit(kernel, &options, &text, &error)) ? bytes_of(text) : NULL;
}

static PyObject *native_synchronize(PyObject *Py_UNUSED(self), PyObject *arguments)
{
    int number;
    unsigned long long stream;
    cutile_device *device;
    return none_if(PyArg_ParseTuple(arguments, "iK", &number, &stream) &&
                   (device = device_numbered(number)) &&
                   UNLOCKED(cutile_synchronize(device, (cutile_stream)(uintptr_t)stream, &error)));
}

PyMODINIT_FUNC PyInit__native(void);

PyMODINIT_FUNC PyInit__native(void)
{
    static PyMethodDef functions[] = {
        {"compile", native_compile, METH_VARARGS, NULL},
        {"emit", native_emit, METH_VARARGS, NULL},
        {"explain", native_explain, METH_VARARGS, NULL},
        {"freeze", native_freeze, METH_O, NULL},
        {"imports", native_imports, METH_O, NULL},
        {"kernels", native_kernels, METH_O, NULL},
        {"kind", native_kind, METH_O, NULL},
        {"launch", native_launch, METH_O, NULL},
        {"library", native_library, METH_NOARGS, NULL},
        {"measure", native_measure, METH_VARARGS, NULL},
        {"parameters", native_parameters, METH_O, NULL},
        {"prepare", native_prepare, METH_VARARGS, NULL},
        {"query", native_query, METH_VARARGS, NULL},
        {"specialize", native_specialize, METH_VARARGS, NULL},
        {"synchronize", native_synchronize, METH_VARARGS, NULL},
        {"thaw", native_thaw, METH_O, NULL},
        {"tune", native_tune, METH_VARARGS, NULL},
        {"version", native_version, METH_NOARGS, NULL},
        {"view", view_of_capsule, METH_O, NULL},
        {0},
    };
    static PyModuleDef definition = {
        PyModuleDef_HEAD_INIT,
        .m_name = "cutile._native",
        .m_size = -1,
        .m_methods = functions,
    };
    PyObject *module = PyModule_Create(&definition);
    PyObject *type = module ? create_launcher_type() : NULL;
    if (!type || PyModule_AddObjectRef(module, "Launcher", type) < 0)
        Py_CLEAR(module);
    Py_XDECREF(type);
    return module;
}
