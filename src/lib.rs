//! Finds races in the synchronisation primitives of a C library, as compiled and shipped.

#[macro_use]
#[path = "../stress/numbered.rs"]
mod numbered;
#[path = "../stress/world/mod.rs"]
pub mod world;

pub mod bisect;
pub mod elf;
pub mod explore;
pub mod libc;
