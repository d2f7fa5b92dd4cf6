//! What differs between architectures: system call numbers, signal contexts and single-stepping.

use core::ffi::c_void;

use crate::library::Entry;
pub use crate::system_calls::*;

/// Whether a thread can single-step itself.
pub const CAN_STEP: bool = cfg!(target_arch = "x86_64");

// Byte offsets in the kernel's `ucontext`. All but the first are x86-64's.
const PROGRAM_COUNTER: usize = by_arch([168, 440, 488]);
const RAX: usize = 144;
const FLAGS: usize = 176;
const ERROR_CODE: usize = 192;

const TRAP_FLAG: u64 = 0x100;

/// The registers of an interrupted thread.
pub struct Context(*mut c_void);

impl Context {
    /// # Safety
    /// `context` must be the third argument of the signal handler that is running.
    pub unsafe fn new(context: *mut c_void) -> Self {
        Self(context)
    }

    fn register(&self, offset: usize) -> u64 {
        // SAFETY: every offset above lies within the context.
        unsafe { self.0.byte_add(offset).cast::<u64>().read() }
    }

    pub fn program_counter(&self) -> u64 {
        self.register(PROGRAM_COUNTER)
    }

    /// Whether a fault is known to be a write. Only x86-64 says so in a fixed place.
    pub fn faulted_on_write(&self) -> bool {
        cfg!(target_arch = "x86_64") && self.register(ERROR_CODE) & 2 != 0
    }

    /// The system call that a stepping thread is about to make.
    pub fn next_system_call(&self) -> Option<usize> {
        let code = self.program_counter() as *const u8;
        // SAFETY: the thread is about to fetch the first byte, and the second too if that is an escape.
        let is_syscall = CAN_STEP && unsafe { code.read() == 0x0f && code.add(1).read() == 0x05 };
        is_syscall.then(|| self.register(RAX) as usize)
    }

    pub fn set_stepping(&mut self, is_on: bool) {
        if CAN_STEP {
            let flags = self.register(FLAGS) & !TRAP_FLAG | if is_on { TRAP_FLAG } else { 0 };
            // SAFETY: the offset lies within the context, and only the trap flag changes.
            unsafe { self.0.byte_add(FLAGS).cast::<u64>().write(flags) };
        }
    }
}

/// Whether stepping through this x86-64 system call is safe. One that blocks SIGTRAP, or hands the
/// trap flag to a new task, would kill the process.
pub fn may_step_through(system_call: usize) -> bool {
    const CLONE_TO_EXECVE: core::ops::RangeInclusive<usize> = 56..=59;
    const CLONE3: usize = 435;
    system_call != RT_SIGPROCMASK && system_call != CLONE3 && !CLONE_TO_EXECVE.contains(&system_call)
}

/// Calls `entry` so that each of its instructions raises SIGTRAP.
///
/// # Safety
/// The arguments must be those that it takes.
#[cfg(target_arch = "x86_64")]
pub unsafe fn call_stepping(entry: Entry, [a, b, c, d]: [usize; 4]) -> usize {
    let result;
    // SAFETY: besides the call, only the trap flag changes, and SIGTRAP has a handler.
    unsafe {
        core::arch::asm!(
            "pushfq", "bts qword ptr [rsp], 8", "popfq",
            "call {entry}",
            "pushfq", "btr qword ptr [rsp], 8", "popfq",
            entry = in(reg) entry, in("rdi") a, in("rsi") b, in("rdx") c, in("rcx") d, lateout("rax") result,
            clobber_abi("C"),
        );
    }
    result
}

/// # Safety
/// As above. Nothing asks for this where `CAN_STEP` is false.
#[cfg(not(target_arch = "x86_64"))]
pub unsafe fn call_stepping(entry: Entry, [a, b, c, d]: [usize; 4]) -> usize {
    // SAFETY: the caller vouches for the arguments.
    unsafe { entry(a, b, c, d) }
}

/// Only a hint, which other architectures go without.
#[inline(always)]
pub fn prefetch_for_writing<T>(_place: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it never faults, and changes nothing that a program can see.
    unsafe {
        core::arch::asm!("prefetchw [{}]", in(reg) _place, options(nostack, preserves_flags, readonly));
    }
}
