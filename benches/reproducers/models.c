/* The models of stress/models/ in C, for ThreadSanitizer, which sees only code that it has compiled.
 *
 * Choose one with -D, and link with -Wl,--wrap=pthread_mutex_lock,--wrap=pthread_mutex_unlock.
 */
#include <pthread.h>

int __real_pthread_mutex_lock(pthread_mutex_t *);
int __real_pthread_mutex_unlock(pthread_mutex_t *);

#define LOAD(field) __atomic_load_n(&mutex->__data.field, __ATOMIC_RELAXED)
#define STORE(field, value) __atomic_store_n(&mutex->__data.field, value, __ATOMIC_RELAXED)

static inline void count_down(pthread_mutex_t *mutex) {
    short count = LOAD(__elision);
    if (count > 0)
        STORE(__elision, count - 1);
}

int __wrap_pthread_mutex_lock(pthread_mutex_t *mutex) {
#if defined NO_EXCLUSION
    return 0;
#elif defined ELISION_LATE_WRITE || defined ELISION_FIXED
    if (LOAD(__elision) <= 0)
        STORE(__elision, 3);
#endif
    return __real_pthread_mutex_lock(mutex);
}

int __wrap_pthread_mutex_unlock(pthread_mutex_t *mutex) {
#if defined NO_EXCLUSION
    return 0;
#elif defined ELISION_FIXED
    count_down(mutex);
#elif defined LOST_WAKEUP
    static unsigned contended_unlocks;
    if (LOAD(__lock) == 2 && __atomic_fetch_add(&contended_unlocks, 1, __ATOMIC_RELAXED) % 4 == 0)
        STORE(__lock, 1);
#endif
    int result = __real_pthread_mutex_unlock(mutex);
#if defined ELISION_LATE_WRITE
    count_down(mutex);
#elif defined ELISION_SENTINEL
    STORE(__elision, 0x1111);
#elif defined LATE_READ
    (void)*(volatile int *)&mutex->__data.__kind;
#endif
    return result;
}
