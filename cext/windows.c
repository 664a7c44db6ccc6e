/* Decompresses and checks scanned zstd windows, and whole small tapes, with no step that needs the GIL.
 *
 * These functions succeed only if all is well, and never say what is wrong. After a failure the parser goes over the
 * same bytes and judges them, so a failure here costs time but never changes an answer. */
#include "windows.h"

#include <stdatomic.h>

/* A zstd context is slow to make, so a few are kept. As in buffers.c, they are swapped under no lock. */
enum { SPARES = 8 };
static _Atomic(void *) spares[SPARES];

static void *take_context(const th_zstd *zstd) {
    void *context = NULL;
    for (int i = 0; i < SPARES && !context; i++) context = atomic_exchange(&spares[i], NULL);
    return context ? context : zstd->create();
}

static void give_context(const th_zstd *zstd, void *context) {
    for (int i = 0; i < SPARES && context; i++) context = atomic_exchange(&spares[i], context);
    if (context) zstd->destroy(context);
}

th_windows *th_windows_copy(const th_run *runs, size_t count, const uint8_t *buffer, uint64_t base) {
    const th_run *last = runs + count - 1;
    size_t extents_size = 2 * sizeof(uint64_t) * (last->source + 1);
    size_t span = (size_t)(last->offset + last->stored + TH_CHUNK_OVERHEAD - runs->offset);
    th_windows *w = th_buffer_take(sizeof *w + count * sizeof *runs + extents_size + span);
    if (!w) return NULL;
    w->users = 1;
    w->count = count;
    w->extents = (uint64_t *)(w->runs + count);
    w->frames = (uint8_t *)w->extents + extents_size;
    memcpy(w->runs, runs, count * sizeof *runs);
    th_gather(runs, count, buffer, base, w->frames, w->extents);
    return w;
}

static uint64_t raw_size(const th_run *runs, size_t count) {
    uint64_t size = 0;
    for (size_t i = 0; i < count; i++) size += runs[i].raw;
    return size;
}

/* A stretch that has a copy of the runs, and room for `size` bytes after them. */
static bool new_stretch(const th_run *runs, size_t count, uint64_t size, th_stretch *out) {
    size_t start = count * sizeof *runs;
    uint8_t *memory = size <= UINT32_MAX ? th_buffer_take(start + (size_t)size) : NULL; /* a position has 32 bits */
    if (!memory) return false;
    memcpy(memory, runs, start);
    uint64_t after = count ? runs[count - 1].first + runs[count - 1].count : 0;
    *out = (th_stretch){memory, count ? runs->first : 0, after, count, start, start + (size_t)size};
    return true;
}

bool th_windows_unpack(const th_zstd *zstd, const th_windows *w, th_stretch *out) {
    th_stretch made;
    if (!new_stretch(w->runs, w->count, raw_size(w->runs, w->count), &made)) return false;
    th_run *runs = (th_run *)made.memory;
    uint8_t *raw = made.memory + made.start;
    void *context = take_context(zstd);
    bool good = context != NULL;
    const uint64_t *extent = w->extents;
    for (size_t next = 0, end = 0; good && next < w->count; extent += 2) {
        size_t first = next, start = end;
        do { /* all the windows go into one buffer, one after another */
            runs[next].source = 0;
            runs[next].position = (uint32_t)end;
            end += runs[next].raw;
        } while (++next < w->count && !runs[next].entry);
        /* zstd's error codes are near SIZE_MAX, so none equals a window's size. */
        good = zstd->decompress(context, raw + start, end - start, w->frames + extent[0], extent[1]) == end - start &&
               th_check_runs(runs + first, next - first, &raw) == next - first;
    }
    give_context(zstd, context);
    if (good) *out = made;
    else th_buffer_give(made.memory);
    return good;
}

bool th_unpack(const th_zstd *zstd, const th_run *runs, size_t count, const uint8_t *buffer, uint64_t base,
               th_stretch *out) {
    th_windows *w = zstd ? th_windows_copy(runs, count, buffer, base) : NULL;
    bool good = w && th_windows_unpack(zstd, w, out);
    th_buffer_give(w);
    return good;
}

bool th_unpack_all(const th_zstd *zstd, th_cursor *cursor, const uint8_t *buffer, size_t size, uint64_t raw_max,
                   th_stretch *out) {
    uint64_t base = cursor->offset;
    th_batch b = {.limit = base + size, .stop = UINT64_MAX, .budget = raw_max};
    b.runs_max = size / TH_CHUNK_OVERHEAD + 2;
    if (!(b.runs = th_buffer_take(b.runs_max * sizeof *b.runs))) return false;
    /* A batch ends where the codec changes, so one that reaches the limit has a single codec. */
    bool good = th_scan(cursor, buffer, size, &b) == TH_DONE && b.lost_end == 0 && b.codec != TH_REFERENCES &&
                raw_size(b.runs, b.run_count) <= raw_max;
    if (good && b.codec == TH_ZSTD) {
        good = th_unpack(zstd, b.runs, b.run_count, buffer, base, out);
    } else if (good) {
        good = new_stretch(b.runs, b.run_count, size, out);
        if (good) memcpy(out->memory + out->start, buffer, size);
    }
    th_buffer_give(b.runs);
    return good;
}
