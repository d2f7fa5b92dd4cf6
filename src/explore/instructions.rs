//! Lists the instructions that the workloads run, so that the differential tests can cover each.

use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::roles::Driver;
use super::roles::boot::{self, Setup};
use super::schedule::Random;
use super::search::plan;
use super::simulation::{Control, ScheduleEnd};
use super::{by_boot, obstacle, shared_setup};
use crate::emulator::hash;
use crate::plan::Cell;
use crate::sleigh::Instruction;

/// A schedule is given up after this many refills of fuel: a million instructions. One that long is
/// spinning, and would take seconds to list nothing new.
const MAX_REFILLS: u32 = 4;

/// Every instruction that runs while a library boots, and in random schedules of each cell: one for each set
/// of parameter values, and more until so many in a row have run nothing new. The cells differ only in their
/// workloads, and so share their boots.
pub fn instructions_run(cells: &[Cell], schedules: usize) -> Result<Vec<Arc<Instruction>>> {
    let boots = by_boot(cells.iter().filter(|cell| obstacle(cell).is_none()));
    Ok(boots.map(|cells| run_in_one_boot(cells, schedules)).into_iter().collect::<Result<Vec<_>>>()?.concat())
}

fn run_in_one_boot(cells: Vec<&Cell>, schedules: usize) -> Result<Vec<Arc<Instruction>>> {
    let Some(largest) = cells.iter().max_by_key(|cell| cell.threads) else { return Ok(Vec::new()) };
    let mut guest = boot::boot(Setup { lists_instructions: true, ..shared_setup(largest, &cells) })
        .context("cannot boot")?;
    for cell in cells {
        let mut copy = guest.clone();
        copy.role_threads.truncate(cell.threads as usize);
        let mut simulation = Driver::of(cell.workload_position(), cell.threads).simulate(copy);
        if cell.workload().tests.iter().any(|function| simulation.address_of(*function) == 0) {
            continue;
        }
        let combinations = plan::combinations(cell);
        let mut end = schedules.max(combinations.len());
        for (number, &scenario) in combinations.iter().cycle().enumerate() {
            if number == end {
                break;
            }
            let (seed, known) = (number as u64, simulation.machine.code.listed_count());
            let scenario = plan::drawing(plan::undrawn(cell), scenario, hash::mix(seed, 1));
            let refills = std::cell::Cell::new(0);
            let must_stop = &|| refills.replace(refills.get() + 1) + 1 >= MAX_REFILLS;
            let control = &mut Control { scheduler: &mut Random::new(seed), must_stop };
            if let ScheduleEnd::Error(reason) = simulation.run(scenario, control) {
                bail!("{}: {reason}", cell.workload().name);
            } else if simulation.machine.code.listed_count() > known {
                end = end.max(number + 1 + schedules);
            }
        }
        guest.machine.code = simulation.machine.code.clone();
    }
    Ok(guest.machine.code.listed())
}
