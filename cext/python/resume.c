/* Starts an appender at the end of a tape, from what the Writer found there. */
#include "appender.h"

enum { ENTRY_GAP_MIN = 16384 };

static int take_links(th_segment *segment, PyObject *links, uint64_t ordinal) {
    Py_ssize_t count = PyTuple_Size(links);
    if (ordinal > TH_NUMBER_MAX || count != (ordinal ? __builtin_popcountll(ordinal - 1) : 0))
        return PyErr_Format(PyExc_ValueError, "the links do not fit the ordinal"), -1;
    for (Py_ssize_t i = 0; i < count; i++) {
        unsigned long long offset, number;
        if (!PyArg_Parse(PyTuple_GetItem(links, i), "(KK)", &offset, &number)) return -1;
        segment->links[i] = (th_place){offset, number};
    }
    segment->link_count = (size_t)count;
    return 0;
}

PyObject *appender_start(Appender *self, PyObject *args, PyObject *keywords) {
    static char *names[] = {"write", "sync", "check", "size", "start_writeback", "start_window", "flush_mode", "durability",
                            "segment_size", "sync_interval", "salt", "end", "epoch", "closed", "ordinal", "seal",
                            "links", "last_header", "check_interval", NULL};
    PyObject *callables[7], *links;
    unsigned long long segment_size, salt, offset, number, ordinal, seal_offset, seal_number, last_offset;
    long long sync_interval, check_interval;
    const char *last_bytes;
    Py_ssize_t last_size;
    int closed;
    if (self->write) return PyErr_Format(PyExc_RuntimeError, "a Writer is opened once");
    if (!PyArg_ParseTupleAndKeywords(args, keywords, "OOOOOOOiKLK(KK)BpK(KK)O!(Ky#)L", names, &callables[0], &callables[1],
                                     &callables[2], &callables[3], &callables[4], &callables[5], &callables[6],
                                     &self->durability, &segment_size, &sync_interval, &salt, &offset, &number, &self->epoch, &closed,
                                     &ordinal, &seal_offset, &seal_number, &PyTuple_Type, &links, &last_offset, &last_bytes,
                                     &last_size, &check_interval) ||
        take_links(&self->segment, links, ordinal) < 0)
        return NULL;
    if (last_size != TH_HEADER_SIZE) return PyErr_Format(PyExc_ValueError, "last_header is not a header's size");
    self->last_formed.offset = last_offset;
    memcpy(self->last_formed.bytes, last_bytes, TH_HEADER_SIZE);
    self->last_written = self->last_formed;
    self->check_interval = check_interval;
    PyObject **slots[] = {&self->write, &self->sync, &self->check, &self->size,
                          &self->start_writeback, &self->start_window, &self->flush_mode};
    for (size_t i = 0; i < 7; i++) *slots[i] = Py_NewRef(callables[i]);
    self->segment_size = segment_size;
    self->sync_interval = sync_interval;
    self->salt = salt;
    self->count = number;
    self->written = self->synced = (th_place){offset, number};
    self->frames_end = self->writeback_offset = offset;
    self->chunk_size = self->start_window == Py_None ? PLAIN_CHUNK_SIZE : ZSTD_CHUNK_SIZE;
    self->ends_closed = closed;
    self->vouched = closed ? number : 0;
    self->segment.entry_gap = segment_size / 128 > ENTRY_GAP_MIN ? segment_size / 128 : ENTRY_GAP_MIN;
    th_segment_start(&self->segment, ordinal, (th_place){seal_offset, seal_number});
    self->state = OPEN;
    return NONE();
}

/* Turns parity on. Takes the checked bytes that earlier writers left uncovered, and their ranges. */
PyObject *appender_start_parity(Appender *self, PyObject *args) {
    th_uncovered *u = &self->uncovered;
    const char *bytes;
    Py_ssize_t size, interval, left_at_close_max;
    PyObject *ranges;
    if (!PyArg_ParseTuple(args, "y#O!nn", &bytes, &size, &PyList_Type, &ranges, &interval, &left_at_close_max))
        return NULL;
    size_t count = (size_t)PyList_Size(ranges);
    if (u->wanted || self->formed || count >= TH_RANGES_MAX) return PyErr_Format(PyExc_ValueError, "parity cannot start");
    unsigned long long offset = 0, end = 0;
    for (size_t i = 0; i < count; i++) {
        if (!PyArg_Parse(PyList_GetItem(ranges, (Py_ssize_t)i), "(KK)", &offset, &end)) return NULL;
        u->ranges[i] = (th_range){offset, end - offset};
    }
    if (end != self->written.offset || count == 0) u->ranges[count++].offset = self->written.offset;
    u->interval = (size_t)interval;
    if (!uncovered_keep(u, (const uint8_t *)bytes, (size_t)size)) return PyErr_NoMemory();
    u->range_count = count;
    u->left_at_close_max = (size_t)left_at_close_max;
    u->wanted = true;
    return NONE();
}

/* Adds what earlier writers left in the open segment: a Frames iterator's frames, or with None, damage. */
PyObject *appender_note(Appender *self, PyObject *frames) {
    th_segment *segment = &self->segment;
    if (frames == Py_None) {
        segment->partial = true;
    } else {
        if (!frames_check(frames)) return PyErr_Format(PyExc_TypeError, "expected Frames or None");
        frames_walk walk = {0};
        const th_run *run = NULL;
        const uint8_t *name = NULL;
        th_kind *kind = NULL;
        int more;
        while ((more = frames_step((Frames *)frames, &walk)) > 0) {
            if (walk.run != run) {
                run = walk.run;
                th_segment_add_chunk(segment, (th_place){run->offset, run->first}, run->raw, run->entry);
            }
            if (walk.frame.kind != name) kind = th_segment_kind(segment, &walk.frame);
            name = walk.frame.kind;
            th_segment_add_frame(segment, kind, walk.frame.time);
        }
        if (more < 0) return NULL;
    }
    return NONE();
}

/* The file's bytes in the open segment count toward its size, where they exceed the raw ones. */
PyObject *appender_note_extent(Appender *self, PyObject *size) {
    unsigned long long extent = PyLong_AsUnsignedLongLong(size);
    if (PyErr_Occurred()) return NULL;
    if (self->segment.used < extent) self->segment.used = extent;
    return NONE();
}
