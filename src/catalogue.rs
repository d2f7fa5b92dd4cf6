//! Known upstream bugs, and which of them a finding looks like.
//!
//! A match rests on the evidence alone and never on a version, because vendors backport both fixes and bugs.

use crate::generated;
use crate::libc::Flavour;
use crate::record::{CellRecord, Finding};
use crate::world::{Function, Kind};

struct Bug {
    flavour: Flavour,
    /// As it is cited, such as `glibc bug 20822`.
    name: &'static str,
    link: &'static str,
    fixed_in: &'static str,
    sign: Sign,
    remark: Option<&'static str>,
}

/// What a finding must show.
enum Sign {
    /// A late access by this function, at one of these offsets.
    Late(Function, &'static [i64]),
    /// The workload that was written for the bug is stuck in this function, or a generated program is
    /// stuck in that workload's scenario.
    Stuck(&'static str, Function),
    /// The workload that was written for the bug has a finding of one of these kinds, in one of these functions.
    Fails(&'static str, &'static [Kind], &'static [Function]),
    /// The same, with elision at work.
    FailsElided(&'static str, &'static [Kind], &'static [Function]),
}

macro_rules! glibc {
    ($number:literal, $fixed_in:literal, $sign:expr, $remark:expr) => {
        Bug {
            flavour: Flavour::Glibc,
            name: concat!("glibc bug ", $number),
            link: concat!("https://sourceware.org/bugzilla/show_bug.cgi?id=", $number),
            fixed_in: $fixed_in,
            sign: $sign,
            remark: $remark,
        }
    };
}

const STUCK: &[Kind] = &[Kind::LostWakeup, Kind::Deadlock];

const DESTROY_LATER: Option<&str> =
    Some("To avoid it, destroy the object only once every call on it has returned.");

const NO_ELISION: Option<&str> =
    Some("To avoid it, switch elision off, or give the mutex the type PTHREAD_MUTEX_NORMAL.");

const BUGS: &[Bug] = &[
    glibc!(20822, "2.25", Sign::Late(Function::MutexUnlock, &[22]), NO_ELISION),
    glibc!(13690, "2.23", Sign::Late(Function::MutexUnlock, &[16]), DESTROY_LATER),
    glibc!(12674, "2.21", Sign::Late(Function::SemPost, &[4, 8]), DESTROY_LATER),
    glibc!(13065, "2.23", Sign::Late(Function::BarrierWait, &[16]), DESTROY_LATER),
    Bug {
        flavour: Flavour::Glibc,
        name: "glibc's old rwlock unlock bug",
        link: "https://sourceware.org/git/?p=glibc.git;a=commit;h=a2f0363f81",
        fixed_in: "2.22 (2.23 outside x86)",
        sign: Sign::Late(Function::RwlockUnlock, &[28]),
        remark: Some("POSIX allows such an early destroy in so many words only for mutexes."),
    },
    glibc!(
        25847,
        "2.41",
        Sign::Stuck("cond-lost-wakeup", Function::CondWait),
        Some("Broadcasts and timed waits mask it.")
    ),
    glibc!(13165, "2.25", Sign::Stuck("cond-stolen-signal", Function::CondWait), None),
    glibc!(
        14958,
        "2.22",
        Sign::Stuck("rwlock-overtaken-writer", Function::RwlockRdlock),
        Some("POSIX permits this: a reader may queue behind a waiting writer.")
    ),
    glibc!(18324, "2.22", Sign::Stuck("rwlock-expired-writer", Function::RwlockRdlock), None),
    glibc!(
        23844,
        "2.30",
        Sign::Stuck("rwlock-trylock-stall", Function::RwlockRdlock),
        Some("To avoid it, use no try function on an rwlock that others wait for.")
    ),
    glibc!(
        23861,
        "2.29",
        Sign::Stuck("rwlock-prefer-writer", Function::RwlockRdlock),
        Some("To avoid it, use the default kind of rwlock.")
    ),
    glibc!(
        20973,
        "2.25",
        Sign::Fails("robust-dead-owner", STUCK, &[Function::MutexLock, Function::MutexTimedlock]),
        None
    ),
    glibc!(
        23275,
        "2.29",
        Sign::FailsElided(
            "mutex-first-lock",
            &[Kind::WrongResult, Kind::Abort],
            &[Function::MutexDestroy, Function::MutexLock]
        ),
        NO_ELISION
    ),
    glibc!(
        16657,
        "2.21",
        Sign::FailsElided("mutex-elided-trylock", &[Kind::WrongResult], &[Function::MutexDestroy]),
        NO_ELISION
    ),
    glibc!(
        19193,
        "2.35",
        Sign::Fails("thread-kill-exited", &[Kind::WrongResult], &[Function::ThreadKill]),
        Some(
            "POSIX.1-2001 permitted this ESRCH; later editions do not. Take it to mean that the thread has exited."
        )
    ),
    glibc!(
        12889,
        "2.35",
        Sign::Fails("thread-kill-recycled", &[Kind::WrongResult], &[Function::ThreadKill]),
        Some("To avoid it, keep a thread from exiting while another signals it.")
    ),
    glibc!(
        19951,
        "2.43",
        Sign::Fails("thread-detach-exiting", &[Kind::Crash], &[Function::ThreadDetach]),
        Some("To avoid it, create the thread detached, or have it detach itself.")
    ),
    glibc!(
        19431,
        "2.24",
        Sign::Stuck("fork-stdio-deadlock", Function::Fork),
        Some("To avoid it, flush streams by name instead of with fflush(NULL).")
    ),
    Bug {
        flavour: Flavour::Musl,
        name: "musl's skipped semaphore wake-up",
        link: "https://git.musl-libc.org/cgit/musl/commit/?id=882aedf6a1",
        fixed_in: "the first release after 1.2.5",
        sign: Sign::Stuck("sem-held-post", Function::SemWait),
        remark: Some("The waiter does wake once the held post goes on."),
    },
    Bug {
        flavour: Flavour::Musl,
        name: "musl's lost semaphore wake-up",
        link: "https://git.musl-libc.org/cgit/musl/commit/?id=159d1f6c02",
        fixed_in: "1.2.4",
        sign: Sign::Stuck("sem-stale-post", Function::SemWait),
        remark: None,
    },
];

impl Sign {
    fn fits(&self, record: &CellRecord, finding: &Finding) -> bool {
        let is_in = |function: &Function| finding.function.as_deref() == Some(function.name());
        // Such evidence shows no guilty instruction, so under a preload it may as well be the preload's.
        let is_of = |workload: &str, kinds: &[Kind]| {
            record.workload == workload && record.preload.is_empty() && kinds.contains(&finding.kind)
        };
        match self {
            Self::Late(function, offsets) => {
                matches!(finding.kind, Kind::ReadAfterDestroy | Kind::WriteAfterDestroy)
                    && is_in(function)
                    && finding.offset.is_some_and(|offset| offsets.contains(&offset))
            }
            Self::Stuck(workload, _) if generated::scenario_of(record, finding) == Some(workload) => {
                is_of(&record.workload, STUCK)
            }
            Self::Stuck(workload, function) => {
                is_of(workload, STUCK)
                    && (is_in(function)
                        || finding.stuck.iter().any(|stuck| stuck.state.contains(function.name())))
            }
            Self::Fails(workload, kinds, functions) => is_of(workload, kinds) && functions.iter().any(is_in),
            Self::FailsElided(workload, kinds, functions) => {
                record.outcome.elision_active && is_of(workload, kinds) && functions.iter().any(is_in)
            }
        }
    }
}

/// Tells each of a workload's findings which known bug it looks like, if any.
pub fn annotate(record: &mut CellRecord) {
    let mut findings = std::mem::take(&mut record.outcome.findings);
    for finding in &mut findings {
        match BUGS.iter().find(|bug| bug.flavour == record.libc.kind && bug.sign.fits(record, finding)) {
            Some(Bug { name, link, fixed_in, remark, .. }) => {
                finding.known_bug = Some((*name).into());
                finding.hints.push(format!("Looks like {name}, fixed in {fixed_in}: {link}"));
                finding.hints.extend(remark.map(Into::into));
            }
            None => finding.hints.push("This is not one of the bugs that lockrattle knows.".into()),
        }
    }
    record.outcome.findings = findings;
}
