/* The append path, which tapehead.Writer inherits.
 *
 * One buffer holds formed chunks on their way to the file, then room for a header, then the pending frames.
 * Formed chunks are final: if a write is interrupted, the next one finishes it. The callables are handed in, and
 * on a real disk they run no bytecode, so a signal handler cannot run in the middle of a commit. */
#ifndef TH_APPENDER_H
#define TH_APPENDER_H

#include "native.h" /* Python.h must come before any system header */

#include "../segment.h"
#include "compressor.h"
#include "lock.h"
#include "uncovered.h"

enum { BUFFERED, FLUSH, SYNC };
enum { CLOSED, OPEN, FAILED, FORKED };

/* Pending frames become a chunk at these sizes, however large segments are. Small plain chunks are hashed while
 * they are in the cache, and keep a read, or a loss, small. */
#define PLAIN_CHUNK_SIZE (64u << 10)
#define ZSTD_CHUNK_SIZE (1u << 20)
/* Buffered chunks are written once they have this many raw bytes between them. */
#define WRITE_SIZE (1u << 20)
/* The system is asked to start on the disk each time this much is written, so that a sync finds less to do. */
#define WRITEBACK_SIZE (1u << 20)
#define UNSYNCED_SIZE_MAX (64u << 20)

/* A chunk's header as it was written. The writer reads it back to see whether another program has changed the file. */
typedef struct {
    uint64_t offset;
    uint8_t bytes[TH_HEADER_SIZE];
} th_written_header;

typedef struct {
    PyObject_HEAD
    th_lock lock;
    th_turn sync_turn;
    int state, durability;
    bool busy;      /* inside a callable, with the buffer in use */
    bool extending; /* inside extend(), whose numbers must have no gap */
    PyObject *cause;

    PyObject *write, *sync, *check, *size, *start_writeback, *start_window, *flush_mode;
    /* `start_window` is codec.py's `LentCompressor`, or else a callable that makes a Python compressor. While a window
     * is open, `compress` holds the former, or it and `flush` are the latter's methods. Otherwise both are NULL. */
    PyObject *compress, *flush;
    zstd_stream stream;         /* of the lent compressor */
    uint64_t window_offset, window_raw;
    PyObject *find_references; /* or NULL */
    size_t large_size;         /* of a payload that is offered to it */
    uint32_t expanded;         /* if not 0, what is pending is a body with references, for this many raw bytes */

    PyObject *buffer; /* a bytearray, so that a callee that keeps its view keeps the memory */
    uint8_t *bytes;
    size_t capacity;
    size_t pending, formed, sent;
    size_t formed_raw, chunk_size;
    uint32_t pending_count;
    bool sent_unsure; /* a write was interrupted, and only the file knows how far it got */
    int64_t last_time;
    th_kind *last_kind;

    uint64_t salt, segment_size;
    uint8_t epoch;
    bool ends_closed;
    unsigned long long count;
    th_place written, synced;
    th_written_header last_formed, last_written; /* of chunks with frames */
    int64_t check_interval, appended_at;         /* microseconds */
    uint64_t writeback_offset;
    uint64_t frames_end; /* the end of the last chunk that is no mark */
    uint64_t vouched;    /* frames that some header vouches for */
    int64_t sync_interval, unsynced_since; /* microseconds; -1 for never, 0 for nothing unsynced */
    th_segment segment;
    th_uncovered uncovered;
} Appender;

static inline uint8_t *pending_bytes(Appender *self) { return self->bytes + self->formed + TH_HEADER_SIZE; }

/* Each returns 0, or -1 with an exception. All but `appender_sync` and `appender_check` need the lock. */
int appender_refuse(Appender *self);
int appender_grow(Appender *self, size_t size);
int appender_form(Appender *self);
int appender_commit(Appender *self);
int appender_commit_repair(Appender *self, uint64_t void_offset);
int appender_commit_last(Appender *self);
int appender_mark(Appender *self, bool closing);
int appender_sync(Appender *self, uint64_t offset);
int appender_check(Appender *self, bool for_sync);
void appender_end_window(Appender *self);

/* A frame to append, with the references that keep its bytes alive. */
typedef struct {
    th_frame frame;
    PyObject *data;
    bool timed;
} th_item;

/* `kind` and `time` may be NULL. The caller keeps `kind` alive, and releases `item->data`. */
int item_take_kind_and_time(PyObject *writer, th_item *item, PyObject *kind, PyObject *time, bool reserved);
int item_take_data(PyObject *writer, th_item *item, PyObject *data);
int take_arguments(const char *function, const char *first_name, PyObject *const *args, Py_ssize_t count,
                   PyObject *names, PyObject *values[3]);
int raise_made(PyObject *error);

/* In references.c. The first gives a body and its `raw` size, or None. The second makes a chunk of that body. */
PyObject *appender_find_references(Appender *self, th_item *items, size_t count, size_t size, int64_t time,
                                   size_t *raw);
int appender_pack_references(Appender *self, const th_item *items, size_t count, PyObject *body, size_t raw);
PyObject *appender_start_references(Appender *self, PyObject *args);

PyObject *appender_start(Appender *self, PyObject *args, PyObject *keywords);
PyObject *appender_start_parity(Appender *self, PyObject *args);
PyObject *appender_note(Appender *self, PyObject *frames);
PyObject *appender_note_extent(Appender *self, PyObject *size);

#endif
