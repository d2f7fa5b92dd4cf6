//! The catalogue's entries.

use super::sign::Sign;
use crate::libc::Flavour;
use crate::world::{Function, Kind};

pub struct Bug {
    pub flavour: Flavour,
    /// As it is cited, such as `glibc bug 20822`.
    pub name: &'static str,
    pub link: &'static str,
    pub fixed_in: &'static str,
    pub sign: Sign,
    pub remark: Option<&'static str>,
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

const DESTROY_LATER: Option<&str> =
    Some("To avoid it, destroy the object only once every call on it has returned.");

const NO_ELISION: Option<&str> =
    Some("To avoid it, switch elision off, or give the mutex the type PTHREAD_MUTEX_NORMAL.");

const OVERTAKEN_WRITER: Sign = Sign::Stuck("rwlock-overtaken-writer", Function::RwlockRdlock);

const NO_SUCH_THREAD: Sign = Sign::Fails("thread-kill-exited", &[Kind::WrongResult], &[Function::ThreadKill]);

/// What POSIX has to say for any library that shows the sign.
pub const EXCUSES: &[(Sign, &str)] = &[
    (OVERTAKEN_WRITER, "POSIX permits this: a reader may queue behind a waiting writer."),
    (
        Sign::Fails("mutex-elided-trylock", &[Kind::Exclusion], &[Function::MutexTrylock]),
        "POSIX permits this if the library's default mutex is meant to be recursive.",
    ),
    (
        NO_SUCH_THREAD,
        "POSIX.1-2001 permitted this ESRCH; later editions do not. Take it to mean that the thread has exited.",
    ),
];

pub const BUGS: &[Bug] = &[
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
    glibc!(14958, "2.22", OVERTAKEN_WRITER, None),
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
        Sign::Fails("robust-dead-owner", Kind::STUCK, &[Function::MutexLock, Function::MutexTimedlock]),
        None
    ),
    glibc!(
        23275,
        "2.29",
        Sign::Elided(&Sign::Fails(
            "mutex-first-lock",
            &[Kind::WrongResult, Kind::Abort],
            &[Function::MutexDestroy, Function::MutexLock]
        )),
        NO_ELISION
    ),
    glibc!(
        16657,
        "2.21",
        Sign::Elided(&Sign::Fails("mutex-elided-trylock", &[Kind::WrongResult], &[Function::MutexDestroy])),
        NO_ELISION
    ),
    glibc!(19193, "2.35", NO_SUCH_THREAD, None),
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

/// A fault of glibc that has no upstream report that we know of. docs/generated.md explains each.
pub struct Discovery {
    pub what: &'static str,
    pub sign: Sign,
    pub avoid_by: &'static str,
}

pub const DISCOVERIES: &[Discovery] = &[
    Discovery {
        what: "the spin after a time-out, which Debian 12's ppc64le glibc has",
        sign: Sign::Standing(&[&["is spinning in pthread_rwlock_timed", "reads nothing that could end it"]]),
        avoid_by: "use no timed function on an rwlock",
    },
    Discovery {
        what: "the write by a reader's delayed unlock, which glibc 2.28 to 2.43 have",
        sign: Sign::Late(Function::RwlockUnlock, &[8]),
        avoid_by: "use the default kind of rwlock, or destroy it only once every unlock has returned",
    },
    Discovery {
        what: "the hang after a reader's delayed unlock, which glibc 2.28 to 2.43 have",
        sign: Sign::With(
            &[("type", &["prefer-writer"]), ("acquire", &["expiring", "mixed"])],
            &Sign::Fails(
                "rwlock-contend",
                Kind::STUCK,
                &[Function::RwlockRdlock, Function::RwlockTimedrdlock],
            ),
        ),
        avoid_by: "use the default kind of rwlock",
    },
    Discovery {
        what: "the destroy that waits for a priority-inheriting mutex, which x86-64 glibc 2.12 and 2.17 have",
        sign: Sign::Standing(&[
            &["is asleep in pthread_cond_destroy"],
            // Only the kernel's protocol for priority inheritance sets the top bit.
            &["is asleep in pthread_cond_", "on __lock of the mutex, which holds 0x8"],
        ]),
        avoid_by: "unlock the mutex before destroying the condition variable",
    },
];
