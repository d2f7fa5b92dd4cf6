//! The parameters that the stress engine adds to every workload's own.

use crate::workloads::{Parameter, Values, Workload};

numbered! {
    /// How stress tries to get a releasing call and a destroy to overlap.
    pub enum Aim {
        /// Single-steps the call, and holds it after it changes the object. Only x86-64 lets a thread
        /// step itself; elsewhere this straddles.
        Step = "step",
        /// Lays the object across two pages, and holds the call when it moves from one to the other.
        /// Where that cannot be done, this stalls.
        Straddle = "straddle",
        /// Holds the call at whichever instruction a timer interrupts.
        Stall = "stall",
        /// Shifts the two threads against each other by a delay that it tunes as it goes.
        Delay = "delay",
        Off = "off",
    }
}

/// Positions in `PARAMETERS`.
pub const CANARY: usize = 0;
pub const SENTINEL: usize = 1;
pub const AIM: usize = 2;

/// Patterns are positive in every 16-bit lane, or a late `if (count > 0) count--` would leave them
/// alone. Two sentinels rotate, so that a late store of either one shows against the other.
pub const PARAMETERS: [Parameter; 3] = [
    Parameter {
        name: "canary",
        help: "the 16-bit pattern around each object",
        values: Values::Number { usual: &[0x5a3c], least: 0, most: 0xffff },
    },
    Parameter {
        name: "sentinel",
        help: "the 16-bit pattern written over a destroyed object",
        values: Values::Number { usual: &[0x1111, 0x2e00], least: 0, most: 0xffff },
    },
    Parameter::choice("aim", "how the race window is aimed at", Aim::NAMES),
];

/// The engine's parameters that matter to `workload`.
pub fn parameters(workload: &Workload) -> &'static [Parameter] {
    if workload.races_destroy { &PARAMETERS } else { &PARAMETERS[..=CANARY] }
}
