//! What an installed binary offers by itself, and the machines that it must cope with.

#[path = "../common/mod.rs"]
mod common;

mod manual;
mod mounts;
mod old_kernel;
