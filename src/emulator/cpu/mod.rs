//! An emulator over Ghidra's SLEIGH p-code.
//!
//! `decode` turns bytes into p-code. `lift` evaluates that symbolically into a `graph` of 64-bit
//! values, with the `Isa`'s corrections where SLEIGH is wrong or silent. `translate` joins instructions into
//! traces, `emit` lowers what is live to operations (`op`), and `run` runs them: by `interpret`
//! at first, and as `native` code once they are hot. Both reach memory through a `port`.

mod analyse;
mod code;
mod decode;
mod dependencies;
mod emit;
pub(super) mod float;
pub(super) mod graph;
mod interpret;
mod isa;
pub(super) mod lift;
#[cfg_attr(not(target_arch = "x86_64"), path = "no_native.rs")]
mod native;
pub(super) mod op;
pub(super) mod operands;
mod pcode;
mod port;
mod program;
mod registers;
mod run;
mod translate;
pub(super) mod wide;

pub use analyse::{Analysis, Constant, Constants, Way};
pub use code::{Code, Compiling};
pub use dependencies::{Dependencies, Sources};
pub use isa::{Abort, Isa, Model};
pub use op::{AccessKind, Fence, Order, Slot, Trap};
pub use port::{Access, Bus};
pub use registers::{RegisterFile, RegisterSet};
pub use run::{Cpu, Stop};
pub use translate::Tier;

pub(super) use lift::Semantics;
pub(crate) use registers::{MODEL, TICKS, TRANSACTION_DEPTH, TRAP_OPERAND};
