/* Hands a JSON text to jiter, or to the usual decoder where jiter fails, is too lenient, or is a risk. */
#include "native.h"

#include <math.h>

/* Python 3.11 has it too, though the stable ABI lists it only from 3.12 on. */
PyAPI_FUNC(PyObject *) PyObject_Vectorcall(PyObject *, PyObject *const *, size_t, PyObject *);

/* Where memory runs out, jiter aborts the process. A text that might itself use it up goes to a decoder that raises. */
enum { QUICK_SIZE_MAX = 256 * 1024 };

/* jiter makes infinity of a number that is too large. It limits the depth itself. */
static bool is_finite(PyObject *value) {
    PyObject *item;
    if (PyDict_CheckExact(value)) {
        for (Py_ssize_t at = 0, left = PyDict_Size(value); left-- > 0 && PyDict_Next(value, &at, NULL, &item);)
            if (!PyUnicode_CheckExact(item) && !is_finite(item)) return false;
    } else if (PyList_CheckExact(value)) {
        for (Py_ssize_t i = PyList_Size(value); i-- > 0;)
            if (!is_finite(PyList_GetItem(value, i))) return false;
    }
    return !PyFloat_CheckExact(value) || isfinite(PyFloat_AsDouble(value));
}

PyObject *json_parse(module_state *state, PyObject *data) {
    if (!state->decode_json) return PyErr_Format(PyExc_RuntimeError, "tapehead's JSON module is not loaded");
    if (Py_SIZE(data) > QUICK_SIZE_MAX) return PyObject_CallFunctionObjArgs(state->decode_json_slowly, data, NULL);
    /* Caching values as well as keys would cost more than it saves. */
    PyObject *arguments[] = {data, Py_False, state->keys};
    /* Python 3.11 collects garbage inside jiter, and a finalizer may let go of the GIL there. Were the interpreter to
     * exit just then, it would end this thread by unwinding through Rust, which aborts the process. */
    int was_collecting = PyGC_Disable();
    PyObject *value = PyObject_Vectorcall(state->decode_json, arguments, 1, state->option_names);
    if (was_collecting) PyGC_Enable();
    if (value ? is_finite(value) : !PyErr_ExceptionMatches(PyExc_ValueError)) return value;
    Py_XDECREF(value);
    PyErr_Clear();
    return PyObject_CallFunctionObjArgs(state->decode_json_slowly, data, NULL);
}
