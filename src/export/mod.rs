//! A finding for people who have no lockrattle: a reproducer in C, and why its scenario is legal.

mod c_text;
mod reproducer;

pub use reproducer::reproducer;

use crate::record::Finding;
use crate::world::Kind;

/// Why a workload's scenario is legal.
pub fn legality(finding: &Finding) -> String {
    const ALWAYS: &str = "Each object is initialised before its use, and is used as POSIX allows. A thread may be \
                          preempted at any instruction, for any length of time.";
    let of_destroying = match finding.function.as_deref().unwrap_or_default() {
        _ if !matches!(finding.kind, Kind::WriteAfterDestroy | Kind::ReadAfterDestroy) => {
            return ALWAYS.into();
        }
        name if name.starts_with("pthread_mutex") => {
            "POSIX lets a mutex be destroyed as soon as it is unlocked, even if another thread's unlock has not \
             returned (pthread_mutex_destroy, Rationale)."
        }
        name if name.starts_with("pthread_rwlock") || name.starts_with("pthread_spin") => {
            "When the lock is destroyed, nobody holds it or wants it, though another thread's call has not returned. \
             POSIX allows that in so many words only for mutexes, so this rests on the analogy."
        }
        _ => "POSIX lets the object be destroyed once no thread is blocked on it, and none is.",
    };
    format!("{ALWAYS} {of_destroying}")
}
