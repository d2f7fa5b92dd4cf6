//! Mutation testing: one instruction of a real libc is broken, and its group of workloads must notice.

mod journal;
mod mutants;
mod page;
mod trial;

use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_xoshiro::Xoshiro256PlusPlus;

use mutants::{Build, Operator};
use trial::{Effort, Trials};

/// Each architecture has each operator that applies to it. The arguments on ordering need Debian's line numbers.
const BUILDS: [(&str, &[[Operator; 3]]); 4] = [
    ("glibc-2.39-x86_64", &[Operator::STRONG]),
    ("glibc-2.39-aarch64", &[Operator::STRONG]),
    ("glibc-2.43-aarch64", &[Operator::ORDERING]),
    ("glibc-2.43-ppc64le", &[Operator::STRONG, Operator::ORDERING]),
];

mod real {
    use super::*;
    use Operator::*;

    /// From the small groups, where every mutant without an argument dies within this many schedules.
    #[test]
    #[ignore = "needs the real libraries"]
    fn a_sample_of_the_mutants_is_killed() {
        let mut random = Xoshiro256PlusPlus::seed_from_u64(1);
        for (position, operator) in
            [(0, PlainAtomic), (1, NoWake), (2, NoRelease), (3, PlainAtomic), (3, NoAcquire)]
        {
            let (name, operators) = BUILDS[position];
            let build = Build::read(name, operators);
            let is_drawn = |mutant: &&mutants::Mutant| {
                mutant.operator == operator
                    && page::argument(name, mutant).is_none()
                    && mutant.groups.len() == 1
                    && ["sem", "barrier", "spin", "once"].contains(&mutant.groups[0].name())
            };
            let candidates: Vec<_> = build.mutants.iter().filter(is_drawn).collect();
            let mut trials =
                Trials::new(&build, env!("CARGO_BIN_EXE_lockrattle").into(), Effort::Rounds(3000));
            for mutant in candidates.sample(&mut random, 1) {
                assert!(
                    trials.kill(mutant).is_some(),
                    "{name}: {} at {} survived",
                    mutant.operator,
                    mutant.place
                );
            }
        }
    }

    #[test]
    #[ignore = "needs the real libraries"]
    fn every_operator_has_its_mutants_on_every_architecture() {
        for (name, operators) in BUILDS {
            let mutants = Build::read(name, operators).mutants;
            let count = |operator| mutants.iter().filter(|mutant| mutant.operator == operator).count();
            // On POWER, all of its paths lie behind a jump table.
            assert!(mutants.iter().any(|it| it.function.contains("pthread_mutex_trylock")), "{name}");
            for &set in operators {
                let counts = set.map(count);
                let is_ample = match set {
                    Operator::STRONG => matches!(counts, [(140..), (25..), (10..)]),
                    _ => counts[0] > 0 && counts[1] > 50,
                };
                assert!(is_ample, "{name}: {counts:?}");
            }
        }
    }
}

/// Run by `scripts/mutate`.
mod soak {
    #[test]
    #[ignore = "takes many minutes"]
    fn write_the_page() {
        super::page::write();
    }
}
