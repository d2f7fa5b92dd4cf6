//! The library under test.
//!
//! Tested functions are looked up by name at run time. A plain unversioned reference would bind to the
//! oldest version of a symbol, such as the obsolete condition variable.

use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::shared_page;
use crate::sys::{self, Timespec};
use crate::world::{Function, TlsLibrary};

unsafe extern "C" {
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
}

/// Any tested function. They take only integers and pointers, and ignore extra arguments.
pub type Entry = unsafe extern "C" fn(usize, usize, usize, usize) -> usize;

static ENTRIES: [AtomicUsize; Function::ALL.len()] = [const { AtomicUsize::new(0) }; Function::ALL.len()];
static PATHS: [AtomicUsize; TlsLibrary::ALL.len()] = [const { AtomicUsize::new(0) }; TlsLibrary::ALL.len()];
static CLOCK_GETTIME: AtomicUsize = AtomicUsize::new(0);
static PAGE_SIZE: AtomicUsize = AtomicUsize::new(sys::GRANULE);

fn look_up(name: &CStr) -> usize {
    // SAFETY: the name is a C string, and a null handle is RTLD_DEFAULT.
    unsafe { dlsym(core::ptr::null_mut(), name.as_ptr()) as usize }
}

/// Where the file that holds a function is loaded, or zero.
fn file_of(function: Function) -> usize {
    // SAFETY: this is the signature of `dladdr`, whose `Dl_info` is four pointers, and null is `None`.
    let dladdr = unsafe {
        core::mem::transmute::<usize, Option<extern "C" fn(usize, &mut [usize; 4]) -> c_int>>(look_up(
            c"dladdr",
        ))
    };
    let mut info = [0; 4];
    dladdr.map(|dladdr| dladdr(ENTRIES[function as usize].load(Relaxed), &mut info));
    info[1]
}

/// Finds every function and tells the harness where. A preload with locks of its own may lack the calls that
/// take a clock, and the libc's would then break those locks, so they count as absent.
pub fn resolve() {
    for (index, symbol) in shared_page().orders.symbols.iter().enumerate() {
        let address =
            CStr::from_bytes_until_nul(symbol).ok().filter(|name| !name.is_empty()).map_or(0, look_up);
        ENTRIES[index].store(address, Relaxed);
        shared_page().functions[index].store(address as u64, Relaxed);
    }
    for (timed, clocked) in Function::CLOCKED {
        if file_of(timed) != file_of(clocked) {
            ENTRIES[clocked as usize].store(0, Relaxed);
            shared_page().functions[clocked as usize].store(0, Relaxed);
        }
    }
    CLOCK_GETTIME.store(look_up(c"clock_gettime"), Relaxed);
    // SAFETY: this is the signature of `getpagesize`, and null is `None`.
    let get =
        unsafe { core::mem::transmute::<usize, Option<extern "C" fn() -> c_int>>(look_up(c"getpagesize")) };
    if let Some(get) = get {
        PAGE_SIZE.store(get() as usize, Relaxed);
    }
}

pub fn entry(function: Function) -> Option<Entry> {
    // SAFETY: the address is a function's, or zero for `None`.
    unsafe { core::mem::transmute::<usize, Option<Entry>>(ENTRIES[function as usize].load(Relaxed)) }
}

pub fn set_paths(paths: &[*const c_char]) {
    PATHS.iter().zip(paths).for_each(|(place, path)| place.store(*path as usize, Relaxed));
}

pub fn path(library: TlsLibrary) -> usize {
    PATHS[library as usize].load(Relaxed)
}

pub fn page_size() -> usize {
    PAGE_SIZE.load(Relaxed)
}

/// Nanoseconds on the monotonic clock.
pub fn now() -> u64 {
    read_clock(1)
}

/// Nanoseconds since 1970.
pub fn real_time() -> u64 {
    read_clock(0)
}

/// The library's reading needs no system call, but before glibc 2.17 it is in librt, which is not loaded.
fn read_clock(clock: c_int) -> u64 {
    type ClockGettime = extern "C" fn(c_int, &mut Timespec) -> c_int;
    // SAFETY: this is the signature of `clock_gettime`, and null is `None`.
    match unsafe { core::mem::transmute::<usize, Option<ClockGettime>>(CLOCK_GETTIME.load(Relaxed)) } {
        Some(get) => {
            let mut time = Timespec::from_nanos(0);
            get(clock, &mut time);
            time.nanos()
        }
        None => sys::read_clock(clock).nanos(),
    }
}
