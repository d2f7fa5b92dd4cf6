//! How a cell's work is cut into numbered units, each a function of the seed and its number alone.

use crate::explore::simulation::{MAX_PARAMETERS, Terms};
use crate::libc::layout;
use crate::plan::{Cell, Rotation};

/// Schedule number `n` belongs to unit `n / UNIT`.
pub const UNIT: u64 = 32;

/// Every combination of the cell's parameter values, the plainest first. Each is a *lane*, with a
/// systematic search of its own.
pub fn lanes(cell: &Cell) -> Vec<Terms> {
    let rotations = cell.rotations();
    let count = rotations.iter().map(|rotation| rotation.values.len()).product();
    (0..count).map(|index| terms(cell, &values_at(&rotations, index))).collect()
}

/// Each digit of `index` is shifted by those before it, so that neighbouring lanes differ in every
/// parameter and a short run still sees many values.
fn values_at(rotations: &[Rotation], mut index: usize) -> Vec<u64> {
    let mut shift = 0;
    let digit = |rotation: &Rotation| {
        let count = rotation.values.len();
        (shift, index) = (shift + index % count, index / count);
        rotation.values[shift % count]
    };
    rotations.iter().map(digit).collect()
}

pub fn terms(cell: &Cell, values: &[u64]) -> Terms {
    let mut parameters = [0; MAX_PARAMETERS];
    parameters[..values.len()].copy_from_slice(values);
    Terms {
        parameters,
        roles: cell.threads,
        mutex_size: layout::mutex_size(&cell.libc),
        custom_lock: cell.custom_lock_shape(),
        rounds: 1,
    }
}

/// The position of the parameter that is drawn afresh for each schedule, unless the cell fixes it.
pub fn undrawn(cell: &Cell) -> Option<usize> {
    cell.workload().drawn().filter(|&index| !cell.fixed.contains_key(cell.workload().parameters[index].name))
}

/// The terms with a value for the parameter at that position, if there is one.
pub fn drawing(position: Option<usize>, mut terms: Terms, seed: u64) -> Terms {
    if let Some(index) = position {
        terms.parameters[index] = (seed >> 32).max(1);
    }
    terms
}

/// Which units belong to the systematic searches, and which are random.
#[derive(Clone, Copy)]
pub struct Layout {
    pub lanes: u64,
    /// Every unit whose number this divides is systematic.
    period: u64,
}

impl Layout {
    /// A lane's systematic units must run one after another. With few lanes they therefore get a
    /// smaller share, which leaves work for many cores.
    pub fn new(lanes: usize) -> Self {
        Self { lanes: lanes as u64, period: (16 / lanes as u64).clamp(2, 8) }
    }

    pub fn is_systematic(self, unit: u64) -> bool {
        unit.is_multiple_of(self.period)
    }

    pub fn lane(self, unit: u64) -> usize {
        let (cycle, phase) = (unit / self.period, unit % self.period);
        let position =
            if phase == 0 { cycle } else { cycle * (self.period - 1) + phase - 1 + self.lanes / 2 };
        (position % self.lanes) as usize
    }
}
