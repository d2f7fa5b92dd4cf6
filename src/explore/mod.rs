//! The explore engine: searches the interleavings of a library's emulated machine code.

pub mod arch;
pub mod boot;
pub mod cpu;
mod hash;
pub mod kernel;
pub mod memory;
mod place;
