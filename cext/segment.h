/* What a writer gathers about the open segment, and the seal that it becomes. */
#ifndef TH_SEGMENT_H
#define TH_SEGMENT_H

#include "frame.h"

enum { TH_KINDS_MAX = 32, TH_ENTRIES_MAX = 255, TH_LINKS_MAX = 64 };

typedef struct {
    uint64_t offset, number;
} th_place;

typedef struct {
    uint64_t count;
    uint8_t size, name[TH_KIND_SIZE_MAX];
} th_kind;

typedef struct {
    uint64_t ordinal; /* of the last seal; 0 before the first */
    size_t link_count;
    th_place links[TH_LINKS_MAX]; /* for the next seal, nearest first */

    uint64_t used, raw;
    uint64_t entry_gap, entry_used; /* the least distance between entries, and `used` at the last one */
    int64_t time_min, time_max;
    bool partial; /* some frames are damaged, so kinds and times are not known */
    size_t entry_count, kind_count;
    th_place entries[TH_ENTRIES_MAX];
    th_kind kinds[TH_KINDS_MAX + 1]; /* the last takes the kinds that there is no room to list */
} th_segment;

#define TH_SEAL_WRITTEN_MAX (35 + TH_LINKS_MAX * 16 + TH_ENTRIES_MAX * 8 + TH_KINDS_MAX * (5 + TH_KIND_SIZE_MAX))

/* Starts the segment that follows seal number `ordinal`, which lies at `seal`; `links` holds that seal's own. */
void th_segment_start(th_segment *segment, uint64_t ordinal, th_place seal);
th_kind *th_segment_kind(th_segment *segment, const th_frame *frame);
void th_segment_add_chunk(th_segment *segment, th_place place, uint32_t raw, bool entry);
/* Returns the size of the body for a seal at `place`. */
size_t th_segment_write_seal(const th_segment *segment, th_place place, uint8_t *body);

static inline void th_segment_add_frame(th_segment *segment, th_kind *kind, int64_t time) {
    kind->count++;
    if (time < segment->time_min) segment->time_min = time;
    if (time > segment->time_max) segment->time_max = time;
}

#endif
