//! A finding for people who have no lockrattle: a reproducer in C, and a bug report.

mod bug_report;
mod c_text;
mod reproducer;

pub use bug_report::bug_report;
pub use reproducer::reproducer;

use crate::record::CellRecord;
use crate::world::Kind;

/// Such as "glibc 2.36 x86_64, with model:late-read preloaded".
fn build(record: &CellRecord) -> String {
    let libc = format!("{} {} {}", record.libc.kind, record.libc.version, record.libc.arch);
    let preloads: Vec<&str> =
        record.preload.iter().map(|it| crate::support::text::last_component(it)).collect();
    if preloads.is_empty() { libc } else { format!("{libc}, with {} preloaded", preloads.join(" and ")) }
}

/// Why a workload's scenario is legal, given the kind of its finding and the call to blame.
fn legality(kind: Kind, function: Option<&str>) -> String {
    const ALWAYS: &str = "Each object is initialised before its use, and is used as POSIX allows. A thread may be \
                          preempted at any instruction, for any length of time.";
    let of_destroying = match function.unwrap_or_default() {
        _ if !matches!(kind, Kind::WriteAfterDestroy | Kind::ReadAfterDestroy) => return ALWAYS.into(),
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
