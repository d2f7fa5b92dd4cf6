//! One of several rivals takes over a robust mutex from its dead owner, and makes it consistent.

use super::takeover::{self, Recovery};
use super::{Group, LeftOut, Round, Workload};
use crate::world::World;

pub const WORKLOAD: Workload = Workload {
    name: "robust-contend",
    partly_in: &[(Group::Mutex, &[0, 1, 2]), (Group::Cond, &[3])],
    summary: "checks that exactly one of several rivals takes over a dead owner's mutex",
    parameters: &[takeover::ACQUIRE, takeover::TYPE, takeover::DEATH],
    left_out: Some(LeftOut {
        values: &[(1, &[1]), (2, &[1])],
        note: "Left out: an owner that dies meanwhile under priority inheritance. There musl lets two in (LR-7). \
               --set type=robust-pi brings it back.",
    }),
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
