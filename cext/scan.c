/* The scanner: walks whole chunks in a buffer and lists the frames' places as runs.
 *
 * A batch never ends inside a zstd window because the buffer did: the cursor goes back to the window's start.
 * So every batch decodes on its own, and nothing but the cursor is carried from one call to the next. */
#include "frame.h"

enum { GO_ON = -1 };

typedef struct {
    th_cursor *cursor;
    th_batch *batch;
    const uint8_t *buffer;
    uint64_t base, end; /* file offsets of the buffer */
    uint64_t raw;       /* sum over the runs */
    struct {
        bool open;
        uint64_t raw;
        th_cursor cursor; /* these three as they were at its start */
        size_t run_count;
        uint64_t batch_raw;
    } window;
} scanner;

static void drop_window(scanner *s) {
    s->batch->run_count = s->window.run_count;
    s->batch->window_count--;
    s->raw = s->window.batch_raw;
    s->window.open = false;
}

static void close_window(scanner *s) {
    if (s->window.open && s->cursor->number <= s->batch->start) drop_window(s);
    s->window.open = false;
}

static void rewind_window(scanner *s) {
    if (!s->window.open) return;
    *s->cursor = s->window.cursor;
    drop_window(s);
}

static int ask_for_more(scanner *s, uint64_t size) {
    uint64_t end = s->cursor->offset + size;
    if (end > s->batch->limit) return TH_BAD;
    rewind_window(s);
    s->batch->need = end - s->cursor->offset;
    return TH_MORE;
}

/* Conditions 1 to 7 of spec/format.md. GO_ON means that a whole chunk starts at the cursor. */
static inline int check_chunk(scanner *s, const uint8_t *at, th_header *h) {
    th_cursor *c = s->cursor;
    size_t left = (size_t)(s->end - c->offset);
    if (left < TH_HEADER_SIZE) return ask_for_more(s, TH_HEADER_SIZE);
    if (!th_header_parse(at, c->offset, c->salt, h)) return TH_BAD;
    if (h->first != c->number || (c->epoch >= 0 && h->epoch != c->epoch)) return TH_BAD;
    size_t size = (size_t)h->stored + TH_CHUNK_OVERHEAD;
    if (TH_UNLIKELY(c->offset < c->suspect)) {
        /* No header lies inside a whole chunk. Looking for one first keeps overlapping claims from having the
         * same bytes hashed again and again. */
        th_header inner;
        if (th_find_header(at + 1, (size < left ? size : left) - 1, c->offset + 1, c->salt, &inner)) return TH_BAD;
    }
    if (left < size) return ask_for_more(s, size);
    if (TH_LIKELY(th_body_holds(at, h))) return GO_ON;
    if (c->suspect < c->offset + size) c->suspect = c->offset + size;
    return TH_BAD;
}

static inline bool is_known(const th_header *h) {
    if (h->type > TH_REPAIR) return h->flags & TH_SKIPPABLE;
    return (h->flags & TH_CODEC_BITS) <= TH_REFERENCES;
}

static inline uint64_t end_of(const th_header *h) { return h->offset + h->stored + TH_CHUNK_OVERHEAD; }

static inline void add_run(scanner *s, const th_header *h, size_t source, uint64_t position, bool entry) {
    th_batch *b = s->batch;
    b->runs[b->run_count++] = (th_run){
        .offset = h->offset, .first = h->first, .source = (uint32_t)source, .position = (uint32_t)position,
        .stored = h->stored, .raw = h->raw, .count = h->count, .entry = entry};
    b->codec = h->flags & TH_CODEC_BITS;
    s->raw += h->raw;
}

/* Notes a whole chunk whose frames cannot be read. A batch has one such stretch at most, before its runs. */
static int lose(scanner *s, const th_header *h) {
    th_batch *b = s->batch;
    if (b->run_count > 0 || (b->lost_end > 0 && b->lost_stop != h->first)) return TH_FULL;
    if (b->lost_end == 0) {
        b->lost_offset = h->offset;
        b->lost_first = h->first;
    }
    b->lost_end = end_of(h);
    b->lost_stop = h->first + h->count;
    return GO_ON;
}

static inline int continue_window(scanner *s, const th_header *h) {
    if (!s->window.open || s->window.raw + h->raw > TH_WINDOW_SIZE_MAX ||
        end_of(h) - s->window.cursor.offset > TH_WINDOW_SIZE_MAX) {
        close_window(s);
        return lose(s, h);
    }
    if (s->batch->run_count == s->batch->runs_max) {
        rewind_window(s);
        return TH_FULL;
    }
    add_run(s, h, s->batch->window_count - 1, s->window.raw, false);
    s->window.raw += h->raw;
    return GO_ON;
}

/* Conditions 8 to 10, as far as they can be checked without decompressing. */
static inline int take_frames(scanner *s, const uint8_t *body, const th_header *h) {
    th_batch *b = s->batch;
    uint32_t codec = h->flags & TH_CODEC_BITS;
    if (codec == TH_ZSTD && !(h->flags & TH_STARTS_WINDOW)) return continue_window(s, h);
    close_window(s);
    if (b->run_count > 0 && (s->raw >= b->budget || codec != b->codec || b->run_count == b->runs_max))
        return TH_FULL;
    if (codec != TH_ZSTD) {
        if (h->first + h->count <= b->start) return GO_ON;
        if (codec == TH_PLAIN && !th_frames_hold(body, h->raw, h->count)) return lose(s, h);
        add_run(s, h, 0, (uint64_t)(body - s->buffer), true);
        return GO_ON;
    }
    if (!th_starts_zstd_stream(body, h->stored)) return lose(s, h);
    s->window.open = true;
    s->window.raw = h->raw;
    s->window.cursor = *s->cursor;
    s->window.run_count = b->run_count;
    s->window.batch_raw = s->raw;
    add_run(s, h, b->window_count++, 0, true);
    return GO_ON;
}

static inline void advance(th_cursor *c, const th_header *h) {
    if (h->count > 0) {
        c->held = h->offset;
        c->held_seal = c->seal;
    }
    if (h->type == TH_SEAL) c->seal = h->offset;
    if (h->synced > c->synced) c->synced = h->synced;
    c->offset = end_of(h);
    c->number += h->count;
    c->repairs += h->type == TH_REPAIR;
    c->epoch = (uint8_t)(h->epoch + (h->type == TH_REPAIR));
    c->closed = h->type == TH_MARK && (h->flags & TH_CLOSING);
}

static inline int step(scanner *s) {
    th_cursor *c = s->cursor;
    if (c->offset >= s->batch->limit || c->number >= s->batch->stop) return TH_DONE;
    const uint8_t *at = s->buffer + (c->offset - s->base);
    th_header h;
    int status = check_chunk(s, at, &h);
    if (status != GO_ON) return status;
    if (!is_known(&h)) return TH_UNKNOWN;
    if (h.count > 0 && s->batch->runs && (status = take_frames(s, at + TH_HEADER_SIZE, &h)) != GO_ON) return status;
    advance(c, &h);
    if (s->window.open && (h.type == TH_SEAL || c->offset - s->window.cursor.offset > TH_WINDOW_SIZE_MAX))
        close_window(s);
    return GO_ON;
}

/* `buffer` starts at the cursor, ends at or before the limit, and is under 4 GiB.
 * `runs_max` must be more than the chunks that one window can have in it. */
int th_scan(th_cursor *cursor, const uint8_t *buffer, size_t size, th_batch *batch) {
    scanner s = {.cursor = cursor, .batch = batch, .buffer = buffer, .base = cursor->offset, .end = cursor->offset + size};
    batch->run_count = batch->window_count = 0;
    batch->lost_end = 0;
    int status;
    while ((status = step(&s)) == GO_ON) {}
    close_window(&s);
    return status;
}

/* Joins each window's bodies into one complete zstd frame, and notes its offset and length in `extents`.
 * The frame declares the size that the checked headers add up to: zstd then decodes in one pass, into a buffer
 * of just that size, and fails on any other. `out` needs no more room than the chunks take in `buffer`. */
void th_gather(const th_run *runs, size_t count, const uint8_t *buffer, uint64_t base, uint8_t *out, uint64_t *extents) {
    const th_run *run = runs, *end = runs + count;
    for (uint8_t *at = out; run < end;) {
        uint8_t *frame = at;
        memcpy(frame, buffer + (run->offset - base) + TH_HEADER_SIZE, TH_ZSTD_HEADER_SIZE);
        frame[4] = 0x80; /* a four-byte size follows the window descriptor */
        at += TH_ZSTD_HEADER_SIZE + 4;
        uint32_t raw = 0;
        do {
            size_t skip = run->entry ? TH_ZSTD_HEADER_SIZE : 0;
            memcpy(at, buffer + (run->offset - base) + TH_HEADER_SIZE + skip, run->stored - skip);
            at += run->stored - skip;
            raw += run->raw;
        } while (++run < end && !run->entry);
        th_store(frame + TH_ZSTD_HEADER_SIZE, raw, 4);
        at = th_store(at, 1, 3); /* the empty last block */
        *extents++ = (uint64_t)(frame - out);
        *extents++ = (uint64_t)(at - frame);
    }
}
