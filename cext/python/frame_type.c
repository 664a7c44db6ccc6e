/* tapehead.Frame. It refers only to a str and a bytes, so the cycle collector need not know it. */
#include "native.h"

#include <math.h>

PyObject *frame_new(PyTypeObject *type, uint64_t seq, int64_t time, PyObject *kind, PyObject *data) {
    Frame *self = PyObject_Malloc(sizeof(Frame));
    if (!self) {
        Py_DECREF(data);
        return PyErr_NoMemory();
    }
    self->data = data;
    self->kind = Py_NewRef(kind);
    self->seq = seq;
    self->time = time;
    return PyObject_Init((PyObject *)self, type);
}

int time_from_seconds(PyObject *seconds, int64_t *time) {
    double value = PyFloat_AsDouble(seconds);
    if (value == -1.0 && PyErr_Occurred()) {
        if (!PyErr_ExceptionMatches(PyExc_OverflowError)) return -1;
        PyErr_Clear();
        value = INFINITY;
    }
    if (!(value >= (double)(TH_TIME_MIN / 1000000) && value <= (double)(TH_TIME_MAX / 1000000))) {
        PyErr_Format(PyExc_ValueError, "time must be Unix seconds within the years 1 to 9999, not %R", seconds);
        return -1;
    }
    /* Scaling the fraction alone keeps the product exact enough to round to the nearest microsecond. */
    double whole = floor(value);
    *time = (int64_t)whole * 1000000 + (int64_t)nearbyint((value - whole) * 1e6);
    return 0;
}

static PyObject *frame_construct(PyTypeObject *type, PyObject *args, PyObject *keywords) {
    static char *names[] = {"seq", "time", "kind", "data", NULL};
    long long seq;
    int64_t time;
    PyObject *seconds, *kind, *data;
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "LOUS:Frame", names, &seq, &seconds, &kind, &data)) return NULL;
    if (seq < 0) return PyErr_Format(PyExc_ValueError, "seq must not be negative");
    if (!PyUnicode_CheckExact(kind) || !PyBytes_CheckExact(data))
        return PyErr_Format(PyExc_TypeError, "kind and data must be exactly str and bytes");
    if (time_from_seconds(seconds, &time) < 0) return NULL;
    return frame_new(type, (uint64_t)seq, time, kind, Py_NewRef(data));
}

static void frame_dealloc(Frame *self) {
    PyTypeObject *type = Py_TYPE((PyObject *)self);
    Py_DECREF(self->data);
    Py_DECREF(self->kind);
    PyObject_Free(self);
    Py_DECREF(type);
}

static PyObject *frame_time(Frame *self, void *Py_UNUSED(closure)) {
    return PyFloat_FromDouble((double)self->time / 1e6);
}

static PyObject *frame_fields(Frame *self) {
    return Py_BuildValue("KNOO", self->seq, frame_time(self, NULL), self->kind, self->data);
}

static PyObject *frame_json(Frame *self, PyObject *Py_UNUSED(unused)) {
    module_state *state = PyType_GetModuleState(Py_TYPE((PyObject *)self));
    return state ? json_parse(state, self->data) : NULL;
}

static PyObject *frame_reduce(Frame *self, PyObject *Py_UNUSED(unused)) {
    return Py_BuildValue("ON", Py_TYPE((PyObject *)self), frame_fields(self));
}

static PyObject *frame_repr(Frame *self) {
    enum { SHOWN_MAX = 60 };
    PyObject *time = frame_time(self, NULL), *text = NULL;
    PyObject *shown = time ? PySequence_GetSlice(self->data, 0, SHOWN_MAX) : NULL;
    if (shown)
        text = PyUnicode_FromFormat("Frame(seq=%llu, time=%R, kind=%R, data=%R%s)", self->seq, time, self->kind,
                                    shown, PyBytes_Size(self->data) > SHOWN_MAX ? "..." : "");
    Py_XDECREF(time);
    Py_XDECREF(shown);
    return text;
}

static PyObject *frame_compare(PyObject *left, PyObject *right, int operation) {
    if (Py_TYPE(left) != Py_TYPE(right) || (operation != Py_EQ && operation != Py_NE))
        return Py_NewRef(Py_NotImplemented);
    Frame *a = (Frame *)left, *b = (Frame *)right;
    int equal = a->seq == b->seq && a->time == b->time;
    if (equal) equal = PyObject_RichCompareBool(a->kind, b->kind, Py_EQ);
    if (equal > 0) equal = PyObject_RichCompareBool(a->data, b->data, Py_EQ);
    return equal < 0 ? NULL : PyBool_FromLong(equal == (operation == Py_EQ));
}

static Py_hash_t frame_hash(Frame *self) {
    PyObject *fields = frame_fields(self);
    Py_hash_t hash = fields ? PyObject_Hash(fields) : -1;
    Py_XDECREF(fields);
    return hash;
}

static PyMemberDef members[] = {
    {"seq", T_ULONGLONG, offsetof(Frame, seq), READONLY, "The frame's number: its position on the tape, from 0."},
    {"kind", T_OBJECT_EX, offsetof(Frame, kind), READONLY, "What sort of frame this is."},
    {"data", T_OBJECT_EX, offsetof(Frame, data), READONLY, "The payload."},
    {0},
};

static PyGetSetDef properties[] = {{"time", (getter)frame_time, NULL, "Unix seconds, to the microsecond.", NULL}, {0}};

static PyMethodDef methods[] = {
    {"json", METHOD(frame_json), METH_NOARGS, "json($self)\n--\n\nParse the payload; ValueError if it is not JSON."},
    {"__reduce__", METHOD(frame_reduce), METH_NOARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_doc, "Frame(seq, time, kind, data)\n--\n\nOne record of a tape. Immutable, so threads may share it."},
    {Py_tp_new, frame_construct},
    {Py_tp_dealloc, frame_dealloc},
    {Py_tp_repr, frame_repr},
    {Py_tp_richcompare, frame_compare},
    {Py_tp_hash, frame_hash},
    {Py_tp_members, members},
    {Py_tp_getset, properties},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec frame_spec = {"tapehead.Frame", sizeof(Frame), 0, Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE, slots};
