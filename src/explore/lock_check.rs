//! Tries a custom lock with one thread. What goes wrong with nobody to race against is no race, and
//! most likely a mistake in the lock's description.

use super::roles::{Driver, Explored, RoleFault, Scenario, boot};
use super::schedule::Script;
use super::search::plan;
use super::setup;
use super::simulation::{Control, ScheduleEnd};
use crate::plan::{Cell, Lock};
use crate::workloads::Round;
use crate::world::{Arg, Deadline, Errno, Function, Kind, Primitive, Violation, World};

/// How far behind the object a write is seen.
const WATCHED: u32 = 4096;

/// What is wrong with the description, if the emulator can tell.
pub fn check_lock(cell: &Cell, lock: &Lock) -> Option<String> {
    let guest = boot::boot(boot::Setup { roles: 1, elision: false, ..setup(cell) }).ok()?;
    let mut simulation = Driver { round, words: 0, unchecked: None }.simulate(guest);
    lock.ways_in().find_map(|way_in| {
        let scenario = Scenario { roles: 1, ..plan::scenario(cell, &[way_in as u64]) };
        let control = &mut Control { scheduler: &mut Script::default(), must_stop: &crate::support::clock::interrupted };
        let ScheduleEnd::Fault(fault) = simulation.run(scenario, control) else { return None };
        let name = cell.function_name(fault.function().unwrap_or(way_in));
        Some(match fault {
            RoleFault::Damage(damage) => format!(
                "{name} wrote at offset {}, outside the lock's {} bytes; check `size`",
                damage.spot.offset, lock.shape.size
            ),
            RoleFault::Violation(_) | RoleFault::Unordered(_) => format!(
                "{name} failed on a lock that nobody else wanted; check its `success`, and `init` with its `args`"
            ),
            RoleFault::Stuck { .. } => {
                format!("{name} hung on a lock that nobody else wanted; check `size`, `init` and `unlock`")
            }
            RoleFault::Fatal { .. } => format!(
                "{name} crashed on a lock that nobody else wanted; check `size`, `align`, `init`, and that each \
                 function takes the lock's address"
            ),
        })
    })
}

/// Takes and releases a fresh lock twice, by the function whose number is the first parameter.
fn round(world: &Explored) -> Round {
    use Function::*;
    let way_in = Function::ALL[world.parameter(0) as usize];
    let is_reader = matches!(way_in, RwlockRdlock | RwlockTryrdlock | RwlockTimedrdlock);
    let way_out = if is_reader { RwlockReadUnlock } else { MutexUnlock };
    let lock = world.allocate(Primitive::Mutex, WATCHED);
    for function in [MutexInit, way_in, way_out, way_in, way_out, MutexDestroy] {
        let args = [lock.into(), Arg::Deadline(Deadline::Distant)];
        let is_timed = matches!(function, MutexTimedlock | RwlockTimedrdlock | RwlockTimedwrlock);
        let result = world.call(function, &args[..=usize::from(is_timed)]);
        if result != Errno::OK {
            let observed = result.0.into();
            world.report(Violation {
                kind: Kind::WrongResult,
                function,
                complaint: "failed",
                expected: 0,
                observed,
            });
        }
    }
    world.discard(lock);
    Ok(())
}
