//! Drives glibc's lock-elision fallback and watches the 16-bit adapt count that steers it.
//!
//! After a failed transaction the count says how many acquisitions skip elision. The 2016 bug
//! lowered it after the release, on the path that only such acquisitions take.

use super::calls::{Acquire, LockMode, chosen, expect};
use super::handoff::{self, Handoff};
use super::setup::MutexType;
use super::{Group, Parameter, Round, Threads, Values, Workload};
use crate::world::{Errno, Function, Kind, Object, Storage, Violation, World};

pub const WORKLOAD: Workload = Workload {
    name: "adapt-count",
    groups: &[Group::Core, Group::Mutex],
    summary: "makes lock elision fail, and watches who changes the adapt count and when",
    race: handoff::RACE,
    parameters: &[
        Parameter::STORAGE,
        Parameter {
            name: "plant",
            help: "the value put in a live mutex's count, once the library is seen to count there",
            values: Values::Number { usual: &[0x0777], least: 0, most: 0x7fff },
        },
    ],
    observations: Seen::NAMES,
    tests: &[Function::MutexLock, Function::MutexTrylock, Function::MutexUnlock],
    races_destroy: true,
    threads: Threads::PAIRS,
    words: handoff::words,
    role_name: handoff::role_name,
    ..Workload::DEFAULTS
};

numbered! {
    pub enum Seen {
        LockRaised = "pthread_mutex_lock raised the count",
        LockLowered = "pthread_mutex_lock lowered the count",
        TrylockRaised = "a failed pthread_mutex_trylock raised the count",
        TrylockLowered = "a failed pthread_mutex_trylock lowered the count",
        UnlockRaised = "pthread_mutex_unlock raised the count",
        UnlockLowered = "pthread_mutex_unlock lowered the count",
        NotCounting = "the library kept no count, so the sentinel was planted only after destroy",
        PlantedKept = "the planted count was unchanged when the next holder got the lock",
        PlantedChangedInTime = "the planted count had changed when the next holder got the lock",
        ChangedUnderNextHolder = "the count changed after the release, while the next holder had the lock",
    }
}

/// Where glibc keeps `__elision`.
const COUNT: u32 = 22;

pub fn round<W: World>(world: &W) -> Round {
    world.with_object(MutexType::Default.spec(chosen(world, 0, Storage::ALL)), |mutex| {
        MutexType::Default.init(world, mutex)?;
        // Another lock may keep something vital at that offset, so only a proven count is overwritten.
        let planted = drive_fallback(world, mutex).then_some(world.parameter(1) as u16);
        match planted {
            Some(value) => world.poke(mutex, COUNT, value),
            None => world.observe(Seen::NotCounting as usize),
        }
        let watch_as_next_holder = || {
            let Some(planted) = planted else { return };
            let on_entry = world.peek(mutex, COUNT);
            world.observe(
                if on_entry == planted { Seen::PlantedKept } else { Seen::PlantedChangedInTime } as usize
            );
            world.linger();
            if world.peek(mutex, COUNT) != on_entry {
                world.observe(Seen::ChangedUnderNextHolder as usize);
            }
        };
        let how = Acquire::ALL[world.choose(2) as usize];
        Handoff { finishers: LockMode::MUTEX, owner: LockMode::MUTEX, how, destroy: Function::MutexDestroy }
            .race_with(world, mutex, W::abort_transaction, watch_as_next_holder);
        Ok(())
    })
}

/// Aborts a transaction, fails a trylock and then locks plainly. Says whether the idle mutex counted down.
fn drive_fallback<W: World>(world: &W, mutex: Object) -> bool {
    let mut counted_down = false;
    for step in 0..3 {
        let idle = count(world, mutex);
        expect(world, Function::MutexLock, Errno::OK, watched(world, Function::MutexLock, mutex));
        match step {
            0 => world.abort_transaction(),
            1 => fail_trylock(world, mutex),
            _ => {}
        }
        expect(world, Function::MutexUnlock, Errno::OK, watched(world, Function::MutexUnlock, mutex));
        counted_down |= idle > 0 && count(world, mutex) == idle - 1;
    }
    counted_down
}

fn fail_trylock<W: World>(world: &W, mutex: Object) {
    match watched(world, Function::MutexTrylock, mutex) {
        Errno::OK => world.report(Violation {
            kind: Kind::Exclusion,
            function: Function::MutexTrylock,
            complaint: "succeeded on a mutex that was already locked",
            expected: Errno::BUSY.0.into(),
            observed: 0,
        }),
        result => expect(world, Function::MutexTrylock, Errno::BUSY, result),
    }
}

/// Makes a call and notes what it did to the count.
fn watched<W: World>(world: &W, function: Function, mutex: Object) -> Errno {
    let before = count(world, mutex);
    let result = world.call(function, &[mutex.into()]);
    let after = count(world, mutex);
    let (raised, lowered) = match function {
        Function::MutexLock => (Seen::LockRaised, Seen::LockLowered),
        Function::MutexTrylock => (Seen::TrylockRaised, Seen::TrylockLowered),
        _ => (Seen::UnlockRaised, Seen::UnlockLowered),
    };
    if after != before {
        world.observe(if after > before { raised } else { lowered } as usize);
    }
    result
}

fn count<W: World>(world: &W, mutex: Object) -> i16 {
    world.peek(mutex, COUNT) as i16
}
