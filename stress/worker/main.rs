//! The stress worker: one `no_std` program that runs under any C library's own loader.
//!
//! Its only argument is the number of the descriptor that holds the board.

#![no_std]
#![no_main]

#[macro_use]
#[path = "../numbered.rs"]
mod numbered;
#[path = "../board.rs"]
mod board;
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
mod arch;
mod damage;
mod leader;
mod library;
mod role;
mod rotation;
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

use board::{Board, Phase, Report};

static BOARD: AtomicPtr<Board> = AtomicPtr::new(core::ptr::null_mut());

fn board() -> &'static Board {
    // SAFETY: `main` maps the board before anything else runs, and it is never unmapped.
    unsafe { &*BOARD.load(Relaxed) }
}

/// # Safety
/// The arguments must be those of a C `main`.
#[unsafe(no_mangle)]
unsafe extern "C" fn main(count: c_int, arguments: *const *const c_char) -> c_int {
    // SAFETY: there are `count` arguments, and each is a C string.
    let argument = (count == 2).then(|| unsafe { CStr::from_ptr(*arguments.add(1)) });
    let Some(descriptor) = argument.and_then(|text| text.to_str().ok()?.parse().ok()) else {
        sys::fail("read its argument");
    };
    BOARD.store(sys::map_shared(descriptor, size_of::<Board>()).cast(), Relaxed);
    library::resolve();
    // SAFETY: the harness does not read the maps until the phase changes.
    let length = sys::read_file(c"/proc/self/maps", unsafe { &mut *board().maps.get() });
    board().maps_length.store(length as u32, Release);
    signals::install();
    announce(Phase::Running);
    team::run_all();
    finish(Phase::Finished)
}

fn announce(phase: Phase) {
    board().phase.fetch_max(phase as u32, Release);
    sys::wake_other_process(&board().phase);
}

fn finish(phase: Phase) -> ! {
    announce(phase);
    sys::exit(0)
}

/// Posts a finding after which no round can go on.
fn report_and_exit(report: &Report) -> ! {
    board().reports[report.kind as usize].post(report);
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
