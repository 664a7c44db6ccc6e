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
    assert(memcmp(&alone, cursor, sizeof alone) == 0 && (!taken->memory || taken->after == alone.number));
    assert(batch.run_count == taken->run_count && (batch.run_count == 0 || batch.codec == TH_PLAIN));
    for (size_t i = 0; i < batch.run_count; i++) {
        const th_run *ours = batch.runs + i, *theirs = (const th_run *)taken->memory + i;
        assert(ours->first == theirs->first && ours->count == theirs->count && ours->raw == theirs->raw);
        assert(taken->start + theirs->position + theirs->raw <= taken->stop);
        assert(memcmp(buffer + ours->position, taken->memory + taken->start + theirs->position, ours->raw) == 0);
    }
    free(batch.runs);
}

/* Stands in for zstd: a window's raw bytes are all that lies between its header and its last block. */
__attribute__((no_sanitize("coverage")))
static size_t copy_window(void *context, void *out, size_t out_size, const void *frame, size_t size) {
    enum { BEFORE = TH_ZSTD_HEADER_SIZE + 4, AFTER = 3 };
    ++*(volatile uint8_t *)context; /* ThreadSanitizer reports a context that two threads share */
    if (size != BEFORE + out_size + AFTER) return SIZE_MAX;
    memcpy(out, (const uint8_t *)frame + BEFORE, out_size);
    return out_size;
}

__attribute__((no_sanitize("coverage"))) static void *new_context(void) { return calloc(1, 1); }
__attribute__((no_sanitize("coverage"))) static size_t free_context(void *context) { return free(context), 0; }
static const th_zstd zstd = {new_context, free_context, copy_window};

static void check_frames(const th_stretch *made) {
    const th_run *runs = (const th_run *)made->memory;
    uint8_t *raw = made->memory + made->start;
    for (size_t i = 0; i < made->run_count; i++) assert(made->start + runs[i].position + runs[i].raw <= made->stop);
    assert(th_check_runs(runs, made->run_count, &raw) == made->run_count);
}

/* Windows that are unpacked ahead come in order, as they do without the thread. Some are left for the stop to free. */
static void check_windows(size_t size, size_t takes) {
    th_cursor cursor = {.salt = SALT, .offset = BASE};
    th_batch batch = {.limit = BASE + size, .stop = UINT64_MAX, .runs_max = size / TH_CHUNK_OVERHEAD + 2};
    batch.runs = malloc(batch.runs_max * sizeof *batch.runs);
    th_ahead *ahead;
    th_ahead_start_windows(&zstd, &ahead);
    th_stretch alone[TH_AHEAD_DEPTH] = {0};
    size_t given = 0, taken = 0;
    for (int status = TH_FULL; taken < takes && (status == TH_FULL || taken < given);) {
        if (status == TH_FULL && given - taken < TH_AHEAD_DEPTH) {
            uint64_t base = cursor.offset;
            status = th_scan(&cursor, tape + (base - BASE), batch.limit - base, &batch);
            if (batch.run_count == 0 || batch.codec != TH_ZSTD) continue;
            th_unpack(&zstd, batch.runs, batch.run_count, tape + (base - BASE), base, &alone[given++ % TH_AHEAD_DEPTH]);
            assert(th_ahead_give_windows(ahead, batch.runs, batch.run_count, tape + (base - BASE), base));
            continue;
        }
        th_stretch ours = {0}, *theirs = &alone[taken++ % TH_AHEAD_DEPTH];
        assert(th_ahead_take_windows(ahead, &ours) == (theirs->memory != NULL) && ours.stop == theirs->stop);
        if (ours.memory) check_frames(&ours);
        assert(!ours.memory || memcmp(ours.memory, theirs->memory, ours.stop) == 0);
        th_buffer_give(ours.memory);
        th_buffer_give(theirs->memory);
        *theirs = (th_stretch){0};
    }
    th_ahead_stop(ahead);
    for (size_t i = 0; i < TH_AHEAD_DEPTH; i++) th_buffer_give(alone[i].memory);
    free(batch.runs);
}

static void check_whole(size_t size) {
    th_cursor cursor = {.salt = SALT, .offset = BASE};
    th_stretch made;
    if (!th_unpack_all(&zstd, &cursor, tape, size, 2048, &made)) return;
    check_frames(&made);
    uint64_t number = 0;
    for (const th_run *run = (const th_run *)made.memory; run < (const th_run *)made.memory + made.run_count; run++) {
        assert(run->first == number);
        number += run->count;
    }
    assert(cursor.offset == BASE + size && cursor.number == number && made.after == number);
    th_buffer_give(made.memory);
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

    check_windows(size, takes);
    check_whole(size);

    th_cursor cursor = {.salt = SALT, .offset = BASE};
    th_ahead *ahead;
    th_ahead_start(read_tape, -1, &cursor, &wanted, TH_STRETCH_SIZE, &ahead);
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
