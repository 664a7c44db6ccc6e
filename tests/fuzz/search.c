/* The searches for headers must find just what trying every offset finds. */
#include "input.h"

static void check_forwards(const uint8_t *tape, size_t size, const th_header *headers, size_t count) {
    th_header found;
    size_t seen = 0;
    for (size_t at = 0; th_find_header(tape + at, size - at, BASE + at, SALT, &found); at = found.offset - BASE + 1)
        assert(seen < count && found.offset == headers[seen++].offset);
    assert(seen == count);

    seen = 0;
    for (size_t at = 0; th_find_any_header(tape + at, size - at, BASE + at, &found); at = found.offset - BASE + 1) {
        seen += found.salt == SALT;
        size_t rest = size - (found.offset - BASE);
        if (th_read_chunk(tape + size - rest, rest, found.offset, found.salt, &found))
            assert(found.stored + TH_CHUNK_OVERHEAD <= rest);
    }
    assert(seen == count);
}

/* As spec/format.md defines it, for a header that is no repair. */
static bool is_clear(const th_header *header, const th_header *end) {
    for (const th_header *h = header; h < end && h->epoch == header->epoch; h++) {
        if (h->synced >= header->offset) return true;
        if (h->type == TH_REPAIR) break;
    }
    return false;
}

static void check_backwards(const uint8_t *tape, size_t size, const th_header *headers, size_t count) {
    th_vouch vouch = {.epoch = -1};
    th_header found;
    for (size_t i = count; i-- > 0;) {
        if (headers[i].type != TH_SEAL || !is_clear(headers + i, headers + count)) continue;
        assert(th_find_clear_chunk(tape, size, BASE, SALT, TH_SEAL, &vouch, &found) && found.offset == headers[i].offset);
        size = found.offset - BASE + TH_HEADER_SIZE - 1;
    }
    assert(!th_find_clear_chunk(tape, size, BASE, SALT, TH_SEAL, &vouch, &found));
}

static void check_displaced(const uint8_t *tape, size_t size, uint64_t meant) {
    th_header header;
    size_t at = 0;
    while (at + TH_HEADER_SIZE <= size && !th_header_parse(tape + at, meant, SALT, &header)) at++;
    assert(th_find_displaced_header(tape, size, meant, SALT) == (at + TH_HEADER_SIZE <= size ? at : size));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t data_size) {
    input in = {data, data + data_size};
    size_t size, count = 0;
    uint8_t *tape = take_tape(&in, &size);
    th_header *headers = malloc((size + 1) * sizeof *headers), first;
    for (size_t at = 0; at + TH_HEADER_SIZE <= size; at++)
        count += th_header_parse(tape + at, BASE + at, SALT, &headers[count]);
    th_read_chunk(tape, size, BASE, SALT, &first);
    assert((first.type != 0) == (count > 0 && headers[0].offset == BASE));
    check_forwards(tape, size, headers, count);
    check_backwards(tape, size, headers, count);
    check_displaced(tape, size, BASE);
    if (count > 0) check_displaced(tape, size, headers[count - 1].offset);
    free(headers);
    free(tape);
    return 0;
}
