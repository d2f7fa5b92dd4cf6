//! The worker's signal handler: guard-page traps, the aims' interrupts, and crashes.

use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;

use crate::arch::Context;
use crate::shared_page::{Activity, Detector, NUDGE_SIGNAL, Report};
use crate::slot::{Slot, Trap};
use crate::sys::{self, Access};
use crate::thread::Thread;
use crate::world::{Function, Kind, Storage};
use crate::{aim, aliases, damage, library, shared_page, storage, suspension, team};

const INTERRUPT: c_int = 2;
const ILLEGAL_INSTRUCTION: c_int = 4;
const STEP: c_int = 5;
const ABORT: c_int = 6;
const BUS_ERROR: c_int = 7;
const ARITHMETIC: c_int = 8;
pub const TIMER: c_int = 10;
const FAULT: c_int = 11;
const TERMINATE: c_int = 15;
const HANG_UP: c_int = 1;

const VSYSCALL_PAGE: u64 = 0xffff_ffff_ff60_0000;

#[repr(C)]
struct SigAction {
    handler: usize,
    mask: [u64; 16],
    flags: c_int,
    restorer: usize,
}

#[repr(C)]
struct Info {
    _signal_and_error: [c_int; 2],
    /// Positive if the kernel raised the signal.
    code: c_int,
    /// The faulting address; for a signal that was sent, the sender's process id is in the low half.
    address: usize,
}

unsafe extern "C" {
    fn sigaction(signal: c_int, action: &SigAction, old: *mut SigAction) -> c_int;
}

pub fn install() {
    const IGNORE: usize = 1;
    const SIGINFO_AND_RESTART: c_int = 0x1000_0004;
    const ON_SIGNAL_STACK: c_int = 0x0800_0000;
    let handled = [
        ILLEGAL_INSTRUCTION,
        STEP,
        ABORT,
        BUS_ERROR,
        ARITHMETIC,
        TIMER,
        FAULT,
        NUDGE_SIGNAL,
        suspension::SIGNAL,
    ];
    let handled = handled.map(|signal| (signal, handle as *const () as usize));
    // These often go to the whole process group. The harness gets them too, and ends the worker in good order.
    let ignored = [INTERRUPT, TERMINATE, HANG_UP].map(|signal| (signal, IGNORE));
    // A timer must not start a hold inside another handler, which may have the slot's lock.
    let mut mask = [0; 16];
    mask[0] = 1 << (TIMER - 1);
    for (signal, handler) in handled.into_iter().chain(ignored) {
        let flags = SIGINFO_AND_RESTART | if signal == FAULT { ON_SIGNAL_STACK } else { 0 };
        let action = SigAction { handler, mask, flags, restorer: 0 };
        // SAFETY: `SigAction` is laid out as glibc's and musl's `struct sigaction`.
        if unsafe { sigaction(signal, &action, core::ptr::null_mut()) } != 0 {
            sys::fail("install a signal handler");
        }
    }
}

extern "C" fn handle(signal: c_int, info: &Info, context: *mut c_void) {
    const SINGLE_STEP: c_int = 2;
    // SAFETY: this is the running handler's own context.
    let mut context = unsafe { Context::new(context) };
    let errno = sys::errno();
    match (signal, team::current_thread()) {
        (NUDGE_SIGNAL, Some(thread)) => _ = thread.nudges.fetch_add(1, Relaxed),
        (TIMER, Some(thread)) => aim::on_timer(thread),
        (suspension::SIGNAL, Some(thread)) => suspension::on_signal(thread),
        (NUDGE_SIGNAL | TIMER, None) => {}
        // Stepping over a system call reports a breakpoint (1) instead.
        (STEP, Some(thread)) if (1..=SINGLE_STEP).contains(&info.code) => aim::on_step(thread, &mut context),
        (FAULT, Some(thread))
            if info.code > 0 && on_guard_page(thread, aliases::canonical(info.address), &mut context) => {}
        (_, thread) => crash(signal, info, &context, thread),
    }
    sys::set_errno(errno);
}

/// Deals with a fault on the object of this thread's releasing call. Says whether it was one.
fn on_guard_page(thread: &Thread, address: usize, context: &mut Context) -> bool {
    let (Some(slot), Activity::Calling(function)) = (thread.aiming.inside.get(), thread.status.activity())
    else {
        return false;
    };
    let trap =
        Trap { function, instruction: context.program_counter(), address, wrote: context.faulted_on_write() };
    if !slot.memory.get().storage.is_mapped() {
        // The allocator has given the freed block back to the kernel, so the call cannot go on.
        if !slot.is_live() && slot.object().contains(&address) {
            crate::report_and_exit(&thread.with_parameters(damage::from_trap(slot, trap)));
        }
        return false;
    }
    if address.wrapping_sub(slot.pages.get()) >= 2 * library::page_size() {
        return false;
    }
    if slot.is_live() {
        let straddling = aim::is_straddling(thread, slot);
        if straddling {
            aim::on_straddle_fault(thread, slot, address, context);
        }
        return straddling;
    }
    slot.with_lock(|| note_late_access(thread, slot, trap));
    true
}

/// Lets the call go on, first with the page read-only. A call that reads and then writes thus traps
/// again, and is charged with the write.
fn note_late_access(thread: &Thread, slot: &Slot, mut trap: Trap) {
    match slot.trap.get() {
        None => {
            if slot.memory.get().storage == Storage::Unmapped {
                storage::protect(slot, Access::ReadWrite);
                damage::paint_margins(slot);
                damage::paint_sentinel(slot);
            }
            storage::protect(slot, if trap.wrote { Access::ReadWrite } else { Access::Read });
            shared_page().suspect.post(&thread.with_parameters(damage::from_trap(slot, trap)));
            slot.trap.set(Some(trap));
            slot.trapped_role.set(thread.role);
        }
        Some(first) if first.wrote => {}
        // Another thread's read may have faulted before the page became readable. It simply tries again.
        Some(_) if !trap.wrote && slot.trapped_role.replace(thread.role) != thread.role => {}
        Some(_) => {
            trap.wrote = true;
            storage::protect(slot, Access::ReadWrite);
            slot.trap.set(Some(trap));
        }
    }
}

fn crash(signal: c_int, info: &Info, context: &Context, thread: Option<&Thread>) -> ! {
    let function = match thread.map(|thread| thread.status.activity()) {
        Some(Activity::Calling(function)) => Some(function),
        _ => thread.and_then(|thread| thread.created.call()),
    };
    if thread.and_then(|thread| thread.aiming.inside.get()).is_some_and(|slot| slot.straddled.get()) {
        sys::complain(format_args!("the library got signal {signal} while its object was straddled"));
    }
    if cfg!(target_arch = "x86_64") && context.program_counter() >> 12 == VSYSCALL_PAGE >> 12 {
        sys::complain(format_args!(
            "the library needs the vsyscall page, which this kernel was booted without"
        ));
    }
    let kind = match signal {
        ABORT if matches!(function, Some(Function::Malloc | Function::Free)) => Kind::HeapCorruption,
        ABORT => Kind::Abort,
        ILLEGAL_INSTRUCTION => Kind::IllegalInstruction,
        _ => Kind::Crash,
    };
    // A signal that another process sent is no evidence against the library.
    let function = function.filter(|_| info.code > 0 || info.address as u32 == sys::process_id());
    let report = Report {
        signal,
        instruction_address: context.program_counter(),
        fault_address: if info.code > 0 { info.address as u64 } else { 0 },
        ..Report::new(kind, Detector::Signal, function)
    };
    crate::report_and_exit(&thread.map_or(report, |thread| thread.with_parameters(report)))
}
