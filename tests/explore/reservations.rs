//! A thread whose conditional stores have failed is not spinning. Parking it after its next load would
//! cost it the reservation again, and two such threads would hold each other up for ever.

use std::sync::Arc;

use lockrattle::emulator::kernel::{ThreadId, members};
use lockrattle::explore::schedule::{Moment, Question, Scheduler, State, Turn};
use lockrattle::explore::simulation::{Control, ScheduleEnd};
use lockrattle::libc::Libc;
use lockrattle::plan::Cell;
use lockrattle::record::Engine;
use lockrattle::{explore, workloads};
use rand::{Rng, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::common::test_library;

/// Switches at every step for a while, which breaks many reservations, and then never again.
struct SwitchOften {
    generator: Xoshiro256PlusPlus,
    turns_left: u32,
}

impl Scheduler for SwitchOften {
    fn turn(&mut self, turn: &Turn, _: &dyn Fn() -> State) -> Option<ThreadId> {
        self.turns_left = self.turns_left.saturating_sub(1);
        let position = self.generator.next_u32() % turn.ready.count_ones().max(1);
        members(turn.ready).nth(position as usize).filter(|_| self.turns_left > 0).or(Some(turn.default))
    }

    fn answer(&mut self, _: Question) -> u32 {
        0
    }

    fn horizon(&mut self, now: Moment) -> u32 {
        if self.turns_left > 0 { now.step } else { u32::MAX }
    }
}

mod real {
    use super::*;

    #[test]
    #[ignore = "needs the real libraries"]
    fn threads_that_have_lost_reservations_go_on() {
        let libc = Arc::new(Libc::locate(test_library("musl-1.2.6-aarch64")).unwrap());
        let workload = workloads::position("barrier-destroy").unwrap();
        let cell = Cell { threads: 6, ..Cell::new(workload, Engine::Explore, libc) };
        let (mut simulation, combinations) = explore::prepare(&cell).unwrap();
        for seed in 0..600 {
            let generator = Xoshiro256PlusPlus::seed_from_u64(seed);
            let scheduler = &mut SwitchOften { generator, turns_left: 200 };
            let ending = simulation.run(combinations[0], &mut Control { scheduler, must_stop: &|| false });
            assert!(
                matches!(ending, ScheduleEnd::Clean),
                "seed {seed}: {ending:?} in {:?}",
                simulation.whereabouts()
            );
        }
    }
}
