/* Cuts bytes into pieces at places that depend on their content, so that a repeat is cut the same way. */
#include "format.h"

/* A piece may end at a place that passes two tests: a cheap one on the SIFTED bytes before it, made for LANES places
 * at once, and then a hash of the CONTEXT bytes before it. */
enum { CONTEXT = 32, SIFTED = 8, LANES = 16 };

typedef uint8_t lanes __attribute__((vector_size(LANES)));

/* For each of LANES places from `at` on, a byte that is not 0 about once in `odds`, which is at most 256. */
static inline lanes sift(const uint8_t *at, size_t odds) {
    lanes sum = {0}, bytes;
    for (int back = SIFTED; back > 0; back--) {
        memcpy(&bytes, at - back, LANES);
        sum += sum + bytes;
    }
    return (lanes)((sum & (uint8_t)(odds - 1)) == (uint8_t)(0x9D & (odds - 1)));
}

/* A piece has from `least` to 8 times as many bytes, and twice as many on average. `least` is a power of two. */
static size_t piece_size(const uint8_t *data, size_t size, size_t least) {
    size_t most = size < 8 * least ? size : 8 * least, odds = least < 256 ? least : 256;
    size_t context = least < CONTEXT ? SIFTED : CONTEXT;
    for (size_t at = least < SIFTED ? SIFTED : least; at < most && at + LANES <= size; at += LANES) {
        lanes passed = sift(data + at, odds);
        for (size_t half = 0; half < LANES; half += 8) {
            uint64_t bits = th_load((uint8_t *)&passed + half, 8) & 0x0101010101010101;
            for (; TH_UNLIKELY(bits); bits &= bits - 1) {
                size_t end = at + half + (size_t)__builtin_ctzll(bits) / 8;
                if (end < most && th_xxh3(data + end - context, context) % (least / odds) == 0) return end;
            }
        }
    }
    return most;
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
