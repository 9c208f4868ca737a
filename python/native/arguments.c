#include "native.h"

#include <string.h>

static bool bind_keywords(const cutile_signature *signature, PyObject *keywords, PyObject **values)
{
    PyObject *name, *value;
    for (Py_ssize_t position = 0; PyDict_Next(keywords, &position, &name, &value);) {
        int p = 0;
        while (p < signature->parameter_count &&
               !(PyUnicode_Check(name) &&
                 PyUnicode_CompareWithASCIIString(name, signature->parameters[p].name) == 0))
            p++;
        if (p == signature->parameter_count) {
            PyErr_Format(PyExc_TypeError, "%s() has no parameter %R", signature->name, name);
            return false;
        }
        values[p] = value;
    }
    return true;
}

/* A reading of a call is the set of parameters that its positional arguments fill, as bits. */
enum { OUTPUTS = 1, OPTIONALS = 2 };

/* `values` has those that keywords gave. */
static uint64_t all_but(const cutile_signature *signature, PyObject **values, int omitted)
{
    uint64_t reading = 0;
    for (int p = 0; p < signature->parameter_count; p++) {
        const cutile_parameter *parameter = &signature->parameters[p];
        if (!values[p] && !(omitted & OUTPUTS && parameter->mode == CUTILE_OUT) &&
            !(omitted & OPTIONALS && parameter->is_optional))
            reading |= UINT64_C(1) << p;
    }
    return reading;
}

static int count_positional(const cutile_signature *signature, PyObject **values, int omitted)
{
    return __builtin_popcountll(all_but(signature, values, omitted));
}

/* Drops optional tensors from the end, and says whether `given` parameters remain. */
static bool shorten(const cutile_signature *signature, uint64_t *reading, Py_ssize_t given)
{
    while (__builtin_popcountll(*reading) > given) {
        int last = 63 - __builtin_clzll(*reading);
        if (!signature->parameters[last].is_optional)
            return false;
        *reading ^= UINT64_C(1) << last;
    }
    return __builtin_popcountll(*reading) == given;
}

static bool suits_rank(const cutile_parameter *parameter, PyObject *value)
{
    if (value == Py_None)
        return parameter->is_optional || parameter->mode == CUTILE_OUT;
    if (PyFloat_Check(value) || PyLong_Check(value))
        return parameter->mode == CUTILE_SCALAR;
    PyObject *shape = PyObject_GetAttrString(value, "shape");
    Py_ssize_t rank = shape ? PyObject_Size(shape) : -1;
    Py_XDECREF(shape);
    if (rank >= 0)
        return rank == parameter->rank;
    PyErr_Clear(); /* DLPack does not ask for a shape. */
    return parameter->mode != CUTILE_SCALAR;
}

static int count_misfits(const cutile_signature *signature, PyObject *positional, uint64_t reading)
{
    int misfits = 0;
    for (int p = 0, next = 0; p < signature->parameter_count; p++)
        if (reading >> p & 1)
            misfits += !suits_rank(&signature->parameters[p], PyTuple_GetItem(positional, next++));
    return misfits;
}

typedef struct {
    char text[256];
} name_list;

static name_list names_of(const cutile_signature *signature, uint64_t reading)
{
    name_list names = {""};
    for (int p = 0; p < signature->parameter_count; p++) {
        size_t used = strlen(names.text);
        if (reading >> p & 1)
            PyOS_snprintf(names.text + used, sizeof names.text - used, "%s%s", used ? ", " : "",
                          signature->parameters[p].name);
    }
    return names;
}

static bool refuse_count(const cutile_signature *signature, PyObject **values, Py_ssize_t given)
{
    int all = count_positional(signature, values, 0);
    int inputs = count_positional(signature, values, OUTPUTS);
    int required = count_positional(signature, values, OUTPUTS | OPTIONALS);
    char without_outputs[64] = "", without_optionals[64] = "";
    if (inputs != all)
        PyOS_snprintf(without_outputs, sizeof without_outputs, ", or %d without its outputs",
                      inputs);
    if (required != inputs)
        PyOS_snprintf(without_optionals, sizeof without_optionals,
                      ", or %d without its optional tensors%s", required,
                      *without_outputs ? " too" : "");
    PyErr_Format(PyExc_TypeError, "%s() takes %d positional argument%s%s%s, but got %zd",
                 signature->name, all, all == 1 ? "" : "s", without_outputs, without_optionals,
                 given);
    return false;
}

/* Only ranks tell two readings apart. Extents would change a call's meaning from one size to the
   next, and then overwrite an input. */
static bool choose_reading(const cutile_signature *signature, PyObject **values,
                           PyObject *positional, readings *read)
{
    Py_ssize_t given = PyTuple_Size(positional);
    uint64_t declared = all_but(signature, values, 0);
    *read = (readings){declared, 0};
    if (__builtin_popcountll(declared) == given)
        return true;
    uint64_t inputs = all_but(signature, values, OUTPUTS);
    uint64_t required = all_but(signature, values, OUTPUTS | OPTIONALS);
    bool is_whole =
        __builtin_popcountll(inputs) == given || __builtin_popcountll(required) == given;
    if (__builtin_popcountll(required) == given)
        inputs = required;
    bool as_declared = shorten(signature, &declared, given);
    bool as_inputs = shorten(signature, &inputs, given);
    if (!as_declared && !as_inputs)
        return refuse_count(signature, values, given);
    read->taken = as_inputs ? inputs : declared;
    if (!as_declared || !as_inputs || inputs == declared)
        return true;

    int misfits = count_misfits(signature, positional, inputs);
    if (misfits == 0 && is_whole) {
        read->other = declared;
        return true;
    }
    int declared_misfits = count_misfits(signature, positional, declared);
    if (misfits == 0 && declared_misfits == 0) {
        PyErr_Format(PyExc_TypeError,
                     "the positional arguments of %s() could be (%s) or (%s): pass its outputs "
                     "and optional tensors by keyword",
                     signature->name, names_of(signature, inputs).text,
                     names_of(signature, declared).text);
        return false;
    }
    *read =
        declared_misfits < misfits ? (readings){declared, inputs} : (readings){inputs, declared};
    return true;
}

bool arrange_values(const cutile_signature *signature, PyObject *positional, PyObject *keywords,
                    PyObject **values, readings *read)
{
    int count = signature->parameter_count;
    for (int p = 0; p < count; p++)
        values[p] = NULL;
    if ((keywords && !bind_keywords(signature, keywords, values)) ||
        !choose_reading(signature, values, positional, read))
        return false;
    for (int p = 0, next = 0; p < count; p++)
        if (!values[p])
            values[p] = read->taken >> p & 1 ? PyTuple_GetItem(positional, next++) : Py_None;
    return true;
}

void note_reading(const cutile_signature *signature, readings read)
{
    if (!read.other)
        return;
    PyObject *type, *error, *traceback;
    PyErr_Fetch(&type, &error, &traceback);
    PyErr_NormalizeException(&type, &error, &traceback);
    Py_XDECREF(PyObject_CallMethod(
        error, "add_note", "(N)",
        PyUnicode_FromFormat("the positional arguments were read as (%s); for (%s), pass the "
                             "outputs and optional tensors by keyword",
                             names_of(signature, read.taken).text,
                             names_of(signature, read.other).text)));
    PyErr_Restore(type, error, traceback);
}

int device_number_of(const dl_tensor *tensor)
{
    switch (tensor->device_type) {
    case DL_CPU:
    case DL_CUDA_HOST:
        return CPU_DEVICE;
    case DL_CUDA:
        return tensor->device_id >= 0 ? tensor->device_id : UNSUPPORTED_DEVICE;
    case DL_CUDA_MANAGED:
        return MANAGED_MEMORY;
    default:
        return UNSUPPORTED_DEVICE;
    }
}

static cutile_dtype element_type(const dl_tensor *tensor)
{
    /* By type code, then by 8, 16, 32 and 64 bits. */
    static const cutile_dtype types[][4] = {
        [DL_INT] = {CUTILE_I8, CUTILE_I16, CUTILE_I32, CUTILE_I64},
        [DL_UINT] = {CUTILE_U8, CUTILE_U16, CUTILE_U32, CUTILE_U64},
        [DL_FLOAT] = {CUTILE_NO_TYPE, CUTILE_F16, CUTILE_F32, CUTILE_F64},
        [DL_BFLOAT] = {CUTILE_NO_TYPE, CUTILE_BF16},
        [DL_BOOL] = {CUTILE_BOOL},
        [DL_FLOAT8_E4M3FN] = {CUTILE_F8E4M3},
        [DL_FLOAT8_E5M2] = {CUTILE_F8E5M2},
        [DL_FLOAT8_E8M0FNU] = {CUTILE_F8E8M0},
    };
    if (tensor->type_code == DL_FLOAT4_E2M1FN && tensor->type_bits == 4 && tensor->type_lanes == 2)
        return CUTILE_F4E2M1;
    if (tensor->type_lanes == 1 && tensor->type_code < sizeof types / sizeof *types)
        for (int size = 0; size < 4; size++)
            if (tensor->type_bits == 8 << size)
                return types[tensor->type_code][size];
    return CUTILE_NO_TYPE;
}

static void count_halves(cutile_tensor *tensor)
{
    int last = tensor->rank - 1;
    if (last >= 0 && __builtin_mul_overflow(tensor->shape[last], 2, &tensor->shape[last]))
        tensor->shape[last] = INT64_MAX;
}

bool read_dl_tensor(const dl_tensor *from, cutile_tensor *to)
{
    to->type = element_type(from);
    if (to->type == CUTILE_NO_TYPE || from->rank < 0 || from->rank > CUTILE_MAX_RANK)
        return false;
    to->data = (void *)((uintptr_t)from->data + from->byte_offset);
    to->rank = from->rank;
    uint64_t row_major = 1;
    for (int d = from->rank - 1; d >= 0; d--) {
        to->shape[d] = from->shape[d];
        to->strides[d] = from->strides ? from->strides[d] : (int64_t)row_major;
        row_major *= (uint64_t)from->shape[d];
    }
    if (to->type == CUTILE_F4E2M1)
        count_halves(to);
    return true;
}

bool read_number(PyObject *value, cutile_arg *arg)
{
    if (!PyLong_Check(value)) {
        if (!PyFloat_Check(value))
            return false;
        *arg = cutile_float_arg(PyFloat_AsDouble(value));
        return true;
    }
    int overflow;
    *arg = cutile_int_arg(PyLong_AsLongLongAndOverflow(value, &overflow));
    if (!overflow)
        return true;
    *arg = cutile_uint_arg(PyLong_AsUnsignedLongLong(value));
    bool fits = !PyErr_Occurred();
    PyErr_Clear();
    return fits;
}

void pass_tensor(call *c, const cutile_parameter *parameter, int p)
{
    cutile_tensor *tensor = &c->tensors[p];
    tensor->device = c->device;
    memset(tensor->reserved, 0, sizeof tensor->reserved);
    /* Few frameworks have packed 4-bit types, so bytes stand for pairs of them. */
    if (cutile_dtype_bits(parameter->type) == 4 &&
        (tensor->type == CUTILE_U8 || tensor->type == CUTILE_I8)) {
        tensor->type = parameter->type;
        count_halves(tensor);
    }
    c->args[p] = c->settled >> p & 1 ? cutile_settled_arg(tensor) : cutile_tensor_arg(tensor);
}

static bool read_integers(PyObject *tuple, int count, int64_t *integers)
{
    for (int i = 0; i < count; i++) {
        PyObject *item = PyTuple_GetItem(tuple, i);
        if (!item || ((integers[i] = PyLong_AsLongLong(item)) == -1 && PyErr_Occurred()))
            return false;
    }
    return true;
}

static bool read_view(PyObject *view, cutile_tensor *tensor)
{
    unsigned long long address;
    const char *type;
    PyObject *shape, *strides;
    int device, is_read_only;
    if (!PyArg_ParseTuple(view, "KsO!O!ip", &address, &type, &PyTuple_Type, &shape, &PyTuple_Type,
                          &strides, &device, &is_read_only))
        return false;
    if (PyTuple_Size(shape) > CUTILE_MAX_RANK) {
        PyErr_Format(PyExc_TypeError, "an array has more than %d dimensions", CUTILE_MAX_RANK);
        return false;
    }
    tensor->data = (void *)(uintptr_t)address;
    tensor->type = cutile_dtype_from_name(type);
    tensor->rank = (int32_t)PyTuple_Size(shape);
    return read_integers(shape, tensor->rank, tensor->shape) &&
           read_integers(strides, tensor->rank, tensor->strides);
}

bool read_values(call *c, PyObject *values)
{
    const cutile_signature *signature = cutile_kernel_signature(c->kernel);
    c->count = (size_t)signature->parameter_count;
    for (int p = 0; p < signature->parameter_count; p++) {
        PyObject *value = PyList_GetItem(values, p);
        if (!value)
            return false;
        if (value == Py_None) {
            c->args[p] =
                signature->parameters[p].is_optional ? cutile_absent_arg() : cutile_unknown_arg();
        } else if (PyTuple_Check(value)) {
            if (!read_view(value, &c->tensors[p]))
                return false;
            pass_tensor(c, &signature->parameters[p], p);
        } else if (!read_number(value, &c->args[p])) {
            PyErr_Format(PyExc_OverflowError, "the value of '%s' does not fit in 64 bits",
                         signature->parameters[p].name);
            return false;
        }
    }
    return true;
}

PyObject *tuple_of(const int64_t *numbers, int count)
{
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *number = PyLong_FromLongLong(numbers[i]);
        if (!number || PyTuple_SetItem(tuple, i, number) < 0)
            Py_CLEAR(tuple);
    }
    return tuple;
}

static PyObject *refuse_array(const char *reason)
{
    PyErr_SetString(PyExc_BufferError, reason);
    return NULL;
}

/* The capsule is not consumed: it goes on owning the memory, for as long as the caller keeps it. */
PyObject *view_of_capsule(PyObject *Py_UNUSED(module), PyObject *capsule)
{
    const dl_tensor *exported;
    uint64_t flags = 0;
    if (PyCapsule_IsValid(capsule, "dltensor_versioned")) {
        const dl_versioned_tensor *versioned = PyCapsule_GetPointer(capsule, "dltensor_versioned");
        if (versioned->major != DL_MAJOR_VERSION)
            return refuse_array("its version of DLPack is not supported");
        exported = &versioned->tensor;
        flags = versioned->flags;
    } else if (PyCapsule_IsValid(capsule, "dltensor")) {
        exported = PyCapsule_GetPointer(capsule, "dltensor");
    } else {
        return refuse_array("its __dlpack__ gave no DLPack capsule");
    }

    cutile_tensor tensor;
    if (flags & DL_IS_COPIED)
        return refuse_array("its library would only share a copy of it");
    if (device_number_of(exported) == UNSUPPORTED_DEVICE)
        return refuse_array("it is neither on the CPU nor on an NVIDIA GPU");
    if (!read_dl_tensor(exported, &tensor))
        return refuse_array(tensor.type == CUTILE_NO_TYPE ? "its element type is not supported"
                                                          : "it has too many dimensions");
    return Py_BuildValue("KsNNiN", (unsigned long long)(uintptr_t)tensor.data,
                         cutile_dtype_name(tensor.type), tuple_of(tensor.shape, tensor.rank),
                         tuple_of(tensor.strides, tensor.rank), device_number_of(exported),
                         PyBool_FromLong((flags & DL_READ_ONLY) != 0));
}
