/* Refuses the values that a JSON encoder would quietly change. It runs no Python code while it walks. */
#include "native.h"

#include <math.h>

/* Well inside what the decoders can read back. It also ends a value that contains itself. */
enum { DEPTH_MAX = 500 };

static int refuse_type(const char *format, PyObject *value) {
    PyObject *name = PyType_GetName(Py_TYPE(value));
    if (name) PyErr_Format(PyExc_TypeError, format, name);
    Py_XDECREF(name);
    return -1;
}

static int walk(PyObject *value, int depth, bool *exact) {
    if (PyUnicode_CheckExact(value) || PyLong_CheckExact(value) || value == Py_None || PyBool_Check(value)) return 0;
    bool is_dict = PyDict_CheckExact(value);
    if (!is_dict && !PyList_CheckExact(value) && !PyFloat_CheckExact(value) && !PyTuple_CheckExact(value)) {
        *exact = false;
        if (PyUnicode_Check(value) || PyLong_Check(value)) return 0;
        is_dict = PyDict_Check(value);
    }
    if (!is_dict && PyFloat_Check(value)) {
        if (isfinite(PyFloat_AsDouble(value))) return 0;
        PyErr_SetString(PyExc_ValueError, "JSON cannot hold NaN or infinity");
        return -1;
    }
    if (depth == DEPTH_MAX) {
        PyErr_Format(PyExc_ValueError, "the value contains itself, or is nested over %d deep", DEPTH_MAX);
        return -1;
    }
    if (is_dict) {
        PyObject *key, *item;
        for (Py_ssize_t at = 0; PyDict_Next(value, &at, &key, &item);) {
            if (!PyUnicode_CheckExact(key)) {
                if (!PyUnicode_Check(key)) return refuse_type("JSON keys must be str, not %U", key);
                *exact = false;
            }
            if (walk(item, depth + 1, exact) < 0) return -1;
        }
        return 0;
    }
    bool is_list = PyList_Check(value);
    if (!is_list && !PyTuple_Check(value)) return refuse_type("JSON cannot hold a value of type %U", value);
    for (Py_ssize_t i = 0, size = is_list ? PyList_Size(value) : PyTuple_Size(value); i < size; i++)
        if (walk(is_list ? PyList_GetItem(value, i) : PyTuple_GetItem(value, i), depth + 1, exact) < 0) return -1;
    return 0;
}

PyObject *check_json(PyObject *Py_UNUSED(module), PyObject *value) {
    bool exact = true;
    return walk(value, 0, &exact) < 0 ? NULL : PyBool_FromLong(exact);
}
