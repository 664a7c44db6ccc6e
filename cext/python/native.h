/* The module tapehead._native: what Python calls once per frame, on the stable ABI. */
#ifndef TH_NATIVE_H
#define TH_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <structmember.h>

#include "../frame.h"

/* Newer headers make Py_RETURN_NONE skip the reference that Python 3.11 still counts. */
#define NONE() Py_NewRef(Py_None)
#define METHOD(function) ((PyCFunction)(void (*)(void))(function))

typedef struct {
    PyTypeObject *frame_type;
    PyObject *decode_json, *decode_json_slowly;
    PyObject *option_names, *keys; /* for the call to `decode_json` */
} module_state;

typedef struct {
    PyObject_HEAD
    PyObject *data, *kind;
    unsigned long long seq;
    int64_t time;
} Frame;

extern PyType_Spec frame_spec, frames_spec, appender_spec;

/* Takes over the reference to `data`. */
PyObject *frame_new(PyTypeObject *type, uint64_t seq, int64_t time, PyObject *kind, PyObject *data);
int time_from_seconds(PyObject *seconds, int64_t *time);

/* The next frame that a Frames iterator selects: 1, or 0 at the end, or -1 with an exception. */
typedef struct Frames Frames;
typedef struct {
    const th_run *run; /* the one being read */
    size_t next_run;
    const uint8_t *at, *end, *kind; /* `kind` is where the last kind that was looked at lies */
    size_t kind_size;
    uint64_t next_seq, stop_seq;
    bool kind_wanted;
    th_frame frame;
} frames_walk;
bool frames_check(PyObject *object);
int frames_step(Frames *frames, frames_walk *walk);

PyObject *join_columns(PyObject *module, PyObject *batches);
PyObject *unshare_json(PyObject *module, PyObject *value);
PyObject *check_json(PyObject *module, PyObject *value);
PyObject *json_parse(module_state *state, PyObject *bytes);

#endif
