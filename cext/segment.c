#include "segment.h"

enum { KINDS_UNLISTED = 255 };

void th_segment_start(th_segment *s, uint64_t ordinal, th_place seal) {
    s->ordinal = ordinal;
    if (ordinal > 0) {
        /* Seal n links to n - 1 and to what is left as that number's lowest set bits are cleared one by one. */
        size_t dropped = (size_t)__builtin_ctzll(ordinal);
        size_t kept = s->link_count > dropped ? s->link_count - dropped : 0;
        memmove(s->links + 1, s->links + dropped, kept * sizeof *s->links);
        s->links[0] = seal;
        s->link_count = kept + 1;
    }
    s->used = s->raw = s->entry_used = 0;
    s->entry_count = s->kind_count = 0;
    s->kinds[TH_KINDS_MAX].count = 0;
    s->time_min = TH_TIME_MAX;
    s->time_max = TH_TIME_MIN;
    s->partial = false;
}

th_kind *th_segment_kind(th_segment *s, const th_frame *frame) {
    for (th_kind *kind = s->kinds; kind < s->kinds + s->kind_count; kind++)
        if (th_kind_is(frame, kind->name, kind->size)) return kind;
    th_kind *kind = &s->kinds[s->kind_count];
    if (s->kind_count < TH_KINDS_MAX) {
        s->kind_count++;
        kind->count = 0;
    }
    kind->size = (uint8_t)frame->kind_size;
    memcpy(kind->name, frame->kind, frame->kind_size);
    return kind;
}

void th_segment_add_chunk(th_segment *s, th_place place, uint32_t raw, bool entry) {
    if (entry && s->used - s->entry_used >= s->entry_gap && s->entry_count < TH_ENTRIES_MAX) {
        s->entries[s->entry_count++] = place;
        s->entry_used = s->used;
    }
    s->used += (uint64_t)raw + TH_CHUNK_OVERHEAD;
    s->raw += raw;
}

size_t th_segment_write_seal(const th_segment *s, th_place place, uint8_t *body) {
    /* Only a segment swollen by damage can outgrow the 32-bit fields. */
    bool narrow = place.offset - (s->ordinal ? s->links[0].offset : 0) <= UINT32_MAX &&
                  place.number - (s->ordinal ? s->links[0].number : 0) <= UINT32_MAX;
    bool listed = narrow && !s->partial && s->kinds[TH_KINDS_MAX].count == 0;
    size_t entry_count = narrow ? s->entry_count : 0;
    uint8_t *at = th_store(body, s->ordinal + 1, 8);
    at = th_store(at, s->raw, 8);
    at = th_store(at, (uint64_t)(s->partial ? TH_TIME_MIN : s->time_min), 8);
    at = th_store(at, (uint64_t)(s->partial ? TH_TIME_MAX : s->time_max), 8);
    *at++ = (uint8_t)s->link_count;
    *at++ = (uint8_t)entry_count;
    *at++ = listed ? (uint8_t)s->kind_count : KINDS_UNLISTED;
    for (size_t i = 0; i < s->link_count; i++) {
        at = th_store(at, s->links[i].offset, 8);
        at = th_store(at, s->links[i].number, 8);
    }
    for (size_t i = 0; i < entry_count; i++) {
        at = th_store(at, place.offset - s->entries[i].offset, 4);
        at = th_store(at, place.number - s->entries[i].number, 4);
    }
    for (size_t i = 0; listed && i < s->kind_count; i++) {
        at = th_store(at, s->kinds[i].count, 4);
        *at++ = s->kinds[i].size;
        memcpy(at, s->kinds[i].name, s->kinds[i].size);
        at += s->kinds[i].size;
    }
    return (size_t)(at - body);
}
