//! The two promises: what was written against a release works in every later one, and what was stored with it
//! opens. `scripts/pin-release` records each release in `tests/fixtures/stored`. Never edit or regenerate one.
//!
//! A later release may add anything, and may reword, search differently or share out its time differently.

#[path = "../common/mod.rs"]
mod common;

mod compare;
mod fields;
mod release;
mod sessions;
mod stored;
