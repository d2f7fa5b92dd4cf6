//! What the guards need from the kernel and from whichever C library they find themselves under.

// Each guard uses its own part of this.
#![allow(dead_code)]

use core::ffi::{CStr, c_char, c_int, c_long, c_void};
use core::sync::atomic::{AtomicI32, Ordering};

use crate::interpose::system_calls::*;

const READ_WRITE: usize = 3;

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dladdr(address: usize, place: &mut DlInfo) -> c_int;
    safe fn dlerror() -> *const c_char;
    fn syscall(number: usize, ...) -> c_long;
    safe fn __errno_location() -> *mut c_int;
}

/// A system call that is no cancellation point and leaves the program's `errno` alone.
///
/// # Safety
/// The arguments must be valid for the call.
unsafe fn call(number: usize, [a, b, c, d, e]: [usize; 5]) -> Result<usize, c_int> {
    // SAFETY: `errno` belongs to this thread, and the caller vouches for the rest.
    unsafe {
        let errno = __errno_location();
        let saved = *errno;
        let result = syscall(number, a, b, c, d, e, 0usize);
        let error = errno.replace(saved);
        if result == -1 { Err(error) } else { Ok(result as usize) }
    }
}

fn call_without_arguments(number: usize) -> i32 {
    // SAFETY: only calls that take nothing come here.
    unsafe { call(number, [0; 5]) }.unwrap_or(0) as i32
}

pub fn process_id() -> i32 {
    call_without_arguments(GETPID)
}

pub fn thread_id() -> i32 {
    call_without_arguments(GETTID)
}

/// Differs between the threads that are alive, and costs one instruction.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
#[inline(always)]
pub fn thread_pointer() -> usize {
    let pointer;
    // SAFETY: the ABI keeps the thread pointer there.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        core::arch::asm!("mov {}, fs:0", out(reg) pointer, options(nostack, pure, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        core::arch::asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, pure, nomem, preserves_flags));
    }
    pointer
}

/// Differs between the threads that are alive.
#[cfg(target_arch = "powerpc64")]
pub fn thread_pointer() -> usize {
    __errno_location() as usize
}

pub fn yield_cpu() {
    call_without_arguments(SCHED_YIELD);
}

pub fn sleep(microseconds: u64) {
    let time = [microseconds / 1_000_000, microseconds % 1_000_000 * 1000];
    // SAFETY: `time` is a timespec.
    let _ = unsafe { call(NANOSLEEP, [time.as_ptr() as usize, 0, 0, 0, 0]) };
}

/// The time on a clock, in nanoseconds.
pub fn now(clock: usize) -> i64 {
    let mut time = [0i64; 2];
    // SAFETY: `time` is a timespec.
    let _ = unsafe { call(CLOCK_GETTIME, [clock, time.as_mut_ptr() as usize, 0, 0, 0]) };
    nanoseconds(time)
}

pub fn nanoseconds([seconds, fraction]: [i64; 2]) -> i64 {
    seconds.saturating_mul(1_000_000_000).saturating_add(fraction)
}

pub fn write_error(text: &[u8]) {
    // SAFETY: the kernel only reads `text`.
    let _ = unsafe { call(WRITE, [2, text.as_ptr() as usize, text.len(), 0, 0]) };
}

/// Fresh zeroed memory that is never given back. The program's allocator may itself take mutexes.
pub fn allocate<T>() -> Option<*mut T> {
    const PRIVATE_ANONYMOUS: usize = 0x22;
    // SAFETY: the kernel picks an unused address.
    let address = unsafe { call(MMAP, [0, size_of::<T>(), READ_WRITE, PRIVATE_ANONYMOUS, usize::MAX]) };
    address.ok().map(|address| address as *mut T)
}

/// Shares a file that already holds a `T`.
pub fn map_file<T>(path: &CStr) -> Option<*mut T> {
    const WORKING_FOLDER: isize = -100;
    const FOR_UPDATE: usize = 0o2000002;
    const SHARED: usize = 1;
    // SAFETY: the path is a C string, the descriptor is ours, and the kernel picks an unused address.
    unsafe {
        let file = call(OPENAT, [WORKING_FOLDER as usize, path.as_ptr() as usize, FOR_UPDATE, 0, 0]).ok()?;
        let address = call(MMAP, [0, size_of::<T>(), READ_WRITE, SHARED, file]);
        let _ = call(CLOSE, [file, 0, 0, 0, 0]);
        address.ok().map(|address| address as *mut T)
    }
}

/// Whether the 8 bytes at `address` can be read.
pub fn is_readable(address: usize) -> bool {
    const EINVAL: c_int = 22;
    // SAFETY: the kernel copies the set in before it refuses the invalid `how`, and changes nothing.
    unsafe { call(RT_SIGPROCMASK, [usize::MAX, address, 0, 8, 0]) == Err(EINVAL) }
}

/// Keeps a handler of the program's from surviving the next `abort`.
pub fn make_abort_fatal() {
    let default_action = [0usize; 4];
    // SAFETY: all zeroes is the default action, for SIGABRT here.
    let _ = unsafe { call(RT_SIGACTION, [6, default_action.as_ptr() as usize, 0, 8, 0]) };
}

/// A function that not every C library has, or that the link-time stub does not list.
///
/// # Safety
/// `F` must be a pointer to a function with its signature.
pub unsafe fn function<F: Copy>(name: &CStr) -> Option<F> {
    // SAFETY: the name is a C string, and the caller vouches for `F`.
    unsafe {
        let address = dlsym(core::ptr::null_mut(), name.as_ptr());
        (!address.is_null()).then(|| core::mem::transmute_copy(&address))
    }
}

/// Keeps the guard's failed look-ups from showing in the program's next `dlerror`.
pub fn forget_failed_look_ups() {
    dlerror();
}

/// A `Dl_info`.
#[repr(C)]
pub struct DlInfo {
    file: *const c_char,
    /// Where the module starts.
    pub base: usize,
    symbol: *const c_char,
    symbol_address: usize,
}

impl DlInfo {
    pub fn of(address: usize) -> Option<Self> {
        // SAFETY: all zeroes is a valid `DlInfo`, which the call only fills in.
        unsafe {
            let mut place = core::mem::zeroed();
            (dladdr(address, &mut place) != 0).then_some(place)
        }
    }

    /// A place in the guard itself.
    pub fn own() -> Option<Self> {
        Self::of(process_id as *const () as usize)
    }

    /// The module's file and the symbol.
    pub fn names(&self) -> [Option<&CStr>; 2] {
        // SAFETY: each is null or a C string.
        [self.file, self.symbol].map(|name| unsafe { name.as_ref().map(|name| CStr::from_ptr(name)) })
    }
}

/// Whether both functions exist, and one module has them.
pub fn are_neighbours(functions: [Option<*mut c_void>; 2]) -> bool {
    let [first, second] = functions.map(|function| Some(DlInfo::of(function? as usize)?.base));
    first.is_some() && first == second
}

pub type ForkHandler = Option<extern "C" fn()>;

pub fn at_fork(before: ForkHandler, in_parent: ForkHandler, in_child: ForkHandler) {
    type AtFork = extern "C" fn(ForkHandler, ForkHandler, ForkHandler, usize) -> c_int;
    // SAFETY: both take three handlers; glibc's also takes the library that owns them, here none.
    let register =
        unsafe { function::<AtFork>(c"__register_atfork").or_else(|| function(c"pthread_atfork")) };
    if let Some(register) = register {
        register(before, in_parent, in_child, 0);
    }
}

/// Runs a guard's start-up before its first use, which may come before its constructor.
pub struct Once(AtomicI32);

impl Once {
    const DONE: i32 = -1;

    pub const fn new() -> Self {
        Self(AtomicI32::new(0))
    }

    /// False if called from inside `start`. That happens when `dlsym` allocates and the allocator takes a
    /// mutex; every other thread is held here meanwhile, so such a lock or unlock can simply be left out.
    #[inline(always)]
    pub fn ready(&self, start: fn()) -> bool {
        self.0.load(Ordering::Acquire) == Self::DONE || self.run(start)
    }

    pub fn is_done(&self) -> bool {
        self.0.load(Ordering::Acquire) == Self::DONE
    }

    #[cold]
    fn run(&self, start: fn()) -> bool {
        let me = thread_id();
        loop {
            match self.0.compare_exchange(0, me, Ordering::Acquire, Ordering::Acquire) {
                Ok(_) => {
                    start();
                    self.0.store(Self::DONE, Ordering::Release);
                }
                Err(Self::DONE) => return true,
                Err(runner) if runner == me => return false,
                Err(_) => yield_cpu(),
            }
        }
    }
}

/// Runs an expression when the library is loaded.
macro_rules! at_load {
    ($work:expr) => {
        #[used]
        #[unsafe(link_section = ".init_array")]
        static CONSTRUCTOR: extern "C" fn() = {
            extern "C" fn construct() {
                $work;
            }
            construct
        };
    };
}
