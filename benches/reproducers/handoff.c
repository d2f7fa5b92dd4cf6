/* The reproducer that one would write by hand for the 2016 bug: two threads, a mutex on the stack, a canary.
 *
 * usage: handoff SECONDS        prints "ROUNDS SECONDS HIT"; stops at the first hit
 */
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static _Alignas(128) _Atomic(pthread_mutex_t *) request;
static _Alignas(128) atomic_long held;
static _Alignas(128) atomic_long finished;

static void *finisher(void *unused) {
    for (long round = 1;; round++) {
        pthread_mutex_t *mutex;
        while (!(mutex = atomic_load(&request)))
            ;
        atomic_store_explicit(&request, NULL, memory_order_relaxed);
        pthread_mutex_lock(mutex);
        atomic_store(&held, round);
        pthread_mutex_unlock(mutex);
        atomic_store(&finished, round);
    }
    return unused;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

int main(int count, char **arguments) {
    double limit = count > 1 ? atof(arguments[1]) : 1, start = now();
    pthread_t thread;
    pthread_create(&thread, NULL, finisher, NULL);
    long round = 0;
    int hit = 0;
    while (!hit && (round % 64 || now() - start < limit)) {
        pthread_mutex_t mutex;
        round++;
        pthread_mutex_init(&mutex, NULL);
        atomic_store(&request, &mutex);
        while (atomic_load(&held) != round)
            ;
        pthread_mutex_lock(&mutex);
        pthread_mutex_unlock(&mutex);
        pthread_mutex_destroy(&mutex);
        memset(&mutex, 0x22, sizeof mutex);
        while (atomic_load(&finished) != round)
            ;
        for (size_t byte = 0; byte < sizeof mutex; byte++)
            hit |= ((volatile char *)&mutex)[byte] != 0x22;
    }
    printf("%ld %f %d\n", round, now() - start, hit);
    return 0;
}
