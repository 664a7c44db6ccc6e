/* A batch's frames as columns, in the layout that Arrow takes without copying. */
#include "native.h"

enum { SEQS, TIMES, KIND_OFFSETS, KINDS, DATA_OFFSETS, DATA, COLUMN_COUNT };

PyObject *frames_to_columns(Frames *frames, const frames_walk *from) {
    size_t count = 0, kinds_size = 0, data_size = 0;
    const frames_walk start = *from;
    frames_walk walk = start;
    int more;
    while ((more = frames_step(frames, &walk)) > 0) {
        count++;
        kinds_size += walk.frame.kind_size;
        data_size += walk.frame.size;
    }
    if (more < 0) return NULL;

    size_t sizes[COLUMN_COUNT] = {count * 8, count * 8, count * 8 + 8, kinds_size, count * 8 + 8, data_size};
    uint8_t *at[COLUMN_COUNT];
    PyObject *columns = PyTuple_New(COLUMN_COUNT);
    for (Py_ssize_t i = 0; columns && i < COLUMN_COUNT; i++) {
        PyObject *column = PyBytes_FromStringAndSize(NULL, (Py_ssize_t)sizes[i]);
        if (column) at[i] = (uint8_t *)PyBytes_AsString(column);
        if (!column || PyTuple_SetItem(columns, i, column) < 0) Py_CLEAR(columns);
    }
    if (!columns) return NULL;

    kinds_size = data_size = 0;
    walk = start;
    for (size_t i = 0; i < count && frames_step(frames, &walk) > 0; i++) {
        const th_frame *frame = &walk.frame;
        th_store(at[SEQS] + i * 8, walk.next_seq - 1, 8);
        th_store(at[TIMES] + i * 8, (uint64_t)frame->time, 8);
        th_store(at[KIND_OFFSETS] + i * 8, kinds_size, 8);
        th_store(at[DATA_OFFSETS] + i * 8, data_size, 8);
        memcpy(at[KINDS] + kinds_size, frame->kind, frame->kind_size);
        memcpy(at[DATA] + data_size, frame->data, frame->size);
        kinds_size += frame->kind_size;
        data_size += frame->size;
    }
    th_store(at[KIND_OFFSETS] + count * 8, kinds_size, 8);
    th_store(at[DATA_OFFSETS] + count * 8, data_size, 8);
    return columns;
}
