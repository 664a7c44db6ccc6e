/* What the libFuzzer targets share: taking values from the input, and making a tape of it. */
#ifndef FUZZ_INPUT_H
#define FUZZ_INPUT_H

#undef NDEBUG
#include <assert.h>
#include <stdlib.h>

#include "frame.h"

#define SALT 0x1413121110ull
#define BASE 52 /* the offset of a tape's first chunk */

typedef struct {
    const uint8_t *at, *end;
} input;

static inline size_t left(const input *in) { return (size_t)(in->end - in->at); }

static inline uint64_t take(input *in, size_t size) {
    if (size > left(in)) size = left(in);
    in->at += size;
    return th_load(in->at - size, size);
}

/* A block of just this size, so that the sanitizer sees a read one byte past it. */
static inline uint8_t *exact_copy(const uint8_t *bytes, size_t size) { return memcpy(malloc(size), bytes, size); }

enum { ODD_TYPE = 1, ODD_SIZES = 2, ODD_NUMBER = 4, ODD_SYNCED = 8, FLIPPED = 16, CUT = 32, FRAMED = 64, STREAM = 128 };

/* Writes one chunk whose checksums hold. Its other fields are right too, unless the input says otherwise. */
static inline size_t forge_chunk(input *in, uint8_t *chunk, th_header *next) {
    uint64_t odd = take(in, 1), sort = take(in, 1), size = take(in, 1);
    th_header h = *next;
    h.type = (uint8_t)(odd & ODD_TYPE ? take(in, 1) : 1 + (sort >> 6));
    h.flags = (uint8_t)(odd & ODD_TYPE ? take(in, 1) : sort & (TH_ZSTD | TH_STARTS_WINDOW | TH_CLOSING));
    h.count = h.type == TH_DATA || h.type == TH_REPAIR;
    h.synced = odd & ODD_SYNCED ? take(in, 2) : h.offset - (h.type == TH_REPAIR);
    if (odd & ODD_NUMBER) h.first = take(in, 6), h.epoch = (uint8_t)take(in, 1);

    uint8_t *body = chunk + TH_HEADER_SIZE, *at = body;
    if (size > left(in)) size = left(in);
    if (odd & STREAM) at = th_store(at, 0x6800FD2FB528, TH_ZSTD_HEADER_SIZE);
    th_frame frame = {.kind = (const uint8_t *)"k", .kind_size = 1, .data = in->at, .size = size};
    at = odd & FRAMED ? th_frame_pack(at, &frame, 0, true) : (uint8_t *)memcpy(at, in->at, size) + size;
    in->at += size;
    h.stored = h.raw = (uint32_t)(at - body);
    if (odd & STREAM && h.flags & TH_ZSTD) h.raw -= TH_ZSTD_HEADER_SIZE; /* as ahead.c's stand-in for zstd has it */
    if (odd & ODD_SIZES) h.raw = (uint32_t)take(in, 4), h.count = (uint32_t)take(in, 3);

    size = th_chunk_finish(chunk, &h);
    next->first = h.first + h.count;
    next->epoch = (uint8_t)(h.epoch + (h.type == TH_REPAIR));
    if (odd & FLIPPED) chunk[take(in, 2) % size] ^= 1;
    if (odd & CUT) size -= take(in, 2) % size; /* the next chunk then lies inside this one's claim */
    next->offset += size;
    return size;
}

/* The rest of the input as the bytes from BASE on: as it is, or as a recipe for chunks. The caller frees it. */
static inline uint8_t *take_tape(input *in, size_t *size) {
    if (take(in, 1) % 8 == 0) return exact_copy(in->at, *size = left(in));
    enum { CHUNKS_MAX = 64, CHUNK_SIZE_MAX = 512 };
    static uint8_t tape[CHUNKS_MAX * CHUNK_SIZE_MAX];
    th_header next = {.offset = BASE, .salt = SALT};
    *size = 0;
    for (int i = 0; i < CHUNKS_MAX && left(in); i++) *size += forge_chunk(in, tape + *size, &next);
    return exact_copy(tape, *size);
}

#endif
