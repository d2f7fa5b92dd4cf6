//! An emulator over Ghidra's SLEIGH p-code.
//!
//! `decode` turns bytes into p-code. `lift` evaluates that symbolically into a `graph` of 64-bit
//! values, with `corrections` where SLEIGH is wrong or silent. `translate` joins instructions into
//! traces, `emit` lowers what is live to operations (`op`), and `run` interprets them.

mod code;
pub(super) mod corrections;
mod decode;
mod emit;
mod graph;
mod lift;
mod op;
mod pcode;
mod probe;
mod registers;
mod run;
mod translate;
mod user_ops;
mod wide;

pub use code::{Code, Tier};
pub use decode::{Instruction, Location, Pcode, Varnode};
pub use op::{AccessKind, Slot, Trap};
pub use probe::Probe;
pub use registers::{RegisterFile, RegisterSet};
pub use run::{Access, Bus, Cpu, Stop};

pub(super) use registers::{MODEL, TRANSACTION_DEPTH, TRAP_OPERAND};
pub(super) use translate::Semantics;
