/* The destroy race as a race detector wants it: no atomics, only ordering that POSIX calls give. It has no
 * check of its own. The detector should see a late access race with overwrite().
 *
 * usage: reuse mutex|rwlock|sem SECONDS
 */
#include "reproducer.h"

#include <sched.h>

static union lock lock;
static int is_done;

/* Every other round sleeps with the lock held, so that the contended paths run too. */
static void *finisher(void *sleeps) {
    take(&lock);
    is_done = 1;
    if (sleeps)
        usleep(100);
    release(&lock);
    return NULL;
}

/* In whole words: ThreadSanitizer remembers only a few accesses to each. */
static __attribute__((noinline)) void overwrite(void) {
    for (size_t index = 0; index < sizeof lock / sizeof(long); index++)
        ((volatile long *)&lock)[index] = 0x2222222222222222;
}

static void *owner(void *unused) {
    for (long round = 0;; round++) {
        init(&lock);
        is_done = 0;
        pthread_t thread = start(finisher, (void *)(round % 2));
        for (int has_seen = 0; !has_seen;) {
            sched_yield();
            take(&lock);
            has_seen = is_done;
            release(&lock);
        }
        destroy(&lock);
        overwrite();
        pthread_join(thread, NULL);
        advance();
    }
    return unused;
}

int main(int count, char **arguments) {
    if (count != 3)
        return 2;
    choose_kind(arguments[1]);
    start(owner, NULL);
    watch(arguments[2]);
}
