/* Cuts bytes into pieces at places that depend on their content, so that a repeat is cut the same way. */
#include "format.h"

/* A shift pushes a byte out of the sum after this many more. */
enum { CONTEXT = 64 };

/* A piece has from `least` to 8 times as many bytes, and twice as many on average. */
static size_t piece_size(const uint8_t *data, size_t size, size_t least) {
    size_t most = size < 8 * least ? size : 8 * least, at = least > CONTEXT ? least - CONTEXT : 0;
    uint64_t sum = 0, rare = UINT64_MAX / least;
    while (at < least) sum = (sum << 1) + data[at++];
    for (; at < most && TH_LIKELY(~sum * 0x9E3779B97F4A7C15ull > rare); at++) sum = (sum << 1) + data[at];
    return at;
}

size_t th_cut(const uint8_t *data, size_t size, size_t least, uint64_t *sizes, uint64_t *hashes, size_t count_max) {
    size_t count = 0;
    for (; count < count_max && least > 0 && size >= least; count++) {
        size_t piece = piece_size(data, size, least);
        sizes[count] = piece;
        hashes[count] = th_xxh3(data, piece);
        data += piece;
        size -= piece;
    }
    return count;
}

size_t th_same_after(const uint8_t *a, const uint8_t *b, size_t size) {
    size_t same = 0;
    while (size - same >= 512 && memcmp(a + same, b + same, 512) == 0) same += 512;
    while (same < size && a[same] == b[same]) same++;
    return same;
}

size_t th_same_before(const uint8_t *a, const uint8_t *b, size_t size) {
    size_t same = 0;
    while (same < size && *--a == *--b) same++;
    return same;
}
