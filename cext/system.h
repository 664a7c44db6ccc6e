/* The system calls that tapehead/engine/disk cannot get from the os module in the form that it needs. */
#ifndef TH_SYSTEM_H
#define TH_SYSTEM_H

#include <fcntl.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

static ssize_t th_system_read(int file, void *buffer, size_t size, int64_t offset) {
    return pread(file, buffer, size, (off_t)offset);
}

/* Only a hint: it does not wait, and it leaves any error for the next sync to report. */
static void th_system_start_writeback(int file) {
#ifdef __linux__
    sync_file_range(file, 0, 0, SYNC_FILE_RANGE_WRITE);
#else
    (void)file;
#endif
}

/* Whether the page cache has the byte at `offset`, or the system will not tell. It reads nothing. */
static bool th_system_may_be_cached(int file, int64_t offset) {
    unsigned char cached = 1;
#ifdef __linux__
    void *page = mmap(NULL, 1, PROT_READ, MAP_SHARED, file, (off_t)(offset - offset % sysconf(_SC_PAGESIZE)));
    if (page == MAP_FAILED) return true;
    if (mincore(page, 1, &cached)) cached = 1;
    munmap(page, 1);
#else
    (void)file, (void)offset;
#endif
    return cached & 1;
}

#endif
