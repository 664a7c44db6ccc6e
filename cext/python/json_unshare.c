/* Makes parsed JSON safe to hand out, by copying only the dicts and lists that something else refers to. */
#include "native.h"

static int unshare_parts(PyObject *holder);

static bool is_holder(PyObject *value) { return PyDict_CheckExact(value) || PyList_CheckExact(value); }

/* A new reference to `part` if only its holder refers to it, and otherwise to a copy. A copy shares all its own parts
 * with the original, so they are copied in turn. */
static PyObject *unshared(PyObject *part) {
    PyObject *own = Py_REFCNT(part) == 1      ? Py_NewRef(part)
                    : PyDict_CheckExact(part) ? PyDict_Copy(part)
                                              : PyList_GetSlice(part, 0, PY_SSIZE_T_MAX);
    if (own && unshare_parts(own) < 0) Py_CLEAR(own);
    return own;
}

static int unshare_values(PyObject *dict) {
    PyObject *key, *part;
    for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &key, &part);) {
        if (!is_holder(part)) continue;
        PyObject *own = unshared(part);
        bool failed = !own || (own != part && PyDict_SetItem(dict, key, own) < 0);
        Py_XDECREF(own);
        if (failed) return -1;
    }
    return 0;
}

static int unshare_items(PyObject *list) {
    for (Py_ssize_t i = 0; i < PyList_Size(list); i++) {
        PyObject *part = PyList_GetItem(list, i);
        if (!is_holder(part)) continue;
        PyObject *own = unshared(part);
        if (!own || PyList_SetItem(list, i, own) < 0) return -1;
    }
    return 0;
}

static int unshare_parts(PyObject *holder) {
    if (Py_EnterRecursiveCall(" while copying JSON")) return -1;
    int status = PyDict_CheckExact(holder) ? unshare_values(holder) : unshare_items(holder);
    Py_LeaveRecursiveCall();
    return status;
}

PyObject *unshare_json(PyObject *Py_UNUSED(module), PyObject *value) {
    return is_holder(value) && unshare_parts(value) < 0 ? NULL : NONE();
}
