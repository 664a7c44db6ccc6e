/* A zstd compressor that the zstandard package made, called here without Python's arguments and copies. */
#ifndef TH_COMPRESSOR_H
#define TH_COMPRESSOR_H

#include "native.h"

/* As in zstd's stable interface. Its input and output buffers have the same layout. */
enum { ZSTD_E_FLUSH = 1, ZSTD_RESET_SESSION_ONLY = 1 };
typedef struct {
    void *bytes;
    size_t size, position;
} zstd_buffer;

typedef struct {
    void *context;
    size_t (*compress)(void *context, zstd_buffer *out, zstd_buffer *in, int directive);
} zstd_stream;

/* Begins a stream. `lent` is codec.py's `LentCompressor`, and must outlive it. Returns -1 with an exception, or 0. */
static inline int zstd_start(zstd_stream *stream, PyObject *lent) {
    PyObject *owner;
    unsigned long long context, reset, compress;
    if (!PyArg_ParseTuple(lent, "OKKK", &owner, &context, &reset, &compress)) return -1;
    stream->context = (void *)(uintptr_t)context;
    stream->compress = (size_t(*)(void *, zstd_buffer *, zstd_buffer *, int))(uintptr_t)compress;
    ((size_t(*)(void *, int))(uintptr_t)reset)(stream->context, ZSTD_RESET_SESSION_ONLY);
    return 0;
}

/* Compresses and flushes all of `in`, without the GIL. With room enough in `out`, only a lack of memory stops it. */
static inline int zstd_flush(zstd_stream *stream, zstd_buffer in, zstd_buffer *out) {
    PyThreadState *thread = PyEval_SaveThread();
    size_t left = stream->compress(stream->context, out, &in, ZSTD_E_FLUSH);
    PyEval_RestoreThread(thread);
    return left == 0 && in.position == in.size ? 0 : (PyErr_NoMemory(), -1);
}

#endif
