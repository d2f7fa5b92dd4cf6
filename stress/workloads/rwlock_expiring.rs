//! Timed writers give up on an rwlock that prefers writers, with readers or other writers behind them.
//!
//! The holder stays until every timed writer has given up, which keeps LR-1 out of the way. Each reader must then
//! get in, beside the holder if that is a reader too, and the lock must be fit for further use. With nobody
//! behind the one writer, LR-1 cannot happen, and the holder leaves just as that gives up.

use super::calls::{Acquire, LockMode, chosen, destroy, spawn_others};
use super::setup::RwlockType;
use super::timing::Timing;
use super::{Group, Parameter, Round, Threads, Workload};
use crate::world::{Deadline, Function, Kind, Object, Role, Storage, Violation, World};

pub const WORKLOAD: Workload = Workload {
    name: "rwlock-expiring",
    groups: &[Group::Rwlock, Group::Regressions],
    summary: "checks an rwlock that prefers writers after timed writers have given up on it (LR-20)",
    race: "a timed writer gave up while others wanted the lock",
    parameters: &[
        Parameter::choice(
            "behind",
            "who else asks for the lock",
            &["readers", "writers", "patient-writers", "nobody"],
        ),
        Parameter::choice("held", "how the holder has the lock", &["read", "write"]),
        Parameter::choice("acquire", "how the writers ask", &["timedlock", "clocklock"]),
    ],
    tests: &[Function::RwlockattrSetkind, Function::RwlockRdlock, Function::RwlockTimedwrlock],
    shares: 4,
    threads: Threads { searched: 4, stressed: 4, ..Threads::cast_of(3) },
    role_name: |role, _| ["holder", "timed writer", "rival"][role.min(2) as usize],
    ..Workload::DEFAULTS
};

const FIRST_WRITER: Role = Role(1);

pub fn round<W: World>(world: &W) -> Round {
    world.with_object(RwlockType::PreferWriter.spec(Storage::Stack), |rwlock| {
        RwlockType::PreferWriter.init(world, rwlock)?;
        let result = outlast_writers(world, rwlock);
        destroy(world, Function::RwlockDestroy, rwlock);
        result
    })
}

fn outlast_writers<W: World>(world: &W, rwlock: Object) -> Round {
    let (has_readers, holds_to_read) = (world.parameter(0) == 0, world.parameter(1) == 0);
    let has_patient_writers = world.parameter(0) == 2;
    let timing = chosen(world, 2, &[Timing::Timed, Timing::Monotonic]);
    let own = if holds_to_read { LockMode::READ } else { LockMode::WRITE };
    LockMode::WRITE.with(timing).require_timed(world, rwlock)?;
    own.take(world, rwlock, Acquire::Block);
    let is_alone = world.parameter(0) == 3;
    spawn_others(world, move |world, role| {
        let write = LockMode::WRITE.with(timing);
        if is_alone {
            if Role(role) == FIRST_WRITER && write.take_by(world, rwlock, Deadline::Imminent) {
                write.release(world, rwlock);
            }
        } else if has_readers && Role(role) != FIRST_WRITER {
            visit(world, LockMode::READ, rwlock);
        } else if has_patient_writers && Role(role) != FIRST_WRITER {
            visit(world, LockMode::WRITE, rwlock);
        } else if write.take_by(world, rwlock, Deadline::Imminent) {
            let wrong = Violation::wrong(
                write.function(Acquire::Timed),
                "succeeded while another thread held the lock",
            );
            world.report(Violation { kind: Kind::Exclusion, ..wrong });
        }
    });
    let must_wait = has_patient_writers || (has_readers && !holds_to_read);
    let first_waiting = if is_alone {
        1
    } else if must_wait {
        2
    } else {
        world.roles()
    };
    (1..first_waiting).for_each(|role| world.join(Role(role)));
    if is_alone {
        world.wait_asleep(FIRST_WRITER);
    }
    world.reached();
    own.release(world, rwlock);
    (first_waiting..world.roles()).for_each(|role| world.join(Role(role)));
    [LockMode::WRITE, LockMode::WRITE, LockMode::READ]
        .into_iter()
        .for_each(|hold| visit(world, hold, rwlock));
    Ok(())
}

fn visit<W: World>(world: &W, hold: LockMode, rwlock: Object) {
    hold.take(world, rwlock, Acquire::Block);
    hold.release(world, rwlock);
}
