//! Lists the instructions that the workloads run, so that the differential tests can cover each.

use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::boot::{self, Setup};
use super::schedule::Random;
use super::search::plan;
use super::simulation::{Control, Ending};
use super::{Subject, obstacle, setup};
use crate::emulator::cpu::Instruction;
use crate::emulator::hash;
use crate::plan::Cell;

/// A census gives up a schedule after this many tanks of fuel: a million instructions. One that long
/// is spinning, and would take seconds to list nothing new.
const CENSUS_TANKS: u32 = 4;

/// Every instruction that runs while a library boots, and in so many random schedules of each cell,
/// with at least one for each set of parameter values. The cells differ only in their workloads, and
/// so share a boot.
pub fn instructions_run(cells: &[Cell], schedules: usize) -> Result<Vec<Arc<Instruction>>> {
    let cells: Vec<_> = cells.iter().filter(|cell| obstacle(cell).is_none()).collect();
    let Some(largest) = cells.iter().max_by_key(|cell| cell.threads) else { return Ok(Vec::new()) };
    let mut guest = boot::boot(Setup { census: true, ..setup(largest) }).context("cannot boot")?;
    for cell in cells {
        let mut copy = guest.clone();
        copy.seats.truncate(cell.threads as usize);
        let mut simulation = Subject::of(cell.workload_position(), cell.threads).simulate(copy);
        if cell.workload().tests.iter().any(|function| simulation.address_of(*function) == 0) {
            continue;
        }
        let lanes = plan::lanes(cell);
        for (seed, &terms) in (0..).zip(lanes.iter().cycle().take(schedules.max(lanes.len()))) {
            let terms = plan::drawing(plan::undrawn(cell), terms, hash::mix(seed, 1));
            let tanks = std::cell::Cell::new(0);
            let must_stop = &|| tanks.replace(tanks.get() + 1) + 1 >= CENSUS_TANKS;
            let control = &mut Control { scheduler: &mut Random::new(seed), must_stop };
            if let Ending::Error(reason) = simulation.run(terms, control) {
                bail!("{}: {reason}", cell.workload().name);
            }
        }
        guest.machine.code = simulation.machine.code.clone();
    }
    Ok(guest.machine.code.census())
}
