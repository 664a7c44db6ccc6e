/* How threads that share a writer wait for each other. The GIL guards the plain fields of both structs. */
#ifndef TH_LOCK_H
#define TH_LOCK_H

#include "native.h"

#include <pthread.h>

/* A reentrant lock that costs two stores until a second thread wants it. */
typedef struct {
    PyThread_type_lock mutex;
    unsigned long owner;
    unsigned depth, waiters;
    bool mutex_held;
} th_lock;

static inline int th_lock_wait(th_lock *lock) {
    /* An owner that met no other thread has not taken the mutex. Take it on its behalf, to wait on it below. */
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

/* One thread takes a turn, and all that wait for it wake together. Behind a lock they would wake one by one, and
 * those whose work that turn had done would sit through the next. */
typedef struct {
    pthread_mutex_t mutex;
    pthread_cond_t ended;
    uint64_t count;
    unsigned long taker;
    bool taken;
} th_turn;

#define TH_TURN_INITIALIZER {.mutex = PTHREAD_MUTEX_INITIALIZER, .ended = PTHREAD_COND_INITIALIZER}

static inline void th_turn_take(th_turn *turn) {
    turn->taken = true;
    turn->taker = PyThread_get_thread_ident();
}

static inline void th_turn_end(th_turn *turn) {
    turn->taken = false;
    pthread_mutex_lock(&turn->mutex);
    turn->count++;
    pthread_mutex_unlock(&turn->mutex);
    pthread_cond_broadcast(&turn->ended);
}

static inline void th_turn_await(th_turn *turn) {
    uint64_t count = turn->count;
    Py_BEGIN_ALLOW_THREADS
    pthread_mutex_lock(&turn->mutex);
    while (turn->count == count) pthread_cond_wait(&turn->ended, &turn->mutex);
    pthread_mutex_unlock(&turn->mutex);
    Py_END_ALLOW_THREADS
}

#endif
