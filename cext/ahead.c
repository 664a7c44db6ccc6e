/* Read-ahead: a second thread and the caller share a row of jobs, whose results the caller takes in order.
 *
 * For plain chunks, a job reads and scans one stretch of the file. It guesses: it starts at the first header in its
 * stretch and believes that header's number and epoch. Its result counts only if the real cursor arrives at just that
 * header, and if it met nothing but whole plain chunks. For zstd, a job unpacks windows that the parser has scanned.
 * Anything else is left to the parser, so a wrong guess costs time but never changes an answer. */
#include "windows.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>

enum { WAITING, EMPTY, CLEAN, UNCLEAN };
enum { DEPTH = TH_AHEAD_DEPTH, CACHE_LINE = 64 };

typedef struct {
    int outcome;
    th_stretch stretch;
    th_header first;
    th_cursor cursor;
} job;

struct th_ahead {
    th_read read;
    int file;
    uint64_t salt, origin;
    size_t stretch_size;
    th_batch wanted;
    th_zstd zstd; /* all NULL for plain chunks */
    pthread_t thread;
    pthread_mutex_t mutex;
    pthread_cond_t claimable, finished;
    job jobs[DEPTH];          /* a ring; job n has the nth stretch from the origin, */
    th_windows *given[DEPTH]; /* or the nth windows that were given */
    uint64_t taken, claimed, count;
    bool stopping;
};

static uint64_t offset_of(const th_ahead *a, uint64_t number) { return a->origin + number * a->stretch_size; }

static bool fill(const th_ahead *a, uint8_t *at, uint64_t offset, uint64_t end) {
    return offset >= end || a->read(a->file, at, (size_t)(end - offset), (int64_t)offset) == (ssize_t)(end - offset);
}

/* Scans the chunks that start within the stretch at `offset`. */
static int run(const th_ahead *a, job *j, uint64_t offset) {
    size_t runs_max = a->stretch_size / TH_CHUNK_OVERHEAD + 2;
    size_t room = a->stretch_size * 9 / 4; /* the last chunk runs on past the stretch */
    /* Allocated by the thread that fills it, so that it tends to stay with one core. */
    uint8_t *memory = j->stretch.memory = th_buffer_take(runs_max * sizeof(th_run) + CACHE_LINE + room);
    if (!memory) return UNCLEAN;
    uint8_t *buffer = memory + runs_max * sizeof(th_run);
    buffer += (offset - (uintptr_t)buffer) % CACHE_LINE; /* the kernel copies fastest between like alignments */
    uint64_t limit = a->wanted.limit, read_end = offset + a->stretch_size + TH_HEADER_SIZE - 1;
    if (read_end > limit) read_end = limit;
    if (!fill(a, buffer, offset, read_end)) return UNCLEAN;
    size_t size = (size_t)(read_end - offset);
    th_header *first = &j->first, last;
    if (!th_find_header(buffer, size, offset, a->salt, first)) return EMPTY;
    if (!th_find_last_header(buffer, size, offset, a->salt, &last)) return UNCLEAN;
    uint64_t end = last.offset + last.stored + TH_CHUNK_OVERHEAD;
    if (end > limit || end - offset > room || !fill(a, buffer + size, read_end, end)) return UNCLEAN;

    th_batch batch = {.limit = end, .start = a->wanted.start, .stop = a->wanted.stop, .budget = room,
                      .runs = (void *)memory, .runs_max = runs_max};
    j->cursor = (th_cursor){.salt = a->salt, .offset = first->offset, .number = first->first, .epoch = first->epoch};
    j->stretch.start = (size_t)(buffer - memory) + (size_t)(first->offset - offset);
    j->stretch.stop = (size_t)(buffer - memory) + (size_t)(end - offset);
    int status = th_scan(&j->cursor, memory + j->stretch.start, j->stretch.stop - j->stretch.start, &batch);
    j->stretch.run_count = batch.run_count;
    if (batch.run_count > 0) j->stretch.first = batch.runs[0].first;
    j->stretch.after = j->cursor.number;
    return status == TH_DONE && batch.lost_end == 0 && batch.codec == TH_PLAIN ? CLEAN : UNCLEAN;
}

static bool can_claim(const th_ahead *a) { return a->claimed - a->taken < DEPTH && a->claimed < a->count; }

/* Frees the windows with their last user. The ring counts as one, and so does each thread at work on them.
 * The caller holds the mutex, unless the second thread has ended. */
static void let_go(th_windows *windows) {
    if (windows && --windows->users == 0) th_buffer_give(windows);
}

/* The mutex is held on entry and exit. Both threads may run the same job, and the first to finish counts. */
static void work(th_ahead *a, uint64_t number) {
    job done = {0};
    th_windows *windows = a->given[number % DEPTH];
    if (windows) windows->users++;
    pthread_mutex_unlock(&a->mutex);
    if (windows) done.outcome = th_windows_unpack(&a->zstd, windows, &done.stretch) ? CLEAN : UNCLEAN;
    else done.outcome = run(a, &done, offset_of(a, number));
    pthread_mutex_lock(&a->mutex);
    let_go(windows);
    job *slot = &a->jobs[number % DEPTH];
    if (number >= a->taken && slot->outcome == WAITING) *slot = done;
    else th_buffer_give(done.stretch.memory);
    pthread_cond_signal(&a->finished);
}

static void *serve(void *argument) {
    th_ahead *a = argument;
    pthread_mutex_lock(&a->mutex);
    while (!a->stopping && (a->zstd.create || a->claimed < a->count)) {
        if (can_claim(a)) work(a, a->claimed++);
        else pthread_cond_wait(&a->claimable, &a->mutex);
    }
    pthread_mutex_unlock(&a->mutex);
    return NULL;
}

/* Returns NULL if no thread is to be had. */
static th_ahead *start(const th_ahead *settings) {
    th_ahead *a = malloc(sizeof *a);
    if (!a) return NULL;
    *a = *settings;
    a->mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    a->claimable = a->finished = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    sigset_t all, before; /* signals are for Python's threads */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(&a->thread, NULL, serve, a);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error == 0) return a;
    free(a);
    return NULL;
}

/* Reads on from the cursor, for `wanted`'s limit, start and stop. */
void th_ahead_start(th_read read, int file, const th_cursor *cursor, const th_batch *wanted, size_t stretch_size,
                    th_ahead **made) {
    uint64_t size = wanted->limit > cursor->offset ? wanted->limit - cursor->offset : 0;
    *made = start(&(th_ahead){.read = read, .file = file, .salt = cursor->salt, .origin = cursor->offset,
                              .wanted = *wanted, .stretch_size = stretch_size,
                              .count = (size + stretch_size - 1) / stretch_size});
}

void th_ahead_start_windows(const th_zstd *zstd, th_ahead **made) {
    *made = zstd ? start(&(th_ahead){.zstd = *zstd}) : NULL;
}

static job take_oldest(th_ahead *a) {
    pthread_mutex_lock(&a->mutex);
    job *slot = &a->jobs[a->taken % DEPTH];
    while (slot->outcome == WAITING) {
        if (can_claim(a)) work(a, a->claimed++);
        else if (a->claimed - a->taken == DEPTH) work(a, a->taken); /* the other thread is stalled: do its job too */
        else pthread_cond_wait(&a->finished, &a->mutex);
    }
    job oldest = *slot;
    *slot = (job){0};
    let_go(a->given[a->taken % DEPTH]);
    a->given[a->taken++ % DEPTH] = NULL;
    bool has_more = can_claim(a);
    pthread_mutex_unlock(&a->mutex);
    if (has_more) pthread_cond_signal(&a->claimable);
    return oldest;
}

static void adopt(th_cursor *cursor, const th_cursor *found) {
    th_cursor before = *cursor;
    *cursor = *found;
    cursor->suspect = before.suspect;
    cursor->repairs += before.repairs;
    if (before.synced > found->synced) cursor->synced = before.synced;
    if (!found->held_seal) cursor->held_seal = found->held ? before.seal : before.held_seal;
    if (!found->held) cursor->held = before.held;
    if (!found->seal) cursor->seal = before.seal;
}

/* Moves the cursor past the next stretch that has runs. False means that the parser must go on by itself.
 * This and the functions below take NULL for a read-ahead that never started. */
bool th_ahead_take(th_ahead *a, th_cursor *cursor, th_stretch *taken) {
    while (a && a->taken < a->count && cursor->number < a->wanted.stop) {
        job j = take_oldest(a);
        bool fits = j.outcome == CLEAN && j.first.offset == cursor->offset && j.first.first == cursor->number &&
                    j.first.epoch == cursor->epoch;
        if (fits) adopt(cursor, &j.cursor);
        if (fits && j.stretch.run_count > 0) {
            *taken = j.stretch;
            return true;
        }
        th_buffer_give(j.stretch.memory);
        if (!fits && !(j.outcome == EMPTY && cursor->offset >= offset_of(a, a->taken))) break;
    }
    return false;
}

/* Takes what `th_unpack` takes, and copies it. False means that there is no room for another job. */
bool th_ahead_give_windows(th_ahead *a, const th_run *runs, size_t count, const uint8_t *buffer, uint64_t base) {
    /* Only the caller changes these two counts, so it may read them without the mutex. */
    th_windows *windows = a && a->count - a->taken < DEPTH ? th_windows_copy(runs, count, buffer, base) : NULL;
    if (!windows) return false;
    pthread_mutex_lock(&a->mutex);
    a->given[a->count++ % DEPTH] = windows;
    pthread_mutex_unlock(&a->mutex);
    pthread_cond_signal(&a->claimable);
    return true;
}

/* What `th_unpack` gives for the oldest windows that were given and not yet taken. */
bool th_ahead_take_windows(th_ahead *a, th_stretch *taken) {
    if (!a || a->taken == a->count) return false;
    job j = take_oldest(a);
    *taken = j.stretch;
    return j.outcome == CLEAN;
}

void th_ahead_stop(th_ahead *a) {
    if (!a) return;
    pthread_mutex_lock(&a->mutex);
    a->stopping = true;
    pthread_cond_signal(&a->claimable);
    pthread_mutex_unlock(&a->mutex);
    pthread_join(a->thread, NULL);
    for (size_t i = 0; i < DEPTH; i++) {
        th_buffer_give(a->jobs[i].stretch.memory);
        let_go(a->given[i]);
    }
    pthread_cond_destroy(&a->claimable);
    pthread_cond_destroy(&a->finished);
    pthread_mutex_destroy(&a->mutex);
    free(a);
}
