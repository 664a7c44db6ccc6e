/* Checks what callers pass to the append methods, before anything is touched. */
#include "appender.h"

/* Raises an exception that a Python method of the writer has made, since those name the file. */
int raise_made(PyObject *error) {
    if (error) PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return -1;
}

/* Sorts (first, *, kind, time) into `values`, leaving NULL for what is not given. */
int take_arguments(const char *function, const char *first_name, PyObject *const *args, Py_ssize_t count,
                   PyObject *names, PyObject *values[3]) {
    const char *known[3] = {first_name, "kind", "time"};
    values[0] = count > 0 ? args[0] : NULL;
    values[1] = values[2] = NULL;
    for (Py_ssize_t i = 0, size = names ? PyTuple_Size(names) : 0; i < size; i++) {
        PyObject *name = PyTuple_GetItem(names, i);
        int slot = 1;
        while (slot <= 3 && PyUnicode_CompareWithASCIIString(name, known[slot % 3]) != 0) slot++;
        if (slot > 3 || values[slot % 3]) {
            PyErr_Format(PyExc_TypeError, "%s() got an unexpected keyword argument %R", function, name);
            return -1;
        }
        values[slot % 3] = args[count + i];
    }
    if (count <= 1 && values[0]) return 0;
    PyErr_Format(PyExc_TypeError, "%s() takes one argument, %s, and the keywords kind and time", function, first_name);
    return -1;
}

static int take_kind(th_frame *frame, PyObject *kind, bool reserved) {
    Py_ssize_t size = 5;
    const char *text = "event";
    if (kind) {
        if (!PyUnicode_CheckExact(kind) && !PyUnicode_Check(kind)) {
            PyErr_Format(PyExc_TypeError, "kind must be a str, not %R", (PyObject *)Py_TYPE(kind));
            return -1;
        }
        if (!(text = PyUnicode_AsUTF8AndSize(kind, &size))) return -1;
    }
    frame->kind = (const uint8_t *)text;
    frame->kind_size = (size_t)size;
    if (size == 0 || size > TH_KIND_SIZE_MAX)
        PyErr_Format(PyExc_ValueError, "kind must be 1 to %d bytes of UTF-8, not %zd", TH_KIND_SIZE_MAX, size);
    else if (!reserved && th_kind_is_reserved(frame))
        PyErr_Format(PyExc_ValueError, "kind %R is reserved, as are all that start with 'tape.'", kind);
    else
        return 0;
    return -1;
}

int item_take_kind_and_time(PyObject *writer, th_item *item, PyObject *kind, PyObject *time, bool reserved) {
    if (take_kind(&item->frame, kind, reserved) < 0) return -1;
    item->timed = time && time != Py_None;
    if (!item->timed) return 0;
    if (PyFloat_CheckExact(time) || PyLong_CheckExact(time)) return time_from_seconds(time, &item->frame.time);
    PyObject *seconds = PyObject_CallMethod(writer, "_seconds", "(O)", time);
    int result = seconds ? time_from_seconds(seconds, &item->frame.time) : -1;
    Py_XDECREF(seconds);
    return result;
}

static int too_large(PyObject *writer, Py_ssize_t size) {
    return raise_made(PyObject_CallMethod(writer, "_too_large", "sn", "frame", size));
}

/* Other buffers are copied, since their owner could change them while they are hashed. */
static PyObject *copy_buffer(PyObject *writer, PyObject *data) {
    if (!PyObject_CheckBuffer(data)) {
        const char *hint = PyUnicode_Check(data) ? "encode it, or use append_json" : "use append_json for values";
        return PyErr_Format(PyExc_TypeError, "a payload must be bytes, not %R: %s", (PyObject *)Py_TYPE(data), hint);
    }
    Py_buffer view;
    if (PyObject_GetBuffer(data, &view, PyBUF_FULL_RO) < 0) return NULL;
    Py_ssize_t size = view.len;
    PyBuffer_Release(&view);
    if (size > TH_FRAME_SIZE_MAX) return too_large(writer, size), NULL;
    return PyBytes_FromObject(data);
}

int item_take_data(PyObject *writer, th_item *item, PyObject *data) {
    if (!(item->data = PyBytes_CheckExact(data) ? Py_NewRef(data) : copy_buffer(writer, data))) return -1;
    char *bytes;
    Py_ssize_t size;
    PyBytes_AsStringAndSize(item->data, &bytes, &size);
    item->frame.data = (const uint8_t *)bytes;
    item->frame.size = (size_t)size;
    if (TH_LIKELY(size <= TH_FRAME_SIZE_MAX)) return 0;
    Py_CLEAR(item->data);
    return too_large(writer, size);
}
