/* For glibc bug 18324: a reader holds the lock, a writer waits and times out, and a reader behind it must
 * then get in.
 *
 * usage: expired_writer SECONDS
 */
#include "reproducer.h"

static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static void *write_in_vain(void *unused) {
    struct timespec deadline;
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_nsec += 5000000;
    deadline.tv_sec += deadline.tv_nsec / 1000000000;
    deadline.tv_nsec %= 1000000000;
    pthread_rwlock_timedwrlock(&rwlock, &deadline);
    return unused;
}

static void *read_once(void *unused) {
    pthread_rwlock_rdlock(&rwlock);
    pthread_rwlock_unlock(&rwlock);
    return unused;
}

static void *holder(void *unused) {
    for (;;) {
        pthread_rwlock_rdlock(&rwlock);
        pthread_t writer = start(write_in_vain, NULL);
        usleep(2000);
        pthread_join(start(read_once, NULL), NULL);
        pthread_join(writer, NULL);
        pthread_rwlock_unlock(&rwlock);
        advance();
    }
    return unused;
}

int main(int count, char **arguments) {
    if (count != 2)
        return 2;
    start(holder, NULL);
    watch(arguments[1]);
}
