/* A reentrant lock that leans on the GIL, so that it costs two stores until a second thread wants it. */
#ifndef TH_LOCK_H
#define TH_LOCK_H

#include "native.h"

typedef struct {
    PyThread_type_lock mutex;
    unsigned long owner;
    unsigned depth, waiters;
    bool mutex_held;
} th_lock;

static inline int th_lock_wait(th_lock *lock) {
    /* The owner came by the quick way: take the mutex for it, so that there is something to wait on. */
    if (!lock->mutex_held && lock->waiters == 0) lock->mutex_held = PyThread_acquire_lock(lock->mutex, NOWAIT_LOCK);
    PyLockStatus status;
    lock->waiters++;
    do {
        Py_BEGIN_ALLOW_THREADS
        status = PyThread_acquire_lock_timed(lock->mutex, -1, 1);
        Py_END_ALLOW_THREADS
    } while (status != PY_LOCK_ACQUIRED && PyErr_CheckSignals() == 0);
    lock->waiters--;
    if (status != PY_LOCK_ACQUIRED) return -1;
    lock->mutex_held = true;
    return 0;
}

/* Fails only when a signal handler raises during the wait. */
static inline int th_lock_acquire(th_lock *lock) {
    unsigned long thread = PyThread_get_thread_ident();
    bool contended = lock->depth > 0 ? lock->owner != thread : lock->waiters > 0;
    if (TH_UNLIKELY(contended) && th_lock_wait(lock) < 0) return -1;
    lock->owner = thread;
    lock->depth++;
    return 0;
}

static inline void th_lock_release(th_lock *lock) {
    if (--lock->depth == 0 && TH_UNLIKELY(lock->mutex_held)) {
        lock->mutex_held = false;
        PyThread_release_lock(lock->mutex);
    }
}

#endif
