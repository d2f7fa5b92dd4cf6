//! From an address to its module, function and instruction.

pub mod instruction;
