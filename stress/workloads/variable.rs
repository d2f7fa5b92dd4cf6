//! Variables that a library function reads or fills in through a pointer.

use crate::world::{Object, ObjectSpec, Primitive, World};

const LANES: [u32; 4] = [0, 2, 4, 6];

/// Runs `body` with a variable that holds `value`, or anything at all.
pub fn with_variable<W: World, R>(world: &W, value: Option<u64>, body: impl FnOnce(Object) -> R) -> R {
    world.with_object(ObjectSpec::local(Primitive::Variable), |variable| {
        if let Some(value) = value {
            LANES.into_iter().for_each(|offset| world.poke(variable, offset, (value >> (8 * offset)) as u16));
        }
        body(variable)
    })
}

pub fn value_of<W: World>(world: &W, variable: Object) -> i64 {
    LANES
        .into_iter()
        .map(|offset| i64::from(world.peek(variable, offset)) << (8 * offset))
        .fold(0, |a, b| a | b)
}
