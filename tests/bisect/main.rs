//! Bisecting, from the pure search to the command.

mod command;
#[path = "../common/mod.rs"]
mod common;
// Each test program uses its own part of it.
#[allow(dead_code)]
#[path = "../store/sandbox.rs"]
mod sandbox;
mod simulation;
