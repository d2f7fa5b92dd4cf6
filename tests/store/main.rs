//! Finding, storing and building C libraries.

mod adding;
mod building;
#[path = "../common/mod.rs"]
mod common;
mod locating;
mod packages;
mod refusing;
mod sandbox;
