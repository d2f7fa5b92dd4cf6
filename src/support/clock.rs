//! Time as a run counts it, and the signals that stop or pause a run.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGCONT, SIGHUP, SIGINT, SIGTERM};
use signal_hook::flag;

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static CONTINUED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// The running time at the last reading, and when that was.
static RUNNING: LazyLock<Mutex<(Duration, Instant)>> =
    LazyLock::new(|| Mutex::new((Duration::ZERO, Instant::now())));

/// Makes Ctrl-C, SIGTERM and SIGHUP ask the run to stop, and keeps time spent under Ctrl-Z off the clock.
pub fn handle_signals() -> std::io::Result<()> {
    for signal in [SIGINT, SIGTERM] {
        flag::register(signal, Arc::clone(&INTERRUPTED))?;
    }
    // Under `nohup` a hang-up must stay ignored.
    if !is_ignored(SIGHUP) {
        flag::register(SIGHUP, Arc::clone(&INTERRUPTED))?;
    }
    flag::register(SIGCONT, Arc::clone(&CONTINUED)).map(drop)
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: with no new action, sigaction only fills in the zeroed struct that it is given.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// Whether the user has asked the run to stop.
pub fn interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

/// Engines read the clock often, so dropping the whole interval that held a stop loses little.
fn running_time() -> Duration {
    let mut guard = RUNNING.lock().unwrap_or_else(PoisonError::into_inner);
    let (total, last_read) = &mut *guard;
    let now = Instant::now();
    if !CONTINUED.swap(false, Ordering::Relaxed) {
        *total += now - *last_read;
    }
    *last_read = now;
    *total
}

/// Measures the time for which the process has not been stopped.
#[derive(Clone, Copy, Debug)]
pub struct Stopwatch(Duration);

impl Stopwatch {
    pub fn start() -> Self {
        Self(running_time())
    }

    pub fn elapsed(&self) -> Duration {
        running_time().saturating_sub(self.0)
    }
}
