/* Frames within a chunk's raw bytes. A frame takes its time, and often its kind, from the one before it. */
#ifndef TH_FRAME_H
#define TH_FRAME_H

#include "format.h"

/* A prefix of up to 5 bytes, a time of up to 9, and the kind's length. */
#define TH_FRAME_OVERHEAD_MAX 15

typedef struct {
    const uint8_t *kind, *data;
    size_t kind_size, size;
    int64_t time;
} th_frame;

/* Whether a frame starts as a chunk's first usually does: 64 to 8,191 bytes, at a time of eight bytes, which is any
 * from 1979 to the year 3111. Most frames do on a tape that is flushed after each. Ten bytes must follow `at`. */
static inline bool th_frame_starts_chunk(const uint8_t *at) {
    return (th_load(at, 2) & 0x8080) == 0x0080 && (th_load(at + 2, 8) & 0x8080808080808080) == 0x0080808080808080;
}

/* `frame` holds the chunk's previous frame, or zeros. Returns the byte after this one, or NULL if malformed. */
static inline const uint8_t *th_frame_parse(const uint8_t *at, const uint8_t *end, th_frame *frame) {
    uint64_t prefix, step;
    /* Each frame's place depends on the one before, so the processor cannot fetch ahead by itself. */
    __builtin_prefetch((const void *)((uintptr_t)at + 1024));
    __builtin_prefetch((const void *)((uintptr_t)at + 1088));
    if (TH_LIKELY(end - at >= 3 && at[0] >= 0x80 && (at[1] | at[2]) < 0x80)) {
        /* The usual frame: 64 to 8,191 bytes, soon after the last. */
        prefix = (at[0] & 0x7Fu) | (uint64_t)at[1] << 7;
        step = at[2];
        at += 3;
    } else if (end - at >= 10 && th_frame_starts_chunk(at)) {
        prefix = (at[0] & 0x7Fu) | (uint64_t)at[1] << 7;
        step = th_load(at + 2, 8); /* a varint of eight bytes: the next lines pack its groups of seven bits */
        step = (step & 0x007F007F007F007F) | (step & 0x7F007F007F007F00) >> 1;
        step = (step & 0x00003FFF00003FFF) | (step & 0x3FFF00003FFF0000) >> 2;
        step = (step & 0x000000000FFFFFFF) | (step & 0x0FFFFFFF00000000) >> 4;
        at += 10;
    } else if (!(at = th_load_varint(at, end, &prefix)) || !(at = th_load_varint(at, end, &step))) {
        return NULL;
    }
    frame->time += (int64_t)(step >> 1) ^ -(int64_t)(step & 1);
    if (TH_UNLIKELY(frame->time < TH_TIME_MIN || frame->time > TH_TIME_MAX)) return NULL;
    if (prefix & 1) {
        if (at == end || *at == 0 || *at >= end - at) return NULL;
        frame->kind_size = *at;
        frame->kind = at + 1;
        at += 1 + frame->kind_size;
    }
    if (TH_UNLIKELY(frame->kind == NULL || prefix >> 1 > (uint64_t)(end - at))) return NULL;
    frame->size = (size_t)(prefix >> 1);
    frame->data = at;
    return at + frame->size;
}

static inline uint8_t *th_frame_pack(uint8_t *at, const th_frame *frame, int64_t time_before, bool with_kind) {
    int64_t step = frame->time - time_before;
    at = th_store_varint(at, (uint64_t)frame->size << 1 | with_kind);
    at = th_store_varint(at, step < 0 ? ~((uint64_t)step << 1) : (uint64_t)step << 1);
    if (with_kind) {
        *at++ = (uint8_t)frame->kind_size;
        memcpy(at, frame->kind, frame->kind_size);
        at += frame->kind_size;
    }
    memcpy(at, frame->data, frame->size);
    return at + frame->size;
}

static inline bool th_kind_is(const th_frame *frame, const void *kind, size_t size) {
    if (frame->kind_size != size) return false;
    const uint8_t *a = frame->kind, *b = kind;
    if (size < 4 || size > 8) return memcmp(a, b, size) == 0;
    return th_load(a, 4) == th_load(b, 4) && th_load(a + size - 4, 4) == th_load(b + size - 4, 4); /* spares a call */
}

static inline bool th_kind_is_reserved(const th_frame *frame) {
    return frame->kind_size >= 5 && memcmp(frame->kind, "tape.", 5) == 0;
}

bool th_frames_hold_slowly(const uint8_t *at, size_t size, uint32_t count);

/* Whether `size` bytes are exactly `count` well-formed frames. */
static inline bool th_frames_hold(const uint8_t *at, size_t size, uint32_t count) {
    /* One usual frame with a short ASCII kind needs no decoding, since every time of eight bytes is in range. */
    if (count == 1 && size >= 19 && th_frame_starts_chunk(at)) {
        size_t prefix = (at[0] & 0x7Fu) | (size_t)at[1] << 7, kind_size = at[10];
        if (kind_size >= 1 && kind_size <= 8 && prefix == (size - 11 - kind_size) * 2 + 1 &&
            (th_load(at + 11, 8) & 0x8080808080808080) << (64 - 8 * kind_size) == 0)
            return true;
    }
    return th_frames_hold_slowly(at, size, count);
}

#endif
