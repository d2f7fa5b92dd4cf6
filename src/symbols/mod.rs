//! From an address to its module, function, line and instruction.
//!
//! Each engine knows which file it has mapped where. Everything that is in the file is read here.

mod demangle;
mod functions;
pub mod instruction;
mod module;
mod place;
mod unwind_tables;

pub use demangle::{demangle, function_name};
pub use functions::Export;
pub use module::{Call, Module};
pub use place::Place;
pub use unwind_tables::UnwindTables;
