/* The iterator over one batch's frames. The scanner has checked them, but every bound is checked here again. */
#include "native.h"

enum { KINDS_CACHED = 8 };

struct Frames {
    PyObject_HEAD
    Py_buffer runs, *sources;
    size_t run_count, source_count;
    PyTypeObject *frame_type; /* NULL gives payloads */

    unsigned long long start, stop;
    long long since, until;
    PyObject *kinds; /* a tuple of bytes, or None */
    int internal;

    frames_walk walk;
    const uint8_t *named; /* where the kind that `name` stands for lies */
    PyObject *name;       /* borrowed from `names` */
    th_frame name_keys[KINDS_CACHED];
    PyObject *names[KINDS_CACHED];
    size_t names_made;
    Frame *recent[2]; /* the last two given out, by the parity of `made` */
    size_t made;
};

static int malformed(void) {
    PyErr_SetString(PyExc_ValueError, "the runs do not describe frames in these buffers");
    return -1;
}

static int enter_next_run(Frames *self, frames_walk *walk) {
    while (walk->next_run < self->run_count) {
        const th_run *run = (const th_run *)self->runs.buf + walk->next_run++;
        if (run->first >= self->stop) break;
        if (run->count == 0 || run->first + run->count <= self->start) continue;
        if (run->source >= self->source_count) return malformed();
        const Py_buffer *source = &self->sources[run->source];
        if ((uint64_t)run->position + run->raw > (uint64_t)source->len) return malformed();
        walk->run = run;
        walk->at = (const uint8_t *)source->buf + run->position;
        walk->end = walk->at + run->raw;
        walk->next_seq = run->first;
        walk->stop_seq = run->first + run->count < self->stop ? run->first + run->count : self->stop;
        walk->frame = (th_frame){0};
        return 1;
    }
    walk->next_run = self->run_count;
    return 0;
}

static bool wants_kind(Frames *self, const th_frame *frame) {
    if (self->kinds == Py_None) return self->internal || !th_kind_is_reserved(frame);
    for (Py_ssize_t i = PyTuple_Size(self->kinds); i-- > 0;) {
        PyObject *kind = PyTuple_GetItem(self->kinds, i);
        if (th_kind_is(frame, PyBytes_AsString(kind), (size_t)PyBytes_Size(kind))) return true;
    }
    return false;
}

__attribute__((always_inline)) static inline int step(Frames *self, frames_walk *walk) {
    for (;;) {
        if (TH_UNLIKELY(walk->next_seq == walk->stop_seq)) {
            int entered = enter_next_run(self, walk);
            if (entered <= 0) return entered;
        }
        th_frame *frame = &walk->frame;
        if (TH_UNLIKELY(!(walk->at = th_frame_parse(walk->at, walk->end, frame)))) {
            walk->next_seq = walk->stop_seq;
            return malformed();
        }
        if (frame->kind != walk->kind) {
            /* Each chunk spells out its first kind, which is nearly always the one before. */
            if (!th_kind_is(frame, walk->kind, walk->kind_size)) {
                walk->kind = frame->kind;
                walk->kind_size = frame->kind_size;
                walk->kind_wanted = wants_kind(self, frame);
            }
            frame->kind = walk->kind;
        }
        if (walk->next_seq++ >= self->start && walk->kind_wanted && frame->time >= self->since &&
            frame->time < self->until)
            return 1;
    }
}

int frames_step(Frames *self, frames_walk *walk) { return step(self, walk); }

static int name_kind(Frames *self, const th_frame *frame) {
    size_t i = 0, known = self->names_made < KINDS_CACHED ? self->names_made : KINDS_CACHED;
    while (i < known && !th_kind_is(frame, self->name_keys[i].kind, self->name_keys[i].kind_size)) i++;
    if (i == known) {
        PyObject *name = PyUnicode_DecodeUTF8((const char *)frame->kind, (Py_ssize_t)frame->kind_size, NULL);
        if (!name) return -1;
        i = self->names_made++ % KINDS_CACHED;
        Py_XDECREF(self->names[i]);
        self->names[i] = name;
        self->name_keys[i] = *frame;
    }
    self->named = frame->kind;
    self->name = self->names[i];
    return 0;
}

/* A loop holds only the last Frame, so the one before is usually free to be filled again, as zip() does with tuples. */
static inline PyObject *make_frame(Frames *self, PyObject *data) {
    Frame **slot = &self->recent[self->made++ & 1], *old = *slot;
    uint64_t seq = self->walk.next_seq - 1;
    if (TH_LIKELY(old && Py_REFCNT((PyObject *)old) == 1)) {
        Py_DECREF(old->data);
        old->data = data;
        old->seq = seq;
        old->time = self->walk.frame.time;
        if (old->kind != self->name) {
            Py_DECREF(old->kind);
            old->kind = Py_NewRef(self->name);
        }
    } else {
        *slot = (Frame *)frame_new(self->frame_type, seq, self->walk.frame.time, self->name, data);
        Py_XDECREF((PyObject *)old);
    }
    return Py_XNewRef((PyObject *)*slot);
}

static PyObject *frames_next(Frames *self) {
    if (step(self, &self->walk) <= 0) return NULL;
    const th_frame *frame = &self->walk.frame;
    if (self->frame_type && frame->kind != self->named && name_kind(self, frame) < 0) return NULL;
    PyObject *data = PyBytes_FromStringAndSize((const char *)frame->data, (Py_ssize_t)frame->size);
    if (!data || !self->frame_type) return data;
    return make_frame(self, data);
}

static void frames_dealloc(Frames *self) {
    PyTypeObject *type = Py_TYPE((PyObject *)self);
    for (size_t i = 0; i < self->source_count; i++) PyBuffer_Release(&self->sources[i]);
    for (size_t i = 0; i < KINDS_CACHED; i++) Py_XDECREF(self->names[i]);
    for (size_t i = 0; i < 2; i++) Py_XDECREF((PyObject *)self->recent[i]);
    PyMem_Free(self->sources);
    PyBuffer_Release(&self->runs);
    Py_XDECREF(self->kinds);
    Py_XDECREF((PyObject *)self->frame_type);
    PyObject_Free(self);
    Py_DECREF(type);
}

static int frames_take(Frames *self, PyObject *args) {
    PyObject *runs, *sources, *kinds;
    int payloads;
    if (!PyArg_ParseTuple(args, "OO!(KKLLOp)p:Frames", &runs, &PyTuple_Type, &sources, &self->start, &self->stop,
                          &self->since, &self->until, &kinds, &self->internal, &payloads))
        return -1;
    self->kinds = Py_NewRef(kinds);
    Py_ssize_t kind_count = kinds == Py_None ? 0 : PyTuple_Size(kinds);
    if (kind_count < 0) return -1;
    for (Py_ssize_t i = 0; i < kind_count; i++)
        if (!PyBytes_AsString(PyTuple_GetItem(kinds, i))) return -1;
    if (PyObject_GetBuffer(runs, &self->runs, PyBUF_SIMPLE) < 0) return -1;
    if ((uintptr_t)self->runs.buf % _Alignof(th_run)) return malformed();
    self->run_count = (size_t)self->runs.len / sizeof(th_run);
    size_t count = (size_t)PyTuple_Size(sources);
    if (!(self->sources = PyMem_Calloc(count + 1, sizeof(Py_buffer)))) return PyErr_NoMemory(), -1;
    for (; self->source_count < count; self->source_count++) {
        PyObject *source = PyTuple_GetItem(sources, (Py_ssize_t)self->source_count);
        if (PyObject_GetBuffer(source, &self->sources[self->source_count], PyBUF_SIMPLE) < 0) return -1;
    }
    module_state *state = PyType_GetModuleState(Py_TYPE((PyObject *)self));
    if (!state) return -1;
    if (!payloads) self->frame_type = (PyTypeObject *)Py_XNewRef((PyObject *)state->frame_type);
    return 0;
}

static PyObject *frames_construct(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords)) {
    Frames *self = (Frames *)PyType_GenericAlloc(type, 0);
    if (self && frames_take(self, args) < 0) Py_CLEAR(self);
    return (PyObject *)self;
}

bool frames_check(PyObject *object) { return PyType_GetSlot(Py_TYPE(object), Py_tp_iternext) == (void *)frames_next; }

static PyType_Slot slots[] = {
    {Py_tp_doc, "Frames(runs, sources, selection, payloads)\n--\n\nIterates over a batch. For one thread at a time."},
    {Py_tp_new, frames_construct},
    {Py_tp_dealloc, frames_dealloc},
    {Py_tp_iter, PyObject_SelfIter},
    {Py_tp_iternext, frames_next},
    {0},
};

PyType_Spec frames_spec = {"tapehead._native.Frames", sizeof(Frames), 0,
                           Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE, slots};
