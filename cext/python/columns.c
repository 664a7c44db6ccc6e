/* Frames as columns, in the layout that Arrow takes without copying. */
#include "native.h"

enum { SEQS, TIMES, KIND_OFFSETS, KINDS, DATA_OFFSETS, DATA, COLUMN_COUNT };

/* A smaller copy takes less time than getting the GIL back may. */
enum { UNLOCKED_SIZE_MIN = 64 << 10 };

typedef struct {
    size_t count, kinds, data;
} sizes;

static int measure(Frames *frames, sizes *total) {
    frames_walk walk = {0};
    int more;
    while ((more = frames_step(frames, &walk)) > 0) {
        total->count++;
        total->kinds += walk.frame.kind_size;
        total->data += walk.frame.size;
    }
    return more;
}

static PyObject *new_columns(sizes total, uint8_t *at[COLUMN_COUNT]) {
    size_t numbers = total.count * 8;
    size_t lengths[COLUMN_COUNT] = {numbers, numbers, numbers + 8, total.kinds, numbers + 8, total.data};
    PyObject *columns = PyTuple_New(COLUMN_COUNT);
    for (Py_ssize_t i = 0; columns && i < COLUMN_COUNT; i++) {
        PyObject *column = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)lengths[i]);
        if (column) at[i] = (uint8_t *)PyBytes_AsString(column);
        if (!column || PyTuple_SetItem(columns, i, column) < 0) Py_CLEAR(columns);
    }
    return columns;
}

/* Fills every column but DATA from `done` on, and notes where each payload lies. */
static void fill(Frames *frames, uint8_t *at[COLUMN_COUNT], const uint8_t **payloads, sizes *done, size_t count) {
    frames_walk walk = {0};
    while (done->count < count && frames_step(frames, &walk) > 0) {
        const th_frame *frame = &walk.frame;
        size_t i = done->count++;
        th_store(at[SEQS] + i * 8, walk.next_seq - 1, 8);
        th_store(at[TIMES] + i * 8, (uint64_t)frame->time, 8);
        memcpy(at[KINDS] + done->kinds, frame->kind, frame->kind_size);
        th_store(at[KIND_OFFSETS] + i * 8 + 8, done->kinds += frame->kind_size, 8);
        th_store(at[DATA_OFFSETS] + i * 8 + 8, done->data += frame->size, 8);
        payloads[i] = frame->data;
    }
}

static void copy_payloads(uint8_t *at[COLUMN_COUNT], const uint8_t **payloads, sizes total) {
    PyThreadState *thread = total.data >= UNLOCKED_SIZE_MIN ? PyEval_SaveThread() : NULL;
    for (size_t i = 0, start = 0, stop; i < total.count; i++, start = stop) {
        stop = (size_t)th_load(at[DATA_OFFSETS] + i * 8 + 8, 8);
        memcpy(at[DATA] + start, payloads[i], stop - start);
    }
    if (thread) PyEval_RestoreThread(thread);
}

/* Sums the sizes of the batches, and gives the count of frames in each. */
static PyObject *measure_each(PyObject *batches, sizes *total) {
    PyObject *counts = PyTuple_New(PyTuple_Size(batches));
    for (Py_ssize_t i = 0; counts && i < PyTuple_Size(batches); i++) {
        PyObject *batch = PyTuple_GetItem(batches, i), *count = NULL;
        size_t before = total->count;
        if (!frames_check(batch)) PyErr_SetString(PyExc_TypeError, "expected Frames");
        else if (measure((Frames *)batch, total) == 0) count = PyLong_FromSize_t(total->count - before);
        if (!count || PyTuple_SetItem(counts, i, count) < 0) Py_CLEAR(counts);
    }
    return counts;
}

static PyObject *joined(PyObject *batches, sizes total) {
    const uint8_t **payloads = PyMem_Malloc(total.count * sizeof *payloads);
    uint8_t *at[COLUMN_COUNT];
    PyObject *columns = payloads ? new_columns(total, at) : PyErr_NoMemory();
    if (columns) {
        sizes done = {0};
        th_store(at[KIND_OFFSETS], 0, 8);
        th_store(at[DATA_OFFSETS], 0, 8);
        for (Py_ssize_t i = 0; i < PyTuple_Size(batches); i++)
            fill((Frames *)PyTuple_GetItem(batches, i), at, payloads, &done, total.count);
        copy_payloads(at, payloads, done);
    }
    PyMem_Free(payloads);
    return columns;
}

PyObject *join_columns(PyObject *Py_UNUSED(module), PyObject *batches) {
    sizes total = {0};
    PyObject *counts = measure_each(batches, &total);
    PyObject *columns = counts ? joined(batches, total) : NULL;
    PyObject *result = columns ? PyTuple_Pack(2, columns, counts) : NULL;
    Py_XDECREF(columns);
    Py_XDECREF(counts);
    return result;
}
