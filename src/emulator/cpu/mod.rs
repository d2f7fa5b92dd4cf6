//! An emulator over Ghidra's SLEIGH p-code.
//!
//! `decode` turns bytes into p-code. `lift` evaluates that symbolically into a `graph` of 64-bit
//! values, with `corrections` where SLEIGH is wrong or silent. `translate` joins instructions into
//! traces, `emit` lowers what is live to operations (`op`), and `run` runs them: by `interpret`
//! at first, and as `native` code once they are hot. Both reach memory through a `port`.

mod code;
pub(super) mod corrections;
mod decode;
mod emit;
mod graph;
mod interpret;
mod lift;
mod memo;
#[cfg_attr(not(target_arch = "x86_64"), path = "no_native.rs")]
mod native;
mod op;
mod pcode;
mod port;
mod probe;
mod registers;
mod run;
mod sleigh;
mod translate;
mod user_ops;
mod wide;

pub use code::{Code, Compiling, Tier};
pub use decode::{Instruction, Location, Pcode, Varnode};
pub use op::{AccessKind, Slot, Trap};
pub use port::Bus;
pub use probe::Probe;
pub use registers::{RegisterFile, RegisterSet};
pub use run::{Access, Cpu, Stop};
pub use sleigh::DecodingCache;

pub(super) use registers::{MODEL, TICKS, TRANSACTION_DEPTH, TRAP_OPERAND};
pub(super) use translate::Semantics;
