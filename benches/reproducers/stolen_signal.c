/* For glibc bug 13165: a signal is sent while one thread waits. Two more begin to wait, and another signal
 * follows. The first waiter must return.
 *
 * usage: stolen_signal SECONDS
 */
#include "reproducer.h"

#include <sched.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
static int waiting, first_may_go, all_may_go;

static void *wait_for(void *permission) {
    pthread_mutex_lock(&mutex);
    waiting++;
    while (!*(int *)permission)
        pthread_cond_wait(&cond, &mutex);
    pthread_mutex_unlock(&mutex);
    return NULL;
}

static void signal_once_waiting(int waiters) {
    for (int is_sent = 0; !is_sent; sched_yield()) {
        pthread_mutex_lock(&mutex);
        if ((is_sent = waiting == waiters)) {
            first_may_go = 1;
            pthread_cond_signal(&cond);
        }
        pthread_mutex_unlock(&mutex);
    }
}

static void *signaller(void *unused) {
    for (;;) {
        waiting = first_may_go = all_may_go = 0;
        pthread_t first = start(wait_for, &first_may_go);
        signal_once_waiting(1);
        pthread_t later[] = {start(wait_for, &all_may_go), start(wait_for, &all_may_go)};
        signal_once_waiting(3);
        pthread_join(first, NULL);
        pthread_mutex_lock(&mutex);
        all_may_go = 1;
        pthread_cond_broadcast(&cond);
        pthread_mutex_unlock(&mutex);
        pthread_join(later[0], NULL);
        pthread_join(later[1], NULL);
        advance();
    }
    return unused;
}

int main(int count, char **arguments) {
    if (count != 2)
        return 2;
    start(signaller, NULL);
    watch(arguments[1]);
}
