/* Runs single instructions on the CPU, real or qemu's, and reports the state that they leave.
 *
 * Cases come on standard input and results go to standard output, as reference.rs lays them out.
 * Returning from a signal handler loads every register at once. The code page is otherwise full of
 * illegal instructions, so the next signal comes right after the instruction, wherever it went. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

enum { PAGE = 4096, STACK = 1 << 18 };

/* Copies between a saved register, or some bits of one, and the next word of the state. */
#define MOVE(place) (loading ? memcpy(&(place), word, 8) : memcpy(word, &(place), 8), word++)
#define MOVE_BITS(place, shift, ones) \
    (loading ? (place = (place & ~((uint64_t)(ones) << (shift))) | *word << (shift)) \
             : (*word = place >> (shift) & (ones)), word++)

#if defined __x86_64__
#include <asm/prctl.h>
#define ILLEGAL 0x06
#define PC(context) (context)->uc_mcontext.gregs[REG_RIP]

static uint64_t thread_pointer_call(long operation, uint64_t argument) {
    long number = SYS_arch_prctl;
    __asm__ volatile("syscall" : "+a"(number) : "D"(operation), "S"(argument) : "rcx", "r11", "memory");
    return number;
}

static uint64_t swap_thread_pointer(uint64_t new) {
    uint64_t old;
    thread_pointer_call(ARCH_GET_FS, (uint64_t)&old);
    if (new) thread_pointer_call(ARCH_SET_FS, new);
    return old;
}

static void move(ucontext_t *context, uint64_t *word, uint64_t *thread_pointer, int loading) {
    static const int general[] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP, REG_RSI, REG_RDI,
                                  REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};
    static const int flags[] = {0, 2, 6, 7, 11, 10};
    enum { XMM = 160 / 8, IN_USE = 512 / 8, YMM_HIGH = 576 / 8, SSE = 2, AVX = 4 };
    greg_t *saved = context->uc_mcontext.gregs;
    uint64_t *xsave = (uint64_t *)context->uc_mcontext.fpregs;
    for (int i = 0; i < 16; i++) MOVE(saved[general[i]]);
    MOVE(*thread_pointer);
    for (int i = 0; i < 6; i++) MOVE_BITS(saved[REG_EFL], flags[i], 1);
    if (!(xsave[IN_USE] & SSE)) memset(xsave + XMM, 0, 256);
    if (!(xsave[IN_USE] & AVX)) memset(xsave + YMM_HIGH, 0, 256);
    xsave[IN_USE] |= SSE | AVX;
    context->uc_mcontext.fpregs->mxcsr = 0x1f80;
    for (int i = 0; i < 64; i++) MOVE(xsave[(i & 2 ? YMM_HIGH : XMM) + i / 4 * 2 + i % 2]);
}

#elif defined __aarch64__
#define ILLEGAL 0
#define PC(context) (context)->uc_mcontext.pc

static uint64_t swap_thread_pointer(uint64_t new) {
    uint64_t old;
    __asm__ volatile("mrs %0, tpidr_el0" : "=r"(old));
    if (new) __asm__ volatile("msr tpidr_el0, %0" : : "r"(new) : "memory");
    return old;
}

static void move(ucontext_t *context, uint64_t *word, uint64_t *thread_pointer, int loading) {
    mcontext_t *saved = &context->uc_mcontext;
    struct fpsimd_context *vector = (struct fpsimd_context *)saved->__reserved;
    for (int i = 0; i < 31; i++) MOVE(saved->regs[i]);
    MOVE(saved->sp);
    MOVE(*thread_pointer);
    for (int i = 0; i < 4; i++) MOVE_BITS(saved->pstate, 31 - i, 1);
    vector->fpcr = vector->fpsr = 0;
    for (int i = 0; i < 64; i++) MOVE(((uint64_t *)vector->vregs)[i]);
}

#elif defined __powerpc64__
#include <asm/ptrace.h>
#define ILLEGAL 0
#define PC(context) (context)->uc_mcontext.gp_regs[PT_NIP]

static uint64_t swap_thread_pointer(uint64_t new) {
    uint64_t old;
    __asm__ volatile("mr %0, 13" : "=r"(old));
    if (new) __asm__ volatile("mr 13, %0" : : "r"(new) : "memory");
    return old;
}

/* The thread pointer is among the general registers. */
static void move(ucontext_t *context, uint64_t *word, uint64_t *thread_pointer, int loading) {
    mcontext_t *saved = &context->uc_mcontext;
    uint64_t *vector = (uint64_t *)saved->v_regs, *low_halves = vector + 2 * 34;
    (void)thread_pointer;
    for (int i = 0; i < 32; i++) MOVE(saved->gp_regs[i]);
    MOVE(saved->gp_regs[PT_CTR]);
    MOVE(saved->gp_regs[PT_LNK]);
    for (int i = 0; i < 8; i++) MOVE_BITS(saved->gp_regs[PT_CCR], 28 - 4 * i, 15);
    if (loading) saved->gp_regs[PT_XER] = 0;
    for (int i = 0; i < 3; i++) MOVE_BITS(saved->gp_regs[PT_XER], 31 - i, 1);
    saved->fp_regs[32] = 0;
    for (int i = 0; i < 32; i++) MOVE(low_halves[i]), MOVE(saved->fp_regs[i]);
    for (int i = 0; i < 64; i++) MOVE(vector[i]);
}

#elif defined __riscv
#define ILLEGAL 0
#define PC(context) (context)->uc_mcontext.__gregs[0]

static uint64_t swap_thread_pointer(uint64_t new) {
    uint64_t old;
    __asm__ volatile("mv %0, tp" : "=r"(old));
    if (new) __asm__ volatile("mv tp, %0" : : "r"(new) : "memory");
    return old;
}

/* The thread pointer is among the general registers. */
static void move(ucontext_t *context, uint64_t *word, uint64_t *thread_pointer, int loading) {
    mcontext_t *saved = &context->uc_mcontext;
    (void)thread_pointer;
    for (int i = 1; i < 32; i++) MOVE(saved->__gregs[i]);
    for (int i = 0; i < 32; i++) MOVE(saved->__fpregs.__d.__f[i]);
    saved->__fpregs.__d.__fcsr = 0;
}
#endif

struct state {
    uint64_t registers[REGISTERS];
    unsigned char window[WINDOW];
};

static struct {
    unsigned char code[16];
    uint64_t length, window_offset, read_only;
    struct state state;
} input;

static struct {
    uint64_t signal, cause, pc, wrote_elsewhere;
    struct state state;
} output;

static unsigned char *const code = (unsigned char *)CODE, *const data = (unsigned char *)DATA;
static uint64_t own_thread_pointer;

static void report(int signal, siginfo_t *info, ucontext_t *context, uint64_t thread_pointer) {
    static const unsigned char zeros[PAGE];
    output.signal = signal;
    output.cause = info->si_code;
    output.pc = PC(context);
    move(context, output.state.registers, &thread_pointer, 0);
    if (input.read_only) mprotect(data, PAGE, PROT_READ | PROT_WRITE);
    memcpy(output.state.window, data + input.window_offset, WINDOW);
    memset(data + input.window_offset, 0, WINDOW);
    output.wrote_elsewhere = memcmp(data, zeros, PAGE) != 0;
    if (output.wrote_elsewhere) memset(data, 0, PAGE);
    fwrite(&output, sizeof output, 1, stdout);
}

static void handler(int signal, siginfo_t *info, void *context) {
    uint64_t thread_pointer = swap_thread_pointer(own_thread_pointer);
    if (input.length) report(signal, info, context, thread_pointer);
    if (fread(&input, sizeof input, 1, stdin) != 1) exit(0);
    memset(input.code + input.length, ILLEGAL, sizeof input.code - input.length);
    /* A write makes qemu translate the page afresh. */
    if (memcmp(code, input.code, sizeof input.code)) {
        memcpy(code, input.code, sizeof input.code);
        __builtin___clear_cache((char *)code, (char *)code + sizeof input.code);
    }
    memcpy(data + input.window_offset, input.state.window, WINDOW);
    if (input.read_only) mprotect(data, PAGE, PROT_READ);
    move(context, input.state.registers, &thread_pointer, 1);
    PC((ucontext_t *)context) = CODE;
    swap_thread_pointer(thread_pointer);
}

static void map(void *address, int protection) {
    if (mmap(address, PAGE, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != address) {
        fprintf(stderr, "cannot map a page at %p\n", address);
        exit(1);
    }
}

int main(void) {
    static char buffers[2][1 << 16];
    static const int signals[] = {SIGILL, SIGSEGV, SIGBUS, SIGFPE, SIGTRAP};
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    setvbuf(stdin, buffers[0], _IOFBF, sizeof buffers[0]);
    setvbuf(stdout, buffers[1], _IOFBF, sizeof buffers[1]);
    map(code, PROT_READ | PROT_WRITE | PROT_EXEC);
    map(data, PROT_READ | PROT_WRITE);
    memset(code, ILLEGAL, PAGE);
    own_thread_pointer = swap_thread_pointer(0);
    /* A static array would be low enough for a random stack pointer to fall into it. */
    void *stack = mmap(NULL, STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = STACK}, NULL);
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) sigaction(signals[i], &action, NULL);
    /* Ends an instruction that loops for ever. */
    alarm(300);
    raise(SIGILL);
    return 1;
}
