#include "native.h"

#include <stdio.h>

enum { MAX_GPUS = 256 };

static const char module_label[] = "cutile.module", kernel_label[] = "cutile.kernel";

static void raise_error(const cutile_error *error)
{
    PyObject *errors = PyImport_ImportModule("cutile._errors");
    if (!errors)
        return;
    PyObject *exception =
        PyObject_CallMethod(errors, "from_status", "iyyii", (int)cutile_error_status(error),
                            cutile_error_message(error), cutile_error_file(error),
                            cutile_error_line(error), cutile_error_column(error));
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
    Py_DECREF(errors);
}

bool succeeded(cutile_status status, cutile_error **error)
{
    if (status == CUTILE_OK)
        return true;
    raise_error(*error);
    cutile_error_destroy(*error);
    *error = NULL;
    return false;
}

cutile_device *device_numbered(int number)
{
    static cutile_device *devices[1 + MAX_GPUS]; /* guarded by the interpreter's lock */
    if (number < CPU_DEVICE || number >= MAX_GPUS) {
        PyErr_Format(PyExc_ValueError, "there is no device %d", number);
        return NULL;
    }
    cutile_device **device = &devices[1 + number];
    if (*device)
        return *device;
    char name[32] = "cpu";
    if (number != CPU_DEVICE)
        snprintf(name, sizeof name, "cuda:%d", number);
    cutile_error *error = NULL;
    return succeeded(cutile_device_open(name, device, &error), &error) ? *device : NULL;
}

static void destroy_module(PyObject *capsule)
{
    cutile_module_destroy(PyCapsule_GetPointer(capsule, module_label));
}

PyObject *wrap_module(cutile_module *module, bool is_on_gpu)
{
    PyObject *capsule = PyCapsule_New(module, module_label, is_on_gpu ? NULL : destroy_module);
    if (!capsule)
        cutile_module_destroy(module);
    return capsule;
}

static void release_owner(PyObject *capsule)
{
    Py_XDECREF((PyObject *)PyCapsule_GetContext(capsule));
}

PyObject *wrap_kernel(cutile_kernel *kernel, PyObject *owner)
{
    PyObject *capsule = PyCapsule_New(kernel, kernel_label, release_owner);
    if (capsule)
        PyCapsule_SetContext(capsule, Py_NewRef(owner));
    return capsule;
}

int unwrap_module(PyObject *capsule, cutile_module **module)
{
    *module = PyCapsule_GetPointer(capsule, module_label);
    return *module != NULL;
}

int unwrap_kernel(PyObject *capsule, cutile_kernel **kernel)
{
    *kernel = PyCapsule_GetPointer(capsule, kernel_label);
    return *kernel != NULL;
}
