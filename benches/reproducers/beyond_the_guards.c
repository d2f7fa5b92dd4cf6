/* Faults that the guards were not built to find, and one whose twin misleads `order`. */
#include "../../tests/fixtures/program/twins.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER, other = PTHREAD_MUTEX_INITIALIZER;
static volatile int counter;

static void *count(void *none) {
    is_faulty ? 0 : pthread_mutex_lock(&mutex);
    counter++;
    is_faulty ? 0 : pthread_mutex_unlock(&mutex);
    return none;
}
FAULT(data_race, "") {
    pthread_t first = start(count, NULL), second = start(count, NULL);
    join(first), join(second);
}

FAULT(mutex_initialised_while_held, "") {
    pthread_mutex_init(&mutex, NULL);
    pthread_mutex_lock(&mutex);
    if (!is_faulty)
        pthread_mutex_unlock(&mutex), pthread_mutex_destroy(&mutex);
    pthread_mutex_init(&mutex, NULL);
}

static void *lock_and_end(void *none) {
    pthread_mutex_lock(&mutex);
    is_faulty ? 0 : pthread_mutex_unlock(&mutex);
    return none;
}
FAULT(thread_ends_with_a_mutex, "") { join(start(lock_and_end, NULL)); }

/* The destroy races with the lock, though in this run it comes well after. */
static void *use_briefly(void *none) { return pthread_mutex_lock(&mutex), pthread_mutex_unlock(&mutex), next_step(), none; }
FAULT(destroy_that_could_have_come_first, "") {
    pthread_t user = start(use_briefly, NULL);
    is_faulty ? await_step(1) : join(user);
    pthread_mutex_destroy(&mutex);
    is_faulty ? join(user) : (void)0;
}

static int ends[2];
static void nest(pthread_mutex_t *first, pthread_mutex_t *second) {
    pthread_mutex_lock(first), pthread_mutex_lock(second);
    pthread_mutex_unlock(second), pthread_mutex_unlock(first);
}
static void *follow(void *none) {
    char token;
    is_faulty ? await_step(1) : EXPECT(read(ends[0], &token, 1) == 1);
    return nest(&other, &mutex), none;
}
FAULT(orders_kept_apart_by_a_pipe, "") {
    EXPECT(pipe(ends) == 0);
    pthread_t follower = start(follow, NULL);
    nest(&mutex, &other);
    next_step(), EXPECT(write(ends[1], "", 1) == 1);
    join(follower);
}
