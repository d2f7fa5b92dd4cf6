//! A schedule goes exactly alike whether its guest code is interpreted or compiled.

use std::sync::Arc;

use lockrattle::emulator::cpu::Compiling;
use lockrattle::explore::schedule::Random;
use lockrattle::explore::simulation::Control;
use lockrattle::libc::Libc;
use lockrattle::plan::Cell;
use lockrattle::record::{Elision, Engine};
use lockrattle::{explore, workloads};

const SCHEDULES: usize = 300;

fn compare(libc: Libc, names: &[&str]) {
    let libc = Arc::new(libc);
    for name in names {
        let mut cell = Cell::new(workloads::position(name).unwrap(), Engine::Explore, Arc::clone(&libc));
        cell.elision = if libc.has_elision && *name == "mutex-destroy" { Elision::On } else { Elision::Off };
        let (mut simulation, combinations) = explore::prepare(&cell).unwrap();
        // Compiling comes first, so that it also meets code which has yet to be translated.
        let [compiled, interpreted] = [Compiling::Eagerly, Compiling::Never].map(|compiling| {
            simulation.machine.code.set_compiling(compiling);
            let schedules =
                (0..).zip(combinations.iter().cycle().take(SCHEDULES)).map(|(seed, &scenario)| {
                    let control = &mut Control { scheduler: &mut Random::new(seed), must_stop: &|| false };
                    let ending = simulation.run(scenario, control);
                    let (stats, digest) = (&simulation.stats, simulation.machine.memory.digest);
                    format!(
                        "{name} {seed}: {ending:?} {stats:?} {digest:x} {:?}",
                        (&simulation.deviations, &simulation.subject.observations)
                    )
                });
            let schedules: Vec<_> = schedules.collect();
            let should_compile = cfg!(target_arch = "x86_64") && compiling != Compiling::Never;
            assert_eq!(simulation.machine.code.is_compiled(), should_compile, "{name}");
            schedules
        });
        compiled
            .iter()
            .zip(&interpreted)
            .for_each(|(compiled, interpreted)| assert_eq!(compiled, interpreted));
    }
}

#[test]
fn on_the_host_library() {
    compare(Libc::host().unwrap(), &["mutex-destroy", "cond-lost-wakeup", "spin-contend", "alloc-churn"]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn code_is_compiled_once_it_is_hot() {
    let libc = Arc::new(Libc::host().unwrap());
    let cell = Cell::new(workloads::position("cond-lost-wakeup").unwrap(), Engine::Explore, libc);
    let (mut simulation, combinations) = explore::prepare(&cell).unwrap();
    assert!(!simulation.machine.code.is_compiled());
    for seed in 0..100 {
        simulation
            .run(combinations[0], &mut Control { scheduler: &mut Random::new(seed), must_stop: &|| false });
    }
    assert!(simulation.machine.code.is_compiled());
}

mod real {
    use super::*;
    use crate::common::test_library;

    #[test]
    #[ignore = "needs the real libraries"]
    fn with_reservations_and_late_reads() {
        for library in ["glibc-2.17-aarch64", "glibc-2.36-ppc64le"] {
            compare(Libc::locate(test_library(library)).unwrap(), &["mutex-destroy", "rwlock-contend"]);
        }
    }
}
