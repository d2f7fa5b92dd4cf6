//! The stress worker: one `no_std` program that runs under any C library's own loader.
//!
//! Its first argument is the number of the descriptor that holds the shared page. Any others are the path of
//! each `TlsLibrary`.

#![no_std]
#![no_main]

#[macro_use]
#[path = "../numbered.rs"]
mod numbered;
#[path = "../shared_page.rs"]
mod shared_page;
#[path = "../system_calls.rs"]
mod system_calls;
// Descriptions in these are only for the harness.
#[allow(dead_code)]
#[path = "../tuning.rs"]
mod tuning;
#[allow(dead_code, unused_imports)]
#[path = "../workloads/mod.rs"]
mod workloads;
#[allow(dead_code, unused_imports)]
#[path = "../world/mod.rs"]
mod world;

mod aim;
mod aliases;
mod arch;
mod created;
mod damage;
mod leader;
mod library;
mod processes;
mod role;
mod rotation;
mod round_process;
mod signals;
mod slot;
mod storage;
mod suspension;
mod sys;
mod team;
mod thread;
mod throughput;
mod watch;

use core::ffi::{CStr, c_char, c_int};
use core::sync::atomic::{AtomicPtr, Ordering::*};

use shared_page::{Phase, Report, SharedPage};

static SHARED_PAGE: AtomicPtr<SharedPage> = AtomicPtr::new(core::ptr::null_mut());

fn shared_page() -> &'static SharedPage {
    // SAFETY: `main` maps the shared page before anything else runs, and it is never unmapped.
    unsafe { &*SHARED_PAGE.load(Relaxed) }
}

fn workload() -> &'static workloads::Workload {
    workloads::ALL[shared_page().orders.workload as usize]
}

/// # Safety
/// The arguments must be those of a C `main`.
#[unsafe(no_mangle)]
unsafe extern "C" fn main(count: c_int, arguments: *const *const c_char) -> c_int {
    // SAFETY: there are `count` arguments.
    let arguments = unsafe { core::slice::from_raw_parts(arguments, count as usize) };
    // SAFETY: each is a C string.
    let argument = arguments.get(1).map(|text| unsafe { CStr::from_ptr(*text) });
    let Some(descriptor) = argument.and_then(|text| text.to_str().ok()?.parse().ok()) else {
        sys::fail("read its argument");
    };
    SHARED_PAGE.store(sys::map_shared(descriptor, size_of::<SharedPage>()).cast(), Relaxed);
    library::resolve();
    library::set_paths(&arguments[2..]);
    // SAFETY: the harness does not read the maps until the phase changes.
    let length = sys::read_file(c"/proc/self/maps", unsafe { &mut *shared_page().maps.get() });
    shared_page().maps_length.store(length as u32, Release);
    signals::install();
    if processes::are_several() {
        sys::share_futexes();
        sys::keep_children();
        aliases::prepare(descriptor, shared_page().orders.threads);
    }
    announce(Phase::Running);
    team::run_all();
    finish(Phase::Finished)
}

fn announce(phase: Phase) {
    shared_page().phase.fetch_max(phase as u32, Release);
    sys::wake_other_process(&shared_page().phase);
}

fn finish(phase: Phase) -> ! {
    announce(phase);
    sys::exit(0)
}

/// Posts a finding after which no round can go on.
fn report_and_exit(report: &Report) -> ! {
    round_process::hand_in(report);
    shared_page().post(report, true);
    // An exit would give up robust mutexes, and the other processes would report that next.
    while processes::are_several() {
        announce(Phase::Reported);
        sys::nap(1000 * sys::MILLISECOND);
    }
    finish(Phase::Reported)
}

// Start files from before glibc 2.34 want these from a static library that is not linked.
#[unsafe(no_mangle)]
extern "C" fn __libc_csu_init() {}
#[unsafe(no_mangle)]
extern "C" fn __libc_csu_fini() {}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    sys::complain(format_args!("the worker {info}"))
}
