/* Large frames are offered to `find_references`, which may give a shorter body for their chunk.
 *
 * That callable is Python, so a signal handler may raise, append or close while it runs. That is safe: it runs before
 * the frames are counted, with nothing pending, and the body stays valid wherever on the tape it is then put. */
#include "appender.h"

PyObject *appender_start_references(Appender *self, PyObject *args) {
    PyObject *find;
    Py_ssize_t large_size;
    if (self->find_references) return PyErr_Format(PyExc_RuntimeError, "a Writer is opened once");
    if (!PyArg_ParseTuple(args, "On", &find, &large_size)) return NULL;
    self->find_references = Py_NewRef(find);
    self->large_size = (size_t)large_size;
    return NONE();
}

/* The raw bytes that a chunk of just these frames has. */
static PyObject *packed(th_item *items, size_t count, size_t size, int64_t time, size_t *raw) {
    PyObject *buffer = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)size);
    if (!buffer) return NULL;
    uint8_t *start = (uint8_t *)PyByteArray_AsString(buffer), *at = start;
    const th_frame *before = NULL;
    for (th_item *item = items; item < items + count; before = &item++->frame) {
        if (!item->timed) item->frame.time = time;
        bool with_kind = !before || !th_kind_is(&item->frame, before->kind, before->kind_size);
        at = th_frame_pack(at, &item->frame, before ? before->time : 0, with_kind);
    }
    *raw = (size_t)(at - start);
    if (PyByteArray_Resize(buffer, (Py_ssize_t)*raw) < 0) Py_CLEAR(buffer);
    return buffer;
}

PyObject *appender_find_references(Appender *self, th_item *items, size_t count, size_t size, int64_t time,
                                   size_t *raw) {
    size_t large = 0;
    while (large < count && items[large].frame.size < self->large_size) large++;
    if (large == count) return NONE();
    if (appender_commit(self) < 0) return NULL; /* what is compared is read from the file */
    PyObject *bytes = packed(items, count, size, time, raw);
    if (!bytes) return NULL;
    unsigned long long offset = self->written.offset, window = self->compress ? self->window_offset : offset;
    PyObject *body = PyObject_CallFunction(self->find_references, "OKKK", bytes, offset, window,
                                           (unsigned long long)self->window_raw);
    Py_DECREF(bytes);
    if (body && body != Py_None && !PyBytes_Check(body)) {
        Py_CLEAR(body);
        PyErr_SetString(PyExc_TypeError, "expected bytes or None");
    }
    return body;
}

int appender_pack_references(Appender *self, const th_item *items, size_t count, PyObject *body, size_t raw) {
    size_t size = (size_t)PyBytes_Size(body);
    if (appender_form(self) < 0 || appender_grow(self, size + TH_CHUNK_OVERHEAD) < 0) return -1;
    for (const th_item *item = items; item < items + count; item++)
        th_segment_add_frame(&self->segment, th_segment_kind(&self->segment, &item->frame), item->frame.time);
    memcpy(pending_bytes(self), PyBytes_AsString(body), size);
    self->pending = size;
    self->pending_count = (uint32_t)count;
    self->expanded = (uint32_t)raw;
    self->count += count;
    appender_end_window(self);
    return appender_form(self);
}
