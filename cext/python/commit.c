/* Pending frames become chunks, chunks reach the file, and the file reaches the disk. */
#include "appender.h"

/* Up to here a copy is cheaper than a view. */
enum { COPIED_SIZE_MAX = 8192 };

/* Raises the reason why the writer takes no work. */
int appender_refuse(Appender *self) {
    if (self->state == OPEN) {
        PyErr_SetString(PyExc_RuntimeError, "reentrant call: this thread is already appending to this tape");
        return -1;
    }
    /* A failed writer gives up the file's lock, which must wait for a write that another thread has begun. */
    bool locked = self->state == FAILED;
    if (locked && th_lock_acquire(&self->lock) < 0) return -1;
    PyObject *error = PyObject_CallMethod((PyObject *)self, "_refusal", "(O)", self->cause ? self->cause : Py_None);
    if (locked) th_lock_release(&self->lock);
    return raise_made(error);
}

/* An OSError ends the writer, and is kept as the cause. Anything else, such as Ctrl-C, is left raised. So is a
 * TimeoutError from a signal handler. Its traceback tells it from a system call's, which has none yet. */
static bool ends_writer(Appender *self) {
    if (!PyErr_ExceptionMatches(PyExc_OSError)) return false;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    if (traceback && PyErr_GivenExceptionMatches(type, PyExc_TimeoutError)) {
        PyErr_Restore(type, value, traceback);
        return false;
    }
    PyErr_NormalizeException(&type, &value, &traceback);
    if (self->state == OPEN) {
        self->state = FAILED;
        self->cause = Py_XNewRef(value);
    }
    Py_XDECREF(type);
    Py_XDECREF(value);
    Py_XDECREF(traceback);
    return true;
}

static int fail(Appender *self) { return ends_writer(self) ? appender_refuse(self) : -1; }

/* Makes room for `size` bytes after the formed chunks. */
int appender_grow(Appender *self, size_t size) {
    size += self->formed;
    if (size <= self->capacity) return 0;
    /* With room for parity, so that a huge chunk is not copied again to make some. */
    size_t capacity = size > WRITE_SIZE / 4 ? size + size / 32 + WRITE_SIZE : size * 2 + 1024;
    PyObject *buffer = PyByteArray_FromStringAndSize(NULL, (Py_ssize_t)capacity);
    if (!buffer) return -1;
    uint8_t *bytes = (uint8_t *)PyByteArray_AsString(buffer);
    size_t used = self->formed + (self->pending ? TH_HEADER_SIZE + self->pending : 0);
    if (used) memcpy(bytes, self->bytes, used);
    Py_XDECREF(self->buffer);
    self->buffer = buffer;
    self->bytes = bytes;
    self->capacity = capacity;
    return 0;
}

static PyObject *call(Appender *self, PyObject *callable, PyObject *argument) {
    self->busy = true;
    PyObject *result = PyObject_CallFunctionObjArgs(callable, argument, NULL);
    self->busy = false;
    return result;
}

static PyObject *call_on_bytes(Appender *self, PyObject *callable, size_t start, size_t stop) {
    PyObject *part;
    if (stop - start <= COPIED_SIZE_MAX) {
        part = PyBytes_FromStringAndSize((char *)self->bytes + start, (Py_ssize_t)(stop - start));
    } else {
        self->busy = true; /* making a view can start the collector, and so run any code */
        PyObject *view = PyMemoryView_FromObject(self->buffer);
        part = view ? PySequence_GetSlice(view, (Py_ssize_t)start, (Py_ssize_t)stop) : NULL;
        Py_XDECREF(view);
        self->busy = false;
    }
    PyObject *result = part ? call(self, callable, part) : NULL;
    Py_XDECREF(part);
    return result;
}

/* Takes the integer that a callable returned, which must lie in [least, most]. */
static int take_size(PyObject *result, uint64_t least, uint64_t most, uint64_t *size) {
    if (!result) return -1;
    *size = result == Py_None ? UINT64_MAX : PyLong_AsUnsignedLongLong(result);
    Py_DECREF(result);
    if (*size >= least && *size <= most) return 0;
    PyErr_SetString(PyExc_OSError, "another program has changed the file's length");
    return -1;
}

static int keep_uncovered(Appender *self) {
    th_uncovered *u = &self->uncovered;
    if (u->wanted && !uncovered_keep(u, self->bytes + u->formed_from, self->formed - u->formed_from))
        return PyErr_NoMemory(), -1;
    u->formed_from = self->formed;
    return 0;
}

/* Writes the formed chunks to the file. After an interruption, it goes on from wherever the last write got to. */
static int drain(Appender *self) {
    uint64_t size, start = self->written.offset;
    if (keep_uncovered(self) < 0) return -1;
    if (self->sent_unsure) {
        if (take_size(call(self, self->size, NULL), start + self->sent, start + self->formed, &size) < 0)
            return fail(self);
        self->sent = (size_t)(size - start);
        self->sent_unsure = false;
    }
    while (self->sent < self->formed) {
        PyObject *result = call_on_bytes(self, self->write, self->sent, self->formed);
        if (take_size(result, 1, self->formed - self->sent, &size) < 0) {
            self->sent_unsure = true;
            return fail(self);
        }
        self->sent += (size_t)size;
    }
    self->written = (th_place){start + self->formed, self->count};
    self->last_written = self->last_formed;
    self->formed = self->formed_raw = self->sent = self->uncovered.formed_from = 0;
    if (self->capacity > 4 * WRITE_SIZE) { /* one huge frame must not hold its memory for good */
        Py_CLEAR(self->buffer);
        self->capacity = 0;
    }
    if (self->writeback_offset < self->synced.offset) self->writeback_offset = self->synced.offset;
    if (self->written.offset - self->writeback_offset >= WRITEBACK_SIZE && self->state == OPEN) {
        self->writeback_offset = self->written.offset;
        PyObject *result = call(self, self->start_writeback, NULL);
        if (!result) return fail(self);
        Py_DECREF(result);
    }
    /* Another thread's sync may have failed meanwhile. */
    return self->state == OPEN ? 0 : appender_refuse(self);
}

void appender_end_window(Appender *self) {
    Py_CLEAR(self->compress);
    Py_CLEAR(self->flush);
}

static int start_window(Appender *self) {
    appender_end_window(self);
    if (PyTuple_Check(self->start_window)) {
        if (zstd_start(&self->stream, self->start_window) == 0) self->compress = Py_NewRef(self->start_window);
    } else {
        PyObject *stream = call(self, self->start_window, NULL);
        if (stream && (self->flush = PyObject_GetAttrString(stream, "flush")))
            self->compress = PyObject_GetAttrString(stream, "compress");
        Py_XDECREF(stream);
    }
    self->window_offset = self->written.offset + self->formed;
    self->window_raw = 0;
    return self->compress ? 0 : -1;
}

/* Replaces the pending frames with what the compressor gave for them, in two parts. */
static int take_compressed(Appender *self, th_header *header, const char *first, size_t first_size, const char *rest,
                           size_t rest_size) {
    if (appender_grow(self, first_size + rest_size + 2 * TH_CHUNK_OVERHEAD + TH_SEAL_WRITTEN_MAX) < 0) return -1;
    memcpy(pending_bytes(self), first, first_size);
    memcpy(pending_bytes(self) + first_size, rest, rest_size);
    header->stored = (uint32_t)(first_size + rest_size);
    return 0;
}

static int compress_directly(Appender *self, th_header *header, size_t size_max) {
    zstd_buffer out = {PyMem_Malloc(size_max), size_max, 0};
    if (!out.bytes) return PyErr_NoMemory(), -1;
    self->busy = true;
    int result = zstd_flush(&self->stream, (zstd_buffer){pending_bytes(self), self->pending, 0}, &out);
    self->busy = false;
    if (result == 0) result = take_compressed(self, header, out.bytes, out.position, "", 0);
    PyMem_Free(out.bytes);
    return result;
}

static int compress_by_methods(Appender *self, th_header *header) {
    size_t start = self->formed + TH_HEADER_SIZE;
    PyObject *first = call_on_bytes(self, self->compress, start, start + self->pending);
    PyObject *rest = first ? call(self, self->flush, self->flush_mode) : NULL;
    char *bytes[2];
    Py_ssize_t sizes[2];
    bool good = rest && PyBytes_AsStringAndSize(first, &bytes[0], &sizes[0]) == 0 &&
                PyBytes_AsStringAndSize(rest, &bytes[1], &sizes[1]) == 0;
    int result = good ? take_compressed(self, header, bytes[0], (size_t)sizes[0], bytes[1], (size_t)sizes[1]) : -1;
    Py_XDECREF(first);
    Py_XDECREF(rest);
    return result;
}

static int compress(Appender *self, th_header *header) {
    /* Generous for what zstd adds to bytes that it cannot shrink. */
    size_t size_max = self->pending + self->pending / 64 + 1024;
    bool starts = !self->compress || self->window_raw + self->pending > TH_WINDOW_SIZE_MAX ||
                  header->offset - self->window_offset + size_max > TH_WINDOW_SIZE_MAX;
    int result = starts ? start_window(self) : 0;
    if (result == 0)
        result = self->flush ? compress_by_methods(self, header) : compress_directly(self, header, size_max);
    /* The compressor has seen bytes that the file never will: going on would decode to wrong bytes. */
    if (result < 0) appender_end_window(self);
    self->window_raw += self->pending;
    header->flags = TH_ZSTD | (starts ? TH_STARTS_WINDOW : 0);
    return result;
}

static th_header next_header(Appender *self, uint8_t type) {
    uint32_t size = (uint32_t)self->pending;
    return (th_header){
        .type = type, .offset = self->written.offset + self->formed, .salt = self->salt, .epoch = self->epoch,
        .first = self->count - self->pending_count, .count = self->pending_count, .stored = size, .raw = size,
        .synced = self->synced.offset};
}

static void form(Appender *self, const th_header *header) {
    uint8_t *chunk = self->bytes + self->formed;
    self->formed += th_chunk_finish(chunk, header);
    self->formed_raw += header->raw + TH_CHUNK_OVERHEAD;
    self->pending = self->pending_count = 0;
    self->ends_closed = header->flags & TH_CLOSING;
    if (header->synced == self->synced.offset) self->vouched = self->synced.number;
    if (header->type == TH_MARK) {
        self->segment.used += TH_CHUNK_OVERHEAD;
        return;
    }
    self->frames_end = self->written.offset + self->formed;
    if (header->count == 0) return;
    self->last_formed.offset = header->offset;
    memcpy(self->last_formed.bytes, chunk, TH_HEADER_SIZE);
    bool entry = (header->flags & TH_CODEC_BITS) != TH_ZSTD || (header->flags & TH_STARTS_WINDOW);
    th_segment_add_chunk(&self->segment, (th_place){header->offset, header->first}, header->raw, entry);
}

static void form_seal(Appender *self) {
    th_header header = next_header(self, TH_SEAL);
    th_place place = {header.offset, header.first};
    header.stored = header.raw = (uint32_t)th_segment_write_seal(&self->segment, place, pending_bytes(self));
    form(self, &header);
    th_segment_start(&self->segment, self->segment.ordinal + 1, place);
    appender_end_window(self);
}

static size_t uncovered_size(Appender *self) {
    th_uncovered *u = &self->uncovered;
    return u->kept_size + self->formed - u->formed_from;
}

static int form_parity(Appender *self) {
    th_uncovered *u = &self->uncovered;
    th_header header = next_header(self, TH_PARITY);
    header.flags = TH_SKIPPABLE;
    header.stored = header.raw = (uint32_t)th_parity_size(uncovered_size(self), u->range_count);
    if (appender_grow(self, header.stored + TH_CHUNK_OVERHEAD) < 0) return -1;
    th_range *last = &u->ranges[u->range_count - 1];
    last->size = header.offset - last->offset;
    th_parity_write(pending_bytes(self), u->ranges, u->range_count, u->kept, u->kept_size, self->bytes + u->formed_from,
                    self->formed - u->formed_from);
    /* The next parity chunk covers this one, since one burst can hit both this header and the bytes before it. */
    u->ranges[0].offset = header.offset;
    u->range_count = 1;
    u->formed_from = self->formed;
    u->kept_size = 0;
    if (u->capacity > 2 * u->interval) uncovered_free(u);
    form(self, &header);
    u->parity_end = self->frames_end;
    return 0;
}

/* Makes a chunk of the pending frames, and after it the seal and the parity that may fall due. */
int appender_form(Appender *self) {
    if (!self->pending) return 0;
    if (appender_grow(self, self->pending + 2 * TH_CHUNK_OVERHEAD + TH_SEAL_WRITTEN_MAX) < 0) return -1;
    th_header header = next_header(self, TH_DATA);
    if (self->expanded) {
        header.flags = TH_REFERENCES;
        header.raw = self->expanded;
        self->expanded = 0;
    } else if (self->start_window != Py_None && compress(self, &header) < 0) {
        return -1;
    }
    form(self, &header);
    if (self->segment.used >= self->segment_size) form_seal(self);
    return self->uncovered.wanted && uncovered_size(self) >= self->uncovered.interval ? form_parity(self) : 0;
}

int appender_commit(Appender *self) {
    if (appender_form(self) < 0) return -1;
    return self->formed ? drain(self) : 0;
}

/* The commit before the closing mark. It adds parity if this writer has added chunks, and too much is uncovered. */
int appender_commit_last(Appender *self) {
    th_uncovered *u = &self->uncovered;
    if (appender_form(self) < 0) return -1;
    bool grown = u->wanted && !self->ends_closed && self->frames_end != u->parity_end;
    bool due = u->parity_end || uncovered_size(self) + TH_CHUNK_OVERHEAD > u->left_at_close_max;
    return grown && due && form_parity(self) < 0 ? -1 : appender_commit(self);
}

int appender_commit_repair(Appender *self, uint64_t void_offset) {
    th_header header = next_header(self, TH_REPAIR);
    header.synced = void_offset;
    form(self, &header);
    self->epoch++;
    return drain(self);
}

int appender_mark(Appender *self, bool closing) {
    if (appender_commit(self) < 0) return -1;
    if (closing ? self->ends_closed : self->vouched == self->synced.number) return 0;
    if (appender_grow(self, TH_CHUNK_OVERHEAD) < 0) return -1;
    th_header header = next_header(self, TH_MARK);
    header.flags = closing ? TH_CLOSING : 0;
    form(self, &header);
    return drain(self);
}

static int call_plainly(PyObject *callable) {
    PyObject *result = PyObject_CallNoArgs(callable);
    Py_XDECREF(result);
    return result ? 0 : -1;
}

/* Has `check` confirm that the last chunk lies where it was meant to, and compares the size that it gives. Another
 * thread may be writing meanwhile, so the size has a range. */
static int check_file(Appender *self, bool for_sync) {
    uint64_t least = self->written.offset, size;
    th_written_header last = self->last_written;
    PyObject *result = PyObject_CallFunction(self->check, "Ky#O", (unsigned long long)last.offset, last.bytes,
                                             (Py_ssize_t)TH_HEADER_SIZE, for_sync ? Py_True : Py_False);
    return take_size(result, least, self->written.offset + self->formed, &size);
}

int appender_check(Appender *self, bool for_sync) { return check_file(self, for_sync) < 0 ? fail(self) : 0; }

/* Checks and syncs all that has been written, for every thread. Fails only if it was interrupted. */
static int lead_sync(Appender *self) {
    th_place covered = self->written;
    int64_t since = self->unsynced_since;
    if (covered.number == self->count) self->unsynced_since = 0;
    th_turn_take(&self->sync_turn);
    int result = check_file(self, true) < 0 ? -1 : call_plainly(self->sync);
    if (result == 0) {
        self->synced = covered;
    } else {
        self->unsynced_since = since;
        if (ends_writer(self)) result = 0;
    }
    th_turn_end(&self->sync_turn);
    return result;
}

/* Returns once the file is synced up to `offset`, which has been written, and has been checked. */
int appender_sync(Appender *self, uint64_t offset) {
    if (self->state == OPEN && self->synced.offset >= offset && appender_check(self, true) < 0) return -1;
    while (self->state == OPEN && self->synced.offset < offset) {
        if (!self->sync_turn.taken) {
            if (lead_sync(self) < 0) return -1;
        } else if (self->sync_turn.taker == PyThread_get_thread_ident()) {
            return appender_refuse(self);
        } else {
            th_turn_await(&self->sync_turn);
        }
    }
    return self->synced.offset >= offset && self->state != FAILED && self->state != FORKED ? 0 : appender_refuse(self);
}
