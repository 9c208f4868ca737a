/* Calls a kernel without running any Python, where all the arrays come from one library that has
 * DLPack's exchange table, as PyTorch does. Any other call, and any malformed one, goes to the
 * subclass's `_call`, so that one place explains what is wrong. */
#include "native.h"

typedef struct {
    PyObject base;
    PyObject *declaration; /* a kernel's capsule, with no device */
    PyObject *handles;     /* a dict from device numbers to capsules, which `_handle` fills */
    PyObject *shortcuts;   /* a dict from array types to None or a Shortcut; `_shortcut` fills it */
    const cutile_signature *signature;
    bool overlaps_earlier;
    uint64_t settled;
} launcher;

/* The fields of a Shortcut. */
enum { EXCHANGE, IS_UNSUITABLE, ALLOCATE, HOOKS };

typedef enum { DONE, DECLINED, FAILED } outcome;

/* What the arrays of one call have in common. */
typedef struct {
    PyObject *first, *shortcut, *hooks; /* borrowed; `hooks` may be None */
    const dl_exchange *exchange;
    int32_t device_type, device_id;
} array_source;

cutile_status launch(call *c, cutile_error **error)
{
    PyThreadState *thread = PyEval_SaveThread();
    cutile_status status = cutile_launch(c->kernel, c->args, c->count, &c->options, error);
    if (status == CUTILE_OK && c->device_number == CPU_DEVICE)
        status = cutile_synchronize(c->device, NULL, error); /* for a failed `assert` */
    PyEval_RestoreThread(thread);
    return status;
}

static outcome outcome_of(int truth)
{
    if (truth < 0)
        return FAILED;
    return truth ? DONE : DECLINED;
}

/* Borrows `cache[key]`, which the launcher's method `filler` stores if it is missing. */
static PyObject *look_up(launcher *self, PyObject *cache, PyObject *key, const char *filler)
{
    PyObject *found = PyDict_GetItemWithError(cache, key);
    if (found || PyErr_Occurred())
        return found;
    Py_XDECREF(PyObject_CallMethod(&self->base, filler, "(O)", key));
    if (!PyErr_Occurred() && !(found = PyDict_GetItemWithError(cache, key)))
        PyErr_SetObject(PyExc_KeyError, key);
    return found;
}

static outcome describe_array(launcher *self, PyObject *array, array_source *source,
                              dl_tensor *described)
{
    PyObject *shortcut =
        source->first && Py_TYPE(array) == Py_TYPE(source->first)
            ? source->shortcut
            : look_up(self, self->shortcuts, (PyObject *)Py_TYPE(array), "_shortcut");
    if (!shortcut)
        return FAILED;
    if (shortcut == Py_None || (source->first && shortcut != source->shortcut))
        return DECLINED;
    if (!source->first) {
        source->shortcut = shortcut;
        source->hooks = PyTuple_GetItem(shortcut, HOOKS);
        outcome plain = source->hooks == Py_None ? DONE : outcome_of(is_plain_call(source->hooks));
        if (plain != DONE)
            return plain;
        source->exchange =
            PyCapsule_GetPointer(PyTuple_GetItem(shortcut, EXCHANGE), "dlpack_exchange_api");
    }
    const dl_exchange *exchange = source->exchange;
    if (exchange && exchange->major == DL_MAJOR_VERSION && exchange->describe) {
        PyObject *answer =
            PyObject_CallFunctionObjArgs(PyTuple_GetItem(shortcut, IS_UNSUITABLE), array, NULL);
        bool is_suitable = answer == Py_False;
        Py_XDECREF(answer);
        if (is_suitable && exchange->describe(array, described) == 0)
            return DONE;
    }
    if (PyErr_Occurred() && !PyErr_ExceptionMatches(PyExc_Exception))
        return FAILED;
    PyErr_Clear();
    return DECLINED;
}

static outcome take_array(launcher *self, call *c, int p, PyObject *array, array_source *source)
{
    dl_tensor described;
    outcome result = describe_array(self, array, source, &described);
    if (result != DONE)
        return result;
    int number = device_number_of(&described);
    if (number < CPU_DEVICE || (source->first && number != c->device_number) ||
        !read_dl_tensor(&described, &c->tensors[p]))
        return DECLINED;
    bool is_bytes = c->tensors[p].type == CUTILE_I8 || c->tensors[p].type == CUTILE_U8;
    if (is_bytes && source->hooks != Py_None &&
        (result = outcome_of(holds_whole_bytes(source->hooks, array))) != DONE)
        return result;
    if (!source->first) {
        source->first = array;
        source->device_type = described.device_type;
        source->device_id = described.device_id;
        c->device_number = number;
        if (!(c->device = device_numbered(number)))
            return FAILED;
    }
    pass_tensor(c, &self->signature->parameters[p], p);
    return DONE;
}

static bool find_kernel_and_stream(launcher *self, call *c, const array_source *source)
{
    PyObject *number = PyLong_FromLong(c->device_number);
    PyObject *handle = number ? look_up(self, self->handles, number, "_handle") : NULL;
    Py_XDECREF(number);
    if (!handle || !unwrap_kernel(handle, &c->kernel))
        return false;
    void *stream = NULL;
    if (c->device_number != CPU_DEVICE &&
        source->exchange->current_stream(source->device_type, source->device_id, &stream) != 0)
        return false;
    c->options = (cutile_launch_options){
        .size = sizeof c->options, .stream = stream, .overlaps_earlier = self->overlaps_earlier};
    return true;
}

static PyObject *allocate_like(const array_source *source, const cutile_parameter *parameter)
{
    return PyObject_CallFunction(PyTuple_GetItem(source->shortcut, ALLOCATE), "OsNO", source->first,
                                 cutile_dtype_name(parameter->type),
                                 tuple_of(parameter->shape, parameter->rank),
                                 parameter->is_fully_written ? Py_False : Py_True);
}

static bool has_known_shape(const cutile_parameter *parameter)
{
    for (int d = 0; d < parameter->rank; d++)
        if (parameter->shape[d] < 0)
            return false;
    return true;
}

/* Replaces the Nones among `outputs`, a tuple with an item for each result. */
static outcome allocate_outputs(launcher *self, call *c, array_source *source, PyObject *outputs)
{
    cutile_plan *plan;
    cutile_error *error = NULL;
    if (!succeeded(cutile_query(c->kernel, c->args, c->count, &plan, &error), &error))
        return FAILED;
    outcome result = DONE;
    for (int p = 0, next = 0; result == DONE && p < (int)c->count; p++) {
        const cutile_parameter *parameter = &plan->signature->parameters[p];
        next += is_result(parameter);
        if (c->args[p].kind != CUTILE_ARG_UNKNOWN)
            continue;
        PyObject *array = NULL;
        if (!has_known_shape(parameter))
            result = DECLINED;
        else if (!(array = allocate_like(source, parameter)) ||
                 PyTuple_SetItem(outputs, next - 1, array) < 0)
            result = FAILED;
        else
            result = take_array(self, c, p, array, source);
    }
    cutile_plan_destroy(plan);
    return result;
}

static bool launch_with_hooks(launcher *self, call *c, PyObject *hooks, PyObject **values,
                              PyObject *outputs)
{
    PyObject *all[MAX_PARAMETERS], *written[MAX_PARAMETERS];
    int written_count = 0;
    for (int p = 0, next = 0; p < (int)c->count; p++) {
        cutile_mode mode = self->signature->parameters[p].mode;
        bool is_output = is_result(&self->signature->parameters[p]);
        all[p] = is_output ? PyTuple_GetItem(outputs, next++) : values[p];
        if (mode != CUTILE_SCALAR && mode != CUTILE_IN && values[p] != Py_None)
            written[written_count++] = values[p];
    }
    PyObject *recorder = track_call(hooks, &self->base, all, (int)c->count);
    if (!recorder)
        return false;
    cutile_error *error = NULL;
    cutile_status status = launch(c, &error);
    bool has_run =
        status == CUTILE_OK || status == CUTILE_ASSERT_FAILED || status == CUTILE_CHECK_FAILED;
    bool is_recorded = !has_run || record_call(hooks, recorder, written, written_count);
    Py_DECREF(recorder);
    if (is_recorded)
        return succeeded(status, &error);
    cutile_error_destroy(error);
    return false;
}

static outcome call_directly(launcher *self, PyObject **values, PyObject *outputs)
{
    call c;
    array_source source = {0};
    bool lacks_outputs = false;
    c.count = (size_t)self->signature->parameter_count;
    c.settled = self->settled;
    for (int p = 0; p < (int)c.count; p++) {
        cutile_mode mode = self->signature->parameters[p].mode;
        outcome result = DONE;
        if (mode == CUTILE_SCALAR) {
            result = read_number(values[p], &c.args[p]) ? DONE : DECLINED;
        } else if (self->signature->parameters[p].is_optional && values[p] == Py_None) {
            c.args[p] = cutile_absent_arg();
        } else if (mode == CUTILE_OUT && values[p] == Py_None) {
            c.args[p] = cutile_unknown_arg();
            lacks_outputs = true;
        } else {
            result = take_array(self, &c, p, values[p], &source);
        }
        if (result != DONE)
            return result;
    }
    if (!source.first)
        return DECLINED;
    if (!find_kernel_and_stream(self, &c, &source))
        return FAILED;
    outcome result = lacks_outputs ? allocate_outputs(self, &c, &source, outputs) : DONE;
    if (result != DONE)
        return result;
    if (source.hooks != Py_None)
        return launch_with_hooks(self, &c, source.hooks, values, outputs) ? DONE : FAILED;
    cutile_error *error = NULL;
    return succeeded(launch(&c, &error), &error) ? DONE : FAILED;
}

static PyObject *collect_outputs(const cutile_signature *signature, PyObject **values)
{
    int count = 0;
    for (int p = 0; p < signature->parameter_count; p++)
        count += is_result(&signature->parameters[p]);
    PyObject *outputs = PyTuple_New(count);
    for (int p = 0, next = 0; outputs && p < signature->parameter_count; p++)
        if (is_result(&signature->parameters[p]))
            PyTuple_SetItem(outputs, next++, Py_NewRef(values[p]));
    return outputs;
}

static PyObject *list_of(PyObject **values, int count)
{
    PyObject *list = PyList_New(count);
    for (int i = 0; list && i < count; i++)
        PyList_SetItem(list, i, Py_NewRef(values[i]));
    return list;
}

static bool arrange(launcher *self, PyObject *positional, PyObject *keywords, PyObject **values,
                    readings *read)
{
    if (self->signature)
        return arrange_values(self->signature, positional, keywords, values, read);
    PyErr_SetString(PyExc_TypeError, "kernels come from a module: see cutile.compile");
    return false;
}

static PyObject *launcher_call(launcher *self, PyObject *positional, PyObject *keywords)
{
    PyObject *values[MAX_PARAMETERS], *outputs, *returned = NULL;
    readings read;
    if (!arrange(self, positional, keywords, values, &read) ||
        !(outputs = collect_outputs(self->signature, values)))
        return NULL;
    outcome result = call_directly(self, values, outputs);
    Py_ssize_t count = PyTuple_Size(outputs);
    if (result == DECLINED)
        returned = PyObject_CallMethod(&self->base, "_call", "(N)",
                                       list_of(values, self->signature->parameter_count));
    else if (result == DONE && count == 0)
        returned = Py_NewRef(Py_None);
    else if (result == DONE)
        returned = Py_NewRef(count == 1 ? PyTuple_GetItem(outputs, 0) : outputs);
    Py_DECREF(outputs);
    if (!returned)
        note_reading(self->signature, read);
    return returned;
}

static PyObject *launcher_arrange(launcher *self, PyObject *positional)
{
    PyObject *values[MAX_PARAMETERS];
    readings read;
    if (!arrange(self, positional, NULL, values, &read))
        return NULL;
    return list_of(values, self->signature->parameter_count);
}

static int launcher_init(launcher *self, PyObject *arguments, PyObject *Py_UNUSED(keywords))
{
    PyObject *declaration, *handles, *shortcuts;
    cutile_kernel *kernel;
    int overlaps_earlier;
    unsigned long long settled;
    if (!PyArg_ParseTuple(arguments, "OO!O!pK", &declaration, &PyDict_Type, &handles, &PyDict_Type,
                          &shortcuts, &overlaps_earlier, &settled) ||
        !unwrap_kernel(declaration, &kernel))
        return -1;
    if (self->signature || cutile_kernel_signature(kernel)->parameter_count > MAX_PARAMETERS) {
        PyErr_SetString(PyExc_TypeError, "this kernel cannot be initialised");
        return -1;
    }
    self->declaration = Py_NewRef(declaration);
    self->handles = Py_NewRef(handles);
    self->shortcuts = Py_NewRef(shortcuts);
    self->signature = cutile_kernel_signature(kernel);
    self->overlaps_earlier = overlaps_earlier;
    self->settled = settled;
    return 0;
}

/* None of the three can refer back to a launcher, so the collector need not see them. */
static void launcher_destroy(launcher *self)
{
    PyTypeObject *type = Py_TYPE(&self->base);
    Py_XDECREF(self->declaration);
    Py_XDECREF(self->handles);
    Py_XDECREF(self->shortcuts);
    ((freefunc)PyType_GetSlot(type, Py_tp_free))(self);
    Py_DECREF((PyObject *)type);
}

PyObject *create_launcher_type(void)
{
    static PyMethodDef methods[] = {
        {"_arrange", (PyCFunction)launcher_arrange, METH_VARARGS, NULL},
        {0},
    };
    static PyType_Slot slots[] = {
        {Py_tp_init, launcher_init},
        {Py_tp_call, launcher_call},
        {Py_tp_dealloc, launcher_destroy},
        {Py_tp_methods, methods},
        {0},
    };
    static PyType_Spec specification = {
        .name = "cutile._native.Launcher",
        .basicsize = sizeof(launcher),
        .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE,
        .slots = slots,
    };
    return PyType_FromSpec(&specification);
}
