/* XXH3-64 with no seed and the default secret, from the xxHash specification. */
#include "format.h"

#if defined(__x86_64__)
#include <immintrin.h>
#endif

#define PRIME32_1 0x9E3779B1ull
#define PRIME32_2 0x85EBCA77ull
#define PRIME32_3 0xC2B2AE3Dull
#define PRIME64_1 0x9E3779B185EBCA87ull
#define PRIME64_2 0xC2B2AE3D27D4EB4Full
#define PRIME64_3 0x165667B19E3779F9ull
#define PRIME64_4 0x85EBCA77C2B2AE63ull
#define PRIME64_5 0x27D4EB2F165667C5ull
#define PRIME_MX1 0x165667919E3779F9ull
#define PRIME_MX2 0x9FB21C651E98DF25ull

enum { STRIPE = 64, STRIPES = 16, BLOCK = STRIPE * STRIPES, SCRAMBLE_KEY = 128, LAST_KEY = 121, MERGE_KEY = 11 };

static const uint8_t SECRET[192] = {
    0xb8, 0xfe, 0x6c, 0x39, 0x23, 0xa4, 0x4b, 0xbe, 0x7c, 0x01, 0x81, 0x2c, 0xf7, 0x21, 0xad, 0x1c,
    0xde, 0xd4, 0x6d, 0xe9, 0x83, 0x90, 0x97, 0xdb, 0x72, 0x40, 0xa4, 0xa4, 0xb7, 0xb3, 0x67, 0x1f,
    0xcb, 0x79, 0xe6, 0x4e, 0xcc, 0xc0, 0xe5, 0x78, 0x82, 0x5a, 0xd0, 0x7d, 0xcc, 0xff, 0x72, 0x21,
    0xb8, 0x08, 0x46, 0x74, 0xf7, 0x43, 0x24, 0x8e, 0xe0, 0x35, 0x90, 0xe6, 0x81, 0x3a, 0x26, 0x4c,
    0x3c, 0x28, 0x52, 0xbb, 0x91, 0xc3, 0x00, 0xcb, 0x88, 0xd0, 0x65, 0x8b, 0x1b, 0x53, 0x2e, 0xa3,
    0x71, 0x64, 0x48, 0x97, 0xa2, 0x0d, 0xf9, 0x4e, 0x38, 0x19, 0xef, 0x46, 0xa9, 0xde, 0xac, 0xd8,
    0xa8, 0xfa, 0x76, 0x3f, 0xe3, 0x9c, 0x34, 0x3f, 0xf9, 0xdc, 0xbb, 0xc7, 0xc7, 0x0b, 0x4f, 0x1d,
    0x8a, 0x51, 0xe0, 0x4b, 0xcd, 0xb4, 0x59, 0x31, 0xc8, 0x9f, 0x7e, 0xc9, 0xd9, 0x78, 0x73, 0x64,
    0xea, 0xc5, 0xac, 0x83, 0x34, 0xd3, 0xeb, 0xc3, 0xc5, 0x81, 0xa0, 0xff, 0xfa, 0x13, 0x63, 0xeb,
    0x17, 0x0d, 0xdd, 0x51, 0xb7, 0xf0, 0xda, 0x49, 0xd3, 0x16, 0x55, 0x26, 0x29, 0xd4, 0x68, 0x9e,
    0x2b, 0x16, 0xbe, 0x58, 0x7d, 0x47, 0xa1, 0xfc, 0x8f, 0xf8, 0xb8, 0xd1, 0x7a, 0xd0, 0x31, 0xce,
    0x45, 0xcb, 0x3a, 0x8f, 0x95, 0x16, 0x04, 0x28, 0xaf, 0xd7, 0xfb, 0xca, 0xbb, 0x4b, 0x40, 0x7e,
};

static inline uint64_t word(const uint8_t *at) { return th_load(at, 8); }
static inline uint64_t key(size_t at) { return word(SECRET + at); }
static inline uint64_t rotate(uint64_t x, unsigned by) { return x << by | x >> (64 - by); }

static inline uint64_t fold(uint64_t a, uint64_t b) {
    __uint128_t product = (__uint128_t)a * b;
    return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t avalanche(uint64_t x) {
    x = (x ^ x >> 37) * PRIME_MX1;
    return x ^ x >> 32;
}

static inline uint64_t avalanche_xxh64(uint64_t x) {
    x = (x ^ x >> 33) * PRIME64_2;
    x = (x ^ x >> 29) * PRIME64_3;
    return x ^ x >> 32;
}

static inline uint64_t mix(const uint8_t *data, size_t at) {
    return fold(word(data) ^ key(at), word(data + 8) ^ key(at + 8));
}

static uint64_t hash_to_16(const uint8_t *data, size_t size) {
    if (size > 8) {
        uint64_t low = key(24) ^ key(32) ^ word(data), high = key(40) ^ key(48) ^ word(data + size - 8);
        return avalanche(size + __builtin_bswap64(low) + high + fold(low, high));
    }
    if (size > 3) {
        uint64_t x = key(8) ^ key(16) ^ (th_load(data + size - 4, 4) | th_load(data, 4) << 32);
        x = (x ^ rotate(x, 49) ^ rotate(x, 24)) * PRIME_MX2;
        x = (x ^ ((x >> 35) + size)) * PRIME_MX2;
        return x ^ x >> 28;
    }
    if (size == 0) return avalanche_xxh64(key(56) ^ key(64));
    uint64_t joined = data[size - 1] | size << 8 | (uint64_t)data[0] << 16 | (uint64_t)data[size >> 1] << 24;
    return avalanche_xxh64(th_load(SECRET, 4) ^ th_load(SECRET + 4, 4) ^ joined);
}

static inline uint64_t hash_to_240(const uint8_t *data, size_t size) {
    if (size <= 16) return hash_to_16(data, size);
    uint64_t sum = size * PRIME64_1;
    if (size <= 128) {
        for (size_t i = 0; i <= (size - 1) >> 5; i++)
            sum += mix(data + i * 16, i * 32) + mix(data + size - i * 16 - 16, i * 32 + 16);
        return avalanche(sum);
    }
    for (size_t i = 0; i < 8; i++) sum += mix(data + i * 16, i * 16);
    sum = avalanche(sum);
    for (size_t i = 8; i < size >> 4; i++) sum += mix(data + i * 16, (i - 8) * 16 + 3);
    return avalanche(sum + mix(data + size - 16, 119));
}

uint64_t th_xxh3_header(const uint8_t *header, uint64_t offset) {
    uint64_t last = fold(word(header + 26) ^ key(16), offset ^ key(24));
    return avalanche(42 * PRIME64_1 + mix(header, 0) + last + mix(header + 16, 32) + mix(header + 10, 48));
}

/* The walk over long input, for any way of holding the eight accumulators. */
#define WALK_STRIPES(lanes, data, size, accumulate, scramble)                                     \
    do {                                                                                          \
        const uint8_t *at = data, *end = data + size;                                             \
        for (; end - at > BLOCK; at += BLOCK) {                                                   \
            for (size_t n = 0; n < STRIPES; n++) accumulate(lanes, at + n * STRIPE, SECRET + n * 8); \
            scramble(lanes);                                                                      \
        }                                                                                         \
        for (size_t n = 0; end - at > STRIPE; n++, at += STRIPE) accumulate(lanes, at, SECRET + n * 8); \
        accumulate(lanes, end - STRIPE, SECRET + LAST_KEY);                                       \
    } while (0)

static inline void accumulate_portable(uint64_t *lanes, const uint8_t *stripe, const uint8_t *secret) {
    for (size_t i = 0; i < 8; i++) {
        uint64_t input = word(stripe + i * 8), keyed = input ^ word(secret + i * 8);
        lanes[i ^ 1] += input;
        lanes[i] += (keyed & 0xFFFFFFFF) * (keyed >> 32);
    }
}

static inline void scramble_portable(uint64_t *lanes) {
    for (size_t i = 0; i < 8; i++) lanes[i] = (lanes[i] ^ lanes[i] >> 47 ^ key(SCRAMBLE_KEY + i * 8)) * PRIME32_1;
}

static void walk_portable(uint64_t *restrict lanes, const uint8_t *data, size_t size) {
    WALK_STRIPES(lanes, data, size, accumulate_portable, scramble_portable);
}

#if defined(__x86_64__)
#define AVX2 __attribute__((target("avx2")))

AVX2 static inline __m256i load256(const void *at) { return _mm256_loadu_si256(at); }

AVX2 static inline void accumulate_avx2(__m256i *lanes, const uint8_t *stripe, const uint8_t *secret) {
    for (size_t i = 0; i < 2; i++) {
        __m256i input = load256(stripe + i * 32), keyed = _mm256_xor_si256(input, load256(secret + i * 32));
        __m256i product = _mm256_mul_epu32(keyed, _mm256_srli_epi64(keyed, 32));
        __m256i swapped = _mm256_shuffle_epi32(input, _MM_SHUFFLE(1, 0, 3, 2));
        lanes[i] = _mm256_add_epi64(lanes[i], _mm256_add_epi64(product, swapped));
    }
}

AVX2 static inline void scramble_avx2(__m256i *lanes) {
    const __m256i prime = _mm256_set1_epi64x((long long)PRIME32_1);
    for (size_t i = 0; i < 2; i++) {
        __m256i x = _mm256_xor_si256(lanes[i], _mm256_srli_epi64(lanes[i], 47));
        x = _mm256_xor_si256(x, load256(SECRET + SCRAMBLE_KEY + i * 32));
        __m256i high = _mm256_mul_epu32(_mm256_srli_epi64(x, 32), prime);
        lanes[i] = _mm256_add_epi64(_mm256_mul_epu32(x, prime), _mm256_slli_epi64(high, 32));
    }
}

AVX2 static void walk_avx2(uint64_t *restrict lanes, const uint8_t *data, size_t size) {
    __m256i wide[2] = {load256(lanes), load256(lanes + 4)};
    WALK_STRIPES(wide, data, size, accumulate_avx2, scramble_avx2);
    memcpy(lanes, wide, sizeof wide);
}
#endif

static uint64_t hash_long(const uint8_t *data, size_t size, void (*walk)(uint64_t *, const uint8_t *, size_t)) {
    uint64_t lanes[8] = {PRIME32_3, PRIME64_1, PRIME64_2, PRIME64_3, PRIME64_4, PRIME32_2, PRIME64_5, PRIME32_1};
    walk(lanes, data, size);
    uint64_t sum = size * PRIME64_1;
    for (size_t i = 0; i < 8; i += 2)
        sum += fold(lanes[i] ^ key(MERGE_KEY + i * 8), lanes[i + 1] ^ key(MERGE_KEY + i * 8 + 8));
    return avalanche(sum);
}

uint64_t th_xxh3_portable(const uint8_t *data, size_t size) {
    return size <= 240 ? hash_to_240(data, size) : hash_long(data, size, walk_portable);
}

uint64_t th_xxh3(const uint8_t *data, size_t size) {
#if defined(__x86_64__)
    if (size > 240 && __builtin_cpu_supports("avx2")) return hash_long(data, size, walk_avx2);
#endif
    return th_xxh3_portable(data, size);
}
