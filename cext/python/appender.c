/* The Appender type and its methods. */
#include "appender.h"

#include <time.h>

static inline int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return (int64_t)time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

static inline int check_open(Appender *self) {
    return TH_LIKELY(self->state == OPEN && !self->busy) ? 0 : appender_refuse(self);
}

static inline int enter(Appender *self) {
    /* After a fork the lock may belong to a thread that is gone. */
    if (TH_UNLIKELY(self->state != OPEN)) return appender_refuse(self);
    if (th_lock_acquire(&self->lock) < 0) return -1;
    if (check_open(self) == 0) return 0;
    th_lock_release(&self->lock);
    return -1;
}

static inline int enter_to_append(Appender *self) {
    if (enter(self) < 0) return -1;
    if (TH_LIKELY(!self->extending)) return 0;
    th_lock_release(&self->lock);
    return appender_refuse(self);
}

/* Gives what was packed the writer's durability, and releases the lock. `result` says how packing went. */
static inline int leave(Appender *self, int result) {
    if (result == 0 && self->durability != BUFFERED) result = appender_commit(self);
    uint64_t end = self->frames_end;
    th_lock_release(&self->lock);
    return result == 0 && self->durability == SYNC ? appender_sync(self, end) : result;
}

static inline bool sync_is_due(Appender *self, int64_t time) {
    if (self->unsynced_since == 0) return false;
    /* Unsigned, so that a clock that went back counts as a long wait. */
    bool old = self->sync_interval >= 0 && (uint64_t)(time - self->unsynced_since) >= (uint64_t)self->sync_interval;
    return old || self->written.offset + self->formed + self->pending - self->synced.offset >= UNSYNCED_SIZE_MAX;
}

/* Checking that no other program has changed the file costs more than a small append, so only the first append after a
 * pause does it. It waits while frames are in memory: a failed check would drop those, whereas once they are written
 * they can be salvaged. */
static inline bool check_is_due(Appender *self, int64_t time) {
    uint64_t pause = (uint64_t)(time - self->appended_at);
    self->appended_at = time;
    return pause >= (uint64_t)self->check_interval && !self->pending && !self->formed;
}

/* Makes room for `size` more bytes of frames. Nothing can fail between this and their being packed. */
static inline int prepare(Appender *self, size_t size, int64_t time) {
    if (TH_UNLIKELY(check_is_due(self, time)) && (appender_check(self, false) < 0 || check_open(self) < 0)) return -1;
    if (TH_UNLIKELY(sync_is_due(self, time)) &&
        (appender_commit(self) < 0 || appender_sync(self, self->frames_end) < 0 || check_open(self) < 0))
        return -1;
    /* What is large gets a chunk to itself, so that no chunk passes the limits. */
    bool alone = size >= self->chunk_size || self->pending >= self->chunk_size || self->expanded;
    if (TH_UNLIKELY(alone) && appender_form(self) < 0) return -1;
    size += self->pending + TH_CHUNK_OVERHEAD;
    if (TH_UNLIKELY(self->formed + size > self->capacity) && appender_grow(self, size) < 0) return -1;
    if (self->unsynced_since == 0) self->unsynced_since = time;
    return 0;
}

static inline size_t size_bound(const th_frame *frame) {
    return frame->size + frame->kind_size + TH_FRAME_OVERHEAD_MAX;
}

static inline void pack(Appender *self, th_item *item, int64_t time) {
    th_frame *frame = &item->frame;
    if (!item->timed) frame->time = time;
    bool first = self->pending_count == 0;
    bool with_kind = first || !th_kind_is(frame, self->last_kind->name, self->last_kind->size);
    if (with_kind) self->last_kind = th_segment_kind(&self->segment, frame);
    th_segment_add_frame(&self->segment, self->last_kind, frame->time);
    uint8_t *body = pending_bytes(self);
    self->pending = (size_t)(th_frame_pack(body + self->pending, frame, first ? 0 : self->last_time, with_kind) - body);
    self->last_time = frame->time;
    self->pending_count++;
    self->count++;
}

static inline int commit_if_full(Appender *self) {
    bool full = self->segment.used + self->pending + TH_CHUNK_OVERHEAD >= self->segment_size;
    if (TH_LIKELY(!full && self->pending < self->chunk_size && self->formed_raw < WRITE_SIZE)) return 0;
    if (appender_form(self) < 0) return -1;
    return self->formed_raw >= WRITE_SIZE ? appender_commit(self) : 0;
}

/* Returns 1 if the frames have become a chunk with references, and 0 if they are still to be packed. */
static int put_references(Appender *self, th_item *items, size_t count, size_t size, int64_t time, uint64_t *first) {
    size_t raw;
    if (prepare(self, 0, time) < 0) return -1;
    PyObject *body = appender_find_references(self, items, count, size, time, &raw);
    int result = !body || check_open(self) < 0 ? -1 : body != Py_None;
    if (result == 1 && self->unsynced_since == 0) self->unsynced_since = time;
    *first = self->count;
    if (result == 1 && (appender_pack_references(self, items, count, body, raw) < 0 || commit_if_full(self) < 0))
        result = -1;
    Py_XDECREF(body);
    return result;
}

/* Packs frames into one chunk. `first` gets the first one's number. */
static inline int put(Appender *self, th_item *items, size_t count, size_t size, uint64_t *first) {
    int64_t time = now();
    if (TH_UNLIKELY(size >= self->large_size && self->find_references)) {
        int done = put_references(self, items, count, size, time, first);
        if (done) return done < 0 ? -1 : 0;
    }
    if (prepare(self, size, time) < 0) return -1;
    *first = self->count;
    for (size_t i = 0; i < count; i++) pack(self, &items[i], time);
    return commit_if_full(self);
}

static inline PyObject *append_one(Appender *self, PyObject *const values[3], bool reserved) {
    th_item item;
    uint64_t seq = 0;
    if (item_take_kind_and_time((PyObject *)self, &item, values[1], values[2], reserved) < 0 ||
        item_take_data((PyObject *)self, &item, values[0]) < 0)
        return NULL;
    int result = enter_to_append(self);
    if (result == 0) result = leave(self, put(self, &item, 1, size_bound(&item.frame), &seq));
    Py_DECREF(item.data);
    return result < 0 ? NULL : PyLong_FromUnsignedLongLong(seq);
}

static PyObject *append(Appender *self, PyObject *const *args, Py_ssize_t count, PyObject *names) {
    PyObject *values[3];
    return take_arguments("append", "data", args, count, names, values) < 0 ? NULL : append_one(self, values, false);
}

static PyObject *append_reserved(Appender *self, PyObject *args) {
    PyObject *values[3];
    return PyArg_ParseTuple(args, "OOO", &values[0], &values[1], &values[2]) ? append_one(self, values, true) : NULL;
}

static PyObject *new_range(uint64_t first, uint64_t stop) {
    return PyObject_CallFunction((PyObject *)&PyRange_Type, "KK", (unsigned long long)first, (unsigned long long)stop);
}

static int put_all(Appender *self, th_item *item, PyObject *payloads) {
    uint64_t seq;
    for (PyObject *data; (data = PyIter_Next(payloads));) {
        int result = item_take_data((PyObject *)self, item, data);
        Py_DECREF(data);
        if (result < 0) return -1;
        result = check_open(self) < 0 ? -1 : put(self, item, 1, size_bound(&item->frame), &seq);
        Py_DECREF(item->data);
        if (result < 0 || (self->pending == 0 && PyErr_CheckSignals() < 0)) return -1;
    }
    return PyErr_Occurred() ? -1 : 0;
}

static PyObject *extend(Appender *self, PyObject *const *args, Py_ssize_t count, PyObject *names) {
    PyObject *values[3], *payloads;
    th_item item;
    if (take_arguments("extend", "payloads", args, count, names, values) < 0 ||
        item_take_kind_and_time((PyObject *)self, &item, values[1], values[2], false) < 0 ||
        !(payloads = PyObject_GetIter(values[0])))
        return NULL;
    if (enter_to_append(self) < 0) {
        Py_DECREF(payloads);
        return NULL;
    }
    uint64_t first = self->count;
    self->extending = true;
    put_all(self, &item, payloads);
    self->extending = false;
    uint64_t stop = self->count;

    /* The frames before an error are kept, at the writer's durability. If that fails too, its error wins. */
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    int result = leave(self, type && self->state == CLOSED ? -1 : check_open(self));
    Py_DECREF(payloads);
    if (!PyErr_Occurred()) {
        PyErr_Restore(type, value, traceback);
        return type || result < 0 ? NULL : new_range(first, stop);
    }
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
    return NULL;
}

/* Checks a (data, kind, time) tuple. */
static int take_item(Appender *self, th_item *item, PyObject *fields, bool reserved) {
    PyObject *data, *kind, *time;
    if (!PyArg_ParseTuple(fields, "OOO", &data, &kind, &time)) return -1;
    if (item_take_kind_and_time((PyObject *)self, item, kind, time, reserved) < 0) return -1;
    return item_take_data((PyObject *)self, item, data);
}

static PyObject *checked(Appender *self, PyObject *args) {
    th_item item;
    return take_item(self, &item, args, false) < 0 ? NULL : item.data;
}

static int put_batch(Appender *self, PyObject *batch, th_item *items, size_t count, uint64_t *first) {
    size_t size = 0;
    for (size_t i = 0; i < count; i++) {
        th_frame *frame = &items[i].frame;
        if (take_item(self, &items[i], PyTuple_GetItem(batch, (Py_ssize_t)i), false) < 0) return -1;
        bool same_kind = i > 0 && th_kind_is(frame, items[i - 1].frame.kind, items[i - 1].frame.kind_size);
        size += size_bound(frame) - (same_kind ? frame->kind_size : 0);
    }
    if (size > TH_RAW_SIZE_MAX || count > TH_COUNT_MAX)
        return raise_made(PyObject_CallMethod((PyObject *)self, "_too_large", "sn", "batch", (Py_ssize_t)size));
    return enter_to_append(self) < 0 ? -1 : leave(self, put(self, items, count, size, first));
}

static PyObject *append_batch(Appender *self, PyObject *batch) {
    Py_ssize_t count = PyTuple_Size(batch);
    if (count < 0) return NULL;
    th_item *items = PyMem_Calloc((size_t)count + 1, sizeof *items);
    if (!items) return PyErr_NoMemory();
    uint64_t first = 0;
    int result = put_batch(self, batch, items, (size_t)count, &first);
    for (Py_ssize_t i = 0; i < count; i++) Py_XDECREF(items[i].data);
    PyMem_Free(items);
    return result < 0 ? NULL : new_range(first, first + (uint64_t)count);
}

static PyObject *append_repair(Appender *self, PyObject *args) {
    PyObject *fields;
    unsigned long long void_offset;
    th_item item;
    if (!PyArg_ParseTuple(args, "O!K", &PyTuple_Type, &fields, &void_offset) || take_item(self, &item, fields, true) < 0)
        return NULL;
    int result = enter(self);
    if (result == 0) {
        int64_t time = now();
        if ((result = prepare(self, size_bound(&item.frame), time)) == 0) {
            pack(self, &item, time);
            result = appender_commit_repair(self, void_offset);
        }
        th_lock_release(&self->lock);
    }
    Py_DECREF(item.data);
    return result < 0 ? NULL : NONE();
}

/* Flushes, and gives the place after the last chunk, the last seal's offset, and the last header with frames. */
static PyObject *flush_to_end(Appender *self, PyObject *Py_UNUSED(unused)) {
    if (enter(self) < 0) return NULL;
    int result = appender_commit(self);
    unsigned long long offset = self->written.offset, number = self->written.number;
    unsigned long long seal = self->segment.ordinal ? self->segment.links[0].offset : 0;
    th_written_header last = self->last_written;
    th_lock_release(&self->lock);
    if (result < 0) return NULL;
    return Py_BuildValue("KKK(Ky#)", offset, number, seal, (unsigned long long)last.offset, last.bytes,
                         (Py_ssize_t)TH_HEADER_SIZE);
}

static PyObject *flush(Appender *self, PyObject *Py_UNUSED(unused)) {
    if (enter(self) < 0) return NULL;
    int result = appender_commit(self);
    th_lock_release(&self->lock);
    return result < 0 ? NULL : NONE();
}

static PyObject *sync_and_mark(Appender *self, PyObject *Py_UNUSED(unused)) {
    if (enter(self) < 0) return NULL;
    int result = appender_commit(self);
    uint64_t end = self->frames_end;
    th_lock_release(&self->lock);
    if (result < 0 || appender_sync(self, end) < 0 || th_lock_acquire(&self->lock) < 0) return NULL;
    /* If another thread has closed the tape meanwhile, its closing mark vouches for this sync. */
    if (self->state != CLOSED) result = check_open(self) < 0 ? -1 : appender_mark(self, false);
    th_lock_release(&self->lock);
    return result < 0 ? NULL : NONE();
}

static PyObject *finish(Appender *self, PyObject *Py_UNUSED(unused)) {
    if (self->state == CLOSED || self->state == FORKED) return NONE();
    if (th_lock_acquire(&self->lock) < 0) return NULL;
    int result = 0;
    if (self->state != CLOSED) {
        if (check_open(self) < 0 || appender_commit_last(self) < 0 || appender_sync(self, self->written.offset) < 0 ||
            check_open(self) < 0 || appender_mark(self, true) < 0)
            result = -1;
        else
            self->state = CLOSED;
    }
    th_lock_release(&self->lock);
    return result < 0 ? NULL : NONE();
}

static PyObject *abandon(Appender *self, PyObject *forked) {
    self->state = forked == Py_True ? FORKED : CLOSED;
    Py_CLEAR(self->cause);
    if (self->lock.depth == 0) { /* otherwise a call is under way, and the memory goes with the object */
        appender_end_window(self);
        Py_CLEAR(self->start_window);
        Py_CLEAR(self->find_references);
        Py_CLEAR(self->buffer);
        self->capacity = self->pending = self->formed = 0;
        uncovered_free(&self->uncovered);
    }
    return NONE();
}

static PyObject *construct(PyTypeObject *type, PyObject *Py_UNUSED(args), PyObject *Py_UNUSED(keywords)) {
    Appender *self = (Appender *)PyType_GenericAlloc(type, 0);
    if (!self) return NULL;
    self->sync_turn = (th_turn)TH_TURN_INITIALIZER;
    if ((self->lock.mutex = PyThread_allocate_lock())) return (PyObject *)self;
    Py_DECREF(self);
    return PyErr_NoMemory();
}

#define EACH_REFERENCE(apply)                                                                         \
    apply(self->cause); apply(self->write); apply(self->sync); apply(self->check); apply(self->size); \
    apply(self->start_writeback); apply(self->start_window); apply(self->flush_mode);                 \
    apply(self->compress); apply(self->flush); apply(self->buffer); apply(self->find_references)

static int traverse(Appender *self, visitproc visit, void *arg) {
    Py_VISIT(Py_TYPE((PyObject *)self));
    EACH_REFERENCE(Py_VISIT);
    return 0;
}

static int clear(Appender *self) {
    self->state = CLOSED;
    EACH_REFERENCE(Py_CLEAR);
    return 0;
}

static void dealloc(Appender *self) {
    PyTypeObject *type = Py_TYPE((PyObject *)self);
    PyObject_GC_UnTrack(self);
    clear(self);
    uncovered_free(&self->uncovered);
    if (self->lock.mutex) PyThread_free_lock(self->lock.mutex);
    PyObject_GC_Del(self);
    Py_DECREF(type);
}

static PyObject *is_open(Appender *self, void *Py_UNUSED(closure)) { return PyBool_FromLong(self->state == OPEN); }

static PyMethodDef methods[] = {
    {"append", METHOD(append), METH_FASTCALL | METH_KEYWORDS,
     "append($self, data, *, kind='event', time=None)\n--\n\n"
     "Append one frame at the writer's durability, and return its number."},
    {"extend", METHOD(extend), METH_FASTCALL | METH_KEYWORDS,
     "extend($self, payloads, *, kind='event', time=None)\n--\n\n"
     "Append a frame for each payload, and return their numbers. On an error the earlier ones are kept.\n\n"
     "They have the writer's durability once this returns. Other threads' appends wait until then."},
    {"flush", METHOD(flush), METH_NOARGS, "flush($self)\n--\n\nHand every frame to the operating system."},
    {"sync", METHOD(sync_and_mark), METH_NOARGS, "sync($self)\n--\n\nPut every frame on the disk."},
    {"_start", METHOD(appender_start), METH_VARARGS | METH_KEYWORDS, NULL},
    {"_start_references", METHOD(appender_start_references), METH_VARARGS, NULL},
    {"_start_parity", METHOD(appender_start_parity), METH_VARARGS, NULL},
    {"_note", METHOD(appender_note), METH_O, NULL},
    {"_note_extent", METHOD(appender_note_extent), METH_O, NULL},
    {"_checked", METHOD(checked), METH_VARARGS, NULL},
    {"_append_batch", METHOD(append_batch), METH_O, NULL},
    {"_append_reserved", METHOD(append_reserved), METH_VARARGS, NULL},
    {"_append_repair", METHOD(append_repair), METH_VARARGS, NULL},
    {"_flush_to_end", METHOD(flush_to_end), METH_NOARGS, NULL},
    {"_finish", METHOD(finish), METH_NOARGS, NULL},
    {"_abandon", METHOD(abandon), METH_O, NULL},
    {0},
};

static PyMemberDef members[] = {
    {"synced", T_ULONGLONG, offsetof(Appender, synced.number), READONLY, "Frames known to be on the disk."},
    {"synced_bytes", T_ULONGLONG, offsetof(Appender, synced.offset), READONLY, "Bytes known to be on the disk."},
    {"_count", T_ULONGLONG, offsetof(Appender, count), READONLY, NULL},
    {"_extending", T_BOOL, offsetof(Appender, extending), READONLY, NULL},
    {0},
};

static PyGetSetDef properties[] = {{"_is_open", (getter)is_open, NULL, NULL, NULL}, {0}};

static PyType_Slot slots[] = {
    {Py_tp_new, construct},   {Py_tp_dealloc, dealloc}, {Py_tp_traverse, traverse}, {Py_tp_clear, clear},
    {Py_tp_methods, methods}, {Py_tp_members, members}, {Py_tp_getset, properties}, {0},
};

PyType_Spec appender_spec = {"tapehead._native.Appender", sizeof(Appender), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_HAVE_GC, slots};
