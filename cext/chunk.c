/* Chunk headers: writing, checking and searching for them. The numbers are the conditions in spec/format.md. */
#include "format.h"

enum {
    TYPE = 0, FLAGS = 1, STORED = 2, RAW = 6, COUNT = 10, EPOCH = 13, FIRST = 14, SYNCED = 20, BODY_CHECKSUM = 26,
    CHECKSUM = 34, END = 39
};
#define MASK40 0xFFFFFFFFFFull

static inline uint64_t unsalted_checksum(const uint8_t *at, uint64_t offset) {
    return th_xxh3_header(at, offset) & MASK40;
}

static inline bool fits_type(const th_header *h) {
    bool plain = (h->flags & TH_CODEC_BITS) == TH_PLAIN;
    if (plain && h->stored != h->raw) return false;
    switch (h->type) {
    case TH_DATA: return h->count > 0 && h->count <= h->raw / 2;
    case TH_SEAL: return plain && h->count == 0 && h->stored <= TH_SEAL_SIZE_MAX;
    case TH_MARK: return plain && h->count == 0 && h->stored == 0;
    case TH_REPAIR: return plain && h->count == 1 && h->synced < h->offset;
    default: return h->count == 0 || !(h->flags & TH_SKIPPABLE);
    }
}

/* Conditions 1 to 3, and the salt that would meet condition 4. The cheap ones go first, for the search's sake. */
static inline bool parse_any_salt(const uint8_t *at, uint64_t offset, th_header *h) {
    if (at[END] != TH_END_BYTE || at[TYPE] == 0 || (at[TYPE] | at[FLAGS]) >= 0x80) return false;
    h->offset = offset;
    h->type = at[TYPE];
    h->flags = at[FLAGS];
    h->stored = (uint32_t)th_load(at + STORED, 4);
    h->raw = (uint32_t)th_load(at + RAW, 4);
    h->count = (uint32_t)th_load(at + COUNT, 4) & TH_COUNT_MAX;
    h->epoch = at[EPOCH];
    h->first = th_load(at + FIRST, 8) & TH_NUMBER_MAX;
    h->synced = th_load(at + SYNCED, 8) & TH_NUMBER_MAX;
    h->checksum = th_load(at + BODY_CHECKSUM, 8);
    if (h->stored > TH_STORED_SIZE_MAX || h->raw > TH_RAW_SIZE_MAX || h->synced > offset) return false;
    if (!fits_type(h)) return false;
    h->salt = unsalted_checksum(at, offset) ^ (th_load(at + CHECKSUM - 2, 8) >> 16 & MASK40);
    return true;
}

bool th_header_parse(const uint8_t *at, uint64_t offset, uint64_t salt, th_header *header) {
    return parse_any_salt(at, offset, header) && header->salt == salt;
}

/* A bad chunk with a valid header leaves that header in `found`; otherwise its type is 0. */
bool th_read_chunk(const uint8_t *buffer, size_t size, uint64_t base, uint64_t salt, th_header *found) {
    if (size < TH_HEADER_SIZE || !th_header_parse(buffer, base, salt, found)) {
        found->type = 0;
        return false;
    }
    return size >= (size_t)found->stored + TH_CHUNK_OVERHEAD && th_body_holds(buffer, found);
}

size_t th_chunk_finish(uint8_t *chunk, const th_header *h) {
    chunk[TYPE] = h->type;
    chunk[FLAGS] = h->flags;
    th_store(chunk + STORED, h->stored, 4);
    th_store(chunk + RAW, h->raw, 4);
    th_store(chunk + COUNT, h->count, 3);
    chunk[EPOCH] = h->epoch;
    th_store(chunk + FIRST, h->first, 6);
    th_store(chunk + SYNCED, h->synced, 6);
    th_store(chunk + BODY_CHECKSUM, th_xxh3(chunk + TH_HEADER_SIZE, h->stored), 8);
    th_store(chunk + CHECKSUM, unsalted_checksum(chunk, h->offset) ^ h->salt, 5);
    chunk[END] = chunk[TH_HEADER_SIZE + h->stored] = TH_END_BYTE;
    return (size_t)h->stored + TH_CHUNK_OVERHEAD;
}

bool th_starts_zstd_stream(const uint8_t *body, size_t size) {
    return size >= TH_ZSTD_HEADER_SIZE && memcmp(body, "\x28\xB5\x2F\xFD\x00", 5) == 0 &&
           body[5] <= (TH_WINDOW_LOG_MAX - 10) << 3;
}

bool th_find_any_header(const uint8_t *buffer, size_t size, uint64_t base, th_header *found) {
    for (size_t end = END; end < size; end++) {
        const uint8_t *hit = memchr(buffer + end, TH_END_BYTE, size - end);
        if (hit == NULL) break;
        end = (size_t)(hit - buffer);
        if (parse_any_salt(hit - END, base + end - END, found)) return true;
    }
    return false;
}

bool th_find_header(const uint8_t *buffer, size_t size, uint64_t base, uint64_t salt, th_header *found) {
    for (size_t at = 0; th_find_any_header(buffer + at, size - at, base + at, found);) {
        if (found->salt == salt) return true;
        at = (size_t)(found->offset - base) + 1;
    }
    return false;
}

/* The place in `buffer` of a header that was made for the file offset `meant`, or `size` if there is none. */
size_t th_find_displaced_header(const uint8_t *buffer, size_t size, uint64_t meant, uint64_t salt) {
    th_header header;
    for (size_t end = END; end < size; end++) {
        const uint8_t *hit = memchr(buffer + end, TH_END_BYTE, size - end);
        if (hit == NULL) break;
        end = (size_t)(hit - buffer);
        if (th_header_parse(hit - END, meant, salt, &header)) return end - END;
    }
    return size;
}

enum { STRIDE = 64 };

/* Written so that compilers vectorise it: macOS has no memrchr. */
static inline bool holds_end_byte(const uint8_t *at) {
    uint8_t found = 0;
    for (size_t i = 0; i < STRIDE; i++) found |= at[i] == TH_END_BYTE;
    return found;
}

bool th_find_last_header(const uint8_t *buffer, size_t size, uint64_t base, uint64_t salt, th_header *found) {
    for (size_t end = size; end >= TH_HEADER_SIZE; end--) {
        while (end >= TH_HEADER_SIZE + STRIDE && !holds_end_byte(buffer + end - STRIDE)) end -= STRIDE;
        while (end > TH_HEADER_SIZE && buffer[end - 1] != TH_END_BYTE) end--;
        size_t at = end - TH_HEADER_SIZE;
        if (th_header_parse(buffer + at, base + at, salt, found)) return true;
    }
    return false;
}

/* Searches backwards for a header of one type that is clear of every void. */
bool th_find_clear_chunk(const uint8_t *buffer, size_t size, uint64_t base, uint64_t salt, uint8_t type,
                         th_vouch *vouch, th_header *found) {
    for (; th_find_last_header(buffer, size, base, salt, found); size = (size_t)(found->offset - base) + END) {
        /* Later headers say nothing of what was synced before a repair, or in another epoch. */
        if (found->type == TH_REPAIR || found->epoch != vouch->epoch || found->synced > vouch->synced)
            vouch->synced = found->synced;
        vouch->epoch = found->epoch;
        if (found->type == type && vouch->synced >= found->offset) return true;
    }
    return false;
}
