/* What PyTorch must be asked and told about a call, beyond DLPack. cutile/_pytorch.py supplies the
 * hooks, all but one of which are C functions. */
#include "native.h"

/* The fields of Hooks. */
enum {
    BYTE_TYPES,
    TRACERS,
    HAS_FUNCTION_MODE,
    IS_PRE_DISPATCH,
    FORWARD_AD,
    IS_GRAD_ENABLED,
    TRACK,
    INCREMENT_VERSION
};

/* Takes `answer`, which may be NULL. */
static int is_true(PyObject *answer)
{
    int truth = answer ? PyObject_IsTrue(answer) : -1;
    Py_XDECREF(answer);
    return truth;
}

/* Borrows a name, which `*kept` holds from then on. */
static PyObject *interned(PyObject **kept, const char *text)
{
    return *kept ? *kept : (*kept = PyUnicode_InternFromString(text));
}

int holds_whole_bytes(PyObject *hooks, PyObject *tensor)
{
    static PyObject *name; /* guarded by the interpreter's lock */
    PyObject *dtype = interned(&name, "dtype") ? PyObject_GetAttr(tensor, name) : NULL;
    if (!dtype)
        return -1;
    PyObject *types = PyTuple_GetItem(hooks, BYTE_TYPES);
    bool is_found = dtype == PyTuple_GetItem(types, 0) || dtype == PyTuple_GetItem(types, 1);
    Py_DECREF(dtype);
    return is_found;
}

int is_plain_call(PyObject *hooks)
{
    static PyObject *name; /* likewise */
    PyObject *tests = PyTuple_GetItem(hooks, TRACERS);
    for (Py_ssize_t i = PyTuple_Size(tests); i-- > 0;) {
        int is_active = is_true(PyObject_CallNoArgs(PyTuple_GetItem(tests, i)));
        if (is_active != 0)
            return is_active < 0 ? -1 : 0;
    }
    /* Tracing before dispatch always sets a function mode, which is quicker to ask about. */
    int is_traced = is_true(PyObject_CallNoArgs(PyTuple_GetItem(hooks, HAS_FUNCTION_MODE)));
    if (is_traced == 1)
        is_traced = is_true(PyObject_CallNoArgs(PyTuple_GetItem(hooks, IS_PRE_DISPATCH)));
    if (is_traced != 0)
        return is_traced < 0 ? -1 : 0;
    if (!interned(&name, "_current_level"))
        return -1;
    PyObject *level = PyDict_GetItem(PyTuple_GetItem(hooks, FORWARD_AD), name);
    return level && PyLong_Check(level) && PyLong_AsLong(level) < 0;
}

static PyObject *tuple_of_objects(PyObject *const *objects, int count)
{
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++)
        PyTuple_SetItem(tuple, i, Py_NewRef(objects[i]));
    return tuple;
}

static int any_requires_grad(PyObject *const *values, int count)
{
    static PyObject *name; /* likewise */
    int found = interned(&name, "requires_grad") ? 0 : -1;
    for (int i = 0; found == 0 && i < count; i++)
        if (values[i] != Py_None && !PyLong_Check(values[i]) && !PyFloat_Check(values[i]))
            found = is_true(PyObject_GetAttr(values[i], name));
    return found;
}

PyObject *track_call(PyObject *hooks, PyObject *kernel, PyObject *const *values, int count)
{
    int is_needed = any_requires_grad(values, count);
    if (is_needed == 1)
        is_needed = is_true(PyObject_CallNoArgs(PyTuple_GetItem(hooks, IS_GRAD_ENABLED)));
    if (is_needed != 1)
        return is_needed < 0 ? NULL : Py_NewRef(Py_None);
    PyObject *tuple = tuple_of_objects(values, count), *track = PyTuple_GetItem(hooks, TRACK);
    PyObject *recorder = tuple ? PyObject_CallFunctionObjArgs(track, kernel, tuple, NULL) : NULL;
    Py_XDECREF(tuple);
    return recorder;
}

bool record_call(PyObject *hooks, PyObject *recorder, PyObject *const *written, int count)
{
    if (recorder != Py_None)
        return is_true(PyObject_CallNoArgs(recorder)) >= 0;
    if (count == 0)
        return true;
    PyObject *tuple = tuple_of_objects(written, count);
    PyObject *increment = PyTuple_GetItem(hooks, INCREMENT_VERSION);
    bool is_done = tuple && is_true(PyObject_CallFunctionObjArgs(increment, tuple, NULL)) >= 0;
    Py_XDECREF(tuple);
    return is_done;
}
