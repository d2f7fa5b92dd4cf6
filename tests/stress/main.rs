//! The stress engine, through the command line.

#[path = "../common/mod.rs"]
mod common;

mod cancellation;
mod endings;
mod floor;
mod healthy;
mod late_access;
mod libraries;
mod life;
mod options;
mod oracles;
mod processes;
mod real;
mod records;
mod regressions;
mod rivals;
mod terminal;
mod topology;
mod watchdog;

use std::path::Path;

use common::{Ran, Scratch};

/// Far more time than a detection needs. A cell ends at its first finding, so passing tests do not wait.
const UNTIL_FOUND: &str = "--duration 120s";

impl Scratch {
    /// A seeded stress run that prints records.
    fn stress(&self, arguments: &str) -> Ran {
        self.stress_seeded(1, arguments)
    }

    fn stress_seeded(&self, seed: u64, arguments: &str) -> Ran {
        self.lockrattle(&format!("run --engine stress --elision off --json --seed {seed} {arguments}"))
    }

    /// As `stress`, on the library in `libc`.
    fn stress_on(&self, libc: &Path, arguments: &str) -> Ran {
        let arguments = format!("run --engine stress --elision off --json --seed 1 {arguments} --libc");
        self.lockrattle_with(&arguments, [libc])
    }
}

/// Runs under the preload of `broken.c` that `-D{fault}` selects.
fn with_fault(fault: &str, arguments: &str) -> Ran {
    let scratch = Scratch::new();
    scratch.preload("broken.so", "broken.c", &format!("-D{fault}"));
    scratch.stress(&format!("{arguments} --preload broken.so"))
}
