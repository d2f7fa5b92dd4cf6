/* A plain native reproducer for glibc bug 25847: threads pass one token under a mutex and a condition
 * variable, as fast as they can. A lost signal leaves them asleep while the token is free.
 *
 * usage: cond_token THREADS SECONDS
 */
#include "reproducer.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t cond = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t lap;
static int taken;

static void *pass_token(void *unused) {
    for (;;) {
        for (int turn = 0; turn < 100; turn++) {
            pthread_mutex_lock(&mutex);
            while (taken)
                pthread_cond_wait(&cond, &mutex);
            taken = 1;
            pthread_mutex_unlock(&mutex);
            for (volatile int work = 0; work < 2000; work++)
                ;
            pthread_mutex_lock(&mutex);
            taken = 0;
            advance();
            pthread_cond_signal(&cond);
            pthread_mutex_unlock(&mutex);
        }
        /* Without a pause now and then, later signals would hide a lost one. */
        pthread_barrier_wait(&lap);
    }
    return unused;
}

int main(int count, char **arguments) {
    if (count != 3)
        return 2;
    int threads = atoi(arguments[1]);
    pthread_barrier_init(&lap, NULL, threads);
    while (threads-- > 0)
        start(pass_token, NULL);
    watch(arguments[2]);
}
