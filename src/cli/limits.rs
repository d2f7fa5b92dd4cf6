//! Ends with a message, and not with a bare signal, when a resource limit stops the harness.

use std::io::{self, Write};
use std::sync::OnceLock;

use crate::record::exit;

/// The message, and the exit status.
static LAST_WORDS: OnceLock<(String, u8)> = OnceLock::new();

/// The limits on memory that are set, as `ulimit` has them.
fn memory_limits() -> Vec<String> {
    let describe = |(resource, flag, ample)| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: it only writes `limit`.
        unsafe { libc::getrlimit(resource, &mut limit) };
        (limit.rlim_cur < ample).then(|| format!("ulimit -{flag} {}", limit.rlim_cur >> 10))
    };
    [
        (libc::RLIMIT_DATA, 'd', libc::RLIM_INFINITY),
        (libc::RLIMIT_AS, 'v', libc::RLIM_INFINITY),
        (libc::RLIMIT_STACK, 's', 1 << 20),
    ]
    .into_iter()
    .filter_map(describe)
    .collect()
}

extern "C" fn out_of_memory(_: libc::c_int) {
    let (words, status) = LAST_WORDS.get().map_or(("", exit::UNDECIDED), |(words, status)| (words, *status));
    // SAFETY: both are async-signal-safe.
    unsafe {
        libc::write(libc::STDERR_FILENO, words.as_ptr().cast(), words.len());
        libc::_exit(status.into());
    }
}

/// The write then fails with an error. A handler, unlike ignoring the signal, is not passed on to programs.
extern "C" fn file_too_large(_: libc::c_int) {}

/// A failed allocation aborts in Rust and in C++, and may crash in C.
pub fn watch(status: u8) {
    let handle = |signal, handler: extern "C" fn(libc::c_int)| {
        // SAFETY: all zeros is a valid action, and the handlers are async-signal-safe.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            (action.sa_sigaction, action.sa_flags) = (handler as usize, libc::SA_ONSTACK);
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    };
    handle(libc::SIGXFSZ, file_too_large);
    let limits = memory_limits().join(" and ");
    if !limits.is_empty() {
        LAST_WORDS.get_or_init(|| {
            (format!("error: lockrattle stopped, most likely for lack of memory under {limits}\n"), status)
        });
        // The usual hook may need memory for a backtrace, and hang when that fails.
        std::panic::set_hook(Box::new(|panic| {
            let _ = writeln!(io::stderr(), "{panic}");
            out_of_memory(0);
        }));
        [libc::SIGABRT, libc::SIGSEGV, libc::SIGBUS]
            .into_iter()
            .for_each(|signal| handle(signal, out_of_memory));
    }
}

/// Whether an error comes from a limit, and so says nothing of the input.
pub fn is_cause_of(error: &anyhow::Error) -> bool {
    let numbers = [libc::EMFILE, libc::ENFILE, libc::EAGAIN];
    error.chain().filter_map(|cause| cause.downcast_ref::<io::Error>()).any(|cause| {
        cause.kind() == io::ErrorKind::OutOfMemory
            || cause.raw_os_error().is_some_and(|it| numbers.contains(&it))
    })
}
