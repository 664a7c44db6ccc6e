/* Read-ahead must never change an answer: wherever it leaves the cursor, the scanner alone gets there too,
 * with the same runs. run.sh shrinks the stretches, so that a small tape has many. */
#include "input.h"

static const uint8_t *tape;
static uint64_t readable_end;

/* Two threads run it, and would race on the fuzzer's own counters. */
__attribute__((no_sanitize("coverage")))
static ssize_t read_tape(int file, void *buffer, size_t size, int64_t offset) {
    (void)file;
    if ((uint64_t)offset + size > readable_end) return -1;
    memcpy(buffer, tape + (offset - BASE), size);
    return (ssize_t)size;
}

static void check_stretch(const th_stretch *taken, th_cursor alone, const th_cursor *cursor, th_batch batch) {
    size_t size = cursor->offset - alone.offset;
    const uint8_t *buffer = tape + (alone.offset - BASE);
    batch.limit = cursor->offset;
    batch.runs_max = size / TH_CHUNK_OVERHEAD + 2;
    batch.runs = malloc(batch.runs_max * sizeof *batch.runs);
    assert(th_scan(&alone, buffer, size, &batch) == TH_DONE && batch.lost_end == 0);
    assert(memcmp(&alone, cursor, sizeof alone) == 0);
    assert(batch.run_count == taken->run_count && (batch.run_count == 0 || batch.codec == TH_PLAIN));
    for (size_t i = 0; i < batch.run_count; i++) {
        const th_run *ours = batch.runs + i, *theirs = (const th_run *)taken->memory + i;
        assert(ours->first == theirs->first && ours->count == theirs->count && ours->raw == theirs->raw);
        assert(taken->start + theirs->position + theirs->raw <= taken->stop);
        assert(memcmp(buffer + ours->position, taken->memory + taken->start + theirs->position, ours->raw) == 0);
    }
    free(batch.runs);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t data_size) {
    input in = {data, data + data_size};
    size_t unreadable = take(&in, 1), takes = 1 + take(&in, 1), size;
    th_batch wanted = {.start = take(&in, 1) % 16, .budget = UINT64_MAX};
    wanted.stop = UINT64_MAX >> take(&in, 1) % 64;
    uint8_t *bytes = take_tape(&in, &size);
    tape = bytes;
    wanted.limit = BASE + size;
    readable_end = unreadable < size ? wanted.limit - unreadable : wanted.limit;

    th_cursor cursor = {.salt = SALT, .offset = BASE};
    th_ahead *ahead = th_ahead_start(read_tape, -1, &cursor, &wanted, TH_STRETCH_SIZE);
    assert(ahead);
    for (bool more = true; more && takes > 0; takes--) {
        th_cursor before = cursor;
        th_stretch taken = {0};
        more = th_ahead_take(ahead, &cursor, &taken);
        check_stretch(&taken, before, &cursor, wanted);
        th_buffer_give(taken.memory);
    }
    th_ahead_stop(ahead);
    free(bytes);
    return 0;
}
