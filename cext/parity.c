/* The body of a parity chunk, as spec/format.md lays it out. */
#include "format.h"

enum { FIELDS_SIZE = 5, RANGE_SIZE = 10, HASH_SIZE = 4, BLOCK_SIZE_MIN = 32, BLOCK_SIZE_MAX = 1024 };

typedef struct {
    size_t block_size, blocks, columns;
} shape;

/* Parity restores one bad block in each column. The shape is chosen so that a burst of a 64th of the bytes touches
 * each column at most once, and from 240 KiB on so does a burst of 4 KiB. More columns of smaller blocks do that with
 * less parity but more hashes, which saves space only on larger inputs. */
static shape shape_for(size_t size) {
    size_t burst_blocks = size < (32 << 10) ? 1 : size < (128 << 10) ? 2 : size < (256 << 10) ? 4 : size >> 16;
    size_t block_size = size >= (240 << 10) ? BLOCK_SIZE_MAX : (size - 1) / (64 * burst_blocks) + 1;
    if (block_size < BLOCK_SIZE_MIN) block_size = BLOCK_SIZE_MIN;
    return (shape){block_size, (size - 1) / block_size + 1, burst_blocks + 1};
}

size_t th_parity_size(size_t size, size_t range_count) {
    shape s = shape_for(size);
    return FIELDS_SIZE + range_count * RANGE_SIZE + s.blocks * HASH_SIZE + s.columns * s.block_size;
}

static inline void add_block(uint8_t *restrict sum, const uint8_t *restrict block, size_t size) {
    for (size_t i = 0; i < size; i++) sum[i] ^= block[i];
}

void th_parity_write(uint8_t *body, const th_range *ranges, size_t range_count, const uint8_t *head, size_t head_size,
                     const uint8_t *tail, size_t tail_size) {
    size_t size = head_size + tail_size;
    shape s = shape_for(size);
    uint8_t *at = th_store(th_store(th_store(body, s.block_size, 2), s.columns, 2), range_count, 1);
    for (size_t i = 0; i < range_count; i++) at = th_store(th_store(at, ranges[i].offset, 6), ranges[i].size, 4);
    uint8_t *rows_xor = at + s.blocks * HASH_SIZE, joined[BLOCK_SIZE_MAX];
    memset(rows_xor, 0, s.columns * s.block_size);
    for (size_t start = 0, column = 0; start < size; start += s.block_size) {
        size_t length = size - start < s.block_size ? size - start : s.block_size;
        const uint8_t *block = start < head_size ? head + start : tail + (start - head_size);
        if (start < head_size && start + length > head_size) {
            memcpy(joined, block, head_size - start);
            memcpy(joined + (head_size - start), tail, start + length - head_size);
            block = joined;
        }
        at = th_store(at, th_xxh3(block, length), HASH_SIZE);
        add_block(rows_xor + column * s.block_size, block, length);
        if (++column == s.columns) column = 0;
    }
}
