//! A Linux process on an emulated CPU, which stops at whatever another thread could see and can go back
//! to a snapshot. Its caller decides which thread runs.
//!
//! A `cpu` runs on `memory`, and the `kernel` joins them into a `Machine`. Each folder of `arch` fits
//! those to one architecture, and `boot` takes a library through its own loader. `weak` has the memory models.

pub mod arch;
pub mod boot;
pub mod cpu;
pub mod hash;
pub mod kernel;
pub mod memory;
mod probe;
pub mod weak;

pub use probe::Probe;
