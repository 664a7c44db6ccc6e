/* Keeps a few large buffers for the next read, since a fresh page from the system costs more than reading into it.
 * Spares are swapped atomically and under no lock, so any thread may call, and so may a forked child. */
#include "format.h"

#include <stdatomic.h>
#include <stdlib.h>

/* Each class is twice the size of the one before. A buffer's class is stored in front of it. */
enum { CLASSES = 5, SPARES = 6, PREFIX_SIZE = 16 };

#ifndef __has_feature
#define __has_feature(name) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
enum { FIRST_CLASS = CLASSES }; /* exact sizes and no reuse, so that the sanitizer sees every overrun */
#else
enum { FIRST_CLASS = 0 };
#endif

static _Atomic(uint8_t *) spares[CLASSES][SPARES];

static size_t size_of_class(int class) { return (size_t)TH_REUSED_SIZE_MIN << (class + 1); }

void *th_buffer_take(size_t size) {
    int class = size < TH_REUSED_SIZE_MIN ? CLASSES : FIRST_CLASS;
    while (class < CLASSES && size > size_of_class(class)) class++;
    uint8_t *memory = NULL;
    for (int i = 0; class < CLASSES && i < SPARES && !memory; i++) memory = atomic_exchange(&spares[class][i], NULL);
    if (!memory) memory = malloc(PREFIX_SIZE + (class < CLASSES ? size_of_class(class) : size));
    if (!memory) return NULL;
    memory[0] = (uint8_t)class;
    return memory + PREFIX_SIZE;
}

void th_buffer_give(void *buffer) {
    if (!buffer) return;
    uint8_t *memory = (uint8_t *)buffer - PREFIX_SIZE;
    int class = memory[0];
    /* The newest goes first, since it is the likeliest to be in the cache, and the oldest drops off the end. */
    for (int i = 0; class < CLASSES && i < SPARES && memory; i++) memory = atomic_exchange(&spares[class][i], memory);
    free(memory);
}
