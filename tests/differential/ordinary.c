/* What people write in a preload: counters, thread-local state, statistics, tables and atomics.
 * It is only compiled, so that the compiler's choice of instructions can be tested. */
#include <math.h>
#include <stdint.h>
#include <string.h>

#define INTEGER(T) \
    T arithmetic_##T(T a, T b, T c) { return (a + b * c - (a ^ ~b)) | (c & 0x55); } \
    T divide_##T(T a, T b) { return a / b + a % (b + 1) + a / 10 + a % 7 + a / 8; } \
    T shift_##T(T a, int n) { return (a << n) + (a >> n) + (a >> 3) + (a << 5); } \
    T choose_##T(T a, T b, T c) { return (a < b ? a : c) + (b >= c) - (a == 5 ? -c : c) + (c > 9 ? b : ~b); } \
    T overflow_##T(T a, T b) { return __builtin_add_overflow(a, b, &a) || __builtin_mul_overflow(a, b, &b) ? 0 : b; } \
    void update_##T(T *p, T a, long i) { p[0]++; p[2]--; p[i] += a; p[4] |= 8; p[6] &= a; p[8] = -p[8]; p[10] >>= 1; } \
    long widen_##T(T *p, long i, int j, unsigned k) { return (long)p[i] + p[j] + p[k] + p[-1] + p[100]; } \
    double convert_##T(T a, T *p, double d, float f) { p[0] = d; p[9] = f; return a + (double)(float)p[1]; } \
    __thread T local_##T; \
    __thread T fast_local_##T __attribute__((tls_model("initial-exec"))); \
    static T counter_##T; \
    T count_##T(T a) { fast_local_##T += a; local_##T++; return counter_##T += fast_local_##T; } \
    T atomics_##T(T *p, T a, T b) { \
        __atomic_store_n(p, a, __ATOMIC_SEQ_CST); \
        __atomic_fetch_add(&counter_##T, 1, __ATOMIC_RELAXED); \
        __atomic_fetch_or(p + 1, 4, __ATOMIC_RELEASE); \
        __atomic_fetch_and(p + 2, a, __ATOMIC_ACQUIRE); \
        __atomic_fetch_xor(p + 3, a, __ATOMIC_ACQ_REL); \
        __atomic_thread_fence(__ATOMIC_SEQ_CST); \
        b += __atomic_compare_exchange_n(p, &a, b, 0, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED); \
        b += !__atomic_sub_fetch(p + 4, 1, __ATOMIC_SEQ_CST) + !!(__atomic_fetch_or(p, 16, __ATOMIC_SEQ_CST) & 16); \
        return __atomic_exchange_n(p, b, __ATOMIC_SEQ_CST) + __atomic_fetch_add(p, a, __ATOMIC_SEQ_CST) + \
               __atomic_load_n(p + 5, __ATOMIC_ACQUIRE); \
    } \
    LOOPS(T) \
    void bits_##T(T *restrict a, T *restrict b) { for (int i = 0; i < 32; i++) a[i] = (a[i] >> 2 & ~b[i]) ^ (b[i] << 3 | 1); }

#define LOOPS(T) \
    void fill_##T(T *a, T b) { for (int i = 0; i < 32; i++) a[i] = b; } \
    void scale_##T(T *restrict a, T *restrict b) { for (int i = 0; i < 32; i++) a[i] += b[i] * a[i] - 3; } \
    void clamp_##T(T *restrict a, T *restrict b) { for (int i = 0; i < 32; i++) a[i] = a[i] > b[i] ? a[i] : b[i]; } \
    void number_##T(T *a) { for (int i = 0; i < 32; i++) a[i] = i; } \
    void swap_##T(T *restrict a, T *restrict b, T c, T d) { a[0] = b[1]; a[1] = b[0]; b[4] = c; b[5] = d; } \
    T sum_##T(T *a) { T sum = 0; for (int i = 0; i < 32; i++) sum += a[i]; return sum; } \
    long total_##T(T *a) { long sum = 0; for (int i = 0; i < 32; i++) sum += a[i]; return sum; } \
    int matches_##T(T *a, T b) { int n = 0; for (int i = 0; i < 32; i++) n += a[i] == b; return n; }

#define FLOAT(T, f) \
    T average_##T(T mean, T sample, T *n) { return mean + (sample - mean) / *n * (T)0.25; } \
    T product_##T(T a, T b, T c) { return (a * b + c) * (a * c - b) * (a - b * c) * -(a * a); } \
    T shape_##T(T a, T b) { return -fabs##f(a) + sqrt##f(b) + copysign##f(a, b) + floor##f(a) + ceil##f(b) + fmax##f(a, b); } \
    T least_##T(T a, T b, T *p) { return (a < b ? a : b) + (a > *p ? a : *p) + (a >= 0 ? 1 : b); } \
    int order_##T(T a, T b) { return (a < b) + 2 * (a == b) + 4 * (a >= 1) + 8 * isnan(b); } \
    LOOPS(T)

INTEGER(int8_t) INTEGER(uint8_t) INTEGER(int16_t) INTEGER(uint16_t)
INTEGER(int32_t) INTEGER(uint32_t) INTEGER(int64_t) INTEGER(uint64_t)
FLOAT(float, f) FLOAT(double, )

float narrow(double d, float *f) { return d + *f; }

uint64_t hash(uint64_t a, uint32_t b, int n) {
    a = (a << 13 | a >> 51) ^ (a >> (n & 63) | a << (-n & 63)) ^ (b << 7 | b >> 25) ^ (b << (n & 31) | b >> (-n & 31));
    a ^= (unsigned __int128)a * 0x9e3779b97f4a7c15 >> 64;
    return __builtin_bswap64(a) + __builtin_bswap32(b) + __builtin_bswap16(n) + (a >> n & 1) + (a | 1ul << n);
}

int count_bits(uint64_t a, uint32_t b) {
    return __builtin_clzl(a) + __builtin_ctzl(a) + __builtin_popcountl(a) + __builtin_clz(b) + __builtin_ctz(b) +
           __builtin_ffs(b) + __builtin_parity(b);
}

__int128 wide(__int128 a, __int128 b, int n) { return a < b ? a * b - (a >> n) : (a << n) + -b; }

#ifdef __GCC_HAVE_SYNC_COMPARE_AND_SWAP_16
__int128 swap_wide(__int128 *p, __int128 a, __int128 b) { return __sync_val_compare_and_swap(p, a, b); }
#endif

struct record { unsigned kind : 3, held : 1; int depth : 12; void *owner; long times[40]; };

int fields(struct record *a, struct record *b, int n) {
    *b = *a;
    a->kind = n, a->held = 1, a->depth--;
    memset(a->times, 0, sizeof a->times);
    return b->depth + b->kind + !memcmp(a, b, 8);
}

int dispatch(int n, int (*next)(int, ...), double d) {
    switch (n) {
    case 0: return next(1, d);
    case 1: return next(n, n) + 1;
    case 2: return 7;
    case 3: return next(3) * 3;
    case 4: return d;
    case 5: return next(5, __builtin_alloca(n + next(0)));
    default: __builtin_trap();
    }
}
