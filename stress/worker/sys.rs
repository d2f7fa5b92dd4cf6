//! System calls. The worker's own machinery avoids the library under test wherever it can.

use core::ffi::{CStr, c_int};
use core::fmt::{self, Write};
use core::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use crate::arch;

unsafe extern "C" {
    fn syscall(number: usize, ...) -> isize;
    safe fn __errno_location() -> *mut c_int;
    #[link_name = "_exit"]
    pub safe fn exit(status: c_int) -> !;
}

/// The largest page size of any supported kernel. Regions aligned to it suit them all.
pub const GRANULE: usize = 1 << 16;

pub const MICROSECOND: u64 = 1_000;
pub const MILLISECOND: u64 = 1_000_000;

#[derive(Clone, Copy)]
pub enum Access {
    None = 0,
    Read = 1,
    ReadWrite = 3,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Timespec([u64; 2]);

impl Timespec {
    pub const fn from_nanos(nanos: u64) -> Self {
        Self([nanos / 1_000_000_000, nanos % 1_000_000_000])
    }

    pub const fn nanos(self) -> u64 {
        self.0[0] * 1_000_000_000 + self.0[1]
    }
}

/// # Safety
/// The arguments must be valid for the call.
unsafe fn call<const N: usize>(number: usize, given: [usize; N]) -> isize {
    let [a, b, c, d, e, f] = core::array::from_fn(|index| given.get(index).copied().unwrap_or(0));
    // SAFETY: the caller vouches for the arguments.
    unsafe { syscall(number, a, b, c, d, e, f) }
}

fn address<T>(value: &T) -> usize {
    core::ptr::from_ref(value).expose_provenance()
}

fn address_mut<T>(value: &mut T) -> usize {
    core::ptr::from_mut(value).expose_provenance()
}

pub fn errno() -> c_int {
    // SAFETY: the pointer is this thread's own `errno`.
    unsafe { *__errno_location() }
}

pub fn set_errno(value: c_int) {
    // SAFETY: the pointer is this thread's own `errno`.
    unsafe { *__errno_location() = value }
}

/// Text formatted on the stack, cut off when full and always followed by a zero.
pub struct Text {
    bytes: [u8; 256],
    length: usize,
}

impl Text {
    pub fn new(text: fmt::Arguments) -> Self {
        let mut buffer = Self { bytes: [0; 256], length: 0 };
        let _ = buffer.write_fmt(text);
        buffer
    }

    pub fn as_c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.bytes).unwrap_or_default()
    }
}

impl Write for Text {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let count = text.len().min(self.bytes.len() - 1 - self.length);
        self.bytes[self.length..][..count].copy_from_slice(&text.as_bytes()[..count]);
        self.length += count;
        Ok(())
    }
}

/// The exit status after `complain`.
pub const COMPLAINED: u8 = 70;

/// Ends the worker for a reason that is no fault of the library.
pub fn complain(reason: fmt::Arguments) -> ! {
    let text = Text::new(format_args!("{reason}\n"));
    // SAFETY: the buffer holds `length` bytes.
    unsafe { call(arch::WRITE, [2, address(&text.bytes), text.length]) };
    exit(COMPLAINED.into())
}

pub fn fail(what: &str) -> ! {
    complain(format_args!("the worker could not {what} (errno {})", errno()))
}

const MAP_SHARED: usize = 1;
const MAP_PRIVATE_ANONYMOUS: usize = 0x22;
const MAP_FIXED: usize = 0x10;

/// # Safety
/// With `MAP_FIXED`, nothing may rely on what was at `at`.
unsafe fn map(at: usize, length: usize, access: Access, flags: usize, descriptor: isize) -> *mut u8 {
    // SAFETY: the caller vouches for the place.
    match unsafe { call(arch::MMAP, [at, length, access as usize, flags, descriptor as usize]) } {
        -1 => fail("map memory"),
        mapped => mapped as *mut u8,
    }
}

pub fn map_shared(descriptor: isize, length: usize) -> *mut u8 {
    // SAFETY: the kernel picks a free place.
    unsafe { map(0, length, Access::ReadWrite, MAP_SHARED, descriptor) }
}

/// Fresh zeroed memory, aligned to `GRANULE`, that is never given back.
pub fn reserve(length: usize, access: Access) -> usize {
    // SAFETY: the kernel picks a free place.
    (unsafe { map(0, length + GRANULE, access, MAP_PRIVATE_ANONYMOUS, -1) } as usize)
        .next_multiple_of(GRANULE)
}

/// As `reserve`, for memory that children share.
pub fn reserve_shared(length: usize, access: Access) -> usize {
    const MAP_SHARED_ANONYMOUS: usize = 0x21;
    // SAFETY: the kernel picks a free place.
    (unsafe { map(0, length + GRANULE, access, MAP_SHARED_ANONYMOUS, -1) } as usize).next_multiple_of(GRANULE)
}

/// Unmaps a range but keeps its addresses, so that nothing else can be mapped where a late access would go.
///
/// # Safety
/// The range must come from `reserve`, and the worker must have no references into it.
pub unsafe fn unmap(start: usize, length: usize) {
    // SAFETY: the caller vouches for the range.
    unsafe { map(start, length, Access::None, MAP_PRIVATE_ANONYMOUS | MAP_FIXED, -1) };
}

/// Replaces a range by memory that a fork does not copy: zeros, or a file's from an offset.
///
/// # Safety
/// As for `unmap`.
pub unsafe fn share(start: usize, length: usize, file: Option<(isize, usize)>) {
    const MAP_ANONYMOUS: usize = 0x20;
    let flags = MAP_SHARED | MAP_FIXED | if file.is_none() { MAP_ANONYMOUS } else { 0 };
    let (descriptor, offset) = file.unwrap_or((-1, 0));
    // SAFETY: the caller vouches for the range.
    if unsafe {
        call(arch::MMAP, [start, length, Access::ReadWrite as usize, flags, descriptor as usize, offset])
    } == -1
    {
        fail("map shared memory");
    }
}

/// # Safety
/// As for `unmap`.
pub unsafe fn protect(start: usize, length: usize, access: Access) {
    // SAFETY: the caller vouches for the range.
    if unsafe { call(arch::MPROTECT, [start, length, access as usize]) } != 0 {
        fail("change a page's protection");
    }
}

/// Reads as much of a file as fits. A file that cannot be read is empty.
pub fn read_file(path: &CStr, buffer: &mut [u8]) -> usize {
    const AT_FDCWD: usize = -100_isize as usize;
    let mut length = 0;
    // SAFETY: the path is a C string, and each read stays within the buffer.
    unsafe {
        let Ok(file) = usize::try_from(call(arch::OPENAT, [AT_FDCWD, path.as_ptr() as usize])) else {
            return 0;
        };
        while let count @ 1.. =
            call(arch::READ, [file, buffer.as_mut_ptr() as usize + length, buffer.len() - length])
        {
            length += count as usize;
        }
        call(arch::CLOSE, [file]);
    }
    length
}

/// FUTEX_PRIVATE_FLAG, unless `sleep_on` and `wake` have to work between processes.
static FUTEX_SCOPE: AtomicUsize = AtomicUsize::new(128);

pub fn share_futexes() {
    FUTEX_SCOPE.store(0, Relaxed);
}

/// Sleeps while `word` holds `expected`, for `timeout` nanoseconds at most. It may return early.
pub fn sleep_on(word: &AtomicU32, expected: u32, timeout: Option<u64>) {
    const WAIT: usize = 0;
    let timeout = timeout.map(Timespec::from_nanos);
    // SAFETY: the word and the timeout outlive the call.
    unsafe {
        call(
            arch::FUTEX,
            [
                address(word),
                WAIT | FUTEX_SCOPE.load(Relaxed),
                expected as usize,
                timeout.as_ref().map_or(0, address),
            ],
        )
    };
}

pub fn wake(word: &AtomicU32) {
    const WAKE: usize = 1;
    // SAFETY: a wake touches no memory.
    unsafe { call(arch::FUTEX, [address(word), WAKE | FUTEX_SCOPE.load(Relaxed), i32::MAX as usize]) };
}

pub fn wake_other_process(word: &AtomicU32) {
    // SAFETY: a wake touches no memory.
    unsafe { call(arch::FUTEX, [address(word), 1, 1]) };
}

pub fn nap(nanos: u64) {
    // SAFETY: the time outlives the call.
    unsafe { call(arch::NANOSLEEP, [address(&Timespec::from_nanos(nanos))]) };
}

pub fn yield_cpu() {
    // SAFETY: it takes no arguments.
    unsafe { call(arch::SCHED_YIELD, []) };
}

pub fn thread_id() -> u32 {
    // SAFETY: it takes no arguments.
    unsafe { call(arch::GETTID, []) as u32 }
}

pub fn process_id() -> u32 {
    // SAFETY: it takes no arguments.
    unsafe { call(arch::GETPID, []) as u32 }
}

pub fn signal_thread_of(pid: u32, tid: u32, signal: c_int) {
    // SAFETY: the target is in one of the worker's processes, which handle the signal.
    unsafe { call(arch::TGKILL, [pid as usize, tid as usize, signal as usize]) };
}

const KILL: c_int = 9;

/// Ends a child process, whatever it is doing, and collects it.
pub fn dispose_of_child(pid: u32) {
    signal_thread_of(pid, pid, KILL);
    collect_child(pid);
}

pub fn collect_child(pid: u32) {
    // SAFETY: it takes only numbers, and the child is ours until it has been waited for.
    unsafe { call(arch::WAIT4, [pid as usize]) };
}

/// Has the kernel kill a process, in place of the last one, when the harness ends. The worker's output is a pipe,
/// whose owner is signalled when it is closed or read, and the harness reads it only after the worker's end.
pub fn kill_when_output_closes(pid: u32) {
    const SETTINGS: [usize; 3] = [F_SETSIG, F_SETOWN, F_SETFL];
    const F_SETFL: usize = 4;
    const F_SETOWN: usize = 8;
    const F_SETSIG: usize = 10;
    const ASYNC_AND_NONBLOCK: usize = 0x2800;
    for (setting, value) in SETTINGS.into_iter().zip([KILL as usize, pid as usize, ASYNC_AND_NONBLOCK]) {
        // SAFETY: these take only numbers.
        if unsafe { call(arch::FCNTL, [2, setting, value]) } != 0 {
            return;
        }
    }
}

/// Has children stay until they are waited for, even if this process was started with SIGCHLD ignored.
pub fn keep_children() {
    const CHILD: usize = 17;
    // SAFETY: zeroes are the default action.
    unsafe { call(arch::RT_SIGACTION, [CHILD, address(&[0_u64; 4]), 0, 8]) };
}

/// Waits for a child to end. Gives its exit status, or the signal that killed it.
pub fn await_child(pid: u32) -> Result<u8, u8> {
    let mut status = 0_u32;
    // SAFETY: the kernel fills in `status`.
    if unsafe { call(arch::WAIT4, [pid as usize, address_mut(&mut status)]) } < 0 {
        fail("wait for its child");
    }
    if status & 0x7f == 0 { Ok((status >> 8) as u8) } else { Err(status as u8 & 0x7f) }
}

/// Has the kernel kill this process when its parent ends, which it may have done already.
pub fn die_with(parent: u32) {
    const PR_SET_PDEATHSIG: usize = 1;
    // SAFETY: both take only numbers.
    if unsafe {
        call(arch::PRCTL, [PR_SET_PDEATHSIG, KILL as usize]) != 0
            || call(arch::GETPPID, []) != parent as isize
    } {
        fail("tie a child to its parent");
    }
}

pub fn read_clock(clock: c_int) -> Timespec {
    let mut time = Timespec::from_nanos(0);
    // SAFETY: the kernel fills in `time`.
    unsafe { call(arch::CLOCK_GETTIME, [clock as usize, address_mut(&mut time)]) };
    time
}

/// Runs `body` with room in this frame for the handler of a fault, in case it overflows the stack.
#[inline(never)]
pub fn with_signal_stack<R>(body: impl FnOnce() -> R) -> R {
    const DISABLE: usize = 2;
    let mut room = core::mem::MaybeUninit::<[u8; GRANULE / 2]>::uninit();
    // SAFETY: these are a `stack_t`'s three words, and the room outlasts its use.
    let set = |stack: [usize; 3]| unsafe { call(arch::SIGALTSTACK, [address(&stack), 0]) };
    set([address_mut(&mut room), 0, GRANULE / 2]);
    let result = body();
    set([0, DISABLE, 0]);
    result
}

/// Naps of microseconds would otherwise be stretched by the default slack of 50. New threads inherit it.
pub fn sharpen_timers() {
    const PR_SET_TIMERSLACK: usize = 29;
    // SAFETY: it takes only numbers.
    unsafe { call(arch::PRCTL, [PR_SET_TIMERSLACK, 1000]) };
}

/// A bit for each CPU that the kernel can have.
type CpuMask = [u64; 128];

fn set_affinity(mask: &CpuMask) -> bool {
    // SAFETY: the mask is as long as stated.
    unsafe { call(arch::SCHED_SETAFFINITY, [0, size_of::<CpuMask>(), address(mask)]) == 0 }
}

pub fn bind_to_cpu(cpu: u16) {
    let mut mask = [0; _];
    mask[usize::from(cpu / 64)] = 1 << (cpu % 64);
    if !set_affinity(&mask) {
        fail("bind a thread to its CPU");
    }
}

pub fn current_cpu() -> u32 {
    let mut cpu = 0;
    // SAFETY: the kernel fills in `cpu`.
    unsafe { call(arch::GETCPU, [address_mut(&mut cpu)]) };
    cpu
}

/// Moves this thread off `cpu`, if it is allowed anywhere else, and leaves it free to move on.
pub fn leave_cpu(cpu: u32) {
    let mut allowed: CpuMask = [0; _];
    // SAFETY: the mask is as long as stated.
    unsafe { call(arch::SCHED_GETAFFINITY, [0, size_of::<CpuMask>(), address_mut(&mut allowed)]) };
    let mut elsewhere = allowed;
    elsewhere[cpu as usize / 64 % allowed.len()] &= !(1 << (cpu % 64));
    if set_affinity(&elsewhere) {
        set_affinity(&allowed);
    }
}

/// A one-shot timer that signals the thread that made it.
#[derive(Clone, Copy)]
pub struct Timer(c_int);

impl Timer {
    pub fn new(signal: c_int) -> Option<Self> {
        const MONOTONIC: usize = 1;
        const SIGEV_THREAD_ID: u32 = 4;
        let mut event = [0_u32; 16];
        event[2..5].copy_from_slice(&[signal as u32, SIGEV_THREAD_ID, thread_id()]);
        let mut id = 0;
        // SAFETY: `event` is laid out as a `sigevent`, and the kernel fills in `id`.
        (unsafe { call(arch::TIMER_CREATE, [MONOTONIC, address(&event), address_mut(&mut id)]) } == 0)
            .then_some(Self(id))
    }

    pub fn fire_in(self, nanos: u64) {
        let setting = [Timespec::from_nanos(0), Timespec::from_nanos(nanos)];
        // SAFETY: `setting` is laid out as an `itimerspec`.
        unsafe { call(arch::TIMER_SETTIME, [self.0 as usize, 0, address(&setting)]) };
    }
}
