//! What a worker is told to do for a cell.

use std::collections::BTreeMap;

use crate::engine::FLOOR;
use crate::host::Host;
use crate::libc::layout;
use crate::plan::{Cell, Lock, Rotation, value_name};
use crate::record::Placement;
use crate::shared_page::{MAX_PARAMETERS, Orders};
use crate::workloads::Teams;
use crate::world::{Conventions, Function};

/// A cell, fitted to this host.
#[derive(Clone)]
pub struct Assignment<'a> {
    pub cell: &'a Cell,
    pub rotations: Vec<Rotation>,
    pub cpus: Vec<usize>,
    pub traps_only: bool,
    pub may_straddle: bool,
    /// Until this many rounds have reached the race, and every value has had one, the job's overtime applies.
    pub least_reached: u64,
    /// An offset whose trap ends the work, although the worker keeps going.
    pub wanted_offset: Option<i64>,
    parallel: bool,
    probe_elision: bool,
}

impl<'a> Assignment<'a> {
    /// The error is why the cell's placement is impossible here.
    pub fn new(cell: &'a Cell, host: &Host) -> Result<Self, String> {
        let cpus = host.topology.place(cell.placement, cell.threads as usize)?;
        let available =
            if cell.placement == Placement::Any { host.topology.parallelism() } else { cpus.len() };
        Ok(Self {
            cell,
            rotations: cell.rotations(),
            parallel: cell.threads as usize <= available,
            cpus,
            traps_only: false,
            may_straddle: true,
            least_reached: FLOOR,
            wanted_offset: None,
            probe_elision: host.info.htm && cell.libc.has_elision && cell.lock.is_none(),
        })
    }

    /// The same, with every parameter fixed at its value in one round.
    pub fn fixed_at(&self, positions: [u8; MAX_PARAMETERS]) -> Self {
        let rotations =
            self.values_at(positions).map(|(rotation, value)| Rotation::new(rotation.parameter, Some(value)));
        Self { rotations: rotations.collect(), ..self.clone() }
    }

    /// Every parameter's value in one round, as users write it.
    pub fn names_at(&self, positions: [u8; MAX_PARAMETERS]) -> BTreeMap<String, String> {
        let values = self.values_at(positions);
        values
            .map(|(Rotation { parameter, .. }, value)| (parameter.name.into(), value_name(parameter, value)))
            .collect()
    }

    fn values_at(&self, positions: [u8; MAX_PARAMETERS]) -> impl Iterator<Item = (&Rotation, u64)> {
        let pairs = self.rotations.iter().zip(positions);
        pairs.map(|(rotation, position)| {
            (rotation, rotation.values[usize::from(position) % rotation.values.len()])
        })
    }

    pub fn write(&self, orders: &mut Orders, seed: u64, rounds: Option<u64>, keep_going: bool) {
        let (cell, threads) = (self.cell, self.cell.workload().threads);
        orders.seed = seed;
        orders.rounds = rounds.unwrap_or(u64::MAX);
        orders.workload = cell.workload_position() as u32;
        orders.threads = cell.threads;
        orders.teams = if threads.teams == Teams::Many { cell.threads / threads.stressed } else { 1 }.max(1);
        orders.mutex_size = layout::mutex_size(&cell.libc);
        orders.custom_lock = cell.custom_lock_shape();
        orders.conventions = cell.lock.as_deref().map_or(Conventions::POSIX, Lock::conventions);
        for (place, function) in orders.symbols.iter_mut().zip(Function::ALL) {
            let symbol = Lock::symbol_for(cell.lock.as_deref(), *function).unwrap_or_default();
            place[..symbol.len()].copy_from_slice(symbol.as_bytes());
        }
        orders.keep_going = keep_going;
        orders.parallel = self.parallel;
        orders.probe_elision = self.probe_elision;
        orders.traps_only = self.traps_only;
        orders.may_straddle = self.may_straddle;
        orders.leaves_out = cell.left_out().is_some() && self.rotations.iter().any(|it| it.values.len() > 1);
        orders.parameter_count = self.rotations.len() as u32;
        for (index, rotation) in self.rotations.iter().enumerate() {
            orders.value_counts[index] = rotation.values.len() as u32;
            orders.values[index][..rotation.values.len()].copy_from_slice(&rotation.values);
        }
        orders.cpu_count = self.cpus.len() as u32;
        orders.cpus.iter_mut().zip(&self.cpus).for_each(|(place, cpu)| *place = *cpu as u16);
    }
}

#[cfg(test)]
mod tests {
    use crate::plan::{Rotation, parameters_of};
    use crate::record::Engine;
    use crate::shared_page::{MAX_OBSERVATIONS, MAX_PARAMETERS, MAX_VALUES};
    use crate::workloads;

    #[test]
    fn every_workload_fits_on_the_shared_page() {
        for workload in workloads::ALL {
            let parameters: Vec<_> = parameters_of(workload, Engine::Stress).collect();
            assert!(parameters.len() <= MAX_PARAMETERS, "{}", workload.name);
            assert!(
                parameters.iter().all(|parameter| Rotation::new(parameter, None).values.len() <= MAX_VALUES)
            );
            assert!(workload.observations.len() <= MAX_OBSERVATIONS, "{}", workload.name);
        }
    }
}
