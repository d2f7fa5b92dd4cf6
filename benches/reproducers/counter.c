/* For broken exclusion and lost wake-ups: four threads raise a counter under one lock. They meet after each
 * lap, since later releases would hide a lost wake-up.
 *
 * usage: counter mutex|rwlock|sem SECONDS
 */
#include "reproducer.h"

enum { THREADS = 4, TURNS = 20 };

static union lock lock;
static pthread_barrier_t lap;
static volatile long counter;

static __attribute__((noinline)) void raise_counter(void) {
    long before = counter;
    for (volatile int work = 0; work < 200; work++)
        ;
    counter = before + 1;
}

static void *contend(void *unused) {
    for (long laps = 1;; laps++) {
        for (int turn = 0; turn < TURNS; turn++) {
            take(&lock);
            raise_counter();
            release(&lock);
            advance();
        }
        pthread_barrier_wait(&lap);
        if (counter != laps * THREADS * TURNS)
            hit("an update was lost");
        pthread_barrier_wait(&lap);
    }
    return unused;
}

int main(int count, char **arguments) {
    if (count != 3)
        return 2;
    choose_kind(arguments[1]);
    init(&lock);
    pthread_barrier_init(&lap, NULL, THREADS);
    for (int thread = 0; thread < THREADS; thread++)
        start(contend, NULL);
    watch(arguments[2]);
}
