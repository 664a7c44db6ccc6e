/* The bytes that the next parity chunk will cover. They are kept as they were handed to the file, and never read
 * back, since the file's may have rotted by then. */
#ifndef TH_UNCOVERED_H
#define TH_UNCOVERED_H

#include <stdlib.h>

#include "../format.h"

typedef struct {
    bool wanted;
    size_t interval;          /* a parity chunk follows the chunk that brings the bytes to this many */
    size_t left_at_close_max; /* how many bytes, with the closing mark, a closed tape may leave uncovered */
    uint64_t parity_end;      /* of the last parity chunk that this writer formed */
    size_t range_count;
    th_range ranges[TH_RANGES_MAX]; /* the last one grows with the file, and gets its size when it is needed */
    uint8_t *kept;                  /* the earlier bytes; the rest are in the appender's buffer, from `formed_from` */
    size_t kept_size, capacity, formed_from;
} th_uncovered;

static inline bool uncovered_keep(th_uncovered *u, const uint8_t *bytes, size_t size) {
    if (u->kept_size + size > u->capacity) {
        size_t needed = u->kept_size + size, capacity = needed + (needed < u->interval / 2 ? needed : 16384);
        uint8_t *kept = realloc(u->kept, capacity);
        if (!kept) return false;
        u->kept = kept;
        u->capacity = capacity;
    }
    if (size) memcpy(u->kept + u->kept_size, bytes, size);
    u->kept_size += size;
    return true;
}

static inline void uncovered_free(th_uncovered *u) {
    free(u->kept);
    u->kept = NULL;
    u->kept_size = u->capacity = 0;
}

#endif
