//! LR-13 to LR-15: a robust mutex that has become unrecoverable leaves callers stuck, where it should refuse them.

use super::takeover::{self, Recovery};
use super::{Group, Round, Workload};
use crate::world::World;

pub const WORKLOAD: Workload = Workload {
    name: "robust-unrecoverable",
    groups: &[Group::Regressions],
    partly_in: &[(Group::Mutex, &[0, 1]), (Group::Cond, &[0, 1])],
    summary: "checks that an unrecoverable mutex refuses every caller, and keeps none waiting (LR-13 to LR-15)",
    parameters: &[takeover::TYPE, takeover::ACQUIRE],
    ..takeover::DEFAULTS
};

pub fn round<W: World>(world: &W) -> Round {
    takeover::race(world, world.parameter(1), world.parameter(0), false, Recovery::Unrecoverable)
}
