//! Ends the program over a misuse. What is printed here must do when there is no harness.

use core::ffi::{CStr, c_int};
use core::fmt::{self, Write};
use core::mem::MaybeUninit;
use core::sync::atomic::{AtomicI32, Ordering};

use crate::evidence::{Call, Charge, Evidence, Misuse, PREFIX, STACK_BYTES};
use crate::object::Object;
use crate::system::{self, DlInfo};

unsafe extern "C" {
    safe fn abort() -> !;
}

#[unsafe(export_name = "lockrattle_misuse_v1")]
static mut EVIDENCE: MaybeUninit<Evidence<{ crate::MOST_CALLS }>> = MaybeUninit::zeroed();

/// The thread that is reporting.
static REPORTER: AtomicI32 = AtomicI32::new(0);

struct StandardError;

impl Write for StandardError {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        system::write_error(text.as_bytes());
        Ok(())
    }
}

/// `earlier` are the calls that made this one wrong.
#[cold]
#[inline(never)]
pub fn report(misuse: Misuse, object: Object, earlier: impl IntoIterator<Item = Call>) -> ! {
    let me = system::thread_id();
    match REPORTER.compare_exchange(0, me, Ordering::AcqRel, Ordering::Acquire) {
        Ok(_) => {
            // SAFETY: only the reporter gets here, and all zeroes is valid evidence.
            let evidence = unsafe { (&raw mut EVIDENCE).cast::<Evidence<{ crate::MOST_CALLS }>>().as_mut() };
            let Some(Evidence { charge, calls }) = evidence else { abort() };
            let count = calls.iter_mut().zip(earlier).map(|(kept, call)| *kept = call).count();
            *charge = Charge::new(misuse, object.primitive, object.address as u64, count);
            let _ = describe(misuse, object, &calls[..count], me);
        }
        Err(reporter) if reporter == me => {}
        // The reporter's abort ends this sleep, unless it needs a lock that this thread holds.
        Err(_) => system::sleep(2_000_000),
    }
    system::make_abort_fatal();
    abort()
}

fn describe(misuse: Misuse, object: Object, earlier: &[Call], me: i32) -> fmt::Result {
    let explanation = misuse.explanation(object.primitive);
    writeln!(StandardError, "{PREFIX}{misuse}: {explanation} ({:#x})", object.address)?;
    for call in earlier.iter().filter(|call| call.pc != 0) {
        match misuse {
            Misuse::LockOrder => {
                writeln!(StandardError, "  thread {} asked for {:#x} here:", call.thread, call.object)
            }
            _ => writeln!(StandardError, "  thread {} {} here:", call.thread, call.action()),
        }?;
        print_frame(call.pc as usize, "")?;
        let (words, _) = call.stack[..STACK_BYTES.min(call.length as usize)].as_chunks();
        for word in words.iter().map(|&word| usize::from_ne_bytes(word)).filter(|&word| follows_call(word)) {
            print_frame(word, "? ")?;
        }
    }
    writeln!(StandardError, "  thread {me} is here:")?;
    let mut frames = [0usize; 32];
    // SAFETY: this is `backtrace`'s signature. musl has none.
    let backtrace = unsafe { system::function::<extern "C" fn(*mut usize, c_int) -> c_int>(c"backtrace") };
    match backtrace.map_or(0, |backtrace| backtrace(frames.as_mut_ptr(), frames.len() as c_int)) {
        0 => scan_own_stack(),
        depth => frames.iter().take(depth as usize).try_for_each(|&frame| print_frame(frame, "")),
    }
}

fn scan_own_stack() -> fmt::Result {
    let marker = 0usize;
    (core::hint::black_box(&raw const marker) as usize..)
        .step_by(8)
        .take(1024)
        .take_while(|&address| system::is_readable(address))
        // SAFETY: the address is aligned and readable.
        .map(|address| unsafe { (address as *const usize).read_volatile() })
        .filter(|&word| follows_call(word))
        .try_for_each(|word| print_frame(word, "? "))
}

/// Whether a word on the stack looks like a return address.
fn follows_call(address: usize) -> bool {
    if address < 4096 || !system::is_readable(address - 8) {
        return false;
    }
    // SAFETY: the bytes are readable.
    let code = unsafe { ((address - 8) as *const [u8; 8]).read_volatile() };
    #[cfg(target_arch = "x86_64")]
    let is_call =
        code[3] == 0xe8 || [2, 5, 6].iter().any(|&at| code[at] == 0xff && code[at + 1] & 0x38 == 0x10);
    #[cfg(target_arch = "aarch64")]
    let is_call = code[7] & 0xfc == 0x94 || code[6..] == [0x3f, 0xd6];
    // `bl` or `bctrl`.
    #[cfg(target_arch = "powerpc64")]
    let is_call = (code[7] & 0xfc == 0x48 && code[4] & 3 == 1) || code[4..] == [0x21, 0x04, 0x80, 0x4e];
    is_call
}

/// Prints what `addr2line` needs. An address in no library, or in the guard itself, is left out.
fn print_frame(address: usize, doubt: &str) -> fmt::Result {
    let is_foreign = |place: &DlInfo| DlInfo::own().is_none_or(|own| own.base != place.base);
    let Some(place) = DlInfo::of(address).filter(is_foreign) else { return Ok(()) };
    let [file, symbol] = place.names().map(|name| name.map(CStr::to_str).and_then(Result::ok));
    let (file, symbol) = (file.unwrap_or("?"), symbol.unwrap_or(""));
    writeln!(StandardError, "    {doubt}{file}+{:#x} {symbol}", address - place.base)
}
