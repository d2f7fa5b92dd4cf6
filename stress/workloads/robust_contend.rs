//! One of several rivals takes over a robust mutex from its dead owner, and makes it consistent.

use super::takeover::{self, Recovery};
use super::{Group, Round, Workload};
use crate::world::World;

pub const WORKLOAD: Workload = Workload {
    name: "robust-contend",
    partly_in: &[(Group::Mutex, &[0, 1, 2]), (Group::Cond, &[3])],
    summary: "checks that exactly one of several rivals takes over a dead owner's mutex",
    parameters: &[takeover::ACQUIRE, takeover::TYPE, takeover::DEATH],
    ..takeover::DEFAULTS
};

pub fn round<W: World>(world: &W) -> Round {
    takeover::race(
        world,
        world.parameter(0),
        world.parameter(1),
        world.parameter(2) == 1,
        Recovery::Consistent,
    )
}
