/* For a late read: the owner takes the lock last, destroys it and takes its page away.
 *
 * usage: unmap mutex|rwlock|sem SECONDS
 */
#include "reproducer.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>

static union lock *lock;
static _Alignas(128) atomic_long begun;
static _Alignas(128) atomic_long held;
static _Alignas(128) atomic_long finished;

static void on_fault(int signal) {
    (void)signal;
    hit("a destroyed lock was touched");
}

static void *finisher(void *unused) {
    for (long round = 1;; round++) {
        while (atomic_load(&begun) != round)
            ;
        take(lock);
        atomic_store(&held, round);
        release(lock);
        atomic_store(&finished, round);
    }
    return unused;
}

static void *owner(void *unused) {
    for (long round = 1;; round++) {
        init(lock);
        atomic_store(&begun, round);
        while (atomic_load(&held) != round)
            ;
        take(lock);
        release(lock);
        destroy(lock);
        mprotect(lock, sizeof *lock, PROT_NONE);
        while (atomic_load(&finished) != round)
            ;
        mprotect(lock, sizeof *lock, PROT_READ | PROT_WRITE);
        advance();
    }
    return unused;
}

int main(int count, char **arguments) {
    if (count != 3)
        return 2;
    choose_kind(arguments[1]);
    lock = mmap(NULL, sizeof *lock, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    signal(SIGSEGV, on_fault);
    start(finisher, NULL);
    start(owner, NULL);
    watch(arguments[2]);
}
