/* The two system calls that tapehead/engine/disk cannot get from the os module in the form that it needs. */
#ifndef TH_SYSTEM_H
#define TH_SYSTEM_H

#include <fcntl.h>
#include <stdint.h>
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

#endif
