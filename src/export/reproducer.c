#define _GNU_SOURCE 1
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#ifndef __x86_64__
int main(void) {
    puts("Not tried: this program holds threads by single-stepping, which a thread can do to itself only on x86-64.");
    return 3;
}
#else

/* A thread's calls are numbered from 0. A run in which one gives another result is abandoned. */
#define CALL(number, call, expected) (enter(number), leave(call, expected))
#define ANY_RESULT (-1000)
static void enter(int number);
static void leave(int result, int expected);

/* Each object has a page of its own. */
#define OBJECT(number) ((void *)(pages + 4096 * (number)))
static char *pages;

/* A turn lets one thread run up to a point in one of its calls. A step is an access to an object, or a futex call. */
#define BEFORE 0
#define AFTER_STEPS(count) (1 + (count))
#define ASLEEP 1000000000
struct turn { int thread, call, point; };
enum outcome { LATE_ACCESS, RESULTS, HANG, CRASH };

/* The milliseconds after which a wait is meant to time out. Attempts differ in this, in case the machine is slow. */
static long soon;

/* Not every scenario needs each of these. */
#define HELPER static __attribute__((unused))
HELPER int error_of(int result);
HELPER int reuse(void *object);
HELPER struct timespec *in_ms(clockid_t clock, long milliseconds);

/* ---- The scenario ---- */

@SCENARIO@
/* ---- What makes the threads take those turns. It is the same for every scenario. ---- */

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
enum { NOT_SEEN = 0, FAULT = 1, NOT_TRIED = 3, NOBODY = -1, TRAP_FLAG = 0x100, PATIENCE_MS = 100, LONGEST_TURN_MS = 3000 };
enum { EXACT_ATTEMPTS = 3, ATTEMPTS_MS = 3000 };

static volatile struct thread {
    int tid, call, steps, is_in_call, is_in_futex;
    struct turn limit;
} threads[COUNT(bodies)];
static __thread volatile struct thread *self;
static volatile int running = NOBODY, are_free, is_reused[OBJECTS];
/* The parent reads this. */
static volatile struct { int turn, furthest; } *progress;

static long now_ms(void) {
    struct timespec now;
    syscall(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static void nap(void) {
    struct timespec length = {0, 20000};
    syscall(SYS_nanosleep, &length, NULL);
}

static void finish(int status) {
    syscall(SYS_exit_group, status);
}

HELPER struct timespec *in_ms(clockid_t clock, long milliseconds) {
    static __thread struct timespec deadline;
    syscall(SYS_clock_gettime, clock, &deadline);
    milliseconds += deadline.tv_nsec / 1000000;
    deadline.tv_sec += milliseconds / 1000;
    deadline.tv_nsec = milliseconds % 1000 * 1000000;
    return &deadline;
}

HELPER int error_of(int result) {
    return result == -1 ? errno : result == 0 ? 0 : -3;
}

/* The program takes a destroyed object's memory back. */
HELPER int reuse(void *object) {
    memset(object, 0x11, 64);
    /* The compiler must not move those stores past the mark, where they would count as late. */
    __asm__ volatile("" : : : "memory");
    is_reused[((char *)object - pages) / 4096] = 1;
    return 0;
}

static void open_live_objects(void) {
    int object;
    for (object = 0; object < OBJECTS; object++)
        mprotect(OBJECT(object), 4096, is_reused[object] ? PROT_NONE : PROT_READ | PROT_WRITE);
}

static void await_turn(void) {
    while (!are_free && running != self - threads)
        nap();
}

/* Holds the thread until a turn lets it pass this point of its call. */
static void pass(int point) {
    for (await_turn(); !are_free; await_turn()) {
        if (self->call < self->limit.call || point < self->limit.point)
            return;
        running = NOBODY;
    }
}

/* Runs before each instruction of a call. The objects are inaccessible, so that each access to one traps. */
static void on_trap(int number, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const unsigned char *code = (const unsigned char *)registers[REG_RIP];
    int saved = errno, is_system_call = code[0] == 0x0f && code[1] == 0x05;
    (void)number, (void)info;
    self->is_in_futex = 0;
    if (self->is_in_call)
        await_turn();
    if (is_system_call && registers[REG_RAX] == SYS_futex && self->is_in_call) {
        pass(++self->steps);
        self->is_in_futex = 1;
    }
    if (is_system_call || are_free)
        open_live_objects();
    else if (self->is_in_call)
        mprotect(pages, 4096 * OBJECTS, PROT_NONE);
    if (!self->is_in_call || are_free)
        registers[REG_EFL] &= ~TRAP_FLAG;
    errno = saved;
}

static void on_crash(int number, siginfo_t *info, void *context) {
    size_t object = (size_t)((char *)info->si_addr - pages) / 4096;
    int saved = errno, is_write = (((ucontext_t *)context)->uc_mcontext.gregs[REG_ERR] & 2) != 0;
    if (number != SIGSEGV || object >= OBJECTS)
        finish(OUTCOME == CRASH && progress->turn == COUNT(turns) - 1 ? FAULT : NOT_SEEN);
    self->is_in_futex = 0;
    pass(++self->steps);
    if (is_reused[object] && (is_write || !NEEDS_WRITE))
        finish(OUTCOME == LATE_ACCESS ? FAULT : NOT_SEEN);
    mprotect(OBJECT(object), 4096, PROT_READ | PROT_WRITE);
    errno = saved;
}

static void enter(int number) {
    self->call = number;
    self->steps = 0;
    pass(BEFORE);
    self->is_in_call = 1;
    __asm__ volatile("sub $128, %%rsp; pushf; orl %0, (%%rsp); popf; add $128, %%rsp" : : "i"(TRAP_FLAG) : "memory", "cc");
}

static void leave(int result, int expected) {
    self->is_in_call = 0;
    pass(ASLEEP);
    if (are_free || (result != expected && expected != ANY_RESULT))
        finish(NOT_SEEN);
}

static void *start(void *number) {
    self = &threads[(long)number];
    self->tid = (int)syscall(SYS_gettid);
    bodies[(long)number]();
    self->call++;
    pass(BEFORE);
    return NULL;
}

/* Whether the kernel has the thread asleep. It also gives the CPU time that the thread has had, in ticks. */
static int is_asleep(volatile struct thread *thread, long *ticks) {
    char text[512], state = 0, *fields;
    long user = 0, kernel = 0, length;
    int file;
    snprintf(text, sizeof text, "/proc/self/task/%d/stat", thread->tid);
    file = open(text, O_RDONLY);
    length = read(file, text, sizeof text - 1);
    text[length < 0 ? 0 : length] = 0;
    close(file);
    fields = strrchr(text, ')');
    if (!fields || sscanf(fields, ") %c %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %ld %ld", &state, &user, &kernel) != 3)
        finish(NOT_TRIED);
    *ticks = user + kernel;
    return state == 'S';
}

/* Returns whether the thread has come as far as the turn says. */
static int give(struct turn turn) {
    volatile struct thread *thread = &threads[turn.thread];
    long ticks, start = now_ms(), last_awake = start;
    int sleeps = 0;
    thread->limit = turn;
    running = turn.thread;
    while (running != NOBODY && !(sleeps && turn.point == ASLEEP) && now_ms() < last_awake + soon + PATIENCE_MS) {
        if (now_ms() > start + LONGEST_TURN_MS)
            return 0;
        nap();
        sleeps = thread->is_in_futex && is_asleep(thread, &ticks) && thread->is_in_futex;
        last_awake = sleeps ? last_awake : now_ms();
        sleeps &= thread->call == turn.call;
    }
    if (running != NOBODY && !sleeps)
        return 0;
    sleeps &= running != NOBODY;
    running = NOBODY;
    return thread->call == turn.call && (turn.point != ASLEEP || sleeps);
}

/* Lets go of every thread. One that returns from its call ends the run. The rest must sleep or spin for a second. */
static void await_hang(void) {
    long before[COUNT(bodies)], ticks, end = now_ms() + 1000;
    int thread;
    for (thread = 0; thread < COUNT(bodies); thread++)
        is_asleep(&threads[thread], &before[thread]);
    are_free = 1;
    open_live_objects();
    while (now_ms() < end)
        usleep(10000);
    for (thread = 0; thread < COUNT(bodies); thread++)
        while (threads[thread].is_in_call && !is_asleep(&threads[thread], &ticks) && ticks < before[thread] + 30)
            usleep(10000);
}

/* The first attempts are exact. Later ones move the holds a little, since another build may take other steps. */
static void attempt(int number) {
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGABRT};
    struct sigaction action;
    pthread_t id;
    long index;
    memset(&action, 0, sizeof action);
    action.sa_flags = SA_SIGINFO;
    action.sa_sigaction = on_trap;
    sigaction(SIGTRAP, &action, NULL);
    action.sa_sigaction = on_crash;
    for (index = 0; index < COUNT(crashes); index++)
        sigaction(crashes[index], &action, NULL);
    pages = mmap(NULL, 4096 * OBJECTS, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (index = 0; index < COUNT(bodies); index++)
        if (pages == MAP_FAILED || pthread_create(&id, NULL, start, (void *)index))
            finish(NOT_TRIED);
    srand(number);
    soon = 30 << (number < EXACT_ATTEMPTS ? 2 * number : 0);
    for (index = 0; index < COUNT(turns); index++) {
        struct turn turn = turns[index];
        if (number >= EXACT_ATTEMPTS && turn.point != BEFORE && turn.point != ASLEEP && rand() % 2)
            turn.point = 1 + abs(turn.point - 3 + rand() % 5);
        progress->turn = (int)index;
        if (!give(turn))
            finish(NOT_SEEN);
        if (index >= progress->furthest)
            progress->furthest = (int)index + 1;
    }
    if (OUTCOME == HANG)
        await_hang();
    finish(OUTCOME == HANG || OUTCOME == RESULTS ? FAULT : NOT_SEEN);
}

int main(void) {
    long end = now_ms() + ATTEMPTS_MS;
    int attempts, status = 0;
    progress = mmap(NULL, sizeof *progress, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (attempts = 0; attempts < EXACT_ATTEMPTS || now_ms() < end; attempts++) {
        pid_t child = progress == MAP_FAILED ? -1 : fork();
        if (child == 0)
            attempt(attempts);
        if (child < 0 || waitpid(child, &status, 0) != child || !WIFEXITED(status) || WEXITSTATUS(status) == NOT_TRIED) {
            puts("Not tried: this program needs fork, threads, /proc, and its own handlers for SIGTRAP and SIGSEGV.");
            return NOT_TRIED;
        }
        if (WEXITSTATUS(status) == FAULT) {
            puts(SENTENCE);
            return FAULT;
        }
    }
    printf("The fault was not seen in %d attempts. The furthest took %d of the %d turns.%s\n", attempts, progress->furthest,
           COUNT(turns), CAVEAT);
    return CAVEAT[0] ? NOT_TRIED : NOT_SEEN;
}
#endif
