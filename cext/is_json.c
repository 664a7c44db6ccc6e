/* Tells which payloads are plain JSON, so that a query engine need not parse each one twice. */
#include <string.h>

#include "format.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { DEPTH_MAX = 64 };

/* Each function takes the bytes from `at` to `end`, and returns where its token ends, or NULL. */
typedef const uint8_t *text;

static bool is_digit(text at, text end) { return at < end && (unsigned)(*at - '0') < 10; }

static text spaces(text at, text end) {
    while (at < end && *at <= ' ' && (*at == ' ' || *at == '\n' || *at == '\r' || *at == '\t')) at++;
    return at;
}

static text digits(text at, text end) {
    if (!is_digit(at, end)) return NULL;
    while (is_digit(at, end)) at++;
    return at;
}

static text number(text at, text end) {
    if (*at == '-') at++;
    at = at < end && *at == '0' ? at + 1 : digits(at, end);
    if (at && at < end && *at == '.') at = digits(at + 1, end);
    if (!at || at == end || (*at != 'e' && *at != 'E')) return at;
    if (++at < end && (*at == '+' || *at == '-')) at++;
    return digits(at, end);
}

static text word(text at, text end, const char *name, size_t size) {
    return (size_t)(end - at) >= size && !memcmp(at, name, size) ? at + size : NULL;
}

/* The value of a \u escape, or -1. */
static int code_unit(text at, text end) {
    if (end - at < 6 || at[0] != '\\' || at[1] != 'u') return -1;
    int unit = 0;
    for (int i = 2; i < 6; i++) {
        unsigned digit = at[i] - '0', letter = (at[i] | 32) - 'a';
        if (digit > 9 && letter > 5) return -1;
        unit = unit * 16 + (int)(digit > 9 ? letter + 10 : digit);
    }
    return unit;
}

static text escape(text at, text end) {
    static const bool simple[256] = {['"'] = 1, ['\\'] = 1, ['/'] = 1, ['b'] = 1,
                                     ['f'] = 1, ['n'] = 1,  ['r'] = 1, ['t'] = 1};
    if (end - at > 1 && simple[at[1]]) return at + 2;
    int unit = code_unit(at, end);
    if (unit < 0xD800 || unit > 0xDFFF) return unit < 0 ? NULL : at + 6;
    return unit < 0xDC00 && (code_unit(at + 6, end) & ~0x3FF) == 0xDC00 ? at + 12 : NULL;
}

/* A character of several bytes, by the table in RFC 3629. */
static text character(text at, text end) {
    uint8_t lead = *at;
    int size = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
    if (lead < 0xC2 || lead > 0xF4 || end - at < size) return NULL;
    if (at[1] < (lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80)) return NULL;
    if (at[1] > (lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF)) return NULL;
    for (int i = 2; i < size; i++)
        if ((at[i] & 0xC0) != 0x80) return NULL;
    return at + size;
}

/* Passes over ASCII, up to a quote, a backslash or a control character. */
static inline text ordinary(text at, text end) {
#ifdef __SSE2__
    for (; end - at >= 16; at += 16) {
        __m128i block = _mm_loadu_si128((const __m128i *)at);
        __m128i quotes = _mm_cmpeq_epi8(block, _mm_set1_epi8('"'));
        __m128i backslashes = _mm_cmpeq_epi8(block, _mm_set1_epi8('\\'));
        __m128i others = _mm_cmplt_epi8(block, _mm_set1_epi8(' ')); /* signed, so also what is not ASCII */
        int found = _mm_movemask_epi8(_mm_or_si128(_mm_or_si128(quotes, backslashes), others));
        if (found) return at + __builtin_ctz((unsigned)found);
    }
#endif
    for (const uint64_t ones = 0x0101010101010101; end - at >= 8; at += 8) {
        uint64_t block = th_load(at, 8);
        uint64_t found = block | (block - ones * ' ') | ((block ^ ones * '"') - ones) | ((block ^ ones * '\\') - ones);
        if (found &= ones * 0x80) return at + __builtin_ctzll(found) / 8;
    }
    while (at < end && *at >= ' ' && *at < 0x80 && *at != '"' && *at != '\\') at++;
    return at;
}

#ifdef __SSE2__
/* Bit i tells whether byte i of a block of 64 passed the test. */
static inline uint64_t bits_of(const __m128i tests[4]) {
    uint64_t bits = 0;
    for (int i = 0; i < 4; i++) bits |= (uint64_t)(unsigned)_mm_movemask_epi8(tests[i]) << 16 * i;
    return bits;
}

/* As `ordinary`, but also passes over the commonest escapes. Source code has too many to branch on each. */
static text with_escapes(text at, text end) {
    const uint64_t even = 0x5555555555555555;
    while (end - at >= 64) {
        __m128i backslashes[4], stops[4], letters[4];
        for (int i = 0; i < 4; i++) {
            __m128i block = _mm_loadu_si128((const __m128i *)at + i);
            __m128i quotes = _mm_cmpeq_epi8(block, _mm_set1_epi8('"'));
            backslashes[i] = _mm_cmpeq_epi8(block, _mm_set1_epi8('\\'));
            stops[i] = quotes | _mm_cmplt_epi8(block, _mm_set1_epi8(' '));
            letters[i] = quotes | backslashes[i] | _mm_cmpeq_epi8(block, _mm_set1_epi8('n')) |
                         _mm_cmpeq_epi8(block, _mm_set1_epi8('t'));
        }
        /* In a run of backslashes, every second one starts an escape. The sum's carry clears the runs that start at
         * an odd place, which tells them from the others. */
        uint64_t all = bits_of(backslashes), odd_starts = all & ~(all << 1) & ~even;
        uint64_t from_even = all & (all + odd_starts);
        uint64_t starts = (from_even & even) | (all & ~from_even & ~even);
        uint64_t found = (bits_of(stops) & ~(starts << 1)) | (starts & ~(bits_of(letters) >> 1));
        if (found) return at + __builtin_ctzll(found); /* also at an escape that the block's end cuts */
        at += 64;
    }
    return at;
}
#else
static text with_escapes(text at, text end) { return (void)end, at; }
#endif

static inline text string(text at, text end) {
    for (at++; at && (at = ordinary(at, end)) < end;) {
        if (*at == '"') return at + 1;
        text next = *at == '\\' ? escape(at, end) : character(at, end);
        at = *at == '\\' && next && next - at == 2 ? with_escapes(next, end) : next;
    }
    return NULL;
}

static inline text key(text at, text end) {
    if (at == end || *at != '"' || !(at = string(at, end))) return NULL;
    at = spaces(at, end);
    return at < end && *at == ':' ? at + 1 : NULL;
}

static inline text scalar(text at, text end) {
    switch (*at) {
    case '"': return string(at, end);
    case 't': return word(at, end, "true", 4);
    case 'f': return word(at, end, "false", 5);
    case 'n': return word(at, end, "null", 4);
    default: return number(at, end);
    }
}

static bool is_json(text at, text end) {
    uint8_t closers[DEPTH_MAX];
    int depth = 0;
    while (at && (at = spaces(at, end)) < end) {
        if (*at == '{' || *at == '[') {
            if (depth == DEPTH_MAX) return false;
            uint8_t closer = closers[depth++] = *at == '{' ? '}' : ']';
            at = spaces(at + 1, end);
            if (at == end || *at != closer) {
                if (closer == '}') at = key(at, end);
                continue;
            }
        } else if (!(at = scalar(at, end))) {
            return false;
        }
        for (; (at = spaces(at, end)) < end && depth && *at == closers[depth - 1]; at++) depth--;
        if (at == end || !depth || *at != ',') return at == end && !depth;
        at = closers[depth - 1] == '}' ? key(spaces(at + 1, end), end) : at + 1;
    }
    return false;
}

void th_mark_json(const uint8_t *data, const uint8_t *offsets, size_t count, uint8_t *bits) {
    memset(bits, 0, (count + 7) / 8);
    for (size_t i = 0; i < count; i++)
        bits[i / 8] |= is_json(data + th_load(offsets + i * 8, 8), data + th_load(offsets + i * 8 + 8, 8)) << i % 8;
}
