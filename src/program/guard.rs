//! The guard's libraries, which `build.rs` makes from `stress/guard`.

use crate::record::Guard;

/// What `shake` reads its seed from.
pub const SEED_VARIABLE: &str = "LOCKRATTLE_SEED";

/// The shared object for a mode, built for the harness's own architecture.
pub fn image(guard: Guard) -> Option<&'static [u8]> {
    macro_rules! built {
        ($mode:literal) => {
            Some(include_bytes!(concat!(env!("OUT_DIR"), "/guard-", $mode, ".so")))
        };
    }
    match guard {
        Guard::None => None,
        Guard::Check => built!("check"),
        Guard::Order => None,
        Guard::Shake => built!("shake"),
        Guard::Settle => built!("settle"),
        Guard::Placebo => built!("placebo"),
    }
}
