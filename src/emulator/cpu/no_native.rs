//! Stands in for `native` on hosts for which there is no compiler.

use rustc_hash::FxHashMap;

use super::op::SLOTS;
use super::port::Port;
use super::program::{Handover, Program};

pub enum Native {}

impl Native {
    pub fn compile(_: &Program, _: &FxHashMap<u32, u64>) -> Option<Self> {
        None
    }

    pub fn run<B>(&self, _: &Program, _: usize, _: &mut [u64; SLOTS], _: Port<B>, _: &mut i64) -> Handover {
        match *self {}
    }
}
