/* What Python calls once per buffer. cffi reads this file too, so it holds only plain declarations. */

#define TH_HEADER_SIZE 40
#define TH_CHUNK_OVERHEAD 41
#define TH_FRAME_SIZE_MAX 268435456
#define TH_WINDOW_SIZE_MAX 16777216
#define TH_WINDOW_LOG_MAX 23

enum { TH_DATA = 1, TH_SEAL = 2, TH_MARK = 3, TH_REPAIR = 4, TH_PARITY = 5 };
enum { TH_PLAIN = 0, TH_ZSTD = 1, TH_REFERENCES = 2 };
enum { TH_CODEC_BITS = 0x07 };

typedef struct {
    uint64_t offset, first, synced, checksum, salt;
    uint32_t stored, raw, count;
    uint8_t type, flags, epoch;
} th_header;

/* The frames of one chunk: `raw` bytes at `position` of buffer number `source`. Until a chunk with references is
 * expanded, that is where its `stored` bytes lie. */
typedef struct {
    uint64_t offset, first;
    uint32_t source, position, stored, raw, count;
    uint32_t entry; /* whether reading can start at this chunk */
} th_run;

/* Where a scan stands, and what it has passed. */
typedef struct {
    uint64_t salt, offset, number;
    int32_t epoch;      /* -1 takes the next header's */
    uint32_t closed;    /* the last chunk was a closing mark */
    uint64_t suspect;   /* a bad chunk claimed the bytes up to here */
    uint64_t synced, repairs;
    uint64_t seal;      /* offset of the last seal, or 0 */
    uint64_t held;      /* offset of the last chunk with frames, or 0 */
    uint64_t held_seal; /* `seal` as it was at that chunk */
} th_cursor;

/* One call of th_scan: what is asked, then what was found. */
typedef struct {
    uint64_t limit;       /* file offset at which the input ends */
    uint64_t start, stop; /* the frame numbers wanted */
    uint64_t budget;      /* raw bytes after which a batch ends */
    th_run *runs;         /* NULL only walks the chunks */
    size_t runs_max;

    size_t run_count, window_count;
    uint32_t codec; /* of every run */
    uint64_t need;  /* with TH_MORE: bytes needed from the cursor on */
    uint64_t lost_offset, lost_end, lost_first, lost_stop; /* whole chunks before the runs that do not decode */
} th_batch;

enum {
    TH_DONE,   /* the limit or the last wanted frame is reached */
    TH_MORE,   /* the buffer ends too soon */
    TH_FULL,   /* the batch is complete; call again */
    TH_BAD,    /* no whole chunk starts at the cursor */
    TH_UNKNOWN /* a whole chunk at the cursor needs a newer reader */
};

/* What the headers after some point vouch for, gathered from the end of the file backwards. */
typedef struct {
    uint64_t synced;
    int32_t epoch; /* -1 before the first header */
} th_vouch;

uint64_t th_xxh3(const uint8_t *data, size_t size);
uint64_t th_xxh3_portable(const uint8_t *data, size_t size);

/* In these, `base` is the file offset of buffer[0]. */
bool th_find_header(const uint8_t *buffer, size_t size, uint64_t base, uint64_t salt, th_header *found);
bool th_find_any_header(const uint8_t *buffer, size_t size, uint64_t base, th_header *found);
bool th_find_clear_chunk(const uint8_t *buffer, size_t size, uint64_t base, uint64_t salt, uint8_t type,
                         th_vouch *vouch, th_header *found);
bool th_read_chunk(const uint8_t *buffer, size_t size, uint64_t base, uint64_t salt, th_header *found);
size_t th_find_displaced_header(const uint8_t *buffer, size_t size, uint64_t meant, uint64_t salt);

int th_scan(th_cursor *cursor, const uint8_t *buffer, size_t size, th_batch *batch);
void th_gather(const th_run *runs, size_t count, const uint8_t *buffer, uint64_t base, uint8_t *out, uint64_t *extents);
size_t th_check_runs(const th_run *runs, size_t count, uint8_t **sources);

/* Finding repeats, in pieces.c. `th_cut` gives the sizes and hashes of the first pieces, and returns their count.
 * The other two count the equal bytes from `a` and `b` on, or back from just before them, up to `size`. */
size_t th_cut(const uint8_t *data, size_t size, size_t least, uint64_t *sizes, uint64_t *hashes, size_t count_max);
size_t th_same_after(const uint8_t *a, const uint8_t *b, size_t size);
size_t th_same_before(const uint8_t *a, const uint8_t *b, size_t size);

/* Sets bit i of `bits` if payload i is strict JSON in UTF-8, with no lone surrogate and at most 64 deep.
 * `offsets` holds count + 1 values of 64 bits. */
void th_mark_json(const uint8_t *data, const uint8_t *offsets, size_t count, uint8_t *bits);

/* Parity, in parity.c. It covers `size` bytes, at least one: those of the ranges, given in two parts. */

#define TH_RANGES_MAX 64

typedef struct {
    uint64_t offset, size;
} th_range;

size_t th_parity_size(size_t size, size_t range_count);
void th_parity_write(uint8_t *body, const th_range *ranges, size_t range_count, const uint8_t *head, size_t head_size,
                     const uint8_t *tail, size_t tail_size);

/* Like malloc and free, but large buffers are used again. In buffers.c. */

#define TH_REUSED_SIZE_MIN 131072

void *th_buffer_take(size_t size);
void th_buffer_give(void *buffer);

/* Checked frames: some runs and then their bytes, in one buffer that the taker must give back. */
typedef struct {
    uint8_t *memory;
    uint64_t first, after;         /* the numbers of the first frame, and of the one after the last */
    size_t run_count, start, stop; /* the runs' only source is memory[start:stop] */
} th_stretch;

/* Decompressing, in windows.c. False means that the parser must look for itself. */

/* ZSTD_createDCtx, ZSTD_freeDCtx and ZSTD_decompressDCtx, the same in every call. Given NULL, no window decodes. */
typedef struct {
    void *(*create)(void);
    size_t (*destroy)(void *context);
    size_t (*decompress)(void *context, void *out, size_t out_size, const void *frame, size_t size);
} th_zstd;

/* The runs, at least one, are a zstd batch that `th_scan` found in `buffer`. */
bool th_unpack(const th_zstd *zstd, const th_run *runs, size_t count, const uint8_t *buffer, uint64_t base,
               th_stretch *out);
/* Scans and unpacks `buffer`, which starts at the cursor and is under 4 GiB, if it is all whole chunks whose frames
 * are all plain or all zstd, and have at most `raw_max` bytes. */
bool th_unpack_all(const th_zstd *zstd, th_cursor *cursor, const uint8_t *buffer, size_t size, uint64_t raw_max,
                   th_stretch *out);

/* Read-ahead, in ahead.c. One is started either for a file's plain chunks or for the windows that it is given.
 * Starting sets `*made`, to NULL if no thread is to be had. Ctrl-C could make Python drop a returned pointer. */

#define TH_STRETCH_SIZE 1048576
#define TH_AHEAD_DEPTH 4

typedef ssize_t (*th_read)(int file, void *buffer, size_t size, int64_t offset);
typedef struct th_ahead th_ahead;

void th_ahead_start(th_read read, int file, const th_cursor *cursor, const th_batch *wanted, size_t stretch_size,
                    th_ahead **made);
bool th_ahead_take(th_ahead *ahead, th_cursor *cursor, th_stretch *taken);

void th_ahead_start_windows(const th_zstd *zstd, th_ahead **made);
bool th_ahead_give_windows(th_ahead *ahead, const th_run *runs, size_t count, const uint8_t *buffer, uint64_t base);
bool th_ahead_take_windows(th_ahead *ahead, th_stretch *taken);

void th_ahead_stop(th_ahead *ahead);
