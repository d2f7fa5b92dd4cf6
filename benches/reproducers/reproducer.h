/* What the hand-written reproducers share. Each takes SECONDS last, and exits with 1 after printing "hit: …". */
#define _GNU_SOURCE
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static unsigned long progress;

static inline void advance(void) { __atomic_add_fetch(&progress, 1, __ATOMIC_RELAXED); }

static inline void hit(const char *what) {
    printf("hit: %s, after %lu steps\n", what, __atomic_load_n(&progress, __ATOMIC_RELAXED));
    fflush(stdout);
    _exit(1);
}

static inline pthread_t start(void *(*body)(void *), void *argument) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, body, argument) != 0)
        exit(2);
    return thread;
}

/* Ends the process after so many seconds, or at a hit if nobody has called advance() for 0.3 s. */
static inline void watch(const char *seconds) {
    unsigned long before = 0;
    int still = 0;
    for (int ticks = atof(seconds) * 20; ticks > 0; ticks--) {
        usleep(50000);
        unsigned long now = __atomic_load_n(&progress, __ATOMIC_RELAXED);
        still = now == before ? still + 1 : 0;
        before = now;
        if (still == 6)
            hit("stuck");
    }
    printf("no hit in %lu steps\n", before);
    fflush(stdout);
    _exit(0);
}

/* A mutex, a rwlock taken for writing, or a semaphore with one token, behind one interface. */
enum kind { MUTEX, RWLOCK, SEMAPHORE };
union lock {
    pthread_mutex_t mutex;
    pthread_rwlock_t rwlock;
    sem_t semaphore;
};
static enum kind kind;

static inline void choose_kind(const char *name) {
    kind = !strcmp(name, "rwlock") ? RWLOCK : !strcmp(name, "sem") ? SEMAPHORE : MUTEX;
}

#define BY_KIND(on_mutex, on_rwlock, on_semaphore) \
    (kind == MUTEX ? on_mutex : kind == RWLOCK ? on_rwlock : on_semaphore)

static inline int init(union lock *l) {
    return BY_KIND(pthread_mutex_init(&l->mutex, NULL), pthread_rwlock_init(&l->rwlock, NULL), sem_init(&l->semaphore, 0, 1));
}
static inline int take(union lock *l) {
    return BY_KIND(pthread_mutex_lock(&l->mutex), pthread_rwlock_wrlock(&l->rwlock), sem_wait(&l->semaphore));
}
static inline int release(union lock *l) {
    return BY_KIND(pthread_mutex_unlock(&l->mutex), pthread_rwlock_unlock(&l->rwlock), sem_post(&l->semaphore));
}
static inline int destroy(union lock *l) {
    return BY_KIND(pthread_mutex_destroy(&l->mutex), pthread_rwlock_destroy(&l->rwlock), sem_destroy(&l->semaphore));
}
