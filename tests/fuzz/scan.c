/* Drives the scanner as the parser does, and gathers its windows. How the bytes are cut into buffers and batches
 * must not change where the scan ends, nor what becomes of any wanted frame. */
#include "input.h"

typedef struct {
    uint64_t offset, number, read, lost;
} outcome;

static uint64_t overlap(const th_batch *batch, uint64_t first, uint64_t stop) {
    if (first < batch->start) first = batch->start;
    return stop > first ? stop - first : 0;
}

static void check_gather(const th_batch *batch, const uint8_t *buffer, uint64_t base) {
    const th_run *last = batch->runs + batch->run_count - 1;
    size_t size = last->offset + last->stored + TH_CHUNK_OVERHEAD - batch->runs[0].offset;
    assert(last->source + 1 == batch->window_count);
    uint8_t *out = malloc(size);
    uint64_t *extents = malloc(batch->window_count * 2 * sizeof *extents), at = 0;
    th_gather(batch->runs, batch->run_count, buffer, base, out, extents);
    for (size_t i = 0; i < batch->window_count; i++) {
        assert(extents[2 * i] == at);
        assert(th_load(out + at + TH_ZSTD_HEADER_SIZE, 4) <= TH_RAW_SIZE_MAX);
        at += extents[2 * i + 1];
    }
    assert(at <= size);
    free(out);
    free(extents);
}

static void check_batch(const th_batch *batch, uint8_t *buffer, size_t size, uint64_t base, outcome *sum) {
    if (batch->lost_end) sum->lost += overlap(batch, batch->lost_first, batch->lost_stop);
    if (batch->run_count == 0) return;
    assert(batch->runs[0].entry);
    for (const th_run *run = batch->runs; run < batch->runs + batch->run_count; run++) {
        assert(run->offset >= base && run->offset + run->stored + TH_CHUNK_OVERHEAD <= base + size);
        assert(batch->codec != TH_ZSTD || run->source < batch->window_count);
        sum->read += overlap(batch, run->first, run->first + run->count);
    }
    if (batch->codec == TH_PLAIN)
        assert(th_check_runs(batch->runs, batch->run_count, &buffer) == batch->run_count);
    else if (batch->codec == TH_ZSTD)
        check_gather(batch, buffer, base);
}

/* Goes on at the next header, whatever it says. */
static bool pass_fault(th_cursor *cursor, const uint8_t *tape, size_t size) {
    th_header next;
    size_t at = cursor->offset - BASE + 1;
    if (!th_find_header(tape + at, size - at, BASE + at, SALT, &next)) return false;
    cursor->offset = next.offset;
    cursor->number = next.first;
    cursor->epoch = next.epoch;
    return true;
}

static outcome walk(const uint8_t *tape, size_t tape_size, th_batch batch, size_t block_size, bool skim) {
    th_cursor cursor = {.salt = SALT, .offset = BASE, .epoch = -1};
    outcome sum = {0};
    for (size_t need = TH_HEADER_SIZE; cursor.offset < batch.limit;) {
        uint64_t base = cursor.offset;
        size_t size = need > block_size ? need : block_size;
        if (size > batch.limit - base) size = batch.limit - base;
        uint8_t *buffer = exact_copy(tape + (base - BASE), size);
        batch.runs_max = size / TH_CHUNK_OVERHEAD + 2;
        batch.runs = skim ? NULL : malloc(batch.runs_max * sizeof *batch.runs);
        int status = th_scan(&cursor, buffer, size, &batch);
        assert(cursor.offset >= base && cursor.offset <= base + size);
        check_batch(&batch, buffer, size, base, &sum);
        free(batch.runs);
        free(buffer);
        need = status == TH_MORE ? batch.need : TH_HEADER_SIZE;
        if (status == TH_MORE) assert(cursor.offset + need > base + size && cursor.offset + need <= batch.limit);
        if (status == TH_FULL) assert(cursor.offset > base);
        if (status == TH_DONE || status == TH_UNKNOWN) break;
        if (status == TH_BAD && !pass_fault(&cursor, tape, tape_size)) break;
    }
    sum.offset = cursor.offset;
    sum.number = cursor.number;
    return sum;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t data_size) {
    input in = {data, data + data_size};
    size_t block_size = take(&in, 1) * 4, budget = take(&in, 1), size;
    th_batch batch = {.start = take(&in, 1) % 16, .budget = UINT64_MAX};
    batch.stop = UINT64_MAX >> take(&in, 1) % 64;
    uint8_t *tape = take_tape(&in, &size);
    batch.limit = BASE + size;

    outcome whole = walk(tape, size, batch, size, false), skimmed = walk(tape, size, batch, size, true);
    batch.budget = budget;
    outcome cut = walk(tape, size, batch, block_size, false);
    assert(memcmp(&whole, &cut, sizeof whole) == 0);
    assert(skimmed.offset == whole.offset && skimmed.number == whole.number);
    free(tape);
    return 0;
}
