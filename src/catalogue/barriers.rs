//! The catalogue's entries that need weak memory. results/barriers has the litmus tests of ours.

use super::bugs::{Bug, Source};
use super::symptom::Symptom;
use crate::evidence::Unordered;
use crate::libc::Flavour;
use crate::world::{Function, Primitive};

/// Where glibc has a mutex's kind and an rwlock's, in 32-bit words.
const MUTEX_KIND: usize = 4;
const RWLOCK_FLAGS: usize = 12;
const INHERITS_OR_PROTECTS: u32 = 0x60;

pub const MISSING_BARRIERS: &[Bug] = &[
    Bug {
        flavour: Flavour::Glibc,
        name: "glibc's unordered priority unlock",
        source: Source::Upstream {
            link: "https://sourceware.org/git/?p=glibc.git;a=commit;h=76a0b73e81",
            fixed_in: "2.24",
        },
        symptom: Symptom::Unordered(|access| {
            access.lacks_release
                && matches!(access.word, Some((Primitive::Mutex, _)))
                && access.object[MUTEX_KIND] & INHERITS_OR_PROTECTS != 0
        }),
        remark: Some("To avoid it, give the mutex no priority protocol."),
    },
    Bug {
        flavour: Flavour::Glibc,
        name: "glibc's unordered barrier",
        source: Source::Upstream {
            link: "https://sourceware.org/git/?p=glibc.git;a=commit;h=b02840bacd",
            fixed_in: "2.23",
        },
        symptom: Symptom::UnorderedIn(&[Function::BarrierWait], |access| {
            access.lacks_release
                && access.is_plain
                && matches!(access.word, Some((Primitive::Barrier, 0 | 8)))
        }),
        remark: Some("To avoid it, put a full fence before each wait."),
    },
    Bug {
        flavour: Flavour::Glibc,
        name: "glibc bug 25847",
        source: Source::Upstream {
            link: "https://sourceware.org/bugzilla/show_bug.cgi?id=25847",
            fixed_in: "2.41",
        },
        symptom: Symptom::Unordered(|access| {
            access.lacks_release && !access.is_plain && matches!(access.word, Some((Primitive::Cond, 40..48)))
        }),
        remark: Some(
            "This is a second way to it, on Arm: the waiter takes a signal of a later group, and misses the store that says so.",
        ),
    },
    Bug {
        flavour: Flavour::Glibc,
        name: "LR-20",
        source: Source::Ours {
            what: "the writer that takes over from a timed-out one and does not acquire",
            seen_in: "glibc 2.28 to 2.43 for aarch64, ppc64le and riscv64",
        },
        symptom: Symptom::UnorderedIn(
            &[Function::RwlockWrlock, Function::RwlockTimedwrlock, Function::RwlockClockwrlock],
            |access| {
                is_plain_load_of(access, Some((Primitive::Rwlock, 0))) && access.object[RWLOCK_FLAGS] != 0
            },
        ),
        remark: Some("It misses what a reader has written. To avoid it, use the default kind of rwlock."),
    },
    Bug {
        flavour: Flavour::Glibc,
        name: "LR-21",
        source: Source::Ours {
            what: "the failed compare-and-swap that finds the routine done and does not acquire",
            seen_in: "glibc 2.43 for ppc64le",
        },
        symptom: Symptom::UnorderedIn(&[Function::Once], |access| access.lacks_acquire && !access.is_plain),
        remark: Some("To avoid it, put an acquire fence after the call."),
    },
    Bug {
        flavour: Flavour::Musl,
        name: "LR-22",
        source: Source::Ours {
            what: "the first arriver that leaves a barrier and does not acquire",
            seen_in: "musl 1.2.2 to 1.2.6 for aarch64, ppc64le and riscv64",
        },
        symptom: Symptom::UnorderedIn(&[Function::BarrierWait], |access| is_plain_load_of(access, None)),
        remark: Some("To avoid it, put an acquire fence after each wait."),
    },
    Bug {
        flavour: Flavour::Musl,
        name: "LR-23",
        source: Source::Ours {
            what: "the release of its lock on mappings that misses a waiter",
            seen_in: "musl 1.2.3 to 1.2.6 for aarch64 and ppc64le",
        },
        symptom: Symptom::Unordered(|access| {
            access.lacks_full_barrier && !access.is_plain && access.word.is_none()
        }),
        remark: Some("A thread that unmaps memory, as a join does, while another exits can sleep for ever."),
    },
];

fn is_plain_load_of(access: &Unordered, word: Option<(Primitive, i64)>) -> bool {
    access.lacks_acquire && access.is_plain && access.word == word
}
