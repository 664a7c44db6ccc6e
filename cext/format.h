/* The constants of spec/format.md, and the functions on chunk headers. */
#ifndef TH_FORMAT_H
#define TH_FORMAT_H

#include <sys/types.h>

#include "bytes.h"

#include "api.h"

#define TH_END_BYTE 0xA5
#define TH_RAW_SIZE_MAX (TH_FRAME_SIZE_MAX + (16u << 20))
#define TH_STORED_SIZE_MAX (TH_RAW_SIZE_MAX + (16u << 20))
#define TH_SEAL_SIZE_MAX 65536u
#define TH_COUNT_MAX 0xFFFFFFu
#define TH_NUMBER_MAX 0xFFFFFFFFFFFFull
#define TH_KIND_SIZE_MAX 255
#define TH_ZSTD_HEADER_SIZE 6

/* Microseconds of the years 1 to 9999, which every date library can show. */
#define TH_TIME_MIN (-62135596800000000ll)
#define TH_TIME_MAX 253402300799000000ll

enum { TH_STARTS_WINDOW = 0x08, TH_CLOSING = 0x10, TH_SKIPPABLE = 0x20 };

/* XXH3 of a header's first 34 bytes and then `offset`, without copying them together. */
uint64_t th_xxh3_header(const uint8_t *header, uint64_t offset);

bool th_header_parse(const uint8_t *at, uint64_t offset, uint64_t salt, th_header *header);
bool th_find_last_header(const uint8_t *buffer, size_t size, uint64_t base, uint64_t salt, th_header *found);

/* Whether the body and end byte after the header at `chunk`, all in memory, are the ones it names. */
static inline bool th_body_holds(const uint8_t *chunk, const th_header *header) {
    const uint8_t *body = chunk + TH_HEADER_SIZE;
    return body[header->stored] == TH_END_BYTE && th_xxh3(body, header->stored) == header->checksum;
}

/* Puts the header and the end byte around a body that lies at chunk + TH_HEADER_SIZE. Returns the size. */
size_t th_chunk_finish(uint8_t *chunk, const th_header *header);

bool th_starts_zstd_stream(const uint8_t *body, size_t size);

#endif
