/* The two halves of `th_unpack`, so that read-ahead can run them on different threads. */
#ifndef TH_WINDOWS_H
#define TH_WINDOWS_H

#include "format.h"

/* A batch of windows in one buffer from `th_buffer_take`. It points into nothing that Python might free. */
typedef struct {
    int users; /* for whoever shares it to count */
    size_t count;
    uint64_t *extents; /* these two are what `th_gather` makes */
    uint8_t *frames;
    th_run runs[];
} th_windows;

th_windows *th_windows_copy(const th_run *runs, size_t count, const uint8_t *buffer, uint64_t base);
bool th_windows_unpack(const th_zstd *zstd, const th_windows *windows, th_stretch *out);

#endif
