//! The scenarios of a workload's cell.

use crate::explore::roles::{MAX_PARAMETERS, Scenario};
use crate::libc::layout;
use crate::plan::{Cell, Rotation};
use crate::workloads::Values;

/// Every combination of the cell's parameter values, the plainest first. Each has a systematic search
/// of its own.
pub fn combinations(cell: &Cell) -> Vec<Scenario> {
    let rotations = cell.rotations();
    let count = rotations.iter().map(|rotation| rotation.values.len()).product();
    let left_out = cell.left_out();
    let all = (0..count).map(|index| scenario(cell, &values_at(&rotations, index)));
    all.filter(|it| !left_out.is_some_and(|left_out| left_out.covers(|parameter| it.parameters[parameter])))
        .collect()
}

/// Each digit of `index` is shifted by those before it, so that neighbouring combinations differ in every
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

pub fn scenario(cell: &Cell, values: &[u64]) -> Scenario {
    let mut parameters = [0; MAX_PARAMETERS];
    parameters[..values.len()].copy_from_slice(values);
    Scenario {
        parameters,
        roles: cell.threads,
        mutex_size: layout::mutex_size(&cell.libc),
        custom_lock: cell.custom_lock_shape(),
        rounds: 1,
        is_weak: false,
        has_lse: false,
    }
}

/// The position of the parameter that is drawn afresh for each schedule, unless the cell fixes it.
pub fn undrawn(cell: &Cell) -> Option<usize> {
    cell.workload().drawn().filter(|&index| !cell.fixed.contains_key(cell.workload().parameters[index].name))
}

/// The scenario with a value for the parameter at that position, if there is one.
pub fn drawing(position: Option<usize>, mut scenario: Scenario, seed: u64) -> Scenario {
    if let Some(index) = position {
        scenario.parameters[index] = Values::draw((seed >> 32) as u32);
    }
    scenario
}
