//! The catalogue's entries.

use super::symptom::Symptom;
use crate::evidence::{Futex, Loop, Missing, State, Word};
use crate::generated::{has_inheriting_mutex, owner_dies_under_inheritance, preferred_writer_expires};
use crate::libc::Flavour;
use crate::workloads::*;
use crate::world::{Errno, Function, Kind, Primitive, Violation};

pub struct Bug {
    pub flavour: Flavour,
    /// As it is cited, such as `glibc bug 20822`.
    pub name: &'static str,
    pub source: Source,
    pub symptom: Symptom,
    pub remark: Option<&'static str>,
}

/// Who knows of a bug.
pub enum Source {
    Upstream {
        link: &'static str,
        fixed_in: &'static str,
    },
    /// Only this project does. Its names, from `LR-1` on, are never changed or reused.
    Ours {
        what: &'static str,
        seen_in: &'static str,
    },
}

macro_rules! glibc {
    ($number:literal, $fixed_in:literal, $symptom:expr, $remark:expr) => {
        Bug {
            flavour: Flavour::Glibc,
            name: concat!("glibc bug ", $number),
            source: Source::Upstream {
                link: concat!("https://sourceware.org/bugzilla/show_bug.cgi?id=", $number),
                fixed_in: $fixed_in,
            },
            symptom: $symptom,
            remark: $remark,
        }
    };
}

const DESTROY_LATER: Option<&str> =
    Some("To avoid it, destroy the object only once every call on it has returned.");

const NO_ELISION: Option<&str> =
    Some("To avoid it, switch elision off, or give the mutex the type PTHREAD_MUTEX_NORMAL.");

const NO_INHERITANCE: Option<&str> = Some("To avoid it, cancel no waiter whose mutex inherits priorities.");

const OVERTAKEN_WRITER: Symptom = Symptom::Stuck(&rwlock_overtaken_writer::WORKLOAD, Function::RwlockRdlock);

const NO_SUCH_THREAD: Symptom =
    Symptom::Fails(&thread_kill_exited::WORKLOAD, &[Kind::WrongResult], &[Function::ThreadKill]);

/// The loader's assertions end the process.
const LOADER_RACE: Symptom = Symptom::Any(&[
    Symptom::Ends(&dlopen_tls::WORKLOAD),
    Symptom::Fails(&dlopen_tls::WORKLOAD, &[Kind::Crash], &[Function::ThreadCreate, Function::TlsGetAddr]),
]);

const WRONG_DESTRUCTOR: Symptom = Symptom::Any(&[
    Symptom::Fails(&thread_keys::WORKLOAD, &[Kind::WrongResult], &[Function::ThreadExit]),
    Symptom::Fails(&thread_exit::WORKLOAD, &[Kind::WrongResult], &[Function::ThreadExit]),
]);

const INHERITED_ROBUST_LIST: Symptom =
    Symptom::Fails(&fork_robust::WORKLOAD, &[Kind::WriteAfterDestroy, Kind::Crash], &[Function::MutexLock]);

const FORK_WITHOUT_ROBUST_MUTEX: Option<&str> = Some("To avoid it, hold no robust mutex across a fork.");

const STRANDED_BY_UNRECOVERABLE: Symptom = Symptom::Fails(
    &robust_unrecoverable::WORKLOAD,
    Kind::STUCK,
    &[Function::MutexLock, Function::MutexTimedlock, Function::CondWait],
);

const TAKEOVER: &[Function] = &[
    Function::MutexLock,
    Function::MutexTrylock,
    Function::MutexTimedlock,
    Function::MutexClocklock,
    Function::MutexConsistent,
    Function::MutexUnlock,
];

const ALWAYS_CONSISTENT: Option<&str> =
    Some("To avoid it, call pthread_mutex_consistent after every EOWNERDEAD.");

/// What POSIX has to say for any library that shows the symptom.
pub const EXCUSES: &[(Symptom, &str)] = &[
    (OVERTAKEN_WRITER, "POSIX permits this: a reader may queue behind a waiting writer."),
    (
        Symptom::Fails(&mutex_elided_trylock::WORKLOAD, &[Kind::Exclusion], &[Function::MutexTrylock]),
        "POSIX permits this if the library's default mutex is meant to be recursive.",
    ),
    (
        NO_SUCH_THREAD,
        "POSIX.1-2001 permitted this ESRCH; later editions do not. Take it to mean that the thread has exited.",
    ),
];

/// The first that fits is named. A bug with several symptoms has an entry for each.
pub const BUGS: &[Bug] = &[
    glibc!(20822, "2.25", Symptom::Late(Function::MutexUnlock, &[22]), NO_ELISION),
    Bug {
        flavour: Flavour::Glibc,
        name: "LR-12",
        source: Source::Ours {
            what: "the part of bug 13690 that priority-protect mutexes still have",
            seen_in: "glibc 2.12 to 2.43",
        },
        symptom: Symptom::Fails(
            &mutex_ceiling_destroy::WORKLOAD,
            &[Kind::ReadAfterDestroy],
            &[Function::MutexUnlock],
        ),
        remark: DESTROY_LATER,
    },
    glibc!(13690, "2.23", Symptom::Late(Function::MutexUnlock, &[16]), DESTROY_LATER),
    glibc!(12674, "2.21", Symptom::Late(Function::SemPost, &[4, 8]), DESTROY_LATER),
    glibc!(13065, "2.23", Symptom::Late(Function::BarrierWait, &[16]), DESTROY_LATER),
    Bug {
        flavour: Flavour::Glibc,
        name: "glibc's old rwlock unlock bug",
        source: Source::Upstream {
            link: "https://sourceware.org/git/?p=glibc.git;a=commit;h=a2f0363f81",
            fixed_in: "2.22 (2.23 outside x86)",
        },
        symptom: Symptom::Late(Function::RwlockUnlock, &[28]),
        remark: Some("POSIX allows such an early destroy in so many words only for mutexes."),
    },
    // Whoever else is stuck is waiting for the spinner, so this comes before the other hangs.
    Bug {
        flavour: Flavour::Glibc,
        name: "LR-3",
        source: Source::Ours { what: "the spin after a time-out", seen_in: "Debian 12's glibc for ppc64le" },
        symptom: Symptom::Threads(&[spins_blindly_in_a_timed_rwlock_call]),
        remark: Some("To avoid it, use no timed function on an rwlock."),
    },
    Bug {
        flavour: Flavour::Glibc,
        name: "LR-16",
        source: Source::Ours {
            what: "the signal whose wake-up goes to a later waiter",
            seen_in: "glibc 2.41 and 2.43, and in backports of the fix for bug 25847",
        },
        symptom: Symptom::Any(&[
            Symptom::Lacks(Missing::StolenWake, &Symptom::Threads(&[sleeps_on_g_signals])),
            Symptom::Lacks(Missing::Wake, &Symptom::Stuck(&cond_delayed_wake::WORKLOAD, Function::CondWait)),
        ]),
        remark: Some(
            "On Linux, the later waiter needs a higher real-time priority. To avoid it, signal with the mutex held.",
        ),
    },
    glibc!(
        25847,
        "2.41",
        Symptom::Lacks(Missing::Unknown, &Symptom::Stuck(&cond_lost_wakeup::WORKLOAD, Function::CondWait)),
        Some("Broadcasts and timed waits mask it.")
    ),
    glibc!(13165, "2.25", Symptom::Stuck(&cond_stolen_signal::WORKLOAD, Function::CondWait), None),
    glibc!(14958, "2.22", OVERTAKEN_WRITER, None),
    glibc!(
        18324,
        "2.22",
        Symptom::Any(&[
            Symptom::Stuck(&rwlock_expired_writer::WORKLOAD, Function::RwlockRdlock),
            Symptom::Stuck(&rwlock_expiring::WORKLOAD, Function::RwlockRdlock)
        ]),
        None
    ),
    glibc!(
        23844,
        "2.30",
        Symptom::Stuck(&rwlock_trylock_stall::WORKLOAD, Function::RwlockRdlock),
        Some("To avoid it, use no try function on an rwlock that others wait for.")
    ),
    glibc!(
        23861,
        "2.29",
        Symptom::Stuck(&rwlock_prefer_writer::WORKLOAD, Function::RwlockRdlock),
        Some("To avoid it, use the default kind of rwlock.")
    ),
    glibc!(
        20973,
        "2.25",
        Symptom::Fails(
            &robust_dead_owner::WORKLOAD,
            Kind::STUCK,
            &[Function::MutexLock, Function::MutexTimedlock]
        ),
        None
    ),
    glibc!(
        23275,
        "2.29",
        Symptom::Elided(&Symptom::Fails(
            &mutex_first_lock::WORKLOAD,
            &[Kind::WrongResult, Kind::Abort],
            &[Function::MutexDestroy, Function::MutexLock]
        )),
        NO_ELISION
    ),
    glibc!(
        16657,
        "2.21",
        Symptom::Elided(&Symptom::Fails(
            &mutex_elided_trylock::WORKLOAD,
            &[Kind::WrongResult],
            &[Function::MutexDestroy]
        )),
        NO_ELISION
    ),
    glibc!(19193, "2.35", NO_SUCH_THREAD, None),
    glibc!(
        12889,
        "2.35",
        Symptom::Fails(&thread_kill_recycled::WORKLOAD, &[Kind::WrongResult], &[Function::ThreadKill]),
        Some("To avoid it, keep a thread from exiting while another signals it.")
    ),
    glibc!(
        19951,
        "2.43",
        Symptom::Any(&[
            Symptom::Fails(&thread_detach_exiting::WORKLOAD, &[Kind::Crash], &[Function::ThreadDetach]),
            Symptom::Fails(&thread_churn::WORKLOAD, &[Kind::Crash], &[Function::ThreadDetach]),
        ]),
        Some("To avoid it, create the thread detached, or have it detach itself.")
    ),
    glibc!(
        20116,
        "2.25",
        Symptom::With(
            &thread_churn::WORKLOAD,
            0,
            &[thread_churn::End::Detached as u64, thread_churn::End::DetachSelf as u64],
            &Symptom::Fails(&thread_churn::WORKLOAD, &[Kind::Crash], &[Function::ThreadCreate])
        ),
        Some("To avoid it, keep a detached thread from exiting until pthread_create has returned.")
    ),
    glibc!(
        19329,
        "2.34",
        Symptom::With(&dlopen_tls::WORKLOAD, 0, &[dlopen_tls::Change::Open as u64], &LOADER_RACE),
        Some("To avoid it, create no thread during a dlopen.")
    ),
    glibc!(
        27111,
        "2.34",
        LOADER_RACE,
        Some("Bug 19329 is the same race with dlopen. To avoid both, create no thread during either call.")
    ),
    glibc!(
        27749,
        "2.34",
        Symptom::Fails(&exit_handlers::WORKLOAD, &[Kind::WrongResult], &[Function::Exit]),
        Some("Before 2.27 exit took no lock at all, which is bug 14333.")
    ),
    glibc!(
        14333,
        "2.27",
        Symptom::Fails(
            &exit_handlers::WORKLOAD,
            &[Kind::Abort, Kind::Crash],
            &[Function::Exit, Function::Atexit, Function::OnExit]
        ),
        Some("That fix left a narrower race, bug 27749, until 2.34.")
    ),
    glibc!(
        15142,
        "2.38",
        Symptom::Fails(&exit_streams::WORKLOAD, &[Kind::WrongResult], &[Function::Exit]),
        Some("It is also bug 14697. To avoid it, call fflush(NULL) before exit.")
    ),
    Bug {
        flavour: Flavour::Glibc,
        name: "LR-4",
        source: Source::Ours {
            what: "the new key's destructor that gets a deleted key's value",
            seen_in: "glibc 2.12 to 2.43",
        },
        symptom: Symptom::With(
            &thread_keys::WORKLOAD,
            0,
            &[thread_keys::Delete::During as u64],
            &Symptom::With(&thread_keys::WORKLOAD, 2, &[1], &WRONG_DESTRUCTOR),
        ),
        remark: Some("To avoid it, delete no key while a thread that has a value for it may be exiting."),
    },
    Bug {
        flavour: Flavour::Glibc,
        name: "LR-5",
        source: Source::Ours {
            what: "the static thread-local variable that a new thread never gets",
            seen_in: "glibc 2.43",
        },
        symptom: Symptom::With(
            &dlopen_tls::WORKLOAD,
            1,
            &[1],
            &Symptom::Fails(&dlopen_tls::WORKLOAD, &[Kind::WrongResult], &[Function::TlsGetAddr]),
        ),
        remark: Some("To avoid it, create no thread during the dlopen of such a library."),
    },
    Bug {
        flavour: Flavour::Glibc,
        name: "LR-11",
        source: Source::Ours {
            what: "the time-out that leaves its thread at a mutex's priority ceiling",
            seen_in: "glibc 2.34 to 2.43",
        },
        symptom: Symptom::Fails(&mutex_ceiling::WORKLOAD, &[Kind::WrongResult], &[Function::MutexTimedlock]),
        remark: Some("To avoid it, take such a mutex with no deadline."),
    },
    Bug {
        flavour: Flavour::Glibc,
        name: "LR-17",
        source: Source::Ours {
            what: "the change of ceiling that goes ahead without the mutex",
            seen_in: "glibc 2.12 to 2.43",
        },
        symptom: Symptom::Fails(
            &mutex_ceiling_change::WORKLOAD,
            &[Kind::Exclusion],
            &[Function::MutexSetprioceiling],
        ),
        remark: Some("To avoid it, have only one thread change a mutex's ceiling."),
    },
    Bug {
        flavour: Flavour::Glibc,
        name: "LR-13",
        source: Source::Ours {
            what: "the attempt that leaves an unrecoverable mutex locked",
            seen_in: "glibc 2.12 to 2.43",
        },
        symptom: without_inheritance(&Symptom::Saw(
            Errno::BUSY.0 as i64,
            &Symptom::Fails(&robust_unrecoverable::WORKLOAD, &[Kind::WrongResult], &[Function::MutexTrylock]),
        )),
        remark: ALWAYS_CONSISTENT,
    },
    Bug {
        flavour: Flavour::Glibc,
        name: "LR-14",
        source: Source::Ours {
            what: "the waiters that an unrecoverable mutex leaves asleep",
            seen_in: "glibc 2.17 to 2.43",
        },
        symptom: without_inheritance(&STRANDED_BY_UNRECOVERABLE),
        remark: ALWAYS_CONSISTENT,
    },
    Bug {
        flavour: Flavour::Musl,
        name: "LR-15",
        source: Source::Ours {
            what: "the waiters that an unrecoverable mutex leaves asleep",
            seen_in: "musl 1.2.2 to 1.2.6",
        },
        symptom: STRANDED_BY_UNRECOVERABLE,
        remark: ALWAYS_CONSISTENT,
    },
    glibc!(
        12683,
        "2.41",
        Symptom::Any(&[
            Symptom::Fails(&cancel_late::WORKLOAD, &[Kind::WrongResult], &[Function::Read]),
            Symptom::With(
                &cancel_late::WORKLOAD,
                0,
                &[1],
                &Symptom::Stuck(&cancel_late::WORKLOAD, Function::SemWait)
            ),
        ]),
        Some("To avoid it, cancel no thread in a call whose effect must not be lost.")
    ),
    glibc!(
        14652,
        "2.17",
        cancelled_under_pi(&Symptom::Threads(&[pauses_in_a_condition_wait])),
        NO_INHERITANCE
    ),
    Bug {
        flavour: Flavour::Glibc,
        name: "LR-9",
        source: Source::Ours {
            what: "the signal that a cancelled waiter keeps under a priority-inheriting mutex",
            seen_in: "glibc 2.12 and 2.17 for x86-64",
        },
        symptom: Symptom::With(
            &cancel_cond::WORKLOAD,
            0,
            &[cancel_cond::Meanwhile::Signal as u64],
            &cancelled_under_pi(&Symptom::Stuck(&cancel_cond::WORKLOAD, Function::CondWait)),
        ),
        remark: NO_INHERITANCE,
    },
    Bug {
        flavour: Flavour::Glibc,
        name: "LR-10",
        source: Source::Ours {
            what: "the asynchronous request that meets pthread_setcancelstate",
            seen_in: "glibc 2.12 to 2.39",
        },
        symptom: Symptom::With(
            &cancel_late::WORKLOAD,
            0,
            &[2],
            &Symptom::Fails(
                &cancel_late::WORKLOAD,
                &[Kind::WrongResult],
                &[Function::ThreadCancel, Function::ThreadJoin],
            ),
        ),
        remark: Some("To avoid it, change the cancelability state only while the type is deferred."),
    },
    glibc!(
        32782,
        "2.42",
        Symptom::Repeats(&cancel_thread::WORKLOAD, Function::ThreadCancel),
        Some("To avoid it, use only deferred cancellation.")
    ),
    glibc!(
        19431,
        "2.24",
        Symptom::Stuck(&fork_stdio_deadlock::WORKLOAD, Function::Fork),
        Some("To avoid it, flush streams by name instead of with fflush(NULL).")
    ),
    Bug {
        flavour: Flavour::Musl,
        name: "musl's skipped semaphore wake-up",
        source: Source::Upstream {
            link: "https://git.musl-libc.org/cgit/musl/commit/?id=882aedf6a1",
            fixed_in: "the first release after 1.2.5",
        },
        symptom: Symptom::Stuck(&sem_held_post::WORKLOAD, Function::SemWait),
        remark: Some("The waiter does wake once the held post goes on."),
    },
    Bug {
        flavour: Flavour::Musl,
        name: "musl's lost semaphore wake-up",
        source: Source::Upstream {
            link: "https://git.musl-libc.org/cgit/musl/commit/?id=159d1f6c02",
            fixed_in: "1.2.4",
        },
        symptom: Symptom::Stuck(&sem_stale_post::WORKLOAD, Function::SemWait),
        remark: None,
    },
    glibc!(19402, "2.25", INHERITED_ROBUST_LIST, FORK_WITHOUT_ROBUST_MUTEX),
    Bug {
        flavour: Flavour::Musl,
        name: "LR-6",
        source: Source::Ours {
            what: "the list of robust mutexes that a child inherits",
            seen_in: "musl 1.2.2 to 1.2.6",
        },
        symptom: INHERITED_ROBUST_LIST,
        remark: FORK_WITHOUT_ROBUST_MUTEX,
    },
    Bug {
        flavour: Flavour::Musl,
        name: "LR-7",
        source: Source::Ours {
            what: "the dead owner's mutex that two take over",
            seen_in: "musl 1.2.2 to 1.2.6",
        },
        symptom: Symptom::Any(&[
            Symptom::LeftOut(
                &shared_dead_owner::WORKLOAD,
                &Symptom::Fails(
                    &shared_dead_owner::WORKLOAD,
                    &[Kind::WrongResult, Kind::Exclusion],
                    TAKEOVER,
                ),
            ),
            Symptom::LeftOut(&robust_contend::WORKLOAD, &Symptom::In(TAKEOVER)),
            Symptom::Generated(owner_dies_under_inheritance, &Symptom::In(TAKEOVER)),
        ]),
        remark: Some("To avoid it, give a robust mutex no priority inheritance."),
    },
    Bug {
        flavour: Flavour::Glibc,
        name: "LR-8",
        source: Source::Ours { what: "the fork that runs no handler", seen_in: "glibc 2.12 for x86-64" },
        symptom: Symptom::With(
            &fork_locks::WORKLOAD,
            0,
            &[fork_locks::Busy::Atfork as u64],
            &Symptom::Saw(0, &Symptom::Fails(&fork_locks::WORKLOAD, &[Kind::WrongResult], &[Function::Fork])),
        ),
        remark: Some("To avoid it, call pthread_atfork before any thread may fork."),
    },
    Bug {
        flavour: Flavour::Glibc,
        name: "LR-18",
        source: Source::Ours {
            what: "the fork that counts itself into the wrong handler, and later loops until its stack is full",
            seen_in: "glibc 2.12 and 2.17 for x86-64",
        },
        symptom: Symptom::Fails(&fork_locks::WORKLOAD, &[Kind::Crash], &[Function::Fork]),
        remark: Some("To avoid it, call pthread_atfork before any thread may fork."),
    },
    Bug {
        flavour: Flavour::Glibc,
        name: "LR-19",
        source: Source::Ours {
            what: "the wait that sets errno from a spent register",
            seen_in: "glibc 2.12 for x86-64",
        },
        symptom: Symptom::SawGarbage(&Symptom::In(&[Function::SemWait])),
        remark: None,
    },
    glibc!(
        26801,
        "2.33",
        Symptom::Saw(
            Errno::TIMED_OUT.0 as i64,
            &Symptom::Generated(has_inheriting_mutex, &Symptom::In(&[Function::MutexClocklock]))
        ),
        Some("To avoid it, time a priority-inheriting mutex by CLOCK_REALTIME.")
    ),
    Bug {
        flavour: Flavour::Musl,
        name: "musl's misaligned cancellation",
        source: Source::Upstream {
            link: "https://git.musl-libc.org/cgit/musl/commit/?id=ad5dcd39",
            fixed_in: "1.2.4",
        },
        symptom: Symptom::Saw(Violation::MISALIGNED_HANDLER.observed, &Symptom::In(&[Function::ThreadExit])),
        remark: Some("To avoid it, keep cancellation deferred."),
    },
    rwlock_delayed_store(Symptom::Late(Function::RwlockUnlock, &[8])),
    rwlock_delayed_store(Symptom::Stuck(&rwlock_delayed_hang::WORKLOAD, Function::RwlockRdlock)),
    rwlock_delayed_store(Symptom::Generated(
        preferred_writer_expires,
        &Symptom::Threads(&[awaits_a_read_phase]),
    )),
    rwlock_delayed_store(Symptom::LeftOut(
        &rwlock_contend::WORKLOAD,
        &Symptom::Fails(
            &rwlock_contend::WORKLOAD,
            Kind::STUCK,
            &[Function::RwlockRdlock, Function::RwlockTimedrdlock],
        ),
    )),
    cond_destroy_under_pi(Symptom::Stuck(&cond_destroy_pi::WORKLOAD, Function::CondDestroy)),
    cond_destroy_under_pi(Symptom::Threads(&[
        |state| matches!(state, State::Asleep(Function::CondDestroy, _)),
        waits_for_a_pi_mutex,
    ])),
];

const fn rwlock_delayed_store(symptom: Symptom) -> Bug {
    Bug {
        flavour: Flavour::Glibc,
        name: "LR-1",
        source: Source::Ours {
            what: "the store by a reader's delayed unlock",
            seen_in: "glibc 2.28 to 2.43",
        },
        symptom,
        remark: Some("To avoid it, use the default kind of rwlock."),
    }
}

const fn cond_destroy_under_pi(symptom: Symptom) -> Bug {
    Bug {
        flavour: Flavour::Glibc,
        name: "LR-2",
        source: Source::Ours {
            what: "the destroy that waits for a priority-inheriting mutex",
            seen_in: "glibc 2.12 and 2.17 for x86-64",
        },
        symptom,
        remark: Some("To avoid it, unlock the mutex before destroying the condition variable."),
    }
}

fn awaits_a_read_phase(state: &State) -> bool {
    let (State::Spinning(function, _)
    | State::Asleep(function, Some(Futex { word: Word::InObject(Primitive::Rwlock, 8), .. }))) = state
    else {
        return false;
    };
    matches!(function.without_clock(), Function::RwlockRdlock | Function::RwlockTimedrdlock)
}

/// Backports of the fix for bug 25847 differ in where they put that field.
fn sleeps_on_g_signals(state: &State) -> bool {
    matches!(state, State::Asleep(_, Some(Futex { word: Word::InObject(Primitive::Cond, 32..48), .. })))
}

const fn without_inheritance(symptom: &'static Symptom) -> Symptom {
    Symptom::With(&robust_unrecoverable::WORKLOAD, 0, &[0], symptom)
}

const fn cancelled_under_pi(symptom: &'static Symptom) -> Symptom {
    Symptom::With(&cancel_cond::WORKLOAD, 1, &[1], symptom)
}

/// What glibc does when the kernel says that the thread has the mutex already.
fn pauses_in_a_condition_wait(state: &State) -> bool {
    matches!(state, State::Asleep(Function::CondWait | Function::CondTimedwait, None))
}

fn waits_for_a_pi_mutex(state: &State) -> bool {
    // Only the kernel's protocol for priority inheritance sets the top bit.
    const FUTEX_WAITERS: u64 = 1 << 31;
    matches!(
        state,
        State::Asleep(
            Function::CondWait | Function::CondTimedwait,
            Some(Futex { word: Word::InObject(Primitive::Mutex, 0), holds }),
        ) if holds & FUTEX_WAITERS != 0
    )
}

fn spins_blindly_in_a_timed_rwlock_call(state: &State) -> bool {
    matches!(
        state,
        State::Spinning(
            Function::RwlockTimedrdlock
                | Function::RwlockTimedwrlock
                | Function::RwlockClockrdlock
                | Function::RwlockClockwrlock,
            Some(Loop { is_watching: false, .. }),
        )
    )
}
