/* The extension module cutile._native. A function that gives false or NULL has set an exception,
 * unless it says otherwise. */
#ifndef CT_PYTHON_NATIVE_H
#define CT_PYTHON_NATIVE_H

#define Py_LIMITED_API 0x030b0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "dlpack.h"
#include <cutile/cutile.h>

/* A device's number is a GPU's ordinal, or one of these. */
enum { CPU_DEVICE = -1, UNSUPPORTED_DEVICE = -2, MANAGED_MEMORY = -3 /* of some GPU */ };
enum { MAX_PARAMETERS = 64 };

/* ---- objects.c: the library's handles and errors as Python objects ---- */

/* True for CUTILE_OK. Otherwise raises `*error`, and destroys it. */
bool succeeded(cutile_status status, cutile_error **error);
/* Opens the device at its first use, for the life of the process. */
cutile_device *device_numbered(int number);

/* The capsule owns the module, unless that is on a GPU. Such code is never unloaded: a CUDA graph
 * may still hold it, and unloading waits for the device, which would break a capture at whatever
 * moment the collector chose. cutile/_program.py uses such modules again. */
PyObject *wrap_module(cutile_module *module, bool is_on_gpu);
/* The capsule keeps `owner`, and so the kernel's module, alive. */
PyObject *wrap_kernel(cutile_kernel *kernel, PyObject *owner);
/* Converters for PyArg_ParseTuple's "O&". */
int unwrap_module(PyObject *capsule, cutile_module **module);
int unwrap_kernel(PyObject *capsule, cutile_kernel **kernel);

/* ---- arguments.c: Python values as a launch's arguments ---- */

typedef struct {
    cutile_kernel *kernel;
    cutile_device *device;
    int device_number;
    cutile_launch_options options;
    uint64_t settled; /* a bit for each parameter */
    size_t count;
    cutile_arg args[MAX_PARAMETERS];
    cutile_tensor tensors[MAX_PARAMETERS];
} call;

/* Whether a call returns it, and allocates it if need be. */
static inline bool is_result(const cutile_parameter *parameter)
{
    return parameter->mode == CUTILE_OUT && !parameter->is_optional;
}

/* The parameters, as bits, that a call's positional arguments filled; and others that they might
   have been meant for, or 0. */
typedef struct {
    uint64_t taken, other;
} readings;

/* Gives each parameter a borrowed value: None for a tensor that is left out. */
bool arrange_values(const cutile_signature *signature, PyObject *positional, PyObject *keywords,
                    PyObject **values, readings *read);
/* Tells the exception that is set how the call was read, if there was a choice. */
void note_reading(const cutile_signature *signature, readings read);

/* These three set no exception: a failure means that cutile has no such thing. */
int device_number_of(const dl_tensor *tensor);
bool read_dl_tensor(const dl_tensor *from, cutile_tensor *to);
bool read_number(PyObject *value, cutile_arg *arg);

/* Makes `tensors[p]` the argument for parameter `p`. */
void pass_tensor(call *c, const cutile_parameter *parameter, int p);
/* `values` is a list of views, numbers and Nones. Needs the call's kernel and device. */
bool read_values(call *c, PyObject *values);

PyObject *tuple_of(const int64_t *numbers, int count);
PyObject *view_of_capsule(PyObject *module, PyObject *capsule);

/* ---- pytorch.c: what a Shortcut's hooks add to a call ---- */

/* These two give 1, 0, or -1 with an exception. A plain call has no tracer or forward-mode AD. */
int holds_whole_bytes(PyObject *hooks, PyObject *tensor);
int is_plain_call(PyObject *hooks);
/* Before a launch: gives a function that records it for autograd, or None if it needs none. */
PyObject *track_call(PyObject *hooks, PyObject *kernel, PyObject *const *values, int count);
/* After it: calls that function, or else increments the versions of the written tensors. */
bool record_call(PyObject *hooks, PyObject *recorder, PyObject *const *written, int count);

/* ---- launcher.c: the base class of Kernel ---- */

/* Sets no exception. */
cutile_status launch(call *c, cutile_error **error);
PyObject *create_launcher_type(void);

#endif
